"""Who may do what: TLS, and bearer tokens, each with a scope and a prefix of names."""

import hashlib
import ssl
from pathlib import Path
from typing import NamedTuple

from livefit.errors import AccessError, UnauthenticatedError

SCOPES = ("read", "write", "admin")  # Each includes those before it.
READ, WRITE, ADMIN = range(len(SCOPES))
_SHORTEST_TOKEN = 16


class Tls(NamedTuple):
    """Files in PEM."""

    certificate: Path
    key: Path
    client_ca: Path | None = None  # Callers then need a certificate that it signed.

    def context(self) -> ssl.SSLContext:
        """Raises OSError if the files are not what they should be, which gRPC would not explain."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.client_ca)
        context.load_cert_chain(self.certificate, self.key, password="")
        context.verify_mode = ssl.CERT_REQUIRED if self.client_ca else ssl.CERT_NONE
        return context


class Grant(NamedTuple):
    scope: int = ADMIN
    prefix: str = ""

    def covers(self, name: str) -> bool:
        return name.startswith(self.prefix)

    def require(self, scope: int, name: str | None = None) -> None:
        if scope > self.scope:
            raise AccessError(
                f"this needs a token of scope {SCOPES[scope]}, not {SCOPES[self.scope]}"
            )
        if name is not None and not self.covers(name):
            raise AccessError(f"this token is only for names that start with {self.prefix!r}")

    def narrowed(self, prefix: str) -> str | None:
        """The prefix of the names that have this one and are covered. None if there can be none."""
        return (
            prefix
            if self.covers(prefix)
            else self.prefix
            if self.prefix.startswith(prefix)
            else None
        )


class Tokens:
    """With none, everyone may do everything."""

    def __init__(self) -> None:
        # By digest, so that the time of a look-up tells nothing of a token.
        self._grants: dict[bytes, Grant] = {}

    def __bool__(self) -> bool:
        return bool(self._grants)

    def read(self, lines: list[str], source: str) -> None:
        """Each is "TOKEN SCOPE [PREFIX]". Errors quote none, as any word may be a secret."""
        entries = [(n, line.strip()) for n, line in enumerate(lines, 1)]
        entries = [(n, line) for n, line in entries if line and not line.startswith("#")]
        if not entries:
            raise ValueError(f"{source} holds no token")
        for number, line in entries:
            token, scope, prefix = [*line.split(maxsplit=2), "", ""][:3]
            where = f"{source}, entry {number}"
            if scope not in SCOPES:
                raise ValueError(f"{where}: expected TOKEN {'|'.join(SCOPES)} [PREFIX]")
            if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
                raise ValueError(f"{where}: a token needs {_SHORTEST_TOKEN}+ ASCII characters")
            if _digest(token) in self._grants:
                raise ValueError(f"{where}: this token is listed twice")
            self._grants[_digest(token)] = Grant(SCOPES.index(scope), prefix)

    def grant(self, authorization: str) -> Grant:
        """From the value of an `authorization` header."""
        if not self._grants:
            return _EVERYTHING
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthenticatedError(
                "this server needs a token, as 'authorization: Bearer TOKEN'"
            )
        if (grant := self._grants.get(_digest(token.strip()))) is None:
            raise UnauthenticatedError("the server does not know this token")
        return grant


_EVERYTHING = Grant()


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
