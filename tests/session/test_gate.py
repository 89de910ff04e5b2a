"""GATE's subcommands for finding, reading and explaining."""

import random

import pytest

from harness import READ, Error, Map, pairs
from harness.gate import TUNED
from harness.outcomes import assert_refused
from harness.streams import ask, fill, leave_in_the_middle, plain

both_protocols = pytest.mark.parametrize("protocol", [2, 3])
POLICY = {
    "masks": [{"name": "card", "keys": "orders:*", "fields": "card", "method": "partial",
               "keep_last": 4},
              {"name": "contact", "keys": "orders:*", "fields": "customer", "paths": "$.email"}],
    "users": {"local": {"grants": [{"allow": READ, "keys": "orders:*"}]},
              "viewer": {"grants": [{"allow": "view"}]},
              "writer": {"grants": [{"allow": "write"}]}}}
ORDER = {"item": "kettle", "card": "4242424242424242", "customer": '{"email":"a@b.example","n":1}'}


def add_order(redis, entry_id):
    redis.call("XADD", "orders:eu", entry_id, *(word for pair in ORDER.items() for word in pair))


@both_protocols
def test_whoami_and_help(gate, protocol):
    proxy = gate({"environments": {"test": {"mode": "guarded"}},
                  "connections": {"replica": {"read_only": True}}})
    client = proxy.connect("oncall", protocol)
    assert isinstance(client.call("gate", "whoami"), Map) == (protocol == 3)
    assert ask(client, "WHOAMI") == {"user": "oncall", "roles": ["operator"], "connection": "main",
                                     "environment": "test", "mode": "guarded", "frozen": False}
    assert ask(proxy.connect("oncall", connection="replica"), "WHOAMI")["mode"] == "read-only"
    assert {"GATE PAGE <key> [FROM <id>] [COUNT <count>] [REV]", "SUBSCRIBE __tail__:<key>",
            "REASON <reason> <command> [<argument> ...]"} < set(client.call("GATE", "HELP"))
    assert proxy.connect().call("GATE", "WHOAMI").code == "NOAUTH"


def test_a_misuse_gets_the_usage(gate, redis):
    fill(redis)
    client = gate().connect("oncall")
    for words in ["", "NOSUCH", "PAGE", "PAGE s COUNT 0", "PAGE s COUNT 1001", "PAGE s COUNT",
                  "PAGE s FROM", "PAGE s BACK", "STREAMS COUNT x", "STREAMS MATCH", "STREAMS s*",
                  "EXPLAIN", "APPROVE", "REJECT ap_x", "TOKEN why"]:
        reply = client.call("GATE", *words.split())
        assert reply.code == "ERR" and "GATE " in reply, (words, reply)
    for words, saying in [("PAGE s FROM soon", "stream ID"), ("STREAMS CURSOR x", "cursor")]:
        assert saying in client.call("GATE", *words.split())
    assert client.pipeline(["MULTI"], ["GATE", "WHOAMI"], ["EXEC"])[-1].code == "EXECABORT"


@both_protocols
def test_command_docs_gain_reason_and_gate(gate, redis, protocol):
    client = gate().connect("support1", protocol)
    docs = dict(pairs(client.call("COMMAND", "DOCS")))
    assert docs.keys() - dict(pairs(redis.call("COMMAND", "DOCS"))).keys() == {b"reason", b"gate"}
    helped = {line.split()[1].lower() for line in client.call("GATE", "HELP") if line[:4] == "GATE"}
    assert {name.decode() for name, _ in pairs(dict(pairs(docs[b"gate"]))[b"subcommands"])} == {
        f"gate|{name}" for name in helped}
    assert [name for name, _ in pairs(client.call("COMMAND", "DOCS", "get", "reason"))] == [
        b"get", b"reason"]


@both_protocols
def test_explain_gives_the_callers_own_decision_and_runs_nothing(gate, redis, protocol):
    add_order(redis, "1-1")
    redis.call("SET", "k", "v")
    proxy, before = gate(POLICY), redis.snapshot()
    oncall, support = proxy.connect("oncall", protocol), proxy.connect("support1", protocol)

    def explain(client, command, *members):
        reply = ask(client, "EXPLAIN", *command.split())
        return [reply[name] for name in ("decision", *members)]

    assert explain(oncall, "DEL k", "destructive", "role") == ["allowed", False, "operator"]
    assert explain(oncall, "DEL orders:eu", "destructive", "why") == [
        "needs-reason", True, oncall.call("DEL", "orders:eu").text]
    assert explain(oncall, "REASON why DEL orders:eu", "reason_source") == ["allowed", "given"]
    assert explain(support, "DEL k", "why") == ["refused", support.call("DEL", "k").text]
    assert explain(support, "NOSUCH", "command") == ["refused", "unknown"]
    read, rules = "XRANGE orders:eu - +", ["card", "contact"]
    for client, expected in [(support, [rules, []]), (oncall, [[], rules])]:
        reply = dict(pairs(client.call("GATE", "EXPLAIN", *read.split())))
        assert [plain(reply[name], "rules") for name in (b"masked", b"unmasked")] == expected
    assert redis.calls("XRANGE") == 0 and redis.snapshot() == before


@both_protocols
def test_last_is_the_stored_record_but_for_its_hash(gate, redis, protocol):
    key = b"s\0\xff\\x41"
    redis.call("XADD", key, "1-1", "f", "v")
    redis.call("XGROUP", "CREATE", key, "workers", 0)
    proxy = gate({"connections": {"other": {}}})
    client = proxy.connect("oncall", protocol)
    assert client.call("GATE", "LAST") is None

    _, _, reply = client.pipeline(["REASON", "café", "XDEL", key, "1-1"], ["XLEN", key],
                                  ["GATE", "LAST"])
    [record] = proxy.records(event="write")  # on disk by now
    del record["hash"]
    assert plain(reply) == {**record, "keys": [plain(key)]} and record["effect"]["removed"] == 1
    assert ask(proxy.connect("oncall"), "LAST") == plain(reply)
    assert proxy.connect("support1").call("GATE", "LAST") is None
    assert proxy.connect("oncall", connection="other").call("GATE", "LAST") is None

    assert client.call("REASON", "again", "XGROUP", "SETID", key, "nobody", 0).code == "NOGROUP"
    assert ask(client, "LAST")["cause"] == "NOGROUP"
    proxy.restart()
    assert proxy.connect("oncall").call("GATE", "LAST") is None


@both_protocols
def test_paging_either_way_over_gaps_skips_and_repeats_nothing(gate, any_redis, protocol):
    top, chance = 2**64 - 1, random.Random(5)
    ids = [f"{time}-{number}" for time in (0, 1, 2, 9, 10, 2**63, top)
           for number in (0, 1, 2, 10, top - 1, top)][1:]
    for entry_id in ids:
        any_redis.call("XADD", "s", entry_id, "of", entry_id)
    for entry_id in chance.sample(ids[1:-1], 11):
        any_redis.call("XDEL", "s", entry_id)
        ids.remove(entry_id)

    client = gate().connect("support1", protocol)
    for count in (1, 2, 7, 29, 30, 31):
        for way, expected in [([], ids), (["REV"], ids[::-1])]:
            pages = [ask(client, "PAGE", "s", "COUNT", count, *way)]
            while pages[-1]["next"] and len(pages) < 99:
                start = pages[-1]["next"]
                pages.append(ask(client, "PAGE", "s", *way, "FROM", start, "COUNT", count))
            assert [page["entries"] for page in pages] == [
                [{"id": each, "fields": {"of": each}, "masked": []}
                 for each in expected[at:at + count]] for at in range(0, 30, count)]

    first = ask(client, "PAGE", "s")
    any_redis.call("XDEL", "s", first["next"])
    assert ask(client, "PAGE", "s", "FROM", first["next"])["entries"][0]["id"] == ids[11]
    assert ask(client, "PAGE", "none") == {"entries": [], "shown_unmasked": False, "next": None}


@both_protocols
def test_a_page_is_judged_masked_and_recorded_as_a_range_is(gate, redis, protocol):
    for entry_id in ("1-1", "2-1", "3-1"):
        add_order(redis, entry_id)
    redis.call("SET", "k", "v")
    proxy = gate(POLICY)
    page = ask(proxy.connect("support1", protocol), "PAGE", "orders:eu", "COUNT", 2)
    assert page == {"shown_unmasked": False, "next": "3-1", "entries": [
        {"id": entry_id,
         "fields": {"item": "kettle", "card": "••••4242", "customer": '{"email":"••••","n":1}'},
         "masked": [{"field": "card", "method": "partial", "rule": "card"},
                    {"field": "customer", "method": "redact", "rule": "contact"}]}
        for entry_id in ("1-1", "2-1")]}

    oncall = proxy.connect("oncall", protocol)
    assert ask(oncall, "PAGE", "orders:eu", "REV", "COUNT", 1) == {
        "entries": [{"id": "3-1", "fields": ORDER, "masked": []}],
        "shown_unmasked": True, "next": "2-1"}
    assert [(record["command"], record["count"], record.get("masked"), record.get("unmasked"))
            for record in proxy.records(event="read")] == [
        ("XRANGE", 2, ["card", "contact"], None), ("XREVRANGE", 1, None, ["card", "contact"])]

    assert oncall.call("GATE", "PAGE", "k").code == "WRONGTYPE"
    assert proxy.connect("viewer").call("GATE", "PAGE", "orders:eu").code == "NOPERM"
    assert proxy.connect("local").call("GATE", "PAGE", "k").code == "NOPERM"
    assert redis.calls("XRANGE") == 2


def walk_streams(client, *options):
    pages = [ask(client, "STREAMS", *options)]
    while pages[-1]["more"] and len(pages) < 200:
        pages.append(ask(client, "STREAMS", "CURSOR", pages[-1]["cursor"], *options))
    assert (pages[-1]["more"], pages[-1]["cursor"]) == (False, "0")
    return pages


def names_in(pages):
    return sorted(stream["name"] for page in pages for stream in page["streams"])


@pytest.mark.parametrize("grants", [
    [{"allow": READ, "commands": ["xrevrange"]}],
    [{"allow": READ}, {"deny": READ, "commands": ["xrange"]}],
])
def test_a_reverse_page_needs_only_what_xrevrange_needs(gate, grants):
    client = gate({"users": {"app": {"grants": grants}}}).connect("app")
    assert client.call("GATE", "PAGE", "s", "COUNT", 1, "rev")[:2] == [b"entries", []]
    assert client.call("GATE", "PAGE", "s", "COUNT", 1).code == "NOPERM"


@both_protocols
def test_streams_lists_only_streams_that_the_user_may_view(gate, any_redis, protocol):
    redis, orders = any_redis, [f"orders:{number:02}" for number in range(25)]
    for key in orders:
        redis.call("XADD", key, "1-1", "f", "v")
    fill(redis, "payroll")
    redis.call("EXPIRE", "payroll", 5000)
    redis.call("MSET", *(word for number in range(200) for word in (f"orders:k{number}", "v")))
    proxy = gate(POLICY)
    local, viewer = proxy.connect("local", protocol), proxy.connect("viewer", protocol)

    for count in (1, 7, 25, 1000):
        assert names_in(walk_streams(local, "COUNT", count)) == orders
    assert 3 < len(walk_streams(local, "COUNT", 7)) < 9
    assert names_in(walk_streams(viewer)) == [*orders, "payroll"]
    assert names_in(walk_streams(local, "MATCH", "pay*")) == []

    page = ask(viewer, "STREAMS", "MATCH", "pay*")
    assert 4900 < page["streams"][0].pop("ttl") <= 5000
    assert page == {"cursor": "0", "scan_calls": 1, "more": False, "streams": [
        {"name": "payroll", "length": 8, "memory": redis.call("MEMORY", "USAGE", "payroll")}]}
    assert_refused(redis, proxy.connect("writer"), ["GATE STREAMS"], saying="view")
    proxy.stop()
    assert [(record["command"], record["count"])
            for record in proxy.records(user="viewer", event="read")] == [
        ("GATE STREAMS", 26), ("GATE STREAMS", 1)]


def test_thirty_streams_among_a_million_keys(gate, start_redis):
    redis = start_redis("enable-debug-command yes")
    redis.call("DEBUG", "POPULATE", 1_000_000)
    streams = [f"orders:{number:02}" for number in range(30)]
    for key in streams:
        redis.call("XADD", key, "1-1", "f", "v")

    pages = walk_streams(gate(upstream=redis).connect("support1"))
    assert names_in(pages) == streams
    assert 1 < len(pages) <= 5 and max(page["scan_calls"] for page in pages) <= 256
    assert (redis.calls("SCAN"), redis.calls("KEYS")) == (sum(p["scan_calls"] for p in pages), 0)


def test_gate_keeps_its_place_and_its_database_in_a_pipeline(gate):
    client = gate().connect("oncall")
    replies = client.pipeline(["SELECT", 2], ["XADD", "s", "1-1", "f", "v"], ["GATE", "PAGE", "s"],
                              ["GATE", "STREAMS"], ["XADD", "s", "2-1", "f", "v"], ["SELECT", 0],
                              ["GATE", "STREAMS"], ["ECHO", "last"])
    assert not any(isinstance(reply, Error) for reply in replies)
    assert [entry["id"] for entry in plain(replies[2])["entries"]] == ["1-1"]
    assert [stream["length"] for stream in plain(replies[3])["streams"]] == [1]
    assert (plain(replies[6])["streams"], replies[7]) == ([], b"last")


@pytest.mark.parametrize("words", ["STREAMS", "PAGE s", "EXPLAIN DEL s"])
def test_either_side_may_leave_in_the_middle(gate, redis, words):
    fill(redis)
    proxy = gate()
    leaver, stayer = proxy.connect("oncall"), proxy.connect("oncall")
    assert leaver.call("XLEN", "s") == stayer.call("XLEN", "s") == 8
    leave_in_the_middle(redis, leaver, stayer, words)
    # With shared links it may still have been waiting for a link of its own, with nothing sent.
    assert stayer.is_closed() or (TUNED and "upstream unavailable" in stayer.read())
    assert "upstream unavailable" in proxy.connect("oncall").call("GATE", *words.split())
