"""The cluster's own endpoints, health checks and metrics."""

import re
import subprocess

import pytest

from api_client import Api, path, unique
from local_cluster import wait_for

SAMPLE = re.compile(r'([a-z_]+)(\{(?:[a-z_]+="(?:[^"\\\n]|\\[\\"n])*",?)+\})? (\d+(?:\.\d+)?)')


def scrape(client, target="/metrics"):
    """Each sample by its name and labels, having checked the form of every line."""
    answer = client.send("GET", target)
    assert answer.status == 200
    samples = {}
    for line in answer.body.decode().split("\n")[:-1]:
        if not line.startswith("#"):
            name, labels, value = SAMPLE.fullmatch(line).groups("")
            assert name + labels not in samples
            samples[name + labels] = float(value)
    return samples


def test_summed_over_nodes_each_queue_counts_once(three_nodes):
    apis = [Api(node) for node in three_nodes.nodes]

    def total(series, target="/metrics"):
        return sum(scrape(api, target).get(series, 0) for api in apis)

    received = 'rabbitmq_global_messages_received_total{protocol="amqp091"}'
    name = unique('a"b\\c,d')
    before = total(received)
    apis[0].put(path("queues", "/", name))
    for api in apis:
        api.publish("%2F", "amq.default", name)
    assert total(received) == before + 3
    assert total("rabbitmq_queues") == len(apis[1].get("queues"))
    assert total('warren_raft_role{role="leader"}') == 1
    labels = '{vhost="/",queue="a\\"b\\\\c,d' + name[7:] + '"}'
    assert total("rabbitmq_queue_messages_ready" + labels, "/metrics/per-object") == 3
    coarse = "/metrics/detailed?family=queue_consumer_count&family=queue_coarse_metrics"
    assert total("rabbitmq_detailed_queue_messages" + labels, coarse) == 3
    assert total("rabbitmq_detailed_queue_messages_bytes" + labels, coarse) == 0
    assert name[7:] not in str(scrape(Api(three_nodes.leader(), None)))
    apis[0].delete(path("queues", "/", name))


@pytest.mark.parametrize("target", ["/metrics", "/metrics/per-object"])
def test_promtool_accepts_the_metrics(api, vhost, target):
    api.put(f"queues/{vhost}/q")
    subprocess.run(["promtool", "check", "metrics"], input=api.send("GET", target).body, check=True)


def test_watching_a_node_writes_nothing_and_its_metrics_port_serves_only_metrics(make_cluster):
    cluster = make_cluster(1, start=False)
    [node], port = cluster.nodes, cluster.free_port()
    node.flags += ["--metrics", f"127.0.0.1:{port}"]
    cluster.start()
    api, open_port = Api(node), Api(node, None, port=port)
    api.put("queues/%2F/q")
    api.get("overview")
    before = api.get("cluster")["last_index"]
    per_object = scrape(open_port, "/metrics/per-object")
    assert per_object['rabbitmq_queue_messages{vhost="/",queue="q"}'] == 0
    assert api.get("queues/%2F/q?stale=true")["messages"] == 0
    assert open_port.status("GET", "version") == 404
    for check in ("alarms", "local-alarms", "virtual-hosts", "node-is-quorum-critical",
                  f"port-listener/{node.amqp_port}", "protocol-listener/amqp"):
        assert api.get(f"health/checks/{check}") == {"status": "ok"}
    assert api.status("GET", "health/checks/protocol-listener/mqtt") == 503
    assert api.get("cluster")["last_index"] == before


def test_leadership_moves_a_node_leaves_and_a_minority_still_answers(make_cluster):
    cluster = make_cluster(3)
    heir, leaver = cluster.followers()
    api = Api(cluster.leader())
    assert api.status("PUT", "cluster/leader", {"node_id": 9}) == 404
    api.put("cluster/leader", {"node_id": heir.id})
    assert cluster.leader() is heir
    leaver.kill()
    wait_for(lambda: api.status("GET", "health/checks/node-is-quorum-critical") == 503,
             "the node to be missed")
    assert [api.status("DELETE", f"cluster/nodes/{leaver.id}") for _ in range(2)] == [204, 404]
    heir.kill()
    wait_for(lambda: api.get("cluster")["leader_id"] is None, "the leader to be missed")
    assert {each["node_id"]: each["reachable"] for each in api.get("cluster")["members"]} == {
        api.node.id: True, heir.id: False}
    assert api.get("vhosts")[0]["name"] == "/"
    assert api.status("PUT", "queues/%2F/q") == 503
    assert api.status("GET", "health/checks/is-in-service") == 503


def test_a_backup_streams_the_messages_that_are_queued_now(api, vhost):
    api.put(f"queues/{vhost}/q")
    payload = unique("payload") * 10000
    api.publish(vhost, "amq.default", "q", payload)
    answer = api.send("GET", "cluster/backup")
    assert payload[:1000].encode() in answer.body
    assert len(payload) < len(answer.body) <= int(answer.headers["X-Backup-Size-Max"])


def test_an_alarm_shows_in_the_state_of_connections_on_every_node(make_cluster):
    cluster = make_cluster(3)
    leader, (follower, short) = cluster.leader(), cluster.followers()

    def states(node):
        return [each["state"] for each in Api(node).get("connections") if each["channels"] > 0]

    with Api(leader).connect() as publisher, Api(leader).connect() as reader:
        reader.channel()
        channel = publisher.channel()
        channel.confirm_delivery()
        channel.basic_publish("", "nowhere", b"")
        assert states(follower) == ["running", "running"]
        short.flags += ["--disk-free-min", "1000000GiB"]
        short.restart()
        for node in (leader, follower):
            wait_for(lambda: states(node) == ["blocked", "blocking"], "the alarm")
        del short.flags[-2:]
        short.restart()
        wait_for(lambda: states(follower) == ["running", "running"], "the end of the alarm")


def test_one_node_answers_for_the_health_of_another(make_cluster):
    cluster = make_cluster(3)
    api, other = Api(cluster.leader()), cluster.followers()[0]
    check = f"healthchecks/node/warren@{other.id}"
    wait_for(lambda: api.status("GET", check) == 200, "its report")
    other.kill()
    wait_for(lambda: api.status("GET", check) == 503, "its loss")
    assert api.status("GET", "healthchecks/node/warren@9") == 404


def test_cluster_id_is_its_own_and_outlasts_its_nodes(make_cluster, three_nodes):
    def ids(cluster):
        return {node.api("cluster")["cluster_id"] for node in cluster.nodes}

    cluster = make_cluster(3)
    (own,) = ids(cluster)
    assert own not in ids(three_nodes)
    cluster.kill()
    cluster.start()
    assert ids(cluster) == {own}
