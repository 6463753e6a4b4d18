"""A client's connection: its calls, and its waits for rows to be acknowledged."""

import atexit
import concurrent.futures
import contextlib
import multiprocessing.util
import os
import sys
import threading
import time
import weakref
from typing import Any

import grpc

from livefit.client.feed import Feed
from livefit.client.sender import Sender
from livefit.client.transport import Transport
from livefit.core.model import Model
from livefit.errors import DeliveryError, ServerError
from livefit.wire import calls

_GOODBYE_SECONDS = 1.0
_OPEN: "set[Link]" = set()


class Link:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._feeds = weakref.WeakValueDictionary[tuple[str, str | None], Feed]()
        self._start()
        _OPEN.add(self)

    def feed(self, name: str, producer: str | None, model: Model) -> Feed:
        """Handles of the same name share one, so that their rows keep their order."""
        feed = self._feeds.setdefault((name, producer), Feed(name, producer, model, self.outbox))
        feed.follow(model)
        return feed

    async def call(self, request: Any, stream: str = "", extra_time: float = 0.0) -> Any:
        """Call once the rows so far are settled, but for other streams' that are stuck."""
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
        in_time = self.outbox.idle or await self._wait(self.outbox.flushed(stream))
        if self.outbox.failures or not in_time:
            self._raise(stream, not in_time and self.outbox.queued(stream) > 0)

    async def promise(self, stream: str | None) -> None:
        """`flush`, which also raises what another thread was told since this one last asked."""
        await self.flush(stream)
        missed = self._missed.get(threading.current_thread(), {})
        if told := [
            missed.pop(name) for name in list(missed) if stream is None or name in (None, stream)
        ]:
            raise DeliveryError(told[0].rows, told[0].reason) from told[0].__cause__

    async def settle(self, stream: str) -> None:
        """Wait for this stream's rows, and leave its own calls to report any that are dropped."""
        if not await self._wait(self.outbox.flushed(stream)) and self.outbox.queued(stream):
            self._raise(stream, True)

    async def make_room(self, stream: str, rows: int) -> None:
        """If it raises, so many rows that were about to be added count as not acknowledged."""
        in_time = not self.outbox.full or await self._wait(self.outbox.room())
        self._raise(stream, not in_time, rows)

    async def close(self) -> None:
        if self not in _OPEN:
            return
        self.outbox.close()
        if not (self.outbox.idle or await self._wait(self.outbox.flushed(None))):
            self.outbox.abandon(self._trouble())
        _OPEN.discard(self)  # An interrupted wait leaves it open, to try again.
        if goodbye := self._sender.goodbye():
            with contextlib.suppress(ServerError):
                await self.transport.call_once(goodbye, _GOODBYE_SECONDS)
        self.transport.close()
        self._raise(None, False)

    def _start(self) -> None:
        self._sender = Sender(self.transport)
        self.outbox = self._sender.outbox
        self._missed = weakref.WeakKeyDictionary[
            threading.Thread, dict[str | None, DeliveryError]
        ]()

    def _after_fork(self) -> None:
        """The parent will send what is buffered, and its producer's numbers are its own."""
        self.transport.forget_channel()
        self._start()
        for feed in self._feeds.values():
            feed.attach(self.outbox)

    async def _wait(self, future: concurrent.futures.Future[None]) -> bool:
        """False once the server has been silent for the timeout."""
        start = time.monotonic()
        try:
            while not future.done() and (left := self._patience(start)) > 0:
                await self.transport.wait(future, left)
            return future.done()
        finally:
            self.outbox.stop_waiting(future)

    def _patience(self, start: float) -> float:
        return max(start, self.outbox.heard) + self.transport.timeout - time.monotonic()

    def _trouble(self) -> Exception:
        silence = grpc.StatusCode.DEADLINE_EXCEEDED
        return self.outbox.trouble or calls.error_of(silence, None, self.transport.address)

    def _raise(self, stream: str | None, timed_out: bool, untaken: int = 0) -> None:
        dropped = self.outbox.take_failure(stream)
        for thread in set(threading.enumerate()) - {threading.current_thread()} if dropped else ():
            assert dropped
            self._missed.setdefault(thread, {}).setdefault(stream, dropped)
        if dropped or timed_out:
            cause = dropped.__cause__ if dropped else self._trouble()
            queued = self.outbox.queued(stream) if timed_out else 0
            rows = queued + untaken + (dropped.rows if dropped else 0)
            raise DeliveryError(rows, str(cause), queued) from cause

    def _flush_at_exit(self) -> None:
        future, start = self.outbox.flushed(None), time.monotonic()
        while not future.done() and (left := self._patience(start)) > 0:
            concurrent.futures.wait([future], left)
        if not future.done():
            self.outbox.abandon(self._trouble())
        elif goodbye := self._sender.goodbye():
            with contextlib.suppress(ServerError):
                self.transport.call_now(goodbye, _GOODBYE_SECONDS)
        try:
            self._raise(None, False)
        except DeliveryError as error:
            print(f"livefit: {error}", file=sys.stderr)


def _after_fork() -> None:
    for link in _OPEN:
        link._after_fork()


def _flush_at_exit() -> None:
    while _OPEN:
        _OPEN.pop()._flush_at_exit()


def _flush_when_this_worker_ends(_: object) -> None:
    """A child of multiprocessing ends without running `atexit`."""
    multiprocessing.util.Finalize(None, _flush_at_exit, exitpriority=0)


atexit.register(_flush_at_exit)
_flush_when_this_worker_ends(None)
multiprocessing.util.register_after_fork(Link, _flush_when_this_worker_ends)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
