"""Each feature and kind of input through each interface, beside livefit's own plain case.

Name some of the tables, or none for all. Each cell is the median of a few runs.
"""
# ruff: noqa: B023 (each closure is timed before its loop goes on)

import asyncio
import contextlib
import functools
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import uuid
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import livefit
from benchmarks.report import duration, markdown
from livefit.cli.demo import running_server

SIZES = [1, 10, 1000, 10**7]
MILLION = 10**6

# Its options, and what its rows have beside one x and y.
FEATURES = {
    "plain": ({}, ""),
    "weighted": ({}, "weight"),
    "3 predictors": ({}, "wide"),
    "log y": ({"y_transform": "log"}, ""),
    "degree 3": ({"degree": 3}, ""),
    "window of 1,000": ({"window": 1000}, ""),
    "window of 1 hour": ({"window": "1h"}, "at"),
    "the same with alarms": ({"window": "1h", "alarm_level": 0.999}, "at"),
    "half-life": ({"half_life": 200}, ""),
    "alarms": ({"alarm_level": 0.999}, ""),
    "restarts": ({"restart_after": 3}, ""),
    "fleet of 1,000": ({}, "keys"),
    "fleet with restarts": ({"restart_after": 3}, "keys"),
    "fleet of windows": ({"window": 100}, "keys"),
}


@functools.lru_cache(maxsize=2)
def columns(n):
    random = np.random.default_rng(n)
    x = random.uniform(1, 100, n)
    return {
        "x": x,
        "y": 9 + 2 * x + random.normal(size=n),
        "weight": random.uniform(1, 2, n),
        "at": 1.7e9 + np.arange(n) / 10,
        "keys": random.integers(0, 1000, n),
    }


def rows(extra, n):
    every = columns(n)
    chosen = {name: every[name] for name in ("x", "y", extra) if name in every}
    return (
        chosen | {"x": np.c_[every["x"], every["weight"], every["keys"]]}
        if extra == "wide"
        else chosen
    )


def timed(call, finish=lambda: None):
    """Seconds a call, with its share of one `finish` after many."""

    def run(count):
        start = time.perf_counter()
        for _ in range(count):
            call()
        finish()
        return (time.perf_counter() - start) / count

    run(1)
    count = max(int(0.03 / run(1)), 1)
    return statistics.median(run(count) for _ in range(3 if count > 1 else 2))


def in_process(options, extra):
    return (livefit.Fleet if extra == "keys" else livefit.Regression)(**options)


def features():
    """In process: the time for a row of `extend`, by the rows in a call, and then of `add`."""
    table = {name: [] for name in FEATURES}
    for n in SIZES:
        for name, (options, extra) in FEATURES.items():
            arguments = rows(extra, n)
            if extra == "at" and n < MILLION:  # Time must go on from call to call.
                held, clock = in_process(options, extra), arguments["at"].copy()
                table[name].append(
                    timed(lambda: held.extend(**arguments | {"at": np.add(clock, n / 10, clock)}))
                    / n
                )
            elif n < MILLION:
                table[name].append(
                    timed(functools.partial(in_process(options, extra).extend, **arguments)) / n
                )
            else:
                table[name].append(
                    timed(lambda: in_process(options, extra).extend(**arguments)) / n
                )
    for name, (options, extra) in FEATURES.items():
        point = {k.removesuffix("s"): v[0].tolist() for k, v in rows(extra, 1).items()}
        held = in_process(options, extra)
        add = functools.partial(held.add, **point)
        table[name].append(timed(lambda: [add() for _ in range(5000)], held._stream.skipped) / 5000)
    return ["Feature", *(f"{n:,}" for n in SIZES), "`add`"], table


def read_only(column):
    return np.frombuffer(column.tobytes())


def gappy(column):
    return np.where(np.arange(len(column)) % 100 == 37, np.nan, column)


def dates(column):
    return (1.7e15 + 1e6 * column).astype("datetime64[us]")


# Each makes x and y of two arrays.
INPUTS = {
    "float64": lambda x, y: (x, y),
    "lists": lambda x, y: (x.tolist(), y.tolist()),
    "integers": lambda x, y: (x.astype(int), y.astype(int)),
    "float32": lambda x, y: (x.astype("f4"), y.astype("f4")),
    "strided": lambda x, y: tuple(np.c_[x, y].T),
    "read-only": lambda x, y: (read_only(x), read_only(y)),
    "pandas": lambda x, y: (pd.DataFrame({"x": x}), pd.Series(y, name="y")),
    "polars": lambda x, y: (pl.Series("x", x), pl.Series("y", y)),
    "Arrow": lambda x, y: (pa.array(x), pa.chunked_array([y])),
    "datetime64": lambda x, y: (dates(x), y),
    "pandas times with a zone": lambda x, y: (pd.Series(dates(x)).dt.tz_localize("UTC"), y),
    "lists of datetimes": lambda x, y: (
        [datetime.fromtimestamp(v, UTC) for v in x[:MILLION]],
        y[:MILLION],
    ),
    "1% NaN": lambda x, y: (x, gappy(y)),
    "1% null, polars": lambda x, y: (x, pl.Series(gappy(y), nan_to_null=True)),
    "1% NA, pandas": lambda x, y: (x, pd.Series(gappy(y), dtype="Float64")),
    "1% None, lists": lambda x, y: (
        x[:MILLION],
        [None if v != v else v for v in gappy(y[:MILLION]).tolist()],
    ),
}
KEYS = {
    "keys: random": lambda keys: keys,
    "keys: sorted": np.sort,
    "keys: skewed": lambda keys: 1000 // (keys + 1),
    "keys: sparse integers": lambda keys: keys * 10**12,
    "keys: polars text": lambda keys: pl.Series(keys).cast(str),
    "keys: numpy text": lambda keys: np.arange(1000).astype(str)[keys],
}


def inputs():
    """In process: the time for a row of `extend`, by the rows in a call."""
    table = {name: [] for name in INPUTS | KEYS}
    for n in SIZES:
        x, y, keys = (columns(n)[name] for name in ("x", "y", "keys"))
        for name, make in INPUTS.items():
            made = make(x, y)
            table[name].append(
                timed(functools.partial(livefit.Regression().extend, *made)) / len(made[1])
            )
        for name, make in KEYS.items():
            table[name].append(
                timed(functools.partial(livefit.Fleet().extend, make(keys), x, y)) / n
            )
    return ["Input", *(f"{n:,}" for n in SIZES)], table


@contextlib.contextmanager
def connections():
    with (
        running_server() as running,
        livefit.connect(running.address, 120) as client,
        asyncio.Runner() as runner,
    ):
        link = http.client.HTTPConnection(running.url.removeprefix("http://"))

        def fetch(path, body=None):
            link.request(
                "POST" if body else "GET", f"/v1/{path}", body, {"Content-Type": "application/json"}
            )
            response = link.getresponse()
            assert (bool(response.read()), response.status) == (True, 200)

        other = runner.run(livefit.aio.connect(running.address, 120).__aenter__())
        yield running.address, client, other, runner.get_loop().run_until_complete, fetch
        runner.run(other.close())
        link.close()


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "livefit", *map(str, arguments)], check=True, capture_output=True
    )


def as_body(arguments):
    fields = {name: column.ravel().tolist() for name, column in arguments.items() if name != "keys"}
    if "keys" in arguments:
        fields |= {
            "keys": {"names": list(map(str, range(1000)))},
            "keyIndex": arguments["keys"].tolist(),
        }
    return json.dumps(fields | {"predictors": arguments["x"].size // len(arguments["y"])})


def interfaces():
    """The time for a row, until it is on disk. The commands' is for the whole process."""
    table = {}
    with (
        connections() as (address, client, other, run, fetch),
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder) / "rows.csv"
        pl.DataFrame(columns(MILLION)).write_csv(path)
        for name, (options, extra) in FEATURES.items():
            kind, key = "fleet" if extra == "keys" else "stream", uuid.uuid4().hex
            ours, theirs = getattr(client, kind)(key, **options), run(getattr(other, kind)(key))
            cells = [
                timed(functools.partial(ours.extend, **rows(extra, n)), ours.flush) / n
                for n in (10, 1000, MILLION)
            ]
            many, body = rows(extra, MILLION), as_body(rows(extra, 1000))
            cells.append(
                timed(lambda: run(theirs.extend(**many)), lambda: run(theirs.flush())) / MILLION
            )
            cells.append(timed(functools.partial(fetch, f"streams/{key}/rows", body)) / 1000)
            flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
            flags += {
                "weight": ["--weight=weight"],
                "at": ["--at=at"],
                "keys": ["--by=keys"],
                "wide": ["-xweight", "-xkeys"],
            }.get(extra, [])
            for arguments in (["fit"], ["push", f"--server={address}", key + "!"]):
                start = time.perf_counter()
                command(*arguments, path, "-xx", "-yy", *flags)
                cells.append((time.perf_counter() - start) / MILLION)
            table[name] = cells
    head = [
        "gRPC, 10",
        "gRPC, 1,000",
        "gRPC, 1M",
        "asyncio, 1M",
        "HTTP, 1,000",
        "`fit`, 1M",
        "`push`, 1M",
    ]
    return ["Feature", *head], table


def reads():
    """The time for a call, on 1 million rows: in a window 100,000, and in a fleet of 1,000."""
    x, y, keys = (columns(MILLION)[name] for name in ("x", "y", "keys"))
    some, shard = x[:1000], livefit.Regression()
    shard.extend(some, some)
    # What to call it on, the method, what follows that, and the same over HTTP.
    calls = {
        "`fit`": ("plain", lambda s: s.fit(), lambda fit: fit.stderr, "fit"),
        "`fit`, robust": (
            "plain",
            lambda s: s.fit("robust"),
            lambda fit: fit.stderr,
            "fit?inference=robust",
        ),
        "`fit`, anytime": (
            "plain",
            lambda s: s.fit("anytime"),
            lambda fit: fit.confint(),
            "fit?inference=anytime",
        ),
        "`fit`, window": ("window", lambda s: s.fit(), lambda fit: fit.stderr, "fit"),
        "`fit`, window, robust": (
            "window",
            lambda s: s.fit("robust"),
            lambda fit: fit.stderr,
            "fit?inference=robust",
        ),
        "`predict`, 1": ("plain", lambda s: s.fit(), lambda fit: fit.predict(5), "predict?x=5"),
        "`predict`, 1,000": ("plain", lambda s: s.fit(), lambda fit: fit.predict(some), None),
        "`solve`, 1": ("plain", lambda s: s.fit(), lambda fit: fit.solve(50), "solve?y=50"),
        "`solve`, 1,000": ("plain", lambda s: s.fit(), lambda fit: fit.solve(some), None),
        "`time_to`": (
            "plain",
            lambda s: s.fit(),
            lambda fit: fit.time_to(999),
            "time-to?goal.y=999",
        ),
        "`trace(learn=False)`, 1,000": (
            "plain",
            lambda s: s.trace(some, some, learn=False),
            len,
            None,
        ),
        "`diagnostics`": ("plain", lambda s: s.diagnostics(), lambda d: d.verdicts, "diagnostics"),
        "`table`": ("fleet", lambda s: s.table(), len, "table"),
        "`table(time_to=)`": ("fleet", lambda s: s.table(time_to=999), len, "table?timeTo.y=999"),
        "`to_bytes`": ("plain", lambda s: s.to_bytes(), len, None),
        "`to_bytes`, fleet": ("fleet", lambda s: s.to_bytes(), len, None),
        "`merge`": ("plain", lambda s: s.merge(shard), id, None),
    }
    with connections() as (_, client, other, run, fetch):
        held = {"plain": ({}, ()), "window": ({"window": 100_000}, ()), "fleet": ({}, (keys,))}
        for name, (options, keyed) in held.items():
            kind = "fleet" if keyed else "stream"
            local, remote = (
                in_process(options, "keys" * len(keyed)),
                getattr(client, kind)(name, **options),
            )
            for each in (local, remote):
                each.extend(*keyed, x, y)
            held[name] = local, remote, run(getattr(other, kind)(name))
        client.flush()

        def cells(name, method, after, path):
            local, remote, awaited = held[name]
            path = path and f"{'fleets' if name == 'fleet' else 'streams'}/{name}/{path}"
            ways = (
                lambda: after(method(local)),
                lambda: after(method(remote)),
                lambda: after(run(method(awaited))),
            )
            return [*map(timed, ways), timed(lambda: fetch(path)) if path else None]

        return ["Call", "In process", "gRPC", "asyncio", "HTTP"], {
            k: cells(*v) for k, v in calls.items()
        }


def growth():
    """How many times the time, and the peak memory beside the input, at 10 million rows as at 1."""
    table = {}
    for n in (MILLION, 10 * MILLION):
        for name, (options, extra) in FEATURES.items():
            arguments = rows(extra, n)
            seconds = timed(lambda: in_process(options, extra).extend(**arguments))
            tracemalloc.start()
            in_process(options, extra).extend(**arguments)
            table.setdefault(name, []).append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
    ratios = {
        name: [f"{b / a:.1f}" for a, b in zip(*pair, strict=True)] for name, pair in table.items()
    }
    return ["Feature", "Time", "Memory"], ratios


if __name__ == "__main__":
    for make in (features, inputs, interfaces, reads, growth):
        if make.__name__ in (sys.argv[1:] or [make.__name__]):
            head, table = make()
            body = [
                [k, *(duration(c) if isinstance(c, float) else c or "" for c in v)]
                for k, v in table.items()
            ]
            print(f"{make.__doc__}\n\n{markdown([head, *body])}\n", flush=True)
