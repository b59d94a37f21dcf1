"""Handshake, tuning, heartbeats and closing."""
import select
import time

from pika.spec import Basic, Channel, Connection, Queue

from rawamqp import HEARTBEAT, PROTOCOL, frame, message, method, sized, table


def test_start_names_version_mechanisms_and_capabilities(b):
    start = b.raw(ready=False).greet()
    assert (start.version_major, start.version_minor, start.locales) == (0, 9, b"en_US")
    assert {b"PLAIN", b"AMQPLAIN"} <= set(start.mechanisms.split())
    assert {"product", "version", "platform", "copyright", "information"} <= set(
        start.server_properties
    )
    offered = {name for name, on in start.server_properties["capabilities"].items() if on is True}
    assert offered >= {
        "publisher_confirms",
        "exchange_exchange_bindings",
        "basic.nack",
        "consumer_cancel_notify",
        "connection.blocked",
        "consumer_priorities",
        "authentication_failure_close",
        "per_consumer_qos",
        "direct_reply_to",
    }


def test_default_tuning_offer(b):
    offer = b.raw(ready=False).tune()
    assert (offer.channel_max, offer.frame_max, offer.heartbeat) == (2047, 131072, 60)


def test_amqplain_login(b):
    raw = b.raw(ready=False)
    raw.greet()
    user = raw.params.credentials
    fields = {
        "LOGIN": b"S" + sized(user.username.encode()),
        "PASSWORD": b"S" + sized(user.password.encode()),
    }
    raw.call(Connection.StartOk({}, "AMQPLAIN", table(fields)[4:], "en_US"), Connection.Tune, 0)


def test_wrong_password_gets_403_if_the_client_can_take_it(b):
    raw = b.raw(ready=False)
    raw.login(password=b.prefix)
    raw.connection_error(403, "mechanism PLAIN. For details see the broker logfile.")


def test_other_handshake_failures_end_the_connection(b):
    """One test, because RabbitMQ waits three seconds before each of these closes."""
    tunings = [dict(frame_max=512), dict(frame_max=1 << 20), dict(channel_max=4000)]
    incapable, *mistuned = [b.raw(ready=False) for _ in range(4)]
    incapable.login(password=b.prefix, capabilities={})
    for raw, tuning in zip(mistuned, tunings):
        raw.tune(**tuning)
    assert incapable.frame() is None
    for raw in mistuned:
        raw.ended(530)


def test_unknown_virtual_host(b):
    raw = b.raw(ready=False)
    raw.tune()
    raw.send(Connection.Open(b.prefix), 0)
    close = raw.connection_error(530)
    assert (close.class_id, close.method_id) == (10, 40)


def test_bad_protocol_header_is_answered_with_a_good_one(b):
    version, http = b.raw(ready=False), b.raw(ready=False)
    version.write(b"AMQP\x00\x00\x09\x07")
    assert version.read(9) == PROTOCOL
    http.write(b"GET / HT")
    assert http.read(9) in (PROTOCOL, b"AMQP\x03\x01\x00\x00")  # RabbitMQ offers AMQP 1.0 here


def test_channel_max_is_enforced(b):
    raw = b.raw(channel_max=3)
    for channel in 2, 3:
        raw.call(Channel.Open(), Channel.OpenOk, channel)
    raw.send(Channel.Open(), 4)
    raw.connection_error(530)


def test_channel_max_limits_how_many_are_open_and_not_their_numbers(b):
    queue, raw = b.queue(), b.raw(channel_max=2)
    for channel in 65535, 300:
        raw.call(Channel.Open(), Channel.OpenOk, channel)
        raw.call(Basic.Get(queue=queue), Basic.GetEmpty, channel)
        assert raw.last_channel == channel
        raw.call(Channel.Close(200, "", 0, 0), Channel.CloseOk, channel)
    raw.call(Channel.Open(), Channel.OpenOk, 5000)
    raw.send(Channel.Open(), 2)
    raw.connection_error(530, "channels opened (2) has reached the negotiated channel_max (2)")


def test_flow_is_answered_after_the_methods_before_it(b):
    raw = b.raw()
    raw.write(method(1, Queue.Declare(queue="", exclusive=True)) + method(1, Channel.Flow(True)))
    raw.expect(Queue.DeclareOk)
    assert raw.expect(Channel.FlowOk).active


def test_deliveries_are_split_to_the_negotiated_frame_max(b):
    queue, body = b.queue(), bytes(range(256)) * 100
    b.put(queue, body)
    raw = b.raw(-1, frame_max=8192)
    raw.call(Basic.Get(queue=queue, no_ack=True), Basic.GetOk)
    parts = raw.content()[1]
    assert b"".join(parts) == body and max(map(len, parts)) <= 8192 - 8


def test_heartbeats_keep_a_connection_and_silence_ends_one(b):
    start = time.monotonic()
    alive, silent, disabled = b.raw(heartbeat=1), b.raw(heartbeat=1), b.raw(heartbeat=0)
    heard = []
    while None not in heard:
        assert time.monotonic() - start < 6, "a silent client was never dropped"
        alive.write(frame(HEARTBEAT, 0, b""))
        if select.select([silent.sock], [], [], 0.2)[0]:
            heard.append(silent.frame())
    assert time.monotonic() - start > 1
    assert set(heard[:-1]) == {(HEARTBEAT, 0, b"")}  # and no connection.close
    assert select.select([disabled.sock], [], [], 0)[0] == []
    for raw in alive, disabled:
        raw.call(Channel.Open(), Channel.OpenOk, 2)


def test_close_right_after_publishing_loses_nothing(b):
    queue, raw = b.queue(), b.raw()
    raw.write(b"".join(message(queue, b"%d" % i) for i in range(50)))
    raw.call(Channel.Close(200, "", 0, 0), Channel.CloseOk)
    raw.call(Connection.Close(200, "", 0, 0), Connection.CloseOk, 0)
    b.holds(queue, *map(str, range(50)))


def test_nowait_methods_get_no_reply(b):
    queue, raw = b.qname(), b.raw()
    raw.send(Queue.Declare(queue=queue, durable=True, nowait=True))
    raw.send(Queue.Bind(queue=queue, exchange="amq.direct", routing_key=queue, nowait=True))
    raw.send(Queue.Purge(queue=queue, nowait=True))
    raw.send(Basic.Consume(queue=queue, consumer_tag="c", nowait=True))
    raw.send(Basic.Cancel("c", nowait=True))
    raw.write(message(queue, b"m", "amq.direct"))
    assert raw.call(Basic.Get(queue=queue), Basic.GetOk).exchange == "amq.direct"
