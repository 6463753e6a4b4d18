"""A client's connection: its calls, its waits for rows to be acknowledged, and its lifetime."""

import atexit
import concurrent.futures
import contextlib
import multiprocessing.util
import os
import threading
import time
import weakref
from functools import partial
from typing import Any

from livefit.client.sender import CLOSE_SECONDS, Sender
from livefit.client.transport import Transport
from livefit.client.writer import RowWriter
from livefit.core.model import Model
from livefit.errors import DeliveryError, ServerError

_Failures = dict[str | None, DeliveryError]  # By stream, with None for all.
_OPEN: dict[Sender, weakref.ref[Connection]] = {}
_INHERITED: list[Sender] = []  # In a forked child, freeing these would close the parent's channels.


class Connection:
    """What a client and its handles share. When all of them are gone, it flushes and closes."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._writers = weakref.WeakValueDictionary[tuple[str, str | None], RowWriter]()
        self._start()

    def writer(self, name: str, producer: str | None, model: Model) -> RowWriter:
        """Handles of the same name share one, so that their rows keep their order."""
        fresh = RowWriter(name, producer, model)
        fresh.attach(self.outbox, self._sender.buffering)
        writer = self._writers.setdefault((name, producer), fresh)
        writer.set_model(model)
        return writer

    async def call(self, request: Any, stream: str = "", extra_time: float = 0.0) -> Any:
        """Flush and then call, so that the call sees this client's rows."""
        await self.flush(stream)
        return await self.transport.call(request, extra_time)

    async def pages(self, request: Any, stream: str = "") -> list[Any]:
        pages = [await self.call(request, stream)]
        while pages[-1].next_page_token:
            request.page_token = pages[-1].next_page_token
            pages.append(await self.transport.call(request))
        return pages

    async def flush(self, stream: str | None) -> None:
        """Wait for the rows so far, and raise this stream's failures. None means every stream."""
        self.outbox.require_open()
        timed_out = await self._times_out(stream)
        if self.outbox.failures or timed_out:
            self._raise(stream, timed_out)

    async def flush_and_report(self, stream: str | None) -> None:
        """Flush, and also raise the failures that other threads got since this one last asked."""
        await self.flush(stream)
        missed = self._missed.get(threading.current_thread(), {})
        names = [name for name in list(missed) if stream is None or name in (None, stream)]
        if failures := [missed.pop(name) for name in names]:
            raise DeliveryError(failures[0].rows, failures[0].reason) from failures[0].__cause__

    async def wait_for_rows(self, stream: str) -> None:
        """Wait for this stream's rows, and leave its own calls to report any that are dropped."""
        if await self._times_out(stream):
            self._raise(stream, True)

    async def make_room(self, stream: str, rows: int) -> None:
        """Wait while the outbox is full. An error counts these rows as not acknowledged."""
        in_time = not self.outbox.full or await self._wait(self.outbox.room())
        self._raise(stream, not in_time, rows)

    async def close(self) -> None:
        if self._sender not in _OPEN:
            return
        self.outbox.close()
        if await self._times_out(None):
            self.outbox.abandon(self._sender.timeout_cause())
        _OPEN.pop(self._sender, None)  # An interrupted wait leaves it open, to try again.
        try:
            if request := self._sender.give_up_producer():
                with contextlib.suppress(ServerError):
                    await self.transport.call_once(request, CLOSE_SECONDS)
        finally:
            self.transport.close()
        self._raise(None, False)

    def _start(self) -> None:
        self._sender = sender = Sender(self.transport)
        self.outbox = sender.outbox
        self._missed = weakref.WeakKeyDictionary[threading.Thread, _Failures]()
        _OPEN[sender] = weakref.ref(self, partial(_close_dropped, sender, os.getpid()))
        for writer in self._writers.values():
            writer.attach(self.outbox, sender.buffering)

    async def _times_out(self, stream: str | None) -> bool:
        """Wait for the rows so far. Tell whether the timeout came first, for some of `stream`."""
        in_time = self.outbox.idle or await self._wait(self._sender.collect().flushed(stream))
        return not in_time and self._sender.collect().queued(stream) > 0

    async def _wait(self, future: concurrent.futures.Future[None]) -> bool:
        """Return False if the server stays silent for the timeout before this is done."""
        start = time.monotonic()
        try:
            while not future.done() and (left := self._sender.time_left(start)) > 0:
                await self.transport.wait(future, left)
            return future.done()
        finally:
            self.outbox.stop_waiting(future)

    def _raise(self, stream: str | None, timed_out: bool, untaken: int = 0) -> None:
        if dropped := self.outbox.take_failure(stream):
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                self._missed.setdefault(thread, {}).setdefault(stream, dropped)
        if dropped or timed_out:
            cause = dropped.__cause__ if dropped else self._sender.timeout_cause()
            queued = self._sender.collect().queued(stream) if timed_out else 0
            rows = queued + untaken + (dropped.rows if dropped else 0)
            raise DeliveryError(rows, str(cause), queued) from cause


def _close_dropped(sender: Sender, pid: int, _: object) -> None:
    """The garbage collector may call this in any thread, so it must not wait."""

    def close() -> None:
        sender.collect().flushed(None).result()  # No caller is left to time out.
        sender.finish()
        sender.transport.close()
        _OPEN.pop(sender, None)

    if os.getpid() == pid:  # A fork drops the clients in other threads' local storage.
        with contextlib.suppress(RuntimeError):  # The process is exiting, which flushes too.
            threading.Thread(target=close, daemon=True).start()


def _after_fork() -> None:
    """The parent sends what is buffered and keeps its producer, so the child starts afresh."""
    connections = [reference() for reference in _OPEN.values()]
    _INHERITED.extend(_OPEN)
    _OPEN.clear()
    for connection in filter(None, connections):
        connection.transport.forget_channel()
        connection._start()


def _flush_at_exit() -> None:
    for sender in list(_OPEN):
        _OPEN.pop(sender, None)
        sender.finish()


def _flush_when_this_worker_ends(_: object) -> None:
    """A child of multiprocessing ends without running `atexit`."""
    multiprocessing.util.Finalize(None, _flush_at_exit, exitpriority=0)


atexit.register(_flush_at_exit)
_flush_when_this_worker_ends(None)
multiprocessing.util.register_after_fork(Connection, _flush_when_this_worker_ends)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
