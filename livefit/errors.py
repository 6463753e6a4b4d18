"""What can go wrong between client and server. A caller's mistake is a ValueError or TypeError."""


class ServerError(Exception):
    """A call to the server failed."""


class UnreachableError(ServerError, ConnectionError):
    """The server did not answer."""


class StreamNotFoundError(ServerError, KeyError):
    """The server has no stream, fleet or member of that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class OptionsConflictError(ValueError):
    """The name is taken by something of another kind, or with other options."""


class DeliveryError(ServerError):
    """The server did not acknowledge `rows` rows, and the client has dropped them."""

    def __init__(self, rows: int, reason: str) -> None:
        super().__init__(rows, reason)
        self.rows, self.reason = rows, reason

    def __str__(self) -> str:
        rows = "1 row was" if self.rows == 1 else f"{self.rows:,} rows were"
        return f"{rows} not acknowledged: {self.reason}"
