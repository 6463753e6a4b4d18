"""Take a call's next batches while earlier ones wait for their commit, and answer in order."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

from livefit.engine.jobs import Receipt
from livefit.server.refusals import as_message, refusal
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import RowsRequest

_MOST_BYTES = 2**25
_LEAST_BYTES = 2**12  # Any waiting request costs this much.


async def in_order(
    requests: AsyncIterator[RowsRequest], submit: Callable[[RowsRequest], Awaitable[Receipt]]
) -> AsyncGenerator[pb.StreamRowsResponse, None]:
    """Yield each request's receipt, or its refusal."""
    waiting: asyncio.Queue[tuple[Awaitable[Receipt] | Exception, int] | None] = asyncio.Queue()
    in_flight, answered = 0, asyncio.Event()

    async def take() -> None:
        nonlocal in_flight
        try:
            async for request in requests:
                in_flight += (size := len(request.encoded) + _LEAST_BYTES)
                try:
                    waiting.put_nowait((submit(request), size))
                except Exception as error:
                    waiting.put_nowait((error, size))
                while in_flight > _MOST_BYTES:
                    answered.clear()
                    await answered.wait()
        finally:
            waiting.put_nowait(None)

    taking = asyncio.create_task(take())
    try:
        while item := await waiting.get():
            answer, size = item
            try:
                if isinstance(answer, Exception):
                    raise answer
                response = pb.StreamRowsResponse(receipt=receipt_to(await answer))
            except Exception as error:
                response = pb.StreamRowsResponse(refusal=as_message(*refusal(error)))
            yield response
            in_flight -= size
            answered.set()
        await taking
    finally:
        taking.cancel()


def receipt_to(receipt: Receipt) -> pb.Receipt:
    return pb.Receipt(used=receipt.used, skipped=receipt.skipped, duplicates=receipt.duplicates)
