"""Gather the columns of a sensor's JSON, and put them into the proto's `Rows`."""

from typing import Any

from livefit.v1 import livefit_pb2 as pb
from livefit.web import messages


def append(columns: dict[str, Any], more: dict[str, Any]) -> None:
    if not columns:
        return columns.update(more)
    if columns.keys() != more.keys() or any(
        not (isinstance(value, list) and isinstance(columns[name], list)) and value != columns[name]
        for name, value in more.items()
    ):
        raise ValueError(
            "the objects of a list must agree on which of x, a time and keys they have"
        )
    for name, value in more.items():
        if isinstance(value, list):
            columns[name] += value
    return None


def fill(rows: pb.Rows, fields: dict[str, Any]) -> None:
    if isinstance(keys := fields.get("keys"), list):
        if not set(map(type, keys)) <= {str, int}:
            raise ValueError('keys must be text or integers, as in {"keys": ["a", 7], ...}')
        fields["keys"] = {"names": list(map(str, keys))}
    messages.fill(rows, fields)


def is_time(value: Any) -> bool:
    return isinstance(value, str) and value[4:5] == "-" and value[:4].isdecimal()
