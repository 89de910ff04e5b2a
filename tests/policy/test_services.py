"""What keeps running programs unhurt: warnings, waiting out a freeze, and rotating passwords."""

import hashlib
import threading

import pytest

from harness import READ, UNRESTRICTED, Error, pairs, respgate, wait_for
from harness.outcomes import assert_refused
from harness.trail import reload

WORK = {"allow": UNRESTRICTED, "standing_reason": "jobs"}
FREEZER = {"grants": [{"allow": [*UNRESTRICTED, "freeze"]}]}
WAITING = {"users": {"lead": FREEZER,
                     "worker": {"service": True, "when_frozen": "wait", "grants": [WORK]}}}


def sha256(password):
    return "sha256:" + hashlib.sha256(password.encode()).hexdigest()


@pytest.mark.parametrize("grants, settings, warned", [
    ([{"allow": READ}], {}, True),
    ([{"allow": READ, "keys": "jobs:mail:*"}], {}, True),
    ([{"allow": READ}, {"allow": "messages.read.unmasked", "keys": "jobs:mail:*"}], {}, True),
    ([{"allow": READ}], {"expects_masks": True}, False),
    ([{"allow": READ}], {"service": False}, False),
    ([{"allow": READ, "keys": "cache:*"}, {"allow": "write"}], {}, False),
    ([{"allow": READ}, {"allow": "messages.read.unmasked", "keys": "jobs:*"}], {}, False),
    ([{"allow": READ}, {"deny": "messages.read", "keys": "jobs:*"}], {}, False),
])
def test_check_warns_of_a_service_that_would_read_masks(gate, grants, settings, warned):
    proxy = gate({"masks": [{"name": "arguments", "keys": "jobs:*"}],
                  "users": {"worker": {"service": True, "grants": grants, **settings}}},
                 start=False)
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 0
    assert ("'worker' would read the mask 'arguments'" in result.stderr) == warned


def test_writes_wait_out_a_freeze_in_order(gate, redis):
    proxy = gate(WAITING)
    lead, plain, queued, late = (proxy.connect(name) for name in ("lead", *["worker"] * 3))
    assert late.pipeline(["MULTI"], ["INCR", "late"]) == ["OK", "QUEUED"]
    assert lead.call("GATE", "FREEZE", "deploy") == "OK"
    assert plain.call("GET", "n") is None and queued.call("MULTI") == "OK"
    for client, commands in [(plain, ["SET n 1", "GET n"]), (queued, ["INCR m", "EXEC"]),
                             (late, ["EXEC"])]:
        for command in commands:
            client.send(*command.split())
    assert lead.call("SET", "n", 2).code == "NOPERM"
    reload(proxy, WAITING)
    assert plain.is_silent() and redis.snapshot() == {}

    assert lead.call("GATE", "THAW", "done") == "OK"
    assert [plain.read(), plain.read(), queued.read(), queued.read(), late.read()] == [
        "OK", b"1", "QUEUED", [1], [1]]


def test_a_blocked_worker_outlasts_a_freeze(gate, redis):
    proxy = gate(WAITING)
    lead, worker = proxy.connect("lead"), proxy.connect("worker")
    worker.send("BLPOP", "queue", 0)
    redis.wait_blocked(1)
    assert lead.pipeline(["GATE", "FREEZE", "deploy"], ["GATE", "THAW", "done"]) == ["OK", "OK"]
    assert lead.call("RPUSH", "queue", "job") == 1 and worker.read() == [b"queue", b"job"]


@pytest.mark.parametrize("ending", ["leaves", "loses the right", "the proxy stops"])
def test_a_waiting_write_that_is_given_up_never_runs(gate, redis, ending):
    proxy = gate(WAITING)
    lead, worker = proxy.connect("lead"), proxy.connect("worker")
    assert lead.call("GATE", "FREEZE", "deploy") == "OK"
    worker.send("SET", "n", 1)
    assert worker.is_silent(0.05)
    if ending == "leaves":
        worker.close()
    elif ending == "loses the right":
        bare = {"when_frozen": "wait", "roles": []}
        reload(proxy, {"users": {**WAITING["users"], "worker": bare}})
    else:
        proxy.restart()
    proxy.wait_records(event="refusal", command="SET")
    assert proxy.connect("lead").call("GATE", "THAW", "done") == "OK"
    proxy.stop()
    assert redis.snapshot() == {}


FLUSH = {"allow": "admin", "databases": [2], "commands": "flushdb"}
OWN = {"allow": UNRESTRICTED, "databases": [1, 2], "keys": "*"}


@pytest.mark.parametrize("grants, allowed", [
    ([FLUSH, OWN], True),
    ([{**FLUSH, "allow": ["admin", "write", "destroy"]}], True),
    ([FLUSH, OWN, {"deny": "write", "databases": [1], "keys": "kept"}], True),
    ([FLUSH, OWN, {"deny": "destroy", "keys": "kept"}], False),
    ([FLUSH, {**OWN, "keys": "cache:*"}], False),
    ([FLUSH, {**OWN, "allow": "write"}], False),
    ([{"allow": "admin", "databases": [2]}, OWN], False),
])
def test_flushdb_within_one_database(gate, redis, grants, allowed):
    direct = redis.connect()
    direct.pipeline(*(words for db in (0, 1, 2) for words in [("SELECT", db), ("SET", "k", db)]))
    proxy = gate({"users": {"app": {"grants": grants}}})
    client = proxy.connect("app")
    assert_refused(redis, client, ["REASON why FLUSHDB"])
    assert client.pipeline(["MULTI"], ["SELECT", 1], ["REASON", "why", "FLUSHDB"],
                           ["EXEC"])[-1].code == "EXECABORT"
    assert client.call("SELECT", 2) == "OK"
    assert_refused(redis, client, ["REASON why FLUSHALL", "REASON why SWAPDB 2 0"])
    if allowed:
        assert_refused(redis, client, ["FLUSHDB"], "NEEDREASON")
        assert client.call("REASON", "why", "FLUSHDB") == "OK"
        assert set(redis.snapshot()) == {(0, b"k"), (1, b"k")}
        assert "admin" not in respgate("check", "-c", proxy.path).stderr
    else:
        assert_refused(redis, client, ["REASON why FLUSHDB"])


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_monitor_reads_settings_less_the_secrets(gate, any_redis, protocol):
    any_redis.call("CONFIG", "SET", "masterauth", "hunter2")
    proxy = gate({"masks": [{"name": "all", "keys": "*"}], "users": {
        "monitor": {"grants": [{"allow": "admin", "commands": "config|get"}]},
        "vague": {"grants": [{"allow": "admin", "commands": "config"}]},
        "root": {"grants": [{"allow": [*UNRESTRICTED, "admin"]}]}}})
    monitor = proxy.connect("monitor", protocol)
    everything = monitor.call("CONFIG", "GET", "*")
    settings = dict(pairs(everything))
    assert settings[b"databases"] == b"16" and b"requirepass" not in settings
    assert b"hunter2" not in settings.values()
    assert monitor.pipeline(["MULTI"], ["CONFIG", "GET", "MasterAuth"], ["EXEC"])[-1] == [[]]
    assert_refused(any_redis, monitor, ["REASON why CONFIG SET maxmemory 1"])
    assert_refused(any_redis, proxy.connect("vague"), ["CONFIG GET databases"])
    assert b"hunter2" in proxy.connect("root").call("CONFIG", "GET", "masterauth")
    assert "unmasked" not in proxy.wait_records(user="monitor", command="CONFIG GET")[0]


def test_a_client_stays_while_its_own_hash_is_listed(gate):
    slow = {word: respgate("passwd", input=word).stdout.strip() for word in ("old", "new")}
    proxy = gate({"users": {"oncall": {"password": [slow["old"], sha256("quick"), slow["new"]]}}})
    clients = {word: proxy.connect() for word in ("new", "quick", "old")}
    for word, client in clients.items():
        assert client.call("AUTH", "oncall", word) == "OK"
    assert proxy.connect().call("AUTH", "oncall", "other").code == "WRONGPASS"

    reload(proxy, {"users": {"oncall": {"password": slow["new"]}}})
    assert clients["new"].call("PING") == "PONG"
    assert clients["old"].is_closed() and clients["quick"].is_closed()
    assert proxy.connect().call("AUTH", "oncall", "old").code == "WRONGPASS"


@pytest.mark.parametrize("shared", [False, True])
def test_busy_clients_see_no_error_while_passwords_are_rotated(gate, redis, tmp_path, shared):
    secret = tmp_path / "upstream.password"

    def policy(*passwords):
        upstream = {"url": redis.url, "user": "proxy", "password_file": secret,
                    "share_links": shared}
        return {"connections": {"main": {"upstream": upstream}},
                "users": {"app": {"service": True, "grants": [WORK],
                                  "password": [sha256(word) for word in passwords]}}}

    redis.call("ACL", "SETUSER", "proxy", "on", ">first", "~*", "+@all")
    secret.write_text("first")
    proxy = gate(policy("old"))
    state = {"password": "old", "running": True}
    counts, logins, errors = [0] * 50, [None] * 50, []

    def work(number):
        client = proxy.connect()
        try:
            while state["running"] and counts[number] < 100_000:
                if logins[number] != (password := state["password"]):
                    assert client.call("AUTH", "app", password) == "OK"
                    logins[number] = password
                counts[number] += 1
                assert client.call("INCR", f"n{number}") == counts[number]
        except Exception as error:
            errors.append(error)

    def let_all_work():
        before = list(counts)
        wait_for(lambda: errors or all(now > then + 1 for now, then in zip(counts, before)))

    threads = [threading.Thread(target=work, args=[number]) for number in range(50)]
    for thread in threads:
        thread.start()
    try:
        let_all_work()
        reload(proxy, policy("old", "new"))
        state["password"] = "new"
        wait_for(lambda: errors or set(logins) == {"new"})
        reload(proxy, policy("new"))
        let_all_work()

        redis.call("ACL", "SETUSER", "proxy", ">second")
        secret.write_text("second")
        reload(proxy, policy("new"))
        let_all_work()
        redis.call("ACL", "SETUSER", "proxy", "<first")
        let_all_work()
    finally:
        state["running"] = False
        for thread in threads:
            thread.join()
    assert errors == []
    newcomer = proxy.connect()
    assert newcomer.call("AUTH", "app", "new") == "OK"
    assert not isinstance(newcomer.call("CLIENT", "ID"), Error)
