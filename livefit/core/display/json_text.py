"""Results as JSON."""

import json
import math
from datetime import datetime
from typing import Any

import numpy as np


def as_json(anything: Any) -> str:
    """NaN is null, and infinity is text, as in protobuf's mapping."""
    return json.dumps(_plain(anything), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value.isoformat() if isinstance(value, datetime) else value
