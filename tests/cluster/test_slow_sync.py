"""A confirm waits for fdatasync on a majority, and for no more. strace makes the call slow."""

import contextlib
import subprocess
import time

import pika
import pytest

DELAY_SECONDS = 0.3


@contextlib.contextmanager
def slow_syncs(nodes, seconds):
    with contextlib.ExitStack() as tracers:
        for node in nodes:
            tracer = tracers.enter_context(subprocess.Popen(
                ["strace", "-f", "-p", str(node.pid), "-o", "/dev/null", "-e", "trace=fdatasync",
                 "-e", f"inject=fdatasync:delay_enter={round(seconds * 1e6)}"],
                stderr=subprocess.PIPE, text=True))
            tracers.callback(tracer.kill)
            greeting = tracer.stderr.readline()
            if "Operation not permitted" in greeting:
                pytest.skip("this user may not attach strace to a process")
            assert "attached" in greeting
        yield


def confirm_seconds(node, count):
    with pika.BlockingConnection(pika.URLParameters(node.url)) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs", durable=True)
        channel.confirm_delivery()
        for _ in range(count):
            began = time.monotonic()
            channel.basic_publish("", "jobs", b"job")
            yield time.monotonic() - began


@pytest.mark.parametrize("quick", ["leader", "follower"])
def test_every_confirm_waits_when_two_nodes_sync_slowly(make_cluster, quick):
    cluster = make_cluster(3)
    spared = cluster.leader() if quick == "leader" else cluster.followers()[0]

    with slow_syncs([node for node in cluster.nodes if node is not spared], DELAY_SECONDS):
        assert min(confirm_seconds(spared, 3)) >= DELAY_SECONDS


def test_no_confirm_waits_for_one_slow_follower(make_cluster):
    cluster = make_cluster(3)
    slow, quick = cluster.followers()
    stuck_seconds = 30

    with slow_syncs([slow], stuck_seconds):
        waits = [*confirm_seconds(cluster.leader(), 20), *confirm_seconds(quick, 20)]
    assert sum(waits) < stuck_seconds / 2
