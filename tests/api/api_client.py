"""A small client of the HTTP API, and the like for AMQP, for the tests in this folder."""

import base64
import hashlib
import http.client
import json
import uuid
from dataclasses import dataclass
from urllib.parse import quote

import pika

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}


def path(*segments):
    return "/".join(quote(segment, safe="") for segment in segments)


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def quick_hash(password):
    """As RabbitMQ makes them, which spares a test the slow hash."""
    return base64.b64encode(b"salt" + hashlib.sha256(b"salt" + password.encode()).digest()).decode()


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Api:
    def __init__(self, node, user="guest", password="guest", port=None, tls=None):
        self.node, self.user, self.password = node, user, password
        self.port, self.tls = port or node.http_port, tls

    def send(self, method, target, body=None, headers=None):
        """A target is under /api/, unless it starts with a slash."""
        headers = dict(headers or {})
        if self.user is not None:
            login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        link = (http.client.HTTPSConnection("localhost", self.port, timeout=30, context=self.tls)
                if self.tls else http.client.HTTPConnection("127.0.0.1", self.port, timeout=30))
        try:
            link.request(method, target if target.startswith("/") else f"/api/{target}",
                         body if body is None or isinstance(body, bytes) else json.dumps(body),
                         headers)
            response = link.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            link.close()

    def status(self, method, target, body=None, headers=None):
        return self.send(method, target, body, headers).status

    def succeed(self, method, target, body=None):
        answer = self.send(method, target, body)
        assert answer.status < 300, (method, target, answer.status, answer.body)
        return answer.json if answer.body else None

    def get(self, target):
        return self.succeed("GET", target)

    def put(self, target, body=None):
        return self.succeed("PUT", target, body)

    def post(self, target, body):
        return self.succeed("POST", target, body)

    def delete(self, target):
        return self.succeed("DELETE", target)

    def add_user(self, tags, vhost=None, **permissions):
        """A client for a new user, with every permission in the vhost but those given."""
        name = unique("user")
        self.put(f"users/{name}", {"password_hash": quick_hash("secret"), "tags": tags})
        if vhost:
            self.put(f"permissions/{vhost}/{name}", {**EVERYTHING, **permissions})
        return Api(self.node, name, "secret")

    def publish(self, vhost, exchange, key, payload="hello", **properties):
        return self.post(f"exchanges/{vhost}/{exchange}/publish", {
            "routing_key": key, "properties": properties, "payload": payload,
            "payload_encoding": "string"})["routed"]

    def take(self, vhost, queue, count=100, ackmode="ack_requeue_false", **more):
        return self.post(f"queues/{vhost}/{queue}/get",
                         {"count": count, "ackmode": ackmode, "encoding": "auto", **more})

    def connect(self, vhost="/", **options):
        """An AMQP connection as the same user."""
        options = {"port": self.node.amqp_port,
                   "credentials": pika.PlainCredentials(self.user, self.password), **options}
        return pika.BlockingConnection(
            pika.ConnectionParameters("127.0.0.1", virtual_host=vhost, **options))
