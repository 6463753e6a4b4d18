"""Columns whose numbers have a currency sign or %, or only some of them."""

import os

import pytest

from livefit.files import source
from livefit.files.hints import Hints
from livefit.files.problems import FileError, LeftOut
from livefit.files.reader import Choice, RowReader
from tests.files.test_files import read
from tests.files.test_layouts import as_xlsx


def table(cells):
    return "x;y\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        ("50%", "0.6", "'%', but on line 42 in plain numbers"),
        ("0.6", "50%", "plain numbers, but on line 42 in '%'"),
        ("50,5 %", "0,6", "'%', but on line 42 in plain numbers"),
        ("0.6", "5e-1%", "plain numbers, but on line 42 in '%'"),
        ("0.6", "50\N{FULLWIDTH PERCENT SIGN}", "plain numbers, but on line 42 in '%'"),
        ("50%", "£5", "'%', but on line 42 in '£'"),
        ("£5", "6\N{FULLWIDTH YEN SIGN}", "'£', but on line 42 in '¥'"),
    ],
)
def test_mixed_signs_are_refused(tmp_path, monkeypatch, in_pieces, usual, odd, message):
    if in_pieces:
        monkeypatch.setattr(source, "_FIRST_PIECE", 100)
        monkeypatch.setattr(source, "_PIECE", 1)
    with pytest.raises(FileError, match=message):
        read(tmp_path, table([usual] * 40 + [odd, usual]))


def test_stored_numbers_beside_typed_percentages_are_refused(tmp_path):
    rows = [[1, 0.5], [2, "60%"], [3, 0.7]]
    objects = '{"x": 1, "y": 0.5}\n{"x": 2, "y": "60%"}\n{"x": 3, "y": 0.7}\n'
    for content in (as_xlsx([["x", "y"], *rows]), objects):
        with pytest.raises(FileError, match="in '%'"):
            read(tmp_path, content)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["0", "5%", "NA", "0.0", "off", "7%"], [0, 5, 0, 7]), (["4", "$5", "6"], [4, 5, 6])],
)
def test_zero_and_amounts_need_no_sign(tmp_path, cells, expected):
    assert [y for _, y in read(tmp_path, table(cells))[0]] == expected


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["5%", "6%", "0.7", "8%"], "y is not a number in %"),
        (["5", "6", "70%", "8"], "y is not a plain number"),
        (["$5", "6", "€7", "$8"], "y is not a number in $"),
    ],
)
def test_a_live_pipe_leaves_out_the_row(cells, reason):
    reading, writing = os.pipe()
    os.write(writing, table(cells).encode())
    os.close(writing)
    with open(reading, "rb") as pipe:
        reader = RowReader(source.Source(pipe, True), Choice(), Hints(), left_out := LeftOut())
        found = [y for rows, _ in reader for y in rows.y]
    assert (found, left_out.lines) == ([5, 6, 8], {reason: [4]})
