from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from benchmarks import report

# Seconds per item, by work and then by contender.
RESULTS = defaultdict(dict)
NOTES = []  # Lines to print under the table.
SLOW = ("command", "formula", "mqtt", "outliers", "pages", "spark")  # Each round takes seconds.
MONTH = 19_700 * 86_400.0, 19_730 * 86_400.0


def pytest_addoption(parser):
    parser.addoption("--chart", default="build/cost.svg", help="where to draw cost against n")


@pytest.fixture
def measure(benchmark):
    """measure(work, contender, function, items) times a function that handles so many items.

    `work` is a key of TARGETS, or several with spaces between. `setup`, which is not timed,
    makes an argument for each call.
    """

    def run(work, contender, function, items=1, setup=None):
        benchmark.group = work
        if setup:
            result = benchmark.pedantic(
                function, setup=lambda: ([setup()], {}), rounds=200, warmup_rounds=1
            )
        else:
            function()  # Compiles, connects and fills caches.
            slow = work.startswith(SLOW)
            result = benchmark.pedantic(function, rounds=3) if slow else benchmark(function)
        for key in work.split():
            RESULTS[key][contender] = benchmark.stats.stats.median / items
        return result

    return run


@pytest.fixture(scope="session")
def points():
    """Ten million noisy points on y = 1 + 2x."""
    random = np.random.default_rng(1)
    x = random.uniform(0, 100, 10**7)
    return x, 1 + 2 * x + random.normal(size=len(x))


@pytest.fixture(scope="session")
def month():
    """Ten million readings in order of time, which rise by 1e-5 a second."""
    random = np.random.default_rng(3)
    seconds = np.sort(random.uniform(*MONTH, 10**7))
    return seconds, 1e-5 * (seconds - MONTH[0]) + random.normal(size=len(seconds))


@pytest.fixture(scope="session")
def keys():
    """A key for each of the points, out of 10,000 in random order, as integers and as text."""
    numbers = np.random.default_rng(2).integers(0, 10_000, 10**7)
    return numbers, np.array([f"sensor-{i}" for i in range(10_000)], object)[numbers]


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_sep("-", "against the fastest peer")
    terminalreporter.write_line(report.table(RESULTS))
    for bytes_each in RESULTS["memory"].values():
        terminalreporter.write_line(f"\nA fleet of a million: {bytes_each:.0f} bytes a member")
    for note in NOTES:
        terminalreporter.write_line(note)
    if "cost" in RESULTS:
        path = Path(config.getoption("chart"))
        report.draw(RESULTS["cost"], path)
        terminalreporter.write_line(f"\nCost per update against n: {path}")
