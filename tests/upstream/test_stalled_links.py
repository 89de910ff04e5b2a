"""upstream.share_links: nobody new is put on a link that Redis has stopped answering."""

import pytest

from harness import wait_for
from harness.link_relay import Relay
from harness.sharing import SCRIPTER, links, sharing, skipper, wait_until_sent

MAX_STALLED = 8
STALL = 2  # seconds after which a link has stalled, however slow its round trips were
USERS = {"app": SCRIPTER}


def held(redis):
    return sum("b" in link["flags"] for link in links(redis).values())


def stall(redis, client, skip, *commands):
    """Have a paused server hold one more link, with the client's commands on it."""
    before = held(redis)
    wait_until_sent(client, *commands)
    wait_for(lambda: held(redis) > before, "the write to be held")
    skip(STALL)


@pytest.fixture
def relay(redis):
    with Relay(redis) as started:
        yield started


@pytest.mark.parametrize("write", [["INCR", "n"], ["PFCOUNT", "h"], ["EVAL", "return 1", 0]])
def test_a_paused_write_holds_up_no_reader(gate, any_redis, clock_skip, write):
    any_redis.call("SET", "k", "v")
    proxy = gate(sharing(any_redis.url, users=USERS), env=clock_skip)
    skip = skipper(proxy)
    first, second, idle = (proxy.connect("app") for _ in range(3))
    assert idle.call("GET", "k") == b"v"
    any_redis.call("CLIENT", "PAUSE", 600_000, "WRITE")
    stall(any_redis, first, skip, write)
    assert idle.call("GET", "k") == proxy.connect("app").call("GET", "k") == b"v"

    # Nor does a later write, even before its link counts as stalled.
    wait_until_sent(second, write)
    wait_for(lambda: held(any_redis) == 2, "the second write to be held")
    assert idle.pipeline(["MULTI"], ["GET", "k"], ["EXEC"])[2] == [b"v"]

    any_redis.call("CLIENT", "UNPAUSE")
    assert isinstance(first.read(), int) and isinstance(second.read(), int)
    wait_for(lambda: proxy.connect("app").call("PING") and len(links(any_redis)) == 1,
             "one link to serve all again")


def test_stalled_links_have_a_ceiling_and_each_client_keeps_its_order(gate, redis, clock_skip):
    proxy = gate(sharing(redis.url, users=USERS), env=clock_skip)
    skip = skipper(proxy)
    reader, *writers = (proxy.connect("app") for _ in range(MAX_STALLED + 5))
    redis.call("CLIENT", "PAUSE", 600_000, "WRITE")
    for number, writer in enumerate(writers):
        if number <= MAX_STALLED:
            stall(redis, writer, skip, ["INCR", number])
        else:
            wait_until_sent(writer, ["INCR", number])
        writer.send("GET", number)
        assert reader.call("GET", number) is None
    assert held(redis) == MAX_STALLED + 1 and len(links(redis)) == MAX_STALLED + 2
    redis.call("CLIENT", "UNPAUSE")
    for writer in writers:
        assert [writer.read(), writer.read()] == [1, b"1"]


def test_at_the_ceiling_the_link_that_has_hung_longest_makes_room(gate, redis, relay, clock_skip):
    proxy = gate(sharing(relay.url, users=USERS), env=clock_skip)
    skip = skipper(proxy)
    oldest, *others = clients = [proxy.connect("app") for _ in range(MAX_STALLED + 1)]
    hung = []
    for client in clients:
        hung.append(relay.hold_reply("INCR", lambda: client.send("INCR", "n")))
        skip(STALL)
    skip(60)
    assert proxy.connect("app").call("INCR", "n") == len(clients) + 1
    assert oldest.is_closed()
    for link in hung[1:]:
        link.release()
    assert [client.read() for client in others] == list(range(2, len(clients) + 1))


def test_a_stall_that_nobody_meets_costs_no_link(gate, redis, clock_skip):
    proxy = gate(sharing(redis.url, users=USERS), env=clock_skip)
    skip = skipper(proxy)
    client = proxy.connect("app")
    redis.call("CLIENT", "PAUSE", 600_000, "WRITE")
    stall(redis, client, skip, ["INCR", "n"])
    before = links(redis).keys()
    client.send("GET", "n")
    skip(STALL)
    redis.call("CLIENT", "UNPAUSE")
    assert [client.read(), client.read(), client.call("INCR", "n")] == [1, b"1", 2]
    assert links(redis).keys() == before


def test_clients_follow_an_address_that_moves_from_a_hung_server(gate, start_redis, clock_skip):
    old, new = start_redis(unix=True), start_redis(unix=True)
    for server, name in (old, "old"), (new, "new"):
        server.call("SET", "name", name)
    address = old.address.with_name("master")
    address.symlink_to(old.address)
    proxy = gate(sharing(f"unix://{address}", users=USERS), env=clock_skip)
    skip = skipper(proxy)
    caught, idle, *watchers = (proxy.connect("app") for _ in range(5))
    for command in ["WATCH", "n"], ["UNWATCH"]:  # each leaves a spare
        assert [watcher.call(*command) for watcher in watchers] == ["OK"] * 3
    assert caught.call("GET", "name") == idle.call("GET", "name") == b"old"
    skip(1)

    with old.paused():
        address.unlink()
        address.symlink_to(new.address)
        wait_until_sent(caught, ["GET", "name"])
        skip(0)  # by the next turn, the command has left
        skip(STALL)
        for client in idle, proxy.connect("app"):
            assert client.call("GET", "name") == b"new" and client.call("INCR", "n") > 0
        for watcher in watchers:
            assert watcher.pipeline(["WATCH", "n"], ["GET", "name"]) == ["OK", b"new"]
    assert caught.read() == b"old"
    assert caught.call("GET", "name") == idle.call("GET", "name") == b"new"


def test_an_idle_spare_is_lent_only_if_it_answers(gate, redis, clock_skip):
    proxy = gate(sharing(redis.url, users=USERS), env=clock_skip)
    skip = skipper(proxy)
    client = proxy.connect("app")
    assert client.call("BLPOP", "none", 0.001) is None
    skip(1)
    assert client.call("BLPOP", "none", 0.001) is None
    wait_for(lambda: redis.calls("PING") == 1, "the spare's PING")

    redis.call("ACL", "SETUSER", "default", "-PING")
    skip(1)
    before = links(redis).keys()
    assert client.call("WATCH", "n") == "OK"
    assert [link["cmd"] for number, link in links(redis).items() if number not in before] == [
        "watch"]
