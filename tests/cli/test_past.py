"""Questions about the past, and repairs, from the command line and over HTTP."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import livefit
from livefit.cli import main
from tests.cli.test_commands import as_json, run
from tests.exact import close
from tests.series import DAY, HOUR, START, as_dates, readings
from tests.web.test_http import call

T, LINE = readings(5 * 1440)
Y = LINE + 4 * (T >= START + 2 * DAY + 14 * HOUR)
DEPLOY = "2023-12-11T14:00"


def slope(rows):
    return close(np.polyfit(T[rows] - START, Y[rows], 1)[0])


@pytest.fixture
def file(tmp_path):
    table = pd.DataFrame({"time": as_dates(T), "level": Y, "host": np.resize(["a", "b"], len(T))})
    table.to_csv(path := tmp_path / "levels.csv", index=False)
    return path, "-x", "time", "-y", "level"


@pytest.fixture
def pushed(file, address, name):
    assert run("push", name, *file, "--server", address).exit_code == 0
    return name, "--server", address


def test_a_file_is_cut_exactly(file):
    found = as_json(
        "fit",
        *file,
        "--from",
        "2023-12-09T01:07",
        "--to",
        "2023-12-09T03:00",
        "--timezone",
        "+01:00",
    )
    assert (found["n"], found["start"], found["slope"]) == (113, START + 420, slope(slice(67, 180)))
    assert as_json("fit", *file, "--last", "90m")["n"] == 91
    assert run("fit", *file, "--to", "2001-01-01").exit_code == 1
    assert run("fit", *file, "--last", "1h", "--to", DEPLOY).exit_code == 2


def test_periods_and_a_change_of_a_file_and_a_stream(file, pushed):
    for command in (("fit", *file), ("show", *pushed)):
        found = as_json(*command, "--every", "1d", "--change", DEPLOY)
        assert [day["slope"] for day in found["history"]] == [
            slope(START // DAY + i == T // DAY) for i in range(5)
        ]
        assert found["change"]["level"]["lower"] < 4 < found["change"]["level"]["upper"]
        printed = run(*command, "--every", "1d", "--change", DEPLOY).stdout
        assert "Level: changed" in printed
        assert "Slope: no clear change" in printed
        assert "2023-12-13 00:00:00  2023-12-14 00:00:00  1440" in printed


def test_the_past_of_a_fleet(file):
    fleet = "fit", *file, "--by", "host"
    assert [m["n"] for m in as_json(*fleet, "--from", DEPLOY)["members"]] == [1740, 1740]
    assert [m["key"] for m in as_json(*fleet, "--every", "1d")["members"]] == [*"aaaaabbbbb"]
    assert [round(m["level_change"]) for m in as_json(*fleet, "--change", DEPLOY)["members"]] == [
        4,
        4,
    ]
    assert "Members that stand out: none" in run(*fleet, "--compare").stdout
    assert run("fit", *file, "--compare").exit_code == 2


def test_forecasts_start_after_the_step_and_tables_are_per_day(file):
    ahead = "--predict", "2023-12-14T00:00"
    wandering, plain = (as_json("fit", *file, *ahead, *flag) for flag in ([], ["--no-wander"]))
    assert abs(wandering["predict"][0]["value"] - 64) < 0.5 < abs(plain["predict"][0]["value"] - 64)
    assert wandering["trend"]["lower"] < 2 / DAY < wandering["trend"]["upper"]
    printed = run("fit", *file, "--by", "host", "--ceiling", "95", "--within", "1y").stdout
    assert ("trend/day" in printed, printed.count("approaching"), "e-0" in printed) == (
        True,
        2,
        False,
    )


def test_forget_shows_and_asks_then_alter_and_rename(pushed, address):
    name, *server = pushed
    forget = ["forget", *pushed, "--from", "2023-12-10", "--to", "2023-12-10T02:00"]
    for answer, n in (("", 7200), ("n\n", 7200), ("y\n", 7080)):
        printed = CliRunner().invoke(main, forget, input=answer).stdout
        assert "has 120 rows from 2023-12-10 00:00:00 UTC to before" in printed
        assert as_json("show", *pushed)["n"] == n
    refusal = run("forget", *pushed, "--yes", "--to", "2023-12-09T00:30")
    assert (refusal.exit_code, "nearest edges" in refusal.stderr) == (1, True)
    assert "past stretches" in run("alter", *pushed, "--window", "1d").stdout
    assert as_json("show", *pushed)["slope"] == slope(slice(-1440, None))
    assert run("alter", *pushed, "--unset", "window").exit_code == 0
    assert [
        run("alter", *pushed).exit_code,
        run("rename", name, f"{name}-2", *server).exit_code,
    ] == [2, 0]
    with livefit.connect(address) as client:
        assert client.counts(name) == {f"{name}-2": 7080}


def test_over_http(pushed, shared):
    url = f"{shared.url}/v1/streams/{pushed[0]}"
    fit = call(f"{url}/fit?start=2023-12-10T01:00:00+01:00&end={START + 2 * DAY}")["fit"]
    assert (fit["start"], fit["slope"]) == (START + DAY, slope(slice(1440, 2880)))
    columns = {each["name"]: each["values"] for each in call(f"{url}/history?every=1d")["columns"]}
    assert columns["n"] == [1440] * 5
    assert call(f"{url}/change?at={DEPLOY}")["level"]["value"] == close(4, 0.05)
    assert call(f"{url}/predict?x={T[-1]}&last=1d")["predictions"][0]["value"] == close(64, 0.01)
    assert call(f"{url}/forget", "POST", {"end": "2023-12-10"}) == {"rows": "1440"}
    altered = call(url, "PATCH", {"window": "1d", "yName": "depth", "history": True})
    assert (altered["model"]["options"]["window"], len(altered["notes"])) == ({"seconds": DAY}, 2)
    assert "window" not in call(url, "PATCH", {"window": None})["model"]["options"]
    call(f"{url}/rename", "POST", {"to": f"{pushed[0]}-2"})
    assert call(f"{url}-2/fit")["fit"]["n"] == "5760"
    call(f"{url}-2/fit?last=soon", status=400)
    rows = {"x": [1, 2, 3] * 2, "y": [1, 2, 4, 5, 6, 8], "keys": {"names": [*"aaabbb"]}}
    call(f"{url}/rows", "POST", rows)
    assert call(f"{shared.url}/v1/fleets/{pushed[0]}/compare")["slope"] == close(1.5)
