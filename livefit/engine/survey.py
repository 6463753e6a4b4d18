"""How a fleet's members, or the lone streams, stood at one time, for putting them in order."""

import bisect
import functools
import heapq
import math
import time
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.tags import selector
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.statistics import forecasts
from livefit.core.statistics.results import Trend
from livefit.engine.alerts import DUE, KINDS, Findings, Limit, Thresholds
from livefit.engine.groups import Group
from livefit.engine.listing import Listing

# The columns of a survey. A row's needs have a bit for each of KINDS.
_PRIORITY, _TREND, _READING, _AGE, _ALARMS, _NEEDS = range(6)
# Each order goes by a column times a sign, and then by name.
ORDERS = {
    "need": (_PRIORITY, 1),
    "name": (_NEEDS, 0),
    "slope": (_TREND, -1),
    "falling": (_TREND, 1),
    "highest": (_READING, -1),
    "lowest": (_READING, 1),
    "quiet": (_AGE, -1),
    "alarms": (_ALARMS, -1),
}
_ERA = 1e11  # More seconds than any time that matters, so that one number holds a rank and a time.
# Somebody who looks can be told more than somebody who is woken.
_DUE_WITHIN, _LEAST_SILENCE = 7 * 86_400.0, 300.0
_FORESEEN, _FORESEEN_IF_SURE = 30 * 86_400.0, 365 * 86_400.0
_REMEMBERED_ORDERS = 24

Place = tuple[float, str]  # A row's value in an order, and its name.


class Choice(NamedTuple):
    """Which rows, in which order. Words of the search such as host=db1 choose by tags."""

    search: str = ""
    order: str = "need"
    only: str = ""  # One of KINDS.


def findings_for_people(group: Group, limit: Limit | None) -> Findings:
    """A stream whose usual pause is unknown gets as long as the alerts give it."""
    silence = np.where(np.isnan(group.pause), Thresholds().silence, _LEAST_SILENCE)
    return Findings(group, Thresholds(_DUE_WITHIN, silence), time.time(), limit)


def is_foreseeable(findings: Findings) -> Any:
    """Whether each stream's time to its limit is worth a mention. Nearly any line gets there."""
    left = findings.reaches_at - findings.now
    return left <= np.where(findings.is_sure, _FORESEEN_IF_SURE, _FORESEEN)


def trends(group: Group, level: float = 0.95) -> Trend:
    """NaN for a model that has no one slope."""
    model, e = group.fits._model, group.fits._estimate
    if model.slope_term is None:
        return Trend._make(np.full((len(Trend._fields), len(group.names)), math.nan))
    return forecasts.trend(model, e, level)


class Ranking(NamedTuple):
    """The chosen rows of a survey in order, which is a sequence of their places."""

    names: list[str]
    rows: Ints
    values: Floats
    counts: dict[str, int]  # Of the rows that match the search, how many have each of KINDS.

    def place(self, i: int) -> Place:
        return float(self.values[i]), self.names[self.rows[i]]

    def position(self, place: Place) -> int:
        return bisect.bisect_left(range(len(self.rows)), place, key=self.place)

    def between(self, start: int, stop: int) -> list[Place]:
        return list(map(self.place, range(max(start, 0), min(stop, len(self.rows)))))


class Survey:
    def __init__(self, names: list[str], columns: Floats, taken_at: float) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)
        self.taken_at, self.size = taken_at, len(names)
        rank = functools.partial(_ranking, [names[i] for i in order], columns[:, order])
        self.ranking: Callable[[Choice], Ranking] = functools.lru_cache(_REMEMBERED_ORDERS)(rank)

    @classmethod
    async def take(cls, listing: Listing, fleet: str, limit: Limit | None) -> Survey:
        """Of a fleet, or with "" of the lone streams."""
        names, columns, start = [], [np.empty((_NEEDS + 1, 0))], time.time()
        prefix = f"{fleet}/" if fleet else ""
        async for group in listing.groups(prefix, only=lambda each: each.fleet == bool(fleet)):
            names += group.names
            columns.append(await listing.in_thread(_columns, group, limit))
        return await listing.in_thread(cls, names, np.hstack(columns), start)


def _columns(group: Group, limit: Limit | None) -> Floats:
    findings, fits = findings_for_people(group, limit), group.fits
    # After all that need somebody come those that reach their limit later, and then the rest.
    has = [*(findings.has[kind] for kind in KINDS), is_foreseeable(findings)]
    rank = np.select(has, range(len(has)), len(has))
    is_by_time = (rank == KINDS.index(DUE)) | (rank == len(KINDS))
    priority = rank * _ERA + np.where(is_by_time, findings.reaches_at.clip(0, _ERA - 1), 0)
    needs = sum(each * 2**bit for bit, each in enumerate(has[: len(KINDS)]))
    alarms: Any = rank * math.nan if fits.alarms is None else fits.alarms
    age = findings.now - group.seen
    return np.array([priority, trends(group).value, fits.last_y, age, alarms, needs])


def _ranking(names: list[str], columns: Floats, choice: Choice) -> Ranking:
    rows, (column, sign) = _matching(names, choice.search), ORDERS[choice.order]
    needs = columns[_NEEDS, rows].astype(int)
    has = {kind: needs & 2**bit > 0 for bit, kind in enumerate(KINDS)}
    rows = rows[has[choice.only]] if choice.only else rows
    values = np.nan_to_num(sign * columns[column, rows], nan=np.finfo(float).max)
    order = values.argsort(kind="stable")
    counts = {kind: int(each.sum()) for kind, each in has.items()}
    return Ranking(names, rows[order], values[order], counts)


def _matching(names: list[str], search: str) -> Ints:
    where = [word for word in search.split() if word.find("=") > 0]
    words = [word for word in search.split() if word not in where] if where else [search]
    text, has_tags = " ".join(words).casefold(), selector(where)
    if not (text or where):
        return np.arange(len(names))
    rows = [i for i, name in enumerate(names) if text in name.casefold()]
    rows = [i for i in rows if has_tags(names[i].partition("/")[2])] if where else rows
    return np.array(rows, np.int64)


class Page(NamedTuple):
    """Some rows of several rankings. A page starts at a place, so deletions do not shift it."""

    places: list[Place]
    offset: int
    total: int
    previous: Place | None  # Where those pages start.
    next: Place | None
    last: Place | None

    @classmethod
    def of(cls, rankings: Sequence[Ranking], start: Place | None, size: int) -> Page:
        total = sum(len(each.rows) for each in rankings)
        ends = (each.between(len(each.rows) - size, len(each.rows)) for each in rankings)
        final = heapq.nlargest(size, chain(*ends))
        if start and final and start > final[0]:  # All from there on have gone.
            start = final[-1]
        at = [(each, each.position(start) if start else 0) for each in rankings]
        before = heapq.nlargest(size, chain(*(each.between(i - size, i) for each, i in at)))
        places = heapq.nsmallest(
            size + 1, chain(*(each.between(i, i + size + 1) for each, i in at))
        )
        following = places.pop() if len(places) > size else None
        previous, last = before[-1] if before else None, final[-1] if following else None
        return cls(places, sum(i for _, i in at), total, previous, following, last)
