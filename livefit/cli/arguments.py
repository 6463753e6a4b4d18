"""The groups of flags that commands share: columns, the file's form, options and questions."""

import codecs
import dataclasses
import functools
import re
import zoneinfo
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

import click
from click import option

from livefit.cli.moments import from_text
from livefit.core.inputs import durations
from livefit.core.inputs.arguments import INFERENCES, Inference, check_level
from livefit.core.inputs.span import Span, SpanArguments, parse_length, parse_moment
from livefit.core.inputs.tags import parse_where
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


def parsed(
    name: str,
    metavar: str | None,
    parse: Callable[[Any], Any],
    text: str = "",
    *aliases: str,
    **settings: Any,
) -> Decorator:
    """A flag whose value, or each of whose values, goes through `parse`. `text` is its help."""
    return option(name, *aliases, metavar=metavar, callback=checked(parse), help=text, **settings)


def one_of(name: str, choices: Sequence[str], text: str = "", **settings: Any) -> Decorator:
    """A flag that takes one of the choices. Its help shows any default."""
    return option(name, type=click.Choice(choices), help=text, show_default=True, **settings)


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


def _moment(text: str) -> float:
    parse_moment(text, "it")
    return from_text(text)


def _seconds(text: str) -> float:
    return parse_length(_length(text), "it")


def _given(text: str) -> str:
    if "=" not in text:
        raise ValueError(f"expected NAME=VALUE, got {text!r}")
    return text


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


def _transform(name: str, text: str = "", **settings: Any) -> Decorator:
    choices = [each or "none" for each in transforms.NAMES]
    as_option = checked(lambda each: None if each == "none" else each)
    return one_of(name, choices, text, callback=as_option, **settings)


_repeated = functools.partial(parsed, multiple=True)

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
at = option("--at", metavar="COL", help="Each row's time, if x is not.")
columns = group("choice", ("x", "y", "weight", "at", "by"), x, y, by, weight, at)

timezone = parsed(
    "--timezone",
    "ZONE",
    _timezone,
    "Of times that are written without one, such as Europe/Berlin. By default UTC.",
)
form = group(
    "hints",
    Hints._fields,
    option(
        "--skip", type=click.IntRange(0), default=0, metavar="N", help="Ignore the first N lines."
    ),
    parsed("--delimiter", None, _delimiter, "Between cells, if it is not found."),
    one_of("--decimal", [".", ","], "The decimal mark, if 1,234 could be either."),
    one_of("--date-order", ["dmy", "mdy", "ymd"], "If 02/01/2024 could be either."),
    parsed(
        "--time-format",
        "FORMAT",
        _time_format,
        "How the time is written, for strptime. A space stands between joined columns.",
    ),
    one_of(
        "--time-unit",
        ["s", "ms", "us", "ns", "excel"],
        "The time is a count since 1970, or a spreadsheet's count of days.",
    ),
    timezone,
    parsed("--encoding", None, _encoding, "If not UTF-8, UTF-16 or Windows-1252."),
    option("--sheet", help="Of a workbook that has several tables."),
)

options = group(
    "options",
    [field.name for field in dataclasses.fields(Options)],
    option("--formula", help="The model in R's notation, in place of -x and -y: 'y ~ log(x) + g'."),
    option("--intercept/--no-intercept", default=None, help="Without, fit through the origin."),
    parsed(
        "--x-names", "A,B", lambda text: text.split(","), "Labels in place of the columns' names."
    ),
    option("--y-name", metavar="NAME"),
    _transform("--x-transform", "For all predictors, or repeated for each.", multiple=True),
    _transform("--y-transform"),
    option("--degree", type=int, help="Of a polynomial, up to 5."),
    parsed("--x-offset", "X", from_text, "Subtracted from x."),
    _repeated(
        "--missing", None, float, "A number that means no reading, such as -200.", type=float
    ),
    _repeated(
        "--x-range", "LOW..HIGH", _range, "Leave out rows beyond it. Either end may be empty."
    ),
    parsed("--y-range", "LOW..HIGH", _range),
    parsed("--window", "N|TIME", _length, "Fit the last N rows, or a time such as 15m."),
    parsed("--half-life", "N|TIME", _length, "Let older rows fade."),
    parsed("--max-lead", "TIME", _length, "How far ahead of the clock a row may then be dated."),
    option(
        "--alarm-level", type=float, help="Count the rows outside this interval, such as 0.999."
    ),
    option("--restart-after", type=int, help="Start afresh after so many alarms in a row."),
    one_of("--outliers", ["keep", "skip"], "Skip the rows that lie far beyond the noise."),
    option("--ceiling", type=float, metavar="Y", help="A value that y should stay below."),
    option("--floor", type=float, metavar="Y", help="A value that y should stay above."),
    option("--sample", type=int, help="Rows to keep for the checks and the plot."),
    option("--robust/--no-robust", default=None, help="Keep what robust inference needs."),
    parsed(
        "--history",
        "on|off|WIDTH:TIME,...",
        lambda text: {"on": True, "true": True, "off": False, "false": False}.get(
            text.lower(), text
        ),
        "Summaries by time, such as 1m:3h,1h:90d. For a fleet by default brief.",
    ),
)


def chosen(given: dict[str, Any], fleet: bool) -> dict[str, Any]:
    """The options that were set, checked before any file is read."""
    given = {name: value for name, value in given.items() if value is not None}
    as_usage(Options.parse, given, fleet)
    return given


def require_one_model(options: dict[str, Any], x: Sequence[str], y: str | None) -> None:
    if options.get("formula") and (x or y):
        raise click.UsageError("--formula takes the place of -x and -y: give one or the other")


def as_usage(parse: Callable[..., Any], *given: Any) -> Any:
    """Blame the flags for what it refuses."""
    try:
        return parse(*given)
    except (ValueError, TypeError) as error:
        raise click.UsageError(str(error)) from None


class Questions(NamedTuple):
    predict: list[str] | None = None  # As typed, since only the model tells a level from a number.
    solve: list[float] | None = None
    time_to: float | None = None
    direction: str | None = None
    within: float | None = None
    given: list[str] | None = None
    interval: Any = None
    level: float = 0.95
    inference: Inference = "classical"
    as_json: bool = False
    wander: bool = True
    start: float | None = None
    end: float | None = None
    last: float | None = None
    every: float | None = None
    change: float | None = None
    compare: bool = False
    where: list[str] | None = None
    test: list[str] | None = None
    drop: list[str] | None = None
    zone: tzinfo | None = None  # Of the times in `predict` and `given`.

    @property
    def span(self) -> SpanArguments:
        return {"start": self.start, "end": self.end, "last": self.last}

    @property
    def needs_history(self) -> bool:
        return any(each is not None for each in (*self.span.values(), self.every, self.change))

    def require_use(self, fleet: bool, has_limits: bool = False) -> None:
        """Refuse a flag that qualifies a question which was not asked."""
        forecast = self.time_to is not None
        inverse = forecast or bool(self.solve)
        any_question = inverse or self.predict
        for flag, value, applies, needed in (
            ("--direction", self.direction, forecast, "--time-to"),
            ("--within", self.within, forecast or has_limits, "--time-to"),
            ("--within", self.within, fleet, "a fleet"),
            ("--where", self.where or None, fleet, "a fleet"),
            ("--compare", self.compare or None, fleet, "a fleet"),
            ("--given", self.given, inverse, "--solve or --time-to"),
            ("--interval", self.interval, any_question, "--predict, --solve or --time-to"),
        ):
            if value is not None and not applies:
                raise click.UsageError(f"{flag} needs {needed}")
        as_usage(Span.parse, *self.span.values())
        is_about_a_fit = any_question or self.test or self.drop
        if fleet and is_about_a_fit and (self.every or self.change is not None or self.compare):
            raise click.UsageError("for a fleet, ask --every, --change or --compare by itself")
        if fleet and bool(self.every) + (self.change is not None) + self.compare > 1:
            raise click.UsageError("for a fleet, ask one of --every, --change and --compare")


interval = one_of(
    "--interval",
    ["confidence", "prediction", "band"],
    "What an interval is to hold: the line, a new reading, or the whole line.",
)
level = option("--level", default=0.95, callback=checked(check_level), show_default=True)
inference = one_of("--inference", INFERENCES, default="classical")
start = parsed("--from", "TIME", _moment, "Only the rows from this time on.", "start")
end = parsed("--to", "TIME", _moment, "Only the rows before this time.", "end")
_OF_THE_PAST = ("start", "end", "last", "every", "change", "compare", "where")
where = option(
    "--where",
    multiple=True,
    callback=checked(lambda text: parse_where(text)[0]),
    metavar="TAG=PATTERN",
    help="Only the members whose keys have this tag, such as host=db*. Repeat it for more.",
)
past = group(
    "past",
    _OF_THE_PAST,
    start,
    end,
    parsed("--last", "TIME", _seconds, "Only the rows of so long up to the newest, such as 7d."),
    parsed("--every", "TIME", _seconds, "Give the figures of each such period, such as 1d."),
    parsed("--change", "TIME", _moment, "Say how level and slope changed at this time."),
    option("--compare", is_flag=True, help="Say whether members' slopes differ, and whose."),
    where,
)
questions = group(
    "asked",
    [name for name in Questions._fields if name not in (*_OF_THE_PAST, "zone")],
    _repeated("--predict", "X", str, "Give y at this x. Several predictors are 3,B or x=3,g=B."),
    _repeated("--solve", "Y", float, "Give the x behind this reading.", type=float),
    option("--time-to", type=float, metavar="Y", help="Say when the level will reach this."),
    option(
        "--wander/--no-wander",
        default=True,
        help="Without, --time-to and --predict extend the plain line.",
    ),
    one_of("--direction", ["up", "down"], "Whether that is a ceiling or a floor."),
    parsed(
        "--within",
        "TIME",
        _span,
        "List only a fleet's members that get there so soon, such as 1d, soonest first.",
    ),
    _repeated("--given", "NAME=X", _given, "Another predictor, for --solve and --time-to."),
    _repeated(
        "--test",
        "TERMS",
        str,
        "Test that terms are all zero, as in 'g' or 'x, z', or a contrast, as in 'gB - gC = 2'.",
    ),
    _repeated("--drop", "TERM", str, "Also fit without this term, and compare the two."),
    interval,
    level,
    inference,
    option("--json", "as_json", is_flag=True, help="Print JSON, with the names of Python's Fit."),
)
