"""What is worked out from an estimate and a sample: figures, intervals and checks. No numba."""
