"""Data that an earlier release stored opens whole. fixture.py made each archive."""

import subprocess
import tarfile

import pika
import pytest

from fixture import EXCHANGES, HERE, LARGE_BODY, command, connect, put

ARCHIVES = sorted(HERE.glob("*.tar.xz"))


def drain(channel, queue):
    taken = []
    while (got := channel.basic_get(queue, auto_ack=True))[0]:
        taken.append(got)
    return taken


def bodies(channel, queue):
    return [body for _, _, body in drain(channel, queue)]


def check_messages(node, channel):
    first, second = drain(channel, "plain")
    assert (first[2], first[1].headers, second[2]) == (b"first", {"kept": [1, "two"]}, b"second")
    assert bodies(channel, "large") == [LARGE_BODY]
    assert bodies(channel, "ranked") == [b"9", b"5", b"1"]
    ((held, _, body),) = drain(channel, "held")
    assert (body, held.redelivered) == (b"held", True)
    ((_, retried, body),) = drain(channel, "retried")
    assert (body, retried.headers["x-delivery-count"]) == (b"retried", 1)
    ((_, dead, body),) = drain(channel, "dead")
    assert (body, dead.headers["x-first-death-queue"]) == (b"dead", "retried")
    assert next(channel.consume("patient", auto_ack=True, inactivity_timeout=10))[2] == b"p"
    command(node, "delayed", "release", "later", "--all", "--vhost", "shop")
    channel.cancel()
    assert next(channel.consume("late", auto_ack=True, inactivity_timeout=10))[2] == b"late"


def check_rules(node, channel):
    put(channel, "once", b"again", headers={"x-deduplication-header": "id"})
    assert bodies(channel, "once") == [b"once"]
    with pytest.raises(pika.exceptions.NackError):
        put(channel, "bounded", b"c")
    keys = {"by-key": "key", "by-topic": "a.b", "front": "key"}
    for exchange in *EXCHANGES, "front":
        put(channel, keys.get(exchange, ""), exchange.encode(), exchange, headers={"colour": "red"})
    assert bodies(channel, "routed") == [name.encode() for name in (*EXCHANGES, "front")]
    assert node.api("queues/shop/plain")["effective_policy_definition"] == {"max-length": 100}
    assert node.api("vhost-limits/shop")[0]["value"] == {"max-queues": 50}
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        put(channel, "b", b"", "by-topic")


def test_there_is_an_archive():
    assert ARCHIVES


@pytest.mark.parametrize("source", ["data", "backup"])
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_stored_data_opens_whole(make_cluster, warren, archive, source):
    cluster = make_cluster(1, start=False)
    (node,) = cluster.nodes
    with tarfile.open(archive) as files:
        files.extractall(cluster.directory)
    if source == "data":
        (cluster.directory / "data").rename(node.data_dir)
    else:
        backup = cluster.directory / "backup"
        subprocess.run([warren, "restore", backup, "--data-dir", node.data_dir], check=True)
    subprocess.run([warren, "verify", node.data_dir], check=True)
    cluster.start()
    with connect(node) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        check_messages(node, channel)
        if source == "data":
            assert bodies(channel, "in-log") == [b"after the snapshot"]
        check_rules(node, channel)
