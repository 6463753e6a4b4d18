"""Which streams the operator wants in /metrics."""

from typing import NamedTuple

from livefit.core.inputs.goal import DIRECTIONS


class Selection(NamedTuple):
    pattern: str
    threshold: float | None = None
    direction: str | None = None

    @classmethod
    def parse(cls, text: str) -> Selection:
        """PATTERN, PATTERN=CEILING or PATTERN=FLOOR:down."""
        pattern, equals, goal = text.rpartition("=")
        if not equals:
            return cls(text)
        threshold, _, direction = goal.partition(":")
        try:
            return cls(pattern, float(threshold), DIRECTIONS[DIRECTIONS.index(direction or "up")])
        except ValueError:
            raise ValueError(
                f"expected PATTERN, PATTERN=95 or PATTERN=20:down, got {text!r}"
            ) from None
