"""Smaller extensions, and what particular clients rely on."""
import select
import struct

import pytest
from pika.spec import Basic, Channel, Connection, Queue

from harness import channel_error, flagged
from rawamqp import METHOD, frame, message, method, sized


def test_update_secret_is_answered_and_the_connection_goes_on(b):
    raw = b.raw()
    secret = sized(raw.params.credentials.password.encode())
    raw.write(frame(METHOD, 0, struct.pack(">HH", 10, 70) + secret + b"\x07renewal"))
    assert raw.payload(METHOD) == struct.pack(">HH", 10, 71)
    raw.call(Basic.Qos(), Basic.QosOk)


@pytest.mark.parametrize(
    "product, more", [("another", 0), pytest.param("py-amqp", 2, marks=pytest.mark.beyond_rabbitmq)]
)
def test_only_celerys_library_has_a_new_prefetch_reach_existing_consumers(b, product, more):
    queue, raw = b.queue(), b.raw(product=product)
    b.put(queue, *"abcd")
    raw.call(Basic.Qos(prefetch_count=1), Basic.QosOk)
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    raw.expect(Basic.Deliver)
    raw.content()
    raw.call(Basic.Qos(prefetch_count=3), Basic.QosOk)
    for _ in range(more):
        raw.expect(Basic.Deliver)
        raw.content()
    assert (
        raw.call(Queue.Declare(queue=queue, passive=True), Queue.DeclareOk).message_count
        == 3 - more
    )


@pytest.mark.beyond_rabbitmq
def test_stream_queue_is_refused_by_name(b):
    with channel_error(406, "stream"):
        b.queue(queue_type="stream")


@pytest.mark.beyond_rabbitmq
def test_arguments_about_storage_and_placement_are_accepted(b):
    queue = b.queue(
        queue_type="quorum", queue_mode="lazy", ha_policy="all", quorum_initial_group_size=5
    )
    b.put(queue, "m")
    b.holds(queue, "m")


@pytest.mark.parametrize("name", ["CC", "BCC"])
def test_extra_routing_keys_must_be_an_array(b, name):
    with channel_error(406, name):
        b.put(b.queue(), "m", headers={name: "key"})


def test_line_breaks_are_stripped_from_a_queue_name(b):
    queue = b.qname()
    declare = Queue.Declare(queue=queue + "\r\n", durable=True)
    assert b.raw().call(declare, Queue.DeclareOk).queue == queue


def test_pipelined_acks_in_any_order_settle_exactly_their_messages(b):
    queue, raw = b.queue(), b.raw()
    b.put(queue, *"abcdefgh")
    for _ in range(8):
        raw.call(Basic.Get(queue=queue), Basic.GetOk)
        raw.content()
    settlements = [
        Basic.Ack(2),
        Basic.Ack(3),
        Basic.Reject(4, True),
        Basic.Ack(5),
        Basic.Ack(8),
        Basic.Ack(7),
    ]
    raw.write(b"".join(method(1, settlement) for settlement in settlements))
    raw.call(Channel.Close(200, "", 0, 0), Channel.CloseOk)
    b.wait_depth(queue, 3)
    assert sorted(flagged(b.drain(queue))) == ["a*", "d*", "f*"]


def test_client_is_left_to_hang_up_after_close_ok(b):
    """The Go client reports an error if the end of the socket overtakes close-ok."""
    raw = b.raw()
    raw.call(Connection.Close(200, "", 0, 0), Connection.CloseOk, 0)
    assert select.select([raw.sock], [], [], 0.1)[0] == []


def test_no_ack_message_that_was_sent_does_not_come_back_after_a_close(b):
    queue, raw = b.queue(), b.raw()
    b.put(queue, "a", "b")
    raw.call(Basic.Get(queue=queue, no_ack=True), Basic.GetOk)
    raw.content()
    raw.call(Connection.Close(200, "", 0, 0), Connection.CloseOk, 0)
    b.holds(queue, "b")


@pytest.mark.beyond_rabbitmq
def test_publishes_before_an_error_are_kept_and_confirmed(b):
    queue, raw = b.queue(), b.raw().confirming()
    raw.write(
        message(queue, b"a") + message(queue, b"b") + method(1, Basic.Ack(9)) + message(queue)
    )
    assert raw.confirms([1, 2]) == [True, True]
    close = raw.channel_error(406, "unknown delivery tag 9")
    assert (close.class_id, close.method_id) == (60, 80)
    b.holds(queue, "a", "b")


@pytest.mark.beyond_rabbitmq
def test_publishes_outlive_a_socket_that_closes_right_behind_them(b):
    queue, raw = b.queue(), b.raw()
    raw.write(message(queue, bytes(10_000)) * 600)
    raw.drop()
    b.wait_depth(queue, 600)


@pytest.mark.beyond_rabbitmq
def test_reply_text_is_not_cut_inside_a_character(b):
    for padding in "", "x":
        with channel_error(404, "éé"):
            b.ch.basic_get(padding + "é" * 127)


@pytest.mark.beyond_rabbitmq
def test_dead_letter_is_there_once_a_later_method_is_answered(b):
    queue, dlq = b.with_dlq()
    b.put(queue, *"m" * 30)
    for _ in range(30):
        b.get(queue).reject(requeue=False)
        b.stat(queue)
        assert b.try_get(dlq, auto_ack=True)
