"""What the `b` fixture gives a test: connections, unique names, polling and clean-up."""
import contextlib
import signal
import time
import uuid

import pika
import pytest
from pika.exceptions import AMQPError, ChannelClosedByBroker, ConnectionClosedByBroker

from rawamqp import DEADLINE, Raw, check_reply

QUIET = 0.08  # how long "nothing more arrives" is watched, after a round trip
TEST_LIMIT = 60


def xargs(**arguments):
    """xargs(max_length=5) is {"x-max-length": 5}."""
    return {"x-" + key.replace("_", "-"): value for key, value in arguments.items()}


def bodies(messages):
    return [message.body for message in messages]


def flagged(messages):
    """Bodies, with a star after each one whose redelivered flag is set."""
    return [message.body + "*" * message.redelivered for message in messages]


def deaths(message):
    return [(d["queue"], d["reason"], d["count"]) for d in message.headers["x-death"]]


def eventually(probe, expected):
    end = time.monotonic() + DEADLINE
    while (got := probe()) != expected and time.monotonic() < end:
        time.sleep(0.01)
    assert got == expected


def sync(ch):
    """A round trip: the broker has seen everything sent on `ch` before it."""
    ch.exchange_declare("amq.direct", passive=True)


@contextlib.contextmanager
def channel_error(code, fragment=""):
    with pytest.raises(ChannelClosedByBroker) as caught:
        yield
    check_reply(caught.value, code, fragment)


@contextlib.contextmanager
def connection_error(code, fragment=""):
    with pytest.raises(ConnectionClosedByBroker) as caught:
        yield
    check_reply(caught.value, code, fragment)


def signed(value):
    """pika 1.2 decodes the signed 64-bit field type as unsigned."""
    return value - 2**64 if isinstance(value, int) and value >= 2**63 else value


class Message:
    def __init__(self, ch, method, props, data):
        self.ch, self.method, self.props, self.data = ch, method, props, data
        self.at = time.monotonic()
        self.body = data.decode(errors="replace")
        self.headers = {key: signed(value) for key, value in (props.headers or {}).items()}
        self.tag, self.redelivered = method.delivery_tag, method.redelivered
        self.route = (method.exchange, method.routing_key)

    def __repr__(self):
        return f"<{self.body[:40]!r} tag={self.tag} redelivered={self.redelivered}>"

    def ack(self, multiple=False):
        self.ch.basic_ack(self.tag, multiple)

    def nack(self, multiple=False, requeue=True):
        self.ch.basic_nack(self.tag, multiple, requeue)

    def reject(self, requeue):
        self.ch.basic_reject(self.tag, requeue)


class Consumer:
    def __init__(self, ch, queue, **options):
        self.ch, self.inbox, self.cancelled = ch, [], []
        ch.add_on_cancel_callback(lambda frame: self.cancelled.append(frame.method.consumer_tag))
        self.tag = ch.basic_consume(queue, lambda *got: self.inbox.append(Message(*got)), **options)

    def pump(self, done, seconds=DEADLINE):
        end = time.monotonic() + seconds
        while not done() and time.monotonic() < end:
            self.ch.connection.process_data_events(0.01)

    def take(self, count):
        self.pump(lambda: len(self.inbox) >= count)
        assert len(self.inbox) >= count, f"wanted {count} deliveries, got {self.inbox}"
        taken, self.inbox = self.inbox[:count], self.inbox[count:]
        return taken

    def one(self):
        return self.take(1)[0]

    def quiet(self, seconds=QUIET):
        sync(self.ch)
        self.pump(lambda: self.inbox, seconds)
        assert self.inbox == []

    def exactly(self, count):
        taken = self.take(count)
        self.quiet()
        return taken

    def cancel(self):
        self.ch.basic_cancel(self.tag)


class Broker:
    """`pub` is a confirming channel on the first node; `ch` declares and reads on the last."""

    def __init__(self, urls):
        self.urls = urls
        self.prefix = "t" + uuid.uuid4().hex[:12]
        self.connections, self.sockets, self.queues, self.exchanges = [], [], [], []
        self._shared, self._ch, self._pub = {}, None, None

    def url(self, node):
        return self.urls[node % len(self.urls)]

    def connect(self, node=1):
        self.connections.append(pika.BlockingConnection(pika.URLParameters(self.url(node))))
        return self.connections[-1]

    def channel(self, node=-1):
        if node not in self._shared or not self._shared[node].is_open:
            self._shared[node] = self.connect(node)
        return self._shared[node].channel()

    def raw(self, node=0, ready=True, **tuning):
        """A bare socket; if `ready`, logged in with channel 1 open."""
        self.sockets.append(Raw(self.url(node)))
        return self.sockets[-1].handshake(**tuning) if ready else self.sockets[-1]

    @property
    def ch(self):
        if not (self._ch and self._ch.is_open):
            self._ch = self.channel()
        return self._ch

    @property
    def pub(self):
        if not (self._pub and self._pub.is_open):
            self._pub = self.channel(0)
            self._pub.confirm_delivery()
        return self._pub

    def qname(self, hint=None):
        self.queues.append(f"{self.prefix}.{hint or 'q%d' % len(self.queues)}")
        return self.queues[-1]

    def xname(self, hint=None):
        self.exchanges.append(f"{self.prefix}.{hint or 'x%d' % len(self.exchanges)}")
        return self.exchanges[-1]

    def queue(self, name=None, **arguments):
        name = name or self.qname()
        self.ch.queue_declare(name, durable=True, arguments=xargs(**arguments))
        return name

    def exchange(self, kind="direct", arguments=None, **flags):
        name = self.xname()
        self.ch.exchange_declare(name, kind, durable=True, arguments=arguments, **flags)
        return name

    def bound(self, exchange, key="", match=None, **arguments):
        """A new queue bound to `exchange`."""
        queue = self.queue(**arguments)
        self.ch.queue_bind(queue, exchange, key, match)
        return queue

    def with_dlq(self, **arguments):
        """A new queue, and the queue it dead-letters to through the default exchange."""
        dlq = self.queue()
        return self.queue(dead_letter_exchange="", dead_letter_routing_key=dlq, **arguments), dlq

    def publish(self, exchange, key, *payloads, mandatory=False, **props):
        """Publish each payload and wait for its confirm."""
        for payload in payloads:
            self.pub.basic_publish(exchange, key, payload, pika.BasicProperties(**props), mandatory)

    def put(self, queue, *payloads, **props):
        self.publish("", queue, *payloads, **props)

    def try_get(self, queue, ch=None, auto_ack=False):
        ch = ch or self.ch
        method, props, data = ch.basic_get(queue, auto_ack)
        return method and Message(ch, method, props, data)

    def get(self, queue, ch=None, auto_ack=False):
        """Poll with basic.get until a message comes."""
        end = time.monotonic() + DEADLINE
        while not (message := self.try_get(queue, ch, auto_ack)):
            assert time.monotonic() < end, f"no message arrived in {queue}"
            time.sleep(0.01)
        return message

    def drain(self, queue, expect=0):
        """Wait for `expect` messages, then also take whatever else is ready."""
        taken = [self.get(queue, auto_ack=True) for _ in range(expect)]
        return taken + list(iter(lambda: self.try_get(queue, auto_ack=True), None))

    def holds(self, queue, *expected):
        """Empty the queue and compare; "a*" is body "a" with the redelivered flag."""
        self.wait_depth(queue, len(expected))
        assert flagged(self.drain(queue)) == list(expected)

    def consume(self, queue, prefetch=0, ch=None, **options):
        ch = ch or self.channel()
        if prefetch:
            ch.basic_qos(prefetch_count=prefetch)
        return Consumer(ch, queue, **options)

    def stat(self, queue):
        ok = self.ch.queue_declare(queue, passive=True).method
        return ok.message_count, ok.consumer_count

    def wait_depth(self, queue, ready):
        eventually(lambda: self.stat(queue)[0], ready)

    def probe(self, queue=None, exchange=None):
        """Reply code of a passive declare: 200, 404 or 405."""
        ch = self.channel()
        try:
            ch.queue_declare(queue, passive=True) if queue else ch.exchange_declare(
                exchange, passive=True
            )
        except ChannelClosedByBroker as error:
            return error.reply_code
        ch.close()
        return 200

    def close(self):
        for raw in self.sockets:
            raw.drop()
        for connection in self.connections:
            with contextlib.suppress(AMQPError):
                connection.close()
        if self.queues or self.exchanges:
            for name in self.exchanges:
                self.ch.exchange_delete(name)
            for name in self.queues:
                with contextlib.suppress(
                    ChannelClosedByBroker
                ):  # exclusive, its owner just dropped
                    self.ch.queue_delete(name)
            self.ch.connection.close()


@contextlib.contextmanager
def broker_at(urls):
    """A Broker that is cleaned up afterwards. A test that hangs fails instead."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the broker stopped answering"))
    broker = Broker(urls)
    signal.alarm(TEST_LIMIT)
    try:
        yield broker
        signal.alarm(TEST_LIMIT)
        broker.close()
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
