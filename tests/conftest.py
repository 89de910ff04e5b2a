"""The fixtures of the black-box tests. harness/__init__.py shows a test that uses them.

These variables change a run. `.ci/run` shows how to install what they name.

    RESPGATE                the program to test; the default is build/respgate
    RESPGATE_SERVERS        more Redis or Valkey programs for `any_redis`, separated by colons
    RESPGATE_NODE_MODULES   the packages of clients/package.json, which need Node.js 20
    RESPGATE_PROMTOOL       a promtool that is not on PATH
    RESPGATE_SEARCH_MODULE  a RediSearch 1.2 library; the default is the one in build/search
    RESPGATE_TUNED=1        gives every proxy `workers: 2` and `share_links: true`
    RESPGATE_RACES          how many streams the race tests make: 2,000, or 1000000 for the full run
    RESPGATE_KILLS          how often the crash test kills the proxy under load
    RESPGATE_SCREENSHOTS    a folder for four pictures of each screen that a browser test inspects
"""

import contextlib
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.disks import disk, shaky, shim, stocked  # noqa: F401
from harness.gate import Gate
from harness.issuer import Issuer
from harness.pki import Pki
from harness.preload import StoppedClock, preloading
from harness.provider import Provider
from harness.screens import page, tab  # noqa: F401
from harness.receiver import receiver  # noqa: F401
from harness.server import OTHER_SERVERS, Redis


def pytest_collection_modifyitems(items):
    """The browser's tests share a worker and take longest, so they must not start late."""
    items.sort(key=lambda item: not item.get_closest_marker("xdist_group"))


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """The CA, certificates and keys that every proxy of this run shares."""
    return Pki(tmp_path_factory.mktemp("pki"))


@pytest.fixture
def start_redis(tmp_path_factory):
    """Start a server of the test's own: start_redis("maxmemory 1mb", tls=pki). See Redis."""
    with contextlib.ExitStack() as cleanup:
        def start(*config, **options):
            server = Redis(tmp_path_factory.mktemp("redis"), *config, **options)
            cleanup.callback(server.close)
            server.start()
            return server

        yield start


@pytest.fixture
def redis(start_redis):
    """An empty server. Each test has a new one, so no data, script or setting carries over."""
    return start_redis()


@pytest.fixture(params=[None, *OTHER_SERVERS],
                ids=lambda path: Path(path).absolute().parents[1].name if path else "system")
def any_program(request):
    """Runs the test once for each server that is available. None is the system's."""
    return request.param


@pytest.fixture
def any_redis(any_program, start_redis):
    """As `redis`, but the test runs once on each server that is available."""
    return start_redis(program=any_program)


@pytest.fixture
def start_cluster(tmp_path_factory):
    """Start a cluster that the test may break: start_cluster(replicas=False). See Cluster."""
    with contextlib.ExitStack() as cleanup:
        def start(*config, **options):
            cluster = Cluster(tmp_path_factory.mktemp("cluster"), *config, **options)
            cleanup.callback(cluster.close)
            cluster.start()
            return cluster

        yield start


@pytest.fixture(scope="session")
def shared_clusters(tmp_path_factory):
    """One for each server, all started at once, since a new master waits 2 s before it serves."""
    with contextlib.ExitStack() as cleanup:
        clusters = {program: Cluster(tmp_path_factory.mktemp("cluster"), program=program)
                    for program in [None, *OTHER_SERVERS]}
        for cluster in clusters.values():
            cleanup.callback(cluster.close)
            cluster.start()
            cluster.watch(False)  # together they gossip too much to be at rest
        yield clusters


def lend(cluster):
    cluster.wait_ready().empty().watch(True)
    yield cluster
    cluster.watch(False)


@pytest.fixture
def cluster(shared_clusters):
    """An empty cluster that other tests use too. Slots may move, but roles must not change."""
    yield from lend(shared_clusters[None])


@pytest.fixture
def any_cluster(any_program, shared_clusters):
    """As `cluster`, but the test runs once on each server that is available."""
    yield from lend(shared_clusters[any_program])


@pytest.fixture(scope="module")
def provider(tmp_path_factory, pki):
    """The real identity provider, one for each file of tests."""
    server = Provider(tmp_path_factory.mktemp("provider"), pki)
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def issuer():
    """A scripted identity provider. See Issuer."""
    with Issuer() as started:
        yield started


@pytest.fixture
def clock(tmp_path):
    """A clock that stands still until clock.advance(): gate(env=clock.environment)."""
    return StoppedClock(tmp_path)


@pytest.fixture
def clock_skip(tmp_path):
    """An environment whose clock runs, and obeys skip_time() and set_clock_ahead()."""
    return preloading(tmp_path, "clock_skip")


@pytest.fixture
def gate(request, pki, start_redis, tmp_path_factory):
    """Start a proxy: gate({"masks": [...]}). See Gate for the policy that this is merged over.

    It stands before `upstream`, or else the test's `any_redis` or `redis`. It is stopped before
    they are, which is why this fixture names `start_redis`.
    """
    with contextlib.ExitStack() as cleanup:
        def make(policy=None, upstream=None, start=True, env=None):
            default = "any_redis" if "any_redis" in request.fixturenames else "redis"
            upstream = upstream or request.getfixturevalue(default)
            proxy = Gate(tmp_path_factory.mktemp("gate"), pki, upstream, policy, env)
            cleanup.callback(proxy.stop)
            cleanup.callback(lambda: proxy.process and print(proxy.log))  # shown if the test fails
            if start:
                proxy.start()
            return proxy

        yield make
