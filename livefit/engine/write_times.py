"""When the streams and members whose rows have no times were last written, and how often.

A fleet keeps no time of a member's write, as that would cost every row. So each look compares a
member with the look before. If it has changed, it was written no later than its fleet's last write.
That is never too early, so a live member does not pass for a silent one.
"""

import math
import threading
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats

_SHORT_PAUSE = 600.0  # Seconds. Up to this, it does not matter if a pause is overstated.
_RECORD = np.dtype(
    [("fingerprint", "u8"), ("written", "f8"), ("looked", "f8"), ("pauses", "f8", 2)]
)


class WriteTimes:
    """It lives in memory only, and is safe across threads."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.int64)  # Of the names, in order. A dict would be far larger.
        self._records: Any = np.empty(0, _RECORD)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._hashes)

    def look(
        self, names: list[str], contents: Floats, latest: Any, now: float
    ) -> tuple[Floats, Floats]:
        """Return when each was last written and its usual pause, which may be NaN.

        Its row of `contents` changes with every write, and none came after `latest`.
        """
        hashes = np.fromiter(map(hash, names), np.int64, len(names))
        fingerprints = np.ascontiguousarray(contents).view(np.uint64).sum(axis=1)
        with self._lock:
            places = self._places(hashes)
            own = self._records[places]
            has_changed = (own["fingerprint"] != fingerprints) | np.isnan(own["written"])
            at_most, at_least = latest - own["written"], own["looked"] - own["written"]
            # If nobody looked for long, there may have been many writes meanwhile.
            is_pause = has_changed & (at_most > 0)
            is_pause &= at_most <= np.maximum(2 * at_least, _SHORT_PAUSE)
            own["pauses"][is_pause] = np.column_stack([own["pauses"][:, 1], at_most])[is_pause]
            own["written"] = np.where(has_changed, np.fmax(latest, own["written"]), own["written"])
            own["fingerprint"], own["looked"] = fingerprints, now
            self._records[places] = own
        return own["written"], np.fmin.reduce(own["pauses"], axis=1)

    def keep(self, most: int) -> None:
        """Those that were looked at last. The others have mostly been deleted."""
        with self._lock:
            kept = np.sort(self._records["looked"].argsort()[::-1][:most])
            self._hashes, self._records = self._hashes[kept], self._records[kept]

    def _places(self, hashes: Any) -> Any:
        places = self._hashes.searchsorted(hashes)
        is_known = places < len(self)
        is_known[is_known] = self._hashes[places[is_known]] == hashes[is_known]
        if is_known.all():
            return places
        new = np.unique(hashes[~is_known])
        blank = np.array((0, math.nan, math.nan, [math.nan] * 2), _RECORD)
        before = self._hashes.searchsorted(new)
        self._hashes = np.insert(self._hashes, before, new)
        self._records = np.insert(self._records, before, blank)
        return self._hashes.searchsorted(hashes)
