"""Plays a row of the table in console/test_screen_dialogs.py: opens its dialog, changes things
under it, and then lets it do its job.

The page polls only when it is told to. So a test decides whether the news of a change or the user's
click comes first, and no cell depends on the machine's speed.
"""

import itertools
import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Callable

from . import READ
from .console import with_console
from .page import NARROW
from .process import wait_for
from .resp import Error
from .screens import CARD, POLICY, stock
from .streams import plain
from .trail import reload

ASK, RUN = "Request approval", "Run it now"
REASON = "INC-1"
LAST_MS = 9_999_999_999_999  # so far ahead that the clock has no part in the next id of `log`


def policy_with(*roles):
    """Pat uses the page, and holds `operator` on request besides these roles."""
    return {
        "environments": POLICY["environments"],
        "connections": {"main": {"environment": "live", "protected": ["*"]}},
        "masks": [{"name": "cards", "keys": ["customer:*"], "fields": ["card"]}],
        "roles": {
            "reader": {"may_request": [{"role": "operator", "max": "1h", "approval": False}]},
            "senior": {"grants": [{"allow": ["approve", "freeze"]}],
                       "may_request": [{"role": "guest", "max": "1h"}]},
            "guest": {"grants": [{"allow": READ}]}},
        "users": {
            "pat": {"roles": ["reader", *roles]},
            "lead": {"roles": ["senior", "operator"]},
            "oncall": {"roles": ["senior", "operator"]},
            "agent": {"service": True, "supervised": True,
                      "grants": [{"allow": "write", "standing_reason": "tidying"}]}}}


@dataclass
class Never:
    """A cell that cannot exist."""
    why: str


@dataclass
class Stops:
    """While the change lasts, the dialog says this and cannot be sent. It then works again, unless
    it says `afterwards`."""
    says: str
    afterwards: str = None


@dataclass
class GoesOn:
    """The dialog stays as it was, and does its job while the change lasts."""


@dataclass
class Data:
    """Commands that go straight to Redis. Each of `refused` has the words that a click then gets,
    and is undone. `retypes` needs a new approval until it is undone, and `outgrows` for good. The
    job is done in spite of `harmless`."""
    refused: dict = field(default_factory=dict)
    retypes: str = ""
    outgrows: str = ""
    harmless: str = ""


@dataclass
class Asks:
    """The dialog opens a request, which ends in this way. A second one is approved and run."""
    ending: str


@dataclass
class Follows:
    """The dialog's job is to open a request, or it is about one. That ends in this way."""
    ending: str
    opens_it: bool = False


ENDINGS = {"rejected": ("Rejected", "not now"), "withdrawn": ("has withdrawn it",),
           "run elsewhere": ("It has been run",), "revoked": ("The role was revoked",),
           "approved": ("Approved by lead",)}


@dataclass
class Dialog:
    source: str  # the function of the pages that opens it
    at: str
    steps: list  # a button to press, (label, text) to fill in, or a function of the page
    verb: str
    data: Data | Never
    request: Asks | Follows | Never
    role: Stops | GoesOn
    freeze: Stops | GoesOn
    outcome: str
    does: str = ""  # the command whose effect on Redis it must have
    needs: str = "operator"  # the role that ends and starts
    prepare: Callable = None
    leaves: Callable = None  # whether it has had its effect on the proxy


def timeless(snapshot):
    """Without the times at which entries were delivered and consumers seen."""
    return re.sub(r"\b1\d{12}\b", "", repr(sorted(snapshot.items())))


class Stage:
    """One proxy and one page for all the dialogs."""

    def __init__(self, page, gate, redis):
        self.page, self.redis = page, redis
        self.proxy = gate(with_console(policy_with("senior")))
        self.users = {name: self.proxy.connect(name) for name in ("pat", "lead", "oncall", "agent")}
        # Of a row's role and freeze, one meets a click and the other a poll, by turns.
        self.clicks_first = itertools.cycle([True, False, False, True])
        self.label = None  # what the button must say now
        self.held = None  # the request by which Pat holds `operator`
        self.set_role("operator", True)
        page.look(NARROW, "light")  # there is less to draw
        page.log_in(self.proxy, "pat", "#/main/0/approvals")
        page.poll_only_on_return()

    # What others do

    def call(self, user, line):
        return self.users[user].call(*shlex.split(line))

    def write(self, lines):
        for line in filter(None, lines.split(";")):
            self.redis.call(*shlex.split(line))

    def restock(self):
        self.redis.call("FLUSHALL")
        stock(self.redis)
        self.write(f"HSET customer:1 card {CARD} plan free; MSET limit 10 cart:1 a cart:2 b;"
                   f"XADD log {LAST_MS}-1 a 1; XADD log {LAST_MS}-2 a 2")

    def requests(self, *states):
        """All but that for Pat's own `operator`."""
        return [one for user in ("pat", "oncall", "agent")
                for one in map(plain, self.call(user, "GATE APPROVALS STORED"))
                if one["user"] == user and one["id"] != self.held and one["state"] in states]

    def approve(self):
        (request,) = self.requests("pending")
        self.call("lead", f"GATE APPROVALS {request['id']}")
        assert self.call("lead", f"GATE APPROVE {request['id']}") == "OK"

    def end_request(self, ending, words):
        (request,) = self.requests("pending", "approved")
        user, line = {"rejected": ("lead", "GATE REJECT {id} 'not now'"),
                      "approved": ("lead", "GATE APPROVE {id}"),
                      "revoked": ("lead", "GATE REVOKE {id}"),
                      "withdrawn": (request["user"], "GATE CANCEL {id}"),
                      "run elsewhere": (request["user"], f"REASON {REASON} {words}")}[ending]
        reply = self.call(user, line.format(**request))
        assert not isinstance(reply, Error), reply

    def set_role(self, role, is_held):
        if role == "senior":
            reload(self.proxy, {**policy_with(*[role] * is_held),
                                "console": self.proxy.policy["console"]})
        elif is_held:
            assert self.call("pat", f"GATE REQUEST operator 1h {REASON}") == "OK"
            listed = map(plain, self.call("pat", "GATE APPROVALS STORED"))
            (self.held,) = [one["id"] for one in listed if one["args"][:1] == ["operator"]]
        else:
            assert self.call("pat", f"GATE REVOKE {self.held}") == "OK"

    def set_freeze(self, is_frozen):
        assert self.call("lead", f"GATE {'FREEZE' if is_frozen else 'THAW'} INC-9") == "OK"

    def is_frozen(self):
        return bool(plain(self.call("lead", "GATE WHOAMI"))["frozen"])

    # What the page shows

    def expect(self, *texts, button, without=None):
        self.page.see_form(texts, button, without)

    def open(self, dialog):
        if dialog.prepare:
            dialog.prepare(self)
        self.page.return_to_tab()
        self.page.start_afresh(f"#/main/0/{dialog.at}")
        for step in dialog.steps:
            if callable(step):
                step(self.page)
            elif isinstance(step, tuple):
                self.page.fill(*step)
            else:
                self.page.press(step)
        self.label = ASK if isinstance(dialog.request, Asks) else dialog.verb
        self.expect(button=self.label)

    def reopen(self, dialog):
        self.tidy()
        self.open(dialog)

    def tidy(self):
        for request in self.requests("pending", "approved"):
            is_held = request["command"] == "GATE REQUEST" and request["state"] == "approved"
            self.call(request["user"], f"GATE {'REVOKE' if is_held else 'CANCEL'} {request['id']}")
        if self.is_frozen():
            self.set_freeze(False)
        self.restock()

    def state(self):
        return (self.redis.snapshot(), self.is_frozen(),
                [(one["id"], one["state"]) for one in self.requests("pending", "approved")])

    def refuses(self, *texts, button=None, by_click=True):
        """Whether the click or the news comes first, nothing is changed, and no request opened."""
        before = self.state()
        if by_click:
            self.page.press(self.label)
        else:
            self.page.return_to_tab()
        self.expect(*texts, button=button)
        assert self.state() == before

    def ask(self):
        before = self.redis.snapshot()
        self.page.press(self.label)
        self.expect("Waiting for approval", button=None)
        assert self.redis.snapshot() == before

    def get_approval(self):
        self.ask()
        self.approve()
        self.page.return_to_tab()
        self.label = RUN
        self.expect("It has not run yet", button=RUN)

    # The cells

    def meet_stop(self, dialog, cell, change):
        change(True)
        self.refuses(cell.says, by_click=next(self.clicks_first))
        change(False)
        self.page.return_to_tab()
        if cell.afterwards:
            self.expect(cell.afterwards, button=None)
            self.reopen(dialog)
        else:
            self.expect(button=self.label, without=f"{cell.says}|The server refused")

    def meet_request(self, dialog):
        cell = dialog.request
        is_own = isinstance(cell, Asks) or cell.opens_it
        if isinstance(cell, Asks) and cell.ending != "rejected":
            self.get_approval()
        elif is_own:
            self.ask()
        self.end_request(cell.ending, dialog.does)
        self.refuses(*ENDINGS[cell.ending], by_click=not is_own or self.label == RUN)
        self.reopen(dialog)
        if isinstance(cell, Asks):
            self.get_approval()

    def meet_data(self, cell):
        for lines, words in cell.refused.items():
            self.write(lines)
            self.refuses(words, button=self.label)
            self.restock()
        if cell.retypes:
            self.write(cell.retypes)
            self.refuses("a key of another type", "It was approved at another cost", button=ASK)
            self.restock()
            approved, self.label = self.label, ASK
            self.refuses("Nothing was sent", "It has not run yet", button=approved)
            self.label = approved
        if cell.outgrows:
            self.write(cell.outgrows)
            self.refuses("The cost has grown", "It was approved at another cost", button=ASK)
            self.label = ASK
            self.get_approval()
        self.write(cell.harmless)

    def finish(self, dialog, data, lasting):
        """Redis must then hold just what it would if `does` had been sent to it directly."""
        for change, banner in lasting:
            change(True)
            self.page.return_to_tab()
            wait_for(lambda: self.page.evaluate(banner), banner)
            self.expect(button=self.label, without="is frozen|The server refused|no longer")
        self.page.press(self.label)
        self.page.see(dialog.outcome)
        for change, _ in lasting:
            change(False)
        assert not dialog.leaves or dialog.leaves(self)
        stored = timeless(self.redis.snapshot())
        self.tidy()
        self.write(f"{data.outgrows};{data.harmless};{dialog.does}")
        assert stored == timeless(self.redis.snapshot())

    def play(self, dialog):
        changes = [
            (dialog.role, lambda has_ended: self.set_role(dialog.needs, not has_ended),
             f"!document.querySelector('.roles').textContent.includes({json.dumps(dialog.needs)})"),
            (dialog.freeze, self.set_freeze,
             "document.querySelector('.banners').textContent.includes('Frozen by lead')")]
        data = dialog.data if isinstance(dialog.data, Data) else Data()
        self.reopen(dialog)
        for cell, change, _ in changes:
            if isinstance(cell, Stops):
                self.meet_stop(dialog, cell, change)
        if not isinstance(dialog.request, Never):
            self.meet_request(dialog)
        self.meet_data(data)
        self.finish(dialog, data, [rest for cell, *rest in changes if isinstance(cell, GoesOn)])
