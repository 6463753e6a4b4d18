"""Fit Spark DataFrames, and feed a server from them. It needs the `spark` extra.

Executors summarise their partitions with livefit's own kernels, so they need livefit installed.
"""

try:
    import pyspark  # noqa: F401
except ImportError:
    raise ImportError("this needs pyspark: install livefit with its `spark` extra") from None

from livefit.spark.batch import fit
from livefit.spark.sink import Sink

__all__ = ["Sink", "fit"]
