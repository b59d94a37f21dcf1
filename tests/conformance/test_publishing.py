"""Mandatory, confirms and transactions."""
from pika import BasicProperties
from pika.spec import Basic, Channel, Confirm

from harness import channel_error, sync
from rawamqp import message


def test_mandatory_return_carries_the_whole_message(b):
    exchange, raw = b.exchange(), b.raw()
    props = b"".join(BasicProperties(message_id="id", headers={"k": "v"}).encode())
    raw.write(
        message("quiet", b"dropped", exchange)
        + message("k", b"body", exchange, props, mandatory=True)
    )
    got = raw.expect(Basic.Return)
    assert (got.reply_code, got.reply_text, got.exchange, got.routing_key) == (
        312,
        "NO_ROUTE",
        exchange,
        "k",
    )
    assert raw.content() == (props, [b"body"])


def test_return_comes_before_the_confirm_which_is_an_ack(b):
    raw = b.raw().confirming()
    raw.write(message(b.qname(), mandatory=True))
    raw.expect(Basic.Return)
    raw.content()
    assert raw.confirms([1]) == [True]


def test_a_return_is_followed_by_a_confirm_of_that_message_alone(b):
    nowhere, raw = b.qname(), b.raw().confirming()
    raw.write((message(nowhere) * 2 + message(nowhere, mandatory=True)) * 2 + message(nowhere))
    for returned in 3, 6:
        assert raw.confirms([returned - 2, returned - 1]) == [True, True]
        raw.expect(Basic.Return)
        raw.content()
        confirm = raw.expect(Basic.Ack)
        assert (confirm.delivery_tag, confirm.multiple) == (returned, False)
    assert raw.confirms([7]) == [True]


def test_mandatory_needs_a_queue_but_no_consumer(b):
    queue, raw = b.queue(), b.raw().confirming()
    raw.write(message(queue, mandatory=True))
    assert raw.confirms([1]) == [True]
    b.holds(queue, "m")


def test_confirm_tags_start_at_select_and_are_per_channel(b):
    queue, raw = b.queue(), b.raw()
    raw.write(message(queue) * 3)
    raw.confirming().write(message(queue))
    assert raw.confirms([1]) == [True]
    raw.confirming().write(message(queue))  # selecting again resets nothing
    assert raw.confirms([2]) == [True]
    raw.call(Channel.Open(), Channel.OpenOk, 2)
    raw.send(Confirm.Select(nowait=True), 2)
    raw.write(message(queue, channel=2))
    assert (raw.confirms([1]), raw.last_channel) == ([True], 2)


def test_pipelined_confirms_cover_routed_unroutable_and_refused_exactly_once(b):
    targets = [b.queue(), b.qname(), b.queue(max_length=0, overflow="reject-publish"), b.queue()]
    raw, persistent = b.raw().confirming(), b"".join(BasicProperties(delivery_mode=2).encode())
    for refused in False, True:
        keys = (targets if refused else targets[:2] + targets[3:]) * 25
        raw.write(b"".join(message(key, props=persistent) for key in keys))
        first = 76 if refused else 1
        assert raw.confirms(range(first, first + len(keys))) == [key != targets[2] for key in keys]
    assert [b.stat(targets[i])[0] for i in (0, 2, 3)] == [50, 0, 50]


def test_tx_publishes_appear_at_commit(b):
    queue, ch = b.queue(), b.channel(0)
    ch.tx_select()
    for body in "ab":
        ch.basic_publish("", queue, body)
    sync(ch)
    assert b.stat(queue) == (0, 0)
    ch.tx_commit()
    assert b.stat(queue) == (2, 0)
    b.holds(queue, "a", "b")


def test_tx_rollback_and_close_discard_publishes(b):
    queue, ch = b.queue(), b.channel(0)
    ch.tx_select()
    for body, ending in (
        ("rolled back", ch.tx_rollback),
        ("kept", ch.tx_commit),
        ("left open", ch.close),
    ):
        ch.basic_publish("", queue, body)
        ending()
    b.holds(queue, "kept")


def test_tx_acks_count_only_once_committed(b):
    queue, ch = b.queue(), b.channel()
    b.put(queue, "a", "b")
    ch.tx_select()
    b.get(queue, ch).ack()
    ch.tx_commit()
    b.get(queue, ch).ack()
    ch.close()
    b.holds(queue, "b*")


def test_tx_misuse(b):
    for first, second in (
        ("tx_select", "confirm_delivery"),
        ("confirm_delivery", "tx_select"),
        ("basic_qos", "tx_commit"),
        ("basic_qos", "tx_rollback"),
    ):
        ch = b.channel()
        getattr(ch, first)()
        with channel_error(406):
            getattr(ch, second)()
