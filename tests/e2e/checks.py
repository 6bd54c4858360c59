"""Questions that many end-to-end tests ask of the cluster and the simulator."""

from robotlb.sandbox.waiting import until

UID_LABEL = "robotlb/service-uid"
FINALIZER = "robotlb/finalizer"


def ready(cluster, name, namespace="default", timeout=30):
    """Waits for the Ready condition, and returns the published ingress."""

    def is_ready():
        return (cluster.condition(name, namespace) or {}).get("status") == "True"

    until(is_ready, f"{name} to be ready", timeout)
    return cluster.ingress(name, namespace)


def gone(cluster, name, namespace="default", timeout=30):
    until(lambda: cluster.service(name, namespace) is None, f"{name} to be gone", timeout)


def warnings(cluster, name, namespace="default"):
    return [event for event in cluster.events(name, namespace) if event["type"] == "Warning"]


def warning(cluster, name, *fragments, namespace="default", timeout=30):
    """Waits for a Warning Event whose reason and note hold all fragments, and returns it."""

    def find():
        for event in warnings(cluster, name, namespace):
            if all(part in f"{event['reason']}: {event['note']}" for part in fragments):
                return event
        return None

    return until(find, f"a Warning about {name} with {fragments}", timeout)


def targets(balancer):
    """Addresses of IP targets and IDs of server targets."""
    return {
        target["ip"]["ip"] if target["type"] == "ip" else target["server"]["id"]
        for target in balancer["targets"]
    }


def has_targets(cloud, name, expected, timeout=30):
    def matches():
        balancer = cloud.balancer(name)
        return balancer is not None and targets(balancer) == set(expected)

    until(matches, f"{name} to have the targets {expected}", timeout)


def listeners(balancer):
    return {listener["listen_port"]: listener for listener in balancer["services"]}


def address(balancer):
    return balancer["public_net"]["ipv4"]["ip"]


def writes(cloud, since=0):
    return [request.operation for request in cloud.requests[since:] if request.is_write]
