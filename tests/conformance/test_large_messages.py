"""Bodies that span many frames, through every way out."""
import random

import pytest
from pika.exceptions import UnroutableError
from pika.spec import Basic, Channel

from harness import deaths
from rawamqp import BODY, frame, header, long_message

CHUNK = 256 * 1024


def noise(size):
    return random.Random(size).randbytes(size)


def test_sizes_around_the_chunk_keep_their_bytes_and_their_order(b):
    queue = b.queue()
    sent = [noise(size) for size in (CHUNK, 1, CHUNK + 1, 0, 2 * CHUNK, 5_000_001, 2)]
    consumer = b.consume(queue)
    b.put(queue, *sent)
    assert [m.data for m in consumer.take(len(sent))] == sent


def test_large_body_in_small_frames(b):
    queue, raw, body = b.queue(), b.raw(frame_max=8192).confirming(), noise(700_000)
    raw.write(long_message(queue, body, frame_max=8192))
    assert raw.confirms([1]) == [True]
    raw.call(Basic.Get(queue=queue, no_ack=True), Basic.GetOk)
    assert b"".join(raw.content()[1]) == body


def test_large_message_is_requeued_and_dead_lettered_whole(b):
    (queue, dlq), body = b.with_dlq(), noise(1_000_000)
    b.put(queue, body)
    b.get(queue).reject(requeue=True)
    b.get(queue).reject(requeue=False)
    dead = b.get(dlq)
    assert (dead.data, deaths(dead)) == (body, [(queue, "rejected", 1)])


def test_large_message_is_returned_whole_before_its_confirm(b):
    body = noise(1_000_000)
    with pytest.raises(UnroutableError) as caught:
        b.publish("", b.qname(), body, mandatory=True)
    assert caught.value.messages[0].body == body


def test_large_messages_in_a_transaction(b):
    queue, ch = b.queue(), b.channel(0)
    ch.tx_select()
    for size, ending in (600_000, ch.tx_rollback), (700_000, ch.tx_commit):
        ch.basic_publish("", queue, noise(size))
        ending()
    assert [m.data for m in b.drain(queue, 1)] == [noise(700_000)]


def test_large_bodies_of_two_channels_may_interleave(b):
    queue, raw = b.queue(), b.raw()
    raw.call(Channel.Open(), Channel.OpenOk, 2)
    sent = {1: noise(400_000), 2: noise(400_000)[::-1]}
    for channel in sent:
        raw.send(Basic.Publish(exchange="", routing_key=queue), channel)
        raw.write(header(channel, 400_000))
    for at in range(0, 400_000, 50_000):
        for channel, body in sent.items():
            raw.write(frame(BODY, channel, body[at:at + 50_000]))
    assert {m.data for m in b.drain(queue, 2)} == set(sent.values())


def test_half_sent_large_message_is_discarded(b):
    queue, raw = b.queue(), b.raw()
    raw.write(long_message(queue, noise(1_000_000))[:700_000])
    raw.drop()
    b.put(queue, "next")
    b.holds(queue, "next")
