"""How long clients notice a failure of the leader, beside the targets."""

import gc
import itertools
import signal
import statistics
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from local_cluster import Node, wait_for

from . import faults
from .history import Confirmed, Delivered, Disconnected, History, Sent
from .stage import Stage, status_of

RUNS = 5
CONNECTION_FORCED = 320


@dataclass(frozen=True)
class Row:
    text: str
    target: float
    unit: str = " s"


Samples = dict[Row, list[float]]

KILL_GAP = Row("leader killed: longest gap between confirms", 0.1)
STOP_GAP = Row("leader stopped with SIGTERM: longest gap", 0.05)
FREEZE_GAP = Row("leader frozen: longest gap", 1.2)
CUT_GAP = Row("leader cut off: longest gap", 1.2)
KILL_REDELIVERY = Row("a killed node's unacked messages are redelivered", 0.2)
FREEZE_REDELIVERY = Row("a frozen node's are", 7)
CUT_REDELIVERY = Row("a cut-off node's are", 7)
CUT_NOTICE = Row("a cut-off node closes its clients with 320", 7)
RESTART = Row("all killed: from restart to the first confirm", 1.5)
HEAL = Row("a healed link is in use again", 1)
RETURN_GAP = Row("a node returns: longest gap on the others", 0.1)
RETURN_ELECTIONS = Row("a node returns: elections", 0, "")
ROWS = (KILL_GAP, STOP_GAP, FREEZE_GAP, CUT_GAP, KILL_REDELIVERY, FREEZE_REDELIVERY, CUT_REDELIVERY,
        CUT_NOTICE, RESTART, HEAL, RETURN_GAP, RETURN_ELECTIONS)


def confirm_times(history: History, node: int) -> list[float]:
    messages = {sent.message for sent in history.of(Sent)
                if sent.node == node and not sent.transaction}
    return [event.time for event in history.of(Confirmed) if event.message in messages]


def longest_gap(history: History, nodes: Collection[int], start: float, end: float) -> float:
    """Between two confirms to one publisher, of the gaps that overlap that time."""
    return max(later - earlier for node in nodes
               for earlier, later in itertools.pairwise(confirm_times(history, node))
               if later > start and earlier < end)


def print_table(all_samples: Samples) -> bool:
    """Whether every target was met."""
    print(f"\n  {'':50}{'median':>9}{'worst':>9}{'target':>9}")
    is_all_met = True
    for row in ROWS:
        samples = all_samples[row]
        median = statistics.median(samples)
        # One election is one too many, however rare.
        is_met = (median if row.target else max(samples)) <= row.target
        is_all_met &= is_met
        figures = (f"{value:.3g}{row.unit}"
                   for value in (round(median, 3), round(max(samples), 3), row.target))
        print(f"  {row.text:50}{''.join(f'{figure:>9}' for figure in figures)}"
              f"{'' if is_met else '  MISSED'}")
    return is_all_met


class Timings:
    def __init__(self, stage: Stage, samples: Samples) -> None:
        self._stage = stage
        self._history = stage.history
        self.samples = samples

    def measure(self) -> None:
        gc.disable()  # A collection would pause the clients, and look like a gap.
        for _ in range(RUNS):
            self._kill_leader()
            self._stop_leader()
            self._freeze_leader()
            self._cut_off_leader()
            self._kill_all()

    def _note_gap(self, row: Row, victim: Node, start: float) -> None:
        survivors, end = self._stage.others(victim), self._history.now()
        self._stage.workload.await_confirms(survivors)
        self.samples[row].append(
            longest_gap(self._history, [node.id for node in survivors], start, end))

    def _note_redelivery(self, row: Row, victim: Node, held: Collection[str], position: int,
                         start: float) -> None:
        def redelivery_times() -> Sequence[float]:
            times: dict[str, float] = {}
            for event in self._history.of(Delivered, position):
                if event.message in held and event.node != victim.id:
                    times.setdefault(event.message, event.time)
            return list(times.values()) if len(times) == len(held) else []

        self.samples[row].append(max(wait_for(redelivery_times, "redeliveries")) - start)

    def _term(self, victim: Node) -> int:
        return max(int(status_of(node)["term"]) for node in self._stage.others(victim))

    def _note_return(self, victim: Node, term: int, start: float) -> None:
        self._note_gap(RETURN_GAP, victim, start)
        self.samples[RETURN_ELECTIONS].append(self._term(victim) - term)

    def _kill_leader(self) -> None:
        leader = self._stage.leader()
        with self._stage.workload.holding(leader) as held:
            position = len(self._history.events)
            with faults.ended(self._stage, [leader], signal.SIGKILL) as fault:
                faults.endure_without(self._stage, [leader], 0.5)
                self._note_redelivery(KILL_REDELIVERY, leader, held, position, fault.start)
                self._note_gap(KILL_GAP, leader, fault.start)
                term, returned = self._term(leader), self._history.now()
        self._note_return(leader, term, returned)

    def _stop_leader(self) -> None:
        leader = self._stage.leader()
        with faults.ended(self._stage, [leader], signal.SIGTERM) as fault:
            faults.endure_without(self._stage, [leader], 0.5)
            self._note_gap(STOP_GAP, leader, fault.start)

    def _freeze_leader(self) -> None:
        leader = self._stage.leader()
        with self._stage.workload.holding(leader) as held:
            position = len(self._history.events)
            with faults.frozen(self._stage, leader) as fault:
                self._note_redelivery(FREEZE_REDELIVERY, leader, held, position, fault.start)
                self._note_gap(FREEZE_GAP, leader, fault.start)
                term, returned = self._term(leader), self._history.now()
        self._note_return(leader, term, returned)

    def _cut_off_leader(self) -> None:
        leader = self._stage.leader()
        with self._stage.workload.holding(leader) as held:
            position = len(self._history.events)
            with faults.isolated(self._stage, leader) as fault:
                self._note_redelivery(CUT_REDELIVERY, leader, held, position, fault.start)
                notices = wait_for(
                    lambda: [event.time for event in self._history.of(Disconnected, position)
                             if event.node == leader.id and event.code == CONNECTION_FORCED],
                    f"{leader} to close its clients with {CONNECTION_FORCED}")
                self.samples[CUT_NOTICE].append(notices[0] - fault.start)
                self._note_gap(CUT_GAP, leader, fault.start)
                # So that the heal does not always come at the same point between two dials.
                time.sleep(self._stage.random.random())
                term, returned = self._term(leader), self._history.now()
        self.samples[HEAL].append(self._first_confirm([leader], returned) - returned)
        self._note_return(leader, term, returned)

    def _kill_all(self) -> None:
        with faults.ended(self._stage, self._stage.nodes, signal.SIGKILL):
            time.sleep(0.2)
            restarted = self._history.now()
        self.samples[RESTART].append(self._first_confirm(self._stage.nodes, restarted) - restarted)

    def _first_confirm(self, nodes: Sequence[Node], start: float) -> float:
        return min(moment for node in nodes for moment in confirm_times(self._history, node.id)
                   if moment > start)
