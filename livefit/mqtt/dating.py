"""Give each reading its time: its own, that of its arrival, or an estimate."""

import math
from collections.abc import Mapping

from livefit.mqtt.counts import Counts
from livefit.mqtt.payloads import Fields
from livefit.mqtt.spool import Received, Spool
from livefit.mqtt.writer import Row, Writer
from livefit.wire.plain import LONGEST_LEAD

_CLOCK_ERROR = 600.0  # A live reading's time may be so many seconds from its arrival.
_BURST_SECONDS = 1.0
_LONGEST_BACKLOG = 60_000
_MOST_TOPICS = 100_000


class Dater:
    def __init__(
        self, fields: Fields, writer: Writer, counts: Counts, spool: Spool, spread: bool
    ) -> None:
        self._fields, self._writer, self._counts, self._spread = fields, writer, counts, spread
        self._spool, self._backlog_size = spool, 0
        self._last_times: dict[str, float] = {}
        self._ticked: dict[str, float] = {}  # When a time that was not chosen last went forward.
        self._clocks_agree = False  # Some live reading was dated close to its arrival.

    def rows(
        self, readings: list[Received], max_leads: Mapping[str, float], more_backlog: bool
    ) -> list[Row]:
        """The rows to send now. While there is more backlog, those without a time are kept."""
        self._require_timezone(readings, max_leads)
        if len(self._last_times) > _MOST_TOPICS:
            self._last_times.clear()
            self._ticked.clear()
        rows = list[Row]()
        for each in readings:
            row = self._with_own_time(each, max_leads[each.topic])
            if row.at is None and each.held:
                self._spool.add(each)
                self._backlog_size += 1
                continue
            if each.topic in self._spool.waiting:
                rows += self._estimated(each.topic, row.at)
            self._last_times[each.topic] = at = each.arrived if row.at is None else row.at
            rows.append(each.row(at) if row.at is None else row)
        if not more_backlog or self._backlog_size > _LONGEST_BACKLOG:
            topics = list(self._spool.waiting)
            rows += [row for topic in topics for row in self._estimated(topic, None)]
        if not more_backlog:
            self._backlog_size = 0
        return rows

    def _require_timezone(self, readings: list[Received], max_leads: Mapping[str, float]) -> None:
        """Raise if the feed's times look local. One wrong clock among right ones is no reason."""
        if self._clocks_agree or not self._fields.at:
            return
        leads = [(r, r.reading.at - r.arrived) for r in readings if r.reading.at is not None]
        self._clocks_agree = any(abs(lead) < _CLOCK_ERROR and not r.held for r, lead in leads)
        for each, lead in () if self._clocks_agree else leads:
            if each.reading.zone_assumed and lead > max_leads[each.topic]:
                raise ValueError(
                    f"the times on {each.topic!r} have no zone, and as UTC they lie "
                    f"{lead / 3600:.1f} hours ahead: give the devices' --timezone, such as "
                    "Europe/Berlin or UTC"
                )

    def _with_own_time(self, each: Received, max_lead: float) -> Row:
        """The row, without a time if the payload has none that can be believed."""
        at, topic, warn = each.reading.at, each.topic, self._counts.warn
        if at is None:
            if self._fields.at:
                warn("with an unset clock", topic, "the time is before 2001 or years ahead")
            return each.row(None)
        if (second_at := each.reading.second_at) and self._is_second_pass(each, at, second_at):
            # The same payload an hour earlier was another reading, so this one needs another id.
            at, each = second_at, each._replace(id=each.id ^ each.reading.identified)
        lead = at - each.arrived
        if not (self._fields.at or self._is_credible(each, at)):
            why = f"it is {lead / 3600:+,.1f} hours off: give --at, --timezone or --ignore-time"
            warn("with a doubtful time", topic, why)
            return each.row(None)
        if max_lead < lead <= LONGEST_LEAD:  # The server would skip it.
            warn("with a clock ahead", topic, f"by {lead:,.0f} s: check it, and --timezone")
            return each.row(None)
        if each.reading.zone_assumed and abs(lead) > _CLOCK_ERROR and not each.held:
            why = f"read as UTC, the time is {lead / 3600:+.1f} hours off: give --timezone"
            warn("dated far from their arrival", topic, why)
        return each.row(at)

    def _is_credible(self, each: Received, at: float) -> bool:
        """Whether a field that nobody chose dates the reading, unlike an uptime or a constant."""
        topic, lead = each.topic, at - each.arrived
        if not -LONGEST_LEAD < lead <= _CLOCK_ERROR:
            return False
        is_near = lead >= -_CLOCK_ERROR
        last = self._last_times.get(topic, -math.inf) if is_near else self._last_time(topic)
        if not at <= last:
            self._ticked[topic] = each.arrived
            return True
        # Buffered readings come together, and may share a time or have the newest first.
        return is_near or each.arrived - self._ticked.get(topic, -math.inf) < _BURST_SECONDS

    def _last_time(self, topic: str) -> float:
        return self._last_times.get(topic) or self._writer.last_time_and_pace(topic)[0]

    def _is_second_pass(self, each: Received, first: float, second: float) -> bool:
        """Whether a time in the hour that clocks repeat belongs to the repetition."""
        if second > each.arrived + _CLOCK_ERROR:
            return False
        if not each.held and each.arrived - second < _CLOCK_ERROR:
            return True
        # It came too late for its arrival to tell, but a topic's times only go forward.
        return first <= self._last_time(each.topic)

    def _estimated(self, topic: str, next_at: float | None) -> list[Row]:
        """Rows for the topic's waiting readings. `next_at` is the time of one that follows them."""
        waiting = self._spool.pop(topic)
        if times := self._estimate(topic, len(waiting), waiting[-1].arrived, next_at):
            self._counts.warn("dated by estimate", topic, "the broker held them", len(waiting))
            self._last_times[topic] = times[-1]
            return [each.row(at) for each, at in zip(waiting, times, strict=True)]
        why = "the broker held them, and they do not say when they were sent"
        if self._writer.takes_undated(topic):
            self._counts.warn("sent without a time", topic, why, len(waiting))
            return [each.row(None) for each in waiting]
        self._counts.discard("dropped for want of a time", topic, why, len(waiting))
        return []

    def _estimate(
        self, topic: str, count: int, arrived: float, next_at: float | None
    ) -> list[float]:
        """Times after the topic's last row, at its usual pace or faster. Empty if it has none."""
        if not self._spread or self._backlog_size > _LONGEST_BACKLOG:
            return []
        start, pace = self._writer.last_time_and_pace(topic)
        if not start >= (last := self._last_times.get(topic, -math.inf)):
            start = last
        if not -math.inf < start < (next_at or arrived):
            return []
        if next_at:  # A device sends these between a reboot and setting its clock.
            step = min((next_at - start) / (count + 1), pace)
            return [next_at - step * (count - i) for i in range(count)]
        step = min((arrived - start) / (count + 0.5), pace)  # The next one is half due.
        return [start + step * (i + 1) for i in range(count)]
