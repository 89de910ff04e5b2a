"""The trail on a real file system that fills: a small tmpfs, in a mount namespace of its own.

With RESPGATE_REQUIRE_CLIENTS set, a machine that permits no such mount fails instead of skipping.
"""

import errno
import itertools
import math

import pytest

from harness import UNRESTRICTED, Error, wait_for
from harness.disks import SIZE
from harness.metrics import fetch, monitored, scrape
from harness.trail import reload, verify


class Site:
    """A proxy with the default max_size and its store on `disk`, and the writes it answered."""

    def __init__(self, gate, disk, environment):
        self.disk, self.answered = disk, []
        self.policy = {**monitored(), "audit": {"path": str(disk / "audit")},
                       "users": {"chief": {"grants": [{"allow": [*UNRESTRICTED, "freeze"]}]}}}
        self.proxy = gate(self.policy, start=False, env=environment)
        self.start()

    def start(self):
        self.proxy.start()
        self.client = self.proxy.connect("chief")

    def write(self, count=1):
        """Return whether all of that many writes were taken."""
        keys = [f"{len(self.answered) + n:0500}" for n in range(count)]
        replies = self.client.pipeline(*[("SET", key, 1) for key in keys])
        assert all(reply == "OK" or reply.code == "NOAUDIT" for reply in replies)
        self.answered += [key for key, reply in zip(keys, replies) if reply == "OK"]
        return not any(isinstance(reply, Error) for reply in replies)

    def write_until_full(self):
        wait_for(lambda: not self.write(50), "a refusal")
        self.proxy.wait_log("(?s)little room left on its disk.*disk is full, so commands")

    def let_another_program_fill_the_disk(self):
        with open(self.disk / "other", "ab", buffering=0) as other, pytest.raises(OSError) as end:
            for _ in range(SIZE // 4096 + 1):
                other.write(bytes(4096))
        assert end.value.errno == errno.ENOSPC

    def retain(self, retention):
        self.policy["audit"]["retention"] = retention
        reload(self.proxy, self.policy)

    def assert_nothing_lost(self, redis):
        self.proxy.stop()
        recorded = [record["keys"][0] for record in self.proxy.records(command="SET", outcome="ok")]
        assert sorted(recorded) == sorted(self.answered)
        assert redis.call("DBSIZE") == len(set(self.answered))
        verify(self.proxy)


@pytest.fixture
def start_site(disk, gate, shim, tmp_path):
    def start(*lacking):
        for call in lacking:
            (tmp_path / f"fail-{call}").touch()
        return Site(gate, disk, shim if lacking else None)

    return start


@pytest.mark.parametrize("lacking", [[], ["fallocate"], ["overwrite"], ["statvfs"]],
                         ids=["plain", "no fallocate", "copy on write", "quota"])
def test_a_disk_that_fills_warns_takes_a_freeze_and_recovers(start_site, disk, redis, lacking):
    (disk / "other").write_bytes(bytes(SIZE // 2))
    site = start_site(*lacking)
    site.write_until_full()
    assert "cannot write" not in site.proxy.log
    assert fetch(site.proxy, "/readyz") == (503, "the audit trail is full\n")
    samples = scrape(site.proxy)
    assert 0.8 * SIZE / 2 < samples["audit_used_bytes"] < samples["audit_max_bytes"] <= SIZE / 2
    assert samples["audit_time_left_seconds"] == 0
    assert site.client.call("GATE", "FREEZE", "no room") == "OK"
    assert site.proxy.records(event="freeze")

    (disk / "other").unlink()
    wait_for(lambda: fetch(site.proxy, "/readyz")[0] == 200)
    assert site.client.call("GATE", "THAW", "room again") == "OK"
    assert site.write(50)
    assert 0 <= scrape(site.proxy)["audit_time_left_seconds"] < math.inf
    site.assert_nothing_lost(redis)


@pytest.mark.parametrize("lacking", [[], ["fallocate"]], ids=["plain", "no fallocate"])
def test_a_freeze_outlasts_restarts_on_a_disk_that_others_fill(start_site, redis, lacking):
    site = start_site(*lacking)
    assert site.write(50)
    site.let_another_program_fill_the_disk()
    site.write_until_full()
    site.let_another_program_fill_the_disk()
    assert site.client.call("GATE", "FREEZE", "no room") == "OK"
    for end in site.proxy.stop, site.proxy.kill:
        end()
        site.start()
        assert scrape(site.proxy)['frozen{connection="main"}'] == 1
        assert isinstance(site.client.call("SET", "refused", 1), Error)
    site.assert_nothing_lost(redis)


@pytest.mark.parametrize("lacking", ["fallocate", "overwrite"])
def test_another_program_gets_none_of_the_reserve(start_site, redis, lacking):
    site = start_site(lacking)
    site.proxy.stop()
    site.let_another_program_fill_the_disk()
    site.start()
    site.write_until_full()
    for _ in range(3):
        site.proxy.stop()
        before = (site.disk / "other").stat().st_size
        site.let_another_program_fill_the_disk()
        assert (site.disk / "other").stat().st_size - before < 32 << 10
        site.start()
    site.assert_nothing_lost(redis)


def test_a_disk_that_fills_while_the_proxy_is_stopped_allows_a_start(start_site, redis):
    site = start_site()
    site.proxy.stop()
    site.let_another_program_fill_the_disk()
    site.start()
    site.proxy.wait_log("little room left on its disk")
    assert site.write(50)
    assert site.client.call("GATE", "FREEZE", "no room") == "OK"
    site.assert_nothing_lost(redis)


def test_shorter_retention_frees_a_disk_whose_reserve_is_spent(start_site):
    site = start_site()
    site.let_another_program_fill_the_disk()
    site.write_until_full()
    days = itertools.count(400)

    def spend_the_reserve():
        site.retain(f"{next(days)}d")  # each new policy is recorded
        return "run out of space" in site.proxy.log

    wait_for(spend_the_reserve)
    site.retain("1s")
    wait_for(site.write)
    assert site.write(50)
    site.proxy.stop()
    assert "removed by retention" in verify(site.proxy)


@pytest.mark.parametrize("lacking", ["nothing", "fallocate"])
def test_a_small_store_holds_little_of_a_large_disk_once_stopped(gate, shim, tmp_path, lacking):
    def held():
        return sum(path.stat().st_blocks * 512 for path in proxy.store.iterdir())

    (tmp_path / f"fail-{lacking}").touch()
    proxy = gate(env=shim)
    client = proxy.connect("oncall")
    wait_for(lambda: client.call("SET", "k", 1) and 30 << 20 < held() < 40 << 20)
    proxy.stop()
    assert 512 << 10 < held() < 1 << 20
    verify(proxy)
