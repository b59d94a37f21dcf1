"""Every operation against every missing tag and permission, over HTTP and AMQP."""

import re
from pathlib import Path

import pika
import pytest

from api_client import EVERYTHING, Api

ROUTES = Path(__file__).resolve().parents[2] / "src/admin/api/routes.c"
HOLDS = {
    "": set(),
    "management": {"management"},
    "policymaker": {"management", "policymaker"},
    "monitoring": {"management", "monitoring"},
    "administrator": {"management", "policymaker", "monitoring", "administrator"},
}
# The tag that each path needs. Without methods in front, it is read with GET.
NEEDS = {
    None: "/metrics; version; health/checks/reached-target-cluster-size",
    "management": """
        cluster; overview; whoami; cluster-name; feature-flags; healthchecks/node; aliveness-test/V;
        health/checks/is-in-service; health/checks/ready-to-serve-clients; health/checks/alarms;
        health/checks/virtual-hosts; health/checks/local-alarms; health/checks/port-listener/*;
        health/checks/node-is-quorum-critical; health/checks/protocol-listener/*;
        healthchecks/node/*;
        health/checks/certificate-expiration/*/*; vhosts; vhosts/V/connections; vhosts/V/channels;
        vhost-limits; vhost-limits/V; user-limits; user-limits/*; policies; policies/V;
        operator-policies; operator-policies/V; queues; queues/detailed; queues/V;
        GET PUT DELETE queues/V/*; DELETE queues/V/*/contents; queues/V/*/bindings;
        POST queues/V/*/get; queues/V/*/messages; POST queues/V/*/replay; exchanges; exchanges/V;
        GET PUT DELETE exchanges/V/X; exchanges/V/X/bindings/source;
        exchanges/V/X/bindings/destination; POST exchanges/V/X/publish; POST exchanges/V/X/route;
        exchanges/V/X/delayed; POST exchanges/V/X/delayed/cancel;
        POST exchanges/V/X/delayed/release;
        bindings; bindings/V; GET POST bindings/V/e/X/q/*; GET POST bindings/V/e/X/e/X;
        GET DELETE bindings/V/e/X/q/*/*; GET DELETE bindings/V/e/X/e/X/*; connections;
        GET DELETE connections/username/*; GET DELETE connections/*; connections/*/channels;
        channels; channels/*; consumers; consumers/V""",
    "policymaker": """
        GET PUT DELETE policies/V/*; global-parameters; GET PUT DELETE global-parameters/*;
        parameters; parameters/*; parameters/*/V; PUT parameters/*/V/*""",
    "monitoring": """
        /metrics/per-object; /metrics/detailed; nodes; nodes/*; nodes/*/memory; federation-links;
        federation-links/V; shovels; shovels/V""",
    "administrator": """
        PUT cluster/leader; DELETE cluster/nodes/*; cluster/backup; PUT cluster-name;
        GET POST definitions; GET POST definitions/V; vhosts/V; PUT DELETE vhosts/*;
        vhosts/V/permissions; vhosts/V/topic-permissions; PUT DELETE vhost-limits/V/*; users;
        POST users/bulk-delete; GET PUT PATCH DELETE users/*; users/*/permissions;
        users/*/topic-permissions; PUT DELETE user-limits/*/*; permissions;
        GET PUT DELETE permissions/V/*; topic-permissions; GET PUT DELETE topic-permissions/V/*;
        DELETE topic-permissions/V/*/*; GET PUT DELETE operator-policies/V/*""",
}
OPERATIONS = [(method, words[-1], tag) for tag, text in NEEDS.items()
              for words in map(str.split, text.split(";")) for method in words[:-1] or ["GET"]]


def attempt(client, method, pattern, vhost):
    """With names that do not exist and a body that is no JSON, so that nothing changes."""
    target = re.sub(r"\*|\bX\b", "absent", pattern).replace("V", vhost)
    return client.send(method, target, b"?" if method[0] == "P" else None)


def test_the_table_here_has_every_route():
    routes = re.findall(r'\{"([A-Z]+)", "([^"]+)"', ROUTES.read_text())
    assert {(method, path[4:] if path.startswith("api/") else f"/{path}")
            for method, path in routes} == {operation[:2] for operation in OPERATIONS}


@pytest.mark.parametrize("tag", [None, *HOLDS])
def test_a_tag_opens_its_operations_and_no_others(api, vhost, tag):
    client = Api(api.node, None) if tag is None else api.add_user(tag, vhost)
    refused = {(method, pattern) for method, pattern, _ in OPERATIONS
               if attempt(client, method, pattern, vhost).status == 401}
    assert refused == {(method, pattern) for method, pattern, needed in OPERATIONS
                       if needed and needed not in HOLDS.get(tag, ())}


def test_a_vhost_is_closed_to_a_user_without_permissions_in_it(api, vhost):
    api.post(f"definitions/{vhost}", {
        "queues": [{"name": "q"}],
        "policies": [{"name": "p", "pattern": "", "definition": {"max-length": 1}}]})
    outsider = api.add_user("policymaker")
    for method, pattern, needed in OPERATIONS:
        if "V" in pattern and needed in HOLDS["policymaker"]:
            answer = attempt(outsider, method, pattern, vhost)
            assert answer.json["reason"] == "User not authorised to access virtual host", pattern
    with api.connect(vhost) as connection:
        connection.channel().basic_consume("q", print)
        for listing in ("vhosts", "queues", "exchanges", "bindings", "policies", "connections",
                        "channels", "consumers"):
            assert vhost.encode() in api.send("GET", listing).body
            assert outsider.get(listing) == []
        assert outsider.get("queues?page=1")["total_count"] == 0
        assert set(outsider.get("overview")["object_totals"].values()) == {0}
        monitor = api.add_user("monitoring")
        assert vhost in [each["vhost"] for each in monitor.get("connections")]
        assert monitor.status("DELETE", "connections/username/guest") == 401
    with pytest.raises(pika.exceptions.AMQPConnectionError, match="530"):
        outsider.connect(vhost)


MESSAGE = {"routing_key": "k", "properties": {}, "payload": "", "payload_encoding": "string"}
GET = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
TO_X = {"x-dead-letter-exchange": "x"}
ELSE_X = {"alternate-exchange": "x"}
# The rights that each needs, then the request over HTTP and the call over AMQP, where there is one.
RESOURCE_OPERATIONS = {
    "queue.declare": ("configure:new", ("PUT", "queues/V/new", {}),
                      lambda channel: channel.queue_declare("new")),
    "queue.declare with dead letters": (
        "configure:new read:new write:x", ("PUT", "queues/V/new", {"arguments": TO_X}),
        lambda channel: channel.queue_declare("new", arguments=TO_X)),
    "queue.delete": ("configure:q", ("DELETE", "queues/V/q", None),
                     lambda channel: channel.queue_delete("q")),
    "queue.purge": ("read:q", ("DELETE", "queues/V/q/contents", None),
                    lambda channel: channel.queue_purge("q")),
    "queue.bind": ("write:q read:x", ("POST", "bindings/V/e/x/q/q", {}),
                   lambda channel: channel.queue_bind("q", "x", "new")),
    "queue.unbind": ("write:q read:x", ("DELETE", "bindings/V/e/x/q/q/k", None),
                     lambda channel: channel.queue_unbind("q", "x", "k")),
    "exchange.declare": ("configure:new", ("PUT", "exchanges/V/new", {}),
                         lambda channel: channel.exchange_declare("new")),
    "exchange.declare with an alternate": (
        "configure:new read:new write:x", ("PUT", "exchanges/V/new", {"arguments": ELSE_X}),
        lambda channel: channel.exchange_declare("new", arguments=ELSE_X)),
    "exchange.delete": ("configure:x", ("DELETE", "exchanges/V/x", None),
                        lambda channel: channel.exchange_delete("x")),
    "exchange.bind": ("write:later read:x", ("POST", "bindings/V/e/x/e/later", {}),
                      lambda channel: channel.exchange_bind("later", "x", "new")),
    "exchange.unbind": ("write:later read:x", ("DELETE", "bindings/V/e/x/e/later/k", None),
                        lambda channel: channel.exchange_unbind("later", "x", "k")),
    "basic.publish": ("write:x", ("POST", "exchanges/V/x/publish", MESSAGE),
                      lambda channel: channel.basic_publish("x", "k", b"")),
    "basic.publish to a queue": ("write:amq.default",
                                 ("POST", "exchanges/V/amq.default/publish", MESSAGE),
                                 lambda channel: channel.basic_publish("", "q", b"")),
    "basic.get": ("read:q", ("POST", "queues/V/q/get", GET),
                  lambda channel: channel.basic_get("q")),
    "basic.consume": ("read:q", None, lambda channel: channel.basic_consume("q", print)),
    "peek": ("read:q", ("GET", "queues/V/q/messages", None), None),
    "replay": ("read:q write:amq.default", ("POST", "queues/V/q/replay", {"count": 0}), None),
    "list delayed": ("read:later", ("GET", "exchanges/V/later/delayed", None), None),
    "cancel delayed": ("read:later", ("POST", "exchanges/V/later/delayed/cancel", {"all": True}),
                       None),
    "release delayed": ("read:later write:later",
                        ("POST", "exchanges/V/later/delayed/release", {"all": True}), None),
}
TOPOLOGY = {
    "queues": [{"name": "q"}],
    "exchanges": [{"name": "x", "type": "topic"},
                  {"name": "later", "type": "x-delayed-message",
                   "arguments": {"x-delayed-type": "direct"}}],
    "bindings": [{"source": "x", "destination": name, "destination_type": kind, "routing_key": "k"}
                 for name, kind in (("q", "queue"), ("later", "exchange"))],
}


def is_allowed(client, vhost, action):
    if isinstance(action, tuple):
        method, target, body = action
        status = client.status(method, target.replace("V", vhost), body)
        assert status in (200, 201, 204, 401)
        return status != 401
    with client.connect(vhost) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        try:
            action(channel)
        except pika.exceptions.ChannelClosedByBroker as error:
            assert error.reply_code == 403
            return False
    return True


@pytest.mark.parametrize("needs, action", [
    pytest.param(needs, action, id=f"{name} over {protocol}")
    for name, (needs, *actions) in RESOURCE_OPERATIONS.items()
    for protocol, action in zip(("HTTP", "AMQP"), actions) if action])
def test_an_operation_needs_each_of_its_permissions_and_no_more(api, vhost, needs, action):
    api.post(f"definitions/{vhost}", TOPOLOGY)
    rights = dict.fromkeys(EVERYTHING, "")
    rights.update((right, f"^{name}$") for right, name in re.findall(r"(\w+):(\S+)", needs))
    for missing, name in re.findall(r"(\w+):(\S+)", needs):
        almost = api.add_user("administrator", vhost, **{missing: f"^(?!{name}$)"})
        assert not is_allowed(almost, vhost, action), f"allowed without {missing}"
    assert is_allowed(api.add_user("management", vhost, **rights), vhost, action)


@pytest.mark.parametrize("key, allowed", [("mine.{}", True), ("mine.another", False)])
def test_topic_permissions_bound_routing_keys(api, vhost, key, allowed):
    api.post(f"definitions/{vhost}", TOPOLOGY)
    user = api.add_user("management", vhost)
    own = "^mine\\.{username}$"
    permission = f"topic-permissions/{vhost}/{user.user}"
    api.put(permission, {"exchange": "x", "write": own, "read": own})
    key = key.format(user.user)
    actions = [("POST", "exchanges/V/x/publish", {**MESSAGE, "routing_key": key}),
               ("POST", "bindings/V/e/x/q/q", {"routing_key": key}),
               lambda channel: channel.basic_publish("x", key, b""),
               lambda channel: channel.queue_bind("q", "x", key)]
    assert [is_allowed(user, vhost, action) for action in actions] == [allowed] * 4
    assert [api.status("DELETE", permission) for _ in range(2)] == [204, 404]
    assert all(is_allowed(user, vhost, action) for action in actions)


@pytest.mark.parametrize("kind", ["users", "vhosts"])
def test_deleting_a_user_or_vhost_closes_its_connections(api, vhost, kind):
    user = api.add_user("", vhost)
    connection = user.connect(vhost)
    api.delete(f"{kind}/{user.user if kind == 'users' else vhost}")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        connection.sleep(10)
