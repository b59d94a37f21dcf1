"""Drops packets between chosen nodes, in this process's own network namespace.

All nodes share one address, and either end of a pair may dial, so a packet's ports do not tell who
dialled. Each node therefore runs in a group of its own, and nftables notes the ports of each SYN
under the group that sent it. Connection tracking could do that too, but it forgets a connection on
seeing a reset, even one that we then drop, and would let the other end's packets through.
"""

import json
from collections.abc import Iterable, Sequence

from local_cluster import Node

from .machine import run

TABLE = "ip warren_chaos"
FIRST_GROUP_ID = 61000

Link = tuple[Node, Node]  # From the first to the second only.


def both_ways(node: Node, others: Iterable[Node]) -> list[Link]:
    return [link for other in others for link in ((node, other), (other, node))]


def nft(commands: Iterable[str]) -> None:
    """All take effect at once."""
    run("nft", "-f", "-", text="\n".join(commands) + "\n")


def prepare(nodes: Sequence[Node]) -> None:
    """Before the nodes start."""
    commands = [
        f"add table {TABLE}", f"delete table {TABLE}", f"add table {TABLE}",
        f"add chain {TABLE} dials {{ type filter hook output priority 0; }}",
        # A drop on output would be reported to the sender.
        f"add chain {TABLE} drops {{ type filter hook input priority 0; }}",
        *(f"add set {TABLE} dialled_by_{node.id} "
          "{ type inet_service . inet_service; flags dynamic; }" for node in nodes)]
    for node in nodes:
        group_id = FIRST_GROUP_ID + node.id
        node.prefix += ["setpriv", f"--regid={group_id}", "--keep-groups"]
        for other in nodes:
            verb = "add" if other is node else "delete"  # Another may have had the port before.
            commands.append(f"add rule {TABLE} dials tcp flags == syn meta skgid {group_id} "
                            f"{verb} @dialled_by_{other.id} {{ tcp sport . tcp dport }}")
    nft(commands)


def drop(links: Iterable[Link], percent: int = 100) -> None:
    chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
    nft(f"add rule {TABLE} drops {match} {chance} counter drop" for sender, receiver in links
        for match in (
            f"tcp dport {receiver.peer_port} tcp sport . tcp dport @dialled_by_{sender.id}",
            f"tcp sport {sender.peer_port} tcp dport . tcp sport @dialled_by_{receiver.id}"))


def dropped_packets() -> int:
    listing = json.loads(run("nft", "--json", f"list chain {TABLE} drops"))
    return sum(part["counter"]["packets"] for item in listing["nftables"] if "rule" in item
               for part in item["rule"]["expr"] if "counter" in part)


def heal() -> None:
    nft([f"flush chain {TABLE} drops"])
