"""The rivals of the backtest. Each is made from times in seconds and readings."""

import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from livefit.core.numerics.arrays import Floats

CACHE = Path(__file__).parent.parent / "build" / "backtest"

Forecaster = Callable[[Floats, Floats, Floats], Floats]


def cached(forecaster: Forecaster) -> Forecaster:
    """Keep each answer on disk, since the peers take minutes in all."""

    @functools.wraps(forecaster)
    def read(t: Floats, y: Floats, ahead: Floats) -> Floats:
        digest = hashlib.sha256(np.concatenate([t, y, ahead]).tobytes()).hexdigest()[:20]
        path = CACHE / f"{forecaster.__name__}-{digest}.npy"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(path, forecaster(t, y, ahead))
        return np.load(path)

    return read


def prophet(t: Floats, y: Floats, ahead: Floats) -> Floats:
    """Rows of value, lower and upper for a 95% interval."""
    import pandas as pd
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = logging.getLogger("prophet").disabled = True
    np.random.seed(0)  # Its intervals are simulated.
    model = Prophet(interval_width=0.95)
    model.fit(pd.DataFrame({"ds": pd.to_datetime(t, unit="s"), "y": y}))
    table = model.predict(pd.DataFrame({"ds": pd.to_datetime(ahead, unit="s")}))
    return table[["yhat", "yhat_lower", "yhat_upper"]].to_numpy().T


def auto_ets(t: Floats, y: Floats, ahead: Floats) -> Floats:
    """As `prophet`. It knows no times, so they become steps of the mean spacing."""
    from statsforecast.models import AutoETS

    steps = np.maximum(np.rint((ahead - t[-1]) / np.diff(t).mean()).astype(int), 1)
    with np.errstate(all="ignore"):
        table = AutoETS().forecast(y, h=int(steps.max()), level=[95])
    return np.array([table[name][steps - 1] for name in ("mean", "lo-95", "hi-95")])


def predict_linear(t: Floats, y: Floats, seconds: float) -> float:
    """Prometheus' function of that name: the least-squares line, so long after the newest row."""
    return float(np.polyval(np.polyfit(t - t[-1], y, 1), seconds))
