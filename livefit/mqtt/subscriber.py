"""A lasting session with the broker, whose messages wait here until they are acknowledged."""

import logging
import math
import threading
import time
import zlib
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from livefit.errors import AccessError
from livefit.mqtt.backlog import Backlog
from livefit.mqtt.connection import MOST_IN_FLIGHT, Broker, Connection
from livefit.mqtt.session import FilterRecord
from livefit.mqtt.topics import matcher

_MOST_WAITING = 4 * MOST_IN_FLIGHT  # Nothing else bounds the messages at QoS 0.
_MOST_SUBSCRIPTION_ID = 2**28 - 1
_RETRY_SECONDS = 2.0

_log = logging.getLogger(__name__)


class Message(NamedTuple):
    """The needed parts of paho's message, whose many objects would keep the collector busy."""

    topic: bytes
    payload: bytes
    number: int  # It is 0 at QoS 0.
    repeated: bool
    retained: bool
    arrived: float
    connection: int  # A message's number means nothing on a later connection.
    held: bool  # The broker may have held it, so its arrival says nothing of its time.
    by_this_run: bool | None  # Whether this run's subscription brought it, if that can be told.


class Subscriber:
    def __init__(self, broker: Broker, topics: Sequence[str], record: FilterRecord | None) -> None:
        """`record` is for a client id whose session may have had other topic filters."""
        self._topics, self._record, self._client_id = list(topics), record, broker.client_id
        self.wants, self.overflowed = matcher(topics), 0
        self._inbox, self._wake = deque[Message](), threading.Event()
        self._connection_number, self._backlog = 0, Backlog(False, 0)
        self._subscription_id: int | None = None
        self._subscribe_again_at = math.inf
        self._resumed = False
        self._granted: list[int] = []  # The QoS of each filter, until it has been logged.
        self._refusal: Exception | None = None
        self._connection = Connection(broker, self)
        self._connection.open()

    def take(self, seconds: float) -> tuple[list[Message], bool]:
        """The messages so far, and whether more of a backlog may follow them."""
        self._wake.wait(seconds)
        self._wake.clear()
        self._connection.check()
        if self._refusal:
            raise self._refusal
        if time.monotonic() > self._subscribe_again_at:
            self._subscribe()
        backlog = self._backlog
        if backlog.wait_for_burst():
            return [], True
        if self._granted:
            self._log_subscription()
        return [self._inbox.popleft() for _ in range(len(self._inbox))], backlog.arriving

    def acknowledge(self, messages: list[Message]) -> bool:
        """Return whether the broker may have been waiting for this."""
        backlog, connection = self._backlog, self._connection_number
        numbers = [m.number for m in messages if m.number and m.connection == connection]
        if not numbers:
            return False
        at_limit = backlog.at_limit()
        ping = backlog.on_acknowledge(len(numbers), time.time() - messages[0].arrived)
        self._connection.acknowledge(numbers, ping)
        return at_limit

    def close(self) -> None:
        self._connection.close()

    def on_connect(self, resumed: bool) -> None:
        self._resumed = resumed
        self._backlog = Backlog(resumed, MOST_IN_FLIGHT if self._connection.version == "5" else 0)
        self._subscription_id = None
        if self._record and self._connection.has_subscription_ids:
            checksum = zlib.crc32("\0".join(sorted(self._topics)).encode())
            self._subscription_id = checksum % _MOST_SUBSCRIPTION_ID + 1
        self._subscribe()

    def on_subscribe(self, reasons: list[Any]) -> None:
        self._backlog.on_subscribe()
        for topic, reason in zip(self._topics, reasons, strict=False):
            if self._connection.may_pass(reason):
                _log.warning("the broker refused %r for now: %s", topic, reason)
                self._subscribe_again_at = time.monotonic() + _RETRY_SECONDS
            elif reason.is_failure:
                self._refusal = AccessError(f"the broker refused {topic!r}: {reason}")
        if any(reason.is_failure for reason in reasons):
            return
        # Earlier filters go only now, so that no message falls between them and the new ones.
        if self._record and (earlier := self._record.read() - set(self._topics)):
            self._connection.unsubscribe(sorted(earlier))
        self._granted = [reason.value for reason in reasons]

    def on_unsubscribe(self, reasons: list[Any]) -> None:
        if self._record and not any(reason.is_failure for reason in reasons):
            self._record.write(set(self._topics))

    def on_message(self, client: Any, userdata: Any, raw: Any) -> None:
        held, by_this_run = self._backlog.on_message(raw.qos), None
        if self._subscription_id:
            ids = getattr(raw.properties, "SubscriptionIdentifier", ())
            by_this_run = self._subscription_id in ids
        if raw.qos or len(self._inbox) < _MOST_WAITING:
            sent = raw._topic, raw.payload, raw.mid, raw.dup, raw.retain
            message = Message(*sent, time.time(), self._connection_number, held, by_this_run)
            self._inbox.append(message)
        else:
            self.overflowed += 1
        if not self._wake.is_set():
            self._wake.set()

    def on_ping_answer(self) -> None:
        self._backlog.on_ping_answer()
        self._wake.set()

    def on_disconnect(self) -> None:
        self._connection_number += 1
        self._backlog = Backlog(False, 0)

    def _subscribe(self) -> None:
        self._subscribe_again_at = math.inf
        if self._record:
            earlier = self._record.read() if self._resumed else set()
            self._record.write(earlier | set(self._topics))
        self._connection.subscribe(self._topics, self._subscription_id)

    def _log_subscription(self) -> None:
        granted, self._granted = self._granted, []
        topics, session = ", ".join(self._topics), "an earlier" if self._resumed else "a new"
        text = "subscribed to %s in %s session, as %r over MQTT %s"
        _log.info(text, topics, session, self._client_id, self._connection.version)
        for topic, qos in zip(self._topics, granted, strict=False):
            if not qos:
                _log.warning(
                    "the broker granted only QoS 0 for %r, so messages that are sent while the "
                    "bridge is away will be lost",
                    topic,
                )
