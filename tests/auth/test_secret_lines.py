"""Passwords as editors and orchestrators leave them in files and variables."""

import os

import pytest

from harness import respgate
from harness.process import free_port


@pytest.mark.parametrize("value", ["hunter2\n", "\ufeffhunter2\r\n  \r\n"])
def test_a_variable_is_read_as_a_file_is(gate, redis, value):
    redis.call("CONFIG", "SET", "requirepass", "hunter2")
    upstream = {"url": redis.url, "password_env": "PASSWORD"}
    proxy = gate({"connections": {"main": {"upstream": upstream}}},
                 env={**os.environ, "PASSWORD": value})
    assert proxy.connect("oncall").call("SET", "key", 1) == "OK"
    result = respgate("discover", redis.url, env={**os.environ, "REDISCLI_AUTH": value})
    assert result.returncode == 0, result.stderr
    result = respgate("check", "-c", proxy.path, env={**os.environ, "PASSWORD": value + "more"})
    assert result.returncode == 1 and "several lines" in result.stderr


@pytest.mark.parametrize("text, oddity", [
    ("hunter2 \n", "ends in a blank"), ("hunter2\u00a0", "ends in a blank"),
    ("\thunter2", "starts with a blank"), ('"hunter2"\r\n', "is in quotes"), ("hunter 2\n", None)])
def test_check_names_a_slip_in_each_secret(gate, redis, pki, tmp_path, text, oddity):
    path = tmp_path / "secret"
    path.write_text(text), path.chmod(0o600)
    account = {"user": "proxy", "password_file": path}
    proxy = gate({
        "connections": {"main": {"upstream": {"url": redis.url, **account}},
                        "watched": {"upstream": {"url": f"redis://127.0.0.1:{free_port()}",
                                                 "sentinel": {"master": "m", **account}}}},
        "users": {"oncall": {"upstream_login": account}},
        "fleet": {"name": "one", "key": pki.mask_key,
                  "store": {"url": f"redis://127.0.0.1:{free_port()}", **account}},
        "sso": {"corp": {"issuer": "https://127.0.0.1", "audience": "gate", "client_id": "gate",
                         "client_secret_file": path, "groups": {"*": ["reader"]}}}}, start=False)
    result = respgate("check", "-c", proxy.path)
    assert result.returncode == 0 and "hunter" not in result.stderr, result.stderr
    for secret in ("upstream password of 'main'", "Sentinel password of 'watched'",
                   "upstream_login password of 'oncall'", "password of 'fleet.store'",
                   "client secret of 'corp'"):
        assert (f"{secret} {oddity}" in result.stderr) if oddity else secret not in result.stderr
    warning = respgate("passwd", input=text).stderr
    assert (oddity in warning) if oddity else warning == ""
