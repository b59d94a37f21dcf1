"""What clients are told when a node cannot take their messages."""
import signal
import time

from pika.spec import Basic, Connection, Queue

from local_cluster import wait_for
from rawamqp import CAPABILITIES, Raw, message

ALARM = ["--disk-free-min", "1000TiB"]


def test_alarm_blocks_publishers_but_not_consumers_and_then_lifts(make_cluster):
    cluster = make_cluster(3)
    node, short = cluster.nodes[0], cluster.nodes[2]
    capabilities = {**CAPABILITIES, "connection.blocked": True}
    reader = Raw(node.url).handshake().confirming()
    reader.call(Queue.Declare(queue="q"), Queue.DeclareOk)
    reader.write(message("q", b"old"))
    assert reader.confirms([1]) == [True]

    short.flags = ALARM
    short.restart()
    wait_for(lambda: "publishers are blocked" in node.log(), "the alarm")
    publisher = Raw(node.url).handshake(capabilities=capabilities, heartbeat=1).confirming()
    publisher.write(message("q", b"new"))
    assert "disk" in publisher.expect(Connection.Blocked).reason
    reader.call(Basic.Get(queue="q"), Basic.GetOk)
    assert reader.content()[1] == [b"old"]
    reader.send(Basic.Ack(1))
    time.sleep(3)  # Long enough to miss heartbeats, were its socket being read.
    reader.call(Basic.Get(queue="q"), Basic.GetEmpty)

    short.flags = []
    short.restart(wait=False)
    publisher.expect(Connection.Unblocked)
    assert publisher.confirms([1]) == [True]


def test_handshake_waits_for_a_majority_and_else_says_why(make_cluster):
    cluster = make_cluster(3, start=False)
    hasty, patient = cluster.nodes[:2]
    hasty.flags = ["--handshake-timeout", "300ms"]
    hasty.start(wait=False)
    raw = wait_for(lambda: dial(hasty), "a listener")
    raw.login()
    raw.connection_error(320, "not serving")
    hasty.stop()

    patient.start(wait=False)
    raw = wait_for(lambda: dial(patient), "a listener")
    raw.login()
    hasty.start(wait=False)
    raw.expect(Connection.Tune)


def dial(node):
    try:
        return Raw(node.url)
    except ConnectionRefusedError:
        return None


def test_node_without_a_majority_confirms_nothing_and_closes_with_320(make_cluster):
    cluster = make_cluster(3)
    publisher, leaver = (Raw(cluster.nodes[0].url).handshake().confirming() for _ in range(2))
    for node in cluster.nodes[1:]:
        node.kill()
    publisher.write(message("nowhere"))
    leaver.send(Connection.Close(200, "", 0, 0), 0)
    for raw in publisher, leaver:
        raw.sock.settimeout(20)
        raw.connection_error(320)


def test_stopping_node_confirms_what_it_took_and_closes_with_320(make_cluster):
    node = make_cluster(1).nodes[0]
    raw = Raw(node.url).handshake().confirming()
    raw.call(Queue.Declare(queue="q", durable=True), Queue.DeclareOk)
    raw.write(message("q", bytes(1000)) * 5000)
    node.signal(signal.SIGTERM)
    confirmed = 0
    while isinstance(got := raw.expect(Basic.Ack, Connection.Close), Basic.Ack):
        confirmed = got.delivery_tag
    assert (got.reply_code, got.reply_text) == (320, "CONNECTION_FORCED - this node is stopping")
    raw.send(Connection.CloseOk(), 0)
    assert node.wait_exit() == 0
    node.start()
    declared = (
        Raw(node.url).handshake().call(Queue.Declare(queue="q", passive=True), Queue.DeclareOk)
    )
    assert declared.message_count == confirmed


def test_damaged_message_closes_its_reader_with_541(make_cluster):
    cluster = make_cluster(1, flags=["--cache-size", "4KiB"])
    node = cluster.nodes[0]
    raw = Raw(node.url).handshake().confirming()
    raw.call(Queue.Declare(queue="q"), Queue.DeclareOk)
    for tag, body in enumerate([b"MARK" * 5000, bytes(50_000)], 1):
        raw.write(message("q", body))
        assert raw.confirms([tag]) == [True]
    with min(node.data_dir.glob("*.segment")).open("r+b") as segment:
        segment.seek(segment.read(2**20).index(b"MARK"))
        segment.write(b"!")
    raw.send(Basic.Get(queue="q"))
    raw.connection_error(541, "damaged")
    node.kill()
