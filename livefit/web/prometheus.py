"""/metrics: the server's own figures, and those of the streams that its operator selects."""

import asyncio
import fnmatch
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from livefit.core.inputs.goal import Goal
from livefit.core.statistics import outlook
from livefit.core.statistics.figures import FIGURES, Figures
from livefit.engine.listing import Group, Listing
from livefit.engine.logs import log_throttled
from livefit.server.service import Service
from livefit.web.api import grant_of
from livefit.web.selection import Selection

_MOST_STREAMS = 10_000
_HELP = {
    **{figure.metric: figure.help for figure in FIGURES.values() if figure.metric},
    "last_seen_timestamp_seconds": "The time of the newest row, or else of the latest write.",
    "slope_lower": "The lower end of the slope's 95% confidence interval.",
    "slope_upper": "The upper end of the slope's 95% confidence interval.",
    "fitted": "The line's value at the newest x.",
    "threshold": "The value set with --metrics.",
    "time_to_threshold_seconds": "From the newest row: 0 once reached, +Inf unless approaching.",
}


def route(service: Service, selected: list[Selection]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        grant, taken = grant_of(request, service), set[str]()
        listing = service.engine.listing(grant)
        groups = [(s, group) for s in selected for group in await _groups(listing, s, taken)]
        body = service.engine.own_metrics(grant)
        body += await asyncio.to_thread(generate_latest, _Streams(groups))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return web.get("/metrics", handle)


async def _groups(listing: Listing, selection: Selection, taken: set[str]) -> list[Group]:
    matches = re.compile(fnmatch.translate(selection.pattern)).match

    def take(name: str) -> bool:
        """The first selection that matches a stream has it."""
        if name in taken or not matches(name):
            return False
        if len(taken) >= _MOST_STREAMS:
            text = f"--metrics selects over {_MOST_STREAMS} streams: the rest are left out"
            log_throttled("metrics", text)
            return False
        taken.add(name)
        return True

    return await listing.estimates(re.split(r"[*?\[]", selection.pattern)[0], take)


class _Streams:
    def __init__(self, groups: list[tuple[Selection, Group]]) -> None:
        self._groups = groups

    def collect(self) -> Iterator[Metric]:
        families = {}
        for name, help_text in _HELP.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = kind(f"livefit_stream_{name}", help_text, labels=["stream"])
        for selection, (names, fits, seen) in self._groups:
            for figure, column in _figures(fits, seen, selection).items():
                for name, value in zip(names, column.tolist(), strict=True):
                    if not math.isnan(value):
                        families[figure].add_metric([name], value)
        return (family for family in families.values() if family.samples)


@np.errstate(all="ignore")
def _figures(fits: Figures, seen: Any, selection: Selection) -> dict[str, Any]:
    model, found = fits._model, {"last_seen_timestamp_seconds": seen}
    for name, figure in FIGURES.items():
        if figure.metric and figure.need.is_met(model):
            found[figure.metric] = getattr(fits, name)
    if model.k == 1:
        found["slope_lower"], found["slope_upper"] = fits.confint()[:, -1].T
    if model.p == 1 and outlook.keeps_order(model, 0):  # Otherwise there is no one "now".
        found["fitted"] = outlook.fitted_now(model, fits._estimate)
        if selection.threshold is not None:
            found["threshold"] = np.full(len(seen), selection.threshold)
            found["time_to_threshold_seconds"] = _time_left(fits, selection, found["fitted"])
    return found


def _time_left(fits: Figures, selection: Selection, fitted: Any) -> Any:
    model, e = fits._model, fits._estimate
    goal, now = Goal.of(selection.threshold, selection.direction), e.high[:, 0]
    if outlook.can_take(model, goal.y):
        left = np.nan_to_num(outlook.outlook(model, e, goal).value - now, nan=math.inf)
    else:  # Such as 0 for a logarithm: the line stays on its side for ever.
        reached = fitted >= goal.y if goal.direction == "up" else fitted <= goal.y
        left = np.where(reached, 0, math.inf)
    # A plain x counts as a time if it looks like today's seconds since 1970.
    is_time = (model.labels.time_column is not None) | ((now > 1e9) & (now < 4e9))
    return np.where(is_time, left, math.nan)
