"""Why rows do not lie evenly about their fit: a curve, a jump, outliers, or errors that wander.

Each of these can pass for the others in a test that looks for only one.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from livefit.core.numerics import posterior
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics import checks
from livefit.core.statistics.residuals import Residuals

ALARMING = 0.01  # For each of five checks, so that clean data seldom gets any warning.
_GROUPS, _FEWEST_IN_GROUP, _FEWEST_GROUPS = 16, 3, 6
_GROSS, _MOST_OUTLIERS = 7, 0.25  # In standard deviations, by the median error; and as a share.
_PLAIN_JUMP = 7  # In standard deviations of what a jump leaves.


class Shape(NamedTuple):
    kind: Literal["straight", "curved", "jump", "wandering", "unknown"]
    test: str = ""
    p: float = math.nan
    powers: int = 1  # How many more a curve needs.
    row: int = 0  # The first sampled row after a jump.
    explains_correlation: bool = False  # The curve or the jump leaves independent errors.
    outliers: Any = ()  # The sampled rows that were set aside.


class _Points(NamedTuple):
    """Rows or stretches in order of x. `errors` are in units of sigma, and not weighted."""

    x: Floats
    terms: Floats
    errors: Floats
    weights: Floats
    counts: Floats

    def chosen(self, which: Any) -> _Points:
        return _Points._make(column[which] for column in self)

    def span(self, *more: Floats) -> Floats:
        columns = np.column_stack([np.ones(len(self.x)), self.terms, *more])
        return checks.basis(np.sqrt(self.weights)[:, None] * columns)

    def left_by(self, *more: Floats) -> Floats:
        """The weighted errors that remain with these further columns."""
        return checks.unexplained(self.span(*more), np.sqrt(self.weights) * self.errors)

    def groups(self, *more: Floats) -> tuple[_Points, list[Floats]]:
        """Their means in consecutive groups of about equal counts, and those of further columns."""
        count = min(_GROUPS, self.counts.sum() // _FEWEST_IN_GROUP)
        places = (self.counts.cumsum() - self.counts / 2) * count // self.counts.sum()
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        weights = np.add.reduceat(self.weights, starts)
        x, terms, errors, *others = (
            (np.add.reduceat(column.T * self.weights, starts, axis=-1) / weights).T
            for column in (*self[:3], *more)
        )
        return _Points(x, terms, errors, weights, np.add.reduceat(self.counts, starts)), others


@np.errstate(all="ignore")
def shape_of(d: Residuals) -> Shape:
    if d._span is None:
        return Shape("unknown")
    is_ordinary = _without_outliers(d._span, d._errors, d._least_variance)
    outliers = np.flatnonzero(~is_ordinary)
    if not d._runs_over_time or d.n < _FEWEST_GROUPS * _FEWEST_IN_GROUP:
        return _by_reset(d, is_ordinary)._replace(outliers=outliers)
    order = d.x.argsort(kind="stable")
    rows = _Points(d.x, d._terms, d._errors / np.sqrt(d.weight), d.weight, np.ones(d.n)).chosen(
        order
    )
    for chosen in (np.ones(d.n, bool), is_ordinary[order])[: 1 + bool(len(outliers))]:
        if jump := _jump(rows.chosen(chosen), d._least_variance):
            return jump._replace(row=order[chosen][jump.row])
    rows = rows.chosen(is_ordinary[order])
    noise = np.square(rows.left_by(*_bends(rows))).mean()
    if not len(outliers) and not d._outliers_unseen and (stretches := _stretches(d)):
        rows = stretches
    return _curve(rows, max(noise, d._least_variance))._replace(outliers=outliers)


def _without_outliers(span: Floats, errors: Floats, least_variance: float) -> Any:
    kept = np.ones(len(errors), bool)
    for _ in range(3):  # Outliers bend the fit, and so hide lesser ones.
        rest = errors - span @ np.linalg.lstsq(span[kept], errors[kept])[0]
        rest = abs(rest - np.median(rest))
        kept = rest <= _GROSS * max(1.4826 * np.median(rest), math.sqrt(least_variance), 1e-9)
    is_rare = kept.mean() >= 1 - _MOST_OUTLIERS and kept.sum() > 2 * span.shape[1] + 4
    return kept | ~is_rare


def _by_reset(d: Residuals, kept: Any) -> Shape:
    assert d._span is not None
    span, roots = checks.basis(d._span[kept]), np.sqrt(d.weight[kept])
    p_values = (
        checks.reset(span, d._errors[kept], roots * d._rise[kept] ** power, d._least_variance).p
        for power in (2, 3)
    )
    return _judged(p_values, "RESET")


def _judged(p_values: Any, test: str) -> Shape:
    squares, cubes = map(float, p_values)
    if squares >= ALARMING > 5 * cubes:  # An S-shape, which squares do not show.
        return Shape("curved", f"cubic {test}", cubes, 2)
    kind: Any = "unknown" if math.isnan(squares) else "curved" if squares < ALARMING else "straight"
    return Shape(kind, test, squares)


def _bends(points: _Points) -> tuple[Floats, Floats]:
    """The next two powers of x."""
    centred = points.terms[:, 0] - points.terms[:, 0].mean()
    square = (scaled := centred / abs(centred).max()) ** (points.terms.shape[1] + 1)
    return square, square * scaled


def _is_white(points: _Points, noise: float, *more: Floats) -> float:
    """The p-value of the groups' means lying about this model no wider than noise makes them."""
    groups, columns = points.groups(*more)
    df = len(groups.x) - groups.span(*columns).shape[1]
    return float(scipy.special.chdtrc(df, np.square(groups.left_by(*columns)).sum() / noise))


def _curve(points: _Points, noise: float) -> Shape:
    """If the errors wander, a curve must stand out both from white noise and from a random walk."""
    groups, bends = points.groups(*_bends(points))
    if len(groups.x) < _FEWEST_GROUPS:
        return Shape("unknown")
    roots, span = np.sqrt(groups.weights), groups.span()
    left = np.square(groups.left_by()).sum()
    plain = [
        scipy.special.chdtrc(1, (left - np.square(groups.left_by(b)).sum()) / noise) for b in bends
    ]
    shape = _judged(np.nan_to_num(plain, nan=1.0), "RESET")
    if shape.kind == "straight":
        return shape
    if _is_white(points, noise, *_bends(points)[: shape.powers]) > 0.1:
        return shape._replace(explains_correlation=True)
    steps = checks.basis(np.diff(groups.terms, axis=0))
    careful = [
        max(
            checks.reset(span, roots * groups.errors, roots * bend).p,
            checks.reset(steps, np.diff(groups.errors), np.diff(bend)).p,
        )
        for bend in bends
    ]
    shape = _judged(careful, "RESET of means")
    return shape if shape.kind == "curved" else shape._replace(kind="wandering")


def _jump(rows: _Points, least_variance: float) -> Shape | None:
    """The one step that fits best, if it fits better than a curve and leaves little else."""
    n, roots, errors = len(rows.x), np.sqrt(rows.weights), rows.left_by()
    later = np.column_stack([rows.weights, roots * errors, roots[:, None] * rows.span()])[
        ::-1
    ].cumsum(0)[::-1]
    sizes = later[:, 1] / (later[:, 0] - np.square(later[:, 2:]).sum(axis=1))
    gains = np.where(np.diff(rows.x, prepend=math.inf) > 0, sizes * later[:, 1], 0)
    first = _FEWEST_IN_GROUP + int(
        np.nan_to_num(gains, posinf=0)[_FEWEST_IN_GROUP : 1 - _FEWEST_IN_GROUP].argmax()
    )
    step = (np.arange(n) >= first).astype(float)
    rest = rows.left_by(step)
    noise, size = (
        max(np.square(rest).mean(), least_variance),
        abs(sizes[first]) * math.sqrt(rows.weights.mean()),
    )
    shorter = rest[first:] if first > n / 2 else rest[:first]
    if np.square(rows.left_by(*_bends(rows))).mean() <= noise or shorter.std() > size / 2:
        return None
    p = min(n * float(scipy.special.fdtrc(1, n - 3, gains[first] / noise)), 1)
    is_white = _is_white(rows, noise, step) > ALARMING and rest[1:] @ rest[
        :-1
    ] < 1.5 * noise * math.sqrt(n)
    if p < ALARMING / 10 and (is_white or size > _PLAIN_JUMP * math.sqrt(noise)):
        return Shape("jump", "step", p, row=first, explains_correlation=bool(is_white))
    return None


def _stretches(d: Residuals) -> _Points | None:
    """Those of a line that has more rows than its sample."""
    e = d.fit._estimate
    stretches = e.course.stretches if e.course and d.fit._model.k == 1 else None
    if stretches is None or stretches[:, posterior.COUNT].sum() <= 1.5 * d.n:
        return None
    x, y = (stretches[:, j] - stretches[0, j] for j in (posterior.MEAN_X, posterior.MEAN_Y))
    errors = (y - e.slopes[0] * x) / d._sigma
    return _Points(
        x, x[:, None], errors, stretches[:, posterior.WEIGHT], stretches[:, posterior.COUNT]
    )
