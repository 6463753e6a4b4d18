"""A file as people really save it gives the rows of a clean one, or says why it cannot."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import openpyxl
import pandas as pd
import pytest

from livefit.files import source
from livefit.files.hints import Hints
from livefit.files.problems import ColumnError, FileError, LeftOut
from livefit.files.reader import Choice, RowReader

TIMES = [datetime(2024, 1, 2, 15, 4, 5, tzinfo=UTC) + timedelta(hours=25 * i) for i in range(14)]
ROWS = [(t, ["Zürich", "Köln Süd"][i % 2], 1200 + 37.5 * i, i / 4 - 2) for i, t in enumerate(TIMES)]
NAMES = ["time", "site", "load", "°C"]
EXPECTED = [(t.timestamp(), site, load, temp) for t, site, load, temp in ROWS]


def read(tmp_path, content, choice=None, **hints):
    path, left_out, found = tmp_path / "file", LeftOut(), []
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with path.open("rb") as file:
        for rows, _ in RowReader(source.Source(file), choice or Choice(), Hints(**hints), left_out):
            keys = [[rows.keys.names[code] for code in rows.keys.codes]] if rows.keys else []
            found += zip(rows.x[:, 0], *keys, *rows.x.T[1:], rows.y, strict=True)
    return found, {reason: (n, left_out.lines[reason]) for reason, n in left_out.counts.items()}


def text(line="{},{},{},{}", date="%Y-%m-%d %H:%M:%S", number=str, header=True, zone=UTC):
    rows = [(f"{t.astimezone(zone):{date}}", site, *map(number, rest)) for t, site, *rest in ROWS]
    return "".join(line.format(*row) + "\n" for row in [NAMES] * header + rows)


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", 2024])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], NAMES]:
        sheet.append(row)
    for i, (time, site, load, temp) in enumerate(ROWS):
        sheet.append([time.replace(tzinfo=None), site, load, european(temp) if i % 3 else temp])
    book.save(tmp_path / "book.xlsx")
    return (tmp_path / "book.xlsx").read_bytes()


FORMS = {
    "clean": text(),
    "quoted": text('"{}","{}","{}","{}"'),
    "tabs": text("{}\t{}\t{}\t{}"),
    "spaces around cells": text(' {} , "{}" ,  {}, {} '),
    "aligned": text("{:22}{:12}{:>9}{:>8}"),
    "european": text("{};{};{};{}", "%d.%m.%Y %H:%M:%S", european),
    "decimal commas in quotes": text('{},{},"{}","{}"', number=european),
    "thousands": text('{},{},"{}",{}', number="{:,}".format),
    "accountant": text('{},{},"{}",{}', number=lambda v: f"${v:,}" if v >= 0 else f"({-v})"),
    "told": "sep=|\n" + text("{}|{}|{}|{}"),
    "bom": "\ufeff" + text(),
    "utf-16": text("{}\t{}\t{}\t{}").encode("utf-16"),
    "windows-1252": text().replace("\n", "\r\n").encode("cp1252"),
    "old mac": text().replace("\n", "\r"),
    "no last line end": text().rstrip(),
    "comments": "# From the logger, 2024\n#\n" + text(),
    "commented header": "# " + text(),
    "title": "Report 7,,,\nExported,2024-03-01,,\n,,,\n" + text(),
    "empty rows and columns": text("{},{},{},{},,").replace("\n", "\n,,,,,\n\n", 3),
    "a note over lines": text('{},{},{},{},"a\n1,2,3,4"'),
    "a stray quote": text('{},{},{},{},5" pipe'),
    "day first": text(date="%d/%m/%Y %H:%M:%S"),
    "american": text(date="%m/%d/%y %I:%M:%S %p"),
    "named months": text('"{}",{},{},{}', "%A, %B %d, %Y %H:%M:%S"),
    "ctime": text(date="%a %b %d %H:%M:%S %Y"),
    "offset": text(date="%Y-%m-%dT%H:%M:%S%z", zone=timezone(timedelta(hours=-5.5))),
    "mail": text('"{}",{},{},{}', "%a, %d %b %Y %H:%M:%S %z", zone=timezone(timedelta(hours=1))),
    "gzip": gzip.compress(text().encode()),
    "json lines": "".join(
        json.dumps(dict(zip(NAMES, r, strict=True)), default=str) + "\n" for r in ROWS
    ),
    "json array": json.dumps(
        [dict(zip(NAMES, r, strict=True)) for r in ROWS], default=str, indent=1
    ),
    "json array on a line": json.dumps(
        [dict(zip(NAMES, r, strict=True)) for r in ROWS], default=str
    ),
    "parquet": pd.DataFrame(ROWS, columns=NAMES).to_parquet(),
    "xlsx": workbook,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pieces", ["whole", "small"])
def test_every_form_gives_the_same_rows(tmp_path, monkeypatch, form, pieces):
    if pieces == "small":
        monkeypatch.setattr(source, "_FIRST_PIECE", 300)
        monkeypatch.setattr(source, "_PIECE", 70)
    content = FORMS[form](tmp_path) if callable(FORMS[form]) else FORMS[form]
    above = {"title": (2, [1, 2]), "xlsx": (1, [1])}
    left_out = {"above the table": above[form]} if form in above else {}
    choice = Choice(["TIME", "Load"], "°c", by=["site"])
    assert read(tmp_path, content, choice) == (EXPECTED, left_out)


def test_columns_by_number_and_joined(tmp_path):
    content = text("{};{};{};{}", "%d/%m/%Y;%H.%M.%S", european, header=False)
    assert read(tmp_path, content, Choice(["1+2", "4"], "5", by=["3"])) == (EXPECTED, {})


@pytest.mark.parametrize(
    "content",
    [
        "1,2.5\n3,4\n",
        "a b\n1 2.5\n3 4\n",
        "1,0 2,5\n3,0 4,0\n",
        "1;2,5;\n3;4;\n",
        "My data\nx,y\n(s),(m)\n1,2.5\n3,4\n",
        ",x,y\n0,1,2.5\n1,3,4\n",
        '"x" "y"\n"1" 1 2.5\n"2" 3 4\n',
        '{"a": 1, "b": {"c": 2.5}}\n{"b": {"c": "4"}, "a": 3}\n',
    ],
)
def test_two_columns_need_no_names(tmp_path, content):
    assert read(tmp_path, content)[0] == [(1, 2.5), (3, 4)]


def test_rows_left_out_are_counted_with_their_lines(tmp_path):
    content = "x,y\n1,1\n2,NA\n\n3,ERR\n4,4,4\n#5,5\n6,\n#N/A,7\n8,8\nx,y\n9,9\n10,10\n11,11\n"
    assert read(tmp_path, content) == (
        [(v, v) for v in (1, 8, 9, 10, 11)],
        {
            "x is missing": (1, [9]),
            "x is not a number": (1, [11]),
            "y is missing": (2, [3, 8]),
            "y is not a number": (1, [5]),
            "too many cells": (1, [6]),
            "a comment": (1, [7]),
        },
    )


def test_what_comes_late_in_a_large_file(tmp_path):
    lines = [f"{i // 150_000 + 11:02}/01/2024,{i}" for i in range(400_000)]
    lines[399_990], lines[250_000] = "13/01/2024,2.5", "13/01/2024,oops"
    rows, left_out = read(tmp_path, "\n".join(["t,y", *lines]))
    assert (rows[0][0], rows[399_989][1]) == (datetime(2024, 1, 11, tzinfo=UTC).timestamp(), 2.5)
    assert (len(rows), left_out) == (399_999, {"y is not a number": (1, [250_002])})


@pytest.mark.parametrize(
    ("content", "cell", "hints", "first"),
    [
        ("t,y\n02/01/2024,1\n03/01/2024,2\n", "02/01/2024", {"date_order": "mdy"}, 1706745600),
        ('x,y\n"1,234",1\n"2,500",2\n', "1,234", {"decimal": "."}, 1234),
        ("x;y\n1.234;1\n2.500;2\n", "1.234", {"decimal": ","}, 1234),
        (
            "t,y\n13/01/2024,1\n14/01/2024,1\n01/15/2024,2\n",
            "01/15/2024",
            {"date_order": "dmy"},
            1705104000,
        ),
        ("x;y\n1,5;1\n2,5;1\n3.5;2\n", "3.5", {"decimal": ","}, 1.5),
    ],
)
def test_an_ambiguous_file_names_the_cell_and_the_flag(tmp_path, content, cell, hints, first):
    flag = next(iter(hints)).replace("_", "-")
    with pytest.raises(FileError, match=rf"'{cell}' in .* on line \d.*--{flag}"):
        read(tmp_path, content)
    assert read(tmp_path, content, **hints)[0][0][0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("x,y\n", "no rows of numbers"),
        ("x,y\n1,a\n2,b\n", "'y' holds 'a'"),
        ("x,y\n1,2,5\n2,3,5\n", "2 names, but the rows have 3 cells"),
        ("d,x,y\n2024-01-01,23:59,1\n2024-01-02,00:01,2\n", "midnight on line 3: join it"),
        ("x,y\n1,2\n3," + "4" * 2**21, "longer than 1,048,576"),
        ("1," * 20_000, "at most 16,384 columns"),
        ('[{"x": 1, "y": 2},\n{"x": 2, "y"', "value on line 2 is damaged"),
        (gzip.compress(b"x,y\n1,2\n")[:-9], "cut short"),
        (b"PK\x03\x04 not a workbook", "damaged"),
        (b"PAR1 nor this", "damaged"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
        (np.random.default_rng(1).bytes(5000), ""),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises((FileError, ColumnError), match=message or None):
        read(tmp_path, content, Choice(["x"], "y"))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (Choice(["lod"], "4"), "Did you mean 'load'. The columns are: 1 'time', 2 'site'"),
        (Choice(), "choose columns with -x and -y"),
        (Choice(["5"], "4"), "no column '5'"),
    ],
)
def test_a_wrong_column_lists_the_right_ones(tmp_path, choice, message):
    with pytest.raises(ColumnError, match=message):
        read(tmp_path, text(), choice)


DAY = datetime(2024, 1, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("content", "x", "y", "expected", "left_out"),
    [
        (
            "20240102,09:00,1\n20240103,09:00,2\n",
            "1+2",
            "3",
            [(DAY + 32400, 1), (DAY + 118800, 2)],
            0,
        ),
        ('x,y,n\n1,2,pipe\n2,3,"\n3,4,"\n4,5,c\n', "x", "y", [(1, 2), (2, 3), (3, 4), (4, 5)], 0),
        ("1,ERR\n2,<0.1\n3,5\n4,6\n5,8\n", "1", "2", [(3, 5), (4, 6), (5, 8)], 2),
        ("Range,0,100\nname,x,y\nS,1,2\nT,3,4\n", "2", "3", [(1, 2), (3, 4)], 1),
        ("Station,2020,2021\nA,1,2\nB,3,4\n", "2020", "2021", [(1, 2), (3, 4)], 0),
        ("Date,Time,T\nUTC,UTC,degC\n2024-01-02,00:01,1\n", "Date+Time", "3", [(DAY + 60, 1)], 1),
        ("x,y,,mean,2\n1,2,,,\n3,4,,,\n", "1", "2", [(1, 2), (3, 4)], 0),
        ("x,y\n1,2\n2,120²\n3,inf\n4,5\n", "x", "y", [(1, 2), (3, np.inf), (4, 5)], 1),
        ('boot ok\n{"t": "20240102T000100Z", "v": 1}\n', "t", "v", [(DAY + 60, 1)], 1),
    ],
)
def test_awkward_files(tmp_path, content, x, y, expected, left_out):
    rows, reasons = read(tmp_path, content, Choice([x], y))
    assert (rows, sum(count for count, _ in reasons.values())) == (expected, left_out)


@pytest.mark.parametrize(
    ("content", "x", "message"),
    [
        ("x;y;Zeit\n1;1,234;10.30\n2;2,345;10.45\n", "x", "--decimal"),
        ("x\ty\n1\t950 €\n2\t1.234 €\n", "x", "--decimal"),
        ("x,y\n24/10/16,1\n24/10/31,2\n24/11/01,3\n", "x", "--date-order ymd"),
        ("d,t,y\n45293,09:00,1\n45294,09:00,2\n", "d+t", "no row"),
        ("d,t,y\n2024-01-15 10:00,10:00,1\n", "d+t", "only dates"),
        ("x,y\n2024-01-02 10:00-11:00,1\n2024-01-02 11:00-12:00,2\n", "x", "no row"),
        ("x,y\n23:58,1\n23:59,1\nNA,1\n00:01,2\n09:00,2\n04:00,2\n09:30,2\n", "x", "not in order"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, x, message):
    with pytest.raises(FileError, match=message):
        read(tmp_path, content, Choice([x], "y"))
