"""The checker accepts a sound history, and names the promise that each bad one breaks."""

from dataclasses import replace

import pytest

from chaos import checker
from chaos.history import (REJECTING_QUEUE, Confirmed, Delivered, Disconnected, Failure, Fault,
                           FinalState, History, Kind, Nacked, NoMajority, RolledBack, Sent,
                           Settlement)


def sent(message, kind=Kind.PLAIN, **changes):
    return replace(Sent(1, message, 1, "publisher1", kind, checksum=7), **changes)


def confirmed(message, kind=Kind.PLAIN, **changes):
    return [sent(message, kind, **changes), Confirmed(1.1, message)]


def delivered(message, queue=Kind.PLAIN, **changes):
    return replace(Delivered(2, message, 2, "consumer2#1", queue, 7, False, Settlement.ACK),
                   **changes)


def rejected(message):
    return [*confirmed(message, Kind.REJECTED),
            delivered(message, REJECTING_QUEUE, settlement=Settlement.REJECT)]


# Node 3 fails from second 10 to second 20.
FAULT = Fault(10, 20, "kill", victims=(3,), evidence="it died")
LOST_CONSUMER = Disconnected(11, 3, "consumer3#1", 0, "reset")
SOUND = [
    *confirmed("plain"), delivered("plain"),
    *rejected("rejected"), delivered("rejected", Kind.REJECTED, deaths=("rejected",)),
    *confirmed("expired", Kind.EXPIRED, wait=0.5),
    delivered("expired", Kind.EXPIRED, deaths=("expired",)),
    *confirmed("delayed", Kind.DELAYED, wait=0.5), delivered("delayed", Kind.DELAYED),
    *confirmed("backlog", Kind.BACKLOG, transaction="whole"), delivered("backlog", Kind.BACKLOG),
    *confirmed("urgent", Kind.PRIORITY, priority=5, transaction="whole"),
    delivered("urgent", Kind.PRIORITY),
    FAULT, FinalState(30, 1, 100, "aa"), FinalState(30, 2, 100, "aa"),
]

ALLOWED = {
    "nothing more": [],
    "an unconfirmed message is lost": [sent("m")],
    "an unconfirmed message arrives with its resend": [
        sent("m/1"), *confirmed("m/2"), delivered("m/1"), delivered("m/2")],
    "a requeued message comes again, late": [
        *confirmed("m"), *confirmed("n"), delivered("m", settlement=Settlement.REQUEUE),
        delivered("n"), delivered("m", redelivered=True)],
    "an ack is lost with its connection": [
        *confirmed("m"), delivered("m", session="consumer3#1"), LOST_CONSUMER,
        delivered("m", redelivered=True)],
    "two consumers race": [
        *confirmed("m"), *confirmed("n"), delivered("n", session="other"), delivered("m")],
    "an unanswered transaction is lost whole": [sent("m", transaction="t"),
                                                sent("n", transaction="t")],
    "the failed node nacks": [sent("m", node=3), Nacked(12, "m", 3), FinalState(30, 3, 100, "aa")],
    "a minority confirms what was committed before": [NoMajority(1.05, 5, (1,))],
    "a slow majority confirms late": [NoMajority(0, 5, (1,), least_latency=0.05)],
}

FORBIDDEN = {
    "a lost message": (checker.nothing_lost, confirmed("m")),
    "a lost dead letter": (checker.nothing_lost, rejected("m")),
    "a lost delayed message": (checker.nothing_lost, confirmed("m", Kind.DELAYED)),
    "a requeued message that never returns": (checker.nothing_lost, [
        *confirmed("m"), delivered("m", settlement=Settlement.REQUEUE)]),
    "another body": (checker.nothing_damaged, [*confirmed("m"), delivered("m", checksum=8)]),
    "a message nobody sent": (checker.nothing_invented, [delivered("m")]),
    "a message in another queue": (checker.nothing_invented, [delivered("plain", Kind.DELAYED)]),
    "overtaking": (checker.order_kept, [
        *confirmed("m"), *confirmed("n"), delivered("n"), delivered("m")]),
    "a low priority first": (checker.priorities_kept, [
        *confirmed("m", Kind.PRIORITY, priority=1), *confirmed("n", Kind.PRIORITY, priority=2),
        delivered("m", Kind.PRIORITY), delivered("n", Kind.PRIORITY)]),
    "an unflagged repeat": (checker.repeats_explained, [
        LOST_CONSUMER, delivered("plain", session="consumer3#1")]),
    "a repeat after an ack": (checker.repeats_explained, [
        LOST_CONSUMER, delivered("plain", redelivered=True)]),
    "a redelivery without a cause": (checker.repeats_explained, [
        *confirmed("m"), delivered("m", redelivered=True)]),
    "a doubled dead letter": (checker.repeats_explained, [
        delivered("expired", Kind.EXPIRED, deaths=("expired",))]),
    "a doubled delayed message": (checker.repeats_explained, [delivered("delayed", Kind.DELAYED)]),
    "two deaths": (checker.dead_lettered_once, [
        *rejected("m"), delivered("m", Kind.REJECTED, deaths=("rejected", "rejected"))]),
    "a death without a rejection": (checker.dead_lettered_once, [
        *confirmed("m", Kind.REJECTED), delivered("m", Kind.REJECTED, deaths=("rejected",))]),
    "a short delay": (checker.nothing_early, [
        *confirmed("m", Kind.DELAYED, wait=1.5), delivered("m", Kind.DELAYED)]),
    "half a transaction": (checker.transactions_whole, [
        sent("m", transaction="t"), sent("n", transaction="t"), delivered("m")]),
    "a rolled-back transaction": (checker.transactions_whole, [
        sent("m", transaction="t"), RolledBack(1, "t"), delivered("m")]),
    "a minority's confirm": (checker.minority_confirms_nothing, [NoMajority(0, 5, (1,))]),
    "a confirm before the sync": (checker.minority_confirms_nothing, [
        NoMajority(0, 5, (1,), least_latency=0.3)]),
    "a healthy node's disconnect": (checker.healthy_nodes_keep_clients, [
        replace(LOST_CONSUMER, node=2)]),
    "a disconnect after recovery": (checker.healthy_nodes_keep_clients, [
        replace(LOST_CONSUMER, time=21)]),
    "a healthy node's nack": (checker.healthy_nodes_keep_clients, [sent("m"), Nacked(12, "m", 1)]),
    "another digest": (checker.states_equal, [FinalState(30, 3, 100, "bb")]),
    "a node without a final state": (checker.states_equal, [sent("m", node=3)]),
    "no recovery": (checker.cluster_recovers, [Failure(25, "waited 30 s for a leader")]),
    "a run cut short, with a message still queued": (checker.cluster_recovers, [
        *confirmed("m"), Failure(25, "waited 30 s for a leader", ends_run=True)]),
    "a fault without effect": (checker.run_proves_something, [replace(FAULT, evidence="")]),
}


def broken_by(events):
    history = History()
    history.events += events
    return {checker.PROMISES[violation.promise] for violation in checker.check(history)}


@pytest.mark.parametrize("case", ALLOWED)
def test_a_sound_history_passes(case):
    assert broken_by(SOUND + ALLOWED[case]) == set()


@pytest.mark.parametrize("case", FORBIDDEN)
def test_a_bad_history_breaks_its_promise_and_no_other(case):
    promise, events = FORBIDDEN[case]
    assert broken_by(SOUND + events) == {promise}


def test_every_promise_has_a_bad_history():
    assert {promise for promise, _ in FORBIDDEN.values()} == set(checker.PROMISES.values())


@pytest.mark.parametrize("is_left_out", [
    lambda event: event == FAULT,
    lambda event: getattr(event, "message", "") == "delayed",
], ids=["the fault", "a kind of message"])
def test_a_run_proves_nothing_without(is_left_out):
    events = [event for event in SOUND if not is_left_out(event)]
    assert broken_by(events) == {checker.run_proves_something}
