"""The asyncio client."""

from collections.abc import Generator
from typing import Any, Self, Unpack

from livefit.client.connection import Connection
from livefit.client.remote import REPAIR_SECONDS, RemoteFleet, Stream
from livefit.client.transport import Transport
from livefit.client.writer import RowWriter
from livefit.core.inputs.tags import Where, parse_where
from livefit.core.inputs.values import check_unicode
from livefit.core.options import OptionArguments, Options, documents_options, parse_each
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.calls import check_fleet_name, check_name, new_key
from livefit.wire.model import model_from, options_to


class Client:
    """A connection to a server. A read includes the rows added through it before."""

    def __init__(self, transport: Transport) -> None:
        self._connection = Connection(transport)

    @documents_options
    async def stream(
        self, name: str, *, producer: str | None = None, **options: Unpack[OptionArguments]
    ) -> Stream:
        """Open a stream, creating it if need be.

        With no options, an existing stream opens as it is; with any, they must be all of its own.
        A job that names its `producer` can ask for its `position` after a restart.
        """
        response = await self._open(pb.CreateStreamRequest(stream=_sendable(name)), options)
        fleet, _, key = name.partition("/")
        shared = response.member and producer is None  # Members' rows then travel together.
        writer = self._writer(fleet if shared else name, producer, response)
        return await Stream(self._connection, name, writer, key if shared else None)._begin()

    @documents_options
    async def fleet(
        self, name: str, *, producer: str | None = None, **options: Unpack[OptionArguments]
    ) -> RemoteFleet:
        """As `stream`, for a fleet."""
        response = await self._open(pb.CreateFleetRequest(fleet=check_fleet_name(name)), options)
        writer = self._writer(name, producer, response)
        return await RemoteFleet(self._connection, name, writer)._begin()

    async def get(self, name: str) -> Stream | RemoteFleet:
        """Open a stream or a fleet that exists, or raise StreamNotFoundError."""
        await self._connection.call(pb.GetModelRequest(stream=_sendable(name)))
        return await (self.fleet if name in await self.fleets(name) else self.stream)(name)

    async def streams(self, prefix: str = "", where: Where = None) -> list[str]:
        """The names of the streams, members of fleets among them, sorted.

        `where`, such as {"host": "db*"}, chooses members by the tags in their keys.
        """
        return list(await self.counts(prefix, where))

    async def counts(self, prefix: str = "", where: Where = None) -> dict[str, int]:
        """The names of `streams`, each with its n."""
        return await self._listed(pb.ListStreamsRequest(prefix=prefix, where=parse_where(where)))

    async def fleets(self, prefix: str = "") -> list[str]:
        """The names of the fleets, sorted."""
        return list(await self._listed(pb.ListStreamsRequest(prefix=prefix, fleets=True)))

    async def delete(self, name: str) -> None:
        """Remove a stream, a member or a whole fleet."""
        await self._vacate(pb.DeleteStreamRequest(stream=_sendable(name), key=new_key()))

    async def rename(self, old: str, new: str) -> None:
        """Give a stream or a fleet a name that is free, or a member another key, all at once.

        Open it again by the new name: handles of the old one find nothing there.
        """
        await self._vacate(
            pb.RenameStreamRequest(stream=_sendable(old), to=_sendable(new), key=new_key()),
            REPAIR_SECONDS,
        )

    async def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        await self._connection.flush_and_report(None)

    async def close(self) -> None:
        """Flush, then disconnect."""
        await self._connection.close()

    async def _vacate(self, request: Any, extra_time: float = 0.0) -> None:
        for stream in {request.stream, request.stream.partition("/")[0]}:
            await self._connection.wait_for_rows(stream)  # Else they could land in its successor.
        await self._connection.call(request, extra_time=extra_time)

    async def _open(self, request: Any, options: OptionArguments) -> Any:
        if options:
            Options.parse(options)  # Options that conflict are refused here.
            request.options.CopyFrom(options_to(parse_each(options)))
        if (response := await self._connection.call(request)).compiling:
            self._connection.transport.allow_for_compiling()
        return response

    def _writer(self, name: str, producer: str | None, response: Any) -> RowWriter:
        if producer is not None:
            check_name(producer, "producer")
        return self._connection.writer(name, producer, model_from(response.model))

    async def _listed(self, request: pb.ListStreamsRequest) -> dict[str, int]:
        pages = await self._connection.pages(request)
        return {stream.name: stream.n for page in pages for stream in page.streams}

    async def __aenter__(self) -> Self:
        try:
            transport = self._connection.transport  # A wrong address should fail at once.
            await transport.call_once(pb.ListStreamsRequest(page_size=1, fleets=True))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"<Client of {self._connection.transport.address}>"


def _sendable(name: str) -> str:
    """Only the server knows whether this is a member, whose key has looser rules."""
    may_be_member = isinstance(name, str) and "/" in name
    return check_unicode(name, "name") if may_be_member else check_name(name)
