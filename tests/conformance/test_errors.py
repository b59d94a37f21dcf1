"""Which mistakes close the channel, which close the connection, and with what code."""
import pytest
from pika.spec import Basic, Channel, Connection, Exchange, Queue

from harness import channel_error
from rawamqp import message, method

FATAL = {
    "channel-not-open": (method(7, Basic.Qos()), 504),
    "channel-opened-twice": (method(1, Channel.Open()), 504),
    "immediate": (message("k", immediate=True), 540),
    "prefetch-size": (method(1, Basic.Qos(prefetch_size=1)), 540),
    "recover-without-requeue": (method(1, Basic.Recover(requeue=False)), 540),
    "flow-off": (method(1, Channel.Flow(False)), 540),
    "method-only-a-server-sends": (method(1, Basic.QosOk()), 503),
}


@pytest.mark.parametrize("case", FATAL)
def test_connection_errors(b, case):
    raw, (data, code) = b.raw(), FATAL[case]
    raw.write(data)
    raw.connection_error(code)
    raw.send(Connection.CloseOk(), 0)
    assert raw.frame() is None


def test_channel_error_names_the_method_and_spares_other_channels(b):
    raw, missing = b.raw(), b.qname()
    raw.call(Channel.Open(), Channel.OpenOk, 2)
    raw.send(Queue.Declare(queue=missing, passive=True))
    close = raw.channel_error(404, f"no queue '{missing}' in vhost '{raw.params.virtual_host}'")
    assert (raw.last_channel, close.class_id, close.method_id) == (1, 50, 10)
    raw.call(Basic.Qos(), Basic.QosOk, 2)


def test_closing_channel_ignores_methods_and_its_number_is_reusable(b):
    raw, queue = b.raw(), b.queue()
    raw.send(Basic.Ack(99))
    raw.channel_error(406, "unknown delivery tag 99")
    raw.write(message(queue) + method(1, Queue.Delete(queue=queue)))
    raw.send(Channel.CloseOk())
    raw.call(Channel.Open(), Channel.OpenOk)
    assert raw.call(Queue.Declare(queue=queue, passive=True), Queue.DeclareOk).message_count == 0


def test_crossing_channel_closes_are_both_answered(b):
    raw = b.raw()
    raw.send(Basic.Ack(99))
    raw.channel_error(406)
    raw.call(Channel.Close(200, "", 0, 0), Channel.CloseOk)
    raw.send(Channel.CloseOk())
    raw.call(Channel.Open(), Channel.OpenOk)


def test_missing_queue_or_exchange_is_404(b):
    queue, exchange, gone = b.queue(), b.exchange(), b.prefix + ".missing"
    for attempt in (
        lambda: b.ch.basic_get(gone),
        lambda: b.consume(gone),
        lambda: b.ch.queue_purge(gone),
        lambda: b.ch.queue_bind(gone, exchange),
        lambda: b.ch.queue_bind(queue, gone),
        lambda: b.ch.exchange_bind(gone, exchange),
        lambda: b.ch.exchange_bind(exchange, gone),
        lambda: b.ch.exchange_declare(gone, passive=True),
        lambda: b.publish(gone, "k", "m"),
    ):
        with channel_error(404, gone):
            attempt()


def test_reserved_names_and_the_default_exchange_are_403(b):
    queue, exchange = b.queue(), b.exchange()
    for attempt in (
        lambda: b.ch.queue_declare("amq." + b.prefix, durable=True),
        lambda: b.ch.exchange_declare("amq." + b.prefix),
        lambda: b.ch.exchange_declare(""),
        lambda: b.ch.exchange_delete("amq." + b.prefix),
        lambda: b.ch.exchange_delete(""),
        lambda: b.ch.queue_bind(queue, "", "k"),
        lambda: b.ch.queue_unbind(queue, "", queue),
        lambda: b.ch.exchange_bind(exchange, ""),
        lambda: b.ch.exchange_bind("", exchange),
    ):
        with channel_error(403):
            attempt()


def test_unknown_exchange_type_closes_only_the_channel(b):
    raw = b.raw()
    raw.send(Exchange.Declare(exchange=b.xname(), type="no-such-type"))
    raw.channel_error(406, "no-such-type")


def test_reusing_a_consumer_tag_closes_the_connection(b):
    raw, consume = b.raw(), Basic.Consume(queue=b.queue(), consumer_tag="c")
    raw.call(consume, Basic.ConsumeOk)
    raw.send(consume)
    raw.connection_error(530)


def test_reply_text_is_cut_to_fit_a_short_string(b):
    with channel_error(404, "no queue '" + b.prefix):
        b.ch.basic_get(b.prefix.ljust(255, "n"))


def test_user_id_must_be_the_logged_in_user(b):
    queue, user = b.queue(), b.raw(ready=False).params.credentials.username
    b.put(queue, "own", user_id=user)
    with channel_error(406, "user_id"):
        b.put(queue, "other", user_id=user + "-not")
    assert [(m.body, m.props.user_id) for m in b.drain(queue)] == [("own", user)]
