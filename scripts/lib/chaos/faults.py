"""Each fault: how it is injected, what must hold while it lasts, what shows that it took effect,
and how it is undone."""

import contextlib
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from local_cluster import Node, wait_for

from . import clocks, disks, network
from .history import Blocked, Delivered, Kind, Sent
from .stage import Injection, Stage
from .workload import blocking_channel

SYNC_DELAY_SECONDS = 0.3
LOSS_PERCENT = 5
BELOW_ALARM_BYTES = 128 * disks.MIB
REJOINED = "has caught up and is now a voter"


def endure_without(stage: Stage, absent: Sequence[Node], seconds: float) -> None:
    rest = stage.others(*absent)
    if len(rest) > len(absent):
        stage.endure(seconds, serving=rest, minority=absent)
    else:
        stage.endure(seconds, minority=stage.nodes)


def victims_of(stage: Stage, absent: Sequence[Node]) -> Sequence[Node]:
    return absent if len(stage.others(*absent)) > len(absent) else stage.nodes


@contextlib.contextmanager
def ended(stage: Stage, nodes: Sequence[Node], how: signal.Signals) -> Iterator[Injection]:
    """On leaving, the nodes start again."""
    with stage.fault(f"{how.name} to {stage.describe(*nodes)}", victims_of(stage, nodes)) as fault:
        for node in nodes:
            node.signal(how)
        statuses = {node.wait_exit() for node in nodes}
        due = -how if how == signal.SIGKILL else 0
        if statuses != {due}:
            stage.fail(f"after {how.name} the exit statuses were {sorted(statuses)}")
        fault.evidence = "killed by the signal" if how == signal.SIGKILL else "it exited"
        yield fault
        stage.cluster.start(nodes, wait=False)


@contextlib.contextmanager
def frozen(stage: Stage, node: Node) -> Iterator[Injection]:
    with stage.fault(f"freeze {stage.describe(node)}", [node]) as fault:
        node.freeze()
        wait_for(lambda: "State:\tT" in Path(f"/proc/{node.pid}/status").read_text(),
                 f"{node} to freeze")
        fault.evidence = "the process was stopped"
        yield fault
        node.thaw()


@contextlib.contextmanager
def dropping(stage: Stage, name: str, links: Sequence[network.Link], victims: Sequence[Node],
             percent: int = 100) -> Iterator[Injection]:
    with stage.fault(name, victims) as fault:
        network.drop(links, percent)
        yield fault
        if count := network.dropped_packets():
            fault.evidence = f"{count} packets dropped"
        network.heal()


def isolated(stage: Stage, node: Node) -> contextlib.AbstractContextManager[Injection]:
    return dropping(stage, f"cut off {stage.describe(node)}",
                    network.both_ways(node, stage.others(node)), [node])


def kill(stage: Stage, nodes: Sequence[Node], seconds: float) -> None:
    with ended(stage, nodes, signal.SIGKILL):
        endure_without(stage, nodes, seconds)


def restart(stage: Stage, node: Node) -> None:
    with ended(stage, [node], signal.SIGTERM):
        endure_without(stage, [node], 0.2)


def freeze(stage: Stage, node: Node, seconds: float) -> None:
    with frozen(stage, node):
        endure_without(stage, [node], seconds)


def isolate(stage: Stage, node: Node, seconds: float) -> None:
    with isolated(stage, node):
        endure_without(stage, [node], seconds)


def all_links(stage: Stage) -> list[network.Link]:
    return [(node, other) for node in stage.nodes for other in stage.others(node)]


def isolate_all(stage: Stage, seconds: float) -> None:
    with dropping(stage, "cut every link", all_links(stage), stage.nodes):
        endure_without(stage, stage.nodes, seconds)


def cut_one_way(stage: Stage, node: Node, is_inbound: bool, seconds: float) -> None:
    links = [(other, node) if is_inbound else (node, other) for other in stage.others(node)]
    name = f"drop all packets {'to' if is_inbound else 'from'} {stage.describe(node)}"
    with dropping(stage, name, links, [node]):
        endure_without(stage, [node], seconds)


def bridge(stage: Stage, seconds: float) -> None:
    """The leader keeps a majority through the node in the middle, so it has to stay."""
    leader, follower = stage.leader(), stage.follower()
    with dropping(stage, f"cut only the link between {stage.describe(leader)} and {follower}",
                  network.both_ways(leader, [follower]), [follower]):
        stage.endure(seconds, serving=stage.others(follower))


def lose_packets(stage: Stage, seconds: float) -> None:
    with dropping(stage, f"lose {LOSS_PERCENT}% of the packets between nodes", all_links(stage), [],
                  LOSS_PERCENT):
        stage.endure(seconds, serving=stage.nodes)


def slow_disks(stage: Stage, nodes: Sequence[Node], seconds: float) -> None:
    name = f"delay every sync by {SYNC_DELAY_SECONDS} s on {stage.describe(*nodes)}"
    with stage.fault(name) as fault, contextlib.ExitStack() as tracers:
        counters = [tracers.enter_context(disks.delayed_syncs(node, SYNC_DELAY_SECONDS))
                    for node in nodes]
        stage.endure(seconds, serving=stage.nodes, least_latency=SYNC_DELAY_SECONDS,
                     minority=stage.nodes if len(nodes) > len(stage.others(*nodes)) else [])
        fault.evidence = f"{sum(count() for count in counters)} syncs delayed"


def nearly_fill_disk(stage: Stage, node: Node) -> None:
    position = len(stage.history.events)
    with stage.fault(f"leave little disk to {stage.describe(node)}") as fault:
        disks.leave_free(node, BELOW_ALARM_BYTES)
        for each in stage.nodes:
            wait_for(lambda: any(event.node == each.id
                                 for event in stage.history.of(Blocked, position)),
                     f"{each} to block its publishers")
        fault.evidence = "every node blocked its publishers"
        stage.endure(1)
        disks.leave_free(node, disks.ROOMY_BYTES)


def fill_disk(stage: Stage, node: Node) -> None:
    with stage.fault(f"leave no disk to {stage.describe(node)}", [node]) as fault:
        disks.leave_free(node, 0)
        # Publishers are soon blocked, so declarations use up the room that the log has reserved.
        with blocking_channel(stage.others(node)[0]) as channel:
            def has_stopped() -> bool:
                for _ in range(20):
                    channel.queue_declare("ballast", arguments={"ballast": "x" * 60_000})
                return not node.is_running()

            wait_for(has_stopped, f"{node} to stop on its full disk", 120)
        if node.wait_exit() > 0 and "space" in node.log_tail(5):
            fault.evidence = "the node stopped, and named the cause"
        endure_without(stage, [node], 1)
        disks.leave_free(node, disks.ROOMY_BYTES)
        node.start(wait=False)


def start_and_rejoin(node: Node, fault: Injection) -> None:
    rejoin_count = node.log().count(REJOINED)
    node.start(wait=False)
    wait_for(lambda: node.log().count(REJOINED) > rejoin_count,
             f"{node} to notice its loss and recover from the others")
    fault.evidence = "the node recovered from the others as a new member"


def damage(stage: Stage, node: Node, how: str) -> None:
    with stage.fault(f"kill {stage.describe(node)} and {how} a file of its log", [node]) as fault:
        node.kill()
        disks.DAMAGES[how](*disks.find_stored_message(node))
        endure_without(stage, [node], 0.2)
        start_and_rejoin(node, fault)


def wipe(stage: Stage, node: Node) -> None:
    with stage.fault(f"kill {stage.describe(node)} and delete its data", [node]) as fault:
        node.wipe()
        endure_without(stage, [node], 0.2)
        start_and_rejoin(node, fault)


def await_timers(stage: Stage) -> None:
    """Until a delay and a TTL that are yet to begin have ended."""
    position = len(stage.history.events)

    def have_fired() -> bool:
        sent = {event.message for event in stage.history.of(Sent, position)}
        return {Kind.DELAYED, Kind.EXPIRED} <= {
            event.queue for event in stage.history.of(Delivered, position) if event.message in sent}

    wait_for(have_fired, "a delay and a TTL to end")


def jump_clocks(stage: Stage, nodes: Sequence[Node], hours: int) -> None:
    with stage.fault(f"move the wall clock of {stage.describe(*nodes)} by {hours:+d} h") as fault:
        clocks.set_offset(nodes, hours * 3600)
        fault.evidence = "its HTTP answers bore the wrong date"
        await_timers(stage)
        clocks.set_offset(nodes, 0)
