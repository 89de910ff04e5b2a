"""`respgate serve` under a policy given as a dict, with its clients and its audit trail."""

import collections
import hashlib
import json
import os
import shutil
import signal

import redis as redis_py

from .process import PROGRAM, TIMEOUT, Daemon, free_port, respgate, run, wait_for
from .resp import Client, Map

TUNED = bool(os.environ.get("RESPGATE_TUNED"))
READ = ["view", "messages.read"]
UNRESTRICTED = [*READ, "messages.read.unmasked", "write", "destroy"]


def password_of(user):
    """The password of a user for whom the test's policy gives no credential."""
    return f"secret-of-{user}"


def _merge(base, changes):
    """Return a copy of `base` with `changes` laid over it at every depth. None removes a key."""
    if not isinstance(changes, dict):
        return changes
    base = base if isinstance(base, dict) else {}
    return {key: _merge(base.get(key), changes[key]) if key in changes else _merge({}, base[key])
            for key in {**base, **changes} if changes.get(key, base.get(key)) is not None}


def _in_tuned_mode(policy):
    """Return the policy with two workers and shared links, except where the test has chosen."""
    def share(upstream):
        long_form = upstream if isinstance(upstream, dict) else {"url": upstream}
        return {"share_links": True, **long_form}

    return {"workers": 2, **policy, "connections": {
        name: {**connection, "upstream": share(connection["upstream"])}
        for name, connection in policy["connections"].items()}}


class Gate(Daemon):
    """One proxy. The test's policy is merged over this one:

        environments: {test: {mode: open}}
        connections: {main: {}}
        roles: {reader: READ on everything, operator: UNRESTRICTED}
        users: {support1: {roles: [reader]}, oncall: {roles: [operator]}}

    Dicts merge, lists replace, and None removes. A connection gets whichever it lacks of
    `environment` (test), `listen` (a free port) and `upstream` (the test's Redis). A user without
    a credential gets password_of(name). A user's `grants` become a role named after the user.
    A `fleet` gets the key that `init` wrote.

    `env` becomes `environment`, which it has at each start. None is the test's own.
    """

    def __init__(self, folder, pki, upstream, policy=None, env=None):
        super().__init__(folder)
        self.pki = pki
        self.environment = env
        self.path = folder / "respgate.yaml"
        self._upstream = upstream
        self._ports = collections.defaultdict(free_port)
        self._clients = []
        self.rewrite(policy or {})

    def rewrite(self, policy):
        """Write the file anew, from the default policy. Connections keep their ports."""
        self.policy = _merge(self._default_policy(), policy)
        for name, connection in self.policy.get("connections", {}).items():
            connection.setdefault("environment", "test")
            connection.setdefault("listen", f"127.0.0.1:{self._ports[name]}")
            connection.setdefault("upstream", self._upstream.url)
        if "fleet" in self.policy and "key" not in policy["fleet"]:
            self.policy["fleet"]["key"] = self.pki.fleet_key
        for name, user in self.policy.get("users", {}).items():
            if not user.keys() & {"password", "certificate", "nopass"}:
                digest = hashlib.sha256(password_of(name).encode()).hexdigest()
                user["password"] = f"sha256:{digest}"
            if "grants" in user:
                self.policy["roles"][name] = {"grants": user.pop("grants")}
                user["roles"] = [name]
        text = json.dumps(_in_tuned_mode(self.policy) if TUNED else self.policy,
                          indent=2, ensure_ascii=False, default=os.fspath)
        self.path.write_text(text + "\n", encoding="utf-8")  # JSON is YAML

    def _default_policy(self):
        return {
            "version": 1,
            "tls": {"cert": self.pki.cert, "key": self.pki.key, "client_ca": self.pki.ca},
            "audit": {"path": "audit", "signing_key": self.pki.audit_key},
            "masking": {"hash_key": self.pki.mask_key},
            "environments": {"test": {"mode": "open"}},
            "connections": {"main": {}},
            "roles": {"reader": {"grants": [{"allow": READ}]},
                      "operator": {"grants": [{"allow": UNRESTRICTED}]}},
            "users": {"support1": {"roles": ["reader"]}, "oncall": {"roles": ["operator"]}},
        }

    def start(self, *flags, **options):
        """Start it, or start it again. Raises StartFailed. `options` go to subprocess.Popen."""
        options.setdefault("env", self.environment)
        self._launch([PROGRAM, "serve", "-c", self.path, *flags], r"\bready\b", **options)

    def stop(self):
        """Close its clients and send SIGTERM. It must exit 0, with no sanitizer's report."""
        while self._clients:
            self._clients.pop().close()
        if self.process:
            assert self._end(signal.SIGTERM) == 0, self.log

    def kill(self):
        """End it at once, as a crash would."""
        assert self._end(signal.SIGKILL) == -signal.SIGKILL, self.log

    def restart(self):
        self.stop()
        self.start()

    def _connection(self, name):
        connections = self.policy["connections"]
        return connections[name] if name else next(iter(connections.values()))

    def port(self, connection=None):
        """The port of a connection; here and below, the policy's first unless one is named."""
        return int(self._connection(connection)["listen"].rpartition(":")[2])

    def _uses_tls(self, connection):
        return not self._connection(connection).get("plaintext")

    def connect(self, user=None, protocol=2, connection=None, certificate=None, tls=None,
                port=None):
        """Return a raw client: logged in as `user` by password, or not at all if that is None.

        It presents a certificate if `certificate` names one, or uses the SSLContext `tls`.
        """
        if not tls and self._uses_tls(connection):
            tls = self.pki.context(certificate)
        client = Client(port or self.port(connection), tls)
        self._clients.append(client)
        if user:
            assert client.call("AUTH", user, password_of(user)) == "OK"
        if protocol == 3:
            assert isinstance(client.call("HELLO", 3), Map)
        return client

    def redis_py(self, user, connection=None, **options):
        """Return a redis-py client. `options` go to its constructor."""
        client = redis_py.Redis(**{
            "host": "127.0.0.1", "port": self.port(connection), "socket_timeout": TIMEOUT,
            "ssl": self._uses_tls(connection), "ssl_ca_certs": str(self.pki.ca),
            "username": user, "password": user and password_of(user), **options})
        self._clients.append(client)
        return client

    def cli(self, user, *arguments, connection=None, input=""):
        """Run the stock redis-cli, and return its `returncode`, `stdout` and `stderr`."""
        words = [shutil.which("redis-cli") or "valkey-cli", "-p", self.port(connection)]
        if self._uses_tls(connection):
            words += ["--tls", "--cacert", self.pki.ca]
        if user:
            words += ["--user", user, "--pass", password_of(user), "--no-auth-warning"]
        return run(*words, *arguments, input=input)

    @property
    def store(self):
        """The audit trail's folder."""
        return self.folder / self.policy["audit"]["path"]

    def records(self, **fields):
        """Return the records now on disk that have these values: records(event="refusal").

        Most records get there some milliseconds after the reply. Use wait_records() for those,
        and stop() first to show that there is none.
        """
        result = respgate("audit", "list", "--path", self.store, "--format", "jsonl")
        assert result.returncode == 0, result.stderr
        records = [json.loads(line) for line in result.stdout.split("\n") if line]
        return [record for record in records
                if all(record.get(name) == value for name, value in fields.items())]

    def wait_records(self, at_least=1, /, **fields):
        """Wait until there are at least that many such records, and return all of them."""
        def enough():
            found = self.records(**fields)
            return found if len(found) >= at_least else None

        try:
            return wait_for(enough)
        except TimeoutError:
            trail = "\n".join(map(json.dumps, self.records()[-20:]))
            raise AssertionError(f"under {at_least} records with {fields} in:\n{trail}") from None
