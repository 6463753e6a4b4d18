"""Whole processes, from start to exit."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

SCRIPT = """
import sys, pandas, statsmodels.api as sm
table = pandas.read_csv(sys.argv[1])
print(sm.OLS(table.y, sm.add_constant(table.x)).fit().summary())
"""
COMMANDS = {"livefit": ["-m", "livefit", "fit"], "pandas and statsmodels": ["-c", SCRIPT]}
USUAL = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
FIRST_SCRIPT = """
import sys, numpy, livefit
regression = livefit.Regression()
regression.extend(*numpy.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T)
print(regression.fit())
"""
DUCKDB_SCRIPT = """
import sys, duckdb
figures = "regr_slope(y, x), regr_intercept(y, x), regr_r2(y, x), regr_count(y, x), regr_sxx(y, x)"
print(duckdb.read_csv(sys.argv[1]).aggregate(figures).fetchall()[0][0])
"""
SIZES = {"command_small": 100, "command_large": 10**7}


@pytest.fixture(scope="module")
def files(tmp_path_factory, points):
    folder, table = tmp_path_factory.mktemp("csv"), pl.DataFrame({"x": points[0], "y": points[1]})
    for rows in SIZES.values():
        table[:rows].write_csv(folder / f"{rows}.csv")
    return folder


@pytest.mark.parametrize(
    ("work", "contender", "arguments"),
    [
        ("command_first", "livefit", COMMANDS["livefit"]),
        ("command_first_python", "livefit", ["-c", FIRST_SCRIPT]),
        ("command_first command_first_python", "pandas and statsmodels", ["-c", SCRIPT]),
    ],
    ids=["command", "python", "peer"],
)
def test_first_answer(measure, tmp_path, work, contender, arguments):
    """With no kernel compiled. The readings wander, which makes the trend cost the most."""
    y = np.random.default_rng(1).normal(size=150).cumsum()
    pl.DataFrame({"x": range(len(y)), "y": y}).write_csv(file := tmp_path / "walk.csv")
    env = USUAL | dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), str(tmp_path))
    command = [sys.executable, *arguments, file]
    assert b"R-squared" in measure(
        work, contender, lambda: subprocess.check_output(command, env=env)
    )
    assert not list(tmp_path.rglob("*.kernel"))


@pytest.mark.parametrize("work", SIZES)
@pytest.mark.parametrize("contender", COMMANDS)
def test_command(measure, files, work, contender):
    command = [sys.executable, *COMMANDS[contender], files / f"{SIZES[work]}.csv"]
    if (work, contender) == ("command_large", "livefit"):
        work += " command_duckdb"
    assert b"R-squared" in measure(
        work, contender, lambda: subprocess.check_output(command, env=USUAL)
    )


def test_duckdb_on_the_same_file(measure, files):
    command = [sys.executable, "-c", DUCKDB_SCRIPT, files / f"{SIZES['command_large']}.csv"]
    slope = measure("command_duckdb", "DuckDB regr_*", lambda: subprocess.check_output(command))
    assert float(slope) == pytest.approx(2, 1e-3)
