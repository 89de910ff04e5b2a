"""Clients behind a load balancer that names them in a PROXY header."""

import signal
import socket
import struct
import time

import pytest

from harness import Client, Closed, encode, free_port, password_of, respgate
from harness.cluster import Front
from harness.fleet import find_haproxy
from harness.metrics import monitored, port_of
from harness.process import TIMEOUT, Daemon
from harness.trail import reload

V1 = b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 6380\r\n"


def v2(command=0x21, protocol=0x11, body=b""):
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", command, protocol, len(body)) + body


def addresses(family, host):
    return socket.inet_pton(family, host) * 2 + struct.pack("!HH", 4000, 6380)


FOUR, SIX = addresses(socket.AF_INET, "192.0.2.7"), addresses(socket.AF_INET6, "2001:db8::7")
GOOD = [  # None stands for the socket's own address
    (V1, "192.0.2.7:4000"),
    (b"PROXY TCP6 2001:DB8:0::7 ::1 0 65535\r\n", "[2001:db8::7]:0"),
    (b"PROXY UNKNOWN\r\n", None),
    (b"PROXY UNKNOWN ".ljust(105, b"f") + b"\r\n", None),
    (v2(body=FOUR), "192.0.2.7:4000"),
    (v2(protocol=0x21, body=SIX + b"\x04\x00\x02ab"), "[2001:db8::7]:4000"),
    (v2(0x20, 0), None),
    (v2(0x20, body=FOUR), None),
    (v2(protocol=0x31, body=bytes(216)), None),
]
BROKEN = [
    b"PING\r\n", b"\x16\x03\x01\x02\x00", V1.lower(), V1.replace(b"\r", b""), b"PROXY \n",
    V1.replace(b"TCP4", b"TCP6"), V1.replace(b"TCP4", b"UDP4"), V1.replace(b".7", b".256"),
    V1.replace(b".7", b".7\0"), V1.replace(b"4000", b"65536"), V1.replace(b"4000", b"-1"),
    V1.replace(b"6380", b"6380 "), V1.replace(b" 6380", b""), b"PROXY UNKNOWN ".ljust(107, b"f"),
    v2(0x11, body=FOUR), v2(0x22, body=FOUR), v2(protocol=0x41), v2(body=FOUR[:-1]),
    v2(protocol=0x21, body=FOUR), v2(body=bytes(4081))[:16],
]


def behind(networks="127.0.0.0/8", **settings):
    return {"connections": {"main": {"proxy_protocol": networks, **settings}}}


def relayed(proxy, *pieces, port=None):
    """A client that has sent these bytes, and then shaken hands unless there is no TLS."""
    return proxy.connect(port=port, tls=Preamble(proxy, pieces))


class Preamble:
    def __init__(self, proxy, pieces):
        plaintext = proxy.policy["connections"]["main"].get("plaintext")
        self.tls, self.pieces = None if plaintext else proxy.pki.context(), pieces

    def wrap_socket(self, plain, **options):
        for piece in self.pieces:
            plain.sendall(piece)
            time.sleep(0.001)  # so that it is likely to be read alone
        return self.tls.wrap_socket(plain, **options) if self.tls else plain


def log_in(client):
    assert client.call("AUTH", "oncall", password_of("oncall")) == "OK"
    return client


def own_address(client):
    return "%s:%d" % client.socket.getsockname()


def logins(proxy, count):
    return [record["address"] for record in proxy.wait_records(count, event="login")]


@pytest.mark.parametrize("plaintext", [False, True])
def test_records_have_the_address_in_the_header(gate, plaintext):
    proxy, expected = gate(behind(plaintext=plaintext)), []
    for header, address in GOOD:
        for pieces in [header], [bytes([byte]) for byte in header[:20]] + [header[20:]]:
            client = log_in(relayed(proxy, *pieces))
            expected.append(address or own_address(client))
    assert logins(proxy, len(expected)) == expected


def test_commands_may_share_a_packet_with_the_longest_header(gate):
    proxy = gate(behind(plaintext=True))
    for header in V1, v2(body=FOUR.ljust(4080, b"\0")):
        client = relayed(proxy, header + encode("AUTH", "oncall", password_of("oncall")))
        assert client.read() == "OK"
        assert b" addr=192.0.2.7:4000 " in client.call("CLIENT", "LIST")


def test_a_broken_or_slow_header_closes_that_client_alone(gate, redis):
    proxy = gate(behind(plaintext=True))
    bystander = log_in(relayed(proxy, V1))
    assert bystander.call("DBSIZE") == 0  # opens its link, which the short timeout would bind too
    attempt = encode("AUTH", "oncall", password_of("oncall")) + encode("SET", "k", 1)
    for header in BROKEN:
        assert relayed(proxy, header + attempt).is_closed(5), header
    proxy.wait_log("it sent no PROXY header")
    reload(proxy, {**behind(plaintext=True), "limits": {"handshake_timeout": "200ms"}})
    for client in [relayed(proxy, part) for part in (b"", V1[:-1], v2(body=FOUR)[:-1])]:
        assert client.is_closed(5)
    assert bystander.call("DBSIZE") == 0


def test_a_health_check_leaves_no_line_in_the_log(gate):
    proxy = gate(behind())
    before = proxy.log
    for header in b"", V1, v2(0x20, 0):
        with Client(proxy.port()) as check:
            check.send_bytes(header)
            check.half_close()
            assert check.is_closed()
    log_in(relayed(proxy, V1))
    assert proxy.log == before


@pytest.mark.parametrize("plaintext", [False, True])
def test_no_other_address_may_send_a_header(gate, plaintext):
    proxy = gate(behind(["127.0.0.2/31", "126.0.0.0/8", "::1"], plaintext=plaintext))
    direct = proxy.connect("oncall")
    try:
        forger = relayed(proxy, V1)
        assert forger.read().code in ("NOAUTH", "ERR")
    except (OSError, Closed):
        assert not plaintext
    else:
        log_in(forger)
        assert logins(proxy, 2)[1] == own_address(forger)
    assert logins(proxy, 1)[0] == own_address(direct)


def test_a_reload_stops_trusting_a_balancer_in_mid_header(gate):
    proxy = gate(behind("127.0.0.0/31", plaintext=True))
    midway, settled = relayed(proxy, V1[:10]), log_in(relayed(proxy, V1))
    reload(proxy, behind([], plaintext=True))
    assert midway.is_closed(5) and settled.call("PING") == "PONG"


def test_the_login_throttle_tells_the_balancers_clients_apart(gate, clock):
    proxy = gate(behind(plaintext=True), env=clock.environment)
    guesser = relayed(proxy, V1)
    for number in range(4):
        guesser.send("AUTH", "oncall", f"guess{number}")
        clock.advance(50)  # a failure is told late, and the next turn comes later still
        assert guesser.read().code == "WRONGPASS"
    queued = relayed(proxy, V1 + encode("AUTH", "oncall", password_of("oncall")))
    log_in(relayed(proxy, V1.replace(b".7", b".8")))
    assert queued.is_silent(0)
    clock.advance(1000)
    assert queued.read() == "OK"


def test_cluster_ports_expect_the_header_too(gate, cluster):
    front = Front(gate, cluster, behind())
    proxy = front.proxy
    port = log_in(relayed(proxy, V1)).call("CLUSTER", "SLOTS")[0][2][1]
    assert port != proxy.port()
    log_in(relayed(proxy, v2(protocol=0x21, body=SIX), port=port))
    assert logins(proxy, 2)[1] == "[2001:db8::7]:4000"
    with pytest.raises(OSError):
        proxy.connect(port=port)


@pytest.mark.parametrize("network, cause", [
    ("balancer.example", "takes IP addresses"), ("10.0.0.0/33", "takes IP addresses"),
    ("10.0.0.0/", "takes IP addresses"), ("::/129", "takes IP addresses"),
    ("10.0.0.7/8", "not the start of its range")])
def test_check_names_a_bad_range(gate, network, cause):
    result = respgate("check", "-c", gate(behind(["::/0", network]), start=False).path)
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c"])
def test_behind_haproxy(gate, tmp_path, option):
    program = find_haproxy()
    proxy, port, balancer = gate(behind()), free_port(), Daemon(tmp_path)
    before = proxy.log
    (tmp_path / "haproxy.cfg").write_text(f"""
        global
            maxconn 50
            log stderr format raw daemon
        listen gate
            log global
            option log-health-checks
            timeout connect 20s
            timeout client 20s
            timeout server 20s
            bind 127.0.0.1:{port}
            server one 127.0.0.1:{proxy.port()} {option} check check-ssl verify none inter 20s
    """.rstrip() + "\n")
    try:
        balancer._launch([program, "-db", "-f", tmp_path / "haproxy.cfg"], "check .* succeeded")
        client = proxy.connect("oncall", port=port)
        assert client.call("SET", "k", 1) == "OK"
        assert logins(proxy, 1) == [own_address(client)]
        assert proxy.log == before
    finally:
        if balancer.process:
            balancer._end(signal.SIGTERM)


def test_a_listed_balancers_health_check_may_have_a_header(gate):
    metrics = monitored()
    proxy = gate({**metrics, "connections": {"other": {"proxy_protocol": "127.0.0.0/8"}}})

    def status(*pieces):
        with socket.create_connection(("127.0.0.1", port_of(metrics)), TIMEOUT) as visit:
            visit.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in pieces:
                visit.sendall(piece)
                time.sleep(0.001)  # so that it is likely to be read alone
            return int(visit.recv(1024).split()[1])

    check = b"GET /readyz HTTP/1.0\r\n\r\n"
    for header in [b"", v2(body=FOUR + bytes(4068)), *dict(GOOD)]:
        assert status(header + check) == status(header, check) == 200
    for header in V1, v2(body=FOUR):
        assert status(*(bytes([byte]) for byte in header), check) == 200
    assert status(b"P", b"OST /readyz HTTP/1.0\r\nContent-Length: 0\r\n\r\n") in (405, 501)
    assert status(V1 + V1 + check) == status(V1.replace(b"TCP4", b"UDP4") + check) == 400

    reload(proxy, {**metrics, **behind("192.0.2.0/24")})
    assert [status(header + check) for header in (b"", V1, v2(body=FOUR))] == [200, 400, 400]
