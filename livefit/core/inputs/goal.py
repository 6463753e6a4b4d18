"""What a forecast is asked, for one fit or for a fleet."""

from typing import Any, NamedTuple

from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level

DIRECTIONS = ("up", "down")
INTERVALS = ("confidence", "prediction")


class Goal(NamedTuple):
    y: float
    direction: str | None
    level: float
    interval: str
    given: Any

    @classmethod
    def of(
        cls,
        y: Any,
        direction: str | None = None,
        level: float = 0.95,
        interval: str = "confidence",
        given: Any = None,
    ) -> "Goal":
        if direction is not None:
            check_choice(direction, "direction", DIRECTIONS)
        check_choice(interval, "interval", INTERVALS)
        if (names := values.column_names(given)) is not None:
            given = {str(name): values.number(given[name], "given") for name in names}
        elif given is not None:
            given = values.number(given, "given")
        return cls(values.number(y, "y"), direction, check_level(level), interval, given)

    @classmethod
    def parse(cls, time_to: Any, keywords: dict[str, Any]) -> "Goal | None":
        """The arguments of a fleet's table."""
        if time_to is None and keywords:
            raise TypeError(f"{', '.join(keywords)} needs time_to")
        return None if time_to is None else cls.of(time_to, **keywords)
