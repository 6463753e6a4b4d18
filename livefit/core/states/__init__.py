"""What regressions and fleets remember, and its bytes. These call the kernels."""
