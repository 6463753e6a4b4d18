"""Pages of the names that a caller may see."""

import bisect
from functools import partial
from typing import Any

from livefit.errors import DamagedError, StreamNotFoundError
from livefit.server.access import Grant
from livefit.server.streams import Streams
from livefit.v1 import livefit_pb2 as pb

_MAX_PAGE = 1000


async def list_streams(
    streams: Streams, request: pb.ListStreamsRequest, grant: Grant
) -> pb.ListStreamsResponse:
    prefix, wanted = grant.narrowed(request.prefix), _page_size(request) + 1
    if prefix is None:
        return pb.ListStreamsResponse()
    lowest, found = max(prefix, request.page_token + "\0"), list[tuple[str, int]]()
    for entry in streams.catalogue.within(prefix, lowest):
        name = entry.stored.name
        if entry.stored.fleet:
            members = partial(_members, f"{name}/", prefix, lowest, wanted - len(found))
            try:
                found += await streams.read(name, members, slow=True)
            except (StreamNotFoundError, DamagedError):
                continue
        elif entry.exists:
            found.append((name, int(entry.stored.brief.n)))
        if len(found) == wanted:
            break
    return _page(found, request)


def list_fleets(
    streams: Streams, request: pb.ListStreamsRequest, grant: Grant
) -> pb.ListStreamsResponse:
    entries = streams.catalogue.entries
    found = sorted(
        (name, int(entries[name].stored.brief.n))
        for name in streams.catalogue.fleets
        if name.startswith(request.prefix) and name > request.page_token
        if entries[name].exists and grant.covers(f"{name}/")
    )
    return _page(found, request)


def _members(head: str, prefix: str, lowest: str, most: int, fleet: Any) -> list[tuple[str, int]]:
    keys = fleet.keys()
    start = bisect.bisect_left(keys, lowest, key=head.__add__)
    chosen = (key for key in keys[start : start + most] if (head + key).startswith(prefix))
    return [(head + key, fleet.member(key).n) for key in chosen]


def _page_size(request: pb.ListStreamsRequest) -> int:
    return min(request.page_size or _MAX_PAGE, _MAX_PAGE)


def _page(found: list[tuple[str, int]], request: pb.ListStreamsRequest) -> pb.ListStreamsResponse:
    size = _page_size(request)
    page = [pb.StreamInfo(name=name, n=n) for name, n in found[:size]]
    return pb.ListStreamsResponse(
        streams=page, next_page_token=found[size - 1][0] if found[size:] else ""
    )
