"""The quick ways for large and for very small calls give the answers of the plain ways."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from livefit import Fleet, Regression
from livefit.core import pieces
from livefit.core.key_numbering import numbered
from tests.exact import assert_exact, close, exact_fit

N = 150_000
RANDOM = np.random.default_rng(1)
IDS = RANDOM.integers(0, 40_000, N)


def texts(pattern, **more):
    return pa.array([pattern(i) for i in IDS.tolist()], **more)


KEYS = {
    "sparse": lambda: RANDOM.integers(-(2**62), 2**62, 40_000)[IDS],
    "unsigned": lambda: np.uint64(2**64 - 1) - IDS.astype(np.uint64),
    "sorted, narrow and strided": lambda: np.sort(IDS).astype(">i4").repeat(2)[::2],
    "all different": lambda: np.arange(N) << 32,
    "short": lambda: texts(str),
    "empty": lambda: texts(lambda i: ""),
    "zeros at the end": lambda: texts(lambda i: "a" + "\0" * (i % 30)),
    "long and not ASCII": lambda: texts(lambda i: "ü" * (i % 28) + str(i), type=pa.large_string()),
    "sliced and in chunks": lambda: pa.chunked_array([(t := texts(hex))[7:999], t[:0], t[5000:]]),
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_are_numbered(kind):
    keys = KEYS[kind]()
    is_text = not isinstance(keys, np.ndarray)
    names, codes, *_ = numbered(pa.chunked_array(keys) if is_text else keys)
    assert len(set(names)) == len(names)
    assert [names[i] for i in codes] == (keys.to_pylist() if is_text else list(map(str, keys)))


@pytest.mark.parametrize("order", ["random", "by key", "by x"])
def test_many_members_of_every_awkward_kind(order):
    random = np.random.default_rng(2)
    keys, x = random.integers(0, 600, N), random.uniform(0, 100, N)
    keys[:3], keys[3:40_000] = (600, 601, 601), 7
    y = 3 * x + random.normal(size=N)
    x[keys == 1] += 1.7e9
    y[keys == 2] = 1e6 * x[keys == 2] + 1e-2 * random.normal(size=(keys == 2).sum())
    y[keys == 3], x[keys == 4] = 2 * x[keys == 3], 5.0
    y[np.flatnonzero(keys == 5)[0]] = 1e30
    y[keys == 6], x[random.random(N) < 0.01], y[-9:] = math.nan, math.inf, 1e101
    chosen = {"random": np.arange(N), "by key": keys.argsort(), "by x": x.argsort()}[order]
    keys, x, y = keys[chosen], x[chosen], y[chosen]
    (fleet := Fleet()).extend(keys, x, y)
    for key in [*range(12), 600, 601]:
        (alone := Regression()).extend(x[keys == key], y[keys == key])
        fit, expected = fleet[key].fit(), alone.fit()
        assert (fit.n, fit.status, fit.skipped) == (expected.n, expected.status, expected.skipped)
        assert fit.last_y == close(expected.last_y)
        usable = (keys == key) & (abs(x) + abs(y) < 1e100)
        if key in (0, 1, 5, 8):
            assert_exact(fit, x[usable], y[usable])
        elif key == 2:  # Its noise is a 1e10th of its values.
            assert fit.stderr == close(exact_fit(x[usable], y[usable]).stderr, 1e-6)
        elif key == 7:
            assert fit.stderr == close(expected.stderr)


@pytest.mark.parametrize("flaw", [None, math.nan, 1e101, 1e30])
@pytest.mark.parametrize("is_dated", [False, True])
def test_a_long_trace_is_that_of_its_parts(flaw, is_dated):
    x = np.arange(5 * 2**17 + 20.0)
    y, at = x / 1000 + np.random.default_rng(3).normal(size=len(x)), 1.7e9 + x
    if flaw:
        y[2 * 2**17 - 5] = flaw
    whole, parts, columns = Regression(window=50), Regression(window=50), ["slope", "stderr", "n"]
    found = pd.DataFrame(whole.trace(x, y, at=at if is_dated else None, columns=columns))
    cuts = (slice(i, i + 50_000) for i in range(0, len(x), 50_000))
    expected = pd.concat(pd.DataFrame(parts.trace(x[c], y[c], columns=columns)) for c in cuts)
    np.testing.assert_allclose(found, expected, 1e-7, 1e-11)
    assert_exact(whole.fit(), x[-50:], y[-50:])
    assert not is_dated or whole.fit(start=0).n == len(x) - (flaw not in (None, 1e30))


@pytest.mark.parametrize("lag", [0.5, 0.99, 0.9995, "random"])
@pytest.mark.parametrize("way", ["extend", "trace"])
def test_a_source_that_lags(lag, way):
    random, n, span = np.random.default_rng(4), 9000, 2000
    at = np.arange(float(n))
    at[1::2] -= span * (random.random(n // 2) if lag == "random" else lag)
    x, y, regression = random.random(n), random.normal(size=n), Regression(window=f"{span}s")
    for start in range(0, n, 450):
        cut = slice(start, stop := start + 450)
        traced = getattr(regression, way)(x[cut], y[cut], at=at[cut])
        for i in range(stop - (40 if traced else 1), stop):
            held = np.flatnonzero(at[: i + 1] > at[: i + 1].max() - span)
            fit = regression.fit()
            n_and_slope = (
                (traced.n[i - start], traced.slope[i - start]) if traced else (fit.n, fit.slope)
            )
            assert n_and_slope == (len(held), close(np.polyfit(x[held], y[held], 1)[0]))
        assert fit.last_y == y[held[at[held].argsort(kind="stable")[-1]]]
    assert (
        sorted(Regression.from_bytes(regression.to_bytes()).diagnostics().at)[0] >= at[held].min()
    )


def test_late_rows_do_not_change_an_earlier_fit():
    random, at = np.random.default_rng(5), np.arange(4000.0)
    at[1::2] -= 995
    y, asked_late, asked_at_once = random.normal(size=4000).cumsum(), [], []
    for trends, ask in ((asked_late, lambda fit: fit), (asked_at_once, lambda fit: fit.trend())):
        regression = Regression(window="1000s")
        for start in range(0, 4000, 200):
            cut = slice(start, start + 200)
            regression.extend(at[cut], y[cut], at=at[cut])
            trends.append(ask(regression.fit()))
    assert np.array([fit.trend() for fit in asked_late]) == close(np.array(asked_at_once))


@pytest.mark.parametrize("options", [{}, {"window": 40}, {"half_life": 30}, {"window": "40s"}])
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("is_fleet", [False, True])
def test_small_calls_of_all_kinds_keep_their_order_and_their_numbers(options, p, is_fleet):
    random = np.random.default_rng(6)
    x, y, at = random.random((900, p)), random.normal(size=900), 1.7e9 + np.arange(900.0)
    weight, keys, start = np.ones(900), random.integers(0, 3, 900), 0
    mixed, whole = (Fleet(**options) if is_fleet else Regression(**options) for _ in range(2))
    forms = [list, tuple, np.array, lambda row: dict(zip("ab", row, strict=False))]
    while start < 900:
        stop, kind = min(start + int(random.integers(1, 9)), 900), random.integers(6)
        weight[start:stop] = given = random.choice([1.0, 2.0])
        given = None if given == 1 else float(given)
        if kind < 2:
            columns = [each[start:stop].copy() for each in (keys, x, y)[not is_fleet :]]
            mixed.extend(*columns, given, at[start:stop])
            columns[-1][:] = 0  # The caller may use its arrays again.
        for i in range(start, stop) if kind >= 2 else ():
            point = x[i, 0].item() if p == 1 else forms[kind - 2](x[i].tolist())
            key = [random.choice([str, int])(keys[i])] * is_fleet
            mixed.add(*key, point, y[i].item(), given, at[i].item())
        start = stop
    whole.extend(*[keys] * is_fleet, x, y, weight, at)
    fit, expected = ((each[1] if is_fleet else each).fit() for each in (mixed, whole))
    assert [fit.n, *fit.coef, fit.sse] == close([expected.n, *expected.coef, expected.sse])


def test_long_lists_are_sorted_in_pieces():
    old, new = sorted(map(str, IDS[:30_000])), list(map(hex, IDS[:9])) + list(map(str, IDS))
    assert pieces.sorted_with(old, new) == sorted(old + new)
