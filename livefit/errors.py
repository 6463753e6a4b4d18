"""What can go wrong between client and server. A caller's mistake is a ValueError or TypeError."""


class ServerError(Exception):
    """A call to the server failed."""


class UnreachableError(ServerError, ConnectionError):
    """The server did not answer."""


class CallResetError(UnreachableError):
    """Something between client and server, such as a proxy, ended the call."""


class StreamNotFoundError(ServerError, KeyError):
    """The server has no stream, fleet or member of that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class OptionsConflictError(ValueError):
    """The name is taken by something of another kind, or with other options."""


class RowsConflictError(ValueError):
    """Rows have other predictors than those that came before, or lack times that are needed."""


class NotANumberError(RowsConflictError, TypeError):
    """A predictor that holds numbers got text."""


class AccessError(ServerError, PermissionError):
    """The token does not allow this."""


class UnauthenticatedError(AccessError):
    """There was no token, or one that the server does not know."""


class LimitError(ServerError):
    """It would pass one of the server's limits. Nothing was changed."""

    def __init__(self, *args: object, limit: str = "") -> None:
        super().__init__(*args)
        self.limit = limit  # Such as "max_memory". Only the server's own process knows it.


class StorageError(ServerError):
    """The server cannot use its disk, most often since it is full. Nothing was changed."""


class DamagedError(ServerError):
    """What the server stored is not as it was written."""


class GapError(ServerError):
    """The server lacks rows that this producer sent before."""


class UnknownProducerError(ServerError):
    """The server did not issue this producer, or has let it expire."""


class DeliveryError(ServerError):
    """The server has not acknowledged `rows` rows. The client goes on trying `queued` of them."""

    def __init__(self, rows: int, reason: str, queued: int = 0) -> None:
        super().__init__(rows, reason, queued)
        self.rows, self.reason, self.queued = rows, reason, queued

    def __str__(self) -> str:
        rows = "1 row was" if self.rows == 1 else f"{self.rows:,} rows were"
        queued = (
            f" ({self.queued:,} still queued, so do not add those again)" if self.queued else ""
        )
        return f"{rows} not acknowledged{queued}: {self.reason}"
