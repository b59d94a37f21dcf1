"""The store as a user sees it, at small sizes. scripts/bench-store runs the same at full size."""

import stat
import subprocess

import pytest

import store_trials as trials
from local_cluster import wait_for
from store_trials import KIB, MIB

SMALL = ["--segment-size", "256KiB", "--cache-size", "64KiB", "--snapshot-after", "1MiB",
         "--trailing-log", "256KiB"]
COUNT = 4000


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3, flags=SMALL)


def verify(node):
    return subprocess.run([node.cluster.binary, "verify", node.data_dir], capture_output=True,
                          text=True, timeout=60)


def test_backlog_survives_kill_of_all_nodes(cluster):
    trials.fill_past_a_snapshot(cluster, COUNT)
    cluster.kill()
    cluster.start()
    trials.drain(cluster.nodes[0], COUNT, KIB)


def test_scattered_unacked_messages_pin_little_disk_and_survive_a_restart(cluster):
    leader = cluster.leader()
    with trials.channel_to(leader) as channel:
        bodies = trials.scatter_stragglers(leader, channel, 20 * MIB)
        for node in cluster.nodes:
            wait_for(lambda: node.disk_bytes() < 3 * MIB, f"{node} to free its disk")
        cluster.kill()
    cluster.start()
    assert trials.take_stragglers(cluster.nodes[0]) == bodies


def test_follower_catches_up_from_a_snapshot_and_serves_it_all_without_the_leader(cluster):
    leader, away = cluster.leader(), cluster.followers()[0]
    away.stop()
    trials.fill(leader, COUNT, KIB)
    trials.pass_traffic(leader, 8 * MIB)
    away.start()
    assert "installed a snapshot" in away.log()
    trials.lose_leader(cluster, COUNT)
    trials.drain(away, COUNT, KIB)


@pytest.mark.parametrize("kind", trials.DAMAGES)
def test_damage_to_one_node_and_then_loss_of_the_leader_loses_nothing(cluster, kind):
    trials.fill_past_a_snapshot(cluster, COUNT)
    victim = cluster.followers()[0]
    trials.damage_and_recover(cluster, victim, kind)
    trials.lose_leader(cluster, COUNT)
    trials.drain(victim, COUNT, KIB)


def test_lone_node_keeps_its_files_private_and_refuses_to_start_on_damage(make_cluster):
    node = make_cluster(1, flags=SMALL).nodes[0]
    trials.fill_past_a_snapshot(node.cluster, COUNT)
    node.stop()
    assert stat.S_IMODE(node.data_dir.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in node.data_dir.iterdir()} == {0o600}
    assert verify(node).returncode == 0

    missing = trials.written_segments(node)[-2]
    missing.unlink()
    outcome = verify(node)
    assert outcome.returncode != 0 and missing.name in outcome.stdout + outcome.stderr
    node.start(wait=False)
    assert node.wait_exit() != 0
    assert f"{missing} is missing" in node.log()
    assert not (node.data_dir / "set-aside").exists()
