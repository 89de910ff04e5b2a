"""One client's state, and its coming and going: blocking, CLIENT REPLY, RESET, half-closed sockets,
links that die, and what it is told of the server."""

import contextlib
import random
import re
import signal

import pytest

from harness import READ, UNRESTRICTED, Closed, catalog, encode, password_of, wait_for
from harness.gate import TUNED
from harness.sharing import reset

LOGIN = ["AUTH", "oncall", password_of("oncall")]
ROOT = {"root": {"grants": [{"allow": [*UNRESTRICTED, "admin"]}]}}


def script(text):
    return b"".join(encode(*command.split()) for command in text.split("; "))


def test_commands_behind_a_blocked_one_wait_their_turn(gate, any_redis):
    client = gate().connect("oncall")
    any_redis.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    for blocking, waking, expected in [
        ("BLPOP q 0", "RPUSH q a", [b"q", b"a"]),
        ("BLMOVE q r LEFT LEFT 0", "RPUSH q a", b"a"),
        ("BZPOPMIN z 0", "ZADD z 1 a", [b"z", b"a", b"1"]),
        ("XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XADD s 1-1 f a",
         [[b"s", [[b"1-1", [b"f", b"a"]]]]]),
        ("XREAD BLOCK 0 STREAMS s $", "XADD s 2-1 f a", [[b"s", [[b"2-1", [b"f", b"a"]]]]]),
    ]:
        any_redis.call("DEL", "n")
        client.send_bytes(script(f"ECHO first; {blocking}; NOSUCH; INCR n"))
        assert client.read() == b"first"
        any_redis.wait_blocked(1)
        assert any_redis.call("EXISTS", "n") == 0
        any_redis.call(*waking.split())
        assert [client.read(), client.read().code, client.read()] == [expected, "ERR", 1]
    assert client.call("BLPOP", "q", 0.01) is None


def test_what_waits_behind_a_block_is_decided_when_it_is_sent(gate, redis):
    proxy = gate()
    reading, popping, probe = (proxy.connect("oncall") for _ in range(3))
    reading.send_bytes(script("XREAD BLOCK 0 STREAMS s $; SET k 1"))
    popping.send("BLPOP", "q", 0)
    redis.wait_blocked(2)
    proxy.rewrite({"environments": {"test": {"mode": "read-only"}}})
    proxy.process.send_signal(signal.SIGHUP)
    assert popping.is_closed()
    redis.wait_blocked(1)
    wait_for(lambda: probe.call("PERSIST", "k") != 0)
    redis.call("XADD", "s", "1-1", "f", "a")
    assert reading.read()[0][0] == b"s" and reading.read().code == "NOPERM"
    assert redis.call("EXISTS", "k") == 0


def test_however_a_blocked_client_leaves_redis_lets_go(gate, redis):
    proxy = gate()
    for leave in (lambda c: c.close(), lambda c: c.half_close(), reset):
        for waiting in (1, 5000):  # the second is more than the proxy parses ahead
            client = proxy.connect("oncall")
            client.send_bytes(script("BLPOP q 0") + script("INCR n") * waiting)
            redis.wait_blocked(1)
            leave(client)
            redis.wait_blocked(0)
    proxy.stop()
    assert redis.snapshot() == {}


@pytest.mark.parametrize("plaintext", [False, True])
def test_a_half_closed_client_gets_every_reply(gate, redis, plaintext):
    proxy = gate({"connections": {"main": {"plaintext": plaintext}}})
    large = b"x" * 5_000_000
    redis.call("SET", "large", large)
    for text, expected in [
        ("SET k 1; MULTI; INCR k; EXEC; GET large", ["OK", "OK", "QUEUED", [2], large]),
        ("SELECT 1; RPUSH q a b; BLPOP q 0; SET k 1; BLPOP q 0; GET k",
         ["OK", 2, [b"q", b"a"], "OK", [b"q", b"b"], b"1"]),
        ("ECHO a; BLPOP empty 0; SET never 1", [b"a"]),
    ]:
        client = proxy.connect()
        client.send_bytes(encode(*LOGIN) + script(text) + b"*1\r\n$4\r\nPI")
        client.half_close()
        assert [client.read() for _ in range(len(expected) + 1)] == ["OK", *expected], text
        assert client.is_closed()
    assert redis.call("EXISTS", "never") == 0


def test_client_reply_gives_the_bytes_that_redis_gives(gate, any_redis):
    clients = gate().connect("oncall"), any_redis.connect()
    for text in ["CLIENT REPLY OFF; INCR n; NOSUCH; MULTI; INCR n; EXEC; CLIENT REPLY ON",
                 "CLIENT REPLY SKIP; INCR n; INCR n",
                 "CLIENT REPLY SKIP; CLIENT REPLY SKIP; INCR n; INCR n",
                 "CLIENT REPLY SKIP; CLIENT REPLY ON; CLIENT REPLY MAYBE",
                 "CLIENT REPLY OFF; CLIENT REPLY SKIP; INCR n; INCR n; CLIENT REPLY ON",
                 "SETRANGE big 600000 x; CLIENT REPLY SKIP; GET big; INCR n"]:
        answers = []
        for client in clients:
            any_redis.call("FLUSHALL")
            client.send_bytes(script(f"{text}; GET n; ECHO end"))
            answers.append(list(iter(client.read_raw, b"$3\r\nend\r\n")))
        # The proxy's own syntax error goes on to say who found it.
        ours = [re.sub(rb"^(-ERR syntax error) .*respgate.*\r", rb"\1\r", each)
                for each in answers[0]]
        assert ours == answers[1], text


def test_reset_forgets_everything(gate, redis):
    client = gate().connect("oncall", 3)
    redis.call("SET", "k", "zero")
    client.pipeline(["SELECT", 1], ["CLIENT", "SETNAME", "x"], ["WATCH", "k"], ["SUBSCRIBE", "c"])
    client.send_bytes(script("CLIENT REPLY OFF; MULTI; SET k one; RESET; GET k"))
    assert [client.read(), client.read().code] == ["RESET", "NOAUTH"]
    assert client.pipeline(LOGIN, ["GET", "k"]) == ["OK", b"zero"]
    assert client.call_raw("CLIENT", "GETNAME") == b"$-1\r\n"
    wait_for(lambda: redis.call("PUBSUB", "NUMSUB", "c") == [b"c", 0])
    assert set(redis.snapshot()) == {(0, b"k")}


def test_a_lost_link_closes_only_clients_that_had_something_on_it(gate, redis):
    proxy = gate()
    idle, unwatched, blocked, subscribed, tracking = (proxy.connect("oncall", 3) for _ in range(5))
    idle.pipeline(["SELECT", 1], ["HSET", "h", "f", "v"])
    unwatched.pipeline(["WATCH", "k"], ["UNWATCH"])
    subscribed.call("SUBSCRIBE", "c")
    tracking.call("CLIENT", "TRACKING", "ON")
    blocked.send_bytes(script("BLPOP q 0; SET never 1"))
    redis.wait_blocked(1)
    for kind in ("normal", "pubsub"):
        redis.call("CLIENT", "KILL", "TYPE", kind)
    assert blocked.is_closed() and subscribed.is_closed() and tracking.is_closed()
    assert idle.call_raw("HGETALL", "h") == b"%1\r\n$1\r\nf\r\n$1\r\nv\r\n"
    assert unwatched.call("EXISTS", "never") == 0


def test_clients_and_links_may_vanish_at_any_stage(gate, redis):
    """Worth most under the sanitizers. The proxy must go on serving, and hold no link after."""
    proxy = gate({"masks": [{"name": "cards", "keys": ["app:*"], "fields": ["card"]}]})
    chance, data = random.Random(1), catalog.Dataset()
    data.seed(redis)
    plain = [encode(*data.words(example)) for example in catalog.available(redis, catalog.DATA)]
    tricky = [script(text) for text in (
        "MULTI", "EXEC", "DISCARD", "WATCH app:string", "SELECT 1", "SELECT 0", "HELLO 3",
        "BLPOP empty 0", "SUBSCRIBE app:channel; UNSUBSCRIBE", "CLIENT REPLY SKIP", "SOME.MODULE k",
        "REASON why DEL app:stream2", "GET big", "RESET; " + " ".join(LOGIN))]
    redis.call("SETRANGE", "big", 600_000, "x")

    for _ in range(150):
        with proxy.connect("oncall") as client, contextlib.suppress(Closed, OSError):
            commands = b"".join(chance.choice(chance.choice([plain, tricky])) for _ in range(20))
            client.send_bytes(script("PING") + commands[:chance.randrange(len(commands))])
            if chance.random() < 0.7:
                client.read()
            if chance.random() < 0.5:
                redis.call("CLIENT", "KILL", "TYPE", "normal")
            chance.choice([reset, type(client).half_close, type(client).close])(client)

    shared = 2 * 2 * 2 if TUNED else 0  # one for each worker, database and protocol
    wait_for(lambda: redis.call("CLIENT", "LIST").count(b"\n") <= 1 + shared)
    assert proxy.connect("oncall").call("STRLEN", "big") == 600_001


@pytest.mark.parametrize("protocol", [2, 3])
def test_key_names_are_filtered_in_the_database_they_come_from(gate, any_redis, protocol):
    grants = [{"allow": READ, "keys": ["app:*"], "databases": [0]},
              {"allow": ["view"], "keys": ["other:*"], "databases": [1]},
              {"deny": ["view"], "keys": ["app:secret"]}]
    client = gate({"users": {"app": {"grants": grants}}}).connect("app", protocol)
    hidden = [word for number in range(30_000) for word in (f"hidden:{number}", 1)]
    filling = ["MSET", "app:k", 1, "app:secret", 1, "other:k", 1]
    any_redis.connect().pipeline(filling + hidden, ["SELECT", 1], filling)

    assert client.call("KEYS", "*") == [b"app:k"]  # large enough to be passed on in parts
    client.send_bytes(script("MULTI; SCAN 0 COUNT 99999; SELECT 1; KEYS *; EXEC"))
    assert [client.read() for _ in range(5)][-1] == [[b"0", [b"app:k"]], "OK", [b"other:k"]]
    assert set(client.pipeline(*[["RANDOMKEY"]] * 200)) - {None} == {b"other:k"}


@pytest.mark.parametrize("protocol", [2, 3])
def test_only_an_admin_learns_addresses_paths_and_other_clients(gate, any_redis, protocol):
    proxy = gate({"users": ROOT})
    root, other, first, second = (proxy.connect(user, protocol)
                                  for user in ("root", "oncall", "support1", "support1"))
    for client, name in ((other, "other"), (first, "first"), (second, "second")):
        assert client.call("CLIENT", "SETNAME", name) == "OK"

    secrets = re.compile(rf"[:=]{any_redis.port}\b|127\.0\.0\.1|redis\.conf".encode())
    info = first.call("INFO", "everything")
    assert b"redis_version:" in info and not secrets.search(info)
    assert secrets.search(root.call("INFO", "everything"))

    def names(client, *words):
        return set(re.findall(rb" name=(\w+)", client.call("CLIENT", *words)))

    assert names(root, "LIST") == {b"other", b"first", b"second"}
    assert names(first, "LIST") == {b"first", b"second"}
    assert names(first, "LIST", "ID", other.call("CLIENT", "ID")) == set()
    own = first.call("CLIENT", "INFO").decode()
    assert f" addr=127.0.0.1:{first.socket.getsockname()[1]} " in own
    assert f" laddr=127.0.0.1:{proxy.port()} " in own
