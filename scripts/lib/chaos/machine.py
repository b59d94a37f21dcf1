"""What faults need of this machine, and the namespaces that keep them from the rest of it."""

import ctypes
import enum
import functools
import shutil
import subprocess
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000


class MachineError(Exception):
    """A tool failed. That says nothing about Warren."""


class Need(enum.Enum):
    NETWORK = enum.auto()
    SMALL_DISKS = enum.auto()
    STRACE = enum.auto()
    FAKE_CLOCKS = enum.auto()


def run(*command: str, text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode != 0:
        raise MachineError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout


def faketime_library() -> Path | None:
    return next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


@functools.cache
def enter_namespaces() -> bool:
    """Gives this process a loopback network and mounts of its own, which end with it. Threads
    would stay behind, so there must be none yet."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        return False
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    return True


def may_attach_strace() -> bool:
    """Some kernels let only root trace a process that is not a child."""
    with subprocess.Popen(["sleep", "0.2"]) as sibling:
        return subprocess.run(["strace", "-p", str(sibling.pid)],
                              capture_output=True).returncode == 0


@functools.cache
def obtain(need: Need) -> str | None:
    """Makes it available, or says what the user has to do."""
    if need in (Need.NETWORK, Need.SMALL_DISKS):
        if not enter_namespaces():
            return "it needs namespaces of its own: run it with sudo"
    if need == Need.NETWORK and not shutil.which("nft"):
        return "it needs the package nftables"
    if need == Need.STRACE and not shutil.which("strace"):
        return "it needs the package strace"
    if need == Need.STRACE and not may_attach_strace():
        return "strace may not attach to a process: run it with sudo"
    if need == Need.FAKE_CLOCKS and not faketime_library():
        return "it needs the package libfaketime"
    return None
