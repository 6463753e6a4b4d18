"""Simulated readings, and what least squares says of them."""

import numpy as np
import statsmodels.api as sm
from scipy.signal import lfilter

from tests.exact import close

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
START = 19_700 * DAY  # A midnight in 2023.


def ar1(random, n, rho):
    """From its steady state, with innovations of size 1."""
    noise = random.normal(size=n)
    noise[0] /= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise)


def readings(n, step=MINUTE, rho=0.0, seed=0):
    """Times, and readings that rise by 2 a day."""
    t = START + step * np.arange(n)
    return t, 50 + 2 * (t - START) / DAY + ar1(np.random.default_rng(seed), n, rho)


def as_dates(seconds):
    return (np.asarray(seconds) * 1e6).astype("datetime64[us]")


def assert_ols(fit, x, y, weight=1.0):
    """The slopes, their standard errors and the range, against statsmodels on centred columns."""
    x = np.reshape(x, (len(y), -1))
    expected = sm.WLS(y, sm.add_constant(x - x.mean(axis=0)), weight).fit(method="qr")
    assert fit.n == len(y)
    assert fit.coef[1:] == close(expected.params[1:])
    assert fit.stderr[1:] == close(expected.bse[1:])
    assert (fit.sse, fit.r2) == close((expected.ssr, expected.rsquared))
    assert [*fit._estimate.low, *fit._estimate.high] == [*x.min(axis=0), *x.max(axis=0)]
