"""Estimates, from which the client builds the same `Fit` as the server."""

import operator
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from livefit.core.estimate import SCALARS, STATUS, VECTORS, Estimate, N
from livefit.core.layout import SKIP_REASONS
from livefit.core.model import Model
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import model_from, model_to

_get_scalars = operator.attrgetter(*SCALARS)
_get_vectors = operator.attrgetter(*VECTORS)


def status_to(status: float) -> pb.Status.ValueType:
    return pb.Status.ValueType(int(status) + pb.STATUS_OK)


def estimate_to(model: Model, estimate: Estimate, skipped: Sequence[int]) -> pb.GetEstimateResponse:
    values = estimate.values.tolist()
    values[N], values[STATUS] = int(values[N]), status_to(values[STATUS])
    fields = dict(zip(SCALARS, values, strict=False))
    for name, (start, stop) in zip(VECTORS, pairwise(estimate.offsets), strict=True):
        fields[name] = values[start:stop]
    counts = {why: n for why, n in zip(SKIP_REASONS, skipped, strict=True) if n}
    message = pb.Estimate(**fields)
    return pb.GetEstimateResponse(model=model_to(model), estimate=message, skipped=counts)


def estimate_from(response: pb.GetEstimateResponse) -> tuple[Model, Estimate, list[int]]:
    model, message, counts = model_from(response.model), response.estimate, response.skipped
    values = np.array([*_get_scalars(message), *chain(*(v[:] for v in _get_vectors(message)))])
    values[STATUS] -= pb.STATUS_OK
    skipped = [counts.get(why, 0) for why in SKIP_REASONS] if counts else []
    return model, Estimate(values, model.offsets), skipped
