from urllib.parse import quote

import pytest

from tests.sandbox.support import refusal, refused_field


def names(reply):
    return [balancer["name"] for balancer in reply.body["load_balancers"]]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("example.com/env=prod", "a"),
        ("example.com/env == prod", "a"),
        ("example.com/env!=prod", "bc"),
        ("example.com/env", "ab"),
        ("!example.com/env", "c"),
        ("example.com/env in (prod, test)", "ab"),
        ("example.com/env notin (prod,other)", "bc"),
        ("example.com/env in (prod,test), !tier", "a"),
        ("tier=", "b"),
    ],
)
def test_label_selectors(api, cloud, selector, expected):
    cloud.add_balancer("a", labels={"example.com/env": "prod"})
    cloud.add_balancer("b", labels={"example.com/env": "test", "tier": ""})
    cloud.add_balancer("c")
    assert names(api.get(f"/load_balancers?label_selector={quote(selector)}")) == list(expected)


@pytest.mark.parametrize("selector", ["a in (b", "a)", "a,", ",a", "a=b c", "=b", "a in ()", "!"])
def test_a_malformed_selector_is_refused(api, selector):
    reply = api.get(f"/load_balancers?label_selector={quote(selector)}")
    assert refused_field(reply) == "label_selector"


def test_pages_hold_25_by_default_and_50_at_most(api, cloud):
    cloud.quota = 60
    for index in range(60):
        cloud.add_balancer(f"lb-{index}")
    assert len(names(api.get("/load_balancers"))) == 25
    first, second = (api.get(f"/load_balancers?per_page=99&page={page}") for page in (1, 2))
    assert (len(names(first)), first.body["meta"]["pagination"]["next_page"]) == (50, 2)
    assert (len(names(second)), second.body["meta"]["pagination"]["next_page"]) == (10, None)
    assert names(api.get("/load_balancers?name=lb-7")) == ["lb-7"]
    assert names(api.get("/load_balancers?sort=id:desc"))[0] == "lb-59"
    assert refused_field(api.get("/load_balancers?page=0")) == "page"


def test_actions_are_listed_by_1_to_25_ids(api):
    action = api.create().body["action"]
    assert api.get(f"/actions?id={action['id']}&id=1").body["actions"] == [action]
    assert refused_field(api.get("/actions")) == "id"
    assert refused_field(api.get("/actions?" + "id=1&" * 26)) == "id"


def test_primary_ips_are_found_by_address(api, cloud):
    cloud.add_primary_ip("one")
    two = cloud.add_primary_ip("two")
    assert api.get(f"/primary_ips?ip={two['ip']}").body["primary_ips"] == [two]


@pytest.mark.parametrize("path", ["/load_balancers/1", "/datacenters", "/networks/{id}", "/"])
def test_what_does_not_exist_is_not_found(api, path):
    assert refusal(api.get(path)) == (404, "not_found")
