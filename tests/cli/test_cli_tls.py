"""AMQPS and HTTPS with an operator's certificates."""

import shutil
import signal
import socket
import ssl
import subprocess

import pika
import pytest

from cli_support import Cli
from local_cluster import wait_for

REFUSED = (pika.exceptions.AMQPConnectionError, ssl.SSLError, ConnectionError)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.pem and NAME.key. The authority signed all but the stranger's."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, common_name, *more):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={common_name}",
                        "-keyout", f"{name}.key", "-out", f"{name}.pem", *more],
                       cwd=folder, check=True, capture_output=True)

    make("authority", "authority", "-addext", "keyUsage=keyCertSign")
    make("stranger", "sensor")
    for name in ("server", "renewed", "sensor"):
        make(name, name, "-CA", "authority.pem", "-CAkey", "authority.key",
             "-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1")
    return folder


@pytest.fixture
def start(make_cluster, keys, tmp_path):
    def start_node(*flags):
        cluster = make_cluster(1, start=False)
        node = cluster.node(1)
        node.amqps_port, node.https_port = cluster.free_port(), cluster.free_port()
        install(keys, "server", tmp_path)
        node.flags += ["--amqps", f"127.0.0.1:{node.amqps_port}",
                       "--https", f"127.0.0.1:{node.https_port}",
                       "--tls-certificate", str(tmp_path / "live.pem"),
                       "--tls-key", str(tmp_path / "live.key"), *map(str, flags)]
        cluster.start()
        return node
    return start_node


def install(keys, name, folder):
    for suffix in ("pem", "key"):
        shutil.copy(keys / f"{name}.{suffix}", folder / f"live.{suffix}")


def context_of(keys, client=None):
    context = ssl.create_default_context(cafile=keys / "authority.pem")
    if client:
        context.load_cert_chain(keys / f"{client}.pem", keys / f"{client}.key")
    return context


def connect_tls(node, keys, client=None, **options):
    return pika.BlockingConnection(pika.ConnectionParameters(
        "127.0.0.1", node.amqps_port, ssl_options=pika.SSLOptions(context_of(keys, client)),
        **options))


def passes_a_message(connection):
    channel = connection.channel()
    channel.confirm_delivery()
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_publish("", queue, b"sealed" * 50000)
    return channel.basic_get(queue, auto_ack=True)[2] == b"sealed" * 50000


def served_names(node, keys):
    def name_at(port):
        with socket.create_connection(("127.0.0.1", port)) as plain:
            with context_of(keys).wrap_socket(plain, server_hostname="127.0.0.1") as link:
                return link.getpeercert()["subject"][0][0][1]
    return [name_at(node.amqps_port), name_at(node.https_port)]


def test_a_client_certificate_is_optional_and_can_log_in(start, keys, warren):
    node = start("--tls-client-ca", keys / "authority.pem")
    cli = Cli(warren, WARREN_URL=f"https://127.0.0.1:{node.https_port}")
    assert "--ca-file" in cli.fails("status")
    cli.environment["WARREN_CA_FILE"] = str(keys / "authority.pem")
    cli("users", "add", "sensor", "--no-password")
    cli("permissions", "set", "sensor", ".*", ".*", ".*")

    external = pika.credentials.ExternalCredentials()
    with connect_tls(node, keys) as connection:
        assert passes_a_message(connection)
    with connect_tls(node, keys, "sensor", credentials=external) as connection:
        assert passes_a_message(connection)
        assert ("sensor", "yes") in [(row["USER"], row["TLS"]) for row in cli.rows("connections")]
    for client in (None, "stranger", "renewed"):
        with pytest.raises(REFUSED):
            connect_tls(node, keys, client, credentials=external)
    with pytest.raises(REFUSED):
        connect_tls(node, keys, credentials=pika.PlainCredentials("sensor", ""))


def test_a_required_certificate_is_required_on_both_ports(start, keys, warren):
    node = start("--tls-client-ca", keys / "authority.pem", "--tls-require-client-certificate")
    cli = Cli(warren, WARREN_URL=f"https://127.0.0.1:{node.https_port}",
              WARREN_CA_FILE=str(keys / "authority.pem"))

    def shown(client):
        return ["--client-certificate", keys / f"{client}.pem",
                "--client-key", keys / f"{client}.key"]

    with connect_tls(node, keys, "sensor") as connection:
        assert passes_a_message(connection)
    assert cli.json("status", *shown("sensor"))["leader_id"] == 1
    for client in (None, "stranger"):
        with pytest.raises(REFUSED):
            connect_tls(node, keys, client)
        cli.fails("status", *(shown(client) if client else []))


def test_sighup_renews_certificates_and_keeps_clients(start, keys, tmp_path):
    node = start()
    with connect_tls(node, keys) as connection:
        assert served_names(node, keys) == ["server", "server"]
        shutil.copy(keys / "renewed.pem", tmp_path / "live.pem")
        node.signal(signal.SIGHUP)
        wait_for(lambda: "keeping the old certificate" in node.log(), "the wrong key to be named")
        assert served_names(node, keys) == ["server", "server"]

        install(keys, "renewed", tmp_path)
        node.signal(signal.SIGHUP)
        wait_for(lambda: "reloaded the certificate" in node.log(), "the reload")
        assert served_names(node, keys) == ["renewed", "renewed"]
        assert passes_a_message(connection)


@pytest.mark.parametrize("listener", ["--amqps", "--https"])
def test_the_wrong_key_stops_the_start(warren, keys, tmp_path, make_cluster, listener):
    port = make_cluster(1, start=False).free_port()
    line = Cli(warren).fails("serve", "--data-dir", tmp_path, "--amqp", "off", "--http", "off",
                             listener, f"127.0.0.1:{port}",
                             "--tls-certificate", keys / "server.pem",
                             "--tls-key", keys / "sensor.key")
    assert "sensor.key" in line
