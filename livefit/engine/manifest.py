"""What is known of a stream without loading it."""

import dataclasses
from array import array

from livefit.engine.backlog import Backlog
from livefit.engine.main_figures import MainFigures
from livefit.engine.store import Record

NO_FIGURES = MainFigures()

Changes = tuple[list[Record], list[int]]  # The records to put, and the ids of those to drop.
NO_CHANGES: Changes = [], []


@dataclasses.dataclass(slots=True)
class Manifest:
    """A stream or a fleet as of the last commit, and the records that hold it."""

    name: str
    fleet: bool
    figures: MainFigures = NO_FIGURES
    size: int = 0  # Its bytes in memory.
    has_limits: bool = False  # It has a ceiling or a floor.
    has_alarms: bool = False
    is_fed: bool = False  # An agent feeds it, so its members count as series.
    head: int = 0
    parts: list[int] = dataclasses.field(default_factory=list)
    length: int = 0  # The bytes of its snapshot.
    log: array[int] = dataclasses.field(default_factory=lambda: array("q"))
    replay_cost: int = 0  # The bytes of the log, with some least number for each entry.
    backlog: Backlog | None = None

    def with_progress(self, others: Changes) -> Changes:
        """Whatever commits the backlog's readings must commit the progress that came with them."""
        waiting = self.backlog.progress.values() if self.backlog else ()
        return [*waiting, *others[0]], others[1]
