"""Nodes, Services and an operator in a sandbox, and the waits that every scenario needs."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

from bench.rows import PORTS
from robotlb.sandbox import Sandbox, SandboxError
from robotlb.sandbox.hetzner import LoggedRequest
from robotlb.sandbox.operator import Operator
from robotlb.sandbox.waiting import settled

_Item = TypeVar("_Item")

# For scenarios that would use up a real project's hour. It then never holds the operator back.
RAISED_RATE_LIMIT = 1_000_000
_NETWORK = "bench"
_TIMEOUT = 240
# Asking more often would take CPU from what is measured.
_POLL_SECONDS = 0.2
_SERVICE_WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="services".*verb="(?:PATCH|PUT|APPLY)".*\} (\S+)$', re.M
)


class ScenarioError(SandboxError):
    """The work that was to be measured did not happen."""


class Fleet:
    operator: Operator

    def __init__(self, sandbox: Sandbox, nodes: int, images: int = 0) -> None:
        self.sandbox, self.cluster, self.cloud = sandbox, sandbox.cluster, sandbox.cloud
        self.nodes: dict[str, str] = {}
        self.services: list[str] = []
        self._images = images
        self._node_numbers, self._service_numbers = count(1), count(1)
        # With room for one more node.
        self._type = "lb11" if nodes < 25 else "lb21" if nodes < 75 else "lb31"
        self.cloud.quota = 10_000
        # Each balancer takes an address of the cloud subnet.
        self.cloud.add_network(_NETWORK, cloud_subnet="10.0.128.0/20")
        for _ in range(nodes):
            self.add_node()

    @property
    def addresses(self) -> set[str]:
        return set(self.nodes.values())

    def add_node(self) -> str:
        number = next(self._node_numbers)
        name = f"node-{number}"
        self.nodes[name] = f"10.0.1.{number + 1}"
        self.cluster.add_node(name, internal_ip=self.nodes[name], images=self._images)
        return name

    def remove_node(self, name: str) -> None:
        del self.nodes[name]
        self.cluster.delete_node(name)

    def add_services(self, number: int) -> list[str]:
        names = [f"service-{next(self._service_numbers)}" for _ in range(number)]
        in_parallel(lambda name: self.cluster.add_service(name, ports=PORTS), names)
        self.services += names
        return names

    def delete_services(self, names: list[str]) -> None:
        """Returns once they and their balancers are gone."""
        in_parallel(self.cluster.delete_service, names)
        self.services = [name for name in self.services if name not in names]
        self.wait(lambda: len(self.cluster.services()) == len(self.services), "the Services to go")
        require(len(self.cloud.balancers()) == len(self.services), "A balancer was left behind.")

    def start(self, *args: str) -> None:
        env = {"ROBOTLB_DEFAULT_NETWORK": _NETWORK, "ROBOTLB_DEFAULT_LB_TYPE": self._type}
        self.operator = self.sandbox.operator(*args, env=env).start().wait_ready(_TIMEOUT)

    def restart(self, *args: str) -> None:
        """Returns once the new operator has checked every Service."""
        self.operator.stop()
        self.start(*args)
        self.wait_runs("success", len(self.services))

    def wait_published(self) -> None:
        def published() -> int:
            statuses = (service["status"] for service in self.cluster.services())
            return sum(bool(status["loadBalancer"].get("ingress")) for status in statuses)

        # Listing every Service is costly, so it begins only when the work seems to be done.
        self.settle(_POLL_SECONDS)
        self.wait(lambda: published() == len(self.services), "every Service to have an address")

    def runs(self, outcome: str) -> int:
        return int(self.operator.metric("robotlb_reconcile_outcomes_total", outcome=outcome) or 0)

    def wait_runs(self, outcome: str, total: int) -> None:
        self.settle(_POLL_SECONDS)
        self.wait(lambda: self.runs(outcome) >= total, f"{total} runs to end as {outcome}")

    def wait(self, check: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while not check():
            self.require_running()
            if time.monotonic() > deadline:
                raise self._failure(f"Waited {_TIMEOUT} s in vain for {what}.")
            time.sleep(_POLL_SECONDS)

    def settle(self, quiet: float = 1.0) -> None:
        settled(self.cloud, quiet, _TIMEOUT)

    def require_running(self) -> None:
        if self.operator.process.poll() is not None:
            raise self._failure("The operator ended.")

    def _failure(self, complaint: str) -> ScenarioError:
        tail = "\n".join(self.operator.log().splitlines()[-10:])
        return ScenarioError(f"{complaint} The end of the operator's log:\n{tail}")

    def require_complete(self) -> None:
        """A low figure means nothing unless every balancer has all its listeners and targets."""
        shapes = [
            ({target["ip"]["ip"] for target in balancer["targets"]}, len(balancer["services"]))
            for balancer in self.cloud.balancers()
        ]
        wanted = [(self.addresses, len(PORTS))] * len(self.services)
        require(shapes == wanted, "The balancers do not match the Services and nodes.")

    @contextmanager
    def recording(self) -> Iterator[list[LoggedRequest]]:
        """The list is filled at the end, with every request up to a second of silence."""
        first = len(self.cloud.requests)
        requests: list[LoggedRequest] = []
        yield requests
        self.settle()
        self.require_running()
        requests += self.cloud.requests[first:]

    def service_writes(self) -> int:
        """From the API server's own counters, which also see a patch that changes nothing."""
        metrics = self.cluster.get("/metrics")["message"]
        return sum(int(float(value)) for value in _SERVICE_WRITES.findall(metrics))


def in_parallel(work: Callable[[_Item], object], items: Iterable[_Item]) -> None:
    pool = ThreadPoolExecutor(max_workers=3)
    try:
        list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ScenarioError(complaint)
