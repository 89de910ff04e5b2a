"""Keeps two proxies, one with the defaults and one with workers and shared links, under a crowd of
good and bad clients while Redis restarts. Its argument is the number of seconds.

It fails on a wrong reply, on a close that no restart explains, on a sanitizer's report, and if
memory or descriptors do not level off. Those two are read after each phase, with no client left.
"""

import collections
import contextlib
import os
import random
import statistics
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

import clients
from harness import Closed, respgate, wait_for
from harness.gate import Gate
from harness.pki import Pki
from harness.server import Redis
from harness.trail import reload

PHASES = 10
WARM_UP = 120  # seconds; a shorter run says nothing about memory
HEAP_SLACK = 128  # KiB, for buffers and tables that are kept for the next client


class Proxy(Gate):
    def __init__(self, folder, pki, redis, workers):
        folder.mkdir()
        upstream = {"url": redis.url, "share_links": workers > 1}
        super().__init__(folder, pki, redis, {**clients.POLICY, "workers": workers,
                                              "connections": {"main": {"upstream": upstream}}})
        self.tls = pki.context()
        self.memory = []

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def heap_kib(self):
        """The next figure that heap_meter.c writes."""
        (self.folder / "heap").write_text("")
        return int(wait_for((self.folder / "heap").read_text, "the heap meter")) // 1024

    def reaches_redis(self):
        with contextlib.suppress(Closed), clients.log_in(self, "masked") as client:
            return client.call("EXISTS", "large") == 1


class Soak:
    def __init__(self, redis, proxies):
        self.redis, self.proxies = redis, proxies
        self.outages = 0  # counts their starts and their ends, so it is odd during one
        self.resting = threading.Event()
        self.failures = []
        self.tally = collections.Counter()
        self.lock = threading.Lock()

    def count(self, what, number=1):
        with self.lock:
            self.tally[what] += number

    def go_on(self, replies):
        self.count("replies checked", replies)
        return not self.resting.wait(0.02)

    def keep_visiting(self, visitor, proxy):
        rng = random.Random()
        while not self.resting.is_set():
            outages = self.outages
            try:
                visitor(proxy, rng, self)
                self.count(f"{visitor.__name__} visits")
            except Exception as cause:
                is_cut = isinstance(cause, (Closed, clients.Unavailable, OSError))
                if is_cut and not isinstance(cause, TimeoutError) and (
                        outages % 2 or outages != self.outages):
                    self.count("visits cut by a restart")
                    time.sleep(0.2)
                else:
                    self.failures.append(f"{proxy.folder.name}: {traceback.format_exc()}")
                    self.resting.set()

    def restart_redis(self):
        """It saves first, so a client that outlives the restart must still find its data."""
        self.outages += 1
        self.redis.connect().send("SHUTDOWN", "SAVE")
        self.redis.process.wait(60)
        time.sleep(random.uniform(0, 1))
        self.redis.restart()
        for proxy in self.proxies:
            wait_for(proxy.reaches_redis, "the proxy to find Redis again")
        self.outages += 1
        self.count("restarts of Redis")

    def run_phase(self, seconds):
        self.resting.clear()
        end = time.monotonic() + seconds
        crowd = [threading.Thread(target=self.keep_visiting, args=(visitor, proxy))
                 for proxy in self.proxies for visitor in clients.CROWD]
        for thread in crowd:
            thread.start()
        try:
            if not self.resting.wait(seconds * random.uniform(0.2, 0.6)):
                self.restart_redis()
            self.resting.wait(end - time.monotonic())
        finally:
            self.resting.set()
            for thread in crowd:
                thread.join()
        assert not self.failures, "\n".join(self.failures)

    def run(self, seconds):
        idle = {proxy: proxy.descriptors() for proxy in self.proxies}
        print("at the start:", ", ".join(f"{count} descriptors" for count in idle.values()))
        phases = max(1, min(PHASES, seconds // 10))
        for phase in range(phases):
            self.run_phase(seconds / phases)
            for proxy in self.proxies:
                # A reload ends the shared links, whose number depends on databases and stalls.
                reload(proxy, proxy.policy)
                wait_for(lambda: proxy.descriptors() <= idle[proxy],
                         f"the {proxy.folder.name} proxy to give its descriptors back", 60)
                proxy.memory.append(proxy.heap_kib())
            print(f"phase {phase + 1:2}:", "; ".join(
                f"{proxy.folder.name} {proxy.memory[-1]} KiB, {proxy.descriptors()} descriptors"
                for proxy in self.proxies), flush=True)
        print(", ".join(f"{number} {what}" for what, number in sorted(self.tally.items())))
        idlers = [visitor.__name__ for visitor in clients.CROWD
                  if not self.tally[f"{visitor.__name__} visits"]]
        assert not idlers, f"{idlers} never finished a visit"
        assert self.redis.call("EXISTS", "never") == 0, "an unfinished command was run"


def check_memory(proxy):
    """After three phases to warm up, the next three and the last three must be about level."""
    middle, last = statistics.median(proxy.memory[3:6]), statistics.median(proxy.memory[-3:])
    assert last <= middle + HEAP_SLACK, f"the {proxy.folder.name} proxy's memory keeps growing"


def main(seconds):
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as cleanup:
        folder = Path(name)
        pki, redis = Pki(folder / "pki"), Redis(folder)
        cleanup.callback(redis.close)
        redis.start()
        redis.call("SET", "large", clients.LARGE)
        redis.call("HSET", "orders:kept", "card", "4242")
        proxies = [Proxy(folder / "default", pki, redis, 1), Proxy(folder / "tuned", pki, redis, 2)]
        for proxy in proxies:
            proxy.start(env={**os.environ, "SOAK_HEAP_FILE": str(proxy.folder / "heap")})
            cleanup.callback(proxy.stop)

        Soak(redis, proxies).run(seconds)
        for proxy in proxies:
            proxy.stop()
            proof = respgate("audit", "verify", "-c", proxy.path, timeout=None)
            assert proof.returncode == 0, proof.stdout + proof.stderr
            print(f"{proxy.folder.name}: {proof.stdout.splitlines()[0]}")
            if seconds >= WARM_UP:
                check_memory(proxy)
    print("The soak passed." if seconds >= WARM_UP else
          f"The soak passed, but it takes {WARM_UP} seconds to judge memory.")


if __name__ == "__main__":
    main(int(sys.argv[1]))
