"""Read a request's body, once its caller is known."""

import zlib

from aiohttp import web

from livefit.engine.limits import MIB
from livefit.errors import LimitError
from livefit.web.offloading import in_thread_unless

_QUICK_BYTES = 2**10  # They cannot unpack to more than a megabyte.
_MOST_PARTS = 64  # gzip files may stand end to end.


async def read(request: web.Request, most: int) -> bytes:
    """As it was sent."""
    pieces, size = [], request.content_length or 0
    while size <= most and (piece := await request.content.readany()):
        pieces.append(piece)
        size = max(size, request.content.total_bytes)
    if size > most:
        raise _too_large(most)
    return b"".join(pieces)


async def unpacked(request: web.Request, most: int) -> bytes:
    body = await read(request, most)
    if request.headers.get("Content-Encoding", "").lower() in ("", "identity"):
        return body
    return await in_thread_unless(len(body) < _QUICK_BYTES, _inflated, body, most)


def _inflated(body: bytes, most: int) -> bytes:
    data = b""
    for _ in range(_MOST_PARTS):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # It takes both gzip and deflate.
        try:
            data += unpacker.decompress(body, most + 1 - len(data))
        except zlib.error:
            raise ValueError(
                "the body is damaged, or its encoding is not gzip or deflate"
            ) from None
        if len(data) > most:
            raise _too_large(most)
        if not (body := unpacker.unused_data):
            break
    if body or not unpacker.eof:
        raise ValueError("the body was cut short or damaged")
    return data


def _too_large(most: int) -> LimitError:
    text = f"the server allows at most {most // MIB} MiB in this body: see its --max-message"
    return LimitError(text, limit="max_message")
