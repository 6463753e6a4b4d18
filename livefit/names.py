"""The rules for the names of streams, fleets and producers, which client and engine share."""

import reprlib
from typing import Any

MAX_NAME_LENGTH = 255


def check_name(name: Any, what: str = "a stream's name") -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be text, got {reprlib.repr(name)}")
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ValueError(
            f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters, got {reprlib.repr(name)}"
        )
    return name


def check_fleet_name(name: Any) -> str:
    if "/" in check_name(name):
        raise ValueError(f"a fleet's name must not contain '/', got {reprlib.repr(name)}")
    return str(name)
