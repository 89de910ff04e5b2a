"""A learned module command is looked up again once its module may be another."""

import pytest

from harness import READ, wait_for
from harness.process import run
from harness.sharing import skipper

# The same name, with its key first or second.
SOURCE = """
static int (*reply)(void *, const char *);
static int handle(void *context, void **argv, int argc) { return reply(context, "ran"); }
int RedisModule_OnLoad(void *context, void **argv, int argc) {
    int (*find)(const char *, void *) = *(void **)context;
    void (*introduce)(void *, const char *, int, int);
    int (*create)(void *, const char *, void *, const char *, int, int, int);
    find("RedisModule_SetModuleAttribs", &introduce);
    find("RedisModule_CreateCommand", &create);
    find("RedisModule_ReplyWithSimpleString", &reply);
    introduce(context, "note", 1, 1);
    return create(context, "note.get", handle, "readonly", KEY, KEY, 1);
}
"""


def build(path, key):
    built = run("cc", "-shared", "-fPIC", f"-DKEY={key}", "-o", path, "-xc", "-", input=SOURCE)
    assert built.returncode == 0, built.stderr


def test_a_restart_with_another_module_changes_the_keys_that_are_judged(gate, start_redis,
                                                                        tmp_path):
    build(tmp_path / "note.so", 1)
    redis = start_redis(f'loadmodule "{tmp_path / "note.so"}"')
    grants = [{"allow": READ, "keys": "open", "commands": "note.get"}]
    proxy = gate({"users": {"app": {"grants": grants}}}, redis)
    command = ("NOTE.GET", "open", "secret")
    client, queued = proxy.connect("app"), proxy.connect("app")
    assert client.call(*command) == "ran"
    assert queued.pipeline(("MULTI",), command) == ["OK", "QUEUED"]

    redis.stop()
    build(tmp_path / "note.so", 2)
    redis.start()
    wait_for(lambda: client.call("PING") == "PONG")
    assert client.call(*command).code == proxy.connect("app").call(*command).code == "NOPERM"
    assert queued.call("EXEC").code == "EXECABORT"
    assert redis.calls("NOTE.GET") == 0


@pytest.mark.parametrize("subscribed", [False, True])
def test_so_does_a_module_that_is_replaced_under_an_open_link(gate, start_redis, clock_skip,
                                                              tmp_path, subscribed):
    first, second = tmp_path / "first.so", tmp_path / "second.so"
    build(first, 1)
    build(second, 2)
    redis = start_redis(f'loadmodule "{first}"', "enable-module-command yes")
    grants = [{"allow": READ, "keys": "open", "commands": "note.get"},
              {"allow": READ, "channels": "news"}]
    proxy = gate({"users": {"app": {"grants": grants}}}, redis, env=clock_skip)
    skip = skipper(proxy)
    client = proxy.connect("app", 3)
    assert client.call("NOTE.GET", "open", "secret") == "ran"
    assert not subscribed or client.call("SUBSCRIBE", "news")[0] == b"subscribe"

    redis.call("MODULE", "UNLOAD", "note")
    redis.call("MODULE", "LOAD", str(second))
    skip(1)
    assert client.call("NOTE.GET", "open", "secret").code == "NOPERM"
    assert redis.calls("NOTE.GET") == 0
    assert client.call("NOTE.GET", "secret", "open") == "ran"
