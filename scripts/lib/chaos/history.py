"""What clients saw and what was done to the nodes, as plain records. Times are in seconds from the
start of the run, on one monotonic clock."""

import dataclasses
import enum
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar


class Kind(enum.StrEnum):
    """The way that a message takes. It ends in the queue of the same name."""

    PLAIN = "plain"  # Consumed at once; acked, or now and then requeued.
    REJECTED = "rejected"  # Rejected by a consumer of REJECTING_QUEUE, and so dead-lettered.
    EXPIRED = "expired"  # Left in EXPIRING_QUEUE until its TTL dead-letters it.
    DELAYED = "delayed"  # Held by a delayed exchange.
    BACKLOG = "backlog"  # Consumed only at the end, so it has to survive every fault.
    PRIORITY = "priority"  # Likewise, in a priority queue.


REJECTING_QUEUE = "rejecting"
EXPIRING_QUEUE = "expiring"


class Settlement(enum.StrEnum):
    ACK = "ack"
    REQUEUE = "requeue"
    REJECT = "reject"
    HOLD = "hold"


@dataclass(frozen=True)
class Event:
    time: float


@dataclass(frozen=True)
class Sent(Event):
    """One basic.publish. A resend has the id of the original, with a higher attempt at its end."""

    message: str
    node: int
    publisher: str
    kind: Kind
    checksum: int
    priority: int = 0
    wait: float = 0  # Its delay or TTL.
    transaction: str = ""


@dataclass(frozen=True)
class Confirmed(Event):
    """By basic.ack or by tx.commit-ok."""

    message: str


@dataclass(frozen=True)
class Nacked(Event):
    message: str
    node: int


@dataclass(frozen=True)
class RolledBack(Event):
    transaction: str


@dataclass(frozen=True)
class Delivered(Event):
    message: str
    node: int
    session: str
    queue: str
    checksum: int
    redelivered: bool
    settlement: Settlement
    deaths: tuple[str, ...] = ()  # The reasons in x-death, each as often as it is counted there.


@dataclass(frozen=True)
class Disconnected(Event):
    """A session, which is one connection, ended without its client asking for that."""

    node: int
    session: str
    code: int  # The broker's reply code, or 0 if the socket just closed.
    reason: str


@dataclass(frozen=True)
class Blocked(Event):
    node: int


@dataclass(frozen=True)
class Fault(Event):
    """From just before the fault until every node serves again."""

    end: float
    name: str
    victims: tuple[int, ...]  # The nodes that may drop their clients.
    evidence: str  # What showed that it took effect. Empty if nothing did.


@dataclass(frozen=True)
class NoMajority(Event):
    """Throughout this time, these nodes could not have a write on a majority of disks sooner than
    `least_latency` after it was sent; if that is None, not at all."""

    end: float
    nodes: tuple[int, ...]
    least_latency: float | None = None


@dataclass(frozen=True)
class FinalState(Event):
    node: int
    applied_index: int
    digest: str


@dataclass(frozen=True)
class Failure(Event):
    """Something that the run waited for in vain, or a node that ended by itself."""

    text: str
    ends_run: bool = False  # Before the queues were emptied.


AnyEvent = TypeVar("AnyEvent", bound=Event)


class History:
    """Any thread may add and read."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._start = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._start

    def add(self, event: Event) -> None:
        self.events.append(event)

    def of(self, event_type: type[AnyEvent], first_position: int = 0) -> Iterator[AnyEvent]:
        return (event for event in self.events[first_position:] if isinstance(event, event_type))

    def save(self, path: Path) -> None:
        with path.open("w") as file:
            for event in self.events:
                print(json.dumps({"event": type(event).__name__, **dataclasses.asdict(event)}),
                      file=file)
