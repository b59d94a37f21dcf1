"""One run: three nodes, the workload on them, and the history of both."""

import contextlib
import random
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from local_cluster import ClusterError, LocalCluster, Node, wait_for

from . import clocks, disks, network
from .history import Failure, Fault, FinalState, History, NoMajority
from .machine import Need
from .workload import Workload

NODE_COUNT = 3
SETTLE_SECONDS = 0.5


def status_of(node: Node) -> Any:
    try:
        return node.api("cluster")
    except OSError as error:
        raise ClusterError(f"{node} does not answer GET /api/cluster: {error}") from None


@dataclass
class Injection:
    """A fault that is under way. Whoever injects it says what showed that it took effect."""

    start: float
    evidence: str = ""


class Stage:
    def __init__(self, cluster: LocalCluster, seed: int) -> None:
        self.cluster = cluster
        self.nodes = cluster.nodes
        self.history = History()
        self.random = random.Random(seed)
        self.workload = Workload(self.nodes, self.history, seed)

    def say(self, text: str) -> None:
        line = f"  {self.history.now():7.2f} s  {text}"
        print(line, flush=True)
        with (self.cluster.directory / "timeline.log").open("a") as timeline:
            print(time.strftime("%T", time.gmtime()), line, file=timeline)

    def fail(self, text: str, ends_run: bool = False) -> None:
        self.history.add(Failure(self.history.now(), text, ends_run))

    def leader(self) -> Node:
        return self.cluster.leader()

    def follower(self) -> Node:
        return self.random.choice(self.cluster.followers())

    def any_node(self) -> Node:
        return self.random.choice([self.leader, self.follower])()

    def others(self, *nodes: Node) -> list[Node]:
        return [node for node in self.nodes if node not in nodes]

    def describe(self, *nodes: Node) -> str:
        leader = self.leader()
        return ", ".join(f"{node} (leader)" if node is leader else str(node) for node in nodes)

    @contextlib.contextmanager
    def fault(self, name: str, victims: Sequence[Node] = ()) -> Iterator[Injection]:
        """The body injects a fault and undoes it; then the cluster has to become whole again. Only
        the victims may drop their clients meanwhile."""
        self.say(name)
        injection = Injection(self.history.now())
        try:
            yield injection
            self.say(f"  undone ({injection.evidence or 'it had no effect'})")
            self._await_health()
        finally:
            self.history.add(Fault(injection.start, self.history.now(), name,
                                   tuple(node.id for node in victims), injection.evidence))
        self.say(f"  all nodes serve; {self.leader()} leads")
        time.sleep(SETTLE_SECONDS)

    def endure(self, seconds: float, serving: Sequence[Node] = (), minority: Sequence[Node] = (),
               least_latency: float | None = None) -> None:
        """Lets a fault last. The `serving` nodes must confirm messages, and the `minority` must
        not, or not sooner than `least_latency`."""
        start = self.history.now()
        time.sleep(seconds)
        self.workload.await_confirms(serving)
        if minority:
            self.history.add(NoMajority(start, self.history.now(),
                                        tuple(node.id for node in minority), least_latency))

    def play(self, act: Callable[["Stage"], None]) -> None:
        try:
            self.cluster.start()
            self.workload.start()
            self._await_health()
            self.say(f"all nodes serve; {self.leader()} leads")
            time.sleep(SETTLE_SECONDS)
            act(self)
            self.say("consume all that is left")
            self.workload.drain()
            self._record_final_states()
            self.cluster.stop()
        except (ClusterError, ProcessLookupError) as error:
            self.fail(str(error), ends_run=True)
        finally:
            self.workload.close()
        for text in self.cluster.take_faults():
            self.fail(text)

    def keep_records(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        self.history.save(directory / "history.jsonl")
        for path in self.cluster.directory.glob("*.log"):
            shutil.copy(path, directory)

    def _await_health(self) -> None:
        def is_whole(node: Node) -> bool:
            members = status_of(node)["members"]
            return len(members) == NODE_COUNT and all(
                member["voter"] and member["serving"] for member in members)

        self.workload.await_confirms(self.nodes)
        wait_for(lambda: all(map(is_whole, self.nodes)), "all nodes to serve and vote")
        self.workload.await_confirms(self.nodes)
        self.workload.await_connections()

    def _record_final_states(self) -> None:
        def read_at_one_index() -> list[Any] | None:
            statuses = [status_of(node) for node in self.nodes]
            return statuses if len({each["applied_index"] for each in statuses}) == 1 else None

        for status in wait_for(read_at_one_index, "all nodes to apply the same entries"):
            self.history.add(FinalState(self.history.now(), status["node_id"],
                                        status["applied_index"], status["digest"]))


@contextlib.contextmanager
def set_stage(binary: Path, needs: Collection[Need], seed: int) -> Iterator[Stage]:
    """The needs must have been obtained."""
    with LocalCluster(binary, NODE_COUNT) as cluster, contextlib.ExitStack() as cleanup:
        if Need.NETWORK in needs:
            network.prepare(cluster.nodes)
        for node in cluster.nodes:
            if Need.SMALL_DISKS in needs:
                cleanup.enter_context(disks.small_disk(node))
            if Need.FAKE_CLOCKS in needs:
                cleanup.enter_context(clocks.fake_clock(node))
        yield Stage(cluster, seed)
