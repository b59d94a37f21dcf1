"""Content framing, field tables and malformed frames."""
import struct

import pytest
from pika import BasicProperties
from pika.spec import Basic, Channel

from rawamqp import (
    BODY,
    HEARTBEAT,
    METHOD,
    frame,
    header,
    headers_only,
    message,
    method,
    sized,
    table,
)

PUBLISH = method(1, Basic.Publish(exchange="", routing_key="nowhere"))
QOS = method(1, Basic.Qos())

MALFORMED = {
    "bad-frame-end": (QOS[:-1] + b"\x00", 501),
    "unknown-frame-type": (frame(9, 1, b"x"), 501),
    "oversize-frame": (PUBLISH + header(1, 9000) + frame(BODY, 1, b"x" * 9000), 501),
    "truncated-method": (frame(METHOD, 1, struct.pack(">HHB", 60, 10, 0)), 501),
    "heartbeat-on-a-channel": (frame(HEARTBEAT, 1, b""), 505),
    "body-without-header": (PUBLISH + frame(BODY, 1, b"x"), 505),
    "header-without-method": (header(1, 1), 505),
    "method-inside-content": (PUBLISH + header(1, 5) + QOS, 505),
    "header-of-another-class": (PUBLISH + header(1, 1, class_id=50), 505),
}

FIELDS = {  # in name order
    "array": b"A" + sized(b"I\x00\x00\x00\x01" + b"S" + sized(b"two") + b"V" + b"A" + sized(b"")),
    "bool": b"t\x01",
    "bytes": b"x" + sized(b"\x00\xff\xce"),
    "decimal": b"D\x02" + struct.pack(">I", 314),
    "double": b"d" + struct.pack(">d", -2.5e300),
    "float": b"f" + struct.pack(">f", 1.5),
    "i16": b"s" + struct.pack(">h", -300),
    "i32": b"I" + struct.pack(">i", -70000),
    "i64": b"l" + struct.pack(">q", -(2**40)),
    "i8": b"b" + struct.pack(">b", -5),
    "string": b"S" + sized(b"not utf-8 \xff\x00"),
    "table": b"F" + table({"z": b"t\x00", "a": b"F" + table({})}),
    "time": b"T" + struct.pack(">Q", 1700000000),
    "u16": b"u" + struct.pack(">H", 65535),
    "u32": b"i" + struct.pack(">I", 2**32 - 1),
    "u8": b"B\xff",
    "void": b"V",
}


@pytest.mark.parametrize("case", MALFORMED)
def test_malformed_input_closes_only_that_connection(b, case):
    bystander, raw = b.raw(), b.raw(frame_max=8192)
    data, code = MALFORMED[case]
    raw.write(data)
    raw.connection_error(code)
    bystander.call(Basic.Qos(), Basic.QosOk)


def test_unknown_method_ends_the_connection(b):
    bystander, raw = b.raw(), b.raw()
    raw.write(frame(METHOD, 1, struct.pack(">HH", 60, 999)))
    raw.ended(501, 503, 540)
    bystander.call(Basic.Qos(), Basic.QosOk)


def test_every_field_type_round_trips_byte_for_byte(b):
    queue, sender, reader = b.queue(), b.raw().confirming(), b.raw(-1)
    sender.write(message(queue, props=headers_only(FIELDS)))
    assert sender.confirms([1]) == [True]
    reader.call(Basic.Get(queue=queue), Basic.GetOk)
    assert reader.content() == (headers_only(FIELDS), [b"m"])


def test_properties_round_trip_and_absent_ones_stay_absent(b):
    queue = b.queue()
    full = dict(
        content_type="a/b",
        content_encoding="gzip",
        headers={"k": "v"},
        delivery_mode=2,
        priority=7,
        correlation_id="c" * 255,
        reply_to="r",
        expiration="600000",
        message_id="消息",
        timestamp=1700000000,
        type="t",
        app_id="app",
        cluster_id="cl",
    )
    cases = [full, {}, dict(delivery_mode=1), dict(headers={}, content_type="")]
    for props in cases:
        b.put(queue, "m", **props)
    assert [vars(m.props) for m in b.drain(queue)] == [
        vars(BasicProperties(**props)) for props in cases
    ]


def test_empty_body_has_no_body_frame(b):
    queue, raw = b.queue(), b.raw(-1)
    b.put(queue, b"")
    raw.call(Basic.Get(queue=queue), Basic.GetOk)
    assert raw.content() == (b"\x00\x00", [])
    raw.call(Basic.Get(queue=queue), Basic.GetEmpty)


def test_bodies_around_frame_boundaries(b):
    queue = b.queue()
    sent = [
        (bytes(range(251)) * 4200)[:size] for size in (131063, 131064, 131065, 2 * 131064, 1 << 20)
    ]
    b.put(queue, *sent)
    assert [m.data for m in b.drain(queue)] == sent


def test_content_of_two_channels_may_interleave_and_arrive_bytewise(b):
    queue, raw = b.queue(), b.raw()
    raw.call(Channel.Open(), Channel.OpenOk, 2)
    publish = Basic.Publish(exchange="", routing_key=queue)
    for octet in b"".join(
        [
            method(1, publish),
            method(2, publish),
            header(2, 4),
            header(1, 3),
            frame(BODY, 1, b"o"),
            frame(BODY, 2, b"tw"),
            frame(HEARTBEAT, 0, b""),
            frame(BODY, 1, b"ne"),
            frame(BODY, 2, b"o!"),
        ]
    ):
        raw.write(bytes([octet]))
    assert sorted(m.body for m in b.drain(queue, 2)) == ["one", "two!"]


def test_half_sent_message_is_discarded_with_its_connection(b):
    queue, raw = b.queue(), b.raw().confirming()
    raw.write(message(queue, b"whole") + message(queue, b"partial")[:-4])
    assert raw.confirms([1]) == [True]
    raw.drop()
    b.put(queue, "next")
    b.holds(queue, "whole", "next")
