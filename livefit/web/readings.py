"""A sensor's lone reading in JSON, without the cost of a protobuf message."""

import time
from typing import Annotated

import msgspec

from livefit.core.inputs.rows import UNLABELLED
from livefit.engine.writes import Batch
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.readings import reading_of

MOST_BYTES = 2**10
_AtMostOne = Annotated[list[float], msgspec.Meta(max_length=1)]


class _Keys(msgspec.Struct, forbid_unknown_fields=True):
    names: Annotated[list[str], msgspec.Meta(min_length=1, max_length=1)]


class Body(msgspec.Struct, forbid_unknown_fields=True):
    """Those fields of the proto's `Rows` that sensors mostly send."""

    y: float | Annotated[list[float], msgspec.Meta(min_length=1, max_length=1)]
    x: float | list[float] = []
    weight: _AtMostOne = []
    at: float | _AtMostOne = []
    predictors: Annotated[int, msgspec.Meta(ge=0, le=MOST_BYTES)] = 0
    keys: _Keys | None = None


_decode = msgspec.json.Decoder(Body).decode


def parse(data: bytes, with_encoding: bool) -> Batch | None:
    """None for any other body. An idempotency key needs the encoding, to tell a retry."""
    try:
        body = _decode(data) if len(data) <= MOST_BYTES else None
    except ValueError:
        return None
    if body is None:
        return None
    key = body.keys.names[0] if body.keys else None
    x = body.x = [body.x] if isinstance(body.x, float) else body.x
    y = body.y = [body.y] if isinstance(body.y, float) else body.y
    at = body.at = [body.at] if isinstance(body.at, float) else body.at
    reading = reading_of(x, y, body.weight, at, body.predictors, UNLABELLED, key, time.time(), True)
    if reading is None:
        return None
    encoded = b""
    if with_encoding:
        encoded = pb.Rows(**msgspec.to_builtins(body), stamp=True).SerializeToString()
    return Batch(reading, encoded, not x)
