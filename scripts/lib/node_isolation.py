"""Cuts a running node off from its peers on the same loopback address. Needs root.

The rules name nothing but the cluster's own peer ports, and last only as long as the context.
"""

import contextlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from chaos.machine import run

CGROUP_ROOT = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def own_cgroup(pid: int) -> Iterator[str]:
    """Yields the nftables match for the sockets that the process opens from now on. Nothing else
    tells its dials from those of the other nodes, which come from the same address and user."""
    mount = Path(run("findmnt", "--first-only", "-nt", "cgroup2", "-o", "TARGET").strip())
    home = mount / Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = home / f"warren-isolated-{pid}"
    cgroup.mkdir()
    try:
        (cgroup / "cgroup.procs").write_text(str(pid))
        yield (f"socket cgroupv2 level {len(cgroup.relative_to(mount).parts)} "
               f'"{cgroup.relative_to(CGROUP_ROOT)}"')
    finally:
        with contextlib.suppress(ProcessLookupError):
            (home / "cgroup.procs").write_text(str(pid))
        cgroup.rmdir()


def open_dials(pid: int, peer_ports: Collection[int]) -> Iterator[str]:
    for local, remote in re.findall(rf":(\d+) +\S+:(\d+) .*pid={pid},", run("ss", "-Htnp")):
        if int(remote) in peer_ports:
            yield f"tcp sport {local} tcp dport {remote}"
            yield f"tcp sport {remote} tcp dport {local}"


@contextlib.contextmanager
def isolated(pid: int, own_port: int, peer_ports: Collection[int]) -> Iterator[None]:
    table = f"ip warren_isolated_{pid}"
    with own_cgroup(pid) as new_sockets:
        matches = [f"tcp sport {own_port}", f"tcp dport {own_port}", *open_dials(pid, peer_ports),
                   *(f"tcp dport {port} {new_sockets}" for port in peer_ports)]
        run("nft", "-f", "-", text="\n".join([
            f"add table {table}",
            f"add chain {table} drops {{ type filter hook output priority 0; }}",
            *(f"add rule {table} drops oif lo {match} drop" for match in matches), ""]))
        try:
            yield
        finally:
            run("nft", f"delete table {table}")
