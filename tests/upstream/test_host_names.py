"""Upstreams by name: the C library resolves them, and a look-up that hangs holds up nothing."""

import pytest

from harness import encode, wait_for
from harness.preload import FakeHosts
from harness.rest import wait_for_rest
from harness.sentinel import Sentinel, before
from harness.trail import reload

MAX_THREADS = 32


@pytest.fixture
def hosts(tmp_path):
    return FakeHosts(tmp_path)


@pytest.fixture
def by_name(gate, redis, hosts):
    """Start a proxy that has a connection for each name, with the upstream NAME.test."""
    def start(*names, **policy):
        connections = {name: {"upstream": f"redis://{name}.test:{redis.port}"} for name in names}
        return gate({"connections": connections, **policy}, env=hosts.environment)

    return start


def send_ping(proxy, connection):
    client = proxy.connect("oncall", connection=connection)
    client.socket.sendall(encode("PING"))
    return client


def ping(proxy, connection):
    return send_ping(proxy, connection).read()


def test_each_address_is_tried_and_nothing_is_cached(by_name, hosts):
    proxy = by_name("db")
    assert "upstream unavailable" in ping(proxy, "db")
    proxy.wait_log("its host name cannot be looked up: Name or service not known")
    hosts.answer("db.test", "::1 127.0.0.2 127.0.0.1")
    assert ping(proxy, "db") == "PONG"
    hosts.answer("db.test", "127.0.0.2")
    assert "upstream unavailable" in ping(proxy, "db")
    proxy.wait_log("Connection refused")


def test_a_hung_look_up_is_shared_and_holds_up_only_its_own_name(by_name, hosts):
    hosts.hang("slow.test")
    hosts.answer("quick.test", "127.0.0.1")
    proxy = by_name("slow", "quick", workers=2)
    waiting = [send_ping(proxy, "slow") for _ in range(MAX_THREADS + 8)]
    waiting.pop().close()
    assert ping(proxy, "quick") == ping(proxy, "main") == "PONG"
    hosts.answer("slow.test", "127.0.0.1")
    assert {client.read() for client in waiting} == {"PONG"}
    assert hosts.asked().count("slow.test") == 1


def test_a_hung_look_up_is_named_and_does_not_delay_the_stop(by_name, hosts):
    hosts.hang("slow.test")
    proxy = by_name("slow")
    client = proxy.connect("oncall", connection="slow")
    reload(proxy, {**proxy.policy, "limits": {"handshake_timeout": "200ms"}})
    assert "upstream unavailable" in client.call("PING")
    proxy.wait_log("handshake_timeout; its host name was still being looked up")
    proxy.stop()


def test_names_past_the_last_thread_wait_their_turn(by_name, hosts):
    names = [f"db{n}" for n in range(MAX_THREADS + 2)]
    for name in names:
        hosts.hang(f"{name}.test")
    proxy = by_name(*names)
    clients = [send_ping(proxy, name) for name in names]
    assert ping(proxy, "main") == "PONG"
    wait_for(lambda: len(hosts.asked()) >= MAX_THREADS)
    assert len(hosts.asked()) == MAX_THREADS
    for index in range(len(names)):
        hosts.answer(wait_for(lambda: hosts.asked()[index:])[0], "127.0.0.1")
    assert {client.read() for client in clients} == {"PONG"}


def test_a_sentinel_is_reached_though_its_name_takes_longer_than_a_poll(gate, redis, hosts):
    """As when the first name server is dead, and the second is asked only after 5 s."""
    sentinel = Sentinel(hosts.folder / "sentinel")
    sentinel.watch(redis)
    sentinel.start()
    try:
        hosts.hang("sentinel.test")
        proxy = gate(before([], url=[f"redis://sentinel.test:{sentinel.port}"]),
                     env=hosts.environment)
        proxy.wait_log("no answer within 2 s; its host name was still being looked up")
        wait_for_rest()  # by when the next poll waits for the same look-up
        hosts.answer("sentinel.test", "127.0.0.1")
        client = proxy.connect("oncall")
        wait_for(lambda: client.call("PING") == "PONG")
        assert hosts.asked() == ["sentinel.test"]
    finally:
        sentinel.close()
