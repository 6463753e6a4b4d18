"""The live page, in a real browser."""

import time
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

import livefit
from livefit.cli.demo import running_server
from tests import reference
from tests.browser import chromium
from tests.faults import Server

MARKUP = '<img src=x onerror="document.title=1">&amp; #?%/fit'

expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    """For each test, since its event loop would be in the way of others."""
    with chromium() as browser:
        page, faults = (
            browser.new_page(viewport={"width": 375, "height": 700}, color_scheme="dark"),
            [],
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda r: r.url.startswith(("http://127.0.0.1", "data:")) or faults.append(r)
        )
        yield page
        assert not faults


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_stream_from_empty_to_deleted(page, shared, name):
    case, x, y, _ = reference.load(reference.REFERENCE / "trees_girth.json")
    point, name = case["expected"]["predict"][0], name + MARKUP
    with livefit.connect(shared.address) as client:
        stream = client.stream(name, x_names=MARKUP, alarm_level=0.999)
        page.goto(shared.url)
        page.fill("#search", name[:20].upper())
        page.get_by_role("link", name=name).click()
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#state")).to_contain_text("empty")
        stream.add(x[0], y[0], at=time.time() - 7200)
        expect(page.locator("#state")).to_contain_text("undefined: too few points")
        expect(page.locator("#badges")).to_contain_text("Silent for 2 h")
        stream.extend(x[1:], y[1:], at=time.time())
        expect(page.locator("#coefficients")).to_contain_text("4.56 to 5.572")
        expect(page.locator("#verdicts .warn").first).to_contain_text("curved")
        for drawn in (
            "#fit .confidence",
            "#fit .prediction",
            "#residuals .points",
            "#quantiles .points",
        ):
            expect(page.locator(drawn)).to_be_visible()
        page.fill("#x", str(point["x"][0]))
        expect(page.locator("#prediction")).to_contain_text(f"interval {point['pi95'][0]:.6g} to")
        page.fill("#y", "99")
        expect(page.locator("#forecast")).to_contain_text("Distrust it")
        page.select_option("#level", "0.99")
        page.select_option("#inference", "anytime")
        expect(page.locator("#notes")).to_contain_text("Inference: anytime")
        expect(page.locator("#coefficients")).to_contain_text("99% interval")
        stream.add(12, 900)
        expect(page.locator("#badges")).to_contain_text("Alarming now")
        assert (page.locator("img").count(), fits_the_width(page)) == (0, True)
        client.delete(name)
        expect(page.locator("#problem")).to_contain_text("no stream")


def test_a_large_list_and_a_server_that_goes_away(page, tmp_path):
    with running_server() as running:
        port = running.url.split(":")[2]
    with Server(tmp_path, f"--http=127.0.0.1:{port}") as server:
        page.goto(server.url)
        expect(page.locator("#no-streams")).to_contain_text("No streams yet")
        with livefit.connect(server.address) as client:
            keys, x = np.arange(100_000).repeat(2), np.resize([0, 1], 200_000)
            client.fleet("many").extend(keys, x, x * keys)
            client.stream("steep").extend([0, 1], [0, 1e6])
        server.kill()
        expect(page.locator("#connection")).to_contain_text("Disconnected")
        server.start()
        expect(page.locator("#count")).to_have_text("1 to 50 of 100,001")
        expect(page.locator("#connection")).to_have_text("Live")
        page.click("[data-sort=slope]")
        expect(page.locator("#streams a")).to_contain_text(["steep", "many/99999", "many/99998"])
        page.click("#next")
        expect(page.locator("#streams a").first).to_have_text("many/99950")
        page.fill("#search", "y/4242")
        expect(page.locator("#count")).to_have_text("1 to 11 of 11")
        assert fits_the_width(page)
        page.goto(f"{server.url}/#{urlencode({'stream': 'many/7'})}")
        expect(page.locator("#checked")).to_contain_text("keeps no sample")
        page.select_option("#inference", "robust")
        expect(page.locator("#state")).to_contain_text("robust=True")


def test_a_token_is_asked_for(page):
    with running_server(env={"LIVEFIT_TOKENS": "a" * 16 + " read"}) as running:
        page.goto(running.url)
        for token, place, text in (
            ("wrong", "#problem", "does not know"),
            ("a" * 16, "#no-streams", "No streams"),
        ):
            page.fill("#token", token)
            page.keyboard.press("Enter")
            expect(page.locator(place)).to_contain_text(text)
