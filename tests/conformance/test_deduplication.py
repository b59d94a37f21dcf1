"""A publisher may resend after a lost confirm: the duplicate is confirmed and not stored."""
import time

import pytest
from pika import BasicProperties
from pika.exceptions import NackError

from harness import xargs

pytestmark = pytest.mark.beyond_rabbitmq


def put(b, queue, body, key, header="x-deduplication-header", exchange=""):
    b.publish(exchange, queue, body, headers={header: key})


def test_duplicate_is_confirmed_and_not_stored(b):
    queue = b.queue(message_deduplication=True)
    for body, key in ("a", "1"), ("again", "1"), ("b", "2"):
        put(b, queue, body, key)
    b.put(queue, "plain", "plain")
    b.holds(queue, "a", "b", "plain", "plain")


def test_duplicate_is_known_after_the_first_was_consumed_and_on_another_node(b):
    queue, elsewhere = b.queue(message_deduplication=True), b.connect().channel()
    put(b, queue, "a", "1")
    b.holds(queue, "a")
    elsewhere.confirm_delivery()
    elsewhere.basic_publish(
        "", queue, "again", BasicProperties(headers={"x-deduplication-header": "1"})
    )
    b.holds(queue)


def test_header_can_be_named(b):
    queue = b.queue(message_deduplication=True, deduplication_header="order")
    put(b, queue, "a", "1", "order")
    put(b, queue, "again", "1", "order")
    put(b, queue, "b", "1")
    b.holds(queue, "a", "b")


def test_cache_forgets_its_oldest_key_when_full(b):
    queue = b.queue(message_deduplication=True, cache_size=2)
    for key in "12331":
        put(b, queue, key, key)
    b.holds(queue, *"1231")


def test_cache_forgets_a_key_after_its_ttl(b):
    queue = b.queue(message_deduplication=True, cache_ttl=100)
    put(b, queue, "a", "1")
    time.sleep(0.2)
    put(b, queue, "later", "1")
    b.holds(queue, "a", "later")


def test_exchange_deduplicates_for_all_its_queues(b):
    exchange = b.exchange("fanout", xargs(message_deduplication=True))
    queues = [b.bound(exchange), b.bound(exchange)]
    for body in "a", "again":
        put(b, "", body, "1", exchange=exchange)
    for queue in queues:
        b.holds(queue, "a")


def test_refused_message_is_not_remembered(b):
    queue = b.queue(message_deduplication=True, max_length=1, overflow="reject-publish")
    put(b, queue, "a", "1")
    with pytest.raises(NackError):
        put(b, queue, "b", "2")
    b.holds(queue, "a")
    put(b, queue, "b", "2")
    b.holds(queue, "b")
