"""The clients of the soak test. Each function is one visit, and is called again and again."""

import contextlib
import socket
import struct
import time

from harness import READ, UNRESTRICTED, Client, Closed, Error, Map, encode, pairs, password_of

LARGE = bytes(range(256)) * 1024
POLICY = {
    "users": {
        "masked": {"grants": [{"allow": [*READ, "write", "destroy"], "overwrite_masked": True},
                              {"deny": READ, "keys": ["private:*"]}]},
        "service": {"service": True, "grants": [{"allow": UNRESTRICTED, "standing_reason": "soak"},
                                                {"deny": READ, "keys": ["private:*"]}]},
    },
    "masks": [{"name": "card", "keys": ["orders:*"], "fields": ["card"]}],
    "limits": {"handshake_timeout": "10s", "login_timeout": "20s"},
}


class WrongReply(Exception):
    """Never excused, unlike a closed socket."""


class Unavailable(Exception):
    """Redis was said to be down, which is excused only if it was."""


def expect(reply, wanted, command):
    if isinstance(reply, Error) and (reply.code == "LOADING" or "upstream unavailable" in reply):
        raise Unavailable(reply.text)
    if isinstance(reply, Map):
        reply = [item for pair in reply for item in pair]
    if not (wanted(reply) if callable(wanted) else reply == wanted):
        raise WrongReply(f"{command!r:.200} gave {reply!r:.200} and not {wanted!r:.200}")


def converse(client, steps, rng):
    """Send the commands in pipelines of random depth, and check every reply."""
    while steps:
        depth = rng.choice([1, 3, len(steps)])
        batch, steps = steps[:depth], steps[depth:]
        client.send_bytes(b"".join(encode(*command) for command, _ in batch))
        for command, wanted in batch:
            expect(client.read(), wanted, command)


def is_count(reply):
    return reply in (0, 1, 2)


def refused(code):
    return lambda reply: isinstance(reply, Error) and reply.code == code


def plain_steps(name, user, rng):
    """Every value is new, so a reply that was meant for another client or turn cannot pass."""
    mark = rng.randbytes(8).hex().encode()
    value, order, stream = mark * rng.choice([1, 1, 40, 3000]), f"orders:{name}", f"orders:{name}:s"
    stored = [b"card", b"4242" + mark, b"note", mark]
    shown = stored if user == "service" else [b"card", "••••".encode(), b"note", mark]
    return [
        (("SET", name, value), "OK"), (("GET", name), value), (("ECHO", mark), mark),
        (("GET", "private:1"), refused("NOPERM")),
        (("REASON", "soak", "DEL", order, stream), is_count),
        (("HSET", order, *stored), 2), (("HGETALL", order), shown),
        (("XADD", stream, "1-1", *stored), b"1-1"),
        (("XRANGE", stream, "-", "+"), [[b"1-1", shown]]),
        (("XDEL", stream, "1-1"), 1 if user == "service" else refused("NEEDREASON")),
        (("MGET", name, "absent"), [value, None]),
    ]


def stateful_steps(name, rng):
    """These take a client off a shared link."""
    mark = rng.randbytes(8).hex().encode()
    return [
        (("WATCH", name), "OK"), (("MULTI",), "OK"), (("SET", name, mark), "QUEUED"),
        (("GET", name), "QUEUED"), (("EXEC",), ["OK", mark]),
        (("SELECT", 1), "OK"), (("DEL", name), is_count), (("RPUSH", name, mark), 1),
        (("BLPOP", name, 5), [name.encode(), mark]), (("SELECT", 0), "OK"),
    ]


def log_in(proxy, user, protocol=2):
    client = Client(proxy.port(), proxy.tls)
    try:
        expect(client.call("AUTH", user, password_of(user)), "OK", "AUTH")
        expect(dict(pairs(client.call("HELLO", protocol)))[b"proto"], protocol, "HELLO")
    except BaseException:
        client.close()
        raise
    return client


def normal(proxy, rng, visit):
    """Keys are new on each visit, since a restart can leave the last one's commands in flight."""
    user, name = rng.choice(["masked", "service"]), f"key:{rng.randbytes(8).hex()}"
    with log_in(proxy, user, rng.choice([2, 3])) as client:
        for _ in range(rng.choice([1, 20, 200])):
            steps = plain_steps(name, user, rng)
            steps += stateful_steps(name, rng) if rng.random() < 0.02 else []
            converse(client, steps, rng)
            if not visit.go_on(replies=len(steps)):
                break
        converse(client, [(("REASON", "soak", "DEL", name, f"orders:{name}", f"orders:{name}:s"),
                           3)], rng)


def subscriber(proxy, rng, visit):
    channel, mark = rng.randbytes(8).hex().encode(), rng.randbytes(8)
    with log_in(proxy, "masked", rng.choice([2, 3])) as reader, log_in(proxy, "service") as writer:
        expect(reader.call("SUBSCRIBE", channel), [b"subscribe", channel, 1], "SUBSCRIBE")
        for index in range(50):
            receivers = writer.call("PUBLISH", channel, mark + b"%d" % index)
            if receivers == 0 and reader.is_closed():  # a restart that the idle writer outlived
                raise Closed("the subscription has ended")
            expect(receivers, 1, "PUBLISH")
            expect(reader.read(), [b"message", channel, mark + b"%d" % index], "a message")
            if not visit.go_on(replies=2):
                break


def slow_reader(proxy, rng, visit):
    """Asks for 10 MB, and after a while reads all of it, some of it or none."""
    with log_in(proxy, "service") as client:
        client.send_bytes(encode("GET", "large") * 40)
        time.sleep(rng.uniform(0.5, 3))
        for _ in range(rng.choice([0, 3, 40])):
            expect(client.read(), LARGE, "GET large")
            visit.go_on(replies=1)


def half_sender(proxy, rng, visit):
    """Stops in the middle of a TLS handshake or of a request."""
    if rng.random() < 0.3:
        client, whole = Client(proxy.port()), b"\x16\x03\x01\x02\x00\x01" + bytes(200)
    else:
        client, whole = log_in(proxy, "service"), encode("SET", "never", LARGE)
    with client:
        client.send_bytes(whole[:rng.randrange(1, len(whole))])
        time.sleep(rng.uniform(0, 1))


def quitter(proxy, rng, visit):
    """Vanishes, by FIN or by RST, with work in flight."""
    with log_in(proxy, rng.choice(["masked", "service"]), rng.choice([2, 3])) as client:
        client.send_bytes(rng.choice([
            encode("GET", "large") * 5, encode("BLPOP", "absent", 0),
            encode("XREAD", "BLOCK", 0, "STREAMS", "orders:quiet", "$"),
            encode("MULTI") + encode("SET", "never", 1), encode("PSUBSCRIBE", "quiet*"),
            encode("SUBSCRIBE", "__tail__:orders:quiet"), encode("HGETALL", "orders:kept") * 50,
            encode("REASON", "soak", "XADD", "orders:capped", "MAXLEN", 5, "*", "card", 1) * 5,
            encode("GET", "absent") + b"*1\r\n$x\r\n"]))
        time.sleep(rng.choice([0, 0.002, 0.2]))
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                 struct.pack("ii", rng.getrandbits(1), 0))
    time.sleep(0.1)


def guesser(proxy, rng, visit):
    """Sends wrong passwords on several sockets at once, and hardly waits for the answers."""
    with contextlib.ExitStack() as cleanup:
        clients = [cleanup.enter_context(Client(proxy.port(), proxy.tls)) for _ in range(8)]
        for client in clients:
            user = rng.choice(["oncall", rng.randbytes(4).hex()])
            client.send_bytes(encode("AUTH", user, rng.random()) * 20)
        with contextlib.suppress(Closed):
            # is_silent() would wait for the whole crowd to rest.
            if not clients[0].is_closed(1) and clients[0].has_news():
                expect(clients[0].read(), lambda reply: isinstance(reply, Error), "a wrong AUTH")
    time.sleep(0.5)


CROWD = [normal] * 4 + [subscriber, slow_reader, half_sender, quitter, guesser]
