"""The groups of flags that commands share: columns, the file's form, options and questions."""

import codecs
import dataclasses
import functools
import re
import zoneinfo
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

import click
from click import option

from livefit.cli.moments import from_text
from livefit.core.inputs import durations
from livefit.core.inputs.arguments import INFERENCES, Inference, check_level
from livefit.core.numerics import transforms
from livefit.core.options import Options
from livefit.files.hints import Hints

Decorator = Callable[[Any], Any]


def checked(parse: Callable[[Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """A callback for a flag, from a function that raises ValueError."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            if isinstance(value, tuple):
                return [parse(each) for each in value] or None
            return None if value is None else parse(value)
        except (ValueError, LookupError) as error:
            raise click.BadParameter(str(error)) from None

    return callback


def group(name: str, fields: Any, *flags: Decorator) -> Decorator:
    """Add flags to a command, which gets their values together as a dict under `name`."""

    def decorate(command: Any) -> Any:
        @functools.wraps(command)
        def gathering(**values: Any) -> Any:
            gathered = {field: values.pop(field) for field in fields}
            return command(**values, **{name: gathered})

        return functools.reduce(lambda c, flag: flag(c), reversed(flags), gathering)

    return decorate


def _range(text: str) -> list[Any]:
    ends = re.split(r"\.\.|,", text) if re.search(r"\.\.|,", text) else text.split(":")
    return [from_text(end) if end.strip() else None for end in ends]


def _length(text: str) -> float | str:
    return float(text) if re.fullmatch(r"[\d.]+(e\d+)?", text) else text


def _span(text: str) -> float:
    length = _length(text)
    return length if isinstance(length, float) else durations.parse(length, "it").total_seconds()


def _given(text: str) -> tuple[str, Any]:
    name, equals, number = text.rpartition("=")
    if not equals:
        raise ValueError(f"expected NAME=VALUE, got {text!r}")
    return name, from_text(number)


def _delimiter(text: str) -> str:
    named = {"tab": "\t", "\\t": "\t", "space": "spaces", " ": "spaces"}
    if text not in named and (len(text) != 1 or not text.isascii() or text in '"\r\n'):
        raise ValueError("expected one character, 'tab' or 'space'")
    return named.get(text, text)


def _encoding(name: str) -> str:
    b"a".decode(name, "replace")  # Only text encodings pass.
    return codecs.lookup(name).name


def _time_format(pattern: str) -> str:
    if "%" not in pattern:
        raise ValueError("expected a strptime format, such as '%d.%m.%Y %H:%M'")
    full = pattern if re.search("%[YyGcx]", pattern) else f"%Y {pattern}"
    try:
        datetime.strptime(datetime.now(UTC).strftime(full), full)
    except re.error:
        raise ValueError("a directive may occur only once") from None
    return pattern


def _timezone(name: str) -> tzinfo | None:
    if name.startswith(("+", "-")):
        return datetime.strptime(name, "%z").tzinfo
    if name == "UTC":  # It needs no database of zones.
        return UTC
    if name not in zoneinfo.available_timezones():
        raise ValueError(f"expected a zone such as Europe/Berlin, UTC or +02:00, got {name!r}")
    return zoneinfo.ZoneInfo(name)


_TRANSFORM = click.Choice([name or "none" for name in transforms.NAMES])
_as_transform = checked(lambda name: None if name == "none" else name)

x = option(
    "-x",
    metavar="COL",
    multiple=True,
    help="A predictor, by name or number. Repeat it for several. 'Date+Time' joins columns.",
)
y = option("-y", metavar="COL", help="The response.")
by = option(
    "--by",
    metavar="COL",
    multiple=True,
    help="A key for each row: a fleet, with a regression for each key. 'host+mount' joins columns.",
)
weight = option("--weight", metavar="COL", help="Precision weights.")
columns = group(
    "choice",
    ("x", "y", "weight", "at", "by"),
    x,
    y,
    by,
    weight,
    option("--at", metavar="COL", help="Each row's time, if x is not."),
)

form = group(
    "hints",
    Hints._fields,
    option(
        "--skip", type=click.IntRange(0), default=0, metavar="N", help="Ignore the first N lines."
    ),
    option("--delimiter", callback=checked(_delimiter), help="Between cells, if it is not found."),
    option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, if 1,234 could be either.",
    ),
    option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"]),
        help="If 02/01/2024 could be either.",
    ),
    option(
        "--time-format",
        callback=checked(_time_format),
        metavar="FORMAT",
        help="How the time is written, for strptime. A space stands between joined columns.",
    ),
    option(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns", "excel"]),
        help="The time is a count since 1970, or a spreadsheet's count of days.",
    ),
    option(
        "--timezone",
        callback=checked(_timezone),
        metavar="ZONE",
        help="Of times that are written without one, such as Europe/Berlin. By default UTC.",
    ),
    option("--encoding", callback=checked(_encoding), help="If not UTF-8, UTF-16 or Windows-1252."),
    option("--sheet", help="Of a workbook that has several tables."),
)

options = group(
    "options",
    [field.name for field in dataclasses.fields(Options)],
    option("--intercept/--no-intercept", default=None, help="Without, fit through the origin."),
    option(
        "--x-names",
        callback=checked(lambda text: text.split(",")),
        metavar="A,B",
        help="Labels in place of the columns' names.",
    ),
    option("--y-name", metavar="NAME"),
    option(
        "--x-transform",
        type=_TRANSFORM,
        multiple=True,
        callback=_as_transform,
        help="For all predictors, or repeated for each.",
    ),
    option(
        "--y-transform",
        type=_TRANSFORM,
        callback=_as_transform,
    ),
    option("--degree", type=int, help="Of a polynomial, up to 5."),
    option("--x-offset", callback=checked(from_text), metavar="X", help="Subtracted from x."),
    option(
        "--missing",
        type=float,
        multiple=True,
        callback=checked(float),
        help="A number that means no reading, such as -200.",
    ),
    option(
        "--x-range",
        multiple=True,
        callback=checked(_range),
        metavar="LOW..HIGH",
        help="Leave out rows beyond it. Either end may be empty.",
    ),
    option("--y-range", callback=checked(_range), metavar="LOW..HIGH"),
    option(
        "--window",
        callback=checked(_length),
        metavar="N|TIME",
        help="Fit the last N rows, or a time such as 15m.",
    ),
    option("--half-life", callback=checked(_length), metavar="N|TIME", help="Let older rows fade."),
    option(
        "--max-lead",
        callback=checked(_length),
        metavar="TIME",
        help="How far ahead of the clock a row may then be dated.",
    ),
    option(
        "--alarm-level", type=float, help="Count the rows outside this interval, such as 0.999."
    ),
    option("--restart-after", type=int, help="Start afresh after so many alarms in a row."),
    option("--sample", type=int, help="Rows to keep for the checks and the plot."),
    option("--robust/--no-robust", default=None, help="Keep what robust inference needs."),
)


def chosen(given: dict[str, Any], fleet: bool) -> dict[str, Any]:
    """The options that were set, checked before any file is read."""
    given = {name: value for name, value in given.items() if value is not None}
    try:
        Options.parse(given, fleet)
    except (ValueError, TypeError) as error:
        raise click.UsageError(str(error)) from None
    return given


class Questions(NamedTuple):
    predict: list[list[Any]] | None = None
    solve: list[float] | None = None
    time_to: float | None = None
    direction: str | None = None
    within: float | None = None
    given: list[tuple[str, Any]] | None = None
    interval: Any = None
    level: float = 0.95
    inference: Inference = "classical"
    as_json: bool = False

    def require_use(self, fleet: bool) -> None:
        """Refuse a flag that qualifies a question which was not asked."""
        forecast = self.time_to is not None
        inverse = forecast or bool(self.solve)
        for flag, value, applies, needed in (
            ("--direction", self.direction, forecast, "--time-to"),
            ("--within", self.within, forecast, "--time-to"),
            ("--within", self.within, fleet, "a fleet"),
            ("--given", self.given, inverse, "--solve or --time-to"),
            (
                "--interval",
                self.interval,
                inverse or self.predict,
                "--predict, --solve or --time-to",
            ),
        ):
            if value is not None and not applies:
                raise click.UsageError(f"{flag} needs {needed}")


interval = option(
    "--interval",
    type=click.Choice(["confidence", "prediction", "band"]),
    help="What an interval is to hold: the line, a new reading, or the whole line.",
)
level = option("--level", default=0.95, callback=checked(check_level), show_default=True)
inference = option(
    "--inference", type=click.Choice(INFERENCES), default="classical", show_default=True
)
questions = group(
    "asked",
    Questions._fields,
    option(
        "--predict",
        multiple=True,
        metavar="X",
        callback=checked(lambda text: list(map(from_text, text.split(",")))),
        help="Give y at this x. Commas separate several predictors.",
    ),
    option(
        "--solve",
        multiple=True,
        type=float,
        metavar="Y",
        callback=checked(float),
        help="Give the x behind this reading.",
    ),
    option("--time-to", type=float, metavar="Y", help="Say when the line will reach this."),
    option(
        "--direction",
        type=click.Choice(["up", "down"]),
        help="Whether that is a ceiling or a floor.",
    ),
    option(
        "--within",
        metavar="TIME",
        callback=checked(_span),
        help="List only a fleet's members that get there so soon, such as 1d, soonest first.",
    ),
    option(
        "--given",
        multiple=True,
        metavar="NAME=X",
        callback=checked(_given),
        help="Another predictor, for --solve and --time-to.",
    ),
    interval,
    level,
    inference,
    option("--json", "as_json", is_flag=True, help="Print JSON, with the names of Python's Fit."),
)
