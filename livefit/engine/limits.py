"""How much a server takes on. Each limit is a flag of `livefit serve`."""

import dataclasses
import math
from typing import Any

from livefit.core import options
from livefit.engine.machine import available_memory
from livefit.errors import LimitError
from livefit.names import MAX_NAME_LENGTH

MIB = 2**20


def _limit(default: int, what: str, least: int = 1, most: int | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"what": what, "range": (least, most)})


def _up_to(most: int, what: str) -> Any:
    """Declare a limit of the core, which a server can only lower."""
    return _limit(most, what, most=most)


@dataclasses.dataclass(frozen=True)
class Limits:
    max_message: int = _limit(4, "MiB in a message", 4, 256)
    max_summary: int = _limit(1024, "MiB in a summary to merge", 1, 2000)
    max_memory: int = dataclasses.field(
        default_factory=lambda: available_memory() // 2 // MIB,
        metadata={"what": "MiB in all streams together", "range": (1, None)},
    )
    max_streams: int = _limit(1_000_000, "streams and fleets")
    max_series: int = _limit(50_000, "series that agents feed")
    max_name: int = _up_to(MAX_NAME_LENGTH, "characters in a name")
    max_predictors: int = _up_to(options.MAX_PREDICTORS, "predictors")
    max_window: int = _up_to(options.most_window_rows(1), "points in a window")
    max_sample: int = _up_to(options.MAX_SAMPLE, "rows in a sample")
    max_watchers: int = _limit(10_000, "watchers")
    max_producers: int = _limit(100_000, "producers")

    def check(self, limit: str, wanted: float) -> None:
        if wanted > getattr(self, limit):
            raise self.refusal(limit, wanted)

    def refusal(self, limit: str, wanted: float) -> LimitError:
        most, what = getattr(self, limit), self.__dataclass_fields__[limit].metadata["what"]
        return LimitError(
            f"the server allows at most {most:,} {what}, and this needs {math.ceil(wanted):,}: "
            f"see its --{limit.replace('_', '-')}",
            limit=limit,
        )
