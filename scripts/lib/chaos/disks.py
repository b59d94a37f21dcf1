"""Slow, small and damaged disks."""

import contextlib
import os
import shutil
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from local_cluster import ClusterError, Node, wait_for
from processes import Process

from .clients import body_prefix
from .history import Kind
from .machine import MachineError, run

MIB = 1 << 20
ROOMY_BYTES = 2048 * MIB  # A tmpfs takes memory only for what is in it.


@contextlib.contextmanager
def delayed_syncs(node: Node, seconds: float) -> Iterator[Callable[[], int]]:
    """Yields a function that counts the calls delayed so far."""
    trace_path = node.log_path.with_suffix(".strace")
    trace_path.write_text("")
    calls = "fsync,fdatasync"
    strace = Process(["strace", "--follow-forks", f"--attach={node.pid}", f"--trace={calls}",
                      f"--inject={calls}:delay_enter={seconds}s"], trace_path, {})
    try:
        wait_for(lambda: "DELAYED" in trace_path.read_text(), f"{node} to sync under strace")
        yield lambda: trace_path.read_text().count("DELAYED")
        os.kill(strace.pid, signal.SIGTERM)
        strace.wait(10)
    finally:
        strace.kill()


@contextlib.contextmanager
def small_disk(node: Node) -> Iterator[None]:
    """Puts a node that has not started yet on a file system whose size can be changed."""
    node.data_dir.mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={ROOMY_BYTES},mode=700", "tmpfs", str(node.data_dir))
    try:
        yield
    finally:
        node.kill()
        run("umount", str(node.data_dir))


def leave_free(node: Node, free_bytes: int) -> None:
    def resize() -> bool:
        size_bytes = shutil.disk_usage(node.data_dir).used + free_bytes
        with contextlib.suppress(MachineError):  # The node has outgrown that size meanwhile.
            run("mount", "-o", f"remount,size={size_bytes}", str(node.data_dir))
            return True
        return False

    wait_for(resize, f"the disk of {node} to change its size")


def find_stored_message(node: Node) -> tuple[Path, int]:
    """The newest file that holds a message which is still queued, and that message's offset."""
    files = [path for path in node.data_dir.rglob("*")
             if path.is_file() and "set-aside" not in path.parts]
    for path in sorted(files, key=lambda path: path.stat().st_mtime, reverse=True):
        if (offset := path.read_bytes().find(body_prefix(Kind.BACKLOG))) >= 0:
            return path, offset
    raise ClusterError(f"no file of {node} holds a queued message")


def flip_byte(path: Path, offset: int) -> None:
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 0xFF]), offset)


DAMAGES: dict[str, Callable[[Path, int], None]] = {
    "flip a byte in": flip_byte,
    "truncate": os.truncate,
    "empty": lambda path, _: os.truncate(path, 0),
    "delete": lambda path, _: path.unlink(),
}
