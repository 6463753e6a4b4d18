"""Simulated streams for the demo's page: a month of their past, and then readings as they come."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import livefit
from livefit.core.numerics.arrays import Floats

STEP = 2.0  # Seconds between the readings that come live.
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_PAST = 30 * _DAY
_DISKS, _BATTERIES = 200, 24
_WAVES = np.geomspace(0.17, 13, 14)  # Their lengths in days.


class _Source(NamedTuple):
    send: Callable[[Floats], None]  # It sends the readings for these times.
    pause: float  # Between those of its past.
    is_live: bool = True  # Otherwise it keeps to that pause.


class _Plant:
    """Its times count back from `now`, so the same things have always just happened."""

    def __init__(self, client: livefit.Client, now: float) -> None:
        self._client, self._now, self._random = client, now, np.random.default_rng(1)
        uniform = self._random.uniform
        self._used, self._growth = uniform(25, 70, _DISKS), uniform(-0.02, 0.12, _DISKS)
        self._used[[17, 64, 131]], self._growth[[17, 64, 131]] = (97, 92.5, 88), (0.9, 1.7, 1.4)
        self._charge, self._drain = uniform(45, 80, _BATTERIES), uniform(0.25, 0.4, _BATTERIES)
        self._charge[7], self._drain[7] = 31, 2.1

    def sources(self) -> list[_Source]:
        return [
            _Source(self._volume, 5 * _MINUTE),
            _Source(self._cold_room, 5 * _MINUTE),
            _Source(self._latency, 10 * _MINUTE),
            _Source(self._bearing, _HOUR),
            _Source(self._dead_sensor, _MINUTE),
            _Source(self._pump, _HOUR),
            _Source(self._chiller, _HOUR),
            _Source(self._disks, _HOUR, is_live=False),
            _Source(self._batteries, _HOUR, is_live=False),
        ]

    def _days(self, at: Floats) -> Floats:
        return (at - self._now) / _DAY

    def _noise(self, at: Floats, size: float) -> Floats:
        return self._random.normal(0, size, at.shape)

    def _wander(self, at: Floats, count: int = 1) -> Floats:
        """A column of size about 1 for each. Being waves, it goes on from call to call."""
        phases = np.random.default_rng(count).uniform(0, 2 * math.pi, (count, len(_WAVES)))
        waves = np.sin(2 * math.pi * self._days(at)[:, None, None] / _WAVES + phases)
        return np.asarray(waves @ np.sqrt(2 * _WAVES / _WAVES.sum()))

    def _over_time(self, name: str, at: Floats, y: Floats, **options: Any) -> None:
        self._client.stream(name, x_names="time", **options).extend(_timestamps(at), y.round(2))

    def _volume(self, at: Floats) -> None:
        """It fills by day more than by night, and was cleaned twice."""
        days = self._days(at)
        cleaned = 38 * (days > -24.3) + 41 * (days > -11.6)
        used = 161 + 3.1 * days - cleaned + 0.45 * _daily(at) + 1.1 * self._wander(at)[:, 0]
        used += self._noise(at, 0.6)
        self._over_time("backup-volume", at, used, y_name="used %", ceiling=95, restart_after=5)

    def _cold_room(self, at: Floats) -> None:
        warmth = 4 + 0.7 * _daily(at) + 0.3 * self._wander(at, 2)[:, 0] + self._noise(at, 0.15)
        self._over_time("cold-room", at, warmth, y_name="temperature °C", ceiling=8)

    def _latency(self, at: Floats) -> None:
        """A deploy made it slower."""
        milliseconds = 118 + 24 * (self._days(at) > -6.2) + 6 * _daily(at) + self._noise(at, 5)
        self._over_time("checkout-latency", at, milliseconds, y_name="latency ms")

    def _bearing(self, at: Floats) -> None:
        """It was knocked three times, and has begun to shake."""
        days = self._days(at)
        knocks = np.isin(np.floor(days * 24), [-500, -290, -75])
        shaking = np.clip(days * 24 + 3.5, 0, 3.5) * 0.5 + np.clip(days * 24 * 6, 0, 3)
        speed = 2.1 + 1.1 * knocks + shaking + self._noise(at, 0.08)
        self._over_time("fan-bearing", at, speed, y_name="vibration mm/s", alarm_level=0.999)

    def _dead_sensor(self, at: Floats) -> None:
        if len(at := at[self._days(at) < -3.2 / 24]):
            humidity = 62 - 9 * _daily(at) + 4 * self._wander(at, 3)[:, 0] + self._noise(at, 1.2)
            self._over_time("greenhouse", at, humidity, y_name="humidity %")

    def _pump(self, at: Floats) -> None:
        """A line is the wrong model for it, as the checks say."""
        flow = self._random.uniform(1, 10, len(at)).round(2)
        power = 2 + flow + 0.08 * flow**2 + self._noise(at, 0.4)
        pump = self._client.stream("pump", x_names="flow", y_name="power kW")
        pump.extend(flow, power.round(2), at=at)

    def _chiller(self, at: Floats) -> None:
        outside = 22 + 6 * _daily(at) + self._noise(at, 2)
        load = self._random.uniform(20, 90, len(at))
        is_eco = self._random.uniform(size=len(at)) < 0.3
        power = 12 + 1.6 * outside + 0.7 * load - 9 * is_eco + self._noise(at, 3)
        rows = {"outside": outside.round(1), "load": load.round(), "power": power.round(1)}
        chiller = self._client.stream("chiller", formula="power ~ outside + load + mode")
        chiller.extend(rows | {"mode": np.where(is_eco, "eco", "normal")}, at=at)

    def _disks(self, at: Floats) -> None:
        keys = [f"{('web', 'db', 'cache', 'build')[i % 4]}-{i // 4 + 1:02}" for i in range(_DISKS)]
        used = self._used + self._growth * self._days(at)[:, None] + 0.5 * self._wander(at, _DISKS)
        self._members("disks", keys, at, used + self._noise(used, 0.3), y_name="used %", ceiling=95)

    def _batteries(self, at: Floats) -> None:
        """They have no floor: type one into the page."""
        keys = [f"door-{i + 1:02}" for i in range(_BATTERIES)]
        charge = self._charge - self._drain * self._days(at)[:, None]
        self._members("batteries", keys, at, charge + self._noise(charge, 0.5), y_name="charge %")

    def _members(self, name: str, keys: list[str], at: Floats, y: Floats, **options: Any) -> None:
        fleet = self._client.fleet(name, x_names="time", **options)
        fleet.extend(keys * len(at), _timestamps(at.repeat(len(keys))), y.ravel().round(1))


def _daily(at: Floats) -> Floats:
    """From -1 at night to 1 in the afternoon."""
    return np.sin(2 * math.pi * (at / _DAY - 0.35))


def _timestamps(seconds: Floats) -> Any:
    return (seconds * 1000).astype("datetime64[ms]")


def feed(client: livefit.Client) -> Iterator[None]:
    """Sends the past, and then yields once for every step."""
    start = float(math.floor(time.time()))
    sources = _Plant(client, start).sources()
    for source in sources:
        source.send(start + np.arange(-_PAST, 1, source.pause))
    for step in range(1, 10**9):
        client.flush()  # Ctrl-C stops the server too, so nothing may be left to send.
        yield
        time.sleep(max(start + step * STEP - time.time(), 0))
        for source in sources:
            if source.is_live or step * STEP % source.pause == 0:
                source.send(np.array([start + step * STEP]))
