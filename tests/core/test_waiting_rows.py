"""Rows wait for a fleet's members that are objects, and nobody can tell."""

import math
import time

import numpy as np
import pytest
import statsmodels.api as sm

from livefit import Fleet, Regression
from livefit.core.inputs.rows import parse_keyed_rows
from livefit.core.states.kinds import new_fleet
from tests.exact import close

MEMBERS, ROWS = 12, 9000
OPTIONS = [
    {"window": 50},
    {"window": "100s"},
    {"window": "100s", "restart_after": 3},
    {"window": 50, "outliers": "skip"},
    {"history": True},
    {"history": True, "half_life": "200s"},
    {"sample": 50, "robust": True, "alarm_level": 0.99},
]


def batches(size, late=False):
    """Keys, x, y, weights and times. Some batches have no weights."""
    random = np.random.default_rng(size)
    x, weight = random.uniform(1, 2, (2, ROWS))
    y, at = 2 * x + random.normal(size=ROWS), time.time() - ROWS + np.arange(ROWS) / 10
    y[::17] = math.nan
    if late:
        at[2000::1500] -= 500
        at[2700::1500] += 10**6
    keys = random.integers(0, MEMBERS, ROWS)
    for i, rows in enumerate(np.split(np.arange(ROWS), ROWS // size)):
        yield keys[rows], x[rows], y[rows], weight[rows] if i in (3, 4) else None, at[rows]


def teach(singles, keys, *columns):
    for key, single in enumerate(singles):
        single.extend(*(None if column is None else column[keys == key] for column in columns))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_member_is_the_regression_of_its_rows(make_fleet, options):
    fleet, singles = make_fleet(**options), [Regression(**options) for _ in range(MEMBERS)]
    for i, batch in enumerate(batches(1000, late=True)):
        fleet.extend(*batch)
        teach(singles, *batch)
        assert fleet[i].fit().n == singles[i].fit().n
    for key, single in enumerate(singles):
        ours, theirs = fleet[key].fit(), single.fit()
        assert (ours.n, ours.skipped, ours.last_y) == (theirs.n, theirs.skipped, theirs.last_y)
        assert [*ours.coef, *ours.stderr] == close([*theirs.coef, *theirs.stderr])


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_write_is_told_its_skipped_rows_at_once(options, late):
    fleet, told, most = new_fleet(Fleet(**options)._stream.model), 0, 0
    for batch in batches(100, late):
        told += fleet.learn(*fleet.model.conform(parse_keyed_rows(*batch, None)))
        most = max(most, fleet._waiting_rows)
    size, counts = fleet.size(), fleet.all_skipped()
    assert told == counts[:-1].sum() >= ROWS / 17  # Spikes come last, and are never told.
    assert (0 < most <= 512 * MEMBERS, size >= fleet.size()) == (True, True)


def test_waiting_rows_keep_their_levels():
    random, fleet = np.random.default_rng(1), Fleet(formula="y ~ x + g", sample=10)
    x, y, keys = *random.normal(size=(2, 1800)), np.arange(1800) % MEMBERS
    g = np.concatenate([random.choice(list(levels), 600) for levels in ("cd", "bcd", "abcd")])
    for rows in np.split(np.arange(1800), 3):
        fleet.extend(keys[rows], {"x": x[rows], "g": g[rows], "y": y[rows]})
    own = keys == 5
    design = np.column_stack([x[own], *(g[own] == level for level in "abcd")]).astype(float)
    expected = sm.OLS(y[own], design).fit()
    at_zero = [fleet[5].fit().predict({"x": 0, "g": level}).value for level in "abcd"]
    assert at_zero == close(expected.params[1:])


def test_waiting_rows_are_saved_removed_and_forgotten(make_fleet):
    fleet, (keys, x, y, _, at) = make_fleet(history=True), next(batches(1000))
    used = ~np.isnan(y)
    fleet.extend(keys, x, y, at=at)
    fleet.remove(0)
    assert Fleet.from_bytes(fleet.to_bytes()).table().n.sum() == (used & (keys > 0)).sum()
    fleet.extend(keys, x, y, at=at)
    assert fleet.forget(at[0] - 3600) == 2 * used.sum() - (used & (keys == 0)).sum()
