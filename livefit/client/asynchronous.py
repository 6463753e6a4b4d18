"""The client's logic, and the asyncio client itself."""

import inspect
import time
import weakref
from collections.abc import AsyncIterator, Generator
from typing import TYPE_CHECKING, Any, Self

import livefit
from livefit.client.feed import Feed
from livefit.client.link import Link
from livefit.client.outbox import BATCH_BYTES
from livefit.client.transport import Transport
from livefit.core.arguments import check_inference, summary_of
from livefit.core.options import Options
from livefit.core.rows import parse_rows
from livefit.errors import DeliveryError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.calls import DEFAULT_WATCH_INTERVAL, check_name, check_seconds
from livefit.wire.estimate import estimate_from
from livefit.wire.model import model_from, options_to

if TYPE_CHECKING:
    from livefit.core.fit import Fit

_POLL_SECONDS = 10.0


class Client:
    """A connection to a server. Every call first waits for the rows added through it."""

    def __init__(self, transport: Transport) -> None:
        self._link = Link(transport)
        self._feeds: weakref.WeakValueDictionary[str, Feed] = weakref.WeakValueDictionary()

    async def stream(self, name: str, **options: Any) -> "Stream":
        """Open a stream, creating it if need be. It takes the options of a `Regression`.

        With no options, an existing stream opens as it is; with any, they must be all of its own.
        """
        request = pb.CreateStreamRequest(stream=check_name(name))
        if options:
            request.options.CopyFrom(options_to(Options.parse(options)))
        model = model_from((await self._link.call(request)).model)
        feed = self._feeds.setdefault(name, Feed(name, model, self._link.outbox))
        feed.follow(model)
        return Stream(self._link, name, feed)

    async def streams(self, prefix: str = "") -> list[str]:
        """The names of the streams, sorted."""
        request = pb.ListStreamsRequest(prefix=prefix)
        names: list[str] = []
        while True:
            page = await self._link.call(request)
            names += (stream.name for stream in page.streams)
            if not page.next_page_token:
                return names
            request.page_token = page.next_page_token

    async def delete(self, name: str) -> None:
        await self._link.call(pb.DeleteStreamRequest(stream=check_name(name)))

    async def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        await self._link.flush()

    async def close(self) -> None:
        """Flush, then disconnect."""
        await self._link.close()

    async def __aenter__(self) -> Self:
        try:
            await self._link.call(pb.ListStreamsRequest(page_size=1))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"<Client of {self._link.transport.address}>"


class Stream:
    """A regression that lives on a server."""

    def __init__(self, link: Link, name: str, feed: Feed) -> None:
        self.name = name
        self._link, self._feed = link, feed

    async def add(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        """As `Regression.add`. The point is buffered, and sent within 50 ms."""
        if self._link.outbox.blocked:
            await self._link.make_room()
        self._feed.add(x, y, weight, at)

    async def extend(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        """As `Regression.extend`. Returns once the last rows are buffered."""
        rows, outbox = parse_rows(x, y, weight, at), self._link.outbox
        step = BATCH_BYTES // (8 * (rows.x.shape[1] + 1))
        for start in range(0, len(rows.y), step):
            if outbox.blocked:
                try:
                    await self._link.make_room()
                except DeliveryError as error:
                    lost = DeliveryError(error.rows + len(rows.y) - start, error.reason)
                    raise lost from error.__cause__
            self._feed.submit(rows.cut(start, start + step))

    async def flush(self) -> None:
        await self._link.flush()

    async def fit(self, inference: str = "classical") -> "Fit":
        """The fit, with everything that this client added before."""
        check_inference(inference)
        return _fit_from(await self._link.call(pb.GetEstimateRequest(stream=self.name)))

    async def watch(self, interval: float = DEFAULT_WATCH_INTERVAL) -> AsyncIterator["Fit"]:
        """The current fit, then the latest after each change, at least `interval` seconds apart."""
        interval, transport = check_seconds(interval, "interval"), self._link.transport
        await self.flush()
        request = pb.GetEstimateRequest(stream=self.name, wait=_POLL_SECONDS)
        # Each fit is fetched when it is asked for, so a slow watcher never sees a stale one.
        while not self._link.outbox.closed:
            try:
                response = await transport.call(request, _POLL_SECONDS)
            except Exception:
                if self._link.outbox.closed:
                    return
                raise
            if response.version != request.known_version:
                request.known_version = response.version
                due = time.monotonic() + interval
                yield _fit_from(response)
                await transport.sleep(max(due - time.monotonic(), 0))

    async def merge(self, other: Any) -> None:
        """Add the points of a `Regression` or of another stream."""
        is_async = inspect.iscoroutinefunction(getattr(other, "to_bytes", None))
        summary = await other.to_bytes() if is_async else summary_of(other)
        await self._change(pb.MergeSummaryRequest(stream=self.name, summary=summary))

    async def reset(self) -> None:
        """Forget every point and keep the options."""
        await self._change(pb.ResetStreamRequest(stream=self.name))

    async def to_bytes(self) -> bytes:
        """The stream's state, for `Regression.from_bytes`."""
        response = await self._link.call(pb.ExportSummaryRequest(stream=self.name))
        return bytes(response.summary)

    async def _change(self, request: Any) -> None:
        self._feed.follow(model_from((await self._link.call(request)).model))

    def __repr__(self) -> str:
        return f"<Stream {self.name!r} at {self._link.transport.address}>"


def _fit_from(response: pb.GetEstimateResponse) -> "Fit":
    return livefit.Fit(*estimate_from(response))  # The first use imports scipy.
