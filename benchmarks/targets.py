"""What is compared with what, and how much faster livefit is meant to be."""

from typing import NamedTuple


class Target(NamedTuple):
    work: str
    ratio: float | None  # The fastest peer's time over livefit's.


TARGETS = {
    "reading_streams": Target("one reading a request over HTTP, 1,000 streams", 0.8),
    "reading_postgresql": Target("the same", None),
    "reading_members": Target("the same, 1,000 members of a fleet", 0.8),
    "reading_grpc": Target("one reading a message on 100 gRPC streams", 0.6),
    "extend": Target("`extend`, 10 million points", 2),
    "extend_wide": Target("`extend`, 8 predictors", 4),
    "dated": Target("`extend`, 10 million rows in order of time, with hourly figures", 2),
    "dated_cost": Target("the same, against `history=False`", 1 / 1.3),
    "dated_timestamps": Target("the same, with timestamps in place of seconds", 2),
    "dated_shuffled": Target("the same, shuffled", 1),
    "add": Target("`add` in a Python loop", 2),
    "add_member": Target("`Fleet.add`", 1 / 3),
    "add_several": Target("`add` with three predictors", 1 / 3),
    "update": Target("`add`, `fit` and a prediction interval, n = 10,000", 100),
    "update_flat": Target("the same at n = 100 million", 1),
    "remote_extend": Target("bulk `extend` over gRPC", 0.7),
    "remote_add": Target("`stream.add` in a loop", 500),
    "remote_fit": Target("`stream.fit()`", 1 / 1.3),
    "remote_fit_asyncio": Target("`await stream.fit()`", 1 / 1.3),
    "durable_bulk": Target("durable bulk ingest, 1 million rows", 3),
    "durable_fit": Target("`stream.fit()` on 1 million points", 30),
    "past_month": Target("`stream.fit(start, end)`, a month of 10 million rows", 50),
    "durable_writers": Target("100 writers that wait for every point", 0.8),
    "command_large": Target("`livefit fit`, a CSV of 10 million rows, whole process", 3),
    "command_small": Target("the same for 100 rows", 1),
    "command_first": Target("the same for 150 rows, first after installing", 1),
    "command_first_python": Target("the same in Python", 1),
    "http": Target("bulk JSON over HTTP", 0.5),
    "pages": Target("bulk ingest with ten pages open", 0.9),
    "mqtt": Target("`livefit mqtt`, 20 topics", 0.8),
    "spark": Target("`livefit.spark.fit`, 50 million rows", 2),
    "spark_builtin": Target("the same, against figures without intervals", None),
    "spark_keyed": Target("the same by 10,000 keys", None),
    "fleet_integers": Target("`Fleet.extend` and `table`, 10,000 integer keys", 2),
    "fleet_integers_slope": Target("the same, against the slope alone", None),
    "fleet_strings": Target("`Fleet.extend` and `table`, 10,000 string keys", 2),
    "fleet_strings_slope": Target("the same, against the slope alone", None),
    "fleet_devices": Target("the same, 6 million rows over 12,000 ids up to 2^40", 2),
    "fleet_device_strings": Target("the same, with those ids in text", 2),
    "trace": Target("`trace`, window 1,000: slope, standard error, R²", 2),
    "trace_ols": Target("the same", 20),
    "half_life": Target("`extend` with a half-life", 20),
    "scoring": Target("`extend` with alarms", 20),
    "scoring_trace": Target("`trace`: the prediction and score of each row", 20),
    "scoring_restarts": Target("`extend` with alarms and restarts", None),
    "scoring_half_life": Target("`extend` with alarms and a half-life", None),
    "window_flat": Target("`add` and `fit`, window 1,000,000", 0.5),
    "remote_fleet": Target("fleet rows over gRPC, 10,000 string keys in a list", 0.15),
    "remote_column": Target("the same, as a pandas column of strings", 0.15),
    "remote_categorical": Target("the same, as a categorical column", 0.3),
    "remote_million": Target("the same, one row each for a million keys", None),
}
