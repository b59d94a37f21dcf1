"""The two brokers under test, each as three nodes on loopback at its defaults."""

import contextlib
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from local_cluster import ClusterError, LocalCluster, answers_login, wait_for
from processes import HOST, Guard, Process, ReservedPort

RABBITMQ_VERSION = "4.2.5"


@dataclass(frozen=True)
class Broker:
    name: str
    urls: list[str]  # The leader's first. RabbitMQ leads a queue from the node that declares it.
    pids: list[int]
    arguments: list[str]  # What `warren bench` needs to get replicated queues from it.


@contextlib.contextmanager
def warren(binary: Path) -> Iterator[Broker]:
    with LocalCluster(binary, 3) as cluster:
        cluster.start()
        nodes = [cluster.leader(), *cluster.followers()]
        yield Broker("Warren", [node.url for node in nodes], [node.pid for node in nodes], [])
        for node in nodes:
            if faults := node.take_faults():
                raise ClusterError("\n".join([*faults, node.log_tail()]))


def install_rabbitmq(prefix: Path) -> None:
    if (prefix / "bin" / "rabbitmq-server").exists():
        return
    if shutil.which("micromamba") is None:
        raise ClusterError("installing RabbitMQ takes micromamba. Install that, name a conda "
                           "environment that has RabbitMQ with --rabbitmq, or pass --warren-only.")
    print(f"Installing RabbitMQ {RABBITMQ_VERSION} from conda-forge in {prefix}", flush=True)
    subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix),
                    "--override-channels", "--channel", "conda-forge",
                    f"rabbitmq-server={RABBITMQ_VERSION}"], check=True)


class RabbitCluster:
    """Everything that it starts or makes is undone by `cleanup`."""

    NAMES = [f"bench{number}@localhost" for number in (1, 2, 3)]

    def __init__(self, prefix: Path, cleanup: contextlib.ExitStack) -> None:
        self.cleanup = cleanup
        self.home = Path(tempfile.mkdtemp(prefix="warren-rabbitmq-"))
        cleanup.callback(Guard("rm", "-rf", str(self.home)).fire)
        cookie = self.home / ".erlang.cookie"
        cookie.touch(mode=0o600)
        cookie.write_text(secrets.token_hex(16))
        loopback_only = "-kernel inet_dist_use_interface {127,0,0,1}"
        control_port = str(self.port())
        self.environment = {
            "PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST, "ERL_EPMD_PORT": str(self.port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": loopback_only,
            "RABBITMQ_CTL_ERL_ARGS": loopback_only,
            "RABBITMQ_CTL_DIST_PORT_MIN": control_port, "RABBITMQ_CTL_DIST_PORT_MAX": control_port,
        }
        self.log_path = self.home / "output"

    def port(self) -> int:
        port = ReservedPort()
        self.cleanup.callback(port.release)
        return port.number

    def spawn(self, *command: str, **environment: str) -> Process:
        process = Process(command, self.log_path, {**self.environment, **environment})
        self.cleanup.callback(process.kill)
        return process

    def start_node(self, name: str) -> int:
        folder, amqp_port = self.home / name, self.port()
        folder.mkdir()
        members = [f"cluster_formation.classic_config.nodes.{number} = {member}\n"
                   for number, member in enumerate(self.NAMES, 1)]
        (folder / "rabbitmq.conf").write_text(
            "".join([f"listeners.tcp.default = {HOST}:{amqp_port}\n", *members]))
        self.spawn("rabbitmq-server", RABBITMQ_NODENAME=name, RABBITMQ_DIST_PORT=str(self.port()),
                   RABBITMQ_CONFIG_FILE=f"{folder}/rabbitmq.conf",
                   RABBITMQ_ENABLED_PLUGINS_FILE=f"{folder}/plugins",
                   RABBITMQ_MNESIA_BASE=f"{folder}/data", RABBITMQ_LOG_BASE=f"{folder}/log",
                   RABBITMQ_PID_FILE=f"{folder}/pid")
        return amqp_port

    def start(self) -> Broker:
        # Erlang would otherwise start its port mapper as a daemon, which nothing would stop.
        self.spawn("epmd")
        ports = [self.start_node(name) for name in self.NAMES]
        try:
            wait_for(lambda: all(map(answers_login, ports)), "RabbitMQ to start", seconds=180)
            check = self.spawn("rabbitmqctl", "-n", self.NAMES[0], "await_online_nodes", "3")
            if check.wait(60) != 0:
                raise ClusterError("the RabbitMQ nodes did not form one cluster")
        except ClusterError as error:
            raise ClusterError(f"{error}:\n{self.log_path.read_text()[-4000:]}") from None
        return Broker("RabbitMQ", [f"amqp://{HOST}:{port}" for port in ports],
                      [int((self.home / name / "pid").read_text()) for name in self.NAMES],
                      ["--quorum"])


@contextlib.contextmanager
def rabbitmq(prefix: Path) -> Iterator[Broker]:
    install_rabbitmq(prefix)
    with contextlib.ExitStack() as cleanup:
        yield RabbitCluster(prefix, cleanup).start()
