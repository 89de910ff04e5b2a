"""What the proxy records, and how `audit list` and `audit report` show it."""

import csv
import io
import json
import re
import subprocess
from pathlib import Path

from harness import READ, UNRESTRICTED
from harness.process import PROGRAM, TIMEOUT
from harness.report import Page
from harness.trail import CARD, MASKS, audit, json_lines, key_of, open_table, verify

STANDING = [{"allow": UNRESTRICTED, "standing_reason": "order pipeline"}]


def count_events(records):
    return sum(record.get("times", 0 if record.get("continues") else 1) for record in records)


def test_a_users_level_decides_what_is_recorded(gate, redis):
    redis.call("SET", "orders:1", CARD)
    proxy = gate({**MASKS, "users": {
        level: {"service": True, "record": level, "grants": STANDING}
        for level in ("all", "governed", "summary")}})
    commands = [("SET", "plain", "stored-value"), ("GET", "plain"), ("GET", "orders:1"),
                ("XADD", "jobs", "*", "field", "stored-value"), ("XRANGE", "jobs", "-", "+"),
                ("XTRIM", "jobs", "MAXLEN", 1)]
    for level in "all", "governed", "summary":
        proxy.connect(level).pipeline(*commands * 5)
    proxy.stop()

    everything = [command[:2] for command in commands]
    for level, expected in ("all", everything), ("governed", everything[2:]):
        records = [record for record in proxy.records(user=level) if "keys" in record]
        assert [(record["command"], *record["keys"]) for record in records] == expected * 5
    folded = [record for record in proxy.records(user="summary") if "keys" in record]
    assert [(record["command"], *record["keys"], record.get("times")) for record in folded] == [
        *((*command, None) for command in everything[2:]),
        *((name, key.replace("1", "*"), 4) for name, key in everything[2:])]
    assert all(record["unmasked"] == ["card"] for record in proxy.records(keys=["orders:1"]))
    stored = (proxy.store / "data.mdb").read_bytes()
    assert not any(secret in stored for secret in (CARD, b"stored-value", b"secret-of"))


def test_floods_fold_and_long_lists_split_with_nothing_lost(gate):
    proxy = gate()
    reader = proxy.connect("support1")
    reader.pipeline(*[("SET", "same", 1)] * 200)
    reader.pipeline(*[("DEL", f"key{n}") for n in range(500)])
    keys = [f"a-rather-long-key-{n}" for n in range(2500)]
    reader.call("MGET", *keys)
    proxy.stop()

    assert [record.get("times") for record in proxy.records(command="SET")] == [None, 199]
    varied = proxy.records(command="DEL")
    assert count_events(varied) == 500 and len(varied) < 110
    parts = proxy.records(command="MGET")
    assert [key for part in parts for key in part["keys"]] == keys
    assert len(parts) > 1 and count_events(parts) == 1 and "continues" not in parts[-1]


def test_a_lost_link_is_an_unknown_outcome_and_a_crash_is_noted(gate, redis):
    proxy = gate()
    client = proxy.connect("oncall")
    client.send("REASON", "drain it", "BLPOP", "jobs", 0)
    redis.wait_blocked(1)
    redis.call("CLIENT", "KILL", "TYPE", "normal")
    [outcome] = proxy.wait_records(outcome="unknown")
    [intent] = proxy.records(event="intent")
    assert (outcome["command"], outcome["intent"]) == ("BLPOP", intent["seq"])

    proxy.kill()
    proxy.start()
    proxy.restart()
    notes = ["unclean" in record.get("note", "") for record in proxy.records(event="start")]
    assert notes == [False, True, False]
    verify(proxy)


def test_each_filter_and_format(gate, redis):
    redis.call("SET", "orders:1", CARD)
    redis.call("XGROUP", "CREATE", "jobs", "g", "$", "MKSTREAM")
    proxy = gate({**MASKS, "connections": {"cache": {}}})
    proxy.connect("support1").call("GET", "orders:1")
    proxy.connect("oncall").call("GET", "orders:1")
    proxy.connect("support1", connection="cache").call("DEL", b"odd\xff")
    proxy.connect("oncall").call("REASON", "replay", "XGROUP", "SETID", "jobs", "g", 0)
    proxy.stop()
    trail = proxy.records()
    middle = trail[len(trail) // 2]["time"]

    cases = [
        (["--user", "oncall"], lambda r: r.get("user") == "oncall"),
        (["--connection", "cache"], lambda r: r.get("connection") == "cache"),
        (["--event", "refusal"], lambda r: r["event"] == "refusal"),
        (["--key", "ord*:?"], lambda r: r.get("keys") == ["orders:1"]),
        (["--key", b"*\xff"], lambda r: r.get("command") == "DEL"),
        (["--command", "xgroup"], lambda r: r.get("command") == "XGROUP SETID"),
        (["--command", "Xgroup|setid"], lambda r: r.get("command") == "XGROUP SETID"),
        (["--unmasked"], lambda r: (r.get("user"), r["event"]) == ("oncall", "read")),
        (["--user", "support1", "--command", "get"], lambda r: "masked" in r),
        (["--since", middle], lambda r: r["time"] >= middle),
        (["--until", middle], lambda r: r["time"] < middle),
        (["--since", "1h", "--until", "2999-01-01"], lambda r: True),
        (["--after", 3, "--limit", 2], lambda r: r["seq"] in (4, 5)),
    ]
    for options, wanted in cases:
        found = json_lines(audit("list", "-c", proxy.path, "--format", "jsonl", *options))
        assert found and found == list(filter(wanted, trail)), options
    for options in ["--until", "1h"], ["--key", "orders"], ["--after", len(trail)]:
        assert audit("list", "-c", proxy.path, "--format", "jsonl", *options) == ""

    rows = list(csv.DictReader(io.StringIO(audit("list", "-c", proxy.path, "--format", "csv"))))
    assert [(row["seq"], row["event"], row["reason"], row["hash"]) for row in rows] == [
        (str(r["seq"]), r["event"], r.get("reason", ""), r["hash"]) for r in trail]
    page = Path(__file__).parents[2] / "docs/reference/trail.md"
    manual = page.read_text().split("## Records")[1].split("###")[0]
    members = re.findall(r"\w+", " ".join(re.findall(r"(?m)^\| (`.*?) \|", manual)))
    assert set(members) <= set(rows[0])
    assert list(rows[0]) == (
        "seq time event user address client connection environment node db command keys channels "
        "args outcome cause reason reason_source approver intent count masked unmasked effect note "
        "times continues hash proxy service serial destructive possible touched access "
        "via fields ids lifted supervised request state requester cost").split()
    table = audit("list", "-c", proxy.path)
    assert re.findall(r"(?m)^\d+", table) == [str(record["seq"]) for record in trail]
    assert re.search(r"oncall +read +main +ok +GET orders:1 count=1 UNMASKED=card lifted=1\n",
                     table)


def test_a_shipper_resumes_with_no_gap_or_repeat(gate):
    proxy = gate()
    shipped = []
    for round_number in range(3):
        after = shipped[-1]["seq"] if shipped else 0
        with subprocess.Popen(["timeout", str(TIMEOUT), PROGRAM, "audit", "list", "-c", proxy.path,
                               "--format", "jsonl", "--follow", "--after", str(after)],
                              stdout=subprocess.PIPE) as follower:
            shipped.append(json.loads(follower.stdout.readline()))
            proxy.restart()
            proxy.connect("oncall").pipeline(*[("GET", f"{round_number}:{n}") for n in range(300)])
            while shipped[-1].get("keys") != [f"{round_number}:150"]:
                shipped.append(json.loads(follower.stdout.readline()))
            follower.terminate()
    assert shipped == proxy.records()[:len(shipped)]


def test_what_users_wrote_stays_text(gate, tmp_path):
    reason = '=cmd|"x"\n\x1b[2J\u202e</td><script>alert(1)</script>&amp;'
    key = "orders:<img src=x onerror=y>,\r"
    proxy = gate(MASKS)
    client = proxy.connect("oncall")
    client.pipeline(("REASON", reason, "XTRIM", key, "MAXLEN", 1), ("SET", key, 1), ("GET", key))
    proxy.stop()
    assert proxy.records(event="intent")[0]["reason"] == reason

    shown = r'=cmd|"x"\x0a\x1b[2J\xe2\x80\xae</td><script>alert(1)</script>&amp;'
    table = audit("list", "-c", proxy.path)
    sheet = audit("list", "-c", proxy.path, "--format", "csv")
    assert not re.search("[\x1b\r\u202e]", table + sheet)
    assert 'reason="{}"'.format(shown.replace('"', r"\x22")) in table
    assert sheet.count("\n") == len(proxy.records()) + 1
    assert {row["reason"] for row in csv.DictReader(io.StringIO(sheet))} == {"", "'" + shown}

    audit("report", "-c", proxy.path, "-o", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert not page.names & {"script", "img", "link", "src", "href", "onerror"}
    assert page.tables["Destructive commands"][0][3] == f"{shown} given"
    assert page.tables["Unmasked reads, by user, key and rule"][0][1] == key[:-1] + r"\x0d"


def test_the_report_counts_what_happened(gate, redis, tmp_path):
    redis.call("MSET", "orders:1", CARD, "orders:2", CARD)
    proxy = gate({**MASKS, "users": {
        "worker": {"service": True, "record": "summary", "grants": STANDING},
        "support1": {"roles": None, "grants": [{"allow": READ}]}}})
    proxy.connect("worker").pipeline(
        *[("GET", "orders:1"), ("XADD", "jobs", "MAXLEN", 5, "*", "a", 1)] * 7,
        ("XADD", "uncapped", "*", "a", 1))
    proxy.connect("support1").pipeline(("GET", "orders:1"), *[("FLUSHALL",)] * 3)
    proxy.restart()
    since = proxy.records(event="start")[1]["time"]
    oncall = proxy.connect("oncall")
    oncall.pipeline(("MGET", "orders:1", "orders:2"), ("GET", "orders:2"),
                    ("REASON", "too long", "XTRIM", "jobs", "MAXLEN", 1),
                    ("REASON", "by hand", "XADD", "jobs", "*", "a", 1))
    oncall.send("REASON", "drain it", "BLPOP", "empty", 0)
    proxy.wait_records(event="intent", command="BLPOP")
    proxy.kill()

    def report(*options, status=0):
        audit("report", "--path", proxy.store, "-o", tmp_path / "page.html", *options,
              status=status)
        return Page(tmp_path / "page.html").tables

    def cells(heading, *columns):
        return [[row[column] for column in columns] for row in tables[heading]]

    trusted = "--public-key", proxy.pki.audit_public_key
    tables = report(*trusted)
    assert "The trail is whole" in tables and "Activity" in tables
    assert cells("Unmasked reads, by user and rule", 0, 2, 3) == [
        ["oncall", "card", "2"], ["worker service", "card", "7"]]
    assert cells("Unmasked reads, by user, key and rule", 0, 1, 3) == [
        ["oncall main", "orders:1", "1"], ["oncall main", "orders:2", "2"],
        ["worker service main", "orders:*", "6"], ["worker service main", "orders:1", "1"]]
    assert cells("Destructive commands", 2, 3) == [["XTRIM jobs MAXLEN 1", "too long given"]]
    [trim] = proxy.records(event="write", command="XTRIM")
    assert cells("Destructive commands", 0) == [
        [f"{trim['seq']} {trim['time'][:19].replace('T', ' ')}"]]
    assert cells("Destructive commands under a standing reason", 1, 2, 3) == [
        ["XADD jobs", "order pipeline", "7"]]
    assert cells("Other commands with a reason", 3) == [["by hand given"]]
    assert cells("Commands with no recorded outcome", 3) == [["drain it given"]]
    assert cells("Refusals and failed logins", 0, 1, 3) == [["support1 main", "FLUSHALL", "3"]]

    tables = report("--since", since, status=1)
    assert "The trail is not proved whole" in tables
    assert cells("Unmasked reads, by user and rule", 0) == [["oncall"]]
    assert report("--until", since, *trusted)["Destructive commands"] == []
    with open_table(proxy.store, "records") as records:
        del records[key_of(4)]
    assert "Verification failed" in report(*trusted, status=1)
    assert "cannot write" in audit("report", "-c", proxy.path, "-o", tmp_path / "no/x", status=1)


def test_a_report_never_replaces_what_it_reports_on(gate, tmp_path):
    proxy = gate()
    proxy.stop()
    export = tmp_path / "trail.jsonl"
    export.write_text(audit("export", "-c", proxy.path))
    for source, output in (["--file", export], export), (["-c", proxy.path], proxy.path), (
            ["-c", proxy.path], proxy.store / "data.mdb"):
        before = output.read_bytes()
        assert "is not a report" in audit("report", *source, "-o", output, status=1)
        assert output.read_bytes() == before


def test_the_report_names_the_keys_of_a_request_for_approval(gate, tmp_path):
    proxy = gate({"environments": {"test": {"approvals": 1}}})
    proxy.connect("oncall").call("REASON", "too long", "XTRIM", "jobs", "MAXLEN", 1)
    proxy.stop()
    audit("report", "-c", proxy.path, "-o", tmp_path / "page.html")
    rows = Page(tmp_path / "page.html").tables["Changes to the controls"]
    [detail] = [row[3] for row in rows if row[1] == "approval"]
    assert detail.startswith("XTRIM jobs MAXLEN 1 ap_")
