"""One point at a time, against a per-point learner and against refitting."""

import numpy as np
import pytest
import scipy.special
import statsmodels.api as sm
from river.stats import PearsonCorr

import livefit

LOOP = 100_000
UPDATES = 200


@pytest.mark.parametrize("contender", ["livefit", "river PearsonCorr"])
def test_add(measure, points, contender):
    pairs = list(zip(*(column[:LOOP].tolist() for column in points), strict=True))

    def with_livefit():
        regression = livefit.Regression()
        for x, y in pairs:
            regression.add(x, y)
        return regression.fit().r

    def with_river():
        correlation = PearsonCorr()
        for x, y in pairs:
            correlation.update(x, y)
        return correlation.get()

    function = with_livefit if contender == "livefit" else with_river
    assert measure("add", contender, function, LOOP) == pytest.approx(1, 1e-3)


@pytest.mark.parametrize(
    ("work", "contender"),
    [
        ("add_member", "livefit"),
        ("add_several", "livefit"),
        ("add_member add_several", "plain add"),
    ],
)
def test_other_adds(measure, points, keys, work, contender):
    x, y = (column[:LOOP].tolist() for column in points)
    columns = {
        "add_member": (keys[1][:LOOP].tolist(), x, y),
        "add_several": (points[0][: 3 * LOOP].reshape(3, -1).T.tolist(), y),
    }.get(work, (x, y))
    rows = list(zip(*columns, strict=True))

    def count():
        held = livefit.Fleet() if work == "add_member" else livefit.Regression()
        for row in rows:
            held.add(*row)
        return held._stream.skipped()

    assert measure(work, contender, count, LOOP) == {}


def update_livefit(x, y, n):
    history = livefit.Regression()
    for _ in range(0, n, len(x)):
        history.extend(x[:n], y[:n])
    saved = history.to_bytes()
    pairs = list(zip(x[-UPDATES:].tolist(), y[-UPDATES:].tolist(), strict=True))

    def update(regression):
        for new_x, new_y in pairs:
            regression.add(new_x, new_y)
            upper = regression.fit().predict(50.0, "prediction").upper
        return upper

    # Each round starts afresh, so that n stays near what it says.
    return update, UPDATES, lambda: livefit.Regression.from_bytes(saved)


def refit_statsmodels(x, y, n):
    def refit():
        fit = sm.OLS(y[:n], sm.add_constant(x[:n])).fit()
        return fit.get_prediction([1, 50]).conf_int(obs=True)[0, 1]

    return refit, 1


def refit_numpy(x, y, n):
    def refit():
        mean_x, mean_y = x[:n].mean(), y[:n].mean()
        dx, dy = x[:n] - mean_x, y[:n] - mean_y
        sxx = dx @ dx
        slope = dx @ dy / sxx
        dy -= slope * dx
        variance = dy @ dy / (n - 2) * (1 + 1 / n + (50 - mean_x) ** 2 / sxx)
        margin = scipy.special.stdtrit(n - 2, 0.975) * np.sqrt(variance)
        return mean_y + slope * (50 - mean_x) + margin

    return refit, 1


UPDATERS = {
    "livefit": update_livefit,
    "statsmodels refit": refit_statsmodels,
    "numpy refit, by hand": refit_numpy,
}


@pytest.mark.parametrize(
    ("work", "label", "contender", "n"),
    [
        ("update update_numpy", "livefit", "livefit", 10**4),
        ("update_numpy", "numpy refit, by hand", "numpy refit, by hand", 10**4),
        ("update", "statsmodels refit", "statsmodels refit", 10**4),
        ("update_flat", "livefit", "livefit", 10**8),
        ("update_flat", "livefit at n = 100", "livefit", 100),
        *[
            ("cost", (contender, 10**power), contender, 10**power)
            for contender in UPDATERS
            for power in range(2, 9 if contender == "livefit" else 8)
        ],
    ],
    ids=str,
)
def test_update(measure, points, work, label, contender, n):
    upper = measure(work, label, *UPDATERS[contender](*points, n))
    assert upper == pytest.approx(103, abs=0.5)
