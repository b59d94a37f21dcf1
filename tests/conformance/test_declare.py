"""Declaring and deleting: equivalence, validation, exclusive and auto-delete."""
import pytest
from pika.compat import long
from pika.spec import Queue

from harness import channel_error, eventually, xargs

SIGNIFICANT = [
    ("x-message-ttl", 60000, 70000),
    ("x-expires", 60000, 70000),
    ("x-max-length", 1, 2),
    ("x-max-length-bytes", 1, 2),
    ("x-max-priority", 1, 2),
    ("x-dead-letter-exchange", "a", "b"),
    ("x-overflow", "reject-publish", "drop-head"),
    ("x-single-active-consumer", True, False),
]
INVALID = [
    ("x-message-ttl", -1),
    ("x-message-ttl", "1000"),
    ("x-expires", 0),
    ("x-max-length", -1),
    ("x-max-length", "5"),
    ("x-max-length-bytes", -1),
    ("x-max-priority", 256),
    ("x-max-priority", -1),
    ("x-overflow", "sideways"),
    ("x-dead-letter-exchange", 1),
    ("x-dead-letter-routing-key", "no-dlx"),
    ("x-single-active-consumer", "true"),
    ("x-queue-type", "no-such-type"),
]


def test_redeclare_reports_ready_messages_and_consumers(b):
    queue = b.queue()
    b.put(queue, "a", "b", "c")
    b.consume(queue, prefetch=1).one()
    ok = b.pub.queue_declare(queue, durable=True).method
    assert (ok.queue, ok.message_count, ok.consumer_count) == (queue, 2, 1)


def test_queue_flags_must_match(b):
    queue = b.queue()
    with channel_error(406, "inequivalent arg 'durable'"):
        b.pub.queue_declare(queue, durable=False)
    with channel_error(406, "inequivalent arg 'auto_delete'"):
        b.pub.queue_declare(queue, durable=True, auto_delete=True)
    with channel_error(405):
        b.pub.queue_declare(queue, durable=True, exclusive=True)


def test_known_queue_arguments_must_match(b):
    plain = b.queue()
    for key, value, other in SIGNIFICANT:
        queue = b.qname()
        b.ch.queue_declare(queue, durable=True, arguments={key: value})
        b.pub.queue_declare(queue, durable=True, arguments={key: value})
        for name, arguments in (queue, {key: other}), (queue, {}), (plain, {key: value}):
            with channel_error(406, f"inequivalent arg '{key}'"):
                b.pub.queue_declare(name, durable=True, arguments=arguments)


def test_a_mismatch_of_arguments_names_both_values(b):
    plain, limited = b.queue(), b.queue(max_length=5)
    for queue, arguments, received, current in [
        (limited, xargs(max_length=6), "'6'", "'5'"),
        (limited, {}, "none", "the value '5' of type 'signedint'"),
        (plain, xargs(max_length=long(5)), "the value '5' of type 'long'", "none"),
        (plain, xargs(dead_letter_exchange=""), "the value '' of type 'longstr'", "none"),
        (plain, xargs(single_active_consumer=True), "the value 'true' of type 'bool'", "none"),
    ]:
        with channel_error(406, f": received {received} but current is {current}"):
            b.pub.queue_declare(queue, durable=True, arguments=arguments)


def test_a_hash_exchange_takes_a_header_or_a_property_but_not_both(b):
    with channel_error(406, "mutually exclusive"):
        b.exchange("x-consistent-hash", {"hash-header": "h", "hash-property": "message_id"})


def test_unknown_arguments_and_integer_width_do_not_affect_equivalence(b):
    queue = b.queue(max_length=1, colour="red")
    b.pub.queue_declare(
        queue, durable=True, arguments=xargs(max_length=long(1), colour="blue", size=3)
    )
    b.put(queue, "a", "b")
    b.holds(queue, "b")


def test_absent_queue_type_is_equivalent_to_classic(b):
    implicit, explicit = b.queue(), b.queue(queue_type="classic")
    assert (
        b.pub.queue_declare(
            implicit, durable=True, arguments=xargs(queue_type="classic")
        ).method.queue
        == implicit
    )
    assert b.pub.queue_declare(explicit, durable=True).method.queue == explicit


def test_invalid_queue_arguments_create_nothing(b):
    queue = b.qname()
    for key, value in INVALID:
        with channel_error(406, key):
            b.ch.queue_declare(queue, durable=True, arguments={key: value})
    assert b.probe(queue) == 404


def test_passive_declare_ignores_flags_and_arguments_and_creates_nothing(b):
    queue, exchange, missing = b.queue(max_length=3), b.exchange("topic"), b.qname()
    ok = b.pub.queue_declare(
        queue, passive=True, exclusive=True, auto_delete=True, arguments=xargs(max_length=9)
    )
    assert ok.method.queue == queue
    b.pub.exchange_declare(exchange, "no-such-type", passive=True, internal=True)
    assert [b.probe(missing), b.probe(missing)] == [404, 404]


def test_exchange_redeclare_must_match(b):
    exchange = b.exchange("direct")
    same = dict(exchange_type="direct", durable=True)
    b.pub.exchange_declare(exchange, **same, arguments={"unknown": 1})
    for name, change in {
        "type": dict(exchange_type="topic"),
        "durable": dict(durable=False),
        "auto_delete": dict(auto_delete=True),
        "internal": dict(internal=True),
        "alternate-exchange": dict(arguments={"alternate-exchange": "a"}),
    }.items():
        with channel_error(406, f"inequivalent arg '{name}'"):
            b.pub.exchange_declare(exchange, **{**same, **change})


def test_predeclared_exchanges_exist_and_may_be_redeclared(b):
    for name in "direct", "fanout", "topic", "headers", "match":
        b.ch.exchange_declare("amq." + name, name.replace("match", "headers"), durable=True)
    with channel_error(406, "inequivalent arg 'type'"):
        b.ch.exchange_declare("amq.direct", "fanout", durable=True)


def test_server_named_queues(b):
    names = [b.ch.queue_declare("", exclusive=True).method.queue for _ in range(2)]
    assert names[0] != names[1] and all(name.startswith("amq.gen-") for name in names)
    b.put(names[0], "m")
    b.holds(names[0], "m")


def test_empty_name_means_the_last_queue_declared_on_the_channel(b):
    exchange, _, queue = b.exchange(), b.queue(), b.queue()
    b.ch.queue_bind("", exchange, "")  # the empty key then stands for the queue's name too
    b.publish(exchange, queue, "m")
    assert b.try_get("").body == "m"
    with channel_error(404):
        b.channel().basic_get("")


def test_exclusive_queue_is_locked_to_other_connections_but_takes_their_publishes(b):
    queue, exchange, owner = b.qname(), b.exchange(), b.connect()
    owner.channel().queue_declare(queue, exclusive=True)
    for attempt in (
        lambda: b.ch.queue_declare(queue, exclusive=True),
        lambda: b.stat(queue),
        lambda: b.ch.basic_get(queue),
        lambda: b.consume(queue),
        lambda: b.ch.queue_purge(queue),
        lambda: b.ch.queue_bind(queue, exchange),
        lambda: b.ch.queue_delete(queue),
    ):
        with channel_error(405):
            attempt()
    b.put(queue, "m")
    assert b.get(queue, owner.channel()).body == "m"


def test_exclusive_queue_outlives_its_channel_but_not_its_connection(b):
    queue, owner = b.qname(), b.connect()
    ch = owner.channel()
    ch.queue_declare(queue, durable=True, exclusive=True)
    ch.close()
    assert b.probe(queue) == 405
    owner.close()
    eventually(lambda: b.probe(queue), 404)


def test_exclusive_queue_goes_when_the_socket_drops(b):
    queue, raw = b.qname(), b.raw()
    raw.call(Queue.Declare(queue=queue, exclusive=True), Queue.DeclareOk)
    raw.drop()
    eventually(lambda: b.probe(queue), 404)


def test_auto_delete_queue_goes_with_its_last_consumer(b):
    queue, declarer = b.qname(), b.connect()
    declarer.channel().queue_declare(queue, durable=True, auto_delete=True)
    declarer.close()
    first, second = b.consume(queue), b.consume(queue)
    first.cancel()
    assert b.stat(queue) == (0, 1)
    second.ch.close()
    eventually(lambda: b.probe(queue), 404)


def test_auto_delete_exchange_goes_with_its_last_binding(b):
    exchange = b.exchange(auto_delete=True)
    first, second = b.bound(exchange, "a"), b.bound(exchange, "b")
    b.ch.queue_unbind(first, exchange, "a")
    assert b.probe(exchange=exchange) == 200
    b.ch.queue_delete(second)
    eventually(lambda: b.probe(exchange=exchange), 404)


def test_deleting_or_unbinding_what_does_not_exist_succeeds(b):
    assert b.ch.queue_delete(b.qname()).method.message_count == 0
    b.ch.exchange_delete(b.xname())
    b.ch.queue_unbind(b.queue(), b.exchange(), "never-bound")
    b.ch.queue_unbind(b.qname(), b.xname(), "k")
    b.ch.exchange_unbind(b.xname(), b.xname(), "k")


def test_conditional_deletes(b):
    exchange = b.exchange()
    queue = b.bound(exchange)
    with channel_error(406, "in use"):
        b.ch.exchange_delete(exchange, if_unused=True)
    consumer = b.consume(queue)
    with channel_error(406, "in use"):
        b.ch.queue_delete(queue, if_unused=True)
    consumer.cancel()
    b.put(queue, "a", "b")
    with channel_error(406, "not empty"):
        b.ch.queue_delete(queue, if_empty=True)
    assert b.ch.queue_delete(queue, if_unused=True).method.message_count == 2
    b.ch.exchange_delete(exchange, if_unused=True)
    assert (b.probe(queue), b.probe(exchange=exchange)) == (404, 404)


def test_purge_reports_its_count(b):
    queue = b.queue()
    b.put(queue, "a", "b", "c")
    assert [b.ch.queue_purge(queue).method.message_count for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("deleted", ["queue", "exchange"])
def test_bindings_do_not_survive_either_end(b, deleted):
    exchange = b.exchange()
    queue = b.bound(exchange, "k")
    b.ch.queue_delete(queue) if deleted == "queue" else b.ch.exchange_delete(exchange)
    b.queue(queue)
    b.ch.exchange_declare(exchange, durable=True)
    b.publish(exchange, "k", "m")
    b.holds(queue)
