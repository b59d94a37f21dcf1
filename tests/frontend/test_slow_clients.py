"""Clients that do not read cost little, hold nobody up, and lose nothing."""
import random
import socket

import pytest
from pika.spec import Basic, Channel, Queue

from harness import eventually
from rawamqp import long_message, message, method

MIB = 2**20


def fill(b, queue, count, size):
    raw = b.raw().confirming()
    bodies = [random.Random(number).randbytes(size) for number in range(count)]
    for body in bodies:
        raw.write(long_message(queue, body))
    assert all(raw.confirms(range(1, count + 1)))
    return bodies


def receive(raw):
    tag = raw.expect(Basic.Deliver).delivery_tag
    return tag, b"".join(raw.content()[1])


def test_deliveries_to_clients_that_do_not_read_stay_on_disk(limited):
    b = limited("--cache-size", "1MiB")
    exchange, body = b.exchange("fanout"), random.randbytes(100_000)
    queues = [b.bound(exchange) for _ in range(8)]
    b.publish(exchange, "", *[body] * 250)
    before, readers = b.node.resident_bytes(), [b.raw() for _ in queues]
    for raw, queue in zip(readers, queues):
        raw.call(Basic.Qos(prefetch_count=250), Basic.QosOk)
        raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    for queue in queues:
        b.wait_depth(queue, 0)
    assert [receive(readers[0]) for _ in range(250)] == [(tag, body) for tag in range(1, 251)]
    assert b.node.resident_bytes() - before < 64 * MIB  # of 200 MB delivered


@pytest.mark.parametrize("count, size", [(3000, 300), (6, 3 * MIB)])
def test_cold_messages_arrive_whole_and_in_order(limited, count, size):
    b = limited("--cache-size", "4KiB")
    queue, raw = b.queue(), b.raw()
    bodies = fill(b, queue, count, size)
    raw.call(Basic.Consume(queue=queue, no_ack=True), Basic.ConsumeOk)
    assert [receive(raw)[1] for _ in bodies] == bodies
    raw.call(Channel.Close(200, "", 0, 0), Channel.CloseOk)
    assert b.stat(queue) == (0, 0)


def test_no_ack_messages_that_were_never_sent_go_back(b):
    queue, raw = b.queue(), b.raw()
    fill(b, queue, 300, 100_000)
    raw.call(Basic.Consume(queue=queue, no_ack=True), Basic.ConsumeOk)
    raw.send(Channel.Close(200, "", 0, 0))
    received = 0
    while isinstance(raw.expect(Basic.Deliver, Channel.CloseOk), Basic.Deliver):
        raw.content()
        received += 1
    assert received < 300 and b.stat(queue)[0] == 300 - received


def test_tag_that_is_still_waiting_to_be_sent_cannot_be_acked(b):
    queue, raw = b.queue(), b.raw()
    fill(b, queue, 300, 100_000)
    raw.call(Basic.Qos(prefetch_count=300), Basic.QosOk)
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    b.wait_depth(queue, 0)
    raw.send(Basic.Ack(300, multiple=True))
    b.wait_depth(queue, 300)


def test_client_may_publish_without_reading_its_own_deliveries(b):
    queue, raw, count = b.queue(), b.raw().confirming(), 600
    raw.call(Basic.Qos(prefetch_count=count), Basic.QosOk)
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    for _ in range(count):
        raw.write(message(queue, bytes(50_000)))
    delivered = confirmed = 0
    while min(delivered, confirmed) < count:
        got = raw.expect(Basic.Deliver, Basic.Ack)
        if isinstance(got, Basic.Deliver):
            assert (got.delivery_tag, len(raw.content()[1][0])) == (delivered + 1, 50_000)
            delivered += 1
        else:
            assert (
                got.delivery_tag == confirmed + 1 or got.multiple and got.delivery_tag > confirmed
            )
            confirmed = got.delivery_tag


def test_client_that_lets_replies_pile_up_is_no_longer_read(b):
    raw, bystander = b.raw(), b.raw()
    raw.sock.settimeout(1.5)
    requests = method(1, Queue.Declare(queue=b.queue(b.qname("n" * 200)), passive=True)) * 1000
    with pytest.raises(socket.timeout):
        for _ in range(200 * MIB // len(requests)):
            raw.write(requests)
    bystander.call(Basic.Qos(), Basic.QosOk)
    raw.sock.settimeout(8)
    raw.expect(Queue.DeclareOk)


def test_stalled_consumer_does_not_stop_its_queue(b):
    queue, stalled = b.queue(), b.raw()
    stalled.call(Basic.Consume(queue=queue, no_ack=True), Basic.ConsumeOk)
    fill(b, queue, 400, 100_000)
    eventually(lambda: b.stat(queue)[0] > 0, True)
    assert len(b.get(queue).data) == 100_000


def test_client_that_recovers_without_reading_is_no_longer_read(b):
    """Each recover has the same messages delivered again, behind those not yet sent."""
    queue, witness, raw = b.queue(), b.queue(), b.raw()
    fill(b, queue, 2000, 5000)
    raw.call(Basic.Qos(prefetch_count=2000), Basic.QosOk)
    raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk)
    for _ in range(100):
        raw.send(Basic.RecoverAsync(requeue=True))
        raw.write(message(witness))
        b.stat(witness)
    assert 0 < b.stat(witness)[0] < 60
