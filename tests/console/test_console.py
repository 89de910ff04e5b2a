"""The console's calls and tails, which are decided, masked and recorded as any command is."""

import re

import pytest

from harness import READ, UNRESTRICTED, Push, encode, password_of, wait_for
from harness.calls import CARD, MASKS, WRITES, following, next_message
from harness.cluster import Front
from harness.console import Visitor, pass_time, with_console
from harness.fleet import TRIM, member, start_all
from harness.preload import skip_time
from harness.process import TIMEOUT
from harness.rest import wait_for_rest


def test_a_call_gets_a_sockets_bytes_and_is_recorded_in_the_users_name(gate, orders):
    proxy = gate(with_console(MASKS))
    commands = [("GATE", "PAGE", "orders:eu"), ("XRANGE", "orders:eu", "-", "+"),
                ("XTRIM", "orders:eu", "MAXLEN", 1), ("XPENDING", "orders:eu", "workers"),
                ("XLEN",), ("GATE", "WHOAMI")]
    through_console = Visitor(proxy, "support1").post(*commands).body
    direct = proxy.connect("support1", 3)
    assert through_console == b"".join(direct.call_raw(*command) for command in commands)
    assert b"kettle" in through_console and CARD.encode() not in through_console

    proxy.stop()
    login, read, *rest = proxy.records(via="console")
    assert (login["event"], read["command"], read["masked"]) == ("login", "XRANGE", ["card"])
    assert "refusal" in [record["event"] for record in rest]
    for record in read, *rest:
        assert (record["user"], record["client"]) == ("support1", login["client"])
        assert record["address"].startswith("127.0.0.1:")
    assert not any("via" in record for record in proxy.records(client=login["client"] + 2))


def test_no_reply_shows_a_masked_user_a_planted_secret(gate, orders):
    proxy = gate(with_console({**MASKS, "users": {"clerk": {"grants": [
        {"allow": [*READ, "write", "destroy", "approve"]}]}}}))
    clerk = Visitor(proxy, "clerk")
    names = re.findall(r"GATE ([A-Z]+)", " ".join(clerk.call("GATE", "HELP")))
    reads = [("XRANGE", "orders:eu", "-", "+"), ("XREVRANGE", "orders:eu", "+", "-"),
             ("XINFO", "STREAM", "orders:eu"), ("XINFO", "STREAM", "orders:eu", "FULL"),
             ("XPENDING", "orders:eu", "workers", "-", "+", 9),
             ("GATE", "PREVIEW", "XTRIM", "orders:eu", "MAXLEN", 1),
             *(("GATE", name, *key) for name in names for key in [(), ("orders:eu",)]),
             *(("REASON", "INC-1", *write) for write in reversed(WRITES[:-2]))]
    answers = [clerk.post(command) for command in reads]
    answers += [clerk.fetch("GET", path) for path in ("/", "/api/login", "/api/run", "/orders:eu")]
    with following(clerk) as tail:
        orders.call("XADD", "orders:eu", "*", "card", CARD)
        assert next_message(tail)["fields"] == {"card": "••••"}
    assert sum("••••".encode() in answer.body for answer in answers) >= 6
    for answer in answers:
        assert CARD not in str(answer.headers) and CARD.encode() not in answer.body
        assert answer.headers["Cache-Control"] == "no-store"
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["X-Content-Type-Options"] == "nosniff"


def test_each_write_is_refused_when_read_only_or_frozen(gate, orders):
    proxy = gate(with_console({
        "connections": {"reports": {"read_only": True}},
        "users": {"lead": {"grants": [{"allow": [*UNRESTRICTED, "freeze"]}]}}}))
    lead, before = Visitor(proxy, "lead"), orders.snapshot()
    writes = [("REASON", "INC-1", *write) for write in WRITES]
    assert {"read-only" in reply for reply in lead.run(*writes, connection="reports")} == {True}
    assert lead.call("GATE", "FREEZE", "INC-2") == "OK"
    assert {"frozen" in reply for reply in lead.run(*writes)} == {True}
    assert orders.snapshot() == before
    assert proxy.wait_records(event="freeze")[0]["via"] == "console"


def test_a_request_that_comes_twice_runs_once(gate, orders):
    visitor = Visitor(gate(with_console()), "oncall")
    headers = {"Respgate-Request": "the-same-id"}
    assert [visitor.post(WRITES[0], headers=headers).status for _ in range(2)] == [200, 409]
    assert visitor.post(WRITES[0], headers={"Respgate-Request": None}).status == 400
    assert orders.call("XLEN", "orders:eu") == 4


def test_a_call_that_is_malformed_or_would_hold_its_connection_runs_nothing(gate, orders):
    proxy = gate(with_console())
    visitor, before = Visitor(proxy, "oncall"), orders.snapshot()
    for command in [("AUTH", "support1", "x"), ("HELLO", 2), ("RESET",), ("SELECT", 1),
                    ("MONITOR",), ("WATCH", "a"), ("SUBSCRIBE", "news"), ("BLPOP", "a", 0),
                    ("XREAD", "BLOCK", 0, "STREAMS", "a", "$"), ("CLIENT", "REPLY", "OFF")]:
        assert visitor.post(WRITES[0], command).status == 400, command
    for body in b"", b"XLEN a\r\n", b"*0\r\n", encode(*WRITES[0])[:-1], encode(*WRITES[0]) * 65:
        assert visitor.fetch("POST", "/api/run?connection=main", body).status == 400
    for where in {"connection": "other"}, {"db": -1}, {"db": "x"}:
        assert visitor.post(WRITES[0], **where).status == 400
    assert orders.snapshot() == before


def test_connections_and_databases(gate, redis):
    proxy = gate(with_console({
        "environments": {"live": {"mode": "guarded", "reason_pattern": r"INC-\d+", "approvals": 1}},
        "connections": {"shop": {"environment": "live"}, "hidden": {}},
        "users": {"clerk": {"grants": [
            {"allow": UNRESTRICTED, "connections": ["shop"], "databases": [2, 40]}]}}}))
    clerk = Visitor(proxy)
    assert clerk.profile() == {"providers": [], "user": None}
    assert clerk.log_in("clerk", password_of("clerk"), connection="shop").json["connections"] == [
        {"name": "shop", "environment": "live", "mode": "guarded", "cluster": False,
         "databases": [2, 40], "writable": [2, 40], "reason_pattern": r"INC-\d+", "approvals": True,
         "unmask_with_reason": False, "unmasked_for_ms": 600_000}]
    add = ("REASON", "INC-1", "XADD", "s", "1-1", "a", 1)
    assert clerk.run(add, ("XLEN", "s"), connection="shop", db=2) == [b"1-1", 1]
    before = redis.snapshot()
    assert clerk.call(*add, connection="shop", db=3).code == "NOPERM"
    assert "out of range" in clerk.call(*add, connection="shop", db=40)
    assert clerk.call(*add, connection="hidden").code == "NOPERM"
    assert redis.snapshot() == before and "db2" in redis.info("keyspace")
    assert proxy.wait_records(event="login")[0]["connection"] == "shop"


def test_an_unmasked_reply_waits_for_its_record(shaky_console, tmp_path):
    visitor = Visitor(shaky_console, "oncall")
    shaky_console.wait_records(event="login")
    (tmp_path / "hold-sync").touch()
    try:
        with visitor.open(("GATE", "PAGE", "orders:eu")) as replies:
            wait_for((tmp_path / "met").exists, "the commit")
            wait_for_rest(0.2)
            replies.socket.settimeout(0.001)
            with pytest.raises(TimeoutError):
                replies.socket.recv(1)
            replies.socket.settimeout(10)
            (tmp_path / "hold-sync").unlink()
            assert CARD.encode() in replies.read_raw()
    finally:
        (tmp_path / "hold-sync").unlink(missing_ok=True)
    assert shaky_console.records(event="read", via="console")[0]["unmasked"] == ["card"]


def test_a_tail_that_is_left_or_loses_redis_ends(gate, orders):
    proxy = gate(with_console())
    visitor = Visitor(proxy, "oncall")
    with following(visitor):
        orders.wait_blocked(1)  # the tail's read
    orders.wait_blocked(0)
    with following(visitor) as tail:
        orders.stop()
        assert all(isinstance(reply, Push) for reply in tail.rest())
    for database in 0, 1:
        assert visitor.call("XLEN", "orders:eu", db=database).code == "ERR"
    assert dict(visitor.call("GATE", "WHOAMI"))[b"user"] == b"oncall"


def test_a_stalled_tail_is_held_back_and_then_closed(shaky_console, orders):
    visitor = Visitor(shaky_console, "support1")
    with following(visitor) as stalled:
        for _ in range(600):
            orders.call("XADD", "orders:eu", "*", "large", "x" * 100_000)
        page = dict(visitor.call("GATE", "PAGE", "orders:eu", "REV", "COUNT", 100))
        assert len(page[b"entries"]) == 100
        assert int(orders.info("stats")["total_net_output_bytes"]) < 55_000_000
        for _ in range(3):  # the kernel may yet find room for a piece, which restarts the minute
            pass_time(shaky_console, 61)
        assert visitor.call("PING") == "PONG"
        with pytest.raises(Exception, match="after|Incomplete"):
            for _ in range(600):
                stalled.read()


def test_a_tail_does_not_let_a_command_hang(shaky_console, orders):
    visitor = Visitor(shaky_console, "oncall")
    orders.call("CLIENT", "PAUSE", 60_000, "WRITE")
    try:
        with visitor.open(("SUBSCRIBE", "__tail__:s"), WRITES[0]) as replies:
            orders.wait_blocked(2)  # the write
            skip_time(shaky_console.environment, 61)
            assert visitor.profile()["user"] == "oncall"  # which wakes the loop
            assert all(isinstance(reply, Push) for reply in replies.rest())
    finally:
        orders.call("CLIENT", "UNPAUSE")


def test_a_stop_lets_a_command_in_flight_finish(gate, orders):
    proxy = gate(with_console())
    visitor = Visitor(proxy, "oncall")
    with following(visitor):
        orders.call("CLIENT", "PAUSE", 60_000, "WRITE")
        with visitor.open(WRITES[0]) as replies:
            orders.wait_blocked(2)  # the write
            proxy.process.terminate()
            proxy.wait_log("stopping")
            wait_for_rest()
            orders.call("CLIENT", "UNPAUSE")
            assert re.fullmatch(rb"\d+-\d+", replies.read())
        assert proxy.process.wait(TIMEOUT) == 0


def test_a_call_follows_a_clusters_redirects(gate, cluster):
    front = Front(gate, cluster, with_console())
    visitor = Visitor(front.proxy, "oncall")
    assert visitor.profile()["connections"][0]["databases"] == [0]
    keys = [cluster.key_on(node) for node in cluster.masters]
    assert visitor.run(*(("XADD", key, "1-1", "a", 1) for key in keys)) == [b"1-1"] * len(keys)
    for key in keys:
        text, large = f"{{{key}}}:text", b"x" * 200_000
        assert visitor.run(("MULTI",), ("SET", text, large), ("APPEND", text, "y"), ("EXEC",),
                           ("GET", text), ("EXISTS", keys[0])) == [
            "OK", "QUEUED", "QUEUED", ["OK", 200_001], large + b"y", 1]
        assert len(dict(visitor.call("GATE", "PAGE", key))[b"entries"]) == 1
        with following(visitor, key) as tail:
            cluster.call("XADD", key, "2-1", "a", 2)
            assert next_message(tail)["id"] == "2-1"
    streams = dict(visitor.call("GATE", "STREAMS"))[b"streams"]
    assert sorted(dict(stream)[b"name"].decode() for stream in streams) == sorted(keys)

    with cluster.migrating(keys[0]):
        new = f"{{{keys[0]}}}:new"  # a key that the old node lacks gets ASK
        assert visitor.run(("INCR", new), ("MULTI",), ("INCR", new), ("EXEC",),
                           ("XLEN", keys[1])) == [1, "OK", "QUEUED", [2], 2]


def test_an_approval_and_a_freeze_hold_across_a_fleets_consoles(gate, redis, start_redis):
    store = start_redis()
    one, two = start_all([gate(with_console(member(name, store.url)), start=False)
                          for name in ("one", "two")])
    for number in range(1, 9):
        redis.call("XADD", "s", number, "a", 1)
    oncall, lead = Visitor(one, "oncall"), Visitor(two, "lead")
    ticket = re.search(r"ap_\w+", oncall.call(*TRIM).text)[0]
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*TRIM) == 3
    assert lead.call("GATE", "FREEZE", "INC-2") == "OK"
    assert dict(oncall.call("GATE", "WHOAMI"))[b"frozen_by"] == b"lead"
