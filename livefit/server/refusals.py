"""What a caller is told of an error, and what the operator is."""

import logging

import grpc

from livefit.engine import metrics
from livefit.engine.logs import log_throttled
from livefit.errors import AccessError, DamagedError, LimitError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls

_log = logging.getLogger(__name__)


def refusal(error: Exception) -> tuple[grpc.StatusCode, str]:
    """Count the error and return its status. Those that the operator can mend are logged."""
    if not isinstance(error, calls.EXPECTED_ERRORS):
        metrics.REFUSALS.labels("INTERNAL").inc()
        _log.error("a call failed", exc_info=error)
        return grpc.StatusCode.INTERNAL, "an internal error; see the server's log"
    if isinstance(error, AccessError | DamagedError | LimitError):
        topic = error.limit if isinstance(error, LimitError) else type(error).__name__
        log_throttled(topic, f"refused a call: {error}")
    code, message = calls.status_of(error)
    metrics.REFUSALS.labels(code.name).inc()
    return code, message


def as_message(code: grpc.StatusCode, message: str) -> pb.Refusal:
    return pb.Refusal(code=code.value[0], message=message)
