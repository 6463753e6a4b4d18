"""Write CSV in which a user's text stays text, in a spreadsheet and on a terminal."""

import csv
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.files.cells import GROUPING, SYMBOLS

_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"  # noqa: RUF001
_HARMLESS = rf"(?i)^\s*[-+]+[\d.,{GROUPING}{SYMBOLS}]*(e[-+]?\d+|inf|nan)?\s*$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


class CsvWriter:
    def __init__(self, file: TextIO, delimiter: str = ",") -> None:
        self._writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        self._started = False

    def write(self, names: Sequence[str], columns: Sequence[Any], decimal: str = ".") -> None:
        """Write columns of Arrow text or numpy values. Only the first call writes the names."""
        if not self._started:
            self._started = True
            self._writer.writerow(_inert(pa.array(names, pa.string())))
        self._writer.writerows(zip(*(_cells(column, decimal) for column in columns), strict=True))


def as_times(seconds: Any) -> Any:
    """Return the times as ISO 8601 text, which is empty where there is no such time."""
    known = abs(seconds) < 2.5e11
    moments = np.round(np.where(known, seconds, 0) * 1e6).astype("M8[us]")
    unit: Any = "us" if (seconds[known] % 1).any() else "s"
    return pa.array(np.where(known, np.datetime_as_string(moments, unit, "UTC"), ""))


def _cells(column: Any, decimal: str) -> list[Any]:
    if isinstance(column, np.ndarray):
        column = pa.array(column, from_pandas=True)
    if pa.types.is_string(column.type):
        return _inert(column)
    text = column.cast(pa.string())
    return (pc.replace_substring(text, ".", decimal) if decimal != "." else text).to_pylist()  # type: ignore[no-any-return]


def _inert(text: Any) -> list[str]:
    text = pc.replace_substring_regex(pc.replace_substring(text, "\r\n", "\n"), _CONTROL, "\ufffd")
    risky = pc.and_not(*(pc.match_substring_regex(text, each) for each in (_FORMULA, _HARMLESS)))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text).to_pylist()  # type: ignore[no-any-return]
