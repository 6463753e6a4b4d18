"""Send the alerts to an Alertmanager, which routes and repeats them. No other call goes out."""

import asyncio
import logging
import time
from datetime import UTC, datetime
from typing import Any

import aiohttp

from livefit.core.pieces import pieces
from livefit.engine.alerts import ALARMING, DUE, PAST, SILENT, Alert, Thresholds
from livefit.engine.engine import Engine
from livefit.engine.grants import Grant
from livefit.engine.logs import log_throttled
from livefit.web.prometheus import labels_of

_NAMES = {
    PAST: "LivefitPastLimit",
    DUE: "LivefitDue",
    ALARMING: "LivefitStreamAlarming",
    SILENT: "LivefitStreamSilent",
}
_LOOKS_TO_EXPIRE, _SOONEST_EXPIRY = 4, 60.0  # An alert ends by itself if this server falls silent.
_AT_ONCE, _TIMEOUT_SECONDS = 500, 10.0

_log = logging.getLogger(__name__)


async def keep_informed(engine: Engine, url: str, thresholds: Thresholds, every: float) -> None:
    """It runs until it is cancelled. An alert is sent once two looks in a row have found it."""
    before, firing = set[tuple[str, str]](), dict[tuple[str, str], Alert]()
    timeout = aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as session:
        while True:
            try:
                start = time.time()
                found = {
                    each[:2]: each for each in (await engine.alerts(Grant(), "", thresholds))[0]
                }
                lasting = {key: each for key, each in found.items() if key in before}
                before, now = set(found), time.time()
                expiry = now + max(_LOOKS_TO_EXPIRE * (every + now - start), _SOONEST_EXPIRY)
                posts = [(each, expiry) for each in lasting.values()]
                posts += [(each, now) for key, each in firing.items() if key not in lasting]
                for some in pieces(posts, _AT_ONCE):
                    body = [_as_json(*each) for each in some]
                    await session.post(f"{url}/api/v2/alerts", json=body, allow_redirects=False)
                firing = lasting
            except (aiohttp.ClientError, TimeoutError) as error:
                why = getattr(error, "status", None) or type(error).__name__  # A URL may be secret.
                log_throttled("alertmanager", f"the Alertmanager did not take the alerts: {why}")
            except Exception:
                _log.exception("the alerts could not be worked out")
            await asyncio.sleep(every)


def _as_json(alert: Alert, ends_at: float) -> dict[str, Any]:
    own = {
        "alertname": _NAMES[alert.kind],
        "severity": "critical" if alert.kind == PAST else "warning",
    }
    return {
        "labels": labels_of(alert.stream) | own,
        "annotations": {"summary": f"{alert.stream} {alert.text}"},
        "endsAt": datetime.fromtimestamp(ends_at, UTC).isoformat(),
    }
