"""For the tests of upstream.share_links."""

import socket
import struct

from .gate import READ, UNRESTRICTED
from .preload import skip_time
from .resp import encode

SERVICE = {"grants": [{"allow": UNRESTRICTED, "standing_reason": "tests"}], "service": True}
SCRIPTER = {"grants": [{"allow": [*UNRESTRICTED, "scripts"], "standing_reason": "tests"}],
            "service": True}


def sharing(url, **policy):
    return {"workers": 1, "connections": {"main": {"upstream": {"url": url, "share_links": True}}},
            **policy}


def links(redis):
    """The proxy's links as Redis lists them, by id."""
    lines = redis.call("CLIENT", "LIST").decode().splitlines()
    found = [dict(field.split("=", 1) for field in line.split()) for line in lines]
    own = str(redis.call("CLIENT", "ID"))
    return {link["id"]: link for link in found if link["id"] != own}


def mixed_users(redis, folder):
    """A service, a masked reader, and two users with Redis accounts of their own."""
    users = {"worker": SERVICE, "masked": {"grants": [
        {"allow": READ}, {"allow": ["write"], "keys": ["masked:[0-9]*"]}]}}
    (folder / "password").write_text("upstream-secret")
    for name in "account1", "account2":
        redis.call("ACL", "SETUSER", name, "on", ">upstream-secret", f"~{name}:*", "+@all")
        users[name] = {"roles": ["operator"],
                       "upstream_login": {"user": name, "password_file": folder / "password"}}
    return users


def reset(client):
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def wait_until_sent(client, *commands):
    """Send them behind a refusal, whose reply shows that the proxy has taken the whole write."""
    client.send_bytes(b"".join(encode(*command) for command in [["NOSUCH"], *commands]))
    assert client.read().code == "ERR"


def send_together(proxy, commands_by_client):
    """Have the proxy take them all in one turn, so that no client finds the link stalled."""
    with proxy.paused():
        for client, commands in commands_by_client.items():
            client.send_bytes(b"".join(encode(*command) for command in commands))
    with proxy.connect("oncall") as later:
        later.call("GATE", "WHOAMI")


def skipper(proxy):
    """Return a function that lets seconds pass for a proxy that has `env=clock_skip`."""
    waker = proxy.connect("oncall")

    def skip(seconds):
        skip_time(proxy.environment, seconds)
        waker.call("GATE", "WHOAMI")  # the loop sleeps in true time

    return skip
