"""Numbered, checksummed records in a SQLite file. docs/formats.md says what they hold."""

import contextlib
import enum
import fcntl
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from livefit.engine import wal
from livefit.errors import DamagedError, StorageError

FILE = "livefit.db"
VERSION = 2
_APPLICATION = int.from_bytes(b"LVFT")
_SCHEMA = f"""
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    CREATE TABLE records (id INTEGER PRIMARY KEY, kind INT, stream TEXT, crc INT, data BLOB);
"""
_SETTINGS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA journal_size_limit = 8388608;
"""
_SELECT = "SELECT id, kind, stream, data, crc FROM records"
_AT_ONCE = 199  # A record has five values, and SQLite before 3.32 binds at most 999 at once.
_NOT_DAMAGE = ("FULL", "IOERR", "CANTOPEN", "READONLY", "BUSY")
_PAGES_TO_FREE = 128  # One step frees no more, since commits wait meanwhile.


class Kind(enum.IntEnum):
    HEAD = 1
    PART = 2
    LOG = 3
    PRODUCER = 4
    PROGRESS = 5
    ROW_IDS = 6
    READINGS = 7
    SAMPLES = 8
    RENEWAL = 9
    COUNTER = 10


class Record(NamedTuple):
    id: int
    kind: int
    stream: str
    data: bytes

    def checksum(self) -> int:
        return zlib.crc32(self.data, zlib.crc32(f"{self.id} {self.kind:d} {self.stream}".encode()))


class Store:
    """Nothing is written to an existing store before `commit`. One thread at a time may write."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        with contextlib.ExitStack() as opened, _translating_errors(self.path):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            lock = opened.enter_context((folder / "lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StorageError(f"another livefit server is using {folder}") from None
            if not (self.path.exists() or self.path.with_name(f"{FILE}-wal").exists()):
                with _creating(self.path) as new:
                    new.executescript(_SCHEMA)
            wal.require_whole(self.path)
            self._reader = _open_to_read(self.path)
            self._is_older = _pragma(self._reader, "user_version") < VERSION
            self._opened = opened.pop_all()
        self._reading = threading.Lock()
        self._writer: sqlite3.Connection | None = None

    def scan(self) -> Iterator[Record]:
        """Check the whole file, and then yield every record in order."""
        return _scan(self._reader, self.path)

    def read(self, ids: Iterable[int]) -> Iterator[bytes]:
        for number in ids:
            with self._reading, _translating_errors(self.path):
                row = self._reader.execute(f"{_SELECT} WHERE id = ?", [number]).fetchone()
                data = _verified(row).data
            yield data

    def commit(self, puts: list[Record], drops: list[int]) -> None:
        """Make all of these changes or none. They are on the disk when it returns."""
        with self._writing() as writer:
            if drops or self._is_older or len(puts) > _AT_ONCE:  # One statement needs none.
                writer.execute("BEGIN IMMEDIATE")
            if self._is_older:  # An earlier release must not take new snapshots for damage.
                writer.execute(f"PRAGMA user_version = {VERSION}")
            # Statements are few and long, as this thread waits for the GIL after each.
            for start in range(0, len(drops), _AT_ONCE):
                some = drops[start : start + _AT_ONCE]
                places = ",".join("?" * len(some))
                writer.execute(f"DELETE FROM records WHERE id IN ({places})", some)
            for start in range(0, len(puts), _AT_ONCE):
                rows = [(*r[:3], r.checksum(), r.data) for r in puts[start : start + _AT_ONCE]]
                places = ",".join(["(?,?,?,?,?)"] * len(rows))
                writer.execute(f"REPLACE INTO records VALUES {places}", list(chain(*rows)))
            writer.commit()
            self._is_older = False

    def shrink(self) -> bool:
        """Give some free pages back, if a third of the file is free. Returns whether it did."""
        with self._writing() as writer:
            free, total = (_pragma(writer, name) for name in ("freelist_count", "page_count"))
            if free > max(total // 3, 256):
                writer.executescript(f"PRAGMA incremental_vacuum({_PAGES_TO_FREE})")
                return True
            return False

    def close(self) -> None:
        self._reader.close()
        if self._writer:
            self._writer.close()  # The last to close moves the write-ahead log into the file.
        self._opened.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._writer is None:
                writer = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
                writer.executescript(_SETTINGS)
                self._writer = writer
            yield self._writer
        except sqlite3.Error as error:
            if self._writer:
                with contextlib.suppress(sqlite3.Error):
                    self._writer.rollback()
                    # If the log alone has run out of space, this lets it start over.
                    self._writer.execute("PRAGMA wal_checkpoint")
            hint = ", which may be full" * (_code_of(error) in ("FULL", "IOERR"))
            raise StorageError(f"the server cannot write to its disk{hint} ({error})") from error


def back_up(folder: Path, target: Path) -> None:
    """Copy the store as of one moment, also while a server writes to it, and check the copy."""
    path = folder / FILE
    if not path.exists():
        raise StorageError(f"there is no store in {folder}: name the server's folder with --data")
    # With no server running, opening the store would erase the sign of a damaged log.
    with contextlib.suppress(OSError), (folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        wal.require_whole(path)
    with _translating_errors(path), contextlib.closing(_open_to_read(path)) as source:
        _make_empty_folder(target)
        with _creating(target / FILE) as new:
            source.backup(new)
            for _ in _scan(new, path):
                pass


def write_copy(pieces: Iterable[bytes], target: Path) -> None:
    """Save the bytes of a backup that was made elsewhere."""
    _make_empty_folder(target)
    with _appearing(target / FILE) as draft, draft.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file)


def _make_empty_folder(target: Path) -> None:
    if target.exists() and any(target.glob(f"{FILE}*")):
        raise StorageError(f"{target} already holds a store: choose a new folder")
    target.mkdir(0o700, parents=True, exist_ok=True)


@contextlib.contextmanager
def _creating(path: Path) -> Iterator[sqlite3.Connection]:
    with (
        _appearing(path) as draft,
        contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as connection,
    ):
        yield connection
        connection.execute("PRAGMA journal_mode = WAL")


@contextlib.contextmanager
def _appearing(path: Path) -> Iterator[Path]:
    """The file appears whole or not at all, so that an empty one is always damage."""
    draft = path.with_name("unfinished.db")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    try:
        yield draft
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    for folder in path.absolute().parents[:2]:
        with contextlib.suppress(PermissionError):
            descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)


def _open_to_read(path: Path) -> sqlite3.Connection:
    if not (path.exists() and path.stat().st_size):  # SQLite would throw away its log.
        raise sqlite3.DatabaseError("it is empty or missing")
    uri = f"{path.absolute().as_uri()}?mode=ro"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    with contextlib.ExitStack() as opened:
        opened.callback(connection.close)
        if _pragma(connection, "application_id") != _APPLICATION:
            raise sqlite3.DatabaseError("it is not a livefit store")
        if (version := _pragma(connection, "user_version")) > VERSION:
            raise StorageError(
                f"{path} has format {version}, and this livefit reads up to {VERSION}: upgrade"
            )
        opened.pop_all()
    return connection


def _scan(connection: sqlite3.Connection, path: Path) -> Iterator[Record]:
    with _translating_errors(path):
        [verdict] = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        yield from map(_verified, connection.execute(f"{_SELECT} ORDER BY id"))


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _verified(row: tuple[int, int, str, bytes, int]) -> Record:
    """Compare the checksum, since a flipped bit passes SQLite's own checks."""
    record = Record(*row[:4])
    if record.checksum() != row[4]:
        which = f"record {record.id}, of {record.stream!r}"
        raise sqlite3.DatabaseError(f"the checksum of {which}, does not match")
    return record


def _code_of(error: Exception) -> str:
    """Return the primary code, such as "IOERR" for SQLITE_IOERR_WRITE."""
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").partition("_")[0]


@contextlib.contextmanager
def _translating_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, ValueError, TypeError) as error:
        if isinstance(error, OSError) or _code_of(error) in _NOT_DAMAGE:
            raise StorageError(f"cannot use {path}: {error}") from error
        raise DamagedError(
            f"{path} is damaged, and was left as it is: {error}. Restore a backup."
        ) from error
