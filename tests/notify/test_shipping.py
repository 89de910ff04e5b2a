"""Shipping the whole trail, to a receiver or with `audit export`, and proving what arrived."""

import json
import subprocess
import sys
from pathlib import Path

from harness import Error, wait_for
from harness.metrics import monitored, scrape
from harness.preload import skip_time
from harness.process import PROGRAM, run
from harness.receiver import GARBAGE, HANG
from harness.rest import wait_for_rest
from harness.trail import audit, reload


def work(proxy, count=50):
    proxy.connect("oncall").pipeline(*[("GET", f"key{n}") for n in range(count)], ("SET", "k", 1))


def head_of(proxy):
    return audit("checkpoint", "-c", proxy.path)


def check(proxy, lines, *options, status=0):
    """As an auditor would: with the public key alone."""
    return audit("verify", "--file", "-", "--public-key", proxy.pki.audit_public_key, *options,
                 input=lines, status=status)


def wait_shipped(proxy, siem):
    wait_for(lambda: siem.taken().decode().endswith(head_of(proxy)), "the head to be shipped")
    return siem.taken().decode()


def start_and_ship(proxy, siem):
    """The record of its policy, a start's last, can reach the disk after the proxy is ready."""
    proxy.start()
    wait_for(lambda: proxy.records()[-1]["event"] == "policy", "the policy's record")
    return wait_shipped(proxy, siem)


def shipping(siem, **settings):
    return {**monitored(), "notify": {"siem": {"format": "records", "url": siem.url}}, **settings}


def test_shipped_lines_verify_through_kills_and_outages(gate, receiver):
    siem = receiver()
    proxy = gate()
    work(proxy)
    reload(proxy, shipping(siem))  # a new target gets the trail from its start
    wait_shipped(proxy, siem)

    # The receiver stores a batch, and the proxy dies before it hears so.
    siem.answer = HANG
    work(proxy)
    wait_for(lambda: siem.posts[-1].answer == HANG)
    proxy.kill()
    siem.refuse()
    proxy.start()
    work(proxy, 3000)
    proxy.wait_log("Connection refused")
    proxy.kill()

    # Not even a final rejection makes it skip a record.
    siem.script = [400, GARBAGE]
    siem.answer = lambda body: 413 if len(body) > 500_000 else 200
    siem.listen()
    start_and_ship(proxy, siem)
    assert scrape(proxy)['notify_failures_total{target="siem"}'] == 3
    assert run(PROGRAM, "notify", "test", "siem", "-c", proxy.path).returncode == 0
    proxy.stop()
    before = len(siem.posts)
    lines = start_and_ship(proxy, siem)
    assert json.loads(siem.posts[before].body.splitlines()[0])["event"] == "stop"

    last = proxy.records()[-1]["seq"]
    assert lines.count('{"seq":') > last and lines.count("respgate-audit:") > 2
    assert f"Records 1 to {last} are whole" in check(proxy, lines, "--whole")
    key = proxy.pki.audit_public_key
    assert run(sys.executable, Path(__file__).parents[1] / "check_export.py", key,
               input=lines).stdout == f"records 1 to {last} are whole\n"
    for command in ["list", "--format", "jsonl"], ["policy"]:
        assert audit(*command, "--file", "-", "--public-key", key, input=lines) == audit(
            *command, "-c", proxy.path)
    assert siem.posts[0].headers["Respgate-Store"] == head_of(proxy).split(":")[2]

    # A cursor that is ahead of its store must not skip what the store goes on to record.
    proxy.stop()
    cursor = proxy.store / "cursors/siem.records"
    cursor.write_text(cursor.read_text().replace(f":{last}:", f":{last + 1000}:"))
    siem.posts.clear()
    proxy.start()
    assert "are whole" in check(proxy, wait_shipped(proxy, siem), "--whole")
    assert "the store was rolled back" in proxy.log


def test_verify_skips_only_exact_repeats_and_names_an_uncovered_tail(gate):
    proxy = gate()
    work(proxy)
    proxy.stop()
    early = audit("export", "-c", proxy.path)
    proxy.start()
    proxy.stop()
    *records, head = audit("export", "-c", proxy.path).splitlines(keepends=True)
    count = early.count("\n") - 1
    rest = audit("export", "-c", proxy.path, "--after", count)
    for lines in early + rest, early + rest + early, early + "".join(records[5:]) + head:
        assert f"1 to {len(records)} are whole" in check(proxy, lines, "--whole")

    false_head = head[:-2] + "01"[head[-2] == "0"] + "\n"
    for lines, finding in [
            (early + "".join(records[count:]),
             f"no head covers records {count + 1} to {len(records)}"),
            (early + records[9].replace("oncall", "nobody"), "record 10 comes again, and differs"),
            (early + "".join(records[count + 1:]) + head, f"record {count + 1} is missing"),
            (early + head, f"record {count + 1} is missing"),
            (early + "".join(records[count:]) + false_head, "signature is false"),
            (rest + records[0], "record 1 is out of place")]:
        assert finding in check(proxy, lines, status=1)
        assert finding in audit("list", "--file", "-", "--public-key", proxy.pki.audit_public_key,
                                input=lines, status=1)


def test_a_repeat_too_far_back_to_compare_is_not_passed(gate):
    proxy = gate()
    for _ in range(7):
        work(proxy, 9500)
    proxy.stop()
    lines = audit("export", "-c", proxy.path).splitlines(keepends=True)
    assert "are whole" in check(proxy, "".join([*lines, lines[-65536]]))
    assert "too far on to be compared" in check(proxy, "".join([*lines, lines[-65537]]), status=1)


def test_export_follows_with_a_cursor_through_a_kill(gate, tmp_path):
    proxy = gate()
    output, cursor = tmp_path / "trail.log", tmp_path / "cursor"
    for cut in '{"seq":7,"time":"20', "":
        with output.open("ab") as file:
            follower = subprocess.Popen([PROGRAM, "audit", "export", "-c", proxy.path, "--follow",
                                         "--cursor", cursor], stdout=file)
        try:
            work(proxy)
            wait_for(lambda: output.read_text().endswith(head_of(proxy)))
        finally:
            follower.kill()
            follower.wait()
        with output.open("a") as file:
            file.write(cut)  # as a kill in the middle of a write leaves it
    assert "are whole" in check(proxy, output.read_text(), "--whole")

    proxy.stop()
    rest = audit("export", "-c", proxy.path, "--cursor", cursor)
    assert rest.endswith(head_of(proxy))
    assert "are whole" in check(proxy, output.read_text() + rest, "--whole")
    assert audit("export", "-c", proxy.path, "--cursor", cursor) == ""
    assert audit("export", "-c", proxy.path, "--after", 5, "--cursor", tmp_path / "new") == audit(
        "export", "-c", proxy.path, "--after", 5)


def test_retention_waits_for_a_target_until_room_runs_short(gate, receiver, clock_skip):
    siem = receiver(listening=False)
    proxy = gate(shipping(siem, audit={"retention": "1h", "max_size": "512KiB"}), env=clock_skip)
    work(proxy)
    proxy.stop()
    skip_time(clock_skip, 86400)
    proxy.start()
    work(proxy)
    skip_time(clock_skip, 10)
    wait_for_rest(1.1)
    assert proxy.records()[0]["seq"] == 1

    siem.listen()
    skip_time(clock_skip, 60)
    proxy.wait_records(event="prune")
    assert "Records 1 to" in check(proxy, wait_shipped(proxy, siem), "--whole")

    siem.refuse()
    client = proxy.connect("oncall")
    wait_for(lambda: isinstance(client.pipeline(*[("GET", "k" * 500)] * 10)[-1], Error))
    skip_time(clock_skip, 86400)
    wait_for(lambda: client.call("GET", "k") == b"1", "room to be made")
    wait_for_rest()  # an attempt that read the records before they went would deliver them all
    siem.listen()
    skip_time(clock_skip, 60)
    first, last = map(int, proxy.wait_log(r"retention removed records (\d+) to (\d+)").groups())
    assert f"record {first} is missing" in check(proxy, wait_shipped(proxy, siem), status=1)
    assert scrape(proxy)['notify_lost_records_total{target="siem"}'] == last - first + 1


def test_a_target_that_is_behind_does_not_keep_a_full_store_from_starting(gate, receiver,
                                                                          clock_skip):
    siem = receiver(listening=False)
    proxy = gate(shipping(siem))
    work(proxy, 3000)
    proxy.stop()
    skip_time(clock_skip, 86400)
    proxy.rewrite(shipping(siem, audit={"retention": "1h", "max_size": "256KiB"}))
    proxy.start(env=clock_skip)
    wait_for(lambda: proxy.connect("oncall").call("GET", "k") == b"1", "room to be made")
    proxy.wait_log("retention removed records 1 to")
