"""Send a broker's messages to a server, and acknowledge them once the server has them."""

import hashlib
import itertools
import secrets
import time
import zlib
from collections.abc import Iterator

from livefit.mqtt.copies import Copies
from livefit.mqtt.counts import Counts
from livefit.mqtt.dating import Dater
from livefit.mqtt.payloads import Fields, Reading
from livefit.mqtt.spool import Received, Spool
from livefit.mqtt.subscriber import Message, Subscriber
from livefit.mqtt.writer import Writer

_GATHER_SECONDS, _MOST_GATHER_SECONDS = 0.03, 0.2
_PLACE_IN_ID = 48  # From this bit on, the ids of one message's readings differ.


class Bridge:
    def __init__(
        self,
        subscriber: Subscriber,
        writer: Writer,
        fields: Fields,
        counts: Counts,
        spool: Spool,
        spread: bool,
    ) -> None:
        """With `spread`, held readings that have no time get an estimated one."""
        self._subscriber, self._writer = subscriber, writer
        self._fields, self._counts, self._spool = fields, counts, spool
        self._dater = Dater(fields, writer, counts, spool, spread)
        self._copies = Copies()
        self._new_ids = itertools.count(secrets.randbits(63))
        self._by_number = spool.restore()
        for topic, waiting in spool.waiting.items():
            # The writer labels a stream by its field, so it must hear of that again.
            if field := next(iter(waiting.values())).reading.field:
                writer.topic_of(topic.removesuffix(f"/{field}"), field)
        writer.max_leads(spool.waiting)

    def run(self) -> None:
        """Run until interrupted. An error leaves the messages in hand with the broker."""
        subscriber, totals = self._subscriber, self._counts.totals
        while True:
            messages, more_backlog = subscriber.take(_GATHER_SECONDS)
            totals["dropped at QoS 0"] = subscriber.overflowed
            self._send(messages, more_backlog)
            self._spool_the_rest(messages)
            broker_waits = subscriber.acknowledge(messages)
            if messages and not broker_waits:
                # Under load, larger batches leave more time for receiving.
                time.sleep(min(_GATHER_SECONDS + len(messages) / 4000, _MOST_GATHER_SECONDS))
            if self._counts.report() and not self._writer.has_rows(subscriber.wants):
                raise ValueError(
                    f"no message has ever given a row ({self._counts}): check the topics, the "
                    "fields and the options against the warnings above"
                )

    def _send(self, messages: list[Message], more_backlog: bool) -> None:
        readings = list(self._read(messages))
        # Every stream is opened first, so that a conflict is raised before any row is sent.
        max_leads = self._writer.max_leads({each.topic for each in readings})
        for each in readings:
            if each.topic not in max_leads:
                self._counts.discard("refused", each.topic, "it cannot be a name")
        readings = [each for each in readings if each.topic in max_leads]
        self._writer.send(self._dater.rows(readings, max_leads, more_backlog))

    def _spool_the_rest(self, messages: list[Message]) -> None:
        """Put the readings that wait for a time on disk, since their messages are acknowledged."""
        numbers = (m.number for m in messages if self._spool.waiting)
        try:
            self._spool.save({n: self._by_number[n] for n in numbers if n in self._by_number})
        except OSError as error:
            self._counts.warn("dated before the backlog's end", "", error, 0)
            self._send([], more_backlog=False)

    def _read(self, messages: list[Message]) -> Iterator[Received]:
        for message in messages:
            topic = ""
            try:
                topic = message.topic.decode()
                # An earlier run of this session may have subscribed to more.
                if message.retained or not self._subscriber.wants(topic):
                    self._counts.totals["not asked for"] += 1
                elif self._copies.is_copy(message):
                    self._counts.totals["repeated"] += 1
                else:
                    readings = self._fields.read(message.payload, message.arrived)
                    first_id = self._id(message, readings)
                    for i, reading in enumerate(readings):
                        name = self._writer.topic_of(topic, reading.field)
                        row_id = first_id ^ i << _PLACE_IN_ID
                        yield Received(name, reading, row_id, message.arrived, message.held)
            except ValueError as error:
                self._counts.discard("malformed", topic, error)

    def _id(self, message: Message, readings: list[Reading]) -> int:
        """The id by which the server knows its first reading if it comes again."""
        content = b"%s\0%s" % (message.topic, message.payload)
        if all(each.identified for each in readings):
            return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
        # A message that the broker sends again keeps its number.
        digest, known = zlib.crc32(content), self._by_number.get(message.number)
        if not (message.repeated and known and known[0] == digest):
            known = self._by_number[message.number] = digest, next(self._new_ids)
        return known[1]
