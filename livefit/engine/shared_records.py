"""The records that hold rows of many streams. docs/formats.md describes them."""

import itertools
import sys

import cramjam
import msgspec

from livefit.core.inputs.reading import Form, Reading
from livefit.engine.backlog import Backlog
from livefit.engine.manifest import Manifest
from livefit.engine.samples import FORM, Samples
from livefit.engine.store import Record

# The clock at the latest reading; their forms; for each its stream, key, form and numbers; and the
# progress of their producers.
_Readings = tuple[float, list[Form], list[tuple[str, str | None, int, list[float]]], list[Record]]


def of_readings(readings: list[tuple[str, str | None, Reading]], progress: list[Record]) -> bytes:
    forms: dict[Form, int] = {}
    each = [(s, key, forms.setdefault(r.form, len(forms)), r.values) for s, key, r in readings]
    return msgspec.msgpack.encode((max(r.received for *_, r in readings), [*forms], each, progress))


def of_samples(samples: Samples) -> bytes:
    fleets, counts, keys, values, _, received = samples
    fields = received, fleets, counts, keys, values.astype("<f8", copy=False).tobytes()
    return bytes(cramjam.snappy.compress_raw(msgspec.msgpack.encode(fields)))


def recover_readings(found: dict[str, Manifest], record: int, data: bytes) -> int:
    """Add them to their streams' backlogs, and return how many there are.

    A stream with no head so far has a later one with its readings, or else has gone.
    """
    received, forms, readings, progress = msgspec.msgpack.decode(data, type=_Readings)
    for stream, key, form, values in readings:
        if manifest := found.get(stream):
            manifest.backlog = manifest.backlog or Backlog(forms[form], record)
            manifest.backlog.append(key, values, received)
    for each in progress:
        if (manifest := found.get(each.stream)) and manifest.backlog:
            manifest.backlog.progress[each.id] = each
    return len(readings)


def recover_samples(found: dict[str, Manifest], record: int, data: bytes) -> int:
    packed = cramjam.snappy.decompress_raw(data)
    received, fleets, counts, keys, values = msgspec.msgpack.decode(packed)
    keys, start, size = list(map(sys.intern, keys)), 0, 8 * FORM.width
    for fleet, stop in zip(fleets, itertools.accumulate(counts), strict=True):
        if manifest := found.get(fleet):
            manifest.backlog = manifest.backlog or Backlog(FORM, record)
            manifest.backlog.extend(keys[start:stop], values[size * start : size * stop], received)
        start = stop
    return len(keys)
