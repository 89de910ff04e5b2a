"""A stream with work in flight, and the replies of GATE and the tail as plain Python values."""

import json
import signal

from .resp import Error, pairs


def fill(redis, key="s"):
    """Entries 1-1 to 8-1. `workers` has had six, and 2-1 and 5-1 are pending with `ann` and 6-1
    with `bob`. `billing` has had five, and 2-1 and 3-1 are pending with `cat`."""
    commands = [("DEL", key), *(("XADD", key, f"{n}-1", "item", f"item-{n}") for n in range(1, 9)),
                ("XGROUP", "CREATE", key, "workers", 0), ("XGROUP", "CREATE", key, "billing", 0),
                ("XREADGROUP", "GROUP", "workers", "ann", "COUNT", 5, "STREAMS", key, ">"),
                ("XREADGROUP", "GROUP", "workers", "bob", "COUNT", 1, "STREAMS", key, ">"),
                ("XREADGROUP", "GROUP", "billing", "cat", "COUNT", 5, "STREAMS", key, ">"),
                ("XACK", key, "workers", "1-1", "3-1", "4-1"),
                ("XACK", key, "billing", "1-1", "4-1", "5-1")]
    for command in commands:
        redis.call(*command)


_MAPS = {"fields", "effect", "preview", "types"}
_LISTS_OF_MAPS = {"entries", "streams", "groups", "masked"}


def plain(reply, name=None):
    """Return a GATE map, in either protocol, as a dict with text in the place of bytes."""
    assert not isinstance(reply, Error), reply
    if isinstance(reply, bytes):
        return reply.decode(errors="surrogateescape")
    if not isinstance(reply, list):
        return reply
    if name is None or name in _MAPS:
        return {plain(key): plain(value, plain(key)) for key, value in pairs(reply)}
    return [plain(item, None if name in _LISTS_OF_MAPS else name) for item in reply]


def members(reply):
    """As plain(), but the values stay as they came."""
    assert not isinstance(reply, Error), reply
    return {name.decode(): value for name, value in pairs(reply)}


def ask(client, *words):
    """Send GATE with these words, and return its map."""
    return plain(client.call("GATE", *words))


def leave_in_the_middle(redis, leaver, stayer, words):
    """While Redis hangs, both clients send GATE with these words. One leaves, and Redis dies."""
    redis.process.send_signal(signal.SIGSTOP)
    for client in (leaver, stayer):
        client.send("GATE", *words.split())
    leaver.close()
    assert stayer.is_silent()
    redis.stop()


def without_keys(counts):
    """A preview or an effect, less what it says of the keys as wholes."""
    return counts and {name: value for name, value in counts.items()
                       if name not in ("keys", "types", "memory")}


def next_message(client, skip=("following",)):
    """Return a tail's next message, passing over the statuses in `skip`."""
    while True:
        kind, _, text = client.read()
        assert kind == b"message"
        message = json.loads(text)
        if message.get("status") not in skip:
            return message


def open_tail(client, channel):
    """Subscribe, and return once the tail knows where it starts."""
    assert client.call("SUBSCRIBE", channel)[:2] == [b"subscribe", channel.encode()]
    assert [next_message(client), next_message(client)] == [
        {"status": "waiting"}, {"status": "connected"}]
    return client
