"""The asyncio client."""

import weakref
from collections.abc import Generator
from typing import Any, Self

from livefit.client.feed import Feed
from livefit.client.link import Link
from livefit.client.remote import RemoteFleet, Stream
from livefit.client.transport import Transport
from livefit.core.inputs.values import check_unicode
from livefit.core.options import Options
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.calls import check_fleet_name, check_name
from livefit.wire.model import model_from, options_to

_COMPILE_SECONDS = 60.0  # A server's first window, half-life or fleet compiles its kernels.


class Client:
    """A connection to a server. Every call first waits for the rows added through it."""

    def __init__(self, transport: Transport) -> None:
        self._link = Link(transport)
        self._feeds: weakref.WeakValueDictionary[str, Feed] = weakref.WeakValueDictionary()

    async def stream(self, name: str, **options: Any) -> Stream:
        """Open a stream, creating it if need be. It takes the options of a `Regression`.

        With no options, an existing stream opens as it is; with any, they must be all of its own.
        """
        response = await self._open(pb.CreateStreamRequest(stream=_sendable(name)), options)
        fleet, _, key = name.partition("/")
        if response.member:
            return Stream(self._link, name, self._feed(fleet, response), key)
        return Stream(self._link, name, self._feed(name, response))

    async def fleet(self, name: str, **options: Any) -> RemoteFleet:
        """As `stream`, for a fleet."""
        response = await self._open(pb.CreateFleetRequest(fleet=check_fleet_name(name)), options)
        return RemoteFleet(self._link, name, self._feed(name, response))

    async def streams(self, prefix: str = "") -> list[str]:
        """The names of the streams, members of fleets among them, sorted."""
        return await self._names(pb.ListStreamsRequest(prefix=prefix))

    async def fleets(self, prefix: str = "") -> list[str]:
        return await self._names(pb.ListStreamsRequest(prefix=prefix, fleets=True))

    async def delete(self, name: str) -> None:
        """Remove a stream, a member or a whole fleet."""
        await self._link.call(pb.DeleteStreamRequest(stream=_sendable(name)))

    async def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        await self._link.flush(None)

    async def close(self) -> None:
        """Flush, then disconnect."""
        await self._link.close()

    async def _open(self, request: Any, options: dict[str, Any]) -> Any:
        if options:
            given = [name for name, value in options.items() if value is not None]
            request.options.CopyFrom(options_to(Options.parse(options), given))
        return await self._link.call(request, extra_time=_COMPILE_SECONDS)

    def _feed(self, name: str, response: Any) -> Feed:
        """Handles of the same name share one, so that their rows keep their order."""
        model = model_from(response.model)
        feed = self._feeds.setdefault(name, Feed(name, model, self._link.outbox))
        feed.follow(model)
        return feed

    async def _names(self, request: pb.ListStreamsRequest) -> list[str]:
        return [stream.name for page in await self._link.pages(request) for stream in page.streams]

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


def _sendable(name: str) -> str:
    """Only the server knows whether this is a member, whose key has looser rules."""
    return (
        check_unicode(name, "name") if isinstance(name, str) and "/" in name else check_name(name)
    )
