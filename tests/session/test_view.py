"""GATE VIEW: a page of a key of any type, as the user's plain read would show it."""

import base64
import gzip
import json
import pickle
import random
import zlib
from pathlib import Path

import msgpack
import pytest

from harness import READ, UNRESTRICTED, Error, encode, respgate
from harness.cluster import Front, migrate
from harness.masked import MASK
from harness.outcomes import assert_refused
from harness.process import run
from harness.streams import ask, members

both_protocols = pytest.mark.parametrize("protocol", [2, 3])
CARD = b"4242424242424242"
ORDER = {"card": CARD.decode(), "n": 1}
MASKS = {"masks": [{"name": "all", "keys": "m:*"},
                   {"name": "card", "keys": "d:*", "paths": "$.card", "decode": True}]}
READS = {"string": "GET", "hash": "HSCAN", "list": "LRANGE", "set": "SSCAN", "zset": "ZRANGE",
         "stream": "XRANGE"}


def view(client, *words, reason=()):
    page = members(client.call(*reason, "GATE", "VIEW", *words))
    page["items"] = [members(item) for item in page["items"]]
    for item in page["items"]:
        item["masked"] = [members(mask) for mask in item["masked"]]
    return page


def walk(client, key, *options):
    pages = [view(client, key, *options)]
    while pages[-1]["cursor"] != b"0" and len(pages) < 1000:
        pages.append(view(client, key, "CURSOR", pages[-1]["cursor"], *options))
    return pages


def store(server, prefix, values):
    """Make a key of each type, and return the items that each should give."""
    server.call("SET", prefix + b"string", values[0])
    numbered = list(enumerate(values))
    server.call("HSET", prefix + b"hash", *(w for n, v in numbered for w in (b"\xff\0%d" % n, v)))
    server.call("RPUSH", prefix + b"list", *values)
    server.call("SADD", prefix + b"set", *values)
    server.call("ZADD", prefix + b"zset", *(w for n, v in numbered for w in (n + 0.5, v)))
    for n, value in numbered:
        server.call("XADD", prefix + b"stream", f"{n}-1", b"\xff", value)
    return {"string": [{"value": values[0]}],
            "hash": [{"field": b"\xff\0%d" % n, "value": v} for n, v in numbered],
            "list": [{"index": n, "value": v} for n, v in numbered],
            "set": [{"value": v} for v in values],
            "zset": [{"score": b"%d.5" % n, "value": v} for n, v in numbered],
            "stream": [{"id": b"%d-1" % n, "field": b"\xff", "value": v} for n, v in numbered]}


@both_protocols
def test_pages_give_every_element_of_every_type_intact(gate, any_redis, protocol):
    prefix, values = b"\0\xfe\r\n", [b"", *(b"\0\xff\r\n%d" % n * 20 for n in range(59))]
    expected = store(any_redis, prefix, values)
    client = gate().connect("support1", protocol)
    for kind, items in expected.items():
        key = prefix + kind.encode()
        any_redis.call("EXPIRE", key, 5000)
        for count in 7, 20, 1000:
            pages = walk(client, key, "COUNT", count)
            got = [item for page in pages for item in page["items"]]
            order = (lambda item: item["value"]) if kind in ("hash", "set") else (lambda item: 0)
            assert sorted(got, key=order) == sorted(
                ({**item, "format": [], "masked": []} for item in items), key=order)
            if kind in ("list", "zset", "stream"):
                assert len(pages) == -(-60 // count)
        assert 4000 < pages[0]["ttl"] <= 5000 and not pages[0]["shown_unmasked"]
        assert (pages[0]["type"], pages[0]["length"], pages[0]["memory"]) == (
            kind.encode(), 0 if kind == "string" else 60, any_redis.call("MEMORY", "USAGE", key))
    assert len(view(client, prefix + b"hash")["items"]) < 30
    assert view(client, "absent") == {"type": b"none", "ttl": -2, "length": 0, "memory": None,
                                      "cursor": b"0", "shown_unmasked": False, "items": []}


def test_a_sparse_array_is_paged_by_its_indexes(gate, any_redis):
    any_redis.require("ARSCAN")
    indexes = [0, 1, 5, 1 << 40, (1 << 63) + 5, (1 << 64) - 2]
    for key in ("open", "m:array"):
        any_redis.call("ARMSET", key, *(word for index in indexes for word in (index, CARD)))
    proxy = gate(MASKS)
    for protocol, count in (2, 1), (3, 2), (2, 4), (3, 10):
        client = proxy.connect("support1", protocol)
        for key, value in ("open", CARD), ("m:array", MASK):
            pages = walk(client, key, "COUNT", count)
            assert [(int(item["index"]), item["value"], len(item["masked"])) for page in pages
                    for item in page["items"]] == [(n, value, value == MASK) for n in indexes]
            assert (pages[0]["type"], pages[0]["length"]) == (b"array", 6)
            assert len(pages) == -(-6 // count)
    for cursor in ("array-", "array--1", f"array-{(1 << 64) - 1}"):
        assert "invalid cursor" in client.call("GATE", "VIEW", "open", "CURSOR", cursor)
    assert ask(client, "EXPLAIN", "GATE", "VIEW", "open")["command"] == "ARSCAN"


def test_values_are_decoded_unless_raw(gate, redis):
    text = json.dumps(ORDER).encode()
    decoded = {text: ["json"], pickle.dumps(ORDER): ["pickle"], msgpack.packb(ORDER): ["msgpack"],
               base64.b64encode(gzip.compress(text)): ["base64", "gzip", "json"],
               zlib.compress(pickle.dumps(ORDER)): ["zlib", "pickle"]}
    kept = [b"word", b"{broken", gzip.compress(text)[:-9], zlib.compress(text) + b"trailing"]
    redis.call("RPUSH", "l", *decoded, *kept)
    client = gate().connect("support1")
    items = view(client, "l")["items"]
    assert [(json.loads(item["value"]), item["format"]) for item in items[:5]] == [
        (ORDER, [layer.encode() for layer in layers]) for layers in decoded.values()]
    assert [(item["value"], item["format"]) for item in items[5:]] == [(v, []) for v in kept]
    assert [(item["value"], item["format"]) for item in view(client, "l", "RAW")["items"]] == [
        (value, []) for value in [*decoded, *kept]]


def test_large_pages_are_decoded_within_a_budget(gate, redis):
    wide = json.dumps([ORDER] * 15000).encode()
    bomb, noise = gzip.compress(b" " * 20_000_000), b"\0" + random.Random(1).randbytes(400_000)
    redis.call("RPUSH", "l", gzip.compress(wide), bomb, zlib.compress(b"[1]"))
    redis.call("SET", "m:s", noise)
    redis.call("SET", "s", noise)
    proxy = gate(MASKS)
    for _ in range(12):  # clients that leave while a thread works for them
        with proxy.connect("support1") as leaving:
            leaving.send_bytes(encode("GATE", "VIEW", "l") * 2)
            leaving.read()
    client = proxy.connect("support1")
    assert [(item["value"], item["format"]) for item in view(client, "l")["items"]] == [
        (wide, [b"gzip", b"json"]), (bomb, []), (b"[1]", [b"zlib", b"json"])]
    assert view(client, "s")["items"][0]["value"] == noise
    assert view(client, "m:s")["items"] == [{"value": MASK, "format": [], "masked": [
        {"field": None, "method": b"redact", "rule": b"all"}]}]
    replies = client.pipeline(["GATE", "VIEW", "l"], ["PING"], ["GATE", "VIEW", "s"])
    assert [replies[0][1], replies[1], replies[2][1]] == [b"list", "PONG", b"string"]


def test_a_page_too_large_to_hold_is_an_error(gate, redis):
    redis.call("SET", "s", b"x" * 3_000_000)
    redis.call("RPUSH", "l", *[b"x" * 500_000] * 6)
    client = gate({"limits": {"max_held_reply": "1MiB"}}).connect("support1")
    for key in "sl":
        assert "limits.max_held_reply" in client.call("GATE", "VIEW", key)
    assert len(view(client, "l", "COUNT", 1)["items"]) == 1


@both_protocols
def test_a_page_is_masked_and_recorded_as_its_plain_read(gate, any_redis, protocol):
    stored = gzip.compress(pickle.dumps(ORDER))
    store(any_redis, b"m:", [stored])
    store(any_redis, b"d:", [stored])
    proxy = gate({**MASKS, "environments": {"test": {"unmask": "with-reason"}},
                  "connections": {"main": {"secret_names": ["d:*"]}}})
    client, reason = proxy.connect("oncall", protocol), ("REASON", "INC-1 checking")
    for kind, read in READS.items():
        page = view(client, f"m:{kind}")
        [item] = page["items"]
        assert (item["value"], item["format"], page["shown_unmasked"]) == (MASK, [], False)
        fields = [item.get("field"), *[b"score"] * (kind == "zset")]
        assert item["masked"] == [{"field": field, "method": b"redact", "rule": b"all"}
                                  for field in fields]
        assert item.get("score", b"0") == b"0"
        assert page["length"] == (None if kind == "string" else 1)
        [item] = view(client, f"d:{kind}")["items"]
        assert (json.loads(item["value"]), item["format"]) == (
            {"card": MASK.decode(), "n": 1}, [b"gzip", b"pickle"])

        page = view(client, f"d:{kind}", reason=reason)
        [item] = page["items"]
        assert (json.loads(item["value"]), item["format"], item["masked"]) == (
            ORDER, [b"gzip", b"pickle"], [])
        assert page["shown_unmasked"]
        # No waiting: the record is on disk before the page leaves.
        [record] = proxy.records(command=read, unmasked=["card"], outcome="ok")
        assert record["reason"] == reason[1]
        assert not view(proxy.connect("support1"), f"m:{kind}", reason=reason)["shown_unmasked"]
    proxy.stop()
    assert {record["command"] for record in proxy.records(event="read")} == set(READS.values())
    trail = json.dumps(proxy.records())
    assert "m:list" in trail and "d:list" not in trail and CARD.decode() not in trail


def test_denies_hold_and_tell_nothing(gate, redis):
    store(redis, b"", [CARD])
    store(redis, b"no:", [CARD])
    proxy = gate({"users": {
        "viewer": {"grants": [{"allow": "view"}]},
        "fenced": {"grants": [{"allow": UNRESTRICTED}, {"deny": "view", "keys": "no:*"}]},
        "no_reads": {"grants": [{"allow": READ}, {"deny": READ, "commands": [*READS.values()]}]},
        "narrow": {"grants": [{"allow": READ, "commands": ["type", "hscan"]}]}}})
    assert_refused(redis, proxy.connect("viewer"), [f"GATE VIEW {kind}" for kind in READS])
    fenced, asked = proxy.connect("fenced"), redis.calls("TYPE")
    there = fenced.call("GATE", "VIEW", "no:hash")
    redis.call("DEL", "no:hash")
    assert there.code == "NOPERM" and fenced.call("GATE", "VIEW", "no:hash") == there
    assert redis.calls("TYPE") == asked
    for kind, read in READS.items():
        before = redis.calls(read)
        assert proxy.connect("no_reads").call("GATE", "VIEW", kind).code == "NOPERM"
        assert redis.calls(read) == before
    page = view(proxy.connect("narrow"), "hash")
    assert [page[name] for name in ("ttl", "length", "memory")] == [None] * 3
    assert page["items"][0]["value"] == CARD
    proxy.stop()
    assert proxy.records(event="refusal", user="narrow") == []


def test_both_explains_and_the_policys_tests_go_by_the_read_of_the_type(gate, redis):
    store(redis, b"m:", [CARD])
    proxy = gate({
        **MASKS, "environments": {"test": {"unmask": "with-reason"}},
        "users": {"fenced": {"grants": [{"allow": READ}, {"deny": READ, "commands": ["HSCAN"]}]}},
        "tests": [{"user": "fenced", "command": "GATE VIEW m:key", "type": kind, "expect": expected}
                  for kind, expected in [("hash", "refused"), ("list", "allowed"),
                                         ("none", "allowed")]]})
    assert "3 tests passed" in respgate("check", "-c", proxy.path).stdout
    fenced, oncall = proxy.connect("fenced"), proxy.connect("oncall")
    for kind, read in {**READS, "none": "GATE VIEW"}.items():
        words = ["GATE", "VIEW", f"m:{kind}"]
        decision = "refused" if isinstance(fenced.call(*words), Error) else "allowed"
        told = ask(fenced, "EXPLAIN", *words)
        assert (told["command"], told["decision"]) == (read, decision)
        assert (decision == "refused") == (kind == "hash")
        shown = respgate("explain", "-c", proxy.path, "--user", "fenced", "--type", kind, *words)
        assert f"decision: {decision}\ncommand:  {read}\n" in shown.stdout
        assert ask(oncall, "EXPLAIN", *words)["masked"] == ["all"]
        assert ask(oncall, "EXPLAIN", "REASON", "why", *words)["unmasked"] == ["all"]
    proxy.stop()
    assert len(proxy.records(event="refusal")) == 1 and not proxy.records(unmasked=["all"])


def test_bad_input_gets_a_clear_error(gate, redis):
    redis.call("RPUSH", "k", *range(30))
    client = gate().connect("support1")
    for cursor in ["", "7", "list", "list-", "list--1", "list-x", "list-1-1", "string-1", "x-1",
                   "stream-", "stream-+", "list-9223372036854775807", b"list-1\0"]:
        assert "invalid cursor" in client.call("GATE", "VIEW", "k", "CURSOR", cursor), cursor
    for words in "", "k COUNT 0", "k COUNT 1001", "k CURSOR", "k REV":
        assert "GATE VIEW <key>" in client.call("GATE", "VIEW", *words.split())
    assert view(client, "k", "CURSOR", "list-99")["cursor"] == b"0"
    cursor = view(client, "k")["cursor"]
    for change, now in [(("DEL", "k"), "none"), (("ZADD", "k", 1, "a"), "zset")]:
        redis.call(*change)
        reply = client.call("GATE", "VIEW", "k", "CURSOR", cursor)
        assert reply.code == "WRONGTYPE" and f"for a list, but the key's type is now {now}" in reply
    assert client.pipeline(["SELECT", 1], ["GATE", "VIEW", "k"])[1][1] == b"none"


def test_a_document_is_shown_and_another_modules_type_is_not(gate, start_redis, tmp_path):
    source = Path(__file__).parents[1] / "clients/document_module.c"
    built = run("cc", "-shared", "-fPIC", "-o", tmp_path / "documents.so", source)
    assert built.returncode == 0, built.stderr
    server = start_redis(f'loadmodule "{tmp_path}/documents.so"')
    server.call("TYPED.SET", "d:1", json.dumps(ORDER))
    server.call("TYPED.SET", "other", "text", "other")
    grants = [{"allow": READ}, {"allow": READ, "commands": ["json.get"]}]
    proxy = gate({**MASKS, "users": {"app": {"grants": grants}}}, server)
    page = view(proxy.connect("app"), "d:1")
    [item] = page["items"]
    assert (page["type"], page["length"], item["format"]) == (b"ReJSON-RL", None, [b"json"])
    assert json.loads(item["value"]) == {"card": MASK.decode(), "n": 1}
    assert proxy.connect("support1").call("GATE", "VIEW", "d:1").code == "NOPERM"
    reply = proxy.connect("app").call("GATE", "VIEW", "other")
    assert reply.code == "WRONGTYPE" and "cannot show a key of type some-type" in reply


def test_any_port_of_a_cluster_finds_the_key(gate, any_cluster):
    front, key = Front(gate, any_cluster, MASKS), "m:viewed"
    any_cluster.call("RPUSH", key, *[CARD] * 3)
    clients = [front.proxy.connect("support1"),
               *(front.connect("support1", node, 3) for node in any_cluster.nodes[:4])]

    def assert_viewed():
        for client in clients:
            pages = walk(client, key, "COUNT", 2)
            assert [item["value"] for page in pages for item in page["items"]] == [MASK] * 3
            assert (pages[0]["length"], pages[0]["ttl"]) == (3, -1) and pages[0]["memory"] > 0
            assert ask(client, "EXPLAIN", "GATE", "VIEW", key)["command"] == "LRANGE"

    assert_viewed()
    with any_cluster.migrating(key) as (source, target):
        migrate(source, target, key)
        assert_viewed()
    assert_viewed()
