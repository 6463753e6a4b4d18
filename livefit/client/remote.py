"""Streams and fleets that live on a server."""

import contextlib
import hashlib
import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Any, NoReturn, Self, Unpack

import numpy as np
lazy from matplotlib.figure import Figure

from livefit.client.connection import Connection
from livefit.client.writer import RowWriter
from livefit.core.inputs.arguments import Inference, check_inference, check_level, summary_of
from livefit.core.inputs.goal import Goal, GoalArguments
from livefit.core.inputs.keys import as_given, parse_key
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import Rows, parse_keyed_rows, parse_one_row, parse_rows
from livefit.core.inputs.span import Span, SpanArguments, parse_length, parse_moment
from livefit.core.inputs.tags import Where, parse_where
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.options import OptionArguments, parse_each
from livefit.core.statistics.results import Change, Columns, Comparison, with_keys_as_given
from livefit.core.statistics.trace import TraceColumn, trace_without_learning
from livefit.errors import RowsConflictError, ServerError, UnreachableError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.calls import DEFAULT_WATCH_INTERVAL, check_seconds, new_key
from livefit.wire.estimate import estimate_from
from livefit.wire.model import goal_to, inference_to, model_from, options_to, span_to, unsent
from livefit.wire.results import change_from, comparison_from
from livefit.wire.rows import BATCH_BYTES, batches, rows_to
from livefit.wire.table import table_from
lazy from livefit.core.diagnostics import Diagnostics
lazy from livefit.core.display.plots import draw_fit
lazy from livefit.core.fit import Fit

_POLL_SECONDS = 10.0
_SUMMARY_SECONDS = 60.0  # On top of the timeout: a summary can be large.
REPAIR_SECONDS = 120.0  # So can what a repair rewrites.


class Remote:
    """What a stream and a fleet share. A member writes through the writer of its fleet."""

    def __init__(self, connection: Connection, name: str, writer: RowWriter) -> None:
        self.name = name
        self._connection, self._writer = connection, writer
        self._failed_merges: dict[bytes, str] = {}  # A digest of each, and its key.

    async def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        await self._connection.flush_and_report(self._writer.name)

    async def merge(self, other: Any) -> None:
        """Add the rows of another of the same kind and options, here or on a server."""
        is_async = inspect.iscoroutinefunction(getattr(other, "to_bytes", None))
        summary = await other.to_bytes() if is_async else summary_of(other)
        await self._connection.flush(self._writer.name)
        self._writer.require_position()
        sequence, digest = self._writer.sequence, hashlib.blake2b(summary).digest()
        # The caller's own retry after an error must count once, too.
        key = self._failed_merges.pop(digest, None) or new_key()
        origin = pb.Origin(key=key)
        if sequence.named:
            origin = pb.Origin(named=sequence.named, position=sequence.position)
            sequence.needs_position = True
        try:
            await self._merge([summary], origin)
        except BaseException:
            self._failed_merges[digest] = key
            raise
        if sequence.named:
            sequence.position, sequence.needs_position = sequence.position + 1, False

    async def _merge_numbered(self, summaries: list[bytes], number: int, last: int | None) -> bool:
        """Merge them together, as this position of the named producer. False if that is past.

        Numbers may be left out, but it raises GapError if the server lacks the `last` one merged.
        """
        position = await self.position()
        intact, named = last is None or position > last, self._writer.sequence.named or ""
        origin = pb.Origin(named=named, position=number, after_gap=intact)
        if position <= number:
            await self._merge(summaries, origin)
        return position <= number

    async def _merge(self, summaries: list[bytes], origin: pb.Origin) -> None:
        lengths = list(map(len, summaries)) if len(summaries) > 1 else []
        pieces = [pb.MergeSummaryRequest(stream=self.name, origin=origin, lengths=lengths)]
        pieces += [
            pb.MergeSummaryRequest(summary=summary[start : start + BATCH_BYTES])
            for summary in summaries
            for start in range(0, len(summary), BATCH_BYTES)
        ]
        self._follow(await self._connection.transport.call(pieces, _SUMMARY_SECONDS))

    async def position(self) -> int:
        """How many rows and merges of this named producer the server has. Go on from there."""
        return int((await self._progress()).position)

    async def _progress(self, resume: bool = True) -> pb.GetPositionResponse:
        sequence = self._writer.sequence
        if not sequence.named:
            raise ValueError("position needs a name for the producer: open this with producer=")
        await self._connection.flush(self._writer.name)
        before = sequence.position
        request = pb.GetPositionRequest(stream=self.name, named=sequence.named)
        progress = await self._connection.transport.call(request)
        moved_meanwhile = sequence.queued or sequence.position != before
        if sequence.needs_position or not (moved_meanwhile or progress.position == before):
            sequence.position = progress.position
            sequence.needs_position = bool(progress.position and not resume)
        return progress  # type: ignore[no-any-return]

    async def _begin(self) -> Self:
        if self._writer.sequence.named:
            await self._progress(resume=False)
        return self

    async def reset(self) -> None:
        """Forget everything but the options."""
        self._follow(await self._call(pb.ResetStreamRequest(stream=self.name, key=new_key())))

    async def forget(self, start: Any = None, end: Any = None, *, dry_run: bool = False) -> int:
        """As `Regression.forget`. It needs a token of scope admin."""
        span = span_to(Span.to_forget(start, end))
        request = pb.ForgetRowsRequest(stream=self.name, dry_run=dry_run, key=new_key(), **span)
        return int((await self._call(request, REPAIR_SECONDS)).rows)

    async def alter(self, **options: Unpack[OptionArguments]) -> list[str]:
        """As `Regression.alter`. It needs a token of scope admin."""
        given = options_to(parse_each(options))
        request = pb.AlterStreamRequest(
            stream=self.name, options=given, defaults=unsent(options, given), key=new_key()
        )
        self._follow(response := await self._call(request, REPAIR_SECONDS))
        return list(response.notes)

    async def to_bytes(self) -> bytes:
        """The whole state, for `from_bytes` in the core."""
        request = pb.DownloadSummaryRequest(stream=self.name)
        return b"".join(each.piece for each in await self._call(request, _SUMMARY_SECONDS))

    async def _call(self, request: Any, extra_time: float = 0.0) -> Any:
        return await self._connection.call(request, self._writer.name, extra_time)

    @property
    def _formula(self) -> str | None:
        return self._writer.model.options.formula

    def _follow(self, response: Any) -> None:
        if response.HasField("model"):
            self._writer.set_model(model_from(response.model))

    async def _write(self, write: Callable[..., None], *arguments: Any, left: int = 1) -> None:
        outbox = self._connection.outbox
        if outbox.full or outbox.failures:
            await self._connection.make_room(self._writer.name, left)
        try:
            write(*arguments)
        except RowsConflictError:
            # Another writer may have changed the predictors or the options meanwhile.
            with contextlib.suppress(ServerError):
                await self._connection.flush("")
                request = pb.GetModelRequest(stream=self.name)
                self._follow(await self._connection.transport.call_once(request))
            write(*arguments)

    def _keyed(self, rows: Rows) -> Rows:
        return rows

    async def _send(self, rows: Rows) -> None:
        left = len(rows.y)
        for part in batches(self._keyed(rows)):
            await self._write(self._writer.submit, part, left=left)
            left -= len(part.y)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {self._connection.transport.address}>"


class Stream(Remote):
    """A regression on a server."""

    def __init__(
        self, connection: Connection, name: str, writer: RowWriter, key: str | None = None
    ) -> None:
        super().__init__(connection, name, writer)
        self._key = key
        self._add: Callable[..., None] = writer.add if key is None else partial(writer.put, key=key)

    async def add(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
        """As `Regression.add`. The point is buffered, and sent within 50 ms."""
        await self._write(self._add, x, y, weight, at)

    async def extend(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
        """As `Regression.extend`. Returns once the last rows are buffered."""
        await self._send(parse_rows(x, y, weight, at, self._formula))

    def _keyed(self, rows: Rows) -> Rows:
        return rows if self._key is None else rows.under(self._key)

    async def fit(
        self,
        inference: Inference = "classical",
        *,
        start: Any = None,
        end: Any = None,
        last: Any = None,
    ) -> Fit:
        """As `Regression.fit`, with everything that this client added before."""
        span = Span.parse(start, end, last)
        response = await self._call(self._request(inference, span))
        robust = partial(self._robust, Span(*response.span) if span else None)
        return _fit_from(response, inference, None if span else self._checks, robust)

    async def history(
        self, every: Any, inference: Inference = "classical", **span: Unpack[SpanArguments]
    ) -> Columns:
        """As `Regression.history`."""
        asked = span_to(Span.parse(**span)) | {"every": parse_length(every, "every")}
        request = pb.GetHistoryRequest(stream=self.name, inference=inference_to(inference), **asked)
        return table_from([await self._call(request)])

    async def change(self, at: Any, level: float = 0.95, **span: Unpack[SpanArguments]) -> Change:
        """As `Regression.change`."""
        asked = span_to(Span.parse(**span)) | {
            "at": parse_moment(at, "at"),
            "level": check_level(level),
        }
        return change_from(await self._call(pb.GetChangeRequest(stream=self.name, **asked)))

    async def trace(
        self,
        x: Any,
        y: Any = FROM_DATA,
        weight: Any = None,
        at: Any = None,
        *,
        columns: TraceColumn | Iterable[TraceColumn] | None = None,
        level: float = 0.95,
        learn: bool = True,
        inference: Inference = "classical",
    ) -> Columns:
        """As `Regression.trace`, with `learn=False` only. The rows do not leave this process."""
        if learn:
            raise ValueError(
                "a stream on a server traces only with learn=False: use extend to learn"
            )
        rows = parse_rows(x, y, weight, at, self._formula)
        return trace_without_learning(await self.fit(inference), rows, columns, level)

    async def without(self, x: Any, y: Any = FROM_DATA, weight: Any = None) -> Fit:
        """As `Regression.without`."""
        point = rows_to(parse_one_row(x, y, weight, self._formula))
        return _fit_from(await self._call(pb.GetEstimateRequest(stream=self.name, without=point)))

    async def diagnostics(self, **span: Unpack[SpanArguments]) -> Diagnostics:
        """As `Regression.diagnostics`. The sample is fetched, and the checks are made here."""
        return Diagnostics(*await self._with_sample("classical", span))

    async def plot(
        self,
        ax: Any = None,
        level: float = 0.95,
        inference: Inference = "classical",
        *,
        band: bool = False,
        **span: Unpack[SpanArguments],
    ) -> "Figure":  # noqa: UP037 (matplotlib may be absent)
        """As `Regression.plot`."""
        return draw_fit(*await self._with_sample(inference, span), ax, level, band)

    def _request(
        self, inference: str, span: Span | None = None, **more: Any
    ) -> pb.GetEstimateRequest:
        more |= span_to(span)
        return pb.GetEstimateRequest(stream=self.name, inference=inference_to(inference), **more)

    async def _with_sample(self, inference: str, span: SpanArguments) -> tuple[Fit, Floats]:
        request = self._request(inference, Span.parse(**span), sample=True)
        return _fit_and_sample_from(await self._call(request), inference)

    def _checks(self, **span: Unpack[SpanArguments]) -> Diagnostics | None:
        """`diagnostics` by one blocking call. None if there is no sample, or no answer."""
        response = self._if_answered(self._request("classical", Span.parse(**span), sample=True))
        return response and Diagnostics(*_fit_and_sample_from(response, "classical"))

    def _robust(self, span: Span | None = None) -> Estimate | None:
        response = self._if_answered(self._request("robust", span))
        return response and estimate_from(response, "robust")[1]

    def _if_answered(self, request: pb.GetEstimateRequest) -> pb.GetEstimateResponse | None:
        try:
            return self._connection.transport.call_now(request)  # type: ignore[no-any-return]
        except ServerError, ValueError:
            return None

    def watch(
        self, interval: float = DEFAULT_WATCH_INTERVAL, inference: Inference = "classical"
    ) -> AsyncIterator[Fit]:
        """The current fit, then the latest after each change, at least `interval` seconds apart."""
        check_inference(inference)
        return self._watch(check_seconds(interval, "interval"), inference)

    async def _watch(self, interval: float, inference: str) -> AsyncIterator[Fit]:
        await self._connection.flush(self._writer.name)
        transport, outbox = self._connection.transport, self._connection.outbox
        request = self._request(inference, wait=_POLL_SECONDS)
        # Each fit is fetched when it is asked for, so a slow watcher never sees a stale one.
        while not outbox.closed:
            try:
                response = await transport.call(request, _POLL_SECONDS)
            except Exception as error:
                if outbox.closed:
                    return
                if isinstance(error, UnreachableError):
                    continue
                raise
            if response.version != request.known_version:
                request.known_version = response.version
                due = time.monotonic() + interval
                yield _fit_from(response, inference, self._checks, self._robust)
                await transport.sleep(max(due - time.monotonic(), 0))


class RemoteFleet(Remote):
    """A fleet on a server. Its members are the streams "<fleet>/<key>"."""

    async def add(
        self, key: str | int, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """As `Fleet.add`."""
        await self._write(self._writer.add_to_member, key, x, y, weight, at)

    async def extend(
        self, keys: Any, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """As `Fleet.extend`."""
        await self._send(parse_keyed_rows(keys, x, y, weight, at, self._formula))

    async def table(
        self,
        inference: Inference = "classical",
        time_to: Any = None,
        *,
        start: Any = None,
        end: Any = None,
        last: Any = None,
        where: Where = None,
        **forecast: Unpack[GoalArguments],
    ) -> Columns:
        """As `Fleet.table`. It is read in pages, so rows may arrive between its first and last."""
        span = span_to(Span.parse(start, end, last))
        request = pb.GetFleetTableRequest(
            fleet=self.name, inference=inference_to(inference), where=parse_where(where), **span
        )
        if goal := Goal.parse(time_to, forecast):
            request.time_to.CopyFrom(goal_to(goal))
        table = table_from(await self._connection.pages(request, self.name))
        return with_keys_as_given(table, await self._has_integer_keys())

    async def compare(
        self,
        prefix: str = "",
        level: float = 0.95,
        term: str | None = None,
        *,
        where: Where = None,
        **span: Unpack[SpanArguments],
    ) -> Comparison:
        """As `Fleet.compare`."""
        request = pb.CompareMembersRequest(
            fleet=self.name, term=term, where=parse_where(where), **span_to(Span.parse(**span))
        )
        request.prefix, request.level = parse_key(prefix), check_level(level)
        found = comparison_from(await self._call(request, _SUMMARY_SECONDS))
        members = with_keys_as_given(found.members, await self._has_integer_keys())
        return found._replace(members=members)

    async def _has_integer_keys(self) -> bool:
        response = await self._call(pb.GetModelRequest(stream=self.name))
        return bool(response.model.labels.integer_keys)

    async def keys(self) -> list[Any]:
        """As `Fleet.keys`."""
        are_integers = await self._has_integer_keys()  # It raises if the fleet is gone.
        pages = await self._connection.pages(pb.ListStreamsRequest(prefix=f"{self.name}/"))
        names = [stream.name.partition("/")[2] for page in pages for stream in page.streams]
        return sorted(as_given(names, are_integers))

    async def member(self, key: str | int) -> Stream:
        """The member's stream. Raises StreamNotFoundError, a KeyError, if there is none."""
        name = f"{self.name}/{parse_key(key)}"
        await self._call(pb.GetModelRequest(stream=name))
        return Stream(self._connection, name, self._writer, parse_key(key))

    __getitem__ = member

    def __iter__(self) -> NoReturn:
        raise TypeError("`in` and iteration cannot await: use `await fleet.keys()`")

    async def size(self) -> int:
        """The number of members."""
        await self._call(pb.GetModelRequest(stream=self.name))
        page = await self._call(pb.ListStreamsRequest(prefix=self.name, page_size=1, fleets=True))
        return sum(fleet.n for fleet in page.streams)

    async def remove(self, key: str | int) -> None:
        """As `Fleet.remove`."""
        name = f"{self.name}/{parse_key(key)}"
        await self._call(pb.DeleteStreamRequest(stream=name, key=new_key()))


def _fit_from(response: pb.GetEstimateResponse, inference: str = "classical", *later: Any) -> Fit:
    return Fit(*estimate_from(response, inference), *later)  # The first use imports scipy.


def _fit_and_sample_from(response: pb.GetEstimateResponse, inference: str) -> tuple[Fit, Floats]:
    fit = _fit_from(response, inference)
    return fit, np.asarray(response.sample).reshape(-1, fit._model.sample_width)
