"""Each feature and kind of input through each interface, beside livefit's own plain case.

Name some of the tables, or none for all. Each cell is the median of a few runs.
"""
# ruff: noqa: B023 (each closure is timed before its loop goes on)

import asyncio
import contextlib
import functools
import http.client
import itertools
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
from benchmarks.test_agents import send_all
from livefit.cli.demo import running_server
from tests import prometheus

SIZES = [1, 10, 1000, 10**7]
MILLION = 10**6

# Its options, and words for what its rows have beside one x and y.
FEATURES = {
    "plain": ({}, ""),
    "weighted": ({}, "weight"),
    "1% gaps": ({}, "gaps"),
    "3 predictors": ({}, "wide"),
    "12 predictors": ({}, "wider"),
    "log y": ({"y_transform": "log"}, ""),
    "degree 3": ({"degree": 3}, ""),
    "`y ~ x * g`, 5 levels": ({"formula": "y ~ x * g"}, "g"),
    "3 harmonics": ({"formula": "y ~ x + season(x, 24, 3)"}, ""),
    "history": ({}, "at"),
    "history, shuffled": ({}, "at shuffled"),
    "window of 1,000": ({"window": 1000}, ""),
    "window of 1 hour": ({"window": "1h"}, "at"),
    "the same with alarms": ({"window": "1h", "alarm_level": 0.999}, "at"),
    "half-life": ({"half_life": 200}, ""),
    "alarms": ({"alarm_level": 0.999}, ""),
    "restarts": ({"restart_after": 3}, ""),
    "outliers": ({"outliers": "skip"}, ""),
    "fleet of 1,000": ({}, "keys"),
    "dated fleet": ({}, "keys at"),
    "fleet with history": ({"history": True}, "keys at"),
    "fleet with a category": ({"formula": "y ~ x + g"}, "keys g"),
    "fleet with restarts": ({"restart_after": 3}, "keys"),
    "fleet of windows": ({"window": 100}, "keys"),
}
WIDTHS = {"wide": 3, "wider": 12}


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
        "g": pl.Series(list("abcde")).gather(random.integers(0, 5, n)),
    }


def table_of(extra, n):
    every, words, random = columns(n), extra.split(), np.random.default_rng(0)
    chosen = {name: every[name] for name in ("x", "y", *words) if name in every}
    if "gaps" in words:
        chosen["y"] = gappy(chosen["y"])
    if "shuffled" in words:
        chosen["at"] = random.permutation(chosen["at"])
    return chosen | {f"x{j}": random.random(n) for j in range(1, WIDTHS.get(extra, 1))}


def rows(options, extra, n):
    """The arguments of `extend`."""
    table = table_of(extra, n)
    beside = {name: table.pop(name) for name in ("weight", "at", "keys") if name in table}
    if "formula" in options:
        return beside | {"x": table}
    y = table.pop("y")
    return beside | {
        "x": np.column_stack([*table.values()]) if extra in WIDTHS else table["x"],
        "y": y,
    }


def first_of(column):
    if isinstance(column, dict):
        return {name: first_of(each) for name, each in column.items()}
    return np.asarray(column).tolist()[0]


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
    return (livefit.Fleet if "keys" in extra else livefit.Regression)(**options)


def features():
    """In process: the time for a row of `extend`, by the rows in a call, and then of `add`."""
    table = {name: [] for name in FEATURES}
    for n in SIZES:
        for name, (options, extra) in FEATURES.items():
            arguments = rows(options, extra, n)
            if "at" in arguments and n < MILLION:  # Time must go on from call to call.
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
        point = {k.removesuffix("s"): first_of(v) for k, v in rows(options, extra, 1).items()}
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
            said = response.read()
            assert response.status == 200, said

        other = runner.run(livefit.aio.connect(running.address, 120).__aenter__())
        yield running.address, client, other, runner.get_loop().run_until_complete, fetch
        runner.run(other.close())
        link.close()


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "livefit", *map(str, arguments)], check=True, capture_output=True
    )


def as_body(arguments):
    if isinstance(table := arguments["x"], dict):
        fields = {name: np.asarray(column).tolist() for name, column in (arguments | table).items()}
        return json.dumps(fields)
    fields = {name: column.ravel().tolist() for name, column in arguments.items() if name != "keys"}
    if "keys" in arguments:
        fields |= {
            "keys": {"names": list(map(str, range(1000)))},
            "keyIndex": arguments["keys"].tolist(),
        }
    body = json.dumps(fields | {"predictors": arguments["x"].size // len(arguments["y"])})
    return body.replace("NaN", '"NaN"')


def flags_of(options, table):
    flags = [
        f"--{name.replace('_', '-')}={'on' if v is True else v}" for name, v in options.items()
    ]
    beside = {"weight": "--weight=weight", "at": "--at=at", "keys": "--by=keys"}
    flags += [beside[name] for name in table if name in beside]
    if "formula" in options:
        return flags
    return [*flags, "-yy", *(f"-x{name}" for name in table if name.startswith("x"))]


def interfaces():
    """The time for a row, until it is on disk. The commands' is for the whole process."""
    table = {}
    with (
        connections() as (address, client, other, run, fetch),
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder) / "rows.csv"
        for name, (options, extra) in FEATURES.items():
            kind, key = "fleet" if "keys" in extra else "stream", uuid.uuid4().hex
            ours, theirs = getattr(client, kind)(key, **options), run(getattr(other, kind)(key))
            cells = [
                timed(functools.partial(ours.extend, **rows(options, extra, n)), ours.flush) / n
                for n in (10, 1000, MILLION)
            ]
            many, body = rows(options, extra, MILLION), as_body(rows(options, extra, 1000))
            cells.append(
                timed(lambda: run(theirs.extend(**many)), lambda: run(theirs.flush())) / MILLION
            )
            cells.append(timed(functools.partial(fetch, f"streams/{key}/rows", body)) / 1000)
            pl.DataFrame(written := table_of(extra, MILLION)).write_csv(path)
            flags = flags_of(options, written)
            for arguments in (["fit"], ["push", f"--server={address}", key + "!"]):
                start = time.perf_counter()
                command(*arguments, path, *flags)
                cells.append((time.perf_counter() - start) / MILLION)
            table[name] = cells
            for each in (key, key + "!"):
                client.delete(each)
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


def doors():
    """The time for a reading until it is on disk, by the readings in a request."""

    def as_json(readings):
        keys, at, y = map(list, zip(*readings, strict=True))
        return json.dumps({"keys": keys, "at": at, "y": y})

    def as_lines(readings):
        return "\n".join(f"disk,host={key} used={y} {at}" for key, at, y in readings)

    def as_samples(readings):
        series = (({"__name__": "used", "host": key}, [(at, y)]) for key, at, y in readings)
        return prometheus.packed(prometheus.unpacked_request(series))

    ways = {
        "JSON": ("/v1/streams/disks/rows", {"Content-Type": "application/json"}, as_json),
        "line protocol": ("/write?precision=s", {}, as_lines),
        "remote write": ("/api/v1/write", prometheus.HEADERS, as_samples),
    }
    table, sizes, random = {}, (1, 100, 10_000), np.random.default_rng(0)
    for (name, (path, headers, encode)), members in itertools.product(ways.items(), (1, 10_000)):
        clock, cells = itertools.count(int(time.time()) - MILLION), []
        with running_server() as running, livefit.connect(running.address) as client:
            client.fleet("disks")
            for n in (members, *sizes):  # The first requests create the members.
                bodies = [
                    encode([(f"h{(t := next(clock)) % members}", t, y) for y in random.random(n)])
                    for _ in range(6 if n > 100 else 200)
                ]
                cells.append(send_all(running.url, path, headers, [bodies]) / n)
        table[f"{name}, {members:,} series"] = cells[1:]
    return ["Door", *(f"{n:,}" for n in sizes)], table


def reads():
    """The time for a call, on 1 million rows: in a window 100,000, and in a fleet of 1,000."""
    x, y, keys = (columns(MILLION)[name] for name in ("x", "y", "keys"))
    some, shard = x[:1000], livefit.Regression()
    shard.extend(some, some)
    seconds, records = 1_700_006_400 + 10 * np.arange(MILLION), table_of("g", 1000)
    start, end, later = (int(seconds[0]) + 86_400 * day for day in (60, 90, 130))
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
        "`fit(start, end)`": (
            "dated",
            lambda s: s.fit(start=start, end=end),
            lambda fit: fit.stderr,
            f"fit?start={start}&end={end}",
        ),
        "`history`, by day": ("dated", lambda s: s.history("1d"), len, "history?every=1d"),
        "`change`": ("dated", lambda s: s.change(start), id, f"change?at={start}"),
        "`trend`": ("dated", lambda s: s.fit(), lambda fit: fit.trend(), None),
        "`forecast`": (
            "dated",
            lambda s: s.fit(),
            lambda fit: fit.forecast(later),
            f"forecast?x={later}",
        ),
        "`time_to`, dated": (
            "dated",
            lambda s: s.fit(),
            lambda fit: fit.time_to(999),
            "time-to?goal.y=999",
        ),
        "`fit`, formula": ("formula", lambda s: s.fit(), lambda fit: fit.stderr, "fit"),
        "`test`, formula": (
            "formula",
            lambda s: s.fit(),
            lambda fit: fit.test("g"),
            "test?terms=g",
        ),
        "`total`, 1,000": ("formula", lambda s: s.fit(), lambda fit: fit.total(records), None),
        "`compare`, fleet": ("fleet", lambda s: s.compare(), id, "compare"),
        "`table`": ("fleet", lambda s: s.table(), len, "table"),
        "`table(time_to=)`": ("fleet", lambda s: s.table(time_to=999), len, "table?timeTo.y=999"),
        "`to_bytes`": ("plain", lambda s: s.to_bytes(), len, None),
        "`to_bytes`, fleet": ("fleet", lambda s: s.to_bytes(), len, None),
        "`merge`": ("plain", lambda s: s.merge(shard), id, None),
    }
    with connections() as (_, client, other, run, fetch):
        held = {
            "plain": ({}, (x, y)),
            "window": ({"window": 100_000}, (x, y)),
            "dated": ({}, (seconds.astype("datetime64[s]"), y + np.arange(MILLION) / 10**4)),
            "formula": ({"formula": "y ~ x * g"}, (table_of("g", MILLION),)),
            "fleet": ({}, (keys, x, y)),
        }
        for name, (options, arguments) in held.items():
            kind = "fleet" if name == "fleet" else "stream"
            local = in_process(options, "keys" * (name == "fleet"))
            remote = getattr(client, kind)(name, **options)
            for each in (local, remote):
                each.extend(*arguments)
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
            arguments = rows(options, extra, n)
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
    for make in (features, inputs, interfaces, doors, reads, growth):
        if make.__name__ in (sys.argv[1:] or [make.__name__]):
            head, table = make()
            body = [
                [k, *(duration(c) if isinstance(c, float) else c or "" for c in v)]
                for k, v in table.items()
            ]
            print(f"{make.__doc__}\n\n{markdown([head, *body])}\n", flush=True)
