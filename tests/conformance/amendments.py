"""The points on which the API has moved on since its OpenAPI description was written."""

_ID = {"type": "integer"}


def amend(paths):
    delete_answers_with_an_action(paths)
    create_takes_primary_ips(paths)
    for schema in list(_object_schemas(paths)):
        for marker, amendment in _BY_MARKER_FIELDS:
            if marker <= schema["properties"].keys():
                amendment(schema)


def delete_answers_with_an_action(paths):
    action = paths["/load_balancers/{id}/actions/add_target"]["post"]["responses"]["201"]
    paths["/load_balancers/{id}"]["delete"]["responses"]["201"] = action


def create_takes_primary_ips(paths):
    body = paths["/load_balancers"]["post"]["requestBody"]["content"]["application/json"]
    body["schema"]["properties"]["public_net"] = {
        "type": "object",
        "properties": {"ipv4": _ID, "ipv6": _ID},
        "additionalProperties": False,
    }


def addresses_name_their_primary_ip(public_net):
    for version in ("ipv4", "ipv6"):
        public_net["properties"][version]["properties"].update(
            id={"type": ["integer", "null"]}, blocked={"type": "boolean"}
        )


def primary_ips_can_belong_to_balancers(primary_ip):
    primary_ip["properties"]["assignee_type"]["enum"].append("load_balancer")


def listeners_have_an_idle_timeout(http):
    http["properties"]["timeout_idle"] = {"type": "integer", "minimum": 30, "maximum": 300}


def health_has_details(health):
    health["properties"].update(detail={"type": "string"}, http_status_code={"type": "integer"})


def deprecation_replaces_deprecated(balancer_type):
    balancer_type["properties"]["deprecation"] = {"type": ["object", "null"]}
    balancer_type["required"].remove("deprecated")


def datacenters_are_gone(resource):
    resource["required"].remove("datacenter")


# The description repeats its schemas inline, so each is known by fields that only it has.
_BY_MARKER_FIELDS = (
    ({"enabled", "ipv4", "ipv6"}, addresses_name_their_primary_ip),
    ({"assignee_type", "blocked"}, primary_ips_can_belong_to_balancers),
    ({"sticky_sessions"}, listeners_have_an_idle_timeout),
    ({"listen_port", "status"}, health_has_details),
    ({"max_targets"}, deprecation_replaces_deprecated),
    ({"datacenter", "created"}, datacenters_are_gone),
)


def _object_schemas(node):
    if isinstance(node, dict):
        if "properties" in node:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _object_schemas(child)
