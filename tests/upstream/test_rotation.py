"""Passwords and certificates for Redis that change while the proxy runs, with no signal."""

import contextlib
import re

from harness import UNRESTRICTED, Push, wait_for
from harness.metrics import fetch, monitored, scrape
from harness.pki import Issuer
from harness.rotation import EVERY, OVERLAP, Rotation, let_pass, publish
from harness.sentinel import Sentinel
from harness.trail import reload

REFUSED = (503, "Redis refuses the proxy's password\n")


def logins(server):
    """How often AUTH has succeeded."""
    stats = dict(pair.split("=") for pair in server.info("commandstats").get(
        "cmdstat_auth", "calls=0,failed_calls=0").split(","))
    return int(stats["calls"]) - int(stats["failed_calls"])


def test_fifty_clients_see_no_error_on_any_upstream(gate, redis, start_cluster, clock, tmp_path):
    cluster = start_cluster(replicas=False)
    with contextlib.closing(Sentinel(tmp_path / "sentinel")) as sentinel:
        sentinel.watch(redis)
        sentinel.start()
        rotation = Rotation(tmp_path / "secret", redis, sentinel, cluster.wait_ready())
        proxy = gate(rotation.policy, env=clock.environment)
        rotation.open(proxy, 50)
        # Clients work while the file is taken up, after that, and after the withdrawal.
        seconds = [turn + step for turn in (0, EVERY) for step in (0, 2, OVERLAP)]
        for second, following in zip(seconds, [*seconds[1:], 2 * EVERY]):
            rotation.take_step(second)
            rotation.work(lambda: let_pass(proxy, clock, following - second))
            assert fetch(proxy, "/readyz")[0] == 200
        # Each round, every client's own link, and the shared links and pollers besides.
        assert logins(redis) > 2 * 2 * 50 and sum(map(logins, cluster.nodes)) > 2 * 50
        assert "cannot learn the master" not in proxy.log

        cluster.nodes[2].call("ACL", "SETUSER", "proxy", "<password2")
        wait_for(lambda: let_pass(proxy, clock, 1) or fetch(proxy, "/readyz") == REFUSED)
        proxy.stop()
    assert "password1" not in proxy.log and len(proxy.records(event="policy")) == 1


def test_links_log_in_again_where_their_state_allows(gate, any_redis, clock, tmp_path):
    server, secret = any_redis, tmp_path / "password"
    server.call("ACL", "SETUSER", "own", "on", ">first", ">second", "~*", "&*", "+@all")
    secret.write_text("first")
    own_links = {"main": {"upstream": {"url": server.url, "share_links": False}}}
    proxy = gate({**monitored(), "connections": own_links, "users": {"oncall": {
        "grants": [{"allow": [*UNRESTRICTED, "admin"]}], "service": True,
        "upstream_login": {"user": "own", "password_file": secret}}}}, env=clock.environment)
    watching, queuing, blocked, old_listener = (proxy.connect("oncall") for _ in range(4))
    listener, caching = proxy.connect("oncall", 3), proxy.connect("oncall", 3)
    assert watching.call("WATCH", "watched") == "OK"
    assert queuing.pipeline(["PING"], ["MULTI"], ["INCR", "n"]) == ["PONG", "OK", "QUEUED"]
    assert caching.pipeline(["CLIENT", "TRACKING", "ON", "OPTIN"],
                            ["CLIENT", "CACHING", "YES"]) == ["OK", "OK"]
    for client in listener, old_listener:
        assert client.call("SUBSCRIBE", "news")[2] == 1
    blocked.send("BLPOP", "jobs", 0)

    secret.write_text("second")
    let_pass(proxy, clock, 1.5)
    assert logins(server) == 3  # the others wait
    server.call("SET", "watched", "changed"), server.call("PUBLISH", "news", "hello")
    assert watching.pipeline(["MULTI"], ["INCR", "n"], ["EXEC"]) == ["OK", "QUEUED", None]
    assert queuing.call("EXEC") == [1]
    assert list(listener.read()) == old_listener.read() == [b"message", b"news", b"hello"]
    server.call("RPUSH", "jobs", "one")
    assert blocked.read() == [b"jobs", b"one"] and blocked.call("PING") == "PONG"
    assert caching.call("GET", "cached") is None
    server.call("SET", "cached", "now")
    assert caching.read() == Push([b"invalidate", [b"cached"]])
    assert old_listener.call("UNSUBSCRIBE")[2] == 0 and old_listener.call("PING") == "PONG"
    let_pass(proxy, clock, 1)
    assert logins(server) == 6 == server.calls("AUTH")


def test_a_bad_secret_changes_nothing_and_is_logged_once(gate, redis, clock, tmp_path):
    secret = tmp_path / "password"
    redis.call("ACL", "SETUSER", "proxy", "on", ">first", "~*", "&*", "+@all")
    secret.write_text("first")
    upstream = {"url": redis.url, "user": "proxy", "password_file": secret}
    policy = {**monitored(), "connections": {
        "main": {"upstream": upstream}, "shared": {"upstream": {**upstream, "share_links": True}}}}
    proxy = gate(policy, env=clock.environment)
    clients = [proxy.connect("oncall", connection=name) for name in policy["connections"]]
    assert clients[0].call("SELECT", 3) == "OK"
    link = clients[0].call("CLIENT", "ID")

    def assert_all_is_well():
        assert [client.call("PING") for client in clients] == ["PONG", "PONG"]
        assert clients[0].call("CLIENT", "ID") == link
        with proxy.connect("oncall") as newcomer:
            assert newcomer.call("PING") == "PONG"
        assert fetch(proxy, "/readyz") == (200, "ok\n")

    for text, complaint in [("", "is empty"), (None, "No such file"), ("a\nb", "not one line"),
                            ("a\0b\0", "save it as UTF-8"),
                            ("wrong", "refuses the new"), ("sec", "refuses the new"),
                            ("seco", "refuses the new"), ("second", "refuses the new")]:
        before = proxy.log
        secret.unlink() if text is None else secret.write_text(text)
        for _ in range(2):
            let_pass(proxy, clock, 1.5)
            assert_all_is_well()
        assert proxy.log[len(before):].count(complaint) == 1, text
    reload(proxy, policy)
    assert_all_is_well()
    with proxy.connect("oncall") as client:  # its next link selects, behind the refused password
        assert client.call("SELECT", 3) == "OK" and client.call("SET", "k", "v") == "OK"
        links = re.findall(rb"(?m)^id=(\d+) .* db=3 ", redis.call("CLIENT", "LIST"))
        redis.call("CLIENT", "KILL", "ID", max(map(int, links)))
        assert client.is_silent(0) and client.call("GET", "k") == b"v"

    redis.call("ACL", "SETUSER", "proxy", "<first")
    let_pass(proxy, clock, 2.5)
    assert fetch(proxy, "/readyz") == REFUSED and clients[0].call("PING") == "PONG"
    reload(proxy, policy)
    assert fetch(proxy, "/readyz") == REFUSED
    assert logins(redis) == 0
    redis.call("ACL", "SETUSER", "proxy", ">second")
    let_pass(proxy, clock, 2.5)
    assert_all_is_well()
    wait_for(lambda: let_pass(proxy, clock, 1) or clients[0].call("PING") and logins(redis) > 0)
    assert "second" not in proxy.log

    proxy.stop()
    secret.write_text("wrong")
    proxy.start(env=None)  # on the true clock
    assert fetch(proxy, "/readyz")[0] == 503


def test_the_store_and_the_upstream_get_new_certificates_and_passwords(gate, start_redis, pki,
                                                                       tmp_path):
    old, new = Issuer.root(tmp_path / "old"), Issuer(tmp_path / "new", pki.ca)
    servers = redis, store = [start_redis("user proxy on >first >second ~* &* +@all", tls=pki)
                              for _ in range(2)]

    def mount(pair, password):
        publish(tmp_path / "secret", {"cert": pair[0].read_text(), "key": pair[1].read_text(),
                                      "password_file": password})

    mount(old.issue("stranger"), "first")
    login = {"ca": pki.ca, "user": "proxy",
             **{name: tmp_path / "secret" / name for name in ("cert", "key", "password_file")}}
    proxy = gate({**monitored(), "fleet": {"name": "one", "store": {"url": store.url, **login}},
                  "connections": {"main": {"upstream": {"url": redis.url, **login}}}}, redis)
    expiry = 'certificate_expiry_timestamp_seconds{connection="main",setting="upstream.cert"}'
    before = scrape(proxy)[expiry]
    mount(new.issue("proxy", end=86400), "second")
    wait_for(lambda: logins(store) == 1, "AUTH on the store's link")
    wait_for(lambda: proxy.log.count("opening links with the new certificate") == 1)
    for server in servers:
        server.call("CONFIG", "SET", "tls-auth-clients", "yes")
        server.call("ACL", "SETUSER", "proxy", "<first")
        server.call("CLIENT", "KILL", "USER", "proxy")
    assert proxy.connect("oncall").call("PING") == "PONG"
    wait_for(lambda: proxy.log.count("has reached the store") == 2)
    assert scrape(proxy)[expiry] < before
