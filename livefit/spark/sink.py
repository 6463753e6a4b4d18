"""Merge DataFrames into a server, each exactly once."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import pyarrow as pa

import livefit
from livefit.core.options import OptionArguments
from livefit.core.states import codec
from livefit.core.states.kinds import new_fleet
from livefit.errors import GapError, StreamNotFoundError
from livefit.spark.job import Job
from livefit.spark.plan import Columns
from livefit.spark.query import Query

type _Target = livefit.Stream | livefit.RemoteFleet

_log = logging.getLogger(__name__)


class Sink:
    """A function for `foreachBatch` that feeds the stream `name`, or with `by` the fleet.

    It takes the columns of `livefit.spark.fit`, the options of `client.stream`, and under
    `connection` the keywords of `livefit.connect`.
    """

    def __init__(
        self,
        address: str,
        name: str,
        x: str | Sequence[str] | None = None,
        y: str | None = None,
        *,
        weight: str | None = None,
        at: str | None = None,
        by: str | Sequence[str] | None = None,
        connection: dict[str, Any] | None = None,
        **options: Unpack[OptionArguments],
    ) -> None:
        self._address = address
        self._connect = partial(livefit.connect, address, **connection or {})
        self._name, self._columns, self._options = name, Columns(x, y, weight, at, by), options
        self._columns.under(options.get("formula"))  # Raise a mistake now, and not in a batch.

    def __call__(self, df: Any, batch_id: int) -> None:
        query = Query(df)
        query.require_each_row_once()
        merged = query.merged_batches(self._address, self._name)
        with self._connect() as client:
            if merged.last_before(batch_id, False) is not None and not _exists(client, self._name):
                _log.warning("%r is gone from the server, and starts anew", self._name)
                merged.clear()
            # A new checkpoint numbers its batches from 0 again, under a new query id.
            target = self._open(client, f"spark-{query.id}")
            position = target.position()
            # A server that knows this query may be the same one at a new address.
            last = merged.last_before(batch_id, any_server=position > 0)
            if last is None and 0 < position < batch_id:
                _log.warning(
                    "%r lacks batches %d to %d, and the checkpoint has no note that they were "
                    "merged, so the query goes on",
                    *(self._name, position, batch_id - 1),
                )
            try:
                target._merge_numbered(self._summaries(df, target), batch_id, last)
            except GapError:
                raise GapError(
                    f"{self._name!r} has lost batch {last} of this query, as when a backup is "
                    "restored. Delete the stream and start a new checkpoint to send all rows "
                    f"again, or delete {merged.location} to go on without the lost ones"
                ) from None
        merged.add(batch_id)

    def backfill(self, df: Any, name: str) -> bool:
        """Merge history, unless some of this `name` was merged before. Returns whether it did."""
        with self._connect() as client:
            target = self._open(client, f"backfill-{name}")
            return target._merge_numbered(self._summaries(df, target), 0, None)

    def _open(self, client: livefit.Client, producer: str) -> _Target:
        opener = client.fleet if self._columns.keys else client.stream
        return opener(self._name, producer=producer, **self._options)

    def _summaries(self, df: Any, target: _Target) -> list[bytes]:
        if (formula := target._model.options.formula) and not self._options.get("formula"):
            raise ValueError(
                f"{self._name!r} has a formula: give formula={formula!r} in place of x and y"
            )
        columns = self._columns.under(formula)
        job = columns.job(df, target._model).for_a_server()
        if not columns.keys:
            return [codec.encode(job.joined(columns.parts(df, job)))]
        chunks = columns.chunks(df, job).mapInArrow(partial(_summary, job), "summary binary")
        summaries = [bytes(row.summary) for row in chunks.collect()]
        return summaries or [codec.encode(new_fleet(job.model))]


def _exists(client: livefit.Client, name: str) -> bool:
    try:
        client.get(name)
    except StreamNotFoundError:
        return False
    return True


def _summary(job: Job, chunks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch({"summary": [codec.encode(job.gathered(chunks))]})
