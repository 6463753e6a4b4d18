"""All that a regression remembers, and the operations on it. Not safe across threads."""

import copy
import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from livefit.core import layout
from livefit.core.estimate import Estimate
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.groups import learn_groups
from livefit.core.kernels.sample import pick
from livefit.core.kernels.solve import solve
from livefit.core.kernels.stream import file_tiles, learn
from livefit.core.kernels.summary import merge
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.readings.sheet import Sheet
from livefit.core.states import alarms
from livefit.core.states.bank import (
    ABSENT,
    ONLY_SLOT,
    empty_record,
    empty_records,
    extent_of,
    held_as_rows,
    no_skips,
    raw,
    trace_members,
)
from livefit.core.states.detail import Detail
from livefit.core.states.influence import remove_row
from livefit.core.states.robust import jackknife
from livefit.core.states.validity import are_records, require
from livefit.core.threads import in_threads

# What a `Fit` is made of.
Snapshot: TypeAlias = tuple[Model, Estimate, list[int]]


# A large batch is cut into shares of this many values, each summarised by some thread. The cuts do
# not depend on the number of cores, and so neither do the figures.
SHARE = 2**21
_TILES_IN_SHARE = 32
_TRACED_AT_ONCE = 2**16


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

    def __init__(
        self,
        model: Model,
        record: Floats | None = None,
        skipped: Ints | None = None,
        watch: Floats | None = None,
    ):
        self.model = model
        self.record = empty_record(model) if record is None else record
        self.skipped = no_skips() if skipped is None else skipped
        self.watch = alarms.empty_watch(model) if watch is None else watch
        self.detail = Detail(model)

    @property
    def n(self) -> int:
        return int(self.record[layout.COUNT])

    @property
    def kept(self) -> int:
        """How many raw rows it holds."""
        return self.n if self.model.options.window else min(self.n, self.model.options.sample)

    def expiring(self, newest: float) -> int:
        """How many of those a row of this time would push out of a time window."""
        return 0

    def all_skipped(self) -> Ints:
        return self.skipped

    def load_kernels(self) -> None:
        self.learn(self.model, Rows(np.empty((0, self.model.p)), ABSENT))
        self.snapshot()

    def adopt(self, model: Model) -> None:
        """Take on what `self.model` became when it admitted rows or a merge."""
        grown, self.model = model.p != self.model.p, model
        if grown:
            self._start()

    def clear(self) -> None:
        self.record[:], self.skipped[:] = empty_record(self.model), 0
        self.watch[:], self.detail = alarms.empty_watch(self.model), Detail(self.model)

    def learn(self, model: Model, rows: Rows) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        if model is not self.model:
            self.adopt(model)
        return self.trace(rows, None) if model.options.alarm_level else self._learn(rows)

    def single_step(self, rows: Rows) -> Callable[[], int] | None:
        """`learn` as one compiled call, which nothing can interrupt. None if it takes more."""
        model, detail = self.model, self.detail
        m = model.k + 1
        if len(rows.y) * m >= 2 * SHARE or model.options.memory or model.options.alarm_level:
            return None
        if detail.cramped:
            detail.make_room(len(rows.y))
        kept = self.record, self.skipped, detail.ledger, detail.blocks, detail.sample
        return functools.partial(learn, *kept, model.rules, m, model.is_plain_line, *raw(rows))

    def trace(self, rows: Rows, sheet: Sheet | None) -> int:
        """Learn row by row. Returns how many of the rows were not usable."""
        if self.model.options.restart_after:
            return self._sift(rows, sheet)
        # Learning in bulk costs a fiftieth as much, and gives each share the fit to start from.
        banks, starts = [], range(0, len(rows.y) or 1, _TRACED_AT_ONCE)
        for start in starts:
            banks.append((self.record[None].copy(), no_skips(1), self.watch[None].copy()))
            self._learn(rows.cut(start, start + _TRACED_AT_ONCE))
        if len(starts) == 1:
            skips = trace_members(self.model, banks[0], ONLY_SLOT, rows, sheet)[0]
            self.watch[:] = banks[0][2][0]
            return skips

        def score(i: int) -> int:
            share = rows.cut(starts[i], starts[i] + _TRACED_AT_ONCE)
            banks[i][2][:] = alarms.empty_watch(self.model)
            return (
                len(share.y)
                - trace_members(self.model, banks[i], ONLY_SLOT, share, sheet, starts[i])[0]
            )

        scored = in_threads(score, range(len(starts)))
        for (_, _, watches), count in zip(banks, scored, strict=True):
            alarms.continue_watch(self.watch, watches[0], count)
        return len(rows.y) - sum(scored)

    def extent(self) -> tuple[int, float]:
        """A bound on each of its counts, and the newest time that it has seen."""
        return extent_of(self.record[None], self.skipped[None], self.watch[None])

    def merge(self, other: "State") -> None:
        self.adopt(self.model.merged(other.model))
        if other.model.predictors:
            self.skipped[layout.SPIKE] += alarms.merge_watches(
                self.model,
                self.watch[None],
                np.flatnonzero([not self.n]),
                other.model,
                other.watch[None],
            )[0]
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
        if self.model.options.alarm_level:
            estimate.watch = self.watch[: layout.WAITING].copy()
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
        if one._learn(self.model.conform(rows)[1]):
            raise ValueError("that point is not in the fit: it would be skipped")
        rest = remove_row(self.model, self.record, one.record, float(self.snapshot()[1].syy))
        return State(self.model, rest, self.skipped, self.watch).snapshot()

    def dump(self) -> Floats:
        """All but the skipped rows and the watch, as numbers."""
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
        self.watch = alarms.empty_watch(self.model)

    def _detailed(self) -> "State":
        """A state that has the blocks and the sample of this one's rows."""
        return self

    def _jackknife(self, classical: Estimate) -> Estimate:
        if (blocks := self.detail.used_blocks) is None:
            raise ValueError(
                "robust inference needs consecutive rows, and a merge brought in some that overlap "
                "in time, are unsorted, have no times, or kept no blocks: send all rows in order "
                "to one regression"
            )
        return jackknife(self.model, self.record, blocks, classical)

    def _learn(self, rows: Rows) -> int:
        model, detail, record, skipped = self.model, self.detail, self.record, self.skipped
        m = model.k + 1
        if detail.cramped:
            detail.make_room(len(rows.y))
        if len(rows.y) * m >= 2 * SHARE:
            return self._learn_in_threads(rows)
        kept = record, skipped, detail.ledger, detail.blocks, detail.sample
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

    def _sift(self, rows: Rows, sheet: Sheet | None) -> int:
        """`trace` with `restart_after`: only the kernel knows which rows are to be learned."""
        model, n, skips = self.model, len(rows.y), 0
        bank = self.record[None], self.skipped[None], self.watch[None]
        room = min(n, _TRACED_AT_ONCE) + (model.options.restart_after or 0)
        taken = np.empty(((model.p + layout.HELD_COLUMNS) * model.options.detailed, room))
        for start in range(0, n or 1, _TRACED_AT_ONCE):
            before, restarts = self.record.copy(), self.watch[layout.RESTARTS]
            share = rows.cut(start, start + _TRACED_AT_ONCE)
            more, count = trace_members(model, bank, ONLY_SLOT, share, sheet, start, taken)
            skips += more
            if self.watch[layout.RESTARTS] != restarts:
                before, self.detail = empty_record(model), Detail(model)
            if len(taken):
                self._add_detail(before, held_as_rows(taken[:, :count]))
        return skips

    def _add_detail(self, before: Floats, rows: Rows) -> None:
        """Give the blocks and the sample the rows that the record learned since it was `before`."""
        again = copy.copy(self)
        again.record = before
        again._learn(rows)

    def _merge(self, other: "State") -> None:
        merge(self.record, other.record, self.model.p, self.model.k + 1)

    def _solve(self, values: Floats) -> None:
        model = self.model
        solve(self.record, model.p, model.k + 1, model.options.intercept, values)
