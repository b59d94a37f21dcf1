"""Low disk or memory on one node blocks the publishers of all, and lets consumers go on."""

import subprocess

import pika
import pytest

from cli_support import Cli, connect, drain, fill
from local_cluster import wait_for


@pytest.mark.parametrize("alarm, flags", [("disk", ["--disk-free-min", "100000TiB"]),
                                          ("memory", ["--memory-max", "1MiB"])])
def test_an_alarm_blocks_publishers_until_it_ends(make_cluster, warren, alarm, flags):
    cluster = make_cluster(3)
    healthy, short = cluster.node(1), cluster.node(3)
    fill(healthy, "jobs", [b"before"])
    short.flags = flags
    short.restart()
    wait_for(lambda: healthy.api("cluster")["alarm"], "the alarm")
    assert [row["ALARMS"] for row in Cli(warren, healthy).rows("status")] == ["", "", alarm]

    events = []
    with connect(healthy) as publisher:
        publisher.add_on_connection_blocked_callback(lambda _, frame: events.append(frame.method))
        publisher.add_on_connection_unblocked_callback(lambda _, frame: events.append(frame.method))
        channel = publisher.channel()
        channel.basic_publish("", "jobs", b"held")
        wait_for(lambda: publisher.process_data_events() or events, "connection.blocked")
        assert alarm in events[0].reason
        assert drain(healthy, "jobs") == [b"before"]

        short.flags = []
        short.restart()
        wait_for(lambda: publisher.process_data_events() or events[1:], "connection.unblocked")
        assert isinstance(events[1], pika.spec.Connection.Unblocked)
        assert channel.basic_get("jobs", auto_ack=True)[2] == b"held"


def test_a_disk_that_messages_filled_unblocks_once_they_are_gone(make_cluster, warren, tmp_path):
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                  'mount -t tmpfs -o size=64m none "$0" && exec "$@"', str(tmp_path)]
    if subprocess.run([*small_disk, "true"]).returncode != 0:
        pytest.skip("this user may not mount a small disk in a namespace")
    node = make_cluster(1, prefix=small_disk, flags=[
        "--data-dir", str(tmp_path / "data"), "--disk-free-min", "48MiB", "--segment-size", "1MiB",
    ]).node(1)
    publisher = connect(node, blocked_seconds=0.01)
    channel = publisher.channel()
    channel.queue_declare("jobs", durable=True)
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.ConnectionBlockedTimeout):
        for _ in range(200):
            channel.basic_publish("", "jobs", bytes(256 << 10))
            publisher.sleep(0.01)
    cli = Cli(warren, node)
    assert "An alarm blocks publishers" in cli("status")
    cli("queues", "purge", "jobs")
    wait_for(lambda: not node.api("cluster")["alarm"], "the alarm to end")
    fill(node, "jobs", [b"after"])
    # The message that was waiting in the blocked socket may have come in too.
    assert sorted(map(len, drain(node, "jobs"))) in ([5], [5, 256 << 10])
