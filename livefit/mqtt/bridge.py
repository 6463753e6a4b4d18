"""Send a broker's messages to a server, and acknowledge each only once the server has."""

import contextlib
import hashlib
import itertools
import logging
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import livefit
from livefit import errors
from livefit.mqtt.payloads import Fields, Reading
from livefit.mqtt.subscriber import Message, Subscriber
from livefit.v1 import livefit_pb2 as pb

Result = TypeVar("Result")

_GATHER_SECONDS, _MOST_GATHER_SECONDS = 0.03, 0.2
_RETRY_SECONDS = 0.5
_REPORT_SECONDS = 60.0
_MOST_ROWS = 4000  # In a batch: with the longest topics as keys, still under a message's limit.
_FEWEST_FOR_PACE = 10
_MOST_KNOWN = 100_000

_log = logging.getLogger(__name__)


class Target(NamedTuple):
    """Where the messages of a topic go."""

    prefix: str = ""
    fleet: str | None = None
    options: dict[str, Any] | None = None
    spread_backlog: bool = True


class _Row(NamedTuple):
    topic: str
    reading: Reading
    at: float | None
    id: int


class Bridge:
    def __init__(
        self, client: "livefit.Client", subscriber: Subscriber, fields: Fields, target: Target
    ) -> None:
        self._client, self._subscriber, self._fields, self._target = (
            client,
            subscriber,
            fields,
            target,
        )
        self._known: set[str] = set()  # Streams that are there, with the right options.
        self._ids = itertools.count(secrets.randbits(63))
        self._by_number: dict[int, tuple[int, int]] = {}  # A digest and an id for each MQTT number.
        self._warned: set[str] = set()
        self.counts = Counter[str]()

    def run(self) -> None:
        """Until it is interrupted."""
        report_at = time.monotonic() + _REPORT_SECONDS
        while True:
            messages, whole = self._subscriber.take(_GATHER_SECONDS)
            if messages:
                self._send(self._rows(messages, whole))
                self._subscriber.acknowledge(messages)
                # Under load, larger batches leave more time for receiving.
                time.sleep(min(_GATHER_SECONDS + len(messages) / 4000, _MOST_GATHER_SECONDS))
            if time.monotonic() > report_at:
                if self._warned:
                    _log.warning("so far: %s", self.summary())
                report_at, self._warned = time.monotonic() + _REPORT_SECONDS, set()

    def summary(self) -> str:
        self.counts["dropped at QoS 0"] = self._subscriber.overflowed
        return ", ".join(f"{n:,} {what}" for what, n in self.counts.items() if n) or "no messages"

    def _count(self, what: str, topic: str, why: object, count: int = 1) -> None:
        self.counts[what] += count
        if what not in self._warned:
            self._warned.add(what)
            _log.warning("%s, on %r: %r", what, topic[:100], str(why)[:300])

    def _rows(self, messages: list[Message], whole: bool) -> list[_Row]:
        rows, undated = list[_Row](), defaultdict[str, list[int]](list)
        for message in messages:
            topic = ""
            try:
                topic = message.topic.decode()
                reading = self._fields.read(message.payload)
            except ValueError as error:
                self._count("malformed", topic, error)
                continue
            # An earlier run of this session may have subscribed to more.
            if message.retained or not self._subscriber.wants(topic):
                self.counts["not asked for"] += 1
                continue
            if message.held and reading.at is None:
                undated[topic].append(len(rows))
            at = message.arrived if reading.at is None else reading.at
            rows.append(_Row(topic, reading, at, self._id(message, reading)))
        for topic, places in undated.items():
            end = rows[places[-1]].at if whole and self._target.spread_backlog else None
            for place, guess in zip(places, self._spread(topic, len(places), end), strict=True):
                rows[place] = rows[place]._replace(at=guess)
        return [row for row in rows if row.at is not None or row.reading.x]

    def _id(self, message: Message, reading: Reading) -> int:
        if reading.identified:
            return int.from_bytes(hashlib.blake2b(b"%s\0%s" % message[:2], digest_size=8).digest())
        # While this process lives, a redelivery keeps its message's number.
        digest, known = hash(message[:2]), self._by_number.get(message.number)
        if not (message.repeated and known and known[0] == digest):
            known = self._by_number[message.number] = digest, next(self._ids)
        return known[1]

    def _spread(self, topic: str, count: int, end: float | None) -> list[float | None]:
        """Times for a backlog: on from the stream's last row, at its usual pace or faster."""
        name, start, pace = self._target.prefix + topic, math.nan, math.inf
        name = f"{self._target.fleet}/{name}" if self._target.fleet else name
        with contextlib.suppress(errors.ServerError, ValueError):
            stream = self._patiently(lambda: self._client.get(name)) if end else None
            if isinstance(stream, livefit.Stream):
                fit = self._patiently(stream.fit)
                start = fit.last_at
                if fit.n >= _FEWEST_FOR_PACE and not self._fields.x:
                    pace = (
                        float(fit._estimate.high[0] - fit._estimate.low[0]) / (fit.n - 1)
                        or math.inf
                    )
        if end is None or not start < end:
            fate = "sent without a time" if self._fields.x else "dropped for want of a time"
            self._count(
                fate, topic, "the broker held them, and they do not say when they were sent", count
            )
            return [None] * count
        self._count("dated by estimate", topic, "the broker held them", count)
        step = min((end - start) / (count + 0.5), pace)  # The next one is half due.
        return [start + step * (i + 1) for i in range(count)]

    def _send(self, rows: list[_Row]) -> None:
        grouped = defaultdict[tuple[str, bool], list[_Row]](list)
        for row in rows:
            grouped[self._target.fleet or self._target.prefix + row.topic, row.at is None].append(
                row
            )
        requests = [
            self._request(name, some[start : start + _MOST_ROWS])
            for (name, _), some in grouped.items()
            for start in range(0, len(some), _MOST_ROWS)
        ]
        for _ in range(2):  # A stream that was deleted is made again.
            requests = self._deliver([request for request in requests if self._open(request)])
        for request in requests:
            self._count(
                "refused", request.stream, "the stream keeps vanishing", len(request.rows.y)
            )

    def _request(self, name: str, rows: list[_Row]) -> pb.StreamRowsRequest:
        topics, readings, times, ids = zip(*rows, strict=True)
        message = pb.Rows(
            y=[reading.y for reading in readings],
            labels=pb.Labels(x_names=self._fields.x or ["time"]),
        )
        if self._fields.x:
            message.x.extend([value for reading in readings for value in reading.x])
            message.at.extend(() if times[0] is None else times)
            message.predictors = len(self._fields.x)
        else:
            message.x.extend(times)
            message.labels.time_column = 0
        if self._target.fleet:
            message.keys.names.extend([self._target.prefix + topic for topic in topics])
        return pb.StreamRowsRequest(
            stream=name, rows=message, origin=pb.Origin(row_ids=pb.RowIds(ids=ids))
        )

    def _open(self, request: pb.StreamRowsRequest) -> bool:
        if request.stream not in self._known:
            opener = self._client.fleet if self._target.fleet else self._client.stream
            try:
                self._patiently(lambda: opener(request.stream, **self._target.options or {}))
            except errors.UnauthenticatedError:
                raise
            except (errors.ServerError, ValueError) as error:
                self._count("refused", request.stream, error, len(request.rows.y))
                return False
            self._known = self._known if len(self._known) < _MOST_KNOWN else set()
            self._known.add(request.stream)
        return True

    def _deliver(self, requests: list[pb.StreamRowsRequest]) -> list[pb.StreamRowsRequest]:
        """Returns those whose stream is gone. The rows' ids make it safe to send all again."""
        gone, answers = (
            [],
            self._patiently(lambda: self._client._exchange(requests)) if requests else [],
        )
        for request, answer in zip(requests, answers, strict=True):
            if isinstance(answer, Exception) and len(parts := _by_key(request)) > 1:
                gone += self._deliver(parts)  # One topic's fault must not cost the others' rows.
            elif isinstance(answer, errors.StreamNotFoundError):
                self._known.discard(request.stream)
                gone.append(request)
            elif isinstance(answer, Exception):
                self._count("refused", request.stream, answer, len(request.rows.y))
            else:
                self.counts.update(used=answer.used, repeated=answer.duplicates)
                if answer.skipped:
                    why = (
                        "missing, out of range, or dated too far ahead or back: see `livefit show`"
                    )
                    self._count("skipped", request.stream, why, answer.skipped)
        return gone

    def _patiently(self, call: Callable[[], Result]) -> Result:
        while True:
            try:
                return call()
            except (errors.UnreachableError, errors.StorageError) as error:
                self._count("waiting for the server", "", error, 0)
                time.sleep(_RETRY_SECONDS)


def _by_key(request: pb.StreamRowsRequest) -> list[pb.StreamRowsRequest]:
    """A fleet's batch as one for each key."""
    rows, parts = request.rows, dict[str, pb.StreamRowsRequest]()
    width = rows.predictors or 1
    for i, key in enumerate(rows.keys.names):
        blank = pb.Rows(predictors=width, labels=rows.labels)
        part = parts.setdefault(key, pb.StreamRowsRequest(stream=request.stream, rows=blank))
        part.rows.x.extend(rows.x[i * width : (i + 1) * width])
        part.rows.y.append(rows.y[i])
        part.rows.at.extend(rows.at[i : i + 1])
        part.rows.keys.names.append(key)
        part.origin.row_ids.ids.append(request.origin.row_ids.ids[i])
    return list(parts.values())
