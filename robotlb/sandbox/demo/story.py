"""The steps of the demo. Each is checked in the cluster and the simulator before it is told."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from robotlb.sandbox.errors import SandboxError
from robotlb.sandbox.hetzner import Fault, LoggedRequest
from robotlb.sandbox.sandbox import Sandbox
from robotlb.sandbox.waiting import settled, until

NETWORK = "vswitch"
SERVICE = "web"
_BALANCER = f"{SERVICE}.default"
_NODES = {f"robot-{number}": f"10.0.1.{10 + number}" for number in (1, 2, 3, 4)}
_LATECOMER = "robot-4"
_HEARTBEATS = 200
_FORGED = "192.0.2.66"
_PAUSE_SECONDS = 10
_PLAN_HAS_CHANGES = 1
_LOG_LINES = 15


class StepError(SandboxError):
    """A step of the demo did not happen."""


class Story:
    def __init__(self, sandbox: Sandbox, patience: float = 40) -> None:
        self.sandbox, self._cluster, self._cloud = sandbox, sandbox.cluster, sandbox.cloud
        self.operator = sandbox.operator(env={"ROBOTLB_DEFAULT_NETWORK": NETWORK})
        self._patience = patience
        self._steps = self._spent = 0
        self._cloud.add_network(NETWORK)
        for name in sorted(_NODES.keys() - {_LATECOMER}):
            self._cluster.add_node(name, internal_ip=_NODES[name])

    def tell(self) -> None:
        self.service_gets_address()
        self.node_joins()
        self.heartbeats_are_free()
        self.status_is_repaired()
        self.rate_limit_passes()
        self.service_is_deleted()
        click.echo(
            f"\nAll {self._steps} steps happened. The operator spent {self._spent} of the "
            f"project's {self._cloud.rate_limit:,} requests an hour."
        )

    def service_gets_address(self) -> None:
        with self._step("A Service gets an address"):
            _say(f"The cluster has {len(_NODES) - 1} Robot nodes and the new Service {SERVICE}.")
            self._add_service()
            self._show("plan", _PLAN_HAS_CHANGES, "create")
            with self._counted():
                self.operator.start()
                address = self._published()
                self._has_targets(_NODES.keys() - {_LATECOMER})
                _say(f"The operator starts, creates the balancer and publishes {address}.")
            self._show("status", 0, address)

    def node_joins(self) -> None:
        with self._step("A node joins"), self._counted():
            self._cluster.add_node(_LATECOMER, internal_ip=_NODES[_LATECOMER])
            self._has_targets(set(_NODES))
            _say(f"{_LATECOMER} is now a target, as {_NODES[_LATECOMER]}.")

    def heartbeats_are_free(self) -> None:
        with self._step("Heartbeats cost nothing"), self._counted(free=True):
            for name in list(_NODES) * (_HEARTBEATS // len(_NODES)):
                self._cluster.heartbeat(name)
            _say(f"The nodes sent {_HEARTBEATS} heartbeats.")

    def status_is_repaired(self) -> None:
        with self._step("A tampered status is repaired"), self._counted(free=True):
            self._cluster.set_ingress(SERVICE, [{"ip": _FORGED}])
            _say(f"Someone overwrites the Service's address with {_FORGED}.")
            _say(f"The operator restores {self._published()} from memory.")

    def rate_limit_passes(self) -> None:
        with self._step("A 429 passes"), self._counted():
            _say(f"{_LATECOMER} leaves just as Hetzner answers 429. Waiting out the pause...")
            first = len(self._cloud.requests)
            self._cloud.inject(Fault(status=429))
            self._cluster.delete_node(_LATECOMER)
            self._has_targets(_NODES.keys() - {_LATECOMER})
            refused, *later = self._cloud.requests[first:]
            _require(refused.status == 429, "Hetzner never answered 429.")
            pause = later[0].at - refused.at
            _require(pause >= _PAUSE_SECONDS, f"The operator paused for only {pause:.1f} s.")
            _say(f"The operator sent nothing for {pause:.0f} s, then removed the target.")

    def service_is_deleted(self) -> None:
        with self._step("The Service is deleted"), self._counted():
            self._cluster.delete_service(SERVICE)
            self._wait(lambda: self._cluster.service(SERVICE) is None, "the Service to go")
            _require(not self._cloud.balancers(), "The balancer outlived its Service.")
            _say("The balancer is gone, and so is the Service.")

    def publish_again(self) -> None:
        with self._explained("Creating the Service again"):
            self._add_service()
            self._published()

    @contextmanager
    def _step(self, title: str) -> Iterator[None]:
        self._steps += 1
        click.secho(f"\n{self._steps}. {title}", bold=True)
        with self._explained(title):
            yield

    @contextmanager
    def _explained(self, title: str) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, StepError) as error:
            log = "\n".join(self.operator.log().splitlines()[-_LOG_LINES:])
            tail = f"\nThe end of the operator's log:\n{log}" if log else ""
            raise StepError(f'"{title}" did not happen. {error}{tail}') from None

    @contextmanager
    def _counted(self, free: bool = False) -> Iterator[None]:
        first = len(self._cloud.requests)
        yield
        settled(self._cloud, timeout=self._patience)
        self._require_operator()
        requests = self._cloud.requests[first:]
        self._spent += len(requests)
        _require(not (free and requests), f"Hetzner requests, instead of none: {_tally(requests)}")
        click.secho(f"   Hetzner requests: {_tally(requests)}", fg="green")

    def _show(self, command: str, status: int, expected: str) -> None:
        first = len(self._cloud.requests)
        result = self.operator.run(command)
        requests = self._cloud.requests[first:]
        _require(
            result.returncode == status and expected in result.stdout,
            f"robotlb {command} ended with {result.returncode}:\n{result.stdout}{result.stderr}",
        )
        _require(not any(each.is_write for each in requests), f"robotlb {command} wrote.")
        _say(f"\n$ robotlb {command}  # {len(requests)} reads of its own")
        _say(result.stdout.strip() + ("\n" if status else ""))

    def _add_service(self) -> None:
        self._cluster.add_service(SERVICE, ports=(80, 443))

    def _published(self) -> str:
        def address() -> str | None:
            balancer = self._cloud.balancer(_BALANCER)
            ip: str | None = balancer["public_net"]["ipv4"]["ip"] if balancer else None
            shown = [entry.get("ip") for entry in self._cluster.ingress(SERVICE)]
            return ip if shown == [ip] else None

        self._wait(address, "the Service to show its balancer's address")
        return str(address())

    def _has_targets(self, nodes: set[str]) -> None:
        def targets() -> set[str]:
            balancer = self._cloud.balancer(_BALANCER) or {"targets": []}
            return {target["ip"]["ip"] for target in balancer["targets"]}

        wanted = {_NODES[name] for name in nodes}
        self._wait(lambda: targets() == wanted, f"the targets {', '.join(sorted(wanted))}")

    def _wait(self, check: Callable[[], object], what: str) -> None:
        def done() -> object:
            self._require_operator()
            return check()

        until(done, what, self._patience)

    def _require_operator(self) -> None:
        status = self.operator.process.poll()
        _require(status is None, f"The operator ended with status {status}.")


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise StepError(complaint)


def _say(text: str) -> None:
    click.echo(textwrap.indent(text, "   "))


def _tally(requests: list[LoggedRequest]) -> str:
    kinds = Counter(
        each.operation.replace("_", " ") + (f" [{each.status}]" if each.status >= 400 else "")
        for each in requests
    )
    details = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    return f"{len(requests)} ({details})" if requests else "0"
