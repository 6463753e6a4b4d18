"""The blocking client. Each method is that of `asynchronous`, run to its end."""

from collections.abc import Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from livefit.client import asynchronous
from livefit.client.transport import DEFAULT_TIMEOUT, Blocking
from livefit.wire.calls import DEFAULT_ADDRESS, DEFAULT_WATCH_INTERVAL

if TYPE_CHECKING:
    from livefit.core.fit import Fit

Result = TypeVar("Result")


def _run(coroutine: Coroutine[Any, Any, Result]) -> Result:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise TypeError("a blocking client cannot wait for an asyncio one")


def connect(address: str = DEFAULT_ADDRESS, timeout: float = DEFAULT_TIMEOUT) -> "Client":
    """Connect to a server. `timeout` is how many seconds it may stay silent on any call."""
    return Client(_run(asynchronous.Client(Blocking(address, timeout)).__aenter__()))


class Client:
    """A connection to a server. Every call first waits for the rows added through it."""

    def __init__(self, client: asynchronous.Client) -> None:
        self._client = client

    def stream(self, name: str, **options: Any) -> "Stream":
        """Open a stream, creating it if need be. It takes the options of a `Regression`."""
        return Stream(_run(self._client.stream(name, **options)))

    def streams(self, prefix: str = "") -> list[str]:
        return _run(self._client.streams(prefix))

    def delete(self, name: str) -> None:
        _run(self._client.delete(name))

    def flush(self) -> None:
        _run(self._client.flush())

    def close(self) -> None:
        _run(self._client.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._client)


class Stream:
    """A regression that lives on a server, with the methods of a `Regression`."""

    def __init__(self, stream: asynchronous.Stream) -> None:
        self.name = stream.name
        self._stream = stream
        self._outbox, self._add = stream._link.outbox, stream._feed.add

    def add(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        if self._outbox.blocked:
            _run(self._stream.add(x, y, weight, at))
        else:  # A coroutine would cost more than the point.
            self._add(x, y, weight, at)

    def extend(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        _run(self._stream.extend(x, y, weight, at))

    def flush(self) -> None:
        """Wait until the server has acknowledged every row so far, or raise DeliveryError."""
        _run(self._stream.flush())

    def fit(self, inference: str = "classical") -> "Fit":
        return _run(self._stream.fit(inference))

    def watch(self, interval: float = DEFAULT_WATCH_INTERVAL) -> Iterator["Fit"]:
        """The current fit, then the latest after each change, at least `interval` seconds apart."""
        fits = self._stream.watch(interval)

        async def following() -> "Fit | None":
            return await anext(fits, None)

        return iter(lambda: _run(following()), None)

    def merge(self, other: Any) -> None:
        _run(self._stream.merge(other))

    def reset(self) -> None:
        _run(self._stream.reset())

    def to_bytes(self) -> bytes:
        return _run(self._stream.to_bytes())

    def __repr__(self) -> str:
        return repr(self._stream)
