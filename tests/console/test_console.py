"""The console in a real browser, against three real nodes."""

import json
import urllib.error
import urllib.request

import pika
import pytest
from selenium.webdriver.common.keys import Keys

from console_browser import HOSTILE, Browser, quote, send
from local_cluster import wait_for

MESSAGES = "[aria-label=Messages]"


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def node(three_nodes):
    return three_nodes.nodes[0]


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.run("return document.querySelectorAll('img:not([src=\"logo.svg\"])')") == []
    assert chromium.faults() == []


@pytest.fixture
def page(browser, node):
    """Logged in as guest, which it mostly still is from the test before."""
    if not browser.driver.current_url.startswith(node.http_url) or browser.text(".user") != "guest":
        browser.log_in(node)
    return browser


@pytest.fixture
def channel(node):
    parameters = pika.URLParameters(node.url)
    parameters.client_properties = {"connection_name": HOSTILE}
    connection = pika.BlockingConnection(parameters)
    channel = connection.channel()
    channel.confirm_delivery()
    yield channel
    if connection.is_open:
        connection.close()


def depth(node, queue):
    return node.api(f"queues/%2F/{quote(queue)}")["messages"]


def test_files_need_no_login_and_come_with_a_strict_policy(node):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path, kind in [("", "text/html"), ("pages/queue.js", "text/javascript")]:
        with opener.open(f"{node.http_url}/{path}") as response:
            assert response.headers.get_content_type() == kind
            assert "default-src 'self';" in response.headers["Content-Security-Policy"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        opener.open(f"{node.http_url}/pages/../../CMakeLists.txt")


def test_login_lasts_over_a_reload_and_ends_at_logout(browser, node):
    browser.load(node)
    browser.field("name").send_keys("guest", Keys.TAB, "wrong", Keys.ENTER)
    browser.sees("Wrong user name or password")
    browser.fill(password="guest")
    browser.click("Log in")
    browser.sees("3 of 3 up")
    browser.driver.refresh()
    browser.click("Log out")
    browser.sees("User name")
    assert browser.run("return sessionStorage.length") == 0


def test_hostile_names_headers_and_bodies_stay_text(page, node):
    page.go("queues")
    page.act("Add queue", "Add queue", name=HOSTILE,
             arguments='{"x-max-priority": 5, "x-mesage-ttl": 1}')
    page.sees(HOSTILE, "h1")
    page.sees("x-message-ttl", ".notice")
    page.act("Publish", "Publish", payload=HOSTILE,
             headers=json.dumps({HOSTILE: 9007199254740993}))
    page.element("summary").click()
    page.sees(HOSTILE, "pre")
    page.sees(f"Header {HOSTILE}\n9007199254740993", MESSAGES)
    assert depth(node, HOSTILE) == 1
    page.go("queues?search=onerror")
    for words in (HOSTILE, "priority 5", "mistyped argument?"):
        page.sees(words, "tbody")


def test_purge_and_delete_ask_first_and_enter_alone_destroys_nothing(page, node, channel):
    channel.queue_declare("doomed")
    channel.basic_publish("", "doomed", b"x")
    page.go("queues/%2F/doomed")
    page.find("button", "Purge").send_keys(Keys.ENTER)
    page.sees("(1 now)", "dialog")
    page.driver.switch_to.active_element.send_keys(Keys.ENTER)
    page.no_longer_sees("Purge", "dialog")
    assert page.driver.switch_to.active_element.text == "Purge"
    assert depth(node, "doomed") == 1
    page.act("Purge", "Purge")
    assert depth(node, "doomed") == 0
    page.act("Delete", "Delete")
    page.sees("Queues", "h1")
    page.go("queues/%2F/doomed")
    page.sees("It does not exist")


def test_chosen_dead_letters_are_replayed(page, node, channel):
    channel.queue_declare("graveyard")
    channel.queue_declare("work", arguments={"x-dead-letter-exchange": "",
                                             "x-dead-letter-routing-key": "graveyard"})
    for number in range(12):
        channel.basic_publish("", "work", b"job %d" % number)
        channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
    wait_for(lambda: depth(node, "graveyard") == 12, "the dead letters")
    page.go("queues/%2F/graveyard")
    page.sees("rejected in work", MESSAGES)
    page.click("Next")
    page.sees("job 10", MESSAGES)
    page.element(".messages input").click()
    page.act("Replay 1 selected", "Replay")
    assert channel.basic_get("work", auto_ack=True)[2] == b"job 10"
    page.act("Replay all", "Replay")
    assert (depth(node, "work"), depth(node, "graveyard")) == (11, 0)


def test_bindings_routing_tester_and_delayed_messages(page, node, channel):
    channel.queue_declare("reminders")
    page.go("exchanges")
    page.act("Add exchange", "Add exchange", name="later", type="topic", isDelayed=True)
    page.act("Add binding", "Bind", destination="reminders", routing_key="eu.#")
    page.field("routing_key").send_keys("eu.")
    page.wait_for_refreshes("exchanges/%2F/later?")
    page.driver.switch_to.active_element.send_keys("paris", Keys.ENTER)
    page.sees("It would reach 1 queue: reminders")

    page.act("Publish", "Publish", routing_key="eu.a", delay="600000", payload="first")
    channel.basic_publish("later", "eu.b", b"second",
                          pika.BasicProperties(headers={"x-delay": 900000}))
    page.sees("2 messages")
    page.element(".messages input").click()
    page.act("Release 1 selected", "Release messages")
    page.act("Cancel all", "Cancel messages")
    assert node.api("exchanges/%2F/later")["messages_delayed"] == 0
    assert [channel.basic_get("reminders", True)[2] for _ in range(2)] == [b"first", None]
    page.act("Unbind eu.#", "Unbind")
    assert node.api("exchanges/%2F/later/bindings/source") == []
    page.act("Delete", "Delete")
    assert "later" not in [exchange["name"] for exchange in node.api("exchanges")]


def test_a_consumer_leads_to_its_connection_which_can_be_closed(page, channel):
    channel.queue_declare("watched")
    channel.basic_consume("watched", print, consumer_tag="watcher")
    for address, words in [("connections", HOSTILE), ("channels", "confirms"),
                           ("queues/%2F/watched", "watcher")]:
        page.go(address)
        page.sees(words, "tbody")
    page.element("[aria-label=Consumers] a").click()
    page.sees(HOSTILE, "[aria-label=Client]")
    page.act("Close connection", "Close connection")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="Closed from the console"):
        channel.connection.sleep(10)


def test_a_setting_names_the_policy_that_it_comes_from(page, node, channel):
    channel.queue_declare("capped", arguments={"x-max-length": 7})
    page.go("policies")
    page.click("Add policy")
    page.fill(name="brief", pattern="^capped$", definition="{message-ttl: 5}")
    page.click("Save")
    page.sees("Definition must be a JSON object", "dialog")
    page.fill(definition='{"message-ttl": 5000}')
    page.click("Save")
    page.sees("brief", "tbody")
    page.go("queues/%2F/capped")
    page.sees("message-ttl\t5000\tPolicy brief")
    page.sees("max-length\t7\tArgument")
    page.click("brief")
    page.act("Delete brief", "Delete")
    assert node.api("queues/%2F/capped")["policy"] is None


def test_a_new_user_gets_exactly_what_was_granted(page, node):
    page.go("vhosts")
    page.act("Add virtual host", "Save", name="back office/eu", **{"max-queues": "9"})
    assert node.api("vhost-limits/back%20office%2Feu")[0]["value"] == {"max-queues": 9}
    page.go("users")
    page.act("Add user", "Save", name="zoë", password="grüne-Möhre")
    page.act("Edit zoë", "Save", **{"tag-management": True})
    page.go("permissions")
    page.act("Grant permissions", "Save", user="zoë", vhost="back office/eu", configure="")
    page.log_in(node, "zoë", "grüne-Möhre")
    assert "Users" not in page.text("nav")
    page.go("queues")
    page.click("Add queue")
    page.fill(name="forbidden")
    page.click("Add queue")
    page.sees("Ask an administrator", "dialog")
    send(node, "DELETE", f"users/{quote('zoë')}")
    page.sees("User name")
    send(node, "DELETE", "vhosts/back%20office%2Feu")


def test_changing_ones_own_password_keeps_the_session_and_add_replaces_nobody(browser, node):
    send(node, "PUT", "users/root", {"password": "old", "tags": "administrator"})
    browser.log_in(node, "root", "old")
    browser.go("users")
    browser.act("Edit root", "Save", password="new")
    browser.click("Add user")
    browser.fill(name="root", password="other")
    browser.click("Save")
    browser.sees("exists already", "dialog")
    send(node, "DELETE", "users/root", login="root:new")


def test_editing_a_user_changes_only_what_was_edited(page, node):
    send(node, "PUT", "users/carol", {"password": "old", "tags": "admin"})
    page.go("users")
    page.sees("mistyped tag?")
    page.act("Edit carol", "Save", **{"tag-admin": True, "tag-monitoring": True})
    page.no_longer_sees("mistyped tag?")
    assert send(node, "GET", "whoami", login="carol:old")["tags"] == ["monitoring"]
    page.click("Edit carol")
    page.fill(password="new")
    send(node, "PATCH", "users/carol", {"tags": "management"})
    page.click("Save")
    page.until(lambda: not page.text("dialog"), "the dialog to close")
    assert send(node, "GET", "whoami", login="carol:new")["tags"] == ["management"]
    send(node, "DELETE", "users/carol")


def test_import_shows_problems_then_a_dry_run_and_export_gives_it_back(page, node, tmp_path):
    def dry_run(name, definitions):
        (tmp_path / name).write_text(json.dumps(definitions), encoding="utf-8-sig")
        page.field("file").send_keys(str(tmp_path / name))
        page.click("Dry run")

    page.go("definitions")
    dry_run("bad.json", {"queues": [{"vhost": name, "name": "q"} for name in ("lost", "gone")]})
    page.sees("gone", "[role=alert]")
    page.sees("lost", "[role=alert]")
    dry_run("good.json", {"queues": [{"vhost": "/", "name": "imported", "durable": True}]})
    page.sees("imported", "tbody")
    assert "imported" not in [queue["name"] for queue in node.api("queues")]
    page.act("Import", "Import")
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior",
                                {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.click("Download definitions")
    [exported] = wait_for(lambda: list(tmp_path.glob("warren-*.json")), "the download")
    assert "imported" in [queue["name"] for queue in json.loads(exported.read_text())["queues"]]


def test_ten_thousand_queues_a_lost_leader_and_a_lost_console_node(browser, make_cluster):
    cluster = make_cluster(3)
    leader, (node, other) = cluster.leader(), cluster.followers()
    send(node, "POST", "definitions", {"queues": [
        {"vhost": "/", "name": f"q{number:05}", "durable": True} for number in range(10000)]})
    send(node, "POST", "exchanges/%2F/amq.default/publish",
         {"routing_key": "q07777", "payload": "", "payload_encoding": "string", "properties": {}})
    browser.log_in(node)
    browser.click("Queues")
    browser.sees("1–50 of 10,000")
    browser.click("Next")
    browser.sees("q00050", "tbody tr:first-child")
    browser.click("Ready")
    browser.sees("q07777", "tbody tr:first-child")
    browser.element("[type=search]").send_keys("q0999")
    browser.sees("1–10 of 10")

    last_index = node.api("cluster")["last_index"]
    browser.run("document.querySelector('tbody a').focus()")
    focused = browser.driver.switch_to.active_element
    browser.wait_for_refreshes("queues?")
    assert browser.driver.switch_to.active_element == focused
    assert node.api("cluster")["last_index"] == last_index, "an open console wrote to the log"

    browser.click("Overview")
    browser.sees("Leader", f"[aria-label='Node {leader.id}']")
    leader.kill()
    browser.sees("Unreachable", f"[aria-label='Node {leader.id}']")
    browser.sees(f"Node {cluster.leader().id} leads")
    node.kill()
    browser.sees(f"Node {node.id}, which serves this page, is not answering")
    assert browser.find("a", f"node {other.id}").get_attribute("href").startswith(other.http_url)
    node.start()
    browser.sees("2 of 3 up")
