"""GATE FREEZE ... SERVICES stops programs' writes, so that people can repair."""

from harness import UNRESTRICTED, pairs

POLICY = {"users": {
    "lead": {"grants": [{"allow": "freeze"}]},
    "app": {"service": True, "roles": "operator"},
    "patient": {"service": True, "when_frozen": "wait", "grants": [{"allow": UNRESTRICTED}]}}}


def freeze_seen_by(client):
    me = dict(pairs(client.call("GATE", "WHOAMI")))
    return me[b"frozen"], me.get(b"frozen_by"), me.get(b"frozen_reason")


def test_people_write_and_services_do_not_also_after_a_crash(gate, redis):
    proxy = gate(POLICY)
    lead = proxy.connect("lead")
    assert freeze_seen_by(lead) == (0, None, None)
    assert "only SERVICES may follow" in lead.call("GATE", "FREEZE", "bad", "deploy")
    assert lead.call("GATE", "FREEZE", "bad deploy", "services") == "OK"
    for _ in range(2):
        app, person = proxy.connect("app"), proxy.connect("oncall")
        assert "frozen" in app.call("SET", "by-app", 1) and redis.call("EXISTS", "by-app") == 0
        assert person.call("SET", "repair", 1) == "OK" and app.call("GET", "repair") == b"1"
        assert freeze_seen_by(app) == (1, b"lead", b"bad deploy")
        assert freeze_seen_by(person) == (0, b"lead", b"bad deploy")
        proxy.kill()
        proxy.start()
    assert [record["args"] for record in proxy.records(event="freeze")] == [["SERVICES"]]
    assert proxy.connect("lead").call("GATE", "THAW", "over") == "OK"
    proxy.restart()
    assert proxy.connect("app").call("SET", "by-app", 1) == "OK"


def test_a_later_freeze_replaces_the_earlier_and_a_waiting_service_goes_on_waiting(gate, redis):
    proxy = gate(POLICY)
    lead, person, patient = (proxy.connect(user) for user in ("lead", "oncall", "patient"))
    assert lead.call("GATE", "FREEZE", "stop") == "OK"
    patient.send("INCR", "n")
    assert "frozen" in person.call("SET", "k", 1)
    assert lead.call("GATE", "FREEZE", "repair", "SERVICES") == "OK"
    assert person.call("SET", "k", 1) == "OK"
    assert patient.is_silent() and redis.call("EXISTS", "n") == 0
    assert lead.call("GATE", "THAW", "over") == "OK"
    assert patient.read() == 1


def test_a_repair_wakes_no_blocked_service(gate, redis):
    proxy = gate(POLICY)
    lead, patient = proxy.connect("lead"), proxy.connect("patient")
    patient.send("BLPOP", "q", 0)
    redis.wait_blocked(1)
    assert lead.call("GATE", "FREEZE", "stop") == "OK"
    assert lead.call("GATE", "FREEZE", "repair", "SERVICES") == "OK"
    redis.wait_blocked(0)
    assert proxy.connect("oncall").call("RPUSH", "q", "job") == 1 and redis.call("LLEN", "q") == 1
