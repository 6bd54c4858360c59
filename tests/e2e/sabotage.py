"""Ways to break a running operator from outside, and to see what that did to it."""

import json
import secrets
import signal
import socket
import threading
from contextlib import contextmanager, suppress

import psutil

from robotlb.sandbox.waiting import until

# The product has no test hooks, so these two run as its sitecustomize, in both processes.
_NO_SUCH_HOST = """
import socket

resolve = socket.getaddrinfo

def getaddrinfo(host, *args, **kwargs):
    if str(host).rstrip(".").endswith(".invalid"):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return resolve(host, *args, **kwargs)

socket.getaddrinfo = getaddrinfo
"""
_TRAPPED_ACTORS = """
import json
import time
from pathlib import Path

from robotlb.actors.base import Actor

publish = Actor.publish

def trapped(self, doing, *args):
    trap = Path(__file__).with_name(type(self).__name__ + ".trap")
    try:
        how, when, message = json.loads(trap.read_text())
    except FileNotFoundError:
        how, when = None, ""
    if how and doing.startswith(when):
        if how == "hang":
            # No patience, so that a test need not wait minutes for the verdict.
            publish(self, doing, 0)
            while trap.exists():
                time.sleep(0.05)
        else:
            if how == "raise once":
                trap.unlink(missing_ok=True)
            raise RuntimeError(message)
    publish(self, doing, *args)

Actor.publish = trapped
"""


def _customize(directory, source):
    (directory / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": str(directory)}


def without_dns(directory):
    """The environment in which a name under .invalid fails with no query being sent."""
    return _customize(directory, _NO_SUCH_HOST)


class Traps:
    """Trips an actor of an operator started with `env`, when it next says what it is doing."""

    def __init__(self, directory):
        self.env = _customize(directory, _TRAPPED_ACTORS)
        self._directory = directory

    def set(self, actor, how="raise once", when="", message="trapped"):
        """`how` is "raise once", "raise always" or "hang". `when` is the start of the activity."""
        draft = self._directory / "draft"
        draft.write_text(json.dumps([how, when, message]))
        draft.replace(self._directory / f"{actor}.trap")

    def clear(self, actor):
        (self._directory / f"{actor}.trap").unlink()


class Relay:
    """A way to the API server that can be cut while the test's own connection stays."""

    def __init__(self, control_plane, directory):
        self._upstream = ("127.0.0.1", int(control_plane.url.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._lock = threading.Lock()
        self._open = True
        url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        kubeconfig = directory / "relayed-kubeconfig"
        kubeconfig.write_text(control_plane.kubeconfig.read_text().replace(control_plane.url, url))
        self.env = {"KUBECONFIG": str(kubeconfig)}

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        with self._lock:
            self._open = False
            for each in self._sockets:
                _hang_up(each)
                each.close()
            self._sockets.clear()

    def mend(self):
        self._open = True

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                with self._lock:
                    if not self._open:
                        client.close()
                        continue
                    server = socket.create_connection(self._upstream)
                    self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Account:
    """A ServiceAccount whose rights can be taken away, one resource at a time."""

    _RBAC = "/apis/rbac.authorization.k8s.io/v1"
    _ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
    _RESOURCES = (
        ("services", ""),
        ("services/status", ""),
        ("nodes", ""),
        ("pods", ""),
        ("endpointslices", "discovery.k8s.io"),
        ("leases", "coordination.k8s.io"),
        ("events", "events.k8s.io"),
    )

    def __init__(self, cluster):
        self._cluster = cluster
        # RBAC outlasts a test, so each gets a name of its own.
        self._name = f"operator-{secrets.token_hex(4)}"
        named = {"metadata": {"name": self._name}}
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": self._name},
            "subjects": [{"kind": "ServiceAccount", "name": self._name, "namespace": "default"}],
        }
        cluster.post(self._ACCOUNTS, named)
        cluster.post(f"{self._RBAC}/clusterroles", named)
        cluster.post(f"{self._RBAC}/clusterrolebindings", named | binding)
        token = cluster.account_token(self._name)
        self.env = {"KUBECONFIG": str(cluster.control_plane.kubeconfig_for(token))}
        self.allow_all()

    def allow_all(self):
        self.forbid(None)

    def forbid(self, forbidden):
        rules = [
            {"apiGroups": [group], "resources": [resource], "verbs": ["*"]}
            for resource, group in self._RESOURCES
            if resource != forbidden
        ]
        self._cluster.patch(f"{self._RBAC}/clusterroles/{self._name}", {"rules": rules})
        until(
            lambda: all(self._may(*each) == (each[0] != forbidden) for each in self._RESOURCES),
            "the new rights to hold",
        )

    def _may(self, resource, group):
        resource, _, subresource = resource.partition("/")
        asked = {"group": group, "resource": resource, "subresource": subresource, "verb": "get"}
        user = f"system:serviceaccount:default:{self._name}"
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self._cluster.post(path, review)["status"]["allowed"]


@contextmanager
def api_server_frozen(control_plane):
    try:
        control_plane.freeze()
        yield
    finally:
        control_plane.thaw()


@contextmanager
def api_server_stopped(control_plane):
    try:
        control_plane.stop_apiserver()
        yield
    finally:
        control_plane.start_apiserver()


@contextmanager
def frozen(operator):
    try:
        operator.signal(signal.SIGSTOP, group=True)
        yield
    finally:
        operator.signal(signal.SIGCONT, group=True)


def sent(cloud, operation, since=0):
    return [request for request in cloud.requests[since:] if request.operation == operation]


def hang(cloud, fault):
    """Injects a fault whose reply never comes."""
    fault.delay = 3600
    cloud.inject(fault)


def watch_process(operator):
    (child,) = psutil.Process(operator.pid).children()
    return child


def has_ended(process):
    # In a container there may be nobody to reap an orphan.
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def dump(operator, group=False, timeout=20):
    """Asks for the state dump, and returns its objects."""
    before = len(operator.log())
    operator.signal(signal.SIGUSR1, group)

    def objects():
        text = operator.log()[before:]
        lines = text.splitlines() if text.endswith("\n") else []
        return [json.loads(line) for line in lines if line.startswith("{") and '"mailbox"' in line]

    return until(objects, "the state dump", timeout)


def state_of(operator, actor, **fields):
    wanted = {"actor": actor, **fields}
    return next((each for each in dump(operator) if wanted.items() <= each.items()), None)


def metric_reaches(operator, name, least, **labels):
    def is_reached():
        return (operator.metric(name, **labels) or 0) >= least

    until(is_reached, f"{name} {labels} to reach {least}", 30)
