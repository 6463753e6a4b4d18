"""Readings without a time that wait for the end of a backlog, and the file that keeps them safe.

Their times depend on how many they are. A broker that limits the messages in flight tells that only
once the earlier ones are acknowledged, so those must be on disk here first.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from livefit.mqtt.payloads import Reading
from livefit.mqtt.writer import Row

Numbers = dict[int, tuple[int, int]]  # A digest and an id for each of MQTT's message numbers.


class Received(NamedTuple):
    topic: str
    reading: Reading
    id: int
    arrived: float
    held: bool  # The broker may have held it, so its arrival says nothing of its time.

    def row(self, at: float | None) -> Row:
        return Row(self.topic, self.reading.x, self.reading.y, at, self.id)


class Spool:
    """Each line of its file has the changes since the line before, and their messages' numbers."""

    def __init__(self, path: Path) -> None:
        self._path, self._has_file = path, False
        self.waiting: dict[str, dict[int, Received]] = {}  # By topic and id, in order of arrival.
        self._changes: list[Received | str] = []  # A reading that came, or a topic that left.

    def add(self, received: Received) -> None:
        self.waiting.setdefault(received.topic, {})[received.id] = received
        self._changes.append(received)

    def pop(self, topic: str) -> list[Received]:
        self._changes.append(topic)
        return list(self.waiting.pop(topic, {}).values())

    def save(self, numbers: Numbers) -> None:
        """Call it once the server has what was popped. It raises OSError if the disk refuses."""
        changes, self._changes = self._changes, []
        if self.waiting and changes:
            self._append(json.dumps([changes, list(numbers.items())]))
        elif self._has_file and not self.waiting:
            self._has_file = False
            with contextlib.suppress(OSError):  # The server would know its readings by their ids.
                self._path.unlink()

    def restore(self) -> Numbers:
        """Take up what an earlier run left."""
        numbers, lines = Numbers(), list[bytes]()
        with contextlib.suppress(OSError):
            lines, self._has_file = self._path.read_bytes().splitlines(), True
        for line in lines:
            with contextlib.suppress(ValueError):  # A line that was cut short was not acknowledged.
                changes, more = json.loads(line)
                numbers |= {number: tuple(known) for number, known in more}
                for change in changes:
                    self._redo(change)
        self._changes.clear()
        return numbers

    def _redo(self, change: Any) -> None:
        if isinstance(change, str):
            self.pop(change)
        else:
            topic, reading, *rest = change
            self.add(Received._make([topic, Reading._make(reading), *rest]))

    def _append(self, line: str) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        is_new, self._has_file = not self._has_file, True
        with self._path.open("a") as file:
            file.write(f"\n{line}")
            file.flush()
            os.fsync(file)
        if is_new and os.name == "posix":  # The file's name must be on disk too.
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
