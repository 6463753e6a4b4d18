"""The writing end of a stream or a fleet: validate as the core does, then fill the outbox."""

from typing import Any

from livefit.client.outbox import Outbox
from livefit.core.inputs.intake import PointIntake
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.wire.rows import batches, request_head


class Feed(PointIntake):
    def __init__(self, name: str, producer: str | None, model: Model, outbox: Outbox) -> None:
        self.name, self._producer, self._model = name, producer, model
        self.attach(outbox)

    def attach(self, outbox: Outbox) -> None:
        """Start with an empty buffer."""
        super().__init__(self._model)
        self._outbox, self.lane = outbox, outbox.lane(self.name, self._producer)
        self._expected = False
        self._head: tuple[Any, bytes] = None, b""

    put = PointIntake._put
    submit = PointIntake._submit

    def hand_over(self) -> None:
        with self._lock:
            self._drain()
            self._expected = False
            self._outbox.collected(self)

    def follow(self, model: Model) -> None:
        """Validate against what the server has just said."""
        with self._lock:
            self._drain()
            self._model = model

    def require_position(self) -> None:
        if self.lane.lost:
            raise ValueError(
                f"the producer {self._producer!r} has sent rows before: call position(), "
                "and go on with the row of that number"
            )

    def _accepting(self) -> None:
        self.require_position()
        if not self._expected:
            self._outbox.expect(self)
            self._expected = True

    def _deliver(self, model: Model, rows: Rows) -> None:
        for part in batches(rows):
            described = model.p, part.labels, part.keys and part.keys.names
            if described != self._head[0]:  # Encoding a fleet's names again would cost the most.
                self._head = described, request_head(self.name, part)
            self._outbox.put(self.lane, self._head[1], part)
