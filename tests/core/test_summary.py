"""The laws of `Summary`, on generated rows, against exact arithmetic."""

import functools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from livefit import Fit
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.summary import Summary
from livefit.core.model import Model
from livefit.core.numerics.estimate import Estimate
from livefit.core.options import Options
from livefit.core.states.state import State
from tests.exact import assert_exact, close


@st.composite
def pieces(draw):
    """Three sets of rows with the same predictors. The last two may be empty."""
    random, p = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 3))
    offset, weighted = draw(st.sampled_from([0, 1e6])), draw(st.booleans())

    def rows(n):
        x = random.normal(size=(n, p))
        y = x.sum(axis=1) + random.normal(size=n)
        return Rows(x + offset, y, random.uniform(0.1, 9, n) if weighted else None)

    return rows(draw(st.integers(6, 90))), *(rows(draw(st.integers(0, 90))) for _ in range(2))


factors = st.sampled_from([1e-9, 0.3, 1.0, 7.0])


def summary_of(rows):
    state = State(Model(Options(), rows.x.shape[1]))
    state.learn(state.model, rows)
    return state.memory.summary


def joined(*parts):
    weights = [np.ones(len(part.y)) if part.weight is None else part.weight for part in parts]
    columns = zip(*(part[:2] for part in parts), strict=True)
    return Rows(*map(np.concatenate, columns), np.concatenate(weights))


def fit_of(summary, intercept=True):
    model = Model(Options(intercept=intercept), summary.p)
    return Fit(model, Estimate(summary.solve(model.terms.design), model.offsets), [])


def assert_same(a, b):
    assert fit_of(a)._estimate.values == close(fit_of(b)._estimate.values, 1e-7, 1e-9)


@given(pieces())
def test_the_empty_summary_changes_nothing(parts):
    a = summary_of(parts[0])
    empty = Summary.empty(a.p, a.m)
    assert a.merge(empty).values.tolist() == a.values.tolist()
    assert_same(empty.merge(a), a)


@given(pieces())
def test_merge_is_commutative_and_associative(parts):
    a, b, c = map(summary_of, parts)
    assert_same(a.merge(b), b.merge(a))
    assert_same(a.merge(b).merge(c), a.merge(b.merge(c)))


@given(pieces(), st.booleans())
def test_a_merge_solves_to_the_exact_fit_of_all_the_rows(parts, intercept):
    whole = functools.reduce(Summary.merge, map(summary_of, parts))
    assert_exact(fit_of(whole, intercept), *joined(*parts)[:3], intercept, rel=1e-7)


@given(pieces())
def test_learning_in_bulk_is_merging_row_by_row(parts):
    rows = parts[0]
    each = (summary_of(rows.cut(i, i + 1)) for i in range(len(rows.y)))
    assert_same(functools.reduce(Summary.merge, each), summary_of(rows))


@given(pieces(), factors, factors)
def test_scale_multiplies_every_weight(parts, by, again):
    rows, (a, b, _) = joined(parts[0]), map(summary_of, parts)
    assert_same(a.scale(by), summary_of(rows._replace(weight=by * rows.weight)))
    assert_same(a.scale(by).scale(again), a.scale(by * again))
    assert_same(a.merge(b).scale(by), a.scale(by).merge(b.scale(by)))


@given(pieces())
def test_no_operation_changes_its_arguments(parts):
    a, b, _ = map(summary_of, parts)
    before = a.values.tolist(), b.values.tolist()
    a.merge(b), a.scale(2.0), fit_of(a, False)
    assert (a.values.tolist(), b.values.tolist()) == before
