"""serve --watch: reloads with no signal, of which none widens access from a file cut short."""

import hashlib
import os
import signal

import pytest
import yaml

from harness import READ, UNRESTRICTED, password_of, wait_for
from harness.metrics import monitored, scrape
from harness.pki import Issuer
from harness.rotation import let_pass, publish

HELD = "was written in place, so it may be cut short"


@pytest.fixture
def watch(clock):
    """Start a proxy. Returns a function that lets time pass, and returns what it logged then."""
    def start(proxy):
        proxy.start("--watch", env=clock.environment)

        def logged_within(seconds):
            before = proxy.log
            let_pass(proxy, clock, seconds)
            return proxy.log[len(before):]

        return logged_within

    return start


def text_of(proxy, policy):
    """The whole file for this policy, without touching the proxy's own."""
    path, proxy.path = proxy.path, proxy.folder / "draft.yaml"
    proxy.rewrite(policy)
    draft, proxy.path = proxy.path, path
    return draft.read_text()


def rename_over(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def can_log_in(proxy, user):
    with proxy.connect() as client:
        return client.call("AUTH", user, password_of(user)) == "OK"


def test_a_mounted_policy_is_followed_if_it_passes_check(gate, pki, watch, tmp_path):
    volume, base = tmp_path / "volume", monitored()
    proxy = gate(start=False)
    proxy.path = volume / "respgate.yaml"

    def mount(policy, **others):
        paths = {"audit": {"path": proxy.folder / "audit"}, "tls": {"cert": "cert", "key": "key"}}
        publish(volume, {"respgate.yaml": text_of(proxy, {**base, **paths, **policy}),
                         "cert": pki.cert.read_text(), "key": pki.key.read_text(), **others})

    mount({})
    logged_within = watch(proxy)
    leaver = proxy.connect("support1")
    policy = {"users": {"support1": None, "joiner": {"roles": ["operator"]}}}
    mount(policy)
    assert "reloaded" in logged_within(1.5)
    assert leaver.is_closed() and not can_log_in(proxy, "support1") and can_log_in(proxy, "joiner")
    mount(policy, other="a neighbour in the volume")
    assert logged_within(3) == ""

    mount({"tests": [{"user": "support1", "command": "DEL k", "expect": "allowed"}]})
    assert logged_within(5).count("this test expects 'allowed'") == 1
    assert can_log_in(proxy, "joiner") and scrape(proxy)["last_reload_successful"] == 0
    mount(policy)
    assert "reloaded" in logged_within(1.5) and scrape(proxy)["last_reload_successful"] == 1

    mount({"masking": {"hash_key": tmp_path / "late.key"}})
    assert logged_within(3).count("No such file") == 1
    (tmp_path / "late.key").write_bytes(os.urandom(32))
    assert "reloaded" in logged_within(2.5) and can_log_in(proxy, "support1")
    proxy.stop()
    records = proxy.records(event="policy")[1:]
    assert [record.get("outcome") == "error" for record in records] == [0, 1, 0, 1, 0]
    assert all(record["note"].endswith("noticed by --watch") for record in records)


def test_a_policy_that_is_cut_short_never_widens_access(gate, redis, watch):
    redis.call("MSET", "cards:1", "4242", "team:secret", "x", "ledger:1", "kept")
    proxy = gate({**monitored(), "users": {
        "support1": {"grants": [{"allow": READ, "keys": ["cards:*", "team:*:open"]},
                                {"deny": READ, "keys": "cards:vip"}]}}}, start=False)
    policy = yaml.safe_load(proxy.path.read_text())
    policy["masks"] = [{"name": "cards", "keys": "cards:*"}]
    policy["connections"]["main"]["protected"] = ["ledger:*"]
    policy["environments"]["test"] = {"mode": "guarded", "approvals": 1}
    policy["roles"]["operator"] = {"grants": [{"allow": UNRESTRICTED}],
                                   "budgets": [{"of": "unmasked", "max": 5, "per": "1h"}]}

    def ending_with(section):
        return yaml.safe_dump({**{name: value for name, value in policy.items() if name != section},
                               section: policy[section]}, sort_keys=False)

    proxy.path.write_text(ending_with("masks"))
    logged_within = watch(proxy)
    reader = proxy.connect("support1")
    for section, lost, entry in [("masks", "masks:", "masks.cards"),
                                 ("roles", "    - deny:", "roles.support1"),
                                 ("roles", ":open", "roles.support1"),
                                 ("connections", "    protected:", "connections.main"),
                                 ("environments", "    approvals:", "environments.test"),
                                 ("budgets", "    budgets:", "roles.operator")]:
        if section == "budgets":
            section = "roles"
            policy["roles"]["operator"] = policy["roles"].pop("operator")
        if section == "connections":
            main = policy["connections"]["main"]
            main["protected"] = main.pop("protected")
        text = ending_with(section)
        if lost == ":open":
            proxy.path.unlink()  # as many editors save: in place, but under a new inode
        proxy.path.write_text(text[:text.rindex(lost)])
        log = logged_within(4)
        assert log.count(HELD) == 1 and f"({entry})" in log, log
        assert reader.call("GET", "cards:1") == "••••".encode()
        assert reader.call("GET", "cards:vip").code == reader.call("GET", "team:secret").code
    assert "reloaded" not in proxy.log

    # What only takes access away needs two quiet seconds, and no signal.
    del policy["users"]["oncall"]
    proxy.path.write_text(ending_with("masks"))
    assert logged_within(2) == "" and "reloaded" in logged_within(1)
    assert not can_log_in(proxy, "oncall")

    digest = hashlib.sha256(b"another").hexdigest()
    policy["users"]["support1"]["password"] = f"sha256:{digest}"
    proxy.path.write_text(ending_with("masks"))
    assert "(users.support1)" in logged_within(3) and can_log_in(proxy, "support1")
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: proxy.log.count("reloaded") == 2)
    assert logged_within(3).count("reload") == 0

    # A rename shows that a file is whole, but not once it has been written to again.
    whole = ending_with("masks")
    unmasked = whole[:whole.rindex("masks:")]
    rename_over(proxy.path, whole)
    proxy.path.write_text(unmasked)
    assert HELD in logged_within(3)
    rename_over(proxy.path, unmasked)
    assert "reloaded" in logged_within(1.5)


def test_named_files_are_followed_by_the_same_rule(gate, pki, watch, tmp_path):
    issuer = Issuer(tmp_path / "issuer", pki.ca)
    first, second = (issuer.issue(name)[0] for name in ("first", "second"))
    lists = [issuer.revoke(cert).read_text() for cert in (first, second)]  # each adds to the last
    crl, cas, key = tmp_path / "crl", tmp_path / "cas", tmp_path / "mask.key"
    crl.write_text(lists[0]), cas.write_text(pki.ca.read_text()), key.write_text("k" * 32)
    proxy = gate({**monitored(), "tls": {"crl": crl, "client_ca": cas},
                  "masking": {"hash_key": key}}, start=False)
    logged_within = watch(proxy)
    crl.write_text(lists[1])
    assert "reloaded" in logged_within(3)

    more = pki.ca.read_text() + Issuer.root(tmp_path / "root").cert.read_text()
    for path, text in (crl, lists[0]), (cas, more), (key, "k" * 16):
        path.write_text(text)
        assert f"{path} {HELD}" in logged_within(3)
        rename_over(path, text)
        assert "reloaded" in logged_within(1.5)
