"""Runs `warren bench` against a broker while watching what the broker's processes consume."""

import contextlib
import json
import statistics
import subprocess
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from benchmark.brokers import Broker
from benchmark.workloads import Figure, Workload
from processes import cpu_seconds, resident_bytes

WARM_UP_SECONDS = 2
SAMPLE_SECONDS = 0.2


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Result:
    figure: float
    cpu_us: float  # Of all three nodes, for each message.
    resident_mib: float  # The most that one node held.


@dataclass(frozen=True)
class Sample:
    at: float
    cpu_seconds: float
    resident_bytes: int


def sample(broker: Broker) -> Sample:
    try:
        return Sample(time.time(), sum(map(cpu_seconds, broker.pids)),
                      max(map(resident_bytes, broker.pids)))
    except OSError:
        raise RunFailed(f"a node of {broker.name} has died") from None


def cores_used(samples: list[Sample], start: float, seconds: float) -> float:
    first = min(samples, key=lambda sample: abs(sample.at - start))
    last = min((sample for sample in samples if sample.at > first.at), default=first,
               key=lambda sample: abs(sample.at - start - seconds))
    return (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at or 1)


@dataclass(frozen=True)
class Runner:
    binary: Path
    seconds: int
    runs: int

    def median(self, broker: Broker, workload: Workload) -> Result:
        results = [astuple(self.once(broker, workload)) for _ in range(self.runs)]
        return Result(*(statistics.median(column) for column in zip(*results)))

    def once(self, broker: Broker, workload: Workload) -> Result:
        with contextlib.ExitStack() as cleanup:
            loads = [self.launch(broker, f"{arguments} {workload.urls}", cleanup)
                     for arguments in (workload.arguments, *filter(None, [workload.beside]))]
            samples = [sample(broker)]
            while any(load.poll() is None for load in loads):
                time.sleep(SAMPLE_SECONDS)
                samples.append(sample(broker))
            report, *_ = [self.report_of(load) for load in loads]
        return self.result_of(workload, report, samples, len(broker.pids))

    def launch(self, broker: Broker, arguments: str,
               cleanup: contextlib.ExitStack) -> "subprocess.Popen[str]":
        leader, follower, other = broker.urls
        words = arguments.format(leader=leader, follower=follower, other=other).split()
        if "--count" not in words:
            words += ["--seconds", str(self.seconds), "--warm-up", str(WARM_UP_SECONDS)]
        load = cleanup.enter_context(subprocess.Popen(
            [str(self.binary), "bench", "--json", "--quiet", *broker.arguments, *words],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        cleanup.callback(load.kill)
        return load

    @staticmethod
    def report_of(load: "subprocess.Popen[str]") -> Any:
        output, errors = load.communicate()
        if load.returncode != 0:
            raise RunFailed(errors.strip() or f"warren bench exited with status {load.returncode}")
        report = json.loads(output)
        if report["nacked"] > 0:
            raise RunFailed(f"the broker nacked {report['nacked']} messages")
        return report

    def result_of(self, workload: Workload, report: Any, samples: list[Sample],
                  nodes: int) -> Result:
        figure, start, rate = workload.figure, report["started_at"], report["rate"]
        if "--count" in workload.arguments:
            # A run of a given count may fill first and drain later, so all of it counts.
            seconds = samples[-1].at - start
            messages = report["confirmed"]["count"]
        else:
            seconds, messages = self.seconds, rate * self.seconds
        cores = cores_used(samples, start, seconds)
        if figure is Figure.CPU:
            value = 100 * cores / nodes
        elif figure is Figure.RATE:
            value = rate
        else:
            stage = "confirmed" if figure is Figure.CONFIRM_P99 else "consumed"
            value = report[stage]["latency_ms"]["p99"]
        # Beside another load, the broker's time is not this one's alone.
        cpu_us = 1e6 * cores * seconds / messages if messages and not workload.beside else 0
        return Result(value, cpu_us, max(sample.resident_bytes for sample in samples) / 2**20)
