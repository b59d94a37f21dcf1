"""Starting a node: its settings as people write them, and each way in which a start fails."""

import json
import re
import signal
import socket
import stat

import pika
import pytest

from cli_support import ROOT, Cli, connect
from local_cluster import wait_for

SETTINGS = "# Limits\nchannel-max = 77\nframe-max = 8KiB\nheartbeat = 2m\n"


@pytest.fixture
def serve_fails(warren, tmp_path):
    def run(*flags, status=1, **variables):
        return Cli(warren).fails("serve", "--data-dir", tmp_path / "data", "--amqp", "off",
                                 "--http", "off", *flags, status=status, **variables)
    return run


def tuning_of(node):
    with connect(node) as connection:
        agreed = connection._impl.params
        return agreed.channel_max, agreed.frame_max, agreed.heartbeat


@pytest.mark.parametrize("saved", [
    "\ufeff" + SETTINGS.replace("\n", "\r\n"),
    SETTINGS.replace("\n", "\r"),
    "  Channel_Max\t=77  \n\n\t FRAME-MAX= '8 kib' # small\n  heartbeat\u00a0=\u00a0120S ; slow",
    "# " + "long " * 2000 + "\n" + SETTINGS.replace("= 77", "=" + " " * 500 + "77"),
], ids=["windows", "carriage returns", "spaces, case and comments", "long lines"])
def test_a_file_as_people_save_it(make_cluster, tmp_path, saved):
    (tmp_path / "conf").write_bytes(saved.encode())
    cluster = make_cluster(1, flags=["--config", str(tmp_path / "conf")])
    assert tuning_of(cluster.node(1)) == (77, 8192, 120)


def test_a_flag_wins_over_a_variable_and_that_over_the_file(make_cluster, tmp_path):
    (tmp_path / "conf").write_text(SETTINGS)
    node = make_cluster(1, flags=["--channel-max=5"], environment={
        "WARREN_CONFIG": str(tmp_path / "conf"), "WARREN_CHANNEL_MAX": "6",
        "WARREN_FRAME_MAX": "16KiB", "WARREN_HARTBEAT": "1s"}).node(1)
    assert tuning_of(node) == (5, 16384, 120)
    assert "WARREN_HARTBEAT means nothing: did you mean WARREN_HEARTBEAT?" in node.log()


@pytest.mark.parametrize("line, cause", [
    ("hartbeat = 5s", "unknown key 'hartbeat'; the nearest is 'heartbeat'"),
    ("heartbeat = 60", "heartbeat must be a time with its unit"),
    ("heartbeat", "expected 'key = value'"),
    ("heartbeat =", "heartbeat has no value"),
    ("LOG_LEVEL = debug", "log-level is already set"),
    ("max-message-size = 1.5GiB", "max-message-size must be at most 512MiB, not '1.5GiB'"),
    ("memory-max = 0.4", "memory-max must be a size"),
    ("disk-free-min = 1,5GB", "disk-free-min must be a size"),
    ("node-id = 0", "node-id must be at least 1"),
    ("node-id = 99999999999999999999999", "node-id must be at most 65535"),
    ("join = maybe", "join must be true or false"),
    ("amqp = 5672", "amqp must be HOST:PORT"),
    ("amqp = ::1:5672", "amqp must be HOST:PORT"),
    ("amqp = localhost:70000", "amqp must have a port from 1 to 65535"),
    ("peers = a:1", "peers must be ID=HOST:PORT"),
    ("peers = 1=a:1, 1=b:1", "peers names node 1 twice"),
    ("peers = 1=a:1, 2=a:1", "peers gives a:1 to two nodes"),
])
def test_a_bad_line_is_named(serve_fails, tmp_path, line, cause):
    (tmp_path / "conf").write_bytes(f"# comment\r\nlog-level = info\r\n{line}\r\n".encode())
    assert f"conf, line 3: {cause}" in serve_fails("--config", tmp_path / "conf", status=2)


def test_utf_16_is_named(serve_fails, tmp_path):
    (tmp_path / "conf").write_text(SETTINGS, "utf-16")
    assert "save it as UTF-8" in serve_fails("--config", tmp_path / "conf", status=2)


def test_a_bad_variable_is_named(serve_fails):
    assert "WARREN_NODE_ID must be a whole number" in serve_fails(status=2, WARREN_NODE_ID="one")


def test_every_line_of_the_example_is_accepted(serve_fails, tmp_path):
    example = (ROOT / "cluster/warren.conf").read_text()
    (tmp_path / "conf").write_text(re.sub(r"^#(?=[a-z])", "", example, flags=re.MULTILINE))
    line = serve_fails("--config", tmp_path / "conf", "--secret-file", tmp_path / "absent")
    assert "cannot read the secret file" in line


@pytest.mark.parametrize("flags, cause", [
    (["--peers", "1=127.0.0.1:1"], "--peers needs --secret-file"),
    (["--peers", "2=127.0.0.1:1", "--secret-file", "x"], "no address for this node"),
    (["--join"], "--join needs --peers"),
    (["--amqps", "127.0.0.1:1"], "--amqps needs --tls-certificate and --tls-key"),
    (["--tls-require-client-certificate"], "needs --tls-client-ca"),
    (["--admin-user", "ann"], "--admin-user needs --admin-password-file"),
])
def test_settings_that_cannot_work_are_named(serve_fails, flags, cause):
    assert cause in serve_fails(*flags, status=2)


def test_an_unusable_data_directory_is_worth_another_try(serve_fails):
    assert "/dev/null/data" in serve_fails("--data-dir", "/dev/null/data", status=1)


def test_a_short_secret_is_refused_and_not_shown(serve_fails, tmp_path):
    (tmp_path / "secret").write_text("s3cret" * 5 + "x\r\n")
    line = serve_fails("--secret-file", tmp_path / "secret")
    assert "has 31 characters and needs 32" in line and "s3cret" not in line


@pytest.mark.parametrize("flag", ["--amqp", "--http", "--peers"])
def test_a_port_in_use_is_named(serve_fails, tmp_path, flag):
    (tmp_path / "secret").write_text("s" * 32)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = serve_fails(flag, "1=" * (flag == "--peers") + address,
                           "--secret-file", tmp_path / "secret")
    assert address in line and "in use" in line


def test_a_locked_directory_is_named(serve_fails, one_node):
    directory = one_node.node(1).data_dir
    line = serve_fails("--data-dir", directory)
    assert str(directory) in line and re.search("in use|locked", line)


def test_nodes_agree_on_a_secret_however_it_was_saved(make_cluster, tmp_path):
    cluster = make_cluster(3, start=False)
    for node, saved in zip(cluster.nodes, ["{}", "\ufeff{}\r\n", " {} \n\n"]):
        node.secret_file = tmp_path / f"secret{node.id}"
        node.secret_file.write_bytes(saved.format("correct horse battery staple 1234").encode())
    cluster.start()
    assert [node.is_serving() for node in cluster.nodes] == [True] * 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_clients_and_stops_cleanly(make_cluster, number):
    node = make_cluster(1).node(1)
    connection = connect(node)
    node.signal(signal.SIGHUP)
    node.signal(number)
    assert node.wait_exit() == 0
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        connection.sleep(5)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in node.data_dir.rglob("*")}
    assert modes and all(mode & 0o077 == 0 for mode in modes)


def test_the_first_start_makes_an_administrator_and_loads_definitions(make_cluster, warren,
                                                                      tmp_path):
    (tmp_path / "password").write_bytes("\ufeffgrüne Möhre\r\n".encode())
    (tmp_path / "definitions").write_text(json.dumps({"queues": [{"vhost": "/", "name": "seed"}]}))
    node = make_cluster(1, flags=[
        "--admin-user", "ann", "--admin-password-file", str(tmp_path / "password"),
        "--definitions", str(tmp_path / "definitions")]).node(1)
    cli = Cli(warren, node, WARREN_USER="ann", WARREN_PASSWORD="grüne Möhre")
    wait_for(lambda: cli.run("users").returncode == 0, "the administrator")
    assert cli.rows("users") == [{"NAME": "ann", "TAGS": "administrator"}]
    cli("queues", "delete", "seed")
    node.restart()
    assert cli.json("queues") == []
    assert "Möhre" not in node.log()


def test_host_names_are_accepted(make_cluster):
    cluster = make_cluster(1, start=False)
    node = cluster.node(1)
    port = cluster.free_port()
    node.flags += ["--http", f"localhost:{port}"]
    node.http_url = f"http://localhost:{port}"
    cluster.start()
    assert node.api("cluster")["members"][0]["http_address"] == f"localhost:{port}"


def test_a_node_that_has_met_no_majority_does_not_blame_the_password(warren, make_cluster):
    cluster = make_cluster(3, start=False, flags=["--admin-user", "admin"])
    for node in cluster.nodes:
        node.environment["WARREN_ADMIN_PASSWORD"] = "secret"
    cli = Cli(warren, cluster.node(1), WARREN_USER="admin", WARREN_PASSWORD="secret")
    cluster.node(1).start(wait=False)
    wait_for(lambda: "no whole answer" not in cli.fails("status"), "the API")
    assert "not in touch with a majority" in cli.fails("status")
    cluster.start()
    wait_for(lambda: cli.run("status").returncode == 0, "the administrator")
    assert "cannot log in as admin" in cli.fails("status", WARREN_PASSWORD="wrong")
