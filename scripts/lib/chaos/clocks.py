"""Moves one node's wall clock with libfaketime, and leaves its monotonic clock alone."""

import contextlib
import email.utils
import http.client
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from local_cluster import Node, wait_for
from processes import HOST

from .machine import faketime_library


def offset_path(node: Node) -> Path:
    return node.log_path.with_suffix(".clock")


@contextlib.contextmanager
def fake_clock(node: Node) -> Iterator[None]:
    """For a node that has not started yet."""
    offset_path(node).write_text("+0\n")
    pids_path = node.log_path.with_suffix(".pids")
    pids_path.touch()
    node.prefix += ["sh", "-c", 'echo $$ >>"$0" && exec "$@"', str(pids_path),
                    "env", f"LD_PRELOAD={faketime_library()}"]
    node.environment |= {
        "FAKETIME_TIMESTAMP_FILE": str(offset_path(node)),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }
    try:
        yield
    finally:
        node.kill()
        # The library leaves these behind when its process is killed.
        for pid in pids_path.read_text().split():
            for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
                Path("/dev/shm", name).unlink(missing_ok=True)


def measure_offset(node: Node) -> float:
    """By the Date header of the node's own HTTP server."""
    with contextlib.closing(http.client.HTTPConnection(HOST, node.http_port, timeout=5)) as link:
        link.request("GET", "/api/cluster")
        header: str = link.getresponse().headers["Date"]
    return email.utils.parsedate_to_datetime(header).timestamp() - time.time()


def set_offset(nodes: Sequence[Node], seconds: int) -> None:
    """Returns once the nodes show the new time."""
    for node in nodes:
        draft = offset_path(node).with_suffix(".draft")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(offset_path(node))
    for node in nodes:
        wait_for(lambda: abs(measure_offset(node) - seconds) < 10, f"the clock of {node} to jump")
