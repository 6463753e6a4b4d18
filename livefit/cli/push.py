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
from livefit.cli.fit import (
    for_rows,
    kind_for,
    needs_offset,
    require_same_axis,
    require_times,
    why_no_coefficients,
)
from livefit.core.display.text import printable_lines
from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.errors import AccessError, StreamNotFoundError
from livefit.files.cells import folded
from livefit.files.hints import Hints
from livefit.files.problems import LeftOut
lazy from livefit.files.levels import Kind, look_alikes
lazy from livefit.files.reader import Choice, RowReader
lazy from livefit.files.source import Source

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
    arguments.require_one_model(options, choice["x"], choice["y"])
    with flags.connect(server) as client:
        resumes = Path(file.name).is_file() and file.fileno() != 0
        if producer and not resumes:
            raise click.UsageError("--producer is for a file: pipes cannot resume")
        if resumes and not producer:
            path = f"{Path(file.name).resolve()}\n{stream}".encode(errors="replace")
            producer = f"push-{hashlib.blake2b(path, digest_size=16).hexdigest()}"
        source = Source(file, eager=True, growing=resumes and not complete)
        left_out = LeftOut(_say if source.live else lambda _: None)
        known, formula = _model_of(client, stream), options.get("formula")
        if known and not (formula or choice["x"] or choice["y"]):
            formula = known.options.formula
        kinds, otherwise = _kinds_in(known), kind_for(options)
        chosen = Choice(
            **choice, formula=formula, kind_of=lambda x: kinds.get(folded(x), otherwise)
        )
        reader = RowReader(source, chosen, Hints(**hints), left_out, source.live)
        batches: Iterator[Any] = (rows for rows, _ in waiting.with_progress(reader, source))
        first = next(batches)
        opener = client.fleet if choice["by"] else client.stream
        target = opener(stream, producer=producer, **for_rows(options, first))
        _require_same_predictors(target._model, first)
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
    for warning in look_alikes(target._model.x_names, target._model.levels):
        _say(warning)
    if left_out:
        _say(str(left_out))
    if source.unfinished and resumes and not complete:
        _say("The last line has no end, so it may be half written. If it is whole, add --complete.")


def _model_of(client: Any, stream: str) -> Model | None:
    with contextlib.suppress(StreamNotFoundError, AccessError):
        return client.get(stream)._model  # type: ignore[no-any-return]
    return None


def _kinds_in(model: Model | None) -> dict[str, Kind]:
    """A stream that has had rows says what its predictors hold, whatever a file starts with."""
    if not (model and any(model.labels)):
        return {}
    each = zip(model.labels.x_names or model.x_names, model.levels, strict=True)
    return {folded(name): "levels" if levels else "numbers" for name, levels in each}


def _require_same_predictors(model: Model, rows: Rows) -> None:
    """The core takes a lone predictor under any name, but a formula means its own."""
    names = rows.labels.x_names or ()
    has_names = model.options.formula and model.terms.formula.terms
    if has_names and set(map(folded, names)) != set(map(folded, model.x_names)):
        raise click.UsageError(
            f"the stream has the formula {model.options.formula!r}, and these rows have "
            f"{', '.join(map(repr, names))}: leave out -x and -y"
        )


def _require_usable_rows(target: Any, keys: Keys | None, sent: int) -> None:
    """Too few rows or a constant x are no fault here, since the next push may mend them."""
    fit = (target[keys.names[keys.codes[0]]] if keys else target).fit()
    is_empty = not (fit.n or (keys and target.table().n.any()))
    if is_empty or needs_offset(fit):
        raise ValueError(f"{sent:,} rows were sent, but {why_no_coefficients(fit)}")


def _say(message: str) -> None:
    click.echo(printable_lines(message), err=True)
