"""The table is found among the lines around it, whether its columns are named or numbered."""

import io
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from livefit.files import source
from livefit.files.problems import FileError
from livefit.files.reader import Choice
from tests.files.test_files import read

POINTS = [(10, 31), (20, 39), (30, 52), (40, 58), (50, 71), (60, 79)]
ABOVE, BELOW = "above the table", "below the table"


def body(line):
    return "".join(line.format(i=i, x=x, y=y) + "\n" for i, (x, y) in enumerate(POINTS, 1))


def as_xlsx(rows, number_format=None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for (cell,) in book.active.iter_rows(min_row=2, max_col=1) if number_format else ():
        cell.number_format = number_format
    book.save(file)
    return file.getvalue()


COUNTED, NAMED = "n,x,y\n" + body("{i},{x},{y}"), "site,x,y\n" + body("s{i},{x},{y}")
DATED = "day,x,y\n" + body("2024-01-0{i},{x},{y}")
SETTINGS = "".join(f"Setting {i},{i}\n" for i in range(30))
# In each, x and y are the second and third columns.
TABLES = {
    "settings": (SETTINGS + COUNTED, {ABOVE: 30}),
    "settings as wide": ("Samples,6,6\nRate,5,5\n" + COUNTED, {ABOVE: 2}),
    "settings over labels": ("Samples,6,6\nRate,5,5\n" + NAMED, {ABOVE: 2}),
    "numbers over the names": ("1,2,3\n4,5,6\n" + COUNTED, {ABOVE: 2}),
    "a table of one row above": ("lat,lon,alt\n52.1,13.2,40\n" + COUNTED, {ABOVE: 2}),
    "names that pass for units": (
        "lat,lon,alt\n52.1,13.2,40\n" + COUNTED.replace("n", "s"),
        {ABOVE: 2},
    ),
    "a small table above": ("a,b,c\n1,2,3\n4,5,6\n\n" + COUNTED, {ABOVE: 3}),
    "units": (DATED.replace("\n", "\nUTC,s,m/s\n", 1), {ABOVE: 1}),
    "formats": (DATED.replace("\n", "\nyyyy-mm-dd,0.0,0.00\n", 1), {ABOVE: 1}),
    "widths": (NAMED.replace("\n", "\n5s,14n,14n\n", 1), {ABOVE: 1}),
    "a logger's four lines": (
        '"TOA5","st","CR1000","1234"\n'
        + DATED.replace("\n", '\n"TS","mV","V"\n"","Avg","Avg"\n', 1),
        {ABOVE: 3},
    ),
    "totals": (COUNTED + "Totals,210,330\n", {BELOW: 1}),
    "totals in another language": (DATED + "Yhteensä,210,330\n", {BELOW: 1}),
    "totals among labels": (NAMED + "Grand Total,210,330\n", {BELOW: 1}),
    "margins of pandas": (NAMED + "All,210,330\n", {BELOW: 1}),
    "totals with no label": (DATED + ",210,330\n", {BELOW: 1}),
    "totals labelled last": (
        "n,x,y,k\n" + body("{i},{x},{y},a") + "21,210,330,Total\n",
        {BELOW: 1},
    ),
    "statistics": (NAMED + "\nMean,35,55\nMax,60,79\nPrinted by Logger 2\n", {BELOW: 3}),
    "subtotals": (DATED.replace("2024-01-04", "Subtotal,60,122\n2024-01-04"), {"a subtotal": 1}),
    "a second table": (COUNTED + "\nSummary\nk,low,high\n1,10,60\n2,31,79\n", {BELOW: 4}),
    "a key named total": ("k,x,y\n" + body("total,{x},{y}"), {}),
    "a last row with no label": (NAMED.replace("s6", ""), {}),
    "a label on the first row only": ("k,x,y\nA" + body(",{x},{y}"), {}),
    "an unused cell is bad": ("n,x,y,z\n" + body("{i},{x},{y},5").replace(",5\n", ",ERR\n", 1), {}),
    "commas after the cells": ("n;x;y,,\n" + body("{i};{x};{y},,"), {}),
    "units after the numbers": ("n,x,y\n" + body("{i},{x} °C,{y}kPa"), {}),
    "row names": ("   x   y\n" + body("{i} {x:3} {y:3}").replace("\n", " \n"), {}),
    "a workbook": (
        as_xlsx([["Rate", 5, 5], ["n", "x", "y"], *([1, *p] for p in POINTS), ["Sum", 210, 330]]),
        {ABOVE: 1, BELOW: 1},
    ),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "choice", [Choice(["x"], "y"), Choice(["2"], "3")], ids=["names", "numbers"]
)
def test_only_the_tables_rows_are_read(tmp_path, name, choice):
    content, expected = TABLES[name]
    rows, left_out = read(tmp_path, content, choice)
    assert (rows, {why: count for why, (count, _) in left_out.items()}) == (POINTS, expected)


@pytest.mark.parametrize("size", range(40, 52))
def test_a_footer_is_found_wherever_a_piece_ends(tmp_path, monkeypatch, size):
    monkeypatch.setattr(source, "_FIRST_PIECE", 4000)
    monkeypatch.setattr(source, "_PIECE", size)
    content = "k,x,y\n" + body("s{i},{x},{y}") * 100 + "Total,21000,33000\n\nMean,35,55\n"
    assert read(tmp_path, content, Choice(["x"], "y")) == (POINTS * 100, {BELOW: (2, [602, 604])})


def test_files_that_were_joined_are_one_table(tmp_path):
    content = "".join(f"\nDevice,Probe {k},ok\nSerial,12,7\n" + DATED for k in "AB")
    assert read(tmp_path, content, Choice(["x"], "y"))[0] == POINTS * 2


@pytest.mark.parametrize(
    "header", ["x y\n", "Data: n x y\n", "x\ty\n", "Data:,n,x,y\n", "# x y\n", "n x y z\n"]
)
def test_names_that_do_not_line_up_never_shift(tmp_path, header):
    gap = next((mark for mark in "\t," if mark in header), " ")
    content = header + body(gap.join(["{i}", "{x}", "{y}"]))
    with pytest.raises(FileError, match=r"give all columns by number.* 1 '1', 2 '10', 3 '31'"):
        read(tmp_path, content, Choice(["x"], "y"))
    assert read(tmp_path, content, Choice(["2"], "3"))[0] == POINTS


@pytest.mark.parametrize(
    "content", ["7,8,9\n" + body("{i},{x},{y}"), as_xlsx([[7, 8, 9], *([1, *p] for p in POINTS)])]
)
def test_skipped_lines_keep_their_numbers(tmp_path, content):
    assert read(tmp_path, content, Choice(["2"], "3"), skip=1) == (POINTS, {})
    skipped = read(tmp_path, "junk\n1,2\nx,y\n1,2\n2,NA\n", skip=2)
    assert skipped == ([(1, 2)], {"y is missing": (1, [5])})


@pytest.mark.parametrize("name", ["ΔT", "R (Ω)", "σ", "€", "µg/m³", "温度", "ϑ°"])  # noqa: RUF001
@pytest.mark.parametrize("rows", [1, 2, 3, 7])
def test_valid_utf8_is_utf8(tmp_path, name, rows):
    content = f"t,{name}\n" + body("{x},{y}") * rows
    assert read(tmp_path, content, Choice(["t"], name))[0] == POINTS * rows


def test_the_fields_of_a_struct_are_columns(tmp_path):
    records = [{"a": {"x": x, "b": {"y": y, "k": "p"}}, "y": 0} for x, y in POINTS]
    parquet.write_table(pa.Table.from_pylist([*records, {"a": None, "y": 0}]), tmp_path / "p")
    choice = Choice(["a.x"], "a.b.y", by=["a.b.k"])
    expected = [(x, "p", y) for x, y in POINTS], {"a.x is missing": (1, [7])}
    assert read(tmp_path, (tmp_path / "p").read_bytes(), choice) == expected
    lines = "\n".join(map(json.dumps, records))
    assert read(tmp_path, lines, choice)[0] == expected[0]


def test_keys_of_several_columns_stay_apart(tmp_path):
    content = "h,m,x,y\na+b,c,1,2\na,b+c,1,2\na,,1,2\na,/,1,2\n"
    for by in (["h+m"], ["h", "m"]):
        rows, left_out = read(tmp_path, content, Choice(["x"], "y", by=by))
        assert [row[1] for row in rows] == [r"a\+b+c", r"a+b\+c", "a+/"]
        assert left_out == {"h+m is missing": (1, [4])}


def test_importing_the_reader_changes_nothing_global():
    code = """
import csv, warnings, charset_normalizer, numpy, pyarrow.compute, pyarrow.csv
before = csv.field_size_limit(), list(warnings.filters)
import livefit.files.reader
assert before == (csv.field_size_limit(), warnings.filters)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
