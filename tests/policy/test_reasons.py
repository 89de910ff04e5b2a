"""The three modes, and the reasons that writes and destructive commands need."""

import pytest

from harness import UNRESTRICTED, Error
from harness.outcomes import assert_refused, assert_replies

DESTRUCTIVE = [
    "XTRIM s MAXLEN 1", "XTRIM s MINID 3", "XDEL s 1-1", "XSETID s 9-9", "XGROUP DESTROY s g",
    "XGROUP SETID s g 0", "XGROUP DELCONSUMER s g c", "XADD s MAXLEN 1 * f v",
    "XADD s MINID 3 * f v", "XCLAIM s g c 0 1-1 LASTID 9-9", "DEL k s", "UNLINK s", "EXPIRE s 99",
    "SET s v", "MSET k v s v", "RENAME s t", "RENAME k s", "MOVE s 1", "COPY k s REPLACE",
    "SUNIONSTORE s none", "FLUSHDB", "FLUSHALL", "SWAPDB 0 1",
]
WRITES = ["SET k w", "DEL k", "XADD s * f v", "XREADGROUP GROUP g c STREAMS s >", "XACK s g 1-1",
          "PUBLISH c v", "GETEX k EX 99", "CONFIG RESETSTAT"]
ROOT = {"grants": [{"allow": [*UNRESTRICTED, "admin"]}]}


def fill(redis):
    redis.call("FLUSHALL")
    redis.call("SET", "k", "v")
    for number in (1, 2, 3):
        redis.call("XADD", "s", f"{number}-1", "f", "v")
    redis.call("XGROUP", "CREATE", "s", "g", 0)
    redis.call("XREADGROUP", "GROUP", "g", "c", "COUNT", 1, "STREAMS", "s", ">")


def with_reason(commands, reason="INC-1"):
    return [("REASON", reason, *command.split()) for command in commands]


def test_a_destructive_command_needs_destroy_and_a_reason(gate, any_redis):
    redis = any_redis
    fill(redis)
    proxy = gate({"users": {"root": ROOT, "writer": {"grants": [
        {"allow": [*UNRESTRICTED[:-1], "admin"]}]}}})
    root = proxy.connect("root")
    assert_refused(redis, root, DESTRUCTIVE, "NEEDREASON", saying='Retry as: REASON "why"')
    assert_refused(redis, proxy.connect("writer"), with_reason(DESTRUCTIVE), saying="destroy")
    assert_refused(redis, root, with_reason(
        ["XTRIM s MAXLEN 0", "XTRIM s MAXLEN ~ 0", "XADD s MAXLEN = 0 * f v"]), saying="MAXLEN 0")

    for number, command in enumerate(DESTRUCTIVE):
        fill(redis)
        before = redis.snapshot()
        assert not isinstance(root.call("REASON", f"case {number}", *command.split()), Error)
        assert redis.snapshot() != before, command
    proxy.stop()
    reasoned = [record for record in proxy.records(user="root")
                if record.get("reason", "").startswith("case")]
    assert [record["reason"] for record in reasoned] == [
        f"case {number}" for number in range(len(DESTRUCTIVE)) for _ in range(2)]
    for intent, outcome in zip(reasoned[::2], reasoned[1::2]):
        assert (intent["event"], intent["reason_source"]) == ("intent", "given")
        assert (outcome["intent"], outcome["outcome"]) == (intent["seq"], "ok")


def test_the_intent_is_on_disk_before_redis_has_the_command(gate, redis):
    proxy = gate()
    client = proxy.connect("oncall")
    client.send("REASON", "drain the queue", "BLPOP", "jobs", 0)
    redis.wait_blocked(1)
    proxy.kill()
    [intent] = proxy.records(command="BLPOP")
    assert (intent["event"], intent["user"], intent["keys"], intent["reason"]) == (
        "intent", "oncall", ["jobs"], "drain the queue")


def test_each_mode_asks_for_what_it_says(gate, redis):
    proxy = gate({
        "environments": {"guarded": {"mode": "guarded"}, "archive": {"mode": "read-only"}},
        "connections": {"guarded": {"environment": "guarded"},
                        "archive": {"environment": "archive"}, "replica": {"read_only": True}},
        "users": {"root": ROOT}})
    fill(redis)
    for connection in ("archive", "replica"):
        client = proxy.connect("root", connection=connection)
        assert_refused(redis, client, [*WRITES, *with_reason(WRITES + DESTRUCTIVE)],
                       saying="read-only")
        assert_replies(client, {"GET k": b"v", "GETEX k": b"v", "XLEN s": 3})

    guarded = proxy.connect("root", connection="guarded")
    assert guarded.call("GET", "k") == b"v"
    assert_refused(redis, guarded, WRITES, "NEEDREASON", saying="is guarded")
    for client, commands in [(guarded, with_reason(WRITES)),
                             (proxy.connect("root"), map(str.split, WRITES))]:
        fill(redis)
        assert not any(isinstance(reply, Error) for reply in client.pipeline(*commands))
        assert (redis.call("EXISTS", "k"), redis.call("XLEN", "s")) == (0, 4)


def test_a_reason_is_checked_before_it_counts(gate, redis):
    fill(redis)
    proxy = gate({"environments": {"test": {"reason_pattern": r"INC-\d+"}}})
    client = proxy.connect("oncall")
    trim = ["XTRIM s MAXLEN 1"]
    for reason in ("", " \t", b"INC-1 \xff", "INC-1".ljust(1025, "x")):
        assert isinstance(client.call(*with_reason(trim, reason)[0]), Error)
    assert_refused(redis, client, with_reason(trim, "tidying"), "NEEDREASON", saying="INC-")
    assert redis.calls("XTRIM") == 0

    reason = 'see INC-7: "café"\r\n'
    assert client.call(*with_reason(trim, reason)[0]) == 2
    assert proxy.wait_records(event="write")[0]["reason"] == reason
    assert_refused(redis, client, ["XDEL s 3-1"], "NEEDREASON")


def test_a_standing_reason_covers_only_its_own_grant(gate, redis):
    fill(redis)
    redis.call("XADD", "t", "1-1", "f", "v")
    proxy = gate({"environments": {"test": {"mode": "guarded"}},
                  "roles": {"jobs": {"grants": [
                      {"allow": UNRESTRICTED},
                      {"allow": UNRESTRICTED, "keys": "s", "standing_reason": "job queue"}]}},
                  "users": {"worker": {"roles": "jobs", "service": True},
                            "oncall": {"roles": "jobs"}}})
    assert_refused(redis, proxy.connect("oncall"), ["XTRIM s MAXLEN 1"], "NEEDREASON")
    worker = proxy.connect("worker")
    assert_refused(redis, worker, ["XDEL t 1-1", "DEL s t", "SET k w"], "NEEDREASON")
    assert_replies(worker, {"XADD s 4-1 f v": b"4-1", "XTRIM s MAXLEN 0": 4})
    assert [(record["reason"], record["reason_source"])
            for record in proxy.wait_records(2, event="write")] == [("job queue", "standing")] * 2


def test_no_stream_gets_to_a_key_outside_streams(gate, redis):
    fill(redis)
    client = gate({"connections": {"main": {"streams": "s*"}}}).connect("oncall")
    assert_refused(redis, client, ["XADD t * f v", "XGROUP CREATE t g $ MKSTREAM", "COPY s t",
                                   "REASON move RENAME s t"], saying="`streams`")
    asked = redis.calls("TYPE")
    assert_replies(client, {"RENAME k t": "OK", "DEL t": 1})
    assert redis.calls("TYPE") == asked


@pytest.mark.parametrize("command", ["RESTORE", "RESTORE-ASKING"])
def test_restoring_a_stream_with_a_ttl_is_destructive(gate, any_redis, command):
    any_redis.call("XADD", "s", "1-1", "a", "b")
    any_redis.call("SET", "text", "a")
    stream, text = any_redis.call("DUMP", "s"), any_redis.call("DUMP", "text")
    proxy = gate({"users": {"app": {"grants": [{"allow": "write"}]}}})
    app, oncall = proxy.connect("app"), proxy.connect("oncall")
    expiring = [(command, "orders", 800, stream), (command, "orders", 4 << 40, stream, "ABSTTL")]
    assert_refused(any_redis, app, expiring, saying="'destroy'")
    assert_refused(any_redis, oncall, expiring, "NEEDREASON")
    assert app.pipeline((command, "a", 0, stream), (command, "b", 800, text)) == ["OK", "OK"]
    assert oncall.call("REASON", "why", *expiring[0]) == "OK"
