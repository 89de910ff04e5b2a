"""Which tokens log in, and where their keys come from, against a scripted provider."""

import hmac
import itertools
import json
import time

import pytest
from cryptography.hazmat.primitives import serialization

from harness import Error, password_of, wait_for
from harness.issuer import DISCOVERY, Issuer, Key, base64url
from harness.trail import reload

NAMES = (f"name{number}" for number in itertools.count())


def sso(issuer, **changes):
    return {"sso": {"corp": issuer.settings(**changes)}}


def log_in(proxy, token):
    """Under a new name each time, so that the throttle does not slow the test."""
    reply = proxy.connect().call("AUTH", next(NAMES), token)
    return reply.code if isinstance(reply, Error) else reply


def log_in_together(proxy, tokens):
    """Tokens that no known key verifies then wait for the same fetch."""
    clients = [proxy.connect() for _ in tokens]
    for client, token in zip(clients, tokens):
        client.send("AUTH", next(NAMES), token)
    return [getattr(reply, "code", reply) for reply in (client.read() for client in clients)]


def causes(proxy):
    """Stop the proxy, which writes the failures that it has folded, and return their causes."""
    proxy.stop()
    return {record["note"] for record in proxy.records(event="login", outcome="refused")}


def test_every_algorithm_logs_in(gate, issuer):
    issuer.keys = [Key(kind + bits, kind + bits)
                   for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")]
    proxy = gate(sso(issuer))
    for key in issuer.keys:
        assert log_in(proxy, key.sign(issuer.claims(sub=key.alg))) == "OK"
        assert log_in(proxy, key.sign(issuer.claims(), kid=None)) == "OK"
    assert proxy.wait_records(event="login", user="corp/PS384")
    assert issuer.requests == [DISCOVERY, "/keys"]


def test_bad_tokens_are_refused_with_a_cause_and_never_kept(gate, redis, issuer):
    issuer.keys = [Key("rsa", "RS256")]
    key, stranger, claims = issuer.keys[0], Key("stranger"), issuer.claims()
    public = key.private.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    confused = f"{base64url({'alg': 'HS256', 'kid': 'rsa'})}.{base64url(claims)}"
    head, _, signature = issuer.token().split(".")
    cases = [
        (issuer.token(lifetime=0), "token expired"),
        (issuer.token(nbf=int(time.time()) + 300), "token not yet valid"),
        (issuer.token(exp=None), "token has no exp"),
        (issuer.token(iss=issuer.url + "/"), "unknown issuer"),
        (issuer.token(aud="other"), "wrong audience"),
        (f"{base64url({'alg': 'none'})}.{base64url(claims)}.", "algorithm not allowed"),
        (f"{confused}.{base64url(hmac.digest(public, confused.encode(), 'sha256'))}",
         "algorithm not allowed"),
        (stranger.sign(claims, jwk=stranger.jwk()), "token supplies a key"),
        (stranger.sign(claims, jku=f"{issuer.url}/other"), "unknown key"),
        (stranger.sign(claims), "unknown key"),
        (f"{head}.{base64url(issuer.claims(sub='root'))}.{signature}", "bad signature"),
        (issuer.token(events={"http://schemas.openid.net/event/backchannel-logout": {}}),
         "token type not allowed"),
        (issuer.token(cnf={"jkt": "thumbprint"}), "token is bound to a key"),
        (issuer.token(sub=""), "bad user claim"),
        (issuer.token(sub="ann\r\n+OK"), "bad user claim"),
    ]
    before = redis.snapshot()
    proxy = gate(sso(issuer))
    assert log_in_together(proxy, [token for token, _ in cases]) == ["WRONGPASS"] * len(cases)
    client = proxy.connect()
    assert client.call("AUTH", cases[0][0]).code == "WRONGPASS"
    assert client.call("SET", "key", 1).code == "NOAUTH"

    assert proxy.connect().call("AUTH", issuer.token(filler="x" * 13000)).code == "WRONGPASS"
    proxy.wait_records(event="login", note="token too large")
    good = issuer.token()
    assert client.call("AUTH", good) == "OK"
    assert client.call("AUTH", "any", issuer.token(filler="x" * 20000)).code == "WRONGPASS"
    assert causes(proxy) == {cause for _, cause in cases} | {"token too large"}
    kept = json.dumps(proxy.records()) + proxy.log
    assert "corp/root" not in kept
    for token in [good, *(token for token, _ in cases)]:
        assert not any(part in kept for part in token.split(".") if part)
    assert "/other" not in issuer.requests
    assert redis.snapshot() == before


def test_bad_tokens_are_throttled_and_lock_out_no_good_one(gate, issuer):
    proxy = gate(sso(issuer))
    for number in range(4):
        assert proxy.connect().call("AUTH", issuer.token(sub=f"u{number}", aud="x")).code == \
            "WRONGPASS"
    for number, client in enumerate([proxy.connect() for _ in range(8)]):
        client.send("AUTH", issuer.token(sub=f"v{number}", aud="x"))
    assert proxy.connect().call("AUTH", issuer.token()) == "OK"
    assert causes(proxy) == {"wrong audience", "left before the answer"}


def test_a_bad_token_does_not_become_the_default_user(gate, issuer):
    proxy = gate({**sso(issuer), "users": {"default": {"nopass": True, "roles": ["reader"]}}})
    assert proxy.connect().call("AUTH", "default", issuer.token(lifetime=0)).code == "WRONGPASS"
    assert proxy.connect().call("AUTH", issuer.token(lifetime=0)).code == "WRONGPASS"
    assert proxy.connect().call("AUTH", issuer.token()) == "OK"


@pytest.mark.parametrize("algorithm", ["ES256", "ES384"])
def test_a_new_key_may_have_the_id_of_the_old_one(gate, issuer, algorithm):
    proxy = gate(sso(issuer))
    old = issuer.token()
    assert log_in(proxy, old) == "OK"
    issuer.keys = [Key(issuer.keys[0].kid, algorithm)]
    assert [log_in(proxy, token) for token in (issuer.token(), old)] == ["OK", "WRONGPASS"]
    assert issuer.requests == [DISCOVERY, "/keys"] * 3


def test_a_bad_token_does_not_use_up_the_fetch_that_a_new_key_needs(gate, issuer):
    proxy = gate(sso(issuer))
    assert log_in(proxy, issuer.token()) == "OK"
    assert log_in(proxy, Key("made-up").sign(issuer.claims())) == "WRONGPASS"
    issuer.keys = [Key("second")]
    assert log_in(proxy, issuer.token()) == "OK"


def test_a_new_key_is_fetched_and_unknown_ones_cause_no_flood(gate, issuer):
    proxy = gate(sso(issuer))
    old = issuer.token()
    assert log_in(proxy, old) == "OK"
    issuer.keys = [Key("second")]
    assert log_in(proxy, issuer.token()) == "OK"
    start = time.monotonic()
    made_up = [Key(f"made-up{number}").sign(issuer.claims()) for number in range(30)]
    assert log_in_together(proxy, [old, *made_up]) == ["WRONGPASS"] * 31
    assert issuer.requests.count("/keys") <= 3 + (time.monotonic() - start) / 2
    assert causes(proxy) == {"unknown key"}


@pytest.mark.parametrize("fault", ["down", "garbage", "endless", "hang", "empty"])
def test_known_keys_outlast_an_outage_and_a_reload(gate, issuer, fault):
    proxy = gate(sso(issuer))
    token = issuer.token()
    assert log_in(proxy, token) == "OK"
    if fault == "empty":
        issuer.keys = []
    else:
        issuer.fault = fault
    reload(proxy, sso(issuer, audience=["respgate", "more"]))
    unknown = Key("unknown").sign(issuer.claims())
    if fault == "hang":
        proxy.connect().send("AUTH", unknown)
        wait_for(lambda: issuer.requests.count(DISCOVERY) > 1)
    else:
        assert log_in_together(proxy, [unknown] * 2) == ["WRONGPASS"] * 2
    assert log_in(proxy, token) == "OK"
    assert proxy.connect().call("AUTH", "oncall", password_of("oncall")) == "OK"
    if fault != "hang":
        assert causes(proxy) == {"provider unreachable"}
        assert proxy.log.count("cannot get the keys") == 1


def test_it_starts_and_stops_while_the_provider_hangs(gate, issuer):
    issuer.fault = "hang"
    proxy = gate(sso(issuer))
    assert log_in(proxy, issuer.token()) == "WRONGPASS"
    assert proxy.connect("oncall").call("PING") == "PONG"
    assert causes(proxy) == {"provider unreachable"}
    assert "cannot get the keys" not in proxy.log  # the fetch was cancelled, and did not time out


def test_logins_begin_once_the_provider_is_up(gate, issuer):
    issuer.fault = "down"
    proxy = gate(sso(issuer))
    assert log_in(proxy, issuer.token()) == "WRONGPASS"
    issuer.fault = None
    wait_for(lambda: log_in(proxy, issuer.token()) == "OK")


@pytest.mark.parametrize("member, value, complaint", [
    ("issuer", "https://other.invalid", "the two must match"),
    ("jwks_uri", "http://keys.invalid/", "is not an https address"),
    ("jwks_uri", None, "has no jwks_uri"),
])
def test_a_bad_discovery_document_gives_no_keys(gate, issuer, member, value, complaint):
    issuer.document[member] = value
    proxy = gate(sso(issuer))
    assert log_in(proxy, issuer.token()) == "WRONGPASS"
    assert complaint in proxy.log and "/keys" not in issuer.requests


def test_https_needs_its_ca_and_never_leads_to_http(gate, pki, issuer):
    with Issuer(pki) as secure:
        issuer.keys = secure.keys
        secure.document["jwks_uri"] = f"{secure.url}/moved"
        secure.redirects["/moved"] = f"{issuer.url}/keys"
        proxy = gate(sso(secure, ca=pki.ca))
        assert log_in(proxy, secure.token()) == "WRONGPASS"
        assert "must not lead to http" in proxy.log and not issuer.requests

        secure.redirects["/moved"] = "/keys"
        wait_for(lambda: log_in(proxy, secure.token()) == "OK")
        reload(proxy, sso(secure))
        wait_for(lambda: log_in(proxy, secure.token()) == "WRONGPASS")
        proxy.wait_log("cannot get the keys.*certificate")


def test_a_key_file_is_read_again_when_it_changes(gate, issuer, tmp_path):
    path = tmp_path / "keys.json"
    path.write_text(json.dumps(issuer.jwks(), indent=1), encoding="utf-8-sig", newline="\r\n")
    proxy = gate(sso(issuer, jwks_file=path))
    old = issuer.token()
    assert log_in(proxy, old) == "OK"

    issuer.keys = [Key("second")]
    path.write_text('{"keys": [')
    assert log_in(proxy, issuer.token()) == "WRONGPASS"
    assert log_in(proxy, old) == "OK"
    path.write_text(json.dumps(issuer.jwks()))
    assert log_in(proxy, issuer.token()) == "OK"
    assert log_in(proxy, old) == "WRONGPASS"
    assert not issuer.requests


def test_providers_may_share_an_issuer_but_no_keys_with_others(gate, issuer):
    with Issuer() as other:
        proxy = gate({"sso": {"corp": issuer.settings(), "jobs": issuer.settings(audience="jobs"),
                              "other": other.settings()}})
        assert log_in(proxy, issuer.token(aud=["x", "jobs"])) == "OK"
        assert proxy.wait_records(event="login", user="jobs/ann")
        assert log_in(proxy, other.keys[0].sign(issuer.claims())) == "WRONGPASS"
        assert causes(proxy) == {"bad signature"}
