"""The x-delayed-message exchange, as RabbitMQ's plugin of that name behaves."""
import struct
import time

import pytest
from pika.exceptions import UnroutableError

from harness import bodies, channel_error, xargs
from rawamqp import headers_only, message, sized

pytestmark = pytest.mark.beyond_rabbitmq


def delayed(b, kind="direct"):
    return b.exchange("x-delayed-message", xargs(delayed_type=kind))


def test_delayed_type_must_name_another_exchange_type(b):
    for arguments in (
        {},
        xargs(delayed_type=1),
        xargs(delayed_type="nope"),
        xargs(delayed_type="x-delayed-message"),
    ):
        with channel_error(406):
            b.exchange("x-delayed-message", arguments)


def test_messages_come_out_in_due_order_with_the_delay_negated(b):
    exchange = delayed(b)
    consumer, start = b.consume(b.bound(exchange, "k")), time.monotonic()
    for delay in 900, 100, 500:
        b.publish(exchange, "k", str(delay), headers={"x-delay": delay, "own": "kept"})
    for got, delay in zip(consumer.exactly(3), (100, 500, 900)):
        assert (got.body, got.route, got.headers) == (
            str(delay),
            (exchange, "k"),
            {"x-delay": -delay, "own": "kept"},
        )
        assert delay / 1000 - 0.01 <= got.at - start < delay / 1000 + 1.5


def test_absent_zero_negative_huge_or_non_numeric_delay_routes_at_once_unchanged(b):
    exchange = delayed(b)
    queue = b.bound(exchange, "k")
    cases = [{}, {"x-delay": 0}, {"x-delay": -60000}, {"x-delay": 2**32}, {"x-delay": True}]
    for headers in cases:
        b.publish(exchange, "k", "m", headers=headers, mandatory=True)
    assert [m.headers for m in b.drain(queue)] == cases


def test_delay_may_be_an_integer_a_float_or_a_numeric_string(b):
    """The signed octet is left out: the plugin does not delay on it, and a broker may."""
    exchange = delayed(b)
    consumer, raw, start = b.consume(b.bound(exchange, "k")), b.raw(), time.monotonic()
    values = [
        tag + struct.pack(">" + code, 120)
        for tag, code in [
            (b"B", "B"),
            (b"s", "h"),
            (b"u", "H"),
            (b"I", "i"),
            (b"i", "I"),
            (b"l", "q"),
        ]
    ]
    values += [
        b"f" + struct.pack(">f", 120.5),
        b"d" + struct.pack(">d", 120.9),
        b"S" + sized(b"120"),
    ]
    raw.write(
        b"".join(
            message("k", value[:1], exchange, headers_only({"x-delay": value})) for value in values
        )
    )
    got = consumer.exactly(len(values))
    assert {m.body: m.headers["x-delay"] for m in got} == {
        value[:1].decode(): -120 for value in values
    }
    assert got[0].at - start >= 0.11


def test_routing_uses_the_bindings_at_due_time(b):
    exchange = delayed(b, "topic")
    before, after, other = b.bound(exchange, "a.*"), b.queue(), b.bound(exchange, "b.*")
    b.publish(exchange, "a.b", "m", headers={"x-delay": 800})
    b.ch.queue_unbind(before, exchange, "a.*")
    b.ch.queue_bind(after, exchange, "#.b")
    b.holds(after, "m")
    b.holds(before)
    b.holds(other)


def test_mandatory_delayed_message_is_either_returned_or_kept(b):
    """The plugin returns all and delivers them too. Warren returns only what has no route now."""
    exchange = delayed(b)
    queue = b.bound(exchange, "k")
    with pytest.raises(UnroutableError):
        b.publish(exchange, "later", "returned", headers={"x-delay": 300}, mandatory=True)
    b.ch.queue_bind(queue, exchange, "later")
    b.publish(exchange, "k", "kept", headers={"x-delay": 400}, mandatory=True)
    assert bodies(b.drain(queue, 1)) == ["kept"]
