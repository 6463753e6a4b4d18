"""Tables of members or periods, for a terminal and for JSON."""

import math
from typing import Any

import numpy as np

from livefit.core.display import text, times
from livefit.core.statistics.results import Columns

_OF_ROWS = ("last_at", "restarted_at")
_TIMES = (*_OF_ROWS, "start", "end")
_TIMES_OF_X = ("reaches_at", "reaches_lower", "reaches_upper")
_OF_THE_LINE = ("intercept", "slope", "stderr", "p", "sigma")
_RATES = (
    "slope",
    "stderr",
    "difference",
    "trend",
    "trend_lower",
    "trend_upper",
    "slope_change",
    "slope_lower",
    "slope_upper",
)
_NOT_BESIDE_A_FORECAST = (
    *_OF_THE_LINE,
    "trend_lower",
    "trend_upper",
    "trend_p",
    "skipped",
    "alarms",
    "alarm_run",
    "restarted_at",
)
_ONLY_IN_JSON = ("intercept_stderr", "intercept_p", "age", "remaining", "last_score")


def as_records(table: Columns) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def stacked(tables: dict[Any, Columns]) -> Columns:
    """Members' tables one under another, with their keys."""
    keys = [key for key, table in tables.items() for _ in next(iter(table.values()))]
    names = next(iter(tables.values()), ())
    columns = {name: np.concatenate([table[name] for table in tables.values()]) for name in names}
    return Columns(key=np.array(keys, object), **columns)


def as_text(table: Columns, dated: bool) -> str:
    """`dated` says that x is a time."""

    unit = _unit(table) if dated else ""

    def is_time(name: str) -> bool:
        return name in _TIMES or (dated and name in _TIMES_OF_X)

    def cells(name: str) -> list[str]:
        if is_time(name):
            moments = (times.moment(v) if math.isfinite(v) else "-" for v in table[name])
            return [each.removesuffix(" UTC") for each in moments]
        if table[name].dtype.kind == "f":
            scale = times.UNITS[unit] if unit and name in _RATES else 1
            return [text.figure(value * scale, 6) for value in table[name].tolist()]
        return list(map(str, table[name]))

    hidden = {*_ONLY_IN_JSON, "status"}
    hidden.update(_OF_ROWS if np.isnan(table.get("last_at", 0)).all() else ())
    hidden.update((*_OF_ROWS, "skipped") if "start" in table else ())
    hidden.update(_NOT_BESIDE_A_FORECAST if "forecast" in table else ())
    hidden.update(
        _OF_THE_LINE[:-1] if dated and "trend" in table else ()
    )  # The trend says it better.
    hidden.update(() if dated else (name for name in table if name.startswith("trend")))
    names = [name for name in table if name not in hidden] + ["status"] * ("status" in table)
    heads = [
        f"{name} (UTC)" if is_time(name) else f"{name}/{unit}" if unit and name in _RATES else name
        for name in names
    ]
    return text.as_text([heads, *map(list, zip(*map(cells, names), strict=True))])


def _unit(table: Columns) -> str:
    """A day, unless the usual slope then has too many digits, or too many zeros."""
    rates = abs(next((table[name] for name in _RATES if name in table), np.empty(0)))
    usual = np.median(rates[rates > 0]) if (rates > 0).any() else 1 / times.UNITS["day"]
    if usual * times.UNITS["day"] < 1e-3:
        return "year"
    return next(
        (unit for unit in list(times.UNITS)[1:] if usual * times.UNITS[unit] < 1e4), "second"
    )
