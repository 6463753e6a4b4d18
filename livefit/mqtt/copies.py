"""Recognise the extra copies that a session's earlier subscriptions bring.

A session keeps the subscriptions of every run, and a broker may send a message once for each. The
earlier ones cannot simply be ignored, since the backlog came through them alone.
"""

from livefit.mqtt.subscriber import Message

_MOST_TOPICS = 100_000


class Copies:
    def __init__(self) -> None:
        self._connection = 0
        # Both are by topic and QoS, since only messages that share both keep their order.
        self._current: set[tuple[bytes, bool]] = set()  # This run's subscription has reached them.
        self._last_earlier: dict[tuple[bytes, bool], tuple[int, bool]] = {}

    def is_copy(self, message: Message) -> bool:
        if message.by_this_run is None:
            return False
        size = len(self._current) + len(self._last_earlier)
        if message.connection != self._connection or size > _MOST_TOPICS:
            self._connection = message.connection
            self._current.clear()
            self._last_earlier.clear()
        topic = message.topic, bool(message.number)
        if topic in self._current:
            return not message.by_this_run
        content = hash(message.payload), message.held
        if not message.by_this_run:
            self._last_earlier[topic] = content
            return False
        # This is the first by this run's subscription. Its copy may have come just before it.
        self._current.add(topic)
        return self._last_earlier.pop(topic, None) == content
