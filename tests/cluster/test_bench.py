"""`warren bench` passes each workload on an honest broker, and fails a dishonest one."""

import socket
import subprocess
import uuid

import pika
import pytest

FAULTS = ["missing", "doubled", "damaged", "out_of_order", "early"]


@pytest.mark.parametrize("options, copies", [
    ("--size 16 --publishers 3 --consumers 5 --queues 2 --prefetch 10", 1),
    ("--exchange fanout --queues 3 --consumers 2 --quorum", 3),
    ("--exchange topic --bindings 30 --queues 4 --priorities 5", 1),
    ("--exchange headers --bindings 30 --queues 4 --shuffle-acks --requeue-every 7", 1),
    ("--exchange direct --dead-letter rejected --transaction 7 --get", 1),
    ("--dead-letter expired --ttl 10-200 --delay 10-200", 1),
    ("--reply --window 5 --publishers 2 --rate 2000", 1),
    ("--size 140001 --window 4 --fill-first --idle 20", 1),
])
def test_workload_passes_every_message(three_nodes, bench, options, copies):
    report = bench(f"--count 200 {options}", *three_nodes.urls).finish()

    assert report["confirmed"]["count"] == 200
    assert report["consumed"]["count"] == 200 * copies


@pytest.mark.parametrize("what", ["connections", "channels", "queues"])
def test_churn_is_counted(one_node, bench, what):
    report = bench("--seconds 1 --warm-up 0 --publishers 0 --consumers 0 --churners 2 --churn",
                   what, *one_node.urls).finish()

    assert report["churned"]["count"] > 0


def test_backlog_is_drained_in_parts_by_later_runs(one_node, bench):
    name = f"--name {uuid.uuid4()} --publishers"
    bench(f"{name} 2 --consumers 0 --count 500", *one_node.urls).finish()

    assert "is not empty" in bench(f"{name} 1 --count 1", *one_node.urls).finish(status=1)["errors"]
    assert bench(f"{name} 0 --count 150", *one_node.urls).finish()["consumed"]["count"] == 150
    report = bench(f"{name} 0 --count 351 --timeout 2", *one_node.urls).finish(status=1)
    assert (report["consumed"]["count"], report["missing"]) == (350, 1)


def flip(body, at):
    return body[:at] + bytes([body[at] ^ 1]) + body[at + 1:]


@pytest.mark.parametrize("fault, tamper", [
    ("doubled", lambda a, b, c: [a, b, b, c]),
    ("out_of_order", lambda a, b, c: [a, c, b]),
    ("damaged", lambda a, b, c: [a, flip(b, 6), c]),
    ("damaged", lambda a, b, c: [a, flip(b, 4500), c]),
    ("damaged", lambda a, b, c: [a, flip(b, 5000), c]),
    ("damaged", lambda a, b, c: [a, b[:-1], c]),
])
def test_tampered_backlog_fails_the_run(one_node, bench, fault, tamper):
    name = str(uuid.uuid4())
    bench(f"--name {name} --count 3 --size 5001 --consumers 0", *one_node.urls).finish()
    with pika.BlockingConnection(pika.URLParameters(one_node.urls[0])) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for body in tamper(*[channel.basic_get(f"{name}.0", auto_ack=True)[2] for _ in range(3)]):
            channel.basic_publish("", f"{name}.0", body)

    report = bench(f"--name {name} --count 3 --publishers 0", *one_node.urls).finish(status=1)

    assert {key: report[key] for key in FAULTS if report[key]} == {fault: 1}


def test_confirmed_message_that_never_arrives_fails_the_run(one_node, bench):
    report = bench("--count 10 --fill-first --queue-argument x-max-length=7 --timeout 2",
                   *one_node.urls).finish(status=1)

    assert report["missing"] == 3
    assert "3 messages were missing" in report["errors"]


def test_message_before_its_time_fails_the_run(one_node, bench):
    report = bench("--count 5 --dead-letter expired --ttl 60000 --queue-argument x-message-ttl=200",
                   *one_node.urls).finish(status=1)

    assert report["early"] == 5


def test_refused_login_is_reported_without_the_password(one_node, bench):
    url = one_node.urls[0].replace(":guest@", ":hunter2@")

    errors = bench("--count 1", url).finish(status=1)["errors"]

    assert "ACCESS_REFUSED" in errors and "hunter2" not in errors


def test_absent_broker_is_reported(bench):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "127.0.0.1:%d" % unused.getsockname()[1]
        errors = bench(f"amqp://{address}").finish(status=1)["errors"]
    assert errors == f"warren bench: {address}: Connection refused\n"


@pytest.mark.parametrize("arguments, complaint", [
    ("--size 15", "--size takes a whole number from 16"),
    ("--window -1", "--window takes a whole number"),
    ("--ttl 9-3", "--ttl takes milliseconds"),
    ("--exchange tropic", "one of direct, fanout, topic, headers"),
    ("--prefetch 5 --ack-every 6", "--ack-every cannot be more than --prefetch"),
    ("--publishers 0", "need --count"),
    ("--sise 5", "unknown option --sise"),
    ("--size", "--size needs a value"),
    ("localhost:5672", "starts with amqp://"),
])
def test_bad_usage_names_the_cause(warren, arguments, complaint):
    result = subprocess.run([warren, "bench", *arguments.split()], capture_output=True, text=True)

    assert result.returncode == 2
    assert complaint in result.stderr
