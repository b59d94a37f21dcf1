"""Runs `warren` as an operator would, and puts a cluster under load meanwhile."""

import json
import os
import pty
import re
import select
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pika

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 60


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


class Cli:
    """Calling it runs a command that must succeed, and returns what it printed."""

    def __init__(self, binary, node=None, **variables):
        self.binary = binary
        self.environment = {name: value for name, value in os.environ.items()
                            if not name.startswith("WARREN_")} | variables
        if node:
            self.environment["WARREN_URL"] = node.http_url

    def command(self, words):
        return [str(word) for word in (self.binary, *words)]

    def run(self, *words, stdin=b"", **variables):
        done = subprocess.run(self.command(words), input=stdin, capture_output=True,
                              env=self.environment | variables, timeout=SECONDS)
        done.stderr = done.stderr.decode()
        assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
        return done

    def __call__(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options))

    def rows(self, *words):
        """A table, cut where its headings start or end, so that it must be aligned."""
        lines = self(*words).splitlines()
        heading, *rows = lines[lines.index("") + 1:] if "" in lines else lines
        width = max(map(len, [heading, *rows]))
        inked = "".join("x" if any(line[i:i + 1].strip() for line in (heading, *rows)) else " "
                        for i in range(width))
        spans = [match.span() for match in re.finditer(r"x+(?: x+)*", inked)]
        return [{heading[a:b].strip(): row[a:b].strip() for a, b in spans} for row in rows]

    def fails(self, *words, status=1, **options):
        """The one line that a failure must be."""
        done = self.run(*words, **options)
        assert done.returncode == status, done.stderr
        assert re.fullmatch(r"warren: .+\n", done.stderr), done.stderr
        return done.stderr

    def start(self, *words):
        return subprocess.Popen(self.command(words), env=self.environment, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE)

    def at_terminal(self, *words, answers):
        """Types an answer at each prompt. Returns the exit status and what the screen showed."""
        keyboard, terminal = pty.openpty()
        screen, answers = b"", list(answers)
        with subprocess.Popen(self.command(words), env=self.environment, stdin=terminal,
                              stdout=terminal, stderr=terminal, start_new_session=True) as process:
            deadline = time.monotonic() + SECONDS
            while time.monotonic() < deadline:
                if select.select([keyboard], [], [], 0.02)[0]:
                    screen += os.read(keyboard, 4096)
                    if answers and screen.endswith(b": "):
                        os.write(keyboard, answers.pop(0).encode() + b"\n")
                elif process.poll() is not None:
                    break
            process.kill()
        os.close(keyboard)
        os.close(terminal)
        return process.returncode, screen.decode()


def connect(node, user="guest", password="guest", vhost="/", blocked_seconds=SECONDS):
    return pika.BlockingConnection(pika.ConnectionParameters(
        "127.0.0.1", node.amqp_port, vhost, pika.PlainCredentials(user, password),
        blocked_connection_timeout=blocked_seconds))


def fill(node, queue, bodies):
    with connect(node) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        channel.tx_select()
        for body in bodies:
            channel.basic_publish("", queue, body)
        channel.tx_commit()


def drain(node, queue):
    with connect(node) as connection:
        channel = connection.channel()
        count = channel.queue_declare(queue, passive=True).method.message_count
        deliveries = channel.consume(queue, auto_ack=True, inactivity_timeout=SECONDS)
        return [next(deliveries)[2] for _ in range(count)]


class Load:
    """Publishes with confirms throughout a `with` block. A nack or a disconnection fails it."""

    def __init__(self, node, queue):
        self.node, self.queue = node, queue
        self.confirmed, self.error = [], None
        self._started, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish, daemon=True)

    def _publish(self):
        try:
            with connect(self.node) as connection:
                channel = connection.channel()
                channel.queue_declare(self.queue, durable=True)
                channel.confirm_delivery()
                is_last = False
                while not is_last:
                    is_last = self._stopping.wait(0.001)
                    body = b"%d" % len(self.confirmed) + b"." * 500
                    channel.basic_publish("", self.queue, body, mandatory=True)
                    self.confirmed.append(body)
                    self._started.set()
        except pika.exceptions.AMQPError as error:
            self.error = error
            self._started.set()

    def __enter__(self):
        self._thread.start()
        assert self._started.wait(SECONDS)
        return self

    def __exit__(self, kind, *_):
        self._stopping.set()
        self._thread.join(0 if kind else SECONDS)
        assert kind or (self.error is None and not self._thread.is_alive()), repr(self.error)
