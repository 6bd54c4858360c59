"""When changes take effect, and the quirks that bear on it."""

import pytest

from tests.sandbox.support import ip_target, listener, refusal, refused_field

NODE = ip_target("203.0.113.1")


def ipv4(cloud):
    return cloud.balancer("web")["public_net"]["ipv4"]["ip"]


def test_a_change_shows_when_its_action_succeeds_and_locks_until_then(api, cloud, web):
    seen = []
    cloud.observers.append(lambda balancer: seen.append(len(balancer["targets"])))
    reply = api.act(web, "add_target", NODE)
    assert (api.action(reply)["status"], api.target_ips(), seen) == ("running", [], [])
    assert refusal(api.act(web, "add_service", listener())) == (423, "locked")
    assert refusal(api.call("DELETE", f"/load_balancers/{web['id']}")) == (423, "locked")
    api.wait(0.2)
    assert (api.action(reply)["status"], api.target_ips()) == ("success", ["203.0.113.1"])
    assert seen == [1]


def test_an_instant_action_has_succeeded_in_the_reply(api, cloud):
    cloud.action_seconds = 0
    body = api.create().body
    assert body["action"]["status"] == "success"
    assert body["load_balancer"]["public_net"]["ipv4"]["ip"] == ipv4(cloud) == "198.18.0.1"


def test_addresses_come_late_and_stay(api, cloud):
    cloud.address_delay = 30
    api.create()
    assert ipv4(cloud) is None
    api.wait(30.1)
    assert ipv4(cloud) is None
    api.wait(0.2)
    cloud.address_delay = 1000
    assert ipv4(cloud) is not None


def test_lowering_the_delay_releases_a_waiting_address(api, cloud):
    cloud.address_delay = 1000
    api.create()
    api.wait(1)
    cloud.address_delay = 0
    assert ipv4(cloud) is not None


def test_an_address_is_never_reused(cloud, web):
    cloud.by_hand("DELETE", f"/load_balancers/{web['id']}")
    cloud.add_balancer("web")
    assert ipv4(cloud) != web["public_net"]["ipv4"]["ip"]


def test_without_locks_a_running_attach_does_not_count_yet(api, cloud, web):
    cloud.quirks.actions_lock = False
    cloud.action_seconds_by_command["attach_to_network"] = 120
    api.act(web, "attach_to_network", {"network": cloud.add_network("private")["id"]})
    api.wait(119)
    early = api.act(web, "add_target", ip_target("10.0.1.2"))
    assert refusal(early) == (422, "load_balancer_not_attached_to_network")
    cloud.finish_actions()
    assert api.act(web, "add_target", ip_target("10.0.1.2")).status == 201


def test_without_locks_the_second_of_two_clashing_actions_fails(api, cloud, web):
    cloud.quirks.actions_lock = False
    first, second = api.act(web, "add_target", NODE), api.act(web, "add_target", NODE)
    api.wait(1)
    assert api.action(first)["status"] == "success"
    assert api.action(second)["error"]["code"] == "target_already_defined"


def test_changes_by_hand_pass_locks_and_cost_nothing(api, cloud, web):
    running = api.act(web, "add_target", NODE)
    cloud.by_hand("DELETE", f"/load_balancers/{web['id']}")
    assert (cloud.balancers(), len(cloud.requests)) == ([], 1)
    api.wait(1)
    assert api.action(running)["status"] == "error"


def test_nothing_that_goes_in_or_out_is_shared(api, cloud, web):
    target = ip_target("203.0.113.1")
    api.act(web, "add_target", target)
    target["ip"]["ip"] = "203.0.113.2"
    api.wait(1)
    read = api.get(f"/load_balancers/{web['id']}").body["load_balancer"]
    read["labels"]["spoiled"] = "yes"
    read["load_balancer_type"]["prices"].clear()
    after = cloud.balancer("web")
    assert (after["labels"], api.target_ips()) == ({}, ["203.0.113.1"])
    assert len(after["load_balancer_type"]["prices"]) == 6


def test_inline_targets_three_ways(api, cloud):
    mixed = [NODE, ip_target("10.0.1.2")]
    assert refusal(api.create(targets=mixed)) == (422, "load_balancer_not_attached_to_network")
    cloud.quirks.inline_targets = "refuse"
    assert refused_field(api.create(targets=[NODE])) == "targets"
    cloud.quirks.inline_targets = "drop"
    assert api.create(targets=mixed).status == 201
    assert api.target_ips() == ["203.0.113.1"]


@pytest.mark.parametrize(("drops", "left"), [(True, []), (False, ["10.0.1.2"])])
def test_a_detach_and_private_targets(api, cloud, drops, left):
    cloud.quirks.detach_drops_private_targets = drops
    cloud.quirks.network_lingers_after_detach = 5
    network = cloud.add_network("private")["id"]
    web = cloud.add_balancer("web", network=network, targets=[NODE, ip_target("10.0.1.2")])
    api.act(web, "detach_from_network", {"network": network})
    api.wait(5)
    assert api.target_ips() == ["203.0.113.1", *left]
    assert cloud.balancer("web")["private_net"] == web["private_net"]
    api.wait(1)
    assert cloud.balancer("web")["private_net"] == []


def test_removing_an_absent_target_both_ways(api, cloud, web):
    assert refusal(api.act(web, "remove_target", NODE)) == (404, "load_balancer_target_not_found")
    cloud.quirks.removing_absent_target_fails = False
    assert api.act(web, "remove_target", NODE).status == 201


def test_the_timeout_may_be_allowed_to_exceed_the_interval(api, cloud, web):
    cloud.quirks.timeout_may_exceed_interval = True
    slow = listener(health_check={"interval": 5, "timeout": 10})
    assert api.act(web, "add_service", slow).status == 201


@pytest.mark.parametrize(("action", "status", "listed"), [(True, 201, 1), (False, 204, 0)])
def test_a_delete_both_ways(api, cloud, web, action, status, listed):
    cloud.quirks.delete_returns_action = action
    assert api.call("DELETE", f"/load_balancers/{web['id']}").status == status
    assert len(cloud.balancers()) == listed
    api.wait(1)
    assert cloud.balancers() == []
