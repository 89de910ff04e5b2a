"""Protected keys, whose loss is destructive whatever they hold, and the tools that know them."""

import json

import pytest
import yaml

from harness import READ, UNRESTRICTED, Error, pairs, respgate
from harness.cluster import Front
from harness.learning import grants_of, learn, observed
from harness.outcomes import assert_refused, assert_replies
from harness.report import Page
from harness.trail import reload

POLICY = {"connections": {"main": {"protected": ["keep:*"], "streams": []}},
          "users": {"writer": {"grants": [{"allow": [*READ, "write"]}]}}}
DISCARDS = ["DEL other keep:a", "UNLINK keep:h", "EXPIRE keep:a 1", "SET keep:a 2", "MSET keep:a 2",
            "SET keep:a 2 GET", "GETSET keep:a 2", "GETDEL keep:a", "GETEX keep:a PX 1",
            "RENAME keep:a b", "RENAME other keep:a", "COPY other keep:a REPLACE", "MOVE keep:a 1",
            "SUNIONSTORE keep:h none"]


def stock(redis):
    redis.connect().pipeline(["MSET", "keep:a", 1, "other", 1], ["HSET", "keep:h", "f", 1])


def test_removing_or_replacing_needs_destroy_and_a_reason(gate, redis):
    stock(redis)
    proxy = gate(POLICY)
    oncall, writer = proxy.connect("oncall"), proxy.connect("writer")
    assert_refused(redis, oncall, DISCARDS, "NEEDREASON", "which connection 'main' protects")
    assert_refused(redis, writer, [f"REASON why {each}" for each in DISCARDS], saying="'destroy'")
    assert_replies(writer, {"DEL other": 1, "SET keep:new 1 NX": "OK", "HSET keep:h g 1": 1,
                            "GETEX keep:a": b"1", "INCR keep:a": 2})
    assert oncall.call("REASON", "why", "DEL", "keep:h") == 1
    assert proxy.wait_records(event="write", command="DEL", user="oncall")[0]["destructive"]


def test_it_holds_in_a_transaction_and_asks_for_approval(gate, redis):
    stock(redis)
    proxy = gate({**POLICY, "environments": {"test": {"mode": "open", "approvals": 1}},
                  "users": {"lead": {"grants": [{"allow": [*READ, "approve"]}]}}})
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    replies = oncall.pipeline(["MULTI"], ["DEL", "keep:a"], ["EXEC"])
    assert [each.code for each in replies[1:]] == ["NEEDREASON", "EXECABORT"]
    assert_refused(redis, oncall, ["REASON why DEL keep:a"], "NEEDAPPROVAL")
    [request] = [dict(pairs(each)) for each in lead.call("GATE", "APPROVALS")]
    assert lead.call("GATE", "APPROVE", request[b"id"]) == "OK"
    assert oncall.call("REASON", "why", "DEL", "keep:a") == 1


WRITE = [*READ, "write"]
USERS = {"writer": {"grants": [{"allow": WRITE}]}, "lead": {"grants": [{"allow": "approve"}]},
         "worker": {"service": True, "grants": [{"allow": WRITE}]}}
LISTED = {"connections": {"main": {"protected": ["keep:*"]}}, "users": USERS}
ALL = {"environments": {"test": {"protect": "all"}}, "users": USERS}
EITHER = pytest.mark.parametrize("policy, protector", [
    (LISTED, "connection 'main'"), (ALL, "environment 'test'")], ids=["listed", "all"])
SHRINKS = ["LTRIM keep:jobs 1 0", "LPOP keep:jobs", "BLPOP keep:jobs 0", "HDEL keep:h f",
           "LMOVE keep:jobs keep:jobs LEFT RIGHT", "RPOPLPUSH keep:jobs other:jobs"]


def approving(policy):
    settings = policy.get("environments", {}).get("test", {})
    return {**policy, "environments": {"test": {**settings, "approvals": 1}}}


@pytest.fixture
def jobs(redis):
    stock(redis)
    redis.call("RPUSH", "keep:jobs", *"abcdefgh")


@EITHER
def test_a_person_needs_destroy_and_a_reason_to_take_elements_out(gate, redis, jobs, policy,
                                                                  protector):
    proxy = gate(policy)
    oncall, writer = proxy.connect("oncall"), proxy.connect("writer")
    assert_refused(redis, oncall, SHRINKS, "NEEDREASON", "takes elements out of 'keep:")
    assert_refused(redis, writer, [f"REASON why {each}" for each in SHRINKS + ["DEL keep:jobs"]],
                   saying=f"which {protector} protects")
    assert_replies(writer, {"RPUSH keep:jobs i": 9, "LSET keep:jobs 0 z": "OK",
                            "HSET keep:h f 2": 0})
    assert oncall.call("REASON", "why", "LTRIM", "keep:jobs", 0, 1) == "OK"
    assert oncall.call("REASON", "why", "BLPOP", "keep:jobs", 0) == [b"keep:jobs", b"z"]
    [record] = proxy.wait_records(event="write", command="LTRIM")
    assert record["destructive"] and record["reason"] == "why" and record["intent"]


@EITHER
def test_a_service_pops_and_trims_as_before(gate, redis, jobs, policy, protector):
    proxy = gate(approving(policy))
    worker = proxy.connect("worker")
    replies = worker.pipeline(*(each.split() for each in reversed(SHRINKS)))
    assert not any(isinstance(reply, Error) for reply in replies)
    assert redis.call("EXISTS", "keep:jobs", "keep:h") == 0
    removal = worker.call("DEL", "keep:a")
    assert removal == 1 if policy is ALL else protector in removal
    proxy.stop()
    assert not any(record.get("destructive") for record in proxy.records(event="write"))


def test_other_keys_stay_plain_and_a_move_in_is_no_loss(gate, redis, jobs):
    redis.call("RPUSH", "other:jobs", *"abc")
    assert_replies(gate(LISTED).connect("writer"), {
        "LPOP other:jobs": b"a", "RPOPLPUSH other:jobs keep:jobs": b"c", "DEL other:jobs": 1})


def test_a_protected_key_is_not_asked_for_its_type(gate, redis, jobs):
    redis.call("XADD", "orders", "1-1", "f", "v")
    proxy = gate({**ALL, "connections": {"main": {"streams": ["orders", "keep:*"]}}})
    oncall, asked = proxy.connect("oncall"), redis.calls("TYPE")
    assert oncall.call("DEL", "keep:a", "orders").code == "NEEDREASON"
    assert redis.calls("TYPE") == asked
    # Where a key may go still depends on its type.
    assert "outside the `streams`" in oncall.call("REASON", "why", "RENAME", "orders", "away")
    assert oncall.call("REASON", "why", "RENAME", "keep:a", "away") == "OK"
    assert oncall.call("REASON", "why", "DEL", "orders") == 1
    assert proxy.wait_records(event="write", command="DEL")[0]["effect"]["removed"] == 1


@EITHER
def test_emptying_a_queue_waits_for_an_approval(gate, redis, jobs, policy, protector):
    proxy = gate(approving(policy))
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    assert_refused(redis, oncall, ["REASON why LTRIM keep:jobs 1 0"], "NEEDAPPROVAL")
    [request] = [dict(pairs(each)) for each in lead.call("GATE", "APPROVALS")]
    assert lead.call("GATE", "APPROVE", request[b"id"]) == "OK"
    assert oncall.call("REASON", "why", "LTRIM", "keep:jobs", 1, 0) == "OK"
    assert proxy.wait_records(event="write", command="LTRIM")[0]["approver"] == "lead"


def test_a_pop_with_a_reason_still_blocks(gate, redis):
    oncall = gate(ALL).connect("oncall")
    oncall.send("REASON", "why", "BLPOP", "jobs", 0)
    redis.wait_blocked(1)
    redis.call("RPUSH", "jobs", "a")
    assert oncall.read() == [b"jobs", b"a"]


def test_a_reload_that_protects_a_queue_ends_a_blocked_pop(gate, redis):
    proxy = gate({"users": USERS})
    proxy.connect("writer").send("BLPOP", "jobs", 0)
    redis.wait_blocked(1)
    reload(proxy, ALL)
    redis.wait_blocked(0)


def test_nobody_is_asked_to_approve_keys_of_several_slots(gate, cluster):
    proxy = Front(gate, cluster, approving(ALL)).proxy
    assert proxy.connect("oncall").call("REASON", "why", "DEL", "a", "b").code == "CROSSSLOT"
    assert proxy.connect("lead").call("GATE", "APPROVALS") == []


def test_modules_and_options_are_judged_in_the_policys_tests(gate):
    losses = ["JSON.ARRPOP k $.a", "JSON.ARRTRIM k $.a 1 0", "JSON.CLEAR k", "JSON.MERGE k $ null",
              "JSON.DEL k $.a", "CF.DEL k a", "CF.LOADCHUNK k 1 a", "BF.LOADCHUNK k 1 a",
              "TOPK.ADD k a", "TDIGEST.RESET k", "TS.DEL k 0 9", "TS.ADD k 9 1", "FT.SUGDEL k a",
              "TS.ALTER k IGNORE 1 1 RETENTION 1", "FT.DICTDEL k a", "HGETEX k PX 1 FIELDS 1 f",
              "HSETEX k EXAT 1 FIELDS 1 f v", "INCREX k BYINT 1 SATURATE PX 1", "ARRING k 1 a"]
    plain = ["JSON.ARRAPPEND k $.a 1", "JSON.NUMINCRBY k $.a 1", "CF.ADD k a", "TDIGEST.ADD k 1",
             "TS.ALTER k CHUNK_SIZE 128", "HGETEX k PERSIST FIELDS 1 f", "HSETEX k FIELDS 1 f v",
             "INCREX k BYINT 1"]
    grants = [{"allow": UNRESTRICTED}, {"allow": UNRESTRICTED, "commands": [
        "json.*", "bf.*", "cf.*", "topk.*", "tdigest.*", "ts.*", "ft.*"]}]
    proxy = gate({**ALL, "users": {"owner": {"grants": grants}}, "tests": [
        {"user": "owner", "command": text, "type": "string",
         "expect": "needs-reason" if text in losses else "allowed"} for text in losses + plain]},
        start=False)
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 0, result.stderr


@EITHER
def test_both_explains_say_what_is_lost(gate, policy, protector):
    proxy, words = gate(policy), ["REASON", "why", "HDEL", "keep:h", "f"]
    loss = f"takes elements out of 'keep:h', which {protector} protects"
    said = {user: respgate("explain", "-c", proxy.path, "--user", user, "--", *words).stdout
            for user in ("oncall", "worker")}
    assert f"HDEL (destructive)\nloss:     {loss}\n" in said["oncall"]
    assert "allowed" in said["worker"] and "loss" not in said["worker"]
    reply = dict(pairs(proxy.connect("oncall").call("GATE", "EXPLAIN", *words)))
    assert (reply[b"destructive"], reply[b"loss"]) == (1, loss.encode())


def test_check_warns_of_approvals_that_cover_only_streams(gate):
    proxy = gate(start=False)
    for policy, warns in ({"users": USERS}, True), (LISTED, False), (ALL, False):
        proxy.rewrite(approving(policy))
        result = respgate("check", "-c", proxy.path)
        assert (result.returncode, "cover only streams" in result.stderr) == (0, warns)
    proxy.rewrite({"environments": {"test": {"protect": "lists"}}})
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 1 and "streams" in result.stderr and "all" in result.stderr


def test_init_protects_every_key(tmp_path):
    assert respgate("init", tmp_path / "gate").returncode == 0
    path = tmp_path / "gate/respgate.yaml"
    assert yaml.safe_load(path.read_text())["environments"]["production"]["protect"] == "all"
    said = respgate("explain", "-c", path, "--user", "oncall", "--", "LPOP", "jobs").stdout
    assert "LPOP (destructive)" in said


def test_access_names_what_is_protected_from_each_writer(gate):
    narrow = {"grants": [{"allow": WRITE, "keys": "cache:*"}]}
    proxy = gate(start=False)

    def protected(policy, *options):
        proxy.rewrite({**policy, "users": {**USERS, "narrow": narrow}})
        lines = respgate("access", "-c", proxy.path, "--format", "jsonl", *options).stdout
        return {row["user"]: row["protected"] for row in map(json.loads, lines.splitlines())
                if row["protected"]}

    assert protected(LISTED) == dict.fromkeys(["oncall", "writer", "worker"], ["keep:*"])
    assert protected(LISTED, "--key", "cache:1") == {}
    assert protected(ALL) == dict.fromkeys(["oncall", "writer", "narrow"], ["*"])


def test_learn_gives_a_service_destroy_only_for_removals_of_listed_keys(gate, redis, jobs):
    proxy = gate(observed({**LISTED, **ALL}))
    assert_replies(proxy.connect("app"), {"LPOP keep:jobs": b"a", "DEL other": 1, "DEL keep:a": 1})
    proxy.stop()
    assert [grant["keys"] for grant in grants_of(learn(proxy))
            if "destroy" in grant["allow"]] == [["keep:a"]]


@EITHER
def test_an_imported_service_keeps_working(gate, redis, jobs, tmp_path, policy, protector):
    (tmp_path / "users.acl").write_text("user mailer on >secret ~keep:* +lpop +del\n")
    imported = yaml.safe_load(respgate("import-acl", tmp_path / "users.acl").stdout)
    mailer = gate({**approving(policy), **imported}).connect()
    assert_replies(mailer, {"AUTH mailer secret": "OK", "LPOP keep:jobs": b"a", "DEL keep:jobs": 1})


def test_the_report_lists_only_what_was_destructive(gate, redis, jobs, tmp_path):
    proxy = gate(LISTED)
    assert_replies(proxy.connect("oncall"), {
        "REASON why SET other 2": "OK", "REASON why DEL other": 1, "REASON why HDEL keep:h f": 1})
    proxy.stop()
    respgate("audit", "report", "-c", proxy.path, "-o", tmp_path / "page.html")
    tables = Page(tmp_path / "page.html").tables
    assert [row[2] for row in tables["Destructive commands"]] == ["HDEL keep:h"]
    assert len(tables["Other commands with a reason"]) == 2
