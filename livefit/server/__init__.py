"""The proto's service as a front on the engine, and gRPC to carry it."""
