"""What cluster/up runs after the build: launcher.py BINARY DIRECTORY [FLAG...]

For cluster/node, it keeps up.pid and each running node's nodeN.pid in the directory, outlives
any node, and starts node N again when the file nodeN.restart appears.
"""

import fcntl
import os
import signal
import socket
import sys
import time
from dataclasses import astuple
from pathlib import Path

from local_cluster import ClusterError, LocalCluster, Node, Ports, wait_for
from processes import HOST

PORTS = [Ports(amqp=5672 + index, http=15672 + index, peer=25672 + index) for index in range(3)]


class Member:
    """A node, the files that stand for it, and its log as it grows."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.pid_file = node.log_path.with_suffix(".pid")
        self.restart_file = node.log_path.with_suffix(".restart")
        self.restart_file.unlink(missing_ok=True)
        node.log_path.touch()
        self.log = node.log_path.open(errors="replace")
        self.log.seek(0, os.SEEK_END)

    def start(self) -> None:
        self.node.start(wait=False)
        if self.node.is_running():
            self.pid_file.write_text(f"{self.node.pid}\n")

    def show_log(self) -> None:
        for line in self.log.readlines():
            print(f"{self.node} | {line.rstrip()}")

    def is_serving(self) -> bool:
        if not self.node.is_running():
            self.show_log()
            raise ClusterError(f"{self.node} could not start")
        return self.node.is_serving()

    def tend(self) -> None:
        self.show_log()
        if self.node.is_running():
            return
        if self.pid_file.exists():
            self.pid_file.unlink()
            print(f"{self.node} is down. `cluster/node restart {self.node.id}` brings it back.")
        if self.restart_file.exists():
            self.restart_file.unlink()
            self.start()


def greet(cluster: LocalCluster) -> None:
    print("\nWarren is up. Log in to any node as guest, with the password guest.\n")
    for node in cluster.nodes:
        print(f"  {node}   {node.url}   {node.http_url}")
    print(f"\nData and logs are in {os.path.relpath(cluster.directory)}. Try `cluster/node kill "
          "leader` in another terminal. Ctrl-C stops the cluster.\n")


def check_ports() -> None:
    """Otherwise another broker on one of them would be taken for a node that serves."""
    for port in (port for ports in PORTS for port in astuple(ports)):
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            raise ClusterError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                               "Is another broker running?") from None


def run(cluster: LocalCluster) -> None:
    check_ports()
    members = [Member(node) for node in cluster.nodes]
    try:
        for member in members:
            member.start()
        wait_for(lambda: all([member.is_serving() for member in members]),
                 f"the nodes to serve; their logs are in {cluster.directory}", seconds=300)
        for member in members:
            member.show_log()
        greet(cluster)
        while True:
            for member in members:
                member.tend()
            time.sleep(0.1)
    finally:
        cluster.stop()
        for member in members:
            member.pid_file.unlink(missing_ok=True)


def main(binary: Path, directory: Path, flags: list[str]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    pid_file = directory / "up.pid"
    with pid_file.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"cluster/up: already running, as process {pid_file.read_text().strip()}",
                  file=sys.stderr)
            return 1
        pid_file.write_text(f"{os.getpid()}\n")
        try:
            with LocalCluster(binary, len(PORTS), directory, ports=PORTS, flags=flags) as cluster:
                run(cluster)
        except KeyboardInterrupt:
            print("\nStopped.")
        except ClusterError as error:
            print(f"cluster/up: {error}", file=sys.stderr)
            return 1
        finally:
            pid_file.unlink()
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
