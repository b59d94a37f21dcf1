"""Loads and damage for a local cluster's store, shared by scripts/bench-store and tests/storage."""

import contextlib
import json
import os
import struct
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pika

from local_cluster import ClusterError, LocalCluster, Node, wait_for

KIB = 1024
MIB = 1024 * KIB
BACKLOG = "backlog"
BACKLOG_QUEUE = f"{BACKLOG}.0"
STRAGGLERS = 20
STRAGGLER_QUEUE = "stragglers"
BLOCK_BYTES = 4096
SALT = slice(28, 36)  # In a segment's header: see docs/storage-format.md.

# ---- Load ----


@contextlib.contextmanager
def running_bench(node: Node, arguments: str) -> Iterator["subprocess.Popen[str]"]:
    command = [str(node.cluster.binary), "bench", "--json", "--quiet", *arguments.split(), node.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as load:
        try:
            yield load
        finally:
            load.kill()


def report_of(load: "subprocess.Popen[str]") -> Any:
    """Waits for `warren bench`, which fails if a message is missing, doubled or damaged."""
    output, errors = load.communicate()
    if load.returncode != 0:
        raise ClusterError(errors.strip() or output or f"warren bench gave {load.returncode}")
    return json.loads(output)


def bench(node: Node, arguments: str) -> Any:
    with running_bench(node, arguments) as load:
        return report_of(load)


@contextlib.contextmanager
def channel_to(node: Node) -> Iterator[Any]:
    connection = pika.BlockingConnection(pika.URLParameters(f"{node.url}?heartbeat=0"))
    try:
        yield connection.channel()
    finally:
        with contextlib.suppress(pika.exceptions.AMQPError):
            connection.close()


def depth(node: Node, queue: str = BACKLOG_QUEUE) -> int:
    with channel_to(node) as channel:
        return int(channel.queue_declare(queue, passive=True).method.message_count)


def fill(node: Node, count: int, size: int, name: str = BACKLOG) -> float:
    """Returns messages a second, as does drain, which can check only what one fill has left."""
    return float(bench(node, f"--name {name} --consumers 0 --count {count} --size {size}")["rate"])


def drain(node: Node, count: int, size: int, name: str = BACKLOG) -> float:
    if (found := depth(node, f"{name}.0")) != count:
        raise ClusterError(f"{node} has {found} messages, not {count}")
    report = bench(node, f"--name {name} --publishers 0 --count {count} --size {size}")
    return float(report["rate"])


def pass_traffic(node: Node, total_bytes: int, size: int = 4 * KIB) -> None:
    bench(node, f"--count {max(1, total_bytes // size)} --size {size} --window 500")


def scatter_stragglers(node: Node, channel: Any, total_bytes: int) -> list[bytes]:
    """Passes that much traffic, with messages in between that stay unacked on `channel`."""
    bodies = [os.urandom(KIB) for _ in range(STRAGGLERS)]
    channel.confirm_delivery()
    channel.queue_declare(STRAGGLER_QUEUE, durable=True)
    for body in bodies:
        channel.basic_publish("", STRAGGLER_QUEUE, body)
        channel.basic_get(STRAGGLER_QUEUE)
        pass_traffic(node, total_bytes // STRAGGLERS)
    return bodies


def take_stragglers(node: Node) -> list[bytes]:
    wait_for(lambda: depth(node, STRAGGLER_QUEUE) == STRAGGLERS, "the unacked to be requeued")
    with channel_to(node) as channel:
        return [channel.basic_get(STRAGGLER_QUEUE, auto_ack=True)[2] for _ in range(STRAGGLERS)]


def forget_cached_pages(cluster: LocalCluster) -> None:
    for node in cluster.nodes:
        for path in node.data_dir.iterdir():
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


# ---- Damage ----


def written_segments(node: Node) -> list[Path]:
    """Oldest first, without one that is only prepared."""
    def holds_a_group(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(BLOCK_BYTES + 8)
        return start[SALT] == start[BLOCK_BYTES:]

    return [path for path in sorted(node.data_dir.glob("*.segment")) if holds_a_group(path)]


def newest(node: Node, pattern: str) -> Path:
    return max(node.data_dir.glob(pattern))


def flip(path: Path, offset: int) -> None:
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 0x20]), offset)


def flip_middle(path: Path) -> None:
    flip(path, path.stat().st_size // 2)


def flip_oldest_body(node: Node) -> None:
    """Of a backlog of 1 KiB messages."""
    lead = struct.pack(">IBB", KIB, 0, len(BACKLOG_QUEUE)) + BACKLOG_QUEUE.encode()
    for path in [*sorted(node.data_dir.glob("*.pack")), *written_segments(node)]:
        if (offset := path.read_bytes().find(lead)) >= 0:
            return flip(path, offset + KIB // 2)
    raise ClusterError("no file holds a message of the backlog")


def group_bounds(segment: Path) -> list[int]:
    """Where each group begins, and where the last one ends."""
    content, bounds = segment.read_bytes(), [BLOCK_BYTES]
    while content[bounds[-1]:bounds[-1] + 8] == content[SALT]:
        bounds.append(bounds[-1] + struct.unpack_from(">I", content, bounds[-1] + 12)[0])
    return bounds


def flip_last_write(node: Node) -> None:
    """That before the mark of a clean stop."""
    segment = written_segments(node)[-1]
    flip(segment, group_bounds(segment)[-3:][0] + 60)


def tear_tail(node: Node) -> None:
    """Leaves the start of a write after the last group, as a power cut may."""
    segment = written_segments(node)[-1]
    with segment.open("r+b") as file:
        os.pwrite(file.fileno(), file.read(BLOCK_BYTES)[SALT] + os.urandom(500),
                  group_bounds(segment)[-1])


TORN_TAIL = "torn-tail"
FOUND_WHEN_READ = "flipped-old-body"
DAMAGES: dict[str, Callable[[Node], object]] = {
    TORN_TAIL: tear_tail,
    FOUND_WHEN_READ: flip_oldest_body,
    "flipped-last-write": flip_last_write,
    "truncated-segment": lambda node: os.truncate(written_segments(node)[-2], 3 * BLOCK_BYTES),
    "empty-segment": lambda node: os.truncate(written_segments(node)[-1], 0),
    "missing-segment": lambda node: written_segments(node)[-2].unlink(),
    "missing-newest-segment": lambda node: written_segments(node)[-1].unlink(),
    "bad-snapshot": lambda node: flip_middle(newest(node, "*.snapshot")),
    "missing-snapshot": lambda node: newest(node, "*.snapshot").unlink(),
    "bad-manifest": lambda node: flip_middle(newest(node, "*.manifest")),
    "missing-metadata": lambda node: newest(node, "metadata").unlink(),
}


def fill_past_a_snapshot(cluster: LocalCluster, count: int) -> None:
    """A backlog of 1 KiB messages, whose oldest a start no longer reads."""
    fill(cluster.leader(), count, KIB)
    for node in cluster.nodes:
        depth(node)  # Goes through the log, so the node then has all before it.
        wait_for(lambda: int(node.api("cluster")["snapshot_index"]), f"{node} to take a snapshot")


def read_until_damage_is_found(node: Node, has_noticed: Callable[[], bool]) -> None:
    """Acks nothing, so the backlog stays whole."""
    with contextlib.suppress(pika.exceptions.AMQPError), channel_to(node) as channel:
        channel.basic_qos(prefetch_count=100)
        channel.basic_consume(BACKLOG_QUEUE, lambda *_: None)
        wait_for(has_noticed, f"{node} to notice the damage")


def damage_and_recover(cluster: LocalCluster, node: Node, kind: str) -> None:
    """Returns once the node has its vote and all messages again."""
    def has_logged(*phrases: str) -> bool:
        return any(phrase in node.log()[logged:] for phrase in phrases)

    node.stop()
    DAMAGES[kind](node)
    logged = len(node.log())
    node.start()
    if kind == FOUND_WHEN_READ:
        read_until_damage_is_found(node, lambda: has_logged("is damaged"))
    if kind != TORN_TAIL:
        wait_for(lambda: has_logged("is now a voter"), f"{node} to rejoin", seconds=120)
        node.wait_serving()
    if has_logged("is damaged", "is missing") == (kind == TORN_TAIL):
        raise ClusterError(f"{node} misjudged {kind}. Its log ends:\n{node.log_tail(10)}")


def lose_leader(cluster: LocalCluster, count: int) -> None:
    """Waits too for what its clients held to be back in a backlog of `count` messages."""
    cluster.leader().kill()
    survivor = cluster.leader()
    wait_for(lambda: depth(survivor) == count, f"a backlog of {count}")
