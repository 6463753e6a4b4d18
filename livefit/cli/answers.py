"""Print a fit or a fleet's table, with the answers to the questions asked of it."""

import math
from typing import Any

import click
import numpy as np

from livefit.cli.arguments import Questions
from livefit.cli.moments import require_time
from livefit.core.display import sentences, text, times
from livefit.core.display.json_text import as_json
from livefit.core.fit import Fit
from livefit.core.model import Model
from livefit.core.statistics.figures import values_of
from livefit.core.statistics.results import Columns
from livefit.files.cells import folded
from livefit.files.problems import LeftOut

_OF_A_FORECAST = ("status", "value", "lower", "upper", "remaining", "fitted", "direction")
_CAUTIONS = ("extrapolated", "curvature")
_TIMES = ("last_at", "restarted_at")
_TIMES_OF_X = ("reaches_at", "reaches_lower", "reaches_upper")
_OF_THE_LINE = ("intercept", "slope", "stderr", "p", "sigma")
_NOT_BESIDE_A_FORECAST = (*_OF_THE_LINE, "skipped", "alarms", "alarm_run", "restarted_at")
_ONLY_IN_JSON = ("intercept_stderr", "intercept_p", "age", "remaining", "last_score")


def require_time_axis(model: Model, asked: Questions) -> None:
    """Refuse a question that has a date for a predictor which is not a time."""
    if not model.predictors:  # A stream with no rows has no axis yet.
        return
    places = {folded(name): j for j, name in enumerate(model.x_names)}
    for point in asked.predict or ():
        for j, x in enumerate(point[: model.p]):
            require_time("--predict", x, model.x_names[j], model.labels.time_column == j)
    for name, x in asked.given or ():
        if (k := places.get(folded(name))) is not None:
            require_time("--given", x, model.x_names[k], model.labels.time_column == k)


def describe_fit(fit: Fit, asked: Questions) -> tuple[list[str], dict[str, Any]]:
    """Paragraphs for a person, and the same for JSON."""
    asked.require_use(fleet=False)
    require_time_axis(fit._model, asked)
    facts: dict[str, Any] = values_of(fit) | {"confint": fit.confint(asked.level)}
    lines = []
    for x in asked.predict or ():
        kind, found = asked.interval or "confidence", _predict(fit, x, asked)
        facts.setdefault("predict", []).append({"x": x, "interval": kind, **found._asdict()})
        lines.append(sentences.prediction(fit, x, found, kind, asked.level))
    for y in asked.solve or ():
        kind, solved = asked.interval or "prediction", _solve(fit, y, asked)
        facts.setdefault("solve", []).append({"y": y, "interval": kind, **solved._asdict()})
        lines.append(sentences.solution(fit, y, _given(fit, asked), solved, kind, asked.level))
    paragraphs = ["\n".join(lines)]
    if asked.time_to is not None:
        forecast = fit.time_to(asked.time_to, **_goal(fit, asked))
        facts["time_to"] = {name: getattr(forecast, name) for name in _OF_A_FORECAST + _CAUTIONS}
        paragraphs.append(str(forecast))
    return paragraphs, facts


def print_fit(regression: Any, asked: Questions, left_out: LeftOut | None = None) -> None:
    """Of a `Regression` or a stream."""
    fit = regression.fit(asked.inference)
    answers, facts = describe_fit(fit, asked)
    checks = regression._checks()
    if asked.as_json:
        facts["checks"] = [verdict._asdict() for verdict in checks.verdicts] if checks else None
        _print_json(facts, left_out)
    else:
        _print(fit, _printable(left_out), checks, *answers)


def print_fleet(fleet: Any, asked: Questions, left_out: LeftOut | None = None) -> None:
    asked.require_use(fleet=True)
    keys = fleet.keys()
    first = fleet[keys[0]].fit() if keys else None
    if first:
        require_time_axis(first._model, asked)
    goal = _goal(first, asked) if first and asked.time_to is not None else {}
    table = fleet.table(asked.inference, asked.time_to, **goal)
    if asked.within is not None:
        soon = table.remaining.argsort(kind="stable")[: (table.remaining <= asked.within).sum()]
        table = Columns({name: column[soon] for name, column in table.items()})
    questions = ("predicted", _predict, asked.predict), ("solved", _solve, asked.solve)
    fits = [fleet[key].fit(asked.inference) for key in table.key if asked.predict or asked.solve]
    for name, ask, points in questions:
        for i, point in enumerate(points or ()):
            found = np.array([ask(fit, point, asked)[:3] for fit in fits]).reshape(-1, 3)
            head = f"{name}{i + 1}" if i else name
            table.update(zip((head, f"{head}_lower", f"{head}_upper"), found.T, strict=True))
    if asked.as_json:
        members = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        _print_json({"members": members}, left_out)
    else:
        dated = bool(first and first._model.labels.time_column is not None)
        unchecked = "Members are not checked for curvature." * (asked.time_to is not None)
        _print(_as_text(table, dated), unchecked, _printable(left_out))


def _print(*paragraphs: object) -> None:
    click.echo("\n\n".join(str(each) for each in paragraphs if each))


def _print_json(facts: dict[str, Any], left_out: LeftOut | None) -> None:
    click.echo(as_json(facts if left_out is None else facts | {"left_out": left_out.as_json()}))


def _printable(left_out: LeftOut | None) -> str:
    return text.printable_lines(str(left_out)) if left_out else ""


def _as_text(table: Columns, dated: bool) -> str:
    def is_time(name: str) -> bool:
        return name in _TIMES or (dated and name in _TIMES_OF_X)

    def cells(name: str) -> list[str]:
        if is_time(name):
            moments = (times.moment(v) if math.isfinite(v) else "-" for v in table[name])
            return [each.removesuffix(" UTC") for each in moments]
        if table[name].dtype.kind == "f":
            return [text.figure(value, 6) for value in table[name].tolist()]
        return list(map(str, table[name]))

    hidden = {*_ONLY_IN_JSON, "status"}
    hidden.update(_TIMES if np.isnan(table.last_at).all() else ())
    hidden.update(_NOT_BESIDE_A_FORECAST if "forecast" in table else ())
    names = [*(name for name in table if name not in hidden), "status"]
    heads = [f"{name} (UTC)" if is_time(name) else name for name in names]
    return text.as_text([heads, *map(list, zip(*map(cells, names), strict=True))])


def _predict(fit: Fit, x: Any, asked: Questions) -> Any:
    return sentences.predict_one(fit, x, asked.interval or "confidence", asked.level)


def _solve(fit: Fit, y: Any, asked: Questions) -> Any:
    return fit.solve(y, asked.interval or "prediction", asked.level, _given(fit, asked))


def _goal(fit: Fit, asked: Questions) -> dict[str, Any]:
    how = {"level": asked.level, "interval": asked.interval or "confidence"}
    return {"direction": asked.direction, "given": _given(fit, asked), **how}


def _given(fit: Fit, asked: Questions) -> dict[str, Any] | None:
    known = {folded(name): name for name in fit.x_names}
    return {known.get(folded(name), name): value for name, value in asked.given or ()} or None
