"""The blocking client. Each method is that of the asyncio one, run to its end."""

from collections.abc import Coroutine, Iterable, Iterator
from itertools import chain
from typing import Any, Self, Unpack

lazy from matplotlib.figure import Figure

from livefit.client import asynchronous, remote
from livefit.client.transport import DEFAULT_TIMEOUT, BlockingTransport, Security
from livefit.core.inputs.arguments import Inference
from livefit.core.inputs.goal import GoalArguments
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import Rows, fingerprint
from livefit.core.inputs.span import SpanArguments
from livefit.core.inputs.tags import Where
from livefit.core.model import Model
from livefit.core.options import OptionArguments, documents_options
from livefit.core.statistics.results import Change, Columns, Comparison
from livefit.core.statistics.trace import TraceColumn
from livefit.errors import RowsConflictError, StorageError, UnreachableError
from livefit.wire.calls import DEFAULT_ADDRESS, DEFAULT_WATCH_INTERVAL
lazy from livefit.core.diagnostics import Diagnostics
lazy from livefit.core.fit import Fit


def _run[Result](coroutine: Coroutine[Any, Any, Result]) -> Result:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise TypeError("a blocking client cannot wait for an asyncio one")


def connect(
    address: str = DEFAULT_ADDRESS, timeout: float = DEFAULT_TIMEOUT, **security: Unpack[Security]
) -> Client:
    """Connect to a server. `timeout` is how many seconds it may stay silent on any call.

    `token` is for a server that has tokens. `tls=True` turns TLS on, and so do the PEM files `ca`,
    `cert` and `key`, or a token for another machine.
    """
    client = asynchronous.Client(BlockingTransport(address, timeout, **security))
    return Client(_run(client.__aenter__()))


class Client:
    """A connection to a server. A read includes the rows added through it before."""

    def __init__(self, client: asynchronous.Client) -> None:
        self._client = client

    @documents_options
    def stream(
        self, name: str, *, producer: str | None = None, **options: Unpack[OptionArguments]
    ) -> Stream:
        """Open a stream, creating it if need be.

        With no options, an existing stream opens as it is; with any, they must be all of its own.
        A job that names its `producer` can ask for its `position` after a restart.
        """
        return Stream(_run(self._client.stream(name, producer=producer, **options)))

    @documents_options
    def fleet(
        self, name: str, *, producer: str | None = None, **options: Unpack[OptionArguments]
    ) -> RemoteFleet:
        """As `stream`, for a fleet."""
        return RemoteFleet(_run(self._client.fleet(name, producer=producer, **options)))

    def get(self, name: str) -> Stream | RemoteFleet:
        """Open a stream or a fleet that exists, or raise StreamNotFoundError."""
        found = _run(self._client.get(name))
        return Stream(found) if isinstance(found, remote.Stream) else RemoteFleet(found)

    def counts(self, prefix: str = "", where: Where = None) -> dict[str, int]:
        """The names of `streams`, each with its n."""
        return _run(self._client.counts(prefix, where))

    def fleets(self, prefix: str = "") -> list[str]:
        """The names of the fleets, sorted."""
        return _run(self._client.fleets(prefix))

    def streams(self, prefix: str = "", where: Where = None) -> list[str]:
        """The names of the streams, members of fleets among them, sorted.

        `where`, such as {"host": "db*"}, chooses members by the tags in their keys.
        """
        return _run(self._client.streams(prefix, where))

    def delete(self, name: str) -> None:
        """Remove a stream, a member or a whole fleet."""
        _run(self._client.delete(name))

    def rename(self, old: str, new: str) -> None:
        """Give a stream or a fleet a name that is free, or a member another key, all at once.

        Open it again by the new name: handles of the old one find nothing there.
        """
        _run(self._client.rename(old, new))

    def _call(self, request: Any) -> Any:
        """For a call that has no method here, and may take long."""
        return _run(self._client._connection.call(request, extra_time=remote.REPAIR_SECONDS))

    def _exchange(self, requests: list[Any]) -> list[Any]:
        """Send batches with their own origins. Each answer is a receipt, or a lasting refusal."""
        answers = list(
            self._client._connection.transport.stream_rows(r.SerializeToString() for r in requests)
        )
        for answer in answers:
            if isinstance(answer, StorageError | UnreachableError):
                raise answer
        return answers

    def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        _run(self._client.flush())

    def close(self) -> None:
        """Flush, then disconnect."""
        _run(self._client.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._client)


class _Remote[Handle: remote.Remote]:
    def __init__(self, remote: Handle) -> None:
        self.name = remote.name
        self._remote = remote

    def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        _run(self._remote.flush())

    def merge(self, other: Any) -> None:
        """Add the rows of another of the same kind and options, here or on a server."""
        _run(self._remote.merge(other))

    def position(self) -> int:
        """How many rows and merges of this named producer the server has. Go on from there."""
        return _run(self._remote.position())

    def reset(self) -> None:
        """Forget everything but the options."""
        _run(self._remote.reset())

    def forget(self, start: Any = None, end: Any = None, *, dry_run: bool = False) -> int:
        """As `Regression.forget`. It needs a token of scope admin."""
        return _run(self._remote.forget(start, end, dry_run=dry_run))

    def alter(self, **options: Unpack[OptionArguments]) -> list[str]:
        """As `Regression.alter`. It needs a token of scope admin."""
        return _run(self._remote.alter(**options))

    def to_bytes(self) -> bytes:
        """The whole state, for `Regression.from_bytes` or `Fleet.from_bytes`."""
        return _run(self._remote.to_bytes())

    @property
    def _model(self) -> Model:
        return self._remote._writer.model

    def _send(self, rows: Rows) -> None:
        _run(self._remote._send(rows))

    def _merge_numbered(self, summaries: list[bytes], number: int, last: int | None) -> bool:
        return _run(self._remote._merge_numbered(summaries, number, last))

    def _beyond_position(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """Of all a named producer's rows, those that the server lacks. It must have the rest."""
        progress = _run(self._remote._progress())
        left, checksum = progress.position, 0
        while left and (rows := next(batches, None)):
            old = self._model.conform(self._remote._keyed(rows.cut(0, left)))[1]
            left, checksum = left - len(old.y), fingerprint(old, checksum)
            if len(old.y) < len(rows.y):
                batches = chain([rows.cut(len(old.y), len(rows.y))], batches)
        if left or checksum != progress.checksum:
            raise ValueError(
                f"the {progress.position:,} rows that were sent before have changed, or other "
                "columns were chosen, so nothing was sent. Delete the stream to start over, or "
                "if this is another file, give it a name of its own with --producer"
            )
        return batches

    def __repr__(self) -> str:
        return repr(self._remote)


class Stream(_Remote[remote.Stream]):
    """A regression on a server, with the methods of a `Regression`."""

    def __init__(self, stream: remote.Stream) -> None:
        super().__init__(stream)
        self._connection, self._add = stream._connection, stream._add

    def add(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
        """As `Regression.add`. The point is buffered, and sent within 50 ms."""
        outbox = self._connection.outbox
        if not (outbox.full or outbox.failures):
            try:  # A coroutine would cost more than the point.
                return self._add(x, y, weight, at)
            except RowsConflictError:
                pass
        return _run(self._remote.add(x, y, weight, at))

    def extend(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
        """As `Regression.extend`."""
        _run(self._remote.extend(x, y, weight, at))

    def fit(
        self,
        inference: Inference = "classical",
        *,
        start: Any = None,
        end: Any = None,
        last: Any = None,
    ) -> Fit:
        """As `Regression.fit`, with everything that this client added before."""
        return _run(self._remote.fit(inference, start=start, end=end, last=last))

    def history(
        self, every: Any, inference: Inference = "classical", **span: Unpack[SpanArguments]
    ) -> Columns:
        """As `Regression.history`."""
        return _run(self._remote.history(every, inference, **span))

    def change(self, at: Any, level: float = 0.95, **span: Unpack[SpanArguments]) -> Change:
        """As `Regression.change`."""
        return _run(self._remote.change(at, level, **span))

    def trace(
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
        return _run(
            self._remote.trace(
                x, y, weight, at, columns=columns, level=level, learn=learn, inference=inference
            )
        )

    def without(self, x: Any, y: Any = FROM_DATA, weight: Any = None) -> Fit:
        """As `Regression.without`."""
        return _run(self._remote.without(x, y, weight))

    def diagnostics(self, **span: Unpack[SpanArguments]) -> Diagnostics:
        """As `Regression.diagnostics`."""
        return _run(self._remote.diagnostics(**span))

    def plot(
        self,
        ax: Any = None,
        level: float = 0.95,
        inference: Inference = "classical",
        *,
        band: bool = False,
        **span: Unpack[SpanArguments],
    ) -> "Figure":  # noqa: UP037 (matplotlib may be absent)
        """As `Regression.plot`."""
        return _run(self._remote.plot(ax, level, inference, band=band, **span))

    def watch(
        self, interval: float = DEFAULT_WATCH_INTERVAL, inference: Inference = "classical"
    ) -> Iterator[Fit]:
        """The current fit, then the latest after each change, at least `interval` seconds apart."""
        fits = self._remote.watch(interval, inference)

        async def following() -> Fit | None:
            return await anext(fits, None)

        return iter(lambda: _run(following()), None)

    def _checks(self, **span: Unpack[SpanArguments]) -> Diagnostics | None:
        return self._remote._checks(**span)


class RemoteFleet(_Remote[remote.RemoteFleet]):
    """A fleet on a server, with the methods of a `Fleet`."""

    def add(
        self, key: str | int, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """As `Fleet.add`."""
        _run(self._remote.add(key, x, y, weight, at))

    def extend(
        self, keys: Any, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """As `Fleet.extend`."""
        _run(self._remote.extend(keys, x, y, weight, at))

    def table(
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
        """As `Fleet.table`."""
        return _run(
            self._remote.table(
                inference, time_to, start=start, end=end, last=last, where=where, **forecast
            )
        )

    def compare(
        self,
        prefix: str = "",
        level: float = 0.95,
        term: str | None = None,
        *,
        where: Where = None,
        **span: Unpack[SpanArguments],
    ) -> Comparison:
        """As `Fleet.compare`."""
        return _run(self._remote.compare(prefix, level, term, where=where, **span))

    def keys(self) -> list[Any]:
        """As `Fleet.keys`."""
        return _run(self._remote.keys())

    def remove(self, key: str | int) -> None:
        """As `Fleet.remove`."""
        _run(self._remote.remove(key))

    __delitem__ = remove

    def __getitem__(self, key: str | int) -> Stream:
        return Stream(_run(self._remote.member(key)))

    def __contains__(self, key: str | int) -> bool:
        try:
            return bool(self[key])
        except KeyError:
            return False

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __len__(self) -> int:
        return _run(self._remote.size())
