"""Validate the rows of one stream or fleet as the core does, and put them in the outbox."""

import threading
from typing import Any

from livefit.client.outbox import Outbox
from livefit.core.buffer import RowBuffer
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.wire.rows import batches, request_head


class RowWriter(RowBuffer):
    """Buffers single points, and stays in the set `buffering` until they are in the outbox."""

    def __init__(self, name: str, producer: str | None, model: Model) -> None:
        self.name, self._producer, self.model = name, producer, model

    def attach(self, outbox: Outbox, buffering: set[RowWriter]) -> None:
        """Start to write to this outbox, with an empty buffer."""
        super().__init__(self.model, threading.RLock())
        self._outbox, self._buffering = outbox, buffering
        self.sequence = outbox.sequence(self.name, self._producer)
        self._announced = False
        self._head: tuple[Any, bytes] = None, b""

    def flush(self) -> None:
        """Move the buffered points to the outbox."""
        with self.lock:
            self.drain()
            self._announced = False
            self._outbox.stop_expecting(id(self))
            self._buffering.discard(self)

    def set_model(self, model: Model) -> None:
        """Validate later rows against this model, which the server has just sent."""
        with self.lock:
            self.drain()
            self._follow(model)

    def require_position(self) -> None:
        if self.sequence.needs_position:
            raise ValueError(
                f"the producer {self._producer!r} has sent rows before: call position(), "
                "and go on with the row of that number"
            )

    def _accepting(self) -> None:
        self.require_position()
        if not self._announced:
            self._buffering.add(self)  # First, so that a `close` in another thread finds it.
            self._outbox.expect(id(self))
            self._announced = True

    def _deliver(self, model: Model, rows: Rows) -> None:
        for part in batches(rows):
            described = model.p, part.labels, part.stamped, part.keys and part.keys.names
            if described != self._head[0]:  # Encoding a fleet's names again would cost the most.
                self._head = described, request_head(self.name, part)
            self._outbox.put(self.sequence, self._head[1], part)
