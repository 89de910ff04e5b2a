"""A supervised user: each write waits for a person, and all else is recorded as a person's is."""

import re

from harness import READ, UNRESTRICTED, Error, respgate, wait_for
from harness.cluster import Front
from harness.console import Visitor, with_console
from harness.fleet import member, start_all
from harness.issuer import Issuer
from harness.metrics import monitored, of_main, scrape
from harness.outcomes import assert_refused, words_of
from harness.report import Page
from harness.streams import fill, plain
from harness.trail import audit, json_lines, reload

AGENT = {"service": True, "supervised": True, "grants": [
    {"allow": [*UNRESTRICTED, "scripts"], "standing_reason": "assistant"}]}
POLICY = {
    "masks": [{"name": "card", "keys": "user:*", "fields": "card"}],
    "users": {"agent": AGENT, "lead": {"grants": [{"allow": [*READ, "approve", "freeze"]}]},
              "robot": {"service": True, "expects_masks": True, "roles": ["lead"]}}}


def request(client, command):
    reply = client.call(*words_of(command))
    assert isinstance(reply, Error) and "NEEDAPPROVAL" in reply, (command, reply)
    return re.search(r"ap_[a-z]{16}", reply.text)[0]


def approve(client, lead, command):
    assert lead.call("GATE", "APPROVE", request(client, command)) == "OK"


def requests_of(client, transaction):
    reply = client.pipeline(*transaction)[-1]
    assert reply.code == "EXECABORT" and "NEEDAPPROVAL" in reply
    return re.findall(r"ap_[a-z]{16}", reply.text)


def shown(client, ticket, *reason):
    [item] = client.call(*reason, "GATE", "APPROVALS", ticket)
    return plain(item)


def test_every_kind_of_write_runs_once_for_each_approval(gate, redis):
    fill(redis, "s")
    redis.call("XGROUP", "CREATE", "s", "own", 0)
    redis.call("RPUSH", "jobs", "a", "b", "c")
    redis.call("SET", "n", 0)
    proxy = gate({**POLICY, **monitored()})
    agent, lead = proxy.connect("agent"), proxy.connect("lead")
    writes = ["SET k v", "GETEX k EX 999", "INCR n", "LPOP jobs", "BLPOP jobs 1", "LTRIM jobs 0 0",
              "PUBLISH news hi", "XREADGROUP GROUP own me COUNT 1 STREAMS s >", "XACK s own 1-1",
              "XADD s * f v", "XTRIM s MAXLEN 5", ["EVAL", "return 1", "1", "k"], "DEL k",
              "GATE DELETE MATCH n LIMIT 1", "REASON why HSET h f v"]
    commands = [write for write in writes if write[0] != "EVAL"]  # the guard asks with EVAL
    assert_refused(redis, agent, commands, "NEEDAPPROVAL", saying="exactly the same command")
    assert_refused(redis, agent, [writes[11]], "NEEDAPPROVAL")
    assert of_main(proxy, "pending_requests") == len(writes)
    for write in writes:
        ticket = request(agent, write)
        assert shown(lead, ticket)["reason"] in ("assistant", "why")
        assert lead.call("GATE", "APPROVE", ticket) == "OK"
        assert not isinstance(agent.call(*words_of(write)), Error), write
    assert of_main(proxy, "pending_requests") == 0
    assert (redis.call("EXISTS", "k", "n"), redis.call("XLEN", "s")) == (0, 5)
    assert_refused(redis, agent, commands, "NEEDAPPROVAL")

    # No wait is needed: each record was on disk before its answer.
    done = [each for each in proxy.records(event="write") if "batch" not in each.get("note", "")]
    assert len(done) == len(writes)
    assert all(each["approver"] == "lead" and each["intent"] and each["supervised"]
               for each in done)
    assert [each["reason_source"] for each in done] == ["standing"] * 14 + ["given"]
    assert done[10]["effect"]["removed"] > 0
    opened = proxy.records(event="approval", state="pending")
    assert {each["command"] for each in opened if each.get("destructive")} == {
        "XTRIM", "EVAL", "GATE DELETE"}

    agent.call("GATE", "TOKEN", "why", "SET", "t")
    assert_refused(redis, agent, ["SET t v"], "NEEDAPPROVAL")
    assert_refused(redis, agent, ["XTRIM s MAXLEN 0"], "NOPERM")


def test_only_a_person_approves_and_only_what_they_were_shown(gate, redis):
    policy = with_console({**POLICY, "connections": {"main": {"secret_names": ["session:*"]}},
                           "users": {**POLICY["users"], "blind": {"grants": [{"allow": "approve"}]},
                                     "default": {"nopass": True, "roles": ["lead"]},
                                     "twin": {"service": True, "supervised": True,
                                              "roles": ["lead"]}}})
    proxy = gate(policy)
    agent, lead = proxy.connect("agent"), proxy.connect("lead")
    ticket = request(agent, "SET flag on")
    for name in ("agent", "twin", "robot", None):
        assert proxy.connect(name).call("GATE", "APPROVE", ticket).code == "NOPERM"
        assert proxy.connect(name).call("GATE", "REJECT", ticket, "no").code == "NOPERM"
    assert Visitor(proxy).log_in("agent", "secret-of-agent").status in (401, 403)

    assert shown(lead, ticket)["words"] == ["SET", "flag", "on"]
    assert shown(lead, request(agent, "PUBLISH news hi"))["words"] == ["PUBLISH", "news", "hi"]
    assert shown(proxy.connect("blind"), ticket)["words"] == []
    for hidden in ("HSET user:1 card CANARY", "SET session:CANARY v", "SADD index session:CANARY",
                   "SET big " + "CANARY" * 3000, ["EVAL", "return 'CANARY'", "0"]):
        assert "CANARY" not in str(shown(lead, request(agent, hidden)))
    assert "CANARY" not in str(proxy.records()) + proxy.log

    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert_refused(redis, agent, ["SET flag off", "SET flag on EX 5"], "NEEDAPPROVAL")
    redis.call("SET", "flag", "somebody else's")
    assert_refused(redis, agent, ["SET flag on"], "NEEDAPPROVAL", saying="would now cost")
    assert lead.call("GATE", "REJECT", ticket, "not today") == "OK"
    assert_refused(redis, agent, ["SET flag on"], "NEEDAPPROVAL", "rejected by lead: not today")

    # The list's approval is not the stream's, though both have one element.
    redis.call("RPUSH", "q", "a")
    approve(agent, lead, "DEL q")
    redis.call("DEL", "q")
    redis.call("XADD", "q", "*", "f", "v")
    assert_refused(redis, agent, ["DEL q"], "NEEDAPPROVAL", saying="destructive")

    approve(agent, lead, "INCR n")
    assert lead.call("GATE", "FREEZE", "repair", "SERVICES") == "OK"
    assert_refused(redis, agent, ["INCR n"], "NOPERM", saying="frozen")
    assert lead.call("GATE", "FREEZE", "worse") == "OK"
    for command in ("THAW done", "FREEZE less SERVICES", "FLEET FORGET p1"):
        assert "not for a supervised user" in proxy.connect("twin").call("GATE", *command.split())
    assert "frozen" in proxy.connect("oncall").call("SET", "n", 0)
    assert lead.call("GATE", "THAW", "done") == "OK"
    assert agent.call("INCR", "n") == 1


def test_an_approver_unmasks_the_values_as_any_read_would(gate, redis):
    chief = {"grants": [{"allow": [*UNRESTRICTED, "approve"]}],
             "budgets": [{"of": "unmasked", "max": 2, "per": "1h"}]}
    proxy = gate({**POLICY, "environments": {"test": {"unmask": "with-reason"}},
                  "roles": {"chief": chief},
                  "users": {**POLICY["users"], "chief": {"roles": ["chief"]}}})
    agent, lead, chief = map(proxy.connect, ("agent", "lead", "chief"))
    write = request(agent, "RPUSH user:1 CANARY")
    script = request(agent, ["REASON", "why", "EVAL", "return 'CANARY'", "0"])
    for ticket in (write, script):
        for item, offer in [(shown(chief, ticket), 1), (shown(lead, ticket, "REASON", "why"), 0),
                            (shown(lead, ticket), 0), (shown(agent, ticket, "REASON", "why"), 0)]:
            assert (item["words"], item["reason_shows_words"]) == ([], offer)
        assert "CANARY" in str(shown(chief, ticket, "REASON", "INC-1")["words"])
    assert chief.call("REASON", "INC-1", "GATE", "APPROVALS", write).code == "NOBUDGET"
    assert [(each.get("keys"), each["args"], each["unmasked"], each["reason"])
            for each in proxy.records(event="read", command="GATE APPROVALS")] == [
        (["user:1"], [write], ["card"], "INC-1"), (None, [script], ["card"], "INC-1")]
    assert "CANARY" not in str(proxy.records()) + proxy.log


def test_on_a_cluster_a_redirect_spends_no_approval(gate, cluster):
    front = Front(gate, cluster, POLICY, share_links=True)
    cluster.call("RPUSH", "{a}l", 1, 2)
    cluster.call("SET", "{a}s", 1)
    owner = cluster.owner("a")
    agent, astray = (front.connect("agent", node) for node in (owner, cluster.other_master("a")))
    lead = front.connect("lead", cluster.other_master("a"))
    for command in ("INCR {a}s", "LPOP {a}l"):
        approve(agent, lead, command)
        assert astray.call(*command.split()) == front.redirect("MOVED", "a", owner), command
        assert agent.call(*command.split()) in (2, b"1")
    both = [["MULTI"], ["DEL", "{a}l"], ["SET", "{a}s", "x"], ["EXEC"]]
    assert [lead.call("GATE", "APPROVE", each) for each in requests_of(agent, both)] == ["OK"] * 2
    assert astray.pipeline(*both)[-1].code == "MOVED"
    assert agent.pipeline(*both)[-1] == [1, "OK"] and len(requests_of(agent, both)) == 2


def test_a_transaction_and_a_blocked_pop_meet_a_reload(gate, redis):
    redis.call("RPUSH", "jobs", "a")
    proxy = gate(POLICY)
    agent, lead = proxy.connect("agent"), proxy.connect("lead")
    both = [["MULTI"], ["INCR", "n"], ["LPOP", "jobs"], ["EXEC"]]
    first, second = requests_of(agent, both)
    assert lead.call("GATE", "APPROVE", first) == lead.call("GATE", "REJECT", second, "no") == "OK"
    assert "rejected by lead: no" in agent.pipeline(*both)[-1]
    assert lead.call("GATE", "APPROVE", *requests_of(agent, both)) == "OK"

    # Both are approved, but only for one another's company.
    assert_refused(redis, agent, ["INCR n", "LPOP jobs"], "NEEDAPPROVAL")
    for writes in (both[1:2], both[2:0:-1], [*both[1:3], ["INCR", "m"]]):
        assert len(requests_of(agent, [["MULTI"], *writes, ["EXEC"]])) == len(writes)
    assert redis.call("EXISTS", "n") == 0
    assert agent.pipeline(*both)[-1] == [1, b"a"]
    assert len(requests_of(agent, both)) == 2
    assert "Split it" in agent.pipeline(["MULTI"], *[["INCR", "n"]] * 101, ["EXEC"])[-2]

    approve(agent, lead, "BLPOP jobs 0")
    agent.send("BLPOP", "jobs", 0)
    redis.wait_blocked(1)
    reload(proxy, {**POLICY, "limits": {"max_clients": 99}})
    redis.call("RPUSH", "jobs", "b", "c")
    assert agent.read() == [b"jobs", b"b"]

    approve(agent, lead, "LPOP jobs")
    assert agent.pipeline(["MULTI"], ["LPOP", "jobs"]) == ["OK", "QUEUED"]
    reload(proxy, {**POLICY, "environments": {"test": {"protect": "all"}}})
    assert "LPOP is destructive" in agent.call("EXEC")
    assert redis.call("LLEN", "jobs") == 1


def test_an_approval_does_not_lift_a_budget_and_outlasts_its_refusal(gate, redis):
    redis.call("RPUSH", "jobs", "a", "b", "c")

    def with_budget(most):
        return {"users": {**POLICY["users"], "agent": {**AGENT, "grants": None, "roles": ["bot"]}},
                "roles": {"bot": {"grants": AGENT["grants"],
                                  "budgets": [{"of": "reads", "max": most, "per": "1h"}]}}}

    proxy = gate(with_budget(3))
    agent = proxy.connect("agent")
    approve(agent, proxy.connect("lead"), "LPOP jobs 2")
    assert agent.call("LRANGE", "jobs", 0, 1) == [b"a", b"b"]
    assert_refused(redis, agent, ["LPOP jobs 2"], "NOBUDGET")
    reload(proxy, with_budget(9))
    assert agent.call("LPOP", "jobs", 2) == [b"a", b"b"]


def test_its_reads_are_recorded_masked_and_reported_as_a_persons(gate, redis, tmp_path):
    redis.call("HSET", "user:1", "card", "4242", "name", "Ann")
    policy = {**POLICY, **monitored()}
    proxy = gate(policy)
    agent, lead = proxy.connect("agent"), proxy.connect("lead")
    series = 'people_unmasked_reads_total{connection="main",rule="card"}'
    assert scrape(proxy)[series] == 0
    for _ in range(3):
        assert agent.call("GET", "plain") is None
        assert agent.call("HVALS", "user:1") == [b"4242", b"Ann"]
    assert [(each["command"], each.get("lifted"), each.get("fields"))
            for each in proxy.records(event="read")] == [
        ("GET", None, None), ("HVALS", 1, ["card"])] * 3
    proxy.connect("oncall").call("HGET", "user:1", "name")
    assert scrape(proxy)[series] == 3

    reload(proxy, {**policy, "environments": {"test": {"unmask": "with-reason", "protect": "all"}}})
    assert agent.call("HGET", "user:1", "card") != b"4242"
    approve(agent, lead, "HDEL user:1 name")
    assert agent.call("HDEL", "user:1", "name") == 1
    listed = json_lines(audit("list", "-c", proxy.path, "--people", "--format", "jsonl"))
    assert "agent" in {each["user"] for each in listed}
    audit("report", "-c", proxy.path, "--public-key", proxy.pki.audit_public_key,
          "-o", tmp_path / "page")
    [row] = Page(tmp_path / "page").tables["Destructive commands"]
    assert (row[1], row[4]) == ("agent supervised main", "lead")

    redis.stop()
    wait_for(lambda: "upstream unavailable" in proxy.connect("agent").call("GET", "k"))


def test_a_providers_agent_is_approved_through_another_proxy(gate, redis, start_redis):
    store = start_redis()
    with Issuer() as issuer:
        sso = {"bots": issuer.settings(groups={"*": ["operator"]}, service=True, supervised=True)}
        one, two = start_all([gate({**member(name, store.url), "sso": sso, "users": POLICY["users"],
                                    "environments": {}}, start=False) for name in ("a", "b")])
        first, second = one.connect(), two.connect()
        assert first.call("AUTH", issuer.token()) == second.call("AUTH", issuer.token()) == "OK"
        ticket, lead = request(first, "HSET h f CANARY"), two.connect("lead")
        wait_for(lambda: lead.call("GATE", "APPROVALS"))
        assert shown(lead, ticket)["words"] == ["HSET", "h", "f", "CANARY"]
        assert "CANARY" not in str(store.snapshot())
        assert two.connect("robot").call("GATE", "APPROVE", ticket).code == "NOPERM"
        assert lead.call("GATE", "APPROVE", ticket) == "OK"
        assert second.call("HSET", "h", "f", "CANARY") == 1
        assert_refused(redis, first, ["HSET h f CANARY"], "NEEDAPPROVAL")
        assert_refused(redis, first, ["XTRIM s MAXLEN 5"], "NEEDREASON", "standing_reason")
        assert "destructive" not in two.records(event="approval", state="approved")[0]


def test_check_explain_and_access_know_them(gate):
    proxy = gate(start=False)

    def check(users, **more):
        proxy.rewrite({"users": users, "roles": {}, **more})
        result = respgate("check", "-c", proxy.path)
        return result.returncode, result.stderr

    for change, cause in [({"service": False}, "set 'service: true'"),
                          ({"record": "summary"}, "every command of a supervised user"),
                          ({"observe_until": "2999-01-01T00:00:00Z"}, "remove 'observe_until'")]:
        status, text = check({"agent": {**AGENT, **change}})
        assert status == 1 and cause in text
    text = check({"agent": {**AGENT, "grants": [{"allow": "write"}, {"allow": "approve"}]},
                  "robot": {"service": True, "grants": [{"allow": "approve"}]}})[1]
    assert all(words in text for words in (
        "no person can give one", "add 'standing_reason'", "only supervised users have this role"))
    rows = json_lines(respgate("access", "-c", proxy.path, "--format", "jsonl").stdout)
    assert [(row["user"], row["permissions"]) for row in rows if row["supervised"]] == [
        ("agent", ["write"])]

    assert check(POLICY["users"], tests=[
        {"user": "agent", "command": "RPUSH l a", "expect": "needs-approval"},
        {"user": "agent", "command": "GET k", "expect": "allowed"}]) == (0, "")
    text = respgate("explain", "-c", proxy.path, "--user", "agent", "--", "RPUSH", "l", "a").stdout
    assert "needs-approval" in text and "assistant (standing)" in text
