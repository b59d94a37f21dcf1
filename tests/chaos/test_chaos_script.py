"""scripts/chaos as a user runs it."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "chaos"


def chaos(*arguments, prefix=(), temporary=None):
    environment = os.environ | ({"TMPDIR": str(temporary)} if temporary else {})
    return subprocess.run([*prefix, SCRIPT, *arguments], capture_output=True, text=True,
                          env=environment, timeout=170)


@pytest.mark.parametrize("scenario", ["kill-leader", "kill-all"])
def test_a_scenario_passes_and_leaves_nothing(warren, tmp_path, scenario):
    result = chaos(scenario, "--binary", warren, "--failures", tmp_path, temporary=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "SIGKILL to node" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_broker_that_drops_messages_is_caught_and_the_run_is_kept(warren, tmp_path):
    definitions = tmp_path / "lossy.json"
    definitions.write_text(json.dumps({
        "vhosts": [{"name": "/"}],
        "users": [{"name": "guest", "password": "guest", "tags": ["administrator"]}],
        "permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*",
                         "read": ".*"}],
        "policies": [{"vhost": "/", "name": "lossy", "pattern": "^backlog$",
                      "definition": {"max-length": 5}}]}))
    lossy = tmp_path / "lossy"
    lossy.write_text(f'#!/bin/sh\nexec "{warren}" "$@" --definitions "{definitions}"\n')
    lossy.chmod(0o755)
    result = chaos("kill-follower", "--binary", lossy, "--failures", tmp_path / "kept")
    assert result.returncode == 1, result.stdout + result.stderr
    assert "BROKEN: no confirmed message is lost" in result.stdout
    [kept] = (tmp_path / "kept").iterdir()
    events = {json.loads(line)["event"] for line in (kept / "history.jsonl").open()}
    assert {"Sent", "Confirmed", "Delivered", "Fault"} <= events
    assert (kept / "node1.log").read_text()


def test_a_partition_says_that_it_lacks_the_privilege(warren):
    unprivileged = ["setpriv", "--bounding-set=-sys_admin"] if os.geteuid() == 0 else []
    result = chaos("partition", "--binary", warren, prefix=unprivileged)
    assert result.returncode == 2
    assert "SKIPPED" in result.stdout and "sudo" in result.stdout


def test_an_unknown_scenario_points_to_the_list():
    result = chaos("meteor")
    assert result.returncode == 2
    assert "no scenario 'meteor'; --list" in result.stderr
    assert "kill-leader" in chaos("--list").stdout
