"""The console's login, and the page when the proxy or Redis goes away."""

from harness import wait_for
from harness.console import with_console
from harness.screens import IN_BROWSER, ORDERS, stock

pytestmark = IN_BROWSER


def test_a_lost_connection_and_an_ended_login_keep_what_was_typed(page, gate, redis):
    stock(redis)
    proxy = gate(with_console())
    page.log_in(proxy, "oncall", f"{ORDERS}/append")
    page.fill("Name 1", "note")
    page.fill("Value 1", "typed at length")
    page.see("Append")
    proxy.stop()
    page.press("Append")
    page.return_to_tab()
    page.inspect("Nothing was sent", "The proxy cannot be reached")
    proxy.start()
    page.return_to_tab()
    page.inspect("Your login has ended")
    page.key("Escape")
    assert "orders:eu" not in page.text
    page.log_in_as("oncall")
    assert page.value("Value 1") == "typed at length" and "cannot be reached" not in page.text
    assert redis.call("XLEN", "orders:eu") == 12

    page.tab_to("Append")
    page.fill("Name 1", "note")
    redis.call("CLIENT", "PAUSE", 20_000, "WRITE")
    page.key("Enter")
    redis.wait_blocked(1)  # the write
    page.key("Enter")
    redis.call("CLIENT", "UNPAUSE")
    page.see("Appended")
    assert [fields for _, fields in redis.call("XRANGE", "orders:eu", 13, "+")] == [
        [b"note", b"typed at length"]]

    page.follow("Entries")
    page.see("13 entries on this page")
    redis.stop()
    page.press("Refresh")
    page.inspect("Try again")
    wait_for(lambda: "Redis cannot be reached" in page.text or page.press("Try again"), "the cause")
    redis.start()
    stock(redis)
    wait_for(lambda: page.press("Try again") or "12 entries on this page" in page.text, "Redis")

    proxy.restart()
    page.return_to_tab()
    page.see("Your login has ended")
    page.log_in_as("support1")
    page.see("support1")
    assert "typed at length" not in page.holdings() and "Trim" not in page.controls


def test_sign_on_leads_back_to_the_address_and_what_was_typed(page, gate, redis, provider):
    stock(redis)
    corp = provider.settings(client_id="web", user_claim="email",
                             groups={"oncall": ["operator", "auditing"]})
    roles = {"auditing": {"grants": [{"allow": "audit"}]}}
    proxy = gate(with_console({"sso": {"corp": corp}, "roles": roles}, listen=provider.console))
    page.open(proxy, f"{ORDERS}/append")
    page.press("Sign on with corp")
    page.follow("[ Cancel ]")
    page.inspect("Sign-on failed", "The provider refused")
    page.press("Sign on with corp")
    page.fill("Enter any login", "bob")
    page.fill("and password", "any")
    page.press("Sign-in")
    page.press("Continue")
    page.see("corp/bob@example.com", "Names may repeat")
    page.fill("Name 1", "note")
    page.fill("Value 1", "typed before")

    proxy.restart()
    page.return_to_tab()
    page.press("Sign on with corp")
    page.see("Names may repeat")
    assert page.value("Value 1") == "typed before" and "eyJ" not in page.holdings()
    page.press("Append")
    page.see("Appended")
    assert redis.call("XRANGE", "orders:eu", 13, "+")[0][1] == [b"note", b"typed before"]
    assert proxy.wait_records(event="write")[0]["user"] == "corp/bob@example.com"
    page.go("#/main/0/audit?event=write&user=bob@example.com")
    page.see("1 record on this page")
