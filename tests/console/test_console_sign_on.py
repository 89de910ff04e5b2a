"""Logging in to the console through a provider: the real oidc-provider, and one that fails."""

import concurrent.futures
import json
import time
import urllib.parse

import pytest

from harness import password_of, wait_for
from harness.console import TokenIssuer, Visitor, pass_time, sign_on, where_to, with_console
from harness.issuer import DISCOVERY
from harness.provider import BRIEF
from harness.trail import reload
from harness.rest import wait_for_rest


def policy_for(provider, client="web", **settings):
    return with_console({"sso": {"corp": provider.settings(
        client_id=client, user_claim="email", **{"groups": {"support": ["reader"]}, **settings})}},
        listen=provider.console)


def test_a_person_logs_in_by_the_code_flow(gate, provider):
    proxy = gate(policy_for(provider))
    ann = Visitor(proxy)
    assert ann.profile() == {"providers": ["corp"], "user": None}
    address = where_to(ann, "/sign-on/corp")
    asked = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(address).query))
    (verifier,) = ann.cookies.values()
    assert asked["code_challenge_method"] == "S256" and verifier not in address

    way_back = provider.authorize(address, "ann")
    other = Visitor(proxy)
    assert where_to(other, way_back) == "/?failed=expired"
    where_to(other, "/sign-on/corp")
    assert where_to(other, way_back) == "/?failed=expired"
    assert other.profile()["user"] is None

    assert where_to(ann, way_back) == "/"
    assert ann.profile()["user"] == "corp/ann@example.com"
    assert ann.run(("XLEN", "s"), ("XADD", "s", "*", "a", 1))[1].code == "NOPERM"
    assert where_to(ann, way_back) == "/?failed=expired"
    assert sign_on(other, provider, "bob") == "/?failed=token"  # his group has no role
    proxy.stop()
    assert [(record["user"], record["outcome"]) for record in proxy.records(
        event="login", via="console")] == [("corp/ann@example.com", "ok"),
                                           ("corp/bob@example.com", "refused")]
    assert "eyJ" not in proxy.log + json.dumps(proxy.records())


def test_a_client_with_a_secret_and_opaque_access_tokens(gate, provider, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("wrong\n")
    policy = policy_for(provider, "web-opaque", audience="web-opaque", client_secret_file=secret)
    proxy = gate(policy)
    ann = Visitor(proxy)
    assert sign_on(ann, provider, "ann") == "/?failed=provider"
    assert "invalid_client" in proxy.log

    secret.write_bytes(password_of("web-opaque").encode() + b"\r\n")
    proxy.wait_log("using the new secret")
    assert sign_on(ann, provider, "ann") == "/"
    assert ann.profile()["user"] == "corp/ann@example.com"
    reload(proxy, {**policy, "sso": policy_for(provider, groups={"other": ["reader"]})["sso"]})
    assert ann.post(("PING",)).status == 401
    proxy.stop()
    assert password_of("web-opaque") not in proxy.log + json.dumps(proxy.records())


def test_a_login_is_renewed_while_the_provider_answers(gate, redis, provider):
    proxy = gate(policy_for(provider, "web-brief", scope="openid email profile offline_access"))
    ann = Visitor(proxy)
    assert sign_on(ann, provider, "ann") == "/"
    ann.profile()
    with ann.open(("SUBSCRIBE", "__tail_after__:0-0:s")) as tail:
        time.sleep(BRIEF + 0.5)
        redis.call("XADD", "s", "1-1", "a", 1)
        while b'"id":"1-1"' not in tail.read_raw():
            pass
        with provider.paused():
            tail.rest()
            assert ann.post(("PING",)).status == 401


@pytest.fixture
def scripted(gate, clock_skip):
    with TokenIssuer() as issuer:
        proxy = gate(with_console({"sso": {
            "corp": issuer.settings(client_id="web", scope="openid groups"),
            "other": issuer.settings(client_id="web", audience="other"),
            "robots": issuer.settings(client_id="web", audience="robots", service=True)}}),
            env=clock_skip)
        yield issuer, proxy


def come_back(visitor, answer=None):
    """`answer` is given the attempt's nonce before the browser returns."""
    asked = urllib.parse.parse_qs(where_to(visitor, "/sign-on/corp"))
    if answer:
        answer(asked["nonce"][0])
    return where_to(visitor, f"/sign-on/corp/callback?code=1&state={asked['state'][0]}")


def test_what_comes_back_must_be_of_this_attempt_and_provider(scripted):
    issuer, proxy = scripted
    visitor = Visitor(proxy)
    assert visitor.profile()["providers"] == ["corp", "other"]
    assert visitor.fetch("GET", "/sign-on/robots").status == 404

    def begin():
        address = where_to(visitor, "/sign-on/corp")
        assert address.startswith(f"{issuer.url}/authorize?tenant=1&")
        assert "&scope=openid%20groups&" in address
        return urllib.parse.parse_qs(address)["state"][0]

    state = begin()
    discoveries = issuer.requests.count(DISCOVERY)
    assert where_to(visitor, f"/sign-on/other/callback?code=1&state={state}") == "/?failed=expired"
    assert where_to(visitor, "/sign-on/corp/callback?code=1") == "/?failed=expired"
    assert where_to(visitor, f"/sign-on/corp/callback?error=x&state={state}") == "/?failed=denied"
    issuer.answers = [{"access_token": "opaque"}]
    assert come_back(visitor) == "/?failed=provider"
    assert issuer.requests.count(DISCOVERY) == discoveries


def test_a_provider_in_trouble_holds_up_nobody_else(scripted):
    issuer, proxy = scripted
    for issuer.fault in "down", "garbage", "endless":
        assert where_to(Visitor(proxy), "/sign-on/corp") == "/?failed=provider"
    issuer.fault = "hang"
    asked = len(issuer.requests)
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(where_to, Visitor(proxy), "/sign-on/corp")
        wait_for(lambda: len(issuer.requests) > asked, "the call")
        assert Visitor(proxy, "oncall").call("PING") == "PONG"
        proxy.stop()
        assert waiting.exception()


def test_a_provider_can_log_in_only_its_own_users(gate):
    with TokenIssuer() as issuer, TokenIssuer() as staff:
        proxy = gate(with_console({"sso": {"corp": issuer.settings(client_id="web"),
                                           "staff": staff.settings()}}))
        visitor = Visitor(proxy)
        assert come_back(visitor, lambda nonce: issuer.answers.append(
            {"id_token": staff.token(nonce=nonce)})) == "/?failed=provider"
        assert come_back(visitor, lambda nonce: issuer.answers.append(
            {"access_token": staff.token(), "id_token": issuer.token(nonce=nonce)})) == "/"
        assert visitor.profile()["user"] == "corp/ann"


def test_a_long_lived_token_is_not_renewed_at_once(scripted):
    issuer, proxy = scripted
    issuer.answers = [{"access_token": issuer.token(lifetime=30 * 86400), "refresh_token": "one"}]
    visitor = Visitor(proxy)
    assert come_back(visitor) == "/"
    pass_time(proxy, 600)
    visitor.profile()
    assert visitor.call("PING") == "PONG"
    assert len(issuer.forms) == 1


def test_a_renewal_is_tried_again_after_an_outage(scripted):
    issuer, proxy = scripted
    issuer.answers = [{"access_token": issuer.token(lifetime=100), "refresh_token": "one"},
                      {"error": "temporarily_unavailable"},
                      {"access_token": issuer.token(lifetime=100), "refresh_token": "two"}]
    assert come_back(Visitor(proxy)) == "/"
    pass_time(proxy, 51)
    proxy.wait_log("temporarily_unavailable")
    wait_for(lambda: pass_time(proxy, 5) or len(issuer.forms) == 4, "two more renewals")
    assert [form.get("refresh_token") for form in issuer.forms] == [None, "one", "one", "two"]


def test_strangers_codes_neither_starve_renewals_nor_wait_for_ever(scripted):
    issuer, proxy = scripted
    issuer.answers = [{"access_token": issuer.token(lifetime=4), "refresh_token": "one"}]
    assert come_back(Visitor(proxy)) == "/"
    with concurrent.futures.ThreadPoolExecutor(5) as threads:
        strangers = [threads.submit(come_back, Visitor(proxy)) for _ in range(5)]
        wait_for(lambda: any("refresh_token" in form for form in issuer.forms), "the renewal")
        wait_for_rest()
        assert not any(stranger.done() for stranger in strangers)
        pass_time(proxy, 11)
        assert {stranger.result() for stranger in strangers} == {"/?failed=provider"}
