"""Which streams need somebody: those with a ceiling, a floor or alarms are watched."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from livefit.core.display import times
from livefit.core.inputs.goal import Goal
from livefit.core.numerics.estimate import BEFORE_AT, NEWEST_AT
from livefit.core.statistics import outlook
from livefit.engine.listing import Group

KINDS = PAST, DUE, ALARMING, SILENT = "past", "due", "alarming", "silent"
_ALARMS_IN_A_ROW = 3
_AFTER_RESTART = 900.0  # A run of alarms ends in a restart before anybody can see it.
_PAUSES = 5
# A stream is looked at again and again, so an alert takes more evidence than one forecast does. A
# young random walk often passes for a line, so only a very straight one may reach far ahead.
_FEWEST_ROWS, _LEVEL, _LEAST_REACH, _DOUBT = 12, 0.99, 4, 3


class Thresholds(NamedTuple):
    within: float = 86_400.0
    silence: float = 3600.0


class Alert(NamedTuple):
    stream: str
    kind: str
    text: str
    remaining: float = math.nan  # The seconds until a stream that is due gets there.


@np.errstate(all="ignore")
def alerts_of(group: Group, thresholds: Thresholds, now: float) -> list[Alert]:
    return list(_alerts(group, thresholds, now))


def _alerts(group: Group, thresholds: Thresholds, now: float) -> Iterator[Alert]:
    names, fits, seen = group
    model, e = fits._model, fits._estimate
    is_silent = now - seen > np.fmax(thresholds.silence, _PAUSES * _usual_pause(group))
    for i in np.flatnonzero(is_silent):
        yield Alert(names[i], SILENT, f"has sent nothing for {times.length(now - seen[i])}")
    if model.options.alarm_level:
        run, restarted_at = fits.alarm_run, fits.restarted_at if model.options.restart_after else 0
        has_left = (abs(np.asarray(run)) >= _ALARMS_IN_A_ROW) | (
            now - restarted_at < _AFTER_RESTART
        )
        yield from (
            Alert(names[i], ALARMING, "has left its line") for i in np.flatnonzero(has_left)
        )
    if not outlook.is_watched(model):
        return
    ahead = outlook.outlook(model, e, Goal.of(None, level=_LEVEL), strict=False)
    limits = [
        f"its {'ceiling' if way == outlook.UP else 'floor'} of {y:g}"
        for way, y in zip(ahead.direction, ahead.y, strict=True)
    ]
    # A line may have passed a limit that the readings have not.
    sign, latest = np.where(ahead.direction == outlook.UP, 1, -1), e.latest[:, 1::2]
    is_past = (ahead.status == outlook.REACHED) & (sign * (latest.T - ahead.y) >= 0).any(axis=0)
    for i in np.flatnonzero(is_past):
        yield Alert(names[i], PAST, f"is past {limits[i]}, at {latest[i, 0]:g}")
    reach = np.fmax(_LEAST_REACH, fits.r2 / (1 - fits.r2) / _DOUBT)
    is_sure = ahead.value - ahead.now <= reach * ahead.span
    is_due = (ahead.status <= outlook.APPROACHING) & ~is_past & is_sure & (e.n >= _FEWEST_ROWS)
    remaining = np.maximum(ahead.value - now, 0)
    for i in np.flatnonzero(
        is_due & outlook.is_time(model, ahead) & (remaining <= thresholds.within)
    ):
        text = f"reaches {limits[i]} in {times.length(remaining[i])}"
        yield Alert(names[i], DUE, text, float(remaining[i]))


def _usual_pause(group: Group) -> Any:
    """The latest one, or the mean if that is shorter. One long gap would spoil either alone."""
    model, e = group.fits._model, group.fits._estimate
    latest, j = e.latest[:, NEWEST_AT] - e.latest[:, BEFORE_AT], model.labels.time_column
    mean = math.nan if j is None else (e.high[:, j] - e.low[:, j]) / (e.n - 1)
    return np.fmin(np.where(np.isfinite(latest), latest, math.nan), mean)
