"""What a caller may do."""

from typing import NamedTuple

from livefit.errors import AccessError

SCOPES = ("read", "write", "admin")  # Each includes those before it.
READ, WRITE, ADMIN = range(len(SCOPES))


class Grant(NamedTuple):
    """The caller has this scope over the names that start with the prefix."""

    scope: int = ADMIN
    prefix: str = ""

    def refusal(self) -> AccessError:
        """Of a name that lacks the prefix."""
        return AccessError(f"this token is only for names that start with {self.prefix!r}")
