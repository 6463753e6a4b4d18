"""Linear regression on data that never stops."""

# These are lazy, so that a client needs no numba and a regression no gRPC.
lazy from livefit import aio
lazy from livefit import river as river
lazy from livefit import sklearn as sklearn
lazy from livefit import spark as spark
lazy from livefit.client.sync import Client, RemoteFleet, Stream, connect
lazy from livefit.core.diagnostics import Diagnostics
lazy from livefit.core.fit import Fit
lazy from livefit.core.fleet import Fleet
lazy from livefit.core.regression import Regression
lazy from livefit.errors import (
    AccessError,
    DeliveryError,
    LimitError,
    ServerError,
    StorageError,
    StreamNotFoundError,
    UnreachableError,
)

__version__ = "0.1.0.dev0"
__all__ = [
    "AccessError",
    "Client",
    "DeliveryError",
    "Diagnostics",
    "Fit",
    "Fleet",
    "LimitError",
    "Regression",
    "RemoteFleet",
    "ServerError",
    "StorageError",
    "Stream",
    "StreamNotFoundError",
    "UnreachableError",
    "aio",
    "connect",
]


def __dir__() -> list[str]:
    return __all__
