"""The commands, as whole processes where that matters."""

import contextlib
import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner

import livefit
from livefit.cli import main
from tests import reference
from tests.commands import livefit_command
from tests.exact import assert_exact, close, exact_fit
from tests.formats import DATA

TREES = DATA / "trees.csv"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    done = run(*arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@contextlib.contextmanager
def started(*arguments, **streams):
    with subprocess.Popen([sys.executable, "-m", "livefit", *map(str, arguments)], **streams) as p:
        try:
            yield p
        finally:
            p.kill()


@pytest.mark.parametrize("path", reference.cases("*.json", "messy/*.json"))
def test_files_as_they_stand_give_the_figures_of_r(path):
    case = json.loads(path.read_text())
    flags = [
        flag
        for x in case["x"]
        for flag in ("-x", x, "--x-transform", case["transform"].get(x, "none"))
    ]
    flags += ["-y", case["y"], "--y-transform", case["transform"].get(case["y"], "none")]
    flags += ["--weight", case["weight"]] * bool(case["weight"]) + ["--no-intercept"] * (
        not case["intercept"]
    )
    fit = as_json("fit", path.parent / case["data"], *flags)
    assert fit["left_out"] == {}
    for figure in ("n", "coef", "stderr", "sigma", "r2", "f"):
        assert fit[figure] == close(case["expected"][figure]), figure


def test_questions_and_outputs(tmp_path):
    case = json.loads((DATA / "trees_girth.json").read_text())["expected"]
    point, command = case["predict"][0], ["fit", TREES, "-x", "girth", "-y", "volume"]
    command += ["--predict", point["x"][0], "--solve", point["fit"], "--time-to", 99]
    outputs = [
        f"--{kind}={tmp_path / name}"
        for kind, name in (("plot", "p.png"), ("trace", "t.csv"), ("save", "m"))
    ]
    fit = as_json(*command, *outputs, "--interval", "prediction")
    assert [fit["predict"][0][end] for end in ("lower", "upper")] == close(point["pi95"])
    assert (fit["solve"][0]["value"], fit["time_to"]["status"]) == (
        close(point["x"][0]),
        "approaching",
    )
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    last = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))[-1]
    assert (last["line"], float(last["slope"])) == ("32", close(case["coef"][1]))
    assert livefit.Regression.from_bytes((tmp_path / "m").read_bytes()).fit().coef == close(
        case["coef"]
    )
    printed = run(*command).stdout
    for part in ("R-squared: 0.9353", "WARN  linearity", "Distrust it", "Girth for Volume"):
        assert part in printed


def test_rows_that_the_options_skip_have_lines_too(tmp_path):
    (tmp_path / "f").write_text("x,y\n1,1\n2,-200\n3,4\n4,999\n5,-200\n6,0\n7,8\n")
    fit = as_json(
        "fit", tmp_path / "f", "--missing", "-200", "--y-range", "..100", "--y-transform=log"
    )
    assert fit["left_out"] == {
        "a --missing value": {"rows": 2, "lines": [3]},
        "out of range": {"rows": 1, "lines": [5]},
        "outside domain": {"rows": 1, "lines": [7]},
    }


def test_a_fleet_is_fitted_and_applied(tmp_path):
    rows = [
        f"{k},2026-01-{day:02},{slope * day + day % 2 / 8}"
        for day in range(1, 9)
        for k, slope in (("a", 1), ("b", 3))
    ]
    (tmp_path / "f").write_text("\n".join(["host,day,used", *rows]))
    command = ["fit", tmp_path / "f", "--by", "host", "--time-to", 20, "--save", tmp_path / "m"]
    members = as_json(*command, "--predict", "2026-01-10")["members"]
    assert [(m["key"], m["forecast"], round(m["predicted"])) for m in members] == [
        ("a", "approaching", 10),
        ("b", "reached", 30),
    ]
    assert "2026-01-08 00:00:00" in run(*command).stdout
    for within, keys in (("1d", ["b"]), ("2w", ["b", "a"])):
        assert [m["key"] for m in as_json(*command, "--within", within)["members"]] == keys
    (tmp_path / "g").write_text("host,day\nb,2026-01-05\nc,2026-01-05\n")
    done = run("apply", tmp_path / "m", tmp_path / "g", "--by", "host")
    known, unknown = csv.DictReader(io.StringIO(done.stdout))
    assert (round(float(known["used_predicted"])), unknown["used_note"]) == (15, "not in the model")


def test_apply_calibrates_reports_the_bias_and_keeps_text_as_text(tmp_path):
    x = np.arange(20.0)
    y = 100 + 10 * x + np.resize([1, -1, 0.5], 20)
    np.savetxt(tmp_path / "reference", np.c_[x, y], header="ppm volts")
    run("fit", tmp_path / "reference", "--save", tmp_path / "m")
    intercept, slope = exact_fit(x, y).coef
    (tmp_path / "new").write_text("note;Volts\n=cmd();150,5\n\x1b[2J;-5\n@x;\n")
    first, second, third = csv.DictReader(
        io.StringIO(run("apply", tmp_path / "m", tmp_path / "new").stdout), delimiter=";"
    )
    assert float(first["ppm_calibrated"].replace(",", ".")) == close((150.5 - intercept) / slope)
    assert [row["note"] for row in (first, second, third)] == ["'=cmd()", "\ufffd[2J", "'@x"]
    assert (second["Volts"], second["ppm_note"], third["ppm_note"]) == (
        "-5",
        "extrapolated",
        "no reading",
    )
    (tmp_path / "check").write_text(
        f"ppm,volts\n5,{intercept + slope * 5}\n5,{intercept + slope * 7}\n"
    )
    for flags, bias in (([], -slope), (["--solve"], 1)):
        report = run("apply", tmp_path / "m", tmp_path / "check", *flags).stderr
        assert (f"bias {bias:+.4g}" in report, "50.0% outside" in report) == (True, True)


def test_a_files_names_stay_text_on_the_terminal(tmp_path):
    (tmp_path / "f").write_text("k,\x1b[31mx,y\n\x1b]0;a\x07,1,2\nb,,3\nb,2,3\nb,3,5\n")
    for flags in (["--by=1"], ["-x2", "-y3", "--predict=1"], ["-xnope", "-y3"]):
        done = CliRunner().invoke(main, ["fit", str(tmp_path / "f"), *flags], color=True)
        assert ("\x1b" in done.output, "\\x1b" in done.output) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["fit", "absent.csv"], 2, "No such file"),
        (["fit", TREES], 2, "1 'Girth', 2 'Height', 3 'Volume'"),
        (["fit", TREES, "-x1", "-y3", "--level=95"], 2, "between 0 and 1"),
        (["fit", TREES, "-x1", "-y3", "--window=soon"], 2, "window must be"),
        (["fit", TREES, "-x1", "-y3", "--window=1h"], 2, "--at"),
        (["fit", TREES, "-x1", "-y3", "--predict=1,2"], 1, "a value for each of Girth"),
        (["fit", TREES, "-x1", "-y3", "--trace", TREES], 2, "is being read"),
        (["fit", TREES, "-x1", "-y3", "--save=absent/m"], 2, "no folder"),
        (["fit", TREES, "--encoding=rot13"], 2, "--encoding"),
        (["apply", TREES, TREES], 1, "not a livefit summary"),
        (["show", "absent"], 4, "no stream"),
        (["delete", "absent"], 4, "no stream"),
    ],
)
def test_mistakes(address, monkeypatch, arguments, code, message):
    monkeypatch.setenv("LIVEFIT_SERVER", address)
    done = run(*arguments)
    assert (done.exit_code, message in done.stderr) == (code, True)


@pytest.fixture
def command(address):
    return lambda *arguments, **more: livefit_command(*arguments, LIVEFIT_SERVER=address, **more)


@pytest.fixture
def reader(address):
    with livefit.connect(address) as client:
        yield client


@pytest.mark.parametrize("kind", ["stream", "member", "fleet"])
@pytest.mark.slow
def test_pushing_a_file_again(command, reader, name, tmp_path, kind):
    if kind == "member":
        reader.fleet(name)
    path, target = tmp_path / "log", f"{name}/a" if kind == "member" else name
    push = ["push", target, path, "-xx", "-yy", *["--by=k"] * (kind == "fleet")]
    path.write_text("k,x,y\na,1,2\na,2,NA\na,3,5\na,4,1")
    assert "half written" in command(*push).stderr
    path.write_text(path.read_text() + "0\na,5,11")
    assert "Sent 2 rows" in command(*push, "--complete").stderr
    path.write_text(path.read_text().replace("a,1,2", "a,1,3") + "\na,6,6\n")
    changed = command(*push)
    assert (changed.returncode, "have changed" in changed.stderr) == (1, True)
    fit = reader.get(name if kind == "stream" else f"{name}/a").fit()
    assert_exact(fit, [1, 3, 4, 5], [2, 5, 10, 11])


@pytest.mark.slow
def test_an_interrupted_push_resumes(command, reader, address, name, tmp_path):
    x = np.arange(600_000)
    (tmp_path / "f").write_text("".join(f"{i} {i % 7}\n" for i in x))
    fits = reader.stream(name).watch(0)
    with started("push", name, tmp_path / "f", "--server", address):
        assert next(fit for fit in fits if fit.n).n < len(x)
    assert command("push", name, tmp_path / "f").returncode == 0
    fit = reader.get(name).fit()
    assert (fit.n, fit.mean_x) == (len(x), close(x.mean()))


def test_a_pipe_that_never_ends(reader, address, name):
    fits = reader.stream(name).watch(0)
    next(fits)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with started("push", name, "-y", "level", "--server", address, **pipes) as push:
        push.stdin.write(b"Sensor 2 ready\r\n")
        time.sleep(0.8)
        for n, line in enumerate(
            [b"id,level\r\na,1.5\r\n", b"\xff\x00\r\na,2\r\n", b"a,2.5\r\na,3"], 1
        ):
            push.stdin.write(line)
            fit = next(fits)
            assert (fit.n, fit.age < 60) == (n, True)
        push.send_signal(signal.SIGINT)
        assert (push.wait(30), b"Traceback" in push.stderr.read()) == (130, False)
    assert (fit.mean_y, fit.x_names) == (close(2), ("time",))


def test_a_pipe_that_opens_with_a_banner(reader, address, name):
    with started(
        "push", name, "-y2", "--server", address, stdin=subprocess.PIPE, bufsize=0
    ) as push:
        push.stdin.write(b"Sensor v1.2 ready\nBaud 9600\n")
        time.sleep(1.5)
        push.stdin.write(b"2.5,21\n3.5,22\n4.5,23\n")
        push.stdin.close()
        assert push.wait(30) == 0
    assert (reader.get(name).fit().n, reader.get(name).fit().mean_y) == (3, close(22))


def test_dates_and_plain_numbers_do_not_mix(command, name):
    assert command("push", name, "-x1", "-y2", stdin="2024-01-15,1\n").returncode == 0
    assert "has been a time" in command("push", name, "-x1", "-y2", stdin="45310,5\n").stderr


def test_show_watch_streams_and_delete(command, address, name, monkeypatch):
    monkeypatch.setenv("LIVEFIT_SERVER", address)
    assert command("push", name, "-x1", "-y3", stdin=TREES.read_text()).returncode == 0
    assert "R-squared: 0.9353" in run("show", name).stdout
    assert as_json("streams", name) == [{"name": name, "n": 31}]
    with started("watch", name, stdout=subprocess.PIPE) as watch:
        assert json.loads(watch.stdout.readline())["n"] == 31
    terminal, its_end = pty.openpty()
    with started("watch", name, stdout=its_end), os.fdopen(terminal, "rb") as screen:
        assert screen.readline().startswith(b"\x1b[H")
    os.close(its_end)
    assert (run("delete", name).exit_code, run("streams", name).stdout) == (0, "")


def test_an_unreachable_server(server):
    server.stop()
    done = run("streams", "--server", server.address)
    assert (done.exit_code, "livefit serve" in done.stderr) == (3, True)


@pytest.mark.slow
def test_help_show_and_push_never_load_numba(command, name):
    for arguments in (["--help"], ["push", name, TREES, "-x1", "-y3"], ["show", name]):
        done = command(*arguments, PYTHONPROFILEIMPORTTIME="1")
        imported = set(done.stderr.split())
        assert (done.returncode, "numpy" in imported, "numba" in imported) == (0, True, False)


@pytest.mark.slow
def test_a_long_read_shows_progress_on_a_terminal(tmp_path):
    (tmp_path / "f").write_text("1.25,2.5\n3.25,4.5\n5.25,5.5\n" * 700_000)
    terminal, its_end = pty.openpty()
    with started("fit", tmp_path / "f", stderr=its_end, stdout=subprocess.PIPE) as fit:
        assert b"Rows: 2,100,000" in fit.stdout.read()
    assert b"100%" in os.read(terminal, 2**16)
    os.close(terminal), os.close(its_end)
