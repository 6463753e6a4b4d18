"""Carry an outbox's batches over one StreamRows call, and over another whenever that breaks."""

import contextlib
import logging
import threading
import time

import grpc

from livefit.client.outbox import Outbox
from livefit.client.transport import Transport
from livefit.errors import StorageError, UnknownProducerError, UnreachableError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0

_log = logging.getLogger("livefit")


class Sender:
    """gRPC's own thread draws the requests, and one of ours reads the answers."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._producer = ""
        self.outbox = Outbox(lambda: threading.Thread(target=self._run, daemon=True).start())

    def goodbye(self) -> pb.CloseProducerRequest | None:
        """The request that frees the server of our producer, if it is worth sending."""
        worth = self._producer and not self.outbox.trouble
        return pb.CloseProducerRequest(producer=self._producer) if worth else None

    def _run(self) -> None:
        outbox, pause, since, warned = self.outbox, 0.0, time.monotonic(), False
        while not outbox.rest():
            time.sleep(pause)
            heard, over = outbox.heard, threading.Event()
            try:
                cause, refused = self._converse(over), True
            except Exception as error:  # Whatever it is, the rows must be accounted for.
                cause, refused = error, False
            passing = isinstance(cause, UnreachableError | StorageError)
            outbox.interrupt(over, cause, refused and not passing)
            if isinstance(cause, UnknownProducerError):
                self._producer = ""
                _log.warning(
                    "the livefit server let this client expire, or was restored from a backup"
                )
            elif not (passing or refused):
                outbox.abandon(cause)
            if outbox.heard != heard:
                pause, since, warned = 0.0, time.monotonic(), False
            if passing:
                pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            if time.monotonic() - since > 2 * self._transport.timeout and not (
                warned or outbox.closed
            ):
                warned = True
                _log.warning("livefit keeps its rows and goes on trying: %s", cause)

    def _converse(self, over: threading.Event) -> Exception:
        """Send until a batch is refused, and return why. Raises if the call itself ends."""
        transport = self._transport
        self._producer = self._producer or transport.call_now(pb.OpenProducerRequest()).producer
        requests = self.outbox.requests(self._producer, over)
        with contextlib.closing(transport.stream_rows(requests)) as answers:
            for answer in answers:
                if isinstance(answer, Exception):
                    return answer
                self.outbox.acknowledge()
        raise calls.error_of(grpc.StatusCode.UNAVAILABLE, None, transport.address)
