"""The disk cache of compiled kernels.

numba's own cache fails on a damaged file, ignores a folder that it cannot write to, and misses
changes to the functions that a kernel calls. This one keeps each kernel in one checksummed file.
"""

import contextlib
import functools
import hashlib
import os
import secrets
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs

# The packages that kernels are compiled from.
SOURCES = ("livefit.core.kernels", "livefit.core.numerics")

_DIGEST_BYTES = 16


def may_hold(function: Any) -> bool:
    """Whether it has the kernel for any toolchain."""
    for folder in _folders(function):
        with contextlib.suppress(OSError):
            if any(name.startswith(_stem(function)) for name in os.listdir(folder)):
                return True
    return False


def read(function: Any, toolchain: str) -> bytes | None:
    """A file that cannot be used counts as absent."""
    for path in _paths(function, toolchain):
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            payload = content[_DIGEST_BYTES:]
            if content[:_DIGEST_BYTES] == _digest(payload):  # Damaged machine code would crash.
                return payload
    return None


def write(function: Any, toolchain: str, payload: bytes) -> None:
    """Into the first folder that takes it, if any does."""
    for path in _paths(function, toolchain):
        with contextlib.suppress(OSError):
            _write_atomically(path, _digest(payload) + payload)
            return


def _folders(function: Any) -> tuple[Path, Path]:
    beside_source = Path(function.__code__.co_filename).parent / "__pycache__"
    first = Path(os.environ.get("NUMBA_CACHE_DIR") or beside_source)
    return first, platformdirs.user_cache_path("livefit", appauthor=False)


def _stem(function: Any) -> str:
    """It leaves out where livefit is installed, since Spark moves it for each job."""
    identity = _source_digest(), function.__module__, function.__qualname__
    return f"{function.__name__}-{_digest(repr(identity).encode()).hex()}"


def _paths(function: Any, toolchain: str) -> list[Path]:
    name = f"{_stem(function)}-{_digest(toolchain.encode()).hex()}.kernel"
    return [folder / name for folder in _folders(function)]


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(f".{secrets.token_hex(8)}")
    try:
        temporary.write_bytes(content)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


@functools.cache
def _source_digest() -> bytes:
    """Covers all the source that kernels are compiled from, be it in a folder or in a zip."""
    files = [f for name in SOURCES for f in sorted(resources.files(name).iterdir(), key=str)]
    return _digest(b"".join(f.read_bytes() for f in files if f.name.endswith((".py", ".pyc"))))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]
