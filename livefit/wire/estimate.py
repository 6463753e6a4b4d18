"""Estimates, from which the client builds the same `Fit` as the server."""

from collections.abc import Sequence

import numpy as np

from livefit.core.estimate import Estimate
from livefit.core.layout import SKIP_REASONS
from livefit.core.model import Model
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import model_from, model_to


def estimate_to(model: Model, estimate: Estimate, skipped: Sequence[int]) -> pb.GetEstimateResponse:
    response = pb.GetEstimateResponse(model=model_to(model), estimate=estimate.values.tolist())
    response.blocks = estimate.blocks
    if estimate.watch is not None:
        response.alarms.extend(estimate.watch.tolist())
    if any(skipped):
        response.skipped.update({why: n for why, n in zip(SKIP_REASONS, skipped, strict=True) if n})
    return response


def estimate_from(
    response: pb.GetEstimateResponse, inference: str
) -> tuple[Model, Estimate, list[int]]:
    model, counts = model_from(response.model), response.skipped
    skipped = [counts.get(why, 0) for why in SKIP_REASONS] if counts else []
    values = np.array(response.estimate[:])
    watch = np.array(response.alarms[:]) if model.options.alarm_level else None
    return model, Estimate(values, model.offsets, inference, response.blocks, watch), skipped
