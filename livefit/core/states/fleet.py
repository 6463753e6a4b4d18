"""All that a fleet remembers. It has the operations of a `State`. Not safe across threads."""

import bisect
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np

from livefit.core.inputs.goal import Goal
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.groups import group
from livefit.core.model import Model
from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.states import Step
from livefit.core.states.state import Saved, State, bytes_of
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Columns
from livefit.core.statistics.table import table

# A key's object without its text, its places in a dict and a list, and the gaps in the heap that
# growing arrays leave.
_KEY_BYTES = 220


def text_bytes(keys: Collection[str]) -> int:
    return sum(len(key) if key.isascii() else 4 * len(key) for key in keys)


class FleetState(ABC):
    is_fleet = True
    AS_OBJECTS: bool  # Whether each member is a Python object.

    def __init__(self, model: Model) -> None:
        self.model, self._text_bytes = model, 0
        self._sorted: list[str] = []
        self._unsorted: list[str] = []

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

    def size(
        self, model: Model | None = None, rows: int = 0, members: int = 0, text: int = 0
    ) -> int:
        """Its bytes, or what they would be with more rows, members and bytes of text in keys."""
        members, text = self.n + members, self._text_bytes + text
        states = bytes_of(model or self.model, members, self.kept + rows, self.AS_OBJECTS)
        return states + members * _KEY_BYTES + text

    def keys(self) -> list[str]:
        """Sorted. The list is the fleet's own."""
        if self._unsorted:
            self._sorted, self._unsorted = sorted(self._sorted + self._unsorted), []
        return self._sorted

    def load_kernels(self) -> None:
        blank = type(self)(self.model)
        blank.learn(self.model, Rows(np.empty((0, self.model.p)), np.empty(0)).under(""))
        blank.add_members([""])
        blank.estimates([""])
        blank.member("").load_kernels()

    def copy(self) -> "FleetState":
        (twin := type(self)(self.model)).add_members(self.keys())
        twin.load(self.keys(), self.save(self.keys()).joined())
        return twin

    def adopt(self, model: Model) -> None:
        self.model = model

    def add_members(self, keys: list[str]) -> None:
        """Make an empty member of each key that has none."""
        new = [key for key in dict.fromkeys(keys) if key not in self.members]
        self._add_members(new)
        self._unsorted += new
        self._text_bytes += text_bytes(new)

    def member(self, key: str) -> State:
        """It is valid until the fleet next changes. Adopt a new model on the fleet, not on this."""
        if key not in self.members:
            raise KeyError(f"the fleet has no member {reprlib.repr(key)}")
        return self._member(key)

    def remove(self, key: str) -> None:
        self.member(key).clear()
        self._remove(key)
        self._text_bytes -= text_bytes([key])
        del self.keys()[bisect.bisect_left(self.keys(), key)]

    def merge(self, other: "FleetState") -> None:
        self.adopt(self.model.merged(other.model))
        self.add_members(other.keys())
        if other.model.predictors:
            self._merge(other)

    def merge_member(self, key: str, other: State) -> None:
        self.adopt(self.member(key).model.merged(other.model))
        self._member(key).merge(other)

    def table(
        self, keys: list[str], inference: str = "classical", goal: Goal | None = None
    ) -> Columns:
        if refusal := self.model.options.refusal_of(inference):
            raise ValueError(refusal)
        return table(keys, Figures(self.model, *self.estimates(keys, inference)), goal)

    @abstractmethod
    def steps(self, rows: Rows) -> list[Step] | None: ...

    @abstractmethod
    def learn(self, model: Model, rows: Rows) -> int: ...

    @abstractmethod
    def all_skipped(self) -> Ints: ...

    @abstractmethod
    def extent(self) -> tuple[int, float]: ...

    @abstractmethod
    def estimates(self, keys: list[str], inference: str = "classical") -> tuple[Estimate, Ints]:
        """These members' estimates along a leading axis, and their skipped rows."""

    @abstractmethod
    def save(self, keys: list[str]) -> Saved: ...

    @abstractmethod
    def load(self, keys: list[str], saved: Saved) -> None:
        """Give these members, which were the first to be added, what was saved of them."""

    @abstractmethod
    def _add_members(self, new: list[str]) -> None: ...

    @abstractmethod
    def _member(self, key: str) -> State: ...

    @abstractmethod
    def _remove(self, key: str) -> None: ...

    def _merge(self, other: "FleetState") -> None:
        for key in other.keys():  # noqa: SIM118
            self._member(key).merge(other.member(key))


def grouped(model: Model, rows: Rows) -> tuple[Rows, Ints]:
    """The rows in order of their keys' codes, and where each code starts."""
    x, y, weight, at, labels, keys, received = rows
    assert keys
    p = x.shape[1]
    out = np.empty((len(y), p + 1 + (weight is not None) + (at is not None)))
    starts = group(keys.codes, len(keys.names), model.batch(Rows(x, y, weight, at)), out)
    weight, at = None if weight is None else out[:, p + 1], None if at is None else out[:, -1]
    return Rows(out[:, :p], out[:, p], weight, at, labels, None, received), starts
