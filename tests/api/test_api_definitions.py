"""Export, import and the first start."""

import json
from pathlib import Path

import pika
import pytest

from api_client import Api, unique
from local_cluster import wait_for

SAMPLE = Path(__file__).with_name("library.json")
TEXT = SAMPLE.read_text()
PASSWORDS = {"librarian": "shelf-ladder-9", "lending": "Bücher-über-alles",
             "wallboard": "reading-room-3"}


@pytest.fixture
def fresh(make_cluster):
    return Api(make_cluster(1).nodes[0])


def test_an_import_gives_each_user_its_rights_and_a_working_retry_chain(fresh):
    assert fresh.status("POST", "definitions", SAMPLE.read_bytes()) == 204
    librarian, lending, wallboard = (Api(fresh.node, *login) for login in PASSWORDS.items())
    assert [[user.status("GET", target) for target in ("users", "nodes")]
            for user in (librarian, wallboard, lending)] == [[200, 200], [401, 200], [401, 401]]
    with lending.connect("library") as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("loans", "loan.east", b"atlas")
        channel.basic_nack(channel.basic_get("loans.due")[0].delivery_tag, requeue=False)
        _, properties, body = next(channel.consume("loans.due", inactivity_timeout=10))
        assert body == b"atlas"
        deaths = properties.headers["x-death"]
        assert [death["reason"] for death in deaths] == ["expired", "rejected"]
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            channel.basic_publish("loans", "fine.east", b"")


def test_an_export_holds_what_was_imported_and_imports_unchanged(fresh, make_cluster):
    fresh.post("definitions", SAMPLE.read_bytes())
    fresh.put("users/slow", {"password": "a new one", "tags": "management"})
    with fresh.connect("library") as connection:
        connection.channel().queue_declare("private", exclusive=True)
        connection.channel().queue_bind("private", "loans")
        exported = fresh.send("GET", "definitions").body
    assert b"private" not in exported
    for section, items in json.loads(TEXT).items():
        if isinstance(items, list):
            assert [item for item in items if item not in json.loads(exported)[section]] == []
    other = Api(make_cluster(1).nodes[0])
    other.post("definitions", exported)
    assert other.send("GET", "definitions").body == exported
    assert Api(other.node, "slow", "a new one").status("GET", "whoami") == 200
    assert other.post("definitions?dry_run=true", exported)["changes"] == []
    other.put("vhosts/copy")
    other.post("definitions/copy", fresh.get("definitions/library"))
    assert other.get("definitions/copy") == {**other.get("definitions/library"),
                                             "original_vhost_name": "copy"}


@pytest.mark.parametrize("saved", [
    "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), "\n  " + TEXT.replace(",\n", " \t,\n") + " \n",
    TEXT.replace("true", '"TRUE"'), TEXT.replace('["monitoring"]', '" Monitoring ,"'),
], ids=["BOM", "CRLF", "spaces", "quoted booleans", "tags as a string"])
def test_a_file_gives_the_same_result_however_it_was_saved(api, saved):
    assert api.post("definitions?dry_run=true", saved.encode()) == \
        api.post("definitions?dry_run=true", TEXT.encode())
    assert api.status("GET", "vhosts/library") == 404


@pytest.mark.parametrize("saved, cause", [
    (TEXT.encode("utf-16"), "UTF-16"),
    (TEXT.replace("Loans and", "Prêts and").encode("latin-1"), "not UTF-8"),
    ("\n".join(TEXT.split("\n")[:5]).encode(), "line 5"),
    (b"", "line 1"),
    (TEXT.replace('"queues": [', '"Queues": [').encode(), 'did you mean "queues"'),
    (TEXT.replace('"arguments"', '"arguments "', 1).encode(), 'did you mean "arguments"'),
    (TEXT.replace('"policies"', '"queues"').encode(), "duplicate"),
    (b'{"name": "my-package"}', "not a definitions file"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(api, saved, cause):
    answer = api.send("POST", "definitions", saved)
    assert answer.status == 400 and cause in answer.json["reason"]


def test_an_import_reports_every_problem_and_changes_nothing(api, vhost):
    before = api.get("definitions")
    answer = api.send("POST", "definitions", {
        "users": [{"name": "fine", "password": "x"}, {"name": "odd", "password_hash": "?"}],
        "queues": [{"vhost": vhost, "name": "fine"}, {"vhost": "absent", "name": "lost"},
                   {"vhost": vhost, "name": "ttl", "arguments": {"x-message-ttl": "soon"}}, 7],
        "policies": [{"vhost": vhost, "name": "p", "pattern": "", "definition": {"max-lenght": 1}}],
        "bindings": [{"vhost": vhost, "source": "nowhere", "destination": "fine",
                      "destination_type": "queue"}]})
    problems = answer.json["problems"]
    assert answer.status == 400 and len(problems) == 6, problems
    for word in ("'odd'", "'lost'", "x-message-ttl", "item 4", "max-lenght", "'nowhere'"):
        assert sum(word in problem for problem in problems) == 1
    assert api.get("definitions") == before


def test_what_cannot_be_honoured_is_named_and_skipped_only_on_request(api, vhost):
    file = {
        "queues": [{"name": "log", "arguments": {"x-queue-type": "stream"}}, {"name": "jobs"}],
        "bindings": [{"source": "amq.topic", "destination": "log", "destination_type": "queue"}],
        "parameters": [{"component": "shovel", "name": "dig", "value": {"uri": "amqp://a:pw@b"}}]}
    refusal = api.send("POST", f"definitions/{vhost}", file)
    assert [["streams" in each, "shovel 'dig'" in each] for each in refusal.json["problems"]] == [
        [True, False], [False, True]]
    assert b"pw@" not in refusal.body
    report = api.post(f"definitions/{vhost}?skip_unsupported=true&report=true", file)
    assert report["applied"] and len(report["skipped"]) == 3
    assert report["changes"] == [
        {"action": "create", "kind": "queue", "vhost": vhost, "name": "jobs"}]


def test_a_file_from_an_old_rabbitmq_imports_as_it_is(api, vhost):
    hashed, plain = unique("hashed"), unique("plain")
    report = api.post("definitions?report=true", {
        "rabbit_version": "3.0.4",
        "users": [{"name": hashed, "tags": "monitoring,policymaker",
                   "password_hash": json.loads(TEXT)["users"][2]["password_hash"]},
                  {"name": plain, "password": "in the clear", "tags": " Management"}],
        "queues": [{"vhost": vhost, "name": "q", "durable": True, "arguments": []}],
        "exchanges": [{"vhost": vhost, "name": "amq.topic", "type": "topic", "durable": True}],
        "policies": [
            {"vhost": vhost, "name": "ha", "pattern": "", "priority": 1,
             "definition": {"ha-mode": "all"}},
            {"vhost": vhost, "name": "shadowed", "pattern": "", "definition": {"message-ttl": 0}}]})
    assert report["notes"] == [
        f"policy 'ha' in vhost '{vhost}': ha-mode has no meaning here and is ignored"]
    assert Api(api.node, hashed, PASSWORDS["wallboard"]).status("GET", "nodes") == 200
    assert Api(api.node, plain, "in the clear").status("GET", "whoami") == 200
    assert "message-ttl" not in api.get(f"queues/{vhost}/q")["effective_settings"]


def test_a_dry_run_shows_the_difference(api, vhost):
    policy = {"name": "p", "pattern": "", "definition": {"max-length": 1}}
    api.post(f"definitions/{vhost}", {"queues": [{"name": "old"}], "policies": [policy]})
    report = api.post(f"definitions/{vhost}?dry_run=true", {
        "queues": [{"name": "old", "arguments": {"x-max-length": 1}}, {"name": "new"}],
        "policies": [{**policy, "priority": 1}]})
    assert [(each["action"], each["name"]) for each in report["changes"]] == [
        ("update", "p"), ("create", "new")]
    assert not report["applied"] and "stays as it is" in report["notes"][0]
    assert api.status("GET", f"queues/{vhost}/new") == 404


def test_a_new_cluster_is_set_up_once(make_cluster):
    cluster = make_cluster(3, flags=["--definitions", str(SAMPLE), "--admin-user", "root"],
                           environment={"WARREN_ADMIN_PASSWORD": "first-of-all"})
    root = Api(cluster.nodes[1], "root", "first-of-all")
    assert [user["name"] for user in root.get("users")] == sorted([*PASSWORDS, "root"])
    root.delete("queues/library/reminders")
    root.node.restart()
    wait_for(lambda: "set up already" in root.node.log(), "the node to decline the file")
    assert root.status("GET", "queues/library/reminders") == 404
    assert not any("first-of-all" in node.log() for node in cluster.nodes)


def test_a_bad_first_file_stops_the_node_with_the_cause(make_cluster, tmp_path):
    file = tmp_path / "definitions.json"
    file.write_text(TEXT.replace('"destination": "loans.due"', '"destination": "loans.dew"'))
    [node] = make_cluster(1, start=False, flags=["--definitions", str(file)]).nodes
    node.start(wait=False)
    assert node.wait_exit() != 0
    assert "no queue 'loans.dew'" in node.log()
