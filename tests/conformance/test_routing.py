"""Exchange types and routing extensions."""
import pytest
from pika.exceptions import UnroutableError

from harness import bodies, channel_error
from rawamqp import message

KEYS = ["", "a", "b", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a.", "A.b", "ab"]
PATTERNS = {
    "#": KEYS,
    "": [""],
    "*": ["a", "b", "ab"],
    "a.b": ["a.b"],
    "a.*": ["a.b", "a.c", "a."],
    "a.#": ["a", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a."],
    "a.*.c": ["a.b.c", "a..c"],
    "a.#.c": ["a.c", "a.b.c", "a.b.b.c", "a..c"],
    "#.b.#": ["b", "a.b", "a.b.c", "a.b.b.c", "A.b"],
    "a*": [],
}


def test_direct_matches_the_whole_key_literally(b):
    exchange = b.exchange("direct")
    first, second, wild = b.bound(exchange, "k"), b.bound(exchange, "k"), b.bound(exchange, "#")
    for key in "k", "K", "k.x", "#":
        b.publish(exchange, key, key)
    assert [m.route for m in b.drain(first)] == [(exchange, "k")]
    b.holds(second, "k")
    b.holds(wild, "#")


def test_fanout_ignores_keys_and_copies_once_per_queue(b):
    exchange = b.exchange("fanout")
    first, second = b.bound(exchange, "a"), b.bound(exchange, "b")
    b.ch.queue_bind(first, exchange, "c")
    b.publish(exchange, "z", "m")
    b.holds(first, "m")
    b.holds(second, "m")


def test_topic_patterns(b):
    exchange = b.exchange("topic")
    queues = {pattern: b.bound(exchange, pattern) for pattern in PATTERNS}
    for key in KEYS:
        b.publish(exchange, key, key)
    assert {pattern: bodies(b.drain(queue)) for pattern, queue in queues.items()} == PATTERNS


def test_binding_twice_is_one_binding(b):
    exchange = b.exchange()
    queue = b.bound(exchange, "k")
    b.ch.queue_bind(queue, exchange, "k")
    b.publish(exchange, "k", "before")
    b.ch.queue_unbind(queue, exchange, "k")
    b.publish(exchange, "k", "after")
    b.holds(queue, "before")


def test_headers_all_any_and_the_default(b):
    exchange = b.exchange("headers")
    queues = [
        b.bound(exchange, match={"a": 1, "b": "x", **mode})
        for mode in ({"x-match": "all"}, {}, {"x-match": "any"})
    ]
    for body, headers in {
        "both": {"a": 1, "b": "x", "c": 0},
        "one": {"a": 1, "b": "y"},
        "wrong-type": {"a": "1"},
        "none": None,
    }.items():
        b.publish(exchange, "ignored", body, headers=headers)
    assert [bodies(b.drain(queue)) for queue in queues] == [["both"], ["both"], ["both", "one"]]


def test_headers_starting_with_x_count_only_in_the_with_x_modes(b):
    exchange = b.exchange("headers")
    queues = [
        b.bound(exchange, match={"x-match": mode, "x-k": 1})
        for mode in ("all", "any", "all-with-x", "any-with-x")
    ]
    b.publish(exchange, "", "hit", headers={"x-k": 1})
    b.publish(exchange, "", "miss", headers={"x-k": 2})
    assert [bodies(b.drain(queue)) for queue in queues] == [["hit", "miss"], [], ["hit"], ["hit"]]
    with channel_error(406, "x-match"):
        b.bound(exchange, match={"x-match": "most"})


def test_exchange_to_exchange_keeps_the_original_route(b):
    source, destination = b.exchange("topic"), b.exchange("direct")
    queue = b.bound(destination, "a.b")
    b.ch.exchange_bind(destination, source, "a.*")
    b.publish(source, "a.b", "through")
    b.publish(source, "a.c", "stopped")
    b.ch.exchange_unbind(destination, source, "a.*")
    b.publish(source, "a.b", "unbound")
    assert [(m.body, m.route) for m in b.drain(queue)] == [("through", (source, "a.b"))]


def test_exchange_cycle_delivers_once(b):
    first, second = b.exchange("fanout"), b.exchange("fanout")
    b.ch.exchange_bind(second, first)
    b.ch.exchange_bind(first, second)
    queue = b.bound(first)
    b.ch.queue_bind(queue, second)
    b.publish(first, "", "m")
    b.holds(queue, "m")


def test_alternate_exchange_takes_only_the_unroutable_and_satisfies_mandatory(b):
    alternate = b.exchange("fanout")
    exchange = b.exchange("direct", {"alternate-exchange": alternate})
    main, spare = b.bound(exchange, "k"), b.bound(alternate)
    b.publish(exchange, "k", "routed")
    b.publish(exchange, "other", "stray", mandatory=True)
    b.holds(main, "routed")
    assert [(m.body, m.route) for m in b.drain(spare)] == [("stray", (exchange, "other"))]


def test_an_empty_alternate_exchange_is_not_the_default_exchange(b):
    queue, exchange = b.queue(), b.exchange("direct", {"alternate-exchange": ""})
    with pytest.raises(UnroutableError):
        b.publish(exchange, queue, "stray", mandatory=True)
    b.holds(queue)


def test_cc_and_bcc_add_routing_keys_and_bcc_is_removed(b):
    exchange = b.exchange()
    queues = [b.bound(exchange, key) for key in ("to", "cc", "bcc")]
    b.publish(exchange, "to", "m", headers={"CC": ["cc", "to"], "BCC": ["bcc"]})
    for queue in queues:
        assert [(m.route, m.headers) for m in b.drain(queue)] == [
            ((exchange, "to"), {"CC": ["cc", "to"]})
        ]


def test_cc_must_be_an_array(b):
    with channel_error(406):
        b.put(b.queue(), "m", headers={"CC": "other"})


def test_internal_exchange_is_reachable_only_through_another(b):
    front, internal = b.exchange("fanout"), b.exchange("fanout", internal=True)
    queue = b.bound(internal)
    b.ch.exchange_bind(internal, front)
    with channel_error(403, "internal"):
        b.publish(internal, "", "direct")
    b.publish(front, "", "indirect")
    b.holds(queue, "indirect")


def test_consistent_hash_sends_each_key_to_one_queue_by_weight(b):
    exchange, raw = b.exchange("x-consistent-hash"), b.raw().confirming()
    light, heavy = b.bound(exchange, "5"), b.bound(exchange, "40")
    keys = [f"key-{i}" for i in range(200)]
    raw.write(b"".join(message(key, key.encode(), exchange) for key in keys * 2))
    assert all(raw.confirms(range(1, 401)))
    counts = [b.stat(queue)[0] for queue in (light, heavy)]
    few, many = [
        bodies(b.consume(queue, auto_ack=True).take(n)) for queue, n in zip((light, heavy), counts)
    ]
    assert sorted(few + many) == sorted(keys * 2) and not set(few) & set(many)
    assert 0 < len(few) < len(many)
    with channel_error(406):
        b.bound(exchange, "not-a-weight")
