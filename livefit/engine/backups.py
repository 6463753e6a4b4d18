"""Copy the store for a caller on another machine."""

import asyncio
import shutil
from collections.abc import AsyncGenerator

from livefit.engine.limits import MIB
from livefit.engine.store import FILE, Store, back_up

_COPY = "backup-in-progress"


class Backups:
    """One at a time, since each takes as much of the disk as the store does."""

    def __init__(self, store: Store | None) -> None:
        self._folder, self._lock = store.path.parent if store else None, asyncio.Lock()
        self._remove_copy()  # A server that was killed may have left one.

    async def download(self) -> AsyncGenerator[bytes]:
        if self._folder is None:
            raise ValueError("this server keeps nothing on disk")
        async with self._lock:
            copy = self._folder / _COPY
            copying = asyncio.ensure_future(asyncio.to_thread(back_up, self._folder, copy))
            try:
                await asyncio.shield(copying)
                with (copy / FILE).open("rb") as file:
                    while piece := await asyncio.to_thread(file.read, MIB):
                        yield piece
            finally:
                await asyncio.wait([copying])
                await asyncio.to_thread(self._remove_copy)

    def _remove_copy(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder / _COPY, ignore_errors=True)
