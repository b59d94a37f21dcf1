"""Breaks or mends one node of the cluster that cluster/up runs. NODE is 1, 2, 3 or `leader`.

  kill NODE      end it at once, as a crash would
  stop NODE      end it cleanly; a leader hands over first
  restart NODE   start it again, after stopping it if it runs
  freeze NODE    pause it with SIGSTOP, as a hung machine would
  thaw NODE      let it go on
  isolate NODE   drop all packets between it and the other nodes, but not its clients' (uses sudo)
  heal NODE      end that, as the end of the node's process also does
"""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import node_isolation
from chaos.machine import MachineError
from launcher import PORTS
from local_cluster import ClusterError, LocalCluster, Node, wait_for


def read_pid(path: Path) -> int | None:
    """A file may outlive its process, so the command line has to mention the directory too."""
    with contextlib.suppress(OSError, ValueError):
        pid = int(path.read_text())
        if str(path.parent) in Path(f"/proc/{pid}/cmdline").read_text():
            return pid
    return None


def find_pid(node: Node) -> int | None:
    return read_pid(node.log_path.with_suffix(".pid"))


def pid_of(node: Node) -> int:
    if (pid := find_pid(node)) is None:
        raise ClusterError(f"{node} is not running: `cluster/node restart {node.id}` starts it")
    return pid


def end(node: Node, how: signal.Signals) -> None:
    pid = pid_of(node)
    os.kill(pid, how)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)
    wait_for(lambda: find_pid(node) is None, f"{node} to end")


def restart(node: Node) -> None:
    if find_pid(node):
        end(node, signal.SIGTERM)
    node.log_path.with_suffix(".restart").touch()
    wait_for(lambda: find_pid(node), f"cluster/up to start {node}; see its output")


def isolation_marker(node: Node) -> Path:
    return node.log_path.with_suffix(f".{pid_of(node)}.isolated")


def keep_isolated(node: Node) -> None:
    """Until the marker or the process goes, so that no rule is left to puzzle the next run."""
    pid, marker = pid_of(node), isolation_marker(node)
    os.setsid()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with node_isolation.isolated(pid, node.peer_port, [peer.peer_port for peer in node.peers]):
        # Whoever reads the command's output must not have to wait for this process.
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream.fileno())
        marker.touch()
        while marker.exists() and find_pid(node) == pid:
            time.sleep(0.05)
        marker.unlink(missing_ok=True)


def isolate(node: Node) -> None:
    marker = isolation_marker(node)
    if marker.exists():
        return
    if os.geteuid() != 0:
        os.execvp("sudo", ["sudo", *sys.orig_argv])
    if (keeper := os.fork()) == 0:
        keep_isolated(node)
        sys.exit(0)
    while not marker.exists():
        if os.waitpid(keeper, os.WNOHANG)[0]:
            sys.exit(1)  # It has said why.
        time.sleep(0.02)


def heal(node: Node) -> None:
    if not isolation_marker(node).exists():
        raise ClusterError(f"{node} is not isolated")
    isolation_marker(node).unlink()


# What each verb does, what the node is afterwards, and the verb that undoes it.
ACTIONS: dict[str, tuple[Callable[[Node], None], str, str]] = {
    "kill": (lambda node: end(node, signal.SIGKILL), "killed", "restart"),
    "stop": (lambda node: end(node, signal.SIGTERM), "stopped", "restart"),
    "restart": (restart, "started", ""),
    "freeze": (lambda node: os.kill(pid_of(node), signal.SIGSTOP), "frozen", "thaw"),
    "thaw": (lambda node: os.kill(pid_of(node), signal.SIGCONT), "thawed", ""),
    "isolate": (isolate, "isolated", "heal"),
    "heal": (heal, "healed", ""),
}


def choose(directory: Path, name: str) -> Node:
    if read_pid(directory / "up.pid") is None:
        raise ClusterError("the cluster is not running: start it with cluster/up")
    # It is never started: it only knows the nodes' files and ports.
    cluster = LocalCluster("warren", len(PORTS), directory, ports=PORTS)
    if name != "leader":
        return cluster.node(int(name))
    return wait_for(lambda: [node for node in cluster.nodes if node.leader_id() == node.id],
                    "a node to lead", seconds=5)[0]


def main(directory: Path, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="cluster/node", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=ACTIONS, metavar="ACTION")
    parser.add_argument("node", choices=("1", "2", "3", "leader"), metavar="NODE")
    options = parser.parse_args(arguments)
    act, state, undo = ACTIONS[options.action]
    try:
        node = choose(directory, options.node)
        act(node)
    except (ClusterError, MachineError, OSError) as error:
        sys.exit(f"cluster/node: {error}")
    print(f"{node} is {state}." + (f" `cluster/node {undo} {node.id}` undoes it." if undo else ""))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
