"""The balancer's type: its limits, growing by consent, and shrinking on request."""

import pytest

from tests.e2e.checks import address, listeners, targets, writes
from tests.e2e.scenery import FAST_RESYNC, INVALID, Scene, becomes

SIX_PORTS = range(81, 87)


def type_of(scene, name):
    return scene.balancer(name)["load_balancer_type"]["name"]


def set_ports(scene, name, ports):
    spec = {"ports": [{"name": f"tcp-{port}", "port": port} for port in ports]}
    scene.cluster.patch_service(name, {"spec": spec})


def has_ports(scene, name, ports):
    becomes(lambda: set(listeners(scene.balancer(name))), set(ports))


def test_a_26th_node_needs_a_larger_type_or_leave_to_grow(sandbox, start):
    scene = Scene(sandbox)
    addresses = [f"203.0.113.{n}" for n in range(1, 27)]
    for n, ip in enumerate(addresses[:25]):
        scene.cluster.add_node(f"node-{n}", external_ip=ip)
    start()
    full = scene.serve("full")
    growing = scene.serve("growing", {"max-balancer-type": "lb31"})
    assert type_of(scene, "growing") == "lb11"

    scene.cluster.add_node("one-too-many", external_ip=addresses[25])
    scene.has_targets("growing", addresses)
    assert type_of(scene, "growing") == "lb21"
    assert scene.published("growing") == [address(growing)]
    scene.warning("full", "26", "25", "lb21")
    assert scene.now(full) == full

    since = len(scene.cloud.requests)
    scene.add("new")
    scene.warning("new", "26", "25", "lb21")
    assert writes(scene.cloud, since) == []
    scene.annotate("new", {"balancer-type": "lb21"})
    assert targets(scene.ready("new")) == set(addresses)


@pytest.mark.usefixtures("nodes")
def test_ports_grow_the_type_as_far_as_the_maximum_and_nothing_shrinks(sandbox, start):
    scene = Scene(sandbox)
    start(FAST_RESYNC)
    scene.serve("web", {"balancer-type": "lb11", "max-balancer-type": "lb21"})
    scene.serve("floor", {"balancer-type": "lb21", "max-balancer-type": "lb31"})
    scene.serve("wide", {"max-balancer-type": "lb31"}, ports=SIX_PORTS)
    assert [type_of(scene, name) for name in ("web", "floor", "wide")] == ["lb11", "lb21", "lb21"]

    set_ports(scene, "web", SIX_PORTS)
    has_ports(scene, "web", SIX_PORTS)
    assert type_of(scene, "web") == "lb21"
    set_ports(scene, "web", range(81, 97))
    scene.warning("web", "16", "15", "lb31")
    set_ports(scene, "web", [81])
    has_ports(scene, "web", [81])
    scene.ready("web")
    scene.assert_resync_writes_nothing()
    assert type_of(scene, "web") == "lb21"

    scene.annotate("web", {"max-balancer-type": None})
    becomes(lambda: type_of(scene, "web"), "lb11")


@pytest.mark.usefixtures("nodes")
def test_a_resize_by_hand_stays_until_the_annotation_asks_for_less(sandbox, start):
    scene = Scene(sandbox)
    start(FAST_RESYNC)
    web = scene.serve("web")
    scene.by_hand(web, "change_type", load_balancer_type="lb31")
    scene.assert_resync_writes_nothing()

    set_ports(scene, "web", SIX_PORTS)
    has_ports(scene, "web", SIX_PORTS)
    scene.annotate("web", {"balancer-type": "lb11"})
    scene.warning("web", "6 listeners", "lb11")
    assert type_of(scene, "web") == "lb31"
    has_ports(scene, "web", SIX_PORTS)

    set_ports(scene, "web", [81])
    becomes(lambda: type_of(scene, "web"), "lb11")
    assert scene.published("web") == [address(web)]
    assert all(request.status < 400 for request in scene.cloud.requests)


@pytest.mark.usefixtures("nodes")
def test_a_type_that_cannot_work_is_refused_before_any_write(sandbox, start):
    scene = Scene(sandbox)
    scene.add("ports", ports=SIX_PORTS)
    scene.add("unknown", {"balancer-type": "lb12"})
    scene.add("unknown-max", {"max-balancer-type": "lb99"})
    scene.add("crossed", {"balancer-type": "lb31", "max-balancer-type": "lb21"})
    start()

    scene.warning("ports", "6 listeners", "5", "lb21")
    scene.warning("unknown", INVALID, "lb12", "lb11, lb21, lb31")
    scene.warning("unknown-max", INVALID, "robotlb/max-balancer-type", "lb99")
    scene.warning("crossed", INVALID, "robotlb/max-balancer-type", "robotlb/balancer-type")
    assert writes(scene.cloud) == []
