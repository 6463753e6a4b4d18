"""What both ends agree on about a call: addresses, names, pauses and status codes."""

import ipaddress
import reprlib
import secrets
from numbers import Real
from typing import Any

import grpc

from livefit import errors
from livefit.names import check_fleet_name as check_fleet_name
from livefit.names import check_name as check_name

DEFAULT_PORT = 7411
DEFAULT_HTTP_PORT = 7412
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
DEFAULT_WATCH_INTERVAL = 0.1
PING_SECONDS = 10  # How often a client may check that a quiet connection is alive.
# The trailer of every status that the server itself sends. A proxy's statuses lack it.
SERVER_TRAILER = ("livefit-status", "1")
_MAX_SECONDS = 86_400

# The first that matches an exception gives its code.
_ERRORS: dict[grpc.StatusCode, type[Exception]] = {
    grpc.StatusCode.NOT_FOUND: errors.StreamNotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: errors.OptionsConflictError,
    grpc.StatusCode.UNAVAILABLE: errors.UnreachableError,
    grpc.StatusCode.UNAUTHENTICATED: errors.UnauthenticatedError,
    grpc.StatusCode.PERMISSION_DENIED: errors.AccessError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.LimitError,
    grpc.StatusCode.ABORTED: errors.StorageError,
    grpc.StatusCode.DATA_LOSS: errors.DamagedError,
    grpc.StatusCode.OUT_OF_RANGE: errors.GapError,
    grpc.StatusCode.FAILED_PRECONDITION: errors.UnknownProducerError,
    grpc.StatusCode.INVALID_ARGUMENT: ValueError,
}
EXPECTED_ERRORS = tuple(_ERRORS.values())

# Longer text can make gRPC replace the status with one of its own.
_MAX_ERROR_LENGTH = 500


def split_address(address: str, default_port: int = DEFAULT_PORT) -> tuple[str, int]:
    """The host and port of "host:port", "[::1]:port" or a bare host."""
    host, colon, port = address.rpartition(":")
    if not colon or address.endswith("]"):
        host, port = address, str(default_port)
    bracketed = host.startswith("[") and host.endswith("]")
    if not (host and (bracketed or ":" not in host) and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"address must look like {DEFAULT_ADDRESS}, got {reprlib.repr(address)}")
    return host, int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def new_key() -> str:
    """For one write, which can then be sent again."""
    return secrets.token_urlsafe(12)


def check_seconds(seconds: Any, argument: str) -> float:
    if not isinstance(seconds, Real) or not 0 <= float(seconds) <= _MAX_SECONDS:
        raise ValueError(
            f"{argument} must be 0 to {_MAX_SECONDS:,} seconds, got {reprlib.repr(seconds)}"
        )
    return float(seconds)


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    """The status that stands for one of EXPECTED_ERRORS."""
    code = next(code for code, kind in _ERRORS.items() if isinstance(error, kind))
    return code, str(error)[:_MAX_ERROR_LENGTH]


def error_of_call(failure: grpc.RpcError, address: str, tls: bool) -> Exception:
    """The exception for a failed call, whether the server or something on the way failed it."""
    code, details = failure.code(), failure.details()
    trailers: Any = failure.trailing_metadata() or ()
    from_server = SERVER_TRAILER in trailers
    if code in (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN) and not from_server:
        return errors.CallResetError(
            f"the call to {address} was cut off ({details}): if a proxy is on the way, "
            "check its limit on the size of a request"
        )
    error = error_of(code, details, address)
    if tls and code == grpc.StatusCode.UNAVAILABLE and not from_server:
        # gRPC gives a failed handshake the same code as a server that is not there.
        return errors.UnreachableError(f"{error}: if it is running, check both ends' TLS settings")
    return error


def error_of(code: grpc.StatusCode, details: str | None, address: str) -> Exception:
    # A server that stops cancels the calls that outlast its grace.
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return errors.UnreachableError(f"cannot reach a livefit server at {address}")
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return errors.UnreachableError(f"the livefit server at {address} did not answer in time")
    if code in _ERRORS:
        return _ERRORS[code](details)
    return errors.ServerError(f"the server at {address} answered {code.name}: {details}")
