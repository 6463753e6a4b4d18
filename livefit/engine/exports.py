"""Bound the memory of exported summaries, which lasts until their callers have read them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from livefit.engine.catalogue import Catalogue, Entry
from livefit.engine.limits import MIB
from livefit.errors import LimitError

_SMALL_BYTES = MIB  # The export of a smaller stream costs no more than other answers.
_WAIT_SECONDS = 50.0  # Proxies give up after a minute.


class Exports:
    """Exports in progress cover at most half of the memory in streams, or a single stream."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._reserved, self._released = catalogue, 0, asyncio.Event()

    @contextlib.asynccontextmanager
    async def reserve(self, entry: Entry | None) -> AsyncIterator[None]:
        size = entry.size if entry and entry.size > _SMALL_BYTES else 0
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                while size and self._reserved and self._reserved + size > self._catalogue.size / 2:
                    self._released.clear()
                    await self._released.wait()
        except TimeoutError:
            raise LimitError(
                "other exports are still being read, and hold the memory that this one needs"
            ) from None
        self._reserved += size
        try:
            yield
        finally:
            self._reserved -= size
            self._released.set()
