"""A sign-on user on a live connection: expiry, renewal and reloads, and what `explain` knows."""

import pytest

from harness import READ, UNRESTRICTED, Closed, pairs, respgate
from harness.outcomes import assert_refused
from harness.rest import wait_for_rest
from harness.streams import next_message, open_tail
from harness.trail import reload

GROUPS = {"support": ["reader"], "oncall": ["operator"]}
MASKS = [{"name": "card", "keys": "s", "channels": "news"}]


def policy(issuer, **settings):
    return {"sso": {"corp": issuer.settings(**{"groups": GROUPS, **settings})}, "masks": MASKS}


def sign_on(proxy, issuer, group="oncall", protocol=2, **claims):
    client = proxy.connect(protocol=2)
    token = issuer.token(groups=[group], **claims)
    assert isinstance(client.call("HELLO", protocol, "AUTH", "anyone", token), list)
    return client


def test_at_exp_commands_wait_for_a_new_token_and_listeners_are_closed(gate, redis, issuer, clock):
    proxy = gate(policy(issuer, client_id="cli"), env=clock.environment)
    proxy.wait_log("sso: using 1 key")
    wait_for_rest()  # a login that came before the keys would look again by the clock
    end = clock.date + 3
    idle, queued, blocked, subscribed, tailing, tracking, renewed = (
        sign_on(proxy, issuer, protocol=3, exp=end) for _ in range(7))
    assert idle.call("SELECT", 2) == "OK"
    assert queued.pipeline(["MULTI"], ["SET", "late", 1]) == ["OK", "QUEUED"]
    blocked.send("BLPOP", "queue", 0)
    assert tracking.call("CLIENT", "TRACKING", "ON") == "OK"
    for client in (subscribed, renewed):
        client.call("SUBSCRIBE", "news")
    open_tail(tailing, "__tail__:s")
    assert renewed.call("AUTH", issuer.token(groups=["oncall"])) == "OK"

    clock.advance(2999)
    assert idle.call("PING") == "PONG" and blocked.is_silent()
    clock.advance(1)
    for client in (blocked, subscribed, tailing, tracking):
        with pytest.raises(Closed):
            client.read()
    assert_refused(redis, idle, ["GET a", "SET a 1", "GATE WHOAMI"], "NOAUTH",
                   f"respgate login --issuer {issuer.url} --client-id cli")
    assert idle.call("HELLO", 3).code == "NOAUTH"
    assert queued.call("EXEC").code in ("NOAUTH", "EXECABORT") and redis.snapshot() == {}
    assert redis.call("PUBLISH", "news", "4242") == 1 and renewed.read()[-1] == b"4242"

    assert idle.pipeline(["AUTH", issuer.token(groups=["oncall"])], ["SET", "a", 1]) == ["OK"] * 2
    assert redis.connect().pipeline(["SELECT", 2], ["GET", "a"])[1] == b"1"


def test_a_renewal_inside_multi_keeps_the_transaction_of_the_same_user_only(gate, redis, issuer):
    client = sign_on(gate(policy(issuer)), issuer)

    def transact(token):
        return client.pipeline(["MULTI"], ["INCR", "n"], ["AUTH", token], ["EXEC"])[2:]
    assert transact(issuer.token(groups=["oncall"])) == ["OK", [1]]
    for token in (issuer.token(groups=["support"]), issuer.token(sub="bob", groups=["oncall"]),
                  issuer.token(lifetime=-5)):
        assert client.call("AUTH", issuer.token(groups=["oncall"])) == "OK"
        assert transact(token)[1].code == "EXECABORT"
    assert redis.call("GET", "n") == b"1"


def test_a_renewal_with_fewer_groups_masks_a_running_tail(gate, redis, issuer):
    client = open_tail(sign_on(gate(policy(issuer)), issuer, protocol=3), "__tail__:s")
    redis.wait_blocked(1)
    assert client.call("AUTH", issuer.token(groups=["support"])) == "OK"
    redis.call("XADD", "s", "1-1", "card", "4242")
    assert next_message(client)["fields"] == {"card": "••••"}


def test_a_reload_maps_groups_anew(gate, redis, issuer):
    redis.call("SET", "s", "4242")
    proxy = gate(policy(issuer))
    oncall, support = sign_on(proxy, issuer), sign_on(proxy, issuer, "support", sub="bob")
    assert oncall.call("GET", "s") == b"4242"
    reload(proxy, policy(issuer, groups={"oncall": ["reader"]}))
    assert oncall.call("GET", "s") == "••••".encode()
    whoami = dict(pairs(oncall.call("GATE", "WHOAMI")))
    assert (whoami[b"user"], whoami[b"roles"]) == (b"corp/ann", [b"reader"])
    with pytest.raises(Closed):
        support.read()


@pytest.mark.parametrize("change", [{"audience": "other"}, {"require": {"hd": "example"}}, None])
def test_a_reload_closes_a_client_whose_token_it_might_not_believe(gate, issuer, change):
    proxy = gate(policy(issuer))
    client = sign_on(proxy, issuer)
    reload(proxy, policy(issuer, **change) if change else {})
    with pytest.raises(Closed):
        client.read()


ASKING = {"roles": {"reader": {"grants": [{"allow": READ}],
                               "may_request": [{"role": "operator", "max": "1h"}]},
                    "operator": {"grants": [{"allow": UNRESTRICTED}]},
                    "lead": {"grants": [{"allow": "approve"}]}},
          "users": {"support1": None, "oncall": None}}
OFFLINE = {"issuer": "https://login.example.com", "audience": "respgate",
           "groups": {"support": ["reader"]}, "subjects": {"lee": ["lead"]}}


@pytest.mark.parametrize("options, status, text", [
    ("--user corp/ann --group support", 1, "role 'operator' would allow more"),
    ("--user corp/ann --group support --requested operator", 0, "in role 'operator'"),
    ("--user corp/ann --group support --requested lead", 1, "may not ask for the role 'lead'"),
    ("--user corp/ann --group other", 1, "gives no role"),
    ("--user corp/lee", 1, "user 'corp/lee' does not hold"),
])
def test_explain_knows_sign_on_users_and_requested_roles(gate, options, status, text):
    proxy = gate({**ASKING, "sso": {"corp": OFFLINE}}, start=False)
    result = respgate("explain", "-c", proxy.path, *options.split(), "--", "INCR", "n")
    assert result.returncode == status and text in result.stdout + result.stderr


def test_the_policys_tests_and_warnings_know_them_too(gate):
    ann = {"user": "corp/ann", "groups": ["support"], "command": "INCR n"}
    tests = [{**ann, "expect": "refused"}, {**ann, "requested": "operator", "expect": "allowed"}]
    proxy = gate({**ASKING, "sso": {"corp": OFFLINE}, "tests": tests}, start=False)
    result = respgate("check", "-c", proxy.path)
    assert (result.returncode, result.stderr) == (0, "") and "2 tests passed" in result.stdout


@pytest.mark.parametrize("changes, text", [
    ({"sso": {"corp": {**OFFLINE, "issuer": "http://login.example.com"}}}, "only for loopback"),
    ({"sso": {"corp": {**OFFLINE, "issuer": "http://127.0.0.1:1@example.com"}}}, "with no login"),
    ({"sso": {"corp": {**OFFLINE, "issuer": "http://127.0.0.1.example.com"}}}, "only for loopback"),
    ({"sso": {"corp": {**OFFLINE, "groups": {"a": ["nobody"]}}}}, "nobody"),
    ({"sso": {"a/b": OFFLINE}}, "slash"),
    ({"sso": {"corp": OFFLINE}, "users": {"corp/ann": {}}}, "belong to that provider"),
    ({"roles": {"lead": {"grants": [], "may_request": [{"role": "reader"}]}}}, "max"),
    ({"tests": [{"user": "corp/ann", "command": "PING", "expect": "allowed"}],
      "sso": {"corp": OFFLINE}}, "would have no role"),
])
def test_mistakes_in_the_file_are_named(gate, changes, text):
    result = respgate("check", "-c", gate({**ASKING, **changes}, start=False).path)
    assert result.returncode == 1 and text in result.stderr
