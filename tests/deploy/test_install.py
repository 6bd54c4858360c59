"""Both forms on the real API server, and the operator with no more than their rights."""

import json
import shutil
from functools import partial

import pytest

from robotlb.sandbox.admin_client import KubernetesError
from robotlb.sandbox.waiting import until
from tests.deploy.chart import CHART, K8S, by_kind, container, run, variables
from tests.e2e import checks

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
TOKEN_FILE = "ROBOTLB_HCLOUD_TOKEN_FILE"


def admitted(cluster, namespace, name):
    """Returns the Deployment, once Pod Security has let a Pod of its template in."""
    deployment = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
    spec, pods = deployment["spec"]["template"]["spec"], f"/api/v1/namespaces/{namespace}/pods"
    cluster.post(pods, {"metadata": {"name": name}, "spec": spec})
    # Only `restricted` asks for this context, so the refusal shows which level is enforced.
    with pytest.raises(KubernetesError, match='violates PodSecurity "restricted'):
        cluster.post(pods, {"metadata": {"name": "lax"}, "spec": {**spec, "securityContext": {}}})
    return deployment


def operator_of(sandbox, deployment, **env):
    """Plays the kubelet: the pod's variables, its token file, and its account's credentials."""
    plane, namespace = sandbox.control_plane, deployment["metadata"]["namespace"]
    account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
    kubeconfig = plane.kubeconfig_for(sandbox.cluster.account_token(account, namespace))
    config = json.loads(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    kubeconfig.write_text(json.dumps(config))
    env = variables({"Deployment": deployment}) | env
    assert TOKEN_FILE in env
    token_file = sandbox.directory / "token"
    token_file.write_text(sandbox.cloud.token)
    env |= {TOKEN_FILE: str(token_file), "ROBOTLB_HCLOUD_TOKEN": None}
    return sandbox.operator(env={**env, "KUBECONFIG": str(kubeconfig)})


def doctor(operator):
    report = json.loads(operator.run("doctor", "--output=json").stdout)
    (rights,) = [finding for finding in report["findings"] if finding["check"] == "rbac"]
    return report["healthy"], rights["message"]


def lease(cluster, namespace, name):
    return cluster.get(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}")["spec"]


def test_kustomize_install_serves_a_whole_life_cycle(sandbox, cluster, cloud, nodes):
    run("kubectl", "apply", "-k", K8S, kubeconfig=sandbox.control_plane.kubeconfig)
    deployment = admitted(cluster, "robotlb", "robotlb")
    operator = operator_of(sandbox, deployment, ROBOTLB_LEADER_ELECTION_RENEW_INTERVAL_SECS="1")
    operator.start().wait_ready(60)
    main = container({"Deployment": deployment})
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert main[probe]["httpGet"]["port"] == main["ports"][0]["name"]
        assert operator.http(main[probe]["httpGet"]["path"]) == (200, "ok\n")

    public = {name: external for name, (_, external) in nodes.items()}
    cluster.add_pod("app", "node-1", {"app": "a"})
    cluster.put_slice("manual-1", "manual", [("node-2", True)])
    cluster.add_service("web")
    cluster.add_service("local", externalTrafficPolicy="Local", selector={"app": "a"})
    cluster.add_service("manual", externalTrafficPolicy="Local")
    cluster.add_service("wrong", annotations={"robotlb/lb-retries": "many"})
    assert checks.ready(cluster, "web")[0]["ip"] == checks.address(cloud.balancer("web.default"))
    checks.has_targets(cloud, "local.default", {public["node-1"]})
    checks.has_targets(cloud, "manual.default", {public["node-2"]})
    checks.warning(cluster, "wrong", "lb-retries")

    # Each of these arrives through a watch.
    cluster.put_slice("manual-1", "manual", [("node-1", True)])
    cluster.delete_node("node-3")
    cluster.delete_service("wrong")
    checks.has_targets(cloud, "manual.default", {public["node-1"]})
    checks.has_targets(cloud, "web.default", {public["node-1"], public["node-2"]})
    assert doctor(operator) == (True, "These credentials may do all that the operator needs")

    cluster.delete_service("web")
    cluster.delete_service("local")
    cluster.patch_service("manual", {"spec": {"type": "NodePort"}})
    checks.gone(cluster, "web")
    checks.gone(cluster, "local")
    until(lambda: "finalizers" not in cluster.service("manual")["metadata"], "the finalizer to go")
    assert cloud.balancers() == []

    held = lease(cluster, "robotlb", "robotlb-leader-election")
    assert held["renewTime"] > held["acquireTime"]
    assert operator.metric("robotlb_watch_restarts_total") == 0
    assert operator.stop() == 0
    assert not lease(cluster, "robotlb", "robotlb-leader-election").get("holderIdentity")
    assert "forbidden" not in operator.log().lower()


def test_helm_install_follows_a_moved_lease_and_uninstalls(sandbox, cluster, nodes):
    helm = partial(run, "helm", "--namespace=edge", kubeconfig=sandbox.control_plane.kubeconfig)
    cluster.post("/api/v1/namespaces", {"metadata": {"name": "edge", "labels": RESTRICTED}})
    cluster.add_namespace("locks")
    envs = {
        "ROBOTLB_LEADER_ELECTION_NAMESPACE": "locks",
        "ROBOTLB_LEADER_ELECTION_LEASE_NAME": "balancers",
        "ROBOTLB_RESYNC_INTERVAL": 31_536_000,
    }
    assert "No Hetzner token is set" in helm("install", "prod", CHART)
    values = json.dumps({"hcloudToken": {"secretName": "hcloud"}, "envs": envs})
    assert "No Hetzner token" not in helm("upgrade", "prod", CHART, "--values=-", input=values)
    deployment = admitted(cluster, "edge", "prod-robotlb")

    operator = operator_of(sandbox, deployment).start()
    cluster.add_service("web")
    checks.ready(cluster, "web", timeout=60)
    assert lease(cluster, "locks", "balancers")["holderIdentity"]
    assert operator.stop() == 0
    assert not lease(cluster, "locks", "balancers").get("holderIdentity")

    # The rights moved with the Lease, which also shows that this API server does enforce them.
    stray = operator_of(sandbox, deployment, ROBOTLB_LEADER_ELECTION_NAMESPACE="edge")
    healthy, message = doctor(stray)
    assert not healthy
    assert all(f"{verb} leases" in message for verb in ("get", "create", "update"))

    helm("uninstall", "prod")
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    assert cluster.find(f"{rbac}/clusterroles/prod-robotlb") is None
    assert cluster.get(f"{rbac}/namespaces/locks/roles")["items"] == []


def test_kustomization_sets_the_image(tmp_path):
    copy = shutil.copytree(K8S, tmp_path / "k8s")
    file = copy / "kustomization.yaml"
    mine = "newName: example.com/lb\n    newTag: v7"
    file.write_text(file.read_text().replace("newName: robotlb", mine))
    assert container(by_kind(run("kubectl", "kustomize", copy)))["image"] == "example.com/lb:v7"
