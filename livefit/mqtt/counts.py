"""Count what becomes of messages, and log what goes wrong without flooding the log."""

import logging
import time
from collections import Counter

_REPORT_SECONDS = 60.0
# A feed is failing once so many messages in a row were discarded, over so long a time.
_FAILING_MESSAGES, _FAILING_SECONDS = 20, 600.0

_log = logging.getLogger(__name__)


class Counts:
    def __init__(self) -> None:
        self.totals = Counter[str]()
        self._warned: set[str] = set()
        self._report_at = time.monotonic() + _REPORT_SECONDS
        self._discarded_in_a_row, self._discarding_since = 0, 0.0

    def accept(self, used: int, repeated: int) -> None:
        self.totals["used"] += used
        self.totals["repeated"] += repeated
        if used or repeated:
            self._discarded_in_a_row = 0

    def discard(self, fate: str, topic: str, why: object, count: int = 1) -> None:
        if not self._discarded_in_a_row:
            self._discarding_since = time.monotonic()
        self._discarded_in_a_row += count
        self.warn(fate, topic, why, count)

    def warn(self, fate: str, topic: str, why: object, count: int = 1) -> None:
        """Count messages, and log the first of each fate between two reports."""
        self.totals[fate] += count
        if fate not in self._warned:
            self._warned.add(fate)
            _log.warning("%s, on %r: %r", fate, topic[:100], str(why)[:300])

    def report(self) -> bool:
        """Log the totals if they are due. Returns whether that found the feed to be failing."""
        now = time.monotonic()
        if now < self._report_at:
            return False
        for_long = now - self._discarding_since >= _FAILING_SECONDS
        failing = for_long and self._discarded_in_a_row >= _FAILING_MESSAGES
        if failing:
            _log.error("all of the last %d messages were discarded", self._discarded_in_a_row)
        if self._warned:
            _log.warning("so far: %s", self)
        self._report_at, self._warned = now + _REPORT_SECONDS, set()
        return failing

    def __str__(self) -> str:
        return ", ".join(f"{n:,} {fate}" for fate, n in self.totals.items() if n) or "no messages"
