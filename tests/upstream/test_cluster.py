"""What a cluster's client sees through the proxy: redirects, maps of slots and shard channels."""

import re

import pytest

from harness import READ, UNRESTRICTED, Error, Map, Verbatim, catalog, encode, pairs, wait_for
from harness.cluster import Front, migrate, slot_of
from harness.trail import CARD, MASKS

ROOT = {"users": {"root": {"grants": [{"allow": [*UNRESTRICTED, "scripts", "admin"]}]}}}
protocols = pytest.mark.parametrize("protocol", [2, 3])


def test_a_redirect_names_the_proxys_port(gate, any_cluster):
    cluster, front = any_cluster, Front(gate, any_cluster, ROOT)
    owner = cluster.owner("k")
    moved = front.redirect("MOVED", "k", owner)
    for protocol in (2, 3):
        client = front.connect("root", cluster.other_master("k"), protocol)
        for words in (["GET", "k"], ["SET", "k", 1], ["DEL", "k"], ["BLPOP", "k", 0],
                      ["WATCH", "k"], ["REASON", "why", "XTRIM", "k", "MAXLEN", 1],
                      ["REASON", "why", "EVAL", "return 1", 1, "k"]):
            assert client.call(*words) == moved, words
            if words[0] != "WATCH":
                assert client.pipeline(["MULTI"], words, ["EXEC"]) == ["OK", "QUEUED", moved]
        assert client.call("PING") == "PONG"
    assert owner.call("DBSIZE") == 0
    assert front.connect("root", owner).call("SET", "k", 1) == "OK"
    assert owner.call("GET", "k") == b"1"


def test_keys_of_several_slots_are_refused_as_redis_refuses_them(gate, cluster):
    front = Front(gate, cluster)
    here, there = (cluster.key_on(node) for node in cluster.masters[:2])
    cluster.call("SET", here, 1)
    client = front.connect("oncall", cluster.masters[0])
    assert {client.call(name, here, there).code for name in ("MGET", "DEL")} == {"CROSSSLOT"}
    assert client.pipeline(["MULTI"], ["MGET", here, there], ["EXEC"])[2].code == "CROSSSLOT"
    assert client.call("DEL", here, f"{{{here}}}:none") == 1


def test_a_redirect_that_a_script_makes_up_leads_nowhere(gate, cluster):
    front = Front(gate, cluster, ROOT)
    client, node = front.proxy.connect("root"), cluster.masters[1]
    ports = front.ports()
    moved = front.redirect("MOVED", "k", node)
    for line, expected in [(f"MOVED {slot_of('k')} {node.name}", moved),
                           ("ASK 1 127.0.0.1:1", "TRYAGAIN"), ("MOVED nowhere", "TRYAGAIN"),
                           ("MOVED 1 :1", "TRYAGAIN")]:
        words = ["REASON", "why", "EVAL", "return {err=ARGV[1]}", 0, line]
        for reply in (client.call(*words), client.pipeline(["MULTI"], words, ["EXEC"])[2][0]):
            assert expected in (reply, reply.code)
    assert front.ports() == ports


@pytest.mark.parametrize("endpoint, hostname", [
    ("hostname", "LocalHost"), ("hostname", ""), ("unknown-endpoint", "")])
def test_redirects_work_however_nodes_name_each_other(gate, cluster, endpoint, hostname):
    owner, other = cluster.owner("k"), cluster.other_master("k")

    def configure(endpoint, hostname):
        other.call("CONFIG", "SET", "cluster-preferred-endpoint-type", endpoint)
        owner.call("CONFIG", "SET", "cluster-announce-hostname", hostname)
        owner.call("CLUSTER", "MEET", "127.0.0.1", other.port)  # hurries the news along
        wait_for(lambda: other.view()[owner.id][1].partition(",")[2] == hostname)

    configure(endpoint, hostname)
    try:
        front = Front(gate, cluster, url=other.url)
        client = front.connect("oncall", other)
        assert "127.0.0.1" not in other.connect().call("GET", "k")
        assert client.call("GET", "k") == front.redirect("MOVED", "k", owner)
        for name in ("SLOTS", "SHARDS", "NODES"):
            assert not re.search(rb"LocalHost|127\.0\.0\.1", client.call_raw("CLUSTER", name))
    finally:
        configure("ip", "")


@protocols
def test_the_maps_are_the_nodes_own_but_for_the_addresses(gate, any_cluster, protocol):
    front, node = Front(gate, any_cluster, ROOT), any_cluster.masters[1]
    client, direct = front.connect("support1", node, protocol), node.connect(protocol)
    ports = {id.encode(): port for id, port in front.ports().items()}
    assert len(set(ports.values())) == 6

    def slots():
        return [[first, last, *([b"localhost", ports[id], id, *[type(more)() for more in rest]]
                                for _, _, id, *rest in nodes)]
                for first, last, *nodes in direct.call("CLUSTER", "SLOTS")]

    def shards(reply, rewrite=dict):
        return [(shard[b"slots"], [rewrite(dict(pairs(node))) for node in shard[b"nodes"]])
                for shard in (dict(pairs(shard)) for shard in reply)]

    def behind_the_proxy(node):
        port = ports[node[b"id"]]
        return {**node, b"ip": b"localhost", b"endpoint": b"localhost", b"port": port,
                b"tls-port": port}

    def lines(text):
        """A node that is still in a handshake has a passing id, and no port."""
        return re.sub(rb"(?m)^(\w+) \S+", lambda line: b"%b localhost:%d@%d" % (
            line[1], *[ports.get(line[1], 0)] * 2), text)

    # Gossip may change a map between two looks at it.
    wait_for(lambda: client.call("CLUSTER", "SLOTS") == slots())
    wait_for(lambda: client.call("CLUSTER", "NODES") == lines(direct.call("CLUSTER", "NODES")))
    assert isinstance(client.call("CLUSTER", "NODES"), Verbatim) == (protocol == 3)
    admin, replicas = front.connect("root", node, protocol), ("CLUSTER", "REPLICAS", node.id)
    wait_for(lambda: admin.call(*replicas) == [*map(lines, direct.call(*replicas))] != [])
    if node.version >= (7,):
        wait_for(lambda: shards(client.call("CLUSTER", "SHARDS"))
                 == shards(direct.call("CLUSTER", "SHARDS"), behind_the_proxy))
        assert isinstance(client.call("CLUSTER", "SHARDS")[0], Map) == (protocol == 3)


def test_no_reply_names_a_node_to_a_user_without_admin(gate, any_cluster):
    front, data = Front(gate, any_cluster), catalog.Dataset()
    master, replica = any_cluster.masters[0], any_cluster.replicas[0]
    with pytest.raises(AssertionError):
        front.assert_names_no_node(replica.call("INFO"))
    texts = [example.text for example in catalog.available(master, catalog.OPEN + catalog.ADMIN)
             if not example.text.startswith(("COMMAND", "WAIT"))]
    texts += ["INFO everything", "HELLO", "GATE WHOAMI", "GATE STREAMS", "GET $string"]
    for node, protocol in [(master, 2), (master, 3), (replica, 2), (replica, 3)]:
        client = front.connect("oncall", node, protocol)
        for words in [*map(data.words, texts), ["CLUSTER", "REPLICAS", master.id]]:
            client.send_bytes(b"".join(encode(*w) for w in (words, ["MULTI"], words, ["EXEC"])))
            received = b"".join(client.read_raw() for _ in range(4))
            front.assert_names_no_node(received)
            assert words[0] == "CLIENT" or b"127.0.0.1" not in received, words
        assert [client.call(*words).code for words in (["ROLE"], ["CLUSTER", "LINKS"])] \
            == ["NOPERM"] * 2


def test_a_replica_serves_masked_reads_after_readonly(gate, cluster):
    front = Front(gate, cluster, MASKS)
    master, replica = cluster.masters[2], cluster.replicas[2]
    key = cluster.key_on(master, "orders:")
    master.call("SET", key, CARD)
    client = front.connect("support1", replica)
    assert client.call("GET", key) == front.redirect("MOVED", key, master)
    assert client.call("READONLY") == "OK"
    assert wait_for(lambda: client.call("GET", key)) == "••••".encode()


def test_asking_covers_the_type_question_and_one_command(gate, any_cluster):
    cluster, front = any_cluster, Front(gate, any_cluster)
    cluster.call("MSET", "{a}gone", 1, "{a}also", 1, "{a}stays", 1)
    with cluster.migrating("{a}") as (source, target):
        migrate(source, target, "{a}gone", "{a}also")
        old, new = front.connect("oncall", source), front.connect("oncall", target, 3)
        ask, moved = front.redirect("ASK", "{a}", target), front.redirect("MOVED", "{a}", source)
        assert old.pipeline(["GET", "{a}gone"], ["DEL", "{a}gone"], ["GET", "{a}stays"]) \
            == [ask, ask, b"1"]
        assert old.pipeline(["MULTI"], ["DEL", "{a}gone"], ["EXEC"])[2] == ask
        assert old.pipeline(["MULTI"], ["GET", "{a}gone"], ["EXEC"])[2] == ask

        assert new.pipeline(["DEL", "{a}gone"], ["ASKING"], ["DEL", "{a}gone"], ["GET", "{a}also"],
                            ["DEL", "{a}also"]) == [moved, "OK", 1, moved, moved]
        assert new.pipeline(["ASKING"], ["MULTI"], ["GET", "{a}also"], ["DEL", "{a}also"], ["EXEC"],
                            ["GET", "{a}also"])[4:] == [[b"1", 1], moved]
        assert new.pipeline(["ASKING"], ["PING"], ["GET", "{a}also"])[2] == moved


def test_libraries_can_find_the_keys_of_a_reasoned_command(gate, any_cluster):
    client = Front(gate, any_cluster).proxy.connect("support1")
    assert client.call("COMMAND", "GETKEYS", "REASON", "why", "RENAME", "a", "b") == [b"a", b"b"]
    assert isinstance(client.call("COMMAND", "GETKEYS", "REASON", "why", "PING"), Error)
    (info,) = client.call("COMMAND", "INFO", "reason")
    assert info[:3] == [b"reason", -3, ["movablekeys"]] and info in client.call("COMMAND")


@protocols
def test_shard_messages_are_masked_and_end_when_the_slot_moves(gate, any_cluster, protocol):
    cluster, channel = any_cluster, f"orders:news{protocol}"
    cluster.masters[0].require("SSUBSCRIBE")
    front = Front(gate, cluster, {"masks": [{"name": "news", "channels": ["orders:*"]}]})
    owner, name = cluster.owner(channel), channel.encode()
    assert front.connect("support1", cluster.other_master(channel), protocol).call(
        "SSUBSCRIBE", channel) == front.redirect("MOVED", channel, owner)
    masked, plain = (front.connect(user, owner, protocol) for user in ("support1", "oncall"))
    for client in (masked, plain):
        assert client.call("SSUBSCRIBE", channel) == [b"ssubscribe", name, 1]
    assert front.connect("oncall", owner).call("SPUBLISH", channel, CARD) == 2
    assert masked.read() == [b"smessage", name, "••••".encode()]
    assert plain.read() == [b"smessage", name, CARD]
    assert front.proxy.wait_records(note="a message")[0]["node"] == owner.name
    assert plain.pipeline(["SUNSUBSCRIBE", channel], ["SUNSUBSCRIBE"], ["ECHO", "next"]) \
        == [[b"sunsubscribe", name, 0], [b"sunsubscribe", None, 0], b"next"]

    target = cluster.move_slot(channel)
    assert masked.read() == [b"sunsubscribe", name, 0]
    assert masked.call("SSUBSCRIBE", channel) == front.redirect("MOVED", channel, target)
    assert masked.call("PING") == "PONG"


@pytest.mark.parametrize("protocol, named", [(2, True), (3, True), (2, False)])
def test_a_slot_that_moves_under_sunsubscribe_shifts_no_reply(gate, any_cluster, protocol, named):
    """The node's own `sunsubscribe` is on its way as the client's is sent. Taken for the answer, it
    would leave each later reply to be masked as the next command's."""
    cluster, channel = any_cluster, f"leaving:{protocol}{named}"
    owner = cluster.owner(channel)
    owner.require("SSUBSCRIBE")
    secret, public = cluster.key_on(owner, "orders:"), cluster.key_on(owner, "open:")
    owner.call("SET", secret, CARD)
    front = Front(gate, cluster, {**MASKS, "users": {"app": {"grants": [{"allow": READ}]}}})
    client = front.connect("app", owner, protocol)
    assert client.call("SSUBSCRIBE", channel)[0] == b"ssubscribe"

    with front.proxy.paused():
        client.send_bytes(encode("SUNSUBSCRIBE", *[channel] * named) + encode("GET", secret)
                          + encode("GET", public) + encode("ECHO", "end"))
        owner.call("SPUBLISH", channel, b"x" * (4 << 20))  # so that the news is read last
        target = cluster.move_slot(channel)
    replies = []
    while b"end" not in replies:
        replies.append(client.read())
    assert replies[1] == [b"sunsubscribe", channel.encode(), 0]
    assert replies[2] in (front.redirect("MOVED", channel, target),
                          [b"sunsubscribe", channel.encode() if named else None, 0])
    assert replies[3:] == ["••••".encode(), None, b"end"]
