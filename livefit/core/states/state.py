"""All that a regression remembers, and the operations on it. Not safe across threads."""

from typing import TypeAlias

import numpy as np

from livefit.core import layout
from livefit.core.estimate import Estimate
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.groups import learn_groups
from livefit.core.kernels.sample import pick
from livefit.core.kernels.screen import RawRows
from livefit.core.kernels.solve import solve
from livefit.core.kernels.stream import file_tiles, learn
from livefit.core.kernels.summary import merge
from livefit.core.kernels.trace import record_tracer
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.states.detail import Detail
from livefit.core.states.influence import remove_row
from livefit.core.states.robust import jackknife
from livefit.core.states.sheet import Sheet
from livefit.core.states.validity import are_records, require
from livefit.core.threads import in_threads

# What a `Fit` is made of.
Snapshot: TypeAlias = tuple[Model, Estimate, list[int]]

_ABSENT = np.empty(0)

# A large batch is cut into shares of this many values, each summarised by some thread. The cuts do
# not depend on the number of cores, and so neither do the figures.
SHARE = 2**21
_TILES_IN_SHARE = 32


def raw(rows: Rows) -> RawRows:
    x, y, weight, at, labels, _ = rows
    if at is None:
        at = _ABSENT if labels.time_column is None else x[:, labels.time_column]
    return x, y, _ABSENT if weight is None else weight, at


def empty_record(model: Model) -> Floats:
    return layout.empty_record(model.p, model.k + 1, bool(model.options.half_life))


def no_skips(*shape: int) -> Ints:
    return np.zeros((*shape, len(layout.SKIP_REASONS)), np.int64)


def empty_records(model: Model, size: int) -> tuple[Floats, Ints]:
    """So many records, and their counts of skipped rows."""
    return np.tile(empty_record(model), (size, 1)), no_skips(size)


def check_guarantee(options: Options, inference: str) -> None:
    """Refuse a mode of inference that would not keep its promise under these options."""
    if inference == "anytime" and options.memory:
        instead = "'robust'" if options.window else "'classical'"
        raise ValueError(
            f"anytime inference needs every row to count in full: use {instead}, "
            "or a regression without window or half_life"
        )
    if inference == "robust" and options.half_life:
        raise ValueError("robust inference has no guarantee with a half_life: use a window")
    if inference == "robust" and not options.robust:
        raise ValueError("robust inference needs the option robust=True")


class State:
    """Remembers every row alike. A fleet passes in the arrays of one of its members."""

    def __init__(self, model: Model, record: Floats | None = None, skipped: Ints | None = None):
        self.model = model
        self.record = empty_record(model) if record is None else record
        self.skipped = no_skips() if skipped is None else skipped
        self.detail = Detail(model)

    @property
    def n(self) -> int:
        return int(self.record[layout.COUNT])

    def load_kernels(self) -> None:
        self._learn(Rows(np.empty((0, self.model.p)), _ABSENT))
        self.snapshot()

    def adopt(self, model: Model) -> None:
        """Take on what `self.model` became when it admitted rows or a merge."""
        grown, self.model = model.p != self.model.p, model
        if grown:
            self._start()

    def clear(self) -> None:
        self.record[:], self.skipped[:] = empty_record(self.model), 0
        self.detail = Detail(self.model)

    def learn(self, model: Model, rows: Rows) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        if model is not self.model:
            self.adopt(model)
        return self._learn(rows)

    def trace(self, rows: Rows, sheet: Sheet) -> None:
        self._trace(self.record.copy(), no_skips(), rows, sheet, layout.LARGEST)
        self._learn(rows)  # Again, for the blocks and the sample: it costs a hundredth as much.

    def merge(self, other: "State") -> None:
        self.adopt(self.model.merged(other.model))
        if other.model.predictors:
            self.detail.merge(other.detail, self.n, other.n)
            self._merge(other)
            self.skipped += other.skipped

    def snapshot(self, inference: str = "classical") -> Snapshot:
        offsets = self.model.offsets
        values = np.empty(offsets[-1])
        self._solve(values)
        estimate = Estimate(values, offsets, inference)
        if inference != "classical":
            check_guarantee(self.model.options, inference)
        if inference == "robust":
            estimate = self._detailed()._jackknife(estimate)
        return self.model, estimate, self.skipped.tolist()

    def sampled(self) -> Floats:
        """The rows of the sample, in the order that they came. See `layout`."""
        if not self.model.options.sample:
            raise ValueError("diagnostics and plots need rows: set the option sample, such as 1000")
        detail = self._detailed().detail
        if not detail.ledger[layout.CAPACITY]:
            raise ValueError("there is no sample, since a regression without one was merged in")
        return detail.sampled

    def without(self, rows: Rows) -> Snapshot:
        """The classical fit with one row left out."""
        if self.model.options.memory:
            raise ValueError("without needs a regression with no window or half_life")
        if len(rows.y) != 1:
            raise ValueError(f"without takes one point, got {len(rows.y)}")
        one = State(self.model)
        if one.learn(*self.model.conform(rows)):
            raise ValueError("that point is not in the fit: it would be skipped")
        rest = remove_row(self.model, self.record, one.record, float(self.snapshot()[1].syy))
        return State(self.model, rest, self.skipped).snapshot()

    def dump(self) -> Floats:
        """All but the skipped rows, as numbers."""
        return np.concatenate(
            [self.record, self.detail.dump() if self.model.options.detailed else []]
        )

    def restore(self, numbers: Floats) -> None:
        """Take what `dump` gave. Raises ValueError if it cannot be that."""
        record, numbers = np.split(numbers, [len(self.record)])
        require(
            len(record) == len(self.record) and are_records(self.model, record[None]), "summary"
        )
        self.record[:] = record
        if self.model.options.detailed:
            self.detail.restore(numbers, self.n)
        else:
            require(not len(numbers), "sizes")

    def _start(self) -> None:
        self.record, self.detail = empty_record(self.model), Detail(self.model)

    def _detailed(self) -> "State":
        """A state that has the blocks and the sample of this one's rows."""
        return self

    def _jackknife(self, classical: Estimate) -> Estimate:
        if (blocks := self.detail.used_blocks) is None:
            raise ValueError(
                "robust inference needs consecutive rows, and a merge brought in some that overlap "
                "in time, have no times, or kept no blocks: send all rows to one regression"
            )
        return jackknife(self.model, self.record, blocks, classical)

    def _learn(self, rows: Rows) -> int:
        model, detail = self.model, self.detail
        m = model.k + 1
        if detail.cramped:
            detail.make_room(len(rows.y))
        if len(rows.y) * m >= 2 * SHARE:
            return self._learn_in_threads(rows)
        kept = self.record, self.skipped, detail.ledger, detail.blocks, detail.sample
        return learn(*kept, model.rules, m, model.is_plain_line, *raw(rows))

    def _learn_in_threads(self, rows: Rows) -> int:
        """Summarise tiles side by side, then file them in order."""
        model, detail = self.model, self.detail
        m, n = model.k + 1, len(rows.y)
        size, screening = SHARE // m // _TILES_IN_SHARE, (model.rules, m, model.is_plain_line)
        starts = np.append(np.arange(0, n, size), n)
        tiles, skipped = empty_records(model, len(starts) - 1)

        def summarise(first: int) -> None:
            share = slice(first, first + _TILES_IN_SHARE)
            learn_groups(tiles[share], skipped[share], starts[first:], *screening, *raw(rows))

        in_threads(summarise, range(0, len(tiles), _TILES_IN_SHARE))
        i, kept = 0, (detail.ledger, detail.blocks)
        while (i := i + file_tiles(self.record, *kept, tiles[i:], model.p, m)) < len(tiles):
            straddling = raw(rows.cut(starts[i], starts[i + 1]))
            unsampled = self.record, no_skips(), *kept, detail.sample[:0]
            learn(*unsampled, *screening, *straddling)
            i += 1
        self.skipped += skipped.sum(axis=0)
        self._pick(rows, int(skipped.sum()), layout.LARGEST)
        return int(skipped.sum())

    def _pick(self, rows: Rows, skips: int, horizon: float) -> None:
        model, detail = self.model, self.detail
        if detail.cramped:
            detail.make_room(len(rows.y))
        if len(detail.sample):
            latest = bool(model.options.half_life)
            pick(
                detail.ledger,
                detail.sample,
                latest,
                model.rules,
                horizon,
                model.k + 1,
                *raw(rows),
                skips,
            )

    def _trace(
        self, record: Floats, skipped: Ints, rows: Rows, sheet: Sheet, horizon: float
    ) -> None:
        model, options = self.model, self.model.options
        record_tracer(model.k == 1)(
            *(record, skipped, model.rules, model.k + 1, options.intercept),
            *(options.memory, options.by_time, horizon, *raw(rows), sheet.where, sheet.out, 0),
        )

    def _merge(self, other: "State") -> None:
        merge(self.record, other.record, self.model.p, self.model.k + 1)

    def _solve(self, values: Floats) -> None:
        model = self.model
        solve(self.record, model.p, model.k + 1, model.options.intercept, values)
