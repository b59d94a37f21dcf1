"""Scenarios from five user-written tutorials, step by step. Names gain a unique prefix."""
import time

import pytest
from pika import BasicProperties

from harness import bodies, deaths, flagged, xargs
from rawamqp import message

PERSISTENT_TEXT = dict(content_type="text/plain", delivery_mode=2, priority=0)
TEXT = "确认模式的消息"


def transient_queue(b):
    queue = b.qname()
    b.ch.queue_declare(queue, durable=False, exclusive=False, auto_delete=False)
    return queue


def ack_topology(b):
    exchange, queue = b.xname(), transient_queue(b)
    b.ch.exchange_declare(exchange, "direct")
    b.ch.queue_bind(queue, exchange, "ACK")
    return exchange, queue


def test_confirm_one_persistent_message_on_a_transient_queue(b):
    queue, raw = transient_queue(b), b.raw().confirming()
    raw.write(
        message(queue, TEXT.encode(), props=b"".join(BasicProperties(**PERSISTENT_TEXT).encode()))
    )
    assert raw.confirms([1]) == [True]
    (got,) = b.drain(queue)
    assert (got.body, vars(got.props)) == (TEXT, vars(BasicProperties(**PERSISTENT_TEXT)))


def test_confirm_a_batch_of_five(b):
    queue, raw = transient_queue(b), b.raw().confirming()
    raw.write(message(queue, TEXT.encode()) * 5)
    assert raw.confirms(range(1, 6)) == [True] * 5
    assert bodies(b.drain(queue)) == [TEXT] * 5


@pytest.mark.parametrize(
    "count, wait_every", [(100, 1), (1000, 100), (1000, None)], ids=["single", "batch", "async"]
)
def test_confirm_strategies_through_a_direct_exchange(b, count, wait_every):
    (exchange, queue), raw, waiting = ack_topology(b), b.raw().confirming(), []
    for i in range(count):
        raw.write(message("ACK", b"%d" % i, exchange))
        waiting.append(i + 1)
        if wait_every and i % wait_every == 0:
            assert all(raw.confirms(waiting))
            waiting = []
    assert len(waiting) == {1: 0, 100: 99, None: 1000}[wait_every]
    assert all(raw.confirms(waiting))
    assert b.stat(queue) == (count, 0)
    assert bodies(b.consume(queue, auto_ack=True).take(count)) == [str(i) for i in range(count)]


def test_reject_with_requeue_comes_straight_back_without_limit(b):
    queue = b.queue()
    b.put(queue, "m", message_id="id-1")
    consumer, seen = b.consume(queue, consumer_tag="consumertag"), []
    for _ in range(30):
        got = consumer.one()
        seen.append((got.method.consumer_tag, got.tag, got.redelivered, got.props.message_id))
        got.reject(requeue=True)
    assert seen == [("consumertag", tag, tag > 1, "id-1") for tag in range(1, 31)]


def test_reject_with_requeue_lets_another_consumer_have_it_in_its_turn(b):
    queue, ch = b.queue(), b.channel()
    rejecting, other = b.consume(queue, ch=ch, consumer_tag="consumertag"), b.consume(
        queue, ch=b.connect().channel()
    )
    b.put(queue, "m")
    rejecting.one().reject(requeue=True)
    (got,) = other.exactly(1)
    got.reject(requeue=True)
    assert flagged([got, rejecting.one()]) == ["m*", "m*"]


def test_nack_multiple_requeues_everything_up_to_the_tag(b):
    queue = b.queue()
    b.put(queue, "a", "b", "c", "d")
    consumer = b.consume(queue, consumer_tag="consumertag")
    consumer.take(4)[2].nack(multiple=True, requeue=True)
    again = consumer.exactly(3)
    assert (flagged(again), [m.tag for m in again]) == (["a*", "b*", "c*"], [5, 6, 7])


def test_without_requeue_a_message_is_dropped_or_dead_lettered(b):
    plain, (queue, dlq) = b.queue(), b.with_dlq()
    for name in plain, queue:
        b.put(name, "a", "b", "c")
        consumer = b.consume(name, consumer_tag="consumertag")
        first, _, third = consumer.take(3)
        first.reject(requeue=False)
        third.nack(multiple=True, requeue=False)
        consumer.ch.close()
        b.holds(name)
    b.holds(dlq, "a", "b", "c")


def test_spring_delay_by_queue_ttl_and_dead_letter_exchange(b):
    out_x, in_x = b.xname("delay_message_queue_output"), b.xname("delay_message_queue_input")
    out_q = b.qname("delay_message_queue_output.test-service")
    in_q = b.qname("delay_message_queue_input.test-service")
    # The producer binding.
    b.pub.exchange_declare(out_x, "topic", durable=True)
    b.pub.queue_declare(
        out_q,
        durable=True,
        arguments=xargs(dead_letter_exchange=in_x, dead_letter_routing_key=out_q, message_ttl=3000),
    )
    b.pub.queue_declare(in_q, durable=True, arguments={})
    b.pub.exchange_declare(in_x, "direct", durable=True)
    b.pub.queue_bind(in_q, in_x, out_q)
    b.pub.queue_bind(out_q, out_x, "#")
    # The consumer binding; its "#" is a literal key on a direct exchange.
    b.ch.exchange_declare(in_x, "direct", durable=True)
    b.ch.queue_declare(in_q, durable=True, arguments={})
    b.ch.queue_bind(in_q, in_x, "#")
    assert b.stat(in_q) == (0, 0)
    consumer, start = b.consume(in_q, prefetch=1), time.monotonic()
    b.publish(out_x, out_x, "hello", content_type="application/json", delivery_mode=2, priority=0)
    assert b.stat(out_q) == (1, 0)
    (got,) = consumer.exactly(1)
    assert 2.99 <= got.at - start < 4.5
    assert (got.body, got.route, deaths(got)) == ("hello", (in_x, out_q), [(out_q, "expired", 1)])
    death = got.headers["x-death"][0]
    assert (death["exchange"], death["routing-keys"]) == (out_x, [out_x])
    assert b.stat(out_q) == (0, 0)


@pytest.mark.beyond_rabbitmq
def test_spring_delay_by_delayed_exchange(b):
    exchange, queue = b.xname("delay_message_exchange"), b.qname(
        "delay_message_exchange.test-service"
    )
    for ch in b.pub, b.ch:
        ch.exchange_declare(
            exchange, "x-delayed-message", durable=True, arguments=xargs(delayed_type="topic")
        )
    b.ch.queue_declare(queue, durable=True, arguments={})
    b.ch.queue_bind(queue, exchange, "#")
    start = time.monotonic()
    b.publish(
        exchange, exchange, "hello", delivery_mode=2, headers={"x-delay": 1000}
    )  # tutorial: 20000
    assert b.stat(queue) == (0, 0)
    (got,) = b.consume(queue, prefetch=1).exactly(1)
    assert 0.99 <= got.at - start < 2.5
    assert (got.body, got.route, got.headers) == ("hello", (exchange, exchange), {"x-delay": -1000})


@pytest.mark.parametrize("dlx_exists", [False, True], ids=["as-printed", "with-dead-letter-queue"])
def test_max_length_get_nack_drain(b, dlx_exists):
    queue, dlx = b.qname("queueLengthLimit"), b.xname("normal_exchange")
    if dlx_exists:
        b.ch.exchange_declare(dlx, "direct")
        dlq = b.bound(dlx, "normal")
    b.ch.queue_declare(
        queue,
        auto_delete=True,
        arguments=xargs(max_length=5, dead_letter_exchange=dlx, dead_letter_routing_key="normal"),
    )
    b.put(queue, *[f"NO. {i}" for i in range(1, 7)])
    first = b.get(queue)
    assert (first.body, first.method.message_count) == ("NO. 2", 4)
    b.put(queue, "NO. 7", "NO. 8")  # the unacked NO. 2 does not count, so only NO. 3 goes
    second = b.get(queue)
    assert (second.body, second.method.message_count) == ("NO. 4", 4)
    second.nack(multiple=True, requeue=True)  # six are ready, so the head, NO. 2, goes
    b.holds(queue, "NO. 4*", "NO. 5", "NO. 6", "NO. 7", "NO. 8")
    assert b.probe(queue) == 200  # basic.get never triggers auto-delete
    if dlx_exists:
        dead = b.drain(dlq, 3)
        assert flagged(dead) == ["NO. 1", "NO. 3", "NO. 2"]
        assert [deaths(m) for m in dead] == [[(queue, "maxlen", 1)]] * 3


@pytest.mark.parametrize(
    "key, kept",
    [("x-max-length-bytes ", "abcde"), ("x-max-length-bytes", "de")],
    ids=["trailing-space-is-ignored", "spelt-right"],
)
def test_max_length_bytes_counts_bodies_only(b, key, kept):
    queue = b.qname()
    b.ch.queue_declare(queue, auto_delete=True, arguments={key: 1000})
    b.put(queue, *[c * 500 for c in "abcde"], headers={"padding": "p" * 2000})
    assert bodies(b.drain(queue)) == [c * 500 for c in kept]


def test_priority_order(b):
    exchange = b.exchange("direct")
    queue = b.bound(exchange, "rk_priority", max_priority=10)
    for i in range(10):
        b.publish(exchange, "rk_priority", f"message-{i}", priority=None if i % 2 else 5)
    seen = []
    while got := b.try_get(queue):
        seen.append(got.body)
        got.ack()
    assert seen == [f"message-{i}" for i in (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)]
