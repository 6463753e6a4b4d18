"""Which streams need somebody. The alerts and the live page both go by this."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from livefit.core.display import amounts, times
from livefit.core.inputs.goal import Goal
from livefit.core.model import Model
from livefit.core.statistics import outlook
from livefit.engine.groups import Group

KINDS = PAST, DUE, ALARMING, SILENT = "past", "due", "alarming", "silent"
_ALARMS_IN_A_ROW = 3
_AFTER_RESTART = 900.0  # A run of alarms ends in a restart before anybody can see it.
_PAUSES = 5
# A stream is looked at again and again, so an alert takes more evidence than one forecast does. A
# young random walk often passes for a line, so only a very straight one may reach far ahead.
_FEWEST_ROWS, _LEVEL, _LEAST_REACH, _DOUBT = 12, 0.99, 4, 3


class Thresholds(NamedTuple):
    within: float = 86_400.0
    silence: Any = 3600.0  # Seconds, for all streams or for each.


class Limit(NamedTuple):
    """A ceiling or a floor, for streams that have none of their own."""

    y: float
    direction: str


class Alert(NamedTuple):
    stream: str
    kind: str
    text: str
    remaining: float = math.nan  # The seconds until a stream that is due gets there.


class Findings:
    """What a group's streams are like at one moment, with an entry for each."""

    @np.errstate(all="ignore")
    def __init__(
        self, group: Group, thresholds: Thresholds, now: float, limit: Limit | None = None
    ) -> None:
        self.group, self.now, model = group, now, group.fits._model
        self.has = {kind: np.zeros(len(group.names), bool) for kind in KINDS}
        self.reaches_at = np.full(len(group.names), math.nan)  # Whether that is due or not.
        self.is_sure = np.zeros(len(group.names), bool)  # Whether that time has evidence enough.
        self.has[SILENT] = now - group.seen > np.fmax(thresholds.silence, _PAUSES * group.pause)
        if model.options.alarm_level:
            has_restarted = now - group.fits.restarted_at < _AFTER_RESTART
            is_off = np.asarray(group.fits.alarm_run) >= _ALARMS_IN_A_ROW
            self.has[ALARMING] = is_off | has_restarted
        if goal := _goal(model, limit):
            ahead = outlook.outlook(model, group.fits._estimate, goal, strict=False)
            self._limit, self._is_ceiling = ahead.y, ahead.direction == outlook.UP
            self._judge_limit(ahead, thresholds.within)
        else:
            self._judge_readings(
                model.options.limits or ({limit.direction: limit.y} if limit else {})
            )

    def alerts(self, i: int) -> Iterator[Alert]:
        """Those of one stream, the most pressing first."""
        name, fits = self.group.names[i], self.group.fits
        if self.has[PAST][i]:
            yield Alert(name, PAST, f"is past {self.limit(i)}, at {fits.last_y[i]:g}")  # type: ignore[index]
        if self.has[DUE][i]:
            left = float(max(self.reaches_at[i] - self.now, 0))
            yield Alert(name, DUE, f"reaches {self.limit(i)} in {times.length(left)}", left)
        if self.has[ALARMING][i]:
            yield Alert(name, ALARMING, "has left its line")
        if self.has[SILENT][i]:
            length = times.length(self.now - self.group.seen[i])
            yield Alert(name, SILENT, f"has sent nothing for {length}")

    def limit(self, i: int) -> str:
        way = "ceiling" if self._is_ceiling[i] else "floor"
        return f"its {way} of {amounts.exactly(self._limit[i])}"

    def _judge_readings(self, limits: Mapping[str, float]) -> None:
        """With no forecast, the two newest readings can still be past a limit."""
        latest = self.group.fits._estimate.latest[:, 1::2]
        ceiling, floor = limits.get("up", math.nan), limits.get("down", math.nan)
        self._is_ceiling = (latest >= ceiling).all(axis=1)
        self._limit = np.where(self._is_ceiling, ceiling, floor)
        self.has[PAST] = self._is_ceiling | (latest <= floor).all(axis=1)

    def _judge_limit(self, ahead: outlook.Outlook, within: float) -> None:
        fits = self.group.fits
        # A line may have passed a limit that the readings have not.
        sign, latest = (
            np.where(ahead.direction == outlook.UP, 1, -1),
            fits._estimate.latest[:, 1::2],
        )
        is_past = (ahead.status == outlook.REACHED) & (sign * (latest.T - ahead.y) >= 0).any(axis=0)
        is_coming = (ahead.status <= outlook.APPROACHING) & outlook.is_time(fits._model, ahead)
        self.reaches_at = np.where(is_coming & ~is_past, ahead.value, math.nan)
        reach = np.fmax(_LEAST_REACH, fits.r2 / (1 - fits.r2) / _DOUBT)
        self.is_sure = (ahead.value - ahead.now <= reach * ahead.span) & (fits.n >= _FEWEST_ROWS)
        self.has[PAST] = is_past
        self.has[DUE] = self.is_sure & (self.reaches_at - self.now <= within)


def _goal(model: Model, limit: Limit | None) -> Goal | None:
    if outlook.is_watched(model):
        return Goal.of(None, level=_LEVEL)
    can_forecast = model.p == 1 and outlook.keeps_order(model, 0)
    return Goal.of(*limit, level=_LEVEL) if limit and can_forecast else None


def alerts_of(group: Group, thresholds: Thresholds, now: float) -> list[Alert]:
    findings = Findings(group, thresholds, now)
    in_need = np.flatnonzero(np.any(list(findings.has.values()), axis=0))
    return [alert for i in in_need.tolist() for alert in findings.alerts(i)]
