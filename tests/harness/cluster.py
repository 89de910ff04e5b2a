"""Real cluster nodes on loopback, and a proxy's ports for them.

    front = Front(gate, cluster)
    reply = front.connect("oncall", cluster.other_master("k")).call("GET", "k")
    assert reply == front.redirect("MOVED", "k", cluster.owner("k"))
"""

import binascii
import contextlib
import functools
import hashlib
import re

from .gate import _merge
from .process import reserve_ports, wait_for
from .resp import Error
from .server import Redis

SLOTS = 16384
BUS = 10000  # a node's peers talk to it this far above its port
# Numbers in replies that are no port, though by chance they can be equal to one.
NO_PORT = re.compile(rb"""(?mx)
      ^(?!\w*port)\w+_\w+:\d+\r$                                 # counters of INFO, CLUSTER INFO
    | (?<![\w-])(?![\w-]*port)[\w-]+=\d+(?=[\s,])                # and of CLIENT INFO
    | replication-offset\r\n:\d+
    | MOVED\ \d+ | connected[\d\ -]+ | ^\*\d+\r\n(:\d+\r\n){2,}  # slots
    | ^\d{10}\r\n\$\d\r\n\d+                                     # TIME
    | ^=\d+                                                      # a text's length
    """)


def slot_of(key):
    tag = re.match(r"[^{]*\{([^}]+)\}", key)
    return binascii.crc_hqx((tag[1] if tag else key).encode(), 0) % SLOTS


class Node(Redis):
    def __init__(self, folder, *config, **options):
        folder.mkdir()
        super().__init__(
            folder, "cluster-enabled yes", "repl-diskless-sync-delay 0",
            "cluster-replica-validity-factor 0", "cluster-allow-replica-migration no",
            *(["tls-cluster yes", "tls-replication yes"] if options.get("tls") else []), *config,
            port=reserve_ports([0, BUS]), **options)
        self.id = hashlib.sha1(bytes(folder)).hexdigest()
        self.name = f"127.0.0.1:{self.port}"

    def view(self):
        """The lines of its CLUSTER NODES, as lists of words, by id."""
        return {line.split()[0]: line.split()
                for line in self.call("CLUSTER", "NODES").decode().splitlines()}

    def is_master(self):
        return self.call("ROLE")[0] == b"master"


class Cluster:
    """Three masters, each with a replica unless `replicas` is false. Other options are Redis's.

    The nodes start with a finished nodes.conf, which saves the seconds that gossip would take.
    """

    def __init__(self, folder, *config, replicas=True, **options):
        self._new_node = lambda name: Node(folder / name, *config, **options)
        self.masters = [self._new_node(f"master{i}") for i in range(3)]
        self.replicas = [self._new_node(f"replica{i}") for i in range(3 * replicas)]
        self.nodes = self.masters + self.replicas
        self.url = self.masters[0].url
        for node in self.nodes:
            lines = [self._describe(index, node) for index in range(len(self.nodes))]
            (node.folder / "nodes.conf").write_text(
                "".join(lines) + "vars currentEpoch 3 lastVoteEpoch 0\n")

    def _describe(self, index, speaker):
        node, shard = self.nodes[index], index % 3
        role = "master -" if index < 3 else f"slave {self.masters[shard].id}"
        slots = f" {shard * SLOTS // 3}-{(shard + 1) * SLOTS // 3 - 1}" if index < 3 else ""
        return (f"{node.id} {node.name}@{node.port + BUS} {'myself,' * (node is speaker)}{role}"
                f" 0 0 {shard + 1} connected{slots}\n")

    def start(self):
        for node in self.nodes:
            node.start()

    def close(self):
        for node in self.nodes:
            node.close()

    def watch(self, watched):
        """Say whether wait_for_rest() waits for its nodes."""
        for node in self.nodes:
            node.is_watched = watched

    def running(self):
        return [node for node in self.nodes if node.process]

    def wait_ready(self):
        """Wait until every running node serves, and every replica follows its master."""
        def is_ready(node):
            return (b"cluster_state:ok" in node.call("CLUSTER", "INFO")
                    and (node.is_master() or node.call("ROLE")[3] == b"connected"))

        wait_for(lambda: all(map(is_ready, self.running())), "the cluster")
        return self

    def empty(self):
        for node in self.masters:
            node.call("FLUSHALL")
        for node in self.nodes:
            node.call("CONFIG", "RESETSTAT")
        return self

    def owner(self, key, asked=None):
        slot = slot_of(key)
        for first, last, master, *_ in (asked or self.running()[0]).call("CLUSTER", "SLOTS"):
            if first <= slot <= last:
                return next(node for node in self.nodes if node.id == master[2].decode())
        return None

    def other_master(self, key):
        return next(node for node in self.masters if node is not self.owner(key))

    def key_on(self, node, prefix="key:"):
        return next(key for key in (f"{prefix}{n}" for n in range(1000)) if self.owner(key) is node)

    def call(self, name, key, *words):
        """Run a command directly on its key's node."""
        return self.owner(key).call(name, key, *words)

    def calls(self, command):
        return sum(node.calls(command) for node in self.masters)

    def add_node(self):
        """Start an empty master, and wait until all the nodes know each other."""
        peers = self.running()
        node = self._new_node(f"added{len(self.nodes)}")
        self.nodes.append(node)
        node.start()
        node.id = node.call("CLUSTER", "MYID").decode()
        for peer in peers:
            peer.call("CLUSTER", "MEET", "127.0.0.1", node.port)
        wait_for(lambda: all(node.id in peer.view() and peer.id in node.view() for peer in peers))
        return node

    def remove_node(self, node):
        node.stop()
        for peer in self.running():
            peer.call("CLUSTER", "FORGET", node.id)

    @contextlib.contextmanager
    def migrating(self, key, target=None):
        """Open the migration of a key's slot, give (source, target), and finish it on leaving."""
        slot, source, target = slot_of(key), self.owner(key), target or self.other_master(key)
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        try:
            yield source, target
        finally:
            while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 100):
                migrate(source, target, *keys)
            # The target's new epoch must top every other, or its claim to the slot could lose.
            epoch = max(int(words[6]) for node in self.running() for words in node.view().values())
            wait_for(lambda: max(int(words[6]) for words in target.view().values()) >= epoch)
            for node in (target, source):
                node.call("CLUSTER", "SETSLOT", slot, "NODE", target.id)
            wait_for(lambda: all(self.owner(key, node) is target for node in self.running()))

    def move_slot(self, key, target=None):
        with self.migrating(key, target) as (_, target):
            return target


def migrate(source, target, *keys):
    source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 10000, "KEYS", *keys)


class Front:
    """A proxy before a cluster. `policy` is as for Gate, and `upstream` adds to the long form."""

    def __init__(self, gate, cluster, policy=None, ports=12, announce="localhost", **upstream):
        self.cluster, self.announce, self._policy = cluster, announce, policy or {}
        self.first_port = reserve_ports(range(16))
        self._upstream = {"url": [node.url for node in cluster.masters], **upstream}
        self.proxy = gate(self.policy(ports), upstream=cluster)

    def policy(self, ports=12, skipped=0):
        """The whole policy, with a range of that many ports, for a reload."""
        first = self.first_port + skipped
        cluster = {"ports": f"{first}-{first + ports - 1}", "announce": self.announce}
        upstream = {**self._upstream, "cluster": cluster}
        return _merge(self._policy, {"connections": {"main": {"upstream": upstream}}})

    @functools.cached_property
    def _user(self):
        return next(iter(self.proxy.policy["users"]))

    def ports(self):
        """The proxy's port for each node's id, as CLUSTER NODES gives them now."""
        with self.proxy.connect(self._user) as client:
            text = client.call("CLUSTER", "NODES")
        assert not isinstance(text, Error), text
        return {id: int(port) for id, port in re.findall(r"(?m)^(\w+) \S+:(\d+)@", text.decode())}

    def port(self, node):
        return wait_for(lambda: self.ports().get(node.id), "the node's port")

    def connect(self, user, node, protocol=2):
        return self.proxy.connect(user, protocol, port=self.port(node))

    def redirect(self, kind, key, node):
        return Error(f"{kind} {slot_of(key)} {self.announce}:{self.port(node)}")

    def assert_names_no_node(self, received):
        rest = NO_PORT.sub(b"", received)
        for port in (node.port + above for node in self.cluster.nodes for above in (0, BUS)):
            assert not re.search(rb"[:@=\n ]%d\b(?![-.])" % port, rest), received
