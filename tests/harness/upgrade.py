"""Upgrades in place: a program that can be replaced, a stand-in for systemd, and busy clients."""

import collections
import contextlib
import itertools
import signal
import socket
import threading
import time

from .gate import password_of
from .process import PROGRAM, TIMEOUT, wait_for
from .resp import Client, Closed
from .trail import verify


def install(path, contents=None, mode=0o755):
    """Put a new file at `path`, as a package does: the program under test, or these bytes."""
    new = path.with_suffix(".new")
    new.write_bytes(PROGRAM.read_bytes() if contents is None else contents)
    new.chmod(mode)
    return new.replace(path)


@contextlib.contextmanager
def awaiting(proxy, words):
    """On leaving, wait until the log has these words once more."""
    before = proxy.log.count(words)
    yield
    wait_for(lambda: proxy.log.count(words) > before, f"{words!r} in the log")


def upgrade(proxy, until="info ready"):
    with awaiting(proxy, until):
        proxy.process.send_signal(signal.SIGUSR2)


def hold_a_write(redis, client):
    """Leave the client with an INCR in flight, which a stop or an upgrade must wait for."""
    redis.call("CLIENT", "PAUSE", 60000, "WRITE")
    client.send("INCR", "k")
    redis.wait_blocked(1)


class Manager(socket.socket):
    """The socket that NOTIFY_SOCKET names. "@" starts an abstract name."""

    def __init__(self, name):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.environment = {"NOTIFY_SOCKET": str(name)}
        self.bind(str(name).replace("@", "\0"))
        self.settimeout(TIMEOUT)

    def report(self):
        return dict(line.split("=", 1) for line in self.recv(4096).decode().split("\n"))


class Load:
    """Clients that count, each command under a new key, and that reconnect but never resend.

    Most stay until they are closed. The newcomers leave after one command, and `waits` has the
    seconds from each one's connect() to the answer to its login.
    """

    def __init__(self, proxy, regulars, newcomers):
        self.proxy, self.answered, self.unanswered, self.faults, self.waits = proxy, [], [], [], []
        self._numbers, self._done = itertools.count(), threading.Event()
        self._tls = proxy.pki.context()
        self._threads = [threading.Thread(target=self._run, args=[stays])
                         for stays in [True] * regulars + [False] * newcomers]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _run(self, stays):
        try:
            while not self._done.is_set():
                began = time.monotonic()
                with Client(self.proxy.port(), self._tls) as client:
                    assert client.call("AUTH", "oncall", password_of("oncall")) == "OK"
                    self.waits.append(time.monotonic() - began)
                    while self._count(client) and stays and not self._done.is_set():
                        continue
        except Exception as fault:
            self.faults.append(fault)

    def _count(self, client):
        key = f"n:{next(self._numbers)}"
        try:
            assert client.call("INCR", key) == 1
        except (Closed, OSError):
            self.unanswered.append(key)
            return False
        self.answered.append(key)
        return True

    def go_on(self, commands):
        """Wait until that many more have been answered."""
        goal = len(self.answered) + commands
        wait_for(lambda: self.faults or len(self.answered) >= goal, "more answers")

    def check(self, redis):
        """For a proxy that has stopped. Return how many commands ran without an answer."""
        assert self.faults == []
        ran = {key.decode() for key in redis.call("KEYS", "n:*")}
        assert set(redis.call("MGET", *ran)) == {b"1"}, "a command ran twice"
        assert ran >= set(self.answered)
        records = collections.Counter(
            key for record in self.proxy.records(command="INCR") for key in record["keys"])
        assert records == dict.fromkeys(ran, 1), "a command has no record, or two"
        verify(self.proxy)
        return len(ran) - len(self.answered)
