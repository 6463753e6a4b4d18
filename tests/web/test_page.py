"""The live page, in a real browser. The tests share the browser and, where they can, a server."""

import os
import re
import subprocess
import time
from datetime import UTC, datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import statsmodels.api as sm
from playwright.sync_api import expect

import livefit
from livefit.cli import simulation
from livefit.cli.demo import running_server
from tests import reference
from tests.browser import chromium
from tests.nginx import nginx

pytestmark = pytest.mark.xdist_group("page")
expect.set_options(timeout=30_000)

MARKUP = """<img src=x onerror="document.title=1">&amp; '$(x)' #?%/fit"""
HOUR, DAY = 3600, 86_400
ZONE = "Asia/Kolkata"  # Five and a half hours ahead all year.
MARCH = datetime(2021, 3, 1, tzinfo=UTC).timestamp()
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    """Only for this module, since its event loop would be in the way of others."""
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site():
    with running_server("--memory") as running:
        yield running


@pytest.fixture(scope="module")
def client(site):
    with livefit.connect(site.address) as client:
        yield client


@pytest.fixture
def visit(browser, site):
    """visit(**fields) opens that view in a new tab."""
    contexts, faults = [], []

    def open_view(url=site.url, device=None, **fields):
        contexts.append(browser.new_context(timezone_id=ZONE, **device or {}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: re.search("Security Policy|NaN", m.text) and faults.append(m))
        page.on(
            "request", lambda r: r.url.startswith(("http://127.0.0.1", "data:")) or faults.append(r)
        )
        page.goto(f"{url}/#{urlencode(fields)}" if fields else url)
        return page

    yield open_view
    for context in contexts:
        context.close()
    assert not faults


def dates(seconds):
    return (np.asarray(seconds) * 1000).astype("datetime64[ms]")


def until_now(count, pause):
    return time.time() - pause * np.arange(count)[::-1]


def noise(count, size=0.1):
    """It has no trend at all, over any four rows."""
    return size * np.resize([1, -1, -1, 1], count)


def row_of(page, name):
    return page.locator("#streams tr", has=page.get_by_role("link", name=name, exact=True))


def numbers_in(locator):
    return [float(each) for each in re.findall(r"-?\d+\.?\d*", locator.inner_text())]


def box_of(locator):
    """An element has none if its chart is drawn anew between finding it and measuring it."""
    return next(filter(None, (locator.bounding_box() for _ in range(5))))


def pixel(page, chart, share):
    """So far along the chart's frame, at half its height."""
    box = box_of(page.locator(f"{chart} .grid").first)
    canvas = box_of(page.locator(f"{chart} .canvas"))
    return box["x"] + share * box["width"], canvas["y"] + canvas["height"] / 2


def test_the_list_leads_with_what_needs_somebody(visit, client, name):
    """Of 2,000 disks, the two that fill first are far from the steepest."""
    random, at = np.random.default_rng(1), until_now(48, HOUR)
    used, per_day = random.uniform(10, 30, 2000), random.uniform(0, 2, 2000)
    used[[700, 300, 1500]], per_day[[700, 300, 1500]] = (94.5, 92, 97), (1, 1, 0.5)
    y = used + per_day * ((at - at[-1]) / DAY)[:, None] + noise(48, 0.01)[:, None]
    keys = [f"disk-{i}" for i in range(2000)]
    client.fleet(name, ceiling=95).extend(keys * 48, dates(at.repeat(2000)), y.ravel().round(2))
    minutes = until_now(200, 60)
    client.stream(f"{name}-dead").extend(dates(minutes - 3.5 * HOUR), 20 + noise(200))
    client.stream(f"{name}-fine").extend(dates(minutes), 20 + noise(200))
    shaking = 20 + noise(200) + 9 * (np.arange(200) > 195)
    client.stream(f"{name}-shaking", restart_after=9).extend(dates(minutes), shaking)
    client.flush()

    page = visit(search=name)
    leading = ["/disk-1500", "/disk-700", "/disk-300", "-shaking", "-dead"]
    states = [
        "Past its ceiling of 95",
        "Reaches its ceiling of 95 in 12 hours",
        "Reaches its ceiling of 95 in 3 days",
        "Alarming",
        "Silent for 3 hours",
    ]
    for i, (end, state) in enumerate(zip(leading, states, strict=True)):
        expect(page.locator("#streams .name").nth(i)).to_have_text(name + end)
        expect(page.locator("#streams .state").nth(i)).to_have_text(state)
    soonest = row_of(page, f"{name}/disk-700")
    expect(soonest.locator(".reading")).to_have_text("94.51")
    expect(soonest.locator(".trend")).to_have_text("+1.00 per day")
    expect(soonest.locator(".line path")).to_be_visible()
    expect(page.locator("#needs b")).to_have_text(["1", "2", "1", "1"])
    page.get_by_role("link", name="1 silent").click()
    expect(page.locator("#streams a")).to_have_text([f"{name}-dead"])
    page.click("#streams a")
    expect(page.locator("#answer")).to_contain_text("Silent for 3 hours.")


def test_a_fleet_with_a_typed_limit_and_a_member_that_differs(visit, client, name):
    at, drain = until_now(240, HOUR), np.append(np.linspace(0.9, 1.1, 29), 5)
    y = 50 - drain * ((at - at[-1]) / DAY)[:, None] + noise(240)[:, None]
    keys = [*(f"door-{i}" for i in range(29)), MARKUP]
    client.fleet(name).extend(keys * 240, dates(at.repeat(30)), y.ravel())
    client.flush()

    page = visit(search=name)
    page.locator("#fleets").get_by_role("link", name=f"{name} 30 members").click()
    expect(page.locator("#odd a")).to_have_text([MARKUP])
    expect(page.locator("#odd")).to_contain_text("-5.00")
    expect(page.locator("#peers-sentence")).to_contain_text("changes by -1.00")
    page.fill("#list-limit", "lots")
    expect(page.locator("#list-notice")).to_contain_text("expected a number, got 'lots'")
    page.fill("#list-limit", "40")
    page.select_option("#list-direction", "Floor")
    expect(page.locator("#streams .state").first).to_have_text("Reaches its floor of 40 in 2 days")
    page.locator("#streams a").first.click()
    expect(page.locator("#name")).to_have_text(f"{name}/{MARKUP}")
    expect(page.locator("#answer")).to_contain_text("y reaches 40 in 2 days")
    for drawn in ("#main-chart .means", "#main-chart .prediction", "#main-chart text.limit"):
        expect(page.locator(drawn)).to_be_visible()
    page.locator("#slopes-chart .canvas").hover()
    expect(page.locator("#slopes-chart figcaption")).to_contain_text(re.compile(r"slope -(5|4\.9)"))
    expect(page.locator("#checked")).to_contain_text("no sample")
    page.select_option("#inference", "robust")
    expect(page.locator("#notices")).to_contain_text("robust=True")
    page.get_by_role("button", name="Day").click()
    page.fill("#at", "2001-01-01")
    expect(page.locator("#change")).to_contain_text("cannot be compared")
    assert page.locator("img").count() == 0


def test_paging_reaches_every_stream_and_survives_deletions(visit, client, name):
    keys = [f"{i:05}" for i in range(10_120)]
    client.fleet(name).extend(keys, np.zeros(len(keys)), np.zeros(len(keys)))
    client.flush()
    page, links = (page := visit(fleet=name, sort="name")), page.locator("#streams a")
    page.click("#last")
    expect(page.locator("#count")).to_have_text("10,071 to 10,120 of 10,120")
    page.click("#previous")
    expect(links).to_have_text(keys[10_020:10_070])
    for key in (*keys[:3], keys[10_020], keys[10_030]):
        client.delete(f"{name}/{key}")
    page.reload()
    expect(links).to_have_text(keys[10_021:10_030] + keys[10_031:10_072])
    page.click("#next")
    expect(links).to_have_text(keys[10_072:])
    for key in keys[10_072:]:
        client.delete(f"{name}/{key}")
    page.reload()
    expect(links.last).to_have_text(keys[10_071])
    client.delete(name)
    page.reload()
    expect(page.locator("#problem")).to_contain_text("There is no fleet")


def test_a_stream_from_empty_to_deleted_has_the_figures_of_r(visit, client, name):
    _, x, y, _ = reference.load(reference.REFERENCE / "trees_girth.json")
    stream = client.stream(name := name + MARKUP, x_names=MARKUP, alarm_level=0.999)
    page = visit(stream=name)
    expect(page.locator("#answer")).to_contain_text("empty")
    stream.add(x[0], y[0], at=time.time() - 7200)
    expect(page.locator("#notices")).to_contain_text("undefined: too few points")
    expect(page.locator("#badges")).to_have_text("Silent for 2 hours")
    stream.extend(x[1:], y[1:])
    # R: 5.0659, from 4.5599 to 5.5718, with a standard error of 0.2474.
    expect(page.locator("#coefficients tr").last.locator("th, td")).to_have_text(
        [MARKUP, "5.07", "4.56 to 5.57", "0.25", "< 0.0001"]
    )
    expect(page.locator("#badges")).to_have_text(re.compile(r"Seen \d+ seconds? ago"))
    expect(page.locator("#verdicts .warn").first).to_contain_text("curved")
    for drawn in ("#main-chart .confidence", "#residuals .points", "#quantiles .points"):
        expect(page.locator(drawn)).to_be_visible()
    # R: 39.04, from 37.25 to 40.84, and for one tree from 30.16 to 47.92.
    page.fill("#x", "15")
    expect(page.locator("#prediction")).to_contain_text(
        "is 39.0 (95% interval 37.2 to 40.8). One reading lies from 30.2 to 47.9"
    )
    page.fill("#limit", "99")
    expect(page.locator("#details")).to_contain_text("Distrust the forecast")
    page.select_option("#inference", "anytime")
    expect(page.locator("#remarks")).to_contain_text("Inference: anytime")
    assert page.locator("img").count() == 0
    client.delete(name)
    expect(page.locator("#problem")).to_contain_text("no stream")


def test_a_field_for_each_predictor_in_a_stream_and_in_a_member(visit, client, name):
    case, x, y, _ = reference.load(reference.REFERENCE / "trees_girth_height.json")
    client.stream(name, x_names=case["x"]).extend(x, y)
    client.fleet(f"{name}s", x_names=case["x"]).extend(["a"] * len(y), x, y)
    client.flush()
    intercept, girth, height = case["expected"]["coef"]
    for stream in (name, f"{name}s/a"):
        page = visit(stream=stream)
        page.get_by_label("Girth", exact=True).fill("15")
        page.get_by_label("Height", exact=True).fill("80")
        # R: 39.77, from 38.04 to 41.51.
        expect(page.locator("#prediction")).to_contain_text("39.8 (95% interval 38.0 to 41.5)")
        page.fill("#limit", "99")
        reached = (99 - intercept - 80 * height) / girth
        expect(page.locator("#arrival")).to_contain_text(f"reaches 99 at Girth = {reached:.1f}")
        expect(page.locator("#main-chart .prediction")).to_be_visible()
    page.select_option("#along", "Height")
    page.fill("#limit", "38")
    reached = (38 - intercept - 15 * girth) / height
    expect(page.locator("#arrival")).to_contain_text(f"38 at Height = {reached:.1f}")
    page.get_by_label("Girth", exact=True).fill("wide")
    expect(page.locator("#prediction")).to_have_text("Girth: expected a number, got 'wide'.")


def test_a_category_is_chosen_from_its_levels(visit, client, name):
    random, levels = np.random.default_rng(1), ["plain", "spaced ", MARKUP]
    x, codes = random.uniform(0, 10, 90), np.arange(90) % 3
    y = 1 + 2 * x + 10 * codes + random.normal(0, 0.5, 90)
    rows = {"x": x, "g": [levels[code] for code in codes], "y": y}
    client.stream(name, formula="y ~ x + g").extend(rows)
    client.stream(f"{name}-alone", formula="y ~ g").extend(rows)
    client.flush()
    ols = sm.OLS(y, np.column_stack([x, np.eye(3)[codes]])).fit()

    page = visit(stream=name)
    expect(page.locator("#x2 option")).to_have_count(3)
    page.fill("#x", "4")
    page.fill("#limit", "60")
    for code in (1, 2):
        page.select_option("#x2", value=levels[code])
        slope, intercept = ols.params[[0, code + 1]]
        expect(page.locator("#prediction")).to_contain_text(f"y is {intercept + 4 * slope:.2f} (")
        expect(page.locator("#arrival")).to_contain_text(f"x = {(60 - intercept) / slope:.2f} (")
    page.reload()
    expect(page.locator("#legend")).to_contain_text(f"With g = {MARKUP}")
    expect(page.locator("#x2")).to_have_value(MARKUP)
    assert page.locator("img").count() == 0

    page.goto(page.url.replace(name, f"{name}-alone").partition("&")[0])
    expect(page.locator("#main-chart .tick")).to_have_count(3)
    page.select_option("#x", value="spaced ")
    expect(page.locator("#prediction")).to_contain_text(f"y is {y[codes == 1].mean():.1f} (")


def test_the_answer_its_level_and_dates_in_either_zone(visit, client, name):
    at = until_now(240, HOUR).round()
    days = (at - at[-1]) / DAY
    y = 85 + 2 * days + np.random.default_rng(1).normal(0, 0.5, 240)
    client.stream(name, y_name="used", ceiling=95).extend(dates(at), y)
    client.flush()
    ols = sm.OLS(y, sm.add_constant(days)).fit()
    full = datetime.fromtimestamp(at[-1] + DAY * (95 - ols.params[0]) / ols.params[1], UTC)

    page = visit(stream=name, level=0.8, at=at[120])
    local = f"{full.astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M}"
    expect(page.locator("#answer")).to_contain_text(re.compile("used reaches its ceiling of 95 in"))
    expect(page.locator("#answer time").first).to_have_text(local)
    lower, upper = ols.conf_int(0.2)[1]
    expect(page.locator("#details")).to_contain_text(
        f"rises by {ols.params[1]:.3f} per day (80% interval {lower:.3f} to {upper:.3f})"
    )
    expect(page.locator("#main-chart text.limit")).to_have_text("ceiling 95")
    for typed in (local, f"{full:%Y-%m-%d %H:%M} UTC", f"{full:%Y-%m-%dT%H:%M}+00:00"):
        page.fill("#x", "2021-02-30")
        expect(page.locator("#prediction")).to_contain_text("expected a time")
        page.fill("#x", typed)
        expect(page.locator("#prediction")).to_contain_text(f"At {local}, used is 95.00")
    page.fill("#x", "2021-03-01 12")
    expect(page.locator("#prediction")).to_contain_text("At 2021-03-01 12:00,")
    page.fill("#x", local)
    assert set(re.findall(r"\d+%", page.locator("#stream").inner_text())) >= {"80%"}
    assert not re.search(r"95% (interval|for)|at 95%", page.locator("#stream").inner_text())
    page.focus("#zone")
    page.select_option("#zone", "UTC")
    expect(page.locator("#answer time").first).to_have_text(f"{full:%Y-%m-%d %H:%M} UTC")
    expect(page.locator("#x")).to_have_value(f"{full:%Y-%m-%d %H:%M} UTC")


def test_ranges_pointing_and_the_two_sides_of_a_moment(visit, client, name):
    """Twenty days: flat at 10, and from the tenth on from 30 up by 1 a day."""
    days = np.arange(20 * 96) / 96
    y = np.where(days < 10, 10, 20 + days) + noise(len(days))
    client.stream(name).extend(dates(MARCH + days * DAY), y)
    client.flush()
    page = visit(stream=name, zone="UTC", start="2021-03-01T00:00Z", end="2021-03-21T00:00Z")
    caption = page.locator("#main-chart figcaption")
    expect(page.locator("#details")).to_contain_text("the 1,920 rows")
    page.mouse.move(*pixel(page, "#main-chart", 0.22))
    expect(caption).to_contain_text(re.compile(r"2021-03-05 \d\d:\d\d UTC: (10|9\.9)"))
    page.mouse.click(*pixel(page, "#main-chart", 0.5))
    page.get_by_role("button", name="Compare both sides").click()
    expect(page.locator("#change")).to_contain_text("The level changed")
    page.fill("#at", "2021-03-11 00:00")
    expect(page.locator("#change p").first).to_contain_text("960 rows before 2021-03-11 00:00 UTC")
    level, slope = (numbers_in(page.locator("#change p").nth(i))[:3] for i in (1, 2))
    assert level + slope == pytest.approx([10, 30, 20, 0, 1, 1], abs=0.01)

    page.locator("#slopes-chart .canvas").focus()
    for key, expected in (("ArrowLeft", 1), ("Escape", None), ("ArrowRight", 0)):
        page.keyboard.press(key)
        if expected is not None:
            found = numbers_in(page.locator("#slopes-chart figcaption b"))[0]
            assert found == pytest.approx(expected, abs=0.01)

    page.locator("#main-chart").scroll_into_view_if_needed()
    page.mouse.move(*pixel(page, "#main-chart", 0.62))
    page.mouse.down()
    page.mouse.move(*pixel(page, "#main-chart", 0.88), steps=3)
    page.mouse.up()
    expect(page.locator("#start")).to_have_value(re.compile("2021-03-13 "))
    expect(page.locator("#end")).to_have_value(re.compile("2021-03-18 "))
    expect(page.locator("#answer")).to_contain_text(
        re.compile(r"rises by (1\.00|0\.99)\d* per day")
    )
    page.get_by_role("button", name="Day").click()
    expect(page.locator("#details")).to_contain_text(re.compile("the (9[67]|100) rows"))
    page.go_back()
    expect(page.locator("#start")).to_have_value(re.compile("2021-03-13 "))


def test_alarms_restarts_and_extremes_are_drawn(visit, client, name):
    at, y = MARCH + 60 * np.arange(1000), 10 + noise(1000)
    y[[301, 722]] = 60, 25
    client.stream(name, alarm_level=0.999).extend(dates(at), y)
    client.stream(f"{name}-undated").extend(np.random.default_rng(1).uniform(size=1000), y)
    steps = 10 + noise(1000) + 5 * (np.arange(1000) >= 300) + 5 * (np.arange(1000) >= 720)
    client.stream(f"{name}-restarting", restart_after=3).extend(dates(at), steps)
    client.flush()

    page = visit(stream=name, zone="UTC")
    expect(page.locator("#marks li")).to_have_text(
        ["Alarm 2021-03-01 12:02 UTC", "Alarm 2021-03-01 05:01 UTC"]
    )
    mark = box_of(page.locator("#main-chart .alarm").first)
    page.mouse.move(mark["x"], mark["y"])
    expect(page.locator("#main-chart figcaption")).to_have_text("2021-03-01 05:01 UTC: alarm, 60")

    page = visit(stream=f"{name}-undated")
    expect(page.locator("#verdicts")).to_contain_text("y = 60")
    top = box_of(page.locator("#main-chart .points"))["y"]
    sixty = box_of(page.locator("#main-chart text", has_text=re.compile("^60$")))
    assert top == pytest.approx(sixty["y"], abs=10)

    page = visit(stream=f"{name}-restarting", zone="UTC")
    expect(page.locator("#main-chart path.restart")).to_have_count(2)
    expect(page.locator("#marks li")).to_have_text(
        ["Restart 2021-03-01 12:00 UTC", re.compile(r"Restart, about 2021-03-01 0(4:5|5:0)\d UTC")]
    )
    expect(page.locator("#details")).to_contain_text("280 rows since the restart on 2021-03-01 12")


def test_far_limits_leave_the_readings_their_room(visit, client, name):
    y = 1_234_567 + noise(200)
    client.stream(name, ceiling=2e6).extend(dates(MARCH + HOUR * np.arange(200)), y)
    client.flush()
    page = visit(stream=name, limit="3,000,000", start="2021-03-02")
    labels = page.locator("#main-chart text.limit")
    expect(labels).to_have_text(["limit 3,000,000 ↑", "ceiling 2,000,000 ↑"])
    left, right = labels.evaluate_all("all => all.map((each) => each.getBoundingClientRect())")
    assert left["right"] < right["left"]
    assert page.locator("#main-chart .points").evaluate("(path) => path.getBBox().height") > 100
    # The server reads a time without a zone as UTC.
    expect(page.locator("#start")).to_have_value("2021-03-02 05:30")


def test_the_address_holds_the_view(visit, client, name):
    for i in range(40):
        client.stream(f"{name}-{i:02}").extend(np.arange(12), np.arange(12) + noise(12))
    client.flush()
    page = visit(search=name, sort="name")
    link = page.get_by_role("link", name=f"{name}-35")
    link.scroll_into_view_if_needed()
    in_list = page.evaluate("scrollY")
    link.click()
    page.fill("#x", "7")
    page.select_option("#level", "99%")
    expect(page.locator("#prediction")).to_contain_text("99% interval")
    page.evaluate("scrollTo(0, 300)")
    page.wait_for_url(re.compile("scroll=300"))
    said = page.locator("#prediction").inner_text()

    def is_at(page, position):
        for _ in range(200):
            if page.evaluate("scrollY") == position:
                return True
            page.wait_for_timeout(50)
        return False

    page.reload()
    for same in (page, visit(page.url)):
        expect(same.locator("#prediction")).to_have_text(said)
        expect(same.locator("#x")).to_have_value("7")
        assert is_at(same, 300)
    page.go_back()
    expect(page.locator("#prediction")).to_contain_text("95% interval")
    page.go_back()
    expect(page.locator("#search")).to_have_value(name)
    assert in_list > 500
    assert is_at(page, in_list)
    page.get_by_role("link", name=f"{name}-36").click()
    expect(page.locator("#name")).to_have_text(f"{name}-36")
    expect(page.locator("#x")).to_have_value("")
    assert is_at(page, 0)


def test_selection_and_focus_survive_a_refresh(visit, client, name):
    first, second = (client.stream(f"{name}-{end}", ceiling=50) for end in "ab")
    for stream in (first, second):
        stream.extend(np.arange(20), np.arange(20) + noise(20))
    client.flush()
    page = visit(search=name)
    page.get_by_role("link", name=f"{name}-b").focus()
    second.extend([20, 21], [99, 99])
    expect(page.locator("#streams a")).to_have_text([f"{name}-b", f"{name}-a"])
    expect(page.get_by_role("link", name=f"{name}-b")).to_be_focused()

    page.get_by_role("link", name=f"{name}-a").click()
    page.locator("#answer").select_text()
    selected = page.evaluate("String(getSelection())")
    first.extend([20, 21], [30, 31])
    expect(page.locator("#remarks")).to_contain_text("Rows: 22")
    assert page.evaluate("String(getSelection())") == selected != ""
    page.locator("#x").press_sequentially("12")
    first.add(22, 32)
    expect(page.locator("#remarks")).to_contain_text("Rows: 23")
    page.keyboard.type("3")
    expect(page.locator("#prediction")).to_contain_text("At x = 123,")
    expect(page.locator("#answer")).not_to_have_text(selected)


def test_tokens_the_first_curl_line_and_a_proxy_without_its_server(visit):
    reference.require_program("curl")
    prefix, narrow, wide = "it's $(x) a/", "n" * 16, "w" * 16
    tokens = os.environ | {"LIVEFIT_TOKENS": f"{narrow} write {prefix};{wide} write"}

    def sign_in(token):
        page.fill("#token", token)
        page.keyboard.press("Enter")

    with running_server("--memory", env=tokens) as server, nginx(server) as (_, url):
        page = visit(url)
        sign_in("wrong")
        expect(page.locator("#problem")).to_contain_text("does not know")
        sign_in(narrow)
        expect(page.get_by_role("heading", name="No streams yet")).to_be_visible()
        line, env = page.locator("#curl").inner_text(), {"TOKEN": narrow, "no_proxy": "*"}
        assert b'"used": "1"' in subprocess.check_output(line, shell=True, env=os.environ | env)
        expect(page.locator("#streams a")).to_have_text([f"{prefix}first"])
        expect(page.locator("#streams .reading")).to_have_text("21.5")

        with livefit.connect(server.address, token=wide) as client:
            client.fleet("others").extend(["a"] * 3, [1, 2, 3], [1, 2, 4])
        for view in ("fleet=others", "stream=others/a"):
            page.goto(f"{url}/#{view}")
            expect(page.locator("#name")).to_have_text(view.partition("=")[2])
            expect(page.locator("#problem")).to_contain_text("only for names that start with")
        sign_in(wide)
        expect(page.locator("#answer")).to_contain_text("no clear trend")
        assert wide not in page.url
        page.click("#sign-out")
        expect(page.locator("#token-label")).to_have_text("This server needs a token")
        expect(page.locator("#answer")).to_be_empty()
        sign_in(wide)
        expect(page.locator("#connection")).to_have_text("Live")

        page.route("**/page/*", lambda route: route.fulfill(status=502, json={"message": "down"}))
        expect(page.locator("#connection")).to_contain_text("Disconnected")
        page.unroute("**/page/*")
        expect(page.locator("#connection")).to_have_text("Live")
        server.process.kill()
        expect(page.locator("#connection")).to_contain_text("Disconnected")


# What a finger cannot hit, what is cut off at the side, and which labels of an axis collide.
FAULTS_OF_LAYOUT = """() => {
  const all = (selector, root = document) =>
    [...root.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const box = (each) => each.getBoundingClientRect();
  const controls = all("a, button, input, select");
  const small = controls.filter((each) => Math.min(box(each).width, box(each).height) < 44);
  const cut = all("main :not(.plot, .plot *)").filter((e) => box(e).right > innerWidth);
  const hidden = [...document.querySelectorAll("main:not([hidden]) td")]
    .filter((each) => !each.checkVisibility());
  const crowded = all("figure").flatMap((figure) => {
    const ticks = all(".tick", figure);
    const collides = (tick, i) => i && box(tick).left < box(ticks[i - 1]).right + 4;
    return ticks.length < 2 ? [figure] : ticks.filter(collides);
  });
  return [...small, ...cut, ...hidden, ...crowded].map((each) => each.outerHTML.slice(0, 80));
}"""


def test_the_demo_on_a_phone(visit):
    with running_server("--memory") as demo, livefit.connect(demo.address) as client:
        next(simulation.feed(client))
        page = visit(demo.url, PHONE)
        for state in ("Past its", "Reaches its", "Alarming", "Silent for"):
            expect(page.locator("#streams .badge", has_text=state).first).to_be_visible()
        assert page.evaluate(FAULTS_OF_LAYOUT) == []
        page.get_by_role("link", name="batteries 24 members").tap()
        expect(page.locator("#odd a")).to_have_text(["door-08"])
        assert page.evaluate(FAULTS_OF_LAYOUT) == []
        for name, last in (("chiller", ""), ("cold-room", "1h"), ("backup-volume", "")):
            page.goto(f"{demo.url}/#{urlencode({'stream': name, 'last': last})}")
            expect(page.locator("#name")).to_have_text(name)
            assert page.evaluate(FAULTS_OF_LAYOUT) == []
        expect(page.locator("#main-chart .tick").first).to_have_text(re.compile(r"^\d+ \w{3}$"))
        page.locator("#main-chart .canvas").tap()
        expect(page.locator("#main-chart figcaption")).to_contain_text("Compare both sides")
