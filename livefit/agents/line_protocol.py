"""InfluxDB's line protocol: each numeric field of a measurement is a fleet."""

import hashlib
import re
import secrets

import numpy as np

from livefit.agents.databases import Tags
from livefit.agents.series import MOST_SAMPLES, Found, Name, as_text
from livefit.core.kernels import line_protocol as kernel
from livefit.core.kernels.line_protocol import LINE, NAME_STOP, NO_TIME, TICKS
from livefit.errors import LimitError

# The ticks in a second.
PRECISIONS: dict[str, float] = {"ns": 10**9, "n": 10**9, "us": 10**6, "u": 10**6, "ms": 10**3}
PRECISIONS |= {"s": 1, "m": 1 / 60, "h": 1 / 3600}
_MOST_FAULTS = 2**19  # Only so many are located.

_FAULTS = {
    kernel.NO_FIELD: "it has no field",
    kernel.BAD_NAME: "a field is not name=value",
    kernel.BAD_VALUE: "a value is no number, boolean or quoted text",
    kernel.BAD_TIME: "its timestamp is not a whole number of 64 bits",
}
_PART = re.compile(r"(?:[^\\,]|\\.)*\\?", re.DOTALL)
_TAG = re.compile(r"((?:[^\\=]|\\.)+)=(.+)", re.DOTALL)
_ESCAPED = re.compile(r"\\([ ,=])")
_NUMBER = re.compile(rb"[-+.\deE]+")
_LONGEST_NAMES = 2**16


def parse(
    body: bytes, per_second: float, now: float, database: Tags = ()
) -> tuple[Found, list[tuple[int, str]], int]:
    """Also returns where bad lines start, with what is wrong, and how many there are."""
    room = min(len(body) // 4 + 1, MOST_SAMPLES)
    out = kernel.Fields(
        np.empty((room, kernel.PLACES), np.int64),
        np.empty(room),
        np.empty((room, 2), np.uint64),
        np.empty((min(len(body), _MOST_FAULTS), 2), np.int64),
    )
    count, bad = kernel.find_fields(as_text(body), out)
    if count < 0:
        raise LimitError(f"a request may have at most {MOST_SAMPLES:,} values", limit="max_message")
    places, values, ticks = out.places[:count], out.values[:count], out.places[:count, TICKS].copy()
    for i in np.flatnonzero(np.isnan(values)).tolist():
        values[i] = float(_NUMBER.match(body, places[i, NAME_STOP] + 1)[0])  # type: ignore[index]
    # A double cannot hold today's count of nanoseconds.
    whole, rest = np.divmod(ticks, max(per_second, 1))
    times = whole / min(per_second, 1) + rest / per_second
    if len(undated := np.flatnonzero(ticks == NO_TIME)):  # Nothing tells a copy of such a line.
        times[undated], ticks[undated] = now, undated - secrets.randbits(62)
    if database:  # The same line is another series there.
        salt = hashlib.blake2b(repr(database).encode(), digest_size=16).digest()
        out.series[:count] ^= np.frombuffer(salt, np.uint64)

    def name_of(i: int) -> Name:
        start, stop, name, name_stop, _ = places[i].tolist()
        if stop - start > _LONGEST_NAMES:
            raise ValueError(f"its tags have over {_LONGEST_NAMES:,} bytes")
        return _name(body[start:stop], body[name:name_stop], database)

    faults = [(start, _FAULTS[fault]) for start, fault in out.faults[:bad].tolist()]
    return Found(out.series[:count], times, values, ticks, places[:, LINE], name_of), faults, bad


def _name(series: bytes, field_name: bytes, database: Tags) -> Name:
    try:
        text, field = series.decode(), _unescaped(field_name.decode())
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    parts, start, tags = [], 0, dict(database)
    while start <= len(text):
        parts.append(part := _PART.match(text, start)[0])  # type: ignore[index]
        start += len(part) + 1
    if not parts[0]:
        raise ValueError("it has no measurement")
    for part in parts[1:]:
        if not (tag := _TAG.fullmatch(part)) or _unescaped(tag[1]) in tags:
            raise ValueError("a tag is repeated, or is not name=value")
        tags[_unescaped(tag[1])] = _unescaped(tag[2])
    return Name(f"{_unescaped(parts[0])}.{field}", tags, field)


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(r"\1", text) if "\\" in text else text
