"""All that a fleet remembers. Not safe across threads."""

import bisect
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

import numpy as np

from livefit.core.estimate import Estimate
from livefit.core.inputs.goal import Goal
from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.groups import group
from livefit.core.layout import Ints
from livefit.core.model import Model
from livefit.core.readings.results import Columns
from livefit.core.readings.table import table
from livefit.core.states.bank import raw
from livefit.core.states.footprint import key_bytes
from livefit.core.states.state import State, check_guarantee


class FleetState(ABC):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._sorted: list[str] = []
        self._unsorted: list[str] = []
        self.key_bytes = 0

    @property
    @abstractmethod
    def members(self) -> Collection[str]: ...

    @property
    def n(self) -> int:
        return len(self.members)

    @property
    def kept(self) -> int:
        """How many raw rows its members hold."""
        return 0

    def keys(self) -> list[str]:
        """Sorted. The list is the fleet's own."""
        if self._unsorted:
            self._sorted, self._unsorted = sorted(self._sorted + self._unsorted), []
        return self._sorted

    def load_kernels(self) -> None:
        blank = type(self)(self.model)
        blank.learn(self.model, Rows(np.empty((0, self.model.p)), np.empty(0)).under(""))
        blank.enrol([""])
        blank.table([""])
        blank.member("").load_kernels()

    def adopt(self, model: Model) -> None:
        self.model = model

    def enrol(self, keys: list[str]) -> None:
        """Make an empty member of each key that has none."""
        new = [key for key in dict.fromkeys(keys) if key not in self.members]
        self._enrol(new)
        self._unsorted += new
        self.key_bytes += key_bytes(new)

    def member(self, key: str) -> State:
        """Good until the fleet next changes. Adopt a new model on the fleet, not on this."""
        self.require(key)
        return self._member(key)

    def remove(self, key: str) -> None:
        self.require(key)
        self._remove(key)
        self.key_bytes -= key_bytes([key])
        del self.keys()[bisect.bisect_left(self.keys(), key)]

    def learn(self, model: Model, rows: Rows) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        assert rows.keys
        self.adopt(model)
        return self._learn(rows, rows.keys)

    def single_step(self, rows: Rows) -> Callable[[], int] | None:
        return None

    def merge(self, other: "FleetState") -> None:
        self.adopt(self.model.merged(other.model))
        self.enrol(other.keys())
        if other.model.predictors:
            self._merge(other)

    def merge_member(self, key: str, other: State) -> None:
        self.require(key)
        self.adopt(self.model.merged(other.model))
        self._member(key).merge(other)

    def require(self, key: str) -> None:
        if key not in self.members:
            raise KeyError(f"the fleet has no member {reprlib.repr(key)}")

    def table(
        self, keys: list[str], inference: str = "classical", goal: Goal | None = None
    ) -> Columns:
        check_guarantee(self.model.options, inference)
        return table(self.model, keys, *self.estimates(keys, inference), goal)

    @abstractmethod
    def extent(self) -> tuple[int, float]:
        """As `State.extent`, for all its members."""

    @abstractmethod
    def all_skipped(self) -> Ints:
        """The rows that its members skipped, by reason."""

    @abstractmethod
    def estimates(self, keys: list[str], inference: str = "classical") -> tuple[Estimate, Ints]:
        """These members' estimates along a leading axis, and their skipped rows."""

    @abstractmethod
    def _enrol(self, new: list[str]) -> None: ...

    @abstractmethod
    def _member(self, key: str) -> State: ...

    @abstractmethod
    def _remove(self, key: str) -> None: ...

    @abstractmethod
    def _learn(self, rows: Rows, keys: Keys) -> int: ...

    def _merge(self, other: "FleetState") -> None:
        for key in other.keys():  # noqa: SIM118
            self._member(key).merge(other.member(key))


def grouped(rows: Rows) -> tuple[Rows, Ints]:
    """The rows in order of their keys' codes, and where each code starts."""
    x, y, weight, at, labels, keys, received = rows
    assert keys
    p = x.shape[1]
    out = np.empty((len(y), p + 1 + (weight is not None) + (at is not None)))
    starts = group(keys.codes, len(keys.names), *raw(Rows(x, y, weight, at)), out)
    weight, at = None if weight is None else out[:, p + 1], None if at is None else out[:, -1]
    return Rows(out[:, :p], out[:, p], weight, at, labels, None, received), starts
