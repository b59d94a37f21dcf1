"""kill -9 under load. `warren bench` fails on a lost connection or a lost or doubled message."""

import pika
import pytest

from local_cluster import wait_for

LOAD = "--seconds 60 --warm-up 0 --size 200 --window 200 --rate 10000"


@pytest.mark.parametrize("victim", ["leader", "follower"])
def test_clients_of_the_survivors_notice_nothing(make_cluster, bench, victim):
    cluster = make_cluster(3)
    doomed = cluster.leader() if victim == "leader" else cluster.followers()[0]
    survivors = [node.url for node in cluster.nodes if node is not doomed]
    load = bench(f"{LOAD} --publishers 2 --consumers 2 --queues 2", *survivors)
    load.await_confirms()

    doomed.kill()

    load.await_confirms()
    report = load.stop()
    assert report["nacked"] == 0
    assert report["consumed"]["count"] == report["confirmed"]["count"] == report["published"]


def test_confirmed_messages_survive_the_death_of_all_nodes(make_cluster, bench):
    cluster = make_cluster(3)
    load = bench(f"{LOAD} --consumers 0 --name backlog", cluster.followers()[0].url)
    load.await_confirms()

    cluster.kill()

    confirmed = load.finish(status=1)["confirmed"]["count"]
    cluster.start()
    with pika.BlockingConnection(pika.URLParameters(cluster.urls[0])) as connection:
        channel = connection.channel()
        assert channel.queue_declare("backlog.0", passive=True).method.message_count >= confirmed
        deliveries = channel.consume("backlog.0", inactivity_timeout=20)
        sequences = [int.from_bytes(next(deliveries)[2][2:7], "big") for _ in range(confirmed)]
    assert sequences == list(range(confirmed))


@pytest.mark.parametrize("survivor", ["leader", "follower"])
def test_node_without_a_majority_confirms_nothing(make_cluster, survivor):
    cluster = make_cluster(3)
    alone = cluster.leader() if survivor == "leader" else cluster.followers()[0]
    connection = pika.BlockingConnection(pika.URLParameters(alone.url))
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    channel.confirm_delivery()
    channel.basic_publish("", "jobs", b"with a majority")

    for node in cluster.nodes:
        if node is not alone:
            node.kill()

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker) as closed:
        channel.basic_publish("", "jobs", b"without one")
    assert closed.value.reply_code == 320


def test_node_with_another_secret_is_refused_and_logged(make_cluster, bench):
    cluster = make_cluster(3, start=False)
    *members, stranger = cluster.nodes
    stranger.secret_file = cluster.directory / "other-secret"
    stranger.secret_file.touch(mode=0o600)
    stranger.secret_file.write_text("not the secret that the other two nodes share")
    stranger.start(wait=False)
    cluster.start(members)

    wait_for(lambda: all("secret" in node.log() for node in cluster.nodes), "logged refusals")
    assert bench("--count 100", members[0].url).finish()["consumed"]["count"] == 100
    assert stranger.is_running() and stranger.leader_id() is None
    assert not stranger.is_serving()
    assert cluster.secret_file.read_text().strip() not in "".join(n.log() for n in cluster.nodes)
