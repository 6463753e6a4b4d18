"""The statistics: no network, no disk."""
