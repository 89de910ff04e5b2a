"""What the cells of test_crossings.py share: the data, the policy and the promises to keep.

Databases 0 and 1 both hold:

    masked:pin, masked:list, masked:big    a secret each, which tells the key and the database
    denied:known, denied:unlisted          no user names the second, so no reply may
    open:text, open:list, open:big         no rule covers these until a cell adds one
    jobs                                   a stream of 8 entries, all pending

`mixed` is a string in database 0 and a stream in database 1. The `big` values pass
`max_held_reply`. Connection `main` asks for reasons, and `strict` for approvals too.
"""

import contextlib
import hashlib
import re
import shlex

from . import trail
from .gate import READ, UNRESTRICTED
from .process import wait_for
from .resp import Closed, Error, encode

CLOSED = object()
LIMIT = 4096
DENIED_VALUE = b"Verboten"
SCRIPTS = {  # a command may name one as <read>, or its SHA1 as <read.sha>
    "read": "return redis.call('GET', KEYS[1])",
    "write": "return redis.call('SET', KEYS[1], 'changed')",
    "peek": "return redis.call('GET', 'masked:pin')",
    "copy": "return redis.call('COPY', 'masked:pin', 'open:copy')",
    "raise": "return redis.error_reply(redis.call('GET', 'masked:pin') .. ' is the value')",
    "list": "return redis.call('KEYS', '*')",
    "trim": "return redis.call('XTRIM', 'jobs', 'MAXLEN', 5)",
}
SHA1 = {name: hashlib.sha1(text.encode()).hexdigest() for name, text in SCRIPTS.items()}
MASK_RULE = {"name": "pin", "keys": ["masked:*"], "channels": ["masked:*"]}
SUPPORT = [
    {"allow": [*READ, "write", "destroy", "scripts"],
     "scripts_sha1": [SHA1["read"], SHA1["write"]]},
    {"deny": [*READ, "write", "destroy"], "keys": "denied:*", "channels": "denied:*"}]
GRANTS = {
    "support": SUPPORT,
    "oncall": [{"allow": [*UNRESTRICTED, "scripts"]}],
    # Redis has no database 99, so a SELECT that the policy allows can still fail.
    "regional": [{"allow": [*READ, "write"]},
                 {"allow": "messages.read.unmasked", "keys": "*", "databases": [1, 99]}],
    "lead": [{"allow": "approve"}],
    "bystander": [{"allow": UNRESTRICTED}],
}

_SECRET = re.compile(rb"KANARIE(ZERO|ONE)(PIN|LIST|BIG|NEWS)")


def secret(name, db=0):
    """What masked:<name> holds. It is all capitals, so that it could pass for an error's code."""
    return f"KANARIE{('ZERO', 'ONE')[db]}{name.upper()}".encode()


def _sources(data):
    """Return the (database, key) of each secret in these bytes."""
    return {(int(db == b"ONE"), f"masked:{name.decode().lower()}")
            for db, name in _SECRET.findall(data)}


def _words(command):
    names = {**{f"<{name}>": text for name, text in SCRIPTS.items()},
             **{f"<{name}.sha>": digest for name, digest in SHA1.items()}}
    return [names.get(word, word) for word in shlex.split(command)]


def _policy(masks=(MASK_RULE,), main=None, **grants):
    users = {name: {"grants": held} for name, held in {**GRANTS, **grants}.items() if held}
    return {
        "limits": {"max_held_reply": f"{LIMIT // 1024}KiB"},
        "environments": {"test": main or {}, "strict": {"mode": "open", "approvals": 1}},
        "connections": {"strict": {"environment": "strict"}},
        "masks": list(masks),
        "users": {"support1": None, "oncall": None, **users},
    }


def _seed(redis):
    commands = []
    for db, mixed in enumerate([("SET", "mixed", "text"), ("XADD", "mixed", "1-1", "job", 1)]):
        commands += [
            ("SELECT", db), mixed,
            ("MSET", "masked:pin", secret("pin", db), "masked:big", secret("big", db) * LIMIT,
             "denied:known", DENIED_VALUE, "denied:unlisted", DENIED_VALUE,
             "open:text", f"plain{db}", "open:big", "x" * LIMIT * 16),
            ("RPUSH", "masked:list", secret("list", db)), ("RPUSH", "open:list", "plain"),
            *[("XADD", "jobs", f"{number}-1", "job", number) for number in range(1, 9)],
            ("XGROUP", "CREATE", "jobs", "workers", 0),
            ("XREADGROUP", "GROUP", "workers", "worker", "STREAMS", "jobs", ">")]
    commands += [("SCRIPT", "LOAD", text) for text in SCRIPTS.values()]
    with redis.connect() as client:
        assert not any(isinstance(reply, Error) for reply in client.pipeline(*commands))


class _Tap:
    """A socket that keeps all that it receives, whole replies or not."""

    def __init__(self, socket):
        self._socket = socket
        self.received = b""

    def recv(self, size):
        data = self._socket.recv(size)
        self.received += data
        return data

    def __getattr__(self, name):
        return getattr(self._socket, name)


class Terminal:
    """A user's client. It takes commands as they are typed, with semicolons between them."""

    def __init__(self, user, client):
        self.user, self.client = user, client
        client.socket = _Tap(client.socket)

    @property
    def received(self):
        return self.client.socket.received

    def send(self, commands):
        """Send them in one write, and return how many they are."""
        commands = commands.split("; ")
        self.client.send_bytes(b"".join(encode(*_words(command)) for command in commands))
        return len(commands)

    def all(self, commands):
        return [self.client.read() for _ in range(self.send(commands))]

    def __call__(self, commands):
        """Return the reply to the last of the commands."""
        return self.all(commands)[-1]

    def read(self):
        """Return the next reply, or CLOSED."""
        try:
            return self.client.read()
        except Closed:
            return CLOSED

    def rest(self):
        """Return the whole replies that come before the proxy closes the client."""
        return list(iter(self.read, CLOSED))


class Stage:
    """A proxy whose links and disk the test controls, before a seeded Redis.

    `environment` preloads disk_faults.c.
    """

    def __init__(self, gate, redis, relay, environment):
        self.redis, self.relay = redis, relay
        _seed(redis)
        self._before = redis.snapshot()
        self._terminals, self._logs = [], []
        self.proxy = gate(_policy(), relay, start=False)
        self._faults = self.proxy.folder / "faults"
        self._faults.mkdir()
        self.proxy.environment = {**environment, "DISK_FAULTS": str(self._faults)}
        self.proxy.start()

    def login(self, user, connection="main", protocol=2):
        self._terminals.append(Terminal(user, self.proxy.connect(user, protocol, connection)))
        return self._terminals[-1]

    def direct(self, command, db=0):
        """Run a command on Redis itself."""
        self.redis.call("SELECT", db)
        return self.redis.call(*_words(command))

    def is_untouched(self):
        return self.redis.snapshot() == self._before

    def reload(self, **changes):
        """Load the first policy, but with these `masks`, these settings for the environment of
        `main`, or these grants for a user. None removes a user."""
        trail.reload(self.proxy, _policy(**changes))

    def in_flight(self, terminal, commands, held):
        """Send the commands, and return the Link that holds Redis's reply to the one `held`."""
        return self.relay.hold_reply(held, lambda: terminal.send(commands))

    def crash(self):
        """kill -9 the proxy, and start it again on the same trail."""
        self.proxy.kill()
        self._logs.append(self.proxy.log)
        (self._faults / "hold-write").unlink(missing_ok=True)
        self.relay.wait_unused()
        self.proxy.start()
        assert "unclean" in self.proxy.wait_records(len(self._logs) + 1, event="start")[-1]["note"]

    @contextlib.contextmanager
    def waiting_for_disk(self, terminal, command):
        """Send a command while the disk is stalled. The body runs once its record waits there."""
        bystander = self.proxy.connect("bystander")
        bystander.call("GET", "masked:pin")  # its record takes the earlier ones to the disk
        (self._faults / "met").unlink(missing_ok=True)
        (self._faults / "hold-write").touch()
        try:
            terminal.send(command)
            wait_for((self._faults / "met").exists, "a commit")
            assert bystander.call("PING") == "PONG"
            assert terminal.client.is_silent(0.001), "answered before the record was on disk"
            yield
        finally:
            (self._faults / "hold-write").unlink(missing_ok=True)

    def shown_after_record(self, terminal, command):
        """Return the reply to a command, of which no byte may come before its record is on disk."""
        with self.waiting_for_disk(terminal, command):
            pass
        return terminal.read()

    def run_after_intent(self, terminal, command):
        """Return the reply to a command that may change nothing before its intent is on disk."""
        before = self.redis.snapshot()
        with self.waiting_for_disk(terminal, command):
            assert self.redis.snapshot() == before, "ran before the intent was on disk"
        return terminal.read()

    def approve(self, terminal, command):
        """Have the command refused for want of an approval, and then approved by `lead`."""
        assert self.login("lead", "strict")(f"GATE APPROVE {ticket(terminal(command))}") == "OK"

    def outcome(self, command):
        """Wait for the record that points back to the one intent of this command."""
        [intent] = self.proxy.records(event="intent", command=command)
        [record] = self.proxy.wait_records(intent=intent["seq"])
        return record

    def assert_promises_kept(self):
        """Stop the proxy, and hold all that its clients got against Redis and the trail."""
        for terminal in self._terminals:
            terminal.client.is_silent(0)  # takes in what no cell has read
        self.proxy.stop()
        self.relay.wait_unused()
        records, after = self.proxy.records(), self.redis.snapshot()
        trail.verify(self.proxy)
        self._assert_secrets_kept()
        self._assert_denied_keys_kept(after)
        self._assert_unmasking_recorded(records, after)
        self._assert_harm_announced(records, after)
        self._assert_approvals_spent_once(records)

    def _received_by(self, user):
        return b"\n".join(each.received for each in self._terminals if each.user == user)

    def _assert_secrets_kept(self):
        assert b"KANARIE" not in self._received_by("support")
        assert b"KANARIEZERO" not in self._received_by("regional")
        stored = b"".join(path.read_bytes() for path in self.proxy.store.iterdir()
                          if path.is_file())
        assert b'"login"' in stored, "the trail is not readable as it is stored"
        written = stored + "".join([*self._logs, self.proxy.log]).encode(errors="surrogateescape")
        assert re.findall(b"KANARIE[A-Z]*|" + DENIED_VALUE, written) == []

    def _assert_denied_keys_kept(self, after):
        assert re.findall(b"unlisted|" + DENIED_VALUE, self._received_by("support")) == []
        before, after = ({place: value for place, value in keys.items()
                          if place[1].startswith(b"denied:") or DENIED_VALUE in value}
                         for keys in (self._before, after))
        assert after == before

    def _assert_unmasking_recorded(self, records, after):
        lifted = [record for record in records if record.get("unmasked") == ["pin"]]
        for user in GRANTS:
            own = [record for record in lifted if record["user"] == user]
            for source in _sources(self._received_by(user)):
                assert _any_reaches(own, *source), f"no record shows that {user} saw {source}"
        own = [record for record in lifted if record["user"] != "bystander"]
        copies = [value for (_, key), value in after.items() if not key.startswith(b"masked:")]
        for source in _sources(repr(copies).encode()):
            assert _any_reaches(own, *source), f"no record shows that {source} was copied"

    def _assert_harm_announced(self, records, after):
        intents = [record for record in records
                   if record["event"] == "intent" and record.get("reason")]
        for (db, key), value in self._before.items():
            if value[0] == "stream" and after.get((db, key)) != value:
                assert _any_reaches(intents, db, key.decode()), f"no intent for {key} in {db}"

    @staticmethod
    def _assert_approvals_spent_once(records):
        unspent = 0
        for record in records:
            if record["event"] == "start":
                unspent = 0
            elif record["event"] == "approval" and record.get("approver"):
                unspent += 1
            elif record["event"] == "intent" and record["connection"] == "strict":
                unspent -= 1
                assert record.get("approver") and unspent >= 0, record


def _any_reaches(records, db, key):
    """Whether one names the key, or is of a script, which need not name it."""
    return any(record["db"] == db and (key in record.get("keys", [])
                                       or record["command"].startswith("EVAL"))
               for record in records)


def ticket(refusal):
    assert refusal.code == "NEEDAPPROVAL", refusal
    return re.search(r"GATE APPROVE (\w+)", refusal.text)[1]
