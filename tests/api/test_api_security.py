"""Logins, browsers and TLS."""

import base64
import contextlib
import hashlib
import json
import os
import signal
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pika
import pytest

from api_client import EVERYTHING, Api, unique
from local_cluster import wait_for


def test_a_new_password_is_kept_as_scrypt_and_works_at_once_on_every_node(three_nodes):
    first, second, third = three_nodes.nodes
    name, password = unique("user"), "pa:ss wörd"
    Api(first).put(f"users/{name}", {"password": password, "tags": "management, monitoring"})
    stored = Api(second).get(f"users/{name}")
    raw = base64.b64decode(stored["password_hash"])
    assert raw[:3] == bytes([15, 8, 1])
    assert raw[19:] == hashlib.scrypt(password.encode(), salt=raw[3:19], n=2**15, r=8, p=1,
                                      maxmem=2**26, dklen=32)
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(Api(third, name, password).get, ["whoami"] * 40))
    assert [each["tags"] for each in answers] == [["management", "monitoring"]] * 40

    Api(first).put(f"users/{name}", {"password": password, "tags": "management"})
    assert Api(second).get(f"users/{name}")["password_hash"] == stored["password_hash"]
    Api(first).put(f"users/{name}", {"password": "another", "tags": "management"})
    assert Api(third, name, password).status("GET", "whoami") == 401
    assert Api(third, name, "another").status("GET", "whoami") == 200
    assert not any(password in node.log() for node in three_nodes.nodes)


def test_a_failed_login_is_late_and_logged_without_its_password(api):
    name = unique("user")
    api.put(f"users/{name}", {"tags": "administrator"})
    for user, password, why in (("guest", "hunter2", "wrong password"), (name, "", "no password")):
        started = time.monotonic()
        answer = Api(api.node, user, password).send("GET", "overview")
        assert time.monotonic() - started > 0.3
        assert (answer.status, answer.json["error"]) == (401, "not_authorized")
        assert f"login of '{user}' from 127.0.0.1" in api.node.log() and why in api.node.log()
    broken = api.send("PUT", "users/u", b'{"password": "hunter2\x01"}')
    assert broken.status == 400 and b"hunter2" not in broken.body
    assert "hunter2" not in api.node.log()


def test_only_a_person_is_challenged_and_every_answer_has_the_policy(api):
    nobody = Api(api.node, None)
    person = nobody.send("GET", "overview")
    script = nobody.send("GET", "overview", headers={"X-Requested-With": "console"})
    assert (person.status, script.status) == (401, 401)
    assert person.headers["WWW-Authenticate"] == 'Basic realm="RabbitMQ Management"'
    assert "WWW-Authenticate" not in script.headers
    for answer in (person, nobody.send("GET", "/absent"), api.send("GET", "queues")):
        assert "default-src 'self'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize("headers, status", [
    ({"Origin": "http://elsewhere.example"}, 403),
    ({"Origin": "http://127.0.0.1:1"}, 403),
    ({"Origin": "null"}, 403),
    ({"Sec-Fetch-Site": "same-site"}, 403),
    ({"Origin": "http://localhost:7", "Host": "localhost:7"}, 201),
    ({"Sec-Fetch-Site": "same-origin"}, 201),
    ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 401),
    ({"X-Forwarded-For": "192.0.2.1"}, 401),
], ids=str)
def test_guest_can_write_only_from_this_machine_and_origin(api, vhost, headers, status):
    assert api.status("PUT", f"queues/{vhost}/q", headers=headers) == status
    assert len(api.get(f"queues/{vhost}")) == (status == 201)


def test_other_users_work_under_any_host_name(api):
    assert api.add_user("management").status("GET", "whoami", headers={"Host": "mq.example"}) == 200


def issue(directory, name, common_name):
    """Makes NAME.pem and NAME.key, signed by ca.pem unless it is an authority itself."""
    signer = [] if "ca" in name else [
        "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE",
        "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-noenc", "-days", "3", "-keyout", f"{name}.key",
                    "-out", f"{name}.pem", "-subj", f"/CN={common_name}", *signer],
                   cwd=directory, check=True, capture_output=True)


def trusting(directory, own=None):
    context = ssl.create_default_context(cafile=directory / "ca.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if own:
        context.load_cert_chain(directory / f"{own}.pem", directory / f"{own}.key")
    return context


@pytest.fixture
def start_with_tls(make_cluster, tmp_path):
    """Returns the node, and its HTTPS and AMQPS ports."""
    def start(*flags):
        for name, common_name in (("ca", "authority"), ("server", "first"), ("client", "robot")):
            issue(tmp_path, name, common_name)
        cluster = make_cluster(1, start=False)
        https, amqps = cluster.free_port(), cluster.free_port()
        cluster.nodes[0].flags += [
            "--https", f"127.0.0.1:{https}", "--amqps", f"127.0.0.1:{amqps}", *flags,
            "--tls-certificate", str(tmp_path / "server.pem"),
            "--tls-key", str(tmp_path / "server.key"), "--tls-client-ca", str(tmp_path / "ca.pem")]
        cluster.start()
        return cluster.nodes[0], https, amqps

    return start


def test_tls_serves_with_and_without_a_client_certificate_and_reloads(start_with_tls, tmp_path):
    node, https, amqps = start_with_tls()
    api = Api(node, port=https, tls=trusting(tmp_path))
    api.put("users/robot", {"tags": ""})
    api.put("permissions/%2F/robot", EVERYTHING)
    with api.connect(port=amqps, ssl_options=pika.SSLOptions(trusting(tmp_path), "localhost")), \
            api.connect(port=amqps, credentials=pika.credentials.ExternalCredentials(),
                        ssl_options=pika.SSLOptions(trusting(tmp_path, "client"), "localhost")):
        assert [(each["user"], each["auth_mechanism"], each["ssl"])
                for each in api.get("connections")] == [("guest", "PLAIN", True),
                                                        ("robot", "EXTERNAL", True)]
    assert api.status("GET", "health/checks/protocol-listener/amqps") == 200
    expiry = "health/checks/certificate-expiration"
    assert [api.status("GET", f"{expiry}/{span}") for span in ("1/days", "1/weeks")] == [200, 503]

    def served():
        return {ssl.get_server_certificate(("127.0.0.1", port)) for port in (https, amqps)}

    issue(tmp_path, "server", "second")
    renewed = {(tmp_path / "server.pem").read_text()}
    node.signal(signal.SIGHUP)
    wait_for(lambda: served() == renewed, "the new certificate")
    (tmp_path / "server.key").write_text("spoilt")
    node.signal(signal.SIGHUP)
    wait_for(lambda: "server.key" in node.log(), "a complaint")
    assert served() == renewed


def test_https_can_require_a_client_certificate(start_with_tls, tmp_path):
    node, https, _ = start_with_tls("--tls-require-client-certificate")
    assert Api(node, port=https, tls=trusting(tmp_path, "client")).status("GET", "whoami") == 200
    issue(tmp_path, "other-ca", "authority")
    for own in (None, "other-ca"):
        with pytest.raises(OSError):
            Api(node, port=https, tls=trusting(tmp_path, own)).send("GET", "whoami")


def test_guest_alone_is_refused_from_another_address(warren):
    script = Path(__file__).with_name("guest_from_afar.py")
    seen = json.loads(subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, script, warren], check=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}, stdout=subprocess.PIPE,
        timeout=60).stdout)
    assert seen["guest"] == [401, "User can only log in via localhost", False]
    assert seen["ann"] == [200, None, True]
    assert "'guest' from 192.0.2.1: guest may log in only from loopback" in seen["log"]
    assert "guest works from loopback only" in seen["advice"]


@pytest.mark.parametrize("tags, may", [("management, impersonator", True),
                                       ("administrator", False)])
def test_only_an_impersonator_publishes_under_anothers_name(api, vhost, tags, may):
    user = api.add_user(tags, vhost)
    api.put(f"queues/{vhost}/q")
    user.publish(vhost, "amq.default", "q", user_id=user.user)
    assert user.status("POST", f"exchanges/{vhost}/amq.default/publish", {
        "routing_key": "q", "properties": {"user_id": "boss"}, "payload": "",
        "payload_encoding": "string"}) == (200 if may else 400)
    with user.connect(vhost) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        with contextlib.nullcontext() if may else pytest.raises(
                pika.exceptions.ChannelClosedByBroker, match="406"):
            channel.basic_publish("", "q", b"", pika.BasicProperties(user_id="boss"))
    senders = [each["properties"]["user_id"] for each in api.take(vhost, "q")]
    assert senders == [user.user] + ["boss", "boss"] * may


def test_changes_to_parts_of_a_user_do_not_undo_each_other(api):
    """A new password takes long to hash, so the other changes fall inside its request."""
    name = api.add_user("management").user
    with ThreadPoolExecutor() as pool:
        renewal = pool.submit(api.succeed, "PATCH", f"users/{name}", {"password": "renewed"})
        api.succeed("PATCH", f"users/{name}", {"tags": "monitoring"})
        renewal.result()
        assert Api(api.node, name, "renewed").get("whoami")["tags"] == ["monitoring"]
        renewal = pool.submit(api.put, f"users/{name}", {"password": "again", "tags": "management"})
        limits = {"max-channels": 0, "max-connections": 0}
        while not renewal.done():
            for limit in limits:
                limits[limit] += 1
                api.put(f"user-limits/{name}/{limit}", {"value": limits[limit]})
        renewal.result()
    assert Api(api.node, name, "again").get(f"user-limits/{name}")[0]["value"] == limits
    assert [api.status("DELETE", f"user-limits/{name}/max-channels") for _ in "ab"] == [204, 404]
    assert api.get(f"users/{name}")["limits"] == {"max-connections": limits["max-connections"]}

    api.delete(f"users/{name}")
    assert api.status("PATCH", f"users/{name}", {"tags": "administrator"}) == 404
    assert api.status("PUT", f"user-limits/{name}/max-channels", {"value": 1}) == 404
    assert api.status("GET", f"users/{name}") == 404


def test_of_two_who_add_one_user_only_one_succeeds(api):
    name = unique("user")

    def add(password):
        return api.status("PUT", f"users/{name}", {"password": password, "tags": "management"},
                          {"If-None-Match": "*"})

    with ThreadPoolExecutor() as pool:
        passwords = dict(zip(pool.map(add, "ab"), "ab"))
    assert set(passwords) == {201, 412}
    assert Api(api.node, name, passwords[201]).status("GET", "whoami") == 200
