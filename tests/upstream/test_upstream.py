"""The way to Redis: TLS, sockets, credentials, outages, and servers that are not what they seem."""

import contextlib
import os
import signal

import pytest

from harness import Closed, Error, encode, free_port, wait_for
from harness.mock import Mock
from harness.pki import Pki
from harness.process import run

PASSWORD = "open-sesame-4711"
WORKER = {"worker": {"roles": ["operator"], "service": True}}


def before_each(upstreams):
    """A policy with one connection for each named upstream."""
    return {"connections": {"main": None, **{name: {"upstream": upstream}
                                             for name, upstream in upstreams.items()}}}


def assert_works(proxy, redis, connection, user="oncall"):
    assert proxy.connect(user, connection=connection).call("SET", connection, user) == "OK"
    assert redis.call("GETDEL", connection) == user.encode()


def assert_unavailable(proxy, connection, cause, user="oncall"):
    """The client learns only that nothing ran. The cause is for the log."""
    reply = proxy.connect(user, connection=connection).call("SET", "refused", 1)
    assert reply.text.startswith("ERR upstream unavailable") and cause not in reply, connection
    assert cause in proxy.wait_log(rf"connection {connection}: upstream .* unavailable: .*\n")[0]


def test_tls_is_verified(gate, start_redis, pki, tmp_path):
    stranger = Pki(tmp_path / "stranger")
    redis = start_redis("tls-auth-clients yes", tls=pki)
    cert, key = pki.issue("proxy")
    strange_cert, strange_key = stranger.issue("proxy")
    good = {"url": redis.url, "ca": pki.ca, "cert": cert, "key": key}
    proxy = gate(before_each({
        "address": good,
        "name": {**good, "url": f"rediss://localhost:{redis.port}"},
        "wrong-ca": {**good, "ca": stranger.ca},
        "system-roots": {**good, "ca": None},
        "no-cert": {**good, "cert": None, "key": None},
        "wrong-cert": {**good, "cert": strange_cert, "key": strange_key},
        "no-tls": f"redis://127.0.0.1:{redis.port}",
    }), redis)

    assert_works(proxy, redis, "address")
    assert_works(proxy, redis, "name")
    assert_unavailable(proxy, "wrong-ca", "certificate was refused")
    assert_unavailable(proxy, "system-roots", "certificate was refused")
    assert_unavailable(proxy, "no-cert", "upstream.cert")
    assert_unavailable(proxy, "wrong-cert", "upstream.cert")
    assert_unavailable(proxy, "no-tls", "rediss://")
    assert redis.snapshot() == {}


def test_a_certificate_for_another_host_is_refused(gate, start_redis, pki, tmp_path):
    redis = start_redis(tls=pki)
    cert, key = tmp_path / "other.crt", tmp_path / "other.key"
    made = run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=other",
               "-addext", "subjectAltName=DNS:other.invalid", "-out", cert, "-keyout", key)
    assert made.returncode == 0, made.stderr
    redis.call("CONFIG", "SET", "tls-cert-file", cert, "tls-key-file", key)
    proxy = gate(before_each({
        "address": {"url": redis.url, "ca": cert},
        "name": {"url": f"rediss://localhost:{redis.port}", "ca": cert},
    }), redis)

    assert_unavailable(proxy, "address", "IP address mismatch")
    assert_unavailable(proxy, "name", "hostname mismatch")
    assert redis.call("DBSIZE") == 0


def test_unix_sockets_and_host_names(gate, start_redis, redis):
    local = start_redis(unix=True)
    proxy = gate(before_each({
        "socket": local.url,
        "missing": f"{local.url}.gone",
        "name": f"redis://localhost:{redis.port}",
    }))
    assert_works(proxy, local, "socket")
    assert_works(proxy, redis, "name")
    assert_unavailable(proxy, "missing", "No such file")
    local.restart()
    assert_works(proxy, local, "socket")


def test_credentials(gate, start_redis, tmp_path):
    redis = start_redis(f"user proxy on >{PASSWORD}-2 ~* +@all", password=PASSWORD)
    for name, text in {"right": f"{PASSWORD}\n", "own": f"{PASSWORD}-2\r\n",
                       "wrong": f"{PASSWORD}-3"}.items():
        (tmp_path / name).write_text(text)
    url = {"url": redis.url}
    proxy = gate({**before_each({
        "file": {**url, "password_file": tmp_path / "right"},
        "variable": {**url, "password_env": "UPSTREAM_PASSWORD"},
        "account": {**url, "user": "proxy", "password_file": tmp_path / "own"},
        "wrong": {**url, "user": "proxy", "password_file": tmp_path / "wrong"},
        "none": url,
    }), "users": {"analyst": {"roles": ["operator"], "upstream_login": {
        "user": "reports", "password_file": tmp_path / "wrong"}}}}, redis,
        env={**os.environ, "UPSTREAM_PASSWORD": PASSWORD})

    for connection in ("file", "variable", "account"):
        assert_works(proxy, redis, connection)
    assert b" user=proxy " in redis.call("CLIENT", "LIST")
    assert_unavailable(proxy, "wrong", "refused the password of its user 'proxy'")
    assert_unavailable(proxy, "none", "upstream.password_file")
    assert_unavailable(proxy, "file", "refused the password of its user 'reports'", "analyst")
    assert_works(proxy, redis, "file")
    assert redis.snapshot() == {}
    proxy.stop()
    assert PASSWORD not in proxy.log + str(proxy.records())


def test_it_starts_without_redis_and_recovers(gate, redis):
    redis.stop()
    proxy = gate({"users": WORKER})
    person, service = proxy.connect("oncall", protocol=3), proxy.connect("worker")
    for reply in person.pipeline(*[("INCR", "tries")] * 3):
        assert reply.text.startswith("ERR upstream unavailable")
    service.send("INCR", "tries")
    assert service.is_closed()
    assert proxy.log.count("Connection refused") == 1

    redis.start()
    assert person.pipeline(("INCR", "tries"), ("HGETALL", "none")) == [1, []]
    assert proxy.connect("worker").call("INCR", "tries") == 2
    proxy.wait_log("the upstream is back")


def test_a_restart_closes_only_the_clients_that_lost_something(gate, redis):
    proxy = gate()
    idle = proxy.connect("oncall", protocol=3)
    assert idle.call("SELECT", 2) == "OK"
    losers = []
    for command in [("WATCH", "key"), ("SUBSCRIBE", "news"), ("CLIENT", "TRACKING", "ON")]:
        losers.append(proxy.connect("oncall", protocol=3))
        assert not isinstance(losers[-1].call(*command), Error)
    losers.append(proxy.connect("oncall"))
    losers[-1].send("BLPOP", "queue", 0)
    redis.wait_blocked(1)

    redis.restart()
    assert [client.is_closed() for client in losers] == [True] * 4
    assert idle.call("HSET", "hash", "field", 1) == 1
    assert idle.call_raw("HGETALL", "hash").startswith(b"%1")
    assert list(redis.snapshot()) == [(2, b"hash")]
    assert redis.calls("BLPOP") == 0


def test_a_command_on_a_dead_link_is_never_resent(gate, redis):
    proxy = gate()
    client = proxy.connect("oncall")
    redis.call("CLIENT", "PAUSE", 60000, "WRITE")
    client.send_bytes(encode("EXISTS", "count") + encode("INCR", "count"))
    redis.wait_blocked(1)
    redis.restart()

    assert client.read() == 0
    assert client.is_closed()
    assert proxy.wait_records(command="INCR")[0]["outcome"] == "unknown"
    assert proxy.connect("oncall").call("GET", "count") is None
    assert redis.calls("INCR") == 0


def test_a_reply_cut_short_is_not_completed(gate, redis):
    redis.call("SETRANGE", "large", 64 << 20, "x")
    client = gate().connect("oncall")
    client.send("GET", "large")
    wait_for(client.has_news, "the start of the reply")
    redis.stop()
    with pytest.raises(Closed):
        client.read()


def test_a_value_that_redis_will_not_take_closes_only_its_client(gate, start_redis):
    redis = start_redis("proto-max-bulk-len 1mb")
    proxy = gate(upstream=redis)
    client = proxy.connect("oncall")
    with contextlib.suppress(Closed):
        assert "invalid bulk length" in client.call("SET", "large", bytes(32 << 20))
    assert client.is_closed()
    assert proxy.connect("oncall").call("DBSIZE") == 0


def test_a_frozen_redis_times_out_and_recovers(gate, redis):
    proxy = gate({"limits": {"handshake_timeout": "300ms"},
                  "connections": {"main": {"plaintext": True}}})
    redis.process.send_signal(signal.SIGSTOP)
    assert_unavailable(proxy, "main", "no answer within limits.handshake_timeout")
    redis.process.send_signal(signal.SIGCONT)
    client = proxy.connect("oncall")
    wait_for(lambda: client.call("DBSIZE") == 0)


def test_a_server_that_is_not_redis_gets_no_command(gate, redis, tmp_path):
    secret = PASSWORD.encode()
    cases = {
        "web": (b"HTTP/1.1 400 Bad Request\r\n\r\n", "not RESP"),
        "agreeable": (b"+OK\r\n", "not Redis's"),
        "old": (b"-ERR unknown command `HELLO`, with args: `%b`\r\n" % secret, "6.2 or later"),
        "quoting": (b"-ERR bad '%b'\r\n" % secret, "refused HELLO"),
        "blurting": (b"-%b is wrong\r\n" % secret, "refused HELLO"),
        "full": (b"-ERR max number of clients reached\r\n", "maxclients"),
        "protected": (b"-DENIED Redis is running in protected mode\r\n", "protected mode"),
        "endless": (b"$1000000\r\n", "not Redis's"),
        "sentinel": (b"*4\r\n+id\r\n:1\r\n+mode\r\n+sentinel\r\n", "upstream.sentinel"),
    }
    (tmp_path / "password").write_text(PASSWORD)
    with contextlib.ExitStack() as cleanup:
        mocks = {name: cleanup.enter_context(Mock(answer)) for name, (answer, _) in cases.items()}
        proxy = gate(before_each({name: {"url": mock.url, "password_file": tmp_path / "password"}
                                  for name, mock in mocks.items()}))
        for name, (_, cause) in cases.items():
            assert_unavailable(proxy, name, cause)
            assert mocks[name].received == encode("HELLO", 2, "AUTH", "default", PASSWORD)
    assert PASSWORD[:6] not in proxy.log


def test_a_cluster_node_is_refused(gate, start_redis):
    node = start_redis("cluster-enabled yes", f"cluster-port {free_port()}")
    assert_unavailable(gate(upstream=node), "main", "upstream.cluster")
    assert node.calls("SET") == 0


def test_a_new_cause_of_an_outage_is_logged(gate, start_redis):
    redis = start_redis(password=PASSWORD)
    redis.stop()
    proxy = gate(upstream=redis)
    assert_unavailable(proxy, "main", "Connection refused")
    redis.start()
    assert "upstream unavailable" in proxy.connect("oncall").call("DBSIZE")
    assert "upstream.password_file" in proxy.log


def test_an_account_that_fails_beside_one_that_works_is_logged_once(gate, redis, tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    login = {"user": "jobs", "password_file": tmp_path / "password"}
    proxy = gate({"users": {"support1": {"upstream_login": login}}})
    for _ in range(3):
        assert "upstream unavailable" in proxy.connect("support1").call("PING")
        assert proxy.connect("oncall").call("PING") == "PONG"
    assert (proxy.log.count("is unavailable"), proxy.log.count("is back")) == (1, 0)
    redis.call("ACL", "SETUSER", "jobs", "on", f">{PASSWORD}", "+@all")
    assert proxy.connect("support1").call("PING") == "PONG" and "is back" in proxy.log
