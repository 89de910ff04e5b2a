"""Faults that other Redis proxies and ACLs have shipped. The user may touch app:* only."""

import random

import pytest

from harness import READ, UNRESTRICTED, Error, Map, encode, password_of

POLICY = {"users": {"app": {"grants": [{"allow": UNRESTRICTED, "keys": ["app:*"]}]},
                    "viewer": {"grants": [{"allow": READ, "keys": ["app:*"]}]}}}


@pytest.fixture
def proxy(gate):
    return gate(POLICY)


def test_the_handshake(proxy):
    assert isinstance(proxy.connect().call("HELLO", 3, "AUTH", "app", password_of("app")), Map)
    client = proxy.connect()
    assert client.call("HELLO", 3).code == "NOAUTH"
    assert client.call("HELLO", 4).code == "NOPROTO"
    assert client.pipeline(["AUTH", "app", password_of("app")], ["PING"]) == ["OK", "PONG"]


def test_start_up_commands_of_a_read_only_user(gate, any_redis):
    named, described, info = gate(POLICY).connect("viewer").pipeline(
        ["CLIENT", "SETNAME", "x"], ["CLIENT", "SETINFO", "LIB-NAME", "y"], ["INFO"])
    assert (named, described) == ("OK", "OK")
    assert b"\r\nloading:0\r\n" in info


def test_an_unknown_command_keeps_its_place(proxy):
    unknown, pong = proxy.connect("app").pipeline(["NOSUCH"], ["PING"])
    assert unknown.text.startswith("ERR unknown command") and pong == "PONG"


def test_inline_commands_and_blank_lines(proxy, redis):
    client = proxy.connect("app")
    client.send_bytes(b"SET app:a 1\r\n\r\nECHO x\r\nSET other:a 1\n")
    assert [client.read(), client.read(), client.read().code] == ["OK", b"x", "NOPERM"]
    assert redis.call("KEYS", "*") == [b"app:a"]


def test_input_cut_at_any_byte(proxy):
    client, chance = proxy.connect("app"), random.Random(1)
    ids = [b"%d-1" % number for number in range(1, 1001)]
    data = b"".join(encode("XADD", "app:s", entry, "field", "a\r\nb") for entry in ids)
    cuts = sorted({*range(200), *chance.sample(range(len(data)), 2000), len(data)})
    other = proxy.connect("app")
    for start, end in zip(cuts, cuts[1:]):
        client.send_bytes(data[start:end])
        if end < 200:  # a round trip, so that the proxy reads each of these bytes alone
            assert other.call("PING") == "PONG"
    assert [client.read() for _ in ids] == ids


def test_state_stays_with_its_client(proxy):
    first, second = proxy.connect("app"), proxy.connect("app")
    assert first.pipeline(["SELECT", 1], ["SET", "app:k", 1]) == ["OK", "OK"]
    assert second.call("GET", "app:k") is None
    assert first.call("GET", "app:k") == b"1"


def test_half_a_transaction_never_runs(proxy, redis):
    redis.call("SET", "app:a", 1)
    before = redis.snapshot()
    replies = proxy.connect("app").pipeline(
        ["MULTI"], ["SET", "app:a", 3], ["SET", "other:x", 1], ["EXEC"])
    assert [reply.code for reply in replies[2:]] == ["NOPERM", "EXECABORT"]
    assert redis.snapshot() == before


def test_a_blocked_client_that_leaves_consumes_nothing(proxy, redis):
    blocked, other = proxy.connect("app"), proxy.connect("app")
    blocked.send("BLPOP", "app:q", 0)
    redis.wait_blocked(1)
    assert other.call("LLEN", "app:q") == 0
    blocked.close()
    redis.wait_blocked(0)
    assert other.pipeline(["RPUSH", "app:q", "job"], ["LLEN", "app:q"]) == [1, 1]


def test_listings_name_only_the_users_keys(proxy, redis):
    redis.call("MSET", "app:a", 1, "other:a", 1, "other:b", 1)
    client = proxy.connect("app")
    assert client.call("KEYS", "*") == [b"app:a"]
    assert client.call("SCAN", 0) == [b"0", [b"app:a"]]
    assert set(client.pipeline(*[["RANDOMKEY"]] * 200)) - {None} == {b"app:a"}
    assert client.call("FLUSHALL").code == "NOPERM"
    assert redis.call("DBSIZE") == 3


def test_the_key_checked_is_the_key_used(proxy, redis):
    redis.call("GEOADD", "app:g", 0, 0, "here")
    redis.call("XADD", "other:s", "1-1", "a", "b")
    redis.call("XGROUP", "CREATE", "other:s", "app:g", 0)
    before, client = redis.snapshot(), proxy.connect("app")
    for command in ["GEORADIUS app:g 0 0 1 km STORE app:x STORE other:x",
                    "GEORADIUS app:g 0 0 1 km STORE app:x STOREDIST other:x",
                    "GEORADIUS app:g 0 0 1 km STORE\0x other:x",
                    "GEORADIUSBYMEMBER app:g here 1 km STORE app:x STORE other:x",
                    "SORT app:g ALPHA STORE app:x STORE other:x",
                    "XREADGROUP COUNT 1 GROUP app:g STREAMS STREAMS other:s >"]:
        assert isinstance(client.call(*command.split()), Error), command
    assert redis.snapshot() == before


@pytest.mark.parametrize("command", ["REASON", "GATE", "GATE TOKEN"])
def test_the_proxys_own_commands_bare(proxy, command):
    error, pong = proxy.connect("app").pipeline(command.split(), ["PING"])
    assert "ERR wrong number of arguments" in error and f"{command} " in error
    assert pong == "PONG"
