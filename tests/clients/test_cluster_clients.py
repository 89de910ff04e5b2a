"""Stock cluster clients at work through the proxy, while slots move and masters fail."""

import contextlib
import json
import os
import re
import subprocess
import sys

import pytest

from harness import UNRESTRICTED, password_of, wait_for
from harness.cluster import Front, migrate
from harness.process import TIMEOUT
from harness.provider import SCRIPTS
from harness.trail import verify

USERS = {"users": {"app": {"grants": [{"allow": UNRESTRICTED}], "service": True, "record": "all"}}}
HOST = "127.0.0.1"  # redis-py 4 cannot follow an ASK that names "localhost"
MODULES = os.environ.get("RESPGATE_NODE_MODULES", "")


class Counters:
    """redis-py's RedisCluster, and ioredis's Cluster if it is installed, counting in loops."""

    def __init__(self, front, users, cleanup):
        self.front, self.processes = front, []
        libraries = {"py": [sys.executable, SCRIPTS / "py_cluster.py"]}
        if MODULES or os.environ.get("RESPGATE_REQUIRE_CLIENTS"):
            libraries["io"] = ["node", SCRIPTS / "io_cluster.js"]
        self.keys = [f"{name}:{{{tag}}}" for name in libraries for tag in "abc"]
        for command, user in zip(libraries.values(), users):
            settings = {"port": front.proxy.port(), "ca": str(front.proxy.pki.ca),
                        "username": user, "password": password_of(user)}
            process = cleanup.enter_context(subprocess.Popen(
                [*command, json.dumps(settings)], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                env={**os.environ, "NODE_PATH": MODULES}))
            cleanup.callback(process.kill)
            self.processes.append(process)

    def stored(self):
        counts = dict.fromkeys(self.keys, 0)
        for node in filter(lambda node: node.is_master(), self.front.cluster.running()):
            with node.connect() as client:
                replies = client.pipeline(*(words for key in self.keys
                                            for words in (["ASKING"], ["GET", key])))
            counts.update((key, int(reply)) for key, reply in zip(self.keys, replies[1::2])
                          if isinstance(reply, bytes))
        return counts

    def wait_for_progress(self):
        def all_moved():
            assert [process.poll() for process in self.processes] == [None] * len(self.processes)
            return all(count > before[key] + 2 for key, count in self.stored().items())

        before = self.stored()
        wait_for(all_moved, "every counter to go on")

    def finish(self):
        """Return the counts that were acknowledged. Only the proxy may have been dialled."""
        tallies = [json.loads(process.communicate(timeout=TIMEOUT)[0])
                   for process in self.processes]
        ports = {self.front.proxy.port(), *self.front.ports().values()}
        for tally in tallies:
            assert len(tally["dialled"]) >= 4 and set(tally["dialled"]) <= ports
        return {key: count for tally in tallies for key, count in tally["acknowledged"].items()}


@pytest.fixture
def count_through():
    with contextlib.ExitStack() as cleanup:
        yield lambda front, *users: Counters(front, users, cleanup)


def test_redis_cli_follows_redirects_to_the_proxys_ports(gate, cluster):
    front = Front(gate, cluster)
    keys = [cluster.key_on(node) for node in cluster.masters]
    typed = "".join(f"XADD {key} 1-1 a b\nDEL {key}\n" for key in keys)
    typed += "".join(f"REASON tidying XDEL {key} 1-1\n" for key in keys)
    output = front.proxy.cli("oncall", "-c", "--no-raw", input=typed).stdout
    assert [output.count(text) for text in ('"1-1"', "NEEDREASON", "(integer) 1")] == [3, 3, 3]
    assert set(re.findall(r"Redirected to slot .* at (\S+)", output)) \
        == {f"localhost:{front.port(node)}" for node in cluster.masters}

    with cluster.migrating(keys[0]) as (source, target):
        migrate(source, target, keys[0])
        assert "NEEDREASON" in front.proxy.cli("oncall", "-c", "DEL", keys[0]).stdout
        assert front.proxy.cli("oncall", "-c", "REASON", "why", "DEL", keys[0]).stdout == "1\n"


def test_libraries_count_exactly_through_a_live_reshard(gate, cluster, count_through):
    front = Front(gate, cluster, USERS, announce=HOST)
    for tag, node in zip("abc", cluster.masters):
        if cluster.owner(tag) is not node:
            cluster.move_slot(tag, node)
    counters = count_through(front, "app", "app")
    counters.wait_for_progress()
    with cluster.migrating("a") as (source, target):
        counters.wait_for_progress()
        migrate(source, target, *(key + end for key in counters.keys for end in ("", ":last")
                                  if "{a}" in key))
        counters.wait_for_progress()
    counters.wait_for_progress()

    acknowledged = counters.finish()
    assert acknowledged == counters.stored()
    front.proxy.stop()
    assert len(front.proxy.records(command="INCRBY", outcome="ok")) == sum(acknowledged.values())
    assert {"ASK", "MOVED"} <= {record.get("cause") for record in front.proxy.records()}
    verify(front.proxy)


def test_libraries_recover_from_a_failover(gate, start_cluster, count_through):
    """A person is answered while a node is down, and a service is closed. Both must carry on."""
    cluster = start_cluster().wait_ready()
    front = Front(gate, cluster, USERS, announce=HOST)
    ports, counters = front.ports(), count_through(front, "oncall", "app")
    counters.wait_for_progress()

    master, heir = cluster.masters[0], cluster.replicas[0]
    blocked, queue = front.connect("oncall", master), cluster.key_on(master, "queue:")
    blocked.send("BLPOP", queue, 0)
    master.wait_blocked(1)
    master.stop()
    assert blocked.is_closed()
    person = front.proxy.connect("oncall", port=ports[master.id])
    assert person.call("GET", queue).text.startswith("CLUSTERDOWN upstream unavailable")
    assert person.pipeline(["MULTI"], ["GET", queue], ["EXEC"])[2].code == "CLUSTERDOWN"
    service = front.proxy.connect("app", port=ports[master.id])
    service.send("GET", queue)
    assert service.is_closed()

    # The timeout is short only until the election, or a busy machine would start more of them.
    for timeout in (1000, 15000):
        for node in cluster.running():
            node.call("CONFIG", "SET", "cluster-node-timeout", timeout)
        wait_for(heir.is_master, "the election")
    counters.wait_for_progress()
    causes = re.findall(r"is unavailable: (.*)", front.proxy.log)  # a reset may precede refusals
    assert causes and len(causes) == len(set(causes))
    master.start()
    wait_for(lambda: person.call("GET", queue) == front.redirect("MOVED", queue, heir))
    counters.wait_for_progress()

    counters.finish()
    assert front.ports() == ports and heir.calls("BLPOP") == 0
    front.proxy.stop()
    (record,) = front.proxy.records(command="BLPOP")
    assert (record["outcome"], record["node"]) == ("unknown", master.name)
    # A library may send a command again, but each one that ran has a record of its own.
    sent = [record for record in front.proxy.records(command="INCRBY")
            if record["outcome"] in ("ok", "unknown")]
    assert 0 < sum(counters.stored().values()) <= len(sent)
    verify(front.proxy)
