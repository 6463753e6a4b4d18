"""About how much memory a state takes, or would take, so that a server can refuse in time."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from livefit.core import layout
from livefit.core.model import Model
from livefit.core.options import most_window_rows
from livefit.core.states.alarms import watch_size

# Raises unless a state of this model may have so many bytes.
Room: TypeAlias = Callable[[Model, int], None]

_KEY_BYTES = 150  # A key's object without its text, and its places in a dict and a list.
_OBJECT_BYTES = 2000  # The Python objects of a state.


def most_rows(model: Model) -> int:
    """How many raw rows one regression may keep."""
    options = model.options
    if options.window:
        return most_window_rows(model.p) if options.by_time else int(options.memory)
    return options.sample


def key_bytes(keys: Iterable[str]) -> int:
    """The memory that the text of these keys takes."""
    return sum(len(key) if key.isascii() else 4 * len(key) for key in keys)


def footprint(model: Model, members: int, rows: int, fleet: bool, text: int = 0) -> int:
    """Bytes for so many regressions, which between them were given so many rows to keep."""
    options, summary = model.options, layout.summary_size(model.p, model.k + 1)
    doubles = summary * (2 if options.half_life else 1) + watch_size(model)
    doubles += (layout.MOST_BLOCKS + 1) * summary * (options.robust and not options.memory)
    each = 8 * (doubles + len(layout.SKIP_REASONS)) + _KEY_BYTES
    if options.window or options.detailed or not fleet:
        each += _OBJECT_BYTES
    row = layout.sample_width(model.p)
    if options.window:  # It keeps room to grow, and the summaries of its panes.
        row = 2 * (model.p + layout.HELD_COLUMNS + 2 * summary // layout.PANE)
    return text + members * each + 8 * row * min(rows, members * most_rows(model))
