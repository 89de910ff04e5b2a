"""The running process: stopping, a Redis that hangs, its log, and the secrets in its memory."""

import contextlib
import fcntl
import http.client
import os
import re
import secrets
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Client, encode, respgate, wait_for
from harness.metrics import fetch, monitored
from harness.preload import skip_time
from harness.process import PROGRAM, TIMEOUT
from harness.trail import reload
from harness.upgrade import Manager, hold_a_write


def test_sigterm_lets_commands_in_flight_finish_and_takes_no_more(gate, redis):
    proxy = gate(monitored())
    busy, idle, subscribed, blocked, queuing = (proxy.connect("oncall") for _ in range(5))
    subscribed.call("SUBSCRIBE", "news")
    assert queuing.pipeline(("MULTI",), ("INCR", "queued")) == ["OK", "QUEUED"]
    hold_a_write(redis, busy)
    blocked.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    redis.wait_blocked(2)
    stranger = proxy.connect()

    proxy.process.send_signal(signal.SIGTERM)
    assert all(client.is_closed() for client in (idle, subscribed, blocked, queuing, stranger))
    for number in (signal.SIGHUP, signal.SIGTERM):
        proxy.process.send_signal(number)
    assert fetch(proxy, "/readyz") == (503, "stopping\n") and fetch(proxy, "/healthz")[0] == 200
    with pytest.raises(ConnectionRefusedError):
        proxy.connect()
    busy.send("INCR", "late")

    redis.call("CLIENT", "UNPAUSE")
    assert busy.read() == 1 and busy.is_closed()
    assert proxy.process.wait(TIMEOUT) == 0
    assert redis.call("KEYS", "*") == [b"k"]
    last, stop = proxy.records()[-2:]
    assert (last["command"], last["outcome"], stop["event"]) == ("INCR", "ok", "stop")


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_for_limits_drain_it_is_not_ready_but_serves(gate, redis, clock, tmp_path, is_interrupted):
    policy = {**monitored(), "limits": {"drain": "1m"}}
    with Manager(tmp_path / "notify") as manager:
        proxy = gate(policy, env={**clock.environment, **manager.environment})
        client, leaver = proxy.connect("oncall"), proxy.connect("support1")
        proxy.process.send_signal(signal.SIGTERM)
        assert manager.report()["READY"] and manager.report()["EXTEND_TIMEOUT_USEC"] == "75000000"
        assert fetch(proxy, "/readyz") == (503, "stopping\n") and fetch(proxy, "/healthz")[0] == 200

        clock.advance(59_999)
        for number in (signal.SIGTERM, signal.SIGUSR2):
            proxy.process.send_signal(number)
        reload(proxy, {**policy, "users": {"support1": None}})
        assert leaver.is_closed() and "upgrad" not in proxy.log.replace(str(proxy.folder), "")
        assert [each.call("INCR", "k") for each in (client, proxy.connect("oncall"))] == [1, 2]
        assert not select.select([manager], [], [], 0)[0]  # a reload's READY would undo STOPPING

        if is_interrupted:
            proxy.process.send_signal(signal.SIGINT)
        else:
            clock.advance(1)
            with contextlib.suppress(OSError, http.client.HTTPException):
                fetch(proxy, "/healthz")  # wakes the loop, which sleeps by the kernel's clock
        assert client.is_closed()
        with pytest.raises(ConnectionRefusedError):
            proxy.connect()
        proxy.stop()


def test_a_client_that_sends_during_a_drain_still_gets_its_replies(gate, redis):
    redis.call("SET", "large", "v" * 900_000)
    proxy = gate()
    client, idle = proxy.connect("oncall"), proxy.connect("oncall")
    client.send_bytes(encode("GET", "large") + encode("INCR", "k"))
    proxy.wait_records(command="INCR")
    proxy.process.send_signal(signal.SIGTERM)
    assert idle.is_closed()
    client.send("INCR", "k")
    assert len(client.read()) == 900_000 and client.read() == 1 and client.is_closed()
    assert proxy.process.wait(TIMEOUT) == 0 and redis.call("GET", "k") == b"1"


def test_a_drain_gives_up_after_ten_seconds(gate, redis, clock_skip):
    proxy = gate(env=clock_skip)
    client, idle = proxy.connect("oncall"), proxy.connect("oncall")
    hold_a_write(redis, client)
    proxy.process.send_signal(signal.SIGINT)
    assert idle.is_closed() and client.is_silent()
    skip_time(clock_skip, 10)
    client.send("PING")  # wakes the loop, which sleeps by the kernel's clock
    assert client.is_closed() and proxy.process.wait(TIMEOUT) == 0
    assert proxy.records(command="INCR")[0]["outcome"] == "unknown"


def test_a_hung_redis_holds_up_only_its_own_commands(gate, redis, start_redis):
    proxy = gate({**monitored(), "connections": {"other": {"upstream": start_redis().url}}})
    client = proxy.connect("oncall")
    assert client.call("INCR", "k") == 1
    redis.process.send_signal(signal.SIGSTOP)
    os.waitpid(redis.process.pid, os.WUNTRACED)
    client.send("INCR", "k")
    assert proxy.connect("oncall", connection="other").call("INCR", "k") == 1
    assert proxy.connect("support1").call("INCR", "k").code == "NOPERM"
    assert fetch(proxy, "/readyz")[0] == 200 and client.is_silent()
    redis.process.send_signal(signal.SIGCONT)
    assert client.read() == 2


def test_each_line_of_the_log_has_a_time_a_level_and_only_text(gate, redis):
    nasty = "x\n2030-01-01T00:00:00.000Z info forged \x1b[2J\u202e"
    proxy = gate({"users": {"100%s%n": {"grants": [{"allow": "freeze"}]}}})
    assert proxy.connect("100%s%n").call("GATE", "FREEZE", nasty) == "OK"
    proxy.connect().call("AUTH", nasty, "hunter2")
    with Client(proxy.port()) as plain:
        plain.send(nasty, "hunter2")
        assert plain.is_closed()
    for count, name in enumerate([nasty, "é" * 5000], 1):
        proxy.rewrite({"tls": {"cert": name}})
        proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: proxy.log.count("reload failed") == count)
    proxy.stop()

    assert "frozen by 100%s%n\n" in proxy.log and "hunter2" not in proxy.log
    assert r"x\x0a2030-01-01T00:00:00.000Z info forged \x1b[2J\xe2\x80\xae" in proxy.log
    for line in proxy.log.split("\n")[:-1]:
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z (info|warning|error) (?!forged)", line)
        assert line.isprintable(), line


def test_a_log_that_nobody_reads_holds_nothing_up(gate):
    proxy = gate(start=False)
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))

    def served():
        with contextlib.suppress(ConnectionRefusedError):
            return proxy.connect("oncall").call("INCR", "k")

    with subprocess.Popen([PROGRAM, "serve", "-c", proxy.path], stderr=writer) as process:
        try:
            assert wait_for(served) == 1
            os.close(reader)
            process.terminate()
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()
            os.close(writer)


def test_no_core_can_be_dumped(gate):
    limits = Path(f"/proc/{gate().process.pid}/limits").read_text()
    assert re.search(r"Max core file size +0 +0 ", limits)


def count_in_memory(process, secret):
    """Leaves out the sanitizers' vast shadow maps, which hold no data."""
    count = 0
    with open(f"/proc/{process.pid}/mem", "rb", 0) as memory:
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        for bounds in re.findall(r"(?m)^(\w+)-(\w+) rw-p", maps):
            start, end = (int(bound, 16) for bound in bounds)
            with contextlib.suppress(OSError):
                if end - start <= 32 << 20:
                    count += os.pread(memory.fileno(), end - start, start).count(secret)
    return count


@pytest.mark.parametrize("plaintext", [False, True])
def test_a_password_does_not_stay_in_memory(gate, plaintext):
    # The allocator writes over the start of what is freed, so the end is looked for.
    password = secrets.token_hex(100)
    hashed = respgate("passwd", input=password).stdout.strip()
    proxy = gate({"users": {"auditor": {"password": hashed}},
                  "connections": {"main": {"plaintext": plaintext}}})
    try:
        assert count_in_memory(proxy.process, hashed.encode()) > 0
    except PermissionError:
        pytest.skip("only root can read the proxy's memory")

    login = encode("AUTH", "auditor", password)
    for parts in [[login], [login[:-2], login[-2:]], [f"AUTH auditor {password}\r\n".encode()],
                  [encode("HELLO", 2, "AUTH", "auditor", password)], [login[:-2]]]:
        with proxy.connect() as client:
            for part in parts:
                client.send_bytes(part)
                client.is_silent(0)  # so that each part is read alone
            if parts[-1].endswith(b"\n"):
                assert "WRONGPASS" not in str(client.read())
        wait_for(lambda: count_in_memory(proxy.process, password[-32:].encode()) == 0, parts, 5)
