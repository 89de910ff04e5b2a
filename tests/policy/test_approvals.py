"""With `approvals: 1`, a destructive command waits for a second user."""

import hashlib
import re

import pytest

from harness import UNRESTRICTED
from harness.cluster import Front
from harness.outcomes import assert_refused
from harness.streams import ask, fill, members, plain
from harness.trail import reload

POLICY = {
    "environments": {"test": {"approvals": 1}},
    "connections": {"other": {}},
    "users": {
        "oncall": {"grants": [{"allow": [*UNRESTRICTED, "approve", "scripts", "admin"]}]},
        "lead": {"grants": [{"allow": "approve"}]},
        "local": {"grants": [{"allow": "approve", "keys": "s", "databases": 0}]},
        "second": {"roles": "operator"},
        "worker": {"service": True, "grants": [
            {"allow": UNRESTRICTED},
            {"allow": UNRESTRICTED, "keys": "s", "standing_reason": "job queue"}]}}}
TRIM = "REASON INC-1 XTRIM s MAXLEN 5"


@pytest.fixture
def proxy(gate, redis):
    fill(redis, "s")
    fill(redis, "t")
    return gate(POLICY)


def request(client, command=TRIM):
    reply = client.call(*(command.split() if isinstance(command, str) else command))
    assert reply.code == "NEEDAPPROVAL", reply
    return re.search(r"GATE APPROVE (ap_[a-z]{16})\b", reply.text)[1]


def waiting(client, *words):
    return [plain(item) for item in client.call("GATE", "APPROVALS", *words)]


@pytest.mark.parametrize("protocol", [2, 3])
def test_an_approved_command_runs_once(proxy, redis, protocol):
    oncall, lead = proxy.connect("oncall", protocol), proxy.connect("lead", protocol)
    assert_refused(redis, oncall, ["XTRIM s MAXLEN 5"], "NEEDREASON")
    assert ask(oncall, "EXPLAIN", *TRIM.split())["decision"] == "needs-approval"
    assert waiting(lead) == []

    ticket = request(oncall)
    assert_refused(redis, oncall, [TRIM], "NEEDAPPROVAL", saying=ticket)
    [shown] = waiting(lead)
    assert 3000 < shown.pop("expires_in") <= 3600
    assert shown.pop("preview")["removed"] == 3
    assert shown == {"id": ticket, "user": "oncall", "db": 0, "command": "XTRIM", "keys": ["s"],
                     "args": ["MAXLEN", "5"], "reason": "INC-1", "state": "pending",
                     "fresh": True, "binds": "cost"}

    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert (waiting(lead), redis.call("XLEN", "s")) == ([], 8)
    assert "no request" in lead.call("GATE", "APPROVE", ticket)
    assert ask(oncall, "EXPLAIN", *TRIM.split())["decision"] == "allowed"
    removed, repeat = proxy.connect("oncall").pipeline(TRIM.split(), TRIM.split())
    assert (removed, repeat.code) == (3, "NEEDAPPROVAL") and ticket not in repeat

    proxy.stop()
    steps = [(record["event"], record["user"], record.get("approver"))
             for record in proxy.records(reason="INC-1")
             if ticket in record.get("note", "") or record["event"] in ("intent", "write")]
    assert steps == [("approval", "oncall", None), ("approval", "lead", "lead"),
                     ("intent", "oncall", "lead"), ("write", "oncall", "lead")]


def test_an_approval_is_bound_to_exactly_what_was_asked(proxy, redis):
    oncall, elsewhere = proxy.connect("oncall"), proxy.connect("oncall")
    elsewhere.call("SELECT", 1)
    assert proxy.connect("lead").call("GATE", "APPROVE", request(oncall)) == "OK"
    for stranger in (proxy.connect("second"), proxy.connect("oncall", connection="other"),
                     elsewhere):
        assert_refused(redis, stranger, [TRIM], "NEEDAPPROVAL")
    assert_refused(redis, oncall, [
        "REASON INC-1 XTRIM s MAXLEN 4", "REASON INC-1 XTRIM t MAXLEN 5",
        "REASON INC-1 XTRIM s MAXLEN ~ 5", "REASON INC-2 XTRIM s MAXLEN 5"], "NEEDAPPROVAL")
    assert oncall.call(*TRIM.split()) == 3


def test_only_another_user_with_approve_on_every_key_settles(proxy, redis):
    oncall, local = proxy.connect("oncall"), proxy.connect("local")
    ticket = request(oncall)
    wider = [request(oncall, f"REASON INC-1 {command}")
             for command in ("DEL s t", "FLUSHDB", "MOVE s 1")]
    assert [item["id"] for item in waiting(local)] == [ticket]
    for client, tickets, code in [
            (oncall, [ticket], "NOPERM"), (proxy.connect("second"), [ticket], "NOPERM"),
            (local, wider, "NOPERM"), (proxy.connect("lead", connection="other"), [ticket], "ERR"),
            (local, ["ap_none"], "ERR")]:
        for name in tickets:
            assert client.call("GATE", "APPROVE", name).code == code
            assert client.call("GATE", "REJECT", name, "no").code == code
        assert client in (local, oncall) or waiting(client) == []
    assert [item["id"] for item in waiting(proxy.connect("lead"))] == [ticket, *wider]
    assert_refused(redis, oncall, [TRIM], "NEEDAPPROVAL")


def test_a_rejection_reaches_the_requester_and_the_trail(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    ticket = request(oncall)
    assert lead.call("GATE", "REJECT", ticket, " ").code == "ERR"
    assert lead.call("GATE", "REJECT", ticket, "billing is\r\nbehind") == "OK"
    assert lead.call("GATE", "APPROVE", ticket).code == "ERR"
    assert_refused(redis, oncall, [TRIM], "NEEDAPPROVAL", saying="rejected by lead: billing is")
    assert request(oncall) != ticket
    [record] = proxy.records(event="approval", user="lead")
    assert (record["outcome"], record["reason"]) == ("refused", "billing is\r\nbehind")
    opened, rejected = proxy.records(event="approval", request=ticket)
    assert [(each["state"], each["user"], each["requester"]) for each in (opened, rejected)] == [
        ("pending", "oncall", "oncall"), ("rejected", "lead", "oncall")]
    preview = ask(oncall, "PREVIEW", *TRIM.split()[2:])
    assert opened["cost"]["removed"] == preview["removed"] > 0
    assert "groups" not in opened["cost"] and rejected["cost"] == opened["cost"]


def test_an_approver_sees_no_value_but_sees_which_script(proxy):
    oncall, script = proxy.connect("oncall"), "return redis.call('DEL', KEYS[1])"
    request(oncall, "REASON INC-1 XADD s MAXLEN 5 * card 4242-4242")
    request(oncall, ["REASON", "INC-1", "EVAL", script, 1, "s", "4242-4242"])
    capped, scripted = shown = waiting(proxy.connect("lead"))
    assert capped["args"] == ["MAXLEN", "5", "*"]
    assert scripted["args"][0] == hashlib.sha1(script.encode()).hexdigest()
    records = proxy.wait_records(2, event="approval")
    assert [record["args"] for record in records] == [item["args"] for item in shown]
    assert "4242-4242" not in str(shown + proxy.records())


def test_an_approver_sees_the_shapes_of_a_commands_fields(gate, redis):
    redis.call("HSET", "h", "card", 1, "plan", 2)
    proxy = gate({**POLICY, "environments": {"test": {"approvals": 1, "protect": "all"}},
                  "connections": {"main": {"secret_names": ["session:*"]}}})
    oncall, decoys = proxy.connect("oncall"), " ".join("ghijklmnopqrstuvwxyz")
    for words in ["HDEL h plan card", "HDEL h seen:4711 ann@example.com session:wombatquince",
                  f"HDEL h {decoys} card", "DEL h"]:
        request(oncall, f"REASON INC-1 {words}")
    named, secret, many, whole = fields = [
        plain(members(item).get("fields"), "names")
        for item in proxy.connect("lead").call("GATE", "APPROVALS")]
    assert (named, many, whole) == (["card", "plan"], ["*"], None)
    assert re.fullmatch(r"\* seen:\* session:hash:\w{20}", " ".join(secret))
    assert [record.get("fields") for record in proxy.wait_records(4, event="approval")] == fields
    assert "wombatquince" not in str(proxy.records()) and redis.call("HLEN", "h") == 2


def test_an_approval_works_with_a_token_and_inside_a_transaction(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    oncall.call("GATE", "TOKEN", "INC-1", "XDEL", "s")
    lead.call("GATE", "APPROVE", request(oncall, "XDEL s 1-1"))
    assert oncall.call("XDEL", "s", "1-1") == 1

    transaction = [["MULTI"], ["SET", "k", "v"], "REASON INC-1 DEL t".split(), ["EXEC"]]
    assert oncall.pipeline(*transaction)[-1].code == "EXECABORT"
    assert redis.call("EXISTS", "k", "t") == 1
    lead.call("GATE", "APPROVE", waiting(lead)[0]["id"])
    assert oncall.pipeline(*transaction[:3], transaction[2], ["EXEC"])[-1].code == "EXECABORT"
    assert oncall.pipeline(*transaction)[-1] == ["OK", 1]


def test_a_standing_reason_and_a_plain_write_need_none(proxy, redis):
    worker = proxy.connect("worker")
    assert worker.call("XTRIM", "s", "MAXLEN", 5) == 3
    assert_refused(redis, worker, ["REASON INC-1 XTRIM t MAXLEN 5"], "NEEDAPPROVAL")
    assert proxy.connect("oncall").pipeline(
        "REASON INC-1 SET k v".split(), "REASON INC-1 DEL k".split()) == ["OK", 1]


def test_requests_are_capped_and_end_with_the_process(proxy, redis):
    oncall = proxy.connect("oncall")
    assert "split it" in oncall.call("REASON", "INC-1", "XDEL", "s", *range(1, 9000))
    proxy.connect("lead").call("GATE", "APPROVE", request(oncall))
    for number in range(99):
        request(oncall, f"REASON INC-1 XDEL s {number}")
    assert "100 requests" in oncall.call("REASON", "INC-1", "DEL", "s")
    proxy.restart()
    assert_refused(redis, proxy.connect("oncall"), [TRIM], "NEEDAPPROVAL")


def test_a_script_needs_an_approver_of_the_whole_connection(proxy, redis):
    oncall, local = proxy.connect("oncall"), proxy.connect("local")
    for command in [("EVAL", "return redis.call('flushall')", 1, "s"), ("FCALL", "wipe", 1, "s")]:
        ticket = request(oncall, ("REASON", "x", *command))
        assert waiting(local) == [] and local.call("GATE", "APPROVE", ticket).code == "NOPERM"
        assert proxy.connect("lead").call("GATE", "REJECT", ticket, "no") == "OK"
    assert redis.call("XLEN", "t") == 8


@pytest.mark.parametrize("lead", [None, {"grants": [{"allow": "approve", "keys": "t"}]}])
@pytest.mark.parametrize("queued", [False, True])
def test_an_approval_ends_with_its_approvers_right(proxy, redis, lead, queued):
    oncall = proxy.connect("oncall")
    ticket = request(oncall)
    assert proxy.connect("lead").call("GATE", "APPROVE", ticket) == "OK"
    if queued:
        assert oncall.pipeline(["MULTI"], TRIM.split()) == ["OK", "QUEUED"]
    reload(proxy, {**POLICY, "users": {**POLICY["users"], "lead": lead}})
    if queued:
        assert "NEEDAPPROVAL" in oncall.call("EXEC")
    assert_refused(redis, oncall, [TRIM], "NEEDAPPROVAL", saying=ticket)
    assert proxy.connect("local").call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*TRIM.split()) == 3
    assert proxy.wait_records(event="write")[0]["approver"] == "local"


def test_a_requester_follows_and_cancels_their_own_requests(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    tickets = [request(oncall, f"REASON INC-1 XDEL s {n}-1") for n in (1, 2, 3)]
    lead.call("GATE", "APPROVE", tickets[1])
    lead.call("GATE", "REJECT", tickets[2], "no")
    assert [(item["id"], item["state"]) for item in waiting(oncall)] == list(
        zip(tickets, ["pending", "approved", "rejected"]))
    assert [(item.get("rejected_by"), item.get("objection")) for item in waiting(oncall)] == [
        (None, None), (None, None), ("lead", "no")]
    assert waiting(proxy.connect("second")) == []

    assert lead.call("GATE", "CANCEL", tickets[0]).code == "NOPERM"
    elsewhere = proxy.connect("oncall", connection="other")
    assert (waiting(elsewhere), elsewhere.call("GATE", "CANCEL", tickets[0]).code) == ([], "ERR")
    queued = proxy.connect("oncall")
    assert queued.pipeline(["MULTI"], "REASON INC-1 XDEL s 2-1".split()) == ["OK", "QUEUED"]
    assert "DISCARD" in oncall.call("GATE", "CANCEL", tickets[1])
    queued.call("DISCARD")

    assert [oncall.call("GATE", "CANCEL", ticket) for ticket in tickets] == ["OK"] * 3
    assert waiting(oncall) == waiting(lead) == []
    assert oncall.call("GATE", "CANCEL", tickets[0]).code == "ERR"
    assert lead.call("GATE", "APPROVE", tickets[0]).code == "ERR"
    assert_refused(redis, oncall, ["REASON INC-1 XDEL s 2-1"], "NEEDAPPROVAL")
    [record] = proxy.records(event="approval", note=f"{tickets[1]} cancelled")
    assert (record["user"], record["keys"], record["args"]) == ("oncall", ["s"], ["2-1"])
    assert (record["request"], record["state"]) == (tickets[1], "cancelled")


def test_an_approval_ignores_the_case_of_keywords_but_not_of_data(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    for asked, other in [("XGROUP DESTROY s limit", "XGROUP DESTROY s LIMIT"),
                         ("XADD s MAXLEN 5 * f acked", "XADD s MAXLEN 5 * f ACKED"),
                         ("XDEL ids 1-1", "XDEL IDS 1-1")]:
        assert request(oncall, f"REASON x {asked}") != request(oncall, f"REASON x {other}")
    assert lead.call("GATE", "APPROVE", request(oncall, "REASON INC-1 xtrim s maxlen 5")) == "OK"
    assert oncall.call(*TRIM.split()) == 3


MALFORMED = [
    "XTRIM s MAXLEN many", "XTRIM s MAXLEN -1", "XTRIM s MAXLEN 5 LIMIT 1", "XTRIM s LIMIT 1",
    "XTRIM s MAXLEN 5 MINID 1", "XTRIM s MINID +", "XTRIM s MAXLEN ~ 5 LIMIT -1", "XDEL s 1-1 x",
    "XDEL s 1-*", "XADD s MAXLEN 5 0-0 f v", "XADD s MINID x * f v", "XSETID s x", "XSETID s 9 x",
    "XSETID s 9 MAXDELETEDID 10", "XGROUP SETID s workers x", "XGROUP SETID s workers 0 MKSTREAM",
    "XGROUP SETID s workers 0 ENTRIESREAD -2", "XCLAIM s workers ann x 2-1 LASTID 9",
    "EXPIRE s soon", "EXPIRE s 1 NX XX", "PEXPIRE s 1 NOW", "SETEX s 0 v", "SET s v EX 0",
    "SET s v EX 1 PX 1", "SET s v EX 1 KEEPTTL", "FLUSHDB NOW", "SWAPDB 0 x"]


def test_a_malformed_command_opens_no_request(proxy, redis):
    oncall = proxy.connect("oncall")
    assert_refused(redis, oncall, [f"REASON INC-1 {command}" for command in MALFORMED], "ERR")
    assert waiting(oncall) == []
    replies = redis.connect().pipeline(*(command.split() for command in MALFORMED))
    assert {reply.code for reply in replies} == {"ERR"}


def test_a_request_keeps_the_preview_from_when_it_was_opened(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    redis.call("XGROUP", "CREATE", "s", b"\xff\"\x00", 0)
    foreseen = ask(oncall, "PREVIEW", *TRIM.split())
    ticket = request(oncall)
    redis.call("XDEL", "s", "1-1")
    assert request(oncall) == ticket
    assert [item["preview"] for item in waiting(lead, "STORED")] == [foreseen]

    # It comes after the client's earlier commands, and is taken where the command would run.
    replies = oncall.pipeline(
        ["SELECT", 1], ["XADD", "t", "1-1", "f", "v"], ["SELECT", 0], ["MULTI"], ["SELECT", 1],
        "REASON INC-1 XDEL t 1-1 2-1".split(), ["EXEC"],
        ["MULTI"], "REASON INC-1 DEL t".split(), ["EXEC"], ["PING"])
    assert (replies[5].code, replies[-2].code, replies[-1]) == ("NEEDAPPROVAL", "EXECABORT", "PONG")
    assert [item["preview"]["removed"] for item in waiting(lead, "STORED")] == [3, 1, 8]


def test_a_request_opens_without_a_preview_where_there_is_none(gate, redis):
    fill(redis)
    proxy = gate(POLICY)
    oncall = proxy.connect("oncall")
    request(oncall, "REASON INC-1 SWAPDB 0 1")
    request(oncall, "REASON INC-1 XGROUP SETID s nobody 0")
    redis.call("ACL", "SETUSER", "default", "-xinfo")
    request(oncall)
    redis.stop()
    request(proxy.connect("worker"), "REASON INC-1 XTRIM t MAXLEN 5")
    assert [item["preview"] for item in waiting(proxy.connect("lead"))] == [None] * 4


def test_a_requests_preview_follows_its_key_in_a_cluster(gate, cluster):
    fill(cluster.owner("s"))
    front = Front(gate, cluster, {"environments": POLICY["environments"]})
    client = front.connect("oncall", cluster.other_master("s"))
    request(client)
    assert waiting(client)[0]["preview"]["removed"] == 3
