"""AMQP 0-9-1 frames on a bare socket. pika supplies only the method codecs."""
import socket
import struct

import pika
from pika.spec import Basic, Channel, Confirm, Connection, methods

DEADLINE = 8
PROTOCOL = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
NO_PROPS = b"\x00\x00"
CAPABILITIES = {"authentication_failure_close": True, "consumer_cancel_notify": True}
REPLY = {
    320: "CONNECTION_FORCED",
    506: "RESOURCE_ERROR",
    541: "INTERNAL_ERROR",
    403: "ACCESS_REFUSED",
    404: "NOT_FOUND",
    405: "RESOURCE_LOCKED",
    406: "PRECONDITION_FAILED",
    501: "FRAME_ERROR",
    502: "SYNTAX_ERROR",
    503: "COMMAND_INVALID",
    504: "CHANNEL_ERROR",
    505: "UNEXPECTED_FRAME",
    530: "NOT_ALLOWED",
    540: "NOT_IMPLEMENTED",
}


def check_reply(close, code, fragment=""):
    assert (close.reply_code, close.reply_text.split(" - ")[0]) == (
        code,
        REPLY[code],
    ), close.reply_text
    assert fragment in close.reply_text


def frame(kind, channel, payload, end=0xCE):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + bytes([end])


def method(channel, value):
    return frame(METHOD, channel, struct.pack(">I", value.INDEX) + b"".join(value.encode()))


def header(channel, size, props=NO_PROPS, class_id=60):
    return frame(HEADER, channel, struct.pack(">HHQ", class_id, 0, size) + props)


def message(key, body=b"m", exchange="", props=NO_PROPS, channel=1, **flags):
    """The frames of one basic.publish."""
    start = method(channel, Basic.Publish(exchange=exchange, routing_key=key, **flags))
    return start + header(channel, len(body), props) + (frame(BODY, channel, body) if body else b"")


def long_message(key, body, channel=1, frame_max=131072):
    """The frames of one basic.publish whose body may need several."""
    step = frame_max - 8
    parts = [frame(BODY, channel, body[at:at + step]) for at in range(0, len(body), step)]
    start = method(channel, Basic.Publish(exchange="", routing_key=key))
    return b"".join([start, header(channel, len(body)), *parts])


def sized(data):
    return struct.pack(">I", len(data)) + data


def table(fields):
    """`fields` maps each name to its type octet followed by its encoded value."""
    return sized(
        b"".join(bytes([len(name)]) + name.encode() + value for name, value in fields.items())
    )


def headers_only(fields):
    return b"\x20\x00" + table(fields)


class Raw:
    def __init__(self, url):
        self.params = pika.URLParameters(url)
        self.sock = socket.create_connection((self.params.host, self.params.port), DEADLINE)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.write = self.sock.sendall
        self.drop = self.sock.close

    def read(self, count):
        """`count` bytes, or fewer if the broker closes the socket."""
        data = b""
        try:
            while len(data) < count and (more := self.sock.recv(count - len(data))):
                data += more
        except ConnectionResetError:
            pass
        return data

    def frame(self):
        """(type, channel, payload), or None once the broker has closed the socket."""
        if not (head := self.read(7)):
            return None
        kind, channel, size = struct.unpack(">BHI", head)
        rest = self.read(size + 1)
        assert rest[size:] == b"\xce"
        return kind, channel, rest[:size]

    def payload(self, kind):
        while (got := self.frame()) and got[0] == HEARTBEAT:
            pass
        assert got, "the broker closed the socket"
        assert got[0] == kind, got
        self.last_channel = got[1]
        return got[2]

    def expect(self, *classes):
        payload = self.payload(METHOD)
        value = methods[struct.unpack_from(">I", payload)[0]]()
        value.decode(payload, 4)
        assert isinstance(value, classes), value
        return value

    def content(self):
        """(encoded properties, payloads of the body frames)."""
        head, parts = self.payload(HEADER), []
        missing = struct.unpack_from(">Q", head, 4)[0]
        while missing > 0:
            parts.append(self.payload(BODY))
            missing -= len(parts[-1])
        return head[12:], parts

    def send(self, value, channel=1):
        self.write(method(channel, value))

    def call(self, value, reply, channel=1):
        self.send(value, channel)
        return self.expect(reply)

    def greet(self):
        self.write(PROTOCOL)
        return self.expect(Connection.Start)

    def login(self, password=None, capabilities=CAPABILITIES, product="test"):
        self.greet()
        user = self.params.credentials
        response = f"\0{user.username}\0{password or user.password}"
        self.send(
            Connection.StartOk(
                {"capabilities": capabilities, "product": product}, "PLAIN", response, "en_US"
            ),
            0,
        )

    def tune(self, channel_max=2047, frame_max=131072, heartbeat=0, **login):
        self.login(**login)
        offer = self.expect(Connection.Tune)
        self.send(Connection.TuneOk(channel_max, frame_max, heartbeat), 0)
        return offer

    def handshake(self, **tuning):
        self.tune(**tuning)
        self.call(Connection.Open(self.params.virtual_host), Connection.OpenOk, 0)
        self.call(Channel.Open(), Channel.OpenOk)
        return self

    def confirming(self):
        self.call(Confirm.Select(), Confirm.SelectOk)
        return self

    def confirms(self, tags):
        """Read until every tag is settled, each exactly once; True means acked."""
        pending, outcome = set(tags), {}
        while pending:
            got = self.expect(Basic.Ack, Basic.Nack)
            assert got.delivery_tag in pending
            for tag in [
                t for t in pending if t == got.delivery_tag or got.multiple and t < got.delivery_tag
            ]:
                pending.remove(tag)
                outcome[tag] = isinstance(got, Basic.Ack)
        return [outcome[tag] for tag in tags]

    def connection_error(self, code, fragment=""):
        close = self.expect(Connection.Close)
        assert self.last_channel == 0
        check_reply(close, code, fragment)
        return close

    def ended(self, *codes):
        """RabbitMQ just closes the socket; a connection.close with one of `codes` passes too."""
        if got := self.frame():
            assert (
                got[:2] == (METHOD, 0)
                and struct.unpack_from(">I", got[2])[0] == Connection.Close.INDEX
            ), got
            assert struct.unpack_from(">H", got[2], 4)[0] in codes

    def channel_error(self, code, fragment=""):
        close = self.expect(Channel.Close)
        check_reply(close, code, fragment)
        return close
