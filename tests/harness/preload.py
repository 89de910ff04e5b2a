"""The small C libraries in this folder, which change what the proxy sees of its machine."""

import contextlib
import os
import threading
import time
from pathlib import Path

from .process import run
from .rest import wait_for_rest

_built = {}


def preloading(folder, *names):
    """Return an environment that preloads these libraries, and keeps their state in `folder`."""
    library = _built.get(names, folder / "preload.so")
    if names not in _built:
        result = run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library,
                     *(Path(__file__).parent / f"{name}.c" for name in names))
        assert result.returncode == 0, result.stderr
        _built[names] = library
    return {**os.environ, "LD_PRELOAD": str(library), "CLOCK_SKIP": str(folder / "skipped"),
            "CLOCK_STEP": str(folder / "stepped"),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


def skip_time(environment, seconds):
    """Put the clocks of a proxy that has clock_skip.c further ahead."""
    wait_for_rest()  # or a timer that is being set would count from the new time
    with open(environment["CLOCK_SKIP"], "ab") as file:
        file.write(bytes(seconds))


def set_clock_ahead(environment, seconds):
    """Set its time of day this far ahead of the true one. No time passes for its timers."""
    with open(environment["CLOCK_STEP"], "ab") as file:
        file.truncate(seconds)


class StoppedClock:
    """A clock that moves only when told, for a proxy started with `environment`."""

    def __init__(self, folder):
        self.date = int(time.time())  # at which it starts
        self.environment = {**preloading(folder, "clock_skip"), "CLOCK_STOP": str(folder / "now"),
                            "CLOCK_STOP_DATE": str(self.date)}

    def advance(self, milliseconds):
        wait_for_rest()  # as in skip_time()
        self._move(milliseconds)

    @contextlib.contextmanager
    def creeping(self):
        """Meanwhile it runs at a fifth of the true speed, or slower on a busy machine."""
        def creep():
            while not done.wait(0.005):
                self._move(1)

        done, thread = threading.Event(), threading.Thread(target=creep)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _move(self, milliseconds):
        with open(self.environment["CLOCK_STOP"], "ab") as file:
            file.truncate(file.tell() + milliseconds)


class FakeHosts:
    """The only names that a proxy can look up, if it is started with `environment`."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {**preloading(folder, "fake_hosts"), "FAKE_HOSTS": str(folder)}
        (folder / "asked").touch()

    def hang(self, name):
        """From now on, each look-up of the name lasts until answer() is called for it."""
        os.mkfifo(self.folder / name)

    def answer(self, name, addresses):
        (self.folder / name).write_text(addresses)

    def asked(self):
        return (self.folder / "asked").read_text().split()
