"""Priority queues."""
from harness import bodies


def ranked(b, priorities, **arguments):
    """A queue holding "a", "b", ... with these priorities."""
    queue = b.queue(**arguments)
    for body, priority in zip("abcdefgh", priorities):
        b.put(queue, body, priority=priority)
    return queue


def test_highest_first_then_fifo_and_absent_is_zero(b):
    queue = ranked(b, [0, 3, None, 9, 3, 1, 0], max_priority=9)
    assert bodies(b.consume(queue).take(7)) == list("dbefacg")


def test_priority_above_the_maximum_ranks_as_the_maximum_but_is_not_rewritten(b):
    queue = ranked(b, [2, 3, 255, 3], max_priority=3)
    assert [(m.body, m.props.priority) for m in b.drain(queue)] == [
        ("b", 3),
        ("c", 255),
        ("d", 3),
        ("a", 2),
    ]


def test_priority_is_ignored_without_max_priority(b):
    b.holds(ranked(b, [0, 9, 5]), "a", "b", "c")


def test_late_urgent_message_overtakes_all_but_the_prefetched(b):
    queue = ranked(b, [1, 1, 1], max_priority=5)
    consumer = b.consume(queue, prefetch=1)
    seen = [consumer.one()]
    b.put(queue, "urgent", priority=5)
    for _ in range(3):
        seen[-1].ack()
        seen.append(consumer.one())
    assert bodies(seen) == ["a", "urgent", "b", "c"]


def test_requeued_message_returns_to_its_own_priority(b):
    queue = ranked(b, [1, 1], max_priority=5)
    held = b.get(queue)
    b.put(queue, "urgent", priority=5)
    held.nack()
    b.holds(queue, "urgent", "a*", "b")
