"""What lies behind the live page and needs no browser."""

import asyncio
import math
import os
import re
import time
from urllib.parse import urlencode

import numpy as np
import pytest

import livefit
from livefit.cli.demo import running_server
from livefit.core.display import amounts, curves
from livefit.engine.rationing import Rationed
from livefit.engine.survey import Choice, Page, Survey
from livefit.engine.write_times import WriteTimes
from tests.web.test_http import call


@pytest.mark.parametrize(
    ("value", "margin", "shown"),
    [
        (5.06586, 0.506, "5.07"),
        (123_456.789, 2_300, "123,500"),
        (-0.0004, 0.3, "0.00"),
        (7_234_567_890, 3e7, "7.235e9"),
        (6.94e-5, 2e-6, "6.94e-5"),
        (1 / 3, 0, "0.333333"),
        (math.nan, 1, "unknown"),
    ],
)
def test_figures_go_to_the_second_digit_of_their_margin(value, margin, shown):
    assert amounts.rounded(value, margin) == shown


@pytest.mark.parametrize(
    ("per_second", "span", "unit"),
    [(6.94e-5, 30 * 86_400, "day"), (6.94e-5, 100, "hour"), (2, 100, "minute"), (1e-9, 5, "year")],
)
def test_a_rate_gets_a_readable_unit(per_second, span, unit):
    assert amounts.rate_unit(per_second, span) == unit


def test_thinning_keeps_the_extremes():
    random = np.random.default_rng(1)
    x, y = random.uniform(size=50_000), random.normal(10, 1, 50_000)
    y[[123, 45_678, 7]] = 60, -40, math.nan
    kept = curves.thinned(x, y, 600)
    assert len(kept) <= 600
    assert {123, 45_678, 7} & set(kept) == {123, 45_678}


def test_pages_of_several_surveys_hold_each_name_once():
    random, names = np.random.default_rng(1), [f"{i:03}" for i in range(200)]
    columns = random.integers(0, 5, (6, 200)).astype(float)
    columns[:5, ::7] = math.nan
    surveys = [Survey(names[i::3], columns[:, i::3], 0) for i in range(3)]
    rankings, pages = [each.ranking(Choice(order="highest")) for each in surveys], []
    while not pages or pages[-1].next:
        pages.append(Page.of(rankings, pages[-1].next if pages else None, 30))
    readings = dict(zip(names, np.nan_to_num(columns[2], nan=-1), strict=True))
    assert [name for page in pages for _, name in page.places] == sorted(
        names, key=lambda name: -readings[name]
    )
    assert [page.offset for page in pages] == list(range(0, 200, 30))
    assert [page.previous for page in pages[1:]] == [page.places[0] for page in pages[:-1]]


def test_a_costly_result_is_shared_and_a_cheap_one_stays_fresh():
    made = {"costly": 0, "cheap": 0}

    def work(name, cost):
        async def make():
            made[name] += 1
            return made[name], cost

        return {(name, None): make}

    async def main():
        rationed = Rationed(0.03)
        for _ in range(3):
            works = work("costly", 3) | work("cheap", 1e-12)
            results = await asyncio.gather(*(rationed.get(works) for _ in range(20)))
            await asyncio.sleep(0.01)
        rationed.close()
        return results[0]

    assert asyncio.run(main()) == [1, 3]


def test_write_times_are_never_too_early_and_learn_the_pause():
    """Looks come every minute. One member is written every hour, and one stopped after two."""
    times = WriteTimes()
    for minute in range(331):
        contents = np.array([[minute // 60], [min(minute, 120)]], float)
        written, pause = times.look(["hourly", "dead"], contents, 60.0 * minute, 60.0 * minute)
    assert (written.tolist(), pause.tolist()) == ([300 * 60, 120 * 60], [3600, 60])
    # A month in which nobody looked is no pause.
    for month in (3e6, 6e6):
        _, pause = times.look(["dead"], np.array([[month]]), month, month)
    assert pause.tolist() == [60]


def test_a_token_for_some_members_sees_and_compares_only_those():
    narrow, wide = "n" * 16, "w" * 16
    tokens = os.environ | {"LIVEFIT_TOKENS": f"{narrow} read disks/eu-;{wide} write"}
    keys, x = ["eu-1", "eu-2", "us-1"], np.arange(8.0).repeat(3)
    with running_server("--memory", env=tokens) as server:
        with livefit.connect(server.address, token=wide) as client:
            y = x * np.resize([1, 1, 50], 24) + np.resize([0.1, -0.1, -0.1, 0.1], 8).repeat(3)
            client.fleet("disks", ceiling=95).extend(keys * 8, x, y)
            client.fleet("disks2").add("eu-1", 1, 1)
            client.stream("lone").add(1, 1)

        def ask(path, token=narrow, status=200):
            return call(f"{server.url}/page/{path}", status=status, Authorization=f"Bearer {token}")

        assert ask("streams?fleet=disks", wide)["needs"]["past"] == 1
        for path in ("streams", "streams?fleet=disks", "streams?from=0,disks/us"):
            answer = ask(path)
            assert [each["name"] for each in answer["streams"]] == ["disks/eu-1", "disks/eu-2"]
            assert (answer["population"], answer["needs"]["past"]) == (2, 0)
            assert "us-1" not in str(answer)
        for path in ("streams?fleet=disks2", "streams?fleet=absent", "view?stream=disks/us-1"):
            ask(path, status=403)
        for path in ("streams?sort=x", "streams?only=x", "streams?from=x,y", "streams?level=2"):
            ask(path, status=400)


@pytest.mark.parametrize(
    "options",
    [
        {"history": False},
        {"window": 50, "history": False, "alarm_level": 0.99},
        {"half_life": "2h", "alarm_level": 0.99, "ceiling": 30},
        {"restart_after": 2, "window": "1d"},
        {"y_transform": "log", "floor": 0},
        {"intercept": False},
    ],
    ids=str,
)
def test_any_kind_of_stream_has_a_chart_and_a_line(shared, name, options):
    at, random = time.time() - 600 * np.arange(200)[::-1], np.random.default_rng(1)
    y = random.normal(10, 0.3, 200) + 8 * (np.arange(200) > 150)
    with livefit.connect(shared.address) as client:
        client.stream(name, **options).extend(at, y, at=at)
        client.fleet(f"{name}s", **options).extend(["a"] * 200, at, y, at=at)
    for stream in (name, f"{name}s/a"):
        for asked in ("", f"&last=5h&limit=25&x={at[-1]}&at={at[-9]}&inference=robust"):
            chart = call(f"{shared.url}/page/view?stream={stream}{asked}")["charts"]["main"]
            assert y[-1] == pytest.approx(chart["points"]["y"][np.argmax(chart["points"]["x"])])
            assert None not in chart["fit"]["y"]
    [row] = call(f"{shared.url}/page/streams?fleet={name}s")["streams"]
    assert len(row["line"]) > 1


def view(server, stream, **fields):
    return call(f"{server.url}/page/view?{urlencode({'stream': stream, **fields})}")


def test_a_fit_that_bends_says_where_it_crosses_a_value(shared, name):
    x = np.random.default_rng(1).permutation(np.linspace(0, 10, 400))
    noise = np.resize([0.1, -0.1], 400)
    with livefit.connect(shared.address) as client:
        client.stream(name, degree=2).extend(x, 1000 + (x - 5) ** 2 + noise)
        hinge = client.stream(f"{name}-hinge", formula="y ~ below(x, 6)")
        hinge.extend({"x": x, "y": 2 * np.maximum(6 - x, 0) + noise})
        roots = client.stream(name).fit().solve(1009, "confidence").roots
    [said] = view(shared, name, limit="1,009")["arrival"]
    assert [float(each) for each in re.findall(r"([\d.]+) \(", said)] == pytest.approx(
        roots, abs=0.001
    )
    assert view(shared, name, limit=999)["arrival"] == ["y stays above 999 at every x so far."]
    assert "expected a number" in view(shared, name, limit="1,5")["arrival"][0]
    assert re.match(
        r"y is 4 at x = (4\.00|3\.99)", view(shared, f"{name}-hinge", limit=4)["arrival"][0]
    )


def test_a_mean_and_a_category_alone_have_an_answer_and_no_limit(shared, name):
    rows = {"y": [1, 2, 3, 6], "g": ["a", "a", "a", "b"], "at": time.time() - np.arange(4)[::-1]}
    with livefit.connect(shared.address) as client:
        client.stream(name, formula="y ~ 1").extend(rows, at="at")
        client.stream(f"{name}-g", formula="y ~ g").extend(rows)
    mean, by_level = view(shared, name, limit=5), view(shared, f"{name}-g", limit=5)
    # R's t.test: from -0.437 to 6.437.
    assert mean["answer"][0].startswith("y averages 3.0 (95% interval -0.4 to 6.4)")
    assert mean["charts"]["main"]["fit"]["x"][0] == pytest.approx(rows["at"][0], abs=0.01)
    assert "a, y is 2.0 (" in "".join(by_level["prediction"])
    assert (mean["arrival"], by_level["arrival"], by_level["takes_limit"]) == ([], [], False)


def test_figures_of_a_transformed_y_name_their_scale(shared, name):
    days = np.linspace(-10, 0, 200)
    at, y = time.time() + 86_400 * days, np.exp(8 + days / 2 + np.resize([0.01, -0.01], 200))
    with livefit.connect(shared.address) as client:
        client.stream(name, y_transform="log", ceiling=12_345).extend(at, y, at=at)
        client.fleet(f"{name}s").extend(["a"] * 200, at, y, at=at)
    row = call(f"{shared.url}/page/streams?search={name}")["streams"][0]
    assert row["trend"] == "+0.500 per day in log(y)"
    assert "its ceiling of 12,345" in row["needs"][0]["text"]
    seen = view(shared, name, at=at[100])
    assert seen["charts"]["slopes"]["y_name"] == "Slope per day in log(y)"
    assert all("in log(y)" in said for [said] in seen["change"]["sentences"][1:])
    refusal = view(shared, f"{name}s/a", at=at[100])["change"]["problem"]
    assert "too coarse" in refusal
    assert not re.search(r"\d{10}", refusal)


def test_a_season_is_drawn_whole_and_ahead_to_the_end_of_a_range(shared, name):
    days = np.linspace(-20, 0, 500)
    at = time.time() + 86_400 * days
    y = np.sin(2 * np.pi * days) + np.random.default_rng(1).normal(0, 0.01, 500)
    with livefit.connect(shared.address) as client:
        stream = client.stream(name, formula="y ~ t + season(t, '1d')")
        stream.extend({"t": (1000 * at).astype("datetime64[ms]"), "y": y})
    for ahead, fields in ((5, {}), (2, {"start": at[300], "end": at[-1] + 2 * 86_400})):
        fit = view(shared, name, **fields)["charts"]["main"]["fit"]
        assert fit["x"][-1] == pytest.approx(at[-1] + ahead * 86_400, abs=60)
        assert np.interp(at[350:], fit["x"], fit["y"]) == pytest.approx(y[350:], abs=0.08)


def test_the_list_has_what_is_overdue_and_what_is_past_with_several_predictors(shared, name):
    random, hours = np.random.default_rng(1), np.arange(50)
    x, y = random.normal(size=(50, 2)), random.normal(size=50)
    with livefit.connect(shared.address) as client:
        at = time.time() - 3600 * (300 - hours)
        client.stream(f"{name}-dead", ceiling=60).extend(at, hours + y / 10, at=at)
        client.stream(f"{name}-low", floor=5, ceiling=9).extend(x, y)
        client.stream(f"{name}-spike", ceiling=9).extend(x, y + 50 * (hours == 49))
        client.stream(f"{name}-young", floor=5).extend(x[:1], [9])
        client.stream(f"{name}-empty", floor=5, x_names=["a", "b"])
        client.fleet(f"{name}-typed").extend(["a"] * 50, x, y + 50)
    rows = call(f"{shared.url}/page/streams?search={name}&limit=40")["streams"]
    assert [[need["text"] for need in row["needs"]] for row in rows] == [
        ["Past its floor of 5"],
        ["Past its ceiling of 40"],
        ["Was due to reach its ceiling of 60 about 10 days ago", "Silent for 10 days"],
        *[[]] * 3,
    ]
