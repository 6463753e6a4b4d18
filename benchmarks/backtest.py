"""Backtest trends and forecasts on real and simulated series, beside the plain line and peers.

    LIVEFIT_TEST_DATA=folder python -m benchmarks.backtest

Prophet and statsforecast must be installed for the first run, which keeps their answers in build/.
"""

import functools
import importlib.util
import math
import timeit
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import signal

import livefit
from benchmarks import forecasters, sensors
from benchmarks.sensors import CEILING, DAY, HOUR, Series
from livefit.core.numerics.arrays import Floats

RUNS = 1000


class Line:
    """The textbook's answers. Intervals come as value, lower and upper."""

    wander = False

    def __init__(self, t: Floats, y: Floats, member: bool = False) -> None:
        self.regression = fleet_of(t, y, 1)[0] if member else livefit.Regression()
        if not member:
            self.regression.extend(t, y, at=t)
        self.fit = self.regression.fit()

    def trend(self) -> Floats:
        return np.array([self.fit.slope, *self.fit.confint()[1]])

    def forecast(self, t: Floats, interval: Any) -> Floats:
        return np.array(self.fit.predict(t, interval)[:3])

    def time_to(self, y: float, interval: Any = "confidence") -> tuple[Floats, bool]:
        """The times, and whether an alert would go by them."""
        found = self.fit.time_to(y, "up", interval=interval, wander=self.wander)
        clear = found.status in ("reached", "approaching")
        return np.array([found.value, found.lower, found.upper]), clear


class Livefit(Line):
    """The default answers, for a stream or for a fleet's member."""

    wander = True

    def trend(self) -> Floats:
        return np.array(self.fit.trend()[:3])

    def forecast(self, t: Floats, interval: Any) -> Floats:
        return np.array(self.fit.forecast(t, interval)[:3])

    def forecast_afresh(self, t: Floats) -> None:
        self.regression.fit().forecast(t)


def fleet_of(t: Floats, y: Floats, copies: int) -> livefit.Fleet:
    fleet, times = livefit.Fleet(), np.tile(t, copies)
    fleet.extend(np.arange(copies).repeat(len(t)), times, np.tile(y, copies), at=times)
    return fleet


Method = Callable[[Floats, Floats], Line]
METHODS: dict[str, Method] = {
    "Plain line": Line,
    "Stream": Livefit,
    "Fleet member": functools.partial(Livefit, member=True),
}


def heading(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))


def show(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def holds(ends: Floats, truth: Any) -> Any:
    return (ends[1] <= truth) & (truth <= ends[2])


def scores(series: Iterable[Series], forecaster: forecasters.Forecaster) -> Floats:
    """Each series' coverage, mean absolute error and interval score."""

    def score(t: Floats, y: Floats, ahead: Floats, truth: Floats) -> Floats:
        value, lower, upper = ends = forecaster(t, y, ahead)
        missed = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
        return np.mean([holds(ends, truth), abs(value - truth), upper - lower + 40 * missed], 1)

    return np.array([np.mean([score(*c) for c in sensors.origins(*one)], 0) for one in series]).T


def level_coverage(series: Iterable[Series], method: Method) -> float:
    def held(t: Floats, y: Floats, ahead: Floats, truth: Floats) -> Any:
        return holds(method(t, y).forecast(ahead[-8:], "confidence").mean(1), truth[-8:].mean())

    return float(np.mean([np.mean([held(*c) for c in sensors.origins(*one)]) for one in series]))


def forecasts(series: list[Series]) -> None:
    """Errors and scores are relative to the line's."""
    heading("Forecasts", "Holds a reading", "Holds the level", "Error", "Score", "Median score")
    ours = {
        name: lambda t, y, ahead, method=method: method(t, y).forecast(ahead, "prediction")
        for name, method in METHODS.items()
    }
    peers = {"Prophet": forecasters.prophet, "AutoETS": forecasters.auto_ets}
    line = scores(series, ours["Plain line"])
    for name, forecaster in (ours | {k: forecasters.cached(f) for k, f in peers.items()}).items():
        found = scores(series, forecaster)
        level = f"{level_coverage(series, METHODS[name]):.1%}" if name in METHODS else ""
        ratios = found[1:] / line[1:]
        means = *np.exp(np.log(ratios).mean(axis=1)), np.median(ratios[1])
        show(name, f"{found[0].mean():.1%}", level, *(f"{mean:.2f}" for mean in means))


def disks(series: dict[str, Series]) -> None:
    heading("Time to 95", "Disks: holds the day", "Has an end", "Taxis: days late (interval)")
    fills = [fill for one in series.values() for fill in sensors.fills(*one)]
    *taxi, first = sensors.growing_taxi(*series["nyc_taxi"])
    for name, method in METHODS.items():
        ends = np.array([method(t, y).time_to(CEILING)[0] for t, y, _ in fills]).T
        held, closed = holds(ends, [full for *_, full in fills]), np.isfinite(ends[2])
        late = (method(*taxi).time_to(CEILING, "prediction")[0] - first) / DAY
        taxis = "{:.1f} ({:.1f} to {:.1f})".format(*late)
        show(name, f"{held.mean():.0%}", f"{closed.mean():.0%}", taxis)


def alerts(series: list[Series]) -> None:
    def fires(method: Method, t: Floats, y: Floats) -> bool:
        times, clear = method(t, y).time_to(CEILING)
        return clear and times[0] - t[-1] < DAY

    rules = {name: functools.partial(fires, method) for name, method in METHODS.items()}
    rules["predict_linear"] = lambda t, y: forecasters.predict_linear(t, y, DAY) >= CEILING
    for hours in (6, 24):
        looks = [look for one in series for look in sensors.looks(*one, hours * HOUR)]
        heading(f"Full within a day: {len(looks):,} looks at {hours} h", "False", "Leaks found")
        for name, rule in rules.items():
            found = np.mean([rule(t, sensors.with_leak(t, y)) for t, y in looks])
            show(name, str(sum(rule(*look) for look in looks)), f"{found:.0%}")


def autoregressive(rho: float, noise: Floats) -> Floats:
    start = noise[0] / math.sqrt(1 - rho * rho)
    return signal.lfilter([1], [1, -rho], np.append(start, noise[1:]))


TRENDLESS: dict[str, Callable[[Floats], Floats]] = {
    "Independent": lambda noise: noise,
    **{f"AR(1) of {rho}": functools.partial(autoregressive, rho) for rho in (0.5, 0.9, 0.99)},
    "A step of 3 sd": lambda noise: noise + 3 * (np.arange(len(noise)) >= len(noise) / 2),
    "Random walk": np.cumsum,
}


def simulated(n: int) -> None:
    """The rows are five minutes apart."""
    heading(f"False trends, n = {n:,}", *METHODS)
    rng, steps, fits = np.random.default_rng(n), 300.0 * np.arange(n), {}
    for name, make in TRENDLESS.items():
        starts = 1.7e9 + rng.integers(10**6, size=RUNS)
        runs = [(start + steps, make(rng.normal(size=n))) for start in starts]
        fits[name] = [[method(*run) for run in runs] for method in METHODS.values()]
        false = ([not holds(fit.trend(), 0) for fit in some] for some in fits[name])
        show(name, *(f"{np.mean(some):.1%}" for some in false))
    exact = ([not each.fit.wanders for each in some] for some in fits["Independent"])
    show("Clean lines with the textbook's answer", *(f"{np.mean(some):.1%}" for some in exact))
    # The oracle knows the correlation and the variance, and uses generalised least squares.
    x = steps - steps.mean()
    oracle = 2 * 1.96 / math.sqrt(np.sum((x[1:] - 0.9 * x[:-1]) ** 2) + (1 - 0.9**2) * x[0] ** 2)
    widths = ([np.ptp(fit.trend()) / oracle for fit in some] for some in fits["AR(1) of 0.9"])
    cells = (f"{np.median(some):.2f}; {np.mean(some):.2f}" for some in widths)
    show("Width under AR(1) of 0.9 over an oracle's: median; mean", *cells)


def speed(series: list[Series]) -> None:
    def seconds(work: Callable[..., Any], *arguments: Any, repeat: int = 3) -> float:
        return min(timeit.repeat(lambda: work(*arguments), number=1, repeat=repeat))

    heading("Time", "Median")
    pasts = [(t[:1000], y[:1000], t[1009:1250:10]) for t, y in series if len(t) >= 1250]
    ours = [seconds(Livefit(t, y).forecast_afresh, ahead, repeat=9) for t, y, ahead in pasts]
    show("A forecast from 1,000 rows", f"{np.median(ours) * 1e3:.2f} ms")
    if importlib.util.find_spec("statsforecast"):
        theirs = [seconds(forecasters.auto_ets, *past) for past in pasts]
        show("The same by AutoETS", f"{np.median(theirs) * 1e3:.0f} ms")
    t, y, _ = next(sensors.fills(*series[0]))
    fleet = fleet_of(t[::8], y[::8], 100_000)
    show(
        "Trends and times of 100,000 members", f"{seconds(fleet.table, 'classical', CEILING):.2f} s"
    )


if __name__ == "__main__":
    named = sensors.load()
    forecasts(list(named.values()))
    disks(named)
    alerts(list(named.values()))
    simulated(200)
    simulated(2000)
    speed(list(named.values()))
