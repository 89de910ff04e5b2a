"""GATE DELETE removes what its user may see and destroy, within its LIMIT, and never unrecorded."""

import re
import signal

import pytest

from harness import READ, UNRESTRICTED, Error, pairs, requested_roles, respgate, wait_for
from harness.cluster import Front, migrate
from harness.fleet import approve, member, start_all
from harness.learning import enforce, learn, observed
from harness.link_relay import Relay
from harness.outcomes import assert_refused
from harness.report import Page
from harness.streams import ask, members, plain
from harness.trail import audit, reload, verify

MANY = 2500  # keys, which make several batches
DESTROY = ["view", "write", "destroy"]
LEAD = {"lead": {"grants": [{"allow": [*READ, "approve", "freeze"]}]}}
APPROVALS = {"environments": {"test": {"approvals": 1}}, "users": LEAD}


def words(glob="tmp:*", limit=MANY, *more):
    return ["GATE", "DELETE", "MATCH", glob, *more, "LIMIT", limit]


def reasoned(*arguments):
    return ["REASON", "INC-7", *words(*arguments)]


def delete(client, *arguments):
    return plain(client.call(*reasoned(*arguments)))


def preview(client, *command):
    shown = members(client.call("GATE", "PREVIEW", *command))
    return {**shown, "types": dict(pairs(shown["types"])), "names": sorted(shown["names"])}


def fill(redis, count=MANY, prefix="tmp:"):
    names = [f"{prefix}{number}" for number in range(count)]
    redis.call("MSET", *(word for name in names for word in (name, "v")))
    return set(names)


def held(redis):
    return {name.decode() for name in redis.call("KEYS", "*")}


def named(proxy, event="intent"):
    return {key for record in proxy.records(event=event, command="GATE DELETE")
            for key in record.get("keys", [])}


def outcome(proxy):
    """The record of the whole command."""
    return wait_for(lambda: [record for record in proxy.records(command="GATE DELETE")
                             if record["event"] != "intent" and "keys" not in record])[-1]


@pytest.fixture
def relay(redis):
    with Relay(redis) as server:
        yield server


def hold_second_walk(relay, client, command):
    """For a store that one SCAN covers: the keys are counted, found again, and not yet removed."""
    return relay.hold_reply("SCAN", relay.hold_reply("SCAN", lambda: client.send(*command)).release)


@pytest.mark.parametrize("protocol", [2, 3])
def test_it_removes_what_matches_and_records_every_key(gate, any_redis, protocol):
    redis = any_redis
    names, kept = fill(redis) | {"tmp:stream", "tmp:hash"}, fill(redis, 50, "keep:")
    redis.call("XADD", "tmp:stream", "*", "a", 1)
    redis.call("HSET", "tmp:hash", "a", 1)
    proxy = gate()
    client = proxy.connect("oncall", protocol)

    seen = preview(client, *words())
    assert (seen["keys"], seen["types"]) == (MANY + 2, {b"string": MANY, b"stream": 1, b"hash": 1})
    assert seen["memory"] == sum(redis.connect().pipeline(*(["MEMORY", "USAGE", name]
                                                            for name in names)))
    assert len(seen["names"]) == 10 and {name.decode() for name in seen["names"]} < names

    assert_refused(redis, client, [words()], "NEEDREASON", "every key that matches")
    assert_refused(redis, client, [reasoned("tmp:*", MANY + 1)], "ERR", "none was removed")
    assert delete(client, "tmp:*", 1, "TYPE", "HASH") == {"removed": 1, "skipped": 0}
    assert client.pipeline(reasoned("tmp:*", MANY + 1), ["DBSIZE"])[1] == len(kept)
    assert held(redis) == kept and named(proxy) == named(proxy, "write") == names

    last = outcome(proxy)
    assert (last["outcome"], last["destructive"], last["reason"], last["effect"]) == (
        "ok", True, "INC-7", {"keys": MANY + 1, "skipped": 0})
    assert last["args"] == ["MATCH", "tmp:*", "LIMIT", str(MANY + 1)]
    assert ask(client, "LAST")["seq"] == last["seq"]
    assert proxy.records(note=f"a batch of intent {last['intent']}", reason="INC-7")
    verify(proxy)


def test_it_keeps_to_its_database_and_to_binary_names(gate, redis):
    direct = redis.connect()
    for database in (0, 3):
        direct.pipeline(["SELECT", database], ["MSET", "", 1, b"a\0\r\nb", 1, "other", 1])
    client = gate().connect("oncall")
    client.call("SELECT", 3)
    assert preview(client, *words("*"))["keys"] == 3
    assert delete(client, b"a\0*")["removed"] == 1 and delete(client, "")["removed"] == 1
    assert direct.call("KEYS", "*") == [b"other"] and redis.call("DBSIZE") == 3


def test_bad_input_is_refused(gate, redis):
    fill(redis, 3)
    client = gate().connect("oncall")
    for text, saying in {
        "MATCH *": "LIMIT is missing", "LIMIT 5": "MATCH is missing",
        "MATCH * LIMIT 0": "LIMIT is a number from 1 to 10000000",
        "MATCH * LIMIT -1": "LIMIT is a number", "MATCH * LIMIT all": "LIMIT is a number",
        "MATCH * LIMIT 10000001": "LIMIT is a number", f"MATCH * LIMIT {1 << 70}": "LIMIT is a",
        "MATCH * LIMIT": "syntax error", "MATCH a MATCH * LIMIT 5": "syntax error",
        "MATCH * LIMIT 5 NOW": "syntax error", "MATCH * TYPE hsah LIMIT 5": "TYPE is string",
    }.items():
        assert_refused(redis, client, [f"{start} GATE DELETE {text}"
                                       for start in ("REASON why", "GATE PREVIEW")], "ERR", saying)
    assert_refused(redis, client, ["REASON why GATE DELETE"], "ERR", "Usage: GATE DELETE MATCH")
    replies = client.pipeline(["MULTI"], reasoned(), ["EXEC"])
    assert [reply.code for reply in replies[1:]] == ["ERR", "EXECABORT"] and len(held(redis)) == 3


@pytest.mark.parametrize("policy", [
    {"users": {"app": {"grants": [{"allow": [*READ, "write"]}]}}},
    {"users": {"app": {"grants": [{"allow": ["write", "destroy"]}]}}},
    {"users": {"app": {"grants": [{"allow": DESTROY, "commands": ["UNLINK", "DEL"]}]}}},
    {"users": {"app": {"grants": [{"allow": DESTROY}, {"deny": "write", "commands": ["UNLINK"]}]}}},
    {"users": {"app": {"grants": [{"allow": DESTROY}]}},
     "environments": {"test": {"mode": "read-only"}}},
])
def test_it_needs_its_rights(gate, redis, policy):
    fill(redis, 3)
    assert_refused(redis, gate(policy).connect("app"), [reasoned()])


def test_hidden_keys_stay_and_move_no_count(gate, start_redis):
    """Two stores differ only in the keys that the user may not know of."""
    policy = {"connections": {"main": {"secret_names": ["tmp:session:*"]}},
              "masks": [{"name": "all", "keys": ["tmp:*"]}],
              "users": {"app": {"grants": [{"allow": DESTROY, "keys": "tmp:*"},
                                           {"deny": "view", "keys": "tmp:denied:*"},
                                           {"deny": "destroy", "keys": "tmp:kept:*"}]}}}

    def replies(hidden_count):
        redis = start_redis()
        fill(redis, 4, "tmp:mine:")
        stays = fill(redis, 2, "tmp:kept:")
        for prefix in ("tmp:session:a", "tmp:denied:", "other:") if hidden_count else ():
            stays |= fill(redis, hidden_count, prefix)
        client = gate(policy, redis).connect("app")
        found = [[preview(client, *words(glob, 4)), ask(client, "KEYS", "MATCH", glob)]
                 for glob in ("tmp:session:a*", "tmp:denied:*", "tmp:mine:1")]
        found += [preview(client, *words("*", 4))]
        found += [client.call(*reasoned(glob, limit)) for glob, limit in (
            ("tmp:session:a*", 1), ("tmp:denied:*", 1), ("*", 3), ("*", 4))]
        assert held(redis) == stays
        return found

    found = replies(0)
    assert found == replies(30)
    assert found[3]["keys"] == 4 and isinstance(found[-2], Error)
    assert plain(found[-1]) == {"removed": 4, "skipped": 2}


def test_secret_names_go_for_those_who_may_see_them_and_stay_out_of_the_trail(gate, redis):
    fill(redis, 3, "session:wombat")
    proxy = gate({"connections": {"main": {"secret_names": ["session:*"]}}, "users": LEAD,
                  "environments": {"test": {"approvals": 1, "unmask": "with-reason"}}})
    client, lead = proxy.connect("oncall"), proxy.connect("lead")
    assert preview(client, *words("session:wombat*"))["keys"] == 0
    assert preview(client, *reasoned("session:wombat*"))["keys"] == 3

    ticket = re.search(r"ap_\w+", client.call(*reasoned("session:wombat*")).text)[0]
    (request,) = lead.call("GATE", "APPROVALS")
    assert "wombat" not in repr(request)
    assert dict(pairs(dict(pairs(request))[b"preview"]))[b"keys"] == 3
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert delete(client, "session:wombat*")["removed"] == 3
    proxy.stop()
    assert len(named(proxy)) == 3 and "wombat" not in repr(proxy.records()) + proxy.log


def test_an_approver_sees_a_glob_that_spells_only_what_its_sample_does(gate, redis):
    redis.call("MSET", "cache:1", 1, "cache:2", 1, "cart:ann", 1, "user:ann@example.com", 1)
    proxy = gate({"connections": {"main": {"secret_names": ["*@*.*"]}}, **APPROVALS})
    client, lead = proxy.connect("oncall"), proxy.connect("lead")
    for glob, is_shown in [("cache:*", True), ("*che:?", True), ("*:ann*", False),
                           ("user:ann@*", False), ("user:bob@*", False),
                           ("cache:[1ann@example.com]", False)]:
        ticket = re.search(r"ap_\w+", client.call(*reasoned(glob)).text)[0]
        (request,) = lead.call("GATE", "APPROVALS", ticket)
        shown = dict(pairs(request))[b"args"][1].decode()
        assert shown == glob if is_shown else shown.startswith("hash:"), glob
        assert "@" not in repr(request)
        assert proxy.records(event="approval", request=ticket)[0]["args"][1] == shown


def test_the_trail_has_a_harmless_glob_and_a_deletion_is_told_once(gate, redis, receiver, pki,
                                                                   tmp_path):
    fill(redis)
    redis.call("MSET", "cart:ann", 1, "user:ann@example.com", 1, "old:1", 1)
    hook, secret = receiver(pki), tmp_path / "hook.secret"
    secret.touch(0o600)
    secret.write_text("whsec_" + "A" * 32)
    proxy = gate({"connections": {"main": {"secret_names": ["*@*.*"]}},
                  "notify": {"leads": {"format": "webhook", "url": hook.url, "ca": pki.ca,
                                       "secret_file": str(secret), "events": ["destructive"]}}})
    client = proxy.connect("oncall")
    assert [delete(client, glob)["removed"] for glob in ("tmp:*", "*:ann*", "old:[1a@b.c]")] == [
        MANY, 2, 1]
    wait_for(lambda: b'{"keys":1,' in hook.taken())
    told = [(post.json["args"][1][:5], post.json["effect"]["keys"]) for post in hook.kept()]
    assert told == [("tmp:*", MANY), ("hash:", 2), ("hash:", 1)]
    proxy.stop()
    assert not re.search(r":ann\*|@", repr(proxy.records(user="oncall")))


def test_secret_names_that_nobody_is_shown_cost_little_of_a_budget(gate, redis):
    fill(redis, MANY, "session:")
    proxy = gate({"connections": {"main": {"secret_names": ["session:*"]}},
                  "environments": {"test": {"unmask": "with-reason"}},
                  "roles": {"operator": {"budgets": [{"of": "unmasked", "max": 18, "per": "1h"}]}}})
    client = proxy.connect("oncall")
    page = plain(client.call("REASON", "INC-7", "GATE", "KEYS", "COUNT", 5))["keys"]
    assert 0 < len(page) <= 5
    assert preview(client, *reasoned("session:*"))["keys"] == MANY
    assert delete(client, "session:*")["removed"] == MANY
    (budget,) = plain(client.call("GATE", "WHOAMI"))["budgets"]
    spent = len(page) + 1 + 10 + 2
    assert plain(budget)["left"] == 18 - spent
    proxy.stop()
    assert sum(record.get("lifted", 0) for record in proxy.records()) == spent


def test_a_token_covers_it_once_and_only_as_written(gate, redis):
    names = fill(redis)
    proxy = gate()
    client = proxy.connect("oncall")
    for start in (["GATE"], ["GATE", "DELETE"], ["GATE", "DELETE", "MATCH", "tmp:*"]):
        assert client.call("GATE", "TOKEN", "why", *start).code == "ERR"
    assert client.call("GATE", "TOKEN", "why", *words()).startswith(b"rt_")
    assert_refused(redis, client, [words("*"), words("tmp:*", MANY + 1)], "NEEDREASON")
    assert plain(client.call("gate", "delete", "match", "tmp:*", "limit", MANY))["removed"] == MANY
    assert named(proxy) == names and outcome(proxy)["reason_source"] == "token"
    assert_refused(redis, client, [words()], "NEEDREASON")


def test_one_approval_covers_it_once_and_only_as_written(gate, redis):
    fill(redis)
    proxy = gate(APPROVALS)
    client, lead = proxy.connect("oncall"), proxy.connect("lead")
    approve(client, lead, reasoned())
    assert_refused(redis, client, [reasoned("tmp*"), reasoned("tmp:*", MANY + 1)], "NEEDAPPROVAL")
    assert delete(client) == {"removed": MANY, "skipped": 0}
    assert {record["approver"] for record in proxy.records(event="write")} == {"lead"}
    fill(redis, 1)
    assert_refused(redis, client, [reasoned()], "NEEDAPPROVAL")


def test_an_approval_binds_the_count_that_its_approver_saw(gate, redis, relay):
    fill(redis, 20)
    proxy = gate(APPROVALS, relay)
    client, lead = proxy.connect("oncall"), proxy.connect("lead")
    first = approve(client, lead, reasoned())
    fill(redis, 23)
    assert_refused(redis, client, [reasoned()], "NEEDAPPROVAL", "over a tenth more keys")

    assert approve(client, lead, reasoned()) != first
    request = plain(client.call("GATE", "APPROVALS")[0])
    assert (request["binds"], request["preview"]["keys"]) == ("cost", 23)
    link = relay.hold_reply("SCAN", lambda: client.send(*reasoned()))
    fill(redis, 100)
    link.release()
    assert plain(client.read()) == {"removed": 25, "skipped": 75}


def test_an_approval_binds_the_types_that_its_approver_saw(gate, redis):
    names = fill(redis)
    proxy = gate(APPROVALS)
    client, lead = proxy.connect("oncall"), proxy.connect("lead")
    first = approve(client, lead, reasoned())
    redis.call("DEL", "tmp:7")
    redis.call("XADD", "tmp:7", "*", "order", 1)
    refusal = client.call(*reasoned())
    assert refusal.code == "NEEDAPPROVAL" and "another type" in refusal and held(redis) == names

    assert approve(client, lead, reasoned()) != first
    assert delete(client) == {"removed": MANY, "skipped": 0}


def test_types_that_were_shown_must_be_known_and_others_are_not_asked_for(gate, redis):
    names = fill(redis, 20)
    proxy = gate(APPROVALS)
    client, lead = proxy.connect("oncall"), proxy.connect("lead")
    approve(client, lead, reasoned())
    redis.call("ACL", "SETUSER", "default", "-type")
    assert "TYPE was refused" in client.call(*reasoned()) and held(redis) == names

    approve(client, lead, reasoned())
    assert plain(client.call("GATE", "APPROVALS")[0])["preview"]["types"] == {"unknown": 20}
    redis.call("ACL", "SETUSER", "default", "+type")
    assert delete(client) == {"removed": 20, "skipped": 0}


def test_it_may_use_up_its_budget(gate, redis):
    fill(redis)
    budget = {"of": "removals", "max": MANY, "per": "1h"}
    client = gate({"roles": {"operator": {"budgets": [budget]}}}).connect("oncall")
    assert delete(client) == {"removed": MANY, "skipped": 0}
    fill(redis, 1)
    assert_refused(redis, client, [reasoned()], "NOBUDGET", "No key was removed")


def test_nobody_is_asked_to_approve_what_its_limit_would_stop(gate, redis):
    fill(redis, 9)
    proxy = gate(APPROVALS)
    assert_refused(redis, proxy.connect("oncall"), [reasoned("tmp:*", 8)], "ERR", "9 keys match")
    assert proxy.connect("lead").call("GATE", "APPROVALS") == []


def test_an_approval_from_another_proxy_of_the_fleet_covers_it(gate, redis, start_redis):
    fill(redis)
    store = start_redis()
    here, there = start_all([gate(member(name, store.url), start=False) for name in "ab"])
    client = here.connect("oncall")
    ticket = re.search(r"ap_\w+", client.call(*reasoned()).text)[0]
    lead = there.connect("lead")
    wait_for(lambda: lead.call("GATE", "APPROVE", ticket) == "OK")
    wait_for(lambda: not isinstance(client.call(*reasoned()), Error))
    assert held(redis) == set()
    assert there.connect("oncall").call(*reasoned()).code == "NEEDAPPROVAL"


def test_a_standing_reason_covers_only_its_own_keys(gate, redis):
    names, kept = fill(redis, 5), fill(redis, 2, "orders:")
    proxy = gate({**APPROVALS, "users": {"app": {"service": True, "record": "summary", "grants": [
        {"allow": DESTROY}, {"allow": DESTROY, "keys": "tmp:*", "standing_reason": "tidying"}]}}})
    assert plain(proxy.connect("app").call(*words("*"))) == {"removed": 5, "skipped": 2}
    assert held(redis) == kept and named(proxy) == names


def test_a_key_whose_type_has_changed_stays(gate, any_redis):
    fill(any_redis, 3)
    with Relay(any_redis) as relay:
        client = gate(upstream=relay).connect("oncall")
        link = hold_second_walk(relay, client, reasoned("tmp:*", 3, "TYPE", "string"))
        any_redis.call("DEL", "tmp:1")
        any_redis.call("XADD", "tmp:1", "*", "a", 1)
        link.release()
        assert plain(client.read()) == {"removed": 2, "skipped": 1}
    assert held(any_redis) == {"tmp:1"}


def test_keys_that_come_after_the_count_do_not_take_it_past_its_limit(gate, redis, relay):
    fill(redis, 3)
    client = gate(upstream=relay).connect("oncall")
    link = relay.hold_reply("SCAN", lambda: client.send(*reasoned("tmp:*", 5)))
    fill(redis)
    link.release()
    assert plain(client.read()) == {"removed": 5, "skipped": MANY - 5}
    assert len(held(redis)) == MANY - 5


@pytest.mark.parametrize("event, saying", [
    ("freeze", "frozen"), ("reload", "destroy"), ("role", "NOPERM"), ("approver", "stopped"),
    ("link", "lost"), ("client", "has closed"), ("stop", "stopping"), ("kill", None)])
def test_it_stops_and_the_trail_names_every_key_that_went(gate, redis, relay, event, saying):
    names, policy = fill(redis), requested_roles.policy()
    policy["roles"]["lead"]["grants"] = [{"allow": ["approve", "freeze"]}]
    proxy = gate(policy, relay)
    client, lead = proxy.connect("kim"), proxy.connect("lead")
    role = requested_roles.grant_role(client, lead)
    approve(client, lead, reasoned())
    link = relay.hold_reply("UNLINK", lambda: client.send(*reasoned()))

    if event == "freeze":
        assert lead.call("GATE", "FREEZE", "why") == "OK"
    elif event == "reload":
        policy["roles"]["asker"]["grants"].append({"deny": "destroy"})
        reload(proxy, policy)
    elif event == "role":
        assert lead.call("GATE", "REVOKE", role) == "OK"
    elif event == "approver":
        policy["users"]["lead"]["roles"] = ["asker"]
        reload(proxy, policy)
    elif event == "client":
        client.half_close()
        client.wait_until_delivered()
        assert lead.call("PING") == "PONG"
    elif event == "stop":
        proxy.process.terminate()
        assert lead.is_closed()
    elif event == "kill":
        proxy.kill()
    link.lose() if event == "link" else link.release()

    if event != "kill":
        reply = client.read()
        assert saying in reply and "GATE DELETE stopped after" in reply
        last = outcome(proxy)
        assert last["outcome"] == ("unknown" if event == "link" else "error")
        assert event == "link" or last["effect"]["keys"] == MANY - len(held(redis))
    if event == "stop":  # or the fixture's own SIGTERM would cut the stop short
        client.close()
        assert wait_for(lambda: proxy.process.poll() is not None) and proxy.process.returncode == 0
    gone = names - held(redis)
    assert 0 < len(gone) < MANY and gone <= named(proxy)


@pytest.mark.parametrize("held_at", ["SCAN", "UNLINK"])
def test_it_stops_when_its_client_has_closed(gate, redis, relay, held_at):
    names, proxy = fill(redis), gate(upstream=relay)
    client = proxy.connect("oncall")
    link = relay.hold_reply(held_at, lambda: client.send(*reasoned()))
    client.close()
    assert proxy.connect("support1").call("GATE", "WHOAMI")  # by now the proxy has seen the close
    link.release()
    assert outcome(proxy)["outcome"] in ("error", "unknown")
    proxy.stop()
    gone = names - held(redis)
    assert bool(gone) == (held_at == "UNLINK") and gone < names and gone <= named(proxy)


def test_wait_speaks_for_the_keys_that_went(gate, start_redis, any_redis):
    any_redis.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    replica = start_redis(f"replicaof 127.0.0.1 {any_redis.port}", program=any_redis.program)
    fill(any_redis, 3)
    wait_for(lambda: replica.info().get("master_link_status") == "up")
    client = gate().connect("oncall")
    assert client.call("WAIT", 1, 0) == 1
    replica.process.send_signal(signal.SIGSTOP)
    try:
        assert delete(client)["removed"] == 3 and client.call("WAIT", 1, 50) == 0
    finally:
        replica.process.send_signal(signal.SIGCONT)


def test_a_batch_waits_for_its_record_and_is_then_decided_again(shaky, redis, relay):
    proxy, fault = shaky
    names = fill(redis, 3)
    proxy.stop()
    proxy.rewrite({"connections": {"main": {"upstream": relay.url}}, "users": {"app": {
        "grants": [{"allow": UNRESTRICTED}]}}})
    proxy.start(env=proxy.environment)
    client = proxy.connect("app")
    link = hold_second_walk(relay, client, reasoned())
    with fault("hold-sync") as wait_until_met:
        link.release()
        wait_until_met()
        assert client.is_silent() and redis.calls("UNLINK") == 0
        reload(proxy, {"connections": {"main": {"upstream": relay.url}}, "users": {"app": {
            "grants": [{"allow": UNRESTRICTED}, {"deny": "view", "keys": "tmp:1"}]}}})
    reply = client.read()
    assert reply.code == "NOPERM" and "removed nothing" in reply and "tmp:1" not in reply
    assert held(redis) > names


def test_a_redis_that_refuses_stops_it(gate, any_redis):
    redis = any_redis
    fill(redis, 3)
    client = gate().connect("oncall")
    redis.call("CONFIG", "SET", "min-replicas-to-write", 1)
    assert "answered UNLINK with NOREPLICAS" in client.call(*reasoned())
    assert "with NOREPLICAS" in client.call(*reasoned("tmp:*", 3, "TYPE", "string"))
    assert len(held(redis)) == 3


def test_it_covers_every_master_and_a_slot_that_is_migrating(gate, any_cluster):
    cluster, names = any_cluster, {f"tmp:{number}" for number in range(60)}
    for name in [*names, "keep"]:
        cluster.call("SET", name, 1)
    for number in range(8):
        cluster.call("SADD", f"tmp:set{number}", 1)
    front = Front(gate, cluster, APPROVALS)
    client, lead = front.connect("oncall", cluster.replicas[0]), front.proxy.connect("lead")
    approve(client, lead, reasoned("tmp:*", 68))
    cluster.call("SADD", "tmp:set8", 1)
    assert preview(client, *words())["types"] == {b"string": 60, b"set": 9}
    assert "none was removed" in client.call(*reasoned("tmp:*", 68))
    approve(client, lead, reasoned("tmp:*", 9, "TYPE", "set"))
    assert delete(client, "tmp:*", 9, "TYPE", "set") == {"removed": 9, "skipped": 0}

    with cluster.migrating("tmp:0") as (source, target):
        migrate(source, target, "tmp:0")
        approve(client, lead, reasoned())
        assert delete(client) == {"removed": 60, "skipped": 0}
    assert set().union(*map(held, cluster.masters)) == {"keep"} and named(front.proxy) > names


def test_explain_the_policys_tests_and_the_report_know_it(gate, redis, tmp_path):
    fill(redis)
    text = " ".join(map(str, words()))
    proxy = gate({"tests": [
        {"user": "oncall", "command": text, "expect": "needs-reason"},
        {"user": "oncall", "command": f"REASON why {text}", "expect": "allowed"},
        {"user": "support1", "command": text, "expect": "refused"}]})
    assert "3 tests passed" in respgate("check", "-c", proxy.path).stdout
    shown = respgate("explain", "-c", proxy.path, "--user", "oncall", *reasoned()).stdout
    assert "allowed" in shown and "each batch's keys on disk" in shown
    client = proxy.connect("oncall")
    told = ask(client, "EXPLAIN", *words())
    assert (told["decision"], told["destructive"]) == ("needs-reason", True)

    delete(client)
    proxy.stop()
    audit("report", "--path", proxy.store, "--public-key", proxy.pki.audit_public_key,
          "--output", tmp_path / "report.html")
    (row,) = Page(tmp_path / "report.html").tables["Destructive commands"]
    assert all(part in " ".join(row).replace(",", "") for part in ("GATE DELETE", "tmp:*",
                                                                   "Removed 2500 keys"))


def test_learn_grants_what_an_observed_service_needs_for_it(gate, redis):
    fill(redis, 3)
    proxy = gate(observed())
    assert plain(proxy.connect("app").call(*words()))["removed"] == 3
    proxy.stop()
    enforce(proxy, learn(proxy))
    fill(redis, 4)
    kept = fill(redis, 1, "orders:")
    assert plain(proxy.connect("app").call(*words("*")))["removed"] == 4 and held(redis) == kept
