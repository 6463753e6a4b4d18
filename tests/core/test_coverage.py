"""95% intervals cover 95%, in seeded simulations."""

import numpy as np
import pytest

from livefit import Regression

RUNS = 4000
MARGIN = 3 * (0.95 * 0.05 / RUNS) ** 0.5


@pytest.mark.parametrize(("n", "weighted"), [(5, False), (40, True)])
@pytest.mark.slow
def test_intervals_cover_as_they_say(n, weighted):
    random = np.random.default_rng(n)
    # Reaches far enough, and finely enough, to stand for every x.
    everywhere = 5 + 3 * np.tan(np.linspace(-1.57, 1.57, 400))
    hits = []
    for _ in range(RUNS):
        x = random.uniform(0, 10, n)
        weight = random.uniform(0.2, 5, n) if weighted else np.ones(n)
        regression = Regression()
        regression.extend(x, 1 + 2 * x + random.normal(size=n) / np.sqrt(weight), weight)
        fit = regression.fit()
        claims = {
            "intercept": (fit.confint()[0], 1),
            "slope": (fit.confint()[1], 2),
            "confidence": (fit.predict(12)[1:3], 25),
            "prediction": (fit.predict(12, "prediction")[1:3], 25 + random.normal()),
            "weight 4": (fit.predict(3, "prediction", weight=4)[1:3], 7 + random.normal() / 2),
            "band": (fit.predict(everywhere, "band")[1:3], 1 + 2 * everywhere),
            "one-sided test": ((0.05, 1), fit.test(2, "greater").p),
        }
        hits.append(
            [np.all((low <= true) & (true <= high)) for (low, high), true in claims.values()]
        )
    coverage = dict(zip(claims, np.mean(hits, axis=0), strict=True))
    assert coverage == pytest.approx(dict.fromkeys(claims, 0.95), abs=MARGIN)
