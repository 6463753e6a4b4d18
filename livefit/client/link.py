"""A client's connection: its calls, and its waits for rows to be acknowledged."""

import atexit
import os
import sys
from concurrent import futures
from typing import Any

from livefit.client.outbox import Outbox
from livefit.client.transport import Transport
from livefit.errors import DeliveryError


class Link:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.outbox = Outbox(transport.channel, transport.address)
        self._process = os.getpid()
        atexit.register(self._flush_at_exit)

    async def call(self, request: Any) -> Any:
        await self.flush()
        return await self.transport.call(request)

    async def flush(self) -> None:
        if not self.outbox.idle:
            await self._settle(self.outbox.flushed())

    async def make_room(self) -> None:
        await self._settle(self.outbox.room())

    async def close(self) -> None:
        if self.outbox.closed:
            return
        try:
            await self.flush()
        finally:
            atexit.unregister(self._flush_at_exit)
            self.outbox.close()
            await self.transport.close()

    async def _settle(self, future: futures.Future[None]) -> None:
        """Wait on the outbox for as long as the server keeps answering."""
        while not future.done():
            settled = self.outbox.settled
            await self.transport.wait(future)
            if not future.done() and self.outbox.settled == settled:
                self.outbox.give_up()
        self.outbox.raise_failure()

    def _flush_at_exit(self) -> None:
        if os.getpid() != self._process:
            return
        flushed = self.outbox.flushed()
        if futures.wait([flushed], self.transport.timeout).not_done:
            self.outbox.give_up()
            futures.wait([flushed], self.transport.timeout)
        try:
            self.outbox.raise_failure()
        except DeliveryError as error:
            print(f"livefit: {error}", file=sys.stderr)
