"""Each limit in docs/limits.md: what is within it works, and what is beyond is refused by name."""
import socket

import pytest
from pika.spec import Basic, Channel, Connection, Queue, Tx

from harness import broker_at, channel_error, eventually
from rawamqp import (
    BODY,
    METHOD,
    PROTOCOL,
    frame,
    header,
    headers_only,
    message,
    method,
    sized,
    table,
)

PUBLISH = Basic.Publish(exchange="", routing_key="nowhere")


def nested(depth):
    fields = {}
    for _ in range(depth - 1):
        fields = {"inner": b"F" + table(fields)}
    return fields


def open_channels(raw, last):
    raw.write(b"".join(method(number, Channel.Open()) for number in range(2, last + 1)))
    for _ in range(2, last + 1):
        raw.expect(Channel.OpenOk)


def test_oversized_frame_is_refused_from_its_head(b):
    raw = b.raw()
    raw.write(b"\x03\x00\x01\xff\xff\xff\xff")
    raw.connection_error(501, "frame_max (131072)")


def test_frames_are_small_before_a_login(b):
    raw = b.raw(ready=False)
    raw.greet()
    raw.write(frame(METHOD, 0, bytes(17 * 1024)))
    raw.connection_error(501, "frame_max (16384)")


def test_message_beyond_128_mib_is_refused_from_its_header(b):
    raw = b.raw()
    raw.write(method(1, PUBLISH) + header(1, 128 * 2**20 + 1))
    raw.channel_error(406, "larger than configured max size 134217728")


def test_message_size_can_be_set(limited):
    b = limited("--max-message-size", "2KiB")
    queue = b.queue()
    b.put(queue, bytes(2048))
    with channel_error(406, "message size 2049"):
        b.put(queue, bytes(2049))
    assert b.stat(queue)[0] == 1


def test_body_may_not_exceed_its_header(b):
    raw = b.raw()
    raw.write(method(1, PUBLISH) + header(1, 1) + frame(BODY, 1, b"xy"))
    raw.connection_error(501, "longer")


def test_headers_nest_32_deep(b):
    raw = b.raw().confirming()
    raw.write(message("nowhere", props=headers_only(nested(32))))
    assert raw.confirms([1]) == [True]
    raw.write(message("nowhere", props=headers_only(nested(33))))
    raw.connection_error(501, "nested deeper than 32")


@pytest.mark.parametrize(
    "arguments",
    [table(nested(33)), sized(b"\x01k?"), sized(b"\x01kS\0\0\0\x09")],
    ids=["deep", "unknown type", "overrun"],
)
def test_bad_arguments_never_reach_the_broker(b, arguments):
    raw, queue = b.raw(), b.qname()
    declare = method(1, Queue.Declare(queue=queue))[7:-5]
    raw.write(frame(METHOD, 1, declare + arguments))
    raw.connection_error(501, "queue.declare")
    assert b.probe(queue) == 404


def test_arguments_beyond_64_kib_are_refused(b):
    b.queue(note="n" * 65_000)
    with channel_error(406, "65536 bytes at most"):
        b.queue(note="n" * 66_000)


def test_transaction_beyond_a_million_messages_is_refused_whole(b):
    exchange, raw = b.exchange("fanout"), b.raw()
    queues = [b.bound(exchange) for _ in range(100)]
    raw.call(Tx.Select(), Tx.SelectOk)
    raw.write(message("", exchange=exchange) * 10_000)
    raw.call(Basic.Qos(), Basic.QosOk)
    raw.write(message("", exchange=exchange) + method(1, Tx.Commit()))
    raw.channel_error(406, "1000000 messages")
    assert b.stat(queues[0])[0] == 0


def test_all_2047_channels_open_and_no_more(b):
    raw = b.raw()
    open_channels(raw, 2047)
    raw.call(Basic.Qos(), Basic.QosOk, 2047)
    raw.send(Channel.Open(), 2048)
    raw.connection_error(530, "channel_max (2047)")


def test_half_sent_messages_over_many_channels_are_bounded(b):
    raw = b.raw()
    open_channels(raw, 200)
    for number in range(1, 201):
        raw.write(
            method(number, PUBLISH) + header(number, 200_000) + frame(BODY, number, bytes(100_000))
        )
    raw.connection_error(506, "half-sent")


def test_half_staged_messages_over_many_channels_are_bounded(limited):
    raw = limited("--max-message-size", "512KiB").raw()
    open_channels(raw, 8)
    for number in range(1, 9):
        raw.write(
            method(number, PUBLISH)
            + header(number, 500_000)
            + frame(BODY, number, bytes(100_000)) * 4
        )
    raw.connection_error(506, "half-sent")


def test_connection_beyond_the_limit_is_told_and_gets_in_later(limited):
    b = limited("--max-connections", "2")
    first, _, third = b.raw(), b.raw(), b.raw(ready=False)
    third.tune()
    third.send(Connection.Open("/"), 0)
    third.connection_error(530, "connection limit (2)")
    first.call(Connection.Close(200, "", 0, 0), Connection.CloseOk, 0)
    b.raw().call(Basic.Qos(), Basic.QosOk)
    assert "connection limit (2)" in b.node.log()


def test_sockets_cannot_take_the_descriptors_that_the_log_needs(make_cluster):
    flags = ["--segment-size", "64KiB"]
    cluster = make_cluster(1, prefix=["prlimit", "--nofile=160:160"], flags=flags)
    with broker_at(cluster.urls) as b:
        queue = b.queue()
        b.put(queue, "before")
        crowd = [
            socket.create_connection(("127.0.0.1", cluster.nodes[0].amqp_port)) for _ in range(200)
        ]
        eventually(lambda: "connection limit (80)" in cluster.nodes[0].log(), True)
        b.put(queue, *[bytes(50_000)] * 10)
        for member in crowd:
            member.close()
        eventually(cluster.nodes[0].is_serving, True)
        assert b.stat(queue)[0] == 11


def test_unfinished_handshake_is_ended(limited):
    b = limited("--handshake-timeout", "500ms")
    silent, slow, done = b.raw(ready=False), b.raw(ready=False), b.raw()
    silent.write(PROTOCOL[:4])
    slow.greet()
    slow.connection_error(320, "not finished within 500 ms")
    assert silent.frame() is None
    done.call(Basic.Qos(), Basic.QosOk)


def test_consumer_timeout_can_be_set(limited):
    b = limited("--consumer-timeout", "200ms")
    queue, raw = b.queue(), b.raw()
    b.put(queue, "m")
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    raw.expect(Basic.Deliver)
    raw.content()
    raw.channel_error(406, "timed out")
    b.holds(queue, "m*")


def test_dead_letter_does_not_grow_by_its_cc_at_each_death(b):
    """Fifty copies of that header would not fit in a log entry."""
    exchange = b.exchange("fanout")
    last = b.bound(exchange)
    for _ in range(50):
        onward, exchange = exchange, b.exchange("fanout")
        b.bound(exchange, message_ttl=0, dead_letter_exchange=onward)
    b.publish(exchange, "", "m", headers={"CC": ["k" * 250] * 400})
    b.wait_depth(last, 1)


def test_burst_to_many_queues_is_applied_in_parts(b):
    """Each entry is confirmed by one ack, so the acks show how much was applied at once."""
    exchange, raw, count = b.exchange("fanout"), b.raw().confirming(), 3000
    for _ in range(200):
        b.bound(exchange)
    raw.write(message("", exchange=exchange) * count)
    confirmed = 0
    while confirmed < count:
        before, confirmed = confirmed, raw.expect(Basic.Ack).delivery_tag
        assert confirmed - before < 400
