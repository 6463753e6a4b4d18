"""Tell who a caller is: TLS, and bearer tokens, each of which stands for a grant."""

import hashlib
import ssl
from pathlib import Path
from typing import NamedTuple

from livefit.engine.grants import SCOPES, Grant
from livefit.errors import UnauthenticatedError

_SHORTEST_TOKEN = 16
_EVERYTHING = Grant()


class Tls(NamedTuple):
    """The paths of the files that TLS needs, all in PEM."""

    certificate: Path
    key: Path
    client_ca: Path | None = None  # Callers then need a certificate that it signed.

    def context(self) -> ssl.SSLContext:
        """Raises OSError if the files are not what they should be, which gRPC would not explain."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.client_ca)
        context.load_cert_chain(self.certificate, self.key, password="")
        context.verify_mode = ssl.CERT_REQUIRED if self.client_ca else ssl.CERT_NONE
        return context


class Tokens:
    """If there are no tokens, everyone may do everything."""

    def __init__(self) -> None:
        # The keys are digests, so that the time of a look-up tells nothing of a token.
        self._grants: dict[bytes, Grant] = {}

    def __bool__(self) -> bool:
        return bool(self._grants)

    def read(self, lines: list[str], source: str) -> None:
        """Read lines of "TOKEN SCOPE [PREFIX]". Errors quote none, as any word may be secret."""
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

    def knows(self, token: str) -> bool:
        return _digest(token.strip()) in self._grants

    def grant(self, authorization: str) -> Grant:
        """Return the grant for the value of an `authorization` header."""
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


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
