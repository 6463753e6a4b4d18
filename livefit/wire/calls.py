"""What both ends agree on about a call: addresses, names, pauses and status codes."""

import reprlib
from numbers import Real
from typing import Any

import grpc

from livefit.errors import OptionsConflictError, ServerError, StreamNotFoundError, UnreachableError

DEFAULT_PORT = 7411
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
DEFAULT_WATCH_INTERVAL = 0.1
MAX_NAME_LENGTH = 255
_MAX_SECONDS = 86_400

# The first that matches an exception gives its code.
_ERRORS: dict[grpc.StatusCode, type[Exception]] = {
    grpc.StatusCode.NOT_FOUND: StreamNotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: OptionsConflictError,
    grpc.StatusCode.UNAVAILABLE: UnreachableError,
    grpc.StatusCode.INVALID_ARGUMENT: ValueError,
}
EXPECTED_ERRORS = tuple(_ERRORS.values())

# Longer text can make gRPC replace the status with one of its own.
_MAX_ERROR_LENGTH = 500


def split_address(address: str) -> tuple[str, int]:
    """The host and port of "host:port", "[::1]:port" or a bare host."""
    host, colon, port = address.rpartition(":")
    if not colon or address.endswith("]"):
        host, port = address, str(DEFAULT_PORT)
    bracketed = host.startswith("[") and host.endswith("]")
    if not (host and (bracketed or ":" not in host) and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"address must look like {DEFAULT_ADDRESS}, got {reprlib.repr(address)}")
    return host, int(port)


def check_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a stream's name must be text, got {reprlib.repr(name)}")
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ValueError(
            f"a stream's name must be 1 to {MAX_NAME_LENGTH} printable characters, "
            f"got {reprlib.repr(name)}"
        )
    return name


def check_fleet_name(name: Any) -> str:
    if "/" in check_name(name):
        raise ValueError(f"a fleet's name must not contain '/', got {reprlib.repr(name)}")
    return str(name)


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


def error_of(code: grpc.StatusCode, details: str | None, address: str) -> Exception:
    if code == grpc.StatusCode.UNAVAILABLE:
        return UnreachableError(f"cannot reach a livefit server at {address}")
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return UnreachableError(f"the livefit server at {address} did not answer in time")
    if code in _ERRORS:
        return _ERRORS[code](details)
    return ServerError(f"the server at {address} answered {code.name}: {details}")
