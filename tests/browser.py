"""Headless Chromium, from the PATH."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.reference import require

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]


@contextlib.contextmanager
def chromium():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    require(path, "chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)
