"""`unmask: with-reason` on every route to a masked value, and what records say of who did what."""

import base64
import hashlib
import json

import pytest

from harness import UNRESTRICTED, Closed, pairs, password_of
from harness.outcomes import assert_refused
from harness.streams import next_message, open_tail
from harness.trail import reload

SECRET, MASK = b"4242", "••••".encode()
SCRIPT = "return redis.call('GET', KEYS[1])"
SHA1 = hashlib.sha1(SCRIPT.encode()).hexdigest()
MASKS = [{"name": "card", "keys": "m:*", "channels": "m:*"},
         {"name": "pin", "keys": "h", "fields": "pin"}]


def policy(**environment):
    return {"environments": {"test": {"mode": "open", "unmask": "with-reason", **environment}},
            "masks": MASKS,
            "users": {"root": {"grants": [{"allow": [*UNRESTRICTED, "admin", "scripts"]}]},
                      "pinned": {"grants": [{"allow": [*UNRESTRICTED, "scripts"], "keys": "m:*",
                                             "scripts_sha1": [SHA1]}]},
                      "worker": {"service": True, "record": "all",
                                 "grants": [{"allow": UNRESTRICTED}]}}}


@pytest.fixture
def stocked(redis):
    redis.connect().pipeline(["SET", "m:text", SECRET], ["SADD", "m:set", SECRET],
                             ["RPUSH", "m:list", SECRET], ["HSET", "h", "pin", SECRET, "a", 1],
                             ["XADD", "m:stream", "1-1", "card", SECRET])
    return redis


def unmasked(proxy):
    return [(each["event"], each["command"], each.get("reason"), each.get("reason_source"))
            for each in proxy.records() if "unmasked" in each]


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("command", [
    "GET m:text", "MGET m:text", "HGETALL h", "HVALS h", "SMEMBERS m:set", "LRANGE m:list 0 -1",
    "XRANGE m:stream - +", "XREAD BLOCK 1 STREAMS m:stream 0", "XINFO STREAM m:stream",
    "GATE PAGE m:stream"])
def test_a_person_sees_masks_until_they_say_why(gate, stocked, command, protocol):
    proxy = gate(policy())
    person, words = proxy.connect("oncall", protocol), command.split()

    def shows(client, *wrapper):
        return repr(SECRET) in repr(client.call(*wrapper, *words))
    assert not shows(person) and unmasked(proxy) == []
    assert not shows(proxy.connect("support1", protocol), "REASON", "curious")
    assert shows(person, "REASON", "INC-1") and not shows(person)
    assert {each[2:] for each in unmasked(proxy)} == {("INC-1", "given")}
    assert shows(proxy.connect("worker", protocol))


@pytest.mark.parametrize("user, command", [
    *(("oncall", command) for command in [
        "STRLEN m:text", "GETRANGE m:text 0 1", "SISMEMBER m:set 4242", "DUMP m:text",
        "COPY m:text out", "RENAME m:text out", "LMOVE m:list out LEFT LEFT", "HSTRLEN h pin",
        "SET m:text new", "SORT m:list GET m:*", "OBJECT IDLETIME out"]),
    ("root", ["EVAL", "return redis.call('GET', 'm:text')", "0"]), ("root", "MONITOR"),
    ("pinned", ["EVAL", SCRIPT, "1", "m:text"])])
def test_what_cannot_be_masked_needs_a_reason(gate, stocked, user, command):
    proxy = gate(policy())
    client, words = proxy.connect(user), command.split() if isinstance(command, str) else command
    assert_refused(stocked, client, [words], "NEEDREASON", "unmasks only with a reason")
    assert not hasattr(client.call("REASON", "INC-1", *words), "code")
    assert proxy.wait_records(event="intent")[0]["reason"] == "INC-1"


def test_a_reason_does_not_stand_in_for_the_permission_or_the_pattern(gate, stocked):
    proxy = gate(policy(reason_pattern=r"INC-\d+"))
    assert_refused(stocked, proxy.connect("support1"), ["DUMP m:text", "REASON INC-1 DUMP m:text"])
    assert_refused(stocked, proxy.connect("oncall"),
                   ["REASON because GET m:text", "REASON because SUBSCRIBE m:news",
                    "REASON because SUBSCRIBE __tail__:m:stream"], "NEEDREASON")


def test_a_token_unmasks_as_often_as_it_says(gate, stocked):
    proxy = gate(policy())
    person = proxy.connect("oncall")
    person.call("GATE", "TOKEN", "INC-2", "USES", 2, "GET", "m:text")
    assert person.pipeline(*[["GET", "m:text"]] * 3) == [SECRET, SECRET, MASK]
    assert unmasked(proxy).count(("read", "GET", "INC-2", "token")) == 2


def test_each_command_of_a_transaction_has_its_own_reason(gate, stocked):
    person = gate(policy()).connect("oncall")
    assert person.pipeline(["MULTI"], ["GET", "m:text"], ["REASON", "INC-1", "GET", "m:text"],
                           ["GET", "m:text"], ["EXEC"])[-1] == [MASK, SECRET, MASK]


@pytest.mark.parametrize("source", ["given", "token"])
@pytest.mark.parametrize("command, name", [("SUBSCRIBE", "m:a"), ("PSUBSCRIBE", "m:[a]")])
def test_messages_are_unmasked_by_their_subscriptions_reason(gate, redis, command, name, source):
    proxy = gate(policy())
    person = proxy.connect("oncall", 3)
    if source == "token":
        person.call("GATE", "TOKEN", "INC-3", command, name)
    person.call(*["REASON", "INC-3"] * (source == "given"), command, name)
    person.call("SUBSCRIBE", "m:b")

    def heard(channel):
        redis.call("PUBLISH", channel, SECRET)
        return person.read()[-1]
    assert [heard("m:a"), heard("m:b")] == [SECRET, MASK]
    assert proxy.records(note="a message")[0]["reason"] == "INC-3"
    assert {each[2:] for each in unmasked(proxy)} == {("INC-3", source)}
    person.call(command, name)
    assert heard("m:a") == MASK


@pytest.mark.parametrize("source", ["given", "token"])
def test_a_tail_is_unmasked_by_its_reason(gate, stocked, source):
    proxy = gate(policy())
    channel = "__tail__:m:stream"
    asking = proxy.connect("oncall")
    if source == "token":
        asking.call("GATE", "TOKEN", "INC-4", "SUBSCRIBE", channel)
    asking.call(*["REASON", "INC-4"] * (source == "given"), "SUBSCRIBE", channel)
    while json.loads(asking.read()[2]).get("status") != "connected":
        continue
    silent = open_tail(proxy.connect("oncall"), channel)  # any token is spent
    stocked.call("XADD", "m:stream", "2-1", "card", SECRET)
    assert next_message(asking)["fields"] == {"card": "4242"}
    assert next_message(silent)["fields"] == {"card": "••••"}
    assert unmasked(proxy) == [("tail", "SUBSCRIBE", "INC-4", source),
                               ("read", "XREAD", "INC-4", source)]


def test_a_subscriptions_reason_does_not_pass_to_the_next_user(gate, redis):
    client = gate(policy(reason_pattern=r"INC-\d+")).connect("worker", 3)
    client.call("REASON", "no ticket", "SUBSCRIBE", "m:a")
    assert client.call("AUTH", "oncall", password_of("oncall")) == "OK"
    redis.call("PUBLISH", "m:a", SECRET)
    assert client.read()[-1] == MASK


def test_a_standing_reason_is_redacted(gate, stocked):
    grant = {"allow": UNRESTRICTED, "standing_reason": "for 4242424242424242"}
    proxy = gate({"users": {"worker": {"service": True, "grants": [grant]}}})
    proxy.connect("worker").call("XDEL", "m:stream", "1-1")
    assert proxy.wait_records(event="write")[0]["reason"] == "for " + "*" * 16


def test_a_reload_reaches_reads_that_have_no_reason(gate, stocked):
    proxy = gate(policy(unmask="always"))
    blocked, watching, reasoned = (proxy.connect(name) for name in ("oncall", "root", "root"))
    assert (watching.call("MONITOR"), reasoned.call("REASON", "INC-5", "MONITOR")) == ("OK", "OK")
    blocked.send("BLPOP", "m:empty", 0)
    stocked.wait_blocked(1)
    reload(proxy, policy())
    stocked.call("RPUSH", "m:empty", SECRET)
    assert blocked.read() == [b"m:empty", MASK]
    with pytest.raises(Closed):
        while "RPUSH" not in watching.read():
            continue
    while "RPUSH" not in reasoned.read():
        continue


def test_records_tell_people_from_programs_and_seen_from_possible(gate, stocked):
    proxy = gate(policy(unmask="always"))
    root, worker = proxy.connect("root"), proxy.connect("worker")
    worker.pipeline(["HSET", "h", "pin", 1, "a", 2], ["HDEL", "h", "a"], ["GET", "m:text"])
    root.pipeline(["STRLEN", "m:text"], ["REASON", "INC-6", "XDEL", "m:stream", "1-1"])
    proxy.wait_records(event="write", command="XDEL")
    marks = {each["command"]: {name: each[name] for name in each.keys() & {
        "service", "destructive", "possible", "touched"}}
        for each in proxy.records() if each["event"] in ("read", "write")}
    assert marks == {"HSET": {"service": True, "touched": ["pin"]}, "HDEL": {"service": True},
                     "GET": {"service": True}, "STRLEN": {"possible": True},
                     "XDEL": {"destructive": True}}
    assert [each.get("service") for each in proxy.records(event="login")] == [None, True]


JWT = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (
    b'{"alg":"RS256"}', b'{"sub":"canary"}', b"a signature of some length"))


@pytest.mark.parametrize("secret", [
    "4242424242424242", "4242 4242 4242 4242", "DE89370400440532013000", "078-05-1120", JWT])
def test_a_secret_in_a_reason_is_neither_recorded_nor_shown(gate, stocked, secret):
    lead = {"grants": [{"allow": [*UNRESTRICTED, "approve", "freeze"]}],
            "may_request": [{"role": "reader", "max": "1h"}]}
    proxy = gate({"environments": {"test": {"mode": "open", "approvals": 1}},
                  "roles": {"lead": lead}, "users": {"lead": {"roles": ["lead"]}}})
    person, lead = proxy.connect("oncall"), proxy.connect("lead")
    reason, shown = (f"refund {each} for a@b.example" for each in (secret, "*" * len(secret)))
    person.pipeline(["REASON", reason, "GET", "a"], ["REASON", reason, "FLUSHALL"],
                    ["GATE", "TOKEN", reason, "GET"], ["GET", "a"],
                    ["MULTI"], ["REASON", reason, "INCR", "n"], ["EXEC"])
    assert person.call("REASON", reason, "XDEL", "m:stream", "1-1").code == "NEEDAPPROVAL"
    [request] = [dict(pairs(each)) for each in lead.call("GATE", "APPROVALS")]
    assert request[b"reason"] == shown.encode()
    assert lead.pipeline(["GATE", "REJECT", request[b"id"], reason], ["GATE", "FREEZE", reason],
                         ["GATE", "THAW", reason]) == ["OK"] * 3
    assert lead.call("GATE", "REQUEST", "reader", "1m", reason).startswith(b"ap_")
    assert secret not in person.call("REASON", reason, "XDEL", "m:stream", "1-1")
    proxy.stop()
    assert {each["reason"] for each in proxy.records() if "reason" in each} == {shown}
    assert secret.encode() not in (proxy.store / "data.mdb").read_bytes()
