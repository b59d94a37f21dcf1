"""The partition rules cut exactly the links that they are meant to, whoever dialled.

Run as a program, this file connects plain sockets in a network namespace of its own, cuts some
links, and prints the directions that still carry data.
"""

import json
import os
import socket
import subprocess
import sys
from itertools import permutations
from types import SimpleNamespace

import pytest

from chaos import machine, network

IDS = (1, 2, 3)


def arrives(sender, receiver):
    sender.sendall(b"x")
    receiver.settimeout(0.1)
    try:
        return receiver.recv(1) == b"x"
    except TimeoutError:
        return False


def open_directions(cut):
    """For each connection, as [dialler, listener, sender], the directions that carry data."""
    assert machine.obtain(machine.Need.NETWORK) is None
    listeners = {id: socket.create_server(("127.0.0.1", 0)) for id in IDS}
    nodes = {id: SimpleNamespace(id=id, prefix=[], peer_port=listener.getsockname()[1])
             for id, listener in listeners.items()}
    network.prepare(list(nodes.values()))
    connections = {}
    for dialler, listener in permutations(IDS, 2):
        os.setegid(network.FIRST_GROUP_ID + dialler)
        connections[dialler, listener] = (
            socket.create_connection(listeners[listener].getsockname()),
            listeners[listener].accept()[0])
    network.drop([(nodes[sender], nodes[receiver]) for sender, receiver in cut])
    found = [[*pair, sender] for pair, ends in connections.items()
             for sender, way in zip(pair, (ends, ends[::-1])) if arrives(*way)]
    assert network.dropped_packets() > 0
    return found


@pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")
@pytest.mark.parametrize("cut", [[(1, 2)], [(1, 2), (2, 1)], [(1, 3), (3, 1), (2, 3), (3, 2)]],
                         ids=["one way", "bridged", "full"])
def test_only_the_chosen_directions_are_cut(cut):
    output = subprocess.check_output([sys.executable, __file__, json.dumps(cut)],
                                     env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert json.loads(output) == [
        [*pair, way[0]] for pair in permutations(IDS, 2) for way in (pair, pair[::-1])
        if way not in cut]


if __name__ == "__main__":
    print(json.dumps(open_directions(json.loads(sys.argv[1]))))
