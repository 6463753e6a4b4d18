"""Arithmetic that is written once, for numpy to run and for the kernels to compile. No numba.

Throughout the core, p counts the predictors that a caller passes, k the terms made from them
(without the intercept), and m = k + 1 the columns [terms, y].
"""
