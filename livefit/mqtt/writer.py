"""Write readings to a server.

Only a topic that cannot be a name costs its readings. Any other refusal is waited out if it may
pass, and raised if it cannot, so that the messages stay with the broker.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import livefit
from livefit import errors
from livefit.core.inputs import formula as formulas
from livefit.core.inputs.keys import parse_key
from livefit.core.inputs.rows import Labels
from livefit.core.model import Model
from livefit.mqtt.counts import Counts
from livefit.mqtt.payloads import CLOCK, Fields
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import labels_to
from livefit.wire.rows import BATCH_BYTES

_PASSING = (errors.UnreachableError, errors.StorageError, errors.LimitError)
_RETRY_SECONDS = 0.5
_MOST_ROWS = 2000  # In one request, if they also fit in BATCH_BYTES.
_MOST_OPEN = 100_000
_FEWEST_FOR_PACE = 10
_LONGEST_LABEL = 200
_FIELD_MARK = "mqtt:"  # It tells a bridge's y label from the column name of a file or DataFrame.


class Target(NamedTuple):
    """Where the messages of a topic go."""

    prefix: str = ""
    fleet: str | None = None
    options: dict[str, Any] | None = None


class Row(NamedTuple):
    topic: str
    x: list[float]
    y: float
    at: float | None
    id: int


class Writer:
    def __init__(
        self, client: livefit.Client, target: Target, fields: Fields, counts: Counts
    ) -> None:
        """Raises at once if the token cannot write, or the fleet cannot take these readings."""
        self._client, self._target, self._counts = client, target, counts
        self._has_x = bool(fields.x)
        formula = (target.options or {}).get("formula")
        x_names = (formula and formulas.predictors_of(formula)) or tuple(fields.x) or (CLOCK,)
        time_column = x_names.index(CLOCK) if len(x_names) > len(fields.x) else None
        y = fields.y if isinstance(fields.y, str) else ",".join(fields.y)[:_LONGEST_LABEL]
        self._labels = Labels(x_names, _FIELD_MARK + y, time_column)
        self._fields: dict[str, str] = {}  # Of the streams that are named after one.
        self._models: dict[str, Model] = {}  # It holds the streams that were found to be right.
        client._exchange([])
        if target.fleet:
            self._create(target.fleet)

    def topic_of(self, topic: str, field: str | None) -> str:
        """What stands for the topic of a reading from here on."""
        if field is not None:
            self._fields[self._target.prefix + (topic := f"{topic}/{field}")] = field
        return topic

    def max_leads(self, topics: Iterable[str]) -> dict[str, float]:
        """Open each topic's stream, and give the seconds by which its rows may be dated ahead.

        A topic that cannot be a name is left out.
        """
        leads = {}
        for topic in topics:
            if model := self._model(topic):
                options = model.options
                leads[topic] = options.max_lead.total_seconds() if options.by_time else math.inf
        return leads

    def takes_undated(self, topic: str) -> bool:
        """Whether the topic's stream can use a row that has no time."""
        model = self._model(topic)
        return bool(self._labels.time_column is None and model and not model.options.by_time)

    def last_time_and_pace(self, topic: str) -> tuple[float, float]:
        """The time of the topic's newest row or NaN, and the seconds between rows or infinity."""
        name = self._target.prefix + topic
        name = f"{self._target.fleet}/{name}" if self._target.fleet else name
        try:
            stream = self._patiently(name, lambda: self._client.get(name))
            assert isinstance(stream, livefit.Stream)
            fit = self._patiently(name, stream.fit)
        except errors.StreamNotFoundError:
            return math.nan, math.inf
        if fit.n < _FEWEST_FOR_PACE or self._has_x:
            return fit.last_at, math.inf
        span = float(fit._estimate.high[0] - fit._estimate.low[0])
        return fit.last_at, span / (fit.n - 1) or math.inf

    def has_rows(self, wanted: Callable[[str], object]) -> bool:
        """Whether the stream of any wanted topic has a row."""
        fleet, prefix = self._target.fleet, self._target.prefix
        prefix = f"{fleet}/{prefix}" if fleet else prefix
        sizes = self._patiently(prefix, lambda: self._client.counts(prefix))
        names = (name.removeprefix(prefix) for name, n in sizes.items() if n)
        return any(wanted(name) or wanted(name.rpartition("/")[0]) for name in names)

    def send(self, rows: list[Row]) -> None:
        """Return once the server has them all. Their ids make it safe to send them again."""
        grouped = defaultdict[tuple[str, bool], list[Row]](list)
        for row in rows:
            grouped[self._name(row.topic), row.at is None].append(row)
        requests = [r for (name, _), some in grouped.items() for r in self._requests(name, some)]
        while requests:
            answers = self._patiently("", partial(self._client._exchange, requests))
            requests = [r for r, a in zip(requests, answers, strict=True) if not self._took(r, a)]
            if requests:
                time.sleep(_RETRY_SECONDS)
        if len(self._fields) > _MOST_OPEN:
            self._fields.clear()

    def _labels_of(self, name: str) -> Labels:
        if self._target.fleet or name not in self._fields:
            return self._labels
        return self._labels._replace(y_name=_FIELD_MARK + self._fields[name][:_LONGEST_LABEL])

    def _took(self, request: pb.StreamRowsRequest, answer: pb.Receipt | Exception) -> bool:
        name = request.stream
        if isinstance(answer, errors.StreamNotFoundError):  # It was deleted, so make it again.
            self._patiently(name, lambda: self._open(name))
        elif isinstance(answer, _PASSING):
            self._counts.warn("waiting for the server", name, answer, 0)
        elif isinstance(answer, Exception):
            raise answer
        else:
            self._counts.accept(answer.used, answer.duplicates)
            if answer.skipped:
                why = "missing, out of range, or dated too far ahead or back: see `livefit show`"
                self._counts.discard("skipped", name, why, answer.skipped)
        return isinstance(answer, pb.Receipt)

    def _name(self, topic: str) -> str:
        return self._target.fleet or self._target.prefix + topic

    def _model(self, topic: str) -> Model | None:
        """The model of the topic's stream, or None if the topic cannot be a name."""
        name = self._name(topic)
        try:
            if self._target.fleet:
                parse_key(self._target.prefix + topic)
            return self._models.get(name) or self._patiently(name, lambda: self._open(name))
        except errors.OptionsConflictError:
            raise
        except ValueError as error:
            self._counts.warn("refused", topic, error, 0)
            return None

    def _open(self, name: str) -> Model:
        model = self._create(name)
        if model.labels.y_name is None:
            # Label it before any row, so that of two bridges that start together one is refused.
            self._client._exchange([self._request(name, [])])
            model = self._create(name)
        if len(self._models) >= _MOST_OPEN:
            self._models.clear()
        if model.labels.y_name:
            self._models[name] = model
        return model

    def _create(self, name: str) -> Model:
        """Create the stream if need be. Raises OptionsConflictError if it is for other readings."""
        opener = self._client.fleet if self._target.fleet else self._client.stream
        model = opener(name, **self._target.options or {})._model
        self._require_same_fields(name, model)
        return model

    def _require_same_fields(self, name: str, model: Model) -> None:
        ours, theirs = self._labels_of(name), model.labels
        x_names = ours.x_names or ()
        if (theirs.y_name or "").startswith(_FIELD_MARK):
            their_x = theirs.x_names or model.x_names
            if theirs.y_name != ours.y_name or set(their_x) != set(x_names):
                field = (theirs.y_name or "").removeprefix(_FIELD_MARK)
                raise errors.OptionsConflictError(
                    f"{name!r} holds the field {field!r} against {', '.join(their_x)}: give other "
                    "fields a --prefix or a --fleet of their own"
                )
        try:
            _require_same_terms(model, x_names)
            model.admit(len(x_names), ours)
        except ValueError as error:
            raise errors.OptionsConflictError(f"{name!r} cannot take readings: {error}") from None

    def _requests(self, name: str, rows: list[Row]) -> Iterator[pb.StreamRowsRequest]:
        """Halve the rows until a proxy lets each request through. Every row keeps its id."""
        request = self._request(name, rows) if len(rows) <= _MOST_ROWS else None
        if request and (request.ByteSize() <= BATCH_BYTES or len(rows) == 1):
            yield request
        else:
            yield from self._requests(name, rows[: len(rows) // 2])
            yield from self._requests(name, rows[len(rows) // 2 :])

    def _request(self, name: str, rows: list[Row]) -> pb.StreamRowsRequest:
        message = pb.Rows(y=[row.y for row in rows], labels=labels_to(self._labels_of(name)))
        times = [row.at for row in rows if row.at is not None]
        if self._has_x:
            j = self._labels.time_column
            each: Any = (r.x if j is None else [*r.x[:j], r.at, *r.x[j:]] for r in rows)
            message.x.extend([value for x in each for value in x])
            message.at.extend(times)
            message.predictors = len(message.labels.x_names)
        else:
            message.x.extend(times)
        if self._target.fleet:
            message.keys.CopyFrom(pb.Keys(names=[self._target.prefix + row.topic for row in rows]))
        origin = pb.Origin(row_ids=pb.RowIds(ids=[row.id for row in rows]))
        return pb.StreamRowsRequest(stream=name, rows=message, origin=origin)

    def _patiently[Result](self, name: str, call: Callable[[], Result]) -> Result:
        while True:
            try:
                return call()
            except _PASSING as error:
                self._counts.warn("waiting for the server", name, error, 0)
                time.sleep(_RETRY_SECONDS)


def _require_same_terms(model: Model, x_names: tuple[str, ...]) -> None:
    """The core takes a lone predictor under any name, but a formula means its own."""
    if model.has_categories:
        raise ValueError("it has categories, and the bridge sends only numbers")
    formula = model.options.formula
    if formula and model.terms.formula.terms and set(model.x_names) != set(x_names):
        raise ValueError(f"it has the formula {formula!r}, so give that as --formula")
