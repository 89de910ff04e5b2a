"""Each dialog of the console, while its data, its request, the user's role and a freeze change
under it. harness/dialogs.py says what each kind of cell asserts."""

import re
from pathlib import Path

from harness.dialogs import (LAST_MS, REASON, Asks, Data, Dialog, Follows, GoesOn, Never, Stage,
                             Stops)
from harness.screens import IN_BROWSER

pytestmark = IN_BROWSER

PAGES = Path(__file__).parents[2] / "proxy/console/pages"

WHY = ("Reason", REASON)
STREAM, CUSTOMER = "stream/orders:eu", "key/customer:1"
TRIM = "XTRIM orders:eu MAXLEN 10"

GROWS = "XADD orders:eu 13-1 a 1; XADD orders:eu 14-1 a 1"
MORE_PENDING = "XREADGROUP GROUP workers one COUNT 4 STREAMS orders:eu >"
STREAM_GOES = {"DEL orders:eu": "The stream has expired, or has been deleted"}
STREAM_RETYPED = {"SET orders:eu a": "The stream has been replaced by a key of another type"}
GROUP_GOES = {"XGROUP DESTROY orders:eu workers": "The group has been deleted"}
KEY_GOES = {"DEL customer:1": "The key has expired, or has been deleted"}
KEY_RETYPED = {"SET customer:1 a": "The key has been replaced by one of another type"}
KEY_GROWS = "HSET customer:1 visits 1"
CHANGED = "Somebody has changed or removed it"

NO_RIGHT = Stops("NOPERM")
HIDDEN = Stops("The values are hidden again", afterwards="The values are hidden again")
NO_APPROVER = Stops("you may no longer settle it")
NO_FREEZER = Stops("You may no longer freeze or thaw")
FROZEN = Stops("The connection is frozen. What you have typed stays")
PLAIN_WRITE = Never("it destroys nothing, and so never needs approval")
AT_ONCE = Never("it takes effect at once, with nobody's approval")
NO_KEY = Never("it is about no key")


def tick(label):
    return lambda page: page.tick(label)


def try_a_hash_first(page):
    """Its TTL is a command of its own, which the proxy would not run even if it were approved."""
    page.choose("Type", "Hash")
    page.fill("Field", "a")
    page.see_form(["EXPIRE needs an approval", "Make two changes of it"], button=None)
    page.choose("Type", "String")


def asked(user, command, approved=False):
    def prepare(stage):
        stage.call(user, command)
        if approved:
            stage.approve()
    return prepare


def lend_a_role(stage):
    """Pat's own is taken anew, so that the other is the first on the screen."""
    asked("oncall", f"GATE REQUEST guest 10m {REASON}", approved=True)(stage)
    stage.set_role("operator", False)
    stage.set_role("operator", True)


def is_granted_in_sight(stage):
    stage.approve()
    stage.page.return_to_tab()
    stage.page.see("You hold the role now")
    return stage.requests("approved")


def has_no_request(stage):
    return not stage.requests("pending", "approved")


DIALOGS = [
    Dialog("confirmApproval", "approvals", ["Approve"], "Approve",
           prepare=asked("oncall", f"REASON {REASON} {TRIM}"), needs="senior",
           data=Data(harmless=GROWS), request=Follows("withdrawn"), role=NO_APPROVER,
           freeze=GoesOn(), outcome="Approved.", does="XTRIM orders:eu MINID 3",
           leaves=lambda stage: stage.call("oncall", f"REASON {REASON} {TRIM}") == 2),
    Dialog("offerValues", "approvals", ["Approve", WHY], "Show the values",
           prepare=asked("agent", "HSET customer:1 card 5555"), needs="senior",
           data=Data(harmless="DEL customer:1"), request=Follows("withdrawn"), role=NO_APPROVER,
           freeze=GoesOn(), outcome="HSET customer:1 card 5555",
           leaves=lambda stage: stage.requests("pending")),
    Dialog("openReject", "approvals", ["Reject", WHY], "Reject",
           prepare=asked("oncall", f"REASON {REASON} {TRIM}"), needs="senior",
           data=Data(harmless="DEL orders:eu"), request=Follows("approved"), role=NO_APPROVER,
           freeze=GoesOn(), outcome="Rejected.", leaves=has_no_request),
    Dialog("openCancel", "approvals", ["Cancel request"], "Cancel request",
           prepare=asked("pat", f"REASON {REASON} {TRIM}"),
           data=Data(harmless=GROWS), request=Follows("rejected"), role=GoesOn(), freeze=GoesOn(),
           outcome="The request is cancelled", leaves=has_no_request),
    Dialog("openRevoke", "approvals", ["Revoke"], "Revoke", prepare=lend_a_role, needs="senior",
           data=NO_KEY, request=Follows("revoked"), role=Stops("you may no longer revoke it"),
           freeze=GoesOn(), outcome="The role is revoked", leaves=has_no_request),
    Dialog("openRunApproved", "approvals", ["Run"], "Run",
           prepare=asked("pat", f"REASON {REASON} UNLINK orders:eu", approved=True),
           data=Data(retypes="SET orders:eu a", outgrows=GROWS),
           request=Follows("run elsewhere"), role=NO_RIGHT, freeze=FROZEN,
           outcome="It has run, and removed 14 entries", does="UNLINK orders:eu"),
    Dialog("openRequestRole", "approvals",
           ["Request a role", lambda page: page.choose("Role", "guest…"), WHY], "Request role",
           needs="senior", data=NO_KEY, request=Follows("rejected", opens_it=True),
           role=Stops("You may no longer request this role"), freeze=GoesOn(),
           outcome="Waiting for approval", leaves=is_granted_in_sight),
    Dialog("openFreeze", "approvals", ["Freeze", WHY], "Freeze", needs="senior",
           data=NO_KEY, request=AT_ONCE, role=NO_FREEZER, freeze=Stops("Another freeze has begun"),
           outcome="The connection is frozen.", leaves=Stage.is_frozen),
    Dialog("openThaw", "approvals", ["Thaw", WHY], "Thaw",
           prepare=asked("oncall", "GATE FREEZE INC-8"), needs="senior",
           data=NO_KEY, request=AT_ONCE, role=NO_FREEZER,
           freeze=Stops("Another freeze has begun", afterwards="has been thawed meanwhile"),
           outcome="The connection is thawed.", leaves=lambda stage: not stage.is_frozen()),

    Dialog("openTrim", STREAM, ["Trim", tick("Approximate"), ("Entries to keep", "10"), WHY],
           "Trim",
           data=Data(STREAM_GOES, harmless=GROWS), request=Asks("run elsewhere"), role=NO_RIGHT,
           freeze=FROZEN, outcome="Removed 2 entries", does="XTRIM orders:eu MINID = 2-2"),
    Dialog("openDeleteEntries", STREAM, [tick("Tick 12-1"), "Delete ticked", WHY], "Delete",
           data=Data(STREAM_RETYPED, harmless="XDEL orders:eu 12-1"), request=Asks("rejected"),
           role=NO_RIGHT, freeze=FROZEN, outcome="Removed 0 of 1 entry"),
    Dialog("openDeleteStream", STREAM, ["Delete stream", WHY], "Delete stream",
           data=Data(STREAM_RETYPED, outgrows=GROWS), request=Asks("withdrawn"), role=NO_RIGHT,
           freeze=FROZEN, outcome="Deleted the stream", does="UNLINK orders:eu"),
    Dialog("openNewGroup", f"{STREAM}/groups", ["New group", ("Group name", "audit"), WHY],
           "Create group",
           data=Data({**STREAM_GOES, "XGROUP CREATE orders:eu audit 0": "already exists"},
                     harmless=GROWS),
           request=PLAIN_WRITE, role=NO_RIGHT, freeze=FROZEN,
           outcome="Created group audit", does="XGROUP CREATE orders:eu audit $"),
    Dialog("openSetPosition", f"{STREAM}/groups", ["Set position of workers", WHY], "Set position",
           data=Data(GROUP_GOES, outgrows=GROWS), request=Asks("rejected"), role=NO_RIGHT,
           freeze=FROZEN, outcome="Moved group workers", does="XGROUP SETID orders:eu workers $"),
    Dialog("openDeleteGroup", f"{STREAM}/groups", ["Delete group workers", WHY], "Delete group",
           data=Data(GROUP_GOES), request=Asks("run elsewhere"), role=NO_RIGHT, freeze=FROZEN,
           outcome="Deleted group workers", does="XGROUP DESTROY orders:eu workers"),
    Dialog("openDeleteConsumer", f"{STREAM}/groups", ["Delete consumer one", WHY],
           "Delete consumer",
           data=Data(outgrows=MORE_PENDING), request=Asks("rejected"), role=NO_RIGHT, freeze=FROZEN,
           outcome="Deleted consumer one", does="XGROUP DELCONSUMER orders:eu workers one"),
    Dialog("openClaim", f"{STREAM}/pending",
           [tick("Tick 1-1"), "Claim ticked", ("New owner", "two"), WHY], "Claim",
           data=Data({"XDEL orders:eu 1-1": "The entry is gone for 1 id"}), request=PLAIN_WRITE,
           role=NO_RIGHT, freeze=FROZEN,
           outcome="Claimed 1 of 1", does="XCLAIM orders:eu workers two 0 1-1 JUSTID"),
    Dialog("openAcknowledge", f"{STREAM}/pending", [tick("Tick 1-1"), "Acknowledge ticked", WHY],
           "Acknowledge",
           data=Data(GROUP_GOES, harmless=MORE_PENDING), request=PLAIN_WRITE, role=NO_RIGHT,
           freeze=FROZEN, outcome="Acknowledged 1 of 1", does="XACK orders:eu workers 1-1"),
    Dialog("appendTab", "stream/log/append",
           [tick("Approximate"), ("Name 1", "note"), ("Cap…", "2"), WHY], "Append",
           data=Data({"DEL log": "The stream has expired"}, harmless=f"XADD log {LAST_MS}-3 a 3"),
           request=Asks("rejected"), role=NO_RIGHT, freeze=FROZEN,
           outcome="Appended", does=f"XADD log MINID {LAST_MS}-2 * note ''"),

    Dialog("openAdd", CUSTOMER, ["Add field", ("Field", "tier"), WHY], "Add",
           data=Data({**KEY_GOES, "HSET customer:1 tier 1": "That field is there already"}),
           request=PLAIN_WRITE, role=NO_RIGHT, freeze=FROZEN,
           outcome="Added the field", does="HSET customer:1 tier ''"),
    Dialog("openChange", "key/limit", ["Edit", ("Value", "20"), WHY], "Save",
           data=Data({"SET limit 11": CHANGED, "DEL limit": "The key has expired"}),
           request=Asks("rejected"), role=HIDDEN, freeze=FROZEN,
           outcome="Saved", does="SET limit 20"),
    Dialog("openRemove", CUSTOMER, ["Remove plan", WHY], "Remove",
           data=Data({**KEY_RETYPED, "HSET customer:1 plan pro": CHANGED}, harmless=KEY_GROWS),
           request=Asks("run elsewhere"), role=HIDDEN, freeze=FROZEN,
           outcome="Removed the field", does="HDEL customer:1 plan"),
    Dialog("openTtl", CUSTOMER, ["Set TTL", ("Expires in", "2h"), WHY], "Set TTL",
           data=Data({"EXPIRE customer:1 9000": "Somebody has given the key a TTL"}),
           request=Asks("withdrawn"), role=NO_RIGHT, freeze=FROZEN,
           outcome="The TTL is set", does="EXPIRE customer:1 7200"),
    Dialog("openRename", "key/limit", ["Rename", ("New name", "most"), WHY], "Rename",
           data=Data({"SET most 1": "There is a key by that name already"}, harmless="INCR limit"),
           request=Asks("rejected"), role=NO_RIGHT, freeze=FROZEN,
           outcome="Renamed the key", does="RENAME limit most"),
    Dialog("openDeleteKey", "key/limit", ["Delete key", WHY], "Delete key",
           data=Data({"SET limit 11": CHANGED, "DEL limit; SADD limit a": "of another type"}),
           request=Asks("rejected"), role=NO_RIGHT, freeze=FROZEN,
           outcome="Deleted the key", does="UNLINK limit"),
    Dialog("openNewKey", "keys",
           ["New key", ("Name", "fresh"), ("Expires in", "2h"), try_a_hash_first, WHY], "Create",
           data=Data({"SADD fresh a": "There is a key by that name already"}),
           request=PLAIN_WRITE, role=NO_RIGHT, freeze=FROZEN,
           outcome="Created the key", does="SET fresh '' EX 7200"),
    Dialog("openDeleteMatches", "keys?match=cart:*", ["Delete by pattern", WHY], "Delete keys",
           data=Data(outgrows="SET cart:3 c"), request=Asks("withdrawn"), role=NO_RIGHT,
           freeze=FROZEN, outcome="Removed 3 keys", does="DEL cart:1 cart:2 cart:3"),
    Dialog("openTyped", "command",
           [("Command", f"REASON {REASON} DEL customer:1"), lambda page: page.key("Enter")], "Run",
           data=Data(retypes="SET customer:1 a", outgrows=KEY_GROWS),
           request=Asks("run elsewhere"), role=NO_RIGHT, freeze=FROZEN,
           outcome="It has run, and removed 3 elements", does="DEL customer:1"),
    Dialog("openUnmask", CUSTOMER, ["Unmask", WHY], "Unmask",
           data=Data(harmless="HSET customer:1 card 5555"), request=AT_ONCE,
           role=Stops("A right of yours has ended", afterwards="A right of yours has ended"),
           freeze=GoesOn(), outcome="card 5555"),
]

NO_ROW = {
    "openOtherDatabase": "it only goes to another screen",
    "openRecord": "it only shows a record of the trail",
    "opening": "it only says why another dialog did not open",
    "askToLogInAgain": "it is there only while the user has no login; see test_screen_login.py",
    "openDialog": "the others are made with it",
    "openHost": "the others are made with it",
    "openEdit": "the others are made with it",
}


def test_every_dialog_of_the_pages_has_a_row():
    openers = []
    for path in PAGES.rglob("*.js"):
        function = path.name
        for line in path.read_text().splitlines():
            if head := re.match(r"(?:export )?(?:async )?(?:function|const|class) (\w+)", line):
                function, line = head[1], line[head.end():]
            openers += [function for _ in re.finditer(
                r'\b(openAction|openEdit|actionForm|openDialog)\(|\bh\("dialog\b', line)]
    assert sorted(openers) == sorted([*(dialog.source for dialog in DIALOGS), *NO_ROW])


def test_each_dialog_while_things_change_under_it(page, gate, redis):
    stage = Stage(page, gate, redis)
    for dialog in DIALOGS:
        print("Dialog:", dialog.source)  # shown if the test fails
        stage.play(dialog)
