"""livefit push"""

import contextlib
import hashlib
import signal
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np

from livefit.cli import arguments, flags, moments, waiting
from livefit.cli.fit import for_rows, require_same_axis, require_times, why_no_coefficients
from livefit.core.display.text import printable_lines
from livefit.core.inputs.keys import Keys
from livefit.core.numerics.estimate import COLLINEAR
from livefit.errors import AccessError
from livefit.files.hints import Hints
from livefit.files.problems import LeftOut

_EPILOG = """\b
Examples:
  livefit push boiler history.csv -x time -y temperature
  tail -f boiler.log | livefit push boiler -y 2 --window 15m
  livefit push scale /dev/ttyUSB0"""


@click.command(epilog=_EPILOG)
@click.argument("stream")
@click.argument("file", type=click.File("rb"), default="-")
@arguments.columns
@click.option("--complete", is_flag=True, help="Send a last line that has no line end, too.")
@click.option(
    "--producer", metavar="NAME", help="What the server knows the file by. By default its path."
)
@flags.connection
@arguments.options
@arguments.form
def push(
    stream: str,
    file: Any,
    choice: dict[str, Any],
    complete: bool,
    producer: str | None,
    server: dict[str, Any],
    options: dict[str, Any],
    hints: dict[str, Any],
) -> None:
    """Send a file, or standard input, to a stream on a server.

    A file that is pushed again adds only its new rows. A pipe's lines are sent as they come, and
    with only -y, x is the time of arrival. Pipes cannot resume.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the client flushes.
    options = arguments.chosen(moments.in_zone(options, hints["timezone"]), bool(choice["by"]))
    with flags.connect(server) as client:
        from livefit.files.reader import Choice, RowReader
        from livefit.files.source import Source

        resumes = Path(file.name).is_file() and file.fileno() != 0
        if producer and not resumes:
            raise click.UsageError("--producer is for a file: pipes cannot resume")
        if resumes and not producer:
            path = f"{Path(file.name).resolve()}\n{stream}".encode(errors="replace")
            producer = f"push-{hashlib.blake2b(path, digest_size=16).hexdigest()}"
        source = Source(file, eager=True, growing=resumes and not complete)
        left_out = LeftOut(_say if source.live else lambda _: None)
        reader = RowReader(source, Choice(**choice), Hints(**hints), left_out, source.live)
        batches: Iterator[Any] = (rows for rows, _ in waiting.with_progress(reader, source))
        first = next(batches)
        opener = client.fleet if choice["by"] else client.stream
        target = opener(stream, producer=producer, **for_rows(options, first))
        before, sent = target.position() if resumes else 0, 0
        batches = chain([first], batches)
        for rows in target._beyond_position(batches) if resumes else batches:
            if source.live and rows.at is None and rows.labels.time_column is None:
                rows = rows._replace(at=np.full(len(rows.y), time.time()), stamped=True)
            require_times(target._model, rows)
            if rows.x.shape[1] == target._model.p == 1:
                require_same_axis(target._model, 0, rows.labels.time_column == 0, rows.x)
            target._send(rows)
            sent += len(rows.y)
        with contextlib.suppress(AccessError):  # A token may be allowed only to write.
            _require_usable_rows(target, first.keys, sent)
    _say(f"Sent {sent:,} rows to {stream}" + f", after {before:,} sent before" * bool(before) + ".")
    if left_out:
        _say(str(left_out))
    if source.unfinished and resumes and not complete:
        _say("The last line has no end, so it may be half written. If it is whole, add --complete.")


def _require_usable_rows(target: Any, keys: Keys | None, sent: int) -> None:
    """Too few rows or a constant x are no fault here, since the next push may mend them."""
    fit = (target[keys.names[keys.codes[0]]] if keys else target).fit()
    is_empty = not (fit.n or (keys and target.table().n.any()))
    is_polynomial = fit._model.options.degree > 1 and not fit._model.options.x_offset
    if is_empty or (is_polynomial and fit._estimate.status == COLLINEAR):
        raise ValueError(f"{sent:,} rows were sent, but {why_no_coefficients(fit)}")


def _say(message: str) -> None:
    click.echo(printable_lines(message), err=True)
