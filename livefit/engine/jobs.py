"""A write that waits for its commit, and what its caller is told."""

import asyncio
import dataclasses
from typing import Any, NamedTuple

from livefit.core.model import Model
from livefit.engine.catalogue import Target
from livefit.engine.producers import Origin
from livefit.engine.writes import Write
from livefit.errors import ServerError

REFUSALS = ServerError, ValueError  # A write that raises one of these has changed nothing.


class Receipt(NamedTuple):
    """What became of a write's rows. A write of another kind counts as one row."""

    used: int = 0
    skipped: int = 0
    duplicates: int = 0
    model: Model | None = None  # It is None if there is no stream afterwards.
    answer: Any = None  # That of a repair.


@dataclasses.dataclass(slots=True)
class Job:
    target: Target
    write: Write
    origin: Origin
    fleet: bool  # What the write creates is a fleet.
    answer: asyncio.Future[Receipt]
    source: str = ""

    def finish(self, result: Receipt | Exception) -> None:
        if self.answer.done():  # The call was cancelled.
            return
        if isinstance(result, Receipt):
            self.answer.set_result(result)
        else:
            fail(self.answer, result)


def fail(answer: asyncio.Future[Any], error: Exception) -> None:
    answer.set_exception(error)
    answer.exception()  # Otherwise asyncio would log it if the caller has gone.
