"""How `respgate login` and the console get and renew tokens, at providers with different habits."""

import time
import urllib.parse

import pytest

from harness import free_port, password_of, wait_for
from harness.console import Visitor, pass_time, sign_on, where_to, with_console
from harness.glewlwyd import Glewlwyd
from harness.login import Terminal, token_from
from harness.stand_ins import Dex, Entra, IdTokenOnce, Keycloak, Refusal, StandIn

ENTRA_SCOPE = "api://web/redis openid profile offline_access"


@pytest.fixture(scope="module")
def glewlwyd(tmp_path_factory):
    server = Glewlwyd(tmp_path_factory.mktemp("glewlwyd"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def console(gate, clock_skip):
    """Start a proxy whose console offers the provider as `corp`, and whose clock can be moved."""
    def start(provider, client="web", **settings):
        listen = {"listen": provider.console} if hasattr(provider, "console") else {}
        sso = {"corp": provider.settings(client_id=client, **settings)}
        return gate(with_console({"sso": sso}, **listen), env=clock_skip)

    return start


def signed_on(proxy, provider):
    visitor = Visitor(proxy)
    assert sign_on(visitor, provider, "ann") == "/", proxy.log
    visitor.profile()
    return visitor


def logins(proxy):
    return proxy.records(event="login", via="console")


# ---- glewlwyd


@pytest.mark.parametrize("client", ["public", "basic", "post"])
def test_the_console_signs_on_and_renews_at_glewlwyd(console, glewlwyd, tmp_path, client):
    (tmp_path / "secret").write_text(password_of(client))
    secret = {} if client == "public" else {"client_secret_file": tmp_path / "secret"}
    proxy = console(glewlwyd, client, **secret)
    ann = signed_on(proxy, glewlwyd)
    for count, seconds in (2, 301), (3, 152):  # each refresh token works once
        pass_time(proxy, seconds)
        wait_for(lambda: len(logins(proxy)) == count, "the renewal")
    assert {(record["user"], record["outcome"]) for record in logins(proxy)} == {
        ("corp/ann@example.com", "ok")}
    assert ann.call("PING") == "PONG" and "failed" not in proxy.log


def test_the_console_logs_why_glewlwyd_refuses(console, glewlwyd):
    proxy = console(glewlwyd, "public")
    ann = Visitor(proxy)
    address = where_to(ann, "/sign-on/corp").replace("&nonce=", "&other=")
    assert where_to(ann, glewlwyd.authorize(address, "ann")) == "/?failed=denied"
    assert "corp failed: the provider answered invalid_request" in proxy.log


@pytest.mark.parametrize("client, by_device", [("public", False), ("basic", False), ("post", False),
                                               ("basic", True)])
def test_login_signs_in_and_renews_at_glewlwyd(gate, glewlwyd, tmp_path, client, by_device):
    ann = Terminal(tmp_path, glewlwyd.issuer, client)
    if client != "public":
        ann.variables["RESPGATE_CLIENT_SECRET"] = password_of(client)
    first = token_from(ann.sign_in(glewlwyd, "ann") if by_device else
                       ann.sign_in_by_browser(glewlwyd, "ann", "--port", glewlwyd.login_port))
    spent = ann.kept()["refresh_token"]
    result = ann.renew()
    second = token_from(result)
    assert first != second, result[2]
    connection = gate({"sso": {"corp": glewlwyd.settings()}}).connect()
    assert connection.call("AUTH", second) == "OK"
    assert connection.call("ACL", "WHOAMI") == b"corp/ann@example.com"

    ann.change_kept(refresh_token=spent, expires_at=0)
    assert token_from(ann.sign_in_by_browser(glewlwyd, "ann", "--port", glewlwyd.login_port))
    if client != "public":
        assert ann.run("--logout") == (0, "", "")


# ---- Stand-ins


def test_entra_signs_in_by_browser_and_renews(console, tmp_path):
    with Entra() as entra:
        ann = Terminal(tmp_path, entra.url, "web", "--scope", ENTRA_SCOPE)
        assert "AADSTS53003" in ann.run("--device")[2]
        first = token_from(ann.sign_in_by_browser(entra, "ann"))
        assert token_from(ann.renew()) != first

        proxy = console(entra, scope=ENTRA_SCOPE)
        visitor = signed_on(proxy, entra)
        pass_time(proxy, 301)
        wait_for(lambda: len(entra.refreshes()) == 2, "the renewal")
        assert entra.refreshes()[1]["scope"] == ENTRA_SCOPE
        assert visitor.call("PING") == "PONG" and "failed" not in proxy.log


@pytest.mark.parametrize("by_device", [True, False])
def test_keycloak_gets_pkce_and_its_logout_ends_the_renewals(tmp_path, by_device):
    with Keycloak() as keycloak:
        ann = Terminal(tmp_path, keycloak.url, "cli")
        first = token_from(ann.run() if by_device else ann.sign_in_by_browser(keycloak, "ann"))
        second = token_from(ann.renew())
        keycloak.logged_out = True
        status, output, errors = ann.renew()
        assert (status, output) == (0, second + "\n") and "Session not active" in errors
        assert first != second and keycloak.asked[-1]["scope"] == "openid email profile"


def test_groups_are_asked_for_where_the_client_may_have_them(console, tmp_path):
    with Dex() as dex:
        proxy = console(dex, groups={"support": ["reader"]})
        assert signed_on(proxy, dex).call("PING") == "PONG"
        token = token_from(Terminal(tmp_path, dex.url, "cli").sign_in_by_browser(dex, "ann"))
        assert proxy.connect().call("AUTH", token) == "OK"
    with Keycloak() as keycloak:
        ann = Visitor(console(keycloak))
        again = sign_on(ann, keycloak, "ann")
        assert where_to(ann, keycloak.authorize(again)) == "/"


def test_a_scope_that_is_always_refused_is_asked_for_only_twice(console, tmp_path):
    class Strict(Dex):
        def check_request(self, asked):
            raise Refusal("invalid_scope", "no\x1b[2J\nway")

    with Strict() as strict:
        proxy = console(strict)
        ann = Visitor(proxy)
        assert where_to(ann, strict.authorize(sign_on(ann, strict, "ann"))) == "/?failed=denied"
        terminal = Terminal(tmp_path, strict.url, "cli")
        for text in proxy.log, terminal.run()[2], terminal.sign_in_by_browser(strict, "ann")[2]:
            assert "invalid_scope: no\\x1b[2J\\x0away" in text
        assert len(strict.asked) == 6


def test_login_tries_a_refused_refresh_again_when_its_token_ends(tmp_path):
    with Keycloak() as keycloak:
        ann = Terminal(tmp_path, keycloak.url, "cli")
        first = token_from(ann.sign_in_by_browser(keycloak, "ann"))
        keycloak.logged_out = True
        assert token_from(ann.renew()) == token_from(ann.run()) == first
        assert len(keycloak.refreshes()) == 1
        keycloak.logged_out = False
        ann.change_kept(expires_at=0)
        assert token_from(ann.run()) != first and keycloak.forms[-1] == keycloak.refreshes()[1]


def test_a_refresh_with_no_id_token_is_tried_once(console, tmp_path):
    with IdTokenOnce() as issuer:
        ann = Terminal(tmp_path, issuer.url, "cli", "--id-token")
        token = token_from(ann.sign_in_by_browser(issuer, "ann"))
        status, output, errors = ann.renew()
        assert (status, output) == (0, token + "\n") and "does not renew ID tokens" in errors
        assert ann.run() == (0, token + "\n", "")
        assert ann.kept()["refresh_token"] != issuer.refreshes()[0]["refresh_token"]
        ann.change_kept(expires_at=0)
        assert token_from(ann.sign_in_by_browser(issuer, "ann")) != token
        assert len(issuer.refreshes()) == 1

        proxy = console(issuer)
        visitor = signed_on(proxy, issuer)
        pass_time(proxy, 301)
        proxy.wait_log("its renewal gave no ID token")
        pass_time(proxy, 60)
        assert visitor.call("PING") == "PONG"
        proxy.stop()
        assert len(issuer.refreshes()) == 2


@pytest.mark.parametrize("fault", ["refused", "bad token", "another user"])
def test_a_failed_renewal_leaves_the_console_its_token(console, fault):
    class Failing(StandIn):
        def tokens(self, asked, form):
            if "code" in form:
                return super().tokens(asked, form)
            if fault == "refused":
                raise Refusal("invalid_grant")
            return {"access_token": self.token(**{"sub": "bob"} if fault == "another user" else
                                               {"nbf": time.time() + 86400})}

    with Failing() as issuer:
        proxy = console(issuer)
        ann = signed_on(proxy, issuer)
        pass_time(proxy, 301)
        if fault == "another user":
            wait_for(lambda: ann.post(("PING",)).status == 401, "the end of the login")
            return
        wait_for(lambda: "invalid_grant" in proxy.log or len(logins(proxy)) == 2, "the failure")
        pass_time(proxy, 60)
        assert (ann.profile()["user"], ann.call("PING")) == ("corp/ann", "PONG")
        proxy.stop()
        assert len(issuer.refreshes()) == 1


@pytest.mark.parametrize("nonce", [None, "n" * 43, 7])
def test_an_id_token_must_have_the_nonce_of_its_attempt(console, tmp_path, nonce):
    class Forgetful(StandIn):
        def tokens(self, asked, form):
            return super().tokens({**asked, "nonce": nonce}, form)

    with Forgetful() as issuer:
        proxy = console(issuer)
        assert sign_on(Visitor(proxy), issuer, "ann") == "/?failed=provider"
        ann = Terminal(tmp_path, issuer.url, "cli")
        status, output, errors = ann.sign_in_by_browser(issuer, "ann")
        assert (status, output) == (1, "")
        assert "lacks the nonce" in errors and "lacks the nonce" in proxy.log


def test_a_code_that_another_issuer_sent_is_not_redeemed(console):
    with StandIn() as issuer:
        proxy = console(issuer)
        ann = Visitor(proxy)
        way_back = issuer.authorize(where_to(ann, "/sign-on/corp"))
        assert where_to(ann, way_back + "&iss=https://other.example.com") == "/?failed=denied"
        assert "another issuer" in proxy.log and issuer.forms == []


def test_each_of_a_browsers_latest_tabs_can_finish_once(console):
    with StandIn() as issuer:
        ann = Visitor(console(issuer))
        oldest, *tabs = [issuer.authorize(where_to(ann, "/sign-on/corp")) for _ in range(9)]
        assert where_to(ann, oldest) == "/?failed=expired"
        for way_back in tabs[::2] + tabs[1::2]:
            assert [where_to(ann, way_back) for _ in range(2)] == ["/", "/?failed=expired"]


def test_a_sign_on_from_another_host_name_moves_to_the_consoles_own(console):
    with StandIn() as issuer:
        ann = Visitor(console(issuer))
        alias = {"Host": "alias.example.com"}
        moved = ann.fetch("GET", "/sign-on/corp", headers=alias).headers["Location"]
        assert moved.startswith(ann.origin + "/sign-on/corp") and not ann.cookies
        # A balancer that rewrites the header must not send the browser round in circles.
        answer = ann.fetch("GET", moved.removeprefix(ann.origin), headers=alias)
        assert where_to(ann, issuer.authorize(answer.headers["Location"])) == "/"


@pytest.mark.parametrize("variables, has_device_flow, by_browser", [
    ({"DISPLAY": ":0"}, True, True), ({"DISPLAY": ":0", "SSH_CONNECTION": "a"}, True, False),
    ({"BROWSER": "missing"}, True, False), ({}, False, True)])
def test_login_chooses_the_flow_that_can_work(tmp_path, variables, has_device_flow, by_browser):
    (tmp_path / "xdg-open").symlink_to("/bin/true")
    with StandIn() as issuer:
        if not has_device_flow:
            del issuer.document["device_authorization_endpoint"]
        terminal = Terminal(tmp_path, issuer.url, "cli")
        terminal.variables.update(variables, PATH=str(tmp_path))
        with terminal.running() as process:
            assert ("/authorize?" in process.stderr.readline()) == by_browser


def test_login_names_a_port_that_is_taken(tmp_path):
    with StandIn() as issuer:
        taken = urllib.parse.urlsplit(issuer.url).port
        terminal = Terminal(tmp_path, issuer.url, "cli")
        status, _, errors = terminal.run("--port", taken)
        assert status == 1 and f"cannot listen on 127.0.0.1:{taken}" in errors
        assert terminal.run("--port", free_port(), "--device")[0] == 2
        assert terminal.run("--port", 65536)[0] == 2
