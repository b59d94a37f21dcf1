"""Growing, shrinking and mending a cluster while a client publishes without a break."""

import shlex

from cli_support import SECONDS, Cli, Load, drain, fill
from local_cluster import wait_for

SMALL_LOG = ["--segment-size", "64KiB", "--snapshot-after", "64KiB", "--trailing-log", "64KiB"]


def voters(node):
    return [member["node_id"] for member in node.api("cluster")["members"] if member["voter"]]


def run_printed_line(cli, node, *words):
    """Starts `node` with the very line that the command prints, and lets the command finish."""
    with cli.start("nodes", *words, "--data-dir", node.data_dir, "--secret-file", node.secret_file,
                   "--wait", f"{SECONDS}s") as waiting:
        line = shlex.split(waiting.stdout.readline())
        assert line[:2] == ["warren", "serve"], waiting.stderr.read()
        assert waiting.poll() is None
        node.command = lambda: [str(cli.binary), *line[1:], *SMALL_LOG]
        node.start(wait=False)
        output, errors = waiting.communicate()
    assert (waiting.returncode, output) == (0, f"Node {node.id} has caught up and votes.\n"), errors


def add(cli, cluster):
    node = cluster.add_node(start=False)
    node.data_dir = node.data_dir.with_name(f"node {node.id}'s data")
    run_printed_line(cli, node, "add", node.id, f"127.0.0.1:{node.peer_port}", "--amqp",
                     f"127.0.0.1:{node.amqp_port}", "--http", f"127.0.0.1:{node.http_port}")


def test_one_node_grows_to_three_and_to_five_which_outlive_the_first_two(make_cluster, warren):
    cluster = make_cluster(1, flags=SMALL_LOG)
    first = cluster.node(1)
    cli = Cli(warren, first)
    backlog = [b"%d" % number * 1000 for number in range(300)]
    fill(first, "backlog", backlog)
    with Load(first, "jobs") as load:
        for size in (2, 3, 4, 5):
            add(cli, cluster)
            assert sorted(voters(first)) == list(range(1, size + 1))
    first.kill()
    cluster.node(2).kill()
    assert drain(cluster.node(5), "jobs") == load.confirmed
    assert drain(cluster.node(4), "backlog") == backlog


def test_a_node_without_peers_is_told_how_to_grow(make_cluster, warren):
    cluster = make_cluster(1, start=False)
    first = cluster.node(1)
    with_peers = first.command()
    first.command = lambda: with_peers[:with_peers.index("--peers")]
    cluster.start()
    fill(first, "jobs", [b"early"])
    cli = Cli(warren, first)
    assert "restart it with --peers 1=HOST:PORT" in cli.fails("nodes", "add", 2, "127.0.0.1:1")
    first.command = lambda: with_peers
    first.restart()
    add(cli, cluster)
    assert drain(cluster.node(2), "jobs") == [b"early"]


def test_leadership_moves_and_the_leader_can_be_removed(make_cluster, warren):
    cluster = make_cluster(3)
    cli = Cli(warren, cluster.node(1))
    with Load(cluster.node(1), "jobs") as load:
        for node_id in (2, 1, 3):
            assert cli("nodes", "transfer", node_id) == f"Node {node_id} is the leader.\n"
            assert cluster.leader().id == node_id
        cli("nodes", "remove", 3)
        assert voters(cluster.node(1)) == [1, 2]
        assert cluster.node(3).wait_exit() == 2
        assert "removed" in cluster.node(3).log()
    assert drain(cluster.node(2), "jobs") == load.confirmed


def test_a_wiped_node_is_replaced_and_then_carries_the_cluster(make_cluster, warren):
    cluster = make_cluster(3, flags=SMALL_LOG)
    cli = Cli(warren, cluster.node(1))
    with Load(cluster.node(1), "jobs") as load:
        cluster.node(3).wipe()
        wait_for(lambda: cluster.node(1).api("cluster")["members"][2]["safe_to_stop"], "a majority")
        run_printed_line(cli, cluster.node(3), "replace", 3)
    cluster.node(1).kill()
    assert drain(cluster.node(3), "jobs") == load.confirmed


def test_a_wiped_node_with_its_old_flags_rejoins_by_itself(make_cluster):
    cluster = make_cluster(3)
    fill(cluster.node(1), "jobs", [b"kept"])
    cluster.node(2).wipe()
    cluster.node(2).start()
    wait_for(lambda: sorted(voters(cluster.node(2))) == [1, 2, 3], "its vote")
    assert cluster.node(2).log().count("is node 2: data in") == 3, "it starts over in one process"
    cluster.node(1).kill()
    assert drain(cluster.node(2), "jobs") == [b"kept"]


def test_changes_that_would_stop_the_cluster_are_refused(make_cluster, warren):
    cluster = make_cluster(3)
    first = cluster.node(1)
    cli = Cli(warren, first)
    assert "already a member" in cli.fails("nodes", "add", 2, "127.0.0.1:1")
    assert "to two nodes" in cli.fails("nodes", "add", 4, f"127.0.0.1:{first.peer_port}")
    assert "ID must be a whole number" in cli.fails("nodes", "remove", "two")
    for verb in ("remove", "replace", "transfer"):
        assert "not a member" in cli.fails("nodes", verb, 9)
    assert "--join --node-id 4" in cli("nodes", "add", 4, "127.0.0.1:1", "--wait", "0s")

    cluster.node(3).stop()
    wait_for(lambda: not first.api("cluster")["members"][2]["reachable"], "node 3 to be missed")
    assert [(row["STATE"] == "unreachable", row["SAFE TO STOP"]) for row in cli.rows("status")] == [
        (False, "no"), (False, "no"), (True, "yes")]
    assert "no majority" in cli.fails("nodes", "remove", 2)
    assert "no majority" in cli.fails("nodes", "replace", 2)
    assert "cannot be reached" in cli.fails("nodes", "transfer", 3)

    cluster.node(2).kill()
    wait_for(lambda: first.api("cluster")["leader_id"] is None, "the leader to be missed")
    assert "start a majority" in cli.fails("status")
