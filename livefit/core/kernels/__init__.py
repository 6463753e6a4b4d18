"""The loops that numba compiles. Their arguments are validated before they get here."""
