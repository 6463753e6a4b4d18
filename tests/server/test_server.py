"""The server as other languages and operators meet it."""

import json
import math
import signal
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import livefit
from livefit.cli.demo import running_server
from livefit.v1 import livefit_pb2 as pb
from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from livefit.wire.estimate import estimate_from
from tests import reference
from tests.commands import channel_to, livefit_command, stub_of
from tests.exact import close, exact_fit

INVALID = grpc.StatusCode.INVALID_ARGUMENT


@pytest.fixture
def stub(address, name):
    with channel_to(address) as channel:
        stub = RegressionServiceStub(channel)
        stub.CreateStream(pb.CreateStreamRequest(stream=name))
        yield stub


def add(stub, name, **rows):
    return stub.AddRows(pb.AddRowsRequest(stream=name, rows=pb.Rows(**rows))).receipt


@pytest.mark.parametrize("path", reference.cases("trees*.json"))
def test_plain_figures_match_r(stub, name, path):
    case, x, y, weight = reference.load(path)
    expected = case["expected"]
    assert add(stub, name, x=x.ravel(), y=y, weight=weight, predictors=len(case["x"])).used == 31

    fit = stub.GetFit(pb.GetFitRequest(stream=name)).fit
    assert fit.status == pb.STATUS_OK
    assert fit.HasField("slope") == (len(case["x"]) == 1)
    for figure in set(expected) & set(pb.Fit.DESCRIPTOR.fields_by_name):
        assert getattr(fit, figure) == close(expected[figure]), figure
    for j, c in enumerate(fit.coefficients):
        wanted = [expected[key][j] for key in ("coef", "stderr", "t", "p")] + expected["confint95"][
            j
        ]
        assert [c.estimate, c.stderr, c.t, c.p, c.lower, c.upper] == close(wanted)
    assert fit.anova[-2].sum_sq == close(expected["sse"])

    xs = [value for point in expected["predict"] for value in point["x"]]
    for interval, key in enumerate(["ci95", "ci95", "pi95", "band95"]):
        answer = stub.Predict(pb.PredictRequest(stream=name, x=xs, interval=interval))
        for got, point in zip(answer.predictions, expected["predict"], strict=True):
            assert [got.value, got.lower, got.upper] == close([point["fit"], *point[key]])


def test_figures_that_do_not_exist_are_absent(stub, name):
    assert add(stub, name, x=[1, 2, 3], y=[2, 4, math.nan]) == pb.Receipt(used=2, skipped=1)
    fit = stub.GetFit(pb.GetFitRequest(stream=name)).fit
    assert (fit.status, fit.slope, fit.skipped) == (pb.STATUS_TOO_FEW_POINTS, 2, {"missing": 1})
    assert not fit.HasField("mse")
    assert not fit.coefficients[1].HasField("stderr")
    prediction = stub.Predict(pb.PredictRequest(stream=name, x=[3])).predictions[0]
    assert prediction == pb.Prediction(value=6, extrapolated=True)


@pytest.mark.parametrize(
    ("method", "fields", "message"),
    [
        ("AddRows", {"rows": {"x": [1, 2], "y": [1]}}, "x and y"),
        ("AddRows", {"rows": {"x": [1, 2, 3], "y": [1], "predictors": 2}}, "x must hold 2"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "weight": [-1]}}, "weight"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "at": [1, 2]}}, "x and at"),
        ("AddRows", {"rows": {"x": [1] * 65, "y": [1], "predictors": 65}}, "1 to 64"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "labels": {"time_column": 1}}}, "time_column"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "labels": {"x_names": ["a", "a"]}}}, "x_names"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "labels": {"y_name": "y" * 1001}}}, "y_name"),
        ("CreateStream", {"options": {"degree": 0}}, "degree"),
        ("CreateStream", {"options": {"x_names": [""]}}, "x_names"),
        ("CreateStream", {"options": {"y_transform": 99}}, "y_transform"),
        ("GetFit", {"level": 95}, "level"),
        ("GetFit", {"inference": 9}, "inference"),
        ("GetFit", {"without": {}}, "one point"),
        ("GetEstimate", {"known_version": 1, "wait": -1}, "wait"),
        ("Predict", {"x": [1], "interval": 9}, "interval"),
        ("Predict", {"x": [1] * 10_001}, "at most 10,000"),
        ("MergeSummary", {"summary": b"nonsense"}, "not a livefit summary"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "keys": {"names": ["a"]}}}, "only for one"),
        ("AddRows", {"rows": {"x": [1], "y": [1], "key_index": [0]}}, "key_index"),
        ("CreateStream", {"options": {"window": {"points": 2.5}}}, "window"),
        ("CreateStream", {"options": {"window": {"seconds": math.nan}}}, "window"),
        ("CreateStream", {"options": {"half_life": {}}}, "half_life"),
        ("CreateStream", {"options": {"max_lead": -1}}, "max_lead"),
    ],
)
def test_bad_requests_are_refused_and_change_nothing(stub, name, method, fields, message):
    export = pb.ExportSummaryRequest(stream=name)
    before = stub.ExportSummary(export)
    request = getattr(pb, f"{method}Request")(stream=name, **fields)
    with pytest.raises(grpc.RpcError) as caught:
        getattr(stub, method)(iter([request]) if method == "MergeSummary" else request)
    assert caught.value.code() == INVALID
    assert message in caught.value.details()
    assert stub.ExportSummary(export) == before


def test_each_streamed_batch_is_answered_in_order(stub, name):
    good, bad = pb.Rows(x=[1, 2], y=[1, 2]), pb.Rows(x=[1], y=[])
    batches = [(name, good), (name, bad), ("?" * 30_000, good), (name, good)]
    answers = stub.StreamRows(pb.StreamRowsRequest(stream=s, rows=rows) for s, rows in batches)
    assert [(a.receipt.used, a.refusal.code) for a in answers] == [(2, 0), (0, 3), (0, 5), (2, 0)]


def test_pages(stub, name):
    for suffix in "cab":
        stub.CreateStream(pb.CreateStreamRequest(stream=name + suffix))
    add(stub, name + "b", x=[1], y=[1])
    first = stub.ListStreams(pb.ListStreamsRequest(prefix=name, page_size=2))
    request = pb.ListStreamsRequest(prefix=name, page_size=2, page_token=first.next_page_token)
    last = stub.ListStreams(request)
    listed = [(s.name.removeprefix(name), s.n) for s in [*first.streams, *last.streams]]
    assert (listed, last.next_page_token) == ([("", 0), ("a", 0), ("b", 1), ("c", 0)], "")


def test_a_watch_gives_the_current_fit_then_the_latest(stub, name):
    watch = stub.WatchFit(pb.WatchFitRequest(stream=name, interval=1), timeout=30)
    assert next(watch).fit.n == 0
    for _ in range(5):
        add(stub, name, x=[1], y=[1])
    assert next(watch).fit.n == 5
    stub.DeleteStream(pb.DeleteStreamRequest(stream=name))
    with pytest.raises(grpc.RpcError) as caught:
        next(watch)
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND


def test_a_watcher_that_never_reads_holds_up_no_writer(stub, address, name):
    # Large fits and a small window, so that the watcher's transport soon fills.
    wide = {"x": range(64), "y": [1], "predictors": 64}
    with grpc.insecure_channel(address, [("grpc.http2.bdp_probe", 0)]) as channel:
        watch = RegressionServiceStub(channel).WatchFit(pb.WatchFitRequest(stream=name, interval=0))
        assert sum(add(stub, name, **wide).used for _ in range(500)) == 500
        seen = 0
        while next(watch).fit.n < 500:
            seen += 1
    assert seen < 250


def test_inference_and_model_checks_as_plain_figures(stub, name):
    case, x, y, _ = reference.load(reference.REFERENCE / "trees_girth.json")
    expected, local = case["expected"], livefit.Regression()
    add(stub, name, x=x, y=y)
    local.extend(x, y)
    for code, mode in ((pb.INFERENCE_ROBUST, "robust"), (pb.INFERENCE_ANYTIME, "anytime")):
        fit, wanted = (
            stub.GetFit(pb.GetFitRequest(stream=name, inference=code)).fit,
            local.fit(mode),
        )
        assert [fit.coefficients[1].upper, fit.df] == close([wanted.confint()[1, 1], wanted.df])
        watched = next(stub.WatchFit(pb.WatchFitRequest(stream=name, inference=code))).fit
        assert watched.coefficients == fit.coefficients
        answer = stub.Predict(pb.PredictRequest(stream=name, x=[9], inference=code))
        assert answer.predictions[0].upper == close(wanted.predict(9).upper)
    request = pb.GetFitRequest(stream=name, without=pb.Rows(x=x[-1:], y=y[-1:]))
    assert stub.GetFit(request).fit.slope == close(exact_fit(x[:-1], y[:-1]).coef[1])

    checks = stub.GetDiagnostics(pb.GetDiagnosticsRequest(stream=name, points=True)).diagnostics
    assert [checks.reset.p, checks.durbin_watson] == close(
        [expected["reset"]["p"], expected["durbin_watson"]]
    )
    assert [point.cooks for point in checks.points] == close(expected["cooks"])
    assert (checks.exact, checks.influential[0].row) == (True, 30)
    assert (checks.boxcox.transform, checks.verdicts[0].holds) == (pb.TRANSFORM_CBRT, False)
    stub.ResetStream(pb.ResetStreamRequest(stream=name))
    empty = stub.GetDiagnostics(pb.GetDiagnosticsRequest(stream=name)).diagnostics
    assert not any(verdict.HasField("holds") for verdict in empty.verdicts)


def test_forecasts_and_solutions_as_plain_figures(stub, name):
    x = list(range(20))
    add(stub, name, x=x, y=[v * v + v % 3 for v in x])
    local = livefit.Regression.from_bytes(
        stub.ExportSummary(pb.ExportSummaryRequest(stream=name)).summary
    ).fit()
    got, wanted = stub.TimeTo(pb.TimeToRequest(stream=name, goal={"y": 900})), local.time_to(900)
    assert (got.status, got.text) == (pb.FORECAST_STATUS_APPROACHING, str(wanted))
    assert (got.reaches_upper, "curved" in got.curvature) == (close(wanted.upper), True)
    found, missing = stub.Solve(pb.SolveRequest(stream=name, y=[99, math.nan])).solutions
    assert (found.value, found.lower, found.upper) == close(local.solve(99)[:3])
    assert missing == pb.Solution(status=pb.SOLUTION_STATUS_NO_READING)


def test_a_fleet_as_plain_messages(stub, name):
    fleet = name + "s"
    stub.CreateFleet(pb.CreateFleetRequest(fleet=fleet))
    add(stub, fleet, x=[1, 1], y=[0, 0], keys={"names": ["", "b"]})
    add(stub, fleet, x=[2, 2], y=[5, 3], keys={"names": ["unused", "", "b"]}, key_index=[2, 1])
    add(stub, f"{fleet}/b", x=[3], y=[10])
    for rows in ({}, {"keys": {"names": ["a"]}, "key_index": [2**31]}):
        with pytest.raises(grpc.RpcError, match="keys"):
            add(stub, fleet, x=[1], y=[1], **rows)
    request, slopes = pb.GetFleetTableRequest(fleet=fleet, page_size=1), {}
    for last in (False, True):
        page = stub.GetFleetTable(request)
        slopes[page.keys[0]] = next(c.values[0] for c in page.columns if c.name == "slope")
        request.page_token = page.next_page_token
        assert bool(page.next_page_token) != last
    assert slopes == close({"": 3, "b": 5})


def test_health(address):
    with channel_to(address) as channel:
        for service in ("", "livefit.v1.RegressionService"):
            request = health_pb2.HealthCheckRequest(service=service)
            answer = health_pb2_grpc.HealthStub(channel).Check(request)
            assert answer.status == answer.SERVING


def test_grpcurl_alone_can_send_points_and_read_an_interval(address, name):
    reference.require_program("grpcurl")

    def call(method, **fields):
        body = json.dumps({"stream": name, **fields})
        target = f"livefit.v1.RegressionService/{method}"
        command = ["grpcurl", "-plaintext", "-d", body, address, target]
        return json.loads(subprocess.check_output(command, timeout=30))

    case, x, y, _ = reference.load(reference.REFERENCE / "trees_girth.json")
    point = case["expected"]["predict"][0]
    call("CreateStream")
    call("AddRows", rows={"x": list(x), "y": list(y)})
    [got] = call("Predict", x=point["x"], interval="INTERVAL_PREDICTION")["predictions"]
    assert [got["lower"], got["upper"]] == close(point["pi95"])


def test_a_taken_port_is_a_clear_failure(address):
    done = livefit_command("serve", "--memory", "--listen", address)
    assert done.returncode == 1
    reason = "Address already in use. Choose another with --listen."
    assert done.stderr == f"Error: cannot listen on {address}: {reason}\n"


@pytest.mark.parametrize(("listen", "message"), [("127.0.0.1:port", "must look like")])
def test_bad_addresses(listen, message):
    done = livefit_command("serve", "--memory", "--listen", listen)
    assert done.returncode == 2
    assert message in done.stderr


def test_stopping_is_quiet_with_only_an_idle_writer(capfd):
    with running_server() as (process, address, _), livefit.connect(address) as client:
        client.stream("s").add(1, 2)
        client.flush()
        process.terminate()
        assert process.wait(10) == 0
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_stops_the_server_cleanly(number, capfd):
    with running_server() as (process, address, _), livefit.connect(address) as client:
        stream = client.stream("s")
        stream.add(1, 2)
        stream.flush()
        with channel_to(address) as channel:
            watch = RegressionServiceStub(channel).WatchFit(pb.WatchFitRequest(stream="s"))
            next(watch)
            process.send_signal(number)
            assert process.wait(10) == 0
            assert watch.code() == grpc.StatusCode.UNAVAILABLE
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_the_demo_ends_on_the_figures_of_r():
    done = livefit_command("demo", "--pause", "0", "--seconds", "0.5")
    assert (done.returncode, done.stderr) == (0, "")
    assert "31  5.07 ± 0.51" in done.stdout
    assert "Residual standard error: 4.252 on 29 degrees of freedom" in done.stdout


def test_an_estimate_is_read_by_its_layout(address, name):
    with livefit.connect(address) as client, stub_of(address) as stub:
        client.stream(name).extend([1, 2, 3], [2, 4, 7])
        client.flush()
        response = stub.GetEstimate(pb.GetEstimateRequest(stream=name))
    assert len(response.estimate) == 15 + 5 + 4 + 2  # Clients may count on what the proto lists.
    response.estimate.insert(0, 99)
    with pytest.raises(livefit.ServerError, match="upgrade"):
        estimate_from(response, "classical")
    response.layout = f"later:1 {response.layout}"
    assert livefit.Fit(*estimate_from(response, "classical")).slope == pytest.approx(2.5)
