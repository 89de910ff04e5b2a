"""Masks, reasons, the trail and GATE keep their promises on a cluster."""

import json
import re

import pytest

from harness import READ, UNRESTRICTED, catalog, masked, wait_for
from harness.cluster import Front, migrate
from harness.mask_sweep import DATA, assert_nothing_written_down, try_data_commands
from harness.stream_sweep import sweep
from harness.streams import members
from harness.trail import CARD, MASKS

MASK = "••••"
ROOT = {"users": {"root": {"grants": [{"allow": [*UNRESTRICTED, "scripts", "admin"]}]}}}
APPROVALS = {"environments": {"test": {"approvals": 1}},
             "users": {**ROOT["users"], "lead": {"grants": [{"allow": [*READ, "approve"]}]}}}


def test_no_data_command_gives_a_secret_away(gate, cluster):
    front, owner = Front(gate, cluster, masked.policy(overwrite_masked=True)), cluster.owner("{t}")
    entries = [entry for entry in catalog.available(owner, DATA)
               if not re.match(r"COPY .* DB |SORT .* nosort GET ", entry.text)]  # nodes refuse
    try_data_commands([front.connect("worker", owner, protocol) for protocol in (2, 3)], owner,
                      entries, tag="{t}")
    assert_nothing_written_down(front.proxy)


@pytest.mark.parametrize("way", ["pipelined behind its making", "in MULTI"])
def test_no_write_harms_a_stream_without_a_reason(gate, cluster, way):
    owner = cluster.owner("{t}")
    result = sweep(Front(gate, cluster, ROOT).connect("root", owner), owner, way, "app:{t}")
    assert result.harmed == []
    assert {text.split()[0] for text in result.served} >= {"XADD", "XREADGROUP", "XACK"}
    assert {text.split()[0] for text in result.refused} >= {"XTRIM", "DEL", "SET", "RENAME", "EVAL"}


def test_a_stream_whose_slot_is_migrating_needs_a_reason_on_either_node(gate, any_cluster):
    cluster, front, key = any_cluster, Front(gate, any_cluster, MASKS), "orders:moving"
    cluster.call("XADD", key, "1-1", "card", CARD)
    removals = [["DEL", key], ["UNLINK", key], ["SET", key, 1], ["EXPIRE", key, 0]]

    def outcomes(client, *first):
        """The code of each removal, alone and in a transaction."""
        return {re.sub("EXECABORT .*?: ", "", reply.text).split()[0] for words in removals
                for reply in (client.pipeline(*first, words)[-1],
                              client.pipeline(*first, ["MULTI"], words, ["EXEC"])[-1])}

    with cluster.migrating(key) as (source, target):
        old, new = front.connect("oncall", source), front.connect("oncall", target)
        assert (outcomes(old), outcomes(new)) == ({"NEEDREASON"}, {"MOVED"})
        assert new.pipeline(["ASKING"], ["DEL", key]) == ["OK", 0]
        assert source.call("XLEN", key) == 1

        migrate(source, target, key)
        assert (outcomes(old), outcomes(new)) == ({"ASK"}, {"MOVED"})
        assert outcomes(new, ["ASKING"]) == {"NEEDREASON"}
        reader = front.connect("support1", target)
        assert reader.pipeline(["ASKING"], ["XRANGE", key, "-", "+"])[1] \
            == [[b"1-1", [b"card", MASK.encode()]]]
        assert new.pipeline(["ASKING"], ["REASON", "tidying", "DEL", key]) == ["OK", 1]
    (record,) = front.proxy.wait_records(event="write", reason="tidying")
    assert (record["node"], record["effect"]["removed"]) == (target.name, 1)


@pytest.mark.parametrize("in_exec", [False, True])
@pytest.mark.parametrize("words, done", [(["XTRIM", "s", "MAXLEN", 1], 1), (["DEL", "s"], 1)])
def test_a_redirect_spends_no_token_or_approval(gate, cluster, words, done, in_exec):
    front = Front(gate, cluster, APPROVALS)
    owner, other = cluster.owner("s"), cluster.other_master("s")
    right, wrong = front.connect("root", owner), front.connect("root", other)

    def run(client):
        reply = client.pipeline(["MULTI"], words, ["EXEC"])[2] if in_exec else client.call(*words)
        return reply[0] if isinstance(reply, list) else reply

    for id in ("1-1", "2-1"):
        owner.call("XADD", "s", id, "a", "b")
    assert wrong.call("GATE", "TOKEN", "tidying", *words).startswith(b"rt_")
    approval = re.search(r"ap_\w+", right.call(*words).text)[0]
    assert front.connect("lead", cluster.replicas[0]).call("GATE", "APPROVE", approval) == "OK"
    assert [run(wrong), run(wrong)] == [front.redirect("MOVED", "s", owner)] * 2
    assert run(right) == done

    owner.call("XADD", "s", "3-1", "a", "b")
    assert right.call(*words).code == "NEEDREASON"
    assert right.call("REASON", "tidying", *words).code == "NEEDAPPROVAL"
    (record,) = front.proxy.wait_records(event="write", outcome="ok")
    assert (record["node"], record["approver"], record["reason_source"]) \
        == (owner.name, "lead", "token")


def test_tryagain_spends_no_token(gate, cluster):
    front = Front(gate, cluster, {"environments": {"test": {"mode": "guarded"}}})
    words = ["SMOVE", "{m}a", "{m}b", 1]
    for key in words[1:3]:
        cluster.call("SADD", key, 1)
    with cluster.migrating("{m}") as (source, target):
        migrate(source, target, "{m}a")
        client = front.connect("oncall", target)
        client.call("GATE", "TOKEN", "why", *words)
        assert client.pipeline(["ASKING"], words)[1].code == "TRYAGAIN"
    assert [client.call(*words), client.call(*words).code] == [1, "NEEDREASON"]


def test_a_script_cannot_keep_its_approval_by_making_up_a_redirect(gate, cluster):
    front, owner = Front(gate, cluster, APPROVALS), cluster.owner("n")
    words = ["REASON", "why", "EVAL", "redis.call('INCR', KEYS[1]) return {err=ARGV[1]}", 1, "n",
             f"MOVED 1 {owner.name}"]
    client = front.connect("root", owner)
    approval = re.search(r"ap_\w+", client.call(*words).text)[0]
    assert front.proxy.connect("lead").call("GATE", "APPROVE", approval) == "OK"
    wrong = front.connect("root", cluster.other_master("n"))
    assert wrong.pipeline(["MULTI"], words, ["EXEC"])[2].code == "MOVED"  # it cannot have run
    assert [client.call(*words).code for _ in range(2)] == ["MOVED", "NEEDAPPROVAL"]
    assert owner.call("GET", "n") == b"1"


def test_one_trail_and_one_freeze_serve_all_nodes(gate, cluster):
    front = Front(gate, cluster, {"roles": {"operator": {"grants": [
        {"allow": [*UNRESTRICTED, "freeze"]}]}}})
    clients = {node: front.connect("oncall", node) for node in cluster.masters}
    for node, client in clients.items():
        assert client.call("REASON", "why", "SET", cluster.key_on(node), 1) == "OK"
    for event in ("intent", "write"):
        records = front.proxy.wait_records(3, event=event)
        assert [(record["keys"], record["node"]) for record in records] \
            == [([cluster.key_on(node)], node.name) for node in cluster.masters]
    assert front.proxy.connect("oncall").call("GATE", "FREEZE", "why") == "OK"
    for node, client in clients.items():
        assert client.call("SET", cluster.key_on(node), 2).code == "NOPERM"
    assert cluster.calls("SET") == 3


def walk(client, *options, cursor=0):
    """Return the lengths of the streams on all the pages of GATE STREAMS, as (name, length)."""
    found = []
    while True:
        page = members(client.call("GATE", "STREAMS", "CURSOR", cursor, *options))
        found += [(stream["name"].decode(), stream["length"])
                  for stream in map(members, page["streams"])]
        cursor = page["cursor"]
        if not page["more"]:
            assert cursor == b"0"
            return sorted(found)


def test_gate_streams_walks_every_master(gate, any_cluster):
    cluster, names = any_cluster, [f"orders:{n:02}" for n in range(30)]
    for name in [*names, "hidden"]:
        cluster.call("XADD", name, "*", "a", "b")
    cluster.call("SET", "orders:text", 1)
    grant = {"allow": READ, "keys": "orders:*"}
    front = Front(gate, cluster, {"users": {"app": {"grants": [grant]}}})
    expected = [(name, 1) for name in names]
    assert walk(front.proxy.connect("app")) == expected
    assert walk(front.connect("app", cluster.masters[1], 3), "COUNT", 4) == expected
    assert walk(front.connect("app", cluster.replicas[0]), "MATCH", "*7") == expected[7::10]

    client = front.proxy.connect("app")
    with cluster.migrating(names[0]) as (source, target):
        migrate(source, target, names[0])
        assert walk(client) == expected


def test_gate_streams_does_not_go_on_once_slots_have_moved(gate, cluster):
    for node in cluster.masters:
        node.call("XADD", cluster.key_on(node), "*", "a", "b")
    client = Front(gate, cluster).proxy.connect("support1")
    cursor = members(client.call("GATE", "STREAMS", "COUNT", 1))["cursor"]
    layout = cursor.split(b"-")[0]
    for bad in (b"7", b"a-b-c", layout + b"-3-0", layout + b"--1-0"):
        assert "invalid cursor" in client.call("GATE", "STREAMS", "CURSOR", bad)
    assert len(walk(client, cursor=cursor)) == 2
    cluster.move_slot("anything")
    wait_for(lambda: "Start again" in client.call("GATE", "STREAMS", "CURSOR", cursor))


def test_gate_page_finds_the_keys_node(gate, any_cluster):
    cluster, front, key = any_cluster, Front(gate, any_cluster, MASKS), "orders:paged"
    cluster.call("XADD", key, "1-1", "card", CARD)
    clients = [front.proxy.connect("support1"),
               *(front.connect("support1", node, 3) for node in cluster.nodes[:4])]

    def assert_paged():
        for client in clients:
            received = client.call_raw("GATE", "PAGE", key)
            assert b"1-1" in received and MASK.encode() in received and CARD not in received

    assert_paged()
    with cluster.migrating(key) as (source, target):
        migrate(source, target, key)
        assert_paged()
    assert_paged()
    served = front.proxy.wait_records(15, command="XRANGE", outcome="ok")
    assert [record["node"] for record in served] == [source.name] * 5 + [target.name] * 10


def test_the_tail_follows_its_stream_from_node_to_node(gate, any_cluster):
    cluster, front, key = any_cluster, Front(gate, any_cluster, MASKS), "orders:followed"
    cluster.call("XADD", key, "1-1", "card", CARD)
    early = front.connect("support1", cluster.other_master(key))
    late = front.proxy.connect("support1")

    def next_message(client):
        message = json.loads(client.read()[2])
        is_chatter = message.get("status") in ("waiting", "following")
        return next_message(client) if is_chatter else message

    def subscribe(client):
        assert client.call("SUBSCRIBE", f"__tail__:{key}")[0] == b"subscribe"
        assert next_message(client) == {"status": "connected"}

    def assert_heard(client, id):
        message = next_message(client)
        assert message.get("id") == id
        assert MASK in str(message) and CARD.decode() not in str(message)

    subscribe(early)
    cluster.call("XADD", key, "2-1", "card", CARD)
    assert_heard(early, "2-1")
    with cluster.migrating(key) as (source, target):
        migrate(source, target, key)
        subscribe(late)
        target.connect().pipeline(["ASKING"], ["XADD", key, "3-1", "card", CARD])
        assert_heard(late, "3-1")
    assert_heard(early, "3-1")  # its read was blocked on the old node until the slot had gone
    target.call("XADD", key, "4-1", "card", CARD)
    for client in (early, late):
        assert_heard(client, "4-1")
