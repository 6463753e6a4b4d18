"""Rows that wait for members that are objects, since a call costs as much as hundreds of rows."""

import dataclasses

import numpy as np

from livefit.core.inputs.reading import Form
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.bulk import learn_groups
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.screening import FUTURE
from livefit.core.states.members import blank_members

_MOST_STEPS = 2**11  # A read of a member first learns its rows, which must not take long.
_MOST_IN_A_FLEET = 2**21


@dataclasses.dataclass(slots=True)
class Waiting:
    """One member's rows, in the order that they came."""

    model: Model  # Its levels give the rows' codes their meaning.
    form: Form
    data: bytearray = dataclasses.field(default_factory=bytearray)

    def rows(self) -> Rows:
        return self.form.rows_in(np.frombuffer(self.data).reshape(-1, self.form.width))


def most_waiting(model: Model, members: int) -> int:
    """The rows that may wait for each member."""
    return min(_MOST_STEPS // (model.k + 1) ** 2, _MOST_IN_A_FLEET // max(members, 1))


def foreseen_skips(model: Model, rows: Rows) -> int | None:
    """How many rows the options rule out. None if that may change as the clock goes on."""
    (records, skipped, *_), edges = blank_members(model, 1, False), np.array([0, len(rows.y)])
    learn_groups(records, skipped, edges, model.terms.design, model.batch(rows))
    return None if skipped[0, FUTURE] else int(skipped.sum())


def may_be_late(times: Floats, newest: float, span: float) -> bool:
    """Whether a time window that has seen nothing after `newest` could skip any of these."""
    newest_so_far = np.maximum(np.maximum.accumulate(times), newest)
    return not (times > newest_so_far - 0.99 * span).all()  # The edge itself is rounded.
