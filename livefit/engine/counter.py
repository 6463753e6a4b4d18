"""One series that may be a counter, and its total across resets, as Prometheus reckons it."""

import bisect
import math

import msgspec

from livefit.core.numerics.arrays import LARGEST

# Independent noise rises so many times in a row once in 360,000 tries.
_RISES_OF_A_COUNTER = 8
_MOST_RESETS = 100  # Only samples that come late need any but the last.
_ROUNDING = 1e-13  # A total that is rebuilt from a stream's sums may be too large by this share.


class Evidence(msgspec.Struct, array_like=True):
    """What must outlast the server. It changes seldom."""

    # For each, the times of the samples before and after it, and the total before it.
    resets: list[tuple[float, float, float]] = []
    has_risen: bool = False  # It has risen for as long as only a counter does.
    is_gauge: bool = False  # It has fallen as no counter does.


class Counter:
    __slots__ = ("_at", "_offset", "_rises", "_total", "evidence", "is_saved")

    def __init__(self, evidence: Evidence, at: float, total: float) -> None:
        """`at` and `total` are those of its stream's newest row, or -inf."""
        self.evidence, self.is_saved, self._rises = evidence, True, 0
        reset = evidence.resets[-1][1:] if evidence.resets else (-math.inf, 0.0)
        # A reset is committed before its samples, so the stream may lack them.
        self._at, self._total = reset if reset[0] > at else (at, total)
        self._offset = reset[1]

    def total(self, at: float, value: float, is_sure: bool) -> float:
        """The value with all that earlier resets took away. `is_sure` if it is surely a counter."""
        if at <= self._at or not -LARGEST < value < LARGEST:
            return value + self._offset_of(at, value)
        # Totals are compared, since taking the offset off again could round to a false fall.
        if (total := value + self._offset) < self._total - _ROUNDING * abs(self._total):
            self._fall(at, value, is_sure)
            total = value + self._offset
        elif not self.evidence.has_risen and total > self._total > -math.inf:
            self._rises += 1
            if self._rises == _RISES_OF_A_COUNTER:
                self.evidence.has_risen, self.is_saved = True, False
        self._at, self._total = at, total
        return total

    def _fall(self, at: float, value: float, is_sure: bool) -> None:
        evidence, self._rises = self.evidence, 0
        is_steep = 0 <= value <= self._total / 2
        looks_like_one = is_steep and evidence.has_risen and not evidence.is_gauge
        if value >= 0 and (is_sure or evidence.resets or looks_like_one):
            self._offset, self.is_saved = self._total, False
            evidence.resets = [*evidence.resets, (self._at, at, self._offset)][-_MOST_RESETS:]
        elif not (is_steep or evidence.is_gauge):
            evidence.is_gauge, self.is_saved = True, False

    def _offset_of(self, at: float, value: float) -> float:
        """For a late sample. Between those around a reset, only its value tells its side."""
        resets = self.evidence.resets
        earlier = bisect.bisect_right(resets, at, key=lambda reset: reset[1])
        offset = resets[earlier - 1][2] if earlier else 0.0
        if earlier < len(resets):
            before, _, total = resets[earlier]
            if at > before and value + offset < total:
                return total
        return offset
