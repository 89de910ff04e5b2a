"""A console call that compares before it writes, and one that outlasts a minute."""

import hashlib

from harness import READ, Error, Push
from harness.cluster import Front
from harness.console import Visitor, pass_time, with_console
from harness.sharing import sharing

CHANGED = Error("CHANGED 1")
POLICY = {
    "masks": [{"name": "pin", "keys": ["user:*"], "fields": ["pin"]}],
    "users": {"clerk": {"grants": [{"allow": [*READ, "write"], "keys": ["user:*", "note"]},
                                   {"allow": ["view", "write"], "keys": ["inbox"]}]}},
}


def expect(value):
    value = value.encode() if isinstance(value, str) else value
    return "EXPECT", hashlib.sha256(b"$%d\r\n%b\r\n" % (len(value), value)).hexdigest()


def write_if(read, value, *write):
    return ("WATCH", read[1]), read, expect(value), ("MULTI",), write, ("EXEC",)


def test_a_write_depends_on_what_its_user_would_read(gate, redis):
    large = bytes(range(256)) * 12_000
    redis.call("MSET", "note", large, "inbox", "letter")
    redis.call("HSET", "user:1", "pin", "1234", "plan", "free")
    clerk = Visitor(gate(with_console(POLICY)), "clerk")
    before = redis.snapshot()

    for guess in "1234", "1235":
        assert clerk.run(*write_if(("HGET", "user:1", "pin"), guess, "SET", "note", "x")) == [
            CHANGED]
        (refusal,) = clerk.run(*write_if(("GET", "inbox"), guess, "SET", "inbox", "x"))
        assert refusal.code == "NOPERM"
    assert clerk.run(*write_if(("GET", "note"), large[:-1] + b"x", "SET", "note", "x")) == [
        CHANGED]
    masked = clerk.run(*write_if(("HGET", "user:1", "pin"), "••••", "HSET", "user:1", "pin", "0"))
    assert [reply.code for reply in masked[1:]] == ["NOPERM", "EXECABORT"]
    whole = write_if(("GET", "note"), large, "SET", "note", "x")
    for malformed in [whole[:1], whole[:-1], whole[1:], whole[:2] + whole[3:], whole + whole,
                      whole[:3] + whole[2:], (("PING",), *whole), (*whole, ("PING",)),
                      (whole[0], ("SET", "note", "y"), *whole[2:])]:
        assert clerk.post(*malformed).status == 400, malformed
    assert redis.snapshot() == before

    assert clerk.run(*whole) == ["OK", "QUEUED", ["OK"]]
    assert redis.call("GET", "note") == b"x"


def test_a_write_between_the_comparison_and_the_transaction_wins(gate, redis):
    redis.call("HSET", "user:1", "plan", "free")
    clerk = Visitor(gate(with_console(sharing(redis.url, **POLICY))), "clerk")
    with redis.connect() as other:
        redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
        other.send("HSET", "user:1", "plan", "gold")
        redis.wait_blocked(1)  # the other write
        with clerk.open(*write_if(("HGET", "user:1", "plan"), "free",
                                  "HSET", "user:1", "plan", "pro")) as replies:
            redis.wait_blocked(2)  # the transaction
            redis.call("CLIENT", "UNPAUSE")
            assert replies.rest() == ["OK", "QUEUED", None]
    assert redis.call("HGET", "user:1", "plan") == b"gold"
    # A watch that a failed comparison leaves behind spoils no later call on a shared link.
    read = ("HGET", "user:1", "plan")
    assert clerk.run(*write_if(read, "free", "HSET", "user:1", "plan", "pro")) == [CHANGED]
    redis.call("HSET", "user:1", "visits", 1)
    assert clerk.run(*write_if(read, "gold", "HSET", "user:1", "plan", "pro"))[-1] == [0]


def test_a_comparison_follows_a_clusters_redirects(gate, cluster):
    visitor = Visitor(Front(gate, cluster, with_console()).proxy, "oncall")
    for key in [cluster.key_on(node) for node in cluster.masters]:
        cluster.call("SET", key, "a")
        assert visitor.run(*write_if(("GET", key), "b", "SET", key, "c")) == [CHANGED]
        assert visitor.run(*write_if(("GET", key), "a", "SET", key, "b"))[-1] == ["OK"]
    with cluster.migrating(key):
        moved = f"{{{key}}}:new"  # a key that the old node lacks gets ASK
        assert visitor.call("RPUSH", moved, "a") == 1
        assert visitor.run(*write_if(("LINDEX", moved, 0), "a", "RPUSH", moved, "b"))[-1] == [2]


def test_a_deletion_tells_its_progress_and_outlasts_a_minute(gate, redis, clock_skip):
    redis.call("MSET", *(word for number in range(30) for word in (f"old:{number}", 1)))
    proxy = gate(with_console(), env=clock_skip)
    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    with Visitor(proxy, "oncall").open(
            ("REASON", "stale", "GATE", "DELETE", "MATCH", "old:*", "LIMIT", 30)) as replies:
        redis.wait_blocked(1)  # the first batch
        pass_time(proxy, 61)
        assert replies.read() == [b"progress", 0]
        redis.call("CLIENT", "UNPAUSE")
        (counts,) = [reply for reply in replies.rest() if not isinstance(reply, Push)]
    assert dict(counts)[b"removed"] == 30 and redis.call("DBSIZE") == 0
