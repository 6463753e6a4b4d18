"""What can be read from one stream or member."""

from typing import NamedTuple

from livefit.core.diagnostics import Diagnostics
from livefit.core.fit import Fit
from livefit.core.inputs.rows import Rows
from livefit.core.inputs.span import Span
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import STATUS, F
from livefit.core.states.state import State
from livefit.core.statistics.figures import Snapshot


class Answer(NamedTuple):
    snapshot: Snapshot
    sample: Floats | None

    @property
    def version(self) -> int:
        """It is the same in every mode of inference: robust changes only status, f and root."""
        _, estimate, skipped = self.snapshot
        known = estimate.values[: estimate.offsets[1]].tobytes()
        parts = known[: 8 * STATUS], known[8 * STATUS + 8 : 8 * F], known[8 * F + 8 :]
        alarms = b"" if estimate.alarms is None else estimate.alarms.tobytes()
        return hash((*parts, alarms, estimate.latest.tobytes(), *skipped)) % 2**64 or 1


class Query(NamedTuple):
    inference: str = "classical"
    without: Rows | None = None  # This row is left out of the fit.
    sample: bool = False  # The sampled rows are needed too.
    span: Span | None = None

    @property
    def is_slow(self) -> bool:
        return self.sample or self.inference == "robust" or self.span is not None

    @property
    def probe(self) -> Query:
        """The query that tells whether a stream has changed. It is this one, if that is cheap."""
        return Query() if self.is_slow or self.without else self

    def run(self, state: State) -> Answer:
        snapshot = (
            state.without(self.without)
            if self.without
            else state.snapshot(self.inference, self.span)
        )
        state.work_out_course(snapshot[1])
        return Answer(snapshot, state.sampled(snapshot[1].span) if self.sample else None)


class Inspection(NamedTuple):
    """A fit together with what its model checks need, as far as the stream can give those."""

    classical: Snapshot
    chosen: Snapshot  # In the inference that was asked for, unless `refusal` says why not.
    refusal: str | None
    sample: Floats | None

    @classmethod
    def of(cls, state: State, inference: str, span: Span | None = None) -> Inspection:
        classical, refusal = (
            state.snapshot(span=span),
            None if span else state.refusal_of(inference),
        )
        chosen = (
            classical if refusal or inference == "classical" else state.snapshot(inference, span)
        )
        return cls(classical, chosen, refusal, state.sample_rows(classical[1].span))

    def fit_with_checks(self) -> tuple[Fit, Diagnostics | None]:
        """The checks are slow, so call this in a thread."""
        checks = None if self.sample is None else Diagnostics(Fit(*self.classical), self.sample)
        return Fit(*self.chosen, lambda: checks), checks
