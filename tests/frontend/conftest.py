"""These tests use the conformance suite's clients on nodes with small limits."""

import contextlib

import pytest

pytest.register_assert_rewrite("harness", "rawamqp")

from harness import broker_at  # noqa: E402

# Memory that the sanitizer keeps after a free would count as the node's own.
SMALL_QUARANTINE = {"ASAN_OPTIONS": "quarantine_size_mb=1"}


@pytest.fixture
def b(one_node):
    with broker_at(one_node.urls) as broker:
        yield broker


@pytest.fixture
def limited(make_cluster):
    """limited(*flags) is a client of a node of its own, which is its `node`."""
    with contextlib.ExitStack() as stack:

        def make(*flags):
            cluster = make_cluster(1, flags=flags, environment=SMALL_QUARANTINE)
            broker = stack.enter_context(broker_at(cluster.urls))
            broker.node = cluster.nodes[0]
            return broker

        yield make
