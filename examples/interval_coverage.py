"""How often 95% intervals hold the truth. Prints the tables of docs/intervals.md.

python examples/interval_coverage.py [RUNS]
"""

import sys

import numpy as np
from scipy.signal import lfilter

import livefit

SLOPE = 0.5


def autoregressive(random, n, rho=0.9):
    return lfilter([1], [1, -rho], random.normal(size=n + 200))[200:]


def independent(random, n):
    return np.arange(n), random.normal(size=n)


def correlated_noise(random, n):
    return np.arange(n), autoregressive(random, n)


def correlated_predictor(random, n):
    return autoregressive(random, n), autoregressive(random, n)


def growing_noise(random, n):
    x = random.exponential(size=n)
    return x, x * random.normal(size=n)


SCENARIOS = {
    "Time trend, independent noise": independent,
    "Time trend, AR(1) noise": correlated_noise,
    "AR(1) predictor and noise": correlated_predictor,
    "Noise that grows with x": growing_noise,
}


def read_once(scenario, n, runs, modes=("classical", "robust", "anytime")):
    """For each mode, the share of intervals that hold the slope, and their mean relative width."""
    random, intervals = np.random.default_rng(n), []
    for _ in range(runs):
        x, noise = scenario(random, n)
        regression = livefit.Regression(sample=0)
        regression.extend(x, SLOPE * x + noise)
        intervals.append([regression.fit(mode).confint()[1] for mode in modes])
    lower, upper = np.moveaxis(intervals, -1, 0)
    held = ((lower <= SLOPE) & (upper >= SLOPE)).mean(axis=0)
    return held, ((upper - lower) / (upper - lower)[:, :1]).mean(axis=0)


def read_always(x_is_time, n, runs):
    """The share of streams whose classical, and whose anytime, interval misses at some moment."""
    random, missed = np.random.default_rng(n), []
    for _ in range(runs):
        x = np.arange(n) if x_is_time else random.normal(size=n)
        y = SLOPE * x + random.normal(size=n)
        trace = livefit.Regression().trace(x, y, columns=["slope", "stderr"])
        t = abs(trace.slope - SLOPE) / trace.stderr
        # Any interval reaches at least 1.96 standard errors, so only these moments can be misses.
        # The classical one is read from the tenth point; the anytime one from the first.
        regression, seen, classical, anytime = livefit.Regression(sample=0), 0, False, False
        for stop in np.flatnonzero(t > 1.96) + 1:
            # Nor is an anytime interval ever within sqrt(2 log(51 / 0.05)) = 3.7 of them.
            if t[stop - 1] > 3.7 or not classical:
                regression.extend(x[seen:stop], y[seen:stop])
                seen = stop
                classical |= stop >= 10 and regression.fit().test(SLOPE).p < 0.05
                lower, upper = regression.fit("anytime").confint()[1]
                anytime |= not lower <= SLOPE <= upper
        missed.append([classical, anytime])
    return np.mean(missed, axis=0)


def with_half_life(half_life, x_is_time, runs):
    """The coverage of the slope, confidence and prediction intervals after 8 half-lives."""
    n, random = 8 * half_life, np.random.default_rng(half_life)
    x = np.tile(np.arange(n), runs) if x_is_time else random.normal(size=runs * n)
    fleet = livefit.Fleet(half_life=half_life)
    fleet.extend(np.repeat(np.arange(runs), n), x, SLOPE * x + random.normal(size=runs * n))
    probe, held = float(n) if x_is_time else 1.0, []
    for key in fleet:
        fit = fleet[key].fit()
        intervals = fit.confint()[1], fit.predict(probe)[1:3], fit.predict(probe, "prediction")[1:3]
        truths = SLOPE, SLOPE * probe, SLOPE * probe + random.normal()
        held.append([low <= t <= high for (low, high), t in zip(intervals, truths, strict=True)])
    return np.mean(held, axis=0)


def main(runs):
    print("| Data | n | Classical | Robust | Anytime | Robust width | Anytime width |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, scenario in SCENARIOS.items():
        for n in (20, 100, 500, 5000):
            held, widths = read_once(scenario, n, runs)
            cells = [f"{share:.1%}" for share in held] + [f"{w:.2f}" for w in widths[1:]]
            print(f"| {name} | {n:,} | {' | '.join(cells)} |")
    print("\n| x | Classical misses at some moment | Anytime does |\n| --- | --- | --- |")
    for name, x_is_time in (("Random", False), ("Time", True)):
        classical, anytime = read_always(x_is_time, 10_000, runs)
        print(f"| {name} | {classical:.1%} | {anytime:.1%} |")
    print("\n| Half-life | x | Slope | Confidence | Prediction |\n| --- | --- | --- | --- | --- |")
    for half_life in (10, 200):
        for name, x_is_time in (("Random", False), ("Time", True)):
            cells = (f"{share:.1%}" for share in with_half_life(half_life, x_is_time, 10 * runs))
            print(f"| {half_life} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
