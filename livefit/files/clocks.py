"""Make a wall clock's readings continuous where it repeats an hour or passes midnight.

The order of the rows is what tells, so each class here sees every block of a column in turn.
"""

import functools
import zoneinfo
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics.arrays import Floats, Ints
from livefit.files.problems import FileError, quoted

HOUR, DAY = 3600, 86_400
_QUARTER_HOUR = 900  # Clocks are changed only at multiples of it.
_JITTER = 60  # Rows may be out of order by so many seconds.
# A row may come this late and still be of the same day: by a share of the day, and by rows.
_LATEST_SHARE, _MOST_ROWS_LATE = 1 / 48, 10
_YEAR_2, _YEAR_9999 = -62_104_060_800, 253_370_764_800

# A number for each row's key, the same in every block. It is None where there are no keys.
Series = Any


def offsets(local: float, zone: tzinfo) -> tuple[float, float]:
    """Return the zone's offsets before and after any change of the clocks at this local time.

    The first is the larger where the time occurs twice, and the smaller where it never occurs.
    """
    naive = datetime(1970, 1, 1) + timedelta(seconds=min(max(local, _YEAR_2), _YEAR_9999))
    before, after = (zone.utcoffset(naive.replace(fold=fold)) or timedelta() for fold in (0, 1))
    return before.total_seconds(), after.total_seconds()


class LocalTime:
    """Converts times that were written without a zone to UTC.

    With no zone they are UTC already, and only a sign that they are not is looked for.
    """

    def __init__(self, name: str, zone: tzinfo | None) -> None:
        self._name, self._zone = name, zone
        self._latest = np.empty(0)  # The last times of the blocks before.
        self._shortest_step = np.inf  # Between two different times.
        self._passes: dict[int, tuple[float, int]] = {}  # A key's time and pass in a repeated hour.

    @property
    def _is_hourly(self) -> bool:
        """Then the repeated hour shows as one time twice, and not as a step back."""
        return bool(HOUR <= self._shortest_step < np.inf)

    def to_utc(self, times: Floats, lines: Ints, series: Series) -> Floats:
        """Return NaN for a time that the zone skips."""
        known = ~np.isnan(times)
        if not known.all():
            converted = times.copy()
            keys = None if series is None else series[known]
            converted[known] = self.to_utc(times[known], lines[known], keys)
            return converted
        joined = np.concatenate([self._latest, times])
        steps, self._latest = np.diff(joined), joined[-2:]
        if self._shortest_step >= HOUR:
            self._shortest_step = abs(steps[steps != 0]).min(initial=self._shortest_step)
        direction = -1 if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0) else 1
        if self._zone is not None:
            return times - self._offsets(self._zone, times, lines, series, direction)
        if len(steps) and (direction * steps).min() <= 0:
            if series is not None and self._is_hourly:
                order = series.argsort(kind="stable")
                joined, lines = times[order], lines[order]
            self._refuse_repeated_hour(joined, lines, direction)
        return times

    def _offsets(
        self, zone: tzinfo, times: Floats, lines: Ints, series: Series, direction: int
    ) -> Floats:
        quarters, places = np.unique(times // _QUARTER_HOUR, return_inverse=True)
        table = np.array([offsets(q * _QUARTER_HOUR, zone) for q in quarters.tolist()])
        before, after = table.reshape(-1, 2)[places].T
        chosen = np.where(before < after, np.nan, before)
        for i in np.flatnonzero(before > after).tolist():
            key = 0 if series is None else int(series[i])
            previous, passes = self._passes.get(key, (np.inf, 0))
            step = direction * (times[i] - previous)
            if abs(step) > 2 * HOUR:
                passes = 0
            elif step < -_JITTER or (step == 0 and self._is_hourly):
                passes += 1
            if passes > 1:
                raise FileError(
                    f"the time in {quoted(self._name)} on line {lines[i]} is in an hour that "
                    f"{zone} repeats, and the rows' order does not tell which of the two: "
                    "sort them, or name the column that tells them apart with --by"
                )
            self._passes[key] = times[i], passes
            chosen[i] = after[i] if bool(passes) == (direction > 0) else before[i]
        return chosen

    def _refuse_repeated_hour(self, times: Floats, lines: Ints, direction: int) -> None:
        steps = direction * np.diff(times)
        back = (steps < -_JITTER) & (steps > -HOUR)
        back[1:] |= (steps[1:] == 0) & (steps[:-1] == HOUR)
        if np.count_nonzero(steps < 0) > 2 + len(steps) // 5:
            return  # The rows are in no order, so a step back means nothing.
        for i in np.flatnonzero(back).tolist():
            if _is_repeated_somewhere(*(times[i : i + 2] // _QUARTER_HOUR).tolist()):
                raise FileError(
                    f"the time in {quoted(self._name)} repeats an hour on line "
                    f"{lines[i + 1 - len(times)]}, as when daylight saving ends: name its zone, "
                    "as in --timezone Europe/Berlin, or say --timezone UTC"
                )


@functools.lru_cache(maxsize=4096)
def _is_repeated_somewhere(*quarters: float) -> bool:
    """Tell whether some zone goes through all these quarters of an hour twice."""
    if any(4 <= quarter * _QUARTER_HOUR % DAY // HOUR < 22 for quarter in quarters):
        return False  # Clocks go back at night, and asking every zone takes a while.
    return any(
        all(np.subtract(*offsets(quarter * _QUARTER_HOUR, zone)) > 0 for quarter in quarters)
        for zone in _zones()
    )


@functools.cache
def _zones() -> list[tzinfo]:
    return list(map(zoneinfo.ZoneInfo, zoneinfo.available_timezones()))


class _Run(NamedTuple):
    """What `Rollover` needs of one key's rows so far."""

    time: float  # The last, as it was written.
    added: float
    peaks: Floats  # How far the clock had come at each of the last few rows.
    stepped_back: bool


class Rollover:
    """Adds a day to a time of day whenever it passes midnight, or a year to a date without one.

    If there is a `remedy`, that is an error, and the remedy is its advice.

    On an axis it also refuses a clock that starts over, as in a log of several working days. That
    looks the same as one day's rows from several sensors, or a clock that was set back. Rows that
    are a little late, or in no order at all, stay on their day.
    """

    def __init__(self, name: str, period: float, is_axis: bool, remedy: str = "") -> None:
        self._name, self._period, self._is_axis, self._remedy = name, period, is_axis, remedy
        self._direction = 0
        self._runs: dict[int, _Run] = {}
        self._first_wrap, self._first_restart, self._in_order = 0, 0, True
        self._rows, self._steps_back, self._double_steps_back = 0, 0, 0
        self._low, self._high = np.inf, -np.inf

    @property
    def _is_shuffled(self) -> bool:
        """In random order, one row in six ends two steps back. In a log, next to none does."""
        # A short file may have few by chance, but still nearly half its steps go back.
        often_back = self._steps_back > self._rows / 4
        return self._double_steps_back > (0 if often_back else self._rows / 20)

    def unwrap(self, times: Floats, lines: Ints, series: Series) -> Floats:
        rows = np.flatnonzero(~np.isnan(times))
        keys = np.zeros(len(rows), int) if series is None else series[rows]
        order = keys.argsort(kind="stable")
        rows, (distinct, starts) = rows[order], np.unique(keys[order], return_index=True)
        if not self._direction and len(rows):
            self._direction = -1 if np.sign(np.diff(times[rows])).sum() < -1 else 1
        unwrapped = times.copy()
        for key, own in zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False):
            unwrapped[own] += self._added(key, times[own], lines[own])
        turn, period = ("midnight", "day") if self._period == DAY else ("New Year", "year")
        if self._first_wrap and (self._remedy or not self._in_order):
            remedy = self._remedy or "the rows are not in order, so they need their full dates"
            where = f"{turn} on line {self._first_wrap}"
            raise FileError(f"the time in {quoted(self._name)} passes {where}: {remedy}")
        if self._first_restart and self._is_axis and not self._is_shuffled:
            raise FileError(
                f"the time in {quoted(self._name)} starts over on line {self._first_restart}, as "
                f"on a later {period} or when a clock is set back: "
                f"{self._remedy or 'give the rows their full dates'}. If the {period} does not "
                "matter, sort the rows by time, or tell their series apart with --by"
            )
        return unwrapped

    def _added(self, key: int, times: Floats, lines: Ints) -> Floats:
        run = self._runs.get(key) or _Run(times[0], 0.0, np.full(_MOST_ROWS_LATE, -np.inf), False)
        period, latest = self._period, self._period * _LATEST_SHARE
        steps = self._direction * np.diff(times, prepend=run.time)
        wraps = (steps < -period / 2) & (steps > -period)
        back = (steps < -_JITTER) & ~wraps
        back_over_midnight = (steps > period - latest) & (steps < period)
        self._in_order &= not (back | back_over_midnight).any()
        if wraps.any() and not self._first_wrap:
            self._first_wrap = lines[wraps.argmax()]
        total: Floats = run.added + self._direction * period * wraps.cumsum()

        clock = self._direction * (times + total)
        peaks = np.maximum.accumulate(np.concatenate([run.peaks, clock]))
        restarts = clock <= peaks[_MOST_ROWS_LATE:] - latest
        restarts |= clock < peaks[:-_MOST_ROWS_LATE] - _JITTER
        if restarts.any() and not self._first_restart:
            self._first_restart = lines[restarts.argmax()]
        self._rows += len(times)
        self._low, self._high = times.min(initial=self._low), times.max(initial=self._high)
        back &= steps < (self._low - self._high) / 20  # Swapped neighbours do not count.
        self._steps_back += int(back.sum())
        self._double_steps_back += int((back & np.append(run.stepped_back, back[:-1])).sum())
        self._runs[key] = _Run(times[-1], total[-1], peaks[-_MOST_ROWS_LATE:].copy(), back[-1])
        return total
