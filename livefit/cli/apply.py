"""livefit apply"""

import dataclasses
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import livefit
from livefit.cli import arguments, waiting
from livefit.cli.fit import OUTPUT, replacing, require_outputs, require_same_axis
from livefit.core.display import text
from livefit.core.inputs import epoch
from livefit.core.numerics.arrays import Floats
from livefit.files.cells import folded
from livefit.files.hints import Hints
from livefit.files.problems import ColumnError, FileError, LeftOut

if TYPE_CHECKING:
    from livefit.core.model import Model
    from livefit.files.tables import Table

_EPILOG = """\b
Examples:
  livefit apply sensor.livefit readings.csv -o calibrated.csv
  livefit apply sensor.livefit check.csv --solve > /dev/null"""
_Y = -1


@click.command(epilog=_EPILOG)
@click.argument("model", type=click.File("rb"))
@click.argument("file", type=click.File("rb"))
@click.option(
    "--solve", is_flag=True, help="Calibrate the first predictor, even if the file has it."
)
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
    from livefit.files import columns, names
    from livefit.files.fields import Field, read_fields
    from livefit.files.formats import open_table
    from livefit.files.output import CsvWriter, as_times
    from livefit.files.reader import unread
    from livefit.files.source import Source

    require_outputs([output], [model, file])
    waiting.use_kernels_once()
    saved, source, form = _load(model, bool(by)), Source(file), Hints(**hints)
    shape: Model = saved._stream.model
    table = open_table(source, [*(x or shape.x_names), y or shape.y_name, *by], form)
    present, target = _plan(table, shape, x, y, solve)
    timed = shape.labels.time_column if shape.p > 1 else 0
    if timed not in present:
        form.refuse("time_format", "time_unit", reason="no time is read from this file")
    fields = {
        role: Field(table, name, form, False, role == timed, role != _Y)
        for role, name in present.items()
    }
    name = shape.y_name if target == _Y else shape.x_names[target]
    asked = _Asked(saved, target, interval, level, inference)
    key_columns = [j for each in by for j in names.find(table, each)]
    kept, left_out, score = sorted({0, *names.filled(table), *key_columns}), LeftOut(), _Score()
    delimiter = table.delimiter if table.delimiter in (";", "\t") else ","
    with replacing(output, "w") as written:
        writer = CsvWriter(written or sys.stdout, delimiter)
        blocks = read_fields(table, list(fields.values()), key_columns, kept, form, left_out)
        for block, values, _, keys in waiting.with_progress(blocks, source):
            known = dict(zip(fields, values, strict=True))
            for j in known.keys() - {_Y}:
                require_same_axis(shape, j, fields[j].is_date, known[j])
                if j == shape.labels.time_column:
                    known[j] = epoch.in_seconds(known[j])
            added = asked.of(known, keys)
            truth = shape.terms.readable(known[target], target) if target in known else None
            score.add(added, truth, block.lines)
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
    for line in score.report(name, level):
        click.echo(text.printable(line), err=True)
    if left_out:
        click.echo(text.printable_lines(str(left_out)), err=True)


def _load(model: Any, keyed: bool) -> Any:
    from livefit.core.states import codec
    from livefit.core.states.fleet import FleetState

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


def _plan(
    table: "Table", model: "Model", x: tuple[str, ...], y: str | None, solve: bool
) -> tuple[dict[int, str], int]:
    """The file's column for each predictor that it has and for y, and which of them is sought."""
    from livefit.files import names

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
    absent = [j for j in range(model.p) if j not in present]
    if not (absent or solve):
        return present, _Y
    if _Y not in present or len(absent) > 1:
        raise ColumnError(
            f"the model needs {', '.join(model.x_names)} to predict, or {model.y_name} to "
            f"calibrate: name them with -x or -y. {names.listing(table)}"
        )
    return present, absent[0] if absent else 0


class _Asked:
    def __init__(
        self, saved: Any, target: int, interval: str, level: float, inference: str
    ) -> None:
        self._saved, self._target, self._inference = saved, target, inference
        self._how = interval, level
        self._fits: dict[str | None, Any] = {}

    def of(self, known: dict[int, Floats], keys: Any) -> dict[str, Any]:
        n = len(next(iter(known.values())))
        added = {name: np.full(n, math.nan) for name in ("value", "lower", "upper")}
        note = np.full(n, "not in the model", object)
        groups: Any = [(None, slice(None))]
        if keys:
            order = keys.codes.argsort(kind="stable")
            starts = np.bincount(keys.codes).cumsum()[:-1]
            groups = zip(keys.names, np.split(order, starts), strict=False)
        for key, rows in groups:
            if key is None or key in self._saved:
                own = {role: column[rows] for role, column in known.items()}
                *ends, note[rows] = self._one(key, own)
                for column, end in zip(added.values(), ends, strict=True):
                    column[rows] = end
        return added | {"note": note}

    def _one(self, key: str | None, known: dict[int, Floats]) -> tuple[Any, ...]:
        if key not in self._fits:
            regression = self._saved if key is None else self._saved[key]
            self._fits[key] = regression.fit(self._inference)
        fit = self._fits[key]
        x = {name: known[j] for j, name in enumerate(fit.x_names) if j != self._target}
        if self._target == _Y:
            found = fit.predict(np.column_stack(list(x.values())), *self._how, original_scale=True)
            why_not = "no reading" if fit.status == "ok" else fit.status
            status = np.where(np.isnan(found.value), why_not, "ok")
        else:
            found = fit.solve(known[_Y], *self._how, x or None)
            status = found.status
        caution = np.where(found.extrapolated, "extrapolated", "")
        return *found[:3], np.where(status != "ok", status, caution)


@dataclasses.dataclass
class _Score:
    rows: int = 0
    extrapolated: int = 0
    judged: int = 0
    error: float = 0.0
    squares: float = 0.0
    outside: int = 0
    without: LeftOut = dataclasses.field(default_factory=LeftOut)

    def add(self, added: dict[str, Any], truth: Floats | None, lines: Any) -> None:
        self.rows += len(lines)
        self.extrapolated += (added["note"] == "extrapolated").sum()
        for note in np.unique(added["note"][np.isnan(added["value"])]):
            self.without.add(note, lines[added["note"] == note])
        if truth is not None:
            errors = added["value"] - truth
            both = np.isfinite(errors)
            self.judged += both.sum()
            self.error += errors[both].sum()
            self.squares += np.square(errors[both]).sum()
            self.outside += (both & ((truth < added["lower"]) | (truth > added["upper"]))).sum()

    def report(self, name: str, level: float) -> list[str]:
        lines = [f"Wrote {self.rows:,} rows, {self.extrapolated:,} of them extrapolated."]
        if self.without:
            lines += ["Without a value:", *str(self.without).split("\n")[1:]]
        if self.judged:
            bias, spread = self.error / self.judged, math.sqrt(self.squares / self.judged)
            lines.append(
                f"Against {self.judged:,} true values of {name}: bias {bias:+.4g}, "
                f"RMS error {spread:.4g}, {self.outside / self.judged:.1%} "
                f"outside the {100 * level:g}% interval"
            )
        return lines
