"""Tokens as particular providers write them. A scripted provider stands in for each."""

import itertools
import json

import pytest

from harness import respgate
from harness.issuer import AUDIENCE, Key

NAMES = (f"name{number}" for number in itertools.count())
SUPPORT = {"support": ["reader"]}
OTHER_CLIENT = "ID token of another client"
WRONG_KIND = "token type not allowed"


def expect(gate, redis, sso, accepted, refused=None):
    """`accepted` pairs tokens with their users. `refused` has the tokens of each cause."""
    before = redis.snapshot()
    proxy = gate({"sso": sso})
    for number, (token, user) in enumerate(accepted):
        client = proxy.connect()
        assert client.call("AUTH", token) == "OK", number
        assert client.call("ACL", "WHOAMI") == user.encode()
    for cause, tokens in (refused or {}).items():
        for number, token in enumerate(tokens):
            client = proxy.connect()
            assert client.call("AUTH", next(NAMES), token) != "OK", (cause, number)
            assert client.call("SET", "key", 1).code == "NOAUTH"
    proxy.stop()
    causes = {record["note"] for record in proxy.records(event="login", outcome="refused")}
    assert causes == set(refused or {})
    assert redis.snapshot() == before


def key_file(path, *keys):
    path.write_text(json.dumps({"keys": [key.jwk() for key in keys]}))
    return path


def test_zitadel_gives_roles_as_the_names_of_an_object(gate, redis, issuer):
    claim = "urn:zitadel:iam:org:project:roles"
    granted = {"2019": "example.zitadel.cloud"}

    def token(roles):
        return issuer.token(**{claim: roles})

    expect(gate, redis, {"corp": issuer.settings(groups_claim=claim, groups=SUPPORT)},
           [(token({"other": granted, "support": granted}), "corp/ann"),
            (token([{"other": granted}, {"support": granted}]), "corp/ann")],
           {"token gives no role": [token({"other": {"support": "example.com"}}), token({})],
            "bad groups claim": [token({"support": False}), token({"support": None})]})


def test_uaa_names_its_key_address_and_signs_refresh_tokens_too(gate, redis, issuer):
    def token(jti, address=f"{issuer.url}/keys"):
        claims = issuer.claims(jti=jti, zid="uaa", azp="cf", aud=["cf", AUDIENCE], scope=["openid"])
        return issuer.keys[0].sign(claims, jku=address)

    expect(gate, redis, {"corp": issuer.settings()},
           [(token("5e1f"), "corp/ann"), (token("5e1f", f"{issuer.url}/token_keys"), "corp/ann"),
            (issuer.token(jti="not-UAA-r"), "corp/ann")],
           {WRONG_KIND: [token("5e1f-r")]})
    assert "/token_keys" not in issuer.requests


def test_a_refresh_token_is_no_login(gate, redis, issuer):
    expect(gate, redis, {"corp": issuer.settings()},
           [(issuer.token(typ="Bearer"), "corp/ann"),
            (issuer.token(tokenType="access-token"), "corp/ann")],
           {WRONG_KIND: [issuer.token(typ="Refresh", scope="openid"),  # Keycloak
                         issuer.token(typ="Offline"),
                         issuer.token(tokenType="refresh-token"),  # Casdoor
                         issuer.token(token_type="refresh")]})  # Django's Simple JWT


def test_ad_fs_has_an_http_issuer_and_google_has_two(gate, redis, issuer, tmp_path):
    keys = key_file(tmp_path / "keys.json", *issuer.keys)
    ad_fs = "http://fs.invalid/adfs/services/trust"
    names = {"adfs": ad_fs, "google": "https://accounts.google.com", "corp": "https://corp.invalid"}
    expect(gate, redis,
           {name: issuer.settings(issuer=url, jwks_file=keys) for name, url in names.items()},
           [(issuer.token(iss=ad_fs), "adfs/ann"),
            (issuer.token(iss="accounts.google.com"), "google/ann"),
            (issuer.token(iss="https://accounts.google.com"), "google/ann")],
           {"unknown issuer": [issuer.token(iss="corp.invalid")]})

    for called in {}, {"jwks_file": keys, "client_id": "console"}:
        proxy = gate({"sso": {"adfs": issuer.settings(issuer=ad_fs, **called)}}, start=False)
        assert "only for loopback" in respgate("check", "-c", proxy.path).stderr


def test_cognito_names_a_client_and_no_audience(gate, redis, issuer):
    def token(client, aud=None):
        return issuer.token(aud=aud, client_id=client, token_use="access")

    expect(gate, redis,
           {"people": issuer.settings(audience="web"),
            "jobs": issuer.settings(audience="job", require={"client_id": "job"})},
           [(token("job"), "jobs/ann"), (issuer.token(aud="web", token_use="id"), "people/ann")],
           {"token has no aud": [token("web"), token("stranger")],
            "wrong audience": [token("job", aud="another API")]})


def test_groups_that_are_not_in_the_token_are_named_as_the_cause(gate, redis, issuer):
    expect(gate, redis, {"corp": issuer.settings(groups=SUPPORT, subjects={"bob": ["reader"]})},
           [(issuer.token(sub="bob"), "corp/bob")],
           {"token has no groups claim": [issuer.token()],  # they are at the userinfo endpoint
            "too many groups": [issuer.token(sub="bob", hasgroups=True)]})  # Entra ID


def test_an_address_that_is_not_verified_names_nobody(gate, redis, issuer):
    def token(verified, **changes):
        return issuer.token(email="ann@example.com", email_verified=verified, **changes)

    lax = {"email_verified": [True, False]}
    expect(gate, redis,
           {"corp": issuer.settings(user_claim="email"), "sub": issuer.settings(audience="sub"),
            "lax": issuer.settings(user_claim="email", audience="lax", require=lax)},
           [(token(True), "corp/ann@example.com"), (token(None), "corp/ann@example.com"),
            (token(False, aud="sub"), "sub/ann"), (token(False, aud="lax"), "lax/ann@example.com")],
           {"email not verified": [token(False), token("false")]})


def test_an_id_token_of_another_client_is_refused(gate, redis, issuer):
    both = ["wiki", AUDIENCE]
    expect(gate, redis,
           {"corp": issuer.settings(audience=[AUDIENCE, "console"], client_id="console"),
            "trusted": issuer.settings(require={"azp": "portal"}),
            "jobs": issuer.settings(audience="jobs", service=True)},
           [(issuer.token(aud=both, azp=AUDIENCE, at_hash="x"), "corp/ann"),
            (issuer.token(azp="console", nonce="x"), "corp/ann"),
            (issuer.token(aud=["portal", AUDIENCE], azp="portal", at_hash="x"), "trusted/ann")],
           {OTHER_CLIENT: [issuer.token(aud=both, azp="wiki"),  # Dex's cross-client trust
                           issuer.token(aud="console", azp="android"),  # Google
                           issuer.token(azp="wiki", typ="ID"),  # Keycloak
                           issuer.token(azp="wiki", at_hash="x", scope="openid"),
                           issuer.token(azp="wiki", nonce="x"),
                           issuer.token(aud=["wiki", "jobs"], azp="wiki", at_hash="x")]})


def test_an_access_token_may_come_from_any_client(gate, redis, issuer):
    both = ["billing", AUDIENCE]
    tokens = [issuer.token(azp="billing", aud=both, typ="Bearer", nonce="x"),  # Keycloak
              issuer.token(azp="billing", azpacr="1"),  # Entra ID, for a service
              issuer.token(azp="billing", scp="redis"),  # and for a person
              issuer.token(azp="billing", gty="client-credentials"),  # Auth0
              issuer.token(azp="ann"),  # a service account of Google's, in its two forms
              issuer.token(azp="job@example.com", email="job@example.com"),
              issuer.keys[0].sign(issuer.claims(azp="billing", aud=both), typ="at+jwt")]
    expect(gate, redis,
           {"corp": issuer.settings(client_id=AUDIENCE), "api": issuer.settings(audience="api"),
            "jobs": issuer.settings(audience="jobs", service=True)},
           [*((token, "corp/ann") for token in tokens),
            (issuer.token(azp="billing", aud="api"), "api/ann"),
            (issuer.token(azp="billing", aud=["billing", "jobs"]), "jobs/ann")])  # Zitadel


def test_the_key_decides_between_kubernetes_clusters(gate, redis, issuer, tmp_path):
    keys = {"east": Key("same"), "west": Key("same"), "north": Key("north")}
    issuer.fault = "hang"  # the first cluster's keys never come
    sso = {"down": issuer.settings(service=True)}
    for name, key in keys.items():
        sso[name] = issuer.settings(service=True, jwks_file=key_file(tmp_path / name, key))
    sso["later"] = sso["west"]
    expect(gate, redis, sso,
           [(key.sign(issuer.claims()), f"{name}/ann") for name, key in keys.items()])


def test_a_later_cluster_may_change_its_key_and_takes_no_strangers(gate, issuer, tmp_path):
    proxy = gate({"sso": {name: issuer.settings(jwks_file=key_file(tmp_path / name, Key(name)))
                          for name in ("east", "west")}})
    client, key = proxy.connect(), Key("new")
    assert client.call("AUTH", key.sign(issuer.claims())).code == "WRONGPASS"
    key_file(tmp_path / "west", key)
    assert client.call("AUTH", key.sign(issuer.claims())) == "OK"
    assert client.call("ACL", "WHOAMI") == b"west/ann"


@pytest.mark.parametrize("setting, text, complaint", [
    ("jwks_file", "<html>Sign in</html>", "line 1 is not valid JSON"),
    ("jwks_file", '{"issuer": "https://corp.invalid"}', "not a JWK Set"),
    ("jwks_file", '{"keys": []}', "no usable key"),
    ("jwks_file", '{"keys": [{"kty": "oct", "k": "AQAB"}]}', "no usable key"),
    ("jwks_file", None, "cannot open it"),
    ("ca", "<html>Sign in</html>", "given"),
    ("ca", None, "given"),
])
def test_check_reads_the_files_of_a_provider(gate, tmp_path, setting, text, complaint):
    path = tmp_path / "given"
    if text:
        path.write_text(text)
    entry = {"issuer": "https://corp.invalid", "audience": "a", "groups": SUPPORT, setting: path}
    result = respgate("check", "-c", gate({"sso": {"corp": entry}}, start=False).path)
    assert result.returncode == 1
    assert f"sso.corp.{setting}: " in result.stderr and complaint in result.stderr


def test_check_passes_good_files(gate, pki, tmp_path):
    entry = {"issuer": "https://corp.invalid", "audience": "a", "groups": SUPPORT, "ca": pki.ca,
             "jwks_file": key_file(tmp_path / "keys.json", Key("k"))}
    assert respgate("check", "-c", gate({"sso": {"corp": entry}}, start=False).path).returncode == 0
