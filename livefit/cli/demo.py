"""livefit demo"""

import contextlib
import csv
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

import click

import livefit
lazy from livefit.cli import simulation

_GIRTH = 13.0
_AXIS = (-1.0, 9.0, 41)  # The slopes at both ends of the bar, and its width.


class Running(NamedTuple):
    process: subprocess.Popen[str]
    address: str
    url: str


@contextlib.contextmanager
def running_server(*flags: object, port: int = 0, **popen: Any) -> Iterator[Running]:
    """A server in a process of its own. By default its data is temporary."""
    defaults = ["--http=127.0.0.1:0", "--log-level=warning", f"--listen=127.0.0.1:{port}"]
    command = [sys.executable, "-m", "livefit", "serve", *defaults, *map(str, flags)]
    popen.setdefault("env", {k: v for k, v in os.environ.items() if not k.startswith("LIVEFIT_")})
    with tempfile.TemporaryDirectory() as folder:
        if not {"--data", "--memory"} & set(command):
            command += ["--data", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
            try:
                assert process.stdout
                started = re.search(r"on (\S+) and (\S+)", process.stdout.readline())
                if not started:
                    raise click.ClickException("the server did not start")
                yield Running(process, started[1], started[2])
            finally:
                process.terminate()


def _bar(lower: float, value: float, upper: float) -> str:
    low, high, width = _AXIS
    ends = lower, value, upper
    left, middle, right = (round((v - low) / (high - low) * (width - 1)) for v in ends)
    return "".join("o" if i == middle else "-" if left <= i <= right else " " for i in range(width))


@click.command()
@click.option("--pause", default=0.25, type=click.FloatRange(0, 60), help="Seconds between points.")
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    help="How long to feed the page. By default until Ctrl-C, or when piped, 60.",
)
def demo(pause: float, seconds: float | None) -> None:
    """Stream real data to a server, watch the intervals narrow, and feed its live page."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped.
    lines = resources.files("livefit.cli").joinpath("datasets/trees.csv").read_text().splitlines()
    trees = csv.DictReader(line for line in lines if not line.startswith("#"))
    click.echo("Starting a server.")
    with running_server() as (_, address, url), livefit.connect(address) as client:
        click.echo(f"Its live page is at {url}")
        click.echo(f"Sending 31 black cherry trees (R's `trees`) to {address}, one at a time.\n")
        click.echo(f" n  slope and its 95% interval{'':26}next tree of girth {_GIRTH:g}")
        stream = client.stream("trees", x_names="Girth", y_name="Volume")
        for tree in trees:
            stream.add(float(tree["Girth"]), float(tree["Volume"]))
            fit = stream.fit()
            if fit.status == "ok":
                lower, upper = fit.confint()[1]
                new = fit.predict(_GIRTH, interval="prediction")
                click.echo(
                    f"{fit.n:2} {fit.slope:5.2f} ±{upper - fit.slope:5.2f} "
                    f"{_bar(lower, fit.slope, upper)} {new.lower:5.1f} to {new.upper:4.1f}"
                )
            else:
                click.echo(f"{fit.n:2}  {fit.status}")
            time.sleep(pause)
        click.echo(f"\n{stream.fit()}")
        if seconds is None:
            seconds = math.inf if sys.stdout.isatty() else 60
        if seconds:
            _feed_page(client, url, seconds)


def _feed_page(client: livefit.Client, url: str, seconds: float) -> None:
    click.echo(
        f"\nNow feeding simulated disks and sensors, with a month's past. Ctrl-C ends it.\n{url}"
    )
    with contextlib.suppress(KeyboardInterrupt):
        for step, _ in enumerate(simulation.feed(client)):
            if step * simulation.STEP >= seconds:
                break
