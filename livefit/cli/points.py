"""Read the values of predictors that were typed for --predict and --given."""

import re
import reprlib
from typing import Any

import click

from livefit.cli import moments
from livefit.cli.arguments import Questions
from livefit.core.model import Model
from livefit.files.cells import PADDING, folded
from livefit.files.problems import quoted
lazy from livefit.files.levels import among, level_in


def to_predict(model: Model, asked: Questions) -> list[list[Any]]:
    """Each point of --predict, in the order of the model's predictors."""
    points = []
    for typed in asked.predict or ():
        if "=" in typed and not any(typed in levels for levels in model.levels):
            cells = _by_name(model, typed, "--predict")
        else:  # A lone level may hold a comma.
            cells = dict(
                enumerate([typed] if model.p == 1 and model.levels[0] else typed.split(","))
            )
        if sorted(cells) != list(range(model.p)):
            names = ", ".join(model.x_names)
            raise ValueError(f"--predict needs a value for each of {names}, with commas between")
        points.append([_value(model, j, cells[j], asked, "--predict") for j in range(model.p)])
    return points


def given(model: Model, asked: Questions) -> dict[str, Any] | None:
    if not (asked.given and model.predictors):  # A stream with no rows has no names yet.
        return None
    cells = _by_name(model, ",".join(asked.given), "--given")
    return {model.x_names[j]: _value(model, j, c, asked, "--given") for j, c in cells.items()}


def _by_name(model: Model, typed: str, flag: str) -> dict[int, str]:
    """Only a predictor's name starts a new value, since names and levels may hold commas."""
    places = {folded(name): j for j, name in enumerate(model.x_names)}
    places |= {name: j for j, name in enumerate(model.x_names)}
    names = "|".join(map(re.escape, places))
    before, *found = re.split(rf"(?i)(?:^|,)\s*({names})\s*=", typed)
    cells = {
        places[name if name in places else folded(name)]: cell
        for name, cell in zip(found[::2], found[1::2], strict=True)
    }
    if before or 2 * len(cells) < len(found):
        raise click.UsageError(
            f"{flag} takes NAME=VALUE, once each, for {', '.join(map(quoted, model.x_names))}; "
            f"got {quoted(typed)}"
        )
    return cells


def _value(model: Model, j: int, cell: str, asked: Questions, flag: str) -> Any:
    name, cell = model.x_names[j], cell.strip(PADDING)
    if known := model.levels[j]:
        level = cell if cell in known else among(level_in(cell), known)
        alike = [each for each in known if folded(each) == folded(level)]
        if level not in known and len(alike) != 1:
            only = reprlib.repr(list(known))
            raise click.UsageError(
                f"{flag}: {quoted(name)} has no level {quoted(cell)}, only {only}"
            )
        return level if level in known else alike[0]
    try:
        x = moments.in_zone(moments.from_text(cell), asked.zone)
    except ValueError as error:
        if model.options.formula and not any(model.labels):  # Its levels are yet to come.
            return cell
        raise click.UsageError(f"{flag}: for {quoted(name)}, {error}") from None
    if model.predictors:
        moments.require_time(flag, x, name, model.labels.time_column == j)
    return x
