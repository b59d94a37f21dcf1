"""Ordinary pika clients that stay with one node, reconnect, and record all that they see. They
share one event loop, and only its thread calls them."""

import itertools
import random
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pika

from .history import (EXPIRING_QUEUE, REJECTING_QUEUE, Blocked, Confirmed, Delivered, Disconnected,
                      History, Kind, Nacked, RolledBack, Sent, Settlement)

DELAYED_EXCHANGE = "later"
PRIORITY_MAX = 5
WAIT_MS_MAX = 500
RECONNECT_SECONDS = 0.05
UNCONFIRMED_MAX = 200
PREFETCH = 100
ROUTES = {
    Kind.REJECTED: ("", REJECTING_QUEUE),
    Kind.EXPIRED: ("", EXPIRING_QUEUE),
    Kind.DELAYED: (DELAYED_EXCHANGE, Kind.DELAYED.value),
}


@dataclass(frozen=True)
class Site:
    """Where a client runs."""

    loop: Any
    history: History
    node: int
    parameters: Any
    seed: int


class Client:
    def __init__(self, site: Site, role: str) -> None:
        self.site = site
        self.history = site.history
        self.name = f"{role}{site.node}"
        self.random = random.Random(f"{site.seed} {self.name}")
        self.channel: Any = None  # While it is open.
        self.session = ""
        self.is_finishing = False
        self.is_finished = False
        self._connection: Any = None
        self._sessions = itertools.count(1)
        self._channel_error: Exception | None = None

    def connect(self) -> None:
        if self.is_finished:
            return
        self._connection = pika.SelectConnection(
            self.site.parameters, self._on_open, self._on_refused, self._on_closed,
            custom_ioloop=self.site.loop)

    def finish(self) -> None:
        """Closes the connection as soon as nothing is outstanding."""
        self.is_finishing = True
        if self.is_finished:
            return
        if self.channel is None or self.is_busy():
            self.site.loop.call_later(RECONNECT_SECONDS, self.finish)
        else:
            self.channel = None
            self._connection.close()

    def abort(self) -> None:
        """Waits for nothing, and records nothing more."""
        self.is_finished = True
        self.channel = None
        if self._connection is not None and not (self._connection.is_closed
                                                 or self._connection.is_closing):
            self._connection.close()

    def is_busy(self) -> bool:
        return False

    def begin(self) -> None:
        """The channel of a new session is open."""
        raise NotImplementedError

    def _on_open(self, connection: Any) -> None:
        self.session = f"{self.name}#{next(self._sessions)}"
        self._channel_error = None
        connection.add_on_connection_blocked_callback(
            lambda *_: self.history.add(Blocked(self.history.now(), self.site.node)))
        connection.channel(on_open_callback=self._on_channel_open)

    def _on_channel_open(self, channel: Any) -> None:
        self.channel = channel
        channel.add_on_close_callback(self._on_channel_closed)
        self.begin()

    def _on_channel_closed(self, _channel: Any, error: Exception) -> None:
        self.channel = None
        if isinstance(error, pika.exceptions.ChannelClosedByBroker):
            self._channel_error = error
            if self._connection.is_open:
                self._connection.close()

    def _on_refused(self, _connection: Any, _error: Exception) -> None:
        self.site.loop.call_later(RECONNECT_SECONDS, self.connect)

    def _on_closed(self, connection: Any, error: Exception) -> None:
        self.channel = None
        error = self._channel_error or error
        if self.is_finished or isinstance(error, pika.exceptions.ConnectionClosedByClient):
            self.is_finished = True
            return
        self.history.add(Disconnected(self.history.now(), self.site.node, self.session,
                                      getattr(error, "reply_code", 0), repr(error)))
        self.is_finished = self.is_finishing
        self._on_refused(connection, error)


@dataclass(frozen=True)
class Message:
    name: str
    kind: Kind
    body: bytes
    priority: int
    wait_ms: int
    attempt: int = 1

    @property
    def id(self) -> str:
        return f"{self.name}/{self.attempt}"

    def properties(self) -> Any:
        return pika.BasicProperties(
            delivery_mode=2, message_id=self.id, priority=self.priority,
            expiration=str(self.wait_ms) if self.kind == Kind.EXPIRED else None,
            headers={"x-delay": self.wait_ms} if self.kind == Kind.DELAYED else None)


def body_prefix(kind: Kind) -> bytes:
    """How such a message's body begins, and so how to find one in a node's files."""
    return f"chaos {kind} message ".encode()


class Sender(Client):
    def __init__(self, site: Site, role: str) -> None:
        super().__init__(site, role)
        self._numbers = itertools.count(1)

    def compose(self, kind: Kind) -> Message:
        is_large = self.random.random() < 0.005  # These take several frames.
        size = self.random.randrange(300_000 if is_large else 1000)
        is_timed = kind in (Kind.EXPIRED, Kind.DELAYED)
        return Message(
            f"{self.name}-{next(self._numbers)}", kind,
            body_prefix(kind) + self.random.randbytes(size),
            priority=self.random.randint(0, PRIORITY_MAX) if kind == Kind.PRIORITY else 0,
            wait_ms=self.random.randint(100, WAIT_MS_MAX) if is_timed else 0)

    def send(self, message: Message, transaction: str = "") -> None:
        self.history.add(Sent(
            self.history.now(), message.id, self.site.node, self.name, message.kind,
            zlib.crc32(message.body), message.priority, message.wait_ms / 1000, transaction))
        exchange, routing_key = ROUTES.get(message.kind, ("", message.kind.value))
        self.channel.basic_publish(exchange, routing_key, message.body, message.properties())


class Publisher(Sender):
    """Publishes at a steady pace with confirms, and resends what a lost connection left open."""

    def __init__(self, site: Site, kinds: Sequence[Kind], pause_seconds: float) -> None:
        super().__init__(site, "publisher")
        self.confirmed_send_time = -1.0  # When the latest confirmed message was sent.
        self._kinds = itertools.cycle(kinds)
        self._pause_seconds = pause_seconds
        self._unconfirmed: dict[int, tuple[Message, float]] = {}
        self._resends: deque[Message] = deque()
        self._tags = itertools.count(1)

    def is_busy(self) -> bool:
        return bool(self._unconfirmed or self._resends)

    def begin(self) -> None:
        self._resends.extendleft(replace(message, attempt=message.attempt + 1)
                                 for message, _ in reversed(self._unconfirmed.values()))
        self._unconfirmed.clear()
        self._tags = itertools.count(1)
        channel = self.channel
        channel.confirm_delivery(self._on_confirm, lambda _: self._on_tick(channel))

    def _on_tick(self, channel: Any) -> None:
        if channel is not self.channel or not channel.is_open:
            return
        while self._resends:
            self._publish(self._resends.popleft())
        if not self.is_finishing and len(self._unconfirmed) < UNCONFIRMED_MAX:
            self._publish(self.compose(next(self._kinds)))
        self.site.loop.call_later(self._pause_seconds, lambda: self._on_tick(channel))

    def _publish(self, message: Message) -> None:
        self._unconfirmed[next(self._tags)] = (message, self.history.now())
        self.send(message)

    def _on_confirm(self, frame: Any) -> None:
        method = frame.method
        last = method.delivery_tag
        tags = [tag for tag in self._unconfirmed if tag <= last] if method.multiple else [last]
        for tag in tags:
            message, send_time = self._unconfirmed.pop(tag)
            if isinstance(method, pika.spec.Basic.Ack):
                self.history.add(Confirmed(self.history.now(), message.id))
                self.confirmed_send_time = send_time
            else:
                self.history.add(Nacked(self.history.now(), message.id, self.site.node))


class Transactor(Sender):
    """Publishes to several queues in each transaction, and rolls some back."""

    KINDS = (Kind.PLAIN, Kind.BACKLOG, Kind.PRIORITY, Kind.DELAYED)
    PAUSE_SECONDS = 0.1

    def __init__(self, site: Site) -> None:
        super().__init__(site, "transactor")
        self._transactions = itertools.count(1)
        self._open_messages: list[Message] = []

    def is_busy(self) -> bool:
        return bool(self._open_messages)

    def begin(self) -> None:
        self._open_messages = []
        channel = self.channel
        channel.tx_select(lambda _: self._transact(channel))

    def _transact(self, channel: Any) -> None:
        if channel is not self.channel or not channel.is_open or self.is_finishing:
            return
        transaction = f"{self.name}-tx{next(self._transactions)}"
        self._open_messages = [self.compose(kind) for kind in self.KINDS]
        for message in self._open_messages:
            self.send(message, transaction)
        if self.random.random() < 0.2:
            self.history.add(RolledBack(self.history.now(), transaction))
            channel.tx_rollback(lambda _: self._rest(channel))
        else:
            channel.tx_commit(lambda _: self._on_committed(channel))

    def _on_committed(self, channel: Any) -> None:
        for message in self._open_messages:
            self.history.add(Confirmed(self.history.now(), message.id))
        self._rest(channel)

    def _rest(self, channel: Any) -> None:
        self._open_messages = []
        self.site.loop.call_later(self.PAUSE_SECONDS, lambda: self._transact(channel))


class Consumer(Client):
    def __init__(self, site: Site, role: str, queues: Sequence[str]) -> None:
        super().__init__(site, role)
        self._queues = queues

    def begin(self) -> None:
        self.channel.basic_qos(prefetch_count=PREFETCH)
        for queue in self._queues:
            self.channel.basic_consume(str(queue), self._on_delivery, consumer_tag=str(queue))

    def choose_settlement(self, queue: str) -> Settlement:
        if self.random.random() < 0.05:
            return Settlement.REQUEUE
        return Settlement.REJECT if queue == REJECTING_QUEUE else Settlement.ACK

    def _on_delivery(self, channel: Any, method: Any, properties: Any, body: bytes) -> None:
        settlement = self.choose_settlement(method.consumer_tag)
        deaths = tuple(death["reason"] for death in (properties.headers or {}).get("x-death", [])
                       for _ in range(death["count"]))
        self.history.add(Delivered(
            self.history.now(), properties.message_id, self.site.node, self.session,
            method.consumer_tag, zlib.crc32(body), method.redelivered, settlement, deaths))
        if settlement == Settlement.ACK:
            channel.basic_ack(method.delivery_tag)
        elif settlement != Settlement.HOLD:
            channel.basic_nack(method.delivery_tag, requeue=settlement == Settlement.REQUEUE)


class Holder(Consumer):
    """Settles nothing, so that its node's failure leaves messages to be redelivered."""

    def choose_settlement(self, queue: str) -> Settlement:
        return Settlement.HOLD
