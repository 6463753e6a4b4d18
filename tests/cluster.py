"""Real Spark, on this machine."""

import contextlib
import importlib.util
import os
import shutil
import sys
import warnings

from tests.reference import require


@contextlib.contextmanager
def spark_session(master, folder, **settings):
    require(shutil.which("java") and importlib.util.find_spec("pyspark"), "Java, and pyspark")
    from pyspark.sql import SparkSession

    os.environ.update(
        PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_WORKER_DIR=str(folder)
    )
    builder = SparkSession.builder.master(master).config("spark.sql.warehouse.dir", str(folder))
    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False} | settings
    with warnings.catch_warnings(action="ignore"):
        session = builder.config(map=settings).getOrCreate()
        try:
            yield session
        finally:
            session.stop()
