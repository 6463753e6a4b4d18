"""The compiled loops. Only this package imports numba; its arguments are validated before it."""
