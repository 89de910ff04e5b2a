"""The console's requests for commands and roles."""

import re

from harness import password_of
from harness.console import with_console
from harness.page import NARROW
from harness.screens import IN_BROWSER, POLICY, ask_to_trim, confirm, ids, stock, stored_ids

pytestmark = IN_BROWSER


def test_a_trim_and_its_approval_by_keyboard_on_a_phone(page, gate, redis):
    def enter(control, text=None):
        page.tab_to(control)
        if text:
            page.type(text)
        page.key("Enter")

    def log_in(user):
        page.see("Log in")
        page.tab_to("User")
        page.type(user)
        enter("Password", password_of(user))
        page.see("All keys have been searched")

    stock(redis)
    proxy = gate(with_console({**POLICY, "connections": {"main": {"environment": "live"}}}))
    page.look(NARROW, "dark")
    page.open(proxy)
    log_in("oncall")
    enter("Name or glob", "orders")
    page.see("containing orders")
    enter("orders:eu")
    page.see("Per page")
    enter("Trim")
    page.tab_to("Entries to keep")
    page.type("5")
    page.tab_to("Approximate")
    page.key(" ")
    page.see("would remove 7 entries")
    enter("Reason", "INC-7")
    page.inspect("Waiting for approval")
    assert "GATE APPROVE" not in page.text
    page.key("Escape")
    enter("Log out")

    log_in("lead")
    enter("Approvals…")
    page.see("INC-7")
    enter("Approve")
    page.see("Approving does not run it")
    enter("Approve")
    page.see("Approved")
    enter("Close")
    enter("Log out")
    assert redis.calls("XTRIM") == 0

    log_in("oncall")
    enter("Approvals…")
    page.see("Approved, for you to run")
    enter("Run")
    page.inspect("as it is now", "would remove 7 entries")
    enter("Run")
    page.see("It has run, and removed 7 entries")
    assert stored_ids(redis) == ids(8, 9, 10, 11, 12)
    (record,) = proxy.wait_records(event="write", command="XTRIM")
    assert (record["user"], record["approver"], record["reason"]) == ("oncall", "lead", "INC-7")


def test_requests_for_roles_and_commands(page, gate, redis):
    proxy = gate(with_console(POLICY), upstream=stock(redis))
    lead = proxy.connect("lead", 3, connection="shop")

    def approve():
        (request,) = [one for one in map(dict, lead.call("GATE", "APPROVALS"))
                      if one[b"state"] == b"pending"]
        assert lead.call("GATE", "APPROVE", request[b"id"]) == "OK"
        page.return_to_tab()

    page.log_in(proxy, "support1", "#/shop/0/approvals")
    page.see("No open requests")
    page.press("Request a role")
    page.inspect("operator: up to")
    confirm(page, "Request role", "Waiting for approval", "INC-5")
    assert "Approve" not in page.controls
    page.press("Cancel request")
    page.inspect("is withdrawn")
    confirm(page, "Cancel request", "is cancelled")
    assert lead.call("GATE", "APPROVALS") == []
    page.press("Request a role")
    page.fill("Duration", "10m")
    confirm(page, "Request role", "Waiting for approval", "INC-6")
    approve()
    page.see("role held", "operator (10")

    page.go("#/shop/0/stream/orders:eu/append")
    page.fill("Name 1", "note")
    page.fill("Cap…", "2")
    page.tick("Approximate")
    page.see("would remove 11 entries")
    page.fill("Reason", "INC-6")
    page.press("Request approval")
    page.see("Waiting for approval")
    assert redis.call("XLEN", "orders:eu") == 12
    approve()
    page.press("Run it now")
    page.see("Appended")
    assert redis.call("XLEN", "orders:eu") == 2

    page.follow("Approvals…")
    page.press("Revoke")
    page.inspect("loses this role")
    confirm(page, "Revoke", "is revoked")
    page.go("#/shop/0/stream/orders:eu")
    page.see("2 entries on this page")
    assert "Trim" not in page.controls and "Request a role" in page.controls

    with redis.connect() as direct:
        direct.pipeline(["SELECT", 2], ["XADD", "elsewhere", "1-1", "a", 1])
    page.choose("Database", "2")
    page.see("in database 2")
    assert page.ids("Keys") == ["elsewhere"]
    page.choose("Connection", "reports")
    page.see("in database 0", "read-only")
    page.back()
    page.follow("elsewhere")
    page.see("1 entry on this page")
    assert (page.value("Connection"), page.value("Database")) == ("shop", "2")
    assert proxy.wait_records(event="read", keys=["elsewhere"], connection="shop", db=2)


def test_an_approver_sees_every_connection_and_every_outcome(page, gate, redis):
    keys = [f"scrap:{number}" for number in range(40)]
    for key in keys:
        redis.call("XADD", key, "1-1", "a", 1)
    agent = {"service": True, "supervised": True,
             "grants": [{"allow": "write", "standing_reason": "tidying"}]}
    proxy = gate(with_console({**POLICY, "users": {**POLICY["users"], "agent": agent}}),
                 upstream=stock(redis))
    oncall, support = (proxy.connect(user, connection="shop") for user in ("oncall", "support1"))
    many = re.search(r"ap_\w+", oncall.call("REASON", "INC-1", "UNLINK", *keys).text)[0]
    role = support.call("GATE", "REQUEST", "operator", "10m", "INC-2")
    page.look(NARROW, "dark")
    page.log_in(proxy, "lead", "#/main/0/approvals")
    page.inspect("2 for you", "on shop", "40 keys", "Allows view", "every key and channel")
    assert "scrap:9" in page.text and "scrap:10" not in page.text
    sizes = page.evaluate("[...document.querySelectorAll('header, article .primary')]"
                          ".map((one) => one.offsetHeight)")
    assert sizes[0] < 150 and min(sizes[1:]) >= 44
    page.press("The whole command")
    page.see("scrap:39")

    page.press("Reject")
    page.fill("Reason", "too many")
    oncall.call("GATE", "CANCEL", many)
    page.inspect("no longer open", "has withdrawn it")  # by the page's own polling
    assert "Reject" not in page.controls
    page.close_dialog()
    page.press("Approve")
    confirm(page, "Approve", "Approved")
    support.call("GATE", "REVOKE", role)

    page.poll_only_on_return()  # so that the click comes before the news of the newer preview
    ask_to_trim(oncall, 10, "INC-3")
    page.return_to_tab()
    page.press("Approve")
    page.see("would remove 2 entries")
    redis.call("XADD", "orders:eu", "13-1", "a", 1)
    proxy.connect("lead", connection="shop").call("GATE", "APPROVALS")  # this would be bound
    page.press("Approve")
    page.see("The cost has grown")
    page.close_dialog()
    page.press("Approve")
    page.see("would remove 3 entries")
    confirm(page, "Approve", "Approved")
    page.see("Approved by lead. It has not run yet")
    assert oncall.call("REASON", "INC-3", "XTRIM", "orders:eu", "MAXLEN", 10) == 3
    page.return_to_tab()
    page.inspect("It has been run", "No open requests", "has withdrawn it", "was revoked")

    assert proxy.connect("agent", connection="shop").call("SET", "plan", "gold").code == (
        "NEEDAPPROVAL")
    page.return_to_tab()
    page.press("Approve")
    page.see("SET plan gold")
    confirm(page, "Approve", "Approved")

    proxy.connect("agent", connection="shop").call("HSET", "orders:7", "card", "4242")
    page.return_to_tab()
    page.press("Approve")
    page.inspect("See the values first")
    assert "4242" not in page.text
    page.fill("Reason", "INC-4")
    page.press("Show the values")
    page.see("HSET orders:7 card 4242")


def test_a_request_says_what_its_approval_would_allow(page, gate, redis):
    proxy = gate(with_console(POLICY), upstream=stock(redis))
    oncall = proxy.connect("oncall", connection="shop")
    for keep, reason in (1, "INC-1"), (2, "INC-1"), (3, "INC-2"):
        ask_to_trim(oncall, keep, reason)
    redis.call("SET", "plain", 1)
    oncall.call("REASON", "INC-3", "XTRIM", "plain", "MINID", 2)
    page.log_in(proxy, "lead", "#/shop/0/approvals")
    page.see("INC-2", "The preview of this command has failed", "runs only if it destroys nothing")
    assert page.text.count("run without the others") == page.text.count("has 1 other request") == 2

    # What is kept over a sign-on stays with its request.
    page.press("Reject")
    page.fill("Reason", "meant for the first")
    first = re.search(r"ap_\w+", page.text)[0]
    page.evaluate("import('/app/drafts.js').then((drafts) => drafts.keepForSignOn())")
    page.close_dialog()
    oncall.call("GATE", "CANCEL", first)
    page.return_to_tab()
    page.see("has withdrawn it")
    page.press("Reject")
    assert page.value("Reason") == "" and first not in page.text


def test_a_request_shows_the_fields_that_would_go(page, gate, redis):
    redis.call("HSET", "customer:1", "plan", "gold", "seen:17", 1)
    proxy = gate(with_console({**POLICY, "connections": {
        "shop": {"environment": "live", "protected": ["customer:*"]}}}))
    oncall = proxy.connect("oncall", connection="shop")
    assert oncall.call(*"REASON INC-1 HDEL customer:1 seen:17 plan".split()).code == "NEEDAPPROVAL"
    page.log_in(proxy, "lead", "#/shop/0/approvals")
    page.inspect("HDEL customer:1", "Fields plan, seen:* (a star stands for an id")
