"""GATE STREAM shows a stream as it is, and an exact GATE PREVIEW is what the command then does."""

import random

import pytest

from harness import UNRESTRICTED, Error
from harness.cluster import Front
from harness.outcomes import assert_refused
from harness.streams import ask, fill, leave_in_the_middle, plain, without_keys

POLICY = {"users": {"looker": {"record": "all", "grants": [
    {"allow": "view", "keys": ["s*", "k"]}, {"deny": "view", "keys": "secret"}]}}}
TRIM = "XTRIM s MAXLEN 2"
TRIMMED = {"removed": 6, "length_after": 2, "exact": True, "groups": [
    {"name": "billing", "pending_lost": 2, "undelivered_lost": 1},
    {"name": "workers", "pending_lost": 3, "undelivered_lost": 0}]}


def preview(client, command):
    return without_keys(ask(client, "PREVIEW", *command.split()))


def number(entry_id):
    return tuple(map(int, plain(entry_id).split("-")))


class State:
    """What stream `s` holds, asked of Redis itself."""

    def __init__(self, redis):
        exists = redis.call("TYPE", "s") == "stream"
        entries = redis.call("XRANGE", "s", "-", "+") if exists else []
        self.ids = {number(entry[0]) for entry in entries}
        groups = map(plain, redis.call("XINFO", "GROUPS", "s") if exists else [])
        self.positions = {group["name"]: number(group["last-delivered-id"]) for group in groups}
        self.pending = {
            name: {number(row[0]) for row in redis.call("XPENDING", "s", name, "-", "+", 9999)}
            for name in self.positions}


def random_id(chance, size):
    return f"{chance.randint(1, size // 2 + 2)}" + chance.choice(["", "-0", "-1", "-1", "-2"])


def build_stream(redis, chance):
    """Entries in many nodes, with gaps; groups that have read, acknowledged and been moved."""
    size = chance.choice([0, 1, 6, 20, 20, 40, 300])
    ids = [f"{n // 2 + 1}-{n % 2}" for n in range(size)]

    def some():
        return ["0-1", *chance.sample(ids, int(size * chance.choice([0, 0.2, 0.9, 1])))]

    commands = [("DEL", "s"), *(("XADD", "s", name, "f", "v") for name in ids)]
    for group in ["a", "b", "c"][:chance.randint(0, 3)]:
        commands.append(("XGROUP", "CREATE", "s", group, 0, "MKSTREAM"))
        commands += [("XREADGROUP", "GROUP", group, consumer, "COUNT", chance.randint(1, size + 1),
                      "STREAMS", "s", ">") for consumer in ["x", "y"][:chance.randint(0, 2)]]
        commands.append(("XACK", "s", group, *some()))
        if chance.random() < 0.2:
            commands.append(("XGROUP", "SETID", "s", group, random_id(chance, size)))
    commands.append(("XDEL", "s", "0-1", *chance.sample(ids, size // chance.choice([4, 999]))))
    assert not any(isinstance(reply, Error) for reply in redis.pipeline(*commands))
    return size


def random_command(chance, size, has_refs):
    def one(*choices):
        return chance.choice(choices)

    refs = one("", "KEEPREF", "DELREF", "ACKED", "ACKED") if has_refs else ""
    near = random_id(chance, size)
    trim = one(f"MAXLEN {one('', '=')} {chance.randint(0, size + 1)}", f"MINID {near}",
               f"MINID {near}", "MAXLEN 0", "MINID 9999") + f" {refs}"
    count = chance.randint(1, 8)
    ids = " ".join(random_id(chance, size) for _ in range(count))
    group = one("a", "a", "b", "none")
    return one(
        f"XTRIM s {trim}", f"xtrim s {trim.lower()}", f"XDEL s {ids}",
        f"XADD s {one('', 'NOMKSTREAM')} {trim} {one('*', '500-1', '500-*', near)} f v",
        f"XGROUP SETID s {group} {one(near, near, '$', '0')}",
        one(f"XGROUP DESTROY s {group}", f"XGROUP DELCONSUMER s {group} {one('x', 'y', 'z')}",
            f"XSETID s {one(near, '900')}", f"XCLAIM s {group} x 0 0-1 LASTID {near}"),
        one("DEL s", "UNLINK s s", "SET s v", "EXPIRE s 0", "PEXPIREAT s 5", "SETEX s 9 v"),
        *([f"XDELEX s {refs} IDS {count} {ids}", f"XACKDEL s {group} {refs} IDS {count} {ids}"]
          if has_refs else []))


def what_happened(words, reply, before, after):
    ids = before.ids | ({number(reply)} if words[0] == "XADD" and reply else set())
    gone = ids - after.ids
    result = {"removed": len(gone), "length_after": len(after.ids), "exact": True, "groups": [
        {"name": name, "undelivered_lost": sum(entry > position for entry in gone),
         "pending_lost": 0 if words[:3] == ["XACKDEL", "s", name] else len(
             gone & before.pending[name])} for name, position in before.positions.items()]}
    if words[0] == "XCLAIM" or words[1] == "SETID":
        old, new = (state.positions[words[2 if words[0] == "XCLAIM" else 3]]
                    for state in (before, after))
        result.update(redelivered=sum(new < entry <= old for entry in ids),
                      skipped=sum(old < entry <= new for entry in ids))
    elif words[0] == "XGROUP" or words[0][0] not in "Xx":
        result["pending_untracked"] = (sum(map(len, before.pending.values()))
                                       - sum(map(len, after.pending.values())))
    return result


def test_an_exact_preview_is_what_the_command_then_does(gate, any_redis):
    worker = {"users": {"worker": {"service": True, "grants": [{"allow": UNRESTRICTED}]}}}
    proxy, direct = gate(worker), any_redis.connect()
    clients = [proxy.connect("worker", protocol) for protocol in (2, 3)]
    any_redis.call("CONFIG", "SET", "stream-node-max-entries", 7)
    rounds, exact, has_refs = 100, 0, any_redis.version >= (8, 2)
    for seed in range(rounds):
        chance, client = random.Random(seed), clients[seed % 2]
        words = random_command(chance, build_stream(direct, chance), has_refs).split()
        before = State(any_redis)
        foreseen = client.call("GATE", "PREVIEW", *words)
        reply = client.call("REASON", "test", *words)
        if isinstance(foreseen, Error) or isinstance(reply, Error):
            assert isinstance(foreseen, Error) and isinstance(reply, Error), (seed, words, reply)
            continue
        happened = what_happened(words, reply, before, State(any_redis))
        if plain(foreseen)["exact"]:
            exact += 1
            assert without_keys(plain(foreseen)) == happened, (seed, words)
        for group, true in zip(ask(client, "LAST").get("effect", {}).get("groups", []),
                               happened["groups"]):
            if "undelivered_lost" in group or len(before.ids) <= 8:
                assert group["undelivered_lost"] == true["undelivered_lost"], (seed, words)
    assert exact > rounds * 0.7


@pytest.mark.parametrize("protocol", [2, 3])
def test_view_is_enough_and_nothing_changes_or_shows(gate, any_redis, protocol):
    redis, proxy = any_redis, gate(POLICY)
    fill(redis)
    redis.call("XDEL", "s", "8-1")
    redis.call("EXPIRE", "s", 1000)
    client, before = proxy.connect("looker", protocol), redis.snapshot()
    modern = redis.version >= (7,)
    shown = ask(client, "STREAM", "s")
    assert 900 < shown.pop("ttl") <= 1000
    lags = [plain(group).get("lag") for group in redis.call("XINFO", "GROUPS", "s")]
    assert shown == {
        "length": 7, "memory": redis.call("MEMORY", "USAGE", "s"), "first_id": "1-1",
        "last_id": "7-1", "last_generated_id": "8-1", "entries_added": 8 if modern else None,
        "max_deleted_id": "8-1" if modern else None, "groups": [
            {"name": "billing", "consumers": 1, "pending": 2, "lag": lags[0], "position": "5-1"},
            {"name": "workers", "consumers": 2, "pending": 3, "lag": lags[1], "position": "6-1"}]}
    assert preview(client, "REASON why XADD s MAXLEN 2 * card 4242-4242") == TRIMMED
    assert redis.snapshot() == before
    records = proxy.wait_records(2, user="looker", keys=["s"])
    assert [(record["command"], record.get("args")) for record in records] == [
        ("GATE STREAM", None), ("GATE PREVIEW", ["XADD", "MAXLEN", "2", "*"])]


def test_refusals(gate, redis):
    client = gate(POLICY).connect("looker")
    for key in ("s", "secret", "other"):
        fill(redis, key)
    redis.call("SET", "k", "v")
    assert_refused(redis, client, [
        "GATE STREAM secret", "GATE STREAM other", "GATE PREVIEW XTRIM other MAXLEN 1",
        "GATE PREVIEW DEL s secret"])
    assert_refused(redis, client, [f"GATE PREVIEW {command}" for command in (
        "GET s", "XADD s * f v", "SWAPDB 0 1", "EVAL x 1 s", "GATE PREVIEW DEL s", "XACK s g 1-1",
        "XDEL s" + " 1" * 10001)], "ERR", saying="GATE PREVIEW takes")
    assert_refused(redis, client, [
        "GATE PREVIEW XTRIM s MAXLEN x", "GATE PREVIEW NOSUCH s", "GATE STREAM s-none",
        "GATE PREVIEW REASON x GATE PREVIEW DEL s", "GATE PREVIEW XTRIM s MAXLEN 1 ACKED"], "ERR")
    for words in ("STREAM k", "PREVIEW LPOP k", "PREVIEW XTRIM k MAXLEN 1"):
        assert client.call("GATE", *words.split()).code == "WRONGTYPE"
    assert client.pipeline(["MULTI"], ["GATE", "PREVIEW", "DEL", "s"],
                           ["EXEC"])[-1].code == "EXECABORT"


def test_what_arguments_do_not_settle_is_not_exact(gate, redis):
    fill(redis)
    client = gate().connect("oncall")
    for command, removed in [("XTRIM s MAXLEN ~ 2", 6), ("XTRIM s MINID ~ 9 LIMIT 3", 3),
                             ("EXPIRE s 60", 8), ("RENAME s t", 8)]:
        shown = preview(client, command)
        assert (shown["removed"], shown["exact"]) == (removed, False), command


def test_several_keys_in_the_selected_database_and_in_order(gate, redis):
    fill(redis)
    client = gate({"connections": {"main": {"upstream": {
        "url": redis.url, "share_links": True}}}}).connect("oncall")
    replies = client.pipeline(
        ["GATE", "PREVIEW", *TRIM.split()], ["SELECT", 2], ["XADD", "s", "1-1", "f", "v"],
        ["XGROUP", "CREATE", "t", "g", 0, "MKSTREAM"], ["XADD", "t", "1-1", "f", "v"],
        ["SET", "k", "v"], "GATE PREVIEW DEL s t k none".split(), ["ECHO", "last"])
    assert (without_keys(plain(replies[0])), replies[-1]) == (TRIMMED, b"last")
    assert without_keys(plain(replies[-2])) == {
        "removed": 3, "length_after": 0, "exact": True, "pending_untracked": 0,
        "groups": [{"key": "t", "name": "g", "pending_lost": 0, "undelivered_lost": 1}]}


def test_past_the_bound_the_counts_are_estimates(gate, redis):
    redis.call("EVAL", "for n = 1, 120000 do redis.call('XADD', 's', n, 'f', '') end", 0)
    redis.call("XGROUP", "CREATE", "s", "g", 0)
    redis.call("XREADGROUP", "GROUP", "g", "c", "COUNT", 2500, "STREAMS", "s", ">")
    client = gate().connect("oncall")
    for command in ("XTRIM s MAXLEN 10", "XTRIM s MINID 119991"):
        assert preview(client, command) == {
            "removed": 119990, "length_after": 10, "exact": False,
            "groups": [{"name": "g", "pending_lost": 2500, "undelivered_lost": 117490}]}
    assert preview(client, "XGROUP SETID s g $")["skipped"] == 117500
    assert preview(client, "XDEL s 1 2400 2400 2501 999999") == {
        "removed": 3, "length_after": 119997, "exact": True,
        "groups": [{"name": "g", "pending_lost": 2, "undelivered_lost": 1}]}


def test_huge_entries_are_not_read(gate, redis):
    redis.call("EVAL", "for n = 1, 3 do redis.call('XADD', 's', n, 'f', ('x'):rep(7e6)) end", 0)
    redis.call("XGROUP", "CREATE", "s", "g", 0)
    client = gate().connect("oncall")
    assert preview(client, "XTRIM s MAXLEN 1") == {
        "removed": 2, "length_after": 1, "exact": False,
        "groups": [{"name": "g", "pending_lost": 0, "undelivered_lost": 2}]}
    shown = ask(client, "STREAM", "s")
    assert (shown["length"], shown["first_id"]) == (3, None)
    assert redis.calls("XRANGE") == redis.calls("XINFO|STREAM") == 0


@pytest.mark.parametrize("protocol", [2, 3])
def test_in_a_cluster_any_node_answers(gate, cluster, protocol):
    fill(cluster.owner("s"))
    front = Front(gate, cluster)
    for node in (cluster.owner("s"), cluster.other_master("s")):
        client = front.connect("oncall", node, protocol)
        assert preview(client, TRIM) == TRIMMED
        assert ask(client, "STREAM", "s")["last_id"] == "8-1"
        assert client.call("GATE", "PREVIEW", "DEL", "s", "t").code == "CROSSSLOT"
        assert client.call_raw("GATE", "STREAM", "s")[:1] == {2: b"*", 3: b"%"}[protocol]


def test_the_account_needs_only_what_the_manual_lists(gate, redis):
    fill(redis)
    redis.call("ACL", "SETUSER", "default", "-@all", "+hello", "+ping", "+client", "+acl", "+xlen",
               "+xinfo", "+xrange", "+xpending", "+memory", "+ttl", "+type")
    client = gate().connect("oncall")
    assert preview(client, TRIM) == TRIMMED
    assert None not in ask(client, "STREAM", "s").values()
    redis.call("ACL", "SETUSER", "default", "-xpending")
    assert client.call("GATE", "PREVIEW", *TRIM.split()).code == "NOPERM"


@pytest.mark.parametrize("words", ["STREAM s", f"PREVIEW {TRIM}"])
def test_either_side_may_leave_in_the_middle(gate, redis, words):
    fill(redis)
    proxy = gate()
    leaver, stayer = proxy.connect("oncall"), proxy.connect("oncall")
    assert preview(leaver, TRIM) == preview(stayer, TRIM) == TRIMMED
    leave_in_the_middle(redis, leaver, stayer, words)
    assert stayer.is_closed()
    assert "upstream unavailable" in proxy.connect("oncall").call("GATE", *words.split())
