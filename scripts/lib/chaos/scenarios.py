"""The scenarios. Each is one round of faults, which a longer run repeats."""

from collections.abc import Callable
from dataclasses import dataclass

from . import disks, faults
from .machine import Need
from .stage import Stage

# A fault that outlasts the five seconds of a lease takes another way than one that does not.
BRIEF_SECONDS = 2.0
LONG_SECONDS = 6.5
MIX_SECONDS = 25


@dataclass(frozen=True)
class Scenario:
    summary: str
    play_round: Callable[[Stage], None]
    needs: tuple[Need, ...] = ()
    default_seconds: float = 0

    def play(self, stage: Stage, seconds: float | None) -> None:
        end = stage.history.now() + (self.default_seconds if seconds is None else seconds)
        self.play_round(stage)
        while stage.history.now() < end:
            self.play_round(stage)


def kill_leader(stage: Stage) -> None:
    faults.kill(stage, [stage.leader()], 1)


def kill_follower(stage: Stage) -> None:
    faults.kill(stage, [stage.follower()], 1)


def kill_majority(stage: Stage) -> None:
    faults.kill(stage, stage.others(stage.leader()), BRIEF_SECONDS)
    faults.kill(stage, stage.others(stage.follower()), BRIEF_SECONDS)


def kill_all(stage: Stage) -> None:
    faults.kill(stage, stage.nodes, 1)


def rolling_restart(stage: Stage) -> None:
    for node in stage.nodes:
        faults.restart(stage, node)


def freeze(stage: Stage) -> None:
    faults.freeze(stage, stage.leader(), LONG_SECONDS)
    faults.freeze(stage, stage.any_node(), BRIEF_SECONDS)


def partition(stage: Stage) -> None:
    faults.isolate(stage, stage.leader(), LONG_SECONDS)
    faults.isolate(stage, stage.follower(), BRIEF_SECONDS)
    faults.isolate_all(stage, BRIEF_SECONDS)


def one_way(stage: Stage) -> None:
    for is_inbound in (True, False):
        faults.cut_one_way(stage, stage.leader(), is_inbound, LONG_SECONDS)


def slow_disk(stage: Stage) -> None:
    faults.slow_disks(stage, [stage.any_node()], BRIEF_SECONDS)
    faults.slow_disks(stage, stage.others(stage.leader()), BRIEF_SECONDS)
    faults.slow_disks(stage, stage.others(stage.follower()), BRIEF_SECONDS)


def full_disk(stage: Stage) -> None:
    faults.nearly_fill_disk(stage, stage.any_node())
    faults.fill_disk(stage, stage.any_node())


def damaged_files(stage: Stage) -> None:
    for how in disks.DAMAGES:
        faults.damage(stage, stage.any_node(), how)
        faults.kill(stage, [stage.leader()], 0.2)


def wiped_node(stage: Stage) -> None:
    """In the end no node is left that received the first messages from their publishers."""
    for node in stage.random.sample(stage.nodes, len(stage.nodes)):
        faults.wipe(stage, node)


def clock_jump(stage: Stage) -> None:
    faults.jump_clocks(stage, [stage.leader()], 24)
    faults.jump_clocks(stage, stage.nodes, -24)


def random_mix(stage: Stage) -> None:
    chance = stage.random
    node = stage.any_node()
    seconds = chance.uniform(0.1, LONG_SECONDS)
    choices: list[Callable[[], None]] = [
        lambda: faults.kill(stage, [node], seconds / 3),
        lambda: faults.kill(stage, stage.others(node), seconds),
        lambda: faults.kill(stage, stage.nodes, seconds / 3),
        lambda: faults.restart(stage, node),
        lambda: faults.freeze(stage, node, seconds),
        lambda: faults.isolate(stage, node, seconds),
        lambda: faults.isolate_all(stage, seconds),
        lambda: faults.cut_one_way(stage, node, chance.random() < 0.5, seconds),
        lambda: faults.bridge(stage, seconds),
        lambda: faults.lose_packets(stage, BRIEF_SECONDS),
        lambda: faults.slow_disks(stage, chance.choice([[node], stage.others(node)]), seconds / 3),
        lambda: faults.damage(stage, node, chance.choice(list(disks.DAMAGES))),
        lambda: faults.wipe(stage, node),
        lambda: faults.jump_clocks(stage, [node], chance.choice([-24, 24])),
    ]
    chance.choice(choices)()


SCENARIOS = {
    "kill-leader": Scenario("kill -9 the leader", kill_leader),
    "kill-follower": Scenario("kill -9 a follower", kill_follower),
    "kill-majority": Scenario("kill -9 two nodes at once", kill_majority),
    "kill-all": Scenario("kill -9 all nodes at once", kill_all),
    "rolling-restart": Scenario("stop and start each node in turn", rolling_restart),
    "freeze": Scenario("SIGSTOP a node, for longer and for shorter than its lease", freeze),
    "partition": Scenario("cut off the leader, a follower, then every node", partition,
                          (Need.NETWORK,)),
    "one-way": Scenario("drop all packets to the leader, then all from it", one_way,
                        (Need.NETWORK,)),
    "bridge": Scenario("cut the leader from one follower, while the other reaches both",
                       lambda stage: faults.bridge(stage, LONG_SECONDS), (Need.NETWORK,)),
    "packet-loss": Scenario(f"lose {faults.LOSS_PERCENT}% of the packets between nodes",
                            lambda stage: faults.lose_packets(stage, LONG_SECONDS),
                            (Need.NETWORK,)),
    "slow-disk": Scenario("delay every sync on one node, then on two", slow_disk, (Need.STRACE,)),
    "full-disk": Scenario("leave a node little disk, then none", full_disk, (Need.SMALL_DISKS,)),
    "damaged-files": Scenario("corrupt, truncate, empty and delete a file, then kill the leader",
                              damaged_files),
    "wiped-node": Scenario("replace each node in turn by an empty one", wiped_node),
    "clock-jump": Scenario("move wall clocks a day ahead and a day back", clock_jump,
                           (Need.FAKE_CLOCKS,)),
    "random": Scenario("faults of those kinds, but for the full disk, as the seed picks them",
                       random_mix, (Need.NETWORK, Need.STRACE, Need.FAKE_CLOCKS), MIX_SECONDS),
}
