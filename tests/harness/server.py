"""Real Redis and Valkey servers, and a direct look at what they hold."""

import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from .process import Daemon, free_port, wait_for
from .resp import Client, Error, pairs

# Debian's redis-tools holds the server under its checker's name, and starts no system service.
DEFAULT_SERVER = shutil.which("redis-server") or shutil.which("redis-check-rdb")
OTHER_SERVERS = [path for path in os.environ.get("RESPGATE_SERVERS", "").split(":") if path]


class Redis(Daemon):
    """A throwaway server. `url` is what a policy's `upstream` takes.

    `config` holds lines of redis.conf. With `tls` (a Pki) it speaks only TLS, and with `unix` it
    listens only on a Unix socket. `password` is its `requirepass`.
    """

    system_config = ()  # more lines, for the system's server alone

    def __init__(self, folder, *config, program=None, tls=None, unix=False, password=None,
                 port=None):
        super().__init__(folder)
        self.program = program or DEFAULT_SERVER
        assert self.program, "redis-server is not installed; run 'make test'"
        self.port = None if unix else port or free_port()
        self._tls = tls and tls.context("upstream-client")
        self._password = password
        self._clients = []
        self._direct = None
        # pytest's folders can be too deep for a socket's path.
        self._socket_folder = tempfile.TemporaryDirectory() if unix else None
        self.address = self.port or Path(self._socket_folder.name) / "redis.sock"

        lines = ["bind 127.0.0.1", 'save ""', f"port {0 if unix or tls else self.port}"]
        self.url = f"redis://127.0.0.1:{self.port}"
        if unix:
            self.url = f"unix://{self.address}"
            lines += [f'unixsocket "{self.address}"']
        if tls:
            self.url = f"rediss://127.0.0.1:{self.port}"
            lines += [f"tls-port {self.port}", f'tls-cert-file "{tls.cert}"', "tls-auth-clients no",
                      f'tls-key-file "{tls.key}"', f'tls-ca-cert-file "{tls.ca}"']
        if password:
            lines += [f'requirepass "{password}"']
        if self.program == DEFAULT_SERVER:
            lines += self.system_config
        (folder / "redis.conf").write_text("\n".join([*lines, *config, ""]))

    def start(self):
        """Start it, or start it again: on the same port, and empty unless it saved."""
        self._launch(["redis-server", "redis.conf"], r"(?i)ready to accept connections",
                     executable=self.program, cwd=self.folder)

    def stop(self):
        """End it at once, as a crash would."""
        if self.process:
            self._end(signal.SIGKILL)
        while self._clients:
            self._clients.pop().close()
        self._direct = None

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        if self._socket_folder:
            self._socket_folder.cleanup()

    def connect(self, protocol=2):
        """Return a new client that goes straight to the server."""
        client = Client(self.address, self._tls)
        self._clients.append(client)
        if self._password:
            assert client.call("AUTH", self._password) == "OK"
        if protocol == 3:
            assert dict(client.call("HELLO", 3))[b"proto"] == 3
        return client

    def call(self, *words):
        """Run a command directly, in RESP2, to set up or to check. An error fails the test."""
        self._direct = self._direct or self.connect()
        reply = self._direct.call(*words)
        assert not isinstance(reply, Error), f"{words} gave {reply}"
        return reply

    def info(self, section="everything"):
        return dict(re.findall(r"(?m)^([^#:\s]+):(.*?)\r$", self.call("INFO", section).decode()))

    def wait_blocked(self, count):
        """Wait until exactly this many clients are blocked, or held by CLIENT PAUSE."""
        wait_for(lambda: self.info("clients")["blocked_clients"] == str(count),
                 f"{count} blocked clients")

    def calls(self, command):
        """How often a command, such as "XTRIM" or "XGROUP|SETID", has reached the server."""
        name = re.escape(command.lower())
        return sum(int(count) for key, line in self.info("commandstats").items()
                   if re.fullmatch(rf"cmdstat_{name}(\|.*)?", key)
                   for count in re.findall(r"\b(?:rejected_)?calls=(\d+)", line))

    @property
    def version(self):
        """The version of Redis that it is or, for Valkey, stands in for: (7, 0, 15)."""
        return tuple(map(int, self.info("server")["redis_version"].split(".")))

    def require(self, command):
        """Skip the test unless this server has the command."""
        if self.call("COMMAND", "INFO", command) == [None]:
            pytest.skip(f"this server has no {command}")

    def snapshot(self):
        """Return {(db, key): (type, has a TTL, contents)}, to show that nothing was touched.

        A stream's contents include its groups, consumers and pending lists.
        """
        found = {}
        with self.connect() as client:
            for db in (int(name[2:]) for name in self.info("keyspace")):
                assert client.call("SELECT", db) == "OK"
                for key in client.call("KEYS", "*"):
                    kind = client.call("TYPE", key)
                    contents = _contents(client, kind, key)
                    found[db, key] = (kind, client.call("PTTL", key) >= 0, contents)
        return found


def _contents(client, kind, key):
    if kind == "hash":
        fields = dict(pairs(client.call("HGETALL", key)))
        ttls = client.call("HPTTL", key, "FIELDS", len(fields), *fields)
        expiring = [] if isinstance(ttls, Error) else [f for f, t in zip(fields, ttls) if t >= 0]
        return fields, sorted(expiring)
    reply = client.call(*{
        "string": ("GET", key),
        "list": ("LRANGE", key, 0, -1),
        "set": ("SMEMBERS", key),
        "zset": ("ZRANGE", key, 0, -1, "WITHSCORES"),
        "stream": ("XINFO", "STREAM", key, "FULL", "COUNT", 0),
    }.get(kind, ("DUMP", key)))
    assert not isinstance(reply, Error), reply
    return sorted(reply) if kind == "set" else reply
