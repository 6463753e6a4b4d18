"""What the server counts of itself."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.exposition import generate_latest


class _Registry(CollectorRegistry):
    def collect(self) -> Iterator[Metric]:
        """Leave out the `_created` series. The library's own switch is for the whole process."""
        for family in super().collect():
            family.samples = [s for s in family.samples if s.name != f"{family.name}_created"]
            yield family


_REGISTRY = _Registry()
ProcessCollector(registry=_REGISTRY)
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_OURS: dict[str, Any] = {"namespace": "livefit", "registry": _REGISTRY}

_ROWS = Counter("rows", "Rows received, by what became of them.", ["outcome"], **_OURS)
_USED, _SKIPPED, _DUPLICATES = map(_ROWS.labels, ("used", "skipped", "duplicate"))
CALLS = Histogram(
    "call_seconds", "Calls that have one answer.", ["method"], buckets=_SECONDS, **_OURS
)
COMMITS = Histogram("commit_seconds", "Commits to the disk.", buckets=_SECONDS, **_OURS)
REFUSALS = Counter("refusals", "Refused calls and batches, by gRPC code.", ["code"], **_OURS)
DISK_FAILING = Gauge("disk_failing", "1 if the latest commit failed.", **_OURS)
STREAMS = Gauge("streams", "Streams and fleets.", **_OURS)
STATE_BYTES = Gauge("state_bytes", "Memory in all streams, as --max-memory counts it.", **_OURS)
STATE_LIMIT = Gauge("state_limit_bytes", "--max-memory.", **_OURS)
WATCHERS = Gauge("watchers", "Calls that wait for a change.", **_OURS)
PRODUCERS = Gauge("producers", "Producers, as --max-producers counts them.", **_OURS)


def count_rows(used: int, skipped: int, duplicates: int) -> None:
    _USED.inc(used)
    if skipped or duplicates:
        _SKIPPED.inc(skipped)
        _DUPLICATES.inc(duplicates)


def report() -> bytes:
    return generate_latest(_REGISTRY)
