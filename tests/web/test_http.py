"""JSON over HTTP, and /metrics."""

import json
import math
import re
import ssl
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import livefit
from livefit.cli.demo import running_server
from tests import reference
from tests.certificates import write_certificates
from tests.commands import livefit_command
from tests.core.test_trends import sensor
from tests.exact import close, exact_fit

DEPLOY = Path(__file__).parents[2] / "deploy"


def fetch(url, verb="GET", body=None, context=None, **headers):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"} | {
        k.replace("_", "-"): v for k, v in headers.items()
    }
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        return opener.open(urllib.request.Request(url, data, headers, method=verb), timeout=60)
    except urllib.error.HTTPError as error:
        return error


def call(url, *arguments, status=200, **headers):
    with fetch(url, *arguments, **headers) as response:
        answer = json.load(response)
    assert response.status == status, answer
    return answer


@pytest.fixture
def stream(shared, name):
    return f"{shared.url}/v1/streams/{name}"


def test_points_in_and_the_figures_of_r_out(stream):
    case, x, y, _ = reference.load(reference.REFERENCE / "trees_girth.json")
    expected, point = case["expected"], case["expected"]["predict"][0]
    receipt = call(f"{stream}/rows", "POST", {"x": [*x, 1, "NaN"], "y": [*y, None, 1]})["receipt"]
    assert receipt == {"used": "31", "skipped": "2", "duplicates": "0"}
    assert "x is needed" in call(f"{stream}/rows", "POST", {"y": [9]}, status=400)["message"]
    fit = call(f"{stream}/fit")["fit"]
    assert (fit["status"], fit["adjR2"]) == ("STATUS_OK", close(expected["adj_r2"]))
    for interval in ("prediction", "INTERVAL_PREDICTION"):
        [got] = call(f"{stream}/predict?x={point['x'][0]}&interval={interval}")["predictions"]
        assert [got["lower"], got["upper"]] == close(point["pi95"])
    assert call(f"{stream}/solve?y={point['fit']}")["solutions"][0]["value"] == close(point["x"][0])
    assert "curved" in call(f"{stream}/time-to?goal.y=99&goal.direction=up")["curvature"]
    assert len(call(f"{stream}/diagnostics?points=true")["diagnostics"]["points"]) == 31


def test_options_fleets_lists_and_deletes(shared, stream, name):
    call(f"{shared.url}/v1/fleets/{name}", "PUT", {"yTransform": "TRANSFORM_LOG"})
    rows = {
        "x": [0, 0, 1],
        "y": [1, 1, math.e],
        "keys": {"names": ["a/b c", "d"]},
        "keyIndex": [0, 1, 0],
    }
    call(f"{stream}/rows", "POST", rows)
    assert call(f"{stream}/a/b%20c/fit")["fit"]["slope"] == close(1)
    assert call(f"{shared.url}/v1/fleets/{name}/table")["keys"] == ["a/b c", "d"]
    call(f"{stream}/d", "DELETE")
    listed = [{"name": f"{name}/a/b c", "n": "2"}]
    assert call(f"{shared.url}/v1/streams?prefix={name}")["streams"] == listed
    assert call(f"{shared.url}/v1/ListStreams", "POST", {"prefix": name})["streams"] == listed


@pytest.mark.slow
def test_a_sensor_without_a_clock_and_its_retries_survive_a_kill(server):
    for used in ("1", "0"):
        answer = call(f"{server.url}/v1/streams/s/rows", "POST", {"y": [21.5]}, Idempotency_Key="7")
        fit = call(f"{server.url}/v1/streams/s/fit")["fit"]
        assert (answer["receipt"]["used"], fit["n"], 0 <= fit["age"] < 60) == (used, "1", True)
        assert fit["meanX"] == [fit["lastAt"]]
        server.crash()
    call(f"{server.url}/v1/streams/s", "DELETE")
    call(f"{server.url}/v1/streams/s/rows", "POST", {"y": [21.5]}, Idempotency_Key="7")
    assert call(f"{server.url}/v1/streams")["streams"] == []


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("rows", b"{", 400, "not JSON"),
        ("rows", [1], 400, "JSON object"),
        ("rows", {"x": [1], "y": ["warm"]}, 400, 'y must hold numbers, got "warm"'),
        ("rows", {"x": [1], "y": [[1]]}, 400, "y must hold numbers"),
        ("rows", {"x": [10**400], "y": [1]}, 400, "too large"),
        ("rows", {"x": {}, "y": 2}, 400, "numbers in x"),
        ("rows", {"x": [1, 2], "y": [1]}, 400, "x and y"),
        ("rows", {"x": [1], "y": [1], "z": 1}, 400, "'z' is not understood"),
        ("rows", {"x": [1], "y": [1], "keys": {"names": [1]}}, 400, ""),
        (
            "rows",
            {"x": [1, 2], "y": [1], "predictors": 2, "labels": {"xNames": ["a"]}},
            400,
            "x_names",
        ),
        ("rows", {"x": [1] * 65, "y": [1], "predictors": 65}, 400, "1 to 64"),
        (
            "rows",
            {"x": [1], "y": [1], "keys": {"names": ["a"]}, "labels": {"timeColumn": 1}},
            400,
            "time_column",
        ),
        ("rows", b" " * (2**22 + 1), 413, "--max-message"),
        ("fit", None, 404, "no stream"),
        ("watch", None, 404, "no stream"),
        ("fit?level=high", None, 400, "level"),
        ("fit?colour=red", None, 400, "colour"),
    ],
    ids=range(17),
)
def test_mistakes_are_named_and_create_nothing(stream, path, body, status, message):
    answer = call(f"{stream}/{path}", "POST" if body else "GET", body, status=status)
    assert message in answer["message"]
    call(f"{stream}/model", status=404)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "example.com:7412"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Content_Type": "text/plain"}, 415),
    ],
)
def test_another_origins_page_can_neither_write_nor_read(shared, stream, headers, status):
    call(f"{stream}/rows", "POST", {"y": [1]}, status=status, **headers)
    call(f"{stream}/model", status=404, Origin=shared.url)
    for path in ("v1/streams", "metrics", "page/streams") if status == 403 else ():
        call(f"{shared.url}/{path}", status=403, **headers)


def test_server_sent_events(stream):
    call(stream, "PUT")
    with fetch(f"{stream}/watch?interval=0") as events:
        lines = (line.decode() for line in events if line.strip())
        assert json.loads(next(lines).removeprefix("data:"))["fit"]["n"] == "0"
        call(f"{stream}/rows", "POST", {"x": [1], "y": [2]})
        assert json.loads(next(lines).removeprefix("data:"))["fit"]["n"] == "1"
        call(stream, "DELETE")
        assert (next(lines), '"code": 5' in next(lines)) == ("event: end\n", True)


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_the_same_tls_and_tokens(tmp_path):
    files, tokens = write_certificates(tmp_path), "a" * 16 + " write;" + "b" * 16 + " read b"
    flags = ["--tls-cert", files / "server", "--tls-key", files / "server-key", "--metrics=*"]
    context = ssl.create_default_context(cafile=files / "ca")
    writer, reader = ({"context": context, "Authorization": f"Bearer {c * 16}"} for c in "ab")
    with running_server(*flags, env={"LIVEFIT_TOKENS": tokens}) as (_, _, url):
        for name in "ab":
            call(f"{url}/v1/streams/{name}/rows", "POST", {"y": [1]}, **writer)
        for path in (
            "v1/streams",
            "metrics",
            "page/streams",
            "page/view?stream=a",
            "v1/streams/a/watch",
        ):
            call(f"{url}/{path}", status=401, context=context)
        for path in ("page/view?stream=a", "v1/streams/a/fit"):
            call(f"{url}/{path}", status=403, **reader)
        call(f"{url}/v1/streams/b/rows", "POST", {"y": [1]}, status=403, **reader)
        assert [each["name"] for each in call(f"{url}/page/streams", **reader)["streams"]] == ["b"]
        with fetch(f"{url}/metrics", **reader) as response:
            assert {key[1:] for key in samples(response.read().decode())} == {("b",)}


def test_an_open_http_address_needs_tls_and_tokens_too():
    done = livefit_command("serve", "--memory", "--http=0.0.0.0:99999")
    assert "must look like" in done.stderr
    with running_server() as running:  # Its port is taken, so that nothing can open.
        done = livefit_command("serve", "--memory", f"--http=0.0.0.0:{running.url.split(':')[2]}")
    assert (done.returncode, "--insecure" in done.stderr) == (2, True)


def test_a_limit_needs_no_selection_and_forecasts_allow_for_wander(shared, name):
    t, y = sensor("ec2_cpu_utilization_ac20cd")
    with livefit.connect(shared.address) as client:
        (stream := client.stream(name, ceiling=95)).extend(t, y)
        client.stream(f"{name}-half", ceiling=95).extend(t[:2000], y[:2000])
        fit = stream.fit()
    with fetch(f"{shared.url}/metrics") as response:
        found, url = samples(response.read().decode()), f"{shared.url}/v1/streams/{name}"
    figures = (
        "last_y",
        "threshold",
        "time_to_threshold_seconds",
        "time_to_threshold_lower_seconds",
    )
    assert [found[f"livefit_stream_{each}", name] for each in figures] == [y[-1], 95, 0, 0]
    assert found["livefit_stream_slope_lower", name] == close(fit.trend().lower)
    assert found["livefit_stream_time_to_threshold_seconds", f"{name}-half"] == math.inf
    assert call(f"{url}/fit")["fit"]["trend"] == close(fit.trend()._asdict())
    assert call(f"{url}/time-to")["status"] == "FORECAST_STATUS_REACHED"
    assert call(f"{url}/time-to?goal.wander=false")["remaining"] > 10 * 86_400
    assert call(f"{url}/forecast?x={fit.last_at}")["predictions"][0]["value"] == close(y[-1], 0.03)


def test_metrics():
    reference.require_program("promtool")
    odd, hours = 'odd"\\name', np.arange(48)
    times, noise = 1.7e9 + 3600 * (hours - 47), np.random.default_rng(0).normal(0, 0.1, 48)
    with running_server("--metrics=disks/*=95", "--metrics=odd*", "--metrics=*a") as running:
        with livefit.connect(running.address) as client:
            disks = client.fleet("disks", restart_after=3)
            for key, used in (("a", 40 + hours), ("b", 50 - hours / 9), ("c", 99 + 0 * hours)):
                disks.extend([key] * 48, times, used + noise, at=times)
            client.stream(odd).extend([[1, 2], [2, 1], [math.nan, 1]], [1, 2, 3])
            client.stream("unselected").add(1, 2)
            with pytest.raises(KeyError):
                client.get("absent")
        with fetch(f"{running.url}/metrics") as response:
            text = response.read().decode()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    found, exact = samples(text), exact_fit(times, 40 + hours + noise)

    def of(figure, stream="disks/a"):
        return found[f"livefit_stream_{figure}", stream]

    assert (of("slope"), of("r2"), of("rows")) == close((exact.coef[1], exact.r2, 48))
    assert of("slope_upper") - of("slope") == close(2.0129 * exact.stderr[1], 1e-4)
    assert (of("fitted"), of("time_to_threshold_seconds")) == close((87, 8 * 3600), 0.01)
    assert [of("time_to_threshold_seconds", f"disks/{k}") for k in "bc"] == [math.inf, 0]
    assert of("last_seen_timestamp_seconds", odd) == close(time.time(), 0, 60)
    assert "unselected" not in text
    assert (found["livefit_rows_total", "used"], found["livefit_rows_total", "skipped"]) == (147, 1)
    assert (
        found["livefit_refusals_total", "NOT_FOUND"]
        == found["livefit_call_seconds_count", "CreateFleet"]
        == 1
    )
    assert set(re.findall(r"livefit_\w+", (DEPLOY / "alerts.yml").read_text())) <= {
        key[0] for key in found
    }


def test_a_threshold_is_exported_whatever_the_missing_values_and_the_transform():
    now, left = time.time(), np.array([40.0, 30, 20, 10])
    cases = {"zero": {"missing": 0}, "one": {"missing": 1}, "log": {"y_transform": "log"}}
    with running_server("--metrics=*=0:down") as running:
        with livefit.connect(running.address) as client:
            for name, options in cases.items():
                client.stream(name, **options).extend(now - left, left)
        with fetch(f"{running.url}/metrics") as response:
            found = samples(response.read().decode())
    seconds = [found["livefit_stream_time_to_threshold_seconds", name] for name in cases]
    assert seconds == close([10, 10, math.inf], 1e-6)


def test_times_in_milliseconds(stream):
    hours = np.arange(4)
    at = (1_798_898_811_000 + 3_600_000 * hours).tolist()
    call(f"{stream}/rows", "POST", {"at": at, "y": (50 + 5 * hours).tolist()})
    assert call(f"{stream}/fit")["fit"]["lastAt"] == at[-1] / 1000
    assert call(f"{stream}/time-to?goal.y=95")["remaining"] == close(6 * 3600)


@pytest.mark.parametrize("kind", ["streams", "fleets"])
@pytest.mark.parametrize("options", [{}, {"robust": True, "sample": 1000}, {"robust": False}])
def test_a_models_options_can_be_sent_back(shared, name, kind, options):
    url = f"{shared.url}/v1/{kind}/{name}"
    call(url, "PUT", options)
    model = call(f"{shared.url}/v1/streams/{name}/model")["model"]
    assert options.items() <= model["options"].items()
    assert call(url, "PUT", model["options"])["model"] == model


def test_a_first_post_makes_a_member_only_if_it_is_taken(server):
    fleet = f"{server.url}/v1/streams/f"
    call(f"{fleet}/rows", "POST", {"x": [1], "y": [1], "keys": {"names": ["a"]}})
    call(f"{fleet}/b/rows", "POST", {"x": [1, 2], "y": [1], "predictors": 2}, status=400)
    call(f"{fleet}/c/rows", "POST", {"x": [1], "y": [1]})
    server.crash()
    assert call(f"{server.url}/v1/streams")["streams"] == [
        {"name": f"f/{k}", "n": "1"} for k in "ac"
    ]


def test_the_alerting_rules():
    reference.require_program("promtool")
    done = subprocess.run(
        ["promtool", "test", "rules", "alerts.test.yml"], cwd=DEPLOY, capture_output=True
    )
    assert done.returncode == 0, done.stderr
