"""The proxy's ports as nodes come and go and across reloads, and how it reaches nodes."""

import contextlib
import functools
import re
import shutil
import signal
import types
from pathlib import Path

import pytest
import yaml

from harness import Closed, Error, free_port, respgate, wait_for
from harness.cluster import BUS, Front, Node
from harness.metrics import monitored, of_main, scrape
from harness.pki import Pki
from harness.preload import FakeHosts
from harness.trail import reload


def test_ports_stay_as_nodes_join_and_leave(gate, start_cluster):
    cluster = start_cluster(replicas=False)
    front = Front(gate, cluster, ports=4)
    first = front.ports()
    steady = front.connect("oncall", cluster.masters[0])
    assert steady.call("CLIENT", "SETNAME", "steady") == "OK"
    (spare,) = set(range(front.first_port, front.first_port + 4)) - set(first.values())
    assert "it has none" in front.proxy.connect("oncall", port=spare).call("PING")

    added = cluster.add_node()
    assert front.port(added) == spare and front.ports() == {**first, added.id: spare}

    # Its first slot is on its way, and no map of slots names it yet.
    cluster.wait_ready().call("XADD", "s", "1-1", "a", "b")
    with cluster.migrating("s", added) as (source, _):
        source.call("MIGRATE", "127.0.0.1", added.port, "s", 0, 10000)
        client = front.connect("oncall", source)
        assert client.call("XLEN", "s") == front.redirect("ASK", "s", added)
        assert steady.call("GATE", "STREAMS")[1][0][:4] == [b"name", b"s", b"length", 1]
    cluster.move_slot("s", source)

    cluster.remove_node(added)
    successor = cluster.add_node()
    wait_for(lambda: f"{successor.id} localhost:{spare}@".encode()
             in steady.call_raw("CLUSTER", "NODES"), "the port to be given out again")
    assert front.ports() == {**first, successor.id: spare}
    assert steady.call("CLIENT", "GETNAME") == b"steady"


def test_a_node_that_was_replaced_does_not_take_the_map_with_it(gate, start_cluster):
    """A master comes back empty and under a new id. Its peers keep the old id, with no address."""
    cluster = start_cluster(replicas=False)
    lost, peers = cluster.masters[0], cluster.masters[1:]
    running = Front(gate, cluster)
    ports = running.ports()
    lost.stop()
    (lost.folder / "nodes.conf").unlink()
    lost.start()
    wait_for(lambda: all("noaddr" in peer.view()[lost.id][2] for peer in peers))

    def has_no_node(front):
        try:
            return isinstance(front.connect("oncall", lost).call("PING"), Error)
        except Closed:  # the proxy has learned of the change just now
            return False

    for front in (running, Front(gate, cluster, url=[peer.url for peer in peers])):
        wait_for(lambda: len(front.ports()) == 3)
        assert len(front.connect("oncall", peers[0]).call("CLUSTER", "SLOTS")) == 3
        wait_for(lambda: has_no_node(front))
    assert running.ports() == ports


def test_peers_are_believed_over_a_nodes_word_for_its_own_address(gate, start_cluster):
    """As after a restart on a new IP address: the node's nodes.conf still has the old one."""
    cluster = start_cluster(replicas=False)
    moved = cluster.masters[0]
    moved.stop()
    saved = moved.folder / "nodes.conf"
    saved.write_text(saved.read_text().replace(moved.name, f"127.0.0.9:{moved.port}"))
    moved.start()

    peers = cluster.masters[1:]
    wait_for(lambda: all(peer.view()[moved.id][7] == "connected" for peer in peers))

    # A seed that is reached by a name gives one view, and then it is the moved node's turn.
    seeds = [f"redis://localhost:{peers[0].port}", moved.url]
    client = Front(gate, cluster, url=seeds).connect("oncall", moved)
    assert client.call("CLIENT", "SETNAME", "steady") == "OK"
    asked = cluster.calls("CLUSTER|NODES")
    wait_for(lambda: cluster.calls("CLUSTER|NODES") > asked + 2, "three more views")
    assert moved.calls("CLUSTER|NODES") > 0
    assert client.call("CLIENT", "GETNAME") == b"steady"

    client = Front(gate, cluster, url=moved.url).connect("oncall", moved)
    assert client.call("PING") == "PONG"
    assert moved.view()[moved.id][1].startswith("127.0.0.9:")


def test_a_lone_node_is_dialled_where_it_answered(gate, tmp_path):
    node = Node(tmp_path / "node")
    (node.folder / "nodes.conf").write_text(
        f"{node.id} 127.0.0.9:{node.port}@{node.port + BUS} myself,master - 0 0 1 connected"
        " 0-16383\nvars currentEpoch 1 lastVoteEpoch 0\n")
    with contextlib.closing(node):
        node.start()
        front = Front(gate, types.SimpleNamespace(masters=[node], url=node.url))
        assert front.connect("oncall", node).call("PING") == "PONG"


@pytest.mark.parametrize("preferred, rules, dialled", [
    ("hostname", "", "node.test"), ("ip", "", "127.0.0.1"),
    ("hostname", "-cluster|shards", "127.0.0.1")])
def test_nodes_are_dialled_as_they_prefer(gate, start_cluster, any_program, tmp_path, preferred,
                                          rules, dialled):
    if any_program and "6.2" in any_program:
        pytest.skip("Redis 6.2 has no host names")
    cluster = start_cluster("cluster-announce-hostname node.test",
                            f"cluster-preferred-endpoint-type {preferred}",
                            f"user default on nopass ~* &* +@all {rules}",
                            replicas=False, program=any_program)
    wait_for(lambda: all("node.test" in line[1] for node in cluster.nodes
                         for line in node.view().values()))
    hosts = FakeHosts(tmp_path)
    hosts.answer("node.test", "127.0.0.1")
    front = Front(functools.partial(gate, env=hosts.environment), cluster)
    for node in cluster.nodes:
        assert front.connect("oncall", node).call("DBSIZE") == 0
    assert {record["node"] for record in front.proxy.wait_records(3, command="DBSIZE")} == {
        f"{dialled}:{node.port}" for node in cluster.nodes}


def test_another_cluster_is_taken_only_when_the_first_is_gone(gate, start_cluster, cluster):
    first, stranger = start_cluster(replicas=False), cluster.masters[0]
    front = Front(gate, first, url=[first.url, stranger.url])
    ports, asked = front.ports(), stranger.calls("CLUSTER|NODES")
    first.masters[0].stop()
    wait_for(lambda: stranger.calls("CLUSTER|NODES") > asked)
    survivor = front.proxy.connect("oncall", port=ports[first.masters[1].id])
    assert survivor.call("CLUSTER", "NODES").count(b"\n") == 3
    for port in set(range(front.first_port, front.first_port + 12)) - set(ports.values()):
        assert "it has none" in front.proxy.connect("oncall", port=port).call("PING")

    first.close()
    wait_for(lambda: stranger.id.encode()
             in front.proxy.connect("oncall").call_raw("CLUSTER", "NODES"))


def test_proxies_that_start_apart_number_the_nodes_alike(gate, cluster):
    fronts = [Front(gate, cluster, ports=6, url=node.url) for node in cluster.nodes[2:4]]
    first, second = ({id: port - front.first_port for id, port in front.ports().items()}
                     for front in fronts)
    assert first == second


def test_too_few_ports_are_named_and_a_reload_adds_more(gate, cluster):
    front = Front(gate, cluster, ports=2)
    front.proxy.wait_log("cluster.ports has too few ports for the 6 nodes")
    clients = [front.proxy.connect("oncall", port=front.first_port + i) for i in range(2)]
    keys = [cluster.key_on(node) for node in cluster.masters]
    before = [[client.call("GET", key) for key in keys] for client in clients]
    for replies in before:
        assert sorted(str(reply and reply.code) for reply in replies) == ["ERR", "MOVED", "None"]
        front.assert_names_no_node(repr(replies).encode())
    for words in (["CLUSTER", "SLOTS"], ["CLUSTER", "SHARDS"], ["CLUSTER", "NODES"],
                  ["GATE", "STREAMS"]):
        assert "cluster.ports" in clients[0].call(*words)

    reload(front.proxy, front.policy(ports=6))
    wait_for(lambda: not isinstance(clients[0].call("CLUSTER", "SLOTS"), Error))
    assert [[client.call("GET", key) for key in keys].index(None) for client in clients] \
        == [replies.index(None) for replies in before]


def test_a_reload_moves_the_ports_or_the_announced_host(gate, cluster):
    front = Front(gate, cluster, ports=8)
    ports, client = front.ports(), front.connect("oncall", cluster.other_master("k"))
    front.announce = "proxy.example"
    reload(front.proxy, front.policy(ports=8))
    assert client.call("GET", "k") == front.redirect("MOVED", "k", cluster.owner("k"))
    assert front.ports() == ports

    reload(front.proxy, front.policy(ports=8, skipped=8))
    assert client.is_closed()
    assert front.ports() == {id: port + 8 for id, port in ports.items()}
    with pytest.raises(ConnectionRefusedError):
        front.proxy.connect(port=front.first_port)


def test_a_reload_goes_from_one_server_to_a_cluster_and_back(gate, cluster, redis):
    redis.call("SET", "k", "single")
    cluster.call("SET", "k", "cluster")
    front, owner = Front(gate, cluster), cluster.owner("k")
    single = {"connections": {"main": {"upstream": redis.url}}}
    for _ in range(2):
        client = front.connect("oncall", owner)
        assert client.call("GET", "k") == b"cluster"
        reload(front.proxy, single)
        assert client.is_closed()
        client = front.proxy.connect("oncall")
        assert client.call("GET", "k") == b"single"
        reload(front.proxy, front.policy())
        assert client.is_closed()


def test_the_settings_must_suit_the_servers(gate, cluster, redis):
    plain = gate(upstream=cluster)
    assert "upstream unavailable" in plain.connect("oncall").call("SET", "k", 1)
    plain.wait_log("it is a cluster node, which needs the upstream.cluster setting")
    clustered = Front(gate, cluster, url=redis.url).proxy
    assert "upstream unavailable" in clustered.connect("oncall").call("SET", "k", 1)
    clustered.wait_log("it is no cluster node")
    assert cluster.calls("SET") + redis.calls("SET") == 0


def test_a_range_that_another_connection_holds_fails_the_reload(gate, cluster):
    front = Front(gate, cluster)
    policy = front.policy()
    policy["connections"]["other"] = policy["connections"]["main"]
    front.proxy.rewrite(policy)
    front.proxy.process.send_signal(signal.SIGHUP)
    front.proxy.wait_log("reload failed.*'main' already listens on port .* cluster.ports")
    assert len(front.ports()) == 6


def test_each_dead_node_is_logged_and_none_keeps_the_upstream_down(gate, start_cluster):
    cluster = start_cluster(replicas=False)
    front = Front(gate, cluster, monitored())
    alive, *dead = cluster.masters
    ports = front.ports()

    def open_link(node):
        return front.proxy.connect("oncall", port=ports[node.id]).call("CLIENT", "ID")

    for node in dead:
        node.stop()
    for node in dead * 2:
        assert open_link(node).code == "CLUSTERDOWN"
        assert of_main(front.proxy, "upstream_down") == 1
        assert front.proxy.log.count(f"{node.name} is unavailable") == 1
    assert scrape(front.proxy)['commands_total{connection="main",outcome="unavailable"}'] == 4
    assert open_link(alive) > 0
    assert of_main(front.proxy, "upstream_down") == 0 and "is back" not in front.proxy.log


def test_seeds_that_are_down_are_passed_over(gate, cluster):
    front = Front(gate, cluster, url=[f"redis://127.0.0.1:{free_port()}", cluster.replicas[1].url])
    assert len(front.ports()) == 6 and "warning" not in front.proxy.log


def test_nodes_are_reached_over_tls_with_a_login(gate, start_cluster, any_program, pki, tmp_path):
    # The nodes show each other the server's certificate, which is not made for a client.
    cluster = start_cluster("user gate on >gate-secret ~* &* +@all", "tls-auth-clients yes",
                            *(f'tls-client-{kind}-file "{path}"'
                              for kind, path in zip(("cert", "key"), pki.issue("node"))),
                            replicas=False, program=any_program, tls=pki, password="default-secret")
    (tmp_path / "password").write_text("gate-secret\n")
    cert, key = pki.issue("gate")
    login = {"user": "gate", "password_file": tmp_path / "password", "cert": cert, "key": key}
    front = Front(gate, cluster, ca=pki.ca, **login)
    for node in cluster.nodes:
        assert b" user=gate" in front.connect("oncall", node).call("CLIENT", "INFO")

    distrustful = Front(gate, cluster, ca=Pki(tmp_path / "other").ca, **login).proxy
    assert "upstream unavailable" in distrustful.connect("oncall").call("PING")
    distrustful.wait_log("no node describes the cluster.*certificate")


def test_the_manuals_examples_are_valid(gate, cluster, pki):
    page = (Path(__file__).parents[2] / "docs/operate/deploy.md").read_text(encoding="utf-8")
    sentinel, clustered = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", page)[:2])
    for example in (sentinel, clustered):
        example["connections"]["main"] = None
        proxy = gate({**example, "environments": {"production": {"mode": "guarded"}}}, cluster,
                     start=False)
        for name in ("redis.password", "sentinel.password"):
            (proxy.folder / name).write_text("secret\n")
        shutil.copy(pki.ca, proxy.folder / "redis-ca.crt")
        result = respgate("check", "-c", proxy.path)
        assert result.returncode == 0, result.stdout + result.stderr
