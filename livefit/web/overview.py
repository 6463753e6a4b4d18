"""A page of the streams that match a search, in order of any of their main figures."""

import asyncio
import heapq
import time
from functools import partial
from typing import Any

import numpy as np

from livefit.core.inputs.arguments import check_choice
from livefit.errors import DamagedError, StreamNotFoundError
from livefit.server.access import Grant
from livefit.server.brief import Brief, briefs
from livefit.server.service import Service

_PAGE = 50
_FARTHEST = 10_000

Row = tuple[str, Brief]


async def overview(service: Service, grant: Grant, query: Any) -> dict[str, Any]:
    search, sort = query.get("search", "").casefold(), query.get("sort", "name")
    check_choice(sort, "sort", ("name", *Brief._fields))
    offset = min(max(int(query.get("offset", 0)), 0), _FARTHEST)
    chooser = _Chooser(grant, search, sort, query.get("descending") == "true", offset + _PAGE)
    catalogue = service.streams.catalogue
    rows = await asyncio.to_thread(chooser.of_streams, list(catalogue.entries.values()))
    for name in list(catalogue.fleets):
        if grant.narrowed(f"{name}/") is not None:
            try:
                rows += await service.streams.read(name, partial(chooser.of_fleet, name), slow=True)
            except (StreamNotFoundError, DamagedError):
                continue
    page = [{"name": name, **brief._asdict()} for name, brief in chooser.first(rows)[offset:]]
    return {
        "streams": page,
        "total": chooser.total,
        "offset": offset,
        "now": time.time(),
        "cost": chooser.cost,
    }


class _Chooser:
    def __init__(self, grant: Grant, search: str, sort: str, descending: bool, count: int) -> None:
        self._prefix, self._search, self._sort = grant.prefix, search, sort
        self._descending, self._count = descending, count
        self.total, self.cost = 0, 0.001

    def of_streams(self, entries: list[Any]) -> list[Row]:
        start = time.thread_time()
        found = {e.stored.name: e.stored.brief for e in entries if e.exists and not e.stored.fleet}
        rows = self.first([(name, found[name]) for name in self._matching("", found)])
        self.cost += time.thread_time() - start
        return rows

    def of_fleet(self, name: str, fleet: Any) -> list[Row]:
        start, keys = time.thread_time(), self._matching(f"{name}/", fleet.keys())
        if self._sort == "name":
            keys = keys[-self._count :] if self._descending else keys[: self._count]
        figures = briefs(fleet.estimates(keys)[0])
        chosen = range(len(keys)) if self._sort == "name" else self._best(figures)
        rows = [(f"{name}/{keys[i]}", Brief(*figures[:, i].tolist())) for i in chosen]
        self.cost += time.thread_time() - start
        return rows

    def first(self, rows: list[Row]) -> list[Row]:
        if self._sort == "name":
            return (heapq.nlargest if self._descending else heapq.nsmallest)(self._count, rows)
        return [
            rows[i]
            for i in self._best(
                np.array([brief for _, brief in rows]).reshape(-1, len(Brief._fields)).T
            )
        ]

    def _best(self, figures: Any) -> Any:
        """A figure that does not exist comes last either way."""
        column = figures[Brief._fields.index(self._sort)]
        return (-column if self._descending else column).argsort(kind="stable")[: self._count]

    def _matching(self, head: str, names: Any) -> list[str]:
        prefix, search = self._prefix, self._search
        if search or not head.startswith(prefix):
            names = [
                n
                for n in names
                if search in (head + n).casefold() and (head + n).startswith(prefix)
            ]
        self.total += len(names)
        return list(names)
