"""Certificates over time: renewal without a signal, revocation, and intermediate CAs."""

import contextlib
import shutil
import signal
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness import Client, Closed, respgate, wait_for
from harness.metrics import monitored, scrape
from harness.pki import Issuer, Pki
from harness.preload import skip_time
from harness.process import run
from harness.trail import reload

DAY = 86400
REFUSED = "the earlier pair stays in use"


@pytest.fixture
def issuer(pki, tmp_path):
    return Issuer(tmp_path / "issuer", pki.ca)


def der(path):
    return ssl.PEM_cert_to_DER_cert(path.read_text())


def served(proxy):
    with proxy.connect() as client:
        return client.socket.getpeercert(binary_form=True)


def x509(path, *options):
    return run("openssl", "x509", "-noout", "-in", path, *options).stdout


def days_left(path):
    return round((ssl.cert_time_to_seconds(x509(path, "-enddate")[9:-1]) - time.time()) / DAY)


def mount(folder, cert, key):
    """Publish a pair as Kubernetes does, by swapping one link. Returns the `tls` settings."""
    version = folder / f"..{cert.stem}"
    version.mkdir(parents=True)
    (folder / "..data_tmp").symlink_to(version.name)
    for name, source in ("cert", cert), ("key", key):
        shutil.copy(source, version / name)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").replace(folder / "..data")
    return {"cert": folder / "cert", "key": folder / "key"}


def certified(*names):
    return {name: {"certificate": name, "roles": ["reader"]} for name in names}


class Holder:
    """Connects with one certificate, offering the TLS session that it last had."""

    def __init__(self, proxy, cert, key, *chain, version=ssl.TLSVersion.TLSv1_3):
        self.proxy, self.session = proxy, None
        bundle = cert.with_suffix(".chain")
        bundle.write_text("".join(path.read_text() for path in (cert, *chain)))
        self.context = proxy.pki.context()
        self.context.maximum_version = version
        self.context.load_cert_chain(bundle, key)

    def wrap_socket(self, plain, **options):
        return self.context.wrap_socket(plain, session=self.session, **options)

    def connect(self):
        client = self.proxy.connect(tls=self)
        assert client.call("PING") == "PONG"
        self.session = client.socket.session
        return client

    def assert_refused(self):
        with pytest.raises((OSError, Closed)):
            self.connect()


@contextlib.contextmanager
def busy_clients(proxy, redis, user, count=50):
    """Keep clients counting. Yields a function that waits until each has counted once more."""
    clients = [proxy.connect(user) for _ in range(count)]
    counts, stop = [0] * count, threading.Event()

    def work(index):
        while not stop.wait(0.002):
            assert clients[index].call("INCR", f"count:{index}") == counts[index] + 1
            counts[index] += 1

    def progress():
        before = list(counts)
        wait_for(lambda: all(now > then or job.done()
                             for now, then, job in zip(counts, before, jobs)), "every client")

    with ThreadPoolExecutor(count) as pool:
        jobs = [pool.submit(work, index) for index in range(count)]
        try:
            progress()
            yield progress
            progress()
        finally:
            stop.set()
    for index, job in enumerate(jobs):
        job.result()
        assert int(redis.call("GET", f"count:{index}")) == counts[index]


def test_fifty_busy_clients_see_no_error_during_rotation(gate, redis, pki, issuer, tmp_path):
    policy = {**monitored(), "tls": mount(tmp_path / "secret", pki.cert, pki.key)}
    proxy = gate(policy)
    cert, key = issuer.issue("next", "server", end=40 * DAY)
    with busy_clients(proxy, redis, "oncall"):
        mount(tmp_path / "secret", cert, key)
        wait_for(lambda: served(proxy) == der(cert), "the new certificate", timeout=10)
    expiry = scrape(proxy)['certificate_expiry_timestamp_seconds{setting="tls.cert"}']
    assert expiry == ssl.cert_time_to_seconds(x509(cert, "-enddate")[9:-1])


def test_renewal_reads_nothing_else_and_keeps_what_is_trusted(gate, pki, issuer, tmp_path):
    good, revoked = issuer.issue("good"), issuer.issue("revoked")
    tls = {**mount(tmp_path / "secret", pki.cert, pki.key), "crl": issuer.revoke(revoked[0]),
           "client_ca": shutil.copy(pki.ca, tmp_path)}
    proxy = gate({"tls": tls, "users": certified("good", "revoked"), "workers": 2})
    live = Holder(proxy, *good).connect()
    proxy.rewrite({"tls": tls})
    (tmp_path / "ca.crt").unlink(), tls["crl"].unlink()

    for count in 1, 2:
        cert, key = issuer.issue(f"next{count}", "server")
        mount(tmp_path / "secret", cert, key)
        wait_for(lambda: proxy.log.count("serving the new certificate") == count)
    assert served(proxy) == served(proxy) == der(cert)
    assert live.call("ACL", "WHOAMI") == b"good"
    Holder(proxy, *good).connect()
    Holder(proxy, *revoked).assert_refused()
    proxy.stop()
    assert len(proxy.records(event="policy")) == 1


def test_a_bad_pair_changes_nothing_and_is_logged_once(gate, pki, issuer, clock_skip, tmp_path):
    proxy = gate(env=clock_skip)
    tls = mount(tmp_path / "secret", pki.cert, pki.key)
    reload(proxy, {"tls": tls})  # it must watch the paths of the newest policy
    cert, key = issuer.issue("early", "server", start=600)
    steps = [(tls["cert"], cert.read_text()[:300], "holds no certificate"),
             (tls["cert"], cert.read_text(), "does not match"),
             (tls["key"], key.read_text(), "is not yet valid")]
    for path, text, cause in steps:
        path.write_text(text)
        proxy.wait_log(f"{REFUSED}.*{cause}")
        assert served(proxy) == der(pki.cert)
    assert proxy.connect("oncall").is_silent(0.7)  # long enough for another look
    skip_time(clock_skip, 600)
    proxy.wait_log("serving the new certificate")
    assert proxy.log.count(REFUSED) == len(steps)


def test_cert_renew_keeps_the_names_and_is_served(gate, tmp_path):
    assert respgate("init", tmp_path / "named", "--host", "redis.example").returncode == 0
    certs = tmp_path / "named/certs"
    cert, names = certs / "server.crt", ["-subject", "-pubkey", "-ext", "subjectAltName"]
    cert.rename(certs / "real.crt"), cert.symlink_to("real.crt"), cert.chmod(0o640)
    before, serial, files = x509(cert, *names), x509(cert, "-serial"), set(certs.iterdir())
    proxy = gate({"tls": {"cert": cert, "key": certs / "server.key"}})

    result = respgate("cert", "renew", "--dir", certs.parent, "--days", 30)
    assert (result.returncode, result.stderr) == (0, "")
    assert x509(cert, *names) == before and "redis.example" in before
    assert x509(cert, "-serial") != serial and days_left(cert) == 30
    assert cert.is_symlink() and cert.stat().st_mode & 0o777 == 0o640
    assert set(certs.iterdir()) == files
    proxy.wait_log("serving the new certificate")
    client = proxy.connect(tls=ssl.create_default_context(cafile=certs / "ca.crt"))
    assert client.socket.getpeercert(binary_form=True) == der(cert)


def test_cert_takes_days_and_renews_only_its_own(pki, tmp_path):
    own = Pki(tmp_path)
    assert respgate("cert", "issue", "brief", "--dir", tmp_path, "--days", 7).returncode == 0
    assert days_left(tmp_path / "certs/brief.crt") == 7
    for days in "0", "-1", "3651", "7d", "":
        result = respgate("cert", "renew", "--dir", tmp_path, "--days", days)
        assert result.returncode == 2 and "from 1 to 3650" in result.stderr
    shutil.copy(pki.cert, own.cert)
    result = respgate("cert", "renew", "--dir", tmp_path)
    assert result.returncode == 1 and "from another CA" in result.stderr
    assert der(own.cert) == der(pki.cert)


@pytest.mark.parametrize("options, cause", [
    ({"kind": "server", "end": -60}, "has expired"),
    ({"kind": "server", "start": DAY}, "is not yet valid"),
    ({"kind": "client"}, "excludes a TLS server")])
def test_check_refuses_what_cannot_serve_but_serve_only_warns(gate, issuer, options, cause):
    cert, key = issuer.issue("unfit", **options)
    proxy = gate({"tls": {"cert": cert, "key": key}})
    proxy.wait_log(f"warning.*{cause}")
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 1 and f"{cert} {cause}" in result.stderr


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("what", ["certificate", "intermediate"])
def test_a_reload_that_revokes_closes_those_clients_alone(gate, redis, tmp_path, version, what):
    root = Issuer.root(tmp_path / "root")
    team = root.intermediate("team")
    (tmp_path / "both.crt").write_text(root.cert.read_text() + team.cert.read_text())
    policy = {"tls": {"client_ca": tmp_path / "both.crt"}, "users": certified("app")}
    proxy = gate(policy)
    leaked_files = team.issue("app")
    leaked = Holder(proxy, *leaked_files, team.cert, version=version)
    sound = Holder(proxy, *root.issue("app"), version=version)
    doomed = [leaked.connect() for _ in range(3)]
    spared = [sound.connect(), sound.connect(), proxy.connect("oncall")]
    assert [client.socket.session_reused for client in doomed] == [False, True, True]
    midway = Client(proxy.port())
    assert midway.is_silent(0.05)

    policy["tls"]["crl"] = (root.revoke(team.cert) if what == "intermediate" else
                            [root.revoke(), team.revoke(leaked_files[0])])
    reload(proxy, policy)
    assert all(client.is_closed() for client in doomed)
    assert all(client.call("PING") == "PONG" for client in spared)
    leaked.assert_refused()
    proxy.wait_log("certificate was refused: certificate revoked")
    with midway, pytest.raises((OSError, Closed)):
        midway.socket = leaked.wrap_socket(midway.socket, server_hostname="127.0.0.1")
        midway.call("PING")
    sound.connect()
    proxy.stop()
    assert len(proxy.records(event="login", user="app")) == 6


def test_an_expired_list_still_revokes_and_a_missing_one_fails_the_load(gate, issuer, tmp_path):
    good, revoked = issuer.issue("good"), issuer.issue("revoked")
    pem, path = issuer.revoke(revoked[0], end=-60), tmp_path / "list.der"
    assert run("openssl", "crl", "-in", pem, "-outform", "der", "-out", path).returncode == 0
    proxy = gate({"tls": {"crl": path}, "users": certified("good", "revoked")})
    proxy.wait_log("warning a list in tls.crl has expired")

    whole = pem.read_bytes()
    for count, content in enumerate([None, b"", whole + whole[:100], good[0].read_bytes()], 1):
        path.unlink() if content is None else path.write_bytes(content)
        proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: proxy.log.count("reload failed") == count)
        result = respgate("check", "-c", proxy.path)
        assert result.returncode == 1 and "tls.crl: " in result.stderr
    Holder(proxy, *good).connect()
    Holder(proxy, *revoked).assert_refused()

    path.write_bytes((whole + whole).replace(b"\n", b"\r\n"))
    reload(proxy, {"tls": {"crl": path}, "users": certified("good", "revoked")})
    Holder(proxy, *revoked).assert_refused()
    proxy.rewrite({"tls": {"crl": path, "client_ca": None}})
    assert "add 'client_ca'" in respgate("check", "-c", proxy.path).stderr


@pytest.mark.parametrize("named", ["root", "team"])
def test_a_list_that_its_ca_did_not_sign_is_refused(gate, tmp_path, named):
    root, impostor = Issuer.root(tmp_path / "root"), Issuer.root(tmp_path / "impostor")
    team, false_team = root.intermediate("team"), impostor.intermediate("team")
    real, false = (root, impostor) if named == "root" else (team, false_team)
    trusted, path = tmp_path / "trusted.crt", tmp_path / "list.crl"
    trusted.write_text(root.cert.read_text() + team.cert.read_text())
    leaked = real.issue("app")
    shutil.copy(real.revoke(leaked[0]), path)
    proxy = gate({"tls": {"client_ca": trusted, "crl": path}, "users": certified("app")})

    shutil.copy(false.revoke(), path)
    proxy.process.send_signal(signal.SIGHUP)
    proxy.wait_log("reload failed.*was not signed by the CA that it names")
    Holder(proxy, *leaked, team.cert).assert_refused()
    Holder(proxy, *real.issue("app"), team.cert).connect()
    proxy.stop()
    for command in "check", "serve":
        result = respgate(command, "-c", proxy.path)
        assert result.returncode == 1 and "may be forged" in result.stderr
    trusted.write_text((team if named == "root" else root).cert.read_text())
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 1 and "from a CA that is not in tls.client_ca" in result.stderr


def dated_list(issuer, name, start, end):
    """A list as the CA would write it now, but with these dates, in seconds from now."""
    dates = [time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + at)) for at in (start, end)]
    issuer._ca("-gencrl", "-out", name, "-crl_lastupdate", dates[0], "-crl_nextupdate", dates[1])
    return issuer.folder / name


@pytest.mark.parametrize("start, end, cause", [(-DAY, -60, "has expired"),
                                               (DAY, 2 * DAY, "is not yet valid")])
def test_check_fails_on_a_list_out_of_date_which_still_revokes(gate, issuer, start, end, cause):
    revoked = issuer.issue("app")
    issuer.revoke(revoked[0])
    proxy = gate({"tls": {"crl": dated_list(issuer, "dated", start, end)},
                  "users": certified("app")})
    assert f"warning a list in tls.crl {cause}" in proxy.log
    Holder(proxy, *revoked).assert_refused()
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 1 and cause in result.stderr


def test_an_older_list_that_is_put_back_lets_nobody_in_again(gate, issuer):
    old, revoked = dated_list(issuer, "old", -DAY, DAY), issuer.issue("app")
    proxy = gate({"tls": {"crl": issuer.revoke(revoked[0])}, "users": certified("app")})
    for count in 1, 2:
        reload(proxy, {"tls": {"crl": old}, "users": certified("app")})
        assert proxy.log.count("is older than the one loaded before") == count
        Holder(proxy, *revoked).assert_refused()


def test_an_intermediate_is_an_anchor_for_its_own_certificates_alone(gate, start_redis, tmp_path):
    root = Issuer.root(tmp_path / "root")
    team, other = root.intermediate("team"), root.intermediate("other")
    cert, key = team.issue("redis", "server")
    trusting = ssl.create_default_context(cafile=team.cert)
    trusting.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    server = start_redis("tls-auth-clients no", tls=SimpleNamespace(
        cert=cert, key=key, ca=root.cert, context=lambda *_: trusting))
    proxy = gate({"tls": {"client_ca": team.cert}, "users": certified("app"), "connections": {
        "main": {"upstream": {"url": server.url, "ca": team.cert}},
        "wrong": {"upstream": {"url": server.url, "ca": other.cert}}}}, upstream=server)

    for chain in [], [team.cert, root.cert]:
        assert Holder(proxy, *team.issue("app"), *chain).connect().call("GET", "k") is None
    Holder(proxy, *other.issue("app"), other.cert, root.cert).assert_refused()
    Holder(proxy, *root.issue("app")).assert_refused()
    assert proxy.connect("oncall", connection="wrong").call("SET", "k", 1) != "OK"
    proxy.wait_log("connection wrong: upstream.*certificate was refused")
    assert server.call("DBSIZE") == 0


def test_a_certificate_login_is_recorded_with_its_serial(gate, issuer):
    cert, key = issuer.issue("good")
    proxy = gate({"users": certified("good")})
    Holder(proxy, cert, key).connect()
    assert proxy.wait_records(event="login")[0]["serial"] == x509(cert, "-serial")[7:].strip()
