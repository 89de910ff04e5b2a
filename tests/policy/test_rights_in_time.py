"""Rights that end: by a clock that is set back and forth, and by the denies of a requested role."""

import datetime
import time

import pytest

from harness import READ, UNRESTRICTED, Closed, wait_for
from harness.issuer import Issuer
from harness.outcomes import assert_refused
from harness.preload import set_clock_ahead

HOUR = 3600


def in_seconds(seconds):
    moment = datetime.datetime.fromtimestamp(time.time() + seconds, datetime.timezone.utc)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def may_read(client):
    return client.call("GET", "k") is None


def assert_closed(client):
    with pytest.raises(Closed):
        client.read()


@pytest.mark.parametrize("command", ["MONITOR", "BLPOP queue 0", "SUBSCRIBE news"])
def test_a_grant_ends_on_time_after_the_clock_was_briefly_ahead(gate, redis, clock_skip, command):
    grant = {"allow": [*UNRESTRICTED, "admin"], "until": in_seconds(HOUR // 2)}
    proxy = gate({"users": {"temp": {"grants": [grant]}}}, env=clock_skip)
    client = proxy.connect("temp")
    set_clock_ahead(clock_skip, HOUR)
    wait_for(lambda: not may_read(client), "the grant to end")
    set_clock_ahead(clock_skip, 0)
    wait_for(lambda: may_read(client), "the grant to return")

    client.send(*command.split())
    if command.startswith("BLPOP"):
        redis.wait_blocked(1)
    else:
        client.read()
    set_clock_ahead(clock_skip, HOUR)
    assert_closed(client)


def test_a_deny_that_returns_with_the_clock_closes_a_listener(gate, clock_skip):
    grants = [{"allow": READ}, {"deny": READ, "until": in_seconds(HOUR // 2)}]
    proxy = gate({"users": {"temp": {"grants": grants}}}, env=clock_skip)
    client = proxy.connect("temp")
    set_clock_ahead(clock_skip, HOUR)
    wait_for(lambda: may_read(client), "the deny to end")
    client.call("SUBSCRIBE", "news")
    set_clock_ahead(clock_skip, 0)
    assert_closed(client)


def test_a_token_ends_on_time_whatever_the_clock_did_before(gate, clock_skip):
    with Issuer() as issuer:
        proxy = gate({"sso": {"corp": issuer.settings()}}, env=clock_skip)
        client = proxy.connect()
        assert client.call("AUTH", issuer.token(lifetime=HOUR // 2)) == "OK"
        set_clock_ahead(clock_skip, HOUR)
        wait_for(lambda: not may_read(client), "the token to expire")
        set_clock_ahead(clock_skip, 0)
        wait_for(lambda: may_read(client), "the token to count again")
        client.call("SUBSCRIBE", "news")
        set_clock_ahead(clock_skip, HOUR)
        assert_closed(client)


def with_requestable(own, requested):
    return {"roles": {"own": {"grants": own,
                              "may_request": [{"role": "more", "max": "1h", "approval": False}]},
                      "more": {"grants": requested}},
            "users": {"ann": {"roles": ["own"]}}}


FLUSH = {"allow": [*UNRESTRICTED, "admin"], "databases": 0, "commands": "flushdb"}


def test_a_requested_role_gives_the_narrow_flush(gate, redis):
    redis.call("SET", "k", 1)
    ann = gate(with_requestable([{"allow": READ}], [FLUSH])).connect("ann")
    assert_refused(redis, ann, ["REASON why FLUSHDB"])
    assert ann.call("GATE", "REQUEST", "more", "1m", "why") == "OK"
    assert ann.call("REASON", "why", "FLUSHDB") == "OK" and redis.call("DBSIZE") == 0


def test_a_requested_roles_deny_stops_the_narrow_flush(gate, redis):
    redis.call("SET", "kept:1", 1)
    ann = gate(with_requestable([FLUSH], [{"deny": "write", "keys": "kept:*"}])).connect("ann")
    assert ann.call("GATE", "REQUEST", "more", "1m", "why") == "OK"
    assert_refused(redis, ann, ["REASON why FLUSHDB"])


def test_a_requested_roles_deny_stops_an_approval(gate, redis):
    redis.call("XADD", "s", "1-1", "a", 1)
    proxy = gate({**with_requestable([{"allow": "approve"}], [{"deny": "approve", "keys": "s"}]),
                  "environments": {"test": {"mode": "open", "approvals": 1}}})
    ann, oncall = proxy.connect("ann"), proxy.connect("oncall")
    ticket = oncall.call("REASON", "why", "DEL", "s").text.split("APPROVE ")[1].split(",")[0]
    assert ann.call("GATE", "REQUEST", "more", "1m", "why") == "OK"
    assert ann.call("GATE", "APPROVE", ticket).code == "NOPERM"
    assert_refused(redis, oncall, ["REASON why DEL s"], "NEEDAPPROVAL")


def test_the_end_of_a_role_reaches_more_listeners_than_one_slice_holds(gate):
    policy = with_requestable([{"allow": READ, "keys": "k"}], [{"allow": READ}])
    proxy = gate({**policy, "connections": {"main": {"plaintext": True}}})
    ann = proxy.connect("ann")
    assert ann.call("GATE", "REQUEST", "more", "1m", "why") == "OK"
    listeners = [proxy.connect("ann") for _ in range(300)]
    for listener in listeners:
        assert listener.call("SUBSCRIBE", "news")[0] == b"subscribe"
    assert ann.call("GATE", "REVOKE", ann.call("GATE", "APPROVALS")[0][1]) == "OK"
    for listener in listeners:
        assert_closed(listener)
