"""Linear regression on data that never stops."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from livefit import aio
    from livefit import river as river
    from livefit import sklearn as sklearn
    from livefit import spark as spark
    from livefit.client.sync import Client, RemoteFleet, Stream, connect
    from livefit.core.diagnostics import Diagnostics
    from livefit.core.fit import Fit
    from livefit.core.fleet import Fleet
    from livefit.core.regression import Regression
    from livefit.errors import (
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

# Each name is imported at its first use, so that a client needs no numba and a regression no gRPC.
_HOMES = {
    "client.sync": ("Client", "RemoteFleet", "Stream", "connect"),
    "core.diagnostics": ("Diagnostics",),
    "core.fit": ("Fit",),
    "core.fleet": ("Fleet",),
    "core.regression": ("Regression",),
    "errors": tuple(name for name in __all__ if name.endswith("Error")),
}


def _import(name: str) -> Any:
    if name in ("aio", "river", "sklearn", "spark"):
        return importlib.import_module(f"livefit.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"livefit.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'livefit' has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker that saw this would accept any name.
    __getattr__ = _import


def __dir__() -> list[str]:
    return __all__
