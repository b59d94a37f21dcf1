"""Moves one node's wall clock with libfaketime, and leaves its monotonic clock alone."""

import contextlib
import email.utils
import http.client
import time
from collections.abc import Sequence
from pathlib import Path

from local_cluster import Node, wait_for
from processes import HOST

from .machine import faketime_library


def offset_path(node: Node) -> Path:
    return node.log_path.with_suffix(".clock")


def prepare(node: Node) -> None:
    """Before the node starts."""
    offset_path(node).write_text("+0\n")
    node.prefix += ["env", f"LD_PRELOAD={faketime_library()}"]
    node.environment |= {
        "FAKETIME_TIMESTAMP_FILE": str(offset_path(node)),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }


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
