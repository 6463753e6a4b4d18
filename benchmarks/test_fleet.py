"""Many regressions at once, against GROUP BY on a table that DuckDB has already loaded."""

import tracemalloc

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import livefit
from benchmarks.conftest import RESULTS

FIGURES = ["regr_slope", "regr_intercept", "regr_r2"]
DEVICES, DEVICE_ROWS = 12_000, 6 * 10**6


@pytest.fixture(params=["integers", "strings", "devices", "device_strings"])
def keyed(request, keys):
    """The work, and a key for each row. Those of devices are drawn from 0 to 2^40."""
    random = np.random.default_rng(4)
    ids, chosen = random.integers(0, 2**40, DEVICES), random.integers(0, DEVICES, DEVICE_ROWS)
    make = {
        "integers": lambda: keys[0],
        "strings": lambda: pa.array(keys[1]),
        "devices": lambda: ids[chosen],
        "device_strings": lambda: pa.array([f"device-{i}" for i in ids]).take(chosen),
    }
    return f"fleet_{request.param}", make[request.param]()


def test_livefit(measure, points, keyed):
    work, keys = keyed

    def slopes():
        fleet = livefit.Fleet()
        fleet.extend(keys, *(column[: len(keys)] for column in points))
        return fleet.table()["slope"]

    assert measure(f"{work} {work}_slope", "livefit", slopes, len(keys)) == pytest.approx(2, 1e-2)


@pytest.mark.parametrize(
    ("suffix", "label", "functions"),
    [("", "DuckDB regr_*", FIGURES), ("_slope", "DuckDB regr_slope", ["regr_slope"])],
)
def test_duckdb(measure, points, keyed, suffix, label, functions):
    work, keys = keyed
    database = duckdb.connect()
    x, y = (column[: len(keys)] for column in points)
    database.register("frame", pa.table({"key": keys, "x": x, "y": y}))
    database.execute("create table points as select * from frame")
    columns = ", ".join(f"{function}(y, x) as {function}" for function in functions)

    def slopes():
        query = f"select key, {columns} from points group by key"
        return np.asarray(database.execute(query).fetchnumpy()["regr_slope"])

    assert measure(work + suffix, label, slopes, len(keys)) == pytest.approx(2, 1e-2)


def test_memory_of_a_million_members(points):
    x, y = (column[:10_000] for column in points)
    livefit.Fleet().extend(range(len(x)), x, y)
    tracemalloc.start()
    fleet = livefit.Fleet()
    for start in range(0, 10**6, len(x)):
        fleet.extend([f"sensor-{start + i:07}" for i in range(len(x))], x, y)
    size = len(fleet.table()["key"])
    RESULTS["memory"]["livefit"] = tracemalloc.get_traced_memory()[0] / size
    tracemalloc.stop()
    assert size == 10**6
