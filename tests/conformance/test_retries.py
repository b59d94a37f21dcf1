"""Delayed retry and the consumer timeout."""
import time

import pytest
from pika.spec import Basic, Channel

from harness import channel_error

pytestmark = pytest.mark.beyond_rabbitmq


def test_retry_waits_longer_each_time_and_lets_others_pass(b):
    queue = b.queue(delayed_retry_type="all", delayed_retry_min=150, delayed_retry_max=5000)
    b.put(queue, "a")
    consumer = b.consume(queue)
    message = consumer.one()
    for wait in 0.15, 0.3:
        start = time.monotonic()
        message.reject(requeue=True)
        message = consumer.one()
        assert (message.body, message.redelivered) == ("a", True)
        assert message.at - start >= wait - 0.01


def test_message_waiting_for_its_retry_does_not_hold_up_the_queue(b):
    queue = b.queue(delayed_retry_type="all", delayed_retry_min=600000)
    b.put(queue, "a", "b")
    b.get(queue).reject(requeue=True)
    assert [m.body for m in b.drain(queue, 1)] == ["b"]


def test_unknown_retry_type_is_refused(b):
    with channel_error(406, "x-delayed-retry-type"):
        b.queue(delayed_retry_type="sometimes", delayed_retry_min=1)


def test_consumer_that_holds_a_delivery_too_long_loses_its_channel(b):
    queue, raw = b.queue(consumer_timeout=200), b.raw()
    b.put(queue, "m")
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    raw.expect(Basic.Deliver)
    raw.content()
    raw.channel_error(406, "timed out")
    raw.send(Channel.CloseOk())
    b.holds(queue, "m*")
