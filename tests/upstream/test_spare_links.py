"""upstream.share_links: a client has a link only while it needs one, and leaves nothing on it."""

import contextlib
import random

import pytest

from harness import READ, UNRESTRICTED, Map, encode, wait_for
from harness.cluster import Front
from harness.large import BLOCK
from harness.resp import are_silent
from harness.sharing import links, mixed_users, reset, sharing, skipper, wait_until_sent
from harness.trail import reload

LARGE = BLOCK * 2
WATCHED = [["WATCH", "n"], ["MULTI"], ["INCR", "n"], ["EXEC"]]


def names(redis):
    return sorted(link["name"] for link in links(redis).values())


def wait_unnamed(redis):
    wait_for(lambda: not any(names(redis)), "the links to be given back")


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_name_is_held_and_answered_as_redis_would(gate, any_redis, protocol):
    direct = any_redis.connect(protocol)
    client = gate(sharing(any_redis.url)).connect("oncall", protocol)
    get = ["CLIENT", "GETNAME"]
    for name in "till", "two words", "line\n", "é", "~!", "":
        for command in ["CLIENT", "SETNAME", name], get:
            assert client.call_raw(*command) == direct.call_raw(*command)
    hello = ["HELLO", protocol, "SETNAME"]
    assert client.call_raw(*hello, "two words") == direct.call_raw(*hello, "two words")
    assert client.pipeline([*hello, "shop"], get)[1] == b"shop"
    assert names(any_redis) == ["", ""]  # the shared link, and the direct client
    assert client.pipeline(["RESET"], ["AUTH", "oncall", "secret-of-oncall"], get)[2] is None


def test_a_name_that_is_not_held_stays_with_its_link(gate, redis):
    proxy = gate(sharing(redis.url))
    queued, long = proxy.connect("oncall"), proxy.connect("oncall")
    get = ["CLIENT", "GETNAME"]
    replies = queued.pipeline(["CLIENT", "SETNAME", "old"], ["MULTI"], get,
                              ["CLIENT", "SETNAME", "new"], ["EXEC"], get)
    assert replies[4:] == [[b"old", "OK"], b"new"]
    assert long.call("CLIENT", "SETNAME", "n" * 1000) == "OK"
    assert [queued.call(*get), long.call(*get)] == [b"new", b"n" * 1000]
    assert names(redis) == ["new", "n" * 1000]


def test_a_borrowed_link_has_the_name_and_is_wiped_for_the_next(gate, any_redis):
    proxy = gate(sharing(any_redis.url))
    first, second = proxy.connect("oncall"), proxy.connect("support1")
    first.pipeline(["CLIENT", "SETNAME", "till"], ["CLIENT", "SETINFO", "LIB-NAME", "shop"],
                   ["CLIENT", "SETINFO", "LIB-VER", "1"], ["WATCH", "n"],
                   *(["CLIENT", "SETNAME", f"till{number}"] for number in range(50)))
    [(number, link)] = links(any_redis).items()
    assert (link["name"], link.get("lib-name", "shop")) == ("till49", "shop")

    any_redis.call("INCR", "n")
    assert first.pipeline(["MULTI"], ["DISCARD"]) == ["OK", "OK"]
    wait_unnamed(any_redis)
    assert second.pipeline(["WATCH", "m"], ["MULTI"], ["GET", "n"], ["EXEC"])[3] == [b"1"]
    assert links(any_redis).keys() == {number}
    link = links(any_redis)[number]
    assert not link["name"] + link.get("lib-name", "") + link.get("lib-ver", "")
    assert first.call("CLIENT", "GETNAME") == b"till49"


def test_a_link_that_cannot_be_wiped_is_closed(gate, redis):
    client = gate(sharing(redis.url)).connect("oncall")
    assert client.call("WATCH", "n") == "OK"
    redis.call("ACL", "SETUSER", "default", "-unwatch")
    assert client.call("UNWATCH").code == "NOPERM"
    wait_for(lambda: not links(redis), "the link to close")


def test_only_what_leaves_state_keeps_its_link(gate, redis):
    grants = [{"allow": [*UNRESTRICTED, "admin"], "standing_reason": "tests"}]
    proxy = gate(sharing(redis.url, users={"admin": {"grants": grants}}))
    passing = [WATCHED, [["BLPOP", "none", 0.001]], [["CONFIG", "GET", "save"]], [["WAIT", 0, 0]],
               [["CLIENT", "LIST"]], [["COPY", "n", "n", "DB", 1]], [["ECHO", BLOCK]],
               [["WATCH", "n"], ["SELECT", 2], ["HELLO", 3], ["UNWATCH"]]]
    for commands in passing:
        proxy.connect("admin").pipeline(["CLIENT", "SETNAME", "passing"], *commands)
        wait_unnamed(redis)
    assert [(link["db"], link["resp"]) for link in links(redis).values()] == [("2", "3")]
    assert proxy.connect("admin").pipeline(["WATCH", "n"], ["GET", "n"], ["HGETALL", "h"]) == [
        "OK", b"1", []]

    lasting = [["CLIENT", "ID"], ["CLIENT", "INFO"], ["CLIENT", "TRACKING", "ON"],
               ["SUBSCRIBE", "news"], ["CLIENT", "NO-EVICT", "ON"],
               ["REASON", "a look", "DEBUG", "JMAP"]]
    for command in lasting:
        proxy.connect("admin").pipeline(["CLIENT", "SETNAME", "lasting"], command)
    assert names(redis).count("lasting") == len(lasting)


def test_a_plain_transaction_needs_no_link_of_its_own(gate, redis):
    redis.call("XADD", "orders", "1-1", "a", 1)
    proxy = gate(sharing(redis.url))
    clients = [proxy.connect("oncall") for _ in range(20)]
    assert clients[0].call("PING") == "PONG"
    with redis.paused():
        for number, client in enumerate(clients):
            wait_until_sent(client, ["MULTI"], ["INCR", "n"], ["SET", "last", number],
                            ["INCR", "n"], ["EXEC"], ["ECHO", number])
    for number, client in enumerate(clients):
        first, _, second = [client.read() for _ in range(5)][4]
        assert second == first + 1 and client.read() == b"%d" % number
    assert "NEEDREASON" in clients[0].pipeline(["MULTI"], ["DEL", "orders"], ["EXEC"])[2]
    assert redis.call("XLEN", "orders") == 1 and len(links(redis)) == 1


def test_an_account_without_multi_costs_the_shared_link_only_once(gate, redis):
    redis.call("ACL", "SETUSER", "default", "-multi")
    proxy = gate(sharing(redis.url))
    neighbour, seen = proxy.connect("oncall"), []
    for _ in range(2):
        client = proxy.connect("oncall")
        assert client.pipeline(["MULTI"], ["GET", "n"]) == ["OK", "QUEUED"]
        client.send("EXEC")
        assert client.is_closed() and neighbour.call("PING") == "PONG"
        seen.append(links(redis).keys())
    assert seen[0] == seen[1]


def test_invalidations_are_not_redirected_to_a_link_that_will_change_hands(gate, redis):
    proxy = gate(sharing(redis.url))
    borrower, tracker = proxy.connect("oncall"), proxy.connect("oncall")
    assert borrower.call("WATCH", "n") == "OK"
    [number] = links(redis)
    assert "does not exist" in tracker.call("CLIENT", "TRACKING", "ON", "REDIRECT", number)
    assert borrower.pipeline(["CLIENT", "ID"], ["PING"])[0] == int(number)
    assert tracker.call("CLIENT", "TRACKING", "ON", "REDIRECT", number) == "OK"


@pytest.mark.parametrize("protocol", [2, 3])
def test_client_list_has_named_clients_that_share(gate, redis, protocol):
    proxy = gate(sharing(redis.url, users={"admin": {"grants": [{"allow": [*READ, "admin"]}]}}))
    for user, name in ("oncall", "worker"), ("support1", "other"), ("oncall", ""):
        assert proxy.connect(user).call("CLIENT", "SETNAME", name) == "OK"

    def listed(user, *options):
        with proxy.connect(user, protocol) as client:
            text = client.call_raw("CLIENT", "LIST", *options).decode()
        return sorted(word[5:] for word in text.split() if word[:5] == "name=" and word[5:])

    assert listed("oncall") == listed("oncall", "TYPE", "normal") == ["worker"]
    assert listed("admin") == ["other", "worker"] and listed("admin", "TYPE", "pubsub") == []


def test_spares_have_a_ceiling_and_are_closed_when_idle(gate, redis, clock_skip):
    proxy = gate(sharing(redis.url), env=clock_skip)
    skip = skipper(proxy)
    clients = [proxy.connect("oncall") for _ in range(40)]
    for command in ["WATCH", "n"], ["UNWATCH"]:
        for client in clients:
            client.send(*command)
        assert [client.read() for client in clients] == ["OK"] * 40
    skip(1)
    wait_for(lambda: len(links(redis)) == 32, "those past the ceiling to close")
    skip(5)
    wait_for(lambda: not links(redis), "the spares to close")
    assert clients[0].pipeline(*WATCHED)[3] == [1]


def test_a_burst_of_watches_is_served_though_some_leave_the_queue(gate, redis):
    proxy = gate(sharing(redis.url))
    clients = [proxy.connect("oncall") for _ in range(60)]
    with redis.paused():
        for number, client in enumerate(clients):
            wait_until_sent(client, ["WATCH", number], ["MULTI"], ["ECHO", number], ["EXEC"])
        for leaver in clients[-5:]:
            reset(leaver)
    for number, client in enumerate(clients[:-5]):
        assert [client.read() for _ in range(4)] == ["OK", "OK", "QUEUED", [b"%d" % number]]


def test_no_link_is_lent_across_a_reload_a_freeze_or_a_demotion(gate, redis):
    policy = sharing(redis.url, users={"lead": {"grants": [{"allow": [*READ, "freeze"]}]}})
    proxy = gate(policy)
    lead = proxy.connect("lead")

    def freeze_and_thaw():
        assert lead.call("GATE", "FREEZE", "a drill") == "OK"
        assert proxy.connect("oncall").pipeline(*WATCHED[1:])[2].code == "EXECABORT"
        assert lead.call("GATE", "THAW", "it is over") == "OK"

    def demote():
        redis.call("REPLICAOF", "127.0.0.1", 1)
        assert proxy.connect("oncall").call("INCR", "n").code == "READONLY"
        redis.call("REPLICAOF", "NO", "ONE")

    for count, upset in enumerate([lambda: reload(proxy, policy), freeze_and_thaw, demote], 1):
        borrower = proxy.connect("oncall")
        assert borrower.call("WATCH", "n") == "OK"
        assert proxy.connect("oncall").call("BLPOP", "none", 0.001) is None
        old = links(redis).keys()
        upset()
        assert borrower.pipeline(*WATCHED[1:])[2] == [count]
        wait_for(lambda: not old & links(redis).keys(), "the old links to close")


def test_a_lost_spare_is_not_lent_and_a_lost_watch_closes_its_client(gate, redis):
    proxy = gate(sharing(redis.url))
    watcher, named = proxy.connect("oncall"), proxy.connect("oncall")
    assert watcher.call("WATCH", "n") == "OK"
    assert named.pipeline(["CLIENT", "SETNAME", "till"], *WATCHED)[4] == [1]
    wait_unnamed(redis)
    assert redis.call("CLIENT", "KILL", "TYPE", "normal") == 2
    assert watcher.is_closed()
    assert named.call("WATCH", "n") == "OK" and names(redis) == ["till"]


def test_in_a_cluster_each_node_has_its_own_spares(gate, cluster):
    front = Front(gate, cluster, {"workers": 1}, share_links=True)
    for _ in range(2):
        for node in cluster.masters:
            client, key = front.connect("oncall", node), cluster.key_on(node)
            client.call("CLIENT", "SETNAME", "till")
            transaction = [["MULTI"], ["INCR", key], ["EXEC"]]
            [count] = client.pipeline(["WATCH", key], *transaction)[3]
            wait_unnamed(node)
            assert client.pipeline(*transaction)[2] == [count + 1]
    elsewhere = cluster.key_on(cluster.masters[0])
    assert client.pipeline(["MULTI"], ["INCR", elsewhere], ["EXEC"], ["GET", key])[2:] == [
        front.redirect("MOVED", elsewhere, cluster.masters[0]), b"4"]


def test_a_large_reply_gets_out_of_the_way(gate, redis, clock_skip):
    redis.call("MSET", "large", LARGE, "another", LARGE)
    proxy = gate(sharing(redis.url), env=clock_skip)
    skip = skipper(proxy)
    fetcher, neighbour = proxy.connect("oncall"), proxy.connect("oncall")
    fetcher.call("CLIENT", "SETNAME", "fetcher")
    assert neighbour.call("PING") == "PONG"
    [first] = links(redis)
    assert fetcher.call("GET", "large") == LARGE
    assert neighbour.call("PING") == fetcher.call("PING") == "PONG"
    wait_for(lambda: first not in links(redis), "the link that carried it to close")
    [shared] = [number for number, link in links(redis).items() if not link["name"]]

    # Neither that client, nor another that asks for the same, troubles the new link.
    assert fetcher.call("GET", "another") == LARGE
    for key in "large", "another":
        assert proxy.connect("oncall").call("GET", key) == LARGE
    assert links(redis)[shared]["cmd"] == "ping"
    skip(10)
    wait_unnamed(redis)
    assert fetcher.call("STRLEN", "large") == len(LARGE)
    assert links(redis)[shared]["cmd"] == "strlen"


class Actor:
    """A client that knows the one right reply to all that it sends."""

    def __init__(self, proxy, redis, chance, user, number):
        self.client, self.redis, self.chance = proxy.connect(user), redis, chance
        self.user, self.key = user, f"{user}:{number}"
        self.name, self.database, self.protocol = None, 0, 2
        self.expected, self.after = [], None
        self.move()

    def say(self, reply, *command):
        self.client.send(*command)
        self.expected.append(reply)

    def look(self):
        """Whatever link this goes on must be in the client's database, protocol and account."""
        owner = [(b"owner", self.user.encode())]
        card = "••••".encode() if self.user == "masked" else b"4242"
        return [(b"%d" % self.database, "GET", f"{self.user}:database"),
                (Map(owner) if self.protocol == 3 else [*owner[0]], "HGETALL", f"{self.user}:hash"),
                (card, "GET", f"{self.user}:card")]

    def ask(self):
        for exchange in self.look():
            self.say(*exchange)
        self.say("NOPERM" if self.user.startswith("account") else b"grass", "GET", "commons")
        self.say(self.name, "CLIENT", "GETNAME")

    def move(self):
        self.database, self.protocol = self.chance.randrange(3), self.chance.choice([2, 3])
        self.say("OK", "SELECT", self.database)
        self.say(..., "HELLO", self.protocol)

    def rename(self):
        self.name = self.chance.choice([None, f"{self.key}/{self.chance.random()}".encode()])
        self.say("OK", "CLIENT", "SETNAME", self.name or "")

    def transact(self, *more, fails=False):
        word = f"{self.key}/{self.chance.random()}".encode()
        queued = [*self.look(), ("OK", "SET", self.key, word), (word, "GET", self.key), *more]
        self.say("OK", "MULTI")
        for _, *command in queued:
            self.say("QUEUED", *command)
        self.say(None if fails else [reply for reply, *_ in queued], "EXEC")

    def watch(self):
        self.say("OK", "WATCH", self.key)
        fails = self.chance.random() < 0.3
        if fails:
            self.say("OK", "SET", self.key, "changed")
        self.ask()
        self.transact((self.name, "CLIENT", "GETNAME"), fails=fails)  # which Redis answers

    def unwatch(self):
        self.say("OK", "WATCH", self.key)
        self.say("OK", "SET", self.key, "changed")
        self.move()
        self.say("OK", "UNWATCH")

    def block(self):
        jobs, database = f"{self.key}:jobs".encode(), self.database
        self.say([jobs, b"job"], "BLPOP", jobs, 0)
        self.after = lambda: self.redis.connect().pipeline(
            ["SELECT", database], ["RPUSH", jobs, "job"], ["QUIT"])

    def read_slowly(self):
        """It reads nothing until all the others have sent."""
        size = self.chance.choice([300_000] * 9 + [len(LARGE)])
        self.say(LARGE[:size], "GET", f"{self.user}:bytes{size}")

    def act(self):
        acts = [self.ask, self.move, self.rename, self.transact, self.watch, self.unwatch,
                self.block, self.read_slowly]
        self.chance.choices(acts, [3, 1, 3, 3, 3, 1, 2, 0.5])[0]()
        self.ask()

    def check(self):
        for expected in self.expected:
            reply = self.client.read()
            right = expected is ... or getattr(reply, "code", reply) == expected
            assert right, f"{self.key} got {reply!r:.99}, not {expected!r:.99}"
        self.expected, self.after = [], None


def test_200_clients_never_get_each_other_s_reply_or_state(gate, redis, tmp_path):
    users = mixed_users(redis, tmp_path)
    for database in 2, 1, 0:
        redis.call("SELECT", database)
        redis.call("SET", "commons", "grass")
        for user in users:
            redis.call("MSET", f"{user}:database", database, f"{user}:card", 4242,
                       f"{user}:bytes300000", LARGE[:300_000], f"{user}:bytes{len(LARGE)}", LARGE)
            redis.call("HSET", f"{user}:hash", "owner", user)
    proxy = gate(sharing(redis.url, workers=2, users=users,
                         masks=[{"name": "card", "keys": ["*:card"]}]))
    chance, numbers = random.Random(19), iter(range(1000))

    def arrive():
        return Actor(proxy, redis, chance, chance.choice([*users]), next(numbers))

    actors = [arrive() for _ in range(200)]
    for turn in range(6):
        chance.shuffle(actors)
        with redis.paused() if turn % 2 else contextlib.nullcontext():
            for actor in actors:
                actor.act()
            for leaver in actors[:10]:  # in the middle of whatever it is doing
                leaver.client.send_bytes(encode("WATCH", leaver.key) + encode("MULTI"))
                chance.choice([reset, lambda client: client.close()])(leaver.client)
        actors[:10] = [arrive() for _ in range(10)]
        for actor in actors:
            if actor.after:
                actor.after()
        for actor in actors:
            actor.check()
    assert are_silent([actor.client for actor in actors])
    assert redis.calls("UNWATCH") > 100  # so links did change hands
