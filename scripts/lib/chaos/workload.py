"""A publisher, a transactor and a consumer on every node, in a thread of their own."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import pika
from pika.adapters.select_connection import IOLoop

from local_cluster import ClusterError, Node, wait_for

from . import checker
from .clients import (DELAYED_EXCHANGE, PREFETCH, PRIORITY_MAX, WAIT_MS_MAX, Client, Consumer,
                      Holder, Publisher, Site, Transactor)
from .history import EXPIRING_QUEUE, REJECTING_QUEUE, Delivered, Failure, History, Kind

PUBLISH_PAUSE_SECONDS = 0.005
LIVE_QUEUES = (Kind.PLAIN, REJECTING_QUEUE, Kind.REJECTED, Kind.EXPIRED, Kind.DELAYED)
QUIET_SECONDS = WAIT_MS_MAX / 1000 + 0.2
MISSING_SECONDS = 10


def parameters_of(node: Node) -> Any:
    # Without heartbeats, every disconnect is the broker's doing.
    return pika.URLParameters(f"{node.url}?heartbeat=0")


@contextlib.contextmanager
def blocking_channel(node: Node) -> Iterator[Any]:
    try:
        with pika.BlockingConnection(parameters_of(node)) as connection:
            yield connection.channel()
    except pika.exceptions.AMQPError as error:
        raise ClusterError(f"{node} failed a client: {error!r}") from None


def declare_topology(node: Node) -> None:
    def dead_letters_to(kind: Kind) -> dict[str, object]:
        return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": kind.value}

    queues: dict[str, dict[str, object]] = {kind.value: {} for kind in Kind}
    queues[Kind.PRIORITY]["x-max-priority"] = PRIORITY_MAX
    queues[REJECTING_QUEUE] = dead_letters_to(Kind.REJECTED)
    queues[EXPIRING_QUEUE] = dead_letters_to(Kind.EXPIRED) | {"x-message-ttl": WAIT_MS_MAX}
    with blocking_channel(node) as channel:
        for name, arguments in queues.items():
            channel.queue_declare(name, durable=True, arguments=arguments)
        channel.exchange_declare(DELAYED_EXCHANGE, "x-delayed-message", durable=True,
                                 arguments={"x-delayed-type": "direct"})
        channel.queue_bind(Kind.DELAYED.value, DELAYED_EXCHANGE)


class Workload:
    def __init__(self, nodes: Sequence[Node], history: History, seed: int) -> None:
        self._nodes = nodes
        self._history = history
        self._loop = IOLoop()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._clients: list[Client] = []
        self._sites = {node: Site(self._loop, history, node.id, parameters_of(node), seed)
                       for node in nodes}
        self._publishers = {node: Publisher(site, list(Kind), PUBLISH_PAUSE_SECONDS)
                            for node, site in self._sites.items()}
        self._transactors = [Transactor(site) for site in self._sites.values()]

    def start(self) -> None:
        declare_topology(self._nodes[0])
        self._thread.start()
        self._connect(*(Consumer(site, "consumer", LIVE_QUEUES) for site in self._sites.values()),
                      *self._publishers.values(), *self._transactors)

    def await_confirms(self, nodes: Sequence[Node]) -> None:
        """Until each of the nodes has confirmed a message that is yet to be sent."""
        now = self._history.now()
        for node in nodes:
            wait_for(lambda: self._publishers[node].confirmed_send_time > now,
                     f"{node} to confirm a message")

    def await_connections(self) -> None:
        for client in self._clients:
            wait_for(lambda: client.channel is not None or client.is_finished,
                     f"{client.name} to connect")

    @contextlib.contextmanager
    def holding(self, node: Node) -> Iterator[set[str]]:
        """The ids of messages that a consumer on the node has received and does not settle."""
        position = len(self._history.events)
        holder = Holder(self._sites[node], "holder", [Kind.PLAIN])
        self._connect(holder)

        def held() -> set[str] | None:
            messages = {delivery.message for delivery in self._history.of(Delivered, position)
                        if delivery.session == holder.session}
            return messages if len(messages) >= PREFETCH // 10 else None

        try:
            yield wait_for(held, "messages to hold")
        finally:
            self._loop.add_callback_threadsafe(holder.abort)

    def drain(self) -> None:
        """Stops publishing, and consumes all that is left."""
        self._finish([*self._publishers.values(), *self._transactors])
        self._connect(*(Consumer(site, "drainer", [Kind.BACKLOG, Kind.PRIORITY])
                        for site in self._sites.values()))
        self.await_connections()
        event_count, quiet_seconds = 0, 0.0
        while quiet_seconds < MISSING_SECONDS:
            time.sleep(0.1)
            is_quiet = len(self._history.events) == event_count
            quiet_seconds = quiet_seconds + 0.1 if is_quiet else 0
            event_count = len(self._history.events)
            if quiet_seconds > QUIET_SECONDS and not checker.awaits_deliveries(self._history):
                break
        self._finish(self._clients)

    def close(self) -> None:
        if self._thread.is_alive():
            for client in self._clients:
                self._loop.add_callback_threadsafe(client.abort)
            self._loop.add_callback_threadsafe(lambda: self._loop.call_later(0, self._loop.stop))
            self._thread.join()
        self._loop.close()

    def _run(self) -> None:
        try:
            self._loop.start()
        except Exception as error:  # Such as a confirm for a tag that was never used.
            self._history.add(Failure(self._history.now(), f"a client failed: {error!r}"))

    def _connect(self, *clients: Client) -> None:
        self._clients += clients
        for client in clients:
            self._loop.add_callback_threadsafe(client.connect)

    def _finish(self, clients: Sequence[Client]) -> None:
        for client in clients:
            self._loop.add_callback_threadsafe(client.finish)
        for client in clients:
            wait_for(lambda: client.is_finished, f"{client.name} to get its last answers")
