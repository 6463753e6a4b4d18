"""Teach a batch to the parts of a state, in one call."""

import math
from typing import NamedTuple

from livefit.core.kernels.blocks import NOT_KEPT, USED, BlockArrays, clear_blocks, learn_in_blocks
from livefit.core.kernels.bulk import cut, new_workspace
from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import ZERO
from livefit.core.kernels.recent import Recent, follow
from livefit.core.kernels.sample import CAPACITY, SampleArrays, clear_sample, learn_sample
from livefit.core.kernels.summary import Summary, starts_of
from livefit.core.kernels.vectorised import extremes
from livefit.core.numerics.arrays import Counts
from livefit.core.numerics.screening import Batch, Design

# The outcome, which a memory's kernel leaves for the parts: how many rows of their batch to take,
# how many of those are not usable, and at which of them, counted from 1, the fit last restarted.
# REDONE says that these rows take the place of all earlier ones, even in the history.
LEARNED, UNUSABLE, RESTARTED, REDONE, OUTCOME_SIZE = range(5)


class PartArrays(NamedTuple):
    blocks: BlockArrays
    sample: SampleArrays
    recent: Recent


@entry
def learn(
    summary: Summary,
    skipped: Counts,
    parts: PartArrays,
    design: Design,
    batch: Batch,
    outcome: Counts,
) -> int:
    """Add rows to the summary and the parts, and return how many were skipped.

    If `outcome` is not empty, a memory has learned them already. The summary and `skipped` are
    then only room to work in, and it returns 0.
    """
    (blocks, sample, recent), y, skips = parts, batch.y, 0
    if len(outcome):
        first, n, skips = max(outcome[RESTARTED] - 1, 0), outcome[LEARNED], outcome[UNUSABLE]
        if outcome[RESTARTED]:
            clear_blocks(blocks)
            clear_sample(sample)
        batch = cut(batch, first, n)
        if 0 < n < len(y):  # The memory wrote these rows out, with a weight and a time for each.
            x, y, weight, at, horizon = batch
            weight = weight[: n * (extremes(weight) != (1.0, 1.0))]
            batch = Batch(x, y, weight, at[: n * (extremes(at)[0] > -math.inf)], horizon)
    space, slope = new_workspace(design, len(y)), starts_of(design.p, design.m)[0] + 1
    space.part.values[slope] = summary.values[slope]  # The first guess of `summarise_line`.
    if not len(outcome) or blocks.counters[USED] != NOT_KEPT:
        skips = learn_in_blocks(summary, blocks, skipped, design, batch, space)
    if not len(outcome):
        follow(recent, ZERO, design, batch, skips, space.chunk)
    if sample.counters[CAPACITY]:
        learn_sample(sample, design, batch, skips, space.chunk)
    return 0 if len(outcome) else skips
