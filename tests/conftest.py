"""Real Warren processes for the black-box tests. WARREN names the binary.

A node that exits uncleanly or prints a sanitizer report fails the test that was using it.
"""

import os
from pathlib import Path

import pytest

from local_cluster import LocalCluster

ROOT = Path(__file__).resolve().parent.parent
CLUSTERS = pytest.StashKey[list]()


def logs_of(cluster):
    return "\n".join(f"---- log of {node} ----\n{node.log_tail(120)}" for node in cluster.nodes)


def fail_on_faults(cluster):
    if faults := cluster.take_faults():
        pytest.fail("\n".join([*faults, logs_of(cluster)]), pytrace=False)


def finish(cluster):
    """Stops the nodes cleanly, since only then does the leak checker run."""
    with cluster:
        cluster.stop()
        fail_on_faults(cluster)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when == "call":
        for cluster in item.stash.get(CLUSTERS, []):
            report.sections.append(("node logs", logs_of(cluster)))


@pytest.fixture(scope="session")
def warren():
    """The path of the binary under test."""
    binary = Path(os.environ.get("WARREN", ROOT / "build" / "warren")).resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} does not exist: build it, or set WARREN", pytrace=False)
    return binary


@pytest.fixture(scope="session")
def shared_cluster(warren):
    """shared_cluster(size) is this worker's running cluster of that size. Tests leave it whole."""
    clusters = {}

    def get(size):
        if size not in clusters:
            clusters[size] = LocalCluster(warren, size)
        clusters[size].start()
        return clusters[size]

    get.clusters = clusters
    yield get
    for cluster in clusters.values():
        finish(cluster)


@pytest.fixture(autouse=True)
def watch_shared_clusters(request):
    """Blames a crash on the test that caused it, and restarts the node for the next one."""
    if "shared_cluster" not in request.fixturenames:
        yield
        return
    clusters = request.getfixturevalue("shared_cluster").clusters
    request.node.stash.setdefault(CLUSTERS, []).extend(clusters.values())
    yield
    try:
        for cluster in clusters.values():
            fail_on_faults(cluster)
    finally:
        for cluster in clusters.values():
            cluster.start()


@pytest.fixture(scope="session")
def one_node(shared_cluster):
    """A shared cluster of one node. Use names of your own in it."""
    return shared_cluster(1)


@pytest.fixture(scope="session")
def three_nodes(shared_cluster):
    """A shared cluster of three nodes. Use names of your own in it."""
    return shared_cluster(3)


@pytest.fixture
def make_cluster(request, warren):
    """make_cluster(size, start=True, **LocalCluster options) is a cluster for this test alone."""
    def make(size=3, start=True, **options):
        cluster = LocalCluster(warren, size, **options)
        request.addfinalizer(lambda: finish(cluster))
        request.node.stash.setdefault(CLUSTERS, []).append(cluster)
        if start:
            cluster.start()
        return cluster

    return make
