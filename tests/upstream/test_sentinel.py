"""The proxy finds the master through real Sentinels, and follows it when it changes."""

import contextlib

import pytest
import redis as redis_py
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from harness import UNRESTRICTED, Closed, free_port, wait_for
from harness.metrics import monitored, of_main
from harness.sentinel import NAME, Sentinel, before, start_pair
from harness.trail import reload, verify

USERS = {"users": {"app": {"grants": [{"allow": UNRESTRICTED}], "service": True, "record": "all"}}}


@pytest.fixture
def start_sentinels(tmp_path_factory):
    """Start Sentinels that know each other: start_sentinels(3, master, "config-epoch 1")."""
    with contextlib.ExitStack() as cleanup:
        def start(count, master, *settings, replicas=(), config=(), **options):
            folder = tmp_path_factory.mktemp("sentinels")
            sentinels = [Sentinel(folder / str(i), *config, **options) for i in range(count)]
            for sentinel in sentinels:
                cleanup.callback(sentinel.close)
                sentinel.watch(master, *settings, replicas=replicas,
                               peers=[peer for peer in sentinels if peer is not sentinel])
                sentinel.start()
            return sentinels

        yield start


def served_by(proxy):
    """The value of the key `name`, or None if a new client is not served."""
    with proxy.connect("oncall") as client, contextlib.suppress(Closed):
        return client.call("GET", "name")
    return None


def named(start_redis, *names):
    servers = [start_redis() for _ in names]
    for server, name in zip(servers, names):
        server.call("SET", "name", name)
    return servers


def test_wait_does_not_speak_for_writes_to_the_former_master(start_redis, start_sentinels, gate):
    old, new = named(start_redis, "old", "new")
    (first,) = start_sentinels(1, old, "config-epoch 1")
    (later,) = start_sentinels(1, new, "config-epoch 2")
    later.stop()
    proxy = gate(before([first, later], share_links=True), old)
    client = proxy.connect("oncall")  # it gives its link back, so the failover does not close it
    assert client.pipeline(["WATCH", "n"], ["MULTI"], ["INCR", "n"], ["EXEC"])[3] == [1]
    later.start()
    wait_for(lambda: served_by(proxy) == b"new")
    assert "failed over" in client.call("WAIT", 0, 0) and new.calls("WAIT") == 0
    assert client.pipeline(["WATCH", "n"], ["INCR", "n"], ["WAIT", 0, 0]) == ["OK", 1, 0]


def test_clients_recover_when_the_master_dies(start_redis, start_sentinels, gate):
    master, replica = start_pair(start_redis)
    sentinels = start_sentinels(3, master, "down-after-milliseconds 1000", "failover-timeout 4000",
                                replicas=[replica])
    for voter in sentinels[1:]:  # with one candidate, no election ends in a tie and a long pause
        voter.call("SENTINEL", "SET", NAME, "quorum", 9)
    proxy = gate(before(sentinels, USERS), master)
    service = proxy.redis_py("app", retry=Retry(ConstantBackoff(0.1), 400),
                             retry_on_error=[redis_py.ConnectionError])
    person, blocked = proxy.connect("oncall"), proxy.connect("oncall")
    assert service.incr("n") == 1 and person.call("SELECT", 1) == "OK"
    assert person.call("SET", "k", "kept") == "OK"
    blocked.send("BLPOP", "queue", 0)
    master.wait_blocked(1)
    wait_for(lambda: len(replica.info("keyspace")) == 2)

    master.stop()
    assert blocked.is_closed()
    assert "upstream unavailable" in person.call("SET", "lost", 1)
    assert service.incr("n") == 2
    assert person.call("GET", "k") == b"kept"
    assert b"blpop" not in replica.connect().call("INFO", "commandstats")
    assert person.call("GET", "lost") is None

    proxy.stop()
    old, new = (f"127.0.0.1:{server.port}" for server in (master, replica))
    assert [record["node"] for record in proxy.records(command="INCRBY", outcome="ok")] \
        == [old, new]
    assert [(record["outcome"], record["node"]) for record in proxy.records(command="BLPOP")] \
        == [("unknown", old)]
    verify(proxy)


def test_clients_of_the_old_master_are_closed(start_redis, start_sentinels, any_program, gate):
    master, replica = start_pair(start_redis, program=any_program)
    (sentinel,) = start_sentinels(1, master, replicas=[replica], program=any_program)
    proxy = gate(before([sentinel]), master)
    idle, listening, tail, fresh = (proxy.connect("oncall") for _ in range(4))
    assert idle.call("SET", "k", 1) == "OK"
    listening.call("SUBSCRIBE", "news")
    tail.call("SUBSCRIBE", "__tail__:s")
    assert b"waiting" in tail.read()[2] and b"connected" in tail.read()[2]

    wait_for(lambda: sentinel.connect().call("SENTINEL", "FAILOVER", NAME) == "OK")
    assert idle.is_closed() and listening.is_closed() and tail.is_closed()
    proxy.wait_log(f"the master is 127.0.0.1:{replica.port}")
    assert "no longer allowed" not in proxy.log
    assert fresh.call("SET", "after", 1) == "OK"
    assert replica.connect().call("GET", "after") == b"1"


def test_a_sentinel_that_missed_a_failover_is_outvoted(start_redis, start_sentinels, gate):
    """The two have never met, as if a partition kept each with its own master."""
    old, new = named(start_redis, "old", "new")
    (stale,) = start_sentinels(1, old, "config-epoch 1")
    (current,) = start_sentinels(1, new, "config-epoch 2")
    policy = before([stale, current])
    proxy = gate(policy, old)
    client = proxy.connect("oncall")
    assert client.call("GET", "name") == b"new"
    reload(proxy, policy)
    asked = int(stale.info("stats")["total_commands_processed"])
    while int(stale.info("stats")["total_commands_processed"]) < asked + 8:
        asked += 1  # for the INFO itself
        assert client.call("GET", "name") == b"new"
    assert old.calls("GET") == 0

    # Once nobody names the later master, epochs may just have been counted afresh.
    current.stop()
    wait_for(lambda: served_by(proxy) == b"old")


def test_a_replica_is_not_taken_for_the_master(start_redis, start_sentinels, gate):
    (server,) = named(start_redis, "here")
    server.call("REPLICAOF", "127.0.0.1", free_port())
    proxy = gate(before(start_sentinels(1, server)), server)
    assert "upstream unavailable" in served_by(proxy)
    proxy.wait_log("it is a replica just now")
    server.call("REPLICAOF", "NO", "ONE")
    assert served_by(proxy) == b"here"


def test_the_proxy_outlasts_its_sentinels(start_redis, start_sentinels, gate):
    (server,) = named(start_redis, "here")
    sentinels = start_sentinels(2, server)
    for sentinel in sentinels:
        sentinel.stop()
    proxy = gate(before(sentinels, monitored()), server)
    assert "upstream unavailable" in served_by(proxy) and of_main(proxy, "upstream_down") == 1
    proxy.wait_log("cannot learn the master from the Sentinel .*refused")
    sentinels[1].start()
    wait_for(lambda: served_by(proxy) == b"here")
    assert of_main(proxy, "upstream_down") == 0
    sentinels[1].stop()
    wait_for(lambda: proxy.log.count("cannot learn") == 3)
    assert served_by(proxy) == b"here"


def test_a_sentinel_that_hangs_holds_nobody_up(start_redis, start_sentinels, gate):
    (server,) = named(start_redis, "here")
    sentinels = start_sentinels(3, server)
    with sentinels[0].paused():
        assert served_by(gate(before(sentinels), server)) == b"here"


def test_a_reload_changes_the_sentinels_or_the_master(start_redis, start_sentinels, gate):
    first, second = named(start_redis, "first", "second")
    sentinels = start_sentinels(2, first, "config-epoch 9")
    sentinels[1].call("SENTINEL", "MONITOR", "other", "127.0.0.1", second.port, 1)
    proxy = gate(before(sentinels), first)
    client = proxy.connect("oncall")
    assert client.call("GET", "name") == b"first"
    reload(proxy, before(sentinels[1:]))
    assert client.call("GET", "name") == b"first"

    reload(proxy, before(sentinels[1:], master="other"))
    assert client.is_closed() and served_by(proxy) == b"second"
    reload(proxy, before(sentinels[1:], master="typo"))
    assert "upstream unavailable" in served_by(proxy)
    proxy.wait_log("correct sentinel.master")
    reload(proxy, before([first]))
    proxy.wait_log("it is no Sentinel")


@pytest.mark.parametrize("wanted, given, works", [
    (None, None, True), ("gate-secret", None, True), ("own-secret", "own-secret", True),
    ("own-secret", None, False)], ids=["none", "the upstream's", "their own", "missing"])
def test_sentinels_are_reached_over_tls_with_a_login(
        start_redis, start_sentinels, gate, pki, tmp_path, wanted, given, works):
    server = start_redis("user gate on >gate-secret ~* &* +@all", tls=pki, password="secret")
    server.call("SET", "name", "here")
    accounts = ["user default off", f"user gate on >{wanted} +hello +sentinel|master "
                                    "+sentinel|get-master-addr-by-name"]
    sentinels = start_sentinels(1, server, "auth-pass secret", tls=pki,
                                config=["tls-replication yes", *(accounts if wanted else [])])
    (tmp_path / "redis").write_text("gate-secret")
    (tmp_path / "sentinel").write_text(given or "")
    login = given and {"user": "gate", "password_file": tmp_path / "sentinel"}
    proxy = gate(before(sentinels, login=login, ca=pki.ca, user="gate",
                        password_file=tmp_path / "redis"), server)
    assert (served_by(proxy) == b"here") == works
    assert ("set upstream.sentinel.password_file" in proxy.log) != works
    assert "secret" not in proxy.log
