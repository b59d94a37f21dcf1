"""What is measured, as arguments of `warren bench`.

{leader}, {follower} and {other} stand for the three nodes' URLs.
"""

from dataclasses import dataclass
from enum import Enum


class Figure(Enum):
    """The number that a workload is judged by."""

    RATE = "a second"
    CONFIRM_P99 = "ms, confirm p99"
    LATENESS_P99 = "ms late, p99"
    CPU = "% of a core a node"


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    arguments: str
    figure: Figure = Figure.RATE
    target: float | None = None  # In TABLE, times RabbitMQ. In WIDE, the most the figure may be.
    urls: str = "{leader}"
    beside: str = ""  # Another `warren bench`, which runs meanwhile to disturb this one.


ALL_NODES = "{leader} {follower} {other}"
STEADY = "--rate 500 --ack-every 1"

TABLE = [
    Workload("small", "16 B, 2,000 unconfirmed", "--size 16 --window 2000", target=30),
    Workload("plain", "1 KiB", "", target=10),
    Workload("followers", "publisher on one follower, consumer on the other",
             "--publish-to {follower} --consume-from {other}", target=10),
    Workload("each", "wait for each confirm, ack each", "--window 1 --ack-every 1", target=3),
    Workload("hundred", "100 unconfirmed", "--window 100", target=5),
    Workload("crowd", "100 publishers waiting for each confirm, 100 consumers, 10 queues",
             "--publishers 100 --window 1 --consumers 100 --prefetch 10 --ack-every 1 --queues 10",
             target=8, urls=ALL_NODES),
    Workload("fanout", "fanout to 10 queues, a consumer each",
             "--exchange fanout --queues 10 --consumers 10", target=30),
    Workload("large", "64 KiB, 64 unconfirmed", "--size 65536 --window 64", target=1.8),
    Workload("latency", "confirm p99 at a steady 2,000 a second, ack each",
             "--rate 2000 --ack-every 1", Figure.CONFIRM_P99, target=5),
    # Last, and named so that its runs share the queues: RabbitMQ is slow to declare so many.
    Workload("queues", "1,000 queues, 3 publishers, 3 consuming connections",
             "--queues 1000 --publishers 3 --consumers 3 --name many", target=100),
]

WIDE = [
    Workload("baseline", "the plain path, 1 KiB", ""),
    Workload("topic", "topic, 100 bindings", "--exchange topic --bindings 100"),
    Workload("topic-large", "topic, 100,000 bindings", "--exchange topic --bindings 100000"),
    Workload("headers", "headers, 100 bindings", "--exchange headers --bindings 100"),
    Workload("headers-large", "headers, 100,000 bindings", "--exchange headers --bindings 100000"),
    Workload("priorities", "10 priorities", "--priorities 9"),
    Workload("priorities-large", "256 priorities, 1,000,000 deep",
             "--priorities 255 --size 256 --count 1000000 --fill-first"),
    Workload("ttl", "a TTL on each message", "--ttl 600000-900000"),
    Workload("ttl-large", "a TTL on each message, 1,000,000 deep",
             "--ttl 600000-900000 --size 256 --count 1000000 --fill-first"),
    Workload("expired", "each dead-lettered by expiry", "--dead-letter expired --ttl 1-100"),
    Workload("rejected", "each dead-lettered by a nack", "--dead-letter rejected"),
    Workload("delayed", "each delayed", "--delay 1-100"),
    Workload("requeue", "every tenth requeued", "--requeue-every 10"),
    Workload("requeue-large", "each requeued, 1,000,000 deep",
             "--requeue-every 1 --size 256 --count 1000000 --fill-first"),
    Workload("outrun", "prefetch 100, ack each", "--prefetch 100 --ack-every 1"),
    Workload("outrun-large", "4 publishers to 1 consumer, 256 B", "--publishers 4 --size 256"),
    Workload("prefetch", "prefetch 1, 10 consumers", "--prefetch 1 --consumers 10 --count 100000"),
    Workload("prefetch-large", "prefetch 1, 1,000 consumers",
             "--prefetch 1 --consumers 1000 --count 200000"),
    Workload("shuffled", "acks out of order, 100 at a time", "--shuffle-acks"),
    Workload("shuffled-large", "acks out of order, 30,000 at a time",
             "--shuffle-acks --prefetch 60000 --ack-every 30000"),
    Workload("get", "basic.get, 1 consumer", "--get --count 10000 --fill-first"),
    Workload("get-large", "basic.get, 100 consumers",
             "--get --consumers 100 --count 200000 --fill-first"),
    Workload("transactions", "transactions of 10", "--transaction 10"),
    Workload("transactions-large", "transactions of 5,000", "--transaction 5000"),
    Workload("reply", "request and reply, 1 caller", "--reply --window 1", urls=ALL_NODES),
    Workload("reply-large", "request and reply, 100 callers",
             "--reply --window 1 --publishers 100 --consumers 10", urls=ALL_NODES),
    Workload("huge", "2 MB bodies", "--size 2000000 --window 8 --prefetch 8 --ack-every 1"),
    *(Workload(f"churn-{what}", f"{what} opened and closed",
               f"--publishers 0 --consumers 0 --churn {what}")
      for what in ("connections", "channels", "queues")),
    Workload("idlers", "beside 10,000 idle connections", "--idle 10000"),
    Workload("queues-large", "100,000 queues", "--queues 100000 --publishers 3 --consumers 3"),
    Workload("flood", "beside a flooding publisher", STEADY, Figure.CONFIRM_P99, 50,
             beside="--window 1000000"),
    Workload("stalled", "beside a stalled consumer", STEADY, Figure.CONFIRM_P99, 50,
             beside="--stall --prefetch 0 --rate 50000"),
    Workload("timers", "1,000,000 delays and TTLs, due at 20,000 a second",
             "--count 1000000 --size 64 --window 200 --delay 20000-70000 --ttl 20000-70000 "
             "--dead-letter expired", Figure.LATENESS_P99, 50),
    Workload("idle", "an idle cluster", "--publishers 0 --consumers 0", Figure.CPU, 1),
]
