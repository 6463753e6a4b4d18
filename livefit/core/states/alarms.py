"""The part of a state that raises alarms. `scoring` lays out its numbers."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from livefit.core.inputs.span import Span
from livefit.core.kernels.alarms import WIDENING_STEP, AlarmRules
from livefit.core.kernels.first_rows import OVER, ROWS
from livefit.core.kernels.spikes import SpikeRules
from livefit.core.model import Model
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.numerics.scoring import ALARMS, LARGEST_ERROR, PENDING, RESTARTS, RUN
from livefit.core.numerics.screening import RAW_X, RAW_Y, REASONS, TIMES, WEIGHTS, Batch
from livefit.core.states.validity import are_counts, require
from livefit.core.states.widening import Widening
from livefit.core.statistics import student

# With few degrees of freedom, a spike must be farther off than it otherwise would.
_SPIKE_LEVEL = 0.9999
# The limit for jumps widens once false alarms are so many times as common as they should be.
_EXCESS_OF_ALARMS = 5
_SERIES_TERMS = 40
# The rest of the `SpikeRules`. Restarts only need to pass over what no noise could make.
_FOR_RESTARTS, _FOR_OUTLIERS = (20.0, 2.0, 20.0, 2.0, 2**-0.25), (5.0, 0.0, 0.3, 1.2, 1.2**-0.25)
_TAILS = PENDING - LARGEST_ERROR  # The numbers that describe the noise's tails.


class Alarms(NamedTuple):
    """Those of some members, a row each. Unless rows are scored, the rows are empty.

    Behind the figures come the pending rows, what `first_rows` keeps, and the terms' scores.
    """

    model: Model
    table: Floats

    @staticmethod
    def size(model: Model) -> int:
        """The doubles of one member."""
        first_rows = model.first_rows and ROWS + model.first_rows * (_row_width(model) - 1)
        return _counter(model) + first_rows + _scored_terms(model) if model.options.is_scored else 0

    @classmethod
    def blank(cls, model: Model, members: int) -> Floats:
        table = np.zeros((members, cls.size(model)))
        if table.size:
            table[:, [scoring.LAST_SCORE, scoring.RESTARTED_AT, scoring.OLD_MSE]] = math.nan
            table[:, scoring.HEARD_AT] = -math.inf
        return table

    @property
    def may_redo(self) -> bool:
        """Whether the first member still keeps its first rows."""
        return bool(self.model.first_rows and self.table[0, _counter(self.model)] != OVER)

    def end_first_rows(self, members: Any = slice(None)) -> None:
        """For when those are no longer all the rows of these members."""
        if self.model.first_rows:
            self.table[members, _counter(self.model)] = OVER

    def widened(self, widening: Widening) -> Floats:
        new, (old, m) = (
            Alarms(widening.new, self.blank(widening.new, len(self.table))),
            (self.model, self.model.k + 1),
        )
        new.table[:, :PENDING] = self.table[:, :PENDING]
        if _scored_terms(old):
            new._term_scores()[:, widening.new_terms] = self._term_scores()[:, widening.old_terms]
        if old.first_rows:
            new.table[:, _counter(new.model) :][:, :ROWS] = self.table[:, _counter(old) :][:, :ROWS]
        for (ours, is_used), (theirs, _) in zip(self._held(), new._held(), strict=True):
            rows, wide_m = ours[is_used], new.model.k + 1
            rest = np.hstack([rows[:, m : m + RAW_X], widening.raw(rows[:, m + RAW_X :])])
            x = rest[:, RAW_X : RAW_X + new.model.p]
            batch = Batch(x, rest[:, RAW_Y], *(np.empty(0),) * 2, LARGEST)
            terms = new.model.terms.screen(batch)[:wide_m].T
            theirs[:, : ours.shape[1]][is_used] = np.hstack([terms, rest])
        return new.table

    def _term_scores(self) -> Floats:
        return self.table[:, self.table.shape[1] - _scored_terms(self.model) :]

    def _held(self) -> list[tuple[Floats, Any]]:
        """The room for the pending rows and for the first rows, each with which of it is in use."""
        model, table = self
        if not model.options.is_scored:
            return []
        most, counter, width = model.options.restart_after or 0, _counter(model), _row_width(model)
        pending = table[:, PENDING:counter].reshape(len(table), most, width)
        first = table[:, counter + ROWS :][:, : model.first_rows * (width - 1)]
        first = first.reshape(len(table), model.first_rows, width - 1)
        counts = table[:, counter, None] if model.first_rows else table[:, :1]
        return [
            (pending, np.arange(most) < abs(table[:, RUN, None])),
            (first, np.arange(model.first_rows) < counts),
        ]

    def figures(self) -> Floats | None:
        """What a fit gets of each member."""
        return self.table[:, :PENDING].copy() if self.model.options.alarm_level else None

    def follow_with(self, later: Floats, scored: int) -> None:
        """Go on with a state that began blank and `scored` so many rows, with no restarts."""
        if self.table.size and scored:
            state = self.table[0]
            unbroken = abs(later[RUN]) == scored and later[RUN] * state[RUN] > 0
            state[ALARMS] += later[ALARMS]
            state[scoring.LAST_SCORE] = later[scoring.LAST_SCORE]
            state[RUN] = later[RUN] + unbroken * state[RUN]

    def merge(self, slots: Ints, empty: Ints, other: Alarms, have_rows: Any) -> Ints:
        """Returns how many pending rows of each other member are now left out.

        Counts add up if they mean the same. The `empty` ones of our slots go on where theirs were.
        """
        theirs, a, b = other.table, self.model.options, other.model.options
        pending = abs(theirs[:, RUN]) if b.restart_after else np.zeros(len(theirs))
        self.end_first_rows(slots[have_rows | bool(b.window)])
        if (
            a.is_scored
            and b.is_scored
            and (a.alarm_level, a.restart_after) == (b.alarm_level, b.restart_after)
        ):
            ours, at = self.table[slots], scoring.RESTARTED_AT
            ours[:, [ALARMS, RESTARTS]] += theirs[:, [ALARMS, RESTARTS]]
            ours[:, at] = np.fmax(ours[:, at], theirs[:, at])
            shared = slice(None if a.outliers == b.outliers else _counter(self.model))
            ours[empty, shared], pending[empty] = theirs[empty, shared], 0
            self.table[slots] = ours
        return pending.astype(np.int64)

    def pending(self) -> Floats:
        """The columns [x, y, weight, at] of the rows that the first member holds out."""
        rows, m = self._pending_rows(), self.model.k + 1
        return rows[
            :, [*range(m + RAW_X, m + RAW_X + self.model.p), m + RAW_Y, m + WEIGHTS, m + TIMES]
        ].T

    def forget(self, span: Span, newest: float) -> None:
        """Drop the first member's pending rows in the span. `newest` is the last learned time."""
        if not self.table.size:
            return
        self.end_first_rows()
        state, rows, times = self.table[0], self._pending_rows(), self.pending()[-1]
        stays = ~span.holds(times)
        if span.holds(times.max(initial=newest)):
            state[scoring.LAST_SCORE] = math.nan
        if len(rows) or span.holds(newest):
            rows[: stays.sum()], state[RUN] = rows[stays], np.sign(state[RUN]) * stays.sum()
        if span.holds(state[scoring.HEARD_AT]):
            state[scoring.HEARD_AT] = times[stays].max(initial=-math.inf)

    def continued_as(self, model: Model, have_rows: Any) -> Floats:
        """The table under other options. Pending rows stay only if `restart_after` does."""
        table, old, new = self.blank(model, len(self.table)), self.model.options, model.options
        Alarms(model, table).end_first_rows(have_rows)
        if not (old.alarm_level and new.alarm_level):
            return table
        if old.restart_after == new.restart_after:
            table[:, : _counter(model)] = self.table[:, : _counter(model)]
            return table
        kept = slice(PENDING if old.restart_after and new.restart_after else RUN)
        table[:, kept] = self.table[:, kept]
        table[:, ALARMS] -= abs(self.table[:, RUN]) * bool(
            old.restart_after
        )  # They are scored again.
        table[:, RUN] = 0
        return table

    def _pending_rows(self) -> Floats:
        count = int(abs(self.table[0, RUN])) if self.model.options.restart_after else 0
        return self.table[0, PENDING : _counter(self.model)].reshape(-1, _row_width(self.model))[
            :count
        ]

    def save(self) -> Floats:
        """The tails go in the room of the last pending row, which is never in use at rest."""
        scores = self._term_scores()
        if self.model.options.outliers:  # Of the first rows, only those in use.
            rows, is_used = self._held()[1]
            head = self.table[:, : _counter(self.model) + ROWS]
            return np.concatenate([head, rows[is_used], scores], None)
        saved = np.delete(self.table[:, : _counter(self.model)], slice(LARGEST_ERROR, PENDING), 1)
        if self.model.options.restart_after:
            saved[:, -_TAILS:] = self.table[:, LARGEST_ERROR:PENDING]
        return np.concatenate([saved, scores], None)

    @classmethod
    def load(
        cls, model: Model, members: int, numbers: Floats, has_tails: bool
    ) -> tuple[Floats, Floats]:
        """The table that `numbers` start with, and the rest of them."""
        if not model.options.is_scored:
            return cls.blank(model, members), numbers
        is_whole = model.options.outliers
        width = _counter(model) + (ROWS if is_whole else -_TAILS)
        table, rest = numbers[: members * width].reshape(members, width), numbers[members * width :]
        if not is_whole:
            tails = table[:, -_TAILS:] if has_tails else 0
            table = np.insert(table, [LARGEST_ERROR] * _TAILS, tails, axis=1)
        table = np.pad(table, [(0, 0), (0, cls.size(model) - table.shape[1])])
        (rows, is_used), scores = cls(model, table)._held()[1], cls(model, table)._term_scores()
        count = rows[is_used].size
        rows[is_used], rest = rest[:count].reshape(rows[is_used].shape), rest[count:]
        scores[:], rest = rest[: scores.size].reshape(scores.shape), rest[scores.size :]
        require(not table.size or cls(model, table)._is_valid(), "alarms")
        return table, rest

    def _is_valid(self) -> bool:
        model, table = self
        m, runs, most = model.k + 1, abs(table[:, RUN]), model.options.restart_after or 0
        width, counts = _row_width(model) - 1, table[:, _counter(model) :][:, :1]
        pending = np.vstack([rows[is_used, :width] for rows, is_used in self._held()])
        times = pending[:, m + TIMES]
        undated = (times == -math.inf) & (not model.options.by_time)
        return bool(
            are_counts(table[:, [ALARMS, RESTARTS]])
            and are_counts(runs)
            and (model.predictors or not runs.any())
            and (not most or (runs < most).all())
            and (table[:, scoring.HEARD_AT] <= LARGEST).all()
            and (table[:, scoring.USUAL_SCORE] >= 0).all()
            and np.isfinite(self._term_scores()).all()
            and (not model.first_rows or np.isin(counts, range(OVER, model.first_rows)).all())
            and np.isin(pending[:, m + REASONS], (0, 1)).all()
            and (table[:, LARGEST_ERROR:PENDING] >= 0).all()
            and not (abs(table[:, scoring.RESTARTED_AT]) > LARGEST).any()
            and np.isfinite(np.delete(pending, m + TIMES, axis=1)).all()
            and (pending[:, m + WEIGHTS] > 0).all()
            and ((abs(times) <= LARGEST) | undated).all()
        )


def _row_width(model: Model) -> int:
    return model.k + 1 + RAW_X + model.p + 1


def _scored_terms(model: Model) -> int:
    options = model.options
    return model.k if options.outliers or (options.restart_after and model.has_categories) else 0


def _counter(model: Model) -> int:
    """Where the count of the first rows stands."""
    return PENDING + (model.options.restart_after or 0) * _row_width(model)


def alarm_rules(model: Model) -> AlarmRules:
    options = model.options
    level = options.alarm_level or (_SPIKE_LEVEL if options.outliers else None)
    return _rules(level, options.restart_after or 0, model.first_rows, _scored_terms(model))


@functools.lru_cache(maxsize=64)
def _rules(level: float | None, restart_after: int, first_rows: int, terms: int) -> AlarmRules:
    """Kernels have no scipy, so they get Student's quantiles as series."""
    if not level:
        return AlarmRules(SpikeRules(np.empty((0, 0)), *_FOR_RESTARTS), 0, 1.0, 0, 0)
    nodes, limits = chebyshev.chebpts1(_SERIES_TERMS), []
    for each in (level, max(level, _SPIKE_LEVEL)):
        logs = np.log(student.quantile(2 / (nodes + 1), each))
        series = chebyshev.chebfit(nodes, logs, _SERIES_TERMS - 1)
        limits.append([student.quantile(math.inf, each), *series])
    narrowing = WIDENING_STEP ** (_EXCESS_OF_ALARMS * (level - 1))
    spikes = SpikeRules(np.array(limits), *(_FOR_OUTLIERS if first_rows else _FOR_RESTARTS))
    return AlarmRules(spikes, restart_after, narrowing, first_rows, terms)
