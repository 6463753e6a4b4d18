"""The work of summarising rows, which the driver checks and the executors carry out."""

import dataclasses
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.inputs.keys import parse_keys
from livefit.core.inputs.rows import Labels, Rows, parse_rows
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.states import codec
from livefit.core.states.fleet import FleetState
from livefit.core.states.kinds import new_fleet
from livefit.core.states.state import State

PART_SCHEMA = "first double, last double, summary binary"
CHUNK_SCHEMA = "bucket int, summary binary"
NULL_KEY = "<null key>"  # A fleet's keys are text, so null needs a name.
_MOST_MEMBERS = 500_000  # An executor passes its members on when it holds more.


def require_no_order(options: Options, keyed: bool, dated: bool) -> None:
    """Refuse what depends on the order of rows, which partitions do not keep."""
    if options.memory and not options.by_time:
        raise ValueError("Spark keeps no order of rows, so window and half_life must be times")
    if options.alarm_level:
        raise ValueError("Spark keeps no order of rows, so it cannot score them: leave out alarms")
    if keyed and options.robust and not options.window and not (dated and options.has_history):
        raise ValueError(
            "Spark keeps no order of a key's rows, so robust inference needs their times"
        )


class Job(NamedTuple):
    """Summarises Arrow batches with the columns x0, x1 and so on, y, weight, at and key."""

    options: Options
    labels: Labels
    buckets: int = 0  # A fleet's keys are shuffled into so many groups. One regression has 0.
    is_dated: bool = False
    numeric: tuple[str, ...] = ()  # Predictors that must not become categories.

    @property
    def model(self) -> Model:
        model = Model.blank(self.options).admit(self._predictors, self.labels)[0]
        return model.with_categories(self.labels.categories or model.categories)

    @property
    def _predictors(self) -> int:
        return len(self.labels.x_names or ()) or 1

    def levels(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A summary with a partition's levels, and none of its rows."""
        model = self.model
        for rows in self._rows(batches):
            model = model.conform(rows)[0]
        yield pa.record_batch({"summary": [codec.encode(State(model))]})

    def with_levels(self, summaries: Iterable[bytes]) -> Job:
        model = self.model
        for summary in summaries:
            model = model.merged(codec.decode_state(summary).model)
        return self._replace(labels=self.labels._replace(categories=model.labels.categories))

    def parts(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A partition's summary, with its first and last time if its rows were in order."""
        state, first, last = State(self.model), math.inf, -math.inf
        for rows in self._rows(batches):
            state.learn(*state.model.conform(rows))
            times = state.model.batch(rows).at
            dated = times[~np.isnan(times)]
            if not len(times) or (np.diff(dated, prepend=last) < 0).any():
                first = math.nan
            elif len(dated):
                first, last = np.minimum(first, dated[0]), dated[-1]
        yield pa.record_batch({"first": [first], "last": [last], "summary": [codec.encode(state)]})

    def chunks(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A partition's members, as a fleet's summary for each bucket."""
        fleet = new_fleet(self.model)
        for rows in self._rows(batches):
            fleet.learn(*fleet.model.conform(rows))
            if fleet.n > _MOST_MEMBERS:
                yield from self._split(fleet)
                fleet = new_fleet(self.model)
        yield from self._split(fleet)

    def gathered(self, chunks: Iterator[pa.RecordBatch]) -> FleetState:
        fleet = new_fleet(self.model)
        for batch in chunks:
            for summary in batch["summary"]:
                fleet.merge(codec.decode_fleet(summary.as_py()))
        for key in fleet.members if self.options.has_parts else ():
            fleet.member(key).memory.forget_order()
        return fleet

    def joined(self, parts: list[Any]) -> State:
        """Merge the partitions. Their order counts only if each is sorted and none overlap."""
        state, dated = State(self.model), sorted(parts, key=lambda part: np.nan_to_num(part[0]))
        for part in dated:
            state.merge(codec.decode_state(part[2]))
        spans = [part[:2] for part in dated if part[0] != math.inf]
        unsorted = any(math.isnan(first) for first, _ in spans)
        if unsorted or any(before[1] > after[0] for before, after in pairwise(spans)):
            state.memory.forget_order()
        return state

    def for_a_server(self) -> Job:
        """The job without alarms, which a merge cannot raise."""
        follows_time = self.is_dated and self.options.has_history
        robust = self.options.robust and (follows_time or not self.buckets)
        options = dataclasses.replace(
            self.options, alarm_level=None, restart_after=None, robust=robust
        )
        return self._replace(options=options)

    def _rows(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Rows]:
        for batch in filter(len, batches):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            x = {f"x{j}": columns[f"x{j}"] for j in range(self._predictors)}
            rows = parse_rows(x, columns["y"], columns.get("weight"), columns.get("at"))
            keys = columns.get("key")
            rows = rows._replace(labels=self.labels._replace(categories=rows.labels.categories))
            yield rows if keys is None else rows.with_keys(parse_keys(_named(keys), len(batch)))

    def _split(self, fleet: FleetState) -> Iterator[pa.RecordBatch]:
        shares = defaultdict(list)
        for key in fleet.members:
            shares[zlib.crc32(key.encode()) % self.buckets].append(key)
        for bucket, keys in shares.items():
            summary = codec.encode(fleet, keys)
            yield pa.record_batch({"bucket": pa.array([bucket], pa.int32()), "summary": [summary]})


def _named(keys: Any) -> Any:
    """The keys, with a name in place of null."""
    if not pa.types.is_integer(keys.type) and pc.index(keys, NULL_KEY).as_py() >= 0:
        raise ValueError(f"the key {NULL_KEY!r} stands for null: replace it with another, or null")
    return keys.cast(pa.string()).fill_null(NULL_KEY) if keys.null_count else keys
