"""The simulator as the hcloud SDK's typed calls see it, over HTTP."""

import pytest
from hcloud import APIException, Client
from hcloud.load_balancer_types import LoadBalancerType
from hcloud.load_balancers import (
    LoadBalancerAlgorithm,
    LoadBalancerCreatePublicNetwork,
    LoadBalancerHealthCheck,
    LoadBalancerHealthCheckHttp,
    LoadBalancerService,
    LoadBalancerServiceHttp,
    LoadBalancerTarget,
    LoadBalancerTargetIP,
    LoadBalancerTargetLabelSelector,
)
from hcloud.locations import Location

from robotlb.sandbox.hetzner import Cloud, CloudServer


@pytest.fixture
def cloud():
    cloud = Cloud()
    cloud.action_seconds = 0.01
    return cloud


@pytest.fixture
def client(cloud):
    with CloudServer(cloud) as server:
        yield Client(cloud.token, api_endpoint=server.endpoint, poll_interval=0.01, timeout=5)


def create(client, **fields):
    response = client.load_balancers.create(
        "web", LoadBalancerType(name="lb11"), location=Location(name="hel1"), **fields
    )
    response.action.wait_until_finished()
    return client.load_balancers.get_by_name("web")


def finish(balancer, action):
    action.wait_until_finished()
    balancer.reload()


def test_a_balancer_is_created_whole_relabelled_and_deleted(cloud, client):
    cloud.add_network("private")
    balancer = create(
        client,
        labels={"robotlb/service-uid": "abc"},
        network=client.networks.get_by_name("private"),
        algorithm=LoadBalancerAlgorithm("least_connections"),
        services=[LoadBalancerService("tcp", 80, 30080, proxyprotocol=True)],
        targets=[LoadBalancerTarget("ip", ip=LoadBalancerTargetIP("10.0.1.5"))],
    )
    assert balancer.public_net.ipv4.ip.startswith("198.18.")
    assert balancer.public_net.ipv6.ip.startswith("2001:db8:")
    assert balancer.private_net[0].network.name == "private"
    assert balancer.algorithm.type == "least_connections"
    assert balancer.services[0].health_check.port == 30080
    assert balancer.targets[0].health_status[0].status == "healthy"
    assert [action.command for action in balancer.get_actions()] == ["create_load_balancer"]

    updated = balancer.update(name="shop", labels={"team": "a"})
    assert (updated.name, updated.labels) == ("shop", {"team": "a"})
    balancer.delete().action.wait_until_finished()
    assert client.load_balancers.get_all() == []


def test_listeners_get_defaults_and_updates_are_merged(cloud, client):
    cloud.add_certificate("site", kind="managed")
    http = LoadBalancerServiceHttp(certificates=[client.certificates.get_by_name("site")])
    probe = LoadBalancerHealthCheckHttp(domain="example.com", path="/healthz")
    check = LoadBalancerHealthCheck("http", 30999, 5, 4, 2, probe)
    balancer = create(client)
    https = LoadBalancerService("https", 443, 30443, False, check, http)
    finish(balancer, balancer.add_service(https))
    change = LoadBalancerService(listen_port=443, http=LoadBalancerServiceHttp(timeout_idle=120))
    finish(balancer, balancer.update_service(change))

    (service,) = balancer.services
    assert (service.http.timeout_idle, service.http.cookie_name) == (120, "HCLBSTICKY")
    assert service.http.certificates[0].name == "site"
    assert service.health_check.http.path == "/healthz"
    assert service.health_check.http.status_codes == ["2??", "3??"]
    finish(balancer, balancer.delete_service(service))
    assert balancer.services == []


def test_server_and_selector_targets_show_their_health(cloud, client):
    network = cloud.add_network("private")
    worker = cloud.add_server("worker", "203.0.113.1", network["id"], labels={"role": "worker"})
    cloud.set_health(worker["id"], "unhealthy")
    balancer = create(client, services=[LoadBalancerService("tcp", 80, 30080)])
    finish(balancer, balancer.attach_to_network(client.networks.get_by_id(network["id"])))
    server = client.servers.get_by_name("worker")
    direct = LoadBalancerTarget("server", server=server, use_private_ip=True)
    selector = LoadBalancerTargetLabelSelector("role=worker")
    finish(balancer, balancer.add_target(direct))
    finish(balancer, balancer.add_target(LoadBalancerTarget("label_selector", None, selector)))

    assert server.private_net[0].ip != balancer.private_net[0].ip
    assert balancer.targets[0].health_status[0].detail == "layer4_no_connection"
    assert balancer.targets[1].targets[0].server.name == "worker"
    finish(balancer, balancer.remove_target(direct))
    assert [target.type for target in balancer.targets] == ["label_selector"]


def test_the_settings_of_a_balancer_can_be_changed(cloud, client):
    network = client.networks.get_by_id(cloud.add_network("private")["id"])
    balancer = create(client)
    finish(balancer, balancer.change_type(LoadBalancerType(name="lb21")))
    finish(balancer, balancer.change_algorithm(LoadBalancerAlgorithm("least_connections")))
    finish(balancer, balancer.change_dns_ptr(balancer.public_net.ipv6.ip, "lb.example.com"))
    finish(balancer, balancer.attach_to_network(network, ip="10.0.0.77"))
    finish(balancer, balancer.disable_public_interface())
    assert balancer.load_balancer_type.max_targets == 75
    assert balancer.algorithm.type == "least_connections"
    assert balancer.public_net.ipv6.dns_ptr == "lb.example.com"
    assert (balancer.private_net[0].ip, balancer.public_net.enabled) == ("10.0.0.77", False)

    finish(balancer, balancer.enable_public_interface())
    finish(balancer, balancer.detach_from_network(network))
    finish(balancer, balancer.change_protection(delete=True))
    assert (balancer.private_net, balancer.public_net.enabled) == ([], True)
    with pytest.raises(APIException) as caught:
        balancer.delete()
    assert caught.value.code == "protected"


def test_a_balancer_takes_a_primary_ip(cloud, client):
    cloud.add_primary_ip("front")
    primary = client.primary_ips.get_by_name("front")
    balancer = create(client, public_net=LoadBalancerCreatePublicNetwork(ipv4=primary))
    assert balancer.public_net.ipv4.ip == primary.ip
    assert balancer.public_net.ipv4.primary_ip.assignee_id == balancer.id


def test_lists_are_followed_across_pages(cloud, client):
    cloud.quota = 200
    names = [cloud.add_balancer(f"lb-{index}")["name"] for index in range(120)]
    assert [balancer.name for balancer in client.load_balancers.get_all()] == names
    assert len(cloud.requests) == 3


@pytest.mark.parametrize("deprecated_field", [True, False])
def test_the_catalog(cloud, client, deprecated_field):
    cloud.quirks.deprecated_field = deprecated_field
    types = client.load_balancer_types.get_all()
    assert [(each.max_services, each.max_targets) for each in types] == [
        (5, 25),
        (15, 75),
        (30, 150),
    ]
    assert client.locations.get_by_name("sin").network_zone == "ap-southeast"
    raw = cloud.by_hand("GET", "/load_balancer_types?name=lb11")["load_balancer_types"][0]
    assert ("deprecated" in raw) is deprecated_field
