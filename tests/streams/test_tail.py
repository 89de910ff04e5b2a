"""The live tail, a person's blocking XREADs, and the lapse of unmasked reading on both."""

import json

import pytest

from harness import READ, UNRESTRICTED, Closed, Push, wait_for
from harness.outcomes import assert_refused
from harness.streams import ask, fill, next_message, open_tail
from harness.trail import reload

both_protocols = pytest.mark.parametrize("protocol", [2, 3])
MASKED = {"masks": [{"name": "card", "keys": "s", "fields": "card"}]}
LAPSING = {**MASKED, "tail": {"unmasked_for": "1s"},
           "users": {"worker": {"service": True, "grants": [{"allow": UNRESTRICTED}]}}}


def add(redis, entry_id, key="s"):
    redis.call("XADD", key, entry_id, "card", "4242")


def entry(entry_id, masked=False, lifted=False):
    return {"id": entry_id, "shown_unmasked": lifted,
            "fields": {"card": "••••" if masked else "4242"},
            "masked": [{"field": "card", "method": "redact", "rule": "card"}] * masked}


@both_protocols
def test_a_tail_follows_from_now_and_disturbs_nothing(gate, any_redis, protocol):
    redis = any_redis
    fill(redis, "s")
    proxy = gate(MASKED)
    client = open_tail(proxy.connect("support1", protocol), "__tail__:s")
    [record] = proxy.records(event="tail")  # on disk by now
    assert (record["user"], record["keys"], record["masked"], record["note"]) == (
        "support1", ["s"], ["card"], "reads without consuming")

    add(redis, "9-1")
    message = client.read()
    assert isinstance(message, Push) == (protocol == 3)
    assert (message[1], json.loads(message[2])) == (b"__tail__:s", entry("9-1", masked=True))
    assert next_message(client, skip=()) == {"status": "following", "count": 1}

    ids = [f"10-{number}" for number in range(250)]
    redis.connect().pipeline(*(["XADD", "s", each, "card", "4242"] for each in ids))
    assert [next_message(client) for _ in ids] == [entry(each, masked=True) for each in ids]

    # The same entries, on a stream that nobody followed.
    fill(redis, "twin")
    for each in ["9-1", *ids]:
        add(redis, each, "twin")
    assert redis.call("XINFO", "GROUPS", "s") == redis.call("XINFO", "GROUPS", "twin")
    assert redis.call("XPENDING", "s", "workers") == redis.call("XPENDING", "twin", "workers")
    client.close()
    redis.wait_blocked(0)
    proxy.stop()
    assert sum(record["count"] for record in proxy.records(event="read", outcome="ok")) == 251


def test_now_is_the_streams_last_id_and_the_stream_need_not_exist(gate, any_redis):
    redis, proxy = any_redis, gate()
    for entry_id in ("1-1", "2-1"):
        add(redis, entry_id, "a:b")
    redis.call("XDEL", "a:b", "2-1")
    emptied = open_tail(proxy.connect("support1"), "__tail__:a:b")
    early = open_tail(proxy.connect("support1"), "__tail__:later")
    add(redis, "2-2", "a:b")
    add(redis, "0-1", "later")
    assert (next_message(emptied), next_message(early)) == (entry("2-2"), entry("0-1"))
    from_start = open_tail(proxy.connect("support1"), "__tail_after__:0:a:b")
    assert next_message(from_start) == entry("1-1")


@both_protocols
def test_a_tail_stops_and_its_resume_channel_misses_nothing(gate, redis, clock, protocol):
    for number in range(1, 6):
        add(redis, f"{number}-1")
    proxy = gate({"tail": {"max_entries": 3, "quiet_for": "1s"}}, env=clock.environment)
    client = open_tail(proxy.connect("support1", protocol), "__tail_after__:1-1:s")
    assert [next_message(client) for _ in range(4)] == [
        entry("2-1"), entry("3-1"), entry("4-1"),
        {"status": "stopped", "why": "max_entries", "count": 3, "resume": "__tail_after__:4-1:s"}]

    add(redis, "6-1")
    open_tail(client, "__tail_after__:4-1:s")
    assert [next_message(client) for _ in range(2)] == [entry("5-1"), entry("6-1")]
    clock.advance(1000)
    assert next_message(client) == {
        "status": "stopped", "why": "quiet_for", "count": 2, "resume": "__tail_after__:6-1:s"}
    redis.wait_blocked(0)


def test_a_tail_needs_the_right_to_read_its_stream(gate, redis):
    add(redis, "1-1")
    redis.call("SET", "k", "v")
    users = {"listener": {"grants": [{"allow": READ, "channels": "*"}]},
             "local": {"grants": [{"allow": READ, "keys": ["s", "k"]}]}}
    proxy = gate({"users": users})
    assert_refused(redis, proxy.connect("listener"), ["SUBSCRIBE __tail__:s"])
    client = proxy.connect("local")
    assert_refused(redis, client, ["SUBSCRIBE __tail__:s __tail_after__:0:t"])
    assert_refused(redis, client, ["SUBSCRIBE __tail_after__:s", "SUBSCRIBE __tail_after__:$:s",
                                   "SUBSCRIBE __tail__:s news"], "ERR", saying="__tail__:<key>")
    assert redis.calls("XREAD") == 0

    client.call("SUBSCRIBE", "__tail__:k")
    stopped = next_message(client, skip=["waiting"])
    assert stopped["status"] == "stopped" and stopped["why"].startswith("WRONGTYPE")

    open_tail(client, "__tail__:s")
    reload(proxy, {"users": {**users, "local": users["listener"]}})
    assert client.is_closed()


def test_a_new_rule_reaches_an_open_tail(gate, redis):
    proxy = gate()
    client = open_tail(proxy.connect("support1"), "__tail__:s")
    redis.wait_blocked(1)
    reload(proxy, MASKED)
    add(redis, "1-1")
    assert next_message(client) == entry("1-1", masked=True)


@both_protocols
def test_tails_and_channels_share_a_client(gate, redis, protocol):
    client = open_tail(gate().connect("oncall", protocol), "__tail__:s")
    assert client.call("SUBSCRIBE", "news") == [b"subscribe", b"news", 2]
    assert client.call("SUBSCRIBE", "__tail__:s") == [b"subscribe", b"__tail__:s", 2]
    assert redis.call("PUBLISH", "__tail__:s", "not an entry") == 0
    assert client.call("UNSUBSCRIBE", "news") == [b"unsubscribe", b"news", 1]
    assert client.call("PING") == ([b"pong", b""] if protocol == 2 else "PONG")
    assert (client.call("XLEN", "s") == 0) == (protocol == 3)

    client.call("SUBSCRIBE", "news")
    assert [client.call("UNSUBSCRIBE"), client.read()] == [
        [b"unsubscribe", b"__tail__:s", 1], [b"unsubscribe", b"news", 0]]
    open_tail(client, "__tail__:s")
    assert client.call("UNSUBSCRIBE", "__tail__:s") == [b"unsubscribe", b"__tail__:s", 0]
    open_tail(client, "__tail__:s")
    assert client.call("RESET") == "RESET"
    redis.wait_blocked(0)


def test_a_client_follows_at_most_sixteen(gate, redis):
    channels = [f"__tail__:{number}" for number in range(17)]
    client = gate().connect("support1")
    assert "at most 16" in client.call("SUBSCRIBE", *channels)
    client.send("SUBSCRIBE", *channels[:16])
    redis.wait_blocked(16)


def test_a_librarys_subscriber_gets_any_bytes_as_json(gate, redis):
    redis.call("XADD", "s", "1-1", b"\xff\"", b"\0\x1b[2J\r\n", "f", "caf\u00e9")
    listener = gate().redis_py("support1").pubsub(ignore_subscribe_messages=True)
    listener.subscribe("__tail_after__:0:s")
    text = next(message["data"] for message in listener.listen() if b"fields" in message["data"])
    assert text.decode().isprintable()
    assert json.loads(text)["fields"] == {'\\xff"': "\\x00\x1b[2J\r\n", "f": "caf\u00e9"}


def test_a_tail_ends_with_its_server(gate, redis):
    proxy = gate()
    client = open_tail(proxy.connect("support1"), "__tail__:s")
    redis.wait_blocked(1)
    redis.stop()
    with pytest.raises(Closed):
        next_message(client)

    client = proxy.connect("support1")
    client.call("SUBSCRIBE", "__tail__:s")
    assert next_message(client, skip=["waiting"]) == {
        "status": "stopped", "why": "ERR upstream unavailable", "count": 0, "resume": "__tail__:s"}


@both_protocols
def test_an_unmasked_tail_lapses_until_it_is_renewed(gate, redis, clock, protocol):
    add(redis, "1-1")
    proxy = gate(LAPSING, env=clock.environment)
    service = open_tail(proxy.connect("worker", protocol), "__tail__:s")
    client = open_tail(proxy.connect("oncall", protocol), "__tail_after__:0:s")
    assert next_message(client) == entry("1-1", lifted=True)
    assert proxy.records(event="read", unmasked=["card"], count=1)  # on disk by now
    clock.advance(1000)
    assert next_message(client) == {"status": "unmasked-lapsed", "resume": "__tail_after__:1-1:s"}
    add(redis, "2-1")
    assert next_message(client) == entry("2-1", masked=True)
    assert next_message(service) == entry("2-1", lifted=True)

    client.send(*["GATE", "RESUME"] if protocol == 3 else ["SUBSCRIBE", "__tail_after__:0:s"])
    wait_for(lambda: client.read() in ("OK", [b"subscribe", b"__tail_after__:0:s", 1]))
    add(redis, "3-1")
    assert next_message(client) == entry("3-1", lifted=True)


@both_protocols
def test_an_entry_whose_names_repeat_has_pairs(gate, redis, protocol):
    redis.call("XADD", "s", "1-1", "card", "4242", "tag", "a", "card", "5555", "tag", "b")
    proxy = gate(MASKED)
    pairs = [["card", "••••"], ["tag", "a"], ["card", "••••"], ["tag", "b"]]
    [paged] = ask(proxy.connect("support1", protocol), "PAGE", "s")["entries"]
    client = open_tail(proxy.connect("support1", protocol), "__tail_after__:0:s")
    for entry in paged, next_message(client):
        assert (entry["pairs"], entry["masked_pairs"]) == (pairs, [0, 2])


def card_in(reply):
    [(_, [(_, [_, card])])] = reply
    return card.decode()


@both_protocols
def test_blocking_xreads_are_a_tail_too(gate, redis, clock, protocol):
    add(redis, "1-1")
    redis.call("XGROUP", "CREATE", "s", "g", 0)
    proxy = gate(LAPSING, env=clock.environment)
    client, service = proxy.connect("oncall", protocol), proxy.connect("worker", protocol)
    read = "XREAD BLOCK 20 STREAMS s 0".split()
    assert card_in(service.call(*read)) == "4242"
    assert card_in(client.call("XREAD", "STREAMS", "s", 0)) == "4242"
    assert proxy.records(event="tail") == []
    assert client.call("XREAD", "BLOCK", 1, "STREAMS", "t", 0) is None
    assert card_in(client.call(*read)) == "4242"

    clock.advance(1000)
    reply = client.call(*read)
    assert reply.code == "NOPERM" and "GATE RESUME" in reply
    assert card_in(client.call(*read)) == "••••"
    assert card_in(service.call(*read)) == "4242"
    assert card_in(client.call(*"XREADGROUP GROUP g me BLOCK 1 STREAMS s >".split())) == "4242"
    assert client.call("GATE", "RESUME") == "OK"
    assert card_in(client.call(*read)) == "4242"
    assert [(record["user"], record["keys"]) for record in proxy.records(event="tail")] == [
        ("oncall", ["t"]), ("oncall", ["s"])]


def test_an_xread_that_outwaits_the_lapse_gets_no_stored_value(gate, redis, clock):
    proxy = gate(LAPSING, env=clock.environment)
    client = proxy.connect("oncall")
    client.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    redis.wait_blocked(1)
    clock.advance(1000)
    add(redis, "1-1")
    assert "GATE RESUME" in client.read()
    assert card_in(client.call("XREAD", "STREAMS", "s", 0)) == "••••"


def test_entries_wait_in_redis_for_a_slow_reader(gate, redis):
    ids = [f"1-{number}" for number in range(3000)]
    redis.connect().pipeline(*(["XADD", "s", each, "f", "x" * 16000] for each in ids))
    proxy = gate({"limits": {"max_memory": "24MiB"}})
    client = open_tail(proxy.connect("support1"), "__tail_after__:0:s")
    other = proxy.connect("support1")
    for _ in range(300):  # each takes a turn of the loop, in which it could have read more
        assert other.call("XLEN", "s") == len(ids)
    assert redis.calls("XREAD") < 20
    assert [next_message(client)["id"] for _ in ids] == ids


@pytest.mark.parametrize("command", ["SUBSCRIBE __tail_after__:0:s", "GATE PAGE s"])
def test_entries_too_large_to_check_name_the_limit(gate, redis, command):
    redis.call("XADD", "s", "1-1", "card", "4242" * 500_000)
    client = gate({**MASKED, "limits": {"max_held_reply": "1MiB"}}).connect("support1")
    client.send(*command.split())
    wait_for(lambda: b"limits.max_held_reply" in client.read_raw())
    assert client.call("RESET") == "RESET"
