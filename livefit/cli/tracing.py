"""livefit fit --trace"""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from livefit.cli.arguments import Questions
from livefit.core.inputs.rows import Rows
from livefit.core.local import LocalStream
from livefit.core.numerics.arrays import Ints
from livefit.files.output import CsvWriter, as_times

Batches = Iterator[tuple[Rows, Ints]]


def once_levels_are_known(stream: LocalStream[Any], batches: Batches) -> Batches:
    """Hold the rows back on disk until the stream has every level, each of which adds columns."""
    model, count = stream.model, 0
    with tempfile.TemporaryFile() as held:
        for batch in batches:
            model, count = model.conform(batch[0])[0], count + 1
            pickle.dump(batch, held)
        stream.change(lambda state: state.adopt(model))
        held.seek(0)
        for _ in range(count):
            yield pickle.load(held)


def learner(
    stream: LocalStream[Any], file: Any, asked: Questions, key_name: str
) -> Callable[[Rows, Ints], None]:
    """Return a function that learns rows, and writes their trace if there is a file for it."""
    if not file:
        return lambda rows, _: stream.submit(rows)
    writer = CsvWriter(file)
    inference = "anytime" if asked.inference == "anytime" else "classical"

    def learn(rows: Rows, lines: Ints) -> None:
        traced, model = stream.trace(rows, None, asked.level, inference), stream.model
        named: list[tuple[str, Any]] = [("line", lines)]
        if rows.keys:
            named.append((key_name, pa.array(rows.keys.names).take(rows.keys.codes)))
        if model.terms.formula.terms:
            named += [(name, _shown(rows, j)) for j, name in enumerate(model.x_names)]
        names, columns = zip(*named, (model.y_name, rows.y), *traced.items(), strict=True)
        writer.write(names, columns)

    return learn


def _shown(rows: Rows, j: int) -> Any:
    x, categories = rows.x[:, j], rows.labels.categories
    if category := categories and categories[j]:
        return pa.array(category.levels).take(x.astype(np.intp))
    return as_times(x) if j == rows.labels.time_column else x
