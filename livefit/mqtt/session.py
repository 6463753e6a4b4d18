"""Name a session on the broker, and remember what it subscribes to."""

import contextlib
import hashlib
import json
import logging
import socket
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from livefit.mqtt.payloads import Fields
from livefit.mqtt.topics import is_shared
from livefit.mqtt.writer import Target
from livefit.wire.calls import is_loopback

_MACHINE_ID = Path("/etc/machine-id")

_log = logging.getLogger(__name__)


def default_client_id(
    topics: Sequence[str], server: tuple[str, int], target: Target, fields: Fields
) -> str:
    """An id that two bridges share only if they would write the same rows to the same streams.

    The machine counts where loopback makes the server its own, or a group shares the topics.
    Otherwise it does not, so a container that is made anew finds its session again.
    """
    per_machine = is_loopback(server[0]) or any(map(is_shared, topics))
    parts = legacy_client_id(topics, server, target), sorted(fields.x), fields.y
    return "livefit" + _digest([*parts, _machine() if per_machine else None])


def legacy_client_id(topics: Sequence[str], server: tuple[str, int], target: Target) -> str:
    """The default of the first release, whose sessions may still hold a backlog."""
    return "livefit" + _digest([sorted(topics), server, target.prefix, target.fleet])


def spool_path(host: str, port: int, client_id: str, fields: Fields) -> Path:
    """Where a session's readings wait. A bridge that reads other fields could not send them."""
    return _state_file([host, port, client_id, list(fields.x), fields.y], "jsonl")


class FilterRecord:
    """A file with a session's topic filters, since MQTT has no way to ask the broker for them."""

    def __init__(self, host: str, port: int, client_id: str) -> None:
        self._path = _state_file([host, port, client_id], "json")

    def read(self) -> set[str]:
        try:
            return set(map(str, json.loads(self._path.read_bytes())))
        except OSError, ValueError, TypeError:
            return set()

    def write(self, filters: set[str]) -> None:
        if filters == self.read():
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(".new")
            draft.write_text(json.dumps(sorted(filters)))
            draft.replace(self._path)
        except OSError as error:
            _log.info("cannot note the topic filters for a later run: %s", error)


def _state_file(parts: list[object], extension: str) -> Path:
    return platformdirs.user_state_path("livefit") / "mqtt" / f"{_digest(parts)}.{extension}"


def _machine() -> list[str]:
    """Neither is enough alone: many machines keep a stock name, and clones keep an id."""
    names = [socket.gethostname()]
    with contextlib.suppress(OSError):
        names.append(_MACHINE_ID.read_text().strip())
    return names


def _digest(parts: list[object]) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
