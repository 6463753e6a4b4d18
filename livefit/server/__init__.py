"""The server: one service object, and gRPC as a thin front on it."""
