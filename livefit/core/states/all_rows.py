"""The memory in which every row counts alike, and so can be learned in bulk."""

from itertools import pairwise, starmap

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels import outline
from livefit.core.kernels.blocks import merge_tiles
from livefit.core.kernels.bulk import learn_groups
from livefit.core.kernels.history import are_sorted
from livefit.core.kernels.parts import learn
from livefit.core.kernels.recent import follow_groups
from livefit.core.kernels.summary import COUNT, LAST_AT, merge_in_place, solve_into
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.scoring import Trace
from livefit.core.numerics.screening import Batch
from livefit.core.states import Step, members, recent, run
from livefit.core.states.alarms import Alarms
from livefit.core.states.history import cut_at_edges
from livefit.core.states.members import NO_TRACE, ONLY_MEMBER, learning_step, no_skips
from livefit.core.states.memory import SCORED_AT_ONCE, Memory, trace_from
from livefit.core.states.parts import Parts
from livefit.core.states.recent import Contents
from livefit.core.threads import in_threads

# A large batch is cut into shares of this many values, each summarised by some thread. The cuts do
# not depend on the number of cores, and so neither do the figures.
SHARE = 2**21
_TILES_IN_SHARE = 32


class AllRows(Memory):
    @property
    def most_at_once(self) -> int:
        is_scored = self.model.options.is_scored
        return SCORED_AT_ONCE if is_scored else 2 * SHARE // self.summary.m - 1

    def steps(self, rows: Rows, trace: Trace = NO_TRACE) -> list[Step]:
        if self.model.options.is_scored or trace is not NO_TRACE:
            return super().steps(rows, trace)
        batch = self.model.batch(rows)
        return [
            self.parts.step(self.summary, self.skipped, batch),
            *self._history_steps(rows, batch),
        ]

    def learn(self, rows: Rows, trace: Trace = NO_TRACE) -> int:
        options, is_large = self.model.options, len(rows.y) > self.most_at_once
        if trace is NO_TRACE and not options.is_scored:
            return self._learn_in_threads(rows) if is_large else run(self.steps(rows))
        if len(rows.y) > SCORED_AT_ONCE and not options.skips_spikes:
            return self._score_in_threads(rows, trace)
        return super().learn(rows, trace)

    def merge(self, other: Memory) -> None:
        merge_in_place(self.summary, other.summary)

    def solve(self, out: Floats) -> None:
        solve_into(self.summary, self.model.terms.design, out)

    def _learn_in_threads(self, rows: Rows) -> int:
        """Summarise tiles side by side, then merge them in order.

        Tiles are also cut where stretches would be. If the rows prove sorted, they serve as those.
        """
        model, batch, n = self.model, self.model.batch(rows), len(rows.y)
        edges = np.append(np.arange(0, n, SHARE // self.summary.m // _TILES_IN_SHARE), n)
        firsts, x = edges[:-1:_TILES_IN_SHARE], batch.x[: n * recent.is_kept(self.own.recent), 0]
        if (history := self._history_for(rows, batch)) and len(batch.at):
            cut = history.cut_loosely(batch.at)
            edges, x = np.union1d(edges, cut.starts), x[: n * recent.is_kept(self.own.recent)]
        if len(x):
            edges = np.union1d(edges, cut_at_edges(x, outline.LAYOUT).starts)
        tiles, skipped, *_ = members.blank_members(model, len(edges) - 1, False)

        def summarise(share: slice) -> tuple[bool, bool]:
            design, own = model.terms.design, slice(edges[share.start], edges[share.stop] + 1)
            learn_groups(tiles[share], skipped[share], edges[share.start :], design, batch)
            return bool(history) and are_sorted(batch.at[own]), are_sorted(x[own])

        shares = starmap(slice, pairwise([*edges.searchsorted(firsts), len(tiles)]))
        is_in_time, is_rising = np.all(in_threads(summarise, list(shares)), axis=0)
        self._merge_tiles(rows, tiles, edges, skipped.sum(axis=0))
        self._follow_tiles(batch, tiles, edges, is_rising)
        if history and not (
            is_in_time and len(batch.at) and history.take_tiles(tiles, edges, cut, batch)
        ):
            for start in range(0, n, SHARE):
                share = model.batch(rows.cut(start, start + SHARE))
                run(history.steps(share, self.parts.sample.arrays.rows))
        return int(skipped.sum())

    def _merge_tiles(self, rows: Rows, tiles: Floats, edges: Ints, skipped: Ints) -> None:
        """The blocks and the sample learn apart here, each beside parts that keep nothing."""
        model, (blocks, sample, _) = self.model, self.parts.arrays(len(rows.y))
        absent = Parts(
            model.without_parts, recent.blank(1, False, self.own.recent.half_life)
        ).arrays(0)
        design, i = model.terms.design, 0
        while (i := i + merge_tiles(self.summary, blocks, tiles[i:])) < len(tiles):
            straddling = model.batch(rows.cut(edges[i], edges[i + 1]))
            only_blocks = absent._replace(blocks=blocks)
            learn(self.summary, no_skips(), only_blocks, design, straddling, no_skips()[:0])
            i += 1
        self.skipped += skipped
        outcome, only_sample = (
            np.array([len(rows.y), skipped.sum(), 0, 0]),
            absent._replace(sample=sample),
        )
        learn(self.summary, no_skips(), only_sample, design, model.batch(rows), outcome)

    def _follow_tiles(self, batch: Batch, tiles: Floats, edges: Ints, is_rising: bool) -> None:
        """Bring the outline and the newest readings up to date."""
        own, used = self.own.recent, np.flatnonzero(tiles[:, COUNT])
        slots, skips = (
            np.zeros(len(tiles), np.int64),
            (np.diff(edges) - tiles[:, COUNT]).astype(np.int64),
        )
        if not recent.is_kept(own) or (is_rising and recent.goes_on_with(own, batch.x[0, 0])):
            recent.merge(own, ONLY_MEMBER.slots, Contents.of_summaries(self.model, tiles))
            # Only the two newest tiles can hold the newest readings.
            own, slots[:] = own._replace(outlines=own.outlines[:, :0].copy()), -1
            slots[used[tiles[used, LAST_AT].argsort(kind="stable")[-2:]]] = 0
        follow_groups(own, slots, skips, edges, self.model.terms.design, batch)

    def _score_in_threads(self, rows: Rows, trace: Trace) -> int:
        """Learning in bulk costs a fiftieth of scoring, and gives each share its first fit."""
        starts = range(0, len(rows.y), SCORED_AT_ONCE)
        shares = [rows.cut(start, start + SCORED_AT_ONCE) for start in starts]
        scratch = [members.blank_members(self.model, 1, False) for _ in shares]
        for share, own in zip(shares, scratch, strict=True):
            own.records[:] = self.own.records
            batch = self.model.batch(share)
            run(
                [
                    self.parts.step(self.summary, self.skipped, batch),
                    *self._history_steps(share, batch),
                ]
            )

        def score(i: int) -> int:
            batch, part = self.model.batch(shares[i]), trace_from(trace, starts[i])
            return learning_step(self.model, scratch[i], ONLY_MEMBER, batch, part)()

        skips, alarms = in_threads(score, range(len(shares))), Alarms(self.model, self.own.alarms)
        for share, own, unusable in zip(shares, scratch, skips, strict=True):
            alarms.follow_with(own.alarms[0], len(share.y) - unusable)
        return sum(skips)
