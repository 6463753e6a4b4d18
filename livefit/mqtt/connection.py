"""Connect to a broker in the version of MQTT that it speaks, and stay connected."""

import itertools
import logging
import struct
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from livefit.errors import AccessError, UnreachableError

try:
    from paho.mqtt import client as paho
except ImportError:
    raise ImportError("this needs paho-mqtt: install livefit with its `mqtt` extra") from None

from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

# MQTT 5 lets the client say how many messages may be unacknowledged. This is nearly the most.
MOST_IN_FLIGHT = 60_000
# Reason codes of MQTT 5. paho gives those of 3.1.1 the same numbers.
_UNSPECIFIED, _UNSUPPORTED_VERSION = 0x80, 0x84
_PASSING = {
    _UNSPECIFIED,
    0x83,  # An error of the broker's own.
    0x88,  # The broker is unavailable.
    0x89,  # The broker is busy.
    0x91,  # The packet's number is in use.
    0x97,  # A quota is exceeded.
    0x9C,  # Use another broker for now.
    0x9F,  # Connections come too fast.
}
_ACKNOWLEDGEMENT = struct.Struct("!BBH")
_PING = bytes([paho.PINGREQ, 0])
_FOR_EVER = 2**32 - 1
_ANSWER_SECONDS, _RETRY_SECONDS = 10.0, 1.0

_log = logging.getLogger(__name__)


class Broker(NamedTuple):
    host: str
    port: int
    client_id: str
    username: str | None = None
    password: str | None = None
    tls: bool = False
    ca: Path | None = None
    version: str | None = None  # "5" or "3.1.1". None tries both.


class Listener(Protocol):
    """The network thread calls these."""

    def on_connect(self, resumed: bool) -> None: ...
    def on_subscribe(self, reasons: list[Any]) -> None: ...
    def on_unsubscribe(self, reasons: list[Any]) -> None: ...
    def on_message(self, client: Any, userdata: Any, raw: Any) -> None: ...
    def on_ping_answer(self) -> None: ...
    def on_disconnect(self) -> None: ...


class _Client(paho.Client):
    def _handle_pingresp(self) -> Any:
        """paho has no callback for this."""
        self.user_data_get().on_ping_answer()
        return super()._handle_pingresp()


class Connection:
    def __init__(self, broker: Broker, listener: Listener) -> None:
        self._broker, self._listener = broker, listener
        self._replied = threading.Event()
        self._understood = False  # The broker has answered in the version that was tried.
        self._refusal: Exception | None = None
        self.version = "5"
        self.has_subscription_ids = False

    def open(self) -> None:
        """Return once the broker has answered. From then on paho reconnects by itself."""
        versions = [self._broker.version] if self._broker.version else ["5", "3.1.1"]
        for self.version in itertools.cycle(versions):
            self._replied.clear()
            self._start()
            # A broker that lacks MQTT 5 may say so, hang up, keep silent or send what paho rejects.
            give_up = time.monotonic() + _ANSWER_SECONDS
            while self._thread.is_alive() and time.monotonic() < give_up:
                if self._replied.wait(0.05):
                    break
            if self._understood:
                return
            self.close()
            if self.version == versions[-1]:
                tried = " or ".join(versions)
                _log.warning("the broker does not answer MQTT %s, and will be tried again", tried)
                time.sleep(_RETRY_SECONDS)

    def check(self) -> None:
        """Raise if no more messages can ever come."""
        if self._refusal:
            raise self._refusal
        if not self._thread.is_alive():
            raise UnreachableError("the thread that talks to the broker has died")

    def subscribe(self, filters: list[str], subscription_id: int | None) -> None:
        if self.version != "5":
            self._client.subscribe([(each, 1) for each in filters])
            return
        properties: Any = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
        if subscription_id:
            properties.SubscriptionIdentifier = subscription_id
        # A retained message would come again with every subscription.
        options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        self._client.subscribe([(each, options) for each in filters], properties=properties)

    def may_pass(self, refusal: Any) -> bool:
        """Whether a subscription that was refused for this reason is worth another try."""
        # MQTT 3.1.1 has one code for every refusal, and it most often means a lack of rights.
        return refusal.value in _PASSING and (self.version == "5" or refusal.value != _UNSPECIFIED)

    def unsubscribe(self, filters: list[str]) -> None:
        self._client.unsubscribe(filters)

    def acknowledge(self, numbers: list[int], then_ping: bool) -> None:
        # paho's `ack` wakes the network thread and writes once for each, which halves the rate.
        packets = b"".join([_ACKNOWLEDGEMENT.pack(paho.PUBACK, 2, each) for each in numbers])
        self._client._packet_queue(paho.PUBACK, packets + _PING * then_ping, 0, 1)

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()
        self._client._reset_sockets()  # paho leaves some to the garbage collector.

    def _start(self) -> None:
        broker, listener, is_5 = self._broker, self._listener, self.version == "5"
        self._client = client = _Client(
            CallbackAPIVersion.VERSION2,
            broker.client_id,
            clean_session=None if is_5 else False,
            userdata=listener,
            protocol=paho.MQTTv5 if is_5 else paho.MQTTv311,
            manual_ack=True,
        )
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls or broker.ca:
            client.tls_set(str(broker.ca) if broker.ca else None)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe = lambda _, __, ___, reasons, ____: listener.on_subscribe(reasons)
        client.on_unsubscribe = lambda _, __, ___, reasons, ____: listener.on_unsubscribe(reasons)
        client.on_message = listener.on_message
        client.reconnect_delay_set(1, 5)
        session: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        session.SessionExpiryInterval, session.ReceiveMaximum = _FOR_EVER, MOST_IN_FLIGHT
        lasting: dict[str, Any] = {"clean_start": False, "properties": session} if is_5 else {}
        try:
            client.connect(broker.host, broker.port, **lasting)
        except OSError as error:
            where = f"{broker.host}:{broker.port}"
            raise UnreachableError(f"cannot reach the broker at {where}: {error}") from None
        client.loop_start()
        self._thread = client._thread or threading.Thread()  # paho drops a thread that has died.

    def _on_connect(self, _: Any, __: Any, flags: Any, reason: Any, properties: Any) -> None:
        may_fall_back = self.version == "5" and not (self._broker.version or self._understood)
        if reason.value == _UNSUPPORTED_VERSION and may_fall_back:
            return self._replied.set()
        self._understood = True
        if not reason.is_failure:
            offered = getattr(properties, "SubscriptionIdentifierAvailable", True)
            self.has_subscription_ids = self.version == "5" and bool(offered)
            self._listener.on_connect(flags.session_present)
        elif reason.value in _PASSING:
            _log.warning("the broker refused the connection for now: %s", reason)
        else:
            self._refusal = AccessError(f"the broker refused the connection: {reason}")
        return self._replied.set()

    def _on_disconnect(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        self._listener.on_disconnect()
        if self._understood and not self._refusal:
            _log.warning(
                "lost the broker (%s), and will try again. If this keeps happening, another "
                "client may be using the id %r",
                *(reason, self._broker.client_id),
            )
        self._replied.set()
