"""Waiting and repeating: the rate limit, late addresses, busy balancers and refused targets."""

from collections import Counter
from itertools import pairwise

import pytest

from robotlb.sandbox.hetzner import Fault
from robotlb.sandbox.waiting import until
from tests.e2e.checks import address, has_targets, listeners, ready, targets, warning, warnings
from tests.e2e.sabotage import metric_reaches, sent, state_of

PUBLIC = {"203.0.113.1", "203.0.113.2", "203.0.113.3"}


@pytest.fixture(autouse=True)
def instant_actions(cloud):
    cloud.action_seconds = 0


def test_a_429_pauses_every_service_for_ten_seconds(operator, cluster, cloud):
    cloud.inject(Fault(code="rate_limit_exceeded"))
    cluster.add_service("first")
    metric_reaches(operator, "robotlb_hcloud_pause_seconds", 0.1)
    assert state_of(operator, "HetznerGateway")["paused_until"]
    cluster.add_service("second")
    metric_reaches(operator, "robotlb_hcloud_queue_depth", 1)
    assert operator.metric("robotlb_service_backoff_seconds") == 0

    ready(cluster, "first")
    ready(cluster, "second")
    refused, probe = cloud.requests[:2]
    assert refused.status == 429
    # The second pause in a row would be 20 s.
    assert 10 <= probe.at - refused.at < 20
    assert operator.metric("robotlb_hcloud_pause_seconds") == 0
    assert operator.metric("robotlb_hcloud_requests_total", status="429") == 1


def test_a_late_address_is_polled_for_and_then_published(operator, cluster, cloud):
    cloud.address_delay = 3600
    cluster.add_service("web")
    metric_reaches(operator, "robotlb_reconcile_outcomes_total", 1, outcome="deferred")
    state = until(lambda: state_of(operator, "ServiceActor", doing="idle"), "the run to end")
    assert state["provisioning_deadline"]
    assert (state["fingerprint"], state["backoff"]) == (None, 0)
    assert (cluster.ingress("web"), cluster.condition("web")["status"]) == ([], "False")
    before = len(cloud.requests)

    cloud.address_delay = 0
    ingress = ready(cluster, "web")

    assert [entry["ip"] for entry in ingress] == [address(cloud.balancer("web.default"))]
    assert cloud.requests[before].at - cloud.requests[before - 1].at >= 15
    until(lambda: state_of(operator, "ServiceActor", provisioning_deadline=None), "no deadline")
    assert len(sent(cloud, "create")) == 1
    assert warnings(cluster, "web") == []
    assert operator.metric("robotlb_reconcile_failures_total") == 0


def test_a_running_action_holds_up_its_own_balancer_only(operator, cluster, cloud):
    cluster.add_service("slow")
    ready(cluster, "slow")
    cloud.action_seconds_by_command["add_service"] = 3600
    ports = [{"name": f"tcp-{port}", "port": port} for port in (80, 81, 82)]
    cluster.patch_service("slow", {"spec": {"ports": ports}})
    until(lambda: sent(cloud, "add_service"), "the first change")

    cluster.add_service("quick")
    ready(cluster, "quick")
    assert len(sent(cloud, "add_service")) == 1

    cloud.action_seconds_by_command.clear()
    cloud.finish_actions()
    until(lambda: len(listeners(cloud.balancer("slow.default"))) == 3, "both listeners", 40)
    assert [request.status for request in sent(cloud, "add_service")] == [201, 201]


def test_a_change_rejected_in_passing_is_repeated_alone(operator, cluster, cloud):
    cluster.add_service("web")
    ready(cluster, "web")
    expected = set(PUBLIC)

    for n, codes in ((4, ("locked", "server_error")), (5, ("conflict", "robot_unavailable"))):
        before = len(cloud.requests)
        for code in codes:
            cloud.inject(Fault("add_target", code=code))
        cluster.add_node(f"node-{n}", external_ip=f"203.0.113.{n}")
        expected.add(f"203.0.113.{n}")
        has_targets(cloud, "web.default", expected)

        tries = sent(cloud, "add_target", before)
        first, second = (later.at - earlier.at for earlier, later in pairwise(tries))
        assert first >= 1
        assert second >= 2
        assert [r for r in cloud.requests if tries[0].at <= r.at <= tries[-1].at] == tries
    assert warnings(cluster, "web") == []
    assert operator.metric("robotlb_reconcile_failures_total") == 0


def test_after_one_target_used_up_its_retries_the_others_get_one_try(start, nodes, cluster, cloud):
    operator = start()
    cluster.add_service("web")
    ready(cluster, "web")
    operator.stop()
    # All three arrive in one run. With over half of the budget left, the retries would go on.
    for n in (4, 5, 6):
        cluster.add_node(f"node-{n}", external_ip=f"203.0.113.{n}")
    cloud.set_remaining(1000)
    cloud.inject(Fault("add_target", times=5, code="robot_unavailable"))

    start()

    warning(cluster, "web", "robot_unavailable")
    tries = Counter(request.body["ip"]["ip"] for request in sent(cloud, "add_target")[:5])
    assert list(tries.values()) == [3, 1, 1]
    has_targets(cloud, "web.default", PUBLIC | set(tries))


def test_a_create_with_an_unclear_end_is_never_repeated_blindly(operator, cluster, cloud):
    faults = {
        "lost": Fault("create", drop=True, applied=True),
        "done": Fault("create", status=504, applied=True),
        "undone": Fault("create", status=500),
    }
    for name, fault in faults.items():
        fault.when = lambda request, name=name: request.body["name"] == f"{name}.default"
        cloud.inject(fault)
    uids = {name: cluster.add_service(name)["metadata"]["uid"] for name in faults}

    for name in faults:
        assert ready(cluster, name)[0]["ip"] == address(cloud.balancer(f"{name}.default"))
    creates = sent(cloud, "create")
    names = Counter(request.body["name"] for request in creates)
    assert names == {"lost.default": 1, "done.default": 1, "undone.default": 2}
    first, second = (r.at for r in creates if r.body["name"] == "undone.default")
    assert any(first < r.at < second and uids["undone"] in str(r.query) for r in cloud.requests)


def test_a_refused_target_is_skipped_and_named(operator, cluster, cloud):
    cloud.add_network("private")
    # First in any order, so that the others come after the refusal.
    cluster.add_node("astray", internal_ip="10.0.0.99")
    cluster.add_service("web", annotations={"robotlb/lb-network": "private"})

    warning(cluster, "web", "astray", "10.0.0.99", "ip_not_in_vswitch_subnet")

    ingress = ready(cluster, "web")
    balancer = cloud.balancer("web.default")
    assert ingress[0]["ip"] == address(balancer)
    assert targets(balancer) == {"10.0.1.11", "10.0.1.12", "10.0.1.13"}
    assert len([r for r in sent(cloud, "add_target") if r.status == 422]) == 1
