"""RabbitMQ's paths, statuses and fields."""

import base64
import time

import pika
import pytest

from api_client import EVERYTHING, Api, path, unique
from local_cluster import wait_for


def names(items):
    return [item["name"] for item in items]


def test_a_queue_is_created_repeated_refused_and_deleted(api, vhost):
    name = '<img src=x onerror=alert(1)>/é+%20"'
    queue = path("queues", vhost, name)
    definition = {"durable": "true", "arguments": {"x-max-length": 5, "own": {"a": [1.5, None]}}}
    assert [api.status("PUT", queue, definition) for _ in range(2)] == [201, 204]
    assert api.get(queue + "?columns=name,durable,arguments") == {
        "name": name, "durable": True, "arguments": definition["arguments"]}
    conflict = api.send("PUT", queue, {"durable": True})
    assert conflict.status == 400 and "inequivalent arg" in conflict.json["reason"]
    api.publish(vhost, "amq.default", name)
    assert api.status("DELETE", queue + "?if-empty=true") == 400
    assert api.status("DELETE", queue + "/contents") == 204
    assert [api.status("DELETE", queue + "?if-empty=true") for _ in range(2)] == [204, 404]


@pytest.mark.parametrize("method, target, body, status, reason", [
    ("GET", "nonsense", None, 404, "Not Found"),
    ("GET", "queues/V/missing", None, 404, "Not Found"),
    ("GET", "a/b/c/d/e/f/g/h/i/j/k", None, 404, "Not Found"),
    ("PUT", "queues/missing/q", {}, 404, "vhost_not_found"),
    ("PUT", "queues/V/q", b'{"durable": tru', 400, "not_json: line 1"),
    ("PUT", "queues/V/q", b"[" * 50000, 400, "not_json"),
    ("PUT", "queues/V/q", {"durable": "perhaps"}, 400, '"durable" must be true or false'),
    ("PUT", "queues/V/q", {"Durable": True}, 400, 'did you mean "durable"'),
    ("PUT", "queues/V/" + "q" * 256, {}, 400, "longer than 255 bytes"),
    ("PUT", "queues/V/q", {"arguments": {"x-queue-type": "stream"}}, 400, "streams"),
    ("PUT", "queues/V/q", b" " * 2**21, 413, "at most 1048576 bytes"),
    ("PUT", "exchanges/V/amq.mine", {}, 401, "Access refused"),
    ("PUT", "exchanges/V/x", {"type": "Topic"}, 400, "Topic"),
    ("POST", "bindings/V/e/amq.topic/q/missing", {}, 404, "no queue 'missing'"),
    ("PUT", "users/untagged", {"password": "x"}, 400, "tags_not_present"),
    ("PUT", "users/u", {"password_hash": "nonsense", "tags": ""}, 400, "not a hash"),
    ("PUT", "permissions/V/nobody", EVERYTHING, 400, "vhost_or_user_not_found"),
    ("PUT", "permissions/V/guest", {**EVERYTHING, "read": "("}, 400, "("),
    ("PUT", "policies/V/p", {"pattern": "", "definition": {}}, 400, "Validation failed"),
    ("PUT", "policies/V/p", {"pattern": "", "definition": {"ha-mode": "all"}}, 400, "ha-mode"),
    ("PUT", "policies/V/p", {"pattern": "", "definition": {"max-length": -1}}, 400, "max-length"),
    ("PUT", "parameters/shovel/V/s", {"value": {}}, 400, "does not support shovel"),
    ("GET", "queues/V?page=2", None, 400, "no page 2"),
    ("GET", "queues/V?page=1&page_size=501", None, 400, "page_size"),
    ("GET", "queues/V?page=1&name=(&use_regex=true", None, 400, "not a regular expression"),
], ids=lambda value: str(value)[:30])
def test_a_bad_request_is_told_its_cause(api, vhost, method, target, body, status, reason):
    answer = api.send(method, target.replace("/V", f"/{vhost}"), body)
    assert answer.status == status
    assert reason in answer.json["reason"]


def test_a_wrong_method_is_told_the_right_ones(api):
    answer = api.send("POST", "queues/%2F/q")
    assert (answer.status, answer.headers["Allow"]) == (405, "GET, PUT, DELETE")


def test_lists_are_paged_filtered_and_sorted(api, vhost):
    everyone = [f"q{number:04}" for number in range(1200)]
    api.post(f"definitions/{vhost}", {"queues": [{"name": name} for name in reversed(everyone)]})
    for name in ("q0700", "q0700", "q0003"):
        api.publish(vhost, "amq.default", name)
    assert api.get(f"queues/{vhost}/?columns=name") == [{"name": name} for name in everyone]
    page = api.get(f"queues/{vhost}?page=3&page_size=500")
    assert names(page.pop("items")) == everyone[1000:]
    assert page == {"page": 3, "page_size": 500, "page_count": 3, "item_count": 200,
                    "filtered_count": 1200, "total_count": 1200}
    assert api.get(f"queues/{vhost}?page=1&page_size=7")["page_count"] == 172
    found = api.get(f"queues/{vhost}?page=1&name=Q119")
    assert (names(found["items"]), found["filtered_count"]) == (everyone[1190:], 10)
    matched = api.get(f"queues/{vhost}?page=1&name=^q.*777$&use_regex=true")
    assert names(matched["items"]) == ["q0777"]
    assert api.get(f"queues/{vhost}?page=1&name=^q")["page_count"] == 0
    for field in ("messages", "message_stats.publish", "message_bytes_ready"):
        deepest = api.get(f"queues/{vhost}?page=1&page_size=2&sort={field}&sort_reverse=true"
                          "&columns=name,message_stats.publish")["items"]
        assert deepest == [{"name": "q0700", "message_stats": {"publish": 2}},
                           {"name": "q0003", "message_stats": {"publish": 1}}]


def test_a_pattern_that_would_match_for_ever_is_refused(api, vhost):
    api.put(f"queues/{vhost}/{'a' * 200}!")
    answer = api.send("GET", f"queues/{vhost}?page=1&use_regex=true&name=^(a%2B)%2B$")
    assert answer.status == 400 and "too long" in answer.json["reason"]


@pytest.mark.parametrize("kind, destination", [("q", "queues"), ("e", "exchanges")])
@pytest.mark.parametrize("key, arguments", [("", {}), ("a.#", {}), ("a b~/é", {"x": 1})])
def test_a_binding_is_found_and_deleted_at_its_location(api, vhost, kind, destination, key,
                                                        arguments):
    api.put(f"{destination}/{vhost}/d")
    between = f"bindings/{vhost}/e/amq.topic/{kind}"
    api.post(f"{between}/d", {"routing_key": "other"})
    answer = api.send("POST", f"{between}/d", {"routing_key": key, "arguments": arguments})
    assert answer.status == 201
    location = f"{between}/{answer.headers['Location']}"
    binding = api.get(location)
    assert (binding["routing_key"], binding["arguments"]) == (key, arguments)
    assert api.get(f"{between}/d/{path(binding['properties_key'])}") == binding
    for listing in ("bindings", f"bindings/{vhost}", f"{between}/d",
                    f"exchanges/{vhost}/amq.topic/bindings/source"):
        assert binding in api.get(listing)
    assert [api.status("DELETE", location) for _ in range(2)] == [204, 404]
    assert [each["routing_key"] for each in api.get(f"{between}/d")] == ["other"]


def test_a_queues_bindings_include_the_default_one(api, vhost):
    api.put(f"queues/{vhost}/q")
    api.post(f"bindings/{vhost}/e/amq.topic/q/q", {"routing_key": "a.#"})
    for listing in (f"queues/{vhost}/q/bindings", f"bindings/{vhost}"):
        assert [(each["source"], each["properties_key"]) for each in api.get(listing)] == [
            ("", "q"), ("amq.topic", "a.%23")]


def test_a_published_message_comes_back_whole(api, vhost):
    api.put(f"queues/{vhost}/q")
    properties = {"delivery_mode": 2, "priority": 3, "timestamp": 1700000000, "type": "é",
                  "user_id": "guest", "headers": {"a": [1, {"b": True}]}}
    assert api.publish(vhost, "amq.default", "q", "grüß", **properties)
    assert not api.publish(vhost, "amq.default", "nowhere")
    assert api.take(vhost, "q", ackmode="ack_requeue_true", truncate=3)[0]["payload"] == "gr"
    assert api.take(vhost, "q") == [{
        "exchange": "", "routing_key": "q", "properties": properties, "payload": "grüß",
        "payload_encoding": "string", "payload_bytes": 6, "redelivered": True, "message_count": 0}]
    assert api.take(vhost, "q") == []


def test_a_large_binary_message_comes_back_whole(api, vhost):
    api.put(f"queues/{vhost}/q")
    payload = base64.b64encode(bytes(range(251)) * 12000).decode()
    api.post(f"exchanges/{vhost}/amq.default/publish", {
        "routing_key": "q", "properties": {}, "payload": payload, "payload_encoding": "base64"})
    [message] = api.take(vhost, "q")
    assert message["payload_encoding"] == "base64" and message["payload"] == payload


@pytest.mark.parametrize("change, reason", [
    ({"properties": {"user_id": "other"}}, "authenticated user was 'guest'"),
    ({"properties": {"expiration": "soon"}}, "invalid expiration"),
    ({"properties": {"priority": 256}}, "priority"),
    ({"payload_encoding": "base64", "payload": "aGk=-rest"}, "not base64"),
    ({"routing_key": "full"}, "Check queue limits"),
])
def test_a_bad_message_is_not_published(api, vhost, change, reason):
    api.put(f"queues/{vhost}/q")
    api.put(f"queues/{vhost}/full",
            {"arguments": {"x-max-length": 1, "x-overflow": "reject-publish"}})
    api.publish(vhost, "amq.default", "full")
    answer = api.send("POST", f"exchanges/{vhost}/amq.default/publish", {
        "routing_key": "q", "properties": {}, "payload": "", "payload_encoding": "string",
        **change})
    assert answer.status == 400 and reason in answer.json["reason"]
    assert api.get(f"vhosts/{vhost}")["messages"] == 1


def test_the_limit_on_a_messages_size_holds_over_http(make_cluster):
    api = Api(make_cluster(1, flags=["--max-message-size", "64KiB"]).nodes[0])
    assert not api.publish("%2F", "amq.fanout", "", "x" * 65536)
    with pytest.raises(AssertionError, match="larger than the limit of 65536"):
        api.publish("%2F", "amq.fanout", "", "x" * 65537)


def test_a_policy_reaches_a_live_queue_and_says_where_each_setting_comes_from(api, vhost):
    api.put(f"queues/{vhost}/q", {"arguments": {"x-message-ttl": 60000, "x-max-lenght": 1}})
    policy = {"pattern": "^(?!amq\\.)", "definition": {"max-length": 5, "overflow": "drop-head"}}
    assert [api.status("PUT", f"policies/{vhost}/p", policy) for _ in range(2)] == [201, 204]
    api.put(f"operator-policies/{vhost}/cap",
            {"pattern": "", "apply-to": "queues", "definition": {"max-length": 2}})
    for _ in range(3):
        api.publish(vhost, "amq.default", "q")
    queue = api.get(f"queues/{vhost}/q")
    assert (queue["messages"], queue["drops"]) == (2, {"maxlen": 1})
    assert queue["effective_policy_definition"] == {"max-length": 2, "overflow": "drop-head"}
    settings = queue["effective_settings"]
    assert settings["max-length"] == {"value": 2, "source": "operator_policy", "policy": "cap"}
    assert settings["overflow"] == {"value": "drop-head", "source": "policy", "policy": "p"}
    assert settings["message-ttl"] == {"value": 60000, "source": "argument"}
    assert queue["warnings"] == [
        'the argument "x-max-lenght" has no effect; did you mean "x-max-length"?']
    assert [api.status("DELETE", f"policies/{vhost}/p") for _ in range(2)] == [204, 404]


def test_limits_are_kept_and_enforced(api, vhost):
    api.put(f"vhost-limits/{vhost}/max-queues", {"value": 1})
    assert api.get(f"vhost-limits/{vhost}") == [{"vhost": vhost, "value": {"max-queues": 1}}]
    assert [api.status("PUT", f"queues/{vhost}/{name}") for name in "ab"] == [201, 400]
    user = api.add_user("", vhost)
    api.put(f"user-limits/{user.user}/max-connections", {"value": 1})
    api.put(f"users/{user.user}", {"password": user.password, "tags": "management"})
    assert user.get(f"user-limits/{user.user}")[0]["value"] == {"max-connections": 1}
    with user.connect(vhost), pytest.raises(pika.exceptions.AMQPConnectionError, match="limit"):
        user.connect(vhost)
    api.delete(f"user-limits/{user.user}/max-connections")
    assert api.get(f"user-limits/{user.user}") == []


def test_clients_of_every_node_are_listed_and_can_be_closed(three_nodes):
    first, second, third = map(Api, three_nodes.nodes)
    vhost = unique("vhost")
    first.put(f"vhosts/{vhost}")
    second.put(f"queues/{vhost}/q")
    connection = third.connect(vhost, client_properties={"connection_name": "worker"})
    channel = connection.channel()
    channel.basic_qos(prefetch_count=7)
    channel.basic_consume("q", print, consumer_tag="mine")
    [listed] = first.get(f"vhosts/{vhost}/connections")
    assert (listed["node"], listed["user_provided_name"]) == ("warren@3", "worker")
    assert first.get(path("connections", listed["name"])) == listed
    [its_channel] = first.get(path("connections", listed["name"], "channels"))
    [consumer] = first.get(path("channels", its_channel["name"]))["consumer_details"]
    assert (consumer["consumer_tag"], consumer["prefetch_count"]) == ("mine", 7)
    assert first.get(f"consumers/{vhost}") == [consumer]
    assert first.get(f"queues/{vhost}/q")["consumer_details"] == [consumer]
    assert first.status("DELETE", path("connections", listed["name"]),
                        headers={"X-Reason": "bed time"}) == 204
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="FORCED - bed time"):
        connection.sleep(10)
    first.delete(f"vhosts/{vhost}")


def test_a_rate_follows_the_traffic(api, vhost):
    api.put(f"queues/{vhost}/q")
    started = time.monotonic()
    for _ in range(20):
        api.publish(vhost, "amq.default", "q")
    stats = api.get(f"queues/{vhost}/q")["message_stats"]
    assert stats["publish"] == 20
    assert 20 / (time.monotonic() - started + 10) < stats["publish_details"]["rate"] <= 20
    assert stats["ack_details"]["rate"] == 0
    wait_for(lambda: api.get(f"queues/{vhost}/q")["message_stats"]["publish_details"]["rate"] == 0,
             "the rate to fall")


def test_the_overview_and_nodes_have_what_typed_clients_need(api):
    overview = api.get("overview")
    assert (overview["product_name"], overview["rabbitmq_version"]) == ("Warren", "4.2.5")
    ports = {listener["protocol"]: listener["port"] for listener in overview["listeners"]}
    assert (ports["amqp"], ports["http"]) == (api.node.amqp_port, api.node.http_port)
    assert [(each["node"], each["port"]) for each in overview["contexts"]] == [
        (overview["node"], str(api.node.http_port))]
    assert overview["object_totals"]["exchanges"] == len(api.get("exchanges"))
    node = api.get(f"nodes/{overview['node']}")
    assert node["running"] and node["os_pid"] == str(api.node.pid)
    assert 0 < node["mem_used"] < node["mem_limit"] and 0 < node["fd_used"] < node["fd_total"]
    assert api.get(f"nodes/{overview['node']}/memory")["memory"]["total"] > 0


@pytest.mark.parametrize("field", [
    "type", "durable", "policy", "delivery_limit", "arguments.x-max-length",
    "effective_policy_definition.message-ttl", "effective_settings.message-ttl.value"])
def test_queues_sort_by_any_field(api, vhost, field):
    special = {"x-queue-type": "quorum", "x-max-length": 5, "x-delivery-limit": 99}
    for name in "ac":
        api.put(f"queues/{vhost}/{name}", {"durable": False})
    api.put(f"queues/{vhost}/b", {"durable": True, "arguments": special})
    api.put(f"policies/{vhost}/p", {"pattern": "b", "definition": {"message-ttl": 7}})
    assert names(api.get(f"queues/{vhost}?sort={field}")) == ["a", "c", "b"]
    assert names(api.get(f"queues/{vhost}?sort={field}x")) == ["a", "b", "c"]


def test_lengths_age_gives_the_depths_of_the_past(api, vhost):
    user, query = api.add_user("management", vhost), "?lengths_age=6&lengths_incr=1"
    api.put(f"queues/{vhost}/q")
    for _ in range(3):
        api.publish(vhost, "amq.default", "q")

    def depths(details):
        return [each["sample"] for each in details["samples"]]

    def queue():
        return api.get(f"queues/{vhost}/q{query}")["messages_details"]

    wait_for(lambda: depths(queue())[:2] == [3, 3], "a sample")
    api.take(vhost, "q", count=2)
    for details in (queue(), user.get(f"overview{query}")["queue_totals"]["messages_details"]):
        samples = depths(details)
        assert samples[:2] == [1, 3] and len(samples) <= 7
        assert details["avg"] == pytest.approx(sum(samples) / len(samples))
        assert details["avg_rate"] == pytest.approx((1 - samples[-1]) / (len(samples) - 1))
        newest, older = (each["timestamp"] for each in details["samples"][:2])
        assert newest - older == 1000 and newest / 1000 == pytest.approx(time.time(), abs=60)
    assert "samples" not in api.get(f"queues/{vhost}/q")["messages_details"]
    assert api.status("GET", "overview?lengths_age=201&lengths_incr=1") == 400


def test_the_overview_sums_a_users_own_vhosts_however_many(make_cluster):
    api = Api(make_cluster(1).nodes[0])
    user, vhosts = api.add_user("management"), [f"v{number}" for number in range(300)]
    api.post("definitions", {
        "vhosts": [{"name": name} for name in vhosts],
        "queues": [{"vhost": name, "name": "q"} for name in vhosts],
        "permissions": [{"vhost": name, "user": user.user, **EVERYTHING} for name in vhosts[::2]]})
    assert user.get("overview")["object_totals"]["queues"] == 150
    assert api.get("overview")["object_totals"]["queues"] == 300
