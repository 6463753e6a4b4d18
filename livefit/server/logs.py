"""What the log says of things that can happen a thousand times a second."""

import logging
import math
import time

import grpc

from livefit.errors import AccessError, DamagedError, LimitError
from livefit.server import metrics
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls

_SECONDS_APART = 60.0
_last: dict[str, float] = {}

_log = logging.getLogger(__name__)


def seldom(topic: str, message: str, *arguments: object, level: int = logging.WARNING) -> None:
    """Log it, unless this topic came up within the last minute."""
    if time.monotonic() - _last.get(topic, -math.inf) >= _SECONDS_APART:
        _last[topic] = time.monotonic()
        _log.log(level, message, *arguments)


def refusal(error: Exception) -> tuple[grpc.StatusCode, str]:
    """What the caller is told of an error. The operator hears of those that are theirs to mend."""
    if not isinstance(error, calls.EXPECTED_ERRORS):
        metrics.REFUSALS.labels("INTERNAL").inc()
        _log.error("a call failed", exc_info=error)
        return grpc.StatusCode.INTERNAL, "an internal error; see the server's log"
    if isinstance(error, AccessError | DamagedError | LimitError):
        topic = (
            str(error).rpartition(" ")[2] if isinstance(error, LimitError) else type(error).__name__
        )
        seldom(topic, "refused a call: %s", error)
    code, message = calls.status_of(error)
    metrics.REFUSALS.labels(code.name).inc()
    return code, message


def as_message(code: grpc.StatusCode, message: str) -> pb.Refusal:
    return pb.Refusal(code=code.value[0], message=message)
