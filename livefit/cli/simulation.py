"""Simulated streams for the demo's page. Each starts with some history."""

import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

import livefit

STEP = 0.25
_HISTORY = 600


def feed(client: "livefit.Client") -> Iterator[None]:
    """Adds a reading to each stream at every step, and yields once it has caught up with now."""
    random, start = np.random.default_rng(1), time.time() - _HISTORY * STEP
    disk = client.stream("disk-filling", x_names="time", y_name="used %", restart_after=3)
    sensor = client.stream("sensor-drifting", x_names="time", y_name="offset mV", window="5m")
    pump = client.stream("pump-curved", x_names="flow", y_name="power", alarm_level=0.999)
    offset = 0.0
    for step in range(10**9):
        seconds = start + step * STEP
        if seconds > time.time():
            client.flush()  # Ctrl-C stops the server too, so nothing may be left to send.
            yield
            time.sleep(max(seconds - time.time(), 0))
        now, flow = datetime.fromtimestamp(seconds, UTC), random.uniform(1, 10)
        disk.add(
            now, 35 + (step + 1500) % 1700 / 30 + random.normal(0, 0.6)
        )  # Cleaned now and then.
        offset = 0.9 * offset + random.normal(0, 0.05)
        sensor.add(now, offset + 2 * math.sin(step / 1500) + random.normal(0, 0.05))
        pump.add(flow, 2 + flow + 0.08 * flow**2 + random.normal(0, 0.4), at=now)
