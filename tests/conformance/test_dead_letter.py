"""Dead-lettering and the headers it writes."""
import datetime

from pika.spec import Basic

from harness import bodies, deaths
from rawamqp import sized


def history(message):
    """All headers, with each x-death time checked and then left out."""
    for death in message.headers["x-death"]:
        assert abs(death.pop("time") - datetime.datetime.utcnow()) < datetime.timedelta(seconds=60)
    return message.headers


def first_and_last(first, last=None):
    return {
        f"x-{which}-death-{field}": value
        for which, values in (("first", first), ("last", last or first))
        for field, value in zip(("queue", "reason", "exchange"), values)
    }


def test_rejected_message_keeps_its_key_and_properties_and_gains_exact_headers(b):
    exchange, dlx = b.exchange(), b.exchange()
    queue, dlq = b.bound(exchange, "k", dead_letter_exchange=dlx), b.bound(dlx, "k")
    b.publish(exchange, "k", "m", headers={"own": 1}, message_id="id", delivery_mode=2, priority=3)
    b.get(queue).reject(requeue=False)
    got = b.get(dlq)
    assert (got.body, got.route, got.redelivered) == ("m", (dlx, "k"), False)
    assert (got.props.message_id, got.props.delivery_mode, got.props.priority) == ("id", 2, 3)
    assert history(got) == {
        "own": 1,
        **first_and_last((queue, "rejected", exchange)),
        "x-death": [
            {
                "count": 1,
                "reason": "rejected",
                "queue": queue,
                "exchange": exchange,
                "routing-keys": ["k"],
            }
        ],
    }


def test_x_death_field_types(b):
    (queue, dlq), raw = b.with_dlq(max_length=0), b.raw(-1)
    b.put(queue, "m")
    b.wait_depth(dlq, 1)
    raw.call(Basic.Get(queue=dlq), Basic.GetOk)
    props = raw.content()[0]
    for field in (
        b"\x07x-deathA",
        b"\x05countl" + bytes(7) + b"\x01",
        b"\x04timeT",
        b"\x06reasonS" + sized(b"maxlen"),
        b"\x0crouting-keysA" + sized(b"S" + sized(queue.encode())),
    ):
        assert field in props


def test_expiration_moves_to_original_expiration(b):
    queue, dlq = b.with_dlq()
    b.put(queue, "m", expiration="20")
    got = b.get(dlq)
    assert (got.route, got.props.expiration) == (("", dlq), None)
    assert history(got) == {
        **first_and_last((queue, "expired", "")),
        "x-death": [
            {
                "count": 1,
                "reason": "expired",
                "queue": queue,
                "exchange": "",
                "routing-keys": [queue],
                "original-expiration": "20",
            }
        ],
    }


def test_queue_ttl_leaves_no_original_expiration(b):
    queue, dlq = b.with_dlq(message_ttl=10)
    b.put(queue, "m")
    assert history(b.get(dlq))["x-death"] == [
        {"count": 1, "reason": "expired", "queue": queue, "exchange": "", "routing-keys": [queue]}
    ]


def test_second_death_goes_first_in_x_death(b):
    dlx = b.exchange("fanout")
    middle, dlq = b.with_dlq(message_ttl=10)
    b.ch.queue_bind(middle, dlx)
    queue = b.queue(dead_letter_exchange=dlx, dead_letter_routing_key="renamed")
    b.put(queue, "m")
    b.get(queue).nack(requeue=False)
    assert history(b.get(dlq)) == {
        **first_and_last((queue, "rejected", ""), (middle, "expired", dlx)),
        "x-death": [
            {
                "count": 1,
                "reason": "expired",
                "queue": middle,
                "exchange": dlx,
                "routing-keys": ["renamed"],
            },
            {
                "count": 1,
                "reason": "rejected",
                "queue": queue,
                "exchange": "",
                "routing-keys": [queue],
            },
        ],
    }


def test_cycle_with_a_rejection_repeats_and_counts(b):
    queue = b.qname()
    b.queue(queue, dead_letter_exchange="")
    b.put(queue, "m")
    for _ in range(3):
        b.get(queue).reject(requeue=False)
    assert deaths(b.get(queue)) == [(queue, "rejected", 3)]


def test_cycle_without_a_rejection_is_cut(b):
    dlx = b.exchange("fanout")
    looping, witness = b.bound(dlx, dead_letter_exchange=dlx, message_ttl=10), b.bound(dlx)
    b.put(looping, "m")
    consumer = b.consume(witness)
    assert deaths(consumer.one()) == [(looping, "expired", 1)]
    consumer.quiet(0.2)
    b.holds(looping)


def test_dead_letter_exchange_is_looked_up_at_death(b):
    dlx = b.xname()
    queue = b.queue(dead_letter_exchange=dlx)
    b.put(queue, "lost", "kept")
    b.get(queue).reject(requeue=False)
    kept = b.get(queue)
    b.ch.exchange_declare(dlx, "fanout")
    dlq = b.bound(dlx)
    kept.reject(requeue=False)
    b.holds(dlq, "kept")


def test_nack_multiple_dead_letters_in_order(b):
    queue, dlq = b.with_dlq()
    b.put(queue, *"abcd")
    b.consume(queue).take(4)[-1].nack(multiple=True, requeue=False)
    assert bodies(b.drain(dlq, 4)) == list("abcd")


def test_ack_purge_and_delete_do_not_dead_letter(b):
    queue, dlq = b.with_dlq()
    b.put(queue, "acked", "purged")
    b.get(queue).ack()
    b.ch.queue_purge(queue)
    b.put(queue, "deleted")
    b.ch.queue_delete(queue)
    b.consume(dlq).quiet()


def test_history_starts_anew_when_a_client_publishes_it(b):
    """Otherwise a retry that copies its headers would be dropped as a cycle."""
    second, work = b.with_dlq(message_ttl=0)
    first = b.queue(message_ttl=0, dead_letter_exchange="", dead_letter_routing_key=second)
    consumer, headers = b.consume(work), {"x-first-death-queue": "elsewhere"}
    for _ in range(2):
        b.put(first, "m", headers=headers)
        got = consumer.one()
        assert deaths(got) == [(second, "expired", 1), (first, "expired", 1)]
        assert got.headers["x-first-death-queue"] == first
        headers = got.headers


def test_new_routing_key_leaves_cc_in_place_but_without_effect(b):
    exchange, copy = b.exchange(), b.queue()
    second = b.queue(message_ttl=0, dead_letter_exchange=exchange)
    first = b.queue(message_ttl=0, dead_letter_exchange="", dead_letter_routing_key=second)
    last, astray = b.bound(exchange, second), b.bound(exchange, copy)
    b.put(first, "m", headers={"CC": [copy]})
    got = b.consume(last).one()
    assert got.headers["CC"] == [copy]
    assert [d["routing-keys"] for d in got.headers["x-death"]] == [[second], [first, copy]]
    b.holds(copy, "m")
    b.holds(astray)
