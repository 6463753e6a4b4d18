"""Protobuf messages from query strings and JSON, by the proto's own mapping."""

import json
import math
import re
from array import array
from collections.abc import Iterable
from typing import Any

import msgspec
from google.protobuf import json_format

from livefit.core import pieces as in_pieces
from livefit.core.inputs.span import parse_length, parse_moment
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import is_repeated
from livefit.wire.rows import packed_field

_COLUMNS = ("x", "y", "weight", "at")
_TIMES = dict.fromkeys(("start", "end", "at"), parse_moment)
_TIMES |= dict.fromkeys(("last", "every", "within", "silence"), parse_length)
_EXTENTS = ("window", "half_life", "halfLife")


def parse_any(body: bytes) -> Any:
    try:
        return _loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f'the body is not JSON, such as {{"y": 21.5}}: {error}') from None


def parse_json(body: bytes) -> dict[str, Any]:
    parsed = parse_any(body or b"{}")
    if not isinstance(parsed, dict):
        raise ValueError('the body must be a JSON object, such as {"x": [1], "y": [2]}')
    return parsed


def _loads(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except ValueError:  # Python's own parser is slower, and also takes NaN and Infinity.
        # Other threads get a turn at each call of a Python function.
        return json.loads(body, parse_int=lambda s: int(s), parse_float=lambda s: float(s))


def fill(message: Any, fields: dict[str, Any]) -> None:
    """Do what `ParseDict` does, but much faster for the columns of a batch."""
    try:
        _fill_columns(message, fields)
        if isinstance(message, pb.Rows):
            _require_known(fields)
            _fill_keys(message, fields)
        elif isinstance(fields.get("rows"), dict) and hasattr(message, "rows"):
            fill(message.rows, fields.pop("rows"))
        else:
            _read_times(message, fields)
        json_format.ParseDict(fields, message)
    except (json_format.ParseError, TypeError, OverflowError) as error:
        raise ValueError(str(error).splitlines()[0]) from None


def option_name(name: str) -> str:
    """From either of its spellings."""
    return str(_field(pb.Options.DESCRIPTOR, name).name)


def _read_times(message: Any, fields: dict[str, Any]) -> None:
    """Times and lengths of time may be written as people do, and `history` as true or false."""
    for name, parse in _TIMES.items():
        if isinstance(value := fields.get(name), str | bool) and hasattr(message, name):
            if isinstance(value, str):  # A query string reads the + of a zone as a space.
                value = re.sub(r"(T[\d:.]+) ", r"\1+", value)
                value = (
                    float(value)
                    if parse is parse_length and re.fullmatch(r"[\d.]+", value)
                    else value
                )
            fields[name] = parse(value, name)
    options = fields.get("options")
    for name, value in options.items() if isinstance(options, dict) else ():
        if name == "history" and isinstance(value, bool):
            options[name] = json.dumps(value)  # type: ignore[index]
        elif name in _EXTENTS and isinstance(value, str | int | float):
            is_time = isinstance(value, str | bool)
            options[name] = {"seconds": parse_length(value, name)} if is_time else {"points": value}  # type: ignore[index]


def _fill_columns(message: Any, fields: dict[str, Any]) -> None:
    for name in _COLUMNS:
        field = message.DESCRIPTOR.fields_by_name.get(name)
        if field and is_repeated(field) and isinstance(fields.get(name), list):
            for piece in in_pieces.pieces(fields.pop(name)):
                try:
                    packed = array("d", piece)
                except TypeError:  # Such as "NaN", or a sensor's null.
                    packed = array("d", (_number(value, name) for value in piece))
                message.MergeFromString(packed_field(field.number, packed))


def _require_known(fields: dict[str, Any]) -> None:
    for name in fields:
        if name in _COLUMNS or not _field(pb.Rows.DESCRIPTOR, name):
            raise ValueError(
                f"{name[:40]!r} is not understood: rows have numbers in x, y, weight and at, and "
                'may have keys, as in {"keys": ["a", "b"], "x": [1, 1], "y": [2.5, 3]}'
            )


def _fill_keys(rows: pb.Rows, fields: dict[str, Any]) -> None:
    if isinstance(keys := fields.get("keys"), dict) and isinstance(keys.get("names"), list):
        rows.keys.names.extend(keys.pop("names"))
    for name in {"keyIndex", "key_index"} & fields.keys():
        rows.key_index.extend(fields.pop(name))


def _number(value: Any, name: str) -> float:
    try:
        return math.nan if value is None else float(value)
    except ValueError, TypeError:
        raise ValueError(
            f'{name} must hold numbers, got {json.dumps(value)[:40]}: write {{"{name}": [1.5, 2]}}'
        ) from None


def from_query(message: Any, query: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Dots lead into messages, a repeated field repeats, and an enum may go without its prefix."""
    fields: dict[str, Any] = {}
    for path, text in query:
        *parents, name = path.split(".")
        target, descriptor = fields, message.DESCRIPTOR
        for parent in parents:
            field = _field(descriptor, parent)
            target, descriptor = target.setdefault(parent, {}), field and field.message_type
            if not isinstance(target, dict):
                raise ValueError(f"{parent} is given twice")
        field, value = _field(descriptor, name), text
        if field and field.enum_type:
            known = (each.name for each in field.enum_type.values)
            value = next((each for each in known if each.endswith(f"_{text.upper()}")), text)
        elif field and field.type == field.TYPE_BOOL:
            value = json.loads(text) if text in ("true", "false") else text
        target[name] = [*target.get(name, ()), value] if field and is_repeated(field) else value
    return fields


def _field(descriptor: Any, name: str) -> Any:
    return descriptor and (
        descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name)
    )


def to_json(message: Any, is_large: bool = False) -> str:
    fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return in_pieces.to_json(fields) if is_large else json.dumps(fields)
