"""`robotlb/paused` stops all Hetzner writes for one Service."""

import pytest

from tests.e2e.checks import FINALIZER, address, gone, listeners
from tests.e2e.scenery import EXTERNAL, FAST_RESYNC, Scene, becomes

pytestmark = pytest.mark.usefixtures("nodes")


def says_paused(scene, name):
    becomes(lambda: (scene.cluster.condition(name) or {}).get("reason"), "Paused")
    assert scene.cluster.condition(name)["status"] == "Unknown"


def test_nothing_is_written_until_the_pause_ends(sandbox, start):
    scene = Scene(sandbox)
    start(FAST_RESYNC)
    web = scene.serve("web")
    scene.serve("witness")
    scene.annotate("web", {"paused": " True "})
    scene.add("new", {"paused": "true"})
    says_paused(scene, "web")
    says_paused(scene, "new")

    scene.annotate("web", {"lb-algorithm": "round-robin", "retain": "true"})
    scene.by_hand(web, "delete_service", listen_port=80)
    scene.cluster.add_node("node-4", external_ip="203.0.113.4")
    scene.has_targets("witness", EXTERNAL | {"203.0.113.4"})
    scene.resyncs()
    assert scene.writes_to(web) == []
    assert scene.published("web") == [address(web)]
    assert scene.balancer("new") is None

    scene.annotate("web", {"paused": None})
    scene.annotate("new", {"paused": "false"})
    assert set(listeners(scene.ready("web"))) == {80}
    assert scene.now(web)["algorithm"]["type"] == "round_robin"
    scene.has_targets("web", EXTERNAL | {"203.0.113.4"})
    assert scene.ready("new")["name"] == "new.default"


def test_deletion_and_retyping_wait_for_the_pause_to_end(sandbox, start):
    scene = Scene(sandbox)
    start(FAST_RESYNC)
    witness = scene.serve("witness")
    held = {name: scene.serve(name) for name in ("deleted", "retyped")}
    for name in held:
        scene.annotate(name, {"paused": "true"})
    scene.cluster.delete_service("deleted")
    scene.cluster.patch_service("retyped", {"spec": {"type": "ClusterIP"}})
    # One that never had a balancer has nothing to wait for.
    scene.add("unborn", {"paused": "true"})
    says_paused(scene, "unborn")
    scene.delete("unborn")

    scene.resyncs()
    for name, balancer in held.items():
        says_paused(scene, name)
        assert scene.finalizers(name) == [FINALIZER]
        assert scene.now(balancer) == balancer
        scene.annotate(name, {"paused": None})
    gone(scene.cluster, "deleted", timeout=60)
    becomes(lambda: scene.finalizers("retyped"), [])
    assert scene.cloud.balancers() == [witness]


def test_an_unreadable_value_writes_nothing_and_deletes_no_balancer(sandbox, start):
    scene = Scene(sandbox)
    start()
    web = scene.serve("web")

    scene.annotate("web", {"paused": "ture", "lb-algorithm": "round-robin"})
    scene.warning("web", "robotlb/paused", "true or false")
    assert scene.writes_to(web) == []
    scene.delete("web")
    assert address(scene.now(web)) == address(web)
