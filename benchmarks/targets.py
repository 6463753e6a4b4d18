"""What is compared with what, and how much faster livefit is meant to be."""

from typing import NamedTuple


class Target(NamedTuple):
    work: str
    ratio: float  # The fastest peer's time over livefit's.


TARGETS = {
    "extend": Target("`extend`, 10 million points", 2),
    "extend_wide": Target("`extend`, 8 predictors", 4),
    "add": Target("`add` in a Python loop", 2),
    "update": Target("`add`, `fit` and a prediction interval, n = 10,000", 100),
    "update_flat": Target("the same at n = 100 million", 1),
    "remote_extend": Target("bulk `extend` over gRPC", 0.7),
    "remote_add": Target("`stream.add` in a loop", 500),
    "remote_fit": Target("`stream.fit()`", 1 / 1.3),
    "remote_fit_asyncio": Target("`await stream.fit()`", 1 / 1.3),
}
