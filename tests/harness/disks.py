"""Fixtures for a trail whose disk fails, stalls or fills. conftest.py offers them to all tests."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import pytest

from .preload import preloading
from .process import wait_for
from .resp import Error
from .trail import CARD, MASKS

SIZE = 4 << 20
MOUNT = f'mount -t tmpfs -o size={SIZE} tmpfs "$0" && echo mounted && read -r _'


@pytest.fixture
def shim(tmp_path):
    """As `clock_skip`, with a disk that obeys the files in `tmp_path`: see disk_faults.c."""
    return {**preloading(tmp_path, "disk_faults", "clock_skip"), "DISK_FAULTS": str(tmp_path)}


@pytest.fixture
def stocked(redis):
    redis.call("SET", "orders:1", CARD)
    for _ in range(3):
        redis.call("XADD", "jobs", "*", "a", 1)
    return redis


@pytest.fixture
def shaky(gate, stocked, shim, tmp_path):
    """A proxy, and a context in which its disk has a fault: see harness/disk_faults.c."""
    proxy = gate(MASKS, env=shim)

    @contextlib.contextmanager
    def fault(name):
        (tmp_path / "met").unlink(missing_ok=True)
        (tmp_path / name).touch()
        try:
            yield lambda: wait_for((tmp_path / "met").exists, f"the proxy to meet {name}")
        finally:
            (tmp_path / name).unlink()

    return proxy, fault


@pytest.fixture
def disk(tmp_path):
    """The mount, by way of the process that holds its namespace."""
    (tmp_path / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, tmp_path / "disk"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True) as holder:
        if (said := holder.stdout.readline()) != "mounted\n":
            give_up = pytest.fail if os.environ.get("RESPGATE_REQUIRE_CLIENTS") else pytest.skip
            give_up(f"cannot mount a tmpfs: {said}")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def fill(client):
    wait_for(lambda: isinstance(client.pipeline(*[("GET", "k" * 500)] * 10)[-1], Error))


def wait_until_old(record, seconds):
    wait_for(lambda: time.strftime("%FT%T", time.gmtime(time.time() - seconds - 0.2))
             > record["time"])
