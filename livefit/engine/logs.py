"""Log things that can happen a thousand times a second."""

import logging
import math
import time

_SECONDS_APART = 60.0
_last: dict[str, float] = {}

_log = logging.getLogger(__name__)


def log_throttled(topic: str, message: str, level: int = logging.WARNING) -> None:
    """Log the message, unless this topic came up within the last minute."""
    if time.monotonic() - _last.get(topic, -math.inf) >= _SECONDS_APART:
        _last[topic] = time.monotonic()
        _log.log(level, message)
