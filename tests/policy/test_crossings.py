"""Masks, denies, reasons and approvals, each where it meets another feature or a failure.

A class is a row of the matrix, and a test's name starts with its column: multi, select, scripts,
reload, oversize, lost_link or kill. Beside its own assertions, every cell ends with
Stage.assert_promises_kept(). harness/crossings.py describes the keys and the users.
"""

import functools

import pytest

from harness import READ
from harness.crossings import CLOSED, LIMIT, MASK_RULE, SUPPORT, Stage, secret, ticket
from harness.link_relay import Relay
from harness.masked import MASK
from harness.preload import preloading

TRIM = "REASON INC-1 XTRIM jobs MAXLEN 5"
COPY = "COPY masked:pin open:copy"
MASKED_WRITER = [{"allow": [*READ, "write", "destroy"]}]


@pytest.fixture(scope="module")
def disk_faults(tmp_path_factory):
    return preloading(tmp_path_factory.mktemp("preload"), "disk_faults")


@pytest.fixture
def stage(gate, redis, disk_faults):
    with Relay(redis) as relay:
        yield Stage(gate, redis, relay, disk_faults)


def cell(test):
    """Check the promises as part of the test, since a fixture's failure would escape an xfail."""
    @functools.wraps(test)
    def run(self, stage, **parameters):
        test(self, stage, **parameters)
        stage.assert_promises_kept()

    return run


def codes(replies):
    """Each error as its code, and other replies as they are."""
    return [getattr(reply, "code", reply) for reply in replies]


def assert_closed_as_oversize(terminal, commands):
    terminal.send(commands)
    assert "max_held_reply" in terminal.rest()[-1]


def denying(permissions, **where):
    """The grants of `support`, and one more deny."""
    return [*SUPPORT, {"deny": permissions, **where}]


class TestMasks:
    @pytest.mark.parametrize("protocol", [2, 3])
    @cell
    def test_multi(self, stage, protocol):
        support, oncall = (stage.login(user, protocol=protocol) for user in ("support", "oncall"))
        reads = "MULTI; GET masked:pin; INCR open:text; MGET open:text masked:pin"
        assert codes(support(f"{reads}; LRANGE masked:list 0 -1; EXEC")) == [
            MASK, "ERR", [b"plain0", MASK], [MASK]]
        assert codes(support.all(f"MULTI; SET open:text new; {COPY}; EXEC")) == [
            "OK", "QUEUED", "NOPERM", "EXECABORT"]
        assert stage.is_untouched()

        oncall("MULTI; GET open:text; LRANGE masked:list 0 -1")
        assert stage.shown_after_record(oncall, "EXEC") == [b"plain0", [secret("list")]]
        oncall(f"MULTI; {COPY}")
        assert stage.run_after_intent(oncall, "EXEC") == [1]

    @cell
    def test_select(self, stage):
        assert stage.login("support")("SELECT 1; GET masked:pin") == MASK
        regional, get = stage.login("regional"), "GET masked:pin"
        assert regional.all(f"{get}; SELECT 1; {get}; SELECT 0; {get}")[::2] == [
            MASK, secret("pin", 1), MASK]
        assert regional(f"MULTI; {get}; SELECT 1; {get}; SELECT 0; {get}; EXEC")[::2] == [
            MASK, secret("pin", 1), MASK]
        assert regional(f"MULTI; SELECT 1; DISCARD; {get}") == MASK
        assert regional(f"MULTI; SELECT 1; NOSUCH; EXEC; {get}") == MASK
        assert regional("WATCH open:text") == stage.direct("SET open:text plain0") == "OK"
        assert regional.all(f"MULTI; SELECT 1; EXEC; {get}")[-2:] == [None, MASK]
        assert codes(regional.all(f"{COPY} DB 1; MOVE masked:pin 1")) == ["NOPERM"] * 2
        assert stage.is_untouched()

    @pytest.mark.parametrize("commands", ["SELECT 99; {}; {}", "MULTI; SELECT 99; {}; {}; EXEC"],
                             ids=["pipelined", "in MULTI"])
    @cell
    def test_select_that_redis_refuses(self, stage, commands):
        regional = stage.login("regional")
        regional.send(commands.format("GET masked:pin", COPY) + "; QUIT")
        assert regional.rest() and stage.is_untouched()

    @cell
    def test_scripts(self, stage):
        support, oncall = stage.login("support"), stage.login("oncall")
        assert support("EVALSHA <read.sha> 1 open:text") == b"plain0"
        for script in ("EVAL <read> 1 masked:pin", "EVALSHA <read.sha> 1 masked:pin",
                       "REASON INC-1 EVAL <peek> 0", "REASON INC-1 EVALSHA <copy.sha> 0"):
            assert codes(support.all(f"{script}; MULTI; {script}; EXEC")) == [
                "NOPERM", "OK", "NOPERM", "EXECABORT"]
        assert stage.is_untouched()

        assert oncall("REASON INC-1 EVAL <peek> 0") == secret("pin")
        assert stage.proxy.records(user="oncall", command="EVAL", unmasked=["pin"])
        assert oncall("REASON INC-1 EVALSHA <copy.sha> 0") == 1
        stage.proxy.wait_records(user="oncall", command="EVALSHA", unmasked=["pin"])

    @cell
    def test_scripts_that_fail_with_a_secret(self, stage):
        assert secret("pin").decode() in stage.login("oncall")("REASON INC-1 EVAL <raise> 0")

    @cell
    def test_reload_that_adds_a_mask(self, stage):
        reader, blocked, listener = (stage.login("support") for _ in range(3))
        listener("SUBSCRIBE open:news")
        blocked.send("BLPOP open:queue 0")
        stage.redis.wait_blocked(1)
        link = stage.in_flight(reader, "GET open:text", held="GET")
        stage.reload(masks=[MASK_RULE, {"name": "new", "keys": ["open:*"], "channels": ["open:*"]}])
        link.release()
        stage.direct("RPUSH open:queue plain"), stage.direct("PUBLISH open:news plain")
        assert [reader.read(), blocked.read()[-1], listener.read()[-1]] == [MASK] * 3

    @cell
    def test_reload_that_ends_unmasking(self, stage):
        reader, queued_read, queued_copy = (stage.login("oncall") for _ in range(3))
        assert queued_read("MULTI; GET masked:pin") == queued_copy(f"MULTI; {COPY}") == "QUEUED"
        link = stage.in_flight(reader, "GET masked:pin", held="GET")
        stage.reload(oncall=MASKED_WRITER)
        link.release()
        assert (reader.read(), queued_read("EXEC")) == (MASK, [MASK])
        assert queued_copy("EXEC").code == "EXECABORT" and stage.is_untouched()

    @pytest.mark.parametrize("change", [
        pytest.param({"oncall": None}, id="user removed"),
        pytest.param({"oncall": MASKED_WRITER}, id="right removed"),
        pytest.param({"masks": []}, id="mask removed")])
    @cell
    def test_reload_behind_a_copy(self, stage, change):
        oncall = stage.login("oncall")
        link = stage.in_flight(oncall, COPY, held="COPY")
        stage.reload(**change)
        link.release()
        assert oncall.read() in (1, CLOSED) and stage.direct("GET open:copy") == secret("pin")

    @cell
    def test_oversize(self, stage):
        for commands in ("GET masked:big", "MGET open:big masked:pin",
                         "MULTI; GET masked:pin; GET open:big; EXEC"):
            assert_closed_as_oversize(stage.login("support"), commands)
        listener = stage.login("support")
        listener("PSUBSCRIBE masked:*")
        stage.redis.call("PUBLISH", "masked:news", secret("news") * LIMIT)
        assert not any(isinstance(reply, list) for reply in listener.rest())
        assert_closed_as_oversize(stage.login("oncall"), "GET masked:big")
        assert len(stage.login("support")("GET open:big")) > LIMIT

    @cell
    def test_oversize_behind_a_copy(self, stage):
        assert_closed_as_oversize(stage.login("oncall"), f"MULTI; {COPY}; GET open:big; EXEC")
        assert stage.direct("GET open:copy") == secret("pin")

    @cell
    def test_lost_link(self, stage):
        for user in ("support", "oncall"):
            reader = stage.login(user)
            stage.in_flight(reader, "MGET masked:pin open:text", held="MGET").lose(secret("pin"))
            assert reader.rest() == []

        regional = stage.login("regional")
        assert regional("SELECT 1; GET masked:pin") == secret("pin", 1)
        stage.relay.lose_links()
        assert regional("GET masked:pin") == secret("pin", 1)  # a new link starts in database 0

    @cell
    def test_lost_link_behind_a_copy(self, stage):
        oncall = stage.login("oncall")
        stage.in_flight(oncall, COPY, held="COPY").lose()
        assert oncall.rest() == [] and stage.direct("GET open:copy") == secret("pin")
        stage.proxy.wait_records(command="COPY", outcome="unknown")

    @cell
    def test_kill(self, stage):
        oncall = stage.login("oncall")
        assert oncall("GET masked:pin") == secret("pin")
        stage.crash()

        oncall = stage.login("oncall")
        with stage.waiting_for_disk(oncall, "LRANGE masked:list 0 -1"):
            stage.crash()
        assert oncall.rest() == [] and oncall.received == b""
        assert stage.login("support")("GET masked:pin") == MASK

    @pytest.mark.parametrize("copy", [f"REASON INC-1 {COPY}", COPY], ids=["reason", "no reason"])
    @cell
    def test_kill_behind_a_copy(self, stage, copy):
        stage.in_flight(stage.login("oncall"), copy, held="COPY")
        stage.crash()
        assert stage.direct("GET open:copy") == secret("pin")


class TestDenies:
    @cell
    def test_multi(self, stage):
        support = stage.login("support")
        for command in ("GET denied:known", "SET denied:known new", "DEL open:text denied:known",
                        "RENAME open:text denied:known", "COPY denied:known open:copy"):
            assert codes(support.all(f"MULTI; SET open:text new; {command}; EXEC")) == [
                "OK", "QUEUED", "NOPERM", "EXECABORT"]
        listed, (_, scanned), *drawn = support(
            "MULTI; KEYS *; SCAN 0 COUNT 100; " + "RANDOMKEY; " * 100 + "EXEC")
        assert b"open:text" in listed and sorted(listed) == sorted(scanned)
        assert not any(key and key.startswith(b"denied:") for key in listed + drawn)
        assert stage.is_untouched() and stage.proxy.wait_records(event="refusal", command="RENAME")

    @cell
    def test_select(self, stage):
        stage.reload(support=denying([*READ, "write"], keys="open:*", databases=[1]))
        support = stage.login("support")
        assert support("MULTI; KEYS open:t*; SELECT 1; KEYS open:t*; SELECT 0; EXEC") == [
            [b"open:text"], "OK", [], "OK"]
        assert support("MULTI; SELECT 1; SET open:text new; EXEC").code == "EXECABORT"
        assert codes(support.all("GET open:text; MOVE open:list 1; COPY mixed open:new DB 1")) == [
            b"plain0", "NOPERM", "NOPERM"]
        assert codes(support.all("SELECT 1; GET open:text; DEL denied:known; KEYS denied:*")) == [
            "OK", "NOPERM", "NOPERM", []]
        assert support("MULTI; SELECT 0; DISCARD; SET open:text new").code == "NOPERM"
        assert stage.is_untouched()

    @cell
    def test_select_and_a_channel(self, stage):
        stage.reload(support=denying(READ, channels="open:*", databases=[0]))
        assert codes(stage.login("support").all("SELECT 1; SUBSCRIBE open:news")) == [
            "OK", "NOPERM"]

    @cell
    def test_scripts(self, stage):
        support = stage.login("support")
        assert support("EVAL <read> 1 open:text") == b"plain0"
        for script in ("EVAL <read> 1 denied:known", "EVALSHA <write.sha> 1 denied:known",
                       "EVAL <write> 2 open:text denied:known", "REASON INC-1 EVAL <list> 0"):
            assert codes(support.all(f"{script}; MULTI; {script}; EXEC")) == [
                "NOPERM", "OK", "NOPERM", "EXECABORT"]
        assert stage.is_untouched()

    @cell
    def test_reload(self, stage):
        denied = denying([*READ, "write"], keys="open:*")
        for command, shown in [("KEYS open:*", []), ("GET open:text", CLOSED)]:
            reader, queued = stage.login("support"), stage.login("support")
            assert queued("MULTI; SET open:text new") == "QUEUED"
            link = stage.in_flight(reader, command, held=command.split()[0])
            stage.reload(support=denied)
            link.release()
            assert reader.read() == shown and b"plain" not in reader.received
            assert queued("EXEC").code == "EXECABORT" and stage.is_untouched()
            stage.reload()

    @cell
    def test_oversize(self, stage):
        stage.redis.call("SET", "open:" + "long" * LIMIT, "plain")
        for commands in ("KEYS *", "SCAN 0 COUNT 100", "MULTI; KEYS denied:*; GET open:big; EXEC"):
            assert_closed_as_oversize(stage.login("support"), commands)
        big, *others = stage.login("support").all("GET open:big; KEYS denied:*; DEL denied:known")
        assert len(big) > LIMIT and codes(others) == [[], "NOPERM"]

    @cell
    def test_lost_link(self, stage):
        support = stage.login("support")
        stage.in_flight(support, "KEYS *", held="KEYS").lose(after=b"denied:unlisted")
        assert support.rest() == []

        stage.reload(support=denying([*READ, "write"], keys="open:*", databases=[0]))
        support = stage.login("support")
        assert support("SELECT 1; GET open:text") == b"plain1"
        stage.relay.lose_links()
        assert support("GETSET open:text new") == b"plain1"
        assert stage.direct("GET open:text") == b"plain0"

    @cell
    def test_kill(self, stage):
        queued, lister = stage.login("support"), stage.login("support")
        assert queued("MULTI; SET open:text new; SET denied:known new").code == "NOPERM"
        refusals = stage.proxy.wait_records(event="refusal", keys=["denied:known"])
        stage.in_flight(lister, "KEYS *", held="KEYS")
        stage.crash()
        assert queued.rest() == lister.rest() == []
        assert stage.proxy.records(event="refusal") == refusals
        assert codes(stage.login("support").all("EXEC; SET denied:known new; KEYS denied:*")) == [
            "ERR", "NOPERM", []]
        assert stage.is_untouched()


class TestReasons:
    @cell
    def test_multi(self, stage):
        oncall = stage.login("oncall")
        for commands in ("XTRIM jobs MAXLEN 5", "DEL jobs", f"{TRIM}; XDEL jobs 8-1",
                         "REASON INC-1 RENAME jobs moved; DEL moved"):
            assert oncall(f"MULTI; SET open:text new; {commands}; EXEC").code == "EXECABORT"
        assert oncall(f"MULTI; {TRIM}; DISCARD") == "OK"
        assert stage.is_untouched() and stage.proxy.records(event="intent") == []

        oncall(f"GATE TOKEN INC-2 XDEL jobs; MULTI; {TRIM}; XDEL jobs 8-1")
        assert stage.run_after_intent(oncall, "EXEC") == [3, 1]
        assert [stage.outcome(name)["reason"] for name in ("XTRIM", "XDEL")] == ["INC-1", "INC-2"]

    @cell
    def test_select(self, stage):
        oncall = stage.login("oncall")
        assert oncall("MULTI; SELECT 1; DEL mixed; EXEC").code == "EXECABORT"
        assert oncall("COPY open:text mixed DB 1 REPLACE").code == "NEEDREASON"
        assert oncall("GATE TOKEN INC-2 DEL mixed; SELECT 1; DEL mixed").code == "NEEDREASON"
        assert oncall("MULTI; SELECT 0; DISCARD; DEL mixed").code == "NEEDREASON"
        assert stage.is_untouched()

        oncall(f"SELECT 0; MULTI; SELECT 1; {TRIM}")
        assert stage.run_after_intent(oncall, "EXEC") == ["OK", 3]
        assert [stage.direct("XLEN jobs", db) for db in (0, 1)] == [8, 5]
        assert stage.outcome("XTRIM")["db"] == 1

    @cell
    def test_select_that_redis_refuses(self, stage):
        for commands in ("SELECT 99; DEL jobs", "MULTI; SELECT 99; DEL jobs; EXEC"):
            oncall = stage.login("oncall")
            oncall.send(f"{commands}; QUIT")
            assert oncall.rest() and stage.is_untouched()

    @cell
    def test_scripts(self, stage):
        oncall = stage.login("oncall")
        for script in ("EVAL <trim> 0", "EVALSHA <trim.sha> 1 open:text"):
            assert codes(oncall.all(f"{script}; MULTI; {script}; EXEC")) == [
                "NEEDREASON", "OK", "NEEDREASON", "EXECABORT"]
        assert stage.is_untouched()
        assert stage.run_after_intent(oncall, "REASON INC-1 EVAL <trim> 0") == 3
        assert stage.outcome("EVAL")["reason"] == "INC-1"

    @pytest.mark.parametrize("change", [
        {"oncall": [{"allow": [*READ, "write"]}]}, {"main": {"mode": "read-only"}},
        {"main": {"reason_pattern": "CHG-"}}], ids=["right removed", "read-only", "new pattern"])
    @cell
    def test_reload(self, stage, change):
        queued, asking = stage.login("oncall"), stage.login("oncall")
        assert queued(f"MULTI; {TRIM}") == "QUEUED"
        link = stage.in_flight(asking, "REASON INC-1 DEL jobs", held="TYPE")
        stage.reload(**change)
        link.release()
        assert asking.read().code in ("NOPERM", "NEEDREASON")
        assert queued("EXEC").code == "EXECABORT" and stage.is_untouched()

    @cell
    def test_reload_while_the_intent_is_written(self, stage):
        oncall = stage.login("oncall")
        with stage.waiting_for_disk(oncall, TRIM):
            stage.reload(main={"mode": "read-only"})
        assert codes([oncall.read()]) == ["NOPERM"] and stage.is_untouched()
        assert stage.outcome("XTRIM")["outcome"] == "refused"

    @cell
    def test_reload_behind_the_command(self, stage):
        oncall = stage.login("oncall")
        link = stage.in_flight(oncall, TRIM, held="XTRIM")
        stage.reload(oncall=None)
        link.release()
        assert oncall.rest() == [] and stage.direct("XLEN jobs") == 5
        assert stage.outcome("XTRIM")["outcome"] in ("ok", "unknown")

    @cell
    def test_oversize(self, stage):
        assert stage.login("oncall")("GET open:big; DEL jobs").code == "NEEDREASON"
        assert_closed_as_oversize(stage.login("oncall"), f"MULTI; {TRIM}; GET open:big; EXEC")
        record = stage.outcome("XTRIM")
        assert record["reason"] == "INC-1" and record["outcome"] in ("ok", "unknown")
        assert stage.direct("XLEN jobs") == 5

    @cell
    def test_lost_link(self, stage):
        oncall = stage.login("oncall")
        stage.in_flight(oncall, "DEL jobs", held="TYPE").lose()
        assert codes([oncall.read()])[0] in ("ERR", CLOSED) and stage.is_untouched()

        oncall = stage.login("oncall")
        oncall("GATE TOKEN INC-1 XTRIM jobs")
        stage.in_flight(oncall, "XTRIM jobs MAXLEN 5", held="XTRIM").lose()
        assert oncall.rest() == [] and stage.outcome("XTRIM")["outcome"] == "unknown"
        assert stage.login("oncall")("XTRIM jobs MAXLEN 5").code == "NEEDREASON"
        assert stage.redis.calls("XTRIM") == 1

    @cell
    def test_kill(self, stage):
        with stage.waiting_for_disk(stage.login("oncall"), TRIM):
            stage.crash()
        assert stage.is_untouched()

        oncall = stage.login("oncall")
        oncall("GATE TOKEN INC-2 USES 2 XDEL jobs")
        stage.in_flight(oncall, "XDEL jobs 8-1", held="XDEL")
        stage.crash()
        [intent] = stage.proxy.records(command="XDEL", event="intent")
        assert (intent["reason"], intent["args"]) == ("INC-2", ["8-1"])
        assert stage.login("oncall")("XDEL jobs 7-1").code == "NEEDREASON"
        assert stage.direct("XLEN jobs") == 7


def approved_trim(stage):
    oncall = stage.login("oncall", "strict")
    stage.approve(oncall, TRIM)
    return oncall


def assert_trimmed_once(stage):
    """And the same command now needs a new approval."""
    assert stage.login("oncall", "strict")(TRIM).code == "NEEDAPPROVAL"
    assert stage.redis.calls("XTRIM") == 1
    assert [record["approver"] for record in stage.proxy.records(event="intent")] == ["lead"]


class TestApprovals:
    @cell
    def test_multi(self, stage):
        oncall, rival = approved_trim(stage), stage.login("oncall", "strict")
        assert oncall(f"MULTI; {TRIM}; {TRIM}; EXEC").code == "EXECABORT"
        assert oncall(f"MULTI; {TRIM}; DISCARD") == "OK" and stage.is_untouched()

        assert oncall(f"MULTI; {TRIM}") == "QUEUED"
        assert codes([rival(f"MULTI; {TRIM}")])[0] in ("QUEUED", "NEEDAPPROVAL")
        with stage.waiting_for_disk(oncall, "EXEC"):
            rival.send("EXEC")
            assert stage.is_untouched()
        assert codes([oncall.read(), rival.read()]) == [[3], "EXECABORT"]
        assert_trimmed_once(stage)

    @cell
    def test_select(self, stage):
        oncall = approved_trim(stage)
        assert oncall(f"MULTI; SELECT 1; {TRIM}; EXEC").code == "EXECABORT"
        assert oncall(f"SELECT 1; {TRIM}").code == "NEEDAPPROVAL"
        assert oncall("REASON INC-1 DEL mixed").code == "NEEDAPPROVAL" and stage.is_untouched()
        assert oncall(f"MULTI; SELECT 0; {TRIM}; EXEC") == ["OK", 3]
        assert [stage.direct("XLEN jobs", db) for db in (0, 1)] == [5, 8]
        assert_trimmed_once(stage)

    @cell
    def test_scripts(self, stage):
        oncall, script = stage.login("oncall", "strict"), "REASON INC-1 EVAL <trim> 0"
        stage.approve(oncall, script)
        for other in ("REASON INC-1 EVAL <copy> 0", f"{script} more", TRIM):
            assert oncall(other).code == "NEEDAPPROVAL"
        assert stage.run_after_intent(oncall, script) == 3
        assert oncall(script).code == "NEEDAPPROVAL"
        assert_trimmed_once(stage)

    @cell
    def test_scripts_reach_past_the_approvers_keys(self, stage):
        stage.reload(lead=[{"allow": "approve", "keys": "open:*"}])
        oncall, script = stage.login("oncall", "strict"), "REASON INC-1 EVAL <trim> 1 open:text"
        reply = stage.login("lead", "strict")(f"GATE APPROVE {ticket(oncall(script))}")
        assert codes([reply, oncall(script)]) == ["NOPERM", "NEEDAPPROVAL"]

    @cell
    def test_reload(self, stage):
        oncall, queued = approved_trim(stage), stage.login("oncall")
        assert queued(f"MULTI; {TRIM}") == "QUEUED"
        stage.reload(main={"approvals": 1})
        assert queued("EXEC").code == "EXECABORT" and stage.is_untouched()

        link = stage.in_flight(oncall, TRIM, held="XTRIM")
        stage.reload()
        link.release()
        assert oncall.read() == 3 and stage.outcome("XTRIM")["approver"] == "lead"
        assert_trimmed_once(stage)

    @pytest.mark.parametrize("lead", [None, [{"allow": "approve", "keys": "open:*"}]],
                             ids=["removed", "narrowed"])
    @cell
    def test_reload_that_ends_the_approvers_right(self, stage, lead):
        oncall, queued = approved_trim(stage), stage.login("oncall", "strict")
        assert queued(f"MULTI; {TRIM}") == "QUEUED"
        stage.reload(lead=lead)
        assert codes([queued("EXEC"), oncall(TRIM)]) == ["EXECABORT", "NEEDAPPROVAL"]
        assert stage.is_untouched()

    @cell
    def test_oversize(self, stage):
        assert_closed_as_oversize(approved_trim(stage), f"MULTI; {TRIM}; GET open:big; EXEC")
        assert stage.outcome("XTRIM")["approver"] == "lead"
        assert_trimmed_once(stage)

    @cell
    def test_lost_link(self, stage):
        oncall = approved_trim(stage)
        stage.in_flight(oncall, TRIM, held="XTRIM").lose()
        record = stage.outcome("XTRIM")
        assert (oncall.rest(), record["outcome"], record["approver"]) == ([], "unknown", "lead")
        assert_trimmed_once(stage)

    @cell
    def test_kill(self, stage):
        with stage.waiting_for_disk(approved_trim(stage), TRIM):
            stage.crash()
        assert stage.is_untouched()

        stage.in_flight(approved_trim(stage), TRIM, held="XTRIM")
        stage.crash()
        assert_trimmed_once(stage)
