"""Message and queue expiry. Lower time bounds are strict, upper ones generous."""
import time

import pytest
from pika.exceptions import UnroutableError

from harness import bodies, channel_error, deaths, eventually


def test_queue_ttl_expires_messages_with_nobody_reading(b):
    queue, dlq = b.with_dlq(message_ttl=300)
    dead, start = b.consume(dlq), time.monotonic()
    b.put(queue, "a", "b")
    got = dead.take(2)
    assert bodies(got) == ["a", "b"] and 0.29 <= got[0].at - start < 2
    b.holds(queue)


def test_message_ttl_expires_only_that_message(b):
    queue = b.queue()
    b.put(queue, "short", expiration="50")
    b.put(queue, "long", expiration="600000")
    b.wait_depth(queue, 1)
    assert [(m.body, m.props.expiration) for m in b.drain(queue)] == [("long", "600000")]


@pytest.mark.parametrize("queue_ttl, message_ttl", [(50, 600000), (600000, 50)])
def test_the_shorter_ttl_wins(b, queue_ttl, message_ttl):
    queue, dlq = b.with_dlq(message_ttl=queue_ttl)
    b.put(queue, "m", expiration=str(message_ttl))
    assert deaths(b.get(dlq)) == [(queue, "expired", 1)]


def test_ttl_zero_reaches_only_a_consumer_that_is_ready(b):
    queue, dlq = b.with_dlq(message_ttl=0)
    b.put(queue, "nobody")
    b.wait_depth(dlq, 1)
    consumer = b.consume(queue, prefetch=1)
    b.put(queue, "taken", "window full")
    assert consumer.one().body == "taken"
    b.holds(dlq, "nobody", "window full")


def test_expired_message_behind_a_live_one_is_never_delivered(b):
    queue = b.queue()
    b.put(queue, "head")
    b.put(queue, "stale", expiration="20")
    b.put(queue, "tail")
    time.sleep(0.15)
    assert bodies(b.drain(queue)) == ["head", "tail"]


def test_expiration_must_be_a_non_negative_integer(b):
    queue = b.queue()
    for text in "soon", "-1", "1.5", "", "10 ":
        with channel_error(406, "invalid expiration"):
            b.put(queue, "m", expiration=text)
    b.holds(queue)


def test_unused_queue_expires_despite_publishes_and_dead_letters_nothing(b):
    start = time.monotonic()
    queue, dlq = b.with_dlq(expires=300)

    def routed():  # a passive declare would count as use
        try:
            b.put(queue, "m", mandatory=True)
        except UnroutableError:
            return False
        return True

    eventually(routed, False)
    assert time.monotonic() - start >= 0.29 and b.probe(queue) == 404
    b.holds(dlq)


def test_consumers_gets_and_redeclares_keep_a_queue_from_expiring(b):
    consumed, polled, redeclared, idle = [b.queue(expires=700) for _ in range(4)]
    b.consume(consumed)
    end = time.monotonic() + 1.3
    while time.monotonic() < end:
        b.try_get(polled)
        b.queue(redeclared, expires=700)
        time.sleep(0.05)
    assert [b.probe(queue) for queue in (consumed, polled, redeclared, idle)] == [
        200,
        200,
        200,
        404,
    ]


@pytest.mark.beyond_rabbitmq
def test_message_ttl_fires_on_time_behind_a_longer_lived_head(b):
    queue, dlq = b.with_dlq()
    dead, start = b.consume(dlq), time.monotonic()
    for ttl in "600000", "700", "200":
        b.put(queue, ttl, expiration=ttl)
    early, late = dead.exactly(2)
    assert (early.body, late.body) == ("200", "700")
    assert early.at - start >= 0.19 and 0.69 <= late.at - start < 2
    b.holds(queue, "600000")
