#!/usr/bin/python3
"""Prints and acks COUNT messages from a queue, with pika."""

import argparse
import itertools

import pika

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", nargs="?", default="amqp://guest:guest@127.0.0.1:5673/%2F")
parser.add_argument("queue", nargs="?", default="numbers")
parser.add_argument("count", nargs="?", type=int, default=1000)
options = parser.parse_args()

with pika.BlockingConnection(pika.URLParameters(options.url)) as connection:
    channel = connection.channel()
    channel.queue_declare(options.queue, durable=True)
    channel.basic_qos(prefetch_count=100)
    for delivery, _, body in itertools.islice(channel.consume(options.queue), options.count):
        print(body.decode())
        channel.basic_ack(delivery.delivery_tag)
