"""The named streams that a server holds."""

import asyncio
import bisect
import contextlib
import itertools
import reprlib
import time

from livefit.core.state import State
from livefit.errors import StreamNotFoundError

# From the clock, so that a version from before a restart is not taken for a current one.
_versions = itertools.count(time.time_ns())


class Stream:
    def __init__(self, state: State) -> None:
        self.state = state
        self.version = next(_versions)
        self._change: asyncio.Event | None = None

    def changed(self) -> None:
        self.version = next(_versions)
        if self._change:
            self._change.set()
            self._change = None

    async def next_change(self, timeout: float | None) -> None:
        self._change = self._change or asyncio.Event()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._change.wait()


class Streams:
    def __init__(self) -> None:
        self.by_name: dict[str, Stream] = {}
        self._names: list[str] = []  # Sorted, so that a page costs no more than its length.

    def __getitem__(self, name: str) -> Stream:
        try:
            return self.by_name[name]
        except KeyError:
            shown = repr(name) if len(name) < 100 else reprlib.repr(name)
            raise StreamNotFoundError(f"there is no stream {shown}") from None

    def add(self, name: str, state: State) -> None:
        self.by_name[name] = Stream(state)
        bisect.insort(self._names, name)

    def remove(self, name: str) -> None:
        self[name].changed()
        del self.by_name[name], self._names[bisect.bisect_left(self._names, name)]

    def names(self, prefix: str, after: str, limit: int) -> list[str]:
        start = max(
            bisect.bisect_left(self._names, prefix), bisect.bisect_right(self._names, after)
        )
        return [name for name in self._names[start : start + limit] if name.startswith(prefix)]
