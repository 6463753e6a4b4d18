"""A small file that unpacks large is read in bounded memory, or refused quickly."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.cli.test_commands import run
from tests.files.test_layouts import as_xlsx
from tests.formats import DATA

_SHEET = "xl/worksheets/sheet1.xml"
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime, sep="\\n")
"""
_EMPTY_FAR_CELL = '<c r="XFD{i}" s="0"/>'


def repeated_key(length, rows, **settings):
    keys = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["k" * length])
    table, file = pa.table({"k": keys, "x": np.ones(rows), "y": np.ones(rows)}), io.BytesIO()
    parquet.write_table(table, file, compression="zstd", store_schema=False, **settings)
    return file.getvalue()


def sheet(numbers, more=""):
    """A workbook with x and y on each of these rows, and `more` cells after them."""
    row = '<row r="{i}"><c r="A{i}"><v>{i}</v></c><c r="B{i}"><v>{y}</v></c>' + more + "</row>"
    rows = "".join(row.format(i=i, y=i % 7) for i in numbers) + "</sheetData>"
    file, header = io.BytesIO(), zipfile.ZipFile(io.BytesIO(as_xlsx([["x", "y"]])))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as book:
        for name in header.namelist():
            part = header.read(name).decode()
            book.writestr(name, part.replace("</sheetData>", rows) if name == _SHEET else part)
    return file.getvalue()


def json_lines(more, rows):
    return "".join(json.dumps({"x": i, "y": i % 7} | more(i)) + "\n" for i in range(rows)).encode()


# A maker of each file, the flags beyond -x and -y, and what `fit` prints.
FILES = {
    "a long key": (lambda: repeated_key(20_000, 300_000), ["--by=k"], "unpacks to more than"),
    "a long key on few rows": (lambda: repeated_key(20_000, 5000), ["--by=k"], "255 characters"),
    "an empty cell in XFD": (lambda: sheet(range(2, 30_002), _EMPTY_FAR_CELL), [], "Rows: 30,000"),
    "row 2 billion": (lambda: sheet([2, 3, 4, 2 * 10**9]), [], "below row 1,048,576"),
    "a row of endless cells": (lambda: sheet([2], "<c/>" * 10**7), [], "unpacks to more than"),
    "a long name": (
        lambda: json_lines(lambda _: {"n" * 160_000: dict.fromkeys(range(40_000), 1)}, 1),
        [],
        "more than 255 characters",
    ),
    "ids as names": (lambda: json_lines(lambda i: {f"id{i}": 1}, 100_000), [], "Rows: 100,000"),
    "many ids as names": (
        lambda: json_lines(lambda i: {f"id{i}-{j}": 1 for j in range(20)}, 5000),
        [],
        "at most 16,384 columns",
    ),
    "empty lines": (lambda: gzip.compress(b"x,y\n1,2\n" + b"\n" * 10**8), [], "unpacks to more"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="The units of ru_maxrss are Linux's.")
@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_memory_and_time_are_bounded(tmp_path, name):
    make, flags, printed = FILES[name]
    (tmp_path / "f").write_bytes(make())
    run("fit", DATA / "six_points.csv", "-x1", "-y2")  # Any compiling is not to be timed.
    command = [sys.executable, "-m", "livefit", "fit", tmp_path / "f", "-xx", "-yy", *flags]
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True
    )
    *output, kib, seconds = done.stdout.splitlines()
    assert printed in "\n".join([*output, done.stderr])
    assert (int(kib) < 2**20, float(seconds) < 10) == (True, True)
