"""Sets up Services and balancers in few words, and runs the commands on them."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from robotlb.sandbox.waiting import until
from tests.e2e import checks
from tests.e2e.checks import FINALIZER, UID_LABEL
from tests.e2e.conftest import NODES

INTERNAL = {internal for internal, _ in NODES.values()}
EXTERNAL = {external for _, external in NODES.values()}
EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
INVALID = "InvalidLoadBalancerConfiguration"
FAST_RESYNC = "--resync-interval=1"
PATIENCE = 60


def becomes(read, expected):
    """Waits for a value, and on a timeout shows the difference."""
    with suppress(TimeoutError):
        until(lambda: read() == expected, "the value", PATIENCE)
        return
    actual = read()
    assert actual == expected, f"{actual!r} did not become {expected!r}"


def ip_targets(addresses):
    return [{"type": "ip", "ip": {"ip": ip}} for ip in sorted(addresses)]


def tcp_listener(port, node_port):
    """As the Rust robotlb makes it with its defaults."""
    check = {"protocol": "tcp", "port": node_port, "interval": 15, "timeout": 10, "retries": 3}
    return {
        "protocol": "tcp",
        "listen_port": port,
        "destination_port": node_port,
        "proxyprotocol": False,
        "health_check": check,
    }


def identity(service, cluster=None):
    """The labels that a Service's balancer should carry."""
    return {
        UID_LABEL: service["metadata"]["uid"],
        "robotlb/namespace": service["metadata"]["namespace"],
        "robotlb/service": service["metadata"]["name"],
        **({"robotlb/cluster": cluster} if cluster else {}),
    }


def row(table, *cells):
    """The one line of a printed table that holds all of these."""
    found = [line for line in table.splitlines() if all(cell in line for cell in cells)]
    assert len(found) == 1, f"{len(found)} lines have {cells}:\n{table}"
    return found[0]


def _prefixed(settings):
    return {key if "/" in key else f"robotlb/{key}": value for key, value in settings.items()}


class Scene:
    """Annotations are given without `robotlb/`. Actions end at once unless a test says so."""

    def __init__(self, sandbox):
        self.sandbox, self.cluster, self.cloud = sandbox, sandbox.cluster, sandbox.cloud
        self.cloud.action_seconds = 0
        self.cloud.quota = 100

    def add(self, name, settings=None, **spec):
        return self.cluster.add_service(name, annotations=_prefixed(settings or {}), **spec)

    def serve(self, name, settings=None, **spec):
        """Adds a Service, and returns its balancer once it is ready."""
        self.add(name, settings, **spec)
        return self.ready(name)

    def annotate(self, name, settings):
        self.cluster.annotate(name, _prefixed(settings))

    def delete(self, *names):
        for name in names:
            self.cluster.delete_service(name)
        for name in names:
            checks.gone(self.cluster, name, timeout=PATIENCE)

    def ready(self, name):
        checks.ready(self.cluster, name, timeout=PATIENCE)
        return self.balancer(name)

    def warning(self, name, *fragments):
        return checks.warning(self.cluster, name, *fragments, timeout=PATIENCE)["note"]

    def balancer(self, name):
        """The balancer that carries the Service's UID, if there is one."""
        uid = self.cluster.service(name)["metadata"]["uid"]
        owned = [each for each in self.cloud.balancers() if each["labels"].get(UID_LABEL) == uid]
        assert len(owned) <= 1, f"{name} has {len(owned)} balancers"
        return owned[0] if owned else None

    def now(self, balancer):
        """The same balancer as it is now, or None."""
        return next((each for each in self.cloud.balancers() if each["id"] == balancer["id"]), None)

    def has_targets(self, name, expected):
        becomes(lambda: checks.targets(self.balancer(name) or {"targets": []}), set(expected))

    def published(self, name):
        return [entry.get("ip") or entry["hostname"] for entry in self.cluster.ingress(name)]

    def finalizers(self, name):
        return self.cluster.service(name)["metadata"].get("finalizers", [])

    def node_ports(self, name):
        ports = self.cluster.service(name)["spec"]["ports"]
        return {port["port"]: port["nodePort"] for port in ports if port["protocol"] == "TCP"}

    def by_hand(self, balancer, action, **body):
        self.cloud.by_hand("POST", f"/load_balancers/{balancer['id']}/actions/{action}", body)

    def relabel(self, balancer, labels):
        merged = {**self.now(balancer)["labels"], **labels}
        self.cloud.by_hand("PUT", f"/load_balancers/{balancer['id']}", {"labels": merged})

    def writes_to(self, balancer, since=0):
        return [
            request.operation
            for request in self.cloud.requests[since:]
            if request.is_write and request.path.split("/")[2:3] == [str(balancer["id"])]
        ]

    def history(self):
        """A list that gains each state that any balancer passes through from now on."""
        states = []
        self.cloud.observers.append(states.append)
        return states

    def left_by_rust(self, name, balancer, settings=None, *, labels=None, finalizer=True, **fields):
        """A Service with its working balancer. Without `labels`, it has Forkline's UID label."""
        service = self.add(name, settings, finalizers=[FINALIZER] if finalizer else None)
        made = self.cloud.add_balancer(
            balancer,
            labels={UID_LABEL: service["metadata"]["uid"]} if labels is None else labels,
            algorithm={"type": "least_connections"},
            services=[tcp_listener(*pair) for pair in self.node_ports(name).items()],
            targets=ip_targets(INTERNAL if "network" in fields else EXTERNAL),
            **fields,
        )
        self.cluster.set_ingress(name, [{"ip": checks.address(made), "ipMode": "VIP"}])
        return made

    def resyncs(self):
        """Needs FAST_RESYNC. By the third list from now, a whole resync lies in between."""

        def lists():
            return sum(("label_selector", UID_LABEL) in each.query for each in self.cloud.requests)

        goal = lists() + 3
        until(lambda: lists() >= goal, "a resync", PATIENCE)

    def assert_resync_writes_nothing(self):
        since = len(self.cloud.requests)
        self.resyncs()
        written = [(each.path, each.body) for each in self.cloud.requests[since:] if each.is_write]
        assert written == [], written

    def run(self, *args, status=0, input=None, env=None):
        result = self.sandbox.operator(env=env).run(*args, input=input)
        output = result.stdout + result.stderr
        assert result.returncode == status, f"exit status {result.returncode}:\n{output}"
        assert "Traceback" not in output, output
        assert self.cloud.token[:20] not in output, output
        return result

    def report(self, *args, status=0, env=None):
        return json.loads(self.run(*args, "-o", "json", status=status, env=env).stdout)

    def everything(self):
        """What a command that only reads must leave as it is."""
        leases = self.cluster.get("/apis/coordination.k8s.io/v1/namespaces/default/leases")["items"]
        return checks.writes(self.cloud), self.cluster.services(), self.cluster.events(), leases

    def on_terminal(self, *args, env=None, columns=120):
        """What the command prints on a pseudo-terminal."""
        colours = dict.fromkeys(("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"))
        settings = {"TERM": "xterm-256color", "COLUMNS": str(columns), **colours, **(env or {})}
        operator = self.sandbox.operator(env=settings)
        ours, theirs = pty.openpty()
        output = b""
        with subprocess.Popen(
            [Path(sys.executable).with_name("robotlb"), *args],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=operator.environment,
            cwd=operator.directory,
        ):
            os.close(theirs)
            # Linux reports the other end's closing as an error.
            with suppress(OSError):
                while chunk := os.read(ours, 65536):
                    output += chunk
        os.close(ours)
        return output.decode()
