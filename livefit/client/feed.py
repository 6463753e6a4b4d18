"""The writing end of a stream or a fleet: validate as the core does, then fill the outbox."""

from typing import Any

from livefit.client.outbox import Outbox
from livefit.core.inputs.intake import PointIntake
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.wire.rows import batches, request_head


class Feed(PointIntake):
    def __init__(self, name: str, model: Model, outbox: Outbox) -> None:
        super().__init__(model)
        self.name, self._outbox = name, outbox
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

    def _accepting(self) -> None:
        if not self._expected:
            self._outbox.expect(self)
            self._expected = True

    def _deliver(self, model: Model, rows: Rows) -> None:
        for part in batches(rows):
            described = model.p, part.labels, part.keys and part.keys.names
            if described != self._head[0]:  # Encoding a fleet's names again would cost the most.
                self._head = described, request_head(self.name, part)
            self._outbox.put(self.name, self._head[1], part)
