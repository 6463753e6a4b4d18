"""The next change of a stream, which any number of watchers wait for."""

import asyncio
from typing import Any

from livefit.engine.reads import Answer

_MOST_ANSWERS = 4


class NextChange:
    def __init__(self) -> None:
        self._happened, self._queue = asyncio.Event(), asyncio.Lock()
        self.answers: dict[Any, Answer] = {}  # By question. They hold until the change.

    def remember(self, question: Any, answer: Answer) -> None:
        if len(self.answers) >= _MOST_ANSWERS:
            self.answers.clear()
        self.answers[question] = answer

    def happen(self) -> None:
        self._happened.set()

    async def wait(self) -> None:
        """One watcher goes on at each turn of the event loop, so that other calls get between."""
        async with self._queue:
            await self._happened.wait()
