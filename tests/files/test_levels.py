"""Which columns are categories, and what their levels are."""

import json

import numpy as np
import pandas as pd
import pytest

from livefit.files import source
from livefit.files.hints import Hints
from livefit.files.problems import ColumnError, FileError, LeftOut
from livefit.files.reader import Choice, RowReader


def read(path, formula="y ~ g"):
    """The first predictor's levels or numbers, the rows left out, and the last batch's labels."""
    left_out, found = LeftOut(), []
    with path.open("rb") as file:
        for rows, _ in RowReader(source.Source(file), Choice(formula=formula), Hints(), left_out):
            [category] = rows.labels.categories or [None]
            found += [category.levels[int(x)] if category else x for x in rows.x[:, 0]]
    return found, left_out.lines, rows.labels


def column(tmp_path, cells):
    lines = (f"{i};{cell};{i % 7}\n" for i, cell in enumerate(cells))
    (tmp_path / "f").write_text("".join(["id;g;y\n", *lines]))
    return tmp_path / "f"


@pytest.mark.parametrize(
    ("cells", "formula", "expected", "left_out"),
    [
        ([" a ", '"a"', "", "b\xa0", "NA"], "y ~ G", ["a", "a", "b"], {"g is missing": [4, 6]}),
        (["\xe9", "e\u0301"], "y ~ g", ["\xe9", "\xe9"], {}),
        (["none", "+", "-", "none"], "y ~ g", ["none", "+", "-", "none"], {}),
        (["true", "False", "TRUE"], "y ~ g", ["TRUE", "FALSE", "TRUE"], {}),
        (["18-25", "26-35", "A1"], "y ~ g", ["18-25", "26-35", "A1"], {}),
        (["1", "ERR", "3", "4"], "y ~ g", [1, 3, 4], {"g is not a number": [3]}),
        (["ERR", "ERR", "3"], "y ~ I(g)", [3], {"g is not a number": [2, 3]}),
        (["4", "4.0", "0,5", "007", "5+"], "y ~ factor(g)", ["4", "4", "0.5", "007", "5+"], {}),
        (["1970-01-02", "1970-01-03"], "y ~ g", [86400, 172800], {}),
        (["1970-01-02", "1970-01-03"], "y ~ factor(g)", ["1970-01-02", "1970-01-03"], {}),
    ],
)
def test_cells(tmp_path, cells, formula, expected, left_out):
    assert read(column(tmp_path, cells), formula)[:2] == (expected, left_out)


def test_a_long_warm_up_costs_only_its_rows(tmp_path):
    found, left_out, _ = read(column(tmp_path, ["warming"] * 250 + list(range(400))))
    assert (found, left_out) == (list(range(400)), {"g is not a number": [2, 3, 4]})


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["low", "high", "3", "low"], r"'low', but '3' on line 4.*factor\(g\).*I\(g\)"),
        (["low"] * 150_000 + ["3"], "'3' on line 150002"),
        (["2024-W01", "2024-W02", "2024-W02"], r"--time-format.*factor\(\)"),
        (["1st", "2nd", "1st"], r"factor\(\)"),
        (["a", "b" * 256], "level .* on line 3 has more than 255"),
    ],
)
def test_a_column_that_could_be_either_says_why(tmp_path, cells, message):
    with pytest.raises(FileError, match=message):
        read(column(tmp_path, cells))


def test_a_formula_may_not_name_a_column_twice(tmp_path):
    with pytest.raises(ColumnError, match="twice"):
        read(column(tmp_path, [1, 2, 3]), "y ~ g + Y")


@pytest.mark.parametrize("form", ["parquet", "xlsx", "json"])
def test_stored_booleans_text_and_numbers(tmp_path, form):
    columns = {"flag": [True, False, True], "g": ["b", "a", "b"], "cyl": [4.0, 6.5, 4.0]}
    frame, path = pd.DataFrame(columns | {"y": [1.5, 2, 3]}), tmp_path / f"f.{form}"
    if form == "json":
        path.write_text(json.dumps(frame.to_dict("records")))
    else:
        (frame.to_parquet if form == "parquet" else frame.to_excel)(path, index=False)
    terms = ("flag", "g", "factor(cyl)", "cyl", "I(flag)")
    assert [read(path, f"y ~ {term}")[0] for term in terms] == [
        ["TRUE", "FALSE", "TRUE"],
        ["b", "a", "b"],
        ["4", "6.5", "4"],
        [4, 6.5, 4],
        [1, 0, 1],
    ]


def test_an_ordered_column_of_parquet_keeps_its_order(tmp_path):
    g = pd.Categorical(["high", "low", "high"], ["low", "high"], ordered=True)
    pd.DataFrame({"g": g, "y": np.arange(3.0)}).to_parquet(tmp_path / "f")
    found, _, labels = read(tmp_path / "f")
    assert (found, labels.categories[0].order) == (["high", "low", "high"], ("low", "high"))
