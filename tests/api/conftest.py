import pytest

from api_client import Api, unique


@pytest.fixture
def api(one_node):
    """The administrator's client of a shared node."""
    return Api(one_node.nodes[0])


@pytest.fixture
def vhost(api):
    """A virtual host for this test alone."""
    name = unique("vhost")
    api.put(f"vhosts/{name}")
    yield name
    api.send("DELETE", f"vhosts/{name}")
