"""Run in an empty network namespace. Prints how a node treats clients that are not on loopback."""

import json
import subprocess
import sys

import pika

from api_client import EVERYTHING, Api, quick_hash
from local_cluster import LocalCluster


def connect_from(address):
    subprocess.run(["ip", "route", "replace", "local", "127.0.0.1", "dev", "lo", "table", "local",
                    "src", address], check=True)


def outcomes(api):
    answer = api.send("GET", "whoami")
    try:
        api.connect().close()
        over_amqp = True
    except pika.exceptions.ProbableAuthenticationError:
        over_amqp = False
    return [answer.status, answer.json.get("reason"), over_amqp]


def main(binary):
    subprocess.run("ip link set lo up && ip address add 192.0.2.1 dev lo", shell=True, check=True)
    with LocalCluster(binary, 1) as cluster:
        cluster.start()
        [node] = cluster.nodes
        Api(node).put("users/ann", {"password_hash": quick_hash("secret"), "tags": "management"})
        Api(node).put("permissions/%2F/ann", EVERYTHING)
        connect_from("192.0.2.1")
        command = subprocess.run([binary, "queues", "--url", node.http_url], capture_output=True,
                                 text=True)
        json.dump({"guest": outcomes(Api(node)), "ann": outcomes(Api(node, "ann", "secret")),
                   "advice": command.stderr, "log": node.log()}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
