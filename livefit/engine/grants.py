"""What a caller may do."""

from typing import NamedTuple

SCOPES = ("read", "write", "admin")  # Each includes those before it.
READ, WRITE, ADMIN = range(len(SCOPES))


class Grant(NamedTuple):
    """The caller has this scope over the names that start with the prefix."""

    scope: int = ADMIN
    prefix: str = ""
