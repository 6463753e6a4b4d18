"""What is read from an estimate: figures, intervals, checks and their display. No numba."""
