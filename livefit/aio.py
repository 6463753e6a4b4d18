"""The asyncio client: the same methods as the blocking one, awaited."""

from typing import Unpack

from livefit.client.asynchronous import Client
from livefit.client.remote import RemoteFleet, Stream
from livefit.client.transport import DEFAULT_TIMEOUT, AsyncioTransport, Security
from livefit.wire.calls import DEFAULT_ADDRESS

__all__ = ["Client", "RemoteFleet", "Stream", "connect"]


def connect(
    address: str = DEFAULT_ADDRESS, timeout: float = DEFAULT_TIMEOUT, **security: Unpack[Security]
) -> Client:
    """Use as `async with connect(...) as client`, or await it and close the client yourself."""
    return Client(AsyncioTransport(address, timeout, **security))
