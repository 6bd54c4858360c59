"""Plays the users, kubelets and controllers of the sandbox's cluster."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

from robotlb.sandbox import manifests
from robotlb.sandbox.admin_client import AdminClient, Json, KubernetesError
from robotlb.sandbox.control_plane import ControlPlane

_CORE = "/api/v1"
_DISCOVERY = "/apis/discovery.k8s.io/v1"
_EVENTS = "/apis/events.k8s.io/v1"
_NODES = f"{_CORE}/nodes"
_CLEARED_BY_RESET = (
    (_CORE, "services"),
    (_CORE, "nodes"),
    (_CORE, "pods"),
    (_DISCOVERY, "endpointslices"),
    ("/apis/coordination.k8s.io/v1", "leases"),
    (_EVENTS, "events"),
)
_AT_ONCE = "?gracePeriodSeconds=0"


class Cluster(AdminClient):
    def __init__(self, control_plane: ControlPlane) -> None:
        super().__init__(control_plane)
        self._pod_addresses = count()

    def add_namespace(self, name: str) -> Json:
        """Make sure that the namespace exists. It outlasts `reset`."""
        namespaces = f"{_CORE}/namespaces"
        existing = self.find(f"{namespaces}/{name}")
        return existing or self.post(namespaces, {"metadata": {"name": name}})

    def account_token(self, name: str, namespace: str = "default") -> str:
        """Issue a token for an existing ServiceAccount."""
        account = _path(_CORE, "serviceaccounts", namespace, name)
        return str(self.post(f"{account}/token", {"spec": {}})["status"]["token"])

    def add_node(
        self,
        name: str,
        internal_ip: str | None = None,
        external_ip: str | None = None,
        ready: bool = True,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        provider_id: str | None = None,
        images: int = 0,
        addresses: list[Json] | None = None,
    ) -> Json:
        """Add a Node. `addresses`, in the form of `status.addresses`, replaces the two IPs."""
        if addresses is None:
            addresses = manifests.node_addresses(name, internal_ip, external_ip)
        node = {
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": {"providerID": provider_id},
            "status": {
                "addresses": addresses,
                "conditions": [manifests.ready_condition(ready, _timestamp(datetime.now(UTC)))],
                "images": manifests.node_images(images),
            },
        }
        return self.post(_NODES, node)

    def patch_node(self, name: str, patch: Json) -> Json:
        return self._patch_with_status(f"{_NODES}/{name}", patch)

    def set_node_ready(self, name: str, ready: bool) -> Json:
        condition = manifests.ready_condition(ready, _timestamp(datetime.now(UTC)))
        return self.patch_node(name, {"status": {"conditions": [condition]}})

    def heartbeat(self, name: str) -> Json:
        path = f"{_NODES}/{name}"
        while True:
            node = self.get(path)
            conditions = node["status"]["conditions"]
            for condition in conditions:
                # Timestamps count whole seconds, so the present time might be no change at all.
                last = condition.get("lastHeartbeatTime") or _timestamp(datetime.now(UTC))
                later = datetime.fromisoformat(last) + timedelta(seconds=10)
                condition["lastHeartbeatTime"] = _timestamp(later)
            unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
            patch = {"metadata": unchanged, "status": {"conditions": conditions}}
            try:
                return self.patch(f"{path}/status", patch)
            except KubernetesError as error:
                if error.status != 409:
                    raise

    def delete_node(self, name: str) -> None:
        self.delete(f"{_NODES}/{name}")

    def add_service(
        self,
        name: str,
        namespace: str = "default",
        ports: Iterable[int | Json] = (80,),
        annotations: Mapping[str, str] | None = None,
        finalizers: Sequence[str] | None = None,
        **spec: Any,
    ) -> Json:
        service = {
            "metadata": {"name": name, "annotations": annotations, "finalizers": finalizers},
            "spec": {"type": "LoadBalancer", "ports": manifests.service_ports(ports), **spec},
        }
        return self.post(_path(_CORE, "services", namespace), service)

    def service(self, name: str, namespace: str = "default") -> Json | None:
        return self.find(_path(_CORE, "services", namespace, name))

    def services(self) -> list[Json]:
        """Return the Services of all namespaces, except the API server's own."""
        return [each for each in self.get(f"{_CORE}/services")["items"] if not _is_built_in(each)]

    def patch_service(self, name: str, patch: Json, namespace: str = "default") -> Json:
        return self._patch_with_status(_path(_CORE, "services", namespace, name), patch)

    def annotate(
        self, name: str, annotations: Mapping[str, str | None], namespace: str = "default"
    ) -> Json:
        return self.patch_service(name, {"metadata": {"annotations": annotations}}, namespace)

    def set_ingress(self, name: str, ingress: list[Json], namespace: str = "default") -> Json:
        patch = {"status": {"loadBalancer": {"ingress": ingress}}}
        return self.patch_service(name, patch, namespace)

    def ingress(self, name: str, namespace: str = "default") -> list[Json]:
        return list(self._status(name, namespace).get("loadBalancer", {}).get("ingress", []))

    def condition(self, name: str, namespace: str = "default") -> Json | None:
        conditions: list[Json] = self._status(name, namespace).get("conditions", [])
        return next((each for each in conditions if each["type"] == "robotlb/Ready"), None)

    def delete_service(self, name: str, namespace: str = "default") -> None:
        self.delete(_path(_CORE, "services", namespace, name))

    def add_pod(
        self,
        name: str,
        node: str | None,
        labels: Mapping[str, str],
        namespace: str = "default",
        phase: str = "Running",
    ) -> Json:
        pods = _path(_CORE, "pods", namespace)
        self.post(pods, manifests.pod(name, node, labels))
        return self.patch(f"{pods}/{name}/status", {"status": {"phase": phase}})

    def delete_pod(self, name: str, namespace: str = "default") -> None:
        self.delete(_path(_CORE, "pods", namespace, name) + _AT_ONCE)

    def put_slice(
        self,
        name: str,
        service: str,
        endpoints: Iterable[tuple[str | None, bool | None]],
        namespace: str = "default",
    ) -> Json:
        """Create or replace a slice of (node, ready) endpoints, with new addresses each time."""
        slices = _path(_DISCOVERY, "endpointslices", namespace)
        body = manifests.endpoint_slice(name, service, endpoints, self._pod_addresses)
        try:
            return self.patch(f"{slices}/{name}", body)
        except KubernetesError as error:
            if error.status != 404:
                raise
        return self.post(slices, body)

    def delete_slice(self, name: str, namespace: str = "default") -> None:
        self.delete(_path(_DISCOVERY, "endpointslices", namespace, name))

    def events(self, name: str | None = None, namespace: str = "default") -> list[Json]:
        """Return the Events about `name`, or all of the namespace, in order of their last write."""
        events = self.get(_path(_EVENTS, "events", namespace))["items"]
        # The API server writes Events of its own about Services now and then.
        events = [each for each in events if not _is_from_api_server(each)]
        chosen = [each for each in events if name in (None, each.get("regarding", {}).get("name"))]
        return sorted(chosen, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def reset(self) -> None:
        """Remove what a test leaves behind, except namespaces, ServiceAccounts and RBAC."""
        with ThreadPoolExecutor(max_workers=4) as pool:
            for group, kind in _CLEARED_BY_RESET:
                items = self.get(f"{group}/{kind}")["items"]
                doomed = [(group, kind, item) for item in items if not _outlasts_reset(kind, item)]
                list(pool.map(lambda each: self._remove(*each), doomed))

    def _remove(self, group: str, kind: str, item: Json) -> None:
        metadata = item["metadata"]
        path = _path(group, kind, metadata.get("namespace"), metadata["name"])
        try:
            if metadata.get("finalizers"):
                self.patch(path, {"metadata": {"finalizers": None}})
            self.delete(path + _AT_ONCE)
        except KubernetesError as error:
            if error.status != 404:
                raise

    def _status(self, name: str, namespace: str) -> Json:
        status: Json = (self.service(name, namespace) or {}).get("status", {})
        return status

    def _patch_with_status(self, path: str, patch: Json) -> Json:
        # The API server silently ignores a status that is sent to the object itself.
        if "status" not in patch:
            return self.patch(path, patch)
        if len(patch) > 1:
            self.patch(path, patch)
        return self.patch(f"{path}/status", {"status": patch["status"]})


def _path(group: str, kind: str, namespace: str | None, name: str | None = None) -> str:
    scope = f"{group}/namespaces/{namespace}" if namespace else group
    return f"{scope}/{kind}/{name}" if name else f"{scope}/{kind}"


def _is_built_in(item: Json) -> bool:
    metadata = item["metadata"]
    return (metadata.get("namespace"), metadata["name"]) == ("default", "kubernetes")


def _is_from_api_server(event: Json) -> bool:
    managers = event["metadata"].get("managedFields", [])
    return any(entry["manager"] == "kube-apiserver" for entry in managers)


def _outlasts_reset(kind: str, item: Json) -> bool:
    # The API server keeps its own Lease there.
    if kind == "leases":
        return bool(item["metadata"]["namespace"] == "kube-system")
    return _is_built_in(item)


def _timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
