"""`observe_until`, its records, and the roles that `respgate learn` makes of them."""

import datetime
import hashlib
import itertools
import json
import time

import pytest
import yaml

from harness import READ, Error, catalog, password_of, respgate, wait_for
from harness.learning import FUTURE, enforce, grants_of, learn, observed
from harness.metrics import monitored, scrape
from harness.preload import set_clock_ahead
from harness.trail import reload, verify

GUARDED = {"environments": {"test": {"mode": "guarded"}}}
MASKED = {"masks": [{"name": "card", "keys": "cards:*", "channels": "cards:*"}]}


def allowed(text):
    """What the learned role allows, by database and pattern."""
    return {(grant["databases"], name): set(grant["allow"]) for grant in grants_of(text)
            for name in grant.get("keys", grant.get("channels"))}


def test_every_data_command_runs_under_what_it_alone_taught(gate, redis):
    examples = catalog.available(redis, catalog.DATA + catalog.SCRIPTS)
    names = [f"app{number}" for number in range(len(examples))]
    policy = {**GUARDED, "masks": [{"name": "all", "keys": "*", "channels": "*"}]}
    data = catalog.Dataset()
    catalog.load_scripts(redis)

    def run_all():
        client = proxy.connect()
        for name, example in zip(names, examples):
            data.seed(redis)
            _, reply = client.pipeline(["AUTH", name, password_of(name)], data.words(example))
            assert not isinstance(reply, Error), (example.text, reply)
        proxy.stop()

    proxy = gate({**policy, "users": {name: {"service": True, "observe_until": FUTURE}
                                      for name in names}})
    run_all()
    roles = yaml.safe_load(learn(proxy))["roles"]
    proxy.rewrite({**policy, "roles": roles, "users": {
        name: {"service": True, "roles": [f"{name}-learned"]} for name in names}})
    proxy.start()
    run_all()
    assert [record for record in proxy.records() if "masked" in record] == []
    assert {example.name for name, example in zip(names, examples)
            if any("databases" not in grant for grant in roles[f"{name}-learned"]["grants"])} <= {
        "SORT", "SORT_RO", "FCALL", "FCALL_RO", "OBJECT IDLETIME", "OBJECT FREQ"}


def test_a_program_runs_unchanged_and_gains_little_else(gate, redis):
    script = "return redis.call('INCR', KEYS[1])"
    sha1 = hashlib.sha1(script.encode()).hexdigest()

    def work(n):
        redis.call("FLUSHALL")
        redis.call("SET", f"cards:{n}", "4242")
        redis.call("SET", f"seen:{n}", "x")
        listener, app = proxy.connect("app"), proxy.connect("app")
        assert listener.call("PSUBSCRIBE", "cards:*")[2] == 1
        redis.call("PUBLISH", f"cards:{n}", "4242")
        assert listener.read()[3] == b"4242"
        assert app.pipeline(
            ["GET", f"cards:{n}"], ["SCAN", 0, "MATCH", "seen:*", "COUNT", 99], ["KEYS", "seen:*"],
            ["SCRIPT", "LOAD", script], ["EVALSHA", sha1, 1, f"count:{n}"], ["EVAL", "return 7", 0],
            ["SELECT", 5], ["DBSIZE"], ["SELECT", 3], ["MULTI"], ["RPUSH", f"jobs:{n}", "a"],
            ["XADD", f"log:{n}", "MAXLEN", 9, "1-1", "a", "b"], ["EXEC"], ["BLPOP", f"jobs:{n}", 1],
        ) == [b"4242", [b"0", [b"seen:%d" % n]], [b"seen:%d" % n], sha1.encode(), 1, 7, "OK", 0,
              "OK", "OK", "QUEUED", "QUEUED", [1, b"1-1"], [b"jobs:%d" % n, b"a"]]

    proxy = gate(observed({**GUARDED, **MASKED}))
    work(1)
    proxy.stop()
    assert proxy.records(event="write", command="XADD")[0]["reason"] == "observed"
    assert proxy.records(event="read", command="GET")[0]["unmasked"] == ["card"]
    verify(proxy)
    text = learn(proxy)
    assert allowed(text) == {
        (0, "cards:*"): {*READ, "messages.read.unmasked"}, (0, "seen:*"): {"view"},
        (0, "count:*"): {*READ, "write", "scripts"}, (3, "jobs:*"): {*READ, "write"},
        (3, "log:*"): {"write", "destroy"}, (5, "respgate:none"): {"view"}}
    assert all(risk in text for risk in ("lifts masks", "can destroy", "does not declare"))

    enforce(proxy, text)
    work(2)
    app, before = proxy.connect("app"), redis.snapshot()
    for words in (["SET", "other:1", "x"], ["SET", "cards:2", "x"], ["GET", "seen:2"],
                  ["RPUSH", "jobs:2", "x"], ["EVAL", "return 8", 1, "count:2"], ["SELECT", 4]):
        assert app.call(*words).code == "NOPERM", words
    assert redis.snapshot() == before


def test_keyspace_notifications_still_arrive(gate, start_redis):
    redis = start_redis("notify-keyspace-events KA")
    proxy = gate(observed(), redis)
    proxy.connect("app").call("PSUBSCRIBE", "__keyspace@0__:job:*")
    proxy.stop()
    enforce(proxy, learn(proxy))
    listener = proxy.connect("app")
    listener.call("PSUBSCRIBE", "__keyspace@0__:job:*")
    redis.call("SET", "job:1", "x")
    assert listener.read()[2:] == [b"__keyspace@0__:job:1", b"set"]


@pytest.mark.parametrize("pattern, secrets, learned", [
    ("/0.celery.pidbox", ["*@*.*"], "/*.celery.pidbox"),
    ("/?.celery.*", ["sess:*"], "/*.celery.*")])
def test_a_pattern_that_got_no_message_while_observed_still_reads_unmasked(gate, redis, pattern,
                                                                           secrets, learned):
    proxy = gate(observed({"masks": [{"name": "all", "channels": "*"}],
                           "connections": {"main": {"secret_names": secrets}}}))
    proxy.connect("app").call("PSUBSCRIBE", pattern)
    proxy.stop()
    assert allowed(learn(proxy)) == {(0, learned): {*READ, "messages.read.unmasked"}}
    enforce(proxy, learn(proxy))
    listener = proxy.connect("app")
    listener.call("PSUBSCRIBE", pattern)
    redis.call("PUBLISH", "/0.celery.pidbox", "ping")
    assert listener.read()[3] == b"ping"


def test_a_secret_name_is_learned_by_its_narrowest_pattern(gate):
    proxy = gate(observed({"connections": {"main": {"secret_names": ["*session*", "web:sess*"]}}}))
    proxy.connect("app").call("GET", "web:session:wombatquince")
    proxy.stop()
    assert allowed(learn(proxy)) == {(0, "web:sess*"): {*READ}}


def test_only_what_its_own_grants_lack_is_recorded(gate):
    proxy = gate(observed(grants=[{"allow": READ, "keys": "a:*"}]))
    proxy.connect("app").pipeline(["GET", "a:1"], ["PING"], ["COPY", "a:1", "b:1", "DB", 2],
                                  *[["GETDEL", f"a:{n}"] for n in range(5)])
    proxy.stop()
    assert [(r["command"], r["db"], r["keys"], r["effect"]["missing"], r.get("times"))
            for r in proxy.records(event="observation")] == [
        ("COPY", 2, ["b:*"], ["write"], None), ("GETDEL", 0, ["a:*"], ["write"], None),
        ("GETDEL", 0, ["a:*"], ["write"], 4)]
    assert "# GETDEL, 5 times" in learn(proxy)
    explained = respgate("explain", "-c", proxy.path, "--user", "app", "--", "INCR", "a:1")
    assert "observed: its own grants lack write on 'a:1'" in explained.stdout


def test_denies_freezes_admin_and_other_connections_hold(gate, redis):
    redis.call("SET", "vault:1", "kept")
    policy = observed({"connections": {"other": {}, "replica": {"read_only": True}}},
                      observe_on=["main", "replica"],
                      grants=[{"deny": ["view", "write"], "keys": "vault:*"}, {"allow": "admin"}])
    policy["users"]["boss"] = {"grants": [{"allow": "freeze"}]}
    proxy = gate(policy)
    app, before = proxy.connect("app"), redis.snapshot()
    for words in (["GET", "vault:1"], ["DEL", "vault:1"], ["FLUSHALL"], ["MONITOR"],
                  ["EVAL", "return redis.call('DEL', 'vault:1')", 0]):
        assert app.call(*words).code == "NOPERM", words
    assert app.call("KEYS", "vault:*") == []
    assert proxy.connect("app", connection="other").call("GET", "a").code == "NOPERM"
    assert "read-only" in proxy.connect("app", connection="replica").call("SET", "a", "x")
    assert proxy.connect("boss").call("GATE", "FREEZE", "drill") == "OK"
    assert "frozen" in app.call("SET", "a", "x")
    assert redis.snapshot() == before
    proxy.stop()
    text = learn(proxy)
    assert '#   DEL on "vault:*" (NOPERM, denied), 1 time' in text
    assert allowed(text) == {(0, "vault:*"): {"view"}}  # for KEYS; the deny still beats it


def test_observation_adds_nothing_to_admin(gate, redis):
    redis.call("SET", "a", "kept")
    app = gate(observed(grants=[{"allow": "admin"}])).connect("app")
    for words in (["FLUSHALL"], ["MONITOR"], ["CONFIG", "GET", "requirepass"]):
        assert app.call(*words).code == "NOPERM", words
    assert redis.call("GET", "a") == b"kept"


def test_its_end_reaches_live_blocked_and_subscribed_clients(gate, redis, clock_skip):
    end = datetime.datetime.fromtimestamp(int(time.time()) + 600, datetime.timezone.utc)
    proxy = gate(observed(observe_until=end.isoformat()), env=clock_skip)
    live, blocked, subscribed = (proxy.connect("app") for _ in range(3))
    assert live.call("SET", "a", "x") == "OK"
    subscribed.call("SUBSCRIBE", "news")
    blocked.send("BLPOP", "jobs", 0)
    redis.wait_blocked(1)
    set_clock_ahead(clock_skip, 600)
    assert blocked.is_closed() and subscribed.is_closed()
    assert live.call("GET", "a").code == "NOPERM"
    assert "so its roles are enforced" in respgate("check", "-c", proxy.path, env=clock_skip).stderr
    proxy.stop()
    assert (0, "jobs") in allowed(learn(proxy))


def test_learn_works_beside_the_proxy_and_after_a_crash(gate):
    proxy = gate(observed())
    assert "'app' is observed until 2999" in respgate("check", "-c", proxy.path).stderr
    assert grants_of(learn(proxy)) == []
    proxy.connect("app").pipeline(["GET", "a:1"], ["GET", "a:2"])
    wait_for(lambda: grants_of(learn(proxy)))
    proxy.kill()
    assert allowed(learn(proxy)) == {(0, "a:*"): set(READ)}


def test_a_read_that_still_blocks_is_learned(gate):
    proxy = gate(observed())
    proxy.connect("app").send("BLPOP", "jobs:1", 0)
    proxy.wait_records(event="observation")
    assert allowed(learn(proxy)) == {(0, "jobs:*"): {*READ, "write"}}


def test_the_log_and_a_metric_say_who_is_observed(gate):
    proxy = gate(observed(monitored()))
    series = 'observed_until_timestamp_seconds{connection="main",user="app"}'
    assert scrape(proxy)[series] == datetime.datetime.fromisoformat(FUTURE).timestamp()
    assert "'app' is observed until 2999" in proxy.log
    reload(proxy, observed({"metrics": proxy.policy["metrics"]},
                           observe_until="2001-01-01T00:00:00Z"))
    assert series not in scrape(proxy)
    wait_for(lambda: "so its roles are enforced" in proxy.log)


def test_since_a_reload_has_all_that_came_after_it(gate):
    proxy = gate(observed())
    app = proxy.connect("app")
    app.pipeline(["GET", "old:1"], ["GET", "old:2"], ["GET", "both:1"])
    time.sleep(0.01)
    reload(proxy, observed())
    time.sleep(0.01)
    since = datetime.datetime.now(datetime.timezone.utc).isoformat()
    time.sleep(0.01)
    app.call("GET", "both:2")
    proxy.wait_records(4, event="observation")
    assert set(allowed(learn(proxy, "--user", "app", "--since", since))) == {(0, "both:*")}
    nobody = respgate("learn", "-c", proxy.path, "--user", "oncall")
    assert (nobody.returncode, nobody.stdout) == (1, "")
    assert "no observation of oncall" in nobody.stderr


@pytest.mark.parametrize("form, shape", [("user:{}:cart", "user:*"), ("7:{}", "[0-9]*:*")])
def test_names_with_no_common_shape_are_widened(gate, form, shape):
    words = ["".join(letters) for letters in itertools.product("klmnopqrstuv", repeat=3)]
    proxy = gate(observed())
    proxy.connect("app").pipeline(*[["GET", form.format(word)] for word in words])
    proxy.stop()
    records = proxy.records(event="observation")
    assert len(records) < 40
    assert sum(record.get("times", 1) for record in records) == len(words)
    text = learn(proxy)
    assert allowed(text) == {(0, shape): set(READ)} and "was widened" in text


def test_a_full_table_loses_nothing(gate):
    proxy = gate(observed())
    app, scripts = proxy.connect("app"), [f"{n:040x}" for n in range(8000)]
    for start in range(0, len(scripts), 1000):
        app.pipeline(*[["EVALSHA", sha1, 1, "a:b:c"] for sha1 in scripts[start:start + 1000]])
    app.call("EVALSHA", scripts[0], 1, "a:b:c")
    proxy.stop()
    listed = respgate("audit", "list", "-c", proxy.path, "--event", "observation",
                      "--format", "jsonl").stdout
    assert listed.count("\n") == len(scripts) + 1 and '"times"' not in listed


def test_any_bytes_in_a_name_stay_a_name(gate):
    keys = [b"", b'q"\n- allow: admin #', b"g*[x]?\\", b"raw:\xff\x00", b"bell\x08\x1b", b"\\x41",
            "line\u2028\u0085\ufeff\U0001f600".encode(), b"long:" + b"k:" * 4000,
            "17", "4:2", "9f86d081884c", "app@host\x06\x163",
            "123e4567-e89b-12d3-a456-426614174000"]
    proxy = gate(observed())
    app = proxy.connect("app")
    assert app.pipeline(*[["SET", key, "x"] for key in keys]) == ["OK"] * len(keys)
    proxy.stop()
    enforce(proxy, learn(proxy))
    app = proxy.connect("app")
    assert app.pipeline(*[["SET", key, "y"] for key in keys]) == ["OK"] * len(keys)
    assert app.call("SET", "other:1", "x").code == app.call("SET", "gx", "x").code == "NOPERM"


@pytest.mark.parametrize("policy, message", [
    (observed(service=False), "only a program can be observed"),
    (observed({"connections": {"other": {}}}), "name its own in 'observe_on'"),
    (observed(observe_on="mian"), "'main'"),
    (observed(observe_until=None, observe_on="main"), "add 'observe_until'"),
    (observed(observe_until="next week"), "time"),
])
def test_a_mistake_is_named(gate, policy, message):
    result = respgate("check", "-c", gate(policy, start=False).path)
    assert result.returncode == 1 and message in result.stderr


def test_who_saw_a_key_leaves_out_observations_and_points_to_a_prefix(gate, redis, tmp_path):
    redis.call("SET", ":1:customer:17", "x")
    policy = observed({"roles": {"reader": {"grants": [{"allow": READ}]}}})
    policy["users"]["ann"] = {"roles": ["reader"]}
    proxy = gate(policy)
    proxy.connect("app").call("SCAN", 0)
    proxy.connect("ann").call("GET", ":1:customer:17")
    proxy.stop()
    assert [(record["keys"], record["service"])
            for record in proxy.records(event="observation")] == [(["*"], True)]

    def search(key, *command):
        result = respgate("audit", *command, "-c", proxy.path, "--people", "--key", key)
        assert result.returncode == 0, result.stderr
        return result

    found = search("*customer:17", "list", "--format", "jsonl")
    assert [json.loads(line)["user"] for line in found.stdout.splitlines()] == ["ann"]
    assert found.stderr == search("customer:1", "list").stderr == ""
    for command in (["list"], ["report", "--since", "1d", "-o", tmp_path / "page.html"]):
        assert "leaves out ':1:customer:17'; start it with *" in search(
            "customer:17", *command).stderr


def test_a_refused_script_is_told_its_pin(gate, redis):
    proxy = gate({"roles": {"app": {"grants": [{"allow": [*READ, "write"]}]}},
                  "users": {"app": {"service": True, "roles": ["app"]}}})
    script = "return redis.call('INCR', KEYS[1])"
    sha1 = hashlib.sha1(script.encode()).hexdigest()
    for refusal in proxy.connect("app").pipeline(
            ["EVAL", script, 1, "n"], ["EVALSHA", sha1, 1, "n"], ["SCRIPT", "LOAD", script]):
        assert f"Ask for a grant whose 'scripts_sha1' lists {sha1}" in refusal
    assert redis.call("DBSIZE") == 0
