"""`workers: 2`: what one worker learns holds on the other, and TLS sessions resume on either.

Clients are dealt to the workers in turn, so two that connect one after the other are apart.
"""

import re
import ssl
import time

import pytest

from harness import READ, UNRESTRICTED, Client, Closed, Error, encode, pairs, password_of
from harness.large import BLOCK
from harness.pki import Pki
from harness.preload import skip_time
from harness.process import run
from harness.trail import reload, verify

TWO = {"workers": 2}
BOSS = {"boss": {"grants": [{"allow": [*UNRESTRICTED, "approve", "freeze"]}]}}


def race(clients, *command):
    """Have all the clients send the command before any reads, and return the replies."""
    for client in clients:
        client.send(*command)
    return [client.read() for client in clients]


def codes(replies):
    return sorted(reply.code if isinstance(reply, Error) else "ran" for reply in replies)


def test_clients_that_connect_in_turn_are_on_different_workers(gate, redis):
    proxy = gate({**TWO, "connections": {
        "main": {"upstream": {"url": redis.url, "share_links": True}}}})
    ids = [dict(pairs(proxy.connect("oncall").call("HELLO")))[b"id"] for _ in range(4)]
    assert ids[0] == ids[2] != ids[1] == ids[3]  # each worker has its own shared link


def test_a_token_is_spent_as_often_as_it_says(gate, redis):
    proxy = gate({**TWO, "environments": {"test": {"mode": "guarded"}}})
    clients = [proxy.connect("oncall") for _ in range(8)]
    for turn in range(20):
        clients[turn % 2].call("GATE", "TOKEN", "why", "USES", 5, "INCR", "count")
        assert codes(race(clients, "INCR", "count")) == ["NEEDREASON"] * 3 + ["ran"] * 5
    assert redis.call("GET", "count") == b"100"
    proxy.stop()
    assert len(proxy.records(event="intent", reason_source="token")) == 100
    verify(proxy)


def test_an_approval_is_opened_settled_and_spent_once(gate, redis):
    proxy = gate({**TWO, "users": BOSS, "environments": {"test": {"approvals": 1}}})
    askers = [proxy.connect("oncall") for _ in range(4)]
    bosses = [proxy.connect("boss") for _ in range(2)]
    for turn in range(20):
        trim = "REASON", "why", "XTRIM", "jobs", "MAXLEN", turn + 1
        [ticket] = {re.search(r"ap_\w+", reply.text)[0] for reply in race(askers, *trim)}
        assert codes(race(bosses, "GATE", "APPROVE", ticket)) == ["ERR", "ran"]
        assert codes(race(askers, *trim)) == ["NEEDAPPROVAL"] * 3 + ["ran"]
    assert redis.calls("XTRIM") == 20


def test_a_freeze_holds_on_every_worker_once_it_is_answered(gate, redis):
    proxy = gate({**TWO, "users": BOSS})
    writers = [proxy.connect("oncall") for _ in range(2)]
    blocked = [proxy.connect("oncall") for _ in range(2)]
    boss = proxy.connect("boss")
    for client in blocked:
        client.send("BLPOP", "jobs", 0)
    redis.wait_blocked(2)
    for _ in range(10):
        assert boss.call("GATE", "FREEZE", "why") == "OK"
        assert codes(race(writers, "INCR", "count")) == ["NOPERM"] * 2
        assert all(client.is_closed() for client in blocked)
        assert boss.call("GATE", "THAW", "why") == "OK"
        assert codes(race(writers, "INCR", "count")) == ["ran"] * 2
    assert redis.call("GET", "count") == b"20"


def test_a_reload_holds_on_every_worker_once_it_is_logged(gate, redis):
    proxy = gate(TWO)
    clients = [proxy.connect("oncall") for _ in range(4)]
    for _ in range(10):
        for allowed, outcome in (READ, "NOPERM"), (UNRESTRICTED, "ran"):
            for client in clients:  # so that the workers are busy
                client.send_bytes(encode("PING") * 200)
            reload(proxy, {**TWO, "roles": {"operator": {"grants": [{"allow": allowed}]}}})
            for client in clients:
                client.send("INCR", "count")
            for client in clients:
                assert [client.read() for _ in range(200)] == ["PONG"] * 200
                assert codes([client.read()]) == [outcome]
    assert redis.call("GET", "count") == b"40"
    reload(proxy, {**TWO, "users": {"oncall": None}})
    assert all(client.is_closed() for client in clients)


def test_max_clients_counts_the_clients_of_all_workers(gate):
    proxy = gate({**TWO, "limits": {"max_clients": 5},
                  "connections": {"main": {"plaintext": True}}})
    clients = [proxy.connect() for _ in range(20)]
    replies = race(clients, "AUTH", "oncall", password_of("oncall"))
    assert replies.count("OK") == 5
    assert all(reply == "OK" or "limits.max_clients" in reply for reply in replies)


def test_max_memory_closes_the_largest_client_of_any_worker(gate, redis):
    proxy = gate({**TWO, "limits": {"max_memory": "32MiB"}})
    large, small = proxy.connect("oncall"), proxy.connect("oncall")
    for client, blocks in (large, 22), (small, 14):  # either would fit alone
        assert client.call("MULTI") == "OK"
        for _ in range(blocks * 10):
            assert client.call("APPEND", "key", BLOCK[:100_000]) == "QUEUED"
    assert "limits.max_memory" in large.read() and large.is_closed()
    assert small.call("EXEC")[-1] == 14_000_000


class Visitor:
    """Connects again and again with one certificate, offering the session that it last had."""

    def __init__(self, proxy, version, files):
        self.proxy = proxy
        self.context = proxy.pki.context()
        self.context.maximum_version = version
        self.context.load_cert_chain(*files)
        self.session = None

    def wrap_socket(self, plain, **options):
        return self.context.wrap_socket(plain, session=self.session, **options)

    def visit(self):
        """Return whether the session was resumed, and who it is logged in as."""
        with Client(self.proxy.port(), self) as client:
            user = client.call("ACL", "WHOAMI")
            self.session = client.socket.session
            return client.socket.session_reused, getattr(user, "code", user)

    def assert_refused(self):
        with pytest.raises((OSError, Closed)):
            self.visit()


def naming(user, **policy):
    return {**TWO, "users": {user: {"certificate": "visitor", "roles": ["reader"]}}, **policy}


each_version = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3],
                                       ids=["1.2", "1.3"])


@each_version
def test_a_session_resumes_on_any_worker_until_the_policy_changes(gate, pki, version):
    proxy = gate(naming("ada"))
    visitor = Visitor(proxy, version, pki.issue("visitor"))
    assert [visitor.visit() for _ in range(4)] == [(False, b"ada")] + [(True, b"ada")] * 3
    assert len(proxy.wait_records(4, event="login", user="ada")) == 4

    reload(proxy, naming("bob"))
    assert [visitor.visit() for _ in range(2)] == [(False, b"bob"), (True, b"bob")]
    reload(proxy, TWO)
    assert [visitor.visit() for _ in range(2)] == [(False, "NOAUTH"), (True, "NOAUTH")]


@each_version
def test_a_session_does_not_outlive_its_client_ca(gate, pki, version, tmp_path):
    proxy = gate(naming("ada"))
    visitor = Visitor(proxy, version, pki.issue("visitor"))
    assert [visitor.visit(), visitor.visit()] == [(False, b"ada"), (True, b"ada")]
    reload(proxy, naming("ada", tls={"client_ca": Pki(tmp_path).ca}))
    for _ in range(2):  # on each worker
        visitor.assert_refused()
    proxy.wait_log("certificate was refused")
    reload(proxy, {**TWO, "tls": {"client_ca": None}})
    assert visitor.visit() == (False, "NOAUTH")


def issue_until(pki, folder, end):
    """Return the files of a certificate for `visitor` that expires at that second."""
    (folder / "index").touch()
    (folder / "ca.conf").write_text(
        "[ca]\ndefault_ca = own\n[own]\ndatabase = index\nnew_certs_dir = .\nrand_serial = yes\n"
        "default_md = sha256\npolicy = names\n[names]\ncommonName = supplied\n")
    key = pki.issue("visitor")[1]
    for words in (["req", "-new", "-key", key, "-subj", "/CN=visitor", "-out", "request"],
                  ["ca", "-batch", "-config", "ca.conf", "-in", "request", "-out", "brief.crt",
                   "-cert", pki.ca, "-keyfile", pki.ca.with_suffix(".key"),
                   "-enddate", time.strftime("%y%m%d%H%M%SZ", time.gmtime(end))]):
        result = run("openssl", *words, cwd=folder)
        assert result.returncode == 0, result.stderr
    return folder / "brief.crt", key


@each_version
def test_a_session_does_not_outlive_its_certificate(gate, pki, version, clock_skip, tmp_path):
    proxy = gate(naming("ada"), env=clock_skip)
    visitor = Visitor(proxy, version, issue_until(pki, tmp_path, time.time() + 600))
    assert [visitor.visit() for _ in range(3)] == [(False, b"ada")] + [(True, b"ada")] * 2
    skip_time(clock_skip, 600)
    visitor.assert_refused()
    proxy.wait_log("certificate has expired")
