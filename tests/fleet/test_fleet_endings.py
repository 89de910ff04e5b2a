"""In a fleet, what has ended stays ended: through an outage of the store, a clock that is wrong for
a moment, and a full disk."""

import concurrent.futures
import contextlib

import pytest

from harness import wait_for
from harness.fleet import is_frozen, member, start_all, wait_metric
from harness.metrics import monitored, scrape
from harness.outcomes import assert_refused
from harness.preload import set_clock_ahead
from harness.streams import plain
from harness.trail import reload
from harness.requested_roles import endings, grant_role, policy, roles


def in_fleet(name, store, *without, **terms):
    return {**policy(*without, **terms), **monitored(), "fleet": {"name": name, "store": store.url}}


def seconds_left(client):
    [granted] = plain(client.call("GATE", "WHOAMI"))["granted"]
    return plain(granted)["expires_in"]


def test_reloads_while_the_store_is_out_take_effect_when_it_is_back(gate, redis, start_redis):
    store = start_redis()
    one, two = start_all([gate(in_fleet(name, store), start=False) for name in ("one", "two")])
    ticket = grant_role(two.connect("kim"), two.connect("lead"))
    token = two.connect("max").call("GATE", "TOKEN", "why", "SET", "k")

    def without_the_store(*policies):
        store.call("ACL", "SETUSER", "default", "-eval")
        wait_for(lambda: scrape(one)["fleet_store_up"] == 0, "the store to be out")
        for each in policies:
            reload(one, each)
        store.call("ACL", "SETUSER", "default", "+eval")
        wait_for(lambda: scrape(one)["fleet_store_up"] == scrape(two)["fleet_store_up"] == 1)

    without_the_store(in_fleet("one", store, "max", max="5m"), in_fleet("one", store))
    wait_for(lambda: seconds_left(two.connect("kim")) <= 300, "the role to be shortened")
    assert not store.call("HEXISTS", "respgate:entries", token)

    without_the_store(in_fleet("one", store, "kim"), in_fleet("one", store))
    for proxy in one, two:
        wait_for(lambda: roles(proxy.connect("kim")) == [b"asker"], "the role to end")
        assert_refused(redis, proxy.connect("kim"), ["REASON why SET k 1"])
        assert_refused(redis, proxy.connect("max"), ["SET k 1"], "NEEDREASON")
    one.stop()
    assert endings(one) == [("kim", f"{ticket} was shortened to the role's new max"),
                            ("kim", f"{ticket} ended, since its user was removed")]


@contextlib.contextmanager
def unheard_by(proxy, store):
    """Then the store is out, and has so much litter that it will take a while to read."""
    with proxy.paused():
        yield
        store.call("ACL", "SETUSER", "default", "-eval")
    wait_metric([proxy], "fleet_store_up", 0)
    store.call("HSET", "respgate:entries", *(word for n in range(8000) for word in (n, "x" * 99)))


def roles_as_the_store_returns(proxy, user, store):
    """All that the user is told of, who asks without a pause."""
    client, seen = proxy.connect(user), set()
    store.call("ACL", "SETUSER", "default", "+eval")
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        back = threads.submit(wait_metric, [proxy], "fleet_store_up", 1)
        while not back.done():
            seen.update(roles(client))
            client.call("REASON", "why", "INCR", "k")  # a commit of its record wakes every worker
        back.result()
    return seen | {*roles(client)}


def test_a_role_that_was_revoked_in_an_outage_is_not_back_for_an_instant(gate, start_redis):
    store = start_redis()
    one, two = start_all([gate(in_fleet(name, store), start=False) for name in ("one", "two")])
    ticket = grant_role(one.connect("kim"), one.connect("lead"))
    with unheard_by(one, store):
        assert two.connect("lead").call("GATE", "REVOKE", ticket) == "OK"
    assert roles_as_the_store_returns(one, "kim", store) == {b"asker"}


def test_a_busy_proxy_ends_a_role_that_it_finds_after_an_outage(gate, start_redis):
    store = start_redis()
    one, two = start_all([gate({**in_fleet("one", store, "kim"), "workers": 1}, start=False),
                          gate(in_fleet("two", store), start=False)])
    with unheard_by(one, store):
        ticket = grant_role(two.connect("kim"), two.connect("lead"))
    roles_as_the_store_returns(one, "max", store)
    one.wait_records(event="approval", note=f"{ticket} ended, since its user was removed")
    wait_for(lambda: not store.call("HEXISTS", "respgate:entries", ticket), "the role to end")


def test_a_clock_that_is_ahead_lengthens_no_role_on_another_proxy(gate, start_redis, clock_skip):
    store = start_redis()
    one, two = gate(in_fleet("one", store), env=clock_skip), gate(in_fleet("two", store))
    set_clock_ahead(clock_skip, 3600)
    grant_role(one.connect("kim"), one.connect("lead"))
    set_clock_ahead(clock_skip, 0)
    kim = two.connect("kim")
    wait_for(lambda: b"operator" in roles(kim), "the role to spread")
    assert 0 < seconds_left(kim) <= 3600


def test_a_fleet_on_a_full_disk_takes_a_freeze(gate, start_redis, disk):
    store = start_redis()
    full, other = start_all([
        gate({**member("full", store.url), "audit": {"path": str(disk / "audit")}}, start=False),
        gate(member("other", store.url), start=False)])
    with open(disk / "other", "wb", buffering=0) as filler, pytest.raises(OSError):
        for _ in range(2000):
            filler.write(bytes(4096))

    assert other.connect("lead").call("GATE", "FREEZE", "INC-1") == "OK"
    assert other.connect("lead").call("GATE", "THAW", "over") == "OK"
    # Each run must know the one before it, or a freeze would wait for that one for good.
    for _ in range(2):
        full.kill()
        full.start()
    assert full.connect("lead").call("GATE", "FREEZE", "INC-2") == "OK"
    assert is_frozen(other)


def test_a_proxy_stops_with_a_withdrawal_unsent_and_makes_it_again(gate, start_redis):
    store = start_redis()
    proxy = gate(in_fleet("one", store))
    grant_role(proxy.connect("kim"), proxy.connect("lead"))
    with store.paused():
        reload(proxy, in_fleet("one", store, "kim"))
        proxy.stop()
    proxy.start()
    reload(proxy, in_fleet("one", store))
    assert roles(proxy.connect("kim")) == [b"asker"]
