"""livefit apply"""

import sys
from pathlib import Path
from typing import Any

import click

import livefit
from livefit.cli import arguments, waiting
from livefit.cli.fit import OUTPUT, replacing, require_outputs, require_same_axis
from livefit.core.display import text
from livefit.core.inputs import epoch
from livefit.files.cells import folded
from livefit.files.hints import Hints
from livefit.files.problems import ColumnError, FileError, LeftOut
lazy from livefit.cli.rowwise import Asked, Score, in_codes
lazy from livefit.cli.totals import Totals
lazy from livefit.core.model import Model
lazy from livefit.core.states import codec
lazy from livefit.core.states.fleet import FleetState
lazy from livefit.files import columns, names
lazy from livefit.files.fields import Field, read_fields
lazy from livefit.files.formats import open_table
lazy from livefit.files.output import CsvWriter, as_times
lazy from livefit.files.reader import unread
lazy from livefit.files.source import Source
lazy from livefit.files.tables import Table

_EPILOG = """\b
Examples:
  livefit apply sensor.livefit readings.csv -o calibrated.csv
  livefit apply sensor.livefit check.csv --solve > /dev/null
  livefit apply baseline.livefit this-year.csv --total"""
_Y = -1


@click.command(epilog=_EPILOG)
@click.argument("model", type=click.File("rb"))
@click.argument("file", type=click.File("rb"))
@click.option(
    "--solve", is_flag=True, help="Calibrate the first predictor, even if the file has it."
)
@click.option(
    "--total", is_flag=True, help="Print the sum of the predictions in place of the rows."
)
@click.option("--independent", is_flag=True, help="For --total: take errors to be uncorrelated.")
@click.option("--json", "as_json", is_flag=True, help="For --total: print JSON.")
@arguments.x
@arguments.y
@arguments.by
@arguments.one_of("--interval", ["prediction", "confidence"], default="prediction")
@arguments.level
@arguments.inference
@click.option("-o", "--output", type=OUTPUT, help="Where to write. By default standard output.")
@arguments.form
def apply(
    model: Any,
    file: Any,
    solve: bool,
    total: bool,
    independent: bool,
    as_json: bool,
    x: tuple[str, ...],
    y: str | None,
    by: tuple[str, ...],
    interval: str,
    level: float,
    inference: str,
    output: Path | None,
    hints: dict[str, Any],
) -> None:
    """Add predictions or calibrated values to each row of a file, as CSV.

    MODEL comes from `livefit fit --save`. If FILE has the model's predictors, y is predicted; if it
    has y and all but one, that one is solved for. If it also has the true values, the bias and
    the share outside the interval are reported.
    """
    if not total and (independent or as_json):
        raise click.UsageError(f"{'--independent' if independent else '--json'} needs --total")
    require_outputs([output], [model, file])
    waiting.use_kernels_once()
    saved, source, form = _load(model, bool(by)), Source(file), Hints(**hints)
    shape: Model = saved._stream.model
    table = open_table(source, [*(x or _predictors(shape)), y or shape.y_name, *by], form)
    present, target = _plan(table, shape, x, y, solve)
    if total and target != _Y:
        raise ColumnError(f"--total adds up predictions, which need {', '.join(shape.x_names)}")
    timed = shape.labels.time_column if shape.p > 1 else 0
    if timed not in present:
        form.refuse("time_format", "time_unit", reason="no time is read from this file")
    kinds: dict[int, Any] = {j: "levels" for j, levels in enumerate(shape.levels) if levels}
    fields = {
        role: Field(table, name, form, False, role == timed, role != _Y, kinds.get(role, "numbers"))
        for role, name in present.items()
    }
    name = shape.y_name if target == _Y else shape.x_names[target]
    asked = Asked(saved, target, interval, level, inference)
    totals = Totals(asked, independent) if total else None
    key_columns = [j for each in by for j in names.find(table, each)]
    kept, left_out, score = sorted({0, *names.filled(table), *key_columns}), LeftOut(), Score()
    delimiter = table.delimiter if table.delimiter in (";", "\t") else ","
    with replacing(output, "w") as written:
        writer = CsvWriter(written or sys.stdout, delimiter)
        blocks = read_fields(table, list(fields.values()), key_columns, kept, form, left_out)
        for block, values, _, keys, categories in waiting.with_progress(blocks, source):
            known = dict(zip(fields, values, strict=True))
            for j in known.keys() - {_Y}:
                require_same_axis(shape, j, fields[j].is_date, known[j])
                if j == shape.labels.time_column:
                    known[j] = epoch.in_seconds(known[j])
            unknown = in_codes(shape, known, dict(zip(fields, categories, strict=True)))
            added = asked.of(known, keys, len(block.lines))
            for j, rows in unknown.items():
                added["note"][rows] = f"unknown level of {shape.x_names[j]}"
            truth = shape.terms.readable(known[target], target) if target in known else None
            score.add(added, truth, block.lines)
            if totals:
                totals.add(known, keys, added, truth, block.lines)
                if not written:
                    continue
            if target == shape.labels.time_column:
                added |= {end: as_times(added[end]) for end in ("value", "lower", "upper")}
            stem = f"{name}_{'predicted' if target == _Y else 'calibrated'}"
            comma = any(part.styles == (",",) for field in fields.values() for part in field.parts)
            heads = [stem, *(f"{name}_{each}" for each in list(added)[1:])]
            cells = [*(columns.shown(block.columns[j]) for j in kept), *added.values()]
            writer.write([*(table.names[j] for j in kept), *heads], cells, "," if comma else ".")
        if score.rows == sum(score.without.counts.values()):
            reasons = [*unread(list(fields.values())), *score.without.counts, *left_out.counts]
            raise FileError(": ".join(["no row got a value", *reasons[:1]]))
    if totals:
        return totals.print(left_out, as_json)
    for line in score.report(name, level):
        click.echo(text.printable(line), err=True)
    if left_out:
        click.echo(text.printable_lines(str(left_out)), err=True)
    return None


def _load(model: Any, keyed: bool) -> Any:
    data = model.read(2**31)
    try:
        is_fleet = isinstance(codec.decode(data, None), FleetState)
    except ValueError as error:
        raise ValueError(f"cannot use the model {model.name}: {error}") from None
    if is_fleet and not keyed:
        raise click.UsageError("the model is a fleet: name the column of its keys with --by")
    if keyed and not is_fleet:
        raise click.UsageError("--by cannot apply: the model is one regression, not a fleet")
    return (livefit.Fleet if is_fleet else livefit.Regression).from_bytes(data)


def _predictors(model: Model) -> tuple[str, ...]:
    """`y ~ 1` has none that a file could hold."""
    return model.x_names if model.terms.formula.terms else ()


def _plan(
    table: Table, model: Model, x: tuple[str, ...], y: str | None, solve: bool
) -> tuple[dict[int, str], int]:
    """The file's column for each predictor that it has and for y, and which of them is sought."""
    if x and len(x) not in (model.p, model.p - 1):
        raise ColumnError(f"-x must name a column for each of {', '.join(model.x_names)}")
    places = {folded(name): j for j, name in enumerate(model.x_names)}
    by_name = set(map(folded, x)) <= places.keys()
    present = {places[folded(n)]: n for n in x} if by_name else dict(enumerate(x, model.p - len(x)))
    present |= {_Y: y} if y else {}
    labels = model.labels
    learned = [*enumerate(labels.x_names or model.x_names), (_Y, labels.y_name or model.y_name)]
    for role, name in [*learned, *enumerate(model.x_names), (_Y, model.y_name)]:
        if role not in present and (role == _Y or not x) and names.has(table, name):
            present[role] = name
    absent = [j for j in range(len(_predictors(model))) if j not in present]
    if not (absent or solve):
        return present, _Y
    if _Y not in present or len(absent) > 1:
        raise ColumnError(
            f"the model needs {', '.join(model.x_names)} to predict, or {model.y_name} to "
            f"calibrate: name them with -x or -y. {names.listing(table)}"
        )
    numeric = [j for j in absent or range(len(_predictors(model))) if not model.levels[j]]
    if not numeric:
        raise ColumnError(
            f"only a number can be calibrated, and the model needs {', '.join(model.x_names)} to "
            f"predict. {names.listing(table)}"
        )
    return present, numeric[0]
