"""The environment of a sandboxed operator, which must reach no real cloud or cluster."""

import os
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from robotlb.sandbox.errors import SandboxError

ENDPOINT = "ROBOTLB_HCLOUD_ENDPOINT"
_ENDPOINT_FLAG = "--hcloud-endpoint"
_NOT_INHERITED = ("ROBOTLB_", "HCLOUD_", "KUBERNETES_")


def build_environment(settings: Mapping[str, str | None], directory: Path) -> dict[str, str]:
    """Apply `settings` to a cleaned copy of our own environment. None removes a variable."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
    }
    merged = {**inherited, **settings}
    environment = {name: value for name, value in merged.items() if value is not None}
    if not environment.get("KUBECONFIG") and "HOME" not in settings:
        # Otherwise the operator would fall back on the user's own ~/.kube/config.
        environment["HOME"] = str(directory)
    check_endpoint(environment.get(ENDPOINT, ""))
    return environment


def check_arguments(arguments: Sequence[str]) -> None:
    for index, argument in enumerate(arguments):
        if argument.startswith(f"{_ENDPOINT_FLAG}="):
            check_endpoint(argument.partition("=")[2])
        elif index and arguments[index - 1] == _ENDPOINT_FLAG:
            check_endpoint(argument)


def check_endpoint(endpoint: str) -> None:
    """Refuse an endpoint that could lead off this machine. An empty one means the real API."""
    if not _is_harmless(endpoint.strip()):
        raise SandboxError(
            f"The sandbox will not run the operator with the Hetzner endpoint {endpoint!r}: "
            "its host must be a loopback address or end in .invalid."
        )


def _is_harmless(endpoint: str) -> bool:
    try:
        parts = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
        host = parts.hostname or ""
        # URL parsers disagree on where the host is when there is a backslash.
        if "\\" in parts.netloc:
            return False
        return host == "localhost" or host.endswith(".invalid") or ip_address(host).is_loopback
    except ValueError:
        return False
