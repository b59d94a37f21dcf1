"""Breaks a three-node cluster while clients use it, and checks that Warren kept its promises.

Exit status: 0 if it did; 1 if it did not, or missed a timing; 2 if something could not be run.
"""

import argparse
import enum
import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

from . import checker, machine
from .history import Confirmed, Delivered, Disconnected, History
from .machine import MachineError, Need
from .scenarios import SCENARIOS
from .stage import Stage, set_stage
from .timings import ROWS, RUNS, Samples, Timings, print_table

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES_SHOWN = 3
SUMMARIES = {name: scenario.summary for name, scenario in SCENARIOS.items()} | {
    "all": "all of the above, in about four minutes",
    "timings": f"how long clients notice each failure, as medians of {RUNS} runs",
}


class Outcome(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


def print_verdict(history: History) -> bool:
    deliveries = list(history.of(Delivered))
    print(f"  {len(list(history.of(Confirmed))):,} confirms, {len(deliveries):,} deliveries "
          f"({sum(each.redelivered for each in deliveries):,} of them again), "
          f"{len(list(history.of(Disconnected)))} connections lost")
    violations = checker.check(history)
    for promise in checker.PROMISES:
        if texts := [violation.text for violation in violations if violation.promise == promise]:
            print(f"  BROKEN: {promise} ({len(texts):,})")
            for text in texts[:EXAMPLES_SHOWN]:
                print(f"      {text}")
    if not violations:
        print(f"  PASSED: all {len(checker.PROMISES)} checks")
    return not violations


def run(name: str, needs: Collection[Need], act: Callable[[Stage], None],
        options: argparse.Namespace) -> Outcome:
    print(f"\n{name}: {SUMMARIES[name]}", flush=True)
    for need in needs:
        if advice := machine.obtain(need):
            print(f"  SKIPPED: {advice}")
            return Outcome.SKIPPED
    with set_stage(options.binary, needs, options.seed) as stage:
        stage.play(act)
        if print_verdict(stage.history):
            return Outcome.PASSED
        directory = options.failures / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{options.seed}"
        stage.keep_records(directory)
        print(f"  The history and the logs are in {directory}")
        return Outcome.FAILED


def run_timings(options: argparse.Namespace) -> Outcome:
    samples: Samples = {row: [] for row in ROWS}
    outcome = run("timings", [Need.NETWORK], lambda stage: Timings(stage, samples).measure(),
                  options)
    return Outcome.FAILED if outcome == Outcome.PASSED and not print_table(samples) else outcome


def run_named(name: str, options: argparse.Namespace) -> Outcome:
    if name == "timings":
        return run_timings(options)
    scenario = SCENARIOS[name]
    return run(name, scenario.needs, lambda stage: scenario.play(stage, options.duration), options)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="see --list")
    parser.add_argument("--list", action="store_true", help="list the scenarios")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000),
                        help="picks the faults and the messages (default: a new one)")
    parser.add_argument("--duration", type=float, metavar="SECONDS",
                        help="repeat each scenario's faults for at least this long")
    parser.add_argument("--binary", type=Path, metavar="FILE",
                        default=os.environ.get("WARREN", ROOT / "build" / "warren"),
                        help="the warren to test (default: $WARREN, or build/warren)")
    parser.add_argument("--failures", type=Path, metavar="DIR", default=ROOT / "chaos-failures",
                        help="where a failed run is kept (default: chaos-failures)")
    options = parser.parse_args()
    if options.list:
        return options
    if not options.names:
        parser.error("name a scenario, or `all`; --list shows them")
    for name in options.names:
        if name not in SUMMARIES:
            parser.error(f"there is no scenario '{name}'; --list shows them")
    if not options.binary.is_file():
        parser.error(f"{options.binary} does not exist: run scripts/build")
    return options


def main() -> int:
    options = parse_options()
    if options.list:
        for name, summary in SUMMARIES.items():
            print(f"{name:17}{summary}")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    names = [each for name in options.names for each in (SCENARIOS if name == "all" else [name])]
    print(f"Testing {options.binary} with --seed {options.seed}")
    try:
        outcomes = [(name, run_named(name, options)) for name in names]
    except (MachineError, KeyboardInterrupt) as error:
        print(f"scripts/chaos: {str(error) or 'interrupted'}", file=sys.stderr)
        return 2
    print()
    for name, outcome in outcomes:
        if outcome != Outcome.PASSED:
            print(f"{outcome}: {name}")
    counts = Counter(outcome for _, outcome in outcomes)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome))
    return 1 if counts[Outcome.FAILED] else 2 if counts[Outcome.SKIPPED] else 0


if __name__ == "__main__":
    sys.exit(main())
