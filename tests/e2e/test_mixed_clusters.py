"""Which target each kind of node becomes."""

import pytest

from tests.e2e.checks import targets, warnings
from tests.e2e.scenery import EXTERNAL, FAST_RESYNC, INTERNAL, Scene, becomes


def private_by_server(balancer):
    servers = (target for target in balancer["targets"] if target["type"] == "server")
    return {target["server"]["id"]: target["use_private_ip"] for target in servers}


def server_lookups(cloud):
    return sum(request.operation == "list_servers" for request in cloud.requests)


def add_cloud_node(scene, number, network, *, provider_id):
    public, private = f"198.51.100.{number}", f"10.0.0.{100 + number}"
    server = scene.cloud.add_server(f"server-{number}", public, network, private)["id"]
    provider = f"hcloud://{server}" if provider_id else None
    scene.cluster.add_node(f"cloud-{number}", private, public, provider_id=provider)
    return server


@pytest.mark.usefixtures("nodes")
def test_a_provider_id_makes_a_server_target_without_any_lookup(sandbox, start):
    scene = Scene(sandbox)
    server = add_cloud_node(scene, 1, scene.cloud.add_network("private")["id"], provider_id=True)
    scene.cluster.add_node("robot", "10.0.1.20", "203.0.113.20", provider_id="hrobot://321")
    scene.cluster.add_node("metal", "10.0.1.21", "203.0.113.21", provider_id="hcloud://bm-322")
    start(FAST_RESYNC)

    outer, inner = scene.serve("outer"), scene.serve("inner", {"lb-network": "private"})
    assert targets(outer) == EXTERNAL | {server, "203.0.113.20", "203.0.113.21"}
    assert targets(inner) == INTERNAL | {server, "10.0.1.20", "10.0.1.21"}
    assert private_by_server(outer) == {server: False}
    assert private_by_server(inner) == {server: True}
    scene.assert_resync_writes_nothing()
    assert server_lookups(scene.cloud) == 0


@pytest.mark.usefixtures("nodes")
@pytest.mark.parametrize("private", [False, True])
def test_a_cloud_server_is_known_by_its_address_and_looked_up_rarely(sandbox, start, private):
    scene = Scene(sandbox)
    network = scene.cloud.add_network("private")["id"]
    first = add_cloud_node(scene, 1, network, provider_id=False)
    flags = (FAST_RESYNC, *["--default-network=private"] * private)
    robots = INTERNAL if private else EXTERNAL
    operator = start(*flags)

    for name in ("web", "api"):
        assert targets(scene.serve(name)) == robots | {first}
        assert private_by_server(scene.balancer(name)) == {first: private}
    scene.assert_resync_writes_nothing()
    assert server_lookups(scene.cloud) == 1

    second = add_cloud_node(scene, 2, network, provider_id=False)
    for name in ("web", "api"):
        scene.has_targets(name, robots | {first, second})
        assert warnings(scene.cluster, name) == []
    assert server_lookups(scene.cloud) == 2

    # A new process knows nothing of the servers, and must not take them for stale.
    operator.stop()
    start(*flags)
    scene.assert_resync_writes_nothing()
    scene.cluster.delete_node("cloud-1")
    scene.has_targets("web", robots | {second})


def test_servers_change_between_public_and_private_one_at_a_time(sandbox, start):
    scene = Scene(sandbox)
    network = scene.cloud.add_network("private")["id"]
    servers = [add_cloud_node(scene, n, network, provider_id=n == 1) for n in (1, 2)]
    start()
    web = scene.serve("web")
    states = scene.history()

    for value, private in (("private", True), (None, False)):
        scene.annotate("web", {"lb-network": value})
        becomes(lambda: private_by_server(scene.now(web)), dict.fromkeys(servers, private))
        becomes(lambda: bool(scene.now(web)["private_net"]), private)
    assert all(state["targets"] for state in states)


def test_ipv4_comes_first_and_the_node_annotation_overrides_it(sandbox, start):
    scene = Scene(sandbox)
    scene.cloud.add_network("private")

    def add(name, internal, external):
        pairs = [*(("InternalIP", ip) for ip in internal), *(("ExternalIP", ip) for ip in external)]
        scene.cluster.add_node(name, addresses=[{"type": k, "address": ip} for k, ip in pairs])

    add("dual", ["fd00::1", "10.0.1.11"], ["2001:db8:aa::1", "203.0.113.1"])
    add("six", ["fd00::2"], ["2001:db8:aa::2"])
    start(FAST_RESYNC)
    assert targets(scene.serve("outer")) == {"203.0.113.1", "2001:db8:aa::2"}
    assert targets(scene.serve("inner", {"lb-network": "private"})) == {"10.0.1.11"}
    scene.warning("inner", "six", "IPv4")
    scene.assert_resync_writes_nothing()
    scene.delete("outer")

    def override(name, value):
        scene.cluster.patch_node(name, {"metadata": {"annotations": {"robotlb/node-ip": value}}})

    override("dual", " 10.0.1.77 ")
    override("six", "10.0.1.78")
    scene.has_targets("inner", {"10.0.1.77", "10.0.1.78"})
    override("dual", "not an address")
    scene.warning("inner", "robotlb/node-ip", "dual")
    override("six", None)
    scene.has_targets("inner", {"10.0.1.11"})


def add_labelled_nodes(cluster):
    for n, labels in enumerate([{"zone": "a", "edge": ""}, {"zone": "b"}, {"zone": "c"}, {}], 1):
        cluster.add_node(f"node-{n}", external_ip=f"203.0.113.{n}", labels=labels)


def test_each_form_of_node_selector_chooses_its_nodes(sandbox, start):
    scene = Scene(sandbox)
    add_labelled_nodes(scene.cluster)
    start("--dynamic-node-selector=false")
    scene.serve("web")

    for selector, chosen in {
        "zone=a": "1",
        "zone!=a": "234",
        "zone": "123",
        "!zone": "4",
        "zone in (a, b)": "12",
        "zone notin (a,b)": "34",
        "zone in (a,c),!edge": "3",
        None: "1234",
    }.items():
        scene.annotate("web", {"node-selector": selector})
        scene.has_targets("web", {f"203.0.113.{n}" for n in chosen})
    scene.annotate("web", {"node-selector": "zone==a"})
    scene.has_targets("web", {"203.0.113.1"})
    scene.cluster.patch_node("node-4", {"metadata": {"labels": {"zone": "a"}}})
    scene.has_targets("web", {"203.0.113.1", "203.0.113.4"})
    scene.annotate("web", {"node-selector": "zone in (b"})
    scene.warning("web", "robotlb/node-selector", "zone in (b")
    assert targets(scene.balancer("web")) == {"203.0.113.1", "203.0.113.4"}


def test_under_dynamic_selection_a_node_selector_is_ignored_with_a_warning(sandbox, start):
    scene = Scene(sandbox)
    add_labelled_nodes(scene.cluster)
    start()

    assert len(targets(scene.serve("web", {"node-selector": "zone=a"}))) == 4
    scene.warning("web", "robotlb/node-selector", "ignored", "--dynamic-node-selector")
