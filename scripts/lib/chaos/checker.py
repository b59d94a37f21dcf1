"""The promises, each a pure function from a history to the ways in which it was broken."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .history import (REJECTING_QUEUE, Confirmed, Delivered, Disconnected, Failure, Fault,
                      FinalState, History, Kind, Nacked, NoMajority, RolledBack, Sent, Settlement)

# Log time is in whole milliseconds, and a new leader takes it over from the entries it received.
TIMER_TOLERANCE_SECONDS = 0.02
DEATHS = {Kind.REJECTED: ("rejected",), Kind.EXPIRED: ("expired",)}
TIMED_KINDS = (Kind.EXPIRED, Kind.DELAYED)


@dataclass(frozen=True)
class Violation:
    promise: str
    text: str


class Facts:
    """A history, indexed by message."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.deliveries = list(history.of(Delivered))
        self.confirmed_at = {event.message: event.time for event in history.of(Confirmed)}
        self.sent = {event.message: event for event in history.of(Sent)}
        self.lost_sessions = {event.session for event in history.of(Disconnected)}
        self.copies: dict[tuple[str, str], list[Delivered]] = defaultdict(list)
        for delivery in self.deliveries:
            self.copies[delivery.message, delivery.queue].append(delivery)

    def has_arrived(self, sent: Sent) -> bool:
        copies = self.copies.get((sent.message, sent.kind), [])
        return any(copy.settlement == Settlement.ACK for copy in copies)

    def known_deliveries(self) -> Iterator[tuple[Sent, Delivered]]:
        return ((self.sent[delivery.message], delivery) for delivery in self.deliveries
                if delivery.message in self.sent)


def nothing_lost(facts: Facts) -> Iterator[str]:
    for message in facts.confirmed_at:
        sent = facts.sent[message]
        if not facts.has_arrived(sent):
            yield f"{message} was confirmed and is missing from queue '{sent.kind}'"


def nothing_damaged(facts: Facts) -> Iterator[str]:
    for sent, delivery in facts.known_deliveries():
        if delivery.checksum != sent.checksum:
            yield f"{sent.message} came from node {delivery.node} with another body"


def nothing_invented(facts: Facts) -> Iterator[str]:
    for delivery in facts.deliveries:
        sent = facts.sent.get(delivery.message)
        kind = Kind.REJECTED if delivery.queue == REJECTING_QUEUE else delivery.queue
        if sent is None or sent.kind != kind:
            yield f"{delivery.message} came from queue '{delivery.queue}' and was not sent there"


def order_kept(facts: Facts) -> Iterator[str]:
    """Only within one consumer's connection, as two of them race each other."""
    positions = {message: position for position, message in enumerate(facts.sent)}
    latest: dict[tuple[str, str, str, int], str] = {}
    for sent, delivery in facts.known_deliveries():
        if delivery.redelivered or delivery.queue in (Kind.REJECTED, *TIMED_KINDS):
            continue
        stream = (delivery.session, delivery.queue, sent.publisher, sent.priority)
        previous = latest.get(stream, sent.message)
        if positions[previous] > positions[sent.message]:
            yield f"{delivery.session} got {previous} before {sent.message}"
        latest[stream] = sent.message


def priorities_kept(facts: Facts) -> Iterator[str]:
    """The priority queue is consumed once nothing is published any more."""
    latest: dict[str, Sent] = {}
    for sent, delivery in facts.known_deliveries():
        if delivery.queue == Kind.PRIORITY and not delivery.redelivered:
            previous = latest.get(delivery.session, sent)
            if previous.priority < sent.priority:
                yield (f"{previous.message} (priority {previous.priority}) came before "
                       f"{sent.message} (priority {sent.priority})")
            latest[delivery.session] = sent


def repeats_explained(facts: Facts) -> Iterator[str]:
    """A resend has an id of its own, so it excuses one more copy and no more."""
    for (message, queue), copies in facts.copies.items():
        unflagged = sum(not copy.redelivered for copy in copies)
        requeues = sum(copy.settlement == Settlement.REQUEUE for copy in copies)
        # An ack may be lost with its connection, but not on a connection that lasted.
        settled = sum(copy.settlement in (Settlement.ACK, Settlement.REJECT)
                      and copy.session not in facts.lost_sessions for copy in copies)
        if unflagged > 1:
            yield f"{message} came {unflagged} times from '{queue}' without the redelivered flag"
        elif settled > 1:
            yield f"{message} came again from '{queue}' after it was settled"
        elif len(copies) - unflagged > requeues and not facts.lost_sessions:
            yield f"{message} was redelivered from '{queue}' though no connection was lost"


def dead_lettered_once(facts: Facts) -> Iterator[str]:
    for sent, delivery in facts.known_deliveries():
        due = DEATHS.get(sent.kind, ()) if delivery.queue == sent.kind else ()
        if delivery.deaths != due:
            yield f"{sent.message} has x-death {list(delivery.deaths)} instead of {list(due)}"
        elif delivery.queue == Kind.REJECTED and not any(
                copy.settlement == Settlement.REJECT
                for copy in facts.copies.get((sent.message, REJECTING_QUEUE), [])):
            yield f"{sent.message} was dead-lettered though nobody rejected it"


def nothing_early(facts: Facts) -> Iterator[str]:
    for sent, delivery in facts.known_deliveries():
        waited = delivery.time - sent.time
        if waited < sent.wait - TIMER_TOLERANCE_SECONDS:
            yield f"{sent.message} was due after {sent.wait:.3f} s and came after {waited:.3f} s"


def transactions_whole(facts: Facts) -> Iterator[str]:
    parts = [sent for sent in facts.sent.values() if sent.transaction]
    sizes = Counter(sent.transaction for sent in parts)
    arrivals = Counter(sent.transaction for sent in parts if facts.has_arrived(sent))
    rolled_back = {event.transaction for event in facts.history.of(RolledBack)}
    for transaction, count in arrivals.items():
        if transaction in rolled_back:
            yield f"{transaction} was rolled back, yet {count} of its messages arrived"
        elif count != sizes[transaction]:
            yield f"{count} of the {sizes[transaction]} messages of {transaction} arrived"


def minority_confirms_nothing(facts: Facts) -> Iterator[str]:
    for window in facts.history.of(NoMajority):
        for message, confirmed_at in facts.confirmed_at.items():
            sent = facts.sent[message]
            is_inside = window.time < sent.time and confirmed_at < window.end
            latency = confirmed_at - sent.time
            is_too_soon = window.least_latency is None or latency < window.least_latency
            if sent.node in window.nodes and is_inside and is_too_soon:
                yield (f"node {sent.node} confirmed {message} after {latency:.3f} s, "
                       "when no majority could have had it")


def healthy_nodes_keep_clients(facts: Facts) -> Iterator[str]:
    faults = list(facts.history.of(Fault))

    def is_healthy(node: int, time: float) -> bool:
        return not any(node in fault.victims and fault.time <= time <= fault.end
                       for fault in faults)

    for drop in facts.history.of(Disconnected):
        if is_healthy(drop.node, drop.time):
            yield f"node {drop.node} dropped {drop.session} at {drop.time:.2f} s: {drop.reason}"
    for nack in facts.history.of(Nacked):
        if is_healthy(nack.node, nack.time):
            yield f"node {nack.node} nacked {nack.message} at {nack.time:.2f} s"


def states_equal(facts: Facts) -> Iterator[str]:
    states = list(facts.history.of(FinalState))
    silent = {sent.node for sent in facts.sent.values()} - {state.node for state in states}
    for node in sorted(silent):
        yield f"node {node} gave no final state"
    if len({(state.applied_index, state.digest) for state in states}) > 1:
        yield ", ".join(f"node {state.node} has {state.digest} at index {state.applied_index}"
                        for state in states)


def cluster_recovers(facts: Facts) -> Iterator[str]:
    return (f"at {failure.time:.2f} s: {failure.text}" for failure in facts.history.of(Failure))


def run_proves_something(facts: Facts) -> Iterator[str]:
    faults = list(facts.history.of(Fault))
    if not faults:
        yield "there was no fault"
    for fault in faults:
        if not fault.evidence:
            yield f"nothing shows that '{fault.name}' took effect"
    confirmed = [facts.sent[message] for message in facts.confirmed_at]
    for kind in sorted(set(Kind) - {sent.kind for sent in confirmed}):
        yield f"no {kind} message was confirmed"
    if not any(sent.transaction for sent in confirmed):
        yield "no transaction was committed"


PROMISES: dict[str, Callable[[Facts], Iterator[str]]] = {
    "the cluster serves and recovers": cluster_recovers,
    "no confirmed message is lost": nothing_lost,
    "no message is damaged": nothing_damaged,
    "no message is invented": nothing_invented,
    "each publisher's order is kept": order_kept,
    "higher priorities come first": priorities_kept,
    "every repeat is flagged and has a cause": repeats_explained,
    "a message is dead-lettered once": dead_lettered_once,
    "no delay or TTL ends early": nothing_early,
    "transactions are whole": transactions_whole,
    "a minority confirms nothing": minority_confirms_nothing,
    "healthy nodes keep their clients": healthy_nodes_keep_clients,
    "all nodes end in the same state": states_equal,
    "the faults and the workload really ran": run_proves_something,
}
# In a run that was cut short, these would take whatever is still queued or unsettled for a fault.
NEED_WHOLE_RUN = (nothing_lost, repeats_explained, transactions_whole, states_equal,
                  run_proves_something)


def check(history: History) -> list[Violation]:
    facts = Facts(history)
    is_whole = not any(failure.ends_run for failure in history.of(Failure))
    return [Violation(promise, text) for promise, find in PROMISES.items()
            if is_whole or find not in NEED_WHOLE_RUN for text in find(facts)]


def awaits_deliveries(history: History) -> bool:
    facts = Facts(history)
    return any(nothing_lost(facts)) or any(transactions_whole(facts))
