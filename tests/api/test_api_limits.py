"""What one careless client can take from the others, and requests that a failure cuts short."""

import base64
import contextlib
import http.client
import json
import os
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest

from api_client import Api
from local_cluster import wait_for

MIB = 1024 * 1024


def head(method, target, login="guest:guest", length=0):
    return (f"{method} /api/{target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
            f"Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n\r\n").encode()


def status_of(link):
    answer = http.client.HTTPResponse(link)
    answer.begin()
    answer.read()
    return answer.status


def is_readable(link):
    poll = select.poll()
    poll.register(link, select.POLLIN)
    return bool(poll.poll(0))


@pytest.fixture
def dial():
    """dial(node, first bytes) is an HTTP connection that stays open until the test ends."""
    with contextlib.ExitStack() as links:
        def connect(node, data=b"", source="127.0.0.1"):
            link = links.enter_context(
                socket.create_connection(("127.0.0.1", node.http_port), 30, (source, 0)))
            with contextlib.suppress(ConnectionError):
                link.sendall(data)
            return link

        yield connect


def test_strangers_who_dawdle_make_room_for_users(make_cluster, dial):
    [node] = make_cluster(1).nodes
    api = Api(node)
    under_way = dial(node, head("PUT", "queues/%2F/q", length=2) + b"{")
    api.get("overview")
    openings = [b"", b"GET /api/overview HT", head("GET", "version", length=9)]
    strangers = []
    for number in range(600):
        strangers.append(dial(node, openings[number % 3]))
        if number % 50 == 49:
            assert api.status("GET", "whoami") == 200
    assert all(map(is_readable, strangers[:100])) and not any(map(is_readable, strangers[-100:]))
    under_way.sendall(b"}")
    assert status_of(under_way) == 201


def test_http_clients_leave_descriptors_for_the_log(make_cluster, dial):
    [node] = make_cluster(1, prefix=["prlimit", "--nofile=256"]).nodes
    links = [dial(node) for _ in range(300)]
    wait_for(lambda: sum(map(is_readable, links)) > 300 - 256, "the surplus to be closed", 5)
    assert len(os.listdir(f"/proc/{node.pid}/fd")) < 224


def test_large_bodies_share_one_budget(make_cluster, dial):
    [node] = make_cluster(1).nodes
    api, spaces = Api(node), b" " * 60 * MIB
    start = head("POST", "definitions", length=len(spaces) + 2) + spaces
    held = [dial(node, start) for _ in range(3)]
    assert api.status("POST", "definitions", spaces + b"{}") == 503
    assert api.status("PUT", "queues/%2F/q", {}) == 201
    for link in held:
        link.close()
    wait_for(lambda: api.status("POST", "definitions", spaces[:20 * MIB] + b"{}") == 204, "room")
    assert Api(node, None).status("GET", "version", spaces[:MIB]) == 413


def test_headers_count_towards_the_size_of_an_answer(api, vhost):
    api.put(f"queues/{vhost}/q")
    properties = pika.BasicProperties(headers={"wide": "x" * 125_000})
    with api.connect(vhost) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for _ in range(560):
            channel.basic_publish("", "q", b"", properties)
    assert len(api.take(vhost, "q", count=560)) == pytest.approx(64 * MIB / 125_000, abs=2)


def test_one_address_cannot_fill_the_line_of_password_checks(make_cluster, dial):
    [node] = make_cluster(1).nodes
    Api(node).put("users/ann", {"password": "right", "tags": "management"})
    for number in range(200):
        dial(node, head("GET", "whoami", f"ann:wrong{number}"))
    wait_for(lambda: "too many passwords are waiting" in node.log(), "a refusal")
    checked = node.log().count("wrong password")
    assert status_of(dial(node, head("GET", "whoami", "ann:right"), source="127.0.0.2")) == 200
    assert node.log().count("wrong password") < checked + 32


def test_a_node_stops_in_the_middle_of_hashing_an_import(make_cluster, dial):
    [node] = make_cluster(1).nodes
    users = [{"name": f"user{number}", "password": "secret", "tags": ""} for number in range(1000)]
    body, cpu_seconds = json.dumps({"users": users}).encode(), node.cpu_seconds()
    dial(node, head("POST", "definitions", length=len(body)) + body)
    wait_for(lambda: node.cpu_seconds() > cpu_seconds + 0.5, "the hashing to start")
    node.restart()
    assert [user["name"] for user in Api(node).get("users")] == ["guest"]


def test_requests_of_every_kind_outlive_a_lost_majority_and_end_with_the_node(make_cluster):
    cluster = make_cluster(3)
    api, is_over, statuses = Api(cluster.leader()), threading.Event(), []
    api.post("definitions/%2F", {"queues": [{"name": f"q{number}"} for number in range(300)]})
    message = {"routing_key": "q0", "properties": {}, "payload": "x" * 300_000,
               "payload_encoding": "string"}
    requests = [
        ("GET", "queues?sort=type"), ("GET", "definitions"), ("GET", "/metrics/per-object"),
        ("GET", "cluster/backup"), ("GET", "queues/%2F/q0/messages?count=2"),
        ("POST", "exchanges/%2F/amq.default/publish", message),
        ("POST", "queues/%2F/q0/get",
         {"count": 5, "ackmode": "ack_requeue_false", "encoding": "auto"}),
        ("PUT", "policies/%2F/p", {"pattern": "^q1$", "definition": {"max-length": 5}}),
    ]

    def repeat(request):
        while not is_over.wait(0.02):
            with contextlib.suppress(OSError, http.client.HTTPException):
                statuses.append((request[0], api.status(*request)))

    def wait_for_answer(answer):
        seen = len(statuses)
        wait_for(lambda: answer in statuses[seen:], f"{answer}")

    with ThreadPoolExecutor(len(requests)) as pool:
        loops = pool.map(repeat, requests)
        try:
            wait_for_answer(("POST", 200))
            followers = cluster.followers()
            for follower in followers:
                follower.freeze()
            wait_for_answer(("POST", 503))
            for follower in followers:
                follower.thaw()
            wait_for_answer(("PUT", 204))
            wait_for_answer(("POST", 200))
            api.node.stop()
        finally:
            is_over.set()
        list(loops)
    assert {status for _, status in statuses} <= {200, 201, 204, 503}
