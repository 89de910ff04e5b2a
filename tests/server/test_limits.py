"""Each limit, just under and just over; failed logins; and running out of descriptors."""

import contextlib
import json
import resource
import socket

from harness import Client, Closed, Error, encode, password_of, wait_for
from harness.metrics import fetch, monitored, of_main, scrape
from harness.preload import skip_time
from harness.process import TIMEOUT
from harness.rest import wait_for_rest
from harness.trail import reload

MASKS = {"masks": [{"name": "card", "keys": ["orders:*"], "paths": ["$..card"]}]}
PLAIN = {"connections": {"main": {"plaintext": True}}}


def test_max_clients(gate):
    policy = {**monitored(), "limits": {"max_clients": 3}}
    proxy = gate(policy)
    clients = [proxy.connect("oncall") for _ in range(3)]
    extra = proxy.connect()
    assert "limits.max_clients" in extra.read() and extra.is_closed()
    assert [client.call("PING") for client in clients] == ["PONG"] * 3

    # One that is being turned away takes nobody's place.
    with socket.create_connection(("127.0.0.1", proxy.port())):
        wait_for(lambda: of_main(proxy, "clients_turned_away_total") == 2)
        clients.pop().close()
        wait_for(lambda: of_main(proxy, "clients") == 2)
        clients.append(proxy.connect("oncall"))

    reload(proxy, {**policy, "limits": {"max_clients": 1}})
    assert [client.call("PING") for client in clients] == ["PONG"] * 3
    assert "limits.max_clients" in proxy.connect().read()


def test_max_request_for_a_command(gate, redis):
    proxy = gate({"limits": {"max_request": 2000}})
    for write in (encode, lambda *words: " ".join(words).encode() + b"\r\n"):
        room = 2000 - len(write("APPEND", "k", "v" * 1000)) + 1000
        client = proxy.connect("oncall")
        redis.call("DEL", "k")
        client.send_bytes(write("APPEND", "k", "v" * room) + write("APPEND", "k", "v" * (room + 1)))
        assert client.read() == room
        assert "limits.max_request" in client.read() and client.is_closed()
        assert redis.call("STRLEN", "k") == room


def test_a_client_that_is_still_sending_hears_of_max_request(gate, redis):
    proxy = gate({"limits": {"max_request": "1MiB"}})
    result = proxy.cli("oncall", "-x", "SET", "k", input="v" * 30_000_000)
    assert "limits.max_request" in result.stdout + result.stderr
    proxy.wait_log("closed client .*oncall.*limits.max_request")
    assert redis.call("DBSIZE") == 0


def test_max_request_for_a_transaction(gate, redis):
    client = gate({"limits": {"max_request": 2000}}).connect("oncall")
    room = 1000 - len(encode("APPEND", "k", "v" * 900)) + 900

    def transact(extra):
        return client.pipeline(("MULTI",), ("APPEND", "k", "v" * room),
                               ("APPEND", "k", "v" * (room + extra)), ("EXEC",))[2:]

    assert transact(0) == ["QUEUED", [room, 2 * room]]
    refusal, end = transact(1)
    assert "limits.max_request" in refusal and end.code == "EXECABORT"
    assert redis.call("STRLEN", "k") == 2 * room


def test_the_limits_before_login(gate):
    proxy = gate()
    for fits, too_much in [(["ECHO"] * 10, ["ECHO"] * 11),
                           (["ECHO", "v" * 16384], ["ECHO", "v" * 16385])]:
        for write in (encode, lambda *words: " ".join(words).encode() + b"\r\n"):
            client = proxy.connect()
            client.send_bytes(write(*fits))
            assert client.read().code == "NOAUTH"
            client.send_bytes(write(*too_much))
            assert "Protocol error: unauthenticated" in client.read() and client.is_closed()


def test_max_held_reply(gate, redis):
    proxy = gate({**MASKS, "limits": {"max_held_reply": 2000}})
    room = 2000 - len("$1000\r\n\r\n")
    redis.call("MSET", "orders:fits", "v" * room, "orders:over", "v" * (room + 1),
               "plain", "v" * 5000)
    for user, shown in [("support1", "••••".encode()), ("oncall", b"v" * room)]:
        client = proxy.connect(user)
        assert client.pipeline(("GET", "orders:fits"), ("GET", "plain")) == [shown, b"v" * 5000]
        assert "limits.max_held_reply" in client.call("GET", "orders:over")
        assert client.is_closed()


def test_max_held_reply_covers_transactions_and_messages_without_a_mask(gate, redis):
    proxy = gate({"limits": {"max_held_reply": 2000}})
    client, subscriber = proxy.connect("oncall"), proxy.connect("oncall")
    room = 2000 - len("*1\r\n$1000\r\n\r\n")
    redis.call("MSET", "fits", "v" * room, "over", "v" * (room + 1))
    assert client.pipeline(("MULTI",), ("GET", "fits"), ("EXEC",))[2] == [b"v" * room]
    assert "limits.max_held_reply" in client.pipeline(("MULTI",), ("GET", "over"), ("EXEC",))[2]

    subscriber.call("SUBSCRIBE", "news")
    room = 2000 - len(encode("message", "news", "v" * 1000)) + 1000
    redis.call("PUBLISH", "news", "v" * room)
    assert subscriber.read()[2] == b"v" * room
    redis.call("PUBLISH", "news", "v" * (room + 1))
    assert "limits.max_held_reply" in subscriber.read()
    assert subscriber.is_closed() and "limits.max_held_reply" in proxy.log


def test_max_memory(gate, redis):
    proxy = gate({**monitored(), "limits": {"max_memory": "1MiB"}})
    small, large = proxy.connect("oncall"), proxy.connect("oncall")
    queued = ("APPEND", "k", "v" * 5000)
    assert small.pipeline(("MULTI",), queued) == ["OK", "QUEUED"] and large.call("MULTI") == "OK"
    while scrape(proxy)["buffer_bytes"] < (1 << 20) - 30000:
        assert large.call(*queued) == "QUEUED"

    with contextlib.suppress(Closed, OSError):
        for _ in range(8):
            if (reply := large.call(*queued)) != "QUEUED":
                break
    assert "limits.max_memory" in (reply if reply != "QUEUED" else large.read())
    assert large.is_closed() and small.call("EXEC") == [5000]
    assert scrape(proxy)["clients_evicted_total"] == 1


def test_max_json_depth(gate, redis):
    def nested(depth, card):
        return json.dumps({"card": card, "rest": json.loads("[" * (depth - 1) + "]" * (depth - 1))},
                          ensure_ascii=False).encode()

    redis.call("MSET", "orders:fits", nested(5, "4242"), "orders:over", nested(6, "4242"))
    client = gate({**MASKS, "limits": {"max_json_depth": 5}}).connect("support1")
    assert client.call("MGET", "orders:fits", "orders:over") == [nested(5, "••••"), "••••".encode()]


def test_the_timeouts(gate, pki, clock_skip):
    limits = {"handshake_timeout": "1000s", "login_timeout": "2000s"}
    proxy = gate({**monitored(), "workers": 1, "limits": limits}, env=clock_skip)
    slow, mute = (socket.create_connection(("127.0.0.1", proxy.port()), TIMEOUT) for _ in range(2))
    member, late, stranger = proxy.connect("oncall"), proxy.connect(), proxy.connect()
    assert [client.call("PING").code for client in (late, stranger)] == ["NOAUTH"] * 2

    def skip(seconds):
        skip_time(clock_skip, seconds)
        assert member.call("PING") == member.call("PING") == "PONG"  # the loop has looked up

    skip(980)
    with pki.context().wrap_socket(slow, server_hostname="127.0.0.1") as greeted, mute:
        greeted.sendall(encode("AUTH", "oncall", password_of("oncall")))
        assert greeted.recv(99) == b"+OK\r\n"
        skip(20)
        assert mute.recv(1) == b""
    proxy.wait_log("no TLS handshake within limits.handshake_timeout")
    skip(980)
    assert late.call("AUTH", "oncall", password_of("oncall")) == "OK"
    skip(20)
    assert "limits.login_timeout" in stranger.read() and stranger.is_closed()
    skip(100000)
    assert late.call("PING") == "PONG"


def test_failed_logins_slow_only_that_user_at_that_address(gate, clock):
    proxy = gate({**PLAIN, **monitored(), "workers": 1}, env=clock.environment)
    guesser, member = proxy.connect(), proxy.connect("support1")
    guesser.send_bytes(b"".join(encode("AUTH", "oncall", f"guess{n}") for n in range(6)))
    assert [guesser.read().code for _ in range(3)] == ["WRONGPASS"] * 3
    for delay_ms in 100, 200, 400:
        clock.advance(delay_ms - 1)
        assert member.call("PING") == "PONG" and guesser.is_silent(0)  # the loop has looked up
        clock.advance(1)
        assert guesser.read().code == "WRONGPASS"

    # Each waits 0.8 s longer than the one before, and none may wait over 10 s.
    flood = [proxy.connect() for _ in range(30)]
    for n, client in enumerate(flood, 6):
        client.send("AUTH", "oncall", f"guess{n}")
    wait_for(lambda: of_main(proxy, "failed_logins_total") >= 6 + 30 - 14)
    wait_for_rest()
    assert any("too many failed logins" in client.read() for client in flood
               if client.has_news())

    assert proxy.connect("support1").call("PING") == "PONG"
    with socket.create_connection(("127.0.0.1", proxy.port()), TIMEOUT, ("127.0.0.2", 0)) as other:
        other.sendall(encode("AUTH", "oncall", password_of("oncall")))
        assert other.recv(99) == b"+OK\r\n"


def test_running_out_of_descriptors(gate, redis, start_redis):
    proxy = gate({**monitored(), "workers": 1, "connections": {
        "main": {"plaintext": True}, "other": {"upstream": start_redis().url}}}, start=False)
    proxy.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert "warning the limit on open files is 64" in proxy.log
    linked, unlinked = proxy.connect("oncall"), proxy.connect("oncall", connection="other")
    assert linked.call("INCR", "k") == 1

    with contextlib.ExitStack() as crowd:
        for _ in range(64):
            crowd.enter_context(Client(proxy.port()))
        proxy.wait_log("cannot accept clients: Too many open files")
        waiting = proxy.connect()
        waiting.send("AUTH", "oncall", password_of("oncall"))
        assert linked.call("REASON", "why", "INCR", "k") == 2
        assert "upstream unavailable" in unlinked.call("INCR", "k")
        assert waiting.is_silent(0.3)
    assert waiting.read() == "OK"
    wait_for(lambda: not isinstance(unlinked.call("GET", "k"), Error))
    assert fetch(proxy, "/healthz")[0] == 200
    assert proxy.log.count("cannot accept clients") <= 2
