"""The file of `livefit serve --config`: its flags, and rules for new streams."""

import difflib
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from livefit.core.inputs import formula as formulas
from livefit.core.inputs.tags import parse_where
from livefit.core.options import OptionArguments, Options, parse_each
from livefit.engine.rules import Rule

_RULE_HEADER = re.compile(r"\s*\[\[\s*rule\s*]]")


class _Mistake(ValueError):  # noqa: N818
    def __init__(self, text: object, key: str | None = None) -> None:
        super().__init__(text)
        self.key = key


def load(ctx: click.Context, _: click.Parameter, path: Path | None) -> list[Rule]:
    """Make the file's flags the command's defaults, and return its rules."""
    if path is None:
        return []
    try:
        settings = tomllib.loads(text := path.read_text("utf-8-sig"))
    except ValueError as error:
        raise click.UsageError(f"{path}: {error}") from None
    tables, rules, place = settings.pop("rule", []), list[Rule](), 0
    try:
        ctx.default_map = dict(_flag(ctx, path, *setting) for setting in settings.items())
        if not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
            raise _Mistake("each rule starts with [[rule]]", "rule")
        for table in tables:
            place += 1
            rules.append(_rule(ctx, table))
    except _Mistake as mistake:
        line = _line_of(text.split("\n"), place, mistake.key)
        raise click.UsageError(f"{path}, line {line}: {mistake}") from None
    return rules


def _flags(ctx: click.Context) -> dict[str, Any]:
    return {each.name: each for each in ctx.command.params if each.name and each.name != "config"}


def _flag(ctx: click.Context, path: Path, key: str, value: Any) -> tuple[str, Any]:
    flags, name = _flags(ctx), key.replace("-", "_")
    if (flag := flags.get(name)) is None:
        raise _unknown(key, flags)
    if flag.multiple:
        value = [str(each) for each in (value if isinstance(value, list) else [value])]
    elif isinstance(value, list | dict):
        raise _Mistake(f"{key} takes one value", key)
    elif not (flag.is_flag and isinstance(value, bool)):
        value = str(path.parent / str(value) if isinstance(flag.type, click.Path) else value)
    try:
        converted = flag.type_cast_value(ctx, value)
        if flag.callback:
            flag.callback(ctx, flag, converted)
    except click.BadParameter as error:
        raise _Mistake(f"{key}: {error.message}", key) from None
    return name, value


def _rule(ctx: click.Context, table: dict[str, Any]) -> Rule:
    fields, options = dict[str, Any](), dict[str, Any]()
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in _flags(ctx):
            raise _Mistake(f"{key} is no part of a rule: move it above the first [[rule]]", key)
        if name not in (known := {*Rule._fields, *OptionArguments.__annotations__} - {"options"}):
            raise _unknown(key, known)
        try:
            if name in Rule._fields:
                fields[name] = _field(name, value)
            else:
                parse_each({name: options.setdefault(name, value)})
        except (ValueError, TypeError) as error:
            raise _Mistake(error, key) from None
    rule = Rule(**fields, options=options)
    if "match" not in fields:
        raise _Mistake('a rule needs the names that it is for, such as match = "disk.*"')
    if rule.where and (options or rule.x or rule.counter is not None):
        raise _Mistake(
            "where cannot choose options or x, since a fleet's members share those", "where"
        )
    if rule.drop and (options or rule.x):
        raise _Mistake("a rule that drops can have no options", "drop")
    if rule.x and not rule.y:
        raise _Mistake('x needs the fields that are fitted on it, such as y = "pressure"', "x")
    try:
        Options.parse(options)
    except ValueError as error:
        raise _Mistake(error) from None
    return _with_x_of_formula(rule) if "formula" in options else rule


def _with_x_of_formula(rule: Rule) -> Rule:
    """Without an x, an agent's samples would have their time taken for the formula's predictor."""
    predictors = formulas.predictors_of(rule.options["formula"])
    fields = () if "time" in predictors else predictors
    if rule.x and set(rule.x) != set(fields):
        raise _Mistake("the formula takes the place of x: leave that out", "x")
    return rule._replace(x=fields)


def _field(name: str, value: Any) -> Any:
    if name == "where":
        return parse_where(value)
    if name in ("drop", "counter"):
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false")
        return value
    texts = value if isinstance(value, list) else [value]
    if not (texts and all(isinstance(each, str) and each for each in texts)):
        raise ValueError(f"{name} must be text, or a list of texts")
    return texts


def _unknown(key: str, known: Collection[str]) -> _Mistake:
    close = difflib.get_close_matches(key, known, 1)
    return _Mistake(
        f"{key!r} is not known here" + (f": did you mean {close[0]}?" if close else ""), key
    )


def _line_of(lines: list[str], rule: int, key: str | None) -> int:
    """Of a key in this rule, counted from 1, or among the flags. Or else of the rule's start."""
    starts = [0, *(i for i, line in enumerate(lines) if _RULE_HEADER.match(line))]
    start = starts[rule] if rule < len(starts) else 0
    defines = re.compile(
        rf"""(^|[{{,])\s*\[*["']?{re.escape(key or "rule")}["']?\s*[=.\]]"""
    ).search
    return 1 + next((i for i in range(start, len(lines)) if defines(lines[i])), start)
