"""R's and NIST's answers.

tests/data holds those that may be copied. LIVEFIT_TEST_DATA names a folder with the full set in
`reference/`, and with `field-cases.json`.
"""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

OUTSIDE = Path(folder) if (folder := os.environ.get("LIVEFIT_TEST_DATA")) else None
REFERENCE = OUTSIDE / "reference" if OUTSIDE else Path(__file__).parent / "data"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def outside(name):
    require(OUTSIDE, "LIVEFIT_TEST_DATA")
    return OUTSIDE / name


def require_program(program):
    require(shutil.which(program), f"{program} on the PATH")


def cases(*patterns):
    paths = sorted(path for pattern in patterns for path in REFERENCE.glob(pattern))
    return [pytest.param(path, id=path.stem) for path in paths]


def load(path):
    """The case, and its x, y and weights."""
    case = json.loads(path.read_text())
    dates = [column for column in case["x"] if column == "timestamp"]
    table = pd.read_csv(path.parent / case["data"], comment="#", parse_dates=dates)
    x = table[case["x"]].to_numpy()
    weight = table[case["weight"]].to_numpy() if case["weight"] else None
    return case, x[:, 0] if x.shape[1] == 1 else x, table[case["y"]].to_numpy(), weight


def field_cases():
    if not OUTSIDE:
        return []
    listed = json.loads((OUTSIDE / "field-cases.json").read_text())["cases"]
    return [pytest.param(case, id=case["id"]) for case in listed]
