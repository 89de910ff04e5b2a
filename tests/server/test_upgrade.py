"""SIGUSR2, and what the proxy reports to systemd."""

import os
import signal
import socket

from harness import Client, free_port, password_of, wait_for
from harness.cluster import Front
from harness.console import Visitor, with_console
from harness.fleet import is_frozen, member, start_all, wait_metric
from harness.metrics import fetch, monitored, port_of, scrape
from harness.preload import skip_time
from harness.process import PROGRAM, TIMEOUT, run
from harness.rest import wait_for_rest
from harness.rotation import let_pass
from harness.trail import verify
from harness.upgrade import Load, Manager, awaiting, hold_a_write, install, upgrade

FAILED = "upgrade failed, and the earlier program goes on"


def runs(proxy):
    return [record["event"] for record in proxy.records() if record["event"] in ("start", "stop")]


def listening(*ports):
    """The kernel's number for the socket that listens on each port."""
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    return [[row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
            for port in ports]


def shake_hands(proxy, client):
    client.socket = proxy.pki.context().wrap_socket(client.socket, server_hostname="127.0.0.1")
    assert client.call("AUTH", "oncall", password_of("oncall")) == "OK"
    return client


def test_the_program_on_disk_takes_over_the_process_and_its_listeners(gate, redis, clock, tmp_path):
    program = install(tmp_path / "respgate")
    proxy = gate(with_console({**monitored(), "connections": {"frozen": {}},
                               "workers": 1,  # each waits only for its own arriving clients
                               "users": {"lead": {"grants": [{"allow": "freeze"}]}}}), start=False)
    proxy.start(executable=program, env=clock.environment)
    console_port = int(proxy.policy["console"]["listen"].rpartition(":")[2])
    ports = proxy.port(), proxy.port("frozen"), port_of(proxy.policy), console_port
    sockets = listening(*ports)
    assert all(sockets)
    assert proxy.connect("lead", connection="frozen").call("GATE", "FREEZE", "why") == "OK"
    busy, idle, arriving = proxy.connect("oncall"), proxy.connect("oncall"), Client(proxy.port())
    hold_a_write(redis, busy)

    install(program, PROGRAM.read_bytes().replace(b"metrics: listening", b"metrics: LISTENING"))
    upgrade(proxy, until="upgrading")
    with arriving, Client(proxy.port()) as newcomer, awaiting(proxy, "info ready"):
        clock.advance(400)
        assert shake_hands(proxy, arriving).call("GATE", "WHOAMI") and idle.is_silent(0)
        clock.advance(100)
        assert idle.is_closed() and arriving.is_closed()
        assert fetch(proxy, "/readyz") == (200, "ok\n") and runs(proxy) == ["start"]
        redis.call("CLIENT", "UNPAUSE")
        assert busy.read() == 1 and busy.is_closed()
        assert shake_hands(proxy, newcomer).call("INCR", "k") == 2

    assert "metrics: LISTENING" in proxy.log and listening(*ports) == sockets
    assert proxy.process.poll() is None and fetch(proxy, "/readyz")[0] == 200
    assert Visitor(proxy, "oncall").call("XLEN", "s") == 0
    assert "frozen" in proxy.connect("oncall", connection="frozen").call("INCR", "k")
    assert [record["outcome"] for record in proxy.records(command="INCR")][:2] == ["ok", "ok"]
    assert runs(proxy) == ["start", "stop", "start"]
    verify(proxy)


def test_slow_clients_hold_a_newcomer_up_for_a_second_and_a_half(gate, redis, clock):
    redis.call("SET", "large", "v" * 20_000_000)
    proxy = gate(env=clock.environment)
    deaf, stuck, gone = (proxy.connect("oncall") for _ in range(3))
    deaf.send("GET", "large")
    hold_a_write(redis, stuck)
    gone.send("INCR", "gone")
    redis.wait_blocked(2)
    gone.close()

    with Client(proxy.port()):  # it never shakes hands
        upgrade(proxy, until="upgrading")
        clock.advance(1499)
        assert stuck.is_silent() and runs(proxy) == ["start"]
        with awaiting(proxy, "info ready"):
            clock.advance(1)
    assert stuck.is_closed() and proxy.connect("oncall").call("STRLEN", "large") == 20_000_000
    assert [record["outcome"] for record in proxy.records(command="INCR")] == ["unknown"] * 2


def test_a_client_that_is_still_sending_gets_its_reply_across_the_exec(gate, redis, clock):
    redis.call("SET", "large", "v" * 900_000)
    proxy = gate(env=clock.environment)
    client = proxy.connect("oncall")
    client.send("GET", "large")
    clock.advance(100)
    upgrade(proxy)
    client.send("INCR", "k")
    assert len(client.read()) == 900_000 and client.is_closed() and not redis.call("EXISTS", "k")


def test_nothing_changes_unless_the_new_program_can_serve(gate, redis, clock_skip, tmp_path):
    program = install(tmp_path / "respgate")
    proxy = gate(start=False)
    proxy.start(executable=program, env=clock_skip)
    client = proxy.connect("oncall")

    def assert_fails(cause):
        upgrade(proxy, until=FAILED)
        assert cause in proxy.log.splitlines()[-1] and client.call("PING") == "PONG"

    program.unlink()
    assert_fails(f"cannot run {program}: No such file")
    install(program, mode=0o644)
    assert_fails("Permission denied")
    for contents, cause in [
        (b"", "Exec format error"), (PROGRAM.read_bytes()[:20_000], "check`"),
        (b"#!/bin/sh\nseq 50000; echo no libssl >&2; exit 127", "status 127: no libssl"),
        (b"#!/bin/sh\nkill -TERM $$", "ended by signal 15"),
        (b"#!/bin/sh\necho is valid", "cannot take over the listeners; restart instead"),
        (b'#!/bin/sh\ntouch -d 2001-01-01 "$0"; exec "%s" "$@"' % bytes(PROGRAM), "changed while"),
    ]:
        install(program, contents)
        assert_fails(cause)

    install(program, b'#!/bin/sh\necho $$ >"$0.pid"; exec sleep 600')
    upgrade(proxy, until="upgrade: checking")
    pid_file = tmp_path / "respgate.pid"
    child = int(wait_for(lambda: pid_file.exists() and pid_file.read_text()))
    assert proxy.connect("oncall").call("PING") == "PONG"
    with awaiting(proxy, "did not end within 30 s"):
        wait_for(lambda: skip_time(clock_skip, 30) or "did not end" in proxy.log)
    assert not os.path.exists(f"/proc/{child}")

    install(program)
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        for policy, cause in [
            ({"limits": {"max_clients": 0}}, "status 1: respgate: "),
            ({"tests": [{"user": "support1", "command": "DEL k", "expect": "allowed"}]}, "1 of 1"),
            ({"audit": {"path": "elsewhere"}}, "audit.path or audit.signing_key has changed"),
            ({"metrics": {"listen": "%s:%d" % taken.getsockname()}}, "cannot be put in force"),
        ]:
            proxy.rewrite(policy)
            assert_fails(cause)
    install(program, b"#!/bin/sh\necho It can take over the listeners.")
    proxy.rewrite({"setting_of_a_later_release": 1})
    assert_fails("upgrade first, and add new settings afterwards")
    assert runs(proxy) == ["start"] and "reloaded" not in proxy.log

    install(program)
    proxy.rewrite(monitored())
    upgrade(proxy)
    assert client.is_closed() and fetch(proxy, "/readyz")[0] == 200


def test_no_upgrade_meets_another_trail_or_key_under_the_same_name(gate, pki, clock, tmp_path):
    key, aside = install(tmp_path / "key", pki.audit_key.read_bytes(), 0o600), tmp_path / "aside"
    proxy = gate({"audit": {"signing_key": key}}, env=clock.environment)
    proxy.wait_records(event="policy")
    wait_for_rest()  # the writer has checked its store, and will not again until the clock moves
    proxy.store.rename(aside)
    upgrade(proxy, until="or what it leads to")
    aside.rename(proxy.store)
    assert run("openssl", "genpkey", "-algorithm", "ed25519", "-out", key).returncode == 0
    upgrade(proxy, until="or what it leads to")
    install(key, pki.audit_key.read_bytes(), 0o600)
    upgrade(proxy)
    assert runs(proxy) == ["start", "stop", "start"]


def test_no_upgrade_drops_records_that_wait_for_the_disk(shaky):
    proxy, fault = shaky
    client = proxy.connect("support1")
    with fault("fail-write"):
        client.send("DEL", "refused")
        proxy.wait_log("cannot write the audit store")
        upgrade(proxy, until="the records that wait for it would be lost")
    skip_time(proxy.environment, 60)
    proxy.wait_records(event="refusal")


def test_what_happens_during_a_handover_is_not_lost(gate, redis, clock, tmp_path):
    """The program goes, so the earlier one starts again. Signals wait for the next one."""
    program = install(tmp_path / "respgate")
    proxy = gate(start=False)

    def hand_over(meanwhile, until):
        client = proxy.connect("oncall")
        hold_a_write(redis, client)
        clock.advance(100)
        upgrade(proxy, until="upgrading")
        meanwhile()
        with awaiting(proxy, until):
            redis.call("CLIENT", "UNPAUSE")
        assert client.read() > 0
        client.close()

    with Manager(f"@{tmp_path}") as manager:
        proxy.start(executable=program, env={**clock.environment, **manager.environment})
        hand_over(program.unlink, "info ready")
        assert "the earlier program starts again" in proxy.log
        assert [manager.report() for _ in range(3)][-1]["STATUS"].startswith("Upgrade failed")
        with open(f"/proc/{proxy.process.pid}/comm") as name:
            assert name.read() == "respgate\n"
        install(program)
        hand_over(lambda: [proxy.process.send_signal(number)
                           for number in (signal.SIGHUP, signal.SIGTERM)], "stopping")
        assert proxy.process.wait(TIMEOUT) == 0
    assert runs(proxy) == ["start", "stop"] * 3 and proxy.log.count("starts again") == 1
    assert proxy.records(event="policy")[-1]["note"].endswith(f"by uid {os.getuid()}")


def test_an_upgrade_meets_a_rotation_and_a_policy_that_is_being_saved(gate, redis, clock, tmp_path):
    secret = tmp_path / "password"
    redis.call("ACL", "SETUSER", "proxy", "on", ">first", "~*", "&*", "+@all")
    secret.write_text("first")
    policy = {**monitored(), "masks": [{"name": "all", "keys": "card"}], "connections": {
        "main": {"upstream": {"url": redis.url, "user": "proxy", "password_file": secret}}}}
    proxy = gate(policy, start=False)
    proxy.start("--watch", env=clock.environment)
    client = proxy.connect("oncall")
    assert client.call("PING") == "PONG"

    secret.write_text("second")
    proxy.rewrite({**policy, "masks": None})
    let_pass(proxy, clock, 4)
    upgrade(proxy, until="--watch has not taken the changed policy")
    proxy.rewrite(policy)
    upgrade(proxy, until=f"a server refuses the password in {secret}")
    redis.call("ACL", "SETUSER", "proxy", ">second", "<first")
    assert proxy.connect("oncall").call("PING") == "PONG" and runs(proxy) == ["start"]

    hold_a_write(redis, client)
    clock.advance(100)
    upgrade(proxy, until="upgrading")
    secret.write_text("")
    with awaiting(proxy, "for a file to be mended"):
        redis.call("CLIENT", "UNPAUSE")
    with Client(proxy.port()) as newcomer:
        secret.write_text("second")
        assert shake_hands(proxy, newcomer).call("INCR", "k") == 2 == client.read() + 1


def test_a_clusters_ports_and_what_is_spent_outlast_an_upgrade(gate, start_cluster):
    cluster = start_cluster(replicas=False).wait_ready()
    budget = {"of": "reads", "max": 3, "per": "1h"}
    front = Front(gate, cluster, {"roles": {"reader": {"budgets": [budget]}}})
    proxy, ports = front.proxy, front.ports()
    every_port = range(front.first_port, front.first_port + 12)
    sockets, keys = listening(*every_port), {node: cluster.key_on(node) for node in cluster.masters}
    for node, key in keys.items():
        node.call("SET", key, "v")
        assert front.connect("support1", node).call("GET", key) == b"v"

    upgrade(proxy)
    assert listening(*every_port) == sockets and all(sockets)
    for node, key in keys.items():
        assert proxy.connect("oncall", port=ports[node.id]).call("GET", key) == b"v"
    assert front.ports() == ports
    assert front.connect("support1", node).call("GET", key).code == "NOBUDGET"


def test_upgrades_under_load_refuse_repeat_and_lose_nothing(gate, redis, clock):
    """The clock creeps, so that a slow machine does not make a slow client."""
    proxy = gate({"workers": 2}, env=clock.environment)
    with clock.creeping(), Load(proxy, regulars=3, newcomers=2) as load:
        for turn in range(2, 6):
            load.go_on(20)
            upgrade(proxy, until="upgrading")
            wait_for(lambda: proxy.log.count("info ready") == turn)
        load.go_on(20)
    proxy.stop()
    assert load.check(redis) == 0 and runs(proxy) == ["start", "stop"] * 5


def test_a_member_of_a_fleet_upgrades(gate, redis, start_redis, tmp_path):
    store = start_redis()
    one, two = (gate(with_console(member(name, store.url)), start=False) for name in ("one", "two"))
    start_all([one, two])
    token = one.connect("oncall").call("GATE", "TOKEN", "why", "SET", "k")
    lead = two.connect("lead")

    upgrade(one, until="upgrading")
    assert lead.call("GATE", "FREEZE", "why") == "OK"
    assert is_frozen(one) and "frozen" in Visitor(one, "oncall").call("XADD", "s", "*", "a", 1)
    wait_for(lambda: runs(one) == ["start", "stop", "start"])
    assert is_frozen(one) and lead.call("GATE", "THAW", "why") == "OK" and not is_frozen(one)
    assert store.call("HEXISTS", "respgate:entries", token)
    assert scrape(two)["fleet_proxies"] == 2 and "also named" not in one.log + two.log

    assert lead.call("GATE", "FREEZE", "why") == "OK"
    two.stop()
    with store.paused():
        upgrade(one, until="metrics: listening")
        assert fetch(one, "/readyz")[0] == 200 and is_frozen(one)


def test_a_member_keeps_its_place_in_the_fleet_and_so_serves_at_once(gate, start_redis, clock,
                                                                     tmp_path):
    store, key = start_redis(), tmp_path / "mask.key"
    key.write_text("k" * 32)
    policy = {**member("one", store.url), "masking": {"hash_key": key}}
    one, two = gate(policy, start=False), gate(member("two", store.url))
    one._launch([PROGRAM, "serve", "-c", one.path], "metrics: listening", env=clock.environment)

    def milliseconds_until(words, count, step=2):
        steps = []
        wait_for(lambda: one.log.count(words) == count or steps.append(clock.advance(step)), words)
        return step * len(steps)

    milliseconds_until("info ready", 1, step=100)
    with Client(one.port()):  # the handover waits for its handshake
        wait_for_rest()
        upgrade(one, until="upgrading")
        key.write_text("")
    milliseconds_until("for a file to be mended", 1)
    lead = two.connect("lead")
    lead.send("GATE", "FREEZE", "why")
    assert "is not confirmed by: one" in lead.read()
    key.write_text("k" * 32)
    wait_for(lambda: one.log.count("metrics: listening") == 2)
    assert milliseconds_until("info ready", 2) < 50 and is_frozen(one)

    one.rewrite(monitored())
    upgrade(one, until="upgrading")
    milliseconds_until("info ready", 3)
    wait_metric([two], "fleet_proxies", 1)


def test_systemd_is_told_of_each_change(gate, redis, tmp_path):
    program, proxy = install(tmp_path / "respgate"), gate(start=False)
    with Manager(tmp_path / "notify") as manager:
        proxy.start(executable=program, env={**os.environ, **manager.environment})
        first = manager.report()
        assert first["READY"] == "1" and first["STATUS"].startswith("Serving since 20")

        for policy in {"version": 0}, {}:
            proxy.rewrite(policy)
            proxy.process.send_signal(signal.SIGHUP)
            assert manager.report().keys() == {"RELOADING", "MONOTONIC_USEC"}
            assert manager.report() == {"READY": "1"}

        upgrade(proxy)
        assert manager.report()["RELOADING"] == "1"
        second = manager.report()
        assert second["READY"] == "1" and "Serving" < first["STATUS"] < second["STATUS"]
        program.unlink()
        upgrade(proxy, until=FAILED)
        assert manager.report()["STATUS"].startswith("Upgrade failed at 20")

        proxy.process.send_signal(signal.SIGTERM)
        assert manager.report() == {
            "STOPPING": "1", "STATUS": "Stopping", "EXTEND_TIMEOUT_USEC": "15000000"}
        assert proxy.process.wait(TIMEOUT) == 0
