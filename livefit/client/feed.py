"""The writing end of a stream: validate as a `Regression` does, then fill the outbox."""

from livefit.client.outbox import Outbox
from livefit.core.intake import Intake
from livefit.core.model import Model
from livefit.core.rows import Rows


class Feed(Intake):
    def __init__(self, name: str, model: Model, outbox: Outbox) -> None:
        super().__init__(model)
        self._name, self._outbox = name, outbox
        self._expected = False

    def _deliver(self, model: Model, rows: Rows) -> None:
        self._outbox.put(self._name, rows)

    def _opened(self) -> None:
        if not self._expected:
            self._outbox.expect(self)
            self._expected = True
        super()._opened()

    def hand_over(self) -> None:
        with self._lock:
            self._drain()
            self._expected = False
            self._outbox.collected(self)

    def follow(self, model: Model) -> None:
        """Validate against what the server has just said of the stream."""
        with self._lock:
            self._drain()
            self._model = model
