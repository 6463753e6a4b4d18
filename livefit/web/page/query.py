"""What the page asks. It passes on the fields of its own address, which anybody may have edited."""

import math
import re
import reprlib
from collections.abc import Mapping

from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_inference, check_level
from livefit.core.inputs.goal import DIRECTIONS
from livefit.core.inputs.span import Span
from livefit.core.numerics.arrays import LARGEST
from livefit.engine.alerts import KINDS, Limit
from livefit.engine.survey import ORDERS, Choice, Place


class Query:
    """What a person types is read only when it is needed, so that a slip spoils one answer."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = fields
        self.stream, self.fleet = fields.get("stream", ""), fields.get("fleet", "")
        self.level = check_level(number(self.text("level") or "0.95"))
        self.inference = self.text("inference") or "classical"
        self.direction = self.text("direction") or None
        self.choice = Choice(self.text("search"), self.text("sort") or "need", self.text("only"))
        check_inference(self.inference)
        check_choice(self.direction or "up", "direction", DIRECTIONS)
        check_choice(self.choice.order, "sort", tuple(ORDERS))
        check_choice(self.choice.only or KINDS[0], "only", KINDS)

    def text(self, name: str) -> str:
        return self._fields.get(name, "").strip()

    def predictor(self, j: int) -> str:
        """A level's name may end in a space."""
        return self._fields.get(field_of_predictor(j), "")

    def limit(self) -> Limit | None:
        text = self.text("limit")
        return Limit(number(text), self.direction or "up") if text else None

    def span(self) -> Span | None:
        return Span.parse(*(self.text(name) or None for name in ("start", "end", "last")))

    def start_of_page(self) -> Place | None:
        value, comma, name = self._fields.get("from", "").partition(",")
        return (float(value), name) if comma else None


def field_of_predictor(j: int) -> str:
    return f"x{j + 1}" if j else "x"


def as_start_of_page(place: Place | None) -> str | None:
    return place and f"{place[0]!r},{place[1]}"


def _ungrouped(text: str) -> str:
    """The page prints 20,000, so it takes that too. But 1,5 is no 15."""
    is_grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text.strip())
    return text.replace(",", "") if is_grouped else text


def number(text: str, is_time: bool = False) -> float:
    try:
        value = values.from_text(text) if is_time else float(_ungrouped(text))
    except ValueError:
        value = math.nan
    if not abs(value) <= LARGEST:
        expected = "a time such as 2027-03-01 12:00" if is_time else "a number"
        raise ValueError(f"expected {expected}, got {reprlib.repr(text)}")
    return value
