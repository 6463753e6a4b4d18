"""Whole processes, from start to exit."""

import os
import subprocess
import sys

import polars as pl
import pytest

SCRIPT = """
import sys, pandas, statsmodels.api as sm
table = pandas.read_csv(sys.argv[1])
print(sm.OLS(table.y, sm.add_constant(table.x)).fit().summary())
"""
COMMANDS = {"livefit": ["-m", "livefit", "fit"], "pandas and statsmodels": ["-c", SCRIPT]}
USUAL = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
SIZES = {"command_small": 100, "command_large": 10**7}


@pytest.fixture(scope="module")
def files(tmp_path_factory, points):
    folder, table = tmp_path_factory.mktemp("csv"), pl.DataFrame({"x": points[0], "y": points[1]})
    for rows in SIZES.values():
        table[:rows].write_csv(folder / f"{rows}.csv")
    return folder


@pytest.mark.parametrize("work", SIZES)
@pytest.mark.parametrize("contender", COMMANDS)
def test_command(measure, files, work, contender):
    command = [sys.executable, *COMMANDS[contender], files / f"{SIZES[work]}.csv"]
    assert b"R-squared" in measure(
        work, contender, lambda: subprocess.check_output(command, env=USUAL)
    )
