"""/metrics, /healthz and /readyz: what they say, and what visitors can do to them."""

import contextlib
import os
import re
import shutil
import signal
import socket
import ssl
from pathlib import Path

import pytest

from harness import Error, free_port, wait_for
from harness.metrics import fetch, monitored, of_main, port_of, scrape
from harness.process import TIMEOUT, run
from harness.trail import reload

PROMTOOL = os.environ.get("RESPGATE_PROMTOOL") or shutil.which("promtool")
MASKS = {"masks": [{"name": "card", "keys": ["orders:*"], "channels": ["orders:*"]}]}
MANUAL = Path(__file__).parents[2] / "docs/operate/run.md"
ALERTS = Path(__file__).parents[2] / "proxy/packaging/chart/alerts.yaml"


def outcomes(proxy):
    found = {re.fullmatch(r'commands_total\{connection="main",outcome="(.*)"}', series): value
             for series, value in scrape(proxy).items()}
    return {match[1]: value for match, value in found.items() if match and value}


def visit(proxy):
    return socket.create_connection(("127.0.0.1", port_of(proxy.policy)), TIMEOUT)


def read_all(visitor):
    data = b""
    with contextlib.suppress(ConnectionError):
        while more := visitor.recv(65536):
            data += more
    return data


def test_each_command_is_counted_once_by_its_outcome(gate, redis):
    redis.call("XADD", "s", "1-1", "f", "v")
    proxy = gate({**monitored(), "workers": 2, "environments": {"test": {"approvals": 1}}})
    oncall, support, stranger = proxy.connect("oncall"), proxy.connect("support1"), proxy.connect()
    oncall.pipeline(("SET", "k", "v"), ("GET", "s"), ("NOSUCH",), ("DEL", "s"),
                    ("REASON", "why", "DEL", "s"), ("MULTI",), ("DEL", "s"), ("EXEC",))
    support.pipeline(("GATE", "PAGE", "s"), ("SET", "k", "v"))
    stranger.pipeline(("GET", "k"), ("AUTH", "oncall", "wrong"))
    expected = {"ok": 6, "error": 2, "refused": 3, "needs-reason": 2, "needs-approval": 1}
    assert outcomes(proxy) == expected
    assert [of_main(proxy, name) for name in ("clients", "failed_logins_total")] == [3, 1]

    oncall.send_bytes(b"BLPOP queue 0\r\nPING\r\n")
    redis.wait_blocked(1)
    redis.stop()
    assert oncall.is_closed()
    assert "upstream unavailable" in proxy.connect("oncall").call("GET", "k")
    assert outcomes(proxy) == {**expected, "ok": 7, "unanswered": 2, "unavailable": 1}
    wait_for(lambda: of_main(proxy, "clients") == 3)
    assert [of_main(proxy, name) for name in ("clients_accepted_total", "upstream_down")] == [4, 1]
    redis.start()
    assert support.call("GET", "k") is None
    assert of_main(proxy, "upstream_down") == 0


def test_latency_has_the_wait_for_redis_and_no_blocking_command(gate, redis):
    proxy = gate(monitored())
    client = proxy.connect("oncall")
    redis.call("CLIENT", "PAUSE", 60000, "WRITE")
    client.send("INCR", "k")
    redis.wait_blocked(1)
    assert client.is_silent(0.12)
    redis.call("CLIENT", "UNPAUSE")
    assert (client.read(), client.call("BLPOP", "queue", 0.01)) == (1, None)
    samples = scrape(proxy)
    assert [samples[f'command_duration_seconds_bucket{{connection="main",le="{bound}"}}']
            for bound in ("0.1", "+Inf")] == [0, 1]
    assert 0.12 <= samples['command_duration_seconds_sum{connection="main"}'] < TIMEOUT


def test_reads_the_trail_and_certificates(gate, redis, pki):
    redis.call("SET", "orders:1", "4242")
    proxy = gate({**monitored(), **MASKS, "audit": {"max_size": "4MiB"}})
    listener = proxy.connect("support1")
    listener.call("SUBSCRIBE", "orders:news")
    redis.call("PUBLISH", "orders:news", "4242")
    listener.read()
    proxy.connect("support1").pipeline(("GET", "orders:1"), ("GET", "plain"))
    proxy.connect("oncall").call("GET", "orders:1")
    assert [of_main(proxy, f"{kind}_reads_total") for kind in ("masked", "unmasked")] == [2, 1]

    samples = scrape(proxy)
    assert 0 < samples["audit_used_bytes"] < samples["audit_max_bytes"] == 4 << 20
    assert samples["audit_commit_duration_seconds_count"] > 0
    assert samples["audit_commit_duration_seconds_sum"] > 0
    for setting, path in [("tls.cert", pki.cert), ("tls.client_ca", pki.ca)]:
        end = run("openssl", "x509", "-in", path, "-noout", "-enddate").stdout.strip()
        assert samples[f'certificate_expiry_timestamp_seconds{{setting="{setting}"}}'] == \
            ssl.cert_time_to_seconds(end.partition("=")[2])


def test_no_client_adds_a_series_and_the_manual_lists_them_all(gate):
    proxy = gate(monitored())
    before = scrape(proxy).keys()
    proxy.connect("oncall").pipeline(("SET", "k", "v"), ("NOSUCH",), ("AUTH", "who", "what"))
    assert scrape(proxy).keys() == before
    families = set(re.findall(r"(?m)^# TYPE (\w+)", fetch(proxy, "/metrics")[1]))
    assert families == set(re.findall(r"`(respgate_\w+)`", MANUAL.read_text("utf-8")))


@pytest.mark.skipif(not PROMTOOL, reason="no promtool on PATH or in RESPGATE_PROMTOOL")
def test_promtool_accepts_the_metrics_and_the_alerts(gate, pki):
    upstream = {"url": "rediss://127.0.0.1:1", "ca": pki.ca, "cert": pki.cert, "key": pki.key}
    siem = {"format": "records", "url": f"http://127.0.0.1:{free_port()}"}
    proxy = gate({**monitored(), **MASKS, "notify": {"siem": siem},
                  "connections": {'a"} 1 \\n é': {"upstream": upstream}}})
    proxy.connect("oncall").call("GET", "k")
    text = fetch(proxy, "/metrics")[1]
    assert r'{connection="a\"} 1 \\n é",setting="upstream.ca"}' in text
    result = run(PROMTOOL, "check", "metrics", input=text)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")

    assert run(PROMTOOL, "check", "rules", ALERTS).returncode == 0
    assert all(f"\n{name}" in text for name in re.findall(r"respgate_\w+", ALERTS.read_text()))


def test_a_full_trail_is_not_ready_until_a_reload_makes_room(gate):
    policy = {**monitored(), "audit": {"max_size": "256KiB"}}
    proxy = gate(policy)
    assert fetch(proxy, "/readyz") == (200, "ok\n")
    client = proxy.connect("oncall")
    wait_for(lambda: isinstance(client.pipeline(*[("GET", "k" * 500)] * 20)[-1], Error))
    assert wait_for(lambda: fetch(proxy, "/readyz") == (503, "the audit trail is full\n"))
    assert fetch(proxy, "/healthz") == (200, "ok\n")
    assert scrape(proxy)["audit_writable"] == 0 < outcomes(proxy)["no-audit"]
    reload(proxy, {**policy, "audit": {"max_size": "4MiB"}})
    wait_for(lambda: fetch(proxy, "/readyz")[0] == 200)


def test_a_reload_opens_moves_and_closes_the_listener(gate):
    proxy = gate()
    first, second = monitored(), monitored()
    reload(proxy, first)
    with visit(proxy) as idle:
        reload(proxy, first)
        assert idle.send(b"GET /healthz HTTP/1.0\r\n\r\n") and read_all(idle).endswith(b"\nok\n")

    with socket.create_server(("127.0.0.1", port_of(second))):
        proxy.rewrite(second)
        proxy.process.send_signal(signal.SIGHUP)
        proxy.wait_log("reload failed.*metrics: cannot listen")
    proxy.rewrite(first)
    assert scrape(proxy)["last_reload_successful"] == 0

    with visit(proxy) as idle:
        reload(proxy, second)
        assert read_all(idle) == b""
    samples = scrape(proxy)
    assert [samples[f'reloads_total{{outcome="{word}"}}'] for word in ("ok", "failed")] == [3, 1]
    assert samples["last_reload_successful"] == 1
    reload(proxy, {})
    for policy in (first, second):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port_of(policy)))


def test_wrong_requests_get_an_error(gate):
    proxy = gate(monitored())
    assert fetch(proxy, "/metrics?x=1")[0] == 200
    assert fetch(proxy, "/<script>") == (404, "no such page; try /metrics, /healthz or /readyz\n")
    for request, answer in [
        (b"HEAD /metrics HTTP/1.1\r\n\r\n", rb"HTTP/1.1 200 .*close\r\n(Date.*\r\n)?\r\n"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 0\r\n\r\n", rb"HTTP/1.1 (405|501) .*"),
        (b"GET /metrics HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n", rb"HTTP/1.1 413 .*"),
        (b"GET /metrics HTTP/1.1\r\nX: " + b"x" * 9000, rb"HTTP/1.1 400 .*"),
        (b"GET /" + b"x" * 9000, rb"HTTP/1.1 400 .*"),
        (b"*1\r\n$4\r\nPING\r\n", rb"HTTP/1.1 400 .*"),
    ]:
        with visit(proxy) as visitor:
            visitor.sendall(request)
            assert re.fullmatch(answer, read_all(visitor), re.S), request[:40]


def test_idle_visitors_make_way_for_a_scraper_and_slow_ones_are_closed(gate):
    policy = monitored()
    proxy = gate({**policy, "limits": {"handshake_timeout": "1h"}})
    with contextlib.ExitStack() as cleanup:
        idle = [cleanup.enter_context(visit(proxy)) for _ in range(100)]
        assert fetch(proxy, "/healthz") == (200, "ok\n")
        assert [read_all(visitor) for visitor in idle[:69]] == [b""] * 69
        idle[69].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert read_all(idle[69]).endswith(b"\nok\n")

    reload(proxy, {**policy, "limits": {"handshake_timeout": "200ms"}})
    with visit(proxy) as slow, pytest.raises(ConnectionError):
        wait_for(lambda: slow.sendall(b"x"), "the close", timeout=10)
