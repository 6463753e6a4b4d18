"""What a forecast is asked, for one fit or for a fleet."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict, get_args

import numpy as np

from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level

type Direction = Literal["up", "down"]
type Interval = Literal["confidence", "prediction"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction.__value__)
INTERVALS: tuple[Interval, ...] = get_args(Interval.__value__)


class GoalArguments(TypedDict, total=False):
    """The keywords of `Fit.time_to`."""

    direction: Direction | None
    level: float
    interval: Interval
    given: Any
    wander: bool


def by_name(given: Any) -> Any:
    """A row of a pandas table as a dict. Anything else stays as it is."""
    is_row = hasattr(given, "keys") and values.column_names(given) is None and len(given)
    return dict(given) if is_row and isinstance(given.keys()[0], str) else given


class Goal(NamedTuple):
    y: float | None  # None for the ceiling or the floor.
    direction: str | None
    level: float
    interval: str
    given: Any
    wander: bool = True

    @classmethod
    def of(
        cls,
        y: Any,
        direction: str | None = None,
        level: float = 0.95,
        interval: str = "confidence",
        given: Any = None,
        wander: bool = True,
    ) -> Goal:
        if direction is not None:
            check_choice(direction, "direction", DIRECTIONS)
        check_choice(interval, "interval", INTERVALS)
        if (names := values.column_names(given := by_name(given))) is not None:
            given = {str(name): _one(given[name]) for name in names}
        elif given is not None:
            given = _one(given) if isinstance(given, str) else values.number(given, "given")
        if not isinstance(wander, bool | np.bool_):
            raise TypeError(f"wander must be True or False, got {wander!r}")
        y = None if y is None else values.number(y, "y")
        return cls(y, direction, check_level(level), interval, given, bool(wander))

    @classmethod
    def parse(cls, time_to: Any, keywords: Mapping[str, Any]) -> Goal | None:
        """The arguments of a fleet's table."""
        for name in keywords.keys() - cls._fields[1:]:
            raise TypeError(f"table takes no {name!r}")
        return cls.of(time_to, **keywords) if keywords or time_to is not None else None


def _one(value: Any) -> float | str:
    cells = values.as_list(value)
    if len(cells) != 1:
        raise ValueError(f"given must hold one value for each predictor, got {len(cells)}")
    return cells[0] if isinstance(cells[0], str) else values.number(cells[0], "given")
