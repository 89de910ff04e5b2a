"""Reloads, freezes and the end of a grant: what changes at once, and who is closed."""

import datetime
import shutil
import signal
import socket
import ssl

import pytest

from harness import READ, UNRESTRICTED, Client, Error, free_port, pairs, password_of, wait_for
from harness.metrics import monitored, of_main, port_of
from harness.outcomes import assert_refused
from harness.pki import Pki
from harness.preload import skip_time
from harness.trail import reload

OTHER_PASSWORD = "sha256:" + "ab" * 32
GUARD = {"users": {"guard": {"grants": [{"allow": [*UNRESTRICTED, "freeze", "admin"]}]}}}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_reload_swaps_rights_users_certificates_and_listeners(gate, redis, pki, tmp_path):
    new = Pki(tmp_path / "new")
    cert, key = shutil.copy(pki.cert, tmp_path), shutil.copy(pki.key, tmp_path)
    tls = {"tls": {"cert": cert, "key": key}}
    proxy = gate({**tls, "connections": {"gone": {}}})
    old_ports = proxy.port(), proxy.port("gone")
    kept, gone = proxy.connect("support1"), proxy.connect("support1", connection="gone")
    assert kept.call("SELECT", 3) == "OK"
    assert_refused(redis, kept, ["INCR k"])

    shutil.copy(new.cert, cert), shutil.copy(new.key, key)
    reload(proxy, {**tls, "users": {"support1": {"roles": ["operator"]}, "late": {"roles": []}},
                   "connections": {"main": {"listen": f"127.0.0.1:{free_port()}"}, "added": {}}})
    assert kept.call("INCR", "k") == 1 and list(redis.snapshot()) == [(3, b"k")]
    assert gone.is_closed() and not any(map(is_listening, old_ports))
    for name in ("main", "added"):
        assert proxy.connect("late", connection=name, tls=new.context()).call("PING") == "PONG"
    with pytest.raises(ssl.SSLCertVerificationError):
        proxy.connect()
    assert len({record["note"] for record in proxy.wait_records(2, event="policy")}) == 2


def test_a_reload_that_fails_changes_nothing(gate, redis, pki):
    proxy = gate()
    clients, port = [proxy.connect(user) for user in ("support1", "oncall")], proxy.port()
    added, metrics = f"127.0.0.1:{free_port()}", monitored()
    change = {**metrics, "users": {"support1": {"roles": ["operator"]}, "oncall": None},
              "connections": {"main": {"listen": added}}}
    busy = f"127.0.0.1:{redis.port}"

    def with_connection(**settings):
        return {"connections": {**change["connections"], "more": settings}}

    faults = [
        ({"limits": {"max_client": 1}}, "did you mean 'max_clients'"),
        ({"tls": {"key": pki.audit_key}}, "does not match"),
        ({"tls": {"client_ca": "absent.crt"}}, "absent.crt"),
        ({"audit": {"signing_key": "absent.key"}}, "absent.key"),
        (with_connection(upstream={"url": redis.url, "password_file": "absent"}), "No such file"),
        (with_connection(listen=busy, upstream="unix:///a"), "already in use"),
        ({"metrics": {"listen": busy}}, "already in use"),
        (None, "cannot read the policy file"),
    ]
    for count, (fault, cause) in enumerate(faults, 1):
        proxy.rewrite({**change, **fault}) if fault else proxy.path.unlink()
        proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: proxy.log.count("reload failed") == count)
        assert cause in proxy.log.splitlines()[-1]
        assert not is_listening(int(added.partition(":")[2])) and not is_listening(port_of(metrics))
        assert_refused(redis, clients[0], ["SET k v"])
        assert clients[1].call("PING") == "PONG"
    with Client(port, pki.context()) as late:
        assert late.call("AUTH", "oncall", password_of("oncall")) == "OK"
    proxy.stop()
    outcomes = [record.get("outcome") for record in proxy.records(event="policy")]
    assert outcomes == [None] + ["error"] * len(faults)


def test_a_reload_closes_those_whose_user_credential_or_upstream_changed(gate, redis, start_redis,
                                                                         tmp_path):
    redis.call("ACL", "SETUSER", "own", "on", ">one", ">two", "~*", "+@all")
    (tmp_path / "password").write_text("one")
    users = {name: {"roles": ["reader"]} for name in ("removed", "repassed", "demoted")}
    users["account"] = {"roles": ["reader"],
                        "upstream_login": {"user": "own", "password_file": tmp_path / "password"}}
    for name in ("renamed", "certified"):
        users[name] = {"certificate": name, "roles": ["reader"]}
    proxy = gate({"users": users, "connections": {"moved": {}, "local": {"plaintext": True}}})
    closed = [proxy.connect(user) for user in ("removed", "repassed", "account")] + [
        proxy.connect(certificate="renamed"), proxy.connect("oncall", connection="moved"),
        proxy.connect("oncall", connection="local")]
    kept = [proxy.connect("oncall"), proxy.connect("demoted"),
            proxy.connect(certificate="certified")]
    stranger = proxy.connect()
    assert [client.call("GET", "k") for client in closed + kept] == [None] * 9

    del users["removed"]
    users["repassed"]["password"] = users["certified"]["password"] = OTHER_PASSWORD
    users["renamed"]["certificate"] = "another"
    users["demoted"]["roles"] = []
    users["account"]["upstream_login"]["user"] = "another"
    reload(proxy, {"users": users,
                   "connections": {"moved": {"upstream": start_redis().url}, "local": {}}})
    assert [client.is_closed() for client in closed] == [True] * 6
    assert [client.call("PING") for client in kept] == ["PONG"] * 3
    assert_refused(redis, kept[1], ["GET k"])
    assert stranger.call("AUTH", "repassed", password_of("repassed")).code == "WRONGPASS"
    assert stranger.call("AUTH", "oncall", password_of("oncall")) == "OK"


@pytest.mark.parametrize("cause", ["reload", "until"])
def test_waiting_clients_are_closed_when_their_right_ends(gate, redis, clock_skip, cause):
    end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
    lasting = {"allow": [*READ, "write"], "keys": "kept", "channels": "kept"}
    ending = {"allow": [*UNRESTRICTED, "admin"], "until": end.isoformat(timespec="seconds")}
    proxy = gate({"users": {"app": {"grants": [lasting, ending]}}}, env=clock_skip)

    def waiting(*words):
        client = proxy.connect("app")
        client.send(*words)
        assert words[0] in ("BLPOP", "XREAD") or not isinstance(client.read(), Error)
        return client

    closed = [waiting("BLPOP", "lost", 0), waiting("XREAD", "BLOCK", 0, "STREAMS", "lost", "$"),
              waiting("SUBSCRIBE", "lost")]
    blocked, subscribed, idle = (waiting("BLPOP", "kept", 0), waiting("SUBSCRIBE", "kept"),
                                 waiting("GET", "lost"))
    redis.wait_blocked(3)
    monitor = waiting("MONITOR")
    if cause == "reload":
        reload(proxy, {"users": {"app": {"grants": [lasting]}}})
    else:
        skip_time(clock_skip, 3601)

    assert [client.is_closed() for client in (*closed, monitor)] == [True] * 4
    redis.wait_blocked(1)
    redis.call("RPUSH", "kept", "v"), redis.call("PUBLISH", "kept", "v")
    assert blocked.read()[-1] == subscribed.read()[-1] == b"v"
    assert_refused(redis, idle, ["GET lost"])


def test_settings_that_take_a_restart_are_named(gate):
    proxy = gate({"workers": 1})
    reload(proxy, {"workers": 3, "audit": {"path": "elsewhere"}})
    assert "warning workers has changed" in proxy.log
    assert "warning audit.path has changed" in proxy.log
    assert proxy.connect("oncall").call("GET", "k") is None and not proxy.store.exists()


def test_200_reloads_give_50_busy_clients_no_error(gate, redis):
    def policy(turn):
        return {"masks": [{"name": "card", "keys": ["orders:*", f"spare:{turn}"]}],
                "users": {f"visitor{turn}": {"roles": ["reader"]},
                          "writer": {"grants": [{"allow": [*READ, "write"]}]}}}

    redis.call("SET", "orders:1", "4242")
    proxy = gate(policy(0))
    clients = [proxy.connect(user) for user in ("writer", "oncall") * 25]
    rounds = 0
    for turn in range(1, 201):
        proxy.rewrite(policy(turn))
        proxy.process.send_signal(signal.SIGHUP)
        while True:
            rounds += 1
            for number, client in enumerate(clients):
                client.send_bytes(b"GET orders:1\r\nINCR n%d\r\n" % number)
            for number, client in enumerate(clients):
                shown = b"4242" if number % 2 else "••••".encode()
                assert [client.read(), client.read()] == [shown, rounds]
            if proxy.log.count(" reload") == turn:
                break
    assert proxy.log.count("reloaded") == 200
    assert "closed client" not in proxy.log


def test_a_freeze_refuses_every_write_and_closes_blocked_writers(gate, redis):
    redis.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    proxy = gate({**GUARD, **monitored(), "connections": {"other": {}}})
    guard, popper, consumer, follower, batch = (proxy.connect("guard") for _ in range(5))
    popper.send("BLPOP", "queue", 0)
    consumer.send("XREADGROUP", "GROUP", "g", "c", "BLOCK", 0, "STREAMS", "s", ">")
    follower.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    assert batch.pipeline(("MULTI",), ("INCR", "k")) == ["OK", "QUEUED"]
    redis.wait_blocked(3)
    assert proxy.connect("oncall").call("GATE", "FREEZE", "why").code == "NOPERM"
    assert guard.call("GATE", "FREEZE", " ").code == "ERR"
    assert of_main(proxy, "frozen") == 0

    assert guard.call("GATE", "FREEZE", "an incident") == "OK"
    assert popper.is_closed() and consumer.is_closed()
    redis.wait_blocked(1)
    assert_refused(redis, guard, ["SET k v", "PUBLISH c m", "XACK s g 1-1", "GETEX k PERSIST",
                                  "REASON why FLUSHALL"], saying="frozen")
    assert batch.call("EXEC").code == "EXECABORT" and guard.call("GET", "k") is None
    assert of_main(proxy, "frozen") == 1
    assert proxy.connect("guard", connection="other").call("XADD", "s", "1-1", "f", "v") == b"1-1"
    assert follower.read()[0][0] == b"s"


def test_a_freeze_and_a_thaw_outlast_reloads_restarts_and_crashes(gate, redis):
    proxy = gate(GUARD)

    def is_frozen():
        client = proxy.connect("guard")
        frozen = dict(pairs(client.call("GATE", "WHOAMI")))[b"frozen"]
        assert isinstance(client.call("INCR", "k"), Error) == bool(frozen)
        return frozen

    for word, expected in [("FREEZE", True), ("THAW", False)]:
        assert proxy.connect("guard").call("GATE", word, "an incident") == "OK"
        proxy.kill()
        proxy.rewrite({**GUARD, "connections": {"main": {}, "other": {}}})
        proxy.start()
        reload(proxy, GUARD)
        assert is_frozen() == expected
        proxy.restart()
        assert is_frozen() == expected
    assert redis.call("GET", "k") == b"2"
    assert [(record["command"], record["user"], record["reason"])
            for record in proxy.records(event="freeze")] == [
        (f"GATE {word}", "guard", "an incident") for word in ("FREEZE", "THAW")]
