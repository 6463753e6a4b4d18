"""A client's connection: its calls, and its waits for rows to be acknowledged."""

import atexit
import os
import sys
from typing import Any

from livefit.client.outbox import Outbox
from livefit.client.transport import Transport
from livefit.errors import DeliveryError


class Link:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.outbox = Outbox(transport.channel, transport.address, transport.timeout)
        self._process = os.getpid()
        atexit.register(self._flush_at_exit)

    async def call(self, request: Any, stream: str = "", extra_time: float = 0.0) -> Any:
        """Call once every row so far is settled. Only this stream's failures are raised."""
        await self.flush(stream)
        return await self.transport.call(request, extra_time)

    async def pages(self, request: Any, stream: str = "") -> list[Any]:
        pages = [await self.call(request, stream)]
        while pages[-1].next_page_token:
            request.page_token = pages[-1].next_page_token
            pages.append(await self.transport.call(request))
        return pages

    async def flush(self, stream: str | None) -> None:
        """None stands for every stream."""
        self.outbox.require_open()
        await self._settle(stream)

    async def make_room(self, stream: str) -> None:
        if self.outbox.full:
            await self.transport.wait(self.outbox.room())
        self.outbox.raise_failures(stream)

    async def close(self) -> None:
        if self.outbox.closed:
            return
        self.outbox.close()
        try:
            await self._settle(None)
        finally:
            if not self.outbox.failures and self.outbox.idle:  # Else the wait was interrupted.
                atexit.unregister(self._flush_at_exit)
                await self.transport.close()

    async def _settle(self, stream: str | None) -> None:
        if not self.outbox.idle:
            await self.transport.wait(self.outbox.flushed())
        if self.outbox.failures:
            self.outbox.raise_failures(stream)

    def _flush_at_exit(self) -> None:
        if os.getpid() == self._process:
            self.outbox.flushed().result()
            try:
                self.outbox.raise_failures(None)
            except DeliveryError as error:
                print(f"livefit: {error}", file=sys.stderr)
