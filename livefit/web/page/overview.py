"""The list of streams, for the whole server or for one fleet.

Its order comes from surveys, which are old on a large server. The rows that it shows are read anew.
"""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from livefit.engine.alerts import KINDS, Limit
from livefit.engine.listing import Listing
from livefit.engine.manifest import Manifest
from livefit.engine.rationing import Key, Rationed, Work
from livefit.engine.survey import Page, Ranking, Survey
from livefit.errors import StreamNotFoundError
from livefit.web.page import peers, rows
from livefit.web.page.query import Query, as_start_of_page

_PAGE, _MOST_FLEETS = 50, 12
_MOST_READS = 40  # To fill a page in place of rows that were deleted since the survey.


async def overview(listing: Listing, surveys: Rationed, query: Query) -> dict[str, Any]:
    try:
        limit, problem = query.limit(), ""
    except ValueError as error:
        limit, problem = None, f"The limit was left out: {error}."
    fleets = [each for each in listing.fleets_in_sight() if query.fleet in ("", each.name)]
    if query.fleet and not fleets:
        raise StreamNotFoundError(f"there is no fleet {query.fleet!r}")
    works = _surveys(listing, fleets, limit, with_lone_streams=not query.fleet)
    names = [name for name, _ in works]
    if query.fleet:
        term = query.text("term")
        key = f"{query.fleet}/", (listing.visible, term, query.level)
        works[key] = _apart(listing, peers.compared, query.fleet, term, query.level)
    results = await surveys.get(works)
    taken = {name: survey for name, survey in zip(names, results, strict=False) if survey}
    rankings = await listing.in_thread(
        lambda: {name: survey.ranking(query.choice) for name, survey in taken.items()}
    )
    return await _page(listing, list(rankings.values()), query, limit) | {
        "needs": _needs(list(rankings.values())),
        "fleets": [] if query.fleet else _fleets(rankings),
        "peers": results[-1] if query.fleet else None,
        "population": sum(survey.size for survey in taken.values()),
        "is_complete": len(taken) == len(names),
        "order_age": time.time() - min((s.taken_at for s in taken.values()), default=time.time()),
        "problem": problem,
    }


def _surveys(
    listing: Listing, fleets: list[Manifest], limit: Limit | None, with_lone_streams: bool
) -> dict[Key, Work]:
    limits = {"": limit} if with_lone_streams else {}
    limits |= {each.name: None if each.has_limits else limit for each in fleets}
    return {
        (name, (listing.visible, its)): _apart(listing, Survey.take, name, its)
        for name, its in limits.items()
    }


def _apart(listing: Listing, work: Callable[..., Awaitable[Any]], *arguments: Any) -> Work:
    """Shared work has a budget of its own, so it is not charged to the page that set it off."""
    return partial(_with_cost, listing.anew(), work, *arguments)


async def _with_cost(
    listing: Listing, work: Callable[..., Awaitable[Any]], *arguments: Any
) -> tuple[Any, float]:
    return await work(listing, *arguments), listing.seconds


async def _page(
    listing: Listing, rankings: list[Ranking], query: Query, limit: Limit | None
) -> dict[str, Any]:
    first = page = await listing.in_thread(Page.of, rankings, query.start_of_page(), _PAGE)
    shown: list[dict[str, Any]] = []
    for _ in range(_MOST_READS):
        shown += await rows.of_names(listing, [name for _, name in page.places], limit)
        if len(shown) == _PAGE or not page.next:
            break
        page = await listing.in_thread(Page.of, rankings, page.next, _PAGE - len(shown))
    return {
        "streams": shown,
        "offset": first.offset,
        "total": first.total,
        "previous": as_start_of_page(first.previous),
        "next": as_start_of_page(page.next),
        "last": as_start_of_page(page.next and first.last),
    }


def _needs(rankings: list[Ranking]) -> dict[str, int]:
    return {kind: sum(each.counts[kind] for each in rankings) for kind in KINDS}


def _fleets(rankings: dict[str, Ranking]) -> list[dict[str, Any]]:
    """Those with a chosen member, the neediest first."""
    found = [(name, each) for name, each in rankings.items() if name and len(each.rows)]
    found.sort(key=lambda item: [-count for count in item[1].counts.values()])
    return [
        {"name": name, "members": len(each.rows), "needs": each.counts}
        for name, each in found[:_MOST_FLEETS]
    ]
