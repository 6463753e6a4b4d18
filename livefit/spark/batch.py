"""Fit a DataFrame."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import pyarrow as pa
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema

from livefit.core.model import Model
from livefit.core.options import OptionArguments, Options
from livefit.core.regression import Regression
from livefit.core.states import codec
from livefit.core.states.fleet import FleetState
from livefit.core.states.kinds import new_fleet
from livefit.spark.job import NULL_KEY, Job
from livefit.spark.plan import Columns

_MEMBERS_AT_ONCE = 10_000


def fit(
    df: Any,
    x: str | Sequence[str] | None = None,
    y: str | None = None,
    *,
    weight: str | None = None,
    at: str | None = None,
    by: str | Sequence[str] | None = None,
    **options: Unpack[OptionArguments],
) -> Any:
    """A `Regression` of the named columns, or of a `formula`. It takes the options of one.

    With `by`, a lazy DataFrame instead: for each key, the figures of a fleet's table and its
    `state`, for `Regression.from_bytes`.
    """
    parsed = Options.parse(options, fleet=by is not None)
    columns = Columns(x, y, weight, at, by).under(parsed.formula)
    job = columns.job(df, Model.blank(parsed))
    if by is None:
        return Regression.from_bytes(codec.encode(job.joined(columns.parts(df, job))))
    job = columns.with_levels(df, job)  # Each level adds columns to the schema.
    chunks, schema = columns.chunks(df, job), _figures(new_fleet(job.model), []).schema
    if taken := set(columns.keys) & set(schema.names[1:]):
        raise ValueError(f"by must not be named like a figure: rename {taken.pop()!r}")
    # Spark finds columns in any letter case, and two levels may differ only in that.
    places = ["key", *(f"c{j}" for j in range(1, len(schema)))]
    numbered = pa.schema(field.with_name(name) for field, name in zip(schema, places, strict=True))
    figures = chunks.mapInArrow(partial(_tables, job, places), from_arrow_schema(numbered))
    typed = columns.typed_keys(df, functions.nullif("key", functions.lit(NULL_KEY)))
    named = zip(places[1:], schema.names[1:], strict=True)
    return figures.select(*typed, *(figures[place].alias(name) for place, name in named))


def _tables(
    job: Job, names: list[str], chunks: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    fleet = job.gathered(chunks)
    if fleet.model.levels != job.model.levels:
        raise ValueError("the rows have gained a level since fit was called: call it again")
    for start in range(0, fleet.n, _MEMBERS_AT_ONCE):
        yield _figures(fleet, fleet.keys()[start : start + _MEMBERS_AT_ONCE]).rename_columns(names)


def _figures(fleet: FleetState, keys: list[str]) -> pa.RecordBatch:
    """A row for each key, with null for a figure that does not exist."""
    table = fleet.table(keys)
    del table["age"]  # An age would be out of date by the time it is read.
    arrays = {
        name: pa.array(each.tolist(), pa.string())
        if each.dtype.kind in "OU"
        else pa.array(each, from_pandas=True)
        for name, each in table.items()
    }
    states = pa.array([codec.encode(fleet.member(key)) for key in keys], pa.binary())
    return pa.record_batch(arrays | {"state": states})
