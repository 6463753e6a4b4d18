"""Take a call's next requests while earlier ones wait for their commit, and answer in order."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, TypeVar

Request = TypeVar("Request")

_MOST_BYTES = 2**25
_LEAST_BYTES = 2**12  # What any waiting request costs.


async def in_order(
    requests: AsyncIterator[Request], submit: Callable[[Request], tuple["asyncio.Future[Any]", int]]
) -> AsyncGenerator[Any, None]:
    """Yield each future's result, or what `submit` raised. It also gives the request's size."""
    waiting: asyncio.Queue[tuple[Any, int] | None] = asyncio.Queue()
    held, answered = 0, asyncio.Event()

    async def take() -> None:
        nonlocal held
        try:
            async for request in requests:
                try:
                    answer, size = submit(request)
                except Exception as error:
                    answer, size = asyncio.Future(), 0
                    answer.set_result(error)
                held += size + _LEAST_BYTES
                waiting.put_nowait((answer, size + _LEAST_BYTES))
                while held > _MOST_BYTES:
                    answered.clear()
                    await answered.wait()
        finally:
            waiting.put_nowait(None)

    taking = asyncio.create_task(take())
    try:
        while item := await waiting.get():
            yield await item[0]
            held -= item[1]
            answered.set()
        await taking
    finally:
        taking.cancel()
