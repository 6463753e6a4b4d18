"""What the server counts of itself, and which streams its operator wants beside that."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector

from livefit.core.inputs.goal import DIRECTIONS


class _Registry(CollectorRegistry):
    def collect(self) -> Iterator[Metric]:
        """Leave out the `_created` series. The library's own switch is for the whole process."""
        for family in super().collect():
            family.samples = [s for s in family.samples if s.name != f"{family.name}_created"]
            yield family


REGISTRY = _Registry()
ProcessCollector(registry=REGISTRY)
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_OURS: dict[str, Any] = {"namespace": "livefit", "registry": REGISTRY}

_ROWS = Counter("rows", "Rows received, by what became of them.", ["outcome"], **_OURS)
_USED, _SKIPPED, _DUPLICATES = map(_ROWS.labels, ("used", "skipped", "duplicate"))
CALLS = Histogram(
    "call_seconds", "Calls that have one answer.", ["method"], buckets=_SECONDS, **_OURS
)
COMMITS = Histogram("commit_seconds", "Commits to the disk.", buckets=_SECONDS, **_OURS)
REFUSALS = Counter("refusals", "Refused calls and batches, by gRPC code.", ["code"], **_OURS)
DISK_FAILING = Gauge("disk_failing", "1 if the latest commit failed.", **_OURS)
_STOCK = [
    Gauge(name, said, **_OURS)
    for name, said in {
        "streams": "Streams and fleets.",
        "state_bytes": "Memory in all streams, as --max-memory counts it.",
        "state_limit_bytes": "--max-memory.",
        "watchers": "Calls that wait for a change.",
        "producers": "Producers, as --max-producers counts them.",
    }.items()
]


def count_rows(receipt: Any) -> None:
    _USED.inc(receipt.used)
    if receipt.skipped or receipt.duplicates:
        _SKIPPED.inc(receipt.skipped)
        _DUPLICATES.inc(receipt.duplicates)


def take_stock(service: Any) -> None:
    streams, limit = service.streams, service.limits.max_memory * 2**20
    now = (
        len(streams.catalogue.entries),
        streams.size,
        limit,
        service.watchers,
        streams.producers.count,
    )
    for gauge, value in zip(_STOCK, now, strict=True):
        gauge.set(value)


class Selection(NamedTuple):
    pattern: str
    threshold: float | None = None
    direction: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Selection":
        """PATTERN, PATTERN=CEILING or PATTERN=FLOOR:down."""
        pattern, equals, goal = text.rpartition("=")
        if not equals:
            return cls(text)
        threshold, _, direction = goal.partition(":")
        try:
            return cls(pattern, float(threshold), DIRECTIONS[DIRECTIONS.index(direction or "up")])
        except ValueError:
            raise ValueError(
                f"expected PATTERN, PATTERN=95 or PATTERN=20:down, got {text!r}"
            ) from None
