"""Results that are costly to work out, shared by all who ask and renewed within a budget."""

import asyncio
import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any

Work = Callable[[], Awaitable[tuple[Any, float]]]  # It gives a result and the seconds that it took.
Key = tuple[str, Hashable]  # What the result is of, and which variant.

_QUICK_SECONDS = 0.1  # A caller waits for the renewal of anything that took less.
_PATIENCE_SECONDS = 5.0
_IDLE_SECONDS = 300.0
_SAVED_SECONDS = 120.0
_LEAST_REST = 5  # Between two renewals, so many times as long as one takes.
_MOST_VARIANTS = 24
_AT_ONCE = 2  # Writes need the threads too.


class Budget:
    """A share of the time. Some of what goes unused is saved up, so that a burst need not wait."""

    def __init__(self, share: float, longest_wait: float = math.inf) -> None:
        self.share, self._longest_wait, self._paid_at = share, longest_wait, -math.inf

    def wait_for(self, seconds: float = 0.0) -> float:
        """How long until so much more work is paid for. It is negative if that is already so."""
        return max(self._paid_at - time.monotonic(), -_SAVED_SECONDS) + seconds / self.share

    def spend(self, seconds: float) -> None:
        self._paid_at = time.monotonic() + min(self.wait_for(seconds), self._longest_wait)


@dataclasses.dataclass
class _Slot:
    result: Any = None
    cost: float = 0.0
    made_at: float = -math.inf
    asked_at: float = 0.0
    task: asyncio.Task[None] | None = None


class Rationed:
    """Renewing all the results takes `share` of the time, however many there are."""

    def __init__(self, share: float) -> None:
        self._budget, self._slots = Budget(share), dict[Key, _Slot]()
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tidying: asyncio.TimerHandle | None = None

    async def get(self, works: Mapping[Key, Work]) -> list[Any]:
        """The latest result of each. None for one whose first is taking long."""
        now, slots = time.monotonic(), [self._slots.setdefault(key, _Slot()) for key in works]
        # Pauses that go by the root of the cost keep cheap results fresh beside costly ones.
        pace = sum(math.sqrt(slot.cost) for slot in self._slots.values()) / self._budget.share
        for slot, work in zip(slots, works.values(), strict=True):
            slot.asked_at, age = now, now - slot.made_at
            is_affordable = self._budget.wait_for(slot.cost) < 0 and age >= _LEAST_REST * slot.cost
            if not slot.task and (is_affordable or age >= math.sqrt(slot.cost) * pace):
                slot.task = asyncio.create_task(self._renew(slot, work))
                slot.task.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._tidy()
        if awaited := [slot.task for slot in slots if slot.task and slot.cost < _QUICK_SECONDS]:
            for task in (await asyncio.wait(awaited, timeout=_PATIENCE_SECONDS))[0]:
                if not task.cancelled():
                    task.result()
        return [slot.result for slot in slots]

    def close(self) -> None:
        for key in list(self._slots):
            self._drop(key)
        self._tidy()

    async def _renew(self, slot: _Slot, work: Work) -> None:
        try:
            async with self._turns:
                slot.result, slot.cost = await work()
            slot.made_at = time.monotonic()
            self._budget.spend(slot.cost)
        except Exception:
            slot.result, slot.cost = None, 0.0  # The next caller waits, and hears what went wrong.
            raise
        finally:
            slot.task = None

    def _tidy(self) -> None:
        """Free what nobody asks for any more."""
        now, variants = time.monotonic(), defaultdict[str, int](int)
        for key, slot in sorted(self._slots.items(), key=lambda item: -item[1].asked_at):
            variants[key[0]] += 1
            if variants[key[0]] > _MOST_VARIANTS or now - slot.asked_at >= _IDLE_SECONDS:
                self._drop(key)
        if self._tidying:
            self._tidying.cancel()
        if self._slots:
            self._tidying = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._tidy)

    def _drop(self, key: Key) -> None:
        if task := self._slots.pop(key).task:
            task.cancel()
