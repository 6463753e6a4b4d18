"""What members share, and which of them differ."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

from livefit import Fleet
from tests.exact import close
from tests.series import DAY, START, ar1


def pumps(slopes, rows=60, seed=0, rho=0.0):
    """Each was put in later than the one before, and so stands lower."""
    random, key = np.random.default_rng(seed), np.repeat(np.arange(len(slopes)), rows)
    x = np.tile(np.arange(rows, dtype=float), len(slopes)) + 40 * key
    y = 9 - 2 * key + np.take(slopes, key) * (x - 40 * key) + ar1(random, len(x), rho) / 10
    return pd.DataFrame(
        {"key": [f"pump-{k}" for k in key], "x": x, "y": y, "z": random.normal(size=len(x))}
    )


def compared(data, **asked):
    (fleet := Fleet()).extend(data.key, data.x, data.y)
    return fleet.compare(**asked)


@pytest.mark.filterwarnings("ignore:The design matrix")
def test_the_common_slope_and_its_test_are_those_of_ancova(make_fleet):
    data = pd.concat(
        [pumps([0.02] * 4), pd.DataFrame({"key": "pump-9", "x": 1.0, "y": [1, 1.1, 1.3]})],
        ignore_index=True,
    )
    fleet = make_fleet()
    fleet.extend(data.key, data.x, data.y)
    fleet.extend(["fan"] * 3, [1, 2, 3], [9, 5, 0])
    found = fleet.compare(prefix="pump-")
    common, apart = (smf.ols(f"y ~ x {sign} key", data) for sign in "+*")
    common, apart = common.fit(), apart.fit()
    assert (found.slope, found.stderr) == close((common.params.x, common.bse.x))
    assert [found.lower, found.upper] == close(common.conf_int().loc["x"].tolist())
    assert [found.f, found.p] == close(
        anova_lm(common, apart).loc[1, ["F", "Pr(>F)"]].tolist(), 1e-7
    )
    assert found.members.key.tolist() == sorted(set(data.key))
    assert found.members.stands_out.tolist() == [False] * 5


def test_one_of_several_terms_and_a_range():
    data, fleet = pumps([0.02, 0.02, 0.03]), Fleet(history=True)
    fleet.extend(data.key, data[["z", "x"]], data.y, at=START + DAY * data.x)
    expected = smf.ols("y ~ x + z * key", data[data.x >= 30]).fit().params.x
    assert fleet.compare(term="x", start=START + 30 * DAY).slope == close(expected)
    with pytest.raises(ValueError, match="term must be one of"):
        fleet.compare()


@pytest.mark.parametrize("count", [3, 4, 10, 300])
def test_only_the_odd_member_stands_out(count):
    found = compared(pumps([0.05] + [0.02] * (count - 1)), level=0.999)
    assert (found.p < 1e-9, np.flatnonzero(found.members.stands_out).tolist()) == (True, [0])


@pytest.mark.parametrize(("count", "rho"), [(2, 0), (4, 0), (50, 0), (50, 0.9)])
def test_alike_members_seldom_stand_out(count, rho):
    runs = [compared(pumps([0.02] * count, seed=seed, rho=rho)) for seed in range(100)]
    assert sum(run.members.stands_out.any() for run in runs) <= 9


def test_too_few_members_give_no_test():
    assert np.isnan([Fleet().compare().slope, compared(pumps([1])).p]).all()
