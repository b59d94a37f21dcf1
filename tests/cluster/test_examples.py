"""The programs in examples/, in each confirm style on each node, with a consumer on another."""

import subprocess
import sys
import uuid
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
JARS = [f"/usr/share/java/{name}.jar" for name in ("amqp-client", "slf4j-api", "slf4j-nop")]
STYLES = ["each", "batch", "async"]
COUNT = 250


@pytest.fixture(scope="module")
def python():
    return [sys.executable, EXAMPLES / "publish.py"], [sys.executable, EXAMPLES / "consume.py"]


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    classes = str(tmp_path_factory.mktemp("classes"))
    path = ":".join([classes, *JARS])
    subprocess.run(["javac", "-cp", path, "-d", classes, *EXAMPLES.glob("*.java")], check=True)
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", path]
    return [*command, "Publish"], [*command, "Consume"]


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("language", ["python", "java"])
def test_consumer_on_another_node_gets_all_in_order(request, three_nodes, language, index):
    publish, consume = request.getfixturevalue(language)
    here, there = three_nodes.urls[index], three_nodes.urls[index - 1]
    queue = f"examples-{uuid.uuid4()}"
    consumer = subprocess.Popen([*consume, there, queue, str(COUNT * len(STYLES))],
                                stdout=subprocess.PIPE, text=True)
    request.addfinalizer(consumer.kill)

    for style in STYLES:
        output = subprocess.check_output([*publish, style, here, queue, str(COUNT)], timeout=60)
        assert output == f"{COUNT} confirmed\n".encode()

    printed, _ = consumer.communicate(timeout=60)
    assert printed.split() == [str(number) for number in range(COUNT)] * len(STYLES)
    assert consumer.returncode == 0
