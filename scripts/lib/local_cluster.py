"""A Warren cluster as real processes on loopback, for the tests, the scripts and cluster/up.

    with LocalCluster(Path("build/warren"), 3) as cluster:
        cluster.start()
        cluster.leader().kill()

No node outlives the program that started it, however that program ends.
"""

import base64
import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import socket
import struct
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from processes import HOST, Guard, Process, ReservedPort, cpu_seconds, resident_bytes

START_SECONDS = 30.0
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|runtime error: ")

Result = TypeVar("Result")


class ClusterError(Exception):
    """A node did not do in time what it was asked."""


def wait_for(attempt: Callable[[], Result | None], what: str,
             seconds: float = START_SECONDS) -> Result:
    """The first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise ClusterError(f"waited {seconds:g} s for {what}")
        time.sleep(0.02)
    return result


def answers_login(port: int) -> bool:
    """Whether the broker takes an AMQP handshake to its end, be that a welcome or a refusal."""
    def method(method_id: int, arguments: bytes) -> bytes:
        return struct.pack(">BHIHH", 1, 0, len(arguments) + 4, 10, method_id) + arguments + b"\xce"

    login = method(11, b"\0\0\0\0\5PLAIN\0\0\0\x0c\0guest\0guest\5en_US")
    tune_and_open = method(31, struct.pack(">HIH", 1, 8192, 0)) + method(40, b"\1/\0\0")
    goodbye = method(50, struct.pack(">HBHH", 200, 0, 0, 0))
    try:
        with socket.create_connection((HOST, port), 2) as link, link.makefile("rb") as replies:
            for request in (b"AMQP\0\0\x09\x01", login, tune_and_open, goodbye):
                link.sendall(request)
                header = replies.read(7)
                if not header and request is login:
                    return True
                reply = replies.read(struct.unpack(">BHI", header)[2] + 1)
                if reply.startswith(struct.pack(">HH", 10, 50)):
                    return struct.unpack_from(">H", reply, 4)[0] in (403, 530)
    except (OSError, struct.error):
        return False
    return True


@dataclass(frozen=True)
class Ports:
    amqp: int
    http: int
    peer: int


class Node:
    """One member. `flags`, `prefix` and `environment` may be changed before any start."""

    def __init__(self, cluster: "LocalCluster", node_id: int, ports: Ports) -> None:
        self.cluster = cluster
        self.id = node_id
        self.amqp_port, self.http_port, self.peer_port = ports.amqp, ports.http, ports.peer
        self.url = f"amqp://guest:guest@{HOST}:{ports.amqp}/%2F"
        self.http_url = f"http://{HOST}:{ports.http}"
        self.data_dir = cluster.directory / f"node{node_id}"
        self.log_path = cluster.directory / f"node{node_id}.log"
        self.secret_file = cluster.secret_file
        self.peers: list[Node] = []
        self.flags = list(cluster.flags)
        self.prefix = list(cluster.prefix)
        self.environment = dict(cluster.environment)
        self._process: Process | None = None
        self._faults: list[str] = []
        self._log_checked_bytes = 0

    def __repr__(self) -> str:
        return f"node {self.id}"

    def command(self) -> list[str]:
        peers = ",".join(f"{peer.id}={HOST}:{peer.peer_port}" for peer in self.peers)
        return [
            *self.prefix, str(self.cluster.binary), "serve", "--node-id", str(self.id),
            "--data-dir", str(self.data_dir), "--amqp", f"{HOST}:{self.amqp_port}",
            "--http", f"{HOST}:{self.http_port}", "--peers", peers,
            "--secret-file", str(self.secret_file), *self.flags,
        ]

    def start(self, wait: bool = True) -> None:
        """A node serves only with a majority, so start several with LocalCluster.start."""
        if self.is_running():
            raise ClusterError(f"{self} is already running")
        self._collect(expected=())
        self._process = Process(self.command(), self.log_path, self.environment)
        if wait:
            self.wait_serving()

    def wait_serving(self, seconds: float = START_SECONDS) -> None:
        try:
            wait_for(lambda: not self.is_running() or self.is_serving(), f"{self} to serve",
                     seconds)
            if not self.is_running():
                raise ClusterError(f"{self} exited instead of serving")
        except ClusterError as error:
            raise ClusterError(f"{error}. Its log ends:\n{self.log_tail()}") from None

    def kill(self) -> None:
        self._collect(expected=(-signal.SIGKILL,))

    def stop(self, seconds: float = 15) -> None:
        """SIGTERM. A node that ignores it is killed, and that counts as a fault."""
        if self._process and self.is_running():
            self.signal(signal.SIGTERM)
            self.thaw()
            if self._process.wait(seconds) is None:
                self._faults.append(f"{self} still ran {seconds:g} s after SIGTERM")
                self.kill()
        # A node that has only just started may not have its signal handler yet.
        self._collect(expected=(-signal.SIGTERM,))

    def wait_exit(self, seconds: float = START_SECONDS) -> int:
        """The status of a node that is meant to stop by itself, which is then not a fault."""
        status = self._process.wait(seconds) if self._process else None
        if status is None:
            raise ClusterError(f"{self} did not exit. Its log ends:\n{self.log_tail()}")
        self._collect(expected=(status,))
        return status

    def restart(self, wait: bool = True) -> None:
        self.stop()
        self.start(wait)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def wipe(self) -> None:
        """Kills the node and deletes its data."""
        self.kill()
        shutil.rmtree(self.data_dir)

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    @property
    def pid(self) -> int:
        """Of the broker itself, even under a prefix such as strace."""
        if self._process is None or not self.is_running():
            raise ProcessLookupError(f"{self} is not running")
        return self._process.pid_running(self.cluster.binary)

    def is_running(self) -> bool:
        return self._process is not None and self._process.wait(0) is None

    def is_serving(self) -> bool:
        return answers_login(self.amqp_port)

    def api(self, path: str, seconds: float = 5) -> Any:
        """The JSON at /api/`path`, as guest."""
        return json.loads(self.fetch(f"api/{path}", seconds=seconds))

    def fetch(self, path: str, posted: bytes | None = None, seconds: float = 5) -> bytes:
        """The answer to a GET of /`path`, or to a POST, as guest."""
        login = base64.b64encode(b"guest:guest").decode()
        request = urllib.request.Request(f"{self.http_url}/{path}", posted,
                                         headers={"Authorization": f"Basic {login}"})
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=seconds) as response:
            return bytes(response.read())

    def leader_id(self) -> int | None:
        """Whom this node takes for the leader. None also if it does not answer."""
        try:
            leader_id: int | None = self.api("cluster", seconds=1)["leader_id"]
        except OSError:
            return None
        return leader_id

    def resident_bytes(self) -> int:
        return resident_bytes(self.pid)

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def disk_bytes(self) -> int:
        total = 0
        for path in self.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_blocks * 512
        return total

    def log(self) -> str:
        """Of all its runs."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def log_tail(self, lines: int = 60) -> str:
        return "\n".join(self.log().splitlines()[-lines:])

    def take_faults(self) -> list[str]:
        """Unclean exits and sanitizer reports since the last call."""
        if not self.is_running():
            self._collect(expected=())
        if self.log_path.exists():
            with self.log_path.open("rb") as log:
                log.seek(self._log_checked_bytes)
                if SANITIZER_REPORT.search(log.read().decode(errors="replace")):
                    self._faults.append(f"{self} printed a sanitizer report")
                self._log_checked_bytes = log.tell()
        faults, self._faults = self._faults, []
        return faults

    def _collect(self, expected: Sequence[int]) -> None:
        if self._process is None:
            return
        status = self._process.kill()
        self._process = None
        if status != 0 and status not in expected:
            self._faults.append(f"{self} exited with status {status}")


class LocalCluster:
    """`size` founding nodes, not yet started. Without a `directory`, the data is temporary."""

    def __init__(self, binary: Path | str, size: int = 3, directory: Path | None = None, *,
                 ports: Sequence[Ports] = (), flags: Sequence[str] = (),
                 prefix: Sequence[str] = (), environment: Mapping[str, str] | None = None) -> None:
        self.binary = Path(binary).resolve()
        self.flags, self.prefix, self.environment = flags, prefix, environment or {}
        self._cleanup = contextlib.ExitStack()
        if directory is None:
            directory = Path(tempfile.mkdtemp(prefix="warren-"))
            self._cleanup.callback(Guard("rm", "-rf", str(directory)).fire)
        self.directory = directory.resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.secret_file = self.directory / "secret"
        if not self.secret_file.exists() or self.secret_file.stat().st_size == 0:
            self.secret_file.touch(mode=0o600)
            self.secret_file.write_text(secrets.token_hex(32) + "\n")
        self.nodes = [Node(self, index + 1, ports[index] if ports else self._free_ports())
                      for index in range(size)]
        for node in self.nodes:
            node.peers = list(self.nodes)

    def __enter__(self) -> "LocalCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def urls(self) -> list[str]:
        return [node.url for node in self.nodes]

    def node(self, node_id: int) -> Node:
        return next(node for node in self.nodes if node.id == node_id)

    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.is_running()]

    def start(self, nodes: Iterable[Node] | None = None, wait: bool = True) -> None:
        """Starts `nodes`, or all that are not running."""
        chosen = [node for node in nodes or self.nodes if not node.is_running()]
        for node in chosen:
            node.start(wait=False)
        if wait:
            for node in chosen:
                node.wait_serving()

    def kill(self) -> None:
        """All at once, as a power cut would."""
        self._signal_all(signal.SIGKILL)
        for node in self.nodes:
            node.kill()

    def stop(self) -> None:
        self._signal_all(signal.SIGCONT)
        for node in self.nodes:
            node.stop()

    def leader(self, among: Iterable[Node] | None = None, seconds: float = START_SECONDS) -> Node:
        """Waits until a running node says that it leads. Leave out any that is cut off."""
        candidates = list(among or self.nodes)

        def find() -> Node | None:
            claims = [node for node in candidates
                      if node.is_running() and node.leader_id() == node.id]
            return claims[0] if len(claims) == 1 else None

        return wait_for(find, "a leader", seconds)

    def followers(self) -> list[Node]:
        leader = self.leader()
        return [node for node in self.running() if node is not leader]

    def add_node(self, start: bool = True) -> Node:
        """A node with an id never used before, which asks the running ones to let it join."""
        node = Node(self, max(node.id for node in self.nodes) + 1, self._free_ports())
        node.peers = [*self.running(), node]
        node.flags.append("--join")
        self.nodes.append(node)
        if start:
            node.start()
        return node

    def free_port(self) -> int:
        """For another listener, such as AMQPS. It stays reserved until the cluster closes."""
        port = ReservedPort()
        self._cleanup.callback(port.release)
        return port.number

    def take_faults(self) -> list[str]:
        return [fault for node in self.nodes for fault in node.take_faults()]

    def close(self) -> None:
        self.kill()
        self._cleanup.close()

    def _free_ports(self) -> Ports:
        return Ports(self.free_port(), self.free_port(), self.free_port())

    def _signal_all(self, number: int) -> None:
        for node in self.nodes:
            node.signal(number)
