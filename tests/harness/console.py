"""The console's HTTP interface, used as its pages use it, but with no browser.

    proxy = gate(with_console())
    assert Visitor(proxy, "oncall").call("XLEN", "orders:eu") == 0
"""

import http.client
import json
import secrets
import urllib.parse
from dataclasses import dataclass

from .gate import password_of
from .issuer import Issuer
from .preload import skip_time
from .process import TIMEOUT, free_port
from .resp import Client, Closed, encode


def with_console(policy=None, **settings):
    """The policy, with a console on a free port."""
    return {**(policy or {}), "console": {"listen": f"127.0.0.1:{free_port()}", **settings}}


class TokenIssuer(Issuer):
    """An Issuer with a token endpoint, which gives what `answers` holds, in turn, and then hangs.

    `forms` lists what it was sent.
    """

    def __init__(self):
        super().__init__()
        self.answers, self.forms = [], []
        self.document.update(authorization_endpoint=f"{self.url}/authorize?tenant=1",
                             token_endpoint=f"{self.url}/token")
        issuer = self

        class Handler(self._server.RequestHandlerClass):
            def do_POST(self):
                form = self.rfile.read(int(self.headers["Content-Length"])).decode()
                answer = issuer.answers.pop(0) if issuer.answers else None
                issuer.forms.append(dict(urllib.parse.parse_qsl(form)))
                if answer is None:
                    issuer.closed.wait()
                else:
                    self._send(200, json.dumps(answer).encode())

        self._server.RequestHandlerClass = Handler


def origin_of(proxy):
    return f"https://{proxy.policy['console']['listen']}"


def where_to(visitor, address):
    answer = visitor.fetch("GET", address.removeprefix(visitor.origin))
    assert answer.status == 303
    return answer.headers["Location"]


def sign_on(visitor, provider, person):
    """Go to the provider `corp` and back. Return where the console then sends the browser."""
    return where_to(visitor, provider.authorize(where_to(visitor, "/sign-on/corp"), person))


def pass_time(proxy, seconds):
    """For a proxy that was started with `env=clock_skip`."""
    skip_time(proxy.environment, seconds)
    for _ in range(2):  # the clock is read once a turn
        Visitor(proxy).profile()


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Replies(Client):
    """The RESP in the body of one call, as it comes."""

    def __init__(self, connection, response):
        self.socket, self._response = connection.sock, response
        self._input = bytearray()

    def _receive(self):
        try:
            data = self._response.read1(1 << 20)
        except (http.client.IncompleteRead, ConnectionError) as cause:
            raise Closed(str(cause)) from cause
        if not data:
            raise Closed(f"end of the body, after {bytes(self._input[:200])}")
        self._input += data

    def close(self):
        self._response.close()
        self.socket.close()

    def rest(self):
        """Every reply up to the end of the body."""
        replies = []
        while not self.is_closed():
            replies.append(self.read())
        return replies


class Visitor:
    """One browser's cookies, and the check of its login. It logs in if it is given a user."""

    def __init__(self, proxy, user=None):
        self.proxy, self.origin = proxy, origin_of(proxy)
        self.cookies, self.check = {}, "login"
        if user:
            answer = self.log_in(user, password_of(user))
            assert answer.status == 200, answer.body

    def _open(self, method, path, body=None, headers=()):
        connection = http.client.HTTPSConnection(
            self.origin.removeprefix("https://"), timeout=TIMEOUT, context=self.proxy.pki.context())
        usual = {"Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}
        if method == "POST":
            usual.update({"Origin": self.origin, "Respgate-Check": self.check,
                          "Respgate-Request": secrets.token_hex(8)})
        given = {name: value for name, value in {**usual, **dict(headers)}.items() if value}
        connection.request(method, path, body, given)
        response = connection.getresponse()
        for line in response.headers.get_all("Set-Cookie", []):
            name, _, value = line.partition(";")[0].partition("=")
            self.cookies[name] = value
        return connection, response

    def fetch(self, method, path, body=None, headers=()):
        """Return the whole Answer. A header given as None is left out."""
        connection, response = self._open(method, path, body, headers)
        try:
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def log_in(self, user, password, **more):
        answer = self.fetch("POST", "/api/login",
                            json.dumps({"user": user, "password": password, **more}))
        if answer.status == 200:
            self.check = answer.json["check"]
        return answer

    def profile(self):
        """What the page is told when it loads."""
        profile = self.fetch("GET", "/api/login").json
        self.check = profile.get("check", "login")
        return profile

    def _call(self, commands, where):
        where = {"connection": next(iter(self.proxy.policy["connections"])), **where}
        return ("POST", "/api/run?" + urllib.parse.urlencode(where),
                b"".join(encode(*command) for command in commands))

    def post(self, *commands, headers=(), **where):
        """Return a call's whole Answer. `where` has `connection`, `db` and `poll`."""
        return self.fetch(*self._call(commands, where), headers)

    def open(self, *commands, **where):
        """Return a call's Replies, which the caller closes."""
        connection, response = self._open(*self._call(commands, where))
        assert response.status == 200, response.read()
        return Replies(connection, response)

    def run(self, *commands, **where):
        with self.open(*commands, **where) as replies:
            return replies.rest()

    def call(self, *words, **where):
        (reply,) = self.run(words, **where)
        return reply
