"""The delete-one-block jackknife.

Leaving out long consecutive blocks in turn shows how much the fit really varies, whether or not the
errors are correlated or equal. J. G. MacKinnon, M. Ø. Nielsen and M. D. Webb call it CV3.
"""

import functools
import math
from itertools import pairwise

import numpy as np

from livefit.core.kernels.blocks import MOST_BLOCKS
from livefit.core.kernels.stretches import FIRST_AT, WIDTHS
from livefit.core.kernels.summary import COUNT, MEANS, Summary
from livefit.core.model import Model
from livefit.core.numerics import estimate as codes
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.states.history import History

FEWEST_BLOCKS = MOST_BLOCKS // 2


def time_blocks(history: History, stretches: Floats) -> list[Summary]:
    """Join stretches into 8 to 16 blocks of about equal counts, if they are fine enough.

    Blocks are made of the widest cells that will do, so a finer history gives the same ones.
    """
    if not len(stretches):
        return []
    counts, firsts, widths = (
        stretches[:, COUNT],
        stretches[:, FIRST_AT],
        history.layout.ladder[WIDTHS],
    )
    most, cuts, sizes = (
        max(counts.sum() / FEWEST_BLOCKS, counts.max()),
        np.arange(len(counts)),
        counts,
    )
    for width in widths[widths <= firsts[-1] - firsts[0]][::-1]:
        starts = np.flatnonzero(np.diff(np.floor(firsts / width), prepend=-math.inf))
        if (totals := np.add.reduceat(counts, starts)).max() <= most:
            cuts, sizes = starts, totals
            break
    size = sizes.max() * math.ceil(counts.sum() / sizes.max() / MOST_BLOCKS)
    joined = history.joined(stretches, np.append(cuts[_runs(sizes, size)], len(counts)))
    return [
        Summary(values.copy(), history.model.p, history.model.k + 1)
        for values in history.summaries(joined)
    ]


def fewer_blocks(blocks: list[Summary], count: int) -> list[Summary]:
    sizes = np.array([block.values[COUNT] for block in blocks])
    edges = [*_runs(sizes, sizes.sum() / count), len(blocks)]
    return [functools.reduce(Summary.merge, blocks[a:b]) for a, b in pairwise(edges)]


def _runs(sizes: Floats, size: float) -> Ints:
    """Where each run starts, if neighbours are gathered into runs of about this size."""
    return np.flatnonzero(np.diff((sizes.cumsum() - sizes / 2) // size, prepend=-1))


def jackknife(model: Model, whole: Summary, blocks: list[Summary], classical: Estimate) -> Estimate:
    if len(blocks) > 2 and 2 * blocks[-1].values[COUNT] < blocks[-2].values[COUNT]:
        blocks = [*blocks[:-2], blocks[-2].merge(blocks[-1])]  # A stub is no evidence of its own.
    count, (summary, p, m) = len(blocks), whole
    robust = classical.with_values(classical.values.copy())
    robust.inference, robust.blocks = "robust", count
    if math.isnan(classical.mse):
        return robust

    rests = [
        functools.reduce(Summary.merge, blocks[:i] + blocks[i + 1 :], Summary.empty(p, m))
        for i in range(count)
    ]
    others = np.array([rest.values for rest in rests])
    solved = [rest.solve(model.terms.design) for rest in rests]
    left = Estimate(np.array(solved), model.offsets)
    is_fitted = ~np.isnan(classical.slopes)
    is_lost = np.isnan(left.slopes).any(axis=0) & is_fitted
    if np.isnan(left.level).any() or (is_lost.any() and (is_lost == is_fitted).all()):
        robust.values[codes.STATUS] = codes.ONE_BLOCK
        robust.values[codes.F] = robust.root[:] = math.nan
        return robust
    if is_lost.any():
        # Where a term is lost it counts as zero, which errs on the wide side (B. E. Hansen 2022).
        robust.values[codes.STATUS], robust.at_fault[:] = codes.ONE_BLOCK, is_lost

    slopes, own = np.nan_to_num(left.slopes), np.nan_to_num(classical.slopes)
    levels = np.zeros(count)
    if model.options.intercept:
        means = slice(MEANS, MEANS + 2 * m)
        moved = (others[:, means] - summary[means]).reshape(count, 2, m).sum(axis=1)
        levels = moved[:, -1] - (slopes * moved[:, :-1]).sum(axis=1)
    changes = np.column_stack([levels, slopes - own]) * math.sqrt(1 - 1 / count)
    root = robust.root_matrix
    root[:] = 0
    if classical.mse > 0:
        root[: min(count, m)] = np.asarray(np.linalg.qr(changes, mode="r")) / math.sqrt(
            classical.mse
        )
        robust.values[codes.F] = _hotelling(changes[:, 1:][:, is_fitted], own[is_fitted])
    return robust


def _hotelling(changes: Floats, slopes: Floats) -> float:
    """Wald's statistic, scaled to follow F on k and (blocks - k) degrees of freedom."""
    count, k = changes.shape
    triangle = np.asarray(np.linalg.qr(changes, mode="r"))
    if not 0 < k < count or not triangle.diagonal().all():
        return math.nan
    wald = np.square(np.linalg.solve(triangle.T, slopes)).sum()
    return float(wald * (count - k) / (k * (count - 1)))
