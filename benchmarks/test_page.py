"""How much of its ingest a durable server keeps with twenty pages open on a fleet of 100,000."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import livefit
from benchmarks.conftest import NOTES
from benchmarks.test_fronts import connection
from livefit.cli.demo import running_server

MEMBERS, HOURS = 100_000, 48
# The time with pages includes their opening, and so a whole survey of the fleet.
SECONDS_WITH, SECONDS_WITHOUT = 90, 20
VIEWS = [
    *["streams"] * 6,
    *["streams?fleet=disks"] * 4,
    "streams?search=42",
    "streams?sort=slope",
    "streams?fleet=disks&only=due",
    "streams?sort=name&from=0,disks/disk-70000",
    *(f"view?stream=disks/disk-{i}&limit=80" for i in range(6)),
]


@contextlib.contextmanager
def open_pages(url):
    """Each asks as the page does. Twenty browsers would take the two cores for themselves."""
    closed = threading.Event()

    def look(view):
        with connection(url) as link:
            pauses = [0]
            while not closed.wait(pauses[-1]):
                link.request("GET", f"/page/{view}")
                pauses.append(json.loads(link.getresponse().read())["again"])
        return pauses[-1]

    with ThreadPoolExecutor(len(VIEWS)) as pool:
        pages = [pool.submit(look, view) for view in VIEWS]
        try:
            yield pages
        finally:
            closed.set()


def test_twenty_pages_on_a_large_fleet():
    random, keys = np.random.default_rng(1), [f"disk-{i}" for i in range(MEMBERS)]
    used, growth = random.uniform(20, 80, MEMBERS), random.uniform(0, 0.2 / 3600, MEMBERS)
    with running_server() as running, livefit.connect(running.address) as client:
        fleet, start = client.fleet("disks", ceiling=95), time.time()

        def send(at):
            """A reading of every disk. They wander, which makes their forecasts costly."""
            used[:] += random.normal(0, 0.05, MEMBERS)
            times = np.full(MEMBERS, at)
            fleet.extend(keys, times, used + growth * (at - start), at=times)
            fleet.flush()

        def rows_a_second(seconds):
            began, rounds = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - began) < seconds:
                send(time.time())
                rounds += 1
            return rounds * MEMBERS / elapsed

        for hour in range(-HOURS, 0):
            send(start + 3600 * hour)
        before = rows_a_second(SECONDS_WITHOUT)
        with open_pages(running.url) as pages:
            during = rows_a_second(SECONDS_WITH)
        after = rows_a_second(SECONDS_WITHOUT)
    pause = np.median([page.result() for page in pages])
    NOTES.append(
        f"{len(VIEWS)} pages on a fleet of {MEMBERS:,} leave {2 * during / (before + after):.0%} "
        f"of ingest (target 90%): {during:,.0f} rows a second, against {before:,.0f} before and "
        f"{after:,.0f} after. Each page asks every {pause:.1f} s."
    )
