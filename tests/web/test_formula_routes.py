"""Formulas and their questions for a client that only speaks JSON."""

import pytest

from tests.core.test_formulas import FITS, FRAME, R, fitted, near
from tests.web.test_http import call


@pytest.fixture
def url(shared, name):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": "y ~ x * g + z"})
    records = FRAME.to_dict("records")
    call(f"{url}/rows", "POST", records[0])
    call(f"{url}/rows", "POST", records[1:100])
    call(f"{url}/rows", "POST", FRAME[100:].to_dict("list"))
    return url


def test_records_and_questions(url):
    fit, tested = fitted("y ~ x * g + z").fit(), call(f"{url}/test?terms=x:g")
    assert [tested[name] for name in ("f", "p", "df", "dfResid")] == near(R["nested"])
    contrast = call(f"{url}/test?contrast.gdelta=1&contrast.gBeta=-1")
    assert contrast["lower"] == near(fit.test({"gdelta": 1, "gBeta": -1}).lower)
    expected = fit.predict({"x": 3, "z": 0, "g": "gamma"}).value
    assert call(f"{url}/predict?x=3&x=0&levels.g=gamma")["predictions"][0]["value"] == near(
        expected
    )
    total = call(f"{url}/predict?x=3&x=0&x=3&x=0&levels.g=gamma&total=true")["predictions"]
    assert [each["value"] for each in total] == near([2 * expected])
    solved = call(f"{url}/time-to?goal.y=90&goal.given.z=0&goal.levels.g=gamma")
    assert fit.predict({"x": solved["reachesAt"], "z": 0, "g": "gamma"}).value == near(90)
    last = call(f"{url}/fit")["fit"]["coefficients"][-1]
    assert [last["vif"], *last["cov"]] == near([fit.vif[-1], *fit.cov[-1]])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"x": 1, "z": 0, "y": 2}, "needs the field 'g'"),
        ({"x": "high", "z": 0, "g": "alpha", "y": 2}, "x must be a number"),
        ({"x": {}, "z": 0, "g": "alpha", "y": 2}, "must be a number"),
        ({"x": 1, "z": 0, "g": 3, "y": 2}, "has levels such as"),
    ],
)
def test_a_bad_record_is_refused(url, body, words):
    assert words in call(f"{url}/rows", "POST", body, status=400)["message"]
    assert call(f"{url}/fit")["fit"]["n"] == "240"


def test_codes_must_be_of_levels(shared, name):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {})
    labels = {"categories": [{"levels": ["on", "off"]}]}
    rows = {"x": (FRAME.h == "off").astype(int).tolist(), "y": FRAME.y.tolist(), "labels": labels}
    call(f"{shared.url}/v1/AddRows", "POST", {"stream": name, "rows": rows})
    wrong = {"stream": name, "rows": rows | {"x": [2], "y": [1]}}
    assert "position" in call(f"{shared.url}/v1/AddRows", "POST", wrong, status=400)["message"]
    assert call(f"{url}/fit")["fit"]["slope"] == near(FITS["y ~ h"]["coef"][1])


def test_the_time_of_arrival_is_no_other_predictor(shared, name):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": "v ~ load"})
    assert "load" in call(f"{url}/rows", "POST", {"y": 3}, status=400)["message"]


def test_a_sensor_without_a_clock_can_have_seasons(shared, name):
    call(
        url := f"{shared.url}/v1/streams/{name}",
        "PUT",
        {"formula": "load ~ time + season(time, '1d')"},
    )
    for body in (21.5, {"y": 3}, {"load": 4}, {"load": 5, "ts": "2027-01-01T00:00Z"}):
        call(f"{url}/rows", "POST", body)
    assert call(f"{url}/fit")["fit"]["n"] == "4"
