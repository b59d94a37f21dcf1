"""Backups, checking a directory, and starting again from one survivor."""

import json
import random
import signal
import socket

import pytest

from cli_support import Cli, Load, drain, fill
from local_cluster import wait_for

BODIES = [random.Random(number).randbytes(20000) for number in range(120)]


def flip_a_byte_of_a_body(directory):
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        content = bytearray(path.read_bytes())
        if (offset := content.find(BODIES[60][:64])) >= 0:
            content[offset] ^= 1
            path.write_bytes(content)
            return path
    raise AssertionError("no file holds the body")


def test_a_backup_under_load_restores_into_a_cluster_that_grows(make_cluster, warren, tmp_path):
    source = make_cluster(3)
    cli, file = Cli(warren, source.followers()[0]), tmp_path / "backup"
    fill(source.node(1), "backlog", BODIES)
    cli("users", "add", "ann", "--tags", "monitoring", WARREN_NEW_PASSWORD="kept")
    with Load(source.node(1), "jobs") as load:
        before = len(load.confirmed)
        assert cli.json("backup", file) == {"file": str(file), "bytes": file.stat().st_size}
    assert list(tmp_path.iterdir()) == [file]
    source.stop()

    target = make_cluster(1, start=False)
    node = target.node(1)
    cli("restore", file, "--data-dir", node.data_dir)
    assert "empty directory" in cli.fails("restore", file, "--data-dir", node.data_dir)
    assert "is sound" in cli("verify", node.data_dir)
    target.start()
    second = target.add_node()
    Cli(warren, second)("status", "--user", "ann", WARREN_PASSWORD="kept")
    assert drain(second, "backlog") == BODIES
    jobs = drain(node, "jobs")
    assert len(jobs) >= before and jobs == load.confirmed[:len(jobs)]


def test_a_damaged_backup_is_refused_and_a_whole_one_then_works(make_cluster, warren):
    node = make_cluster(1).node(1)
    cli = Cli(warren, node)
    fill(node, "backlog", BODIES)
    whole = cli.run("backup", "-").stdout
    node.wipe()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:]
    for damaged in (b"", b"{}" * 100, whole[:middle], whole[:-1], flipped):
        done = cli.run("restore", "-", "--data-dir", node.data_dir, stdin=damaged)
        assert done.returncode == 1 and "warren: " in done.stderr
    cli("restore", "-", "--data-dir", node.data_dir, stdin=whole)
    node.start()
    assert drain(node, "backlog") == BODIES


@pytest.mark.parametrize("ending", ["cut", "interrupted"])
def test_a_failed_backup_leaves_the_older_one_alone(warren, tmp_path, ending):
    (tmp_path / "backup").write_bytes(b"older")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        with Cli(warren).start("backup", tmp_path / "backup", "--force", "--url", url) as process:
            with server.accept()[0] as link:
                link.recv(4096)
                link.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
                if ending == "interrupted":
                    process.send_signal(signal.SIGINT)
                    process.wait(30)
            assert process.wait(30) == 1
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"backup": b"older"}


def test_verify_names_the_damaged_file(make_cluster, warren, tmp_path):
    node = make_cluster(1).node(1)
    cli = Cli(warren)
    fill(node, "backlog", BODIES)
    assert cli.run("verify", node.data_dir).returncode == 1
    node.stop()
    assert cli.json("verify", node.data_dir)["sound"]
    damaged = flip_a_byte_of_a_body(node.data_dir)
    done = cli.run("verify", node.data_dir, "--json")
    assert done.returncode == 1 and damaged.name in json.loads(done.stdout)["faults"][0]
    assert "No such file" in cli.fails("verify", tmp_path / "absent")
    assert cli.run("verify", tmp_path).returncode == 1


def test_a_damaged_member_mends_itself_from_the_others(make_cluster):
    cluster = make_cluster(3)
    node = cluster.node(3)
    fill(node, "backlog", BODIES)
    node.stop()
    flip_a_byte_of_a_body(node.data_dir)
    node.start()
    assert "set-aside" in node.log()
    assert drain(node, "backlog") == BODIES


def test_one_survivor_starts_a_new_cluster(make_cluster, warren):
    cluster = make_cluster(3)
    survivor, cli = cluster.node(2), Cli(warren)
    fill(survivor, "backlog", BODIES)
    cli.fails("recover", survivor.data_dir, "--accept-data-loss")
    cluster.kill()

    refused = cli.run("recover", survivor.data_dir)
    assert refused.returncode == 1
    assert "are lost" in refused.stderr and "--accept-data-loss" in refused.stderr
    cli("recover", survivor.data_dir, "--accept-data-loss")
    survivor.start()
    assert [member["node_id"] for member in survivor.api("cluster")["members"]] == [2]

    newcomer = cluster.node(1)
    newcomer.wipe()
    newcomer.flags.append("--join")
    newcomer.start()
    wait_for(lambda: all(member["voter"] for member in survivor.api("cluster")["members"]), "votes")
    assert drain(newcomer, "backlog") == BODIES
