"""The Kubernetes objects that kubelets and controllers would write in a real cluster."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Address

from robotlb.sandbox.admin_client import Json

_POD_ADDRESSES = IPv4Address("10.128.0.1")


def ready_condition(ready: bool, now: str) -> Json:
    return {
        "type": "Ready",
        "status": str(ready),
        "reason": "KubeletReady" if ready else "KubeletNotReady",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }


def node_addresses(name: str, internal_ip: str | None, external_ip: str | None) -> list[Json]:
    addresses = {"InternalIP": internal_ip, "ExternalIP": external_ip, "Hostname": name}
    return [{"type": kind, "address": address} for kind, address in addresses.items() if address]


def node_images(count: int) -> list[Json]:
    """Entries of a realistic size: they are most of a real Node's bytes."""
    images = []
    for index in range(count):
        name = f"images.example.com/team/application-{index}"
        digest = hashlib.sha256(name.encode()).hexdigest()
        names = [f"{name}@sha256:{digest}", f"{name}:v1.{index}.0"]
        images.append({"names": names, "sizeBytes": 50_000_000 + index})
    return images


def service_ports(ports: Iterable[int | Json]) -> list[Json]:
    """Name the ports that have no name, which Kubernetes demands when there are several."""
    given: list[Json] = [{"port": port} if isinstance(port, int) else port for port in ports]
    return [
        {"name": f"{port.get('protocol', 'TCP').lower()}-{port['port']}", **port} for port in given
    ]


def pod(name: str, node: str | None, labels: Mapping[str, str]) -> Json:
    return {
        "metadata": {"name": name, "labels": dict(labels)},
        "spec": {"nodeName": node, "containers": [{"name": "app", "image": "app"}]},
    }


def endpoint_slice(
    name: str,
    service: str,
    endpoints: Iterable[tuple[str | None, bool | None]],
    serials: Iterator[int],
) -> Json:
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": [
            {
                "addresses": [str(_POD_ADDRESSES + next(serials))],
                "nodeName": node,
                "conditions": {"ready": ready},
            }
            for node, ready in endpoints
        ],
    }
