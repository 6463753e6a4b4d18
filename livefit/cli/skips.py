"""Which lines of a file a regression or a fleet skipped."""

from collections import Counter
from typing import Any

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.screening import REASONS, SKIP_REASONS, SPIKE
from livefit.files.problems import LINES_SHOWN, LeftOut
lazy from livefit.core.statistics.trace import trace_without_learning

_SPIKE = SKIP_REASONS[SPIKE]
_MOST_MEMBERS = 1000  # So many of a batch are searched for spikes.
# A row is surely a spike if it is so many standard errors off, and so many times any other row.
_GROSS, _APART = 6, 1.5


class Skips:
    """Finds the first lines of each kind of row that is skipped, and counts every kind."""

    def __init__(self, fitted: Any, left_out: LeftOut) -> None:
        self._fitted, self._stream, self._left_out = fitted, fitted._stream, left_out
        self._lines: dict[str, list[int]] = {_SPIKE: []}
        self._spikes = Counter[str | None]()  # Of the whole, and of each member that was searched.

    def locate(self, rows: Rows, lines: Ints) -> None:
        skipped = self._stream.skipped()
        if new := skipped.keys() - self._lines.keys():
            model, conformed = self._stream.model.conform(rows)
            reasons = model.terms.screen(model.batch(conformed))[model.k + 1 + REASONS]
            for reason in new:
                self._lines[reason] = lines[reasons == SKIP_REASONS.index(reason)][:1].tolist()
        if skipped.get(_SPIKE, 0) > self._spikes[None]:
            self._locate_spikes(rows, lines)
            self._spikes[None] = skipped[_SPIKE]

    def finish(self) -> None:
        for reason, count in self._stream.skipped().items():
            said = "a --missing value" if reason == "missing" else reason.replace("_", " ")
            self._left_out.add(said, self._lines[reason][:count], count)

    def _locate_spikes(self, rows: Rows, lines: Ints) -> None:
        """The core only counts them, so these are the rows that lie farthest from the fit."""
        keys, found = rows.keys and rows.keys.compact(), self._lines[_SPIKE]
        members: list[Any] = keys.names[:_MOST_MEMBERS] if keys else [None]
        for code, key in enumerate(members):
            if len(found) >= LINES_SHOWN:
                return
            fit = (self._fitted[key] if keys else self._fitted).fit()
            if (count := fit.skipped.get(_SPIKE, 0) - self._spikes[key]) > 0:
                self._spikes[key] += count
                own = keys.codes == code if keys else slice(None)
                z = np.nan_to_num(abs(trace_without_learning(fit, rows.take(own), "z", 0.95).z))
                worst_kept = np.sort(z)[:-count].max(initial=0)
                is_sure = (z > _GROSS) & (z / _APART > worst_kept)
                found += lines[own][is_sure][:LINES_SHOWN].tolist()
