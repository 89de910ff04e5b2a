"""Notices: what people are told, in each format, and what never reaches them or the log."""

import base64
import json
import re
from pathlib import Path

import pytest

from harness import UNRESTRICTED, StartFailed, free_port, password_of, respgate, wait_for
from harness.canary import Canary
from harness.fleet import member, start_all
from harness.metrics import monitored, scrape
from harness.preload import preloading, skip_time
from harness.process import run
from harness.provider import node_environment
from harness.receiver import FLOOD, GARBAGE, HANG, PATH
from harness.rest import wait_for_rest
from harness.streams import fill
from harness.trail import audit, reload
from harness.upgrade import upgrade

CHATS = ["slack", "mattermost", "teams"]
EVERY_EVENT = ["approval", "freeze", "budget", "policy", "destructive", "unmasked"]
KEYS = [b"the-first-signing-secret", b"a-second-signing-secret, of 32 B"]
SECRETS = [f"whsec_{base64.b64encode(key).decode()}" for key in KEYS]
CARD, COOKIE, TOKEN = "4111111111111111", "wombatquince", "Bearer-of-a-header-token"
HOSTILE = ("@channel <!here> <@U1> <at>all</at> *bold* :boom: &amp; ``` ```` ~~~ "
           '[pay](https://evil.example) <https://evil.example|pay> "},{"type":"image')
PEOPLE = {"users": {"lead": {"grants": [{"allow": ["approve", "freeze"]}]}}}


def private(path, text):
    path.touch(0o600)
    path.write_text(text)
    return path


def told(post):
    """Split a chat message into what the service shows as plain text, and all the rest."""
    body = post.json
    if "blocks" in body:
        parts = [block["text"] for block in body["blocks"] if block["type"] == "section"]
        assert len(body["blocks"]) <= 50 and all(len(part["text"]) <= 3000 for part in parts)
        assert all(part["type"] == "plain_text" and not part["emoji"] for part in parts)
    elif "attachments" in body:
        [card] = body["attachments"]
        assert card["contentType"] == "application/vnd.microsoft.card.adaptive"
        parts = [part for block in card["content"]["body"] for part in block.get("inlines", [])]
        assert all(part["type"] == "TextRun" for part in parts) and len(post.body) < 28000
    else:
        assert len(body["text"]) < 4000
        fenced = re.compile(r"(?ms)^(`{3,})\n(.*?)\1")  # the first such run may end the block
        return ([match[2].removesuffix("\n") for match in fenced.finditer(body["text"])],
                fenced.sub("", body["text"]))
    return [part.pop("text") for part in parts], json.dumps(body)


def sentences(chat):
    return [sentence for post in chat.kept() for sentence in told(post)[0]]


def wait_sentence(chat, words):
    return wait_for(lambda: [each for each in sentences(chat) if words in each], words)[0]


def gauge(proxy, name, target):
    return scrape(proxy)[f'notify_{name}{{target="{target}"}}']


def test_each_format_tells_what_happened_as_text_and_holds_no_secret(gate, redis, receiver, pki,
                                                                     tmp_path):
    fill(redis, "s")
    redis.call("SET", f"session:{COOKIE}", CARD)
    redis.call("MSET", *[word for n in range(500) for word in (f"orders:{n}", CARD)])
    ends = {name: receiver(pki) for name in [*CHATS, "webhook", "records", "splunk"]}
    headers = private(tmp_path / "headers", f"\ufeff# ours\r\n\r\nAuthorization: {TOKEN}\r\n")
    targets = {name: {"format": name, "url": end.url, "ca": pki.ca, "headers_file": headers}
               for name, end in ends.items()}
    targets["slack"].update(
        url=None, url_file=private(tmp_path / "url", f"\ufeff{ends['slack'].url} \r\n\r\n"))
    targets["webhook"].update(secret_file=private(tmp_path / "key", SECRETS[0]),
                              events=["approval", "freeze", "destructive"])
    for name in CHATS:
        targets[name]["events"] = EVERY_EVENT
        ends[name].script = [GARBAGE, 200]  # the garbage quotes the address
    policy = {
        "notify": targets, "environments": {"test": {"approvals": 1}},
        "console": {"listen": f"127.0.0.1:{free_port()}", "url": "https://gate.example.com"},
        "connections": {"main": {"secret_names": ["session:*"]}},
        "masks": [{"name": "card", "keys": ["orders:*", "session:*"]}],
        "roles": {"operator": {"budgets": [{"of": "unmasked", "max": 400, "per": "1h"}]}},
        "users": {**PEOPLE["users"], "job": {"service": True, "grants": [{"allow": UNRESTRICTED}]}}}
    proxy = gate(policy)
    oncall, lead = proxy.connect("oncall"), proxy.connect("lead")

    trim = "REASON", f"{HOSTILE} {CARD} session:{COOKIE}", "XTRIM", "s", "MAXLEN", 5
    ticket = re.search(r"ap_\w+", oncall.call(*trim).text)[0]
    assert lead.call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*trim) == 3
    assert proxy.connect("job").call("GET", "orders:1") == CARD.encode()
    assert oncall.call("GET", f"session:{COOKIE}") == CARD.encode()
    assert oncall.pipeline(*[("GET", f"orders:{n}") for n in range(500)])[-1].code == "NOBUDGET"
    reload(proxy, {**policy, "roles": {**policy["roles"], "new": {"grants": [{"allow": "view"}]}}})
    assert lead.call("GATE", "FREEZE", "`" * 1000) == "OK"
    assert lead.call("GATE", "THAW", HOSTILE) == "OK"

    for name in CHATS:
        chat = ends[name]
        assert wait_sentence(chat, "lead thawed main.").endswith(f"Reason: {HOSTILE}")
        assert re.match(r"[\d-]{10} [\d:]{8} UTC: oncall asks for approval of XTRIM s MAXLEN 5 on "
                        rf"main \({ticket}\)\. Cost: 3 to be removed, .*left: 5.*\. Reason: "
                        + re.escape(HOSTILE), wait_sentence(chat, "asks"))
        wait_sentence(chat, "lead approved the request of oncall for XTRIM s MAXLEN 5")
        wait_sentence(chat, "ran XTRIM s MAXLEN 5 on main, approved by lead. Cost: 3 removed")
        wait_sentence(chat, "oncall was stopped by a budget on main, at GET orders:399")
        wait_sentence(chat, "The policy has changed. Added: roles.new.")
        wait_sentence(chat, "lead froze main. Reason: ```")
        reads = [each for each in sentences(chat) if "read 1 value unmasked (card)" in each]
        assert "oncall read" in reads[0] and "GET session:hash:" in reads[0] and len(reads) < 40
        assert sum(int((re.findall(r"(\d+) values in all", each) or [1])[0])
                   for each in reads) == 400
        markup = "".join(told(post)[1] for post in chat.kept())
        assert "https://gate.example.com/#/main/0/approvals" in markup
        assert not re.search(r"evil|channel|here|bold|oncall |`", markup)

    wait_for(lambda: all(b"GATE THAW" in ends[name].taken() for name in ends if name not in CHATS))
    proxy.stop()
    records = proxy.records()
    assert [post.json for post in ends["webhook"].kept()] == [
        record for record in records if record["event"] in ("approval", "freeze")
        or (record["event"] == "write" and record.get("destructive"))]
    events = [json.loads(line) for line in ends["splunk"].taken().splitlines()]
    assert [event["event"] for event in events] == records[:len(events)]

    canary = Canary(CARD, COOKIE, TOKEN, PATH, *map(bytes.decode, KEYS), password_of("oncall"),
                    *(f"127.0.0.1:{end.port}/" for end in ends.values()))
    assert canary.search(json.dumps(SECRETS).encode())
    assert "the answer is not HTTP" in proxy.log and not canary.search(proxy.log.encode())
    assert not canary.search(audit("export", "-c", proxy.path).encode())
    for end in ends.values():
        assert all(post.path == PATH and post.headers["Authorization"] == TOKEN
                   for post in end.posts)
        assert not canary.search(end.taken())


def test_a_notice_names_the_fields_of_a_change(gate, redis, receiver):
    chat = receiver()
    proxy = gate({**PEOPLE, "environments": {"test": {"approvals": 1, "protect": "all"}},
                  "notify": {"chat": {"format": "slack", "url": chat.url, "events": EVERY_EVENT}}})
    oncall, removal = proxy.connect("oncall"), "REASON INC-1 HDEL h card plan".split()
    ticket = re.search(r"ap_\w+", oncall.call(*removal).text)[0]
    assert proxy.connect("lead").call("GATE", "APPROVE", ticket) == "OK"
    assert oncall.call(*removal) == 0
    for start in "asks for approval of", "approved the request of oncall for", "oncall ran":
        wait_sentence(chat, f"{start} HDEL h (fields: card, plan) on main")


def test_a_webhook_is_signed_and_follows_its_files(gate, receiver, tmp_path):
    environment = node_environment()
    old, new = receiver(), receiver()
    old.script = [503]
    url, key = private(tmp_path / "url", old.url), private(tmp_path / "key", SECRETS[0] + "\n")
    proxy = gate({**PEOPLE, "notify": {"hook": {"format": "webhook", "events": "freeze",
                                                "url_file": url, "secret_file": key}}})
    lead = proxy.connect("lead")
    lead.call("GATE", "FREEZE", "étoile ☃")
    wait_for(old.kept)
    key.write_text(SECRETS[1][:20])
    lead.call("GATE", "THAW", "half a secret")
    wait_for(lambda: len(old.kept()) == 2)
    proxy.wait_log("secret_file: line 1 .* earlier contents stay in use")
    key.write_text("\n".join(SECRETS))
    url.write_text(new.url)
    lead.call("GATE", "FREEZE", "two secrets")
    wait_for(new.kept)

    failed, first, second, third = posts = old.posts + new.posts
    assert failed.headers["webhook-id"] == first.headers["webhook-id"]
    assert len({post.headers["webhook-id"] for post in posts}) == 3
    cases = [(0, first, b""), (0, second, b""), (0, third, b""), (1, third, b""),
             (1, first, b""), (0, first, b" ")]
    result = run("node", Path(__file__).parents[1] / "clients/standard_webhooks.js",
                 env=environment, input=json.dumps([
                     (SECRETS[number], dict(post.headers), (post.body + extra).decode())
                     for number, post, extra in cases]))
    assert json.loads(result.stdout) == [True] * 4 + [False] * 2, result.stderr


def test_a_new_address_ends_the_pause_after_a_failure(gate, receiver, tmp_path):
    old, new = receiver(), receiver()
    old.answer = (429, {"Retry-After": "600"})
    url, clock = private(tmp_path / "url", old.url), preloading(tmp_path, "clock_skip")
    proxy = gate({**PEOPLE, "notify": {
        "chat": {"format": "slack", "events": "freeze", "url_file": url}}}, start=False)
    proxy.start(env=clock)
    assert proxy.connect("lead").call("GATE", "FREEZE", "moved") == "OK"
    proxy.wait_log("cannot deliver")
    url.write_text(new.url)
    skip_time(clock, 1)
    wait_sentence(new, "moved")
    assert len(old.posts) == 1


def test_outages_lose_nothing_and_a_rejection_blocks_nothing(gate, receiver, tmp_path):
    down, moody, stuck, elsewhere = receiver(listening=False), receiver(), receiver(), receiver()
    moody.script = [(429, {"Retry-After": "600"}), (307, {"Location": elsewhere.url}), FLOOD, 410]
    stuck.answer = HANG
    key = private(tmp_path / "key", SECRETS[0])
    targets = {"down": {"format": "slack", "url": down.url, "events": "freeze"},
               "stuck": {"format": "teams", "url": stuck.url, "events": "freeze"},
               "moody": {"format": "webhook", "url": moody.url, "events": "freeze",
                         "secret_file": key}}
    policy = {**PEOPLE, **monitored(), "notify": targets}
    clock = preloading(tmp_path, "clock_skip")
    proxy = gate(policy, start=False)
    proxy.start(env=clock)
    lead = proxy.connect("lead")
    reasons = [f"case {n}" for n in range(30)]
    for reason in reasons:
        assert lead.call("GATE", "FREEZE", reason) == "OK"

    wait_for(lambda: gauge(proxy, "failures_total", "moody") and stuck.posts)
    skip_time(clock, 500)
    proxy.wait_log("notify.stuck: cannot deliver: no answer came in time")
    wait_for_rest(0.3)
    assert len(moody.posts) == 1 and gauge(proxy, "lag_seconds", "moody") >= 500
    skip_time(clock, 86400)
    wait_for(lambda: gauge(proxy, "lag_records", "moody") == 0)
    assert [post.json["reason"] for post in moody.kept()] == [reasons[0], *reasons[2:]]
    assert gauge(proxy, "rejected_total", "moody") == 1 and not elsewhere.posts
    assert gauge(proxy, "sent_total", "moody") == 29 and gauge(proxy, "lag_seconds", "moody") == 0
    assert f"record {moody.posts[3].json['seq']} on is given up: it answered 410" in proxy.log
    assert gauge(proxy, "lag_seconds", "down") >= 86400
    assert gauge(proxy, "lag_records", "down") >= 30
    assert proxy.log.count("notify.down: cannot deliver: cannot connect: Connection refused") == 1

    # One target is moved from a receiver that hangs, one is added, and one is removed.
    added = receiver()
    targets = {"stuck": {**targets["stuck"], "url": elsewhere.url}, "down": targets["down"],
               "added": {"format": "mattermost", "url": added.url, "events": "freeze"}}
    reload(proxy, {**policy, "notify": targets})
    lead.call("GATE", "THAW", "over")
    wait_sentence(elsewhere, "over")
    assert len(sentences(elsewhere)) == 31 and len(elsewhere.posts) <= 3
    assert [wait_sentence(added, "over")] == sentences(added)
    assert b"over" not in moody.taken() and 'target="moody"' not in "".join(scrape(proxy))

    assert PATH not in proxy.log
    proxy.stop()
    down.listen()
    proxy.start()
    wait_sentence(down, "over")
    assert [each.rpartition("Reason: ")[2] for each in sentences(down)] == [*reasons, "over"]
    assert len(sentences(elsewhere)) == 31 and len(added.posts) == 1


def test_a_fleet_tells_each_act_once_also_across_an_upgrade(gate, start_redis, receiver):
    store, chat = start_redis(), receiver()
    more = {"notify": {"leads": {"format": "slack", "url": chat.url,
                                 "events": ["approval", "freeze"]}},
            "roles": {"reader": {"may_request": [{"role": "operator", "max": "1h"}]}}}
    one, other = start_all([gate({**member(name, store.url), **more}, start=False)
                            for name in "ab"])
    ticket = one.connect("support1").call("GATE", "REQUEST", "operator", "1h", "case 7").decode()
    lead = other.connect("lead")
    assert wait_for(lambda: lead.call("GATE", "REJECT", ticket, "not now") == "OK")
    assert lead.call("GATE", "FREEZE", "a leak", "SERVICES") == "OK"
    wait_for(lambda: len(sentences(chat)) >= 3 and gauge(one, "lag_records", "leads") == 0)
    wait_for_rest()
    upgrade(one)
    one.stop()
    other.stop()
    assert sorted(each.partition("UTC, ")[2] for each in sentences(chat)) == [
        f"proxy a: support1 asks for approval of the role operator for 1h on main ({ticket}). "
        "Reason: case 7",
        "proxy b: lead froze the services on main. Reason: a leak",
        "proxy b: lead rejected the request of support1 for the role operator for 1h on main "
        f"({ticket}). Reason: not now"]


def test_notify_test_prints_the_answer(gate, receiver, pki, tmp_path):
    end, secure = receiver(), receiver(pki)
    targets = {name: {"format": name, "url": end.url}
               for name in [*CHATS, "webhook", "records", "splunk"]}
    targets["webhook"]["secret_file"] = private(tmp_path / "key", SECRETS[0])
    proxy = gate({"notify": {**targets, "untrusted": {"format": "slack", "url": secure.url}}},
                 start=False)

    def test(name):
        result = respgate("notify", "test", name, "-c", proxy.path)
        return result.returncode, result.stdout + result.stderr

    for name in targets:
        assert test(name) == (0, f"{name} took the sample: it answered 200\nabout {PATH}\\x1b\n")
        assert b"test" in end.posts[-1].body
    assert all("a test from respgate" in told(post)[0][0] for post in end.posts[:3])
    end.answer = 404
    for name, finding in [("slack", "it answered 404"), ("untrusted", "CA that is not trusted"),
                          ("slak", "did you mean 'slack'")]:
        status, text = test(name)
        assert status == 1 and finding in text
    assert not secure.posts and not proxy.store.exists()


GOOD = f"https://localhost{PATH}"
BAD_TARGETS = [
    ({"url": f"http://hooks.example.com{PATH}"}, "url: the address is http to another host"),
    ({"url": f"localhost{PATH}"}, "does not start with https://"),
    ({"url": f"https://me:pw@localhost{PATH}"}, "has a user or a password"),
    ({"url": f"https://localhost:99999{PATH}"}, "has a bad port"),
    ({"url": f"{GOOD} x"}, "a blank"),
    ({"url": None}, "has no address"),
    ({"url_file": b""}, "cannot go together"),
    ({"url": None, "url_file": GOOD}, "url_file: cannot read the file: No such file"),
    ({"url": None, "url_file": b"\n"}, "url_file: the file is empty"),
    ({"url": None, "url_file": f"{GOOD}\n{GOOD}".encode()}, "more than one line"),
    ({"url": None, "url_file": GOOD.encode("utf-16")}, "is in UTF-16"),
    ({"format": "slak"}, "did you mean 'slack'"),
    ({"events": ["aproval"]}, "did you mean 'approval'"),
    ({"format": "records", "events": ["freeze"]}, "sends every record"),
    ({"format": "webhook"}, "a webhook is signed"),
    ({"secret_file": SECRETS[0].encode()}, "only the format 'webhook' is signed"),
    ({"format": "webhook", "secret_file": KEYS[0]}, "line 1 does not start with whsec_"),
    ({"format": "webhook", "secret_file": b"whsec_" + KEYS[0]}, "is not base64"),
    ({"format": "webhook", "secret_file": SECRETS[0][:26].encode()}, "a secret of 15 bytes"),
    ({"headers_file": f"A: b\nBearer {TOKEN}".encode()}, "headers_file: line 2 is not a header"),
    ({"headers_file": f"A: {TOKEN}\rB: c".encode()}, "not printable"),
    ({"headers_file": b"Authorization:  \n"}, "has no value"),
    ({"headers_file": b"content-length: 1"}, "sets Content-Length"),
    ({"ca": b"none"}, "notify.leads.ca: "),
]


def test_check_names_the_cause_and_quotes_no_secret(gate, tmp_path):
    proxy = gate(start=False)
    canary = Canary(PATH, TOKEN, KEYS[0].decode(), SECRETS[0][6:20])
    for changes, finding in BAD_TARGETS:
        target = {"format": "slack", "url": GOOD, **changes}
        for setting, value in changes.items():
            if isinstance(value, bytes):
                target[setting] = tmp_path / setting
                target[setting].write_bytes(value)
        proxy.rewrite({"notify": {"leads": target}})
        result = respgate("check", "-c", proxy.path)
        assert result.returncode == 1 and finding in result.stderr, (changes, result.stderr)
        assert re.search(r"respgate.yaml:\d+", result.stderr)
        assert not canary.search(result.stderr.encode())
    with pytest.raises(StartFailed, match="notify.leads.ca"):
        proxy.start()
    proxy.rewrite({"notify": {"../leads": {"format": "slack", "url": GOOD}}})
    assert "use only letters" in respgate("check", "-c", proxy.path).stderr
