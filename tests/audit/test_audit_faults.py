"""The trail when the disk fails or stalls, the store fills, or the proxy is killed.

RESPGATE_KILLS sets how many times it is killed (default: 5).
"""

import concurrent.futures
import contextlib
import itertools
import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import Closed, Error, StartFailed, encode, wait_for
from harness.disks import fill, wait_until_old
from harness.preload import preloading, set_clock_ahead, skip_time
from harness.process import PROGRAM, run
from harness.trail import CARD, MASKS, audit, key_of, open_table, reload, verify

TESTS = Path(__file__).parents[1]
READ_CARD = "GET", "orders:1"
TRIM = "REASON", "too long", "XTRIM", "jobs", "MAXLEN", 1
YEAR = 365 * 86400
NO_LOGIN = {"users": {"default": {"nopass": True, "roles": ["operator"]}}}


def connect_three(proxy):
    clients = [proxy.connect("oncall") for _ in range(3)]
    for client in clients:
        client.call("GET", "warm")
    proxy.wait_records(3, command="GET")
    return clients


def assert_refused(client, redis):
    before = redis.calls("GET"), redis.calls("XTRIM")
    assert [reply.code for reply in client.pipeline(READ_CARD, TRIM)] == ["NOAUDIT"] * 2
    assert (redis.calls("GET"), redis.calls("XTRIM")) == before
    assert client.call("PING") == "PONG"


def wait_for_service(client):
    wait_for(lambda: client.call(*READ_CARD) == CARD, "service to return")


@pytest.mark.parametrize("step", ["sync", "header"])
def test_the_sync_comes_before_the_reply_and_the_command(shaky, redis, step):
    proxy, fault = shaky
    reader, trimmer, _ = connect_three(proxy)
    for client, command, reply in (reader, READ_CARD, CARD), (trimmer, TRIM, 2):
        with fault(f"hold-{step}") as wait_until_met:
            client.send(*command)
            wait_until_met()
            assert client.is_silent() and redis.calls("XTRIM") == 0
        assert client.read() == reply


@pytest.mark.parametrize("step", ["write", "sync", "header"])
def test_a_failing_disk_stops_service_until_it_mends(shaky, redis, step):
    proxy, fault = shaky
    reader, trimmer, latecomer = connect_three(proxy)
    with fault(f"fail-{step}"):
        with fault(f"hold-{step}") as wait_until_met:  # so that both are in flight when it fails
            reader.send(*READ_CARD)
            wait_until_met()
            trimmer.send(*TRIM)
            assert trimmer.is_silent(0.05)
        proxy.wait_log("cannot write the audit store")
        wait_for(lambda: isinstance(latecomer.call("GET", "plain"), Error))
        assert_refused(latecomer, redis)
        assert reader.is_silent(0.5) and redis.calls("XTRIM") == 0  # across two retries
    assert reader.read() == CARD
    proxy.wait_log("can be written again")
    wait_for_service(latecomer)
    trimmed = trimmer.read()
    assert trimmed == 2 or (trimmed.code == "NOAUDIT" and trimmer.call(*TRIM) == 2)
    proxy.stop()
    assert len(proxy.records(unmasked=["card"])) == 2
    assert len(proxy.records(event="write", command="XTRIM")) == 1
    assert proxy.records(cause="NOAUDIT")
    verify(proxy)


def test_a_held_reply_is_given_up_after_30_seconds(shaky):
    proxy, fault = shaky
    reader, _, _ = connect_three(proxy)
    with fault("fail-sync") as wait_until_met:
        reader.send(*READ_CARD)
        wait_until_met()
        skip_time(proxy.environment, 20)
        assert reader.is_silent(0.3)  # across a retry
        skip_time(proxy.environment, 10)
        assert reader.is_closed(within=8)  # before it would be by the true time alone
        proxy.wait_log("its reply waited 30 s")
    assert proxy.wait_records(unmasked=["card"])


def wait_for_refusals(proxy, client, redis, cause):
    proxy.wait_log(cause)
    assert_refused(client, redis)


def skip_until_exit(proxy):
    """Send SIGTERM, hurry the clock until the proxy has gone, and return its exit status."""
    proxy.process.send_signal(signal.SIGTERM)
    wait_for(lambda: skip_time(proxy.environment, 1) or proxy.process.poll() is not None)
    process, proxy.process = proxy.process, None
    return process.returncode


@pytest.mark.parametrize("step", ["write", "sync"])
def test_a_hung_disk_stops_service_until_it_answers(shaky, redis, step):
    proxy, fault = shaky
    reader, _, latecomer = connect_three(proxy)
    with fault(f"hold-{step}") as wait_until_met:
        reader.send(*READ_CARD)
        wait_until_met()
        skip_time(proxy.environment, 5)
        wait_for_refusals(proxy, latecomer, redis, "has not answered for 5 s")
        assert reader.is_silent(0.05)
    assert reader.read() == CARD
    proxy.wait_log("answers again")
    wait_for_service(latecomer)
    proxy.stop()
    verify(proxy)


def test_sigterm_ends_a_proxy_whose_disk_hangs(shaky):
    proxy, fault = shaky
    proxy.wait_records(event="policy")
    with fault("hold-sync") as wait_until_met:
        assert proxy.connect().call("AUTH", "oncall", "wrong").code == "WRONGPASS"
        wait_until_met()
        assert skip_until_exit(proxy) == 1
    assert "2 audit records are lost" in proxy.log  # the login and the stop
    proxy.start(env=None)  # on the true clock
    verify(proxy)


def test_a_start_on_a_hung_disk_is_given_up(shaky):
    proxy, fault = shaky
    proxy.stop()
    with fault("hold-sync") as wait_until_met, subprocess.Popen(
            [PROGRAM, "serve", "-c", proxy.path], env=proxy.environment, text=True,
            stderr=subprocess.PIPE) as process:
        try:
            wait_until_met()
            # Again and again, as the disk can hang before the start has set its deadline.
            wait_for(lambda: skip_time(proxy.environment, 10) or process.poll() is not None)
            assert "has not answered for 10 s" in process.communicate()[1]
            assert process.returncode == 1
        finally:
            process.kill()


@pytest.mark.parametrize("change, cause", [
    ("overwritten", "replaced by an older"), ("swapped", "replaced by an older"),
    ("truncated", "truncated"), ("deleted", "deleted"), ("moved", "folder was renamed"),
])
def test_a_store_that_is_changed_from_outside_is_noticed(shaky, redis, change, cause):
    proxy, _ = shaky
    data, aside = proxy.store / "data.mdb", proxy.store.with_name("aside")
    proxy.wait_records(event="policy")
    older = data.read_bytes()
    client = connect_three(proxy)[0]
    assert client.call(*READ_CARD) == CARD  # so no commit is under way
    current = data.read_bytes()
    with proxy.paused():
        if change == "moved":
            proxy.store.rename(aside)
        elif change == "deleted":
            data.unlink()
        elif change == "swapped":
            data.rename(aside)
            data.write_bytes(older)
        else:  # at full length, so that its size does not give it away
            data.write_bytes(older.ljust(len(current), b"\0") if change == "overwritten" else b"")
    if change != "moved":  # which is left to be noticed while the proxy is idle
        client.send(*READ_CARD)
    proxy.wait_log(f"cannot write the audit store .*{cause}.*; (put|move it) back")
    other = proxy.connect("oncall")
    wait_for(lambda: isinstance(other.call("GET", "plain"), Error))
    assert_refused(other, redis)
    assert client.is_silent(0.05)

    if change == "moved":
        aside.rename(proxy.store)
    else:
        aside.write_bytes(current)
        aside.rename(data)
    wait_for_service(other)
    proxy.stop()
    verify(proxy)


@pytest.mark.parametrize("step, cause", [("begin", "truncated while in use"),
                                         ("sync", "overwritten or truncated during a commit")])
def test_a_store_that_is_changed_during_a_commit_is_noticed(shaky, redis, step, cause):
    proxy, fault = shaky
    data = proxy.store / "data.mdb"
    reader, _, latecomer = connect_three(proxy)
    assert reader.call(*READ_CARD) == CARD
    older = data.read_bytes()
    with fault(f"hold-{step}") as wait_until_met:
        assert reader.call("GET", "plain") is None
        wait_until_met()
        data.write_bytes(older.ljust(data.stat().st_size, b"\0") if step == "sync" else b"")
    wait_for_refusals(proxy, latecomer, redis, cause)
    assert skip_until_exit(proxy) == 1
    assert "4 audit records are lost" in proxy.log  # that GET, two refusals and the stop


def test_a_full_disk_is_named(shaky, redis):
    proxy, fault = shaky
    reader, _, latecomer = connect_three(proxy)
    with fault("fail-space"):
        reader.send(*READ_CARD)
        wait_for_refusals(proxy, latecomer, redis, "run out of space")
    assert reader.read() == CARD
    proxy.stop()
    for _ in "with a store", "with none":
        with fault("fail-space"), pytest.raises(StartFailed) as failure:
            proxy.start()
        assert "run out of space" in failure.value.log.splitlines()[-1]
        for file in proxy.store.iterdir():
            file.unlink()


def test_a_limit_on_address_space_names_the_setting(gate):
    if re.search(rb"__[at]san_init", Path(PROGRAM).read_bytes()):
        pytest.skip("a sanitizer cannot start under such a limit")
    proxy = gate({"audit": {"max_size": "8GiB"}}, start=False)
    with pytest.raises(StartFailed) as failure:
        proxy.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)))
    assert "audit.max_size needs 8192 MiB" in failure.value.log
    assert "aside" not in failure.value.log


def test_a_jump_of_the_clock_counts_only_if_it_lasts(shaky):
    proxy, _ = shaky
    reload(proxy, {**MASKS, "audit": {"retention": "30d"}})
    client = connect_three(proxy)[0]
    tomorrow = time.strftime("%FT%T", time.gmtime(time.time() + 86400))

    set_clock_ahead(proxy.environment, YEAR)
    assert client.call(*READ_CARD) == CARD
    reload(proxy, {**MASKS, "audit": {"retention": "31d"}})  # which prunes at once
    proxy.wait_log(f"the clock jumped {YEAR} s ahead")
    set_clock_ahead(proxy.environment, 0)
    assert client.call(*READ_CARD) == CARD
    trail = proxy.records()
    assert trail[0]["seq"] == 1 and trail[-1]["time"] < tomorrow

    set_clock_ahead(proxy.environment, 2 * 86400)
    assert client.call(*READ_CARD) == CARD
    skip_time(proxy.environment, 10)
    assert client.call(*READ_CARD) == CARD
    assert proxy.records()[-1]["time"] > tomorrow
    proxy.wait_log("stayed 172800 s ahead")

    set_clock_ahead(proxy.environment, 0)
    assert client.call(*READ_CARD) == CARD
    skip_time(proxy.environment, 10)
    assert client.call(*READ_CARD) == CARD
    proxy.wait_log("stayed 172800 s back")
    times = [record["time"] for record in proxy.records()]
    assert times == sorted(times)


def limited(**settings):
    return {**MASKS, "audit": {"max_size": "512KiB", **settings}}


def test_a_full_store_refuses_until_it_is_given_room(gate, stocked):
    proxy = gate(limited())
    fill(proxy.connect("oncall"))
    proxy.wait_log("(?s)80%.*is full")
    proxy.restart()
    client = proxy.connect("oncall")
    assert_refused(client, stocked)
    assert (proxy.store / "data.mdb").stat().st_size <= 512 << 10

    reload(proxy, limited(max_size="1MiB"))
    wait_for_service(client)
    fill(client)
    assert_refused(client, stocked)
    reload(proxy, limited(max_size="1MiB", retention="1s"))
    wait_for_service(client)
    assert client.call(*TRIM) == 2
    proxy.stop()
    assert "removed by retention" in verify(proxy)


@pytest.mark.parametrize("restart", [False, True])
def test_retention_frees_a_store_with_no_page_to_spare(gate, stocked, restart):
    proxy = gate(limited())
    client = proxy.connect("oncall")
    fill(client)

    def use_up_the_reserve():
        reload(proxy, limited(max_size="256KiB"))
        client.pipeline(*[("REASON", f"{n}" * 1000, "SET", "k", 1) for n in range(9)])
        return "has reached audit.max_size" in proxy.log

    wait_for(use_up_the_reserve)
    wait_until_old(proxy.records()[-1], 1)
    if restart:
        proxy.kill()
        proxy.rewrite(limited(max_size="256KiB", retention="1s"))
        proxy.start()
        client = proxy.connect("oncall")
    else:
        reload(proxy, limited(max_size="256KiB", retention="1s"))
    wait_for_service(client)
    for _ in range(10):
        assert client.call(*READ_CARD) == CARD
    proxy.stop()
    assert (proxy.store / "data.mdb").stat().st_size < 640 << 10
    verify(proxy)


@pytest.mark.parametrize("has_history", [False, True])
def test_retention_frees_a_store_that_work_in_flight_has_overrun(gate, stocked, has_history):
    # With no login on record, the store holds too few records for a prune.
    proxy = gate({**limited(), **NO_LOGIN})
    client = connect_three(proxy)[0] if has_history else proxy.connect()
    client.call("MGET", *[f"{n:01000}" for n in range(700)])
    proxy.wait_log("has reached audit.max_size")
    reload(proxy, {**limited(retention="1s"), **NO_LOGIN})
    wait_for_service(client)
    proxy.stop()
    assert "removed by retention" in verify(proxy)


def test_retention_removes_only_the_old_and_accounts_for_them(gate):
    proxy = gate()
    client = proxy.connect("oncall")
    for _ in range(5):
        client.pipeline(*[("GET", "old")] * 4200)  # more than one commit removes
    proxy.stop()
    early = audit("checkpoint", "-c", proxy.path)
    last = proxy.records(event="stop")[0]
    wait_until_old(last, 1)

    # Started with a retention, and killed before its own records are that old.
    proxy.rewrite({"audit": {"retention": "1s"}})
    proxy.start()
    wait_for(lambda: int(audit("checkpoint", "-c", proxy.path).split(":")[4]) >= last["seq"] + 4,
             "a start, a policy and two prunes")
    proxy.kill()
    trail = proxy.records()
    *_, prune = [record for record in trail if record["event"] == "prune"]
    assert prune["effect"]["through"] == trail[0]["seq"] - 1 >= last["seq"]
    assert prune["effect"]["before"] <= trail[0]["time"]
    assert f"Records 1 to {trail[0]['seq'] - 1} were removed by retention" in verify(proxy)
    if prune["effect"]["through"] == last["seq"]:
        assert "agrees" in verify(proxy, "--checkpoint", early)
    export = audit("export", "-c", proxy.path)
    assert run(sys.executable, TESTS / "check_export.py", proxy.pki.audit_public_key,
               input=export).returncode == 0
    for command in "list", "export":
        assert "records 6 to " in audit(command, "-c", proxy.path, "--after", 5, status=1)

    first, rest = export.split("\n", 1)
    for changed, finding in (rest, "no prune record"), (first.replace("Z", "z") + "\n" + rest,
                                                        f"record {trail[0]['seq']} is edited"):
        assert finding in audit("verify", "--file", "-", input=changed, status=1)


def test_backdated_records_are_not_pruned(gate):
    proxy = gate({"audit": {"retention": "400d"}})
    proxy.connect("oncall").pipeline(*[("GET", "recent")] * 10)
    proxy.stop()
    with open_table(proxy.store, "records") as records:
        for key in map(key_of, range(1, 9)):
            records[key] = records[key].replace(b'"time":"20', b'"time":"19')
    proxy.start()
    proxy.wait_log("cannot prune .* record 8 is edited")
    assert "record 1 is edited" in verify(proxy, status=1)


def work_until_cut_off(client, names, shown):
    """Read cards and trim streams, each key once, and note the keys whose card arrived."""
    with contextlib.suppress(Closed, OSError):
        for _ in range(100000):
            batch = [next(names) for _ in range(4)]
            client.send_bytes(b"".join(
                encode("MGET", "orders:1", f"orders:{n}") + encode("GET", "unwaited")
                + encode("REASON", "load", "XADD", "ran", "MAXLEN", 10**9 + n, "*", "n", n)
                for n in batch))
            for n in batch:
                assert client.read() == [CARD, None]
                shown.append(f"orders:{n}")
                assert [client.read(), type(client.read())] == [None, bytes]


def test_no_kill_loses_a_record_that_was_waited_for(gate, stocked):
    kills = int(os.environ.get("RESPGATE_KILLS", 5))
    chance = random.Random(kills)
    proxy = gate(MASKS)
    names, shown = itertools.count(2), []
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for _ in range(kills):
            before = len(shown)
            jobs = [pool.submit(work_until_cut_off, client, names, shown)
                    for client in [proxy.connect("oncall") for _ in range(3)]]
            wait_for(lambda: len(shown) > before)
            time.sleep(chance.uniform(0, 0.15))
            proxy.kill()
            for job in jobs:
                job.result()
            verify(proxy)
            proxy.start()
    proxy.stop()

    trail = proxy.records()
    assert [record["seq"] for record in trail] == list(range(1, len(trail) + 1))
    assert set(shown) <= {record["keys"][1] for record in trail if "unmasked" in record}
    ran = {10**9 + int(fields[1]) for _, fields in stocked.call("XRANGE", "ran", "-", "+")}
    assert ran and ran <= {int(r["args"][1]) for r in trail if r["event"] == "intent"}
    assert sum("unclean" in record.get("note", "") for record in trail) == kills
    print(f"{kills} kills, {len(shown)} unmasked replies, {len(ran)} reasoned commands")
    verify(proxy)


def test_two_processes_with_one_id_are_told_the_cause(gate, tmp_path):
    def assert_explained(said):
        assert "same process id, 1," in said and "one PID namespace" in said
        assert "aside" not in said and "backup" not in said

    as_pid_1 = preloading(tmp_path, "same_pid")
    proxy = gate(env=as_pid_1)  # on a new store
    assert_explained(audit("list", "--path", proxy.store, env=as_pid_1, status=1))
    assert proxy.connect("oncall").call("SET", "k", "v") == "OK"
    proxy.stop()

    with subprocess.Popen([PROGRAM, "audit", "list", "--follow", "--path", proxy.store],
                          env=as_pid_1, stdout=subprocess.PIPE) as follower:
        try:
            assert follower.stdout.readline()
            with pytest.raises(StartFailed) as failure:
                proxy.start()
            assert_explained(failure.value.log)
        finally:
            follower.kill()
    proxy.start()
    assert proxy.records(command="SET")
    verify(proxy)
