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
from livefit.core.inputs.tags import tags_of
from livefit.core.statistics import forecasts, outlook
from livefit.core.statistics.figures import FIGURES, Figures
from livefit.engine.groups import Group
from livefit.engine.listing import Listing
from livefit.engine.logs import log_throttled
from livefit.server.service import Service
from livefit.web.api import grant_of
from livefit.web.selection import Selection

_MOST_STREAMS = 10_000
_ANY = Selection("*")  # A stream with a ceiling or a floor needs no selection.
_RESERVED = ("stream", "le", "quantile", "alertname", "severity")
_HELP = {
    **{figure.metric: figure.help for figure in FIGURES.values() if figure.metric},
    "last_seen_timestamp_seconds": "The time of the newest row, or else of the latest write.",
    "slope": "The trend per unit of x: per second on a time axis.",
    "slope_lower": "The lower end of the trend's 95% interval, which allows for wander.",
    "slope_upper": "The upper end of the trend's 95% interval, which allows for wander.",
    "fitted": "The level at the newest x.",
    "threshold": "The value set with --metrics, or else the ceiling or the floor.",
    "time_to_threshold_seconds": "From the newest row: 0 once reached, +Inf unless approaching.",
    "time_to_threshold_lower_seconds": "The earliest time that is plausible at 95%, or +Inf.",
}


def route(service: Service, selected: list[Selection]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        grant, taken = grant_of(request, service), set[str]()
        listing = service.engine.listing(grant)
        groups = [(s, group) for s in selected for group in await _groups(listing, s, taken)]
        groups += [(_ANY, group) for group in await _groups(listing, _ANY, taken)]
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
            text = f"/metrics has over {_MOST_STREAMS} streams: the rest are left out"
            log_throttled("metrics", text)
            return False
        taken.add(name)
        return True

    prefix = re.split(r"[*?\[]", selection.pattern)[0]
    return await listing.estimates(prefix, take, lambda m: m.has_limits or selection is not _ANY)


def labels_of(stream: str) -> dict[str, str]:
    """Its name, and the tags in its key as far as Prometheus allows their names."""
    labels = {}
    for name, value in tags_of(stream.partition("/")[2]).items():
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        is_reserved = name in _RESERVED or name.startswith("__") or name[0].isdecimal()
        labels[f"tag_{name}" if is_reserved else name] = value
    return labels | {"stream": stream}


class _Streams:
    def __init__(self, groups: list[tuple[Selection, Group]]) -> None:
        self._groups = groups

    def collect(self) -> Iterator[Metric]:
        families = {}
        for name, help_text in _HELP.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = kind(f"livefit_stream_{name}", help_text)
        for selection, group in self._groups:
            labels = list(map(labels_of, group.names))
            for figure, column in _figures(group.fits, group.seen, selection).items():
                for own, value in zip(labels, column.tolist(), strict=True):
                    if not math.isnan(value):
                        families[figure].add_sample(f"livefit_stream_{figure}", own, value)
        return (family for family in families.values() if family.samples)


@np.errstate(all="ignore")
def _figures(fits: Figures, seen: Any, selection: Selection) -> dict[str, Any]:
    model, found = fits._model, {"last_seen_timestamp_seconds": seen}
    for name, figure in FIGURES.items():
        if figure.metric and figure.need.is_met(model):
            found[figure.metric] = getattr(fits, name)
    if model.slope_term is not None:
        found["slope"], found["slope_lower"], found["slope_upper"], _ = forecasts.trend(
            model, fits._estimate, 0.95
        )
    if model.p == 1 and outlook.keeps_order(model, 0):  # Otherwise there is no one "now".
        if selection.threshold is not None or model.options.limits:
            return found | _forecast(fits, Goal.of(selection.threshold, selection.direction))
        found["fitted"] = outlook.fitted_now(model, fits._estimate)
    return found


def _forecast(fits: Figures, goal: Goal) -> dict[str, Any]:
    model, e = fits._model, fits._estimate
    ahead = outlook.outlook(model, e, goal, strict=False)
    is_time = outlook.is_time(model, ahead)
    left, least = np.where(
        is_time, np.nan_to_num(ahead[1:3] - ahead.now, nan=math.inf, posinf=math.inf), math.nan
    )
    times = {"time_to_threshold_seconds": left, "time_to_threshold_lower_seconds": least}
    return {"fitted": ahead.fitted, "threshold": ahead.y, **times}
