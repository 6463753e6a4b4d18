"""The disk cache of compiled kernels.

numba's own cache fails on a damaged file, ignores a folder that it cannot write to, and misses
changes to the functions that a kernel calls. This one keeps each kernel in one checksummed file.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import secrets
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import AppDirs

# The packages that kernels are compiled from.
SOURCES = ("livefit.core.kernels", "livefit.core.numerics")

_DIGEST_BYTES = 16


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Takes the place of a dispatcher's cache. A file that cannot be used counts as absent."""

    def __init__(self, function: Any) -> None:
        self._name = function.__name__
        self._identity = _source_digest(), function.__module__, function.__qualname__
        beside_source = Path(function.__code__.co_filename).parent / "__pycache__"
        per_user = AppDirs("livefit", appauthor=False).user_cache_dir
        self._folders = Path(numba.config.CACHE_DIR or beside_source), Path(per_user)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            try:
                content = path.read_bytes()
            except OSError:
                continue
            payload = content[_DIGEST_BYTES:]
            if content[:_DIGEST_BYTES] == _digest(payload):  # Damaged machine code would crash.
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save it in the first folder that takes it, if any does."""
        if compiled.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        payload = serialize.dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            with contextlib.suppress(OSError):
                _write_atomically(path, _digest(payload) + payload)
                return

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """The name leaves out where livefit is installed, since Spark moves it for each job."""
        toolchain = numba.__version__, sys.implementation.cache_tag, codegen.magic_tuple()
        key = _digest(repr((self._identity, signature, toolchain)).encode())
        return [folder / f"{self._name}-{key.hex()}.kernel" for folder in self._folders]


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
