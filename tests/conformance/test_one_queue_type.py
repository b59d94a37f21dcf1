"""Features that RabbitMQ keeps for classic queues also work with x-queue-type=quorum."""
import pytest
from pika.exceptions import NackError

from harness import bodies, channel_error, deaths, eventually, xargs

pytestmark = pytest.mark.beyond_rabbitmq


def test_priority_ttl_length_and_delivery_limit_together(b):
    queue, dlq = b.with_dlq(
        queue_type="quorum",
        max_priority=10,
        message_ttl=600000,
        max_length=4,
        overflow="reject-publish-dlx",
        delivery_limit=1,
    )
    b.put(queue, "brief", priority=10, expiration="20")
    b.wait_depth(dlq, 1)
    for priority in 1, 7, 3, 9:
        b.put(queue, str(priority), priority=priority)
    with pytest.raises(NackError):
        b.put(queue, "refused")
    b.wait_depth(dlq, 2)
    for _ in range(2):
        b.get(queue).reject(requeue=True)
    assert [(m.body, deaths(m)[0][1]) for m in b.drain(dlq, 3)] == [
        ("brief", "expired"),
        ("refused", "maxlen"),
        ("9", "delivery_limit"),
    ]
    b.holds(queue, "7", "3", "1")


def test_exclusive_server_named_quorum_queue(b):
    owner = b.connect()
    ch = owner.channel()
    queue = ch.queue_declare("", exclusive=True, arguments=xargs(queue_type="quorum")).method.queue
    b.put(queue, "m")
    assert (b.probe(queue), b.get(queue, ch).body) == (405, "m")
    owner.close()
    eventually(lambda: b.probe(queue), 404)


def test_transient_auto_delete_quorum_queue_with_exclusive_consumer_and_global_prefetch(b):
    queue, ch = b.qname(), b.channel()
    ch.queue_declare(queue, auto_delete=True, arguments=xargs(queue_type="quorum"))
    b.put(queue, "a", "b")
    ch.basic_qos(prefetch_count=1, global_qos=True)
    assert bodies(b.consume(queue, ch=ch, exclusive=True).exactly(1)) == ["a"]
    with channel_error(403):
        b.consume(queue)
    ch.close()
    eventually(lambda: b.probe(queue), 404)


def test_values_that_mean_no_choice_are_accepted(b):
    queue = b.queue(queue_type="undefined", consumer_timeout=0)
    b.put(queue, "m")
    b.holds(queue, "m")
