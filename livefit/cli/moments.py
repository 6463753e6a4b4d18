"""Dates typed on the command line, which are numbers that remember having been dates."""

import re
from datetime import datetime, tzinfo
from typing import Any

import click

from livefit.core.inputs import values


class Moment(float):
    """Seconds since 1970. If the text named no zone, it was read as UTC."""

    text: str


def from_text(text: str) -> float:
    """Read a number, or an ISO 8601 time as a `Moment`."""
    number = values.from_text(text)
    if not re.match(r"\s*\d{4}(-\d|-?W|\d{4}[T ]\d)", text):
        return number
    moment = Moment(number)
    moment.text = text.strip()
    return moment


def in_zone(value: Any, zone: tzinfo | None) -> Any:
    """Give this zone to each `Moment` in a flag's value that has none of its own."""
    if isinstance(value, dict):
        return {name: in_zone(each, zone) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(in_zone(each, zone) for each in value)
    if not (zone and isinstance(value, Moment)):
        return value
    typed = datetime.fromisoformat(value.text)
    return from_text(typed.replace(tzinfo=typed.tzinfo or zone).isoformat())


def require_time(flag: str, value: Any, name: str, is_time: bool) -> None:
    """Refuse a date for a predictor that holds plain numbers."""
    if isinstance(value, Moment) and not is_time:
        raise click.UsageError(
            f"{flag} has the date {value.text!r}, but {name!r} is not a time: give a number, or "
            "read the column as times with --time-unit or --time-format"
        )
