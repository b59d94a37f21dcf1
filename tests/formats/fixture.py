"""Makes the data directory and backup that every later release must open.

    /usr/bin/python3 tests/formats/fixture.py build/warren NAME

Run it once for each release that changes a format, and keep the earlier archives as they are.
"""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pika

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "scripts" / "lib"))

from local_cluster import LocalCluster, wait_for  # noqa: E402

SMALL_STORE = ["--segment-size", "256KiB", "--snapshot-after", "256KiB"]
TEN_YEARS_MS = 315_360_000_000
LARGE_BODY = b"large" * 120_000
PASSWORD = "fixture-password"
QUEUES = {
    "plain": {}, "dead": {}, "late": {}, "large": {}, "routed": {}, "held": {},
    "ranked": {"x-max-priority": 9},
    "bounded": {"x-max-length": 2, "x-overflow": "reject-publish"},
    "once": {"x-message-deduplication": True},
    "retried": {"x-queue-type": "quorum", "x-delivery-limit": 5, "x-dead-letter-exchange": "",
                "x-dead-letter-routing-key": "dead", "x-single-active-consumer": True},
    "patient": {"x-delayed-retry-type": "all", "x-delayed-retry-min": 1000},
}
EXCHANGES = {
    "by-key": ("direct", "key", {}), "by-topic": ("topic", "a.#", {}), "to-all": ("fanout", "", {}),
    "by-header": ("headers", "", {"colour": "red"}), "by-hash": ("x-consistent-hash", "3", {}),
}


def command(node, *words):
    return subprocess.run([node.cluster.binary, *words, "--url", node.http_url], check=True)


def definitions():
    def shop(**fields):
        return {"vhost": "shop", **fields}

    def exchange(name, kind, **arguments):
        return shop(name=name, type=kind, durable=True, arguments=arguments)

    def binding(source, destination, key, arguments, kind="queue"):
        return shop(source=source, destination=destination, destination_type=kind,
                    routing_key=key, arguments=arguments)

    return {
        "vhosts": [{"name": "shop"}],
        "users": [{"name": "clerk", "password": PASSWORD, "tags": ["monitoring"]}],
        "permissions": [shop(user=user, configure=".*", write=".*", read=".*")
                        for user in ("clerk", "guest")],
        "topic_permissions": [shop(user="clerk", exchange="by-topic", write="^a", read=".*")],
        "policies": [shop(name="cap", pattern="^plain$", definition={"max-length": 100})],
        "parameters": [shop(component="vhost-limits", name="limits", value={"max-queues": 50})],
        "queues": [shop(name=name, durable=True, arguments=arguments)
                   for name, arguments in QUEUES.items()],
        "exchanges": [*(exchange(name, kind) for name, (kind, _, _) in EXCHANGES.items()),
                      exchange("front", "direct", **{"alternate-exchange": "to-all"}),
                      exchange("later", "x-delayed-message", **{"x-delayed-type": "fanout"})],
        "bindings": [*(binding(name, "routed", key, arguments)
                       for name, (_, key, arguments) in EXCHANGES.items()),
                     binding("front", "by-key", "key", {}, "exchange"),
                     binding("later", "late", "", {})],
    }


def connect(node):
    return pika.BlockingConnection(pika.ConnectionParameters(
        "127.0.0.1", node.amqp_port, "shop", pika.PlainCredentials("clerk", PASSWORD)))


def put(channel, queue, body, exchange="", **properties):
    channel.basic_publish(exchange, queue, body, pika.BasicProperties(**properties))


def fill(connection):
    """Leaves a delivery unacknowledged and a transaction open."""
    channel = connection.channel()
    channel.confirm_delivery()
    put(channel, "plain", b"first", expiration=str(TEN_YEARS_MS), headers={"kept": [1, "two"]})
    put(channel, "large", LARGE_BODY)
    for priority in 1, 9, 5:
        put(channel, "ranked", b"%d" % priority, priority=priority)
    for queue, body in ("bounded", b"a"), ("bounded", b"b"), ("held", b"held"), ("patient", b"p"):
        put(channel, queue, body)
    put(channel, "once", b"once", headers={"x-deduplication-header": "id"})
    put(channel, "", b"late", "later", headers={"x-delay": 2 ** 32 - 1})
    for body, requeue in (b"dead", False), (b"retried", True):
        put(channel, "retried", body)
        channel.basic_reject(channel.basic_get("retried")[0].delivery_tag, requeue)
    channel.basic_nack(channel.basic_get("patient")[0].delivery_tag)
    channel.basic_get("held")
    uncommitted = connection.channel()
    uncommitted.tx_select()
    put(uncommitted, "plain", b"never committed")
    for _ in range(200):  # Traffic that dies, so that the rest is moved into packs.
        put(channel, "nowhere", bytes(10_000))
    return channel


def make(binary, name):
    with LocalCluster(binary, 1, flags=SMALL_STORE) as cluster:
        cluster.start()
        (node,) = cluster.nodes
        file, backup = cluster.directory / "definitions.json", cluster.directory / "backup"
        file.write_text(json.dumps(definitions()))
        command(node, "definitions", "import", file)
        channel = fill(connect(node))
        wait_for(lambda: any("pack" in path.name for path in node.data_dir.iterdir()), "a pack")
        put(channel, "plain", b"second")
        command(node, "backup", backup)
        channel.queue_declare("in-log")
        put(channel, "in-log", b"after the snapshot")
        node.kill()
        with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(node.data_dir, "data")
            archive.add(backup, "backup")


if __name__ == "__main__":
    make(*sys.argv[1:])
