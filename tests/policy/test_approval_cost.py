"""An approval binds the cost that its approver was shown, however the data grows afterwards."""

import contextlib
import re
import threading

import pytest

from harness import UNRESTRICTED, wait_for
from harness.cluster import Front
from harness.fleet import KEYS, member, start_all
from harness.streams import ask, members, plain
from harness.trail import reload, verify

POLICY = {
    "environments": {"test": {"approvals": 1}},
    "users": {
        "lead": {"grants": [{"allow": "approve"}]},
        "deputy": {"grants": [{"allow": "approve"}]},
        "blind": {"grants": [{"allow": [*UNRESTRICTED, "admin"]}, {"deny": "view", "keys": "s"}]},
        "admin": {"grants": [{"allow": [*UNRESTRICTED, "scripts", "admin"]}]},
        "app": {"service": True, "grants": [{"allow": UNRESTRICTED, "standing_reason": "load"}]}}}


def reasoned(command):
    return ["REASON", "INC-1", *(command.split() if isinstance(command, str) else command)]


def grow(redis, count, key="s"):
    with redis.connect() as direct:
        direct.pipeline(*[["XADD", key, "*", "f", "v"]] * count)


def request(client, command):
    reply = client.call(*reasoned(command))
    assert reply.code == "NEEDAPPROVAL", reply
    return re.search(r"GATE APPROVE (ap_[a-z]{16})\b", reply.text)[1]


def approve(client, approver, command):
    ticket = request(client, command)
    assert approver.call("GATE", "APPROVE", ticket) == "OK"
    return ticket


def listed(client, *words):
    return [plain(item) for item in client.call("GATE", "APPROVALS", *words)]


def costs(client, *words):
    return [(item["preview"]["removed"], bool(item["fresh"])) for item in listed(client, *words)]


@contextlib.contextmanager
def producers(*clients):
    """Each client adds to `s` throughout. Yields how many entries each has added."""
    added, done = [0] * len(clients), threading.Event()

    def produce(number, client):
        while not done.is_set() and added[number] < 200_000:
            replies = client.pipeline(*[["XADD", "s", "*", "f", "v"]] * 5)
            added[number] += sum(isinstance(reply, bytes) for reply in replies)

    threads = [threading.Thread(target=produce, args=pair) for pair in enumerate(clients)]
    for thread in threads:
        thread.start()
    try:
        yield added
    finally:
        done.set()
        for thread in threads:
            thread.join()


def await_more(added, count=50):
    goal = sum(added) + count
    wait_for(lambda: sum(added) > goal, "more entries")


@pytest.fixture
def proxy(gate, redis):
    grow(redis, 20)
    return gate(POLICY)


@pytest.mark.parametrize("protocol", [2, 3])
def test_trims_stop_at_the_approved_count_beside_producers(gate, any_redis, protocol):
    redis = any_redis
    proxy = gate(POLICY, upstream=redis)
    oncall, lead = proxy.connect("oncall", protocol), proxy.connect("lead", protocol)
    grow(redis, 20)
    lost = 0
    with producers(redis.connect(), proxy.connect("app")) as added:
        for command in ["XTRIM s MAXLEN 5", "xadd s nomkstream maxlen = 5 * maxlen 1"]:
            ticket = request(oncall, command)
            await_more(added)
            [(shown, fresh)] = costs(lead)
            await_more(added)
            assert fresh and lead.call("GATE", "APPROVE", ticket) == "OK"
            await_more(added)
            reply = oncall.call(*reasoned(command))
            assert reply == shown if "XTRIM" in command else re.fullmatch(rb"\d+-\d+", reply)
            effect = ask(oncall, "LAST")["effect"]
            assert effect["capped"] and effect["removed"] == shown
            lost += shown
    assert redis.call("XLEN", "s") == 20 + sum(added) + 1 - lost


def test_each_approver_binds_what_they_last_saw_or_else_the_first_preview(proxy, redis):
    oncall, lead, deputy = map(proxy.connect, ["oncall", "lead", "deputy"])
    trim = "XTRIM s MAXLEN 19"
    ticket = request(oncall, trim)
    grow(redis, 10)
    assert costs(lead) == costs(oncall) == [(11, True)]
    grow(redis, 5000)
    assert (costs(lead, "STORED"), costs(deputy, "STORED")) == ([(11, False)], [(1, False)])
    assert deputy.call("GATE", "APPROVE", ticket) == "OK"
    assert costs(oncall) == [(1, False)]
    assert oncall.call(*reasoned(trim)) == 1

    ticket = request(oncall, trim)
    redis.call("XTRIM", "s", "MAXLEN", 22)
    assert costs(lead, ticket) == [(3, True)]
    grow(redis, 10)
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*reasoned(trim)) == 3


def test_a_trim_that_has_not_grown_runs_as_asked(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    approve(oncall, lead, "XTRIM s MAXLEN 5")
    redis.call("XTRIM", "s", "MAXLEN", 12)
    assert oncall.call(*reasoned("XTRIM s MAXLEN 5")) == 7
    assert "capped" not in ask(oncall, "LAST")["effect"]
    for command, reply in [("XADD none NOMKSTREAM MAXLEN 5 * f v", None),
                           (f"XTRIM s MAXLEN {2**63 - 1}", 0)]:
        approve(oncall, lead, command)
        assert oncall.call(*reasoned(command)) == reply
    approve(oncall, lead, "XTRIM s MAXLEN 1")
    redis.call("SET", "s", "text")
    assert oncall.call(*reasoned("XTRIM s MAXLEN 1")) == redis.connect().call("XLEN", "s")


@pytest.mark.parametrize("command", [
    "XTRIM new MAXLEN 1", "XTRIM s MAXLEN ~ 19", "XTRIM s MAXLEN ~ 19 LIMIT 0",
    ["XADD", "s", "MAXLEN", "20", "*", "f", "x" * 2_000_000]], ids=lambda words: str(words)[:30])
def test_every_form_of_trim_is_capped(proxy, redis, command):
    oncall = proxy.connect("oncall")
    approve(oncall, proxy.connect("lead"), command)
    grow(redis, 300)
    grow(redis, 300, "new")
    assert not hasattr(oncall.call(*reasoned(command)), "code")
    assert redis.call("XLEN", "s") >= 320 and redis.call("XLEN", "new") == 300


def test_a_cap_holds_in_a_transaction_with_a_token_and_another_database(proxy, redis):
    oncall, direct = proxy.connect("oncall"), redis.connect()
    assert oncall.call("SELECT", 1) == direct.call("SELECT", 1)
    entry, trim = ["XADD", "s", "*", "f", "v"], ["XTRIM", "s", "MAXLEN", "2"]
    direct.pipeline(*[entry] * 3)
    approve(oncall, proxy.connect("lead"), trim)
    oncall.call("GATE", "TOKEN", "INC-1", *trim)
    oncall.pipeline(["SELECT", 0], ["MULTI"], ["SELECT", 1], entry, trim, ["XLEN", "s"])
    direct.pipeline(*[entry] * 10)
    assert oncall.call("EXEC")[2:] == [1, 13]
    assert redis.call("XLEN", "s") == 20


def test_a_trim_does_not_run_where_it_cannot_be_capped(proxy, redis):
    oncall = proxy.connect("oncall")
    approve(oncall, proxy.connect("lead"), "XTRIM s MAXLEN 19")
    grow(redis, 10)
    redis.call("ACL", "SETUSER", "default", "-eval")
    assert "+eval" in oncall.call(*reasoned("XTRIM s MAXLEN 19"))
    redis.call("ACL", "SETUSER", "default", "+eval")
    assert (redis.call("XLEN", "s"), oncall.call(*reasoned("XTRIM s MAXLEN 19"))) == (30, 1)


def test_a_capped_trim_keeps_to_min_replicas_to_write(gate, any_redis):
    grow(any_redis, 20)
    proxy, trims = gate(POLICY), [f"XTRIM s MAXLEN {length}" for length in (17, 18, 19)]
    oncall = proxy.connect("oncall")
    for trim in trims:
        approve(oncall, proxy.connect("lead"), trim)
    alone, queued, later = map(reasoned, trims)
    any_redis.call("CONFIG", "SET", "min-replicas-to-write", 1)
    assert oncall.call(*alone).code == "NOREPLICAS"
    assert oncall.pipeline(["MULTI"], queued, ["EXEC"])[-1].code in ("EXECABORT", "NOREPLICAS")
    any_redis.call("CONFIG", "SET", "min-replicas-to-write", 0)
    assert (any_redis.call("XLEN", "s"), oncall.call(*later)) == (20, 1)


def test_another_command_goes_back_to_pending_past_a_tenth(gate, any_redis):
    redis = any_redis
    proxy = gate(POLICY, upstream=redis)
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    grow(redis, 20)
    ticket = approve(oncall, lead, "DEL s")
    grow(redis, 3)
    assert request(oncall, "DEL s") == ticket
    assert lead.call("GATE", "APPROVE", ticket) == "OK"  # without a look, so still for 20
    assert "over a tenth" in oncall.call(*reasoned("DEL s"))
    assert (redis.call("XLEN", "s"), costs(lead)) == (23, [(23, True)])
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    grow(redis, 2)
    assert oncall.call(*reasoned("DEL s")) == 1

    proxy.stop()
    note = f"{ticket} is pending again, since its cost has grown"
    assert len(proxy.records(event="approval", note=note)) == 2
    verify(proxy)


def test_a_removal_waits_again_while_producers_outgrow_it(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    ticket = approve(oncall, lead, "DEL s")
    with producers(redis.connect(), proxy.connect("app")) as added:
        await_more(added)
        assert request(oncall, "DEL s") == ticket
    assert redis.call("XLEN", "s") == 20 + sum(added)


def test_a_group_that_was_spared_sends_it_back(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    redis.call("XGROUP", "CREATE", "s", "billing", "$")
    delete = ["XDEL", "s", redis.call("XRANGE", "s", "-", "+", "COUNT", 1)[0][0]]
    ticket = approve(oncall, lead, delete)
    redis.call("XGROUP", "SETID", "s", "billing", 0)
    assert "group that it spared" in oncall.call(*reasoned(delete))
    assert (costs(lead), redis.call("XLEN", "s")) == ([(1, True)], 20)
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*reasoned(delete)) == 1


@pytest.mark.parametrize("command", ["DEL k", "SET k v", "EXPIRE k 0", "RENAME other k"])
def test_a_key_of_another_type_sends_it_back(gate, redis, command):
    proxy = gate({**POLICY, "environments": {"test": {"approvals": 1, "protect": "all"}}})
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    redis.call("SET", "other", "v")
    redis.call("RPUSH", "k", "a stale job")
    ticket = approve(oncall, lead, command)
    redis.call("DEL", "k")
    grow(redis, 1, "k")
    assert "another type" in oncall.call(*reasoned(command)) and redis.call("XLEN", "k") == 1
    assert [item["preview"]["types"]["stream"] for item in listed(lead)] == [1]
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*reasoned(command)) in (1, "OK") and redis.call("TYPE", "k") != "stream"


@pytest.mark.parametrize("command", ["XGROUP SETID s billing $", "XGROUP DESTROY s billing"])
def test_what_a_group_loses_is_a_cost_too(proxy, redis, command):
    oncall = proxy.connect("oncall")
    redis.call("XGROUP", "CREATE", "s", "billing", 0)
    ticket = approve(oncall, proxy.connect("lead"), command)
    grow(redis, 10)
    redis.call("XREADGROUP", "GROUP", "billing", "ann", "COUNT", 1, "STREAMS", "s", ">")
    groups = redis.call("XINFO", "GROUPS", "s")
    assert request(oncall, command) == ticket and redis.call("XINFO", "GROUPS", "s") == groups


def test_the_check_comes_after_a_pipelines_earlier_commands_and_at_exec(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    entry, delete = ["XADD", "s", "*", "f", "v"], reasoned("DEL s")
    ticket = approve(oncall, lead, "DEL s")
    *_, refusal, length = oncall.pipeline(*[entry] * 10, delete, ["XLEN", "s"])
    assert (refusal.code, length) == ("NEEDAPPROVAL", 30)

    assert costs(lead) == [(30, True)] and lead.call("GATE", "APPROVE", ticket) == "OK"
    assert "earlier command" in oncall.pipeline(["MULTI"], entry, delete, ["EXEC"])[-1]
    assert oncall.pipeline(["MULTI"], ["SET", "k", "v"], delete) == ["OK", "QUEUED", "QUEUED"]
    grow(redis, 10)
    refusal = oncall.call("EXEC")
    assert refusal.code == "EXECABORT" and ticket in refusal
    assert (redis.call("XLEN", "s"), redis.call("GET", "k")) == (40, None)

    assert costs(lead) == [(40, True)] and lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.pipeline(["MULTI"], ["SET", "k", "v"], delete, ["EXEC"])[-1] == ["OK", 1]


def test_a_command_sent_back_keeps_its_token(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    ticket = approve(oncall, lead, "DEL s")
    oncall.call("GATE", "TOKEN", "INC-1", "DEL", "s")
    grow(redis, 10)
    assert ticket in oncall.call("DEL", "s")
    assert costs(lead) == [(30, True)] and lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call("DEL", "s") == 1


def test_a_requester_without_view_is_bound_and_is_shown_no_preview(proxy, redis):
    blind, lead = proxy.connect("blind"), proxy.connect("lead")
    ticket = approve(blind, lead, "DEL s")
    approve(blind, lead, "XTRIM s MAXLEN 19")
    grow(redis, 757)
    refusal = blind.call(*reasoned("DEL s"))
    assert ticket in refusal and not re.search(r"\d", refusal.text)
    assert costs(lead) == [(777, True)]
    assert [(item["preview"], item["binds"]) for item in listed(blind)] == [(None, "cost")] * 2
    assert blind.call(*reasoned("XTRIM s MAXLEN 19")) == 1


def test_a_flush_is_bound_too(proxy, redis):
    oncall, lead = proxy.connect("admin"), proxy.connect("lead")
    ticket = approve(oncall, lead, "FLUSHDB")
    redis.call("MSET", "a", 1, "b", 2)
    assert request(oncall, "FLUSHDB") == ticket
    assert [item["preview"]["keys"] for item in listed(lead)] == [redis.call("DBSIZE")] == [3]
    assert lead.call("GATE", "APPROVE", ticket) == oncall.call(*reasoned("FLUSHDB")) == "OK"
    blind = proxy.connect("blind")
    request(blind, "FLUSHDB")
    assert [item["preview"] for item in listed(blind)] == [None]


def test_nothing_runs_while_its_preview_fails(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    ticket = request(oncall, "DEL s")
    redis.call("ACL", "SETUSER", "default", "-xinfo")
    assert costs(lead) == [(20, False)] and lead.call("GATE", "APPROVE", ticket) == "OK"
    refusal = oncall.call(*reasoned("DEL s"))
    assert refusal.code == "ERR" and "preview failed" in refusal and redis.call("XLEN", "s") == 20
    redis.call("ACL", "SETUSER", "default", "+xinfo")
    assert oncall.call(*reasoned("DEL s")) == 1


def test_with_no_preview_the_approver_is_told_that_only_the_words_bind(proxy, redis):
    admin, lead = proxy.connect("admin"), proxy.connect("lead")
    script = ["EVAL", "return redis.call('DEL', KEYS[1])", "1", "s"]
    ticket = request(admin, script)
    assert [(item["preview"], item["binds"]) for item in listed(lead)] == [(None, "words")]
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    grow(redis, 10)
    assert admin.call(*reasoned(script)) == 1


def test_a_long_list_has_sixteen_fresh_previews_and_any_other_by_its_id(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    tickets = [request(oncall, f"XTRIM s MAXLEN {20 - n}") for n in range(18)]
    grow(redis, 100)
    assert costs(lead) == [(100 + n, True) for n in range(16)] + [(16, False), (17, False)]
    assert costs(lead, tickets[17]) == [(117, True)]
    assert listed(lead, "ap_none") == listed(proxy.connect("blind"), tickets[0]) == []
    for words in (["FRESH"], ["STORED", tickets[0]]):
        assert "Usage" in lead.call("GATE", "APPROVALS", *words)


PROTECTED = {**POLICY, "connections": {"main": {"protected": ["list", "set", "zset", "k:*"]}}}


def add_elements(redis, numbers):
    redis.call("RPUSH", "list", *numbers)
    redis.call("ZADD", "zset", *(word for number in numbers for word in (number, number)))


def elements(redis, key):
    return list(map(int, redis.call("LRANGE" if key == "list" else "ZRANGE", key, 0, -1)))


@pytest.mark.parametrize("command", ["LTRIM list 0 0", "LREM list 0 7"])
def test_a_request_whose_preview_failed_destroys_nothing_unseen(gate, redis, command):
    proxy = gate(PROTECTED)
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    redis.call("SET", "list", "not yet a list")
    ticket = approve(oncall, lead, command)
    assert [(item["preview"], item["binds"]) for item in listed(oncall)] == [(None, "no-loss")]
    assert "preview failed (WRONGTYPE" in oncall.call(*reasoned(command))
    redis.call("DEL", "list")
    redis.call("RPUSH", "list", 1, *[7] * 50)
    assert request(oncall, command) == ticket and redis.call("LLEN", "list") == 51
    assert costs(lead) == [(50, True)] and lead.call("GATE", "APPROVE", ticket) == "OK"
    oncall.call(*reasoned(command))
    assert elements(redis, "list") == [1]


def test_only_the_words_bind_if_the_redis_account_can_take_no_preview(proxy, redis):
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    redis.call("SET", "t", "not yet a stream")
    earlier = approve(oncall, lead, "XTRIM t MINID 2")
    redis.call("COPY", "s", "t", "REPLACE")
    redis.call("ACL", "SETUSER", "default", "-xinfo")
    assert "GATE CANCEL" in oncall.call(*reasoned("XTRIM t MINID 2"))
    assert redis.call("XLEN", "t") == 20 and oncall.call("GATE", "CANCEL", earlier) == "OK"

    ticket = request(oncall, "DEL s")
    assert [item["binds"] for item in listed(lead)] == ["words"]
    assert lead.call("GATE", "APPROVE", ticket) == "OK" and oncall.call(*reasoned("DEL s")) == 1


def test_lists_and_sorted_sets_are_capped_at_the_end_that_is_trimmed(gate, any_redis):
    redis, proxy = any_redis, gate(PROTECTED)
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    for command, reply, left in [
            ("LTRIM list 0 6", "OK", range(27)), ("LTRIM list -7 -1", "OK", range(3, 30)),
            ("ZREMRANGEBYRANK zset 0 -8", 3, range(3, 30)),
            ("ZREMRANGEBYRANK zset 7 -1", 3, range(27))]:
        redis.call("DEL", "list", "zset")
        add_elements(redis, range(10))
        approve(oncall, lead, command)
        add_elements(redis, range(10, 30))
        assert oncall.call(*reasoned(command)) == reply
        assert elements(redis, command.split()[1]) == list(left)
        effect = ask(oncall, "LAST")["effect"]
        assert effect["capped"] and effect["removed"] == 3


@pytest.mark.parametrize("command", [
    "LTRIM list 1 0", "ZREMRANGEBYRANK zset 0 -1", "ZREMRANGEBYSCORE zset 5 +inf", "DEL list k:1"])
def test_other_removals_of_any_type_go_back_to_pending(gate, redis, command):
    proxy = gate(PROTECTED)
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    add_elements(redis, range(10))
    ticket = approve(oncall, lead, command)
    add_elements(redis, range(10, 30))
    assert request(oncall, command) == ticket
    assert elements(redis, "list") == elements(redis, "zset") == list(range(30))
    assert costs(lead) == [(25 if "SCORE" in command else 30, True)]
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    oncall.call(*reasoned(command))
    assert len(elements(redis, command.split()[1])) == (5 if "SCORE" in command else 0)


def test_costs_are_bound_on_shared_links_and_across_a_reload(gate, redis):
    policy = {**PROTECTED, "connections": {"main": {
        "protected": ["*"], "upstream": {"url": redis.url, "share_links": True}}}}
    proxy, commands = gate(policy), ["LTRIM list 0 6", "DEL zset", "GATE DELETE MATCH l* LIMIT 1"]
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    add_elements(redis, range(10))
    for command in commands:
        approve(oncall, lead, command)
    reload(proxy, policy)
    add_elements(redis, range(10, 30))
    trim, removal, deletion = map(reasoned, commands)
    replies = oncall.pipeline(trim, ["LLEN", "list"], removal, deletion, ["KEYS", "[lz]*"])
    assert replies[:2] == ["OK", 27] and replies[2].code == "NEEDAPPROVAL"
    assert replies[3:] == [[b"removed", 1, b"skipped", 0], [b"zset"]]


def test_a_pop_that_would_block_is_shown_as_all_that_it_may_take(gate, redis):
    proxy, pop = gate(PROTECTED), "BLMPOP 0 1 list LEFT COUNT 500"
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    add_elements(redis, range(3))
    ticket = approve(oncall, lead, pop)
    redis.call("DEL", "list")
    assert request(oncall, pop) == ticket
    preview = listed(lead)[0]["preview"]
    assert (preview["removed"], preview["length_after"], preview["exact"]) == (500, 0, False)


def test_a_request_tests_no_guess_that_its_user_could_not(gate, redis):
    """Even a user who may unmask leaves a record by testing a masked member. A preview does not."""
    proxy = gate({**PROTECTED, "masks": [{"name": "members", "keys": "set"}]})
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")
    for key in ("set", "k:open"):
        redis.call("SADD", key, "secret", "other")
        request(oncall, f"SREM {key} secret")
        request(oncall, f"SREM {key} wrong")
    for client, words in [(oncall, ["STORED"]), (oncall, []), (lead, [])]:
        assert [removed for removed, _ in costs(client, *words)] == [1, 1, 1, 0]


def test_costs_are_bound_in_a_cluster(gate, cluster):
    owner = cluster.owner("s")
    grow(owner, 20)
    front = Front(gate, cluster, POLICY)
    oncall, lead = front.connect("oncall", owner), front.connect("lead", cluster.other_master("s"))
    tickets = [request(oncall, command) for command in ("XTRIM s MAXLEN 19", "DEL s")]
    grow(owner, 10)
    assert costs(lead) == [(11, True), (30, True)]
    assert [lead.call("GATE", "APPROVE", ticket) for ticket in tickets] == ["OK", "OK"]
    grow(owner, 20)
    astray = front.connect("oncall", cluster.other_master("s"))
    assert astray.call(*reasoned("XTRIM s MAXLEN 19")).code == "MOVED"
    assert oncall.call(*reasoned("XTRIM s MAXLEN 19")) == 11
    assert (request(oncall, "DEL s"), owner.call("XLEN", "s")) == (tickets[1], 39)


def test_a_requests_fields_reach_an_approver_on_another_proxy(gate, redis, start_redis):
    store, protected = start_redis(), {"test": {"approvals": 1, "protect": "all"}}
    first, second = start_all([
        gate({**member(name, store.url), "environments": protected}, start=False) for name in "ab"])
    request(first.connect("oncall"), "HDEL h card")
    lead = second.connect("lead")
    [shown] = wait_for(lambda: lead.call("GATE", "APPROVALS", "STORED"), "the request")
    assert members(shown)["fields"] == [b"card"]


def test_costs_are_bound_across_a_fleet(gate, redis, start_redis):
    store = start_redis()
    first, second = start_all([gate(member(name, store.url), start=False) for name in "ab"])
    here, there = first.connect("oncall"), second.connect("oncall")
    lead_here, lead_there = first.connect("lead"), second.connect("lead")
    trim = "XADD s MAXLEN 5 * card 4242-4242"
    grow(redis, 20)
    with producers(redis.connect()) as added:
        ticket = request(here, trim)
        await_more(added)
        wait_for(lambda: listed(lead_there, "STORED"), "the request")
        [(shown, fresh)] = costs(lead_there)
        await_more(added)
        wait_for(lambda: costs(lead_here, "STORED") == [(shown, False)], "the note")
        assert fresh and lead_here.call("GATE", "APPROVE", ticket) == "OK"
        assert "4242-4242" not in str(store.call("HGETALL", KEYS[2]))
        wait_for(lambda: listed(there)[0]["state"] == "approved", "the approval")
        assert isinstance(there.call(*reasoned(trim)), bytes)
    length = redis.call("XLEN", "s")
    assert length == 20 + sum(added) + 1 - shown

    ticket = approve(here, lead_here, "DEL s")
    grow(redis, length // 10 + 1)
    wait_for(lambda: [item["state"] for item in listed(there)] == ["approved"], "the approval")
    assert request(there, "DEL s") == ticket
    wait_for(lambda: listed(lead_here, "STORED"), "the request")
    assert costs(lead_here) == [(redis.call("XLEN", "s"), True)]
    assert lead_here.call("GATE", "APPROVE", ticket) == "OK"
    assert here.call(*reasoned("DEL s")) == 1
