"""Work that is long, large or repeated gives the right answer, and stays one client's trouble."""

import re

import pytest

from harness import UNRESTRICTED, password_of, wait_for
from harness.metrics import fetch, monitored
from harness.outcomes import assert_refused
from harness.preload import skip_time
from harness.streams import fill, next_message, open_tail
from harness.trail import CARD, MASKS

MASKED = "••••".encode()
MANY_KEYS = [f"key:{number}" for number in range(20_000)]


def test_a_long_transaction_gets_the_replies_of_a_twin(gate, redis, start_redis):
    twin = start_redis()
    for server in redis, twin:
        server.connect().pipeline(["SELECT", 1], ["SET", "orders:1", CARD],
                                  *(["XADD", "jobs", f"1-{n}", "a", n] for n in range(1, 6)))
    proxy = gate({**MASKS, "users": {"writer": {"grants": [
        {"allow": ["view", "messages.read", "write", "destroy"]}]}}})
    start = [command for n in range(1200) for command in (["SET", f"k{n}", n], ["INCR", f"k{n}"])]
    trim = ["XTRIM", "jobs", "MAXLEN", 2]

    def run(client, last_write):
        *queued, results = client.pipeline(
            ["MULTI"], *start, ["SELECT", 1], ["INCR", "k1"], last_write, ["XLEN", "jobs"],
            ["GET", "orders:1"], ["EXEC"])
        return queued, results, client.call("GET", "k1")

    queued, results, afterwards = run(twin.connect(), trim)
    assert results[-3:] == [3, 2, CARD]
    assert run(proxy.connect("writer"), ["REASON", "tidy", *trim]) == (
        queued, [*results[:-1], MASKED], afterwards)
    assert redis.snapshot() == twin.snapshot()
    proxy.stop()
    assert [(record["event"], record["db"]) for record in proxy.records(reason="tidy")] == [
        ("intent", 1), ("write", 1)]


def test_a_large_del_asks_each_type_once(gate, redis):
    redis.call("MSET", *(word for key in MANY_KEYS for word in (key, 1)))
    client = gate().connect("oncall")
    assert client.call("DEL", *MANY_KEYS) == len(MANY_KEYS)
    assert redis.calls("TYPE") == 2 * len(MANY_KEYS)  # and a person's guard script once more


def test_a_large_del_is_refused_for_its_last_key(gate, redis):
    fill(redis, "s")
    redis.call("SET", MANY_KEYS[0], 1)
    assert_refused(redis, gate().connect("oncall"), [["DEL", *MANY_KEYS, "s"]], "NEEDREASON")


def test_what_needs_no_record_goes_on_while_the_disk_hangs(gate, redis, shim, tmp_path):
    redis.call("MSET", "orders:1", CARD, "plain", "text")
    proxy = gate({**MASKS, **monitored(), "users": {
        "worker": {"service": True, "roles": ["reader"]}}}, env=shim)
    reader, worker = proxy.connect("oncall"), proxy.connect("worker")
    proxy.wait_records(2, event="login")
    assert fetch(proxy, "/readyz")[0] == 200

    (tmp_path / "hold-sync").touch()
    try:
        reader.send("GET", "orders:1")
        wait_for((tmp_path / "met").exists, "the disk to hang")
        assert worker.call("GET", "plain") == b"text"
        skip_time(shim, 5)
        wait_for(lambda: fetch(proxy, "/readyz")[0] == 503, "readiness to end")
        assert worker.pipeline(["GET", "plain"], ["PING"]) == [b"text", "PONG"]
        assert reader.is_silent(0.05)
    finally:
        (tmp_path / "hold-sync").unlink()
    assert reader.read() == CARD


def test_repeats_of_a_correct_auth_fold(gate):
    proxy = gate()
    replies = proxy.connect().pipeline(*[["AUTH", "oncall", password_of("oncall")]] * 500)
    assert replies == ["OK"] * 500
    proxy.stop()
    assert [record.get("times") for record in proxy.records(event="login")] == [None] * 5 + [495]


def test_a_user_with_no_grant_gets_no_token(gate, redis):
    proxy = gate({"users": {"nobody": {"roles": []}}})
    reply = proxy.connect("nobody").call("GATE", "TOKEN", "why", "XTRIM", "s")
    assert "no grant" in reply
    proxy.stop()
    assert proxy.records(event="token") == []


def test_a_null_exec_gives_its_token_and_approval_back(gate, redis):
    fill(redis, "s")
    proxy = gate({"environments": {"test": {"approvals": 1}},
                  "users": {"lead": {"grants": [{"allow": "approve"}]}}})
    client, trim = proxy.connect("oncall"), ["XTRIM", "s", "MAXLEN", 5]
    client.call("GATE", "TOKEN", "why", *trim)
    ticket = re.search(r"ap_[a-z]{16}", client.call(*trim).text)[0]
    assert proxy.connect("lead").call("GATE", "APPROVE", ticket) == "OK"

    assert client.call("WATCH", "guard") == "OK"
    redis.call("SET", "guard", 1)
    assert client.pipeline(["MULTI"], trim, ["EXEC"]) == ["OK", "QUEUED", None]
    assert redis.call("XLEN", "s") == 8
    assert client.pipeline(["MULTI"], trim, ["EXEC"]) == ["OK", "QUEUED", [3]]
    assert_refused(redis, client, [trim], "NEEDREASON")


def test_a_tail_gets_past_a_batch_larger_than_max_held_reply(gate, redis):
    fill(redis, "s")
    proxy = gate({"limits": {"max_held_reply": "16KiB"},
                  "masks": [{"name": "card", "keys": "s", "fields": "card"}]})
    client = open_tail(proxy.connect("support1"), "__tail__:s")
    ids = [f"10-{number}" for number in range(40)]
    redis.connect().pipeline(
        ["MULTI"], *(["XADD", "s", each, "card", "4242", "pad", "x" * 2000] for each in ids),
        ["EXEC"])
    messages = [next_message(client) for _ in ids]
    assert [(message.get("id"), message["fields"]["card"]) for message in messages] == [
        (each, "••••") for each in ids]


@pytest.mark.parametrize("protocol", [2, 3])
def test_pubsub_channels_hides_the_keyspace_channel_of_a_hidden_key(gate, redis, protocol):
    listener = redis.connect()
    for channel in "__keyspace@0__:hidden:1", "__keyspace@0__:open:1", "news":
        listener.call("SUBSCRIBE", channel)
    proxy = gate({"users": {"partial": {"grants": [
        {"allow": UNRESTRICTED}, {"deny": UNRESTRICTED, "keys": "hidden:*"}]}}})
    assert len(proxy.connect("oncall", protocol).call("PUBSUB", "CHANNELS")) == 3
    assert sorted(proxy.connect("partial", protocol).call("PUBSUB", "CHANNELS")) == [
        b"__keyspace@0__:open:1", b"news"]


def test_a_masked_reply_too_large_for_max_memory_is_an_error(gate, redis):
    redis.call("MSET", "orders:1", CARD, "orders:large", CARD * (5 * 1024 * 1024 // len(CARD)))
    client = gate({**MASKS, "limits": {"max_memory": "16MiB"}}).connect("support1")
    refusal, following = client.pipeline(["GET", "orders:large"], ["GET", "orders:1"])
    assert refusal.code == "ERR" and "limits.max_memory" in refusal
    assert following == MASKED
