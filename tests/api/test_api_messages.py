"""What RabbitMQ cannot do: looking at messages where they lie, and moving them."""

import pytest

from local_cluster import wait_for


def payloads(messages):
    return [message["payload"] for message in messages]


def test_paging_through_a_queue_touches_nothing(api, vhost):
    api.put(f"queues/{vhost}/q", {"arguments": {"x-max-priority": 2}})
    assert api.get(f"queues/{vhost}/q")["oldest_message_age_ms"] is None
    for number in range(7):
        api.publish(vhost, "amq.default", "q", str(number), priority=number % 2)
    pages, after = [], ""
    while after is not None:
        page = api.get(f"queues/{vhost}/q/messages?count=3&after={after}")
        assert page["total_count"] == 7
        pages.append("".join(payloads(page["items"])))
        after = page["next"]
    assert pages == ["135", "024", "6"]
    youngest_ms = page["items"][0]["age_ms"]
    assert api.get(f"queues/{vhost}/q")["oldest_message_age_ms"] >= youngest_ms
    assert [(each["payload"], each["redelivered"]) for each in api.take(vhost, "q")] == [
        (payload, False) for payload in "1350246"]


@pytest.fixture
def dead_letters(api, vhost):
    """a1, a2, b1 and b2 lie in "dead", having been rejected from "a" and "b". Returns their ids."""
    api.put(f"queues/{vhost}/dead")
    for queue in "ab":
        api.put(f"queues/{vhost}/{queue}", {"arguments": {"x-dead-letter-exchange": "",
                                                          "x-dead-letter-routing-key": "dead"}})
        for number in "12":
            api.publish(vhost, "amq.default", queue, queue + number)
        api.take(vhost, queue, ackmode="reject_requeue_false")
    wait_for(lambda: api.get(f"queues/{vhost}/dead")["messages"] == 4, "the dead letters")
    page = api.get(f"queues/{vhost}/dead/messages")
    return {each["payload"]: each["id"] for each in page["items"]}


def test_chosen_dead_letters_go_back_to_where_they_died(api, vhost, dead_letters):
    replay = f"queues/{vhost}/dead/replay"
    chosen = [dead_letters[payload] for payload in ("a2", "b1", "a2")]
    assert api.post(replay, {"ids": chosen}) == {"replayed": 2}
    assert api.post(replay, {"count": 1}) == {"replayed": 1}
    assert [payloads(api.take(vhost, queue)) for queue in ("a", "b", "dead")] == [
        ["a2", "a1"], ["b1"], ["b2"]]


def test_a_replay_moves_all_or_none(api, vhost, dead_letters):
    replay = f"queues/{vhost}/dead/replay"
    assert api.status("POST", replay, {"ids": [dead_letters["a1"], "999999"]}) == 404
    api.publish(vhost, "amq.default", "dead", "alive")
    assert "no x-death" in api.send("POST", replay, {"count": 5}).json["reason"]
    api.delete(f"queues/{vhost}/b")
    assert api.status("POST", replay, {"count": 4}) == 404
    assert [each["messages"] for each in api.get(f"queues/{vhost}")] == [0, 5]


def test_delayed_messages_are_listed_cancelled_and_released(api, vhost):
    exchange = f"exchanges/{vhost}/later"
    api.put(exchange, {"type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}})
    api.put(f"queues/{vhost}/q")
    api.post(f"bindings/{vhost}/e/later/q/q", {})
    for hours in (3, 1, 4, 2):
        api.publish(vhost, "later", "", str(hours), headers={"x-delay": hours * 3600000})
    assert api.get(exchange)["messages_delayed"] == 4
    first = api.get(f"{exchange}/delayed?count=2")
    rest = api.get(f"{exchange}/delayed?after={first['next']}")
    waiting = first["items"] + rest["items"]
    assert [round(each["due_in_ms"] / 3600000) for each in waiting] == [1, 2, 3, 4]
    assert api.status("POST", f"{exchange}/delayed/cancel", {}) == 400
    assert api.post(f"{exchange}/delayed/cancel", {"ids": [waiting[1]["id"]]}) == {"cancelled": 1}
    assert api.post(f"{exchange}/delayed/release", {"ids": [waiting[3]["id"]]}) == {"released": 1}
    assert api.post(f"{exchange}/delayed/release", {"all": True}) == {"released": 2}
    wait_for(lambda: api.get(f"queues/{vhost}/q")["messages"] == 3, "the released messages")
    assert payloads(api.take(vhost, "q")) == ["4", "1", "3"]


def test_the_routing_tester_follows_exchanges_and_publishes_nothing(api, vhost):
    api.post(f"definitions/{vhost}", {
        "queues": [{"name": name} for name in ("all", "east", "rest")],
        "exchanges": [{"name": "x", "type": "topic",
                       "arguments": {"alternate-exchange": "amq.fanout"}}],
        "bindings": [
            {"source": source, "destination": destination, "routing_key": key,
             "destination_type": "exchange" if "." in destination else "queue",
             "arguments": {"branch": "east"} if destination == "east" else {}}
            for source, destination, key in (("x", "all", "a.*"), ("x", "all", "a.#"),
                                             ("x", "amq.headers", "a.b"),
                                             ("amq.headers", "east", ""),
                                             ("amq.fanout", "rest", ""))]})

    def route(exchange, **body):
        return sorted(api.post(f"exchanges/{vhost}/{exchange}/route", body)["queues"])

    assert route("x", routing_key="a.b") == ["all"]
    assert route("x", routing_key="a.b", headers={"branch": "east"}) == ["all", "east"]
    assert route("x", routing_key="z") == route("amq.default", routing_key="rest") == ["rest"]
    assert route("amq.direct", routing_key="z") == []
    assert api.get(f"vhosts/{vhost}")["messages"] == 0
