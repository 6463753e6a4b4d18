"""Check that SQLite's write-ahead log still has the commits that were made before a crash.

SQLite takes a damaged log for one that ends early, and says nothing. But its index, the -shm file,
tells how long the log was. The index is written only once a commit is on the disk, so it never
claims too much.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from livefit.errors import DamagedError

# Whether it is set up, the checksums' byte order, the page size, the frames, and the log's salt.
_INDEX_HEADER = struct.Struct("=12x??HI12x8s8x")
_HEADER, _FRAME_HEADER = 32, 24


def require_whole(database: Path) -> None:
    """Call it only while nobody has the database open, since opening it rewrites the index."""
    log, index = (database.with_name(f"{database.name}-{end}") for end in ("wal", "shm"))
    copies, size = _start_of(index, 2 * _INDEX_HEADER.size), _INDEX_HEADER.size
    if len(copies) < 2 * size or copies[:size] != copies[size:]:
        return
    is_set_up, is_big_endian, page, frames, salt = _INDEX_HEADER.unpack(copies[:size])
    frame = _FRAME_HEADER + (2**16 if page == 1 else page)
    if (
        is_set_up
        and frames
        and not _has(log, frames, frame, salt, ">u4" if is_big_endian else "<u4")
    ):
        raise DamagedError(
            f"{log} is damaged or missing, and writes that were acknowledged may be lost. "
            f"Put a backup in the place of the whole folder, or delete {index} to go on without "
            "them."
        )


def _has(log: Path, count: int, frame: int, salt: bytes, word: str) -> bool:
    """Whether the log starts with so many sound frames, or has since been started over."""
    header = _start_of(log, _HEADER)
    if len(header) < _HEADER:
        return False
    first = np.frombuffer(header, ">u4")[None, -2:]
    if (_checksums(0 * first, np.frombuffer(header, word)[:-2, None]) != first).any():
        return False
    if header[16:24] != salt:  # After a power cut, the index can be that of an earlier log.
        return True
    if log.stat().st_size < _HEADER + count * frame:
        return False
    frames = np.memmap(log, np.uint8, "r", _HEADER, (count, frame))
    words, stored = frames.view(word).T, frames[:, 16:_FRAME_HEADER].view(">u4")
    # A frame's checksum goes on from the one before, and leaves out the salt and itself.
    found = _checksums(_checksums(np.vstack([first, stored[:-1]]), words[:2]), words[6:])
    return frames[:, 8:16].tobytes() == salt * count and bool((found == stored).all())


def _checksums(starts: Any, words: Any) -> Any:
    """SQLite's checksum of each column of words, going on from that row of `starts`."""
    a, b = starts.T.astype(np.uint32)
    for even, odd in zip(words[::2], words[1::2], strict=True):
        a += even + b
        b += odd + a
    return np.column_stack([a, b])


def _start_of(path: Path, size: int) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(size)
