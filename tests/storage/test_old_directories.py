"""Every release opens the data directories of earlier ones, which are kept in old_directories/.

To add this release's, run this file with PYTHONPATH=scripts/lib, the binary and a name.
"""

import shutil
import sys
from pathlib import Path

import pika
import pytest

import store_trials as trials
from local_cluster import LocalCluster, wait_for

KEPT = Path(__file__).parent / "old_directories"
SMALL = ["--segment-size", "64KiB", "--snapshot-after", "64KiB", "--trailing-log", "1"]
STAGED_BODY = bytes(range(256)) * 1200
QUEUES = {
    "plain": {}, "dead": {}, "routed": {}, "later": {},
    "ranked": {"x-max-priority": 5},
    "limited": {"x-max-length": 1, "x-dead-letter-exchange": "",
                "x-dead-letter-routing-key": "dead"},
    "expiring": {"x-message-ttl": 60000},
    "unique": {"x-message-deduplication": True},
}
EXCHANGES = {
    "by-topic": ("topic", {}), "by-header": ("headers", {}), "to-all": ("fanout", {}),
    "by-hash": ("x-consistent-hash", {}),
    "delayed": ("x-delayed-message", {"x-delayed-type": "direct"}),
}


def publish(channel, exchange, key, body, **properties):
    channel.basic_publish(exchange, key, body, pika.BasicProperties(**properties))


def declare_all(channel):
    """Fails if any of them exists with other settings."""
    for queue, arguments in QUEUES.items():
        channel.queue_declare(queue, durable=True, arguments=arguments)
    for exchange, (kind, arguments) in EXCHANGES.items():
        channel.exchange_declare(exchange, kind, durable=True, arguments=arguments)


def use_features(node, channel):
    channel.confirm_delivery()
    declare_all(channel)
    channel.exchange_bind("to-all", "by-topic", "eu.#")
    channel.queue_bind("routed", "to-all")
    channel.queue_bind("routed", "by-header", arguments={"x-match": "any", "colour": "red"})
    channel.queue_bind("routed", "by-hash", "1")
    channel.queue_bind("later", "delayed", "later")
    publish(channel, "", "plain", b"unacked")
    channel.basic_get("plain")
    publish(channel, "", "plain", STAGED_BODY)
    for priority in (1, 5):
        publish(channel, "", "ranked", b"rank %d" % priority, priority=priority)
    for body in (b"pushed out", b"kept"):
        publish(channel, "", "limited", body)
    publish(channel, "", "unique", b"once", headers={"x-deduplication-header": "a"})
    publish(channel, "", "expiring", b"gone by then")
    publish(channel, "delayed", "later", b"due by then", headers={"x-delay": 15000})
    for _ in range(30):
        publish(channel, "", "nowhere", bytes(10000))
    wait_for(lambda: any(node.data_dir.glob("*.pack")), "a compaction")
    publish(channel, "", "plain", b"only in the log")


def bodies(channel, queue):
    found = []
    while (message := channel.basic_get(queue, auto_ack=True))[0]:
        found.append(message[2])
    return found


@pytest.mark.parametrize("archive", sorted(KEPT.iterdir()), ids=lambda path: path.name)
def test_directory_of_an_earlier_release_opens_with_all_it_held(make_cluster, archive):
    node = make_cluster(1, start=False).nodes[0]
    shutil.unpack_archive(archive, node.data_dir)
    node.start()
    wait_for(lambda: trials.depth(node, "later") == 1, "the delayed message")
    with trials.channel_to(node) as channel:
        channel.confirm_delivery()
        publish(channel, "by-topic", "eu.west", b"topic")
        publish(channel, "by-header", "", b"header", headers={"colour": "red"})
        publish(channel, "by-hash", "any", b"hash")
        publish(channel, "", "unique", b"twice", headers={"x-deduplication-header": "a"})
        assert bodies(channel, "plain") == [b"unacked", STAGED_BODY, b"only in the log"]
        assert bodies(channel, "ranked") == [b"rank 5", b"rank 1"]
        assert bodies(channel, "limited") == [b"kept"]
        assert bodies(channel, "dead") == [b"pushed out"]
        assert bodies(channel, "routed") == [b"topic", b"header", b"hash"]
        assert bodies(channel, "unique") == [b"once"]
        assert bodies(channel, "later") == [b"due by then"]
        declare_all(channel)


def keep_directory(binary, name):
    with LocalCluster(binary, 1, flags=SMALL) as cluster:
        cluster.start()
        node = cluster.nodes[0]
        with trials.channel_to(node) as channel:
            use_features(node, channel)
            node.kill()
        shutil.make_archive(str(KEPT / name), "xztar", node.data_dir)


if __name__ == "__main__":
    keep_directory(*sys.argv[1:])
