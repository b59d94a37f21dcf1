"""Acknowledgement, requeueing and prefetch."""
from pika.spec import Basic

from harness import bodies, channel_error, flagged, sync


def filled(b, letters):
    queue = b.queue()
    b.put(queue, *letters)
    return queue


def test_get_counts_what_is_left_and_shares_tags_with_consumers(b):
    queue = filled(b, "abc")
    got = [b.get(queue, auto_ack=True), b.get(queue)]
    assert [(m.tag, m.method.message_count, m.route) for m in got] == [
        (1, 2, ("", queue)),
        (2, 1, ("", queue)),
    ]
    assert b.consume(queue, ch=b.ch).one().tag == 3


def test_ack_single_and_multiple(b):
    queue = filled(b, "abcde")
    consumer = b.consume(queue)
    got = consumer.take(5)
    got[3].ack()
    got[1].ack(multiple=True)
    consumer.ch.close()
    b.holds(queue, "c*", "e*")


def test_tag_zero_with_multiple_means_everything_outstanding(b):
    queue, ch = filled(b, "abc"), b.channel()
    b.get(queue, ch), b.get(queue, ch)
    ch.basic_nack(0, multiple=True, requeue=True)
    b.wait_depth(queue, 3)
    b.get(queue, ch), b.get(queue, ch)
    ch.basic_ack(0, multiple=True)
    ch.close()
    b.holds(queue, "c")


def test_settling_twice_is_406(b):
    queue = filled(b, "abc")
    for again in lambda m: m.ack(), lambda m: m.nack(), lambda m: m.reject(True):
        got = b.get(queue, b.channel())
        got.ack()
        with channel_error(406, "unknown delivery tag 1"):
            again(got)
            sync(got.ch)
    b.holds(queue)


def test_auto_ack_deliveries_are_final_and_cannot_be_acked(b):
    queue = filled(b, "ab")
    got = b.consume(queue, auto_ack=True).take(2)[0]
    with channel_error(406, "unknown delivery tag 1"):
        got.ack()
        sync(got.ch)
    b.holds(queue)


def test_reject_and_nack_without_requeue_discard(b):
    queue, ch = filled(b, "abcd"), b.channel()
    got = [b.get(queue, ch) for _ in range(4)]
    got[3].reject(requeue=False)
    got[1].nack(multiple=True, requeue=False)
    ch.close()
    b.holds(queue, "c*")


def test_requeue_restores_the_original_position(b):
    queue = filled(b, "abcde")
    got = [b.get(queue) for _ in range(4)]
    for index in 2, 0, 3:
        got[index].reject(requeue=True)
    b.holds(queue, "a*", "c*", "d*", "e")


def test_recover_redelivers_with_new_tags(b):
    consumer = b.consume(filled(b, "abc"))
    consumer.take(3)[1].ack()
    consumer.ch.basic_recover(requeue=True)
    assert [(m.body, m.tag, m.redelivered) for m in consumer.exactly(2)] == [
        ("a", 4, True),
        ("c", 5, True),
    ]


def test_dropped_socket_requeues_unacked(b):
    queue, raw = filled(b, "abc"), b.raw(1)
    raw.call(Basic.Qos(prefetch_count=2), Basic.QosOk)
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    for _ in range(2):
        raw.expect(Basic.Deliver)
        raw.content()
    raw.drop()
    b.holds(queue, "a*", "b*", "c")


def test_prefetch_window_refills_as_messages_are_settled(b):
    consumer = b.consume(filled(b, "abcdefg"), prefetch=2)
    consumer.exactly(2)[1].reject(requeue=False)
    (third,) = consumer.exactly(1)
    third.ack(multiple=True)
    assert [third.body] + bodies(consumer.exactly(2)) == ["c", "d", "e"]


def test_prefetch_is_per_consumer_and_fixed_when_it_starts(b):
    ch, queues = b.channel(), [filled(b, "abcd") for _ in range(3)]
    consumers = [
        b.consume(queues[0], 1, ch),
        b.consume(queues[1], ch=ch),
        b.consume(queues[2], 3, ch),
    ]
    assert [bodies(c.exactly(n)) for c, n in zip(consumers, (1, 1, 3))] == [
        ["a"],
        ["a"],
        ["a", "b", "c"],
    ]


def test_global_prefetch_is_shared_by_the_channel_not_the_connection(b):
    ch, queues = b.channel(), [filled(b, "abcd") for _ in range(3)]
    ch.basic_qos(prefetch_count=3, global_qos=True)
    held = b.consume(queues[0], ch=ch).exactly(3)
    b.consume(queues[1], ch=ch).quiet()
    assert bodies(held) + bodies(b.consume(queues[2]).take(4)) == list("abcabcd")


def test_a_per_consumer_prefetch_lifts_the_global_one(b):
    ch = b.channel()
    ch.basic_qos(prefetch_count=1, global_qos=True)
    earlier = b.consume(filled(b, "abc"), ch=ch)
    earlier.exactly(1)
    ch.basic_qos(prefetch_count=2)
    assert bodies(earlier.exactly(2)) == ["b", "c"]
    assert bodies(b.consume(filled(b, "def"), ch=ch).exactly(2)) == ["d", "e"]


def test_prefetch_does_not_limit_get_or_auto_ack(b):
    queue, ch = filled(b, "abcde"), b.channel()
    ch.basic_qos(prefetch_count=1)
    assert bodies([b.try_get(queue, ch), b.try_get(queue, ch)]) == ["a", "b"]
    assert flagged(b.consume(queue, ch=ch, auto_ack=True).take(3)) == ["c", "d", "e"]
