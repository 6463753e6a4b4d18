"""A lasting session with the broker, whose messages wait here until they are acknowledged."""

import logging
import struct
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from livefit.errors import AccessError
from livefit.mqtt.topics import matcher

try:
    from paho.mqtt import client as paho
except ImportError:
    raise ImportError("this needs paho-mqtt: install livefit with its `mqtt` extra") from None

from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

# So many may be unacknowledged, nearly the protocol's most. The broker queues any more.
WINDOW = 60_000
_ACKNOWLEDGEMENT = struct.Struct("!BBH")
_FOR_EVER = 2**32 - 1
_PASSING_REFUSALS = ("Server unavailable", "Server busy", "Connection rate exceeded")
# A backlog comes in one burst. It is over after a lull, or soon after the subscription's answer.
_LULL, _BURST = 0.05, 0.25

_log = logging.getLogger(__name__)


class Broker(NamedTuple):
    host: str
    port: int
    client_id: str
    username: str | None = None
    password: str | None = None
    tls: bool = False
    ca: Path | None = None


class Message(NamedTuple):
    """Only what is needed of paho's, whose many objects would keep the collector busy."""

    topic: bytes
    payload: bytes
    number: int  # 0 at QoS 0.
    repeated: bool
    retained: bool
    arrived: float
    connection: int  # A message's number means nothing on a later one.
    held: bool  # The broker may have held it, so its arrival says nothing of its time.


class Subscriber:
    def __init__(self, broker: Broker, topics: Sequence[str]) -> None:
        self._topics, self._inbox = topics, deque[Message]()
        self._arrival = threading.Event()
        self._connection = self._received = self._settled = 0
        self._holding, self._subscribed, self._latest = False, 0.0, 0.0
        self._resumed = False
        self.wants, self.overflowed = matcher(topics), 0
        self._fatal: Exception | None = None
        client = paho.Client(
            CallbackAPIVersion.VERSION2, broker.client_id, protocol=paho.MQTTv5, manual_ack=True
        )
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls or broker.ca:
            client.tls_set(str(broker.ca) if broker.ca else None)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect
        client.reconnect_delay_set(1, 5)
        session: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        session.SessionExpiryInterval, session.ReceiveMaximum = _FOR_EVER, WINDOW
        client.connect(broker.host, broker.port, clean_start=False, properties=session)
        client.loop_start()
        self._client = client

    def take(self, seconds: float) -> tuple[list[Message], bool]:
        """The messages so far, and whether those that were held are all of their backlog."""
        self._arrival.wait(seconds)
        self._arrival.clear()
        if self._fatal:
            raise self._fatal
        whole = self._received - self._settled < WINDOW
        if self._holding and whole:
            now = time.monotonic()
            if not self._subscribed or now < min(self._latest + _LULL, self._subscribed + _BURST):
                return [], False
            self._holding = False
        return [self._inbox.popleft() for _ in range(len(self._inbox))], whole

    def acknowledge(self, messages: list[Message]) -> None:
        if self._received - self._settled >= WINDOW:  # The broker has been queueing the rest.
            self._holding, self._latest = True, time.monotonic() + _LULL
            self._subscribed = time.monotonic() + WINDOW / 10_000
        numbers = [m.number for m in messages if m.connection == self._connection and m.number]
        self._settled += len(numbers)
        if numbers:
            # `ack` wakes the network thread and writes once for each, which halves the rate.
            packets = b"".join([_ACKNOWLEDGEMENT.pack(paho.PUBACK, 2, mid) for mid in numbers])
            self._client._packet_queue(paho.PUBACK, packets, 0, 1)

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, client: paho.Client, _: Any, flags: Any, reason: Any, __: Any) -> None:
        if reason.is_failure:
            if str(reason) not in _PASSING_REFUSALS:
                self._fatal = AccessError(f"the broker refused the connection: {reason}")
            return
        self._holding, self._subscribed, self._resumed = (
            flags.session_present,
            0.0,
            flags.session_present,
        )
        # A retained message would come again with every subscription.
        options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        client.subscribe([(topic, options) for topic in self._topics])

    def _on_subscribe(self, client: paho.Client, _: Any, mid: int, reasons: Any, __: Any) -> None:
        self._subscribed = time.monotonic()
        for topic, reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                self._fatal = AccessError(f"the broker refused {topic!r}: {reason}")
        if not self._fatal:
            session = "an earlier" if self._resumed else "a new"
            _log.info("subscribed to %s in %s session", ", ".join(self._topics), session)

    def _on_message(self, client: paho.Client, _: Any, raw: Any) -> None:
        if raw.qos or len(self._inbox) < 4 * WINDOW:  # Nothing else bounds QoS 0.
            self._inbox.append(
                Message(
                    raw._topic,
                    raw.payload,
                    raw.mid,
                    raw.dup,
                    raw.retain,
                    time.time(),
                    self._connection,
                    self._holding,
                )
            )
        else:
            self.overflowed += 1
        self._received += raw.qos > 0
        if self._holding:
            self._latest = time.monotonic()
        if not self._arrival.is_set():
            self._arrival.set()

    def _on_disconnect(self, client: paho.Client, _: Any, flags: Any, reason: Any, __: Any) -> None:
        self._connection += 1
        self._received = self._settled = 0
        _log.warning("lost the broker (%s), and will try again", reason)
