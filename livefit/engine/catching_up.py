"""Have a loaded state learn the readings of its backlog, before anybody looks at it."""

import asyncio

from livefit.engine import writes
from livefit.engine.catalogue import Catalogue, Entry
from livefit.engine.main_figures import MainFigures
from livefit.engine.writes import Action, Write


async def catch_up(entry: Entry, catalogue: Catalogue) -> None:
    """The caller holds the entry's lock."""
    if not catch_up_if_quick(entry, catalogue) and (write := _unlearned(entry)):
        await asyncio.to_thread(_learn, entry, write)
        catalogue.resize(entry, entry.manifest.size)


def catch_up_if_quick(entry: Entry, catalogue: Catalogue) -> bool:
    """Returns False, with nothing done, if the event loop cannot afford it."""
    if write := _unlearned(entry):
        if not write.is_quick(entry.state):
            return False
        _learn(entry, write)
        catalogue.resize(entry, entry.manifest.size)
    return True


def _unlearned(entry: Entry) -> Write | None:
    if not (entry.is_behind and (backlog := entry.manifest.backlog)):
        return None
    return Write(Action.ADD, rows=backlog.rows(backlog.learned), is_replayed=True)


def _learn(entry: Entry, write: Write) -> None:
    manifest, state = entry.manifest, entry.state
    assert state
    assert manifest.backlog
    try:
        writes.apply(state, write, lambda *_: None)
    except Exception:
        entry.state = None  # It may be half applied.
        raise
    manifest.backlog.learned += write.length
    manifest.figures = MainFigures.of(state, manifest.fleet, manifest.backlog.received)
    manifest.size = state.size()
