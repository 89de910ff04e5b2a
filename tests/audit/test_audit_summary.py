"""What `record: summary` folds, and which answers wait for the disk."""

import contextlib
import itertools
import string
import time

import pytest

from harness import UNRESTRICTED, Error, respgate, wait_for
from harness.issuer import Issuer
from harness.preload import skip_time
from harness.resp import are_silent
from harness.trail import CARD, MASKS, audit, json_lines, reload, verify

GRANTS = [{"allow": [*UNRESTRICTED, "scripts"], "standing_reason": "order pipeline"}]
POLICY = {**MASKS, "workers": 2, "users": {
    "app": {"service": True, "grants": GRANTS},
    "exact": {"service": True, "record": "governed", "grants": GRANTS},
    "lead": {"grants": [{"allow": [*UNRESTRICTED, "audit", "freeze"]}]}}}
WORDS = ["".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=2)]


def commands_of(proxy, user="app", **fields):
    return [record for record in proxy.records(user=user, **fields)
            if record["event"] in ("read", "write")]


def outline(records):
    return [(record["command"], *record.get("keys", ()), record.get("times")) for record in records]


@pytest.fixture
def shaky(gate, shim, tmp_path):
    """A proxy whose clock can skip, and a context in which its commits do not reach the disk."""
    proxy = gate(POLICY, env=shim)

    @contextlib.contextmanager
    def stalled():
        (tmp_path / "hold-sync").touch()
        try:
            yield
        finally:
            (tmp_path / "hold-sync").unlink()

    return proxy, stalled


def test_a_services_repeats_fold_by_shape_whatever_their_ids_and_clients(gate, redis):
    for n in range(20):
        redis.call("XGROUP", "CREATE", f"jobs:{n}", "g", "$", "MKSTREAM")
    proxy = gate(POLICY)
    clients = [proxy.connect("app") for _ in range(4)]
    for n in range(20):
        client, key = clients[n % 4], f"jobs:{n}"
        entry = client.call("XADD", key, "*", "a", n)
        client.call("XREADGROUP", "GROUP", "g", f"c{n}", "COUNT", n + 1, "STREAMS", key, ">")
        client.pipeline(["MULTI"], ["XACK", key, "g", entry], ["XTRIM", key, "MINID", entry],
                        ["EXEC"])
        client.call("MGET", *(f"orders:{i}" for i in range(1 + 200 * n)))
    proxy.stop()

    records = commands_of(proxy)
    streams = "XADD", "XREADGROUP", "XACK", "XTRIM"
    assert outline(records) == [
        *((name, "jobs:0", None) for name in streams), ("MGET", "orders:0", None),
        *((name, "jobs:*", 19) for name in streams), ("MGET", "orders:*", 19)]
    first, rest = records[3], records[8]
    assert first["args"][0] == "MINID" and "address" in first
    assert rest["destructive"] and rest["reason"] == "order pipeline" and "args" not in rest
    verify(proxy)


@pytest.mark.parametrize("settings, times", [({}, [None, 2]), ({"record": "governed"}, [None] * 3)])
def test_a_service_that_signs_on_has_the_same_default_and_choice(gate, settings, times):
    with Issuer() as issuer:
        proxy = gate({"sso": {"pods": issuer.settings(
            service=True, groups={"*": ["operator"]}, **settings)}})
        proxy.connect().pipeline(("AUTH", issuer.token()), *[("XADD", "jobs", "*", "a", 1)] * 3)
        proxy.stop()
    assert [record.get("times") for record in proxy.records(event="write")] == times


def test_what_differs_in_more_than_its_ids_is_another_kind(gate, redis):
    redis.call("SET", "jobs:9", "no stream")
    proxy = gate(POLICY)
    app = proxy.connect("app")
    app.pipeline(*[("XADD", key, "*", "a", 1) for key in ("jobs:1", "mail:1", "jobs:9")],
                 ("EVAL", "return 1", 0), ("EVAL", "return 2", 0),
                 ("SELECT", 1), ("XADD", "jobs:1", "*", "a", 1))
    proxy.stop()
    assert [record.get("times") for record in commands_of(proxy)] == [None] * 6


def test_names_with_no_common_shape_are_bounded_and_can_be_found(gate):
    proxy = gate(POLICY)
    keys = [f"user:{word}" for word in WORDS] + [f"{word}:cart" for word in WORDS]
    proxy.connect("app").pipeline(*[("XADD", key, "*", "a", 1) for key in keys],
                                  *[("XREAD", "STREAMS", *keys[:99], *[0] * 99)] * 2)
    proxy.stop()
    records = commands_of(proxy, command="XADD")
    assert len(records) < 90 and sum(record.get("times", 1) for record in records) == len(keys)
    assert [record["keys"] for record in records if "times" in record] == [["user:*"], ["*"]]
    assert commands_of(proxy, command="XREAD")[-1]["keys"] == ["user:*"]
    for key in "user:zz", "zz:cart":
        assert "times=" in audit("list", "--path", proxy.store, "--key", key)


def test_removals_and_stated_reasons_are_never_folded(gate, redis):
    past = int(time.time()) - 5
    removals = [("DEL", "jobs:1"), ("UNLINK", "none", "jobs:1"), ("SET", "jobs:1", "x"),
                ("EXPIRE", "jobs:1", 0), ("EXPIRE", "jobs:1", -1, "LT"), ("PEXPIRE", "jobs:1", 1),
                ("EXPIREAT", "jobs:1", past), ("RENAME", "jobs:1", "old"),
                ("XGROUP", "DESTROY", "jobs:1", "g"), ("REASON", "why", "XDEL", "jobs:1", "1-1")]
    later = [("EXPIRE", "jobs:1", 60, "NX"), ("PEXPIREAT", "jobs:1", (past + 900) * 1000)]
    proxy = gate(POLICY)
    app = proxy.connect("app")
    for command in (removals + later) * 3:
        redis.call("FLUSHALL")
        redis.call("XGROUP", "CREATE", "jobs:1", "g", "$", "MKSTREAM")
        assert not isinstance(app.call(*command), Error)
    proxy.stop()
    records = commands_of(proxy)
    assert len(records) == 3 * len(removals) + 2 * len(later)
    assert outline(record for record in records if "times" in record) == [
        ("EXPIRE", "jobs:*", 2), ("PEXPIREAT", "jobs:*", 2)]


def test_a_fold_closes_after_a_minute_at_a_reload_and_at_a_freeze(shaky):
    proxy, _ = shaky

    def add():
        proxy.connect("app").pipeline(*[("XADD", f"jobs:{n}", "*", "a", 1) for n in range(3)])

    add()
    skip_time(proxy.environment, 30)
    add()
    skip_time(proxy.environment, 31)
    add()
    reload(proxy, POLICY)
    add()
    assert proxy.connect("lead").call("GATE", "FREEZE", "an incident") == "OK"
    assert [record.get("times", record["event"]) for record in proxy.records()
            if record["event"] in ("write", "policy", "freeze")] == [
        "policy", "write", 5, "write", 2, "policy", "write", 2, "freeze"]


def test_searches_find_the_shapes_that_may_cover_a_key(gate, redis, tmp_path):
    redis.call("MSET", *(word for n in range(5) for word in (f"orders:{n}:card", CARD)))
    proxy = gate(POLICY)
    proxy.connect("app").pipeline(*[("GET", f"orders:{n}:card") for n in range(5)])
    proxy.restart()
    lead = proxy.connect("lead", 3)
    for key, found in [("orders:3:card", True), ("orders:3*", True), ("*3:c?rd", True),
                       ("orders:3:cart", False), ("*:cart", False), ("users:*", False)]:
        listed = json_lines(audit("list", "--path", proxy.store, "--key", key, "--format", "jsonl"))
        assert outline(listed) == [("GET", "orders:*:card", 4)] * found, key
        assert (b"orders:*:card" in repr(lead.call("GATE", "AUDIT", "KEY", key)).encode()) == found
    audit("report", "-c", proxy.path, "-o", tmp_path / "page.html")
    assert "orders:*:card" in (tmp_path / "page.html").read_text()


def test_messages_fold_unless_their_subscription_had_a_reason(gate, redis):
    proxy = gate({**POLICY, "masks": [{"name": "card", "channels": ["paid:*"]}]})
    plain, reasoned = proxy.connect("app"), proxy.connect("app")
    plain.call("PSUBSCRIBE", "paid:*")
    reasoned.call("REASON", "a check", "PSUBSCRIBE", "paid:*")
    for n in range(3):
        redis.call("PUBLISH", f"paid:{n}", CARD)
        assert plain.read()[-1] == reasoned.read()[-1] == CARD
    proxy.stop()
    messages = proxy.records(note="a message")
    assert [(*record["channels"], record.get("times")) for record in messages
            if "reason" not in record] == [("paid:0", None), ("paid:*", 2)]
    assert [record["channels"] for record in messages if "reason" in record] == [
        ["paid:0"], ["paid:1"], ["paid:2"]]


def test_a_service_that_connects_for_each_request_has_its_logins_folded(gate):
    proxy = gate({**POLICY, "workers": 1})
    for _ in range(40):
        proxy.connect("app")
    proxy.stop()
    logins = proxy.records(event="login")
    assert sum(record.get("times", 1) for record in logins) == 40
    seconds = len({record["time"][:19] for record in logins})
    assert len(logins) <= 6 * (seconds + 1)


def test_answers_wait_for_their_record_or_for_the_first_of_their_kind(shaky, redis):
    proxy, stalled = shaky
    for n in range(9):
        redis.call("XGROUP", "CREATE", f"jobs:{n}", "g", "$", "MKSTREAM")
        redis.call("SET", f"orders:{n}", CARD)
    redis.call("RPUSH", "large", bytes(3_000_000))
    waiting = [("app", "GET", "orders:1"), ("app", "GET", "orders:2"),
               ("app", "XTRIM", "jobs:1", "MAXLEN", 5), ("app", "XTRIM", "jobs:2", "MAXLEN", 5),
               ("exact", "XTRIM", "jobs:1", "MAXLEN", 5), ("exact", "XTRIM", "jobs:2", "MAXLEN", 5),
               ("app", "DEL", "jobs:3"), ("exact", "DEL", "jobs:4"),
               ("app", "XGROUP", "DESTROY", "jobs:5", "g"),
               ("oncall", "SET", "note", 1), ("oncall", "LPOP", "large")]
    passing = [("app", "XADD", "jobs:6", "*", "a", 1), ("exact", "XADD", "jobs:6", "*", "a", 1),
               ("app", "XDEL", "jobs:7", "1-1"), ("exact", "XDEL", "jobs:7", "1-1"),
               ("app", "MGET", "orders:7"), ("support1", "GET", "orders:1")]
    clients = {case: proxy.connect(case[0]) for case in waiting + passing}
    for case in passing:  # from here on, each is a repeat
        clients[case].call(*case[1:])

    with stalled():
        for case in waiting:
            clients[case].send(*case[1:])
        wait_for(lambda: redis.call("EXISTS", "large", "jobs:3", "jobs:4") == 0, "the writes")
        for case in passing * 3:
            assert not isinstance(clients[case].call(*case[1:]), Error)
        assert are_silent([clients[case] for case in waiting], 0.2)
    for case in waiting:
        assert not isinstance(clients[case].read(), Error)


@pytest.mark.parametrize("user, commands", [
    ("app", [("DEL", "jobs")]),
    ("exact", [("XTRIM", "jobs", "MAXLEN", 5)]),
    ("app", [("MULTI",), ("XGROUP", "DESTROY", "jobs", "g"), ("XLEN", "jobs"), ("EXEC",)]),
    ("oncall", [("HSET", "user:1", "plan", "free")]),
])
def test_a_crash_right_after_the_answer_keeps_the_record(gate, redis, user, commands):
    redis.call("XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM")
    proxy = gate(POLICY)
    proxy.connect(user).pipeline(*commands)
    proxy.kill()
    assert [record["outcome"] for record in proxy.records(user=user, event="write")] == ["ok"]
    verify(proxy)


@pytest.mark.parametrize("user, command, record", [
    ("app", "XADD jobs * a 1", "the outcome; repeats within a minute are counted"),
    ("app", "XGROUP DESTROY jobs g", "the outcome, on disk before the reply leaves"),
    ("exact", "XTRIM jobs MAXLEN 5",
     "the outcome; the first of its kind in a minute is on disk before the reply leaves"),
    ("oncall", "LPUSH list 1", "the outcome, on disk before the reply leaves"),
])
def test_explain_says_what_folds_and_what_waits(gate, user, command, record):
    proxy = gate(POLICY, start=False)
    result = respgate("explain", "-c", proxy.path, "--user", user, "--", *command.split())
    assert f"record:   {record}\n" in result.stdout


def test_a_kinds_long_lists_are_recorded_once_a_day(shaky):
    proxy, _ = shaky
    keys = [f"orders:{n}" for n in range(300)]
    for seconds in 61, 61, 86400, 0:
        for user in "app", "exact":
            proxy.connect(user).call("MGET", *keys)
        skip_time(proxy.environment, seconds)
    proxy.stop()
    full, shaped = ("MGET", *keys, None), ("MGET", "orders:*", 1)
    assert outline(commands_of(proxy)) == [full, shaped, shaped, full]
    assert outline(commands_of(proxy, "exact")) == [full] * 4
    verify(proxy)


def test_a_persons_login_refusal_and_token_wait_for_the_disk(shaky):
    proxy, stalled = shaky
    cases = [(proxy.connect("app"), ("AUTH", "oncall", "secret-of-oncall")),
             (proxy.connect("support1"), ("SET", "note", 1)),
             (proxy.connect("oncall"), ("GATE", "TOKEN", "a clean-up", "DEL", "note"))]
    with stalled():
        for client, command in cases:
            client.send(*command)
        assert isinstance(proxy.connect("app").call("FLUSHALL", "NOW"), Error)
        assert isinstance(proxy.connect().call("AUTH", "oncall", "wrong"), Error)
        assert are_silent([client for client, _ in cases], 0.2)
    assert [isinstance(client.read(), Error) for client, _ in cases] == [False, True, False]
    proxy.kill()
    assert proxy.records(event="refusal", user="support1") and proxy.records(event="token")
