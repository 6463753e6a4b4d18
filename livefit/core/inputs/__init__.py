"""Callers' data and arguments, checked once for the core, the client and the server."""
