"""The delete-one-block jackknife.

Leaving out long consecutive blocks in turn shows how much the fit really varies, whether or not the
errors are correlated or equal. J. G. MacKinnon, M. Ø. Nielsen and M. D. Webb call it CV3.
"""

import math

import numpy as np

from livefit.core import estimate as codes
from livefit.core.estimate import Estimate
from livefit.core.kernels.solve import solve
from livefit.core.kernels.summary import merge
from livefit.core.layout import COUNT, MEANS, Floats, empty_summary
from livefit.core.model import Model
from livefit.core.readings import figures


def jackknife(model: Model, summary: Floats, blocks: Floats, classical: Estimate) -> Estimate:
    p, m = model.p, model.k + 1
    blocks = blocks.copy()
    if len(blocks) > 2 and 2 * blocks[-1, COUNT] < blocks[-2, COUNT]:
        merge(blocks[-2], blocks[-1], p, m)  # A stub is no evidence of its own.
        blocks = blocks[:-1]
    count = len(blocks)
    robust = Estimate(classical.values.copy(), model.offsets, "robust", count)
    if math.isnan(classical.mse):
        return robust

    others = np.tile(empty_summary(p, m), (count, 1))
    left = Estimate(np.empty((count, model.offsets[-1])), model.offsets)
    for i, rest in enumerate(others):
        for block in np.delete(blocks, i, axis=0):
            merge(rest, block, p, m)
        solve(rest, p, m, model.options.intercept, left.values[i])
    if np.isnan(left.slopes).any():
        robust.values[codes.STATUS] = codes.ONE_BLOCK
        robust.values[codes.F] = robust.root[:] = math.nan
        return robust

    levels = np.zeros(count)
    if model.options.intercept:
        means = slice(MEANS, MEANS + 2 * m)
        moved = (others[:, means] - summary[means]).reshape(count, 2, m).sum(axis=1)
        levels = moved[:, -1] - (left.slopes * moved[:, :-1]).sum(axis=1)
    changes = np.column_stack([levels, left.slopes - classical.slopes]) * math.sqrt(1 - 1 / count)
    root = figures.root(robust)
    root[:] = 0
    if classical.mse > 0:
        root[: min(count, m)] = np.asarray(np.linalg.qr(changes, mode="r")) / math.sqrt(
            classical.mse
        )
        robust.values[codes.F] = _hotelling(changes[:, 1:], classical.slopes)
    return robust


def _hotelling(changes: Floats, slopes: Floats) -> float:
    """Wald's statistic, scaled to follow F on k and (blocks - k) degrees of freedom."""
    count, k = changes.shape
    triangle = np.asarray(np.linalg.qr(changes, mode="r"))
    if count <= k or not triangle.diagonal().all():
        return math.nan
    wald = np.square(np.linalg.solve(triangle.T, slopes)).sum()
    return float(wald * (count - k) / (k * (count - 1)))
