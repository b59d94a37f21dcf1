"""Runs each case on one node and on three, or on the brokers that AMQP_URLS names."""

import os

import pytest

pytest.register_assert_rewrite("harness", "rawamqp")

from harness import broker_at  # noqa: E402

URLS = [url.strip() for url in os.environ.get("AMQP_URLS", "").split(",") if url.strip()]


def pytest_generate_tests(metafunc):
    if "urls" in metafunc.fixturenames and not URLS:
        metafunc.parametrize("size", [1, 3], ids=["one_node", "three_nodes"])


if URLS:

    @pytest.fixture
    def urls():
        return URLS

else:

    @pytest.fixture
    def urls(shared_cluster, size):
        return shared_cluster(size).urls


@pytest.fixture
def b(urls):
    with broker_at(urls) as broker:
        yield broker
