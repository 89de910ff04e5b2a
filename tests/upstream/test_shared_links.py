"""upstream.share_links: many clients on one link, and never a reply to the wrong one."""

import contextlib
import itertools
import random
import socket

import pytest

from harness import UNRESTRICTED, Closed, Map, encode, free_port, wait_for
from harness.large import BLOCK
from harness.preload import skip_time
from harness.process import TIMEOUT
from harness.resp import are_silent
from harness.sharing import links, mixed_users, reset, send_together, sharing, wait_until_sent
from harness.trail import reload


class Member:
    """A client that knows the one right reply to everything it asks."""

    def __init__(self, proxy, number, user, database, protocol):
        self.client = proxy.connect(user, protocol)
        assert self.client.call("SELECT", database) == "OK"
        self.user, self.database, self.protocol = user, database, protocol
        self.key = f"{user}:{number}"
        self.count = 0
        self.expected = []

    def _question(self, chance):
        word = f"{self.key}/{chance.random()}".encode()
        kind = chance.randrange(8)
        if kind == 0:
            self.count += 1
            return ["HINCRBY", self.key, "count", 1], self.count
        if kind == 1:
            return ["GET", f"{self.user}:database"], b"%d" % self.database
        if kind == 2:
            pairs = Map([(b"owner", self.user.encode())])
            return ["HGETALL", f"{self.user}:hash"], pairs if self.protocol == 3 else [*pairs[0]]
        if kind == 3:  # each Redis account may read its own keys only
            return ["GET", "commons"], "NOPERM" if self.user.startswith("account") else b"grass"
        if kind == 4:
            card = "••••".encode() if self.user == "masked" else b"4242"
            return ["GET", f"{self.user}:card"], card
        if kind == 5:  # the proxy asks for the key's type first
            return ["SET", f"{self.key}:word", word], "OK"
        if kind == 6:  # the proxy answers by itself
            return ["NOSUCH"], "ERR"
        return ["ECHO", word], word

    def ask(self, chance):
        commands, replies = zip(*(self._question(chance) for _ in range(chance.randint(1, 8))))
        self.client.send_bytes(b"".join(encode(*command) for command in commands))
        self.expected += replies

    def check(self):
        replies = [self.client.read() for _ in self.expected]
        assert [getattr(reply, "code", reply) for reply in replies] == self.expected, self.key
        self.expected = []


def stock(redis, users):
    for database in range(3):
        redis.call("SELECT", database)
        redis.call("MSET", "commons", "grass", "large", BLOCK, "secret:large", BLOCK)
        for user in users:
            redis.call("MSET", f"{user}:database", database, f"{user}:card", 4242)
            redis.call("HSET", f"{user}:hash", "owner", user)
    redis.call("SELECT", 0)


def leave_with_calls_in_flight(client, redis):
    client.send_bytes(encode("ECHO", "orphan") * 50 + encode("GET", "large"))
    reset(client)
    yield


def leave_mid_reply(client, redis):
    client.send_bytes(encode("GET", "large") * 8)
    yield
    assert client.socket.recv(1) == b"$"
    reset(client)


def leave_mid_request(client, redis):
    client.send_bytes(encode("ECHO", "whole") + encode("ECHO", "half")[:-4])
    client.half_close()
    yield
    assert client.read() == b"whole" and client.is_closed()


def block(client, redis):
    client.send_bytes(encode("ECHO", "before") + encode("BLPOP", "jobs", 0) + encode("PING"))
    yield
    redis.call("RPUSH", "jobs", "job")
    assert [client.read() for _ in range(3)] == [b"before", [b"jobs", b"job"], "PONG"]


def subscribe(client, redis):
    client.send_bytes(encode("ECHO", "before") + encode("SUBSCRIBE", "news"))
    yield
    assert [client.read(), client.read()] == [b"before", [b"subscribe", b"news", 1]]
    redis.call("PUBLISH", "news", "hello")
    assert client.read() == [b"message", b"news", b"hello"]


def read_late(client, redis):
    client.send_bytes((encode("GET", "large") + encode("GET", "secret:large")) * 3)
    yield
    assert all(client.read() == BLOCK for _ in range(6))


def switch_replies_off(client, redis):
    client.send_bytes(encode("CLIENT", "REPLY", "OFF") + encode("GET", "large")
                      + encode("ECHO", "unheard") + encode("CLIENT", "REPLY", "ON"))
    yield
    assert client.read() == "OK"


NEIGHBOURS = [leave_with_calls_in_flight, leave_mid_reply, leave_mid_request, block, subscribe,
              read_late, switch_replies_off]


def test_200_clients_among_unruly_neighbours_get_only_their_own_replies(gate, redis, tmp_path):
    users = mixed_users(redis, tmp_path)
    stock(redis, users)
    proxy = gate(sharing(redis.url, workers=2, users=users,
                         masks=[{"name": "card", "keys": ["*:card", "secret:*"]}]))
    kinds = list(itertools.product(users, range(3), (2, 3)))
    chance = random.Random(8)
    members = [Member(proxy, number, *kinds[number % len(kinds)] if number < len(kinds)
                      else chance.choice(kinds)) for number in range(200)]
    shared = links(redis)
    assert len(shared) <= 2 * 3 * 3 * 2  # workers, accounts, databases, protocols
    assert len({(link["user"], link["db"]) for link in shared.values()}) == 3 * 3

    for turn in range(8):
        clients = [proxy.connect(chance.choice(["worker", "oncall"])) for _ in NEIGHBOURS]
        neighbours = [act(client, redis) for act, client in zip(NEIGHBOURS, clients)]
        with redis.paused() if turn % 2 else contextlib.nullcontext():
            for actor in chance.sample(members + neighbours, len(members + neighbours)):
                actor.ask(chance) if isinstance(actor, Member) else next(actor)
        for member in members:
            member.check()
        for neighbour, client in zip(neighbours, clients):
            next(neighbour, None)
            client.close()

    # A pause can leave a link for reads beside each of the others.
    wait_for(lambda: len(links(redis)) <= 2 * (2 * 3 * 3 * 2) and all(
        link["flags"] == "N" for link in links(redis).values()), "the neighbours' links to close")
    assert are_silent([member.client for member in members])


@pytest.mark.parametrize("commands, replies", [
    ([["BLPOP", "none", 0.01]], [None]),
    ([["MULTI"], ["BLPOP", "none", 0], ["GET", "count"], ["EXEC"]],
     ["OK", "QUEUED", "QUEUED", [None, b"100"]]),
    ([["WATCH", "count"]], ["OK"]),
    ([["CLIENT", "SETNAME", "me"], ["CLIENT", "TRACKING", "ON"], ["CLIENT", "GETNAME"]],
     ["OK", "OK", b"me"]),
    ([["ECHO", BLOCK]], [BLOCK]),
], ids=["blocking", "transaction", "watch", "name", "large"])
def test_order_is_kept_on_moving_to_a_link_of_its_own(gate, redis, commands, replies):
    redis.call("SET", "large", BLOCK)
    proxy = gate(sharing(redis.url))
    mover, neighbour = proxy.connect("oncall"), proxy.connect("oncall")
    assert mover.call("PING") == neighbour.call("PING") == "PONG"
    assert len(links(redis)) == 1

    counting = [["INCR", "count"]] * 100
    with redis.paused():
        wait_until_sent(neighbour, *[["GET", "large"]] * 8)  # the shared link is the slower way
        wait_until_sent(mover, *counting)
        mover.send_bytes(b"".join(encode(*command) for command in commands + counting))
    expected = [*range(1, 101), *replies, *range(101, 201)]
    assert [mover.read() for _ in expected] == expected
    assert all(neighbour.read() == BLOCK for _ in range(8))
    assert len(links(redis)) == 2
    assert neighbour.call("CLIENT", "GETNAME") is None


def test_select_and_hello_change_links_and_not_the_link(gate, any_redis):
    stock(any_redis, ["oncall"])
    proxy = gate(sharing(any_redis.url))
    mover, neighbour = proxy.connect("oncall"), proxy.connect("oncall")
    where, what = ["GET", "oncall:database"], ["HGETALL", "oncall:hash"]
    replies = mover.pipeline(where, ["SELECT", 1], where, ["HELLO", 3], what, ["SELECT", 0], where)
    assert replies[:3] + replies[4:] == [b"0", "OK", b"1", [(b"owner", b"oncall")], "OK", b"0"]
    assert neighbour.pipeline(where, what) == [b"0", [b"owner", b"oncall"]]
    assert "out of range" in mover.call("SELECT", 99)
    assert neighbour.call(*where) == b"0"


@pytest.mark.parametrize("key", ["large", "secret:large"], ids=["in parts", "held whole"])
def test_a_slow_reader_holds_nobody_up_and_is_closed_at_the_limit(gate, redis, key):
    stock(redis, [])
    proxy = gate(sharing(redis.url, limits={"max_memory": "48MiB"},
                         masks=[{"name": "secret", "keys": ["secret:*"]}]))
    slow, neighbour = proxy.connect("oncall"), proxy.connect("oncall")
    assert slow.call("PING") == "PONG"

    wait_until_sent(slow, *[["GET", key]] * 20)  # more than the sockets hold
    assert neighbour.call("GET", "commons") == b"grass"
    assert all(slow.read() == BLOCK for _ in range(20))
    assert slow.call("PING") == "PONG"
    wait_for(lambda: len(links(redis)) == 1, "a link that stalled to close")
    link = links(redis).keys()

    with redis.paused():  # since unread replies would keep the proxy from sending the rest
        wait_until_sent(slow, *[["GET", key]] * 100)
        assert slow.is_silent(0.2)
    wait_for(lambda: redis.calls("GET") == 121 and all(
        each["omem"] == "0" for each in links(redis).values()), "the proxy to take the replies")
    assert neighbour.call("GET", "commons") == b"grass"
    try:
        while (reply := slow.read()) == BLOCK:
            pass
    except Closed:
        proxy.wait_log("closed client 1 .*limits.max_memory")
    else:  # replies that came slowly were dropped one by one, for want of room to check them
        assert key == "secret:large" and "limits.max_memory" in reply
    assert neighbour.call("GET", "commons") == b"grass" and links(redis).keys() == link


@pytest.mark.parametrize("limit", ["max_memory", "max_held_reply"])
def test_a_reply_that_is_held_on_a_shared_link_counts_against_its_client(gate, redis, limit):
    redis.call("SET", "secret", BLOCK * 16)
    proxy = gate(sharing(redis.url, limits={limit: "4MiB"},
                         masks=[{"name": "secret", "keys": ["secret"]}]))
    greedy, neighbour = proxy.connect("support1"), proxy.connect("support1")
    assert greedy.call("PING") == "PONG"
    with redis.paused():
        wait_until_sent(greedy, ["GET", "secret"])
        wait_until_sent(neighbour, ["ECHO", "mine"])
    assert neighbour.read() == b"mine"
    if limit == "max_held_reply":
        assert "limits.max_held_reply" in greedy.read()
    else:
        proxy.wait_log("closed client 1 .*limits.max_memory")
    assert greedy.is_closed()
    assert proxy.wait_records(command="GET")[0]["outcome"] == "ok"


def test_a_tail_that_is_given_up_at_once_costs_nobody_the_link(gate, redis):
    proxy = gate(sharing(redis.url))
    follower, neighbour = proxy.connect("oncall"), proxy.connect("oncall")
    assert neighbour.call("PING") == "PONG"
    with redis.paused():
        wait_until_sent(neighbour, ["ECHO", "mine"])
        follower.send("SUBSCRIBE", "__tail__:orders")
        assert follower.read()[0] == b"subscribe" and b"waiting" in follower.read()[2]
        assert follower.call("RESET") == "RESET"
    assert neighbour.read() == b"mine"


def test_giving_up_on_a_departed_client_costs_the_others_no_reply(gate, redis, clock_skip):
    proxy = gate(sharing(redis.url), env=clock_skip)
    leaver, waiting, idle = (proxy.connect("oncall") for _ in range(3))
    redis.call("SET", "large", BLOCK)
    assert idle.call("PING") == "PONG"
    with redis.paused():
        send_together(proxy, {leaver: [["INCR", "orphan"], ["GET", "large"]],
                              waiting: [["ECHO", "mine"]]})
        reset(leaver)

        def given_up():
            skip_time(clock_skip, 10)
            idle.call("GATE", "WHOAMI")  # wakes the loop, whose sleep is in true time
            return proxy.records(command="INCR", outcome="unknown")

        wait_for(given_up)
    assert waiting.read() == idle.call("ECHO", "mine") == b"mine"
    assert waiting.call("GET", "orphan") == b"1"


def test_giving_up_on_a_half_sent_transaction_leaves_no_multi_open(gate, redis, clock_skip):
    proxy = gate(sharing(redis.url), env=clock_skip)
    waiting, idle, *leavers = (proxy.connect("oncall") for _ in range(50))
    assert idle.call("PING") == "PONG"
    with redis.paused():
        for leaver in leavers:  # more than the socket holds
            leaver.pipeline(["MULTI"], ["APPEND", "log", BLOCK[:150_000]])
        send_together(proxy, {**dict.fromkeys(leavers, [["EXEC"]]), waiting: [["ECHO", "mine"]]})
        for leaver in leavers:
            reset(leaver)

        def given_up():
            skip_time(clock_skip, 10)
            idle.call("GATE", "WHOAMI")
            return len(proxy.records(command="APPEND", outcome="unknown")) == len(leavers)

        wait_for(given_up)
    assert waiting.read() == b"mine"


def test_a_reload_replaces_the_links_and_loses_no_reply(gate, redis):
    proxy = gate(sharing(redis.url))
    client = proxy.connect("oncall")
    assert client.call("PING") == "PONG"
    [old] = links(redis)
    with redis.paused():
        wait_until_sent(client, ["INCR", "count"])
        reload(proxy, sharing(redis.url))
        client.send("INCR", "count")
    assert [client.read(), client.read()] == [1, 2]
    wait_for(lambda: old not in links(redis), "the old link to close")
    assert len(links(redis)) == 1


@pytest.mark.parametrize("cause", ["reload", "large reply"])
def test_idle_clients_do_not_keep_a_replaced_link_open(gate, redis, cause):
    redis.call("SET", "large", BLOCK * 2)
    proxy = gate(sharing(redis.url))
    idle = proxy.connect("oncall")
    assert idle.call("INCR", "n") == 1
    [old] = links(redis)
    if cause == "reload":
        reload(proxy, sharing(redis.url))
    else:
        assert proxy.connect("oncall").call("GET", "large") == BLOCK * 2
    wait_for(lambda: old not in links(redis), "the old link to close")
    assert idle.pipeline(["INCR", "n"], ["WAIT", 0, 0]) == [2, 0]


class Puppet:
    """An upstream whose every byte the test chooses, with three clients seated on one link.

    To the proxy its round trips take a second, so that the link takes as long to stall.
    """

    def __init__(self, gate, listener, clock_skip):
        self.listener = listener
        self.url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        self.proxy = gate(sharing(self.url), self, env=clock_skip)
        self.link = None
        self.clients = [self.proxy.connect("oncall") for _ in range(3)]
        for client in self.clients:
            self.serve(client)

    def take(self, *words):
        command = encode(*words)
        assert self.link.recv(len(command), socket.MSG_WAITALL) == command

    def ask(self, client, key):
        client.send("GET", key)
        if not self.link:
            self.link = self.listener.accept()[0]
            self.link.settimeout(TIMEOUT)
            self.take("HELLO", 2)
            skip_time(self.proxy.environment, 1)
            self.link.sendall(b"*2\r\n$2\r\nid\r\n:1\r\n")
        self.take("GET", key)

    def serve(self, client):
        self.ask(client, "key")
        skip_time(self.proxy.environment, 1)
        self.link.sendall(b"+value\r\n")
        assert client.read() == "value"

    def hang_up(self):
        self.link.close()
        self.link = None


@pytest.fixture
def puppet(gate, clock_skip):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT)
        puppet = Puppet(gate, listener, clock_skip)
        yield puppet
        puppet.hang_up()


def test_a_distant_server_is_not_taken_for_a_stalled_one(puppet):
    first, second, _ = puppet.clients
    puppet.ask(first, "first")
    assert first.is_silent(0.1)
    puppet.ask(second, "second")  # on the same link
    puppet.link.sendall(b"+1\r\n+2\r\n")
    assert [first.read(), second.read()] == ["1", "2"]


def test_a_link_that_dies_closes_the_clients_with_calls_on_it(puppet):
    answered, unanswered, idle = puppet.clients
    puppet.ask(answered, "first")
    puppet.ask(unanswered, "second")
    puppet.link.sendall(b"+first\r\n$6\r\nsec")
    puppet.hang_up()
    assert answered.read() == "first" and unanswered.is_closed()
    assert puppet.proxy.wait_records(outcome="unknown")[0]["keys"] == ["second"]
    puppet.serve(idle)  # on a new link, to which nothing is sent again
    puppet.serve(answered)


@pytest.mark.parametrize("waiting, answer, cause", [
    (0, b"+surplus\r\n", "no command was waiting"),
    (0, b"$7\r\nsur", "no command was waiting"),
    (2, b"+first\r\n+first again\r\n+second\r\n", "no command was waiting"),
    (2, b"+first\r\n+first again\r\n$6\r\nsec", "no command was waiting"),
    (2, b">1\r\n+push\r\n+first\r\n+second\r\n", "no command was waiting"),
    (2, b"+first\r\n?second\r\n", "not RESP"),
    (2, b"$2\r\nfirst\r\n+second\r\n", "not RESP"),
])
def test_a_link_that_is_out_of_step_closes_its_clients_unanswered(puppet, waiting, answer, cause):
    for client, key in zip(puppet.clients[:waiting], ["first", "second"]):
        puppet.ask(client, key)
    puppet.link.sendall(answer)
    assert all(client.is_closed() for client in puppet.clients)
    puppet.proxy.wait_log(cause)
    assert puppet.link.recv(1) == b""
    puppet.hang_up()
    puppet.serve(puppet.proxy.connect("oncall"))


@pytest.mark.parametrize("write", [("INCR", "n"), ("EVAL", "return redis.call('incr', 'n')", 0)])
def test_a_link_to_a_demoted_primary_is_retired(gate, any_redis, write):
    grants = [{"allow": [*UNRESTRICTED, "scripts"], "standing_reason": "tests"}]
    proxy = gate(sharing(any_redis.url, users={"app": {"grants": grants, "service": True}}))
    idle, writer = proxy.connect("app"), proxy.connect("app")
    assert idle.call(*write) == 1
    [first] = links(any_redis)
    any_redis.call("REPLICAOF", "127.0.0.1", free_port())
    assert "READONLY" in writer.call(*write)
    any_redis.call("REPLICAOF", "NO", "ONE")
    assert [client.call(*write) for client in (proxy.connect("app"), idle, writer)] == [2, 3, 4]
    wait_for(lambda: len(links(any_redis)) == 1 and first not in links(any_redis))
