"""The JSON that sensors really send."""

import contextlib
import json

import numpy as np
import pytest

import livefit
from livefit.engine.rules import Rules
from livefit.mqtt.payloads import Fields
from livefit.web import sensors
from tests.exact import close
from tests.web.test_http import call

T, ISO = 1.7e9, "2023-11-14T23:13:20+01:00"


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (21.5, {"": (1, 21.5, None)}),
        ({"y": 21.5}, {"": (1, 21.5, None)}),
        ({"value": 3, "unit": "C", "ts": T * 1000}, {"": (1, 3, T)}),
        ({"x": 1, "y": 2, "at": ISO, "weight": 2}, {"": (1, 2, T)}),
        ({"x": [1, 2], "y": 3}, {"": (1, 3, None)}),
        ({"x": [[1, 2], [3, 5]], "y": [7, 9], "time": ISO}, {"": (2, 8, T)}),
        ({"x": ["2023-11-14", ISO], "y": [1, 3]}, {"": (2, 2, T)}),
        ({"keys": ["a", 7], "y": [1, 3], "at": [ISO, T]}, {"/7": (1, 3, T), "/a": (1, 1, T)}),
        (
            {"temperature": 21.5, "humidity": 40},
            {"/humidity": (1, 40, None), "/temperature": (1, 21.5, None)},
        ),
        (
            {"on": True, "a": {"b": 2, "c": None}, "id": "x", "timestamp": ISO},
            {"/a.b": (1, 2, T), "/on": (1, 1, T)},
        ),
        ({"x": 1, "y": 2, "z": 3}, {"/x": (1, 1, None), "/y": (1, 2, None), "/z": (1, 3, None)}),
        ({"y": [21.5], "x": None, "keys": None, "weight": None, "at": None}, {"": (1, 21.5, None)}),
        ({"x": 3, "y": 4, "sensor": "a"}, {"": (1, 4, None)}),
        ({"t": 23, "ts": 12}, {"/t": (1, 23, None)}),
        ({"t": 23, "at": 12}, {"/t": (1, 23, 12)}),
        ([{"t": 1, "ts": T - 1}, {"t": None, "ts": T}, {"t": 3, "ts": T}], {"/t": (2, 2, T)}),
        ({"weight": 70}, {"/weight": (1, 70, None)}),
        ([{"t": 1, "ts": T - 1}, {"t": 3, "h": 5, "ts": T}], {"/h": (1, 5, T), "/t": (2, 2, T)}),
    ],
    ids=str,
)
def test_what_a_body_feeds_and_a_retry_does_not(shared, address, name, payload, expected):
    url, rows = f"{shared.url}/v1/streams/{name}/rows", sum(n for n, *_ in expected.values())
    assert call(url, "POST", payload, Idempotency_Key="k")["receipt"]["used"] == str(rows)
    assert call(url, "POST", payload, Idempotency_Key="k")["receipt"]["duplicates"] == str(rows)
    with livefit.connect(address) as client:
        fits = {each.removeprefix(name): client.get(each).fit() for each in client.streams(name)}
    found = {k: (f.n, close(f.mean_y), None if f.age < 60 else f.last_at) for k, f in fits.items()}
    assert found == expected


@pytest.mark.parametrize(
    "body",
    [
        *(b"warm", b'"21"', b"[1, 2]", b"[]", b'{"state": "on"}', b'{"y": [1, 2]}', b'{"x": [1]}'),
        *(
            b'{"x": [1], "y": [2], "wieght": [1]}',
            b'{"y": "warm"}',
            b'{"y": {"a": 1}}',
            b'{"y": 1, "keys": [1.5]}',
        ),
        *(b'{"x": [[1], [2, 3]], "y": [1, 2]}', b'{"y": 1, "at": "yesterday"}'),
    ],
)
def test_an_error_gives_an_example(shared, address, name, body):
    message = call(f"{shared.url}/v1/streams/{name}/rows", "POST", body, status=400)["message"]
    assert '{"' in message or "2027-03-01T12:00" in message
    with livefit.connect(address) as client:
        assert not client.streams(name)


def test_any_json_is_read_or_refused():
    random = np.random.default_rng(1)
    names = [
        "x",
        "y",
        "at",
        "ts",
        "weight",
        "keys",
        "value",
        "labels",
        "predictors",
        "a",
        "names",
        "key_index",
    ]
    leaves = [1, 2.5, True, None, "a", ISO, 10**400, -1, [], {}]

    def anything(depth):
        kind, size = random.integers(3) * bool(depth), random.integers(4)
        if kind == 0:
            return leaves[random.integers(len(leaves))]
        items = [anything(depth - 1) for _ in range(size)]
        return (
            items
            if kind == 1
            else dict(zip(random.choice(names, size).tolist(), items, strict=True))
        )

    read = 0
    for _ in range(20_000):
        text = json.dumps(anything(3))
        with contextlib.suppress(ValueError):
            read += len(sensors.rows_by_stream("s", json.loads(text), Rules()))
        with contextlib.suppress(ValueError):
            read += len(Fields().read(text.encode(), T))
    assert read > 1000
