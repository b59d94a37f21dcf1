"""cluster/node on the cluster of cluster/up, in a network namespace as its ports are fixed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from local_cluster import wait_for

LIBRARY = Path(__file__).resolve().parents[2] / "scripts" / "lib"


def control(directory, *arguments, prefix=()):
    return subprocess.run([*prefix, sys.executable, LIBRARY / "node_control.py", directory,
                           *map(str, arguments)], capture_output=True, text=True, timeout=60)


class Launched:
    def __init__(self, pid, directory):
        self.inside = ["nsenter", f"--target={pid}", "--net"]
        self.directory = directory

    def node(self, action, name):
        result = control(self.directory, action, name, prefix=self.inside)
        assert result.returncode == 0, result.stderr
        return int(result.stdout.split()[1])

    def output(self, *command):
        return subprocess.run([*self.inside, *command], capture_output=True, text=True).stdout

    def await_reachable(self, viewer, expected):
        def reachable():
            answer = self.output("curl", "-sm1", "--noproxy", "*", "-u", "guest:guest",
                                 f"http://127.0.0.1:{15671 + viewer}/api/cluster")
            members = json.loads(answer)["members"] if answer else []
            return {member["node_id"] for member in members if member["reachable"]}

        wait_for(lambda: reachable() == expected, f"node {viewer} to reach {expected}")


@pytest.fixture
def launched(warren, tmp_path):
    with subprocess.Popen(
            ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable,
             "-u", LIBRARY / "launcher.py", warren, tmp_path], stdout=subprocess.PIPE,
            text=True) as launcher:
        try:
            assert any("Warren is up" in line for line in launcher.stdout)
            yield Launched(launcher.pid, tmp_path)
        finally:
            launcher.terminate()
            launcher.communicate()


@pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")
def test_each_action_takes_a_node_away_and_its_opposite_brings_it_back(launched):
    everyone = {1, 2, 3}
    for action, opposite in [("kill", "restart"), ("stop", "restart"), ("freeze", "thaw"),
                             ("isolate", "heal")]:
        victim = launched.node(action, "leader")
        first, second = everyone - {victim}
        launched.await_reachable(first, {first, second})
        if action == "isolate":
            launched.await_reachable(victim, {victim})
            launched.node("restart", second)
            launched.await_reachable(second, {first, second})
        launched.node(opposite, victim)
        launched.await_reachable(victim, everyone)
    wait_for(lambda: launched.output("nft", "list", "ruleset") == "", "the rules to go")


def test_without_a_cluster_it_says_how_to_start_one(tmp_path):
    result = control(tmp_path, "kill", 1)
    assert result.returncode == 1
    assert "start it with cluster/up" in result.stderr
