"""Prometheus' remote write 1.0: each metric is a fleet."""

from typing import Any

import cramjam
import numpy as np

from livefit.agents import metadata
from livefit.agents.series import MOST_SAMPLES, Found, Name, as_text
from livefit.core.kernels import remote_write as kernel
from livefit.errors import LimitError

_MOST_LABELS = 256


def parse(packed: bytes, most_bytes: int) -> tuple[Found, dict[str, bool]]:
    """Also returns whether each metric is a counter, for those whose type the request declares."""
    snappy: Any = cramjam.snappy
    try:
        if snappy.decompress_raw_len(packed) > most_bytes:
            raise LimitError(f"a body may unpack to at most {most_bytes >> 20} MiB", "max_message")
        text = as_text(snappy.decompress_raw(packed))
    except cramjam.DecompressionError:
        raise ValueError("the body is not packed with Snappy's block format") from None
    room = min(len(text.data) // 2, MOST_SAMPLES)
    out = kernel.Samples(
        np.empty((room, kernel.PLACES), np.int64),
        np.empty(room, np.uint64),
        np.empty((room, 2), np.uint64),
    )
    if (count := kernel.find_samples(text, out)) == kernel.NO_ROOM:
        raise LimitError(f"a request may have at most {MOST_SAMPLES:,} samples", "max_message")
    if count < 0:
        raise ValueError("the body is not a WriteRequest of remote write 1.0")

    def name_of(i: int) -> Name:
        return _name(text.data[out.places[i, kernel.START] : out.places[i, kernel.STOP]])

    ticks, values = out.places[:count, kernel.MILLISECONDS], out.values[:count].view(float)
    found = Found(out.series[:count], ticks / 1000, values, ticks, None, name_of)
    return found, metadata.counters_in(text.data.tobytes())


def _name(series: Any) -> Name:
    count = kernel.find_labels(series, places := np.empty((_MOST_LABELS, 4), np.int64))
    if count < 0:
        raise ValueError(f"a series has a malformed label, or over {_MOST_LABELS}")
    data = series[: places[:count].max(initial=0)].tobytes()
    labels = {data[a:b].decode(): data[c:d].decode() for a, b, c, d in places[:count].tolist()}
    if not (metric := labels.pop("__name__", "")):
        raise ValueError("a series has no __name__")
    return Name(metric, {name: value for name, value in labels.items() if name and value})
