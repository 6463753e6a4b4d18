"""InfluxDB's line protocol, from InfluxDB's own clients and as bare text."""

import gzip
import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import influxdb
import influxdb_client
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from influxdb_client.client.write_api import SYNCHRONOUS

import livefit
from livefit.agents import line_protocol
from livefit.cli.demo import running_server
from livefit.core.inputs.tags import key_of, tags_of
from livefit.core.kernels import interpreted
from livefit.core.kernels import line_protocol as kernel
from tests.exact import assert_exact, close
from tests.faults import Server
from tests.web.test_http import fetch

T, NS = 1_700_000_000, 10**9
TOKEN = "a-token-of-enough-letters"


def write(url, text, status=204, path="/write?precision=s", **headers):
    body = text if isinstance(text, bytes) else text.encode()
    with fetch(url + path, "POST", body, Content_Type="text/plain", **headers) as response:
        answer = response.read()
    assert response.status == status, answer
    return json.loads(answer)["error"] if answer else None


def parsed(text):
    found, faults, _ = line_protocol.parse(
        text if isinstance(text, bytes) else text.encode(), 1, 5.0
    )
    return [(*found.name_of(i)[:2], found.times[i], y) for i, y in enumerate(found.values)], faults


def test_the_forms_of_a_line():
    text = (
        "# A remark\n\n  m\\ 1\\,,b=x\\=y\\ z,a=C:\\ä f\\ g=1i,"
        's="a,b \\"c\\"\nd",h=-2.5e3,u=7u  -9\r\n'
        "m a=t,b=FALSE,c=.5,d=1.,e=123456789012345678901234,f=1E-300"
    )
    tags = {"a": "C:\\ä", "b": "x=y z"}
    first = [(f"m 1,.{field}", tags, -9, y) for field, y in (("f g", 1), ("h", -2500), ("u", 7))]
    values = 1, 0, 0.5, 1, 123456789012345678901234.0, 1e-300
    assert parsed(text) == (
        first + [(f"m.{f}", {}, 5, y) for f, y in zip("abcdef", values, strict=True)],
        [],
    )


@pytest.mark.parametrize(
    "line",
    [
        *(
            "m",
            "m ",
            "m f",
            "m =1",
            "m f=",
            "m f=1,",
            "m f=1 2 3",
            "m f=1 1.5",
            "m f=1 -",
            "m f=NaN",
        ),
        *("m f=1e", "m f=1.5i", "m f=-1u", "m f=tru", "m f=--1", "m f=.", "m f=1,g=x", 'm f="a"b'),
        *('m f="open', "m f=1 99999999999999999999"),
    ],
)
def test_a_bad_line_costs_only_itself(line):
    rows, faults = parsed(f'a f=1\n{line}\nb f=2,s="text"\n')
    assert ([row[0] for row in rows], [start for start, _ in faults]) == (["a.f", "b.f"], [6])


def test_numbers_are_those_of_python():
    random = np.random.default_rng(1)
    numbers = random.normal(size=30_000) * 10.0 ** random.integers(-25, 25, 30_000)
    texts = [f"{v:{kind}}" for v in numbers.tolist() for kind in ("", ".17e", ".6f")]
    found = line_protocol.parse("\n".join(f"m f={text}" for text in texts).encode(), 1, 0)[0]
    assert found.values.tolist() == list(map(float, texts))


def test_fuzzed_text_is_read_within_its_bounds(monkeypatch):
    """Uncompiled, every index is checked."""
    random, compiled = np.random.default_rng(2), kernel.find_fields
    seed = b'a\\ b,t=v f=1.5e3,g="x\\"y",h=2i,k=true 170\nm f=-.5\r\n'
    letters = np.frombuffer(b' ,="\\\n\r#-+.e19itF\0\xff', np.uint8)
    for _ in range(1500):
        data = np.frombuffer(seed, np.uint8).copy()
        data[random.integers(len(data), size=3)] = random.choice(letters, 3)
        body, results = data[: random.integers(len(data)) + 1].tobytes(), []
        for find in (compiled, lambda *arguments: interpreted.run(compiled.function, arguments)):
            monkeypatch.setattr(kernel, "find_fields", find)
            found, faults, _ = line_protocol.parse(body, 1, 5.0)
            results.append(
                (found.values.tolist(), found.times.tolist(), found.digests.tolist(), faults)
            )
        assert results[0] == results[1]


NAMES = st.text(st.sampled_from('ab ,="/é'), min_size=1, max_size=6)


@given(NAMES, st.dictionaries(NAMES, NAMES, max_size=3), NAMES, st.floats(-1e9, 1e9))
def test_any_names_come_through_as_the_client_escapes_them(measurement, tags, field, y):
    point = {"measurement": measurement, "tags": tags, "fields": {field: y}, "time": 7}
    line = influxdb_client.Point.from_dict(point).to_line_protocol()
    assert parsed(line) == ([(f"{measurement}.{field}", tags, 7, y)], [])
    assert tags_of(key_of(tags)) == tags


def test_long_tags_stay_apart_and_keep_the_short_ones():
    keys = [key_of({"host": "a", "query": "x" * 300 + end}) for end in "12"]
    assert (keys[0] != keys[1], max(map(len, keys)) < 256, tags_of(keys[0])["host"]) == (
        True,
        True,
        "a",
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_both_of_influxdbs_clients_with_their_tokens():
    def points(host, per_second):
        return [
            {
                "measurement": "disk",
                "tags": {"path": "/var", "host": host},
                "fields": {"used": 1.5 * i * i, "inodes": i, "ok": i > 1, "mode": "rw"},
                "time": (T + 60 * i) * per_second,
            }
            for i in range(5)
        ]

    with running_server(env={"LIVEFIT_TOKENS": f"{TOKEN} write"}) as (_, address, url):
        for token in (TOKEN, "not-a-token-that-it-knows"):
            with influxdb_client.InfluxDBClient(url, token, org="o", enable_gzip=True) as new:
                try:
                    assert new.ping()
                    new.write_api(SYNCHRONOUS).write("b", record=points("new", NS))
                except influxdb_client.rest.ApiException as error:
                    assert (token != TOKEN, error.status) == (True, 401)  # noqa: PT017
        with influxdb.InfluxDBClient(*url[7:].split(":"), "anyone", TOKEN, "db") as old:
            old.create_database("db")
            assert old.ping()
            assert old.write_points(points("old", 1000), "ms")
        write(url, "a f=1", path=f"/write?u=x&p={TOKEN}")
        write(url, "a f=1", Authorization=f"Token user:{TOKEN}")
        write(url, "a f=1", 401)
        with livefit.connect(address, token=TOKEN) as client:
            assert client.fleets() == ["a.f", "disk.inodes", "disk.ok", "disk.used"]
            assert client.counts("a.f") == {"a.f/": 2}
            for tags in ("_db=b,_org=o,host=new", "_db=db,host=old"):
                fit = client.get(f"disk.used/{tags},path=/var").fit()
                assert_exact(fit, T + 60 * np.arange(5), 1.5 * np.arange(5) ** 2)


@pytest.mark.parametrize(
    ("precision", "ticks"), [("h", 472_222), ("m", 28_333_320), ("u", 1_699_999_200 * 10**6)]
)
def test_precisions(shared, address, name, precision, ticks):
    write(shared.url, f"{name} f=1 {ticks}", path=f"/write?precision={precision}")
    assert "precision" in write(shared.url, f"{name} f=1", 400, "/write?precision=x")
    with livefit.connect(address) as client:
        assert client.get(f"{name}.f/").fit().last_at == close(1_699_999_200, 1e-15)


def test_databases_stay_apart_also_when_they_write_together(shared, address, name):
    queries = {
        "db=own": ["", "db=telegraf&rp=", "bucket=telegraf/autogen&org=-"],
        "_db=a,db=own": ["db=a", "bucket=a&org="],
        "_db=b,db=own": ["db=b&rp=autogen"],
        "_db=a,_rp=week,db=own": ["db=a&rp=week", "bucket=a/week"],
        "_db=a,_org=x,db=own": ["bucket=a&org=x"],
    }
    x = np.arange(6)

    def send(slope, query):
        for i in x:
            line = f"{name},db=own f={slope * i * i} {T + i}"
            write(shared.url, line, path=f"/write?precision=s&{query}")

    with ThreadPoolExecutor(9) as pool:
        jobs = [(slope, q) for slope, same in enumerate(queries.values(), 1) for q in same]
        list(pool.map(send, *zip(*jobs, strict=True)))
    assert "repeated" in write(shared.url, f"{name},_db=a f=1", 400, "/write?db=b")
    with livefit.connect(address) as client:
        assert len(client.streams(name)) == len(queries)
        for slope, key in enumerate(queries, 1):
            assert_exact(client.get(f"{name}.f/{key}").fit(), T + x, slope * x * x)


def test_bad_lines_are_named_also_among_other_callers(shared, address, name):
    def send(i):
        bad = ["", "oops\n", f"{name},=x f=1\n"][i % 3]
        return write(
            shared.url, f"{name},n={i} f=1 {T}\n{bad}{name},n={i} f=2 {T + 1}", 400 if bad else 204
        )

    with ThreadPoolExecutor(12) as pool:
        for i, answer in enumerate(pool.map(send, range(120))):
            assert i % 3 == 0 or answer.startswith("partial write: unable to parse line 2: ")
    with livefit.connect(address) as client:
        assert client.fleet(f"{name}.f").table().n.tolist() == [2] * 120
        client.stream(f"{name}.taken")
        assert "line 1: keys" in write(shared.url, f"{name} taken=1\n{name} f=1", 400)
        assert client.get(f"{name}.f/").fit().n == 1


@pytest.mark.parametrize("size", [3, 5000])
def test_lines_that_come_again_count_once_however_they_are_cut(server, size):
    times, y = T + np.arange(4 * size), np.arange(4 * size) ** 2
    lines = [f"m,b=2,a=1 f={v},g=1 {t}" for t, v in zip(times, y, strict=True)]
    write(server.url, "\n".join(lines[size : 2 * size]))
    write(server.url, "\n".join(lines[size : 3 * size] * 2))
    server.crash()
    write(server.url, "\n".join(lines[2 * size :]).replace("b=2,a=1", "a=1,b=2"))
    write(server.url, "\n".join(lines))  # The oldest are new.
    write(server.url, "\n".join(lines[:size]))
    server.crash()
    with livefit.connect(server.address) as client:
        assert_exact(client.get("m.f/a=1,b=2").fit(), times, y)


@pytest.mark.parametrize("emptied", ["m.f", "m.f/a=1"])
def test_lines_count_anew_after_their_stream_was_emptied(server, emptied):
    def import_all():
        for start in (0, 3, 3, 6):
            write(
                server.url,
                "\n".join(f"m,a={a} f={i} {T + i}" for a in "12" for i in range(start, start + 3)),
            )

    with livefit.connect(server.address) as client:
        for empty in (client.delete, lambda name: client.get(name).reset(), None):
            import_all()
            server.crash()
            import_all()
            assert client.counts() == {"m.f/a=1": 9, "m.f/a=2": 9}
            if empty:
                empty(emptied)


def test_a_fleet_that_is_never_idle_holds_up_no_line(shared, address, name):
    done, times = threading.Event(), (T + np.arange(20_000)).astype("datetime64[s]")

    def load():
        with livefit.connect(address) as client:
            for _ in range(2000):
                if not done.is_set():
                    client.fleet(f"{name}.f").extend(np.arange(20_000) % 9, times, np.zeros(20_000))
            return done.is_set()

    with ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(load) for _ in range(2)]
        for i in range(5):
            time.sleep(0.05)
            write(shared.url, f"{name} f=1 {T + i}")
        done.set()
        assert all(each.result() for each in loads)


def test_the_statuses_by_which_clients_retry(server):
    write(server.url, f"m f=1 {T}")
    write(server.url, gzip.compress(b"#" * 40 * 2**20), 413, Content_Encoding="gzip")
    write(server.url, "m " + "f=1," * 2**21 + "f=1", 413)
    server.limit_files(0)
    for text in (f"m f=2 {T + 1}", f"new f=2 {T}"):
        write(server.url, text, 503)
    with fetch(f"{server.url}/healthz") as response:
        assert response.status == 503
    server.limit_files()
    time.sleep(0.3)
    write(server.url, f"m f=2 {T + 1}")
    with fetch(f"{server.url}/healthz") as response, livefit.connect(server.address) as client:
        assert (response.status, client.counts()) == (200, {"m.f/": 2})


def test_too_many_series_meet_a_limit_that_spares_the_known_ones(tmp_path):
    def lines(start, stop, at):
        return "\n".join(f"m{i % 2},id={i} f=1 {at}" for i in range(start, stop))

    with Server(tmp_path, "--max-series=10") as server, livefit.connect(server.address) as client:
        client.fleet("not from an agent").extend(range(99), range(99), range(99))
        write(server.url, lines(0, 8, T))
        assert "--max-series" in write(server.url, lines(0, 30, T + 1), 400)
        server.crash()
        assert "dropped=20" in write(server.url, lines(0, 30, T + 2), 400)
        assert sorted(client.counts("m").values()) == [2] * 2 + [3] * 8
        client.delete("m0.f/id=0")
        write(server.url, lines(40, 41, T))


def test_a_token_for_a_prefix_writes_only_there_and_learns_nothing_else():
    tokens = {"LIVEFIT_TOKENS": f"{TOKEN} write m.f/a=1;{TOKEN}-2 admin"}
    with running_server("--max-series=3", env=tokens) as (_, address, url):
        own = {"Authorization": f"Token {TOKEN}"}
        write(url, f"m,a=1 f=1 {T}", 403, **own)
        write(url, f"m,a=2 f=1 {T}\nother f=1 {T}", Authorization=f"Token {TOKEN}-2")
        answers = {
            write(url, f"m,a=1 f=1 {T + i}\n{foreign} f=1", 403, **own)
            for i, foreign in enumerate(["m,a=2", "m,a=3", "other", "absent"])
        }
        with livefit.connect(address, token=f"{TOKEN}-2") as client:
            assert (len(answers), client.counts()) == (
                1,
                {"m.f/a=1": 4, "m.f/a=2": 1, "other.f/": 1},
            )


def test_an_absurd_value_is_counted_as_skipped(shared, address, name):
    for i, y in enumerate([1, 1e200, 3]):
        write(shared.url, f"{name} f={y} {T + i}")
    with livefit.connect(address) as client:
        fit = client.get(f"{name}.f/").fit()
    assert (fit.slope, fit.skipped, math.isnan(fit.mse)) == (close(1), {"absurd": 1}, True)
