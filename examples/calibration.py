"""Calibrate a simulated gas sensor that also answers to temperature, and catch its later drift."""

import numpy as np

import livefit

WEEK = 7 * 24  # Hourly readings.
DRIFT_BEGINS = 4  # In this week after the calibration, the sensor starts to lose sensitivity.


def measure(random, hours, sensitivity=1.0):
    """A reference instrument's concentration, the temperature, and what the sensor reads."""
    gas, celsius = random.uniform(0.5, 8, hours), random.uniform(2, 32, hours)
    signal = 700 + 130 * sensitivity * gas + 4 * celsius + random.normal(0, 20, hours)
    return {"gas": gas, "celsius": celsius}, signal


def main(sensor=None, seed=1):
    random = np.random.default_rng(seed)
    sensor = livefit.Regression(y_name="signal") if sensor is None else sensor
    sensor.extend(*measure(random, 2 * WEEK))
    fit = sensor.fit()
    gas = fit.solve(1300, given={"celsius": 21})
    print(f"1300 at 21 °C means {gas.value:.2f}, from {gas.lower:.2f} to {gas.upper:.2f}\n")

    print("week  true value held  mean score")
    held, drifting = [], []
    for week in range(1, 9):
        truth, signal = measure(random, WEEK, 1 - 0.02 * max(week - DRIFT_BEGINS + 1, 0))
        gas = fit.solve(signal, given={"celsius": truth["celsius"]})
        held.append(np.mean((gas.lower <= truth["gas"]) & (truth["gas"] <= gas.upper)))
        # A fit that went on learning would take the drift in, and hide it.
        bias = sensor.trace(truth, signal, columns=["z"], learn=False).z.mean()
        # The calibration's own error is shared by all the scores.
        if abs(bias) > 3.5 * np.sqrt(1 / WEEK + 1 / fit.n):
            drifting.append(week)
        print(f"{week:4}  {held[-1]:15.0%}  {bias:+10.2f}{'  drifting' * (week in drifting)}")
    return held, drifting


if __name__ == "__main__":
    main()
