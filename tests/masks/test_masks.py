"""Masks at work: waiting clients, messages, methods, refusals, records and strange replies."""

import contextlib
import re
import socket
import threading
import types

import pytest

from harness import READ, Closed, Error, catalog, encode, masked, pairs
from harness.masked import MASK, leaves
from harness.trail import reload

SECRET = b"Kanarienvogel"
RULE = {"name": "private", "keys": ["private:*"], "channels": ["private:*"]}
WRITER = {"grants": [{"allow": [*READ, "write"]}]}
POLICY = {"masks": [RULE], "users": {"writer": WRITER}}


# A command that blocks on keys A and B, and one that stores SECRET in key K.
BLOCKING = [
    ("BLPOP A B 0", "RPUSH K"), ("BRPOP A B 0", "RPUSH K"), ("BLMPOP 0 2 A B LEFT", "RPUSH K"),
    ("BZPOPMIN A B 0", "ZADD K 77"), ("BZPOPMAX A B 0", "ZADD K 77"),
    ("BZMPOP 0 2 A B MIN", "ZADD K 77"), ("XREAD BLOCK 0 STREAMS A B $ $", "XADD K * card"),
    ("XREADGROUP GROUP g c BLOCK 0 STREAMS A B > >", "XADD K * card"),
]


@pytest.mark.parametrize("rule_comes_late", [False, True])
def test_a_blocked_client_is_masked_by_the_key_that_wakes_it(gate, any_redis, rule_comes_late):
    proxy = gate({**POLICY, "masks": None} if rule_comes_late else POLICY)
    waiting = []
    for command, store in BLOCKING:
        if command.split()[0] not in catalog.listed_commands(any_redis):
            continue
        for protocol, waker in (2, "A"), (2, "B"), (3, "A"), (3, "B"):
            keys = {"A": f"private:{len(waiting)}", "B": f"open:{len(waiting)}"}
            for key in keys.values() if "GROUP" in command else ():
                any_redis.call("XGROUP", "CREATE", key, "g", 0, "MKSTREAM")
            client = proxy.connect("writer", protocol)
            client.send(*(keys.get(word, word) for word in command.split()))
            waiting.append((client, keys[waker], store))
    any_redis.wait_blocked(len(waiting))
    if rule_comes_late:
        reload(proxy, POLICY)

    for client, key, store in waiting:
        any_redis.call(*store.replace("K", key).split(), SECRET)
        seen = leaves(client.read())
        value, score = (MASK, 0) if key.startswith("private") else (SECRET, 77)
        assert seen[0] == key.encode()
        if store.startswith("ZADD"):
            assert float(seen.pop()) == score
        assert seen[-1] == value


def test_a_late_rule_closes_a_client_that_is_blocked_in_a_copy(gate, redis):
    proxy = gate({**POLICY, "masks": None})
    client = proxy.connect("writer")
    client.send("BLMOVE", "private:list", "open:list", "LEFT", "LEFT", 0)
    redis.wait_blocked(1)
    reload(proxy, POLICY)
    assert client.is_closed()
    redis.wait_blocked(0)
    redis.call("RPUSH", "private:list", SECRET)
    assert redis.call("EXISTS", "open:list") == 0


def test_messages_are_masked_by_their_channel(gate, any_redis):
    proxy = gate({"masks": None})
    kinds = [("SUBSCRIBE", "PUBLISH", "private:1", "open:1"), ("PSUBSCRIBE", "PUBLISH", "*")]
    if any_redis.version >= (7,):
        kinds.append(("SSUBSCRIBE", "SPUBLISH", "private:1", "open:1"))
    listeners = []
    for subscribe, publish, *channels in kinds:
        for user, protocol in ("support1", 2), ("support1", 3), ("oncall", 2):
            client = proxy.connect(user, protocol)
            client.pipeline(*((subscribe, channel) for channel in channels))
            listeners.append((client, user, publish))

    for has_rule in False, True:
        if has_rule:
            reload(proxy, {"masks": [RULE]})
        for channel in b"private:1", b"open:1":
            for publish in {kind[1] for kind in kinds}:
                any_redis.call(publish, channel, SECRET)
            for client, user, _ in listeners:
                hidden = has_rule and user == "support1" and channel == b"private:1"
                assert client.read()[-2:] == [channel, MASK if hidden else SECRET]
    records = proxy.records(unmasked=["private"], channels=["private:1"])
    assert [record["user"] for record in records] == ["oncall"] * len(kinds)


def test_a_list_that_reads_like_a_message_is_still_masked(gate, redis):
    redis.call("RPUSH", "private:list", "message", "open:1", SECRET)
    client = gate(POLICY).connect("writer")
    read = ("LRANGE", "private:list", 0, -1)
    replies = client.pipeline(read, ("SUBSCRIBE", "open:1"), ("UNSUBSCRIBE",), read)
    assert replies[0] == replies[3] == [MASK] * 3


def test_only_the_masked_keys_and_fields_of_a_reply_change(gate, any_redis):
    rule = {"name": "card", "keys": ["orders:*"], "fields": ["card"]}
    proxy = gate({**POLICY, "masks": [RULE, rule], "masking": {"text": '<"x">'}})
    any_redis.call("MSET", "private:a", SECRET, "open:a", "plain", "private:json", '["a"]')
    any_redis.call("HSET", "orders:1", "id", 7, "Card", SECRET, "status", "card")
    for key in "orders:eu", "open:eu":
        any_redis.call("XADD", key, "1-1", "card", 1, "id", 7, "card", 2)
    text = b'<"x">'

    for client in proxy.connect("writer", 2), proxy.connect("writer", 3):
        assert client.call("MGET", "open:a", "private:a", "private:none", "open:a",
                           "private:json") == [b"plain", text, None, b"plain", b'["<\\"x\\">"]']
        streams = client.call("XREAD", "STREAMS", "open:eu", "orders:eu", "open:eu", 0, 0, 0)
        assert leaves(streams) == (
            b'open:eu 1-1 card 1 id 7 card 2 orders:eu 1-1 card <"x"> id 7 card <"x"> '
            b"open:eu 1-1 card 1 id 7 card 2").split()
        assert client.call("HVALS", "orders:1") == [b"7", text, b"card"]
        assert client.call("HVALS", "orders:none") == []
        assert client.call("HVALS", "private:a").code == "WRONGTYPE"
        assert client.pipeline(("MULTI",), ("HVALS", "orders:1"), ("GET", "open:a"),
                               ("EXEC",))[-1] == [[b"7", text, b"card"], b"plain"]
        assert client.call("HMGET", "orders:1", "Card", "none", "id") == [text, None, b"7"]
        assert dict(pairs(client.call("HGETALL", "orders:1"))) == {
            b"id": b"7", b"Card": text, b"status": b"card"}
        assert client.call("HINCRBY", "orders:1", "id", 0) == 7
        assert client.call("HSTRLEN", "orders:1", "CARD").code == "NOPERM"


def test_pseudonyms_are_for_users_who_cannot_test_them(gate, redis):
    def writer_on(keys):
        return {"grants": [{"allow": READ}, {"allow": ["write"], "keys": [keys]}]}

    proxy = gate({
        "masks": [{"name": "one", "keys": ["one:*", "both"], "method": "hash"},
                  {"name": "two", "keys": ["two:*", "both"], "method": "hash"}],
        "users": {"near": writer_on("one:scratch"), "far": writer_on("other:*")}})
    stored = {"one:a": SECRET, "one:b": SECRET, "one:c": "other", "two:a": SECRET, "both": SECRET}
    redis.call("MSET", *leaves(list(stored.items())))

    a, b, c, other_rule, both = seen = proxy.connect("support1").call("MGET", *stored)
    assert all(re.fullmatch(b"hash:[0-9a-f]{16}", value) for value in seen[:4])
    assert a == b and len({a, c, other_rule}) == 3 and both == MASK
    assert proxy.connect("far").call("MGET", *stored) == seen
    assert proxy.connect("near").call("MGET", *stored) == [MASK, MASK, MASK, other_rule, MASK]


def test_who_reads_a_mask_may_not_save_it(gate, redis):
    proxy = gate({
        "masks": [RULE, {"name": "card", "keys": ["orders:*"], "fields": ["card"]}],
        "users": {"writer": WRITER, "blind": {"grants": [{"allow": ["write"]}]},
                  "trusted": {"grants": [{"allow": [*READ, "write"], "overwrite_masked": True}]}}})
    redis.call("MSET", "private:a", SECRET, "open:a", "plain")
    redis.call("RPUSH", "private:list", SECRET)
    redis.call("HSET", "orders:1", "card", SECRET)
    before = redis.snapshot()
    overwrites = [command.split() for command in (
        "SET private:a x", "SET private:a x XX", "SETEX private:a 99 x", "MSET b x private:a x",
        "LSET private:list 0 x", "HSET orders:1 id 7 card x", "HMSET orders:1 CARD x",
        "GETSET private:a x", "COPY open:a private:a REPLACE", "BITOP OR private:a open:a")]

    writer = proxy.connect("writer")
    for command, reply in zip(overwrites, writer.pipeline(*overwrites)):
        assert re.match("NOPERM .* mask '(private|card)'.* overwrite_masked", reply.text), command
    assert redis.snapshot() == before
    assert writer.pipeline(("SET", "private:a", "x", "NX"), ("HSET", "orders:1", "id", 7),
                           ("RPUSH", "private:list", "x")) == [None, 1, 2]
    unread = overwrites[:7]  # the others also read
    for user, commands in ("trusted", overwrites), ("oncall", overwrites), ("blind", unread):
        replies = proxy.connect(user).pipeline(*commands)
        assert not any(isinstance(reply, Error) for reply in replies), user


# How to follow each piece of advice, on the key that was refused.
ADVICE = {
    "ARSCAN": "ARSCAN K 0 9", "GET": "GET K", "MGET": "MGET K", "HGET": "HGET K card",
    "LRANGE": "LRANGE K 0 -1", "SMEMBERS": "SMEMBERS K", "TTL": "TTL K", "TYPE": "TYPE K",
    "SORT ... BY nosort": "SORT K BY nosort", "SORT_RO ... BY nosort": "SORT_RO K BY nosort",
    "SSCAN without MATCH": "SSCAN K 0", "ZSCAN without MATCH": "ZSCAN K 0",
    "VRANDMEMBER": "VRANDMEMBER K", "ZRANGE by rank": "ZRANGE K 0 -1", "XRANGE": "XRANGE K - +",
    "ZREMRANGEBYRANK": "ZREMRANGEBYRANK K 0 0",
    "XADD without IDMPAUTO or a 16-byte IDMP id": "XADD K * field value",
}
PLAIN_READS = {"string": "GET", "hash": "HGET", "list": "LRANGE", "set": "SMEMBERS",
               "zset": "ZRANGE by rank", "stream": "XRANGE", "vectorset": "VRANDMEMBER"}


def test_what_a_mask_refuses_has_a_way_forward(gate, any_redis):
    """The advice works for the masked user, and an unmasked one's own try is on record."""
    policy = masked.policy(overwrite_masked=True)
    policy["users"]["trusted"] = {**policy["users"]["worker"], "grants": [{
        "allow": [*READ, "messages.read.unmasked", "write", "destroy"],
        "standing_reason": "tests"}]}
    proxy = gate(policy)
    worker, trusted = proxy.connect("worker"), proxy.connect("trusted")
    data = masked.Secrets("every", [f"text{i}" for i in range(6)], (1, 2, 3, 4))
    store = masked.Rewinder(any_redis, data)
    exposing = []
    for example in catalog.available(any_redis, catalog.DATA):
        store.rewind()
        reply = worker.call(*data.words(example))
        if not isinstance(reply, Error) or "mask 'every'" not in reply:
            continue
        key, advice = re.search(r"hides in '(.*)'\. Use (.*), or ask", reply.text).groups()
        if advice.startswith("its type's own read"):
            advice = PLAIN_READS[any_redis.call("TYPE", key)]
        words = [key if word == "K" else word for word in ADVICE[advice].split()]
        assert not isinstance(worker.call(*words), Error), (example, advice)
        assert "NOPERM" not in str(trusted.call(*data.words(example))), example
        exposing.append(example.name)

    assert len(exposing) > 100
    records = proxy.records(user="trusted", unmasked=["every"])  # on disk before the reply left
    assert [record["command"] for record in records if record["event"] != "intent"] == exposing


@contextlib.contextmanager
def scripted_upstream(replies):
    """A server that greets like Redis, and then answers each read with the next of `replies`."""
    def serve():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()

    def answer(link):
        with link, contextlib.suppress(OSError):
            while request := link.recv(65536):
                if b"HELLO" in request:
                    link.sendall(b"*6\r\n" + encode("server", "redis", "version", "8.8.0", "id")[4:]
                                 + b":1\r\n")
                elif b"private:" in request:
                    link.sendall(replies.pop())
                else:
                    link.sendall(b"-ERR not scripted\r\n" * max(1, request.count(b"INFO")))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield types.SimpleNamespace(url=f"redis://127.0.0.1:{listener.getsockname()[1]}")
        listener.shutdown(socket.SHUT_RDWR)


# In a reply, a space ends a line, S is SECRET as a bulk string, and K is the key's name.
STRANGE_REPLIES = [
    ("GET K", "+Kanarienvogel"), ("GET K", ":4242"), ("GET K", ",4242"), ("GET K", "(4242"),
    ("GET K", "=17 txt:Kanarienvogel"), ("GET K", "*1 *1 S"), ("GET K", "|1 +a S S"),
    ("LRANGE K 0 -1", "*2 S +Kanarienvogel"), ("MGET K open", "*1 S"), ("MGET K open", "*3 S S S"),
    ("HGET K card", "*2 S S"), ("HMGET K id card", "*1 S"), ("HGETALL K", "*1 S"),
    ("HGETALL K", "S"), ("HVALS K", "*3 S S S"), ("HSCAN K 0", "*2 *1 S *0"),
    ("BLPOP K 0", "*2 S S"), ("BLPOP K 0", "*3 K S S"), ("BZPOPMIN K 0", "*3 K S :4242"),
    ("ZRANGE K 0 -1 WITHSCORES", "*1 *3 S S S"), ("XRANGE K - +", "*1 S"),
    ("XRANGE K - +", "*1 *3 +1-1 *0 S"), ("XRANGE K - +", "*1 *4 +1-1 *0 S S"),
    ("XREAD STREAMS K 0", "*1 *2 $4 open *1 *2 +1-1 *2 $1 f S"),
    ("XAUTOCLAIM K g c 0 0", "*4 +0-0 *0 *0 S"), ("XINFO STREAM K", "*2 $3 new *1 S"),
    ("MULTI,GET K,EXEC", "+OK +QUEUED *2 S S"), ("MULTI,GET K,EXEC", "+OK +QUEUED S"),
    ("MULTI,GET K,EXEC", "+OK +QUEUED *1 +Kanarienvogel"),
]


def test_a_reply_of_an_unexpected_shape_is_never_passed_on(gate):
    def send(client, commands, reply):
        spelled = {"S": f"$13\r\n{SECRET.decode()}", "K": "$9\r\nprivate:1"}
        script[:] = ["".join(spelled.get(part, part) + "\r\n" for part in reply.split()).encode()]
        commands = [command.split() for command in commands.split(",")]
        return client.pipeline(*(["private:1" if word == "K" else word for word in command]
                                 for command in commands))

    script = []
    with scripted_upstream(script) as upstream:
        scanner = {"grants": [{"allow": ["view"], "keys": ["private:*"]}]}
        proxy = gate({**POLICY, "users": {"writer": WRITER, "scanner": scanner}}, upstream)
        assert send(proxy.connect("scanner"), "KEYS K", "*2 K S") == [[b"private:1"]]
        with pytest.raises(Closed, match="after b''$"):
            send(proxy.connect("scanner"), "KEYS K", "%1 K K")
        assert send(proxy.connect("writer"), "BLPOP K 0", "*2 K S") == [[b"private:1", MASK]]
        for commands, reply in STRANGE_REPLIES:
            with pytest.raises(Closed, match="after b''$"):
                print(commands, reply, send(proxy.connect("writer"), commands, reply))
            assert script == [], "it was closed before the reply"
        proxy.stop()
    assert SECRET.decode() not in proxy.log
