"""/metrics: the server's own figures, and those of the streams that its operator selects."""

import asyncio
import contextlib
import fnmatch
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from livefit.core.estimate import Estimate
from livefit.core.inputs.goal import Goal
from livefit.core.layout import ALARMS, RESTARTS, RUN
from livefit.core.model import Model
from livefit.core.readings import figures, forecast
from livefit.errors import DamagedError, StreamNotFoundError
from livefit.server import metrics
from livefit.server.access import Grant
from livefit.server.logs import seldom
from livefit.server.metrics import Selection
from livefit.server.service import Service
from livefit.web.api import grant_of

_MOST_STREAMS = 10_000
_HELP = {
    "rows": "Rows in the fit.",
    "last_seen_timestamp_seconds": "The time of the newest row, or else of the latest write.",
    "sigma": "The residual standard error.",
    "r2": "R-squared.",
    "slope": "Per unit of x: per second on a time axis.",
    "slope_lower": "The lower end of the slope's 95% confidence interval.",
    "slope_upper": "The upper end of the slope's 95% confidence interval.",
    "fitted": "The line's value at the newest x.",
    "alarms_total": "Rows that were alarms.",
    "alarm_run": "How many of the latest rows were alarms on one side.",
    "restarts_total": "Restarts after a jump.",
    "threshold": "The value set with --metrics.",
    "time_to_threshold_seconds": "From the newest row: 0 once reached, +Inf unless approaching.",
}

# Streams of one model: their names, their estimates along a leading axis, and when each was seen.
Group = tuple[Model, list[str], Estimate, Any]


def route(service: Service, selected: list[Selection]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        grant, taken = grant_of(request, service), set[str]()
        groups = [(s, group) for s in selected for group in await _groups(service, grant, s, taken)]
        body = b""
        if not grant.prefix:  # They would tell of other people's streams.
            metrics.take_stock(service)
            body = generate_latest(metrics.REGISTRY)
        body += await asyncio.to_thread(generate_latest, _Streams(groups))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return web.get("/metrics", handle)


async def _groups(
    service: Service, grant: Grant, selection: Selection, taken: set[str]
) -> list[Group]:
    matches, streams = re.compile(fnmatch.translate(selection.pattern)).match, service.streams

    def take(name: str) -> bool:
        """The first selection that matches a stream has it."""
        wanted = bool(matches(name)) and grant.covers(name) and name not in taken
        if wanted and len(taken) >= _MOST_STREAMS:
            seldom(
                "metrics", "--metrics selects over %d streams: the rest are left out", _MOST_STREAMS
            )
            return False
        if wanted:
            taken.add(name)
        return wanted

    def of_fleet(name: str, fleet: Any) -> Group:
        keys = [key for key in fleet.keys() if take(f"{name}/{key}")]  # noqa: SIM118
        estimates = fleet.estimates(keys)[0]
        return fleet.model, [f"{name}/{key}" for key in keys], estimates, figures.last_at(estimates)

    groups, alike = [], defaultdict(list)
    prefix = grant.narrowed(re.split(r"[*?\[]", selection.pattern)[0])
    for count, entry in enumerate(
        streams.catalogue.within(prefix, "") if prefix is not None else ()
    ):
        name = entry.stored.name
        with contextlib.suppress(StreamNotFoundError, DamagedError):
            if entry.stored.fleet:
                groups.append(await streams.read(name, partial(of_fleet, name), slow=True))
            elif take(name):
                model, estimate, _ = await streams.read(name, _snapshot)
                alike[model].append((name, estimate, entry.stored.brief.seen))
        if count % 100 == 99:
            await asyncio.sleep(0)
    for model, members in alike.items():
        names, estimates, seen = zip(*members, strict=True)
        watch = np.array([e.watch for e in estimates]) if model.options.alarm_level else None
        together = Estimate(np.array([e.values for e in estimates]), model.offsets, watch=watch)
        groups.append((model, list(names), together, np.array(seen)))
    return groups


def _snapshot(state: Any) -> Any:
    return state.snapshot()


class _Streams:
    def __init__(self, groups: list[tuple[Selection, Group]]) -> None:
        self._groups = groups

    def collect(self) -> Iterator[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"livefit_stream_{name}", said, labels=["stream"]
            )
            for name, said in _HELP.items()
        }
        for selection, (model, names, estimates, seen) in self._groups:
            for figure, column in _figures(model, estimates, seen, selection).items():
                for name, value in zip(names, column.tolist(), strict=True):
                    if not math.isnan(value):
                        families[figure].add_metric([name], value)
        return (family for family in families.values() if family.samples)


@np.errstate(all="ignore")
def _figures(model: Model, e: Estimate, seen: Any, selection: Selection) -> dict[str, Any]:
    found = {
        "rows": e.n,
        "last_seen_timestamp_seconds": seen,
        "sigma": np.sqrt(e.mse),
        "r2": figures.r2(e),
    }
    if model.k == 1:
        slope = e.slopes[:, 0]
        margin = figures.stderr(e, False)[:, 0] * figures.t_quantiles(e.df_resid, 0.95)
        found |= {"slope": slope, "slope_lower": slope - margin, "slope_upper": slope + margin}
    if e.watch is not None:
        found |= {"alarms_total": e.watch[:, ALARMS], "alarm_run": abs(e.watch[:, RUN])}
        found |= {"restarts_total": e.watch[:, RESTARTS]} if model.options.restart_after else {}
    with contextlib.suppress(ValueError):  # With several predictors there is no one "now".
        found["fitted"] = forecast.fitted_now(model, e)
        if selection.threshold is not None:
            found["threshold"] = np.full(len(e.n), selection.threshold)
            found["time_to_threshold_seconds"] = _time_left(model, e, selection, found["fitted"])
    return found


def _time_left(model: Model, e: Estimate, selection: Selection, fitted: Any) -> Any:
    goal, now = Goal.of(selection.threshold, selection.direction), e.high[:, 0]
    if forecast.can_take(model, goal.y):
        left = np.nan_to_num(forecast.outlook(model, e, goal).value - now, nan=math.inf)
    else:  # Such as 0 for a logarithm: the line stays on its side for ever.
        left = np.where(
            fitted >= goal.y if goal.direction == "up" else fitted <= goal.y, 0, math.inf
        )
    # A plain x counts as a time if it looks like today's seconds since 1970.
    return np.where(
        (model.labels.time_column is not None) | ((now > 1e9) & (now < 4e9)), left, math.nan
    )
