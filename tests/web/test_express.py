"""A lone reading gets the same answer, whichever way it takes through the HTTP front."""

import contextlib
import gzip
import http.client
import json
import socket
import time
import zlib

import numpy as np
import pytest

from tests.web.test_http import call

BODY = b'{"x": [1], "y": [2]}'


def request(name, body=BODY, *headers, version="1.1"):
    lines = [f"POST /v1/streams/{name}/rows HTTP/{version}", *headers, "Host: localhost"]
    lines += ["Content-Type: application/json", f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode() + body


@contextlib.contextmanager
def link_to(shared):
    with socket.create_connection(("127.0.0.1", int(shared.url.rpartition(":")[2])), 20) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with link.makefile("rb") as file:

            def answer():
                status, headers = int(file.readline().split()[1]), http.client.parse_headers(file)
                body = file.read(int(headers["Content-Length"]))
                return (
                    status,
                    {k: v for k, v in headers.items() if k not in ("Date", "Server")},
                    body,
                )

            yield link, answer


def count(shared, name):
    return int(call(f"{shared.url}/v1/streams/{name}/fit")["fit"]["n"])


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (BODY, []),
        (b'{"y": [2]}', []),
        (b'{"x": [1], "y": [1e300]}', []),
        (b'{"x": [1, 2], "y": [2]}', []),
        (b'{"x": [1, 2], "y": [2], "predictors": 2}', []),
        (b'{"x": [1], "y": [2], "weight": [-1]}', []),
        (b'{"x": [1], "y": [2], "keys": {"names": ["a"]}}', []),
        (b'{"x": [1], "y": [2], "at": [1700000000000]}', ["Idempotency-Key: same"]),
        (b"{", []),
        (BODY, ["Origin: http://elsewhere.example"]),
        (BODY, ["Sec-Fetch-Site: cross-site"]),
    ],
)
def test_the_answers_are_those_of_the_general_way(shared, name, body, headers):
    answers = []
    for ways in ("gg", "ge", "eg", "ee"):
        answers.append([])
        for sent, way in zip([BODY, body, body], ways[0] + ways, strict=True):
            with link_to(shared) as (link, answer):
                detour = ["Content-Encoding: identity"] * (way == "g")
                link.sendall(request(name + ways, sent, *detour, *headers * (sent is body)))
                answers[-1].append(answer())
    assert answers == answers[:1] * 4


def test_a_foreign_host_is_refused(shared, name):
    with link_to(shared) as (link, answer):
        link.sendall(request(name).replace(b"localhost", b"elsewhere.example"))
        assert answer()[0] == 403


def test_requests_may_be_cut_and_joined_anywhere(shared, name):
    random, data = np.random.default_rng(1), request(name) * 3
    size = len(data) // 3
    cuts = [[size + i] for i in range(-2, 8)] + [
        random.integers(0, len(data), 3) for _ in range(40)
    ]
    for some in cuts:
        with link_to(shared) as (link, answer):
            for start, stop in zip([0, *sorted(some)], [*sorted(some), None], strict=True):
                link.sendall(data[start:stop])
                time.sleep(random.choice([0, 0.005]))
            assert [answer()[0] for _ in range(3)] == [200] * 3
    assert count(shared, name) == 3 * len(cuts)


def test_a_connection_goes_on_with_other_calls_or_closes_as_asked(shared, name):
    with link_to(shared) as (link, answer):
        get = f"GET /v1/streams/{name}/fit HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        for data in (request(name), request(name), get, request(name), get):
            link.sendall(data)
            last = answer()
        assert json.loads(last[2])["fit"]["n"] == "3"
    for data in (request(name, version="1.0"), request(name, BODY, "Connection: close")):
        with link_to(shared) as (link, answer):
            link.sendall(data)
            assert (answer()[0], link.recv(1)) == (200, b"")


def test_damaged_requests_harm_nobody(shared, name):
    random = np.random.default_rng(2)
    for _ in range(300):
        data = np.frombuffer(request(name), np.uint8).copy()
        start = random.choice([0, len(data) - 60])  # Never the name, which would make new streams.
        data[start + random.integers(0, 60 if start else 16)] = random.integers(256)
        with link_to(shared) as (link, _), contextlib.suppress(ConnectionError):
            link.sendall(data.tobytes())
            link.shutdown(socket.SHUT_WR)
            assert not link.recv(99).startswith(b"HTTP/1.1 5")
    call(f"{shared.url}/v1/streams/{name}/rows", "POST", BODY)


def test_packed_bodies(shared, name):
    url = f"{shared.url}/v1/streams/{name}/rows"
    call(url, "POST", gzip.compress(BODY), Content_Encoding="gzip")
    call(url, "POST", zlib.compress(BODY), Content_Encoding="deflate")
    call(url, "POST", gzip.compress(BODY)[:-3], Content_Encoding="gzip", status=400)
    call(url, "POST", BODY, Content_Encoding="gzip", status=400)
    call(url, "POST", gzip.compress(b" " * 10**7), Content_Encoding="gzip", status=413)
    call(url, "POST", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), Content_Encoding="gzip")
    assert count(shared, name) == 3
