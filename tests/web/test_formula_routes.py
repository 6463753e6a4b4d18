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


def coefficients(url):
    return {
        each["term"]: each.get("estimate") for each in call(f"{url}/fit")["fit"]["coefficients"]
    }


WEIGHTED = {"x": [0, 0, 1, 1], "y": [0, 10, 0, 5], "weight": [1, 9, 1, 0]}


@pytest.mark.parametrize(
    "body",
    [
        WEIGHTED,
        WEIGHTED | {"site": "a", "keys": None},
        WEIGHTED | {"predictors": 1},
        [dict(zip(WEIGHTED, row, strict=True)) for row in zip(*WEIGHTED.values(), strict=True)],
    ],
)
def test_weights_count(shared, name, body):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": "y ~ x"})
    call(f"{url}/rows", "POST", body)
    assert coefficients(url) == near({"(Intercept)": 9, "x": -9})


@pytest.mark.parametrize(("y", "x"), [("weight", "keys"), ("time", "weight"), ("labels", "stamp")])
def test_a_formulas_columns_are_no_fields_of_rows(shared, name, y, x):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": f"{y} ~ {x}"})
    call(f"{url}/rows", "POST", {x: [0, 0, 1, 1], y: [0, 10, 0, 5]})
    assert coefficients(url) == near({"(Intercept)": 5, x: -2.5})
    assert "lastAt" not in call(f"{url}/fit")["fit"]


@pytest.mark.parametrize(
    "body",
    [
        {"keys": ["a", 7, "a", 7], "u": [0, 0, 1, 1], "v": [1, 2, 4, 9]},
        {
            "keys": {"names": ["a", "7"]},
            "keyIndex": [0, 1] * 2,
            "u": [0, 0, 1, 1],
            "v": [1, 2, 4, 9],
        },
        [{"keys": "a", "u": [0, 1], "v": [1, 4]}, {"keys": 7, "u": [0, 1], "v": [2, 9]}],
    ],
)
def test_keys_feed_a_fleet(shared, name, body):
    call(f"{shared.url}/v1/fleets/{name}", "PUT", {"formula": "v ~ u"})
    call(f"{(url := f'{shared.url}/v1/streams/{name}')}/rows", "POST", body)
    assert coefficients(f"{url}/a") == near({"(Intercept)": 1, "u": 3})
    assert coefficients(f"{url}/7") == near({"(Intercept)": 2, "u": 7})


def test_labels_and_stamps_count(shared, name):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": "y ~ x"})
    labels = {"categories": [{"levels": ["a", "b"]}]}
    call(f"{url}/rows", "POST", {"x": [0, 1], "y": [1, 5], "labels": labels})
    assert coefficients(url) == near({"(Intercept)": 1, "xb": 4})
    assert "lastAt" not in call(f"{url}/fit")["fit"]
    call(f"{url}/rows", "POST", {"x": ["a", "b"], "y": [1, 5], "stamp": True})
    assert "lastAt" in call(f"{url}/fit")["fit"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"weight": -1}, "negative"),
        ({"weight": [1, 2]}, "same length"),
        ({"weight": "heavy"}, "must hold numbers"),
        ({"keys": "a"}, "fleet"),
        ({"predictors": 3}, "describes x"),
        ({"origin": {"key": "k"}}, "in the query"),
    ],
)
def test_a_field_of_rows_is_never_passed_over(url, more, words):
    body = {"x": 1, "z": 0, "g": "alpha", "y": 2} | more
    assert words in call(f"{url}/rows", "POST", body, status=400)["message"]


def test_an_origin_in_the_query_counts_a_record_once(url):
    for _ in range(2):
        call(f"{url}/rows?origin.key=7", "POST", {"x": 1, "z": 0, "g": "alpha", "y": 2})
    assert call(f"{url}/fit")["fit"]["n"] == "241"


@pytest.mark.parametrize(
    ("term", "column", "levels"),
    [
        ("g", "g", ["2026-fall", "2026-spring"]),
        ("g", "g", ["2026-03", "2026-04"]),
        ("factor(g)", "g", ["2026-03", "2026-04"]),
        ("factor(g)", "g", ["2026-04-01", "2026-05-01"]),
        ("factor(time)", "time", ["early", "late"]),
        ("factor(time)", "time", [1, 2]),
    ],
)
def test_levels_that_look_like_times(shared, name, term, column, levels):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": f"y ~ {term}"})
    call(f"{url}/rows", "POST", {column: levels[0], "y": 1})
    call(f"{url}/rows", "POST", {column: levels, "y": [2, 6]})
    assert coefficients(url) == near({"(Intercept)": 1.5, f"{term}{levels[1]}": 4.5})


def test_a_missing_date_costs_its_row(shared, name):
    call(url := f"{shared.url}/v1/streams/{name}", "PUT", {"formula": "y ~ day"})
    days = [None, "2026-04-01", "2026-04-02", None]
    call(f"{url}/rows", "POST", {"day": days, "y": [9, 0, 86_400, 9]})
    assert coefficients(url)["day"] == near(1)
