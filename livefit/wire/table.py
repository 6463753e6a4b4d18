"""Tables as columns: a fleet's in pages, a history's, and a comparison's."""

from typing import Any

import numpy as np

from livefit.core.inputs.goal import DIRECTIONS
from livefit.core.numerics.estimate import STATUSES
from livefit.core.statistics.figures import COUNTS
from livefit.core.statistics.results import FORECASTS, Columns, named, text_column
from livefit.errors import ServerError

_TYPES: dict[str, Any] = {"stands_out": bool, **dict.fromkeys(COUNTS, np.int64)}
# Columns of words: the field that holds each as an enum, and the word for each of its values.
_WORDS = {
    "forecast": ("forecasts", ("", *FORECASTS)),
    "direction": ("directions", ("", *DIRECTIONS)),
    "status": ("statuses", ("", *STATUSES)),
}


def fill_table(page: Any, table: Columns) -> Any:
    """Returns the message."""
    for name, column in table.items():
        if name in _WORDS:
            field, words = _WORDS[name]
            codes = {word: code for code, word in enumerate(words)}
            getattr(page, field).extend([codes[word] for word in column])
        elif name == "key":
            page.keys.extend(column.tolist())
        else:
            page.columns.add(name=name, values=column.astype(float).tolist())
    return page


def table_from(pages: list[Any]) -> Columns:
    if len({tuple(column.name for column in page.columns) for page in pages}) > 1:
        raise ServerError("the fleet's terms changed while its table was read")
    table = Columns()
    if hasattr(pages[0], "keys"):
        table["key"] = text_column([key for page in pages for key in page.keys[:]])
    for parts in zip(*(page.columns for page in pages), strict=True):
        name, column = parts[0].name, np.concatenate([np.asarray(part.values) for part in parts])
        table[name] = column.astype(_TYPES.get(name, float), copy=False)
    for name, (field, words) in _WORDS.items():
        if hasattr(pages[0], field) and (name == "status" or "reaches_at" in table):
            codes = np.concatenate([np.asarray(getattr(page, field), int) for page in pages])
            table[name] = named(codes, words)
    return table
