"""One writer at a time, and a token that can change under it."""

import socket
import time

import pytest

from robotlb.sandbox.waiting import settled, until
from tests.e2e.checks import has_targets, ready, warning
from tests.e2e.sabotage import Account, frozen, has_ended, metric_reaches, watch_process

LEADER = "robotlb_leader_status"
PUBLIC = {"203.0.113.1", "203.0.113.2", "203.0.113.3"}
# Each operator gets a token of its own, so that the request log shows who called.
FIRST, SECOND = "1" * 64, "2" * 64


@pytest.fixture(autouse=True)
def instant_actions(cloud):
    cloud.action_seconds = 0


def lease(cluster):
    leases = cluster.get("/apis/coordination.k8s.io/v1/leases")["items"]
    (ours,) = (each for each in leases if each["metadata"]["name"] == "robotlb-leader-election")
    return ours["spec"]


def callers(cloud, since=0):
    return {request.token for request in cloud.requests[since:]}


def seconds_until_leading(operator, cause):
    started = time.monotonic()
    cause()
    until(lambda: operator.metric(LEADER) == 1, "the takeover", 40)
    return time.monotonic() - started


def test_a_standby_is_silent_and_takes_over_in_time(sandbox, nodes, cluster, cloud):
    cloud.token = FIRST
    first = sandbox.operator().start().wait_ready(60)
    metric_reaches(first, LEADER, 1)
    first_holder = lease(cluster)["holderIdentity"]
    second = sandbox.operator("-t", SECOND).start().wait_ready(60)
    cluster.add_service("web")
    ingress = ready(cluster, "web")
    settled(cloud, 0.5)
    assert (second.metric(LEADER), second.http("/healthz")[0]) == (0, 200)
    assert callers(cloud) == {FIRST}
    assert [event["reason"] for event in cluster.events("web")] == ["CreatedLoadBalancer"]
    assert lease(cluster)["leaseDurationSeconds"] == 15

    cloud.token = SECOND
    assert seconds_until_leading(second, first.process.terminate) <= 7
    assert first.process.wait(20) == 0
    second_holder = lease(cluster)["holderIdentity"]
    assert first_holder != second_holder
    assert socket.gethostname() in second_holder
    first.start().wait_ready(60)
    cluster.add_node("node-4", external_ip="203.0.113.4")
    has_targets(cloud, "web.default", PUBLIC | {"203.0.113.4"})

    def kill_and_change():
        second.kill()
        cloud.token = FIRST
        cluster.delete_node("node-4")

    assert seconds_until_leading(first, kill_and_change) <= 25
    has_targets(cloud, "web.default", PUBLIC)
    assert (cluster.ingress("web"), len(cloud.balancers())) == (ingress, 1)


def test_a_leader_frozen_past_its_lease_writes_nothing_and_exits(start, nodes, cluster, cloud):
    def written():
        return cluster.services(), cluster.events()

    cloud.token = FIRST
    old = start("--resync-interval", "1")
    watcher = watch_process(old)
    cluster.add_service("web")
    ingress = ready(cluster, "web")

    with frozen(old):
        # Work of every kind piles up for the sleeper.
        cluster.set_ingress("web", [])
        cluster.add_node("node-4", external_ip="203.0.113.4")
        cluster.add_service("new")
        cloud.token = SECOND
        new = start()
        ready(cluster, "new")
        has_targets(cloud, "web.default", PUBLIC | {"203.0.113.4"})
        until(lambda: cluster.ingress("web") == ingress, "the status to be restored")
        settled(cloud)
        requests, objects = len(cloud.requests), written()

    assert old.process.wait(30) != 0
    until(lambda: has_ended(watcher), "its watch process to end")
    assert FIRST not in callers(cloud, requests)
    assert written() == objects
    assert lease(cluster)["holderIdentity"] in old.log()
    assert new.metric(LEADER) == 1


def test_a_leader_that_cannot_renew_stops_writing_until_it_can(start, nodes, cluster, cloud):
    account = Account(cluster)
    operator = start(env=account.env)
    cluster.add_service("web")
    ingress = ready(cluster, "web")

    account.forbid("leases")
    until(lambda: operator.metric(LEADER) == 0, "the leader to hold back")
    requests, events = len(cloud.requests), cluster.events()
    cluster.set_ingress("web", [])
    cluster.add_node("node-4", external_ip="203.0.113.4")
    new = cluster.add_service("new")
    metric_reaches(operator, "robotlb_services_managed", 2)
    settled(cloud)
    assert cloud.requests[requests:] == []
    assert (cluster.ingress("web"), cluster.service("new"), cluster.events()) == ([], new, events)
    assert [operator.http(path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
    assert "forbidden" in operator.log()

    account.allow_all()
    ready(cluster, "new")
    has_targets(cloud, "web.default", PUBLIC | {"203.0.113.4"})
    until(lambda: cluster.ingress("web") == ingress, "the status to be restored", 30)


def test_the_token_file_is_read_again_on_a_change_and_after_a_401(
    start, nodes, cluster, cloud, tmp_path
):
    def mount(token):
        # As the kubelet does it: the file is a link through a folder link that is swapped.
        (tmp_path / token).mkdir()
        (tmp_path / token / "token").write_text(f"{token}\n")
        (tmp_path / "next").symlink_to(token)
        (tmp_path / "next").replace(tmp_path / "data")

    file = tmp_path / "token"
    file.symlink_to("data/token")
    mount(FIRST)
    cloud.token = FIRST
    operator = start(env={"ROBOTLB_HCLOUD_TOKEN": None, "ROBOTLB_HCLOUD_TOKEN_FILE": str(file)})
    cluster.add_service("first")
    ready(cluster, "first")

    mount(SECOND)
    cloud.token = SECOND
    cluster.add_service("second")
    ready(cluster, "second")
    assert 401 not in {request.status for request in cloud.requests}

    cloud.token = "3" * 64
    cluster.add_service("third")
    warning(cluster, "third", "unauthorized")
    mount(cloud.token)
    ready(cluster, "third")
    assert SECOND[:16] not in operator.log() + str(cluster.events())
