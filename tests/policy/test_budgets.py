"""A budget bounds what a user reads, unmasks and removes, by every route."""

import concurrent.futures
import hashlib
import json
import re

from harness import READ, UNRESTRICTED, Error, catalog, masked, pairs, respgate, wait_for
from harness.cluster import Front
from harness.console import Visitor, with_console
from harness.fleet import start_all
from harness.mask_sweep import DATA, NUMBERS, SECRET, TEXTS
from harness.metrics import monitored, of_main
from harness.preload import skip_time
from harness.requested_roles import grant_role
from harness.streams import next_message, open_tail
from harness.trail import audit, reload

CARDS = [{"name": "card", "keys": ["card:*"], "channels": ["card:*"]},
         {"name": "number", "keys": ["order:*"], "fields": ["number"]}]


def budgeted(grants=({"allow": UNRESTRICTED},), **maxima):
    return {"grants": list(grants),
            "budgets": [{"of": kind, "max": most, "per": "1h"} for kind, most in maxima.items()]}


def policy(**roles):
    """Each role has a user of its name."""
    return {"masks": CARDS, "roles": roles, "users": {name: {"roles": [name]} for name in roles}}


def budgets(client):
    found = dict(pairs(client.call("GATE", "WHOAMI"))).get(b"budgets", [])
    return {budget[b"of"].decode(): (budget[b"left"], budget[b"max"])
            for budget in map(dict, map(pairs, found))}


def left(client, kind):
    return budgets(client)[kind][0]


def is_refused(reply):
    return isinstance(reply, Error) and "NOBUDGET" in reply


def test_reads_stop_at_the_budget_and_come_back(gate, redis, clock_skip, tmp_path):
    for number in range(9):
        redis.call("SET", f"card:{number}", f"4242-{number}")
    redis.call("HSET", "order:1", "number", "4242", "city", "Oslo")
    redis.call("RPUSH", "list", *"abcdef")
    redis.call("SADD", "set", *"abc")
    redis.call("SET", "large", "x" * 2_000_000)
    redis.call("RPUSH", "card:many", *["4242" * 100] * 2000)
    settings = {**monitored(), **policy(kim=budgeted(unmasked=5), app=budgeted(reads=12))}
    settings["users"]["app"]["service"] = True
    settings["connections"] = {"main": {}, "other": {}}
    proxy = gate(settings, env=clock_skip)
    kim, app = proxy.connect("kim"), proxy.connect("app", protocol=3)
    assert budgets(proxy.connect("oncall")) == {} and budgets(kim) == {"unmasked": (5, 5)}

    # Only lifted values count, and a reply that does not fit costs nothing and shows nothing.
    assert kim.call("HGETALL", "order:1")[1] == b"4242" and kim.call("HGET", "order:1", "city")
    refusal = kim.call("MGET", *(f"card:{number}" for number in range(5)))
    assert re.search(r"^NOBUDGET MGET .* 5 unmasked per 1h: 4 left, .* back in 6[012]m",
                     refusal.text)
    assert is_refused(kim.call("LRANGE", "card:many", 0, -1))
    assert is_refused(kim.call("GATE", "VIEW", "card:many"))
    assert kim.call("GETRANGE", "card:0", 0, 3) == b"4242"
    replies = kim.pipeline(["MULTI"], ["GET", "card:1"], ["LRANGE", "card:many", 0, 9],
                           ["GET", "card:2"], ["EXEC"])[-1]
    assert replies[::2] == [b"4242-1", b"4242-2"] and is_refused(replies[1])
    assert list(map(is_refused, kim.pipeline(["GET", "card:3"], ["GET", "card:4"],
                                             ["STRLEN", "card:4"], ["LINDEX", "list", 0]))) == [
        False, True, True, False]
    assert is_refused(proxy.connect("kim").call("GET", "card:4"))
    assert proxy.connect("kim", connection="other").call("GET", "card:4") == b"4242-4"

    for command, cost in [("GET none", 0), ("GET large", 1), ("MGET large none", 1), ("TTL set", 0),
                          ("HGETALL order:1", 2), ("SUNION set", 3), ("SISMEMBER set z", 1)]:
        before = left(app, "reads")
        assert not isinstance(app.call(*command.split()), Error)
        assert before - left(app, "reads") == cost, command
    guesses = [dict(pairs(client.call("GATE", "PREVIEW", "SREM", "set", guess)))
               for client in (app, kim) for guess in "az"]
    assert guesses[0] == guesses[1] and guesses[2] != guesses[3]
    assert is_refused(app.call("LRANGE", "list", 0, -1)) and len(app.call("LRANGE", "list", 0, 3))
    assert is_refused(app.call("GET", "large"))

    # Neither a reload, a restart nor a crash gives anything back. Time does.
    reload(proxy, {**settings, "roles": {**settings["roles"], "kim": budgeted(unmasked=7)}})
    assert budgets(kim) == {"unmasked": (2, 7)}
    assert of_main(proxy, "budget_refusals_total") == 9
    proxy.stop()
    proxy.start()
    skip_time(clock_skip, 1800)
    saved = (proxy.store / "budgets").read_bytes()
    kim = proxy.connect("kim")
    assert kim.call("GET", "card:5") == b"4242-5"
    wait_for(lambda: (proxy.store / "budgets").read_bytes() != saved, "the charge to be saved")
    proxy.kill()
    proxy.start()
    kim = proxy.connect("kim")
    assert left(kim, "unmasked") == 1
    skip_time(clock_skip, 1900)
    wait_for(lambda: left(kim, "unmasked") == 6, "the first five to come back")
    proxy.stop()

    shown = [record for record in proxy.records(user="kim", event="read") if "unmasked" in record]
    assert len(shown) == 7
    assert {record["note"] for record in proxy.records(event="refusal", cause="NOBUDGET")} == {
        "over the unmasked budget", "over the reads budget"}
    audit("report", "-c", proxy.path, "--out", tmp_path / "report.html")
    table = (tmp_path / "report.html").read_text().rpartition("Stopped by a budget")[2]
    assert "over the unmasked budget" in table.partition("</table>")[0]


def test_what_consumes_is_refused_beforehand_and_what_cannot_be_counted_always(gate, redis):
    redis.call("RPUSH", "card:jobs", *range(10))
    redis.call("XGROUP", "CREATE", "order:s", "g", 0, "MKSTREAM")
    for _ in range(3):
        redis.call("XADD", "order:s", "*", "number", 1, "number", 2, "number", 3)
    everything = [{"allow": [*UNRESTRICTED, "admin", "scripts"]}]
    settings = policy(kim=budgeted(everything, unmasked=6), lead={"grants": [{"allow": "approve"}]})
    settings["roles"]["kim"]["may_request"] = [{"role": "operator", "max": "1h"}]
    settings["roles"]["operator"] = budgeted(unmasked=11)
    settings["roles"]["free"] = {"grants": [{"allow": READ}]}
    settings["users"]["kim"]["roles"].append("free")
    proxy = gate(settings)
    kim = proxy.connect("kim")

    before = redis.snapshot()
    for command in ["LPOP card:jobs 7", "XREADGROUP GROUP g c STREAMS order:s >",
                    "XREADGROUP GROUP COUNT 1 STREAMS order:s >",
                    "XREADGROUP GROUP g c COUNT 1 COUNT 7 STREAMS order:s >",
                    "XAUTOCLAIM order:s g c 0 0", "DUMP card:jobs", "MONITOR", "SLOWLOG GET",
                    "REASON why EVAL return 0", "COPY card:jobs open", "SORT card:jobs GET *",
                    "LMOVE card:jobs open LEFT LEFT", "RENAME card:jobs order:jobs"]:
        assert is_refused(kim.call(*command.split())), command
    for last in (6, -1):
        assert is_refused(kim.pipeline(["MULTI"], ["LRANGE", "card:jobs", 0, last],
                                       ["LTRIM", "card:jobs", 7, -1], ["EXEC"])[-1])
    assert redis.snapshot() == before and left(kim, "unmasked") == 6

    # Pops that find nothing cost nothing, however many are on their way.
    assert kim.pipeline(*[["LPOP", "card:none"]] * 20) == [None] * 20
    assert kim.call("LMOVE", "card:jobs", "card:busy", "LEFT", "LEFT") == b"0"
    assert kim.pipeline(["MULTI"], ["LRANGE", "card:jobs", 0, 1], ["LTRIM", "card:jobs", 2, -1],
                        ["EXEC"])[-1] == [[b"1", b"2"], "OK"]
    waiter = proxy.connect("kim")
    waiter.send("BLPOP", "card:later", 0)
    wait_for(lambda: left(kim, "unmasked") == 2, "the blocked pop to be charged")
    entries = kim.call("XREADGROUP", "GROUP", "g", "c", "COUNT", 2, "STREAMS", "order:s", ">")
    assert len(entries[0][1]) == 2 and left(kim, "unmasked") == 0
    redis.call("RPUSH", "card:later", "job")
    assert waiter.read() == [b"card:later", b"job"]
    assert is_refused(kim.call("SUBSCRIBE", "card:news"))

    # Ten are spent, so the requested role leaves one.
    grant_role(kim, proxy.connect("lead"))
    assert budgets(kim) == {"unmasked": (1, 11)}
    assert kim.call("SUBSCRIBE", "card:news")[0] == b"subscribe"
    redis.connect().pipeline(*(["PUBLISH", "card:news", number] for number in range(3)))
    assert kim.read()[2] == b"0" and is_refused(kim.read()) and kim.is_closed()


def test_no_data_command_shows_more_than_it_is_charged(gate, any_redis):
    grants = [{"allow": UNRESTRICTED, "standing_reason": "tests"}]
    settings = policy(rich=budgeted(grants, unmasked=10**6, reads=10**6),
                      poor=budgeted(grants, unmasked=0))
    for user in settings["users"].values():
        user["service"] = True
    proxy = gate({**settings, "masks": masked.policy()["masks"]})
    rich, poor = proxy.connect("rich", protocol=3), proxy.connect("poor")
    any_redis.call("CONFIG", "SET", "rdbcompression", "no")  # so that a DUMP can be searched
    data = masked.Secrets("every", TEXTS, NUMBERS)
    store, showing = masked.Rewinder(any_redis, data), set()
    for entry in catalog.available(any_redis, DATA):
        words = data.words(entry)
        assert not SECRET.search(masked.call(poor, words, in_exec=False)[1]), entry.text
        for commands in ([words], [["MULTI"], ["SETNX", "n", 1], words, ["EXEC"]]):
            store.rewind()
            before = budgets(rich)
            shown = len(set(re.findall("Kanarie[Q-V]{4}Vogel", repr(rich.pipeline(*commands)))))
            spent = {kind: before[kind][0] - rest for kind, (rest, _) in budgets(rich).items()}
            assert spent["unmasked"] >= shown and (spent["reads"] or not shown), entry.text
            assert not any(SECRET.search(any_redis.call("DUMP", data.key(name)) or b"")
                           for name in masked.OPEN_KEYS), entry.text
            showing |= {entry.name} if shown else set()
    assert len(showing) > 50


def test_a_tail_spends_what_is_left_on_entries_that_cost_several(gate, redis):
    for number in range(1, 21):
        redis.call("XADD", "card:s", f"{number}-0", "a", 1, "b", 2, "c", 3)
    kim = gate(policy(kim=budgeted(unmasked=20))).connect("kim")
    open_tail(kim, "__tail_after__:0-0:card:s")
    ids = []
    while "status" not in (message := next_message(kim)):
        ids += [message["id"]] if "id" in message else []
    assert ids == [f"{number}-0" for number in range(1, 7)]
    assert "2 left" in message["why"] and message["resume"] == "__tail_after__:6-0:card:s"


def test_removals_are_sized_first_and_charged_as_they_happened(gate, redis):
    for number in range(1, 41):
        redis.call("XADD", "s", f"{number}-0", "n", number)
        redis.call("ZADD", "z", number, number)
        redis.call("RPUSH", "l", number)
        redis.call("SET", f"k:{number}", 1)
    script = "redis.call('DEL',unpack(KEYS))"
    pin = {"allow": "scripts", "scripts_sha1": [hashlib.sha1(script.encode()).hexdigest()]}
    proxy = gate(policy(kim=budgeted([{"allow": [*UNRESTRICTED, "admin"]}, pin], removals=23)))
    kim = proxy.connect("kim")

    def run(command):
        return kim.call("REASON", "why", *command.split())

    assert run(f"EVAL {script} 2 k:4 k:5") is None and run("SET k:6 x") == "OK"
    assert left(kim, "removals") == 20
    before = redis.snapshot()
    for command in [f"EVAL {script} 21" + " k:7" * 21, "DEL s", "SET l x", "EXPIRE z 5",
                    "XTRIM s MAXLEN 19", "XTRIM s MINID 22",
                    "LTRIM l 0 9", "ZREMRANGEBYSCORE z 1 21", "LPOP l 21", "FLUSHDB",
                    "GATE DELETE MATCH k:* LIMIT 100", "GATE DELETE MATCH l LIMIT 1"]:
        assert is_refused(run(command)), command
    deletes = [["DEL", f"k:{number % 40 + 1}"] for number in range(1100)]
    assert is_refused(kim.pipeline(["MULTI"], *deletes, ["EXEC"])[-1])
    assert redis.snapshot() == before

    for command, cost in [("XTRIM s MAXLEN 38", 2), ("XTRIM s MINID 6", 3), ("XDEL s 6-0 99-0", 1),
                          ("ZREMRANGEBYSCORE z 1 2", 2), ("ZREM z 3 none", 1), ("LTRIM l 2 -1", 2),
                          ("SET new 1", 0), ("DEL new none", 1), ("LPOP k:1", 0),
                          ("GATE DELETE MATCH k:[123] LIMIT 100", 3)]:
        before = left(kim, "removals")
        assert not is_refused(run(command)), command
        assert before - left(kim, "removals") == cost, command
    replies = kim.pipeline(*(["DEL", f"k:{number}"] for number in range(10, 20)))
    assert replies[:5] == [1] * 5 and all(map(is_refused, replies[5:]))
    assert redis.call("EXISTS", *(f"k:{number}" for number in range(10, 20))) == 5


def test_a_redirect_costs_nothing_and_shared_links_keep_the_count(gate, cluster):
    front = Front(gate, cluster, {"workers": 2, **policy(kim=budgeted(reads=4, removals=4))},
                  share_links=True)
    cluster.call("RPUSH", "l", *range(6))
    owner = cluster.owner("l")
    kim, astray = front.connect("kim", owner), front.connect("kim", cluster.other_master("l"))
    for command in ["LPOP l", "LPOS l 1", "LTRIM l 1 -1", "DEL l"]:
        assert astray.call(*command.split()) == front.redirect("MOVED", "l", owner), command
    assert budgets(astray) == {"reads": (4, 4), "removals": (4, 4)}
    assert is_refused(kim.call("DEL", "l")) and kim.call("LPOP", "l", 3) == [b"0", b"1", b"2"]
    assert budgets(astray) == {"reads": (1, 4), "removals": (1, 4)}
    assert is_refused(kim.call("LPOP", "l", 2)) and cluster.call("LLEN", "l") == 3


def test_the_command_line_shows_budgets_and_names_a_bad_one(gate):
    proxy = gate(policy(kim=budgeted(unmasked=200, removals=0)), start=False)
    assert "2 budgets" in respgate("check", "-c", proxy.path).stdout
    explain = ["explain", "-c", proxy.path, "--user", "kim", "--"]
    assert "budget:   200 unmasked per 1h (" in respgate(*explain, "GET", "card:1").stdout
    assert "budget:" not in respgate(*explain, "GET", "open").stdout
    assert "NOBUDGET DUMP" in respgate(*explain, "DUMP", "card:1").stdout
    rows = map(json.loads, respgate("access", "-c", proxy.path, "--format", "jsonl")
               .stdout.splitlines())
    assert {row["user"]: row["budgets"] for row in rows} == {
        "kim": ["unmasked:200/1h", "removals:0/1h"], "oncall": [], "support1": []}

    good = {"of": "reads", "max": 5, "per": "1h"}
    for bad, cause in [([{**good, "of": "unmask"}], "unmasked"), ([{**good, "max": -1}], "max"),
                       ([{**good, "per": "90d"}], "31d"), ([{"of": "reads", "max": 5}], "per"),
                       ([good, good], "already has a budget of 'reads'")]:
        proxy.rewrite(policy(kim={"grants": [], "budgets": bad}))
        result = respgate("check", "-c", proxy.path)
        assert result.returncode == 1 and cause in result.stderr, result.stderr


def values_in(reply):
    """The planted values, wherever they are in a reply."""
    return re.findall(r"4242-\w+", repr(reply))


def scrape_until_refused(proxy, route, number):
    """Take values by one route until the budget stops that, and return them."""
    client = Visitor(proxy, "kim") if route == "console" else proxy.connect("kim")
    seen = []
    if route == "tail":
        open_tail(client, "__tail_after__:0-0:card:stream")
        while "status" not in (message := next_message(client)):
            seen += values_in(message)
        assert message["why"].startswith("NOBUDGET")
        return seen
    commands = {
        "pipeline": [["GET", f"card:{number}"]] * 3,
        "transaction": [["MULTI"], ["GET", f"card:{number}"], ["LPOP", "card:jobs"], ["EXEC"]],
        "group": [["XREADGROUP", "GROUP", "g", number, "COUNT", 2, "STREAMS", "card:stream", ">"]],
        "console": [["GATE", "PAGE", "card:stream", "COUNT", 2], ["GET", f"card:{number}"]],
    }[route]
    for _ in range(1000):
        replies = (client.run if route == "console" else client.pipeline)(*commands)
        seen += values_in(replies)
        if "NOBUDGET" in repr(replies):
            return seen
    raise AssertionError(f"nothing stopped the {route}")


def test_fifty_clients_on_three_proxies_share_one_budget(gate, redis, start_redis):
    most, store = 300, start_redis()
    jobs = [f"4242-job{number}" for number in range(1000)]
    redis.connect().pipeline(
        ["RPUSH", "card:jobs", *jobs], ["XGROUP", "CREATE", "card:stream", "g", 0, "MKSTREAM"],
        *(["XADD", "card:stream", "*", "n", f"4242-entry{number}"] for number in range(1000)),
        *(["SET", f"card:{number}", "4242-key"] for number in range(50)))

    def member(name, most):
        return gate(with_console({**policy(kim=budgeted(unmasked=most)),
                                  "fleet": {"name": name, "store": store.url}}), start=False)

    proxies = start_all([member(f"p{number}", most) for number in range(3)])
    routes = ["pipeline", "transaction", "group", "tail", "console"]

    def scrape(numbers):
        with concurrent.futures.ThreadPoolExecutor(50) as threads:
            return list(threads.map(
                lambda n: scrape_until_refused(proxies[n % 3], routes[n % 5], n), numbers))

    seen = scrape(range(50))

    # A proxy passes the budget only by what it has yet to hear of. bench/budgets.py times that.
    total = sum(map(len, seen))
    for index, proxy in enumerate(proxies):
        lifted = sum(record.get("lifted", 0) for record in proxy.records(user="kim"))
        assert lifted == sum(map(len, seen[index::3])) <= most

    # Every job and entry that left Redis reached a client.
    popped = [value for n in range(1, 50, 5) for value in seen[n] if "job" in value]
    assert sorted(popped) == sorted(jobs[:1000 - redis.call("LLEN", "card:jobs")])
    delivered = [value for n in range(2, 50, 5) for value in seen[n]]
    assert len(set(delivered)) == len(delivered) == redis.call("XPENDING", "card:stream", "g")[0]

    # Once they have heard each other, the count is exact.
    def wait_until_left(amount, group):
        for client in [proxy.connect("kim") for proxy in group]:
            wait_for(lambda: left(client, "unmasked") == amount, f"{amount} to be left")

    for proxy in proxies:
        reload(proxy, {**proxy.policy, **policy(kim=budgeted(unmasked=total + 100))})
    wait_until_left(100, proxies)
    assert sum(map(len, scrape(range(0, 50, 3)))) == 100
    wait_until_left(0, proxies)
    assert not any(scrape(range(50)))

    # A proxy with a new disk learns it all, though those who spent it and the store are gone.
    proxies[0].kill()
    proxies[1].kill()
    store.call("FLUSHALL")
    wait_until_left(7, start_all([member("p3", total + 107)]))
