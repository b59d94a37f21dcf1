#!/usr/bin/python3
"""Publishes numbered messages with pika, in one of the three ways to use publisher confirms.

    examples/publish.py each|batch|async [URL] [QUEUE] [COUNT]

each    waits for every confirm before the next publish: the simplest, and the slowest
batch   waits once for every 100
async   never waits: a listener ticks off the confirms as they come
"""

import argparse
import sys
from typing import Any

import pika

PERSISTENT = pika.BasicProperties(delivery_mode=2)


def publish_each(url: str, queue: str, count: int) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        channel.confirm_delivery()
        for number in range(count):
            # Returns once a majority of the nodes has the message on disk. Raises on a nack.
            channel.basic_publish("", queue, str(number), PERSISTENT)


class Publisher:
    """Has many messages unconfirmed at once, which in pika takes the asynchronous connection."""

    def __init__(self, url: str, queue: str, count: int, in_batches: bool) -> None:
        self.queue, self.count, self.in_batches = queue, count, in_batches
        self.published = self.confirmed = 0
        self.unconfirmed: set[int] = set()
        self.connection = pika.SelectConnection(pika.URLParameters(url), self.on_open,
                                                self.on_end, self.on_end)

    def run(self) -> None:
        self.connection.ioloop.start()
        if self.confirmed != self.count:
            sys.exit(f"only {self.confirmed} of {self.count} were confirmed: {self.end!r}")

    def on_open(self, connection: Any) -> None:
        connection.channel(on_open_callback=self.on_channel)

    def on_channel(self, channel: Any) -> None:
        self.channel = channel
        channel.add_on_close_callback(self.on_channel_closed)
        channel.confirm_delivery(self.on_confirm)
        channel.queue_declare(self.queue, durable=True, callback=lambda _: self.publish_more())

    def publish_more(self) -> None:
        if self.in_batches and self.unconfirmed:
            return
        while self.published < self.count and len(self.unconfirmed) < 100:
            self.channel.basic_publish("", self.queue, str(self.published), PERSISTENT)
            self.published += 1
            self.unconfirmed.add(self.published)  # Delivery tags count publishes from 1.
        if not self.unconfirmed:
            self.connection.close()

    def on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        tags = {tag for tag in self.unconfirmed if tag <= last} if frame.method.multiple else {last}
        self.unconfirmed -= tags
        if isinstance(frame.method, pika.spec.Basic.Ack):
            self.confirmed += len(tags)
        self.publish_more()

    def on_channel_closed(self, _channel: Any, reason: Exception) -> None:
        if self.connection.is_open:
            self.connection.close(reply_text=str(reason)[:200])

    def on_end(self, connection: Any, reason: Exception) -> None:
        self.end = reason
        connection.ioloop.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("style", choices=["each", "batch", "async"])
    parser.add_argument("url", nargs="?", default="amqp://guest:guest@127.0.0.1:5672/%2F")
    parser.add_argument("queue", nargs="?", default="numbers")
    parser.add_argument("count", nargs="?", type=int, default=1000)
    options = parser.parse_args()
    if options.style == "each":
        publish_each(options.url, options.queue, options.count)
    else:
        Publisher(options.url, options.queue, options.count, options.style == "batch").run()
    print(f"{options.count} confirmed")
