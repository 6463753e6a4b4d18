"""A regression in this process."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self, Unpack

lazy from matplotlib.figure import Figure

from livefit.core.diagnostics import Diagnostics
from livefit.core.fit import Fit
from livefit.core.inputs.arguments import (
    Inference,
    Summarised,
    check_inference,
    check_level,
    summary_of,
)
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import Rows, parse_one_row, parse_rows
from livefit.core.inputs.span import Span, SpanArguments, parse_length, parse_moment
from livefit.core.local import LocalStream, later, residuals_of, robust_estimate_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.options import OptionArguments, Options, documents_options
from livefit.core.states import codec, past
from livefit.core.states.state import State
from livefit.core.statistics.results import Change, Columns
from livefit.core.statistics.trace import TraceColumn, trace_without_learning
lazy from livefit.core.display.plots import draw_fit


@documents_options
class Regression:
    """Least squares over a stream of points, in constant time per point. Any thread may use it.

    >>> reg = Regression()
    >>> reg.extend([1, 2, 3], [2.0, 4.5, 6.0])
    >>> reg.add(4, 8.5)
    >>> round(reg.fit().slope, 6)
    2.1
    """

    _key: str | None = None  # A member of a fleet has one.

    def __init__(self, **options: Unpack[OptionArguments]) -> None:
        self._hold(State(Model.blank(Options.parse(options))))

    def add(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
        """Add one point. `x` is a number, a timestamp, a level, or one value for each predictor.

        With a formula, `x` is a record that has y too.

        `weight` is a precision weight. `at` is the point's time, as a timestamp or in seconds; it
        defaults to `x` if that is a timestamp, and else to now.
        """
        self._stream.put(x, y, weight, at, self._key)

    def extend(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
        """Add many points. `x` is (n,) or (n, p): a list, numpy, pandas, polars or Arrow.

        `weight` and `at` are each one value or n. `at` defaults to `x` if that holds timestamps.
        With a formula, `x` is a table that has y too, and those two may name its columns.
        """
        rows = parse_rows(x, y, weight, at, self._stream.model.options.formula)
        self._stream.submit(rows if self._key is None else rows.under(self._key))

    def fit(
        self,
        inference: Inference = "classical",
        *,
        start: Any = None,
        end: Any = None,
        last: Any = None,
    ) -> Fit:
        """A snapshot of the fit to every point so far, or to a range of the history.

        "robust" inference survives correlated and unequal errors, and "anytime" repeated reading.
        A range is [`start`, `end`), or the time `last`, like "7d", up to the newest row. Its edges
        move out to those of the history's stretches: see the fit's own `start` and `end`.
        """
        stream, key = self._stream, self._key
        check_inference(inference)
        is_range = start is not None or end is not None or last is not None
        span = Span.parse(start, end, last) if is_range else None
        with stream.lock:
            state: State = stream.current(key)
            source = stream.weak, key, state if state.model.options.sample_bounds_rows else None
            model, estimate, skipped = state.snapshot(inference, span)
        if estimate.span is not None:
            robust = partial(robust_estimate_of, span=Span(*estimate.span))
            return Fit(model, estimate, skipped, None, partial(later, *source, robust))
        checks = partial(later, *source, residuals_of)
        return Fit(model, estimate, skipped, checks, partial(later, *source, robust_estimate_of))

    def history(
        self, every: Any, inference: Inference = "classical", **span: Unpack[SpanArguments]
    ) -> Columns:
        """The figures of each period that has rows, such as each "1d", as columns.

        `start`, `end` and `last` are as in `fit`. A period that the history does not resolve is
        longer: each row has its own `start` and `end`.
        """
        check_inference(inference)
        period, chosen = parse_length(every, "every"), Span.parse(**span) or Span()
        return self._stream.read(
            self._key, lambda s: past.periods(s.memory, period, chosen, inference)
        )

    def change(self, at: Any, level: float = 0.95, **span: Unpack[SpanArguments]) -> Change:
        """How the level and the slope changed at this time. Intervals allow for correlation.

        `start`, `end` and `last` limit the rows that are compared, as in `fit`.
        """
        moment, chosen, level = (
            parse_moment(at, "at"),
            Span.parse(**span) or Span(),
            check_level(level),
        )
        return self._stream.read(
            self._key, lambda s: past.change_at(s.memory, moment, chosen, level)
        )

    def forget(self, start: Any = None, end: Any = None, *, dry_run: bool = False) -> int:
        """Remove the rows in [start, end) for good, and return how many. A `dry_run` only counts.

        Raises ValueError, naming the nearest edges, if that would take any other row.
        """
        return self._stream.forget(self._key, Span.to_forget(start, end), dry_run)

    def alter(self, **options: Unpack[OptionArguments]) -> list[str]:
        """Change these options, where None is the default. Returns what that does for past rows.

        Raises ValueError, and changes nothing, if what is kept of past rows does not allow it.
        """
        if self._key is not None:
            raise ValueError("members share their options: alter the fleet")
        return self._stream.alter(options)

    def trace(
        self,
        x: Any,
        y: Any = FROM_DATA,
        weight: Any = None,
        at: Any = None,
        *,
        columns: TraceColumn | Iterable[TraceColumn] | None = None,
        level: float = 0.95,
        learn: bool = True,
        inference: Inference = "classical",
    ) -> Columns:
        """`extend`, and return the chosen columns, each with an entry for every row.

        After the row: `n`, `slope`, `intercept`, `coef`, `stderr`, `p`, the interval `slope_lower`
        to `slope_upper`, and `r2`. Before it: `predicted`, the prediction interval `lower` to
        `upper`, and `z`, the row's error in standard errors. With `inference="anytime"`, `p` and
        the slope's interval hold at every row at once. With `learn=False` the rows are only scored.
        """
        rows = parse_rows(x, y, weight, at, self._stream.model.options.formula)
        if learn:
            return self._trace(rows, columns, level, inference)
        return trace_without_learning(self.fit(inference), rows, columns, level)

    def diagnostics(self, **span: Unpack[SpanArguments]) -> Diagnostics:
        """Checks of the model's assumptions, from the sampled rows. A range is as in `fit`."""
        return Diagnostics(*self._with_sample("classical", Span.parse(**span)))

    def without(self, x: Any, y: Any = FROM_DATA, weight: Any = None) -> Fit:
        """The classical fit with this point, which must be one of its own, left out."""
        rows = parse_one_row(x, y, weight, self._stream.model.options.formula)
        return Fit(*self._stream.read(self._key, lambda state: state.without(rows)))

    def plot(
        self,
        ax: Any = None,
        level: float = 0.95,
        inference: Inference = "classical",
        *,
        band: bool = False,
        **span: Unpack[SpanArguments],
    ) -> "Figure":  # noqa: UP037 (matplotlib may be absent)
        """Draw the sampled points, the line and its intervals, with the simultaneous `band` too."""
        check_inference(inference)
        return draw_fit(*self._with_sample(inference, Span.parse(**span)), ax, level, band)

    def merge(self, other: Summarised) -> None:
        """Add the rows of another regression with the same options, here or on a server."""
        if isinstance(other, Regression):
            self._stream.merge(self._key, other._stream.read(other._key, State.copy))
        else:
            self._stream.merge(self._key, codec.decode_state(summary_of(other)))

    def reset(self) -> None:
        """Forget everything but the options."""
        self._stream.reset()

    def to_bytes(self) -> bytes:
        """The whole state, in a form that later releases also read."""
        return self._stream.read(self._key, codec.encode)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The regression that `to_bytes` saved. Raises ValueError if the bytes are not that."""
        (regression := cls.__new__(cls))._hold(codec.decode_state(data))
        return regression

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} n={self.fit().n}{self._stream.model.options.listed()}>"

    def _hold(self, state: State) -> None:
        self._stream: LocalStream[Any] = LocalStream(state)
        if type(self).add is Regression.add:  # Passing the call on would double its cost.
            self.add = self._stream.add  # type: ignore[method-assign]

    def _trace(
        self, rows: Rows, columns: Any, level: float, inference: str = "classical"
    ) -> Columns:
        return self._stream.trace(
            rows if self._key is None else rows.under(self._key), columns, level, inference
        )

    def _checks(self, **span: Unpack[SpanArguments]) -> Diagnostics | None:
        """`diagnostics`, or None if there is no sample."""
        fit, sample = self._with_sample("classical", Span.parse(**span), State.sample_rows)
        return None if sample is None else Diagnostics(fit, sample)

    def _with_sample(
        self, inference: str, span: Span | None, sample: Any = State.sampled
    ) -> tuple[Fit, Floats]:
        def look(state: State) -> tuple[Fit, Floats]:
            fit = Fit(*state.snapshot(inference, span))
            return fit, sample(state, fit._estimate.span)

        return self._stream.read(self._key, look)
