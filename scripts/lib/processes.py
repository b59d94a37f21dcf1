"""Child processes that never outlive their parent, ports for them, and what they consume."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

HOST = "127.0.0.1"

# Below the kernel's range for outgoing connections, one of which could otherwise take the port of
# a node while it restarts.
FREE_PORTS = range(16000, 25000)


class ReservedPort:
    """A free loopback port that no other ReservedPort gets, in any process, until released."""

    def __init__(self) -> None:
        for self.number in random.SystemRandom().sample(FREE_PORTS, 1000):
            # An abstract socket name is a lock that the kernel drops with its owner.
            self._lock = socket.socket(socket.AF_UNIX)
            try:
                self._lock.bind(f"\0warren-port-{self.number}")
                socket.create_server((HOST, self.number)).close()
                return
            except OSError:
                self.release()
        raise OSError(f"no free port from {FREE_PORTS.start} to {FREE_PORTS.stop}")

    def release(self) -> None:
        self._lock.close()


class Guard:
    """Runs a command when this program ends, even by SIGKILL: it waits for a pipe to close."""

    def __init__(self, *command: str) -> None:
        self._shell = subprocess.Popen(["bash", "-c", 'read -r _; "$@"', "guard", *command],
                                       stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                                       stderr=subprocess.DEVNULL, start_new_session=True)

    def fire(self) -> None:
        self._shell.communicate(b"\n")

    def cancel(self) -> None:
        with self._shell:
            self._shell.kill()


class Process:
    """A command in a process group of its own, with its output appended to a log."""

    def __init__(self, command: Sequence[str], log_path: Path,
                 environment: Mapping[str, str]) -> None:
        with log_path.open("ab") as log:
            self._child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log,
                                           stderr=log, env={**os.environ, **environment},
                                           start_new_session=True)
        self.pid = self._child.pid
        self._guard = Guard("kill", "-KILL", "--", f"-{self.pid}")

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs after `seconds`."""
        try:
            return self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def kill(self) -> int:
        """Ends whatever is left of the group, and gives the command's exit status."""
        family = [] if self._child.returncode is not None else self.family()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        status = self._child.wait()
        # Only the command is ours to wait for, but its children hold ports and locks too.
        while any(is_alive(pid) for pid in family):
            time.sleep(0.005)
        self._guard.cancel()
        return status

    def family(self) -> list[int]:
        """The command and its descendants in the same group, parents first."""
        found = [self.pid]
        for pid in found:
            with contextlib.suppress(OSError):
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                found += [child for child in map(int, children) if os.getpgid(child) == self.pid]
        return found

    def pid_running(self, program: Path) -> int:
        """Of the descendant that runs `program`, or else of the command."""
        for pid in self.family():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/exe").samefile(program):
                    return pid
        return self.pid


def _stat_field(pid: int, number: int) -> str:
    """A field of /proc/PID/stat from the third on, numbered as in proc(5)."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[number - 3]


def is_alive(pid: int) -> bool:
    try:
        return _stat_field(pid, 3) != "Z" or int(_stat_field(pid, 20)) > 1
    except OSError:
        return False


def cpu_seconds(pid: int) -> float:
    return (int(_stat_field(pid, 14)) + int(_stat_field(pid, 15))) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return int(_stat_field(pid, 24)) * os.sysconf("SC_PAGE_SIZE")
