"""Send the outbox's batches over a StreamRows call, and over a new one whenever that breaks."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from concurrent import futures

import grpc

from livefit.client.outbox import Outbox
from livefit.client.transport import Transport
from livefit.client.writer import RowWriter
from livefit.errors import ServerError, StorageError, UnknownProducerError, UnreachableError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls

CLOSE_SECONDS = 1.0  # How long to wait for the server to release a producer.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0

_log = logging.getLogger("livefit")


class Sender:
    """Delivers a client's rows. A gRPC thread takes requests, and one of ours reads answers."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._producer = ""
        self._finishing = threading.Lock()
        self.buffering: set[RowWriter] = set()
        self.outbox = Outbox(lambda: threading.Thread(target=self._run, daemon=True).start())

    def collect(self) -> Outbox:
        """Move all buffered points to the outbox, and return it."""
        for writer in list(self.buffering):
            writer.flush()
        return self.outbox

    def time_left(self, start: float) -> float:
        """How much longer the server may stay silent, for a wait that began at `start`."""
        return max(start, self.outbox.answered_at) + self.transport.timeout - time.monotonic()

    def timeout_cause(self) -> Exception:
        silence = grpc.StatusCode.DEADLINE_EXCEEDED
        return self.outbox.last_error or calls.error_of(silence, None, self.transport.address)

    def give_up_producer(self) -> pb.CloseProducerRequest | None:
        """Return the request that releases our producer, unless the server is out of reach."""
        producer, self._producer = "" if self.outbox.last_error else self._producer, ""
        return pb.CloseProducerRequest(producer=producer) if producer else None

    def finish(self) -> None:
        """Flush for a client that was never closed. Lost rows are reported on standard error."""
        with self._finishing:
            flushed, start = self.collect().flushed(None), time.monotonic()
            while not flushed.done() and (left := self.time_left(start)) > 0:
                futures.wait([flushed], left)
            if not flushed.done():
                self.collect().abandon(self.timeout_cause())
            elif request := self.give_up_producer():
                with contextlib.suppress(ServerError):
                    self.transport.call_now(request, CLOSE_SECONDS)
            if failure := self.outbox.take_failure(None):
                print(f"livefit: {failure}", file=sys.stderr)

    def _run(self) -> None:
        outbox, pause, since, warned = self.outbox, 0.0, time.monotonic(), False
        while not outbox.stop_if_idle():
            time.sleep(pause)
            answered_at, ended = outbox.answered_at, threading.Event()
            try:
                cause, refused = self._send(ended), True
            except Exception as error:  # Whatever it is, the rows must be accounted for.
                cause, refused = error, False
            transient = isinstance(cause, UnreachableError | StorageError)
            outbox.requeue(ended, cause, refused and not transient)
            if isinstance(cause, UnknownProducerError):
                self._producer = ""
                _log.warning(
                    "the livefit server let this client expire, or was restored from a backup"
                )
            elif not (transient or refused):
                self.collect().abandon(cause)
            if outbox.answered_at != answered_at:
                pause, since, warned = 0.0, time.monotonic(), False
            if transient:
                pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            overdue = time.monotonic() - since > 2 * self.transport.timeout
            if overdue and not (warned or outbox.closed):
                warned = True
                _log.warning("livefit keeps its rows and goes on trying: %s", cause)

    def _send(self, ended: threading.Event) -> Exception:
        """Send until a batch is refused, and return why. Raises if the call itself ends."""
        transport = self.transport
        self._producer = self._producer or transport.call_now(pb.OpenProducerRequest()).producer

        def requests(producer: str) -> Iterator[bytes]:
            while self.outbox.wait_until_due(ended):
                yield from self.collect().take_requests(producer, ended)

        with contextlib.closing(transport.stream_rows(requests(self._producer))) as answers:
            for answer in answers:
                if isinstance(answer, Exception):
                    return answer
                self.outbox.acknowledge()
        raise calls.error_of(grpc.StatusCode.UNAVAILABLE, None, transport.address)
