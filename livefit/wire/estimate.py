"""Estimates, from which the client builds the same `Fit` as the server."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics import estimate
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import ALIASES, Course, Estimate
from livefit.core.numerics.posterior import PERIOD, PROFILE, STRETCH_SIZE
from livefit.core.numerics.scoring import HEARD_AT, PENDING
from livefit.core.numerics.screening import SKIP_REASONS
from livefit.errors import ServerError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import model_from, model_to

_MISMATCH = (
    "the server's estimate is not laid out as this client expects: upgrade the older of them"
)


@functools.cache
def _layout(p: int, k: int) -> str:
    sizes = np.diff(estimate.offsets(p, k)).tolist()
    vectors = (f"{name}:{size}" for name, size in zip(estimate.VECTORS, sizes, strict=True))
    return " ".join([*(f"{name}:1" for name in estimate.SCALARS), *vectors])


def _rearranged(values: Floats, theirs: str, ours: str) -> Floats:
    """Pick our parts by name, from a server that has more of them or another order."""
    parts = theirs.split()
    ends = np.cumsum([int(part.rpartition(":")[2]) for part in parts])
    if ends[-1] != len(values) or not set(ours.split()) <= set(parts):
        raise ServerError(_MISMATCH)
    named = dict(zip(parts, np.split(values, ends[:-1]), strict=True))
    return np.concatenate([named[part] for part in ours.split()])


def estimate_to(model: Model, estimate: Estimate, skipped: Sequence[int]) -> pb.GetEstimateResponse:
    values, public = estimate.values.tolist(), model.offsets[ALIASES]
    response = pb.GetEstimateResponse(
        model=model_to(model), estimate=values[:public], further_parts=values[public:]
    )
    response.blocks, response.layout = estimate.blocks, _layout(model.p, model.k)
    if estimate.alarms is not None:
        response.alarms.extend(estimate.alarms.tolist())
    if estimate.span is not None:
        response.span.extend(estimate.span.tolist())
    response.latest.extend(estimate.latest.tolist())
    if estimate.course:
        response.posterior.extend(estimate.course.posterior.tolist())
    if any(skipped):
        response.skipped.update({why: n for why, n in zip(SKIP_REASONS, skipped, strict=True) if n})
    return response


def estimate_from(
    response: pb.GetEstimateResponse, inference: str
) -> tuple[Model, Estimate, list[int]]:
    model, counts = model_from(response.model), response.skipped
    skipped = [counts.get(why, 0) for why in SKIP_REASONS] if counts else []
    values = np.array(response.estimate[:] + response.further_parts[:])
    if response.layout not in ("", _layout(model.p, model.k)):
        values = _rearranged(values, response.layout, _layout(model.p, model.k))
    if len(values) != model.offsets[-1]:
        raise ServerError(_MISMATCH)
    alarms = None
    if model.options.alarm_level:
        if len(response.alarms) <= HEARD_AT:
            raise ServerError(_MISMATCH)
        alarms = np.array([*response.alarms, *[math.nan] * PENDING][:PENDING])
    span = np.array(response.span[:]) if response.span else None
    latest = np.array(response.latest[:]) if response.latest else estimate.NO_READINGS
    course = functools.partial(_course_from, response) if response.posterior else None
    return (
        model,
        Estimate(values, model.offsets, inference, response.blocks, alarms, span, latest, course),
        skipped,
    )


def _course_from(response: pb.GetEstimateResponse) -> Course:
    row, stretches = np.array(response.posterior[:]), np.array(response.stretches[:])
    if len(row) < PROFILE or len(row) != PROFILE + row[PERIOD]:
        raise ServerError(_MISMATCH)
    return Course(row, stretches.reshape(-1, STRETCH_SIZE) if len(stretches) else None)
