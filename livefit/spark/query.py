"""What a sink needs to know of the streaming query that calls it.

PySpark tells a `foreachBatch` function nothing of its query, so this asks the JVM.
"""

import hashlib
from typing import Any


class Query:
    """The query whose micro-batch `df` is."""

    def __init__(self, df: Any) -> None:
        session = df.sparkSession
        self.id: str = session.sparkContext.getLocalProperty("sql.streaming.queryId")
        if not self.id:
            raise ValueError("a Sink is for foreachBatch: merge a DataFrame with its backfill")
        self._jvm = session._jvm
        # A micro-batch has a session of its own, whose `streams` does not list the query.
        running = session._jsparkSession.sharedState().activeStreamingQueries()
        self._execution = running.get(self._jvm.java.util.UUID.fromString(self.id))

    def require_each_row_once(self) -> None:
        mode = self._execution.outputMode().toString().lower()
        if mode != "append" and _revises_rows(self._execution.analyzedPlan()):
            raise ValueError(
                f'with outputMode("{mode}") this query sends a row again when it changes, and a '
                'Sink would count it again: use outputMode("append"), with a watermark if the '
                "query aggregates"
            )

    def merged_batches(self, address: str, stream: str) -> MergedBatches:
        root = self._execution.resolvedCheckpointRoot()
        folder = self._jvm.org.apache.hadoop.fs.Path(f"{root}/livefit/{_digest(stream)}")
        settings = self._execution.sparkSession().sessionState().newHadoopConf()
        return MergedBatches(folder.getFileSystem(settings), folder, _digest(address))


class MergedBatches:
    """The latest batches that were merged into a stream, recorded in the query's checkpoint.

    They tell a batch that the sink was never given from one that the server has lost. Each marker
    is an empty file named "<server>-<batch>", so that a crash cannot leave half of one.
    """

    def __init__(self, files: Any, folder: Any, server: str) -> None:
        self._files, self._folder, self._server = files, folder, server
        self.location: str = folder.toString()
        listed = files.listStatus(folder) if files.exists(folder) else []
        names = (each.getPath().getName().partition("-") for each in listed)
        self._markers = [(owner, int(batch)) for owner, _, batch in names if batch.isdecimal()]

    def last_before(self, batch: int, any_server: bool) -> int | None:
        """With `any_server`, the markers of other addresses serve if this one has none."""
        earlier = [(owner, number) for owner, number in self._markers if number < batch]
        own = [number for owner, number in earlier if owner == self._server]
        return max(own or [number for _, number in earlier if any_server], default=None)

    def add(self, batch: int) -> None:
        """The marker before this one stays, since Spark may yet replay this batch."""
        if (self._server, batch) not in self._markers:
            self._files.create(self._path(batch)).close()
        self._remove(keep=self.last_before(batch, False), below=batch)

    def clear(self) -> None:
        self._remove(keep=None, below=2**63)

    def _remove(self, keep: int | None, below: int) -> None:
        for owner, number in list(self._markers):
            if owner == self._server and number != keep and number < below:
                self._files.delete(self._path(number), False)
                self._markers.remove((owner, number))

    def _path(self, batch: int) -> Any:
        return self._folder.suffix(f"/{self._server}-{batch}")


def _revises_rows(plan: Any) -> bool:
    """Whether a step of the plan keeps results that later batches change."""
    if not plan.isStreaming():
        return False
    step, inputs = plan.nodeName(), plan.children()
    if step in ("Aggregate", "Distinct") or "WithState" in step:
        return True
    return any(_revises_rows(inputs.apply(i)) for i in range(inputs.size()))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
