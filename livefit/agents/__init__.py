"""What monitoring agents send, as the engine's `Samples`: line protocol and remote write."""
