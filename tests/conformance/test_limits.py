"""Length limits, overflow modes and the delivery limit."""
import pytest
from pika.exceptions import NackError

from harness import bodies, deaths, flagged


def test_drop_head_confirms_every_publish_and_keeps_the_newest(b):
    queue, dlq = b.with_dlq(max_length=2, overflow="drop-head")
    b.put(queue, *"abcd")
    b.holds(queue, "c", "d")
    assert [(m.body, deaths(m)) for m in b.drain(dlq, 2)] == [
        (c, [(queue, "maxlen", 1)]) for c in "ab"
    ]


def test_byte_limit_drops_as_many_as_it_takes(b):
    queue = b.queue(max_length_bytes=10)
    b.put(queue, "aaa", "bbb", "cccc")
    assert b.stat(queue) == (3, 0)
    b.put(queue, "dddd")
    b.holds(queue, "cccc", "dddd")


def test_max_length_zero_passes_messages_only_to_a_ready_consumer(b):
    queue = b.queue(max_length=0)
    b.put(queue, "dropped")
    consumer = b.consume(queue)
    b.put(queue, "passed")
    assert bodies(consumer.exactly(1)) == ["passed"]


def test_reject_publish_nacks_counts_only_ready_and_does_not_dead_letter(b):
    queue, dlq = b.with_dlq(max_length=2, overflow="reject-publish")
    b.put(queue, "a", "b")
    with pytest.raises(NackError):
        b.put(queue, "refused")
    assert b.get(queue).body == "a"
    b.put(queue, "c")
    b.holds(queue, "b", "c")
    b.holds(dlq)


def test_reject_publish_by_bytes_includes_the_incoming_body(b):
    queue = b.queue(max_length_bytes=5, overflow="reject-publish")
    b.put(queue, "aaa")
    with pytest.raises(NackError):
        b.put(queue, "bbb")
    b.put(queue, "cc")
    b.holds(queue, "aaa", "cc")


def test_reject_publish_dlx_nacks_and_dead_letters(b):
    queue, dlq = b.with_dlq(max_length=1, overflow="reject-publish-dlx")
    b.put(queue, "a")
    with pytest.raises(NackError):
        b.put(queue, "b")
    assert [(m.body, deaths(m)) for m in b.drain(dlq, 1)] == [("b", [(queue, "maxlen", 1)])]
    b.holds(queue, "a")


def test_one_full_queue_nacks_a_fanout_that_the_others_still_get(b):
    exchange = b.exchange("fanout")
    full, roomy = b.bound(exchange, max_length=1, overflow="reject-publish"), b.bound(exchange)
    b.publish(exchange, "", "a")
    with pytest.raises(NackError):
        b.publish(exchange, "", "b")
    b.holds(full, "a")
    b.holds(roomy, "a", "b")


def test_delivery_limit_allows_that_many_redeliveries(b):
    queue, dlq = b.with_dlq(queue_type="quorum", delivery_limit=2)
    b.put(queue, "m")
    consumer, seen = b.consume(queue), []
    for _ in range(3):
        got = consumer.one()
        seen.append((got.redelivered, got.headers.get("x-delivery-count")))
        got.reject(requeue=True)
    assert seen == [(False, None), (True, 1), (True, 2)]
    assert deaths(b.get(dlq)) == [(queue, "delivery_limit", 1)]
    consumer.quiet()


def test_quorum_delivery_limit_defaults_to_twenty(b):
    queue, dlq = b.with_dlq(queue_type="quorum")
    b.put(queue, "m")
    consumer = b.consume(queue)
    for _ in range(21):
        got = consumer.one()
        got.nack()
    assert got.headers["x-delivery-count"] == 20
    assert deaths(b.get(dlq)) == [(queue, "delivery_limit", 1)]


def test_delivery_count_appears_only_on_quorum_queues(b):
    for kind, headers in ("quorum", {"x-delivery-count": 1}), ("classic", {}):
        queue, ch = b.queue(queue_type=kind), b.channel()
        b.put(queue, "m")
        b.get(queue, ch)
        ch.close()
        got = b.get(queue)
        assert (flagged([got]), got.headers) == (["m*"], headers)
