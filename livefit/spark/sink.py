"""Merge DataFrames into a server, each exactly once."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

import livefit
from livefit.core.states import codec
from livefit.core.states.kinds import new_fleet
from livefit.spark.job import Job
from livefit.spark.plan import Columns


class Sink:
    """For `writeStream.foreachBatch`. It creates the stream `name`, or with `by` the fleet.

    It takes the columns of `livefit.spark.fit`, the options of `client.stream`, and under
    `connection` the keywords of `livefit.connect`.
    """

    def __init__(
        self,
        address: str,
        name: str,
        x: str | Sequence[str],
        y: str,
        *,
        weight: str | None = None,
        at: str | None = None,
        by: str | Sequence[str] | None = None,
        connection: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self._connect = partial(livefit.connect, address, **connection or {})
        self._name, self._columns, self._options = name, Columns(x, y, weight, at, by), options

    def __call__(self, df: Any, batch_id: int) -> None:
        # A new checkpoint numbers its batches from 0 again, under a new query id.
        query = df.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
        if not query:
            raise ValueError("a Sink is for foreachBatch: merge a DataFrame with its backfill")
        self._merge(df, f"spark-{query}", batch_id)

    def backfill(self, df: Any, name: str) -> bool:
        """Merge history, unless some of this `name` was merged before. Returns whether it did."""
        return self._merge(df, f"backfill-{name}", 0)

    def _merge(self, df: Any, producer: str, number: int) -> bool:
        columns = self._columns
        with self._connect() as client:
            opener = client.fleet if columns.keys else client.stream
            target = opener(self._name, producer=producer, **self._options)
            job = columns.job(df, target._model.options).for_a_server()
            if columns.keys:
                chunks = columns.chunks(df, job).mapInArrow(
                    partial(_summary, job), "summary binary"
                )
                summaries = [row.summary for row in chunks.collect()] or [
                    codec.encode(new_fleet(job.model))
                ]
            else:
                summaries = [codec.encode(job.joined(columns.parts(df, job)))]
            return target._merge_numbered(list(map(bytes, summaries)), number)


def _summary(job: Job, chunks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch({"summary": [codec.encode(job.gathered(chunks))]})
