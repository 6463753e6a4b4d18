"""Laws that hold for any rows, checked against exact arithmetic."""

import itertools
import math

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from livefit import Regression
from tests.exact import close, exact_fit


@st.composite
def samples(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    p = draw(st.integers(1, 3))
    n = draw(st.integers(p + 3, 150))
    intercept = draw(st.booleans())
    scale = 10.0 ** draw(st.integers(-8, 8))
    x = random.normal(size=(n, p))
    y = x.sum(axis=1) + random.normal(size=n) * 10.0 ** draw(st.integers(-3, 2))
    shift = draw(st.sampled_from([0, 1e3, 1e8])) if intercept else 0
    weight = 10 ** random.uniform(-3, 3, n) if draw(st.booleans()) else np.ones(n)
    return (x + shift) * scale, y + shift, weight, intercept


def assert_agrees(fit, exact):
    assert fit.n == exact.n
    assert np.all(abs(fit.coef - exact.coef) <= 1e-9 * (abs(exact.coef) + exact.stderr))
    assert [*fit.stderr, fit.sse] == close([*exact.stderr, exact.sse])
    assert fit.r2 == close(exact.r2, abs=1e-12)


@given(samples(), st.randoms(use_true_random=False))
def test_order_chunking_and_merging_do_not_matter(sample, random):
    x, y, weight, intercept = sample
    order = random.sample(range(len(y)), len(y))
    parts = []
    for chunk in np.split(np.array(order), sorted(random.choices(range(len(y)), k=4))):
        if not parts or random.random() < 0.5:
            parts.append(Regression(intercept=intercept))
        parts[-1].extend(x[chunk], y[chunk], None if (weight == 1).all() else weight[chunk])
    while len(parts) > 1:
        other = parts.pop(random.randrange(len(parts)))
        random.choice(parts).merge(other)
    assert_agrees(parts[0].fit(), exact_fit(x, y, weight, intercept))


@given(samples())
def test_the_fit_is_right_along_the_stream(sample):
    x, y, weight, intercept = sample
    regression = Regression(intercept=intercept)
    for n, row in enumerate(itertools.islice(zip(x, y, weight, strict=True), 20), 1):
        regression.add(*row)
        if n > x.shape[1] + 3:
            assert_agrees(regression.fit(), exact_fit(x[:n], y[:n], weight[:n], intercept))


@given(samples())
def test_an_empty_regression_is_the_identity_of_merging(sample):
    x, y, weight, intercept = sample
    full, empty = Regression(intercept=intercept), Regression(intercept=intercept)
    full.extend(x, y, weight)
    before = full.to_bytes()
    full.merge(empty)
    empty.merge(full)
    assert full.to_bytes() == before
    assert_agrees(empty.fit(), exact_fit(x, y, weight, intercept))


any_float = st.floats() | st.sampled_from([0.0, 0.1, 0.3, 0.1 + 0.2, 1e100, -1e100])


@given(st.lists(st.tuples(any_float, any_float), max_size=80), st.booleans())
def test_any_floats_give_figures_within_their_bounds(points, intercept):
    regression = Regression(intercept=intercept)
    for point in points:
        regression.add(*point)
    fit = regression.fit()
    assert fit.n == sum(abs(x) <= 1e100 and abs(y) <= 1e100 for x, y in points)
    assert fit.n + sum(fit.skipped.values()) == len(points)
    assert fit.status in str(fit) or fit.status == "ok"
    assume(fit.status == "ok")
    assert 0 <= fit.sse < math.inf
    assert 0 <= fit.r2 <= 1
    assert Regression.from_bytes(regression.to_bytes()).fit().sse == fit.sse
