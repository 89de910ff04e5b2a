"""The console's HTTP server: its settings, its addresses and its ceilings."""

import contextlib
import re
import secrets
import socket
import ssl

import pytest

from harness import Client, StartFailed, encode, password_of
from harness.calls import WRITES, following, next_message, port_of
from harness.console import Visitor, pass_time, with_console
from harness.metrics import fetch, monitored
from harness.trail import reload


def test_a_reload_adds_moves_and_removes_the_console(gate):
    proxy = gate()
    reload(proxy, with_console())
    visitor, first_port = Visitor(proxy, "oncall"), port_of(proxy)
    moved = with_console()
    reload(proxy, moved)
    visitor = Visitor(proxy, "oncall")
    with pytest.raises(ConnectionRefusedError):
        Client(first_port)
    with following(visitor) as tail:
        reload(proxy, {"tls": None, "connections": {"main": {"plaintext": True}}})
        assert tail.is_closed()
    reload(proxy, moved)
    assert visitor.post(("PING",)).status == 401


def test_ceilings(gate, orders, clock_skip):
    proxy = gate(with_console({"limits": {"handshake_timeout": "5m"}}), env=clock_skip)
    visitor, tls = Visitor(proxy, "oncall"), proxy.pki.context()
    start = b"POST /api/login HTTP/1.1\r\nHost: x\r\n"
    for request, status in [(start + b"Content-Length: 1114113\r\n\r\n", b"413"),
                            (start + b"Big: " + b"x" * 33000 + b"\r\n\r\n", b"400"),
                            (b"PUT / HTTP/1.1\r\nHost: x\r\n\r\n", b"501")]:
        with Client(port_of(proxy), tls) as client:
            client.send_bytes(request)
            assert client.socket.recv(100).split()[1] == status
    with Client(port_of(proxy)) as plain, Client(port_of(proxy), tls) as trickler:
        plain.send_bytes(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        trickler.send_bytes(start)
        assert plain.is_closed() and trickler.is_silent(0)
        pass_time(proxy, 300)
        assert trickler.is_closed()

    with following(visitor) as tail, contextlib.ExitStack() as idlers:
        for _ in range(600):
            idlers.enter_context(socket.create_connection(("127.0.0.1", port_of(proxy))))
        assert visitor.call(*WRITES[0])
        assert next_message(tail)["fields"] == {"a": "1"}

    others = [Visitor(proxy, "oncall") for _ in range(32)]
    assert (visitor.post(("PING",)).status, others[0].post(("PING",)).status) == (401, 200)
    with contextlib.ExitStack() as tails:
        for _ in range(128):
            tails.enter_context(others[0].open(("SUBSCRIBE", "__tail__:s")))
        assert others[1].post(("PING",)).status == 503
        assert Visitor(proxy, "support1").call("PING") == "PONG"


def answer_to(port, tls, *pieces):
    """All that comes back before the socket is closed."""
    answer = b""
    with Client(port, tls) as client, contextlib.suppress(ConnectionError, ssl.SSLError):
        for piece in pieces:
            client.send_bytes(piece)
        while data := client.socket.recv(1 << 16):
            answer += data
    return answer


def test_a_request_that_libevent_would_spin_on_or_hoard_is_cut_off(gate):
    proxy = gate(with_console(monitored()))
    metrics_port = int(proxy.policy["metrics"]["listen"].rpartition(":")[2])
    start = b"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n"
    chunked = start + b"Transfer-Encoding: chunked\r\n\r\n"
    for port, tls in (port_of(proxy), proxy.pki.context()), (metrics_port, None):
        assert answer_to(port, tls, chunked, b"0" * 1_300_000) == b""
        assert answer_to(port, tls, chunked, b"\r\n" * 2000) == b""
        assert answer_to(port, tls, start, b"a:\r\n" * 2000) == b""
        assert answer_to(port, tls, start, b"a: b\r\n" * 100, b"\r\n").startswith(b"HTTP/1.1")
    assert answer_to(port_of(proxy), proxy.pki.context(), chunked, *[b"1\r\nx"] * 500) == b""
    assert fetch(proxy, "/healthz")[0] == 200
    assert Visitor(proxy, "oncall").call("PING") == "PONG"


def test_pipelined_requests_old_versions_and_chunks(gate, orders):
    proxy = gate(with_console(balancers=["127.0.0.1"]))
    visitor, port, tls = Visitor(proxy, "oncall"), port_of(proxy), proxy.pki.context()
    last = b"GET /api/login HTTP/1.1\r\nConnection: close\r\n\r\n"

    def post(version, header, body):
        ((name, cookie),) = visitor.cookies.items()
        return (f"POST /api/run?connection=main HTTP/{version}\r\nOrigin: {visitor.origin}\r\n"
                f"Host: {visitor.origin.removeprefix('https://')}\r\n"
                f"Cookie: {name}={cookie}\r\nRespgate-Check: {visitor.check}\r\n"
                f"Respgate-Request: {secrets.token_hex(8)}\r\n{header}\r\n\r\n").encode() + body

    ping = encode("PING")
    length = f"Content-Length: {len(ping)}"
    answer = answer_to(port, tls, b"".join(post("1.1", length, ping) for _ in range(100)), last)
    assert (answer.count(b"+PONG"), answer.count(b" 200 OK")) == (100, 101)

    # With no chunks, only the socket's end can end the body.
    answer = answer_to(port, tls, post("1.0", f"{length}\r\nConnection: keep-alive", ping), last)
    assert answer.endswith(b"\r\n\r\n+PONG\r\n") and b"Content-Length" not in answer

    # A trailer would pass for the balancer's own header.
    write = encode(*WRITES[0])
    chunks = b"%x\r\n%s\r\n0\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n" % (len(write), write)
    for coding, body in ("chunked", chunks), ("identity", b""):
        answer = answer_to(port, tls, post("1.1", f"Transfer-Encoding: {coding}", body) + last)
        assert re.findall(rb"HTTP/1.1 (\d+)", answer) == [b"411"]
    assert orders.call("XLEN", "orders:eu") == 3


def test_logins_and_calls_count_as_clients(gate):
    proxy = gate(with_console({"limits": {"max_clients": 1}}))
    assert Visitor(proxy, "oncall").post(("PING",)).status == 503
    assert Visitor(proxy).log_in("oncall", password_of("oncall")).status == 503


@pytest.mark.parametrize("policy, words", [
    (with_console(url="http://gate.example.com"), "https://"),
    (with_console(url="https://gate.example.com/a/../b"), "a path of letters"),
    (with_console({"tls": None, "connections": {"main": {"plaintext": True}}}), "no certificate"),
    ({"console": {"listen": "127.0.0.1:1"}, "metrics": {"listen": "0.0.0.0:1"}}, "already listen"),
])
def test_a_bad_setting_is_named(gate, policy, words):
    with pytest.raises(StartFailed, match=words):
        gate(policy)


def test_the_public_address_is_an_origin_too_and_its_path_may_be_stripped(gate):
    visitor = Visitor(gate(with_console(url="HTTPS://Gate.Example.com:443/app/")), "oncall")
    assert visitor.post(("PING",), headers={"Origin": "https://gate.example.com"}).status == 200
    for prefix in "", "/app":
        assert visitor.fetch("GET", f"{prefix}/api/login").json["user"] == "oncall"
        assert [visitor.fetch("GET", prefix + path).status
                for path in ("/", "/app/login.js", "/none.js")] == [200, 200, 404]
    assert visitor.fetch("GET", "/app").headers["Location"] == "/app/"


@pytest.mark.parametrize("balancer, recorded", [("127.0.0.0/8", "192.0.2.7:50312"),
                                                ("10.0.0.1", "127.0.0.1:")])
def test_only_a_listed_balancer_names_the_browser(gate, balancer, recorded):
    proxy = gate(with_console(balancers=[balancer]))
    visitor = Visitor(proxy, "oncall")
    for key, forwarded in ("a", "192.0.2.1, 192.0.2.7:50312"), ("b", "192.0.2.1, no address"):
        visitor.post(("XRANGE", key, "-", "+"), headers={"X-Forwarded-For": forwarded})
    named, unnamed = proxy.wait_records(2, event="read")
    assert named["address"].startswith(recorded) and unnamed["address"].startswith("127.0.0.1:")
