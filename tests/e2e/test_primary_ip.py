"""Balancers on a Primary IP that the user owns."""

import pytest

from tests.e2e.checks import UID_LABEL, address, writes
from tests.e2e.scenery import FAST_RESYNC, INVALID, Scene, becomes

pytestmark = pytest.mark.usefixtures("nodes")


def test_each_way_to_name_it_creates_the_balancer_there_and_the_ip_outlives_it(sandbox, start):
    scene = Scene(sandbox)
    ips = {name: scene.cloud.add_primary_ip(name) for name in ("id", "name", "address", "spec")}
    ips["moved"] = scene.cloud.add_primary_ip("moved", location="fsn1")
    ips["zoned"] = scene.cloud.add_primary_ip("zoned", location="nbg1")
    scene.add("id", {"primary-ipv4": str(ips["id"]["id"])})
    scene.add("name", {"primary-ipv4": " name "})
    scene.add("address", {"primary-ipv4": ips["address"]["ip"]})
    scene.add("spec", loadBalancerIP=ips["spec"]["ip"])
    scene.add("moved", {"primary-ipv4": "moved", "lb-location": "fsn1"})
    scene.add("zoned", {"primary-ipv4": "zoned", "lb-network-zone": "eu-central"})
    start(FAST_RESYNC)

    for name, ip in ips.items():
        assert address(scene.ready(name)) == ip["ip"]
        assert scene.published(name) == [ip["ip"]]
    scene.assert_resync_writes_nothing()
    scene.delete(*ips)
    assert scene.cloud.balancers() == []
    assert scene.cloud.primary_ips() == list(ips.values())

    assert address(scene.serve("next", {"primary-ipv4": "name"})) == ips["name"]["ip"]


def test_an_address_that_cannot_be_had_gives_a_warning_and_no_balancer(sandbox, start):
    scene = Scene(sandbox)
    cloud = scene.cloud
    fleeting = cloud.add_primary_ip("fleeting", auto_delete=True)
    cloud.add_primary_ip("far", location="fsn1")
    cloud.add_primary_ip("six", version="ipv6")
    cloud.update_primary_ip(cloud.add_primary_ip("used")["id"], assignee_id=7)
    cloud.update_primary_ip(cloud.add_primary_ip("blocked")["id"], blocked=True)
    reasons = {
        "fleeting": "auto_delete",
        "far": "fsn1",
        "six": "IPv6",
        "used": "in use",
        "blocked": "blocked",
        "missing": "no such Primary IP",
    }
    for name in reasons:
        scene.add(name, {"primary-ipv4": name})
    scene.add("spec", loadBalancerIP="192.0.2.1")
    one, two = cloud.add_primary_ip("one"), cloud.add_primary_ip("two")
    scene.add("torn", {"primary-ipv4": "one"}, loadBalancerIP=two["ip"])
    start()

    for name, reason in reasons.items():
        scene.warning(name, INVALID, "robotlb/primary-ipv4", reason)
    scene.warning("spec", INVALID, "loadBalancerIP", "192.0.2.1")
    scene.warning("torn", INVALID, one["ip"], two["ip"])
    assert writes(cloud) == []

    cloud.update_primary_ip(fleeting["id"], auto_delete=False)
    assert address(scene.ready("fleeting")) == fleeting["ip"]


def test_on_an_existing_balancer_another_address_only_warns(sandbox, start):
    scene = Scene(sandbox)
    wanted = scene.cloud.add_primary_ip("wanted")
    start()
    web = scene.serve("web")

    scene.annotate("web", {"primary-ipv4": "wanted"})
    scene.warning("web", "robotlb/primary-ipv4", address(web))
    scene.cluster.patch_service("web", {"spec": {"loadBalancerIP": wanted["ip"]}})
    scene.warning("web", "loadBalancerIP", address(web))
    assert scene.cluster.condition("web")["status"] == "True"
    assert scene.published("web") == [address(web)]
    assert writes(scene.cloud) == ["create"]


def test_auto_delete_turned_on_later_releases_the_balancer(sandbox, start):
    scene = Scene(sandbox)
    ips = {name: scene.cloud.add_primary_ip(name) for name in ("named", "forgotten")}
    start()
    before = [scene.serve(name, {"primary-ipv4": name}) for name in ips]
    # The Service no longer tells that the address is a Primary IP.
    scene.annotate("forgotten", {"primary-ipv4": None, "lb-netwrok": "shows the run's end"})
    scene.warning("forgotten", "lb-netwrok")
    for ip in ips.values():
        scene.cloud.update_primary_ip(ip["id"], auto_delete=True)

    scene.delete(*ips)
    assert [ip["name"] for ip in scene.cloud.primary_ips()] == list(ips)
    for balancer in map(scene.now, before):
        assert UID_LABEL not in balancer["labels"]
        assert balancer["services"] == []


def test_the_annotation_alone_protects_a_primary_ip_with_auto_delete(sandbox, start):
    scene = Scene(sandbox)
    ip = scene.cloud.add_primary_ip("front", auto_delete=True)
    scene.left_by_rust("web", "web", {"primary-ipv4": "front"}, public_net={"ipv4": ip["id"]})
    scene.cluster.delete_service("web")
    start()

    becomes(scene.cluster.services, [])
    assert [each["ip"] for each in scene.cloud.primary_ips()] == [ip["ip"]]
