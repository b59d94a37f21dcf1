"""Who gets a message: round robin, cancelling, priority, exclusivity, direct reply-to."""
from pika import BasicProperties
from pika.spec import Basic, Queue

from harness import bodies, channel_error, flagged, xargs

REPLY_TO = "amq.rabbitmq.reply-to"


def test_consume_ok_precedes_deliveries_and_names_a_generated_tag(b):
    queue, raw = b.queue(), b.raw(-1)
    b.put(queue, "m")
    tag = raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk).consumer_tag
    assert tag.startswith("amq.ctag-") and raw.expect(Basic.Deliver).consumer_tag == tag


def test_round_robin(b):
    queue = b.queue()
    consumers = [b.consume(queue) for _ in range(3)]
    b.put(queue, *"abcdef")
    assert [bodies(c.take(2)) for c in consumers] == [["a", "d"], ["b", "e"], ["c", "f"]]


def test_cancel_stops_deliveries_but_keeps_unacked_on_the_channel(b):
    queue = b.queue()
    b.put(queue, "a", "b")
    consumer = b.consume(queue)
    first, _ = consumer.take(2)
    consumer.cancel()
    b.put(queue, "c")
    assert b.stat(queue) == (1, 0)
    first.ack()
    consumer.ch.close()
    b.holds(queue, "b*", "c")


def test_cancelling_an_unknown_tag_succeeds(b):
    assert b.raw().call(Basic.Cancel("nobody"), Basic.CancelOk).consumer_tag == "nobody"


def test_deleting_a_queue_notifies_only_consumers_that_asked(b):
    queue, asked, unaware = b.queue(), b.raw(), b.raw(capabilities={})
    for raw in unaware, asked:
        raw.call(Basic.Consume(queue=queue, consumer_tag="c"), Basic.ConsumeOk)
    b.ch.queue_delete(queue)
    cancel = asked.expect(Basic.Cancel)
    assert (cancel.consumer_tag, cancel.nowait) == ("c", True)
    asked.call(Basic.Consume(queue=b.queue(), consumer_tag="c"), Basic.ConsumeOk)
    unaware.call(Basic.Qos(), Basic.QosOk)


def test_delete_ok_precedes_the_cancel_of_the_channels_own_consumer(b):
    queue, raw = b.queue(), b.raw()
    raw.call(Basic.Consume(queue=queue, consumer_tag="c"), Basic.ConsumeOk)
    raw.call(Queue.Delete(queue=queue), Queue.DeleteOk)
    assert raw.expect(Basic.Cancel).consumer_tag == "c"


def test_lower_priority_consumer_gets_only_what_the_higher_cannot_take(b):
    queue = b.queue()
    low = b.consume(queue, arguments=xargs(priority=-1))
    normal = b.consume(queue, prefetch=1)
    high = b.consume(queue, prefetch=2, arguments=xargs(priority=10))
    b.put(queue, *"abcde")
    assert [bodies(high.take(2)), bodies(normal.take(1)), bodies(low.take(2))] == [
        ["a", "b"],
        ["c"],
        ["d", "e"],
    ]
    with channel_error(406, "x-priority"):
        b.consume(queue, arguments=xargs(priority="high"))


def test_exclusive_consumer_excludes_and_is_excluded(b):
    queue = b.queue()
    for first, second in (True, False), (False, True):
        holder = b.consume(queue, exclusive=first)
        with channel_error(403, "exclusive"):
            b.consume(queue, ch=b.channel(0), exclusive=second)
        holder.cancel()


def test_single_active_consumer_hands_over_on_cancel(b):
    queue = b.queue(single_active_consumer=True)
    first, second = b.consume(queue, auto_ack=True), b.consume(queue, ch=b.connect().channel())
    b.put(queue, *"abc")
    assert bodies(first.take(3)) == ["a", "b", "c"]
    second.quiet()
    assert b.stat(queue) == (0, 2)
    first.cancel()
    b.put(queue, "d")
    assert bodies(second.exactly(1)) == ["d"]


def test_single_active_consumer_is_not_bypassed_when_full(b):
    queue = b.queue(single_active_consumer=True)
    active, waiting = b.consume(queue, prefetch=1), b.consume(queue)
    b.put(queue, "a", "b")
    assert active.one().body == "a"
    waiting.quiet()
    active.ch.close()
    assert sorted(flagged(waiting.exactly(2))) == ["a*", "b"]


def test_direct_reply_to_round_trip(b):
    queue, client = b.queue(), b.connect().channel()
    replies = b.consume(REPLY_TO, ch=client, auto_ack=True)
    client.basic_publish("", queue, "ping", BasicProperties(reply_to=REPLY_TO, correlation_id="7"))
    address = b.get(queue, auto_ack=True).props.reply_to
    assert address.startswith(REPLY_TO + ".") and b.stat(address) == (0, 1)
    b.put(address, "pong", correlation_id="7")
    got = replies.one()
    assert (got.body, got.route, got.props.correlation_id) == ("pong", ("", address), "7")


def test_direct_reply_to_misuse(b):
    with channel_error(406):
        b.put(b.queue(), "no reply consumer on this channel", reply_to=REPLY_TO)
    with channel_error(406):
        b.consume(REPLY_TO, auto_ack=False)
    ch = b.consume(REPLY_TO, auto_ack=True).ch
    with channel_error(406):
        b.consume(REPLY_TO, ch=ch, auto_ack=True)
