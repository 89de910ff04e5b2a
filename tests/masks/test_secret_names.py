"""A name that `secret_names` lists reaches nobody who neither knew it nor may read it unmasked."""

import re

import pytest

from harness import (READ, UNRESTRICTED, Closed, Error, StartFailed, catalog, pairs, respgate,
                     wait_for)
from harness.cluster import Front
from harness.fleet import approve, member, start_all
from harness.learning import grants_of, learn, observed
from harness.masked import MASK, leaves
from harness.trail import audit, json_lines, reload

COOKIE = "wombatquince"  # it reads as a word, so no shape would leave it out by chance
KEY = f"session:{COOKIE}"
PSEUDONYM = re.compile(r"session:hash:[0-9a-f]{20}")
SECRETS = {"connections": {"main": {"secret_names": ["session:*"]}}}
EVERY_PERMISSION = [*UNRESTRICTED, "scripts", "admin", "approve", "freeze", "audit"]
AUDITOR = {"auditor": {"grants": [{"allow": ["audit"]}]}}
ADDERS = {"string": "SET $ %", "list": "RPUSH $ % %", "set": "SADD $ %", "zset": "ZADD $ 1 %",
          "hash": "HSET $ f %", "stream": "XADD $ 1-1 f %"}
TRIM = ["REASON", f"INC-1: cookie {COOKIE}, in '{KEY}'.", "XTRIM", KEY, "MAXLEN", 1]


def assert_nothing_kept(*proxies, secret=COOKIE):
    for proxy in proxies:
        proxy.stop()
        assert secret not in proxy.log
        files = [path for path in proxy.store.rglob("*") if path.is_file()]
        assert any(b'"event":"start"' in path.read_bytes() for path in files)
        for path in files:
            before, found, _ = path.read_bytes().partition(secret.encode())
            assert not found, before[-300:]


def scan(client, *options):
    """Every page of a walk, with its cursor."""
    pages = [client.call("SCAN", 0, *options)]
    while pages[-1][0] != b"0":
        pages.append(client.call("SCAN", pages[-1][0], *options))
    return pages


def messages_until_end(client):
    found = []
    while b"end" not in (message := client.read()):
        found.append(message)
    return found


def test_it_needs_a_hash_key(gate):
    with pytest.raises(StartFailed, match="'secret_names' needs a key"):
        gate({**SECRETS, "masking": None})


def test_no_command_gives_a_name_to_others_or_to_the_trail(gate, any_redis):
    data = catalog.Dataset(prefix=f"{KEY}:")
    catalog.load_scripts(any_redis)
    any_redis.call("CONFIG", "SET", "notify-keyspace-events", "KEA")
    any_redis.call("CONFIG", "SET", "slowlog-log-slower-than", 0)
    proxy = gate({**SECRETS, "users": {
        "root": {"record": "all", "grants": [{"allow": EVERY_PERMISSION}]},
        "app": {"service": True, "record": "summary", "grants": [
            {"allow": [*UNRESTRICTED, "scripts"], "standing_reason": "its work"}]},
        "nobody": {"grants": [{"allow": READ, "keys": "other"}]},
        "other": {"grants": [{"allow": [*READ, "admin", "audit", "approve"]}]}}})
    listener = proxy.connect("other")
    listener.call("PSUBSCRIBE", "*")
    holder = any_redis.connect()
    holder.call("SUBSCRIBE", data.key("channel"))

    for user, reason in (("root", ["REASON", f"about {KEY}"]), ("app", []), ("nobody", [])):
        data.seed(any_redis)
        commands = []
        for example in catalog.available(any_redis, catalog.DATA + catalog.SCRIPTS):
            words = [*reason, *data.words(example)]
            blocks = example.name.startswith("B") or "BLOCK" in example.text
            commands += [["MULTI"], words, ["EXEC"]] if blocks else [words]  # MULTI never waits
        commands += [[*reason, "GATE", "VIEW", data.key(kind)] for kind in ADDERS]
        commands += [["GATE", "PREVIEW", "DEL", *map(data.key, ADDERS)],
                     [*reason, "GATE", "DELETE", "MATCH", f"{KEY}:*", "LIMIT", 1000]]
        proxy.connect(user).pipeline(*commands)
    refused = proxy.connect("nobody")
    for example in catalog.available(any_redis, catalog.EVERYTHING):
        words = data.words(example)
        if example in catalog.SESSION:
            proxy.connect("root").call(*words)
        elif example not in catalog.DATA:
            refused.call(*words)

    data.seed(any_redis)
    guessing, other, seen = catalog.Dataset(prefix="app:"), proxy.connect("other"), []
    guessing.seed(any_redis)
    for example in catalog.available(any_redis, catalog.DATA + catalog.OPEN + catalog.ADMIN):
        seen.append(other.pipeline(["MULTI"], guessing.words(example), ["EXEC"]))
    for words in ("KEYS *", "SCAN 0 COUNT 1000", "PUBSUB CHANNELS", "GATE STREAMS", "GATE LAST",
                  "GATE KEYS COUNT 1000", "GATE PREVIEW GATE DELETE MATCH * LIMIT 1",
                  "GATE PREVIEW FLUSHALL", "GATE VIEW app:stream",
                  "GATE APPROVALS", "GATE AUDIT KEY session:* COUNT 1000", *["RANDOMKEY"] * 30):
        seen.append(other.call(*words.split()))
    any_redis.call("PUBLISH", "app:last", "end")
    seen += messages_until_end(listener)

    assert COOKIE not in repr(seen)
    assert "app:stream" in repr(seen) and "__keyspace@0__:app:" in repr(seen)
    assert PSEUDONYM.search(repr(seen))
    assert_nothing_kept(proxy)


KEEPER = {"masks": [{"name": "all", "keys": ["*"]}], "users": {"keeper": {"grants": [
    {"allow": [*READ, "write", "destroy"], "keys": "*"}, {"deny": "view", "keys": "denied:*"}]}}}


def keep_house(proxy, server, cookie):
    """Lists, views, previews and deletes, beside secret, denied and masked keys of every type.

    Each guess is right if the cookie is all a's. The order of a reply is the server's chance.
    """
    for kind, adder in ADDERS.items():
        for key in (f"session:{cookie}{kind}", f"denied:{cookie}{kind}", f"shown:{kind}"):
            server.call(*adder.replace("$", key).replace("%", cookie).split())
    guess, client = "a" * len(cookie), proxy.connect("keeper")
    globs = ("*", "session:a*", "denied:a*", "*aaa*", "s*s*", f"session:{guess}hash")
    reads = [text for glob in globs for text in (
        f"GATE KEYS MATCH {glob}", f"GATE KEYS MATCH {glob} TYPE hash",
        f"GATE PREVIEW GATE DELETE MATCH {glob} LIMIT 9")]
    reads += [f"GATE {verb} {key}" for verb in ("VIEW", "EXPLAIN GATE VIEW", "PREVIEW DEL")
              for kind in ADDERS for key in (f"shown:{kind}", f"denied:{guess}{kind}")]
    reads += ["GATE PREVIEW FLUSHDB", f"GATE PREVIEW SREM shown:set {guess}",
              f"GATE PREVIEW LREM shown:list 0 {guess}", f"GATE PREVIEW ZREM shown:zset {guess}"]
    deletions = [f"REASON why GATE DELETE MATCH {glob} {options}" for glob in reversed(globs)
                 for options in ("TYPE hash LIMIT 1", "LIMIT 1", "LIMIT 9")]
    replies = {text: sorted(map(repr, leaves(client.call(*text.split()))))
               for text in reads + deletions}
    assert "b'shown:zset'" in replies["GATE KEYS MATCH *"]
    assert repr(MASK) in replies["GATE VIEW shown:list"]
    assert server.call("KEYS", "shown:*") == [] and server.call("DBSIZE") == 40 + 2 * len(ADDERS)
    return replies


def test_stores_that_differ_only_in_secret_names_answer_alike(gate, start_redis):
    def ask(proxy, words):
        try:
            return proxy.connect("support1").call(*words)
        except Closed:
            return "closed"

    def replies(cookie):
        server = start_redis()
        for number in range(40):
            server.call("XADD", f"session:{cookie}{number}", "1-1", "a", 1)
        server.call("XADD", "sessions", "1-1", "a", 1)
        holder = server.connect()
        holder.call("SUBSCRIBE", f"session:{cookie}", f"__keyspace@0__:session:{cookie}", "news")
        proxy = gate({**SECRETS, "limits": {"max_held_reply": 1024}}, server)
        found = [ask(proxy, words) for glob in ("*", "session:a*", "*aaa*", "s*s", "?ession:a*")
                 for words in (["KEYS", glob], ["SCAN", 0, "MATCH", glob, "COUNT", 1000],
                               ["PUBSUB", "CHANNELS", glob], ["GATE", "STREAMS", "MATCH", glob],
                               ["GATE", "KEYS", "MATCH", glob],
                               ["GATE", "PREVIEW", "GATE", "DELETE", "MATCH", glob, "LIMIT", 1])]
        found.append(ask(proxy, ["GATE", "PREVIEW", "FLUSHDB"]))
        reload(proxy, {**SECRETS, **KEEPER})
        return found, keep_house(proxy, server, cookie)

    for length in (4, 40):  # within the limit, and past it
        assert replies("a" * length) == replies("b" * length)


def test_a_guess_moves_no_page_and_never_reaches_redis(gate, any_redis):
    for number in range(50):
        any_redis.call("MSET", f"session:a{number}", 1, f"order:a{number}", 1)
    # Cursors move while Redis grows its table. Each lookup takes that a step on; SCAN does not.
    any_redis.call("EXISTS", *any_redis.call("KEYS", "*") * 2)
    any_redis.call("CONFIG", "SET", "slowlog-log-slower-than", 0)
    client = gate(SECRETS).connect("support1")
    right, wrong = (scan(client, "MATCH", glob, "COUNT", 7)
                    for glob in ("session:a*", "session:b*"))
    assert right == wrong and len(right) > 1
    assert [entry[3][3] for entry in any_redis.call("SLOWLOG", "GET", 1)] == [b"session:*"]
    assert sorted(client.call("KEYS", "*:a1?")) == [b"order:a1%d" % digit for digit in range(10)]
    assert [name for _, names in scan(client, "MATCH", "*a7") for name in names] == [b"order:a7"]
    assert client.pipeline(["MULTI"], ["KEYS", "*a7"], ["EXEC"])[-1] == [[b"order:a7"]]
    assert client.call("KEYS", "*" + "a" * 5000).code == "NOPERM"
    assert b"total_net_output_bytes:0\r" in client.call("INFO")


def test_whoever_knows_the_whole_name_uses_it(gate, redis):
    redis.call("CONFIG", "SET", "notify-keyspace-events", "K$")
    redis.call("SET", KEY, "ann")
    proxy = gate(SECRETS)
    cache, listener = proxy.connect("support1", protocol=3), proxy.connect("support1")
    assert cache.call("CLIENT", "TRACKING", "ON") == "OK"
    assert cache.call("GET", KEY) == b"ann"
    for channel in (KEY, f"__keyspace@0__:{KEY}"):
        listener.call("SUBSCRIBE", channel)
    redis.call("SET", KEY, "bob")
    redis.call("PUBLISH", KEY, "hello")
    assert list(cache.read()) == [b"invalidate", [KEY.encode()]]
    assert [listener.read()[2], listener.read()[2]] == [b"set", b"hello"]
    assert_nothing_kept(proxy)


@pytest.mark.parametrize("words", [
    "KEYS *", f"KEYS *{COOKIE[:-1]}?", "SCAN 0", "RANDOMKEY", "PUBSUB CHANNELS", "GATE STREAMS"])
def test_a_listing_that_shows_one_is_an_unmasked_read(gate, redis, words):
    redis.call("XADD", KEY, "1-1", "a", 1)
    holder = redis.connect()
    holder.call("SUBSCRIBE", KEY)
    proxy = gate({**SECRETS, "environments": {"test": {"unmask": "with-reason"}}})
    client = proxy.connect("oncall")
    assert COOKIE not in repr(client.call(*words.split()))
    assert proxy.records(unmasked=["secret_names"]) == []
    assert COOKIE in repr(client.call("REASON", "INC-1", *words.split()))
    assert [record["reason"] for record in proxy.records(unmasked=["secret_names"])] == ["INC-1"]
    assert_nothing_kept(proxy, secret=COOKIE[:-1])


def test_an_event_that_shows_one_is_an_unmasked_read(gate, redis):
    redis.call("CONFIG", "SET", "notify-keyspace-events", "KE$")
    proxy = gate(SECRETS)
    client = proxy.connect("oncall")
    client.call("PSUBSCRIBE", "__key*")
    redis.call("SET", KEY, 1)
    assert all(COOKIE in repr(client.read()) for _ in range(2))
    assert len(proxy.records(unmasked=["secret_names"])) == 2
    assert_nothing_kept(proxy)


def test_a_broadcast_covers_them_only_with_the_right(gate, redis):
    proxy = gate(SECRETS)
    track = ["CLIENT", "TRACKING", "ON", "BCAST"]
    reader, operator = (proxy.connect(user, protocol=3) for user in ("support1", "oncall"))
    for prefix in ([], ["PREFIX", "sess"], ["PREFIX", "order:", "PREFIX", KEY[:-1]]):
        assert reader.call(*track, *prefix).code == "NOPERM"
    assert reader.call(*track, "PREFIX", "order:") == reader.call(*track, "PREFIX", "cart:") == "OK"
    assert operator.call(*track) == "OK"
    assert len(proxy.records(unmasked=["secret_names"], possible=True)) == 1

    reload(proxy, {"connections": {"main": {"secret_names": ["session:*", "token:*"]}}})
    redis.call("MSET", KEY, 1, "order:1", 1)
    assert COOKIE in repr(operator.read())
    assert list(reader.read()) == [b"invalidate", [b"order:1"]]
    reload(proxy, {"connections": {"main": {"secret_names": ["session:*", "order:*"]}}})
    with pytest.raises(Closed):
        while True:
            assert isinstance(reader.read(), Error)
    assert_nothing_kept(proxy, secret=COOKIE[:-1])


def test_a_cluster_lists_them_only_with_the_right(gate, cluster):
    front = Front(gate, cluster, {**SECRETS, "users": {
        "root": {"grants": [{"allow": EVERY_PERMISSION}]},
        "ops": {"grants": [{"allow": [*READ, "admin"]}]}}})
    proxy = front.proxy
    root, ops = (front.connect(user, cluster.owner(KEY)) for user in ("root", "ops"))
    assert root.call("SET", KEY, 1) == "OK"
    listing = ["CLUSTER", "GETKEYSINSLOT", root.call("CLUSTER", "KEYSLOT", KEY), 10]
    assert ops.call(*listing).code == "NOPERM" and ops.call("KEYS", "*") == []
    assert root.call(*listing) == [KEY.encode()]
    assert proxy.records(command="CLUSTER GETKEYSINSLOT", unmasked=["secret_names"])
    assert_nothing_kept(proxy)


def test_the_whole_name_finds_its_records(gate, redis, tmp_path):
    proxy = gate({**SECRETS, "users": AUDITOR})
    client, auditor = proxy.connect("oncall"), proxy.connect("auditor")
    for key in (KEY, "session:another"):
        assert client.call("REASON", f"INC-1 ({key})", "SET", key, 1) == "OK"
    pseudonym = proxy.records(event="write")[0]["keys"][0]
    assert PSEUDONYM.fullmatch(pseudonym)
    assert proxy.records(event="write")[0]["reason"] == f"INC-1 ({pseudonym})"
    assert client.call("SET", pseudonym, 1) == "OK"  # it cannot pass for the other key

    def found(*conditions):
        reply = auditor.call("GATE", "AUDIT", "EVENT", "write", *conditions)
        return len(dict(pairs(reply))[b"records"])

    keys = (KEY, pseudonym, "session:*", f"{KEY[:-1]}*")
    assert [found("KEY", key) for key in keys] == [1, 1, 3, 0]
    assert found("REASON", KEY) == found("KEY", KEY.replace("w", "\\w")) == 1

    def listed(*options):
        result = respgate("audit", "list", "--event", "write", "--format", "jsonl", *options)
        return len(json_lines(result.stdout)), "pseudonym" in result.stderr

    assert listed("-c", proxy.path, "--key", KEY) == (1, False)
    assert listed("--path", proxy.store, "--key", pseudonym) == (1, False)
    assert listed("--path", proxy.store, "--key", KEY) == (0, True)
    assert listed("-c", proxy.path, "--key", f"{KEY[:-1]}*") == (0, True)
    assert listed("-c", proxy.path, "--key", f"*{KEY[-6:]}*") == (0, True)
    assert listed("-c", proxy.path, "--key", "session:*") == (3, False)
    assert b"no glob finds" in dict(pairs(auditor.call("GATE", "AUDIT", "KEY", f"*{KEY[-6:]}*")))[
        b"warning"]
    audit("list", "-c", proxy.path, "--rule", "secret_names")

    redis.call("XADD", f"{KEY}:log", "5-1", "a", 1)
    client.pipeline(["XRANGE", f"{KEY}:log", "-", "+"], ["HSET", "index", KEY, 1])
    assert proxy.wait_records(command="HSET")[0]["fields"] == [pseudonym]
    subject = ["-c", proxy.path, "--key", f"{KEY}:log", "--id", "5-1"]
    result = respgate("audit", "list", *subject, "--format", "jsonl")
    assert [record["command"] for record in json_lines(result.stdout)] == ["XRANGE"]
    audit("report", *subject, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "oncall" in page and PSEUDONYM.search(page) and COOKIE not in page
    assert_nothing_kept(proxy, secret=COOKIE[:-1])


@pytest.mark.parametrize("pattern, key", [
    ("user:*@*", f"user:{COOKIE}@example.com"), ("*:token", f"{COOKIE}:token"),
    ({"regex": "s:[a-z]{12}"}, f"s:{COOKIE}"), ("session:*", f"session:a b,{COOKIE}")])
def test_any_pattern_keeps_names_and_their_parts_out_of_the_trail(gate, pattern, key):
    proxy = gate({"connections": {"main": {"secret_names": [pattern]}},
                  "users": {"oncall": {"record": "all"}}})
    client, part = proxy.connect("oncall", protocol=3), key[:key.index(COOKIE) + 9]
    for words in (["XADD", key, "5-1", "a", 1], ["XGROUP", "CREATE", key, key, 0],
                  ["KEYS", f"{part}*"], ["SCAN", 0, "MATCH", f"*{COOKIE[:9]}*"],
                  ["SORT", "list", "BY", f"{part}*"], ["XTRIM", key, "MINID", 9],
                  ["CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", part],
                  ["PSUBSCRIBE", f"__keyspace@0__:{part}*"], ["PSUBSCRIBE", f"__key*{part}*"],
                  ["SUBSCRIBE", f"__tail_after__:0-0:{key}"]):
        reason = [] if words[0] == "CLIENT" else ["REASON", "INC-1"]
        assert not isinstance(client.call(*reason, *words), Error), words
    assert_nothing_kept(proxy, secret=COOKIE[:9])


@pytest.mark.parametrize("prefix", ["", "shop"])
def test_names_that_only_start_as_secret_ones_do_stay_in_reasons_and_requests(gate, prefix):
    key, session = f"{prefix}:1:customer:4", f"{prefix}:1:django.contrib.sessions.cache{COOKIE}"
    proxy = gate({
        "environments": {"test": {"approvals": 1, "protect": "all"}},
        "connections": {"main": {"secret_names": [f"{prefix}:*:django.contrib.sessions.cache*",
                                                  "*@*.*"]}},
        "users": {"lead": {"grants": [{"allow": "approve"}]}}})
    plain = f"ticket:4211 erase {key}, see https://tickets.example/T-1 at 10:30"
    removal, client = ["REASON", f"{plain} key={session}", "DEL", key], proxy.connect("oncall")
    approve(client, proxy.connect("lead"), removal)
    assert client.call(*removal) == 0
    assert_nothing_kept(proxy)
    records = [record for record in proxy.records(command="DEL") if record["event"] != "refusal"]
    assert [record["keys"] for record in records] == [[key]] * 4
    [reason] = {record["reason"] for record in records}
    assert re.fullmatch(re.escape(plain) + rf" (key={prefix}:)?hash:\w{{20}}", reason)


def test_a_pseudonym_in_a_reason_is_not_taken_for_an_account_number(gate):
    proxy = gate(SECRETS)
    iban, card = "ae016e7b7e428b17f1b7", "4242424242424242"
    kept = f"session:hash:{iban}, hash:a{card}bcd"
    reasons = {kept: kept, f"id:{iban}": "id:" + "*" * 20, f"hash:{card}": "hash:" + "*" * 16,
               f"hash:{card}abcde": "hash:" + "*" * 16 + "abcde",
               "hash:EE382200221020145685": "hash:" + "*" * 20,
               f"hash:{iban} {card}": f"hash:{iban} " + "*" * 16,
               f"hash:{'a' * 16}4242 4242 4242 4242": f"hash:{'a' * 16}" + "*" * 19}
    proxy.connect("oncall").pipeline(*(["REASON", reason, "GET", "k"] for reason in reasons))
    records = proxy.wait_records(len(reasons), event="read")
    assert [record["reason"] for record in records] == list(reasons.values())


def test_a_fleet_judges_approvers_by_names_that_its_store_never_holds(gate, redis, start_redis):
    store = start_redis()
    traffic = store.connect()
    traffic.call("MONITOR")
    for key in (KEY, "orders"):
        redis.call("XADD", key, "1-1", "a", 1)
        redis.call("XADD", key, "2-1", "a", 1)
        redis.call("XGROUP", "CREATE", key, "workers", 0)

    def policy(name):
        base = member(name, store.url)
        base["users"]["narrow"] = {"grants": [{"allow": ["approve"], "keys": "session:w*"}]}
        base["users"]["barred"] = {"grants": [{"allow": ["approve"]},
                                              {"deny": ["approve"], "keys": "session:w*"}]}
        return {**base, **SECRETS}

    first, second = start_all([gate(policy(name), start=False) for name in ("p0", "p1")])
    requester, narrow, barred = first.connect("oncall"), *map(second.connect, ("narrow", "barred"))
    ticket = re.search(r"ap_\w+", requester.call(*TRIM).text)[0]
    request = dict(pairs(wait_for(lambda: narrow.call("GATE", "APPROVALS"))[0]))
    assert PSEUDONYM.fullmatch(request[b"keys"][0].decode()) and COOKIE not in repr(request)
    assert barred.call("GATE", "APPROVE", ticket).code == "NOPERM"
    assert narrow.call("GATE", "APPROVE", ticket) == "OK"
    assert second.connect("oncall").call("REASON", request[b"reason"], *TRIM[2:]) == 1

    lead = first.connect("lead")
    removal = ["REASON", "INC-2", "DEL", "orders", KEY]
    ticket = re.search(r"ap_\w+", requester.call(*removal).text)[0]
    assert COOKIE not in repr(lead.call("GATE", "APPROVALS"))
    assert lead.call("GATE", "REJECT", ticket, f"not {KEY}") == "OK"
    assert requester.call("GATE", "CANCEL", approve(requester, lead, removal)) == "OK"
    assert isinstance(requester.call("GATE", "TOKEN", f"cookie {COOKIE}", "SET", KEY), bytes)
    assert lead.call("GATE", "FREEZE", f"{KEY} is stolen") == "OK"
    store.call("ECHO", "the-last-line")
    lines = []
    while "the-last-line" not in (line := str(traffic.read())):
        lines.append(line)
    assert PSEUDONYM.search("".join(lines)) and COOKIE not in "".join(lines)
    assert_nothing_kept(first, second)


def test_learning_keeps_them_out_and_keeps_a_service_its_listing(gate):
    proxy = gate(observed(SECRETS))
    client = proxy.connect("app")
    client.pipeline(["SET", KEY, 1], ["KEYS", f"{KEY}*"], ["PUBLISH", KEY, 1])
    assert_nothing_kept(proxy)
    grants = grants_of(learn(proxy))
    assert any(grant.get("keys") == ["session:*"] and "messages.read.unmasked" in grant["allow"]
               for grant in grants), grants


def test_the_tools_know_the_setting(gate):
    proxy = gate()
    reload(proxy, SECRETS)
    reload(proxy, {})
    _, added, removed = proxy.wait_records(3, event="policy")
    assert 'secret_names: ["session:*"]' in added["policy"]
    assert (added["effect"]["widened"], removed["effect"]["widened"]) == ([], ["connections.main"])

    proxy.rewrite({**SECRETS, "users": {"one": {"grants": [{"allow": READ, "keys": KEY}]}}})
    assert "spells out one of the 'secret_names'" in respgate("check", "-c", proxy.path).stderr
    for user, label in (("support1", "masked"), ("oncall", "unmasked")):
        for words, tells in ("KEYS *", True), ("GATE KEYS", True), ("GATE KEYS MATCH zz*", False):
            explained = respgate("explain", "-c", proxy.path, "--user", user, "--",
                                 *words.split()).stdout
            assert bool(re.search(f"(?m)^{label}: +secret_names", explained)) == tells, explained
    table = respgate("access", "-c", proxy.path).stdout
    assert len(re.findall("UNMASKED +secret_names", table)) == 1
