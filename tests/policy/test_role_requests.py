"""Roles on request: asking, approving, holding and ending them, on one proxy and in a fleet."""

import pytest

from harness import READ, UNRESTRICTED, Closed, pairs, wait_for
from harness.fleet import start_all, wait_metric
from harness.issuer import Issuer
from harness.metrics import monitored
from harness.outcomes import assert_refused
from harness.streams import next_message, open_tail
from harness.trail import audit, reload

SECRET, MASK = b"4242", "••••".encode()


def policy(**terms):
    return {
        "masks": [{"name": "card", "keys": ["k", "s"], "channels": "news"}],
        "connections": {"main": {}, "other": {}},
        "roles": {
            "reader": {"grants": [{"allow": READ, "keys": ["k", "s"], "channels": "news"}],
                       "may_request": [{"role": "operator", "max": "1h", **terms}]},
            "operator": {"grants": [{"allow": [*UNRESTRICTED, "approve"]}],
                         "may_request": [{"role": "lead", "max": "1h", "approval": False}]},
            "lead": {"grants": [{"allow": "approve"}]}},
        "users": {"support2": {"roles": ["reader"]}, "lead": {"roles": ["lead"]},
                  "narrow": {"grants": [{"allow": "approve", "keys": "*"}]}}}


@pytest.fixture(autouse=True)
def stocked(redis):
    redis.call("SET", "k", SECRET)


def connect(proxy, *users, protocol=2):
    return [proxy.connect(user, protocol, connection="main") for user in users]


def grant(asker, approver, duration="1h"):
    ticket = asker.call("GATE", "REQUEST", "operator", duration, "INC-1")
    assert approver.call("GATE", "APPROVE", ticket) == "OK"
    return ticket


def granted(client):
    return [dict(pairs(each)) for each in dict(pairs(client.call("GATE", "WHOAMI")))[b"granted"]]


def test_a_role_is_asked_for_approved_recorded_and_ends_on_time(gate, redis, clock, tmp_path):
    proxy = gate(policy(), env=clock.environment)
    support, second, colleague, lead = connect(proxy, "support1", "support1", "support2", "lead")
    ticket = support.call("GATE", "REQUEST", "operator", "2s", "INC-1")
    assert support.call("GATE", "REQUEST", "operator", "2s", "INC-1") == ticket
    assert support.call("GET", "k") == MASK and granted(support) == []
    [listed] = [dict(pairs(each)) for each in lead.call("GATE", "APPROVALS")]
    assert [listed[name] for name in (b"id", b"command", b"args", b"reason")] == [
        ticket, b"GATE REQUEST", [b"operator", b"2s"], b"INC-1"]

    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    late, elsewhere = (proxy.connect("support1", connection=name) for name in ("main", "other"))
    clients = support, second, late, elsewhere, colleague
    assert [client.call("GET", "k") for client in clients] == [SECRET] * 3 + [MASK] * 2
    assert [(each[b"role"], each[b"id"]) for each in granted(support)] == [(b"operator", ticket)]
    assert support.call("TYPE", "k") == "string"
    clock.advance(1999)
    assert support.call("GET", "k") == SECRET
    clock.advance(1)
    wait_for(lambda: support.call("GET", "k") == MASK, "the masks to return")
    assert granted(second) == []

    proxy.stop()
    name = ticket.decode()
    assert {(each["command"], each.get("access"), "unmasked" in each)
            for each in proxy.records(event="read")} == {
        ("GET", name, True), ("GET", None, False), ("TYPE", None, False)}
    steps = proxy.records(event="approval")
    assert [(each["user"], each["args"], each["note"]) for each in steps] == [
        ("support1", ["operator", "2s"], f"{name} requested"),
        ("lead", ["operator", "2s"], f"{name}, requested by support1, approved")]
    audit("report", "-c", proxy.path, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert name in page.split("id=requested")[1].split("</section")[0]


def test_who_may_ask_and_approve(gate, redis):
    proxy = gate({**policy(), "environments": {"test": {"mode": "open", "reason_pattern": "INC"}}})
    support, colleague, lead, narrow = connect(proxy, "support1", "support2", "lead", "narrow")
    assert_refused(redis, support, ["GATE REQUEST lead 1m INC", "GATE REQUEST operator 61m INC"])
    assert_refused(redis, support, ["GATE REQUEST operator 1m because"], "NEEDREASON")
    assert_refused(redis, support, [f"GATE REQUEST operator {each} INC"
                                    for each in ("0s", "-1m", "60", "1w", "9" * 19 + "d")], "ERR")
    held = grant(colleague, lead)
    ticket = support.call("GATE", "REQUEST", "operator", "1m", "INC")
    for client in (support, narrow, colleague):  # the last holds `approve` only on request
        assert client.call("GATE", "APPROVE", ticket).code == "NOPERM"
    assert colleague.call("GATE", "REQUEST", "lead", "1m", "INC").code == "NOPERM"
    assert lead.call("GATE", "REJECT", ticket, "no") == "OK" and support.call("GET", "k") == MASK
    for client in (support, narrow):
        assert client.call("GATE", "REVOKE", held).code == "NOPERM"
    assert proxy.connect("lead", connection="other").call("GATE", "REVOKE", held).code == "ERR"
    assert colleague.call("GET", "k") == SECRET


def test_a_role_that_needs_no_approval_holds_from_the_next_command(gate):
    proxy = gate(policy(approval=False))
    [support] = connect(proxy, "support1", protocol=3)
    assert support.pipeline(["GET", "k"], ["GATE", "REQUEST", "operator", "1m", "why"],
                            ["GET", "k"]) == [MASK, "OK", SECRET]
    assert support.pipeline(["GATE", "REVOKE", granted(support)[0][b"id"]],
                            ["GET", "k"]) == ["OK", MASK]
    assert [each["note"].split(" ", 1)[1] for each in proxy.records(event="approval")] == [
        "requested, and granted without approval", "held by support1, revoked"]

    support.call("GATE", "REQUEST", "operator", "1m", "why")
    support.call("SUBSCRIBE", "private")
    with pytest.raises(Closed):
        support.pipeline(["GATE", "REVOKE", granted(support)[0][b"id"]], ["PING"])


@pytest.mark.parametrize("ending", ["time", "revoke", "cancel", "reload"])
def test_its_end_reaches_all_that_waits(gate, redis, clock, ending):
    proxy = gate(policy(), env=clock.environment)
    support, lead = connect(proxy, "support1", "lead")
    blocked, reading, forbidden, listening, tailing, queued = connect(proxy, *["support1"] * 6)
    ticket = grant(support, lead, "2s")
    blocked.send("BLPOP", "queue", 0)
    reading.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    forbidden.call("SUBSCRIBE", "private")
    listening.call("SUBSCRIBE", "news")
    open_tail(tailing, "__tail__:s")
    assert queued.pipeline(["MULTI"], ["SET", "late", 1]) == ["OK", "QUEUED"]
    redis.wait_blocked(3)

    if ending == "reload":
        reload(proxy, policy(role="lead"))
    elif ending == "time":
        clock.advance(2000)
    else:
        assert (lead if ending == "revoke" else support).call("GATE", ending, ticket) == "OK"
    for client in (blocked, forbidden):
        with pytest.raises(Closed):
            client.read()
    redis.connect().pipeline(["XADD", "s", "1-1", "card", SECRET], ["PUBLISH", "news", SECRET])
    assert reading.read() == [[b"s", [[b"1-1", [b"card", MASK]]]]]
    assert listening.read()[-1] == MASK
    assert next_message(tailing)["fields"] == {"card": "••••"}
    assert queued.call("EXEC").code == "EXECABORT" and redis.call("GET", "late") is None


@pytest.mark.parametrize("terms", [{"approval": True}, {"approval": False, "max": "1s"}])
def test_stricter_terms_reach_a_role_that_is_held(gate, terms):
    proxy = gate(policy(approval=False))
    [support] = connect(proxy, "support1")
    assert support.call("GATE", "REQUEST", "operator", "1h", "why") == "OK"
    reload(proxy, policy(**terms))
    wait_for(lambda: support.call("GET", "k") == MASK, "the masks to return")


def test_sign_on_users_ask_and_approve(gate, redis):
    with Issuer() as issuer:
        def settings(leads):
            groups = {"support": ["reader"], "leads": leads}
            return {**policy(), "sso": {"corp": issuer.settings(groups=groups)},
                    "environments": {"test": {"mode": "open", "approvals": 1}}}
        proxy = gate(settings(["lead"]))
        ann, lee = connect(proxy, None, None)
        assert ann.call("AUTH", issuer.token(groups=["support"])) == "OK"
        assert lee.call("AUTH", issuer.token(sub="lee", groups=["leads"])) == "OK"
        grant(ann, lee)
        assert ann.call("GET", "k") == SECRET
        grant(ann, *connect(proxy, "lead"))  # this one outlasts lee's right
        assert ann.call("AUTH", issuer.token(groups=["support"])) == "OK"
        assert ann.call("GET", "k") == SECRET

        def approved_delete(entry):
            redis.call("XADD", "s", entry, "a", 1)
            command = ["REASON", "why", "XDEL", "s", entry]
            ticket = ann.call(*command).text.split("APPROVE ")[1].split(",")[0]
            assert lee.call("GATE", "APPROVE", ticket) == "OK"
            return command
        assert ann.call(*approved_delete("1-1")) == 1
        command = approved_delete("2-1")
        reload(proxy, settings(["reader"]))
        assert_refused(redis, ann, [command], "NEEDAPPROVAL")


def test_a_role_holds_across_a_fleet_while_its_store_answers(gate, start_redis):
    store = start_redis()
    proxies = one, two = start_all([
        gate({**policy(), **monitored(), "fleet": {"name": name, "store": store.url}}, start=False)
        for name in ("one", "two")])
    [support], (lead, beyond, listening) = connect(one, "support1"), connect(two, "lead", *[
        "support1"] * 2)
    ticket = grant(support, lead)
    assert [client.call("GET", "k") for client in (support, beyond)] == [SECRET, SECRET]
    assert two.records(event="read")[0]["access"] == ticket.decode()
    one.restart()
    [support] = connect(one, "support1")
    assert support.call("GET", "k") == SECRET

    with store.paused():
        wait_metric(proxies, "fleet_store_up", 0)
        assert beyond.call("GET", "k") == MASK
        assert beyond.call("GATE", "REQUEST", "operator", "1m", "why").code == "ERR"
        assert lead.call("GATE", "REVOKE", ticket).code == "ERR"
        assert len(two.records(event="approval")) == 1
    wait_metric(proxies, "fleet_store_up", 1)
    assert beyond.call("GET", "k") == SECRET

    listening.call("SUBSCRIBE", "private")
    assert support.call("GATE", "REVOKE", ticket) == "OK" and beyond.call("GET", "k") == MASK
    with pytest.raises(Closed):
        listening.read()

    # A slow machine can use the second up before the read.
    wait_for(lambda: grant(support, lead, "1s") and beyond.call("GET", "k") == SECRET)
    wait_for(lambda: [support.call("GET", "k"), beyond.call("GET", "k")] == [MASK, MASK])


def test_a_write_whose_role_ends_before_its_reply_still_names_it(gate, redis):
    proxy = gate(policy())
    support, lead = connect(proxy, "support1", "lead")
    ticket = grant(support, lead)
    redis.call("CLIENT", "PAUSE", 10000, "WRITE")
    support.send("RPUSH", "late", 1)  # a SET would be paused at its type check, and never sent
    redis.wait_blocked(1)
    assert lead.call("GATE", "REVOKE", ticket) == "OK"
    redis.call("CLIENT", "UNPAUSE")
    [record] = proxy.wait_records(event="write", command="RPUSH")
    assert record.get("access") == ticket.decode()


def test_all_that_a_role_adds_is_recorded_with_its_id(gate, redis):
    redis.call("MSET", "a", 1, "b", 2, "c", 3, "hidden", 4)
    proxy = gate({"masks": [{"name": name, "keys": name} for name in "abc"], "roles": {
        "reader": {"grants": [{"allow": READ, "keys": list("abc")},
                              {"allow": "messages.read.unmasked", "keys": "a"}],
                   "may_request": [{"role": "more", "max": "1h", "approval": False}]},
        "more": {"grants": [{"allow": "messages.read.unmasked", "keys": "b"},
                            {"allow": READ, "keys": "hidden"}, {"allow": "freeze"}]}}})
    support = proxy.connect("support1")
    assert support.call("GATE", "REQUEST", "more", "1m", "why") == "OK"
    ticket = granted(support)[0][b"id"].decode()
    assert support.call("MGET", "a", "b", "c") == [b"1", b"2", MASK]
    assert b"hidden" in support.call("KEYS", "*") and support.call("GET", "a") == b"1"
    assert support.call("GATE", "FREEZE", "why") == "OK"
    proxy.stop()
    assert {each["command"] for each in proxy.records() if each.get("access") == ticket} == {
        "MGET", "KEYS", "GATE FREEZE"}


def test_a_role_ends_with_its_approvers_right(gate):
    proxy = gate(policy())
    support, lead = connect(proxy, "support1", "lead")
    grant(support, lead)
    without = policy()
    del without["users"]["lead"]
    reload(proxy, without)
    wait_for(lambda: support.call("GET", "k") == MASK, "the masks to return")


def test_two_entries_for_one_issuer_make_no_second_person(gate):
    with Issuer() as issuer:
        proxy = gate({**policy(), "sso": {
            name: issuer.settings(audience=name, groups={"*": ["reader", "lead"]})
            for name in ("cli", "web")}})
        ann, again, lee = connect(proxy, None, None, None)
        for client, sub, aud in (ann, "ann", "cli"), (again, "ann", "web"), (lee, "lee", "web"):
            assert client.call("AUTH", issuer.token(sub=sub, aud=aud)) == "OK"
        ticket = ann.call("GATE", "REQUEST", "operator", "1m", "why")
        assert "their own request" in str(again.call("GATE", "APPROVE", ticket))
        assert lee.call("GATE", "APPROVE", ticket) == "OK"
