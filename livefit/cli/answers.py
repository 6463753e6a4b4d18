"""Print a fit or a fleet's table, with the answers to the questions asked of it."""

from typing import Any

import click
import numpy as np

from livefit.cli import hypotheses, points, tables
from livefit.cli.arguments import Questions
from livefit.core.display import changes, sentences, text
from livefit.core.display.json_text import as_json
from livefit.core.display.verdicts import RowNamer, by_position
from livefit.core.fit import Fit
from livefit.core.inputs.tags import selected
from livefit.core.model import Model
from livefit.core.statistics.figures import values_of
from livefit.core.statistics.results import NO_EFFECT, Columns
from livefit.files.problems import LeftOut

_OF_A_FORECAST = ("status", "value", "lower", "upper", "remaining", "fitted", "direction")
_IN_A_TABLE = ("value", "lower", "upper", "f", "p")
_CAUTIONS = ("extrapolated", "curvature", "cycles")


def require_answerable(model: Model, asked: Questions) -> None:
    """Refuse a question about a predictor, a level or a term that the model lacks."""
    points.to_predict(model, asked)
    points.given(model, asked)
    hypotheses.dropped(model, asked.drop or ())
    for typed in asked.test or ():
        hypotheses.parse(model, typed)


def describe_fit(fit: Fit, asked: Questions) -> tuple[list[str], dict[str, Any]]:
    """Paragraphs for a person, and the same for JSON."""
    asked.require_use(fleet=False)
    facts, given = _figures(fit, asked.level), points.given(fit._model, asked)
    if fit._model.slope_term is not None:
        facts["trend"] = fit.trend(asked.level)._asdict()
    lines = []
    for x in points.to_predict(fit._model, asked):
        kind, found = asked.interval or "confidence", _predict(fit, x, asked)
        facts.setdefault("predict", []).append({"x": x, "interval": kind, **found._asdict()})
        lines.append(sentences.prediction(fit, x, found, kind, asked.level))
    for y in asked.solve or ():
        kind, solved = asked.interval or "prediction", _solve(fit, y, asked)
        facts.setdefault("solve", []).append({"y": y, "interval": kind, **solved._asdict()})
        lines.append(sentences.solution(fit, y, given, solved, kind, asked.level))
    for typed in asked.test or ():
        tested = hypotheses.test(fit, typed, asked.level)
        facts.setdefault("test", []).append({"test": typed, **tested._asdict()})
        lines.append(hypotheses.sentence(typed, tested, asked.level))
    paragraphs = ["\n".join(lines)]
    if asked.drop:
        gone = hypotheses.dropped(fit._model, asked.drop)
        compared = fit.compare(smaller := fit.drop(*gone))
        facts["drop"] = {"terms": gone, **compared._asdict(), "fit": _figures(smaller, asked.level)}
        paragraphs.append(text.printable(f"Without {', '.join(gone)}:") + f"\n{smaller}")
        paragraphs.append(f"Against the whole fit: {hypotheses.as_f_test(compared)}")
    if asked.time_to is not None:
        forecast = fit.time_to(asked.time_to, **_goal(fit, asked))
        facts["time_to"] = {name: getattr(forecast, name) for name in _OF_A_FORECAST + _CAUTIONS}
        paragraphs.append(str(forecast))
    return paragraphs, facts


def _figures(fit: Fit, level: float) -> dict[str, Any]:
    return values_of(fit) | {"confint": fit.confint(level), "cov": fit.cov, "vif": fit.vif}


def print_fit(
    regression: Any,
    asked: Questions,
    left_out: LeftOut | None = None,
    name_row: RowNamer = by_position,
) -> None:
    """Of a `Regression` or a stream."""
    fit = regression.fit(asked.inference, **asked.span)
    answers, facts = describe_fit(fit, asked)
    checks = regression._checks(**asked.span)
    if checks:
        checks._name_row = name_row
    if asked.every:
        periods = regression.history(asked.every, asked.inference, **asked.span)
        facts["history"] = tables.as_records(periods)
        answers.append(tables.as_text(periods, fit._model.labels.time_column is not None))
    if asked.change is not None:
        change = regression.change(asked.change, asked.level, **asked.span)
        facts["change"] = change._asdict() | {
            "level": change.level._asdict(),
            "slope": change.slope._asdict(),
            "terms": {name: effect._asdict() for name, effect in change.terms.items()},
        }
        answers.append(changes.of_change(fit._model, change, asked.level))
    if asked.as_json:
        facts["checks"] = [verdict._asdict() for verdict in checks.verdicts] if checks else None
        _print_json(facts, left_out)
    else:
        _print(fit, _printable(left_out), checks, *answers)


def print_fleet(fleet: Any, asked: Questions, left_out: LeftOut | None = None) -> None:
    by_name = {str(key): key for key in fleet.keys()}  # noqa: SIM118
    keys = [by_name[name] for name in selected(list(by_name), asked.where or ())]
    first = fleet[keys[0]].fit() if keys else None
    asked.require_use(True, bool(first and first._model.options.limits))
    if first:
        require_answerable(first._model, asked)
    dated = bool(first and first._model.labels.time_column is not None)
    facts: dict[str, Any] = {}
    if asked.compare:
        comparison = fleet.compare(level=asked.level, where=asked.where, **asked.span)
        table, facts = comparison.members, comparison._asdict()
        remark = changes.of_comparison(comparison, asked.level, dated)
    elif asked.every:
        periods = {k: fleet[k].history(asked.every, asked.inference, **asked.span) for k in keys}
        table, remark = tables.stacked(periods), ""
    elif asked.change is not None:
        table, remark = tables.stacked({key: _change(fleet[key], asked) for key in keys}), ""
    else:
        table = _members(fleet, first, asked)
        remark = "Members are not checked for curvature." * (asked.time_to is not None)
    if asked.as_json:
        _print_json(facts | {"members": tables.as_records(table)}, left_out)
    else:
        _print(tables.as_text(table, dated), remark, _printable(left_out))


def _change(member: Any, asked: Questions) -> Columns:
    """One row. A member that cannot be judged there has the reason as its status."""
    effects, status = [NO_EFFECT] * 2, "ok"
    try:
        effects = member.change(asked.change, asked.level, **asked.span)[:2]
    except ValueError as error:
        status = str(error)
    row = {
        f"{name}_{field}".replace("_value", "_change"): np.array([getattr(effect, field)])
        for name, effect in zip(("level", "slope"), effects, strict=True)
        for field in ("value", "lower", "upper", "p")
    }
    return Columns(row, status=np.array([status], object))


def _members(fleet: Any, first: Fit | None, asked: Questions) -> Columns:
    goal = _goal(first, asked) if first and asked.time_to is not None else {}
    table: Columns = fleet.table(
        asked.inference, asked.time_to, where=asked.where, **asked.span, **goal
    )
    if asked.within is not None:
        soon = table.remaining.argsort(kind="stable")[: (table.remaining <= asked.within).sum()]
        table = Columns({name: column[soon] for name, column in table.items()})
    if not (first and (asked.predict or asked.solve or asked.test or asked.drop)):
        return table
    fits = [fleet[key].fit(asked.inference, **asked.span) for key in table.key]
    gone = [hypotheses.dropped(first._model, asked.drop)] if asked.drop else []
    for name, ask, questions in (
        ("predicted", _predict, points.to_predict(first._model, asked)),
        ("solved", _solve, asked.solve),
        ("test", lambda fit, typed, _: hypotheses.test(fit, typed, asked.level), asked.test),
        ("drop", lambda fit, terms, _: fit.compare(fit.drop(*terms)), gone),
    ):
        for i, question in enumerate(questions or ()):
            found, head = (
                [ask(fit, question, asked) for fit in fits],
                f"{name}{i + 1}" if i else name,
            )
            for field in ask(first, question, asked)._fields:
                if field in _IN_A_TABLE:
                    column = np.array([getattr(each, field) for each in found], float)
                    table[f"{head}_{field}".removesuffix("_value")] = column
    return table


def _print(*paragraphs: object) -> None:
    click.echo("\n\n".join(str(each) for each in paragraphs if each))


def _print_json(facts: dict[str, Any], left_out: LeftOut | None) -> None:
    click.echo(as_json(facts if left_out is None else facts | {"left_out": left_out.as_json()}))


def _printable(left_out: LeftOut | None) -> str:
    return text.printable_lines(str(left_out)) if left_out else ""


def _predict(fit: Fit, x: Any, asked: Questions) -> Any:
    return sentences.predict_one(fit, x, asked.interval or "confidence", asked.level, asked.wander)


def _solve(fit: Fit, y: Any, asked: Questions) -> Any:
    return fit.solve(
        y, asked.interval or "prediction", asked.level, points.given(fit._model, asked)
    )


def _goal(fit: Fit, asked: Questions) -> dict[str, Any]:
    how = {"wander": asked.wander, "level": asked.level, "interval": asked.interval or "confidence"}
    return {"direction": asked.direction, "given": points.given(fit._model, asked), **how}
