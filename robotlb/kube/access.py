"""The permissions that the operator needs, and asking the API server whether they are granted."""

from __future__ import annotations

from collections.abc import Iterator

from robotlb.kube.api import Api

# API group, resource and verbs. The Lease's are needed in its namespace alone.
NEEDED = (
    ("", "services", ("get", "list", "watch", "patch")),
    ("", "services/status", ("patch",)),
    ("", "nodes", ("list", "watch")),
    ("", "pods", ("list",)),
    ("discovery.k8s.io", "endpointslices", ("list", "watch")),
    ("events.k8s.io", "events", ("create",)),
    ("coordination.k8s.io", "leases", ("get", "create", "update")),
)
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def missing_permissions(api: Api, lease_namespace: str, lease_name: str) -> Iterator[str]:
    """A review is only a question: the API server stores nothing."""
    for group, path, verbs in NEEDED:
        resource, _, subresource = path.partition("/")
        for verb in verbs:
            asked = {"group": group, "resource": resource, "subresource": subresource, "verb": verb}
            if resource == "leases":
                asked |= {
                    "namespace": lease_namespace,
                    "name": "" if verb == "create" else lease_name,
                }
            review = api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})
            if not review["status"].get("allowed"):
                yield f"{verb} {path}"
