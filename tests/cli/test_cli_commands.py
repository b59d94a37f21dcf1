"""The commands that call the API, each against a real cluster."""

import http.server
import json
import socket
import stat
import threading

import pika
import pytest

from cli_support import Cli, connect, drain, unique
from local_cluster import wait_for


@pytest.fixture
def node(three_nodes):
    return three_nodes.node(2)


@pytest.fixture
def cli(warren, node):
    return Cli(warren, node)


@pytest.fixture
def vhost(cli):
    name = unique("back office/eu")
    cli("vhosts", "add", name)
    yield name
    cli("vhosts", "delete", name)


def named(rows, name):
    return next(row for row in rows if row.get("NAME", row.get("name")) == name)


def test_status_and_nodes_show_who_leads(cli, three_nodes):
    wait_for(lambda: all(member["safe_to_stop"] and member["serving"]
                         for member in three_nodes.node(2).api("cluster")["members"]), "reports")
    leader = three_nodes.leader()
    assert [(row["NODE"], row["STATE"], row["SAFE TO STOP"]) for row in cli.rows("status")] == [
        (str(node.id), "leader" if node is leader else "follower", "yes")
        for node in three_nodes.nodes]
    assert cli.json("status")["leader_id"] == leader.id
    assert [row["AMQP"] for row in cli.rows("nodes")] == [
        f"127.0.0.1:{node.amqp_port}" for node in three_nodes.nodes]


def test_a_queue_from_declare_to_delete(cli, vhost):
    within = ["--vhost", vhost]
    cli("queues", "declare", "jobs", *within, "--arg", "x-max-length=2", "--arg", 'note="7"')
    for body in "abc":
        cli("publish", "", "jobs", body, *within)
    assert [(row["VHOST"], row["NAME"], row["READY"]) for row in cli.rows("queues", *within)] == [
        (vhost, "jobs", "2")]
    arguments = cli.json("queues", "show", "jobs", *within)["arguments"]
    assert (arguments["x-max-length"], arguments["note"]) == (2, "7")
    assert "maxlen=1" in cli("queues", "show", "jobs", *within)
    assert "not empty" in cli.fails("queues", "delete", "jobs", "--if-empty", *within)
    cli("queues", "purge", "jobs", *within)
    cli("queues", "delete", "jobs", "--if-empty", *within)
    assert f"no queue 'jobs' in virtual host '{vhost}': see 'warren queues'" in cli.fails(
        "queues", "purge", "jobs", *within)


@pytest.mark.parametrize("name, shown", [
    ("a\x1b[2J\tb\u009b\u202e", r"a\x1b[2J\x09b\xc2\x9b\xe2\x80\xae"),
    ("..", ".."), ("é/{1}?#%2F +", "é/{1}?#%2F +")])
def test_any_name_reaches_its_queue_and_stays_text(cli, vhost, name, shown):
    assert cli("queues", "declare", name, "--vhost", vhost) == f"Declared queue '{shown}'.\n"
    assert [row["NAME"] for row in cli.rows("queues", "--vhost", vhost)] == [shown]
    assert [queue["name"] for queue in cli.json("queues", "--vhost", vhost)] == [name]


def test_an_empty_name_is_refused(cli):
    assert "cannot be empty" in cli.fails("queues", "purge", "")


def test_exchanges_bindings_and_routes(cli, vhost):
    within = ["--vhost", vhost]
    cli("exchanges", "declare", "orders", "--type", "topic", *within)
    cli("queues", "declare", "eu", *within)
    cli("bindings", "add", "orders", "amq.headers", "eu.#", "--to-exchange", *within)
    cli("bindings", "add", "amq.headers", "eu", "--arg", "size=3", *within)
    assert named(cli.rows("exchanges", *within), "orders")["TYPE"] == "topic"
    assert named(cli.rows("bindings", *within), "amq.headers")["KEY"] == "eu.#"
    assert cli("route", "orders", "eu.new", "--header", "size=3", *within) == "eu\n"
    assert "leads to no queue" in cli.fails("publish", "orders", "us.new", "x", *within)

    assert "no binding with" in cli.fails("bindings", "delete", "amq.headers", "eu", *within)
    cli("bindings", "delete", "amq.headers", "eu", "--arg", "size=3", *within)
    cli("bindings", "delete", "orders", "amq.headers", "eu.#", "--to-exchange", *within)
    assert [binding["source"] for binding in cli.json("bindings", *within)] == [""]
    cli("exchanges", "delete", "orders", *within)
    assert "no exchange 'orders'" in cli.fails("route", "orders", "eu.new", *within)


def test_publish_keeps_bytes_and_properties_and_peek_takes_nothing(cli, node):
    queue, binary = unique("peek"), bytes(range(256))
    cli("queues", "declare", queue)
    cli("publish", "", queue, "--property", "message_id=12", "--property", "priority=3",
        "--header", "tries=2", stdin=binary)
    cli("publish", "", queue, "é" * 100)
    cli("publish", "", queue, "")
    first = cli.json("peek", queue, "--count", 1)
    assert first["items"][0]["properties"] == {
        "message_id": "12", "priority": 3, "delivery_mode": 2, "headers": {"tries": 2}}
    assert cli.rows("peek", queue)[0]["BODY"].startswith("(base64) AAECAwQF")
    rest = cli.rows("peek", queue, "--after", first["next"])
    assert [(row["SIZE"], row["BODY"]) for row in rest] == [
        ("200 B", "é" * 30 + "..."), ("0 B", "")]
    assert drain(node, queue) == [binary, "é".encode() * 100, b""]
    assert "nearest is 'priority'" in cli.fails("publish", "", queue, "--property", "priorty=1")


def test_replay_returns_dead_letters(cli, node):
    work, dead = unique("work"), unique("dead")
    with connect(node) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare(dead)
        channel.queue_declare(work, arguments={"x-dead-letter-exchange": "",
                                               "x-dead-letter-routing-key": dead})
        for body in (b"a", b"b", b"c"):
            channel.basic_publish("", work, body)
            channel.basic_reject(channel.basic_get(work)[0].delivery_tag, requeue=False)
        wait_for(lambda: channel.queue_declare(dead, passive=True).method.message_count == 3,
                 "three dead letters")
    assert "or --all" in cli.fails("replay", dead)
    assert cli("replay", dead, cli.rows("peek", dead)[1]["ID"]) == "Dead letters replayed: 1.\n"
    assert cli.json("replay", dead, "--all") == {"replayed": 2}
    wait_for(lambda: node.api(f"queues/%2F/{work}")["messages"] == 3, "the replayed messages")
    assert drain(node, work) == [b"b", b"a", b"c"]
    assert cli.json("replay", dead, "--all") == {"replayed": 0}


def test_replaying_all_takes_as_many_commits_as_it_needs(cli, node, vhost):
    within = ["--vhost", vhost]
    died = pika.BasicProperties(headers={"x-death": [{"queue": "work"}]})
    with connect(node, vhost=vhost) as connection:
        channel = connection.channel()
        channel.queue_declare("work")
        channel.queue_declare("dead")
        for _ in range(10001):
            channel.basic_publish("", "dead", b"", died)
    assert "UTF-8" in cli.fails("replay", "dead", "\udcff", *within)
    assert cli.json("replay", "dead", "--all", *within) == {"replayed": 10001}
    wait_for(lambda: cli.json("queues", "show", "work", *within)["messages"] == 10001, "them all")


def test_a_slip_that_is_allowed_gets_a_warning(cli, vhost):
    done = cli.run("queues", "declare", "q", "--arg", "x-max-lenght=3", "--vhost", vhost)
    assert done.returncode == 0 and 'did you mean "x-max-length"' in done.stderr
    user = unique("carol")
    done = cli.run("users", "add", user, "--no-password", "--tags", "admin")
    assert done.returncode == 0 and 'did you mean "administrator"' in done.stderr
    assert cli.run("users", "tags", user, "monitoring,billing").stderr == ""


def test_a_reserved_name_is_not_blamed_on_missing_rights(cli, vhost):
    assert "grant" not in cli.fails("queues", "declare", "amq.mine", "--vhost", vhost)
    cli("permissions", "set", "guest", "", "", "", "--vhost", vhost)
    assert "grant" in cli.fails("queues", "declare", "mine", "--vhost", vhost)


def test_an_export_names_the_users_who_cannot_log_in_to_rabbitmq(warren, make_cluster):
    cli = Cli(warren, make_cluster(1).nodes[0])
    assert cli.run("definitions", "export").stderr == ""
    cli("users", "add", "ann", WARREN_NEW_PASSWORD="secret")
    done = cli.run("definitions", "export")
    assert "'rabbitmqctl change_password USER' for 'ann'.\n" in done.stderr
    assert "change_password" in json.loads(done.stdout)["explanation"]


def test_delayed_messages_are_listed_cancelled_and_released(cli, node):
    name = unique("later")
    cli("exchanges", "declare", name, "--type", "x-delayed-message",
        "--arg", "x-delayed-type=fanout")
    cli("queues", "declare", name)
    cli("bindings", "add", name, name)
    for body, hours in (("drop", 3), ("keep", 4)):
        cli("publish", name, "key", body, "--header", f"x-delay={hours * 3600000 + 600000}")
    rows = cli.rows("delayed", "list", name)
    assert [(row["BODY"], row["DUE IN"]) for row in rows] == [("drop", "3h"), ("keep", "4h")]
    assert cli.json("delayed", "cancel", name, rows[0]["ID"]) == {"cancelled": 1}
    assert cli("delayed", "release", name, "--all") == "Delayed messages released: 1.\n"
    wait_for(lambda: node.api(f"queues/%2F/{name}")["messages"], "the released message")
    assert drain(node, name) == [b"keep"]


def test_a_client_of_another_node_is_listed_and_closed(cli, three_nodes, vhost):
    connection = connect(three_nodes.node(3), vhost=vhost)
    [row] = wait_for(lambda: cli.rows("connections", "--vhost", vhost), "the connection")
    assert (row["USER"], row["NODE"]) == ("guest", "warren@3")
    cli("connections", "close", row["NAME"], "--reason", "time to move")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="time to move"):
        connection.sleep(10)


def test_a_user_gets_exactly_the_rights_given(cli, node, vhost, tmp_path):
    user = unique("ann")
    as_user = {"WARREN_USER": user, "WARREN_PASSWORD": "first"}
    assert "WARREN_NEW_PASSWORD" in cli.fails("users", "add", user)
    cli("users", "add", user, WARREN_NEW_PASSWORD="first")
    assert "exists" in cli.fails("users", "add", user, WARREN_NEW_PASSWORD="other")
    assert "'warren users tags'" in cli.fails("status", **as_user)
    cli("users", "tags", user, "monitoring,management")
    cli("status", **as_user)

    (tmp_path / "password").write_bytes(b" second \r\n")
    cli("users", "password", user, "--new-password-file", tmp_path / "password")
    assert set(named(cli.rows("users"), user)["TAGS"].split(", ")) == {"monitoring", "management"}
    assert f"cannot log in as {user}" in cli.fails("status", **as_user)
    cli("status", "--password-file", tmp_path / "password", **as_user)

    cli("permissions", "set", user, "^mine", "", ".*", "--vhost", vhost)
    assert {"VHOST": vhost, "USER": user, "CONFIGURE": "^mine", "WRITE": "", "READ": ".*"} in (
        cli.rows("permissions", "--vhost", vhost))
    with connect(node, user, " second ", vhost) as connection:
        connection.channel().queue_declare("mine")
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            connection.channel().queue_declare("yours")
    cli("permissions", "delete", user, "--vhost", vhost)
    assert user not in cli("permissions")
    cli("users", "delete", user)
    assert f"no user '{user}'" in cli.fails("users", "tags", user, "")


def test_passwords_are_asked_for_without_echo(cli):
    user = unique("bob")
    status, screen = cli.at_terminal("users", "add", user, answers=["typed-1", "typed-2"])
    assert status == 1 and "differ" in screen
    status, screen = cli.at_terminal("users", "add", user, "--tags", "management",
                                     answers=["typed-1", "typed-1"])
    assert status == 0 and "typed" not in screen
    status, screen = cli.at_terminal("status", "--user", user, answers=["typed-1"])
    assert status == 0 and "leader" in screen and "typed" not in screen
    assert "set WARREN_PASSWORD" in cli.fails("status", "--user", user)


def test_adding_a_vhost_again_does_not_reset_it(cli):
    name = unique("shop")
    cli("definitions", "import", "-", stdin=json.dumps(
        {"vhosts": [{"name": name, "description": "Orders"}]}).encode())
    assert "exists" in cli.fails("vhosts", "add", name)
    assert named(cli.json("vhosts"), name)["description"] == "Orders"


def test_policies_reach_live_queues(cli, vhost):
    within = ["--vhost", vhost]
    assert named(cli.rows("vhosts"), vhost)["READY"] == "0"
    cli("queues", "declare", "jobs", *within)
    cli("policies", "set", "short", "^j", "max-length=9", "overflow=reject-publish", "--priority",
        4, "--apply-to", "queues", *within)
    cli("policies", "set", "cap", ".*", "message-ttl=500", "--operator", *within)
    assert cli.json("queues", "show", "jobs", *within)["effective_policy_definition"] == {
        "max-length": 9, "overflow": "reject-publish", "message-ttl": 500}
    [row] = cli.rows("policies", *within)
    assert (row["NAME"], row["PRIORITY"], row["APPLIES TO"]) == ("short", "4", "queues")
    assert "KEY=VALUE" in cli.fails("policies", "set", "short", "^j", '{"max-length":1}', *within)
    cli("policies", "delete", "cap", "--operator", *within)
    assert cli.json("policies", "--operator", *within) == []


def test_definitions_go_out_and_come_back(cli, vhost, tmp_path):
    within, file = ["--vhost", vhost], tmp_path / "definitions.json"
    cli("queues", "declare", "jobs", *within)
    cli("definitions", "export", file, *within)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "add --force" in cli.fails("definitions", "export", file)
    cli("queues", "delete", "jobs", *within)

    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    report = cli("definitions", "import", file, "--dry-run", *within)
    assert "jobs" in report and "Dry run, nothing applied: 1 changed" in report
    assert cli.json("queues", *within) == []
    assert "Imported: 1 changed" in cli("definitions", "import", file, *within)
    everything = json.loads(cli("definitions", "export"))
    assert [queue["name"] for queue in everything["queues"] if queue["vhost"] == vhost] == ["jobs"]


def test_a_refused_import_lists_every_problem(cli, vhost):
    streams = json.dumps({"queues": [
        {"name": name, "durable": True, "arguments": {"x-queue-type": "stream"}}
        for name in ("clicks", "views")]}).encode()
    done = cli.run("definitions", "import", "-", "--vhost", vhost, stdin=streams)
    assert done.returncode == 1 and "clicks" in done.stderr and "views" in done.stderr
    report = cli("definitions", "import", "-", "--vhost", vhost, "--skip-unsupported",
                 stdin=streams)
    assert report.count("Skipped:") == 2


def test_a_dry_run_is_not_sent_to_a_broker_that_would_apply_it(warren):
    requests = []

    class OtherBroker(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.command)
            self.send_response(404)
            self.end_headers()
            self.wfile.write(b'{"error": "Object Not Found", "reason": "Not Found"}')

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), OtherBroker) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        line = Cli(warren).fails("definitions", "import", "-", "--dry-run", "--url",
                                 f"http://127.0.0.1:{server.server_port}", stdin=b"{}")
    assert "not the API of a Warren node" in line and requests == ["GET"]


def test_what_is_missing_is_named(cli):
    assert "no virtual host 'nowhere'" in cli.fails("queues", "declare", "q", "--vhost", "nowhere")
    assert "no virtual host 'nowhere'" in cli.fails("queues", "--vhost", "nowhere")
    assert "no user 'nobody'" in cli.fails("permissions", "set", "nobody", "", "", "")


def test_a_wrong_url_says_what_to_do(cli, node, three_nodes):
    assert "warren serve" in cli.fails("status", "--url",
                                       f"http://127.0.0.1:{three_nodes.free_port()}")
    assert "not the API" in cli.fails("queues", "--url", f"{node.http_url}/api")
    assert "check --url" in cli.fails("status", "--url", f"http://127.0.0.1:{node.amqp_port}")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "longer --timeout" in cli.fails("status", "--timeout", "100ms", "--url",
                                               f"http://127.0.0.1:{silent.getsockname()[1]}")
