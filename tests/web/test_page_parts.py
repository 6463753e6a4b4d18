"""What lies behind the live page and needs no browser."""

import asyncio
import math
import os
import time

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
