"""Take a call's next batches while earlier ones wait for their commit, and answer in order."""

import asyncio
import functools
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from livefit.engine.jobs import Receipt, fail
from livefit.server.refusals import as_message, refusal
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import RowsRequest

_MOST_BYTES = 2**25
_LEAST_BYTES = 2**12  # Any waiting request costs this much.

Submit = Callable[[RowsRequest], "asyncio.Future[Receipt]"]


async def in_order(
    requests: AsyncIterator[RowsRequest], submit: Submit
) -> AsyncGenerator[pb.StreamRowsResponse]:
    """Yield each request's receipt, or its refusal."""
    loop, waiting = asyncio.get_running_loop(), deque[tuple[asyncio.Future[Receipt], int]]()
    in_flight, answered, ready = 0, asyncio.Event(), loop.create_future()

    def wake(_: object) -> None:
        if not ready.done():
            ready.set_result(None)

    async def take() -> None:
        nonlocal in_flight
        async for request in requests:
            in_flight += (size := len(request.encoded) + _LEAST_BYTES)
            try:
                answer = submit(request)
            except Exception as error:
                fail(answer := loop.create_future(), error)
            answer.add_done_callback(wake)
            waiting.append((answer, size))
            while in_flight > _MOST_BYTES:
                answered.clear()
                await answered.wait()

    (taking := asyncio.create_task(take())).add_done_callback(wake)
    try:
        while waiting or not taking.done():
            if not (waiting and waiting[0][0].done()):
                await (ready := loop.create_future())
                continue
            answer, size = waiting.popleft()
            if isinstance(error := answer.exception(), Exception):
                yield pb.StreamRowsResponse(refusal=as_message(*refusal(error)))
            else:
                yield _response(*answer.result()[:3])
            in_flight -= size
            answered.set()
        await taking
    finally:
        taking.cancel()


def receipt_to(receipt: Receipt) -> pb.Receipt:
    return pb.Receipt(used=receipt.used, skipped=receipt.skipped, duplicates=receipt.duplicates)


@functools.lru_cache(maxsize=64)
def _response(used: int, skipped: int, duplicates: int) -> pb.StreamRowsResponse:
    return pb.StreamRowsResponse(receipt=receipt_to(Receipt(used, skipped, duplicates)))
