"""A lone row as a `Reading`, which costs a server far less than a batch of one."""

from livefit.core.inputs.epoch import one_in_seconds
from livefit.core.inputs.keys import parse_key
from livefit.core.inputs.reading import Form, Reading
from livefit.core.inputs.rows import UNLABELLED, Labels
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import labels_from
from livefit.wire.rows import stamp_with


def reading_of(
    x: list[float],
    y: list[float],
    weight: list[float],
    at: list[float],
    predictors: int,
    labels: Labels,
    key: str | None,
    received: float,
    stamp: bool,
    stamped: bool = False,
) -> Reading | None:
    """From the fields of `Rows`. None if they are amiss, which `rows_from` will explain."""
    if stamp:
        x, at, labels, stamped = stamp_with([received], x, at, labels, stamped)
    if len(x) != (predictors or 1) or len(weight) > 1 or len(at) > 1 or (weight and weight[0] < 0):
        return None
    values = x + y + weight
    if at:
        values.append(one_in_seconds(at[0]))
    if (j := labels.time_column) is not None and j < len(x):
        values[j] = one_in_seconds(x[j])
    form = Form(labels, len(x), bool(weight), bool(at), stamped)
    return Reading(form, values, None if key is None else parse_key(key), received)


def reading_from(message: pb.Rows, received: float) -> Reading | None:
    """None unless it has one row."""
    if len(y := message.y) != 1:
        return None
    key = None
    if message.HasField("keys") or message.key_index:
        names, index = message.keys.names, message.key_index[:]
        if len(names) != 1 or index not in ([], [0]):
            return None
        key = names[0]
    labels = labels_from(message.labels) if message.HasField("labels") else UNLABELLED
    if labels.categories:
        return None
    columns = message.x[:], y[:], message.weight[:], message.at[:]
    return reading_of(
        *columns, message.predictors, labels, key, received, message.stamp, message.stamped
    )
