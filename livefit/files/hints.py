"""What the user's flags say about a file."""

from datetime import tzinfo
from typing import NamedTuple

from livefit.files.problems import FlagError


class Hints(NamedTuple):
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: int = 0
    time_format: str | None = None
    time_unit: str | None = None
    timezone: tzinfo | None = None

    def refuse(self, *names: str, reason: str) -> None:
        """Raise if any of these hints was given. `reason` says why it cannot apply."""
        for name in names:
            if getattr(self, name):
                raise FlagError(f"--{name.replace('_', '-')} cannot apply: {reason}")
