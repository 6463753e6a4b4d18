"""livefit fit"""

import contextlib
import gc
import importlib
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np

import livefit
from livefit.cli import arguments, moments, waiting
from livefit.cli.arguments import Questions
from livefit.cli.lines import Lines
from livefit.core.inputs import epoch
from livefit.core.inputs.span import Span
from livefit.core.numerics.estimate import COLLINEAR
from livefit.files.hints import Hints
from livefit.files.problems import LeftOut
lazy from livefit.core.inputs.rows import Rows
lazy from livefit.core.numerics.arrays import Ints
lazy from livefit.files.levels import Kind, look_alikes
lazy from livefit.files.reader import Choice, RowReader
lazy from livefit.files.source import Source

OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
# One file's history need not be small.
_FINE_HISTORY = "1s:1h,1m:14d,1h:5y,1d:60y"
_FAR = 10  # So many times their range from 0, the powers of x start to look alike.
_EPILOG = """\b
Examples:
  livefit fit two-columns.csv
  livefit fit air.csv -x Date+Time -y CO --missing -200 --inference robust
  livefit fit meter.csv --formula 'kwh ~ below(temp, 15) + daytype' --test daytype
  livefit fit sensor.xlsx -x ppm -y volts --solve 1.2 --save sensor.livefit
  livefit fit disks.parquet --by host -x time -y used --time-to 95"""


@click.command(epilog=_EPILOG)
@click.argument("file", type=click.File("rb"))
@arguments.columns
@arguments.questions
@arguments.past
@click.option("--plot", type=OUTPUT, help="Draw the points and the line, as PNG, SVG or PDF.")
@click.option(
    "--trace", type=OUTPUT, help="Write each row's prediction and the fit after it, as CSV."
)
@click.option("--save", type=OUTPUT, help="Keep the model, for `livefit apply`.")
@arguments.options
@arguments.form
def fit(
    file: Any,
    choice: dict[str, Any],
    asked: dict[str, Any],
    past: dict[str, Any],
    plot: Path | None,
    trace: Path | None,
    save: Path | None,
    options: dict[str, Any],
    hints: dict[str, Any],
) -> None:
    """Fit a file, and check the model. It needs no server.

    FILE is CSV or its kin, JSON, Parquet or xlsx; or - for standard input.
    """
    gc.set_threshold(100_000)  # Collections take a tenth of the time of the imports.
    questions, is_fleet = (
        Questions(**moments.in_zone(asked | past, hints["timezone"]), zone=hints["timezone"]),
        bool(choice["by"]),
    )
    questions.require_use(is_fleet, (options["ceiling"], options["floor"]) != (None, None))
    arguments.require_one_model(options, choice["x"], choice["y"])
    if is_fleet and plot:
        raise click.UsageError("--plot is for one regression: leave out --by")
    if is_fleet and questions.inference == "robust" and options["robust"] is None:
        options["robust"] = True
    options = arguments.chosen(moments.in_zone(options, hints["timezone"]), is_fleet)
    require_outputs([plot, trace, save], [file])
    if plot:
        os.environ["MPLBACKEND"] = "agg"
        importlib.import_module("livefit.core.display.plots")  # If it is absent, say so now.
    source, left_out = Source(file), LeftOut()
    chosen = Choice(**choice, formula=options.get("formula"), kind_of=lambda _: kind_for(options))
    batches = waiting.read_ahead(RowReader(source, chosen, Hints(**hints), left_out))
    waiting.use_kernels_once()
    # These load here, and not lazily, so that they load while the file is being read.
    from livefit.cli import answers, tracing
    from livefit.cli.skips import Skips

    first = next(batches)
    options = for_rows(options, first[0])
    if questions.needs_history and "history" not in options:
        options["history"] = True if is_fleet or _is_wide(options, first[0]) else _FINE_HISTORY
    fitted: Any = (livefit.Fleet if is_fleet else livefit.Regression)(**options)
    stream = fitted._stream
    require_times(stream.model, first[0])
    located = Lines(bool(stream.model.options.window or stream.model.options.skips_spikes))
    batches = waiting.with_progress(chain([first], batches), source)
    if questions.needs_history:
        batches = (_within(questions, *batch) for batch in batches)
    if trace and first[0].labels.categories:
        batches = tracing.once_levels_are_known(stream, batches)
    with replacing(trace, "w") as traced:
        learn = tracing.learner(stream, traced, questions, "+".join(choice["by"]))
        skips, is_any_learned = Skips(fitted, left_out), False
        for rows, lines in (batch for batch in batches if len(batch[1])):
            is_any_learned = True
            learn(rows, lines)
            if not is_fleet:
                located.note(rows, lines)
            skips.locate(rows, lines)
        skips.finish()
        if not is_any_learned:
            raise ValueError("the file has no rows between --from and --to")
        _require_coefficients(fitted, is_fleet, left_out)
        answers.require_answerable(stream.model, questions)
    for warning in look_alikes(stream.model.x_names, stream.model.levels):
        click.echo(warning, err=True)
    with replacing(save, "wb") as saved:
        if saved:
            saved.write(fitted.to_bytes())
    if is_fleet:
        answers.print_fleet(fitted, questions, left_out)
    else:
        answers.print_fit(fitted, questions, left_out, located.name)
    if plot:
        fitted.plot(level=questions.level, inference=questions.inference, **questions.span).savefig(
            plot, dpi=150
        )


def _is_wide(options: dict[str, Any], rows: Rows) -> bool:
    """Whether the model has, or may come to have, too many terms for a fine history."""
    model = livefit.Regression(**options)._stream.model.admit(rows.x.shape[1], rows.labels)[0]
    return bool(rows.labels.categories) or (model.k > 4 and model.options.degree == 1)


def _within(questions: Questions, rows: Rows, lines: Ints) -> tuple[Rows, Ints]:
    """A file has its rows, so --from and --to need not move out to the edges of stretches."""
    j, span = rows.labels.time_column, Span.parse(questions.start, questions.end) or Span()
    if rows.at is None and j is None:
        raise click.UsageError(
            "that question needs times: name a column with --at, or read x as times with "
            "--time-unit or --time-format"
        )
    times = epoch.in_seconds(rows.x[:, j] if rows.at is None else rows.at)
    chosen = span.holds(times) | ~np.isfinite(times)
    return (rows, lines) if chosen.all() else (rows.take(chosen), lines[chosen])


def _require_coefficients(fitted: Any, is_fleet: bool, left_out: LeftOut) -> None:
    """One member that has coefficients is enough for a fleet."""
    first = (fitted[fitted.keys()[0]] if is_fleet else fitted).fit()
    if _is_usable(first):
        return
    if is_fleet:
        table = fitted.table()
        candidates = table.key[table.n > first._model.options.intercept]
        if any(_is_usable(fitted[key].fit()) for key in candidates):
            return
        first = fitted[table.key[table.n.argmax()]].fit()
    problem = "in the largest member, " * is_fleet + why_no_coefficients(first)
    raise ValueError(" ".join(f"{problem}. {left_out or ''}".split()))


def _is_usable(fit: livefit.Fit) -> bool:
    """An intercept alone is no fit, unless it is all that was asked for."""
    asked_for = fit.coef[bool(fit._model.terms.formula.terms) and fit._model.options.intercept :]
    return not (np.isnan(asked_for).all() or needs_offset(fit))


def needs_offset(fit: livefit.Fit) -> bool:
    """Whether a polynomial lost its powers only because x is far from 0."""
    options, e = fit._model.options, fit._estimate
    is_plain = options.degree > 1 and not options.x_offset and fit.n > options.degree
    is_far = is_plain and 0 < _FAR * (e.high[0] - e.low[0]) < abs(e.low[0])
    return bool(is_far and e.status == COLLINEAR)


def why_no_coefficients(fit: livefit.Fit) -> str:
    """Return the reason, with the flag that may help."""
    options = fit._model.options
    if not fit.n:
        advice = ". If the times are not seconds since 1970, give their --time-unit"
        return "every row was skipped" + advice * options.by_time
    if needs_offset(fit):
        return f"{fit.status}. For a polynomial far from 0, give an --x-offset near the first x"
    lone = [
        name for name, each in zip(fit.x_names, fit._model.levels, strict=True) if len(each) == 1
    ]
    reason = f"{lone[0]!r} has only one level" if lone and fit.status == "ok" else fit.status
    return f"there are no coefficients, with n = {fit.n:,}: {reason}"


def kind_for(options: dict[str, Any]) -> Kind:
    """Options that only numbers can have settle what the predictors hold."""
    transforms = options.get("x_transform")
    is_numeric = options.get("degree", 1) > 1 or "x_offset" in options
    return "numbers" if is_numeric or (transforms and all(transforms)) else "either"


def for_rows(options: dict[str, Any], rows: Rows) -> dict[str, Any]:
    """Check the options against the first rows, and give a polynomial in time its offset."""
    names, _, time_column, *_ = rows.labels
    ranges = options.get("x_range", [])
    for j, name in enumerate(names or ()):
        for end in ranges[j] if j < len(ranges) else ():
            moments.require_time("--x-range", end, name, j == time_column)
        if not j:
            moments.require_time("--x-offset", options.get("x_offset"), name, time_column == 0)
    needed = options.get("degree", 1) > 1 and time_column is not None
    return {"x_offset": float(rows.x[0, 0])} | options if needed else options


def require_times(model: Any, rows: Rows) -> None:
    if model.options.by_time and rows.at is None and rows.labels.time_column is None:
        raise click.UsageError(
            "the window or half-life is a time, and x is not: name a column with --at, "
            "or read x as times with --time-unit or --time-format"
        )


def require_same_axis(model: Any, j: int, dated: bool, values: Any) -> None:
    """Seconds since 1970 pass for timestamps, but a spreadsheet's count of days does not."""
    name, is_time = model.x_names[j], model.labels.time_column == j
    if is_time and not dated and (abs(values) < 1e8).any():
        raise ValueError(
            f"{name!r} has been a time so far, and this file has plain numbers for it: "
            "give their --time-unit"
        )
    if dated and not is_time and model.labels.x_names:
        raise ValueError(f"{name!r} has been a plain number so far, and this file has dates for it")


def require_outputs(outputs: list[Path | None], inputs: list[Any]) -> None:
    """Before the work is done, and so that none destroys an input."""
    for path in filter(None, outputs):
        if not path.absolute().parent.is_dir():
            raise click.UsageError(f"there is no folder for {str(path)!r}")
        being_read = (os.fstat(file.fileno()) for file in inputs)
        if path.exists() and any(os.path.samestat(path.stat(), each) for each in being_read):
            raise click.UsageError(f"{str(path)!r} is being read: write to another file")


@contextlib.contextmanager
def replacing(path: Path | None, mode: str) -> Iterator[Any]:
    """A file that takes the place of any old one only once it is whole."""
    text = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    if path is None or (path.exists() and not path.is_file()):
        with path.open(mode, **text) if path else contextlib.nullcontext() as special:  # type: ignore[call-overload]
            yield special
        return
    draft = path.resolve().with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open(mode, **text) as file:  # type: ignore[call-overload]
            yield file
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)
