"""livefit demo"""

import contextlib
import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import resources
from typing import Any

import click

import livefit

_GIRTH = 13.0
_AXIS = (-1.0, 9.0, 41)  # The slopes at both ends of the bar, and its width.


@contextlib.contextmanager
def running_server(
    *flags: object, port: int = 0, **popen: Any
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """A server in a process of its own, and its address. By default its data is temporary."""
    command = [
        sys.executable,
        "-m",
        "livefit",
        "serve",
        f"--listen=127.0.0.1:{port}",
        *map(str, flags),
    ]
    popen.setdefault("env", {k: v for k, v in os.environ.items() if not k.startswith("LIVEFIT_")})
    with tempfile.TemporaryDirectory() as folder:
        if not {"--data", "--memory"} & set(command):
            command += ["--data", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
            try:
                assert process.stdout
                address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())
                if not address:
                    raise click.ClickException("the server did not start")
                yield process, address[0]
            finally:
                process.terminate()


def _bar(lower: float, value: float, upper: float) -> str:
    low, high, width = _AXIS
    left, middle, right = (
        round((v - low) / (high - low) * (width - 1)) for v in (lower, value, upper)
    )
    return "".join("o" if i == middle else "-" if left <= i <= right else " " for i in range(width))


@click.command()
@click.option("--pause", default=0.25, type=click.FloatRange(0, 60), help="Seconds between points.")
def demo(pause: float) -> None:
    """Stream real data to a server and watch the intervals narrow."""
    lines = resources.files("livefit.cli").joinpath("trees.csv").read_text().splitlines()
    trees = csv.DictReader(line for line in lines if not line.startswith("#"))
    click.echo("Starting a server. The first start compiles its kernels, which takes a moment.")
    with running_server() as (_, address), livefit.connect(address) as client:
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
