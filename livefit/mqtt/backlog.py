"""Tell the messages that a broker has held from those that it passes on at once.

MQTT does not mark them. They come in a burst after connecting. A broker that limits the messages in
flight sends a further burst whenever those are acknowledged, until one falls short of the limit.
"""

import time

# The first burst is over after a lull, or soon after the subscription is answered.
_LULL_SECONDS, _BURST_SECONDS = 0.05, 0.25
_STALL_SECONDS = 1.0


class Backlog:
    """The backlog of one connection."""

    def __init__(self, resumed: bool, limit: int) -> None:
        """`limit` is how many messages may be in flight, or 0 if the broker does not say."""
        self.arriving = resumed
        self._limit = limit  # It is raised to the most that were seen in flight.
        self._received = self._acknowledged = 0
        self._last_arrival = self._subscribed = 0.0
        self._pinged = self._ping_answered = False

    def on_message(self, qos: int) -> bool:
        """Count a message, and return whether it may have been held."""
        self._received += qos > 0
        if not self.arriving:
            return False
        self._last_arrival = time.monotonic()
        return qos > 0 or not self._subscribed

    def on_subscribe(self) -> None:
        self._subscribed = time.monotonic()

    def on_ping_answer(self) -> None:
        self._ping_answered = True

    def wait_for_burst(self) -> bool:
        """Whether a burst is still coming in. After the last one, `arriving` turns false."""
        if not self.arriving:
            return False
        if self._pinged:
            over = self._ping_answered
        else:
            end = min(self._last_arrival + _LULL_SECONDS, self._subscribed + _BURST_SECONDS)
            over = bool(self._subscribed) and time.monotonic() > end
        if over:
            self.arriving = self.at_limit()
        return not over

    def at_limit(self) -> bool:
        """Whether the broker may be waiting for acknowledgements before it sends more."""
        in_flight = self._received - self._acknowledged
        self._limit = max(self._limit, in_flight)
        return 0 < in_flight == self._limit

    def on_acknowledge(self, count: int, waited: float) -> bool:
        """Return whether to send a ping too, whose answer marks the end of the next burst."""
        # While the server was away, the broker has queued what it could not send.
        if self.arriving or (waited > _STALL_SECONDS and self.at_limit()):
            self.arriving, self._pinged, self._ping_answered = True, True, False
        self._acknowledged += count
        return self.arriving
