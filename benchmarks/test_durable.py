"""With every write on disk, beside a PostgreSQL that this starts with its default settings."""

import asyncio
import itertools

import numpy as np
import psycopg
import pytest

import livefit
from benchmarks import peers
from benchmarks.conftest import MONTH
from livefit.cli.demo import running_server
from tests import load

ROWS = 10**6
FIGURES = ", ".join(f"regr_{name}(y, x)" for name in ("slope", "intercept", "r2", "count", "sxx"))
WRITERS, POINTS_EACH = 100, 30


@pytest.fixture(scope="module")
def postgres():
    with (
        peers.postgresql() as folder,
        psycopg.connect(host=folder, user="bench", dbname="postgres", autocommit=True) as opened,
    ):
        yield opened


@pytest.fixture(scope="module")
def client():
    with running_server() as (_, address, _), livefit.connect(address) as client:
        yield client


def copy_into(postgres, table, data):
    with postgres.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
        for start in range(0, len(data), 2**17):
            copy.write(data[start : start + 2**17])


@pytest.fixture(scope="module")
def binary(points):
    return as_copy(points[0][:ROWS], points[1][:ROWS])


def as_copy(x, y):
    rows = np.zeros(len(x), ">i2,>i4,>f8,>i4,>f8")
    rows["f0"], rows["f1"], rows["f2"], rows["f3"], rows["f4"] = 2, 8, x, 8, y
    return memoryview(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows.tobytes() + b"\xff\xff")


def test_durable_bulk(measure, client, points):
    stream = client.stream("bulk")

    def send():
        stream.extend(points[0][:ROWS], points[1][:ROWS])
        stream.flush()

    measure("durable_bulk", "livefit", send, ROWS)
    assert stream.fit().n % ROWS == 0


def test_durable_copy(measure, postgres, binary):
    postgres.execute("CREATE TABLE bulk (x float8, y float8)")
    measure(
        "durable_bulk", "PostgreSQL binary COPY", lambda: copy_into(postgres, "bulk", binary), ROWS
    )
    assert postgres.execute("SELECT count(*) FROM bulk").fetchone()[0] % ROWS == 0
    postgres.execute("DROP TABLE bulk")


def test_durable_fit(measure, client, points):
    stream = client.stream("read")
    stream.extend(points[0][:ROWS], points[1][:ROWS])
    assert measure("durable_fit", "livefit", stream.fit).slope == pytest.approx(2, 1e-3)


def test_durable_query(measure, postgres, binary):
    postgres.execute("CREATE TABLE points (x float8, y float8)")
    copy_into(postgres, "points", binary)
    postgres.execute("VACUUM ANALYZE points")

    def query():
        return postgres.execute(f"SELECT {FIGURES} FROM points").fetchone()[0]

    assert measure("durable_fit", "PostgreSQL regr_*", query) == pytest.approx(2, 1e-3)


def test_past_month(measure, client, month):
    stream = client.stream("past")
    stream.extend(month[0], month[1], at=month[0])
    fit = measure("past_month", "livefit", lambda: stream.fit(start=MONTH[0], end=MONTH[1]))
    assert (fit.n, fit.slope) == (len(month[0]), pytest.approx(1e-5, 1e-3))


def test_past_month_query(measure, postgres, month):
    postgres.execute("CREATE TABLE past (x float8, y float8)")
    copy_into(postgres, "past", as_copy(*month))
    postgres.execute("CREATE INDEX ON past (x)")
    postgres.execute("VACUUM ANALYZE past")

    def query():
        text = f"SELECT {FIGURES} FROM past WHERE x >= %s AND x < %s"
        return postgres.execute(text, MONTH).fetchone()[0]

    assert measure("past_month", "PostgreSQL regr_*", query) == pytest.approx(1e-5, 1e-3)
    postgres.execute("DROP TABLE past")


@pytest.mark.parametrize(("label", "flags"), [("livefit", []), ("livefit --memory", ["--memory"])])
def test_durable_waiting_writers(measure, label, flags):
    """Bare gRPC, since a lighter client leaves more of the cost to the server."""
    with running_server(*flags) as (_, address, _), asyncio.Runner() as runner:
        turns = [asyncio.Queue() for _ in range(WRITERS)]

        async def pace(queue):
            while await queue.get():
                yield
                queue.task_done()

        async def start():
            return asyncio.gather(
                *(load.sense(address, f"w{i}", pace(q)) for i, q in enumerate(turns))
            )

        async def write():
            for queue, _ in itertools.product(turns, range(POINTS_EACH)):
                queue.put_nowait(True)
            await asyncio.gather(*(queue.join() for queue in turns))

        writers = runner.run(start())
        measure("durable_writers", label, lambda: runner.run(write()), WRITERS * POINTS_EACH)
        for queue in turns:
            queue.put_nowait(False)
        assert sum(runner.get_loop().run_until_complete(writers)) % (WRITERS * POINTS_EACH) == 0
