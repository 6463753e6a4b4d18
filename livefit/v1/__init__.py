"""Generated from proto/livefit/v1 by `make proto`."""
