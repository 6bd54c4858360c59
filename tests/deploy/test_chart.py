"""What each value of the chart does."""

from pathlib import Path

import pytest
import yaml

from robotlb import __version__
from robotlb.config import SETTINGS, load_settings
from robotlb.kube.access import NEEDED
from tests.deploy.chart import CHART, MONITORING, RefusedError, container, pod, render, variables

ESSENTIAL = {"Deployment", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"}
PLAIN = ESSENTIAL | {"ServiceAccount", "Service"}
PARTS = {
    "service": "Service",
    "serviceMonitor": "ServiceMonitor",
    "prometheusRules": "PrometheusRule",
    "grafanaDashboard": "ConfigMap",
}


@pytest.fixture(scope="module")
def default():
    return render()


def grants(role):
    return {
        (group, resource, verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_default_is_one_pod_that_is_replaced_without_a_gap(default):
    spec = default["Deployment"]["spec"]
    assert set(default) == PLAIN
    assert spec["replicas"] == 1
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    assert spec["selector"]["matchLabels"] == {
        "app.kubernetes.io/name": "robotlb",
        "app.kubernetes.io/instance": "robotlb",
    }
    assert pod(default)["enableServiceLinks"] is False
    assert container(default)["image"] == f"robotlb:{__version__}"
    assert container(default)["securityContext"]["readOnlyRootFilesystem"] is True
    assert container(default)["resources"] == {
        "requests": {"cpu": "20m", "memory": "128Mi"},
        "limits": {"memory": "384Mi"},
    }


def test_rules_are_exactly_those_that_the_operator_needs(default):
    needed = {(group, resource, verb) for group, resource, verbs in NEEDED for verb in verbs}
    leases = {grant for grant in needed if grant[1] == "leases"}
    assert grants(default["Role"]) == leases
    assert grants(default["ClusterRole"]) == needed - leases


def test_blank_settings_leave_the_lease_and_port_at_the_operators_defaults():
    names = ("leader_election_namespace", "leader_election_lease_name", "http_port")
    objects = render({"envs": {SETTINGS[name].variable: " " for name in names}})
    settings = load_settings({}, variables(objects), {})
    assert objects["Role"]["metadata"]["namespace"] == "edge"
    assert objects["Role"]["rules"][0]["resourceNames"] == [settings.leader_election_lease_name]
    assert container(objects)["ports"] == [{"name": "http", "containerPort": settings.http_port}]


def test_whole_values_of_the_rust_chart_only_add_rules(default):
    old = yaml.safe_load(Path(__file__).with_name("rust-values.yaml").read_text())
    objects = render(old)
    added = old["serviceAccount"]["permissions"]
    assert objects["ClusterRole"]["rules"] == default["ClusterRole"]["rules"] + added
    assert objects["Role"] == default["Role"]
    assert pod(objects)["securityContext"] == pod(default)["securityContext"]
    for field in ("securityContext", "resources"):
        assert container(objects)[field] == container(default)[field]


def test_envs_of_every_type_reach_the_operator_as_written():
    envs = {
        "ROBOTLB_RESYNC_INTERVAL": 31_536_000,
        "ROBOTLB_DEFAULT_NETWORK": 123_456_789_012,
        "ROBOTLB_DYNAMIC_NODE_SELECTOR": False,
        "ROBOTLB_IPV6_INGRESS": True,
        "ROBOTLB_HCLOUD_RESERVE": 0,
        "ROBOTLB_TRACING_SAMPLE_RATIO": 0.25,
        "ROBOTLB_HTTP_PORT": 9090,
        "ROBOTLB_SERVICE_NAME": 'a: "b"\n#{{ c }}',
    }
    objects = render({"envs": envs}, "--set=envs.ROBOTLB_DEFAULT_LB_RETRIES=5")
    assert variables(objects) == {
        **{name: str(value).lower() for name, value in envs.items()},
        "ROBOTLB_DEFAULT_LB_RETRIES": "5",
    }
    assert load_settings({}, variables(objects), {}).resync_interval == 31_536_000
    assert container(objects)["ports"] == [{"name": "http", "containerPort": 9090}]


def test_secrets(default):
    token = {"secretName": "hetzner", "key": "api-key"}
    objects = render({"hcloudToken": token, "existingSecrets": ["one", "2"]})
    file = load_settings({}, variables(objects), {}).hcloud_token_file
    (volume,), (mount,) = pod(objects)["volumes"], container(objects)["volumeMounts"]
    assert mount == {"name": volume["name"], "mountPath": str(file.parent), "readOnly": True}
    assert volume["secret"] == {
        "secretName": "hetzner",
        "items": [{"key": "api-key", "path": file.name}],
    }
    assert container(objects)["envFrom"] == [{"secretRef": {"name": n}} for n in ("one", "2")]
    # A token from existingSecrets must not lose against a file that nobody asked for.
    assert variables(default) == {}
    assert "volumes" not in pod(default)


def test_pod_values_are_passed_on():
    placement = {
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"role": "edge"},
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
        "tolerations": [{"operator": "Exists"}],
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone"}],
    }
    objects = render(
        {
            **placement,
            "image": {"repository": "example.com/lb", "tag": 20260101, "pullPolicy": "Always"},
            "replicaCount": 0,
            "strategy": {"type": "Recreate"},
            "podLabels": {"team": 7, "app.kubernetes.io/name": "breaks-the-selector"},
            "podAnnotations": {"scrape": True},
            "podSecurityContext": {"fsGroup": 1000680000},
            "securityContext": {"runAsUser": 1000, "readOnlyRootFilesystem": False},
            "resources": {"limits": {"memory": "1Gi"}},
            "tracing": {"enabled": True},
        }
    )
    spec, main = objects["Deployment"]["spec"], container(objects)
    marks = spec["template"]["metadata"]
    assert {field: pod(objects)[field] for field in placement} == placement
    assert (main["image"], main["imagePullPolicy"]) == ("example.com/lb:20260101", "Always")
    assert (spec["replicas"], spec["strategy"]) == (0, {"type": "Recreate"})
    assert marks["labels"].items() >= {"team": "7", **spec["selector"]["matchLabels"]}.items()
    assert marks["annotations"] == {"scrape": "true"}
    assert pod(objects)["securityContext"]["fsGroup"] == 1000680000
    assert main["securityContext"]["runAsUser"] == 1000
    assert main["securityContext"]["readOnlyRootFilesystem"] is False
    assert main["resources"]["limits"] == {"memory": "1Gi"}
    assert variables(objects) == {"ROBOTLB_TRACING_ENABLED": "true"}


@pytest.mark.parametrize(
    ("release", "values", "name", "label"),
    [
        ("prod", {}, "prod-robotlb", "robotlb"),
        ("my-robotlb", {}, "my-robotlb", "robotlb"),
        ("prod", {"nameOverride": "lb"}, "prod-lb", "lb"),
        ("prod", {"fullnameOverride": "x" * 70}, "x" * 63, "robotlb"),
    ],
)
def test_names(release, values, name, label):
    objects = render(values, release=release)
    assert objects["Deployment"]["metadata"]["name"] == name
    assert objects["Service"]["metadata"]["name"] == f"{name[:55]}-metrics"
    assert objects["Service"]["spec"]["selector"] == {
        "app.kubernetes.io/name": label,
        "app.kubernetes.io/instance": release,
    }


def test_service_account_options():
    options = {"name": "mine", "automount": False, "annotations": {"a": "b"}}
    objects = render({"serviceAccount": options})
    account = objects["ServiceAccount"]
    assert account["metadata"]["name"] == pod(objects)["serviceAccountName"] == "mine"
    assert account["metadata"]["annotations"] == {"a": "b"}
    assert account["automountServiceAccountToken"] is False
    assert pod(objects)["automountServiceAccountToken"] is True


def test_an_existing_service_account_gets_the_roles():
    objects = render({"serviceAccount": {"create": False, "name": "mine"}})
    assert set(objects) == PLAIN - {"ServiceAccount"}
    subjects = [{"kind": "ServiceAccount", "name": "mine", "namespace": "edge"}]
    assert objects["RoleBinding"]["subjects"] == subjects
    assert objects["ClusterRoleBinding"]["subjects"] == subjects


@pytest.mark.parametrize(("part", "kind"), PARTS.items())
def test_each_monitoring_part_alone(part, kind):
    wanted = {"enabled": True, "labels": {"release": "stack"}, "annotations": {"a": "b"}}
    objects = render({"metrics": {"service": {"enabled": False}, part: wanted}})
    implied = {"Service"} if kind == "ServiceMonitor" else set()
    assert set(objects) == ESSENTIAL | {"ServiceAccount", kind} | implied
    assert objects[kind]["metadata"]["labels"]["release"] == "stack"
    assert objects[kind]["metadata"]["annotations"] == {"a": "b"}


def test_one_switch_turns_all_monitoring_off():
    assert set(render(MONITORING, "--set=metrics.enabled=false")) == PLAIN - {"Service"}


def test_monitoring_objects_fit_together():
    options = {
        "interval": "1m",
        "scrapeTimeout": "5s",
        "relabelings": [{"action": "labeldrop", "regex": "pod"}],
        "metricRelabelings": [{"action": "labeldrop", "regex": "controller"}],
    }
    parts = {**MONITORING["metrics"], "serviceMonitor": {"enabled": True, **options}}
    objects = render({"metrics": parts})
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]
    (endpoint,), (port,) = monitor["endpoints"], service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint.items() >= {"port": port["name"], **options}.items()
    assert port["targetPort"] == container(objects)["ports"][0]["name"]
    assert objects["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert objects["PrometheusRule"]["spec"] == alerts


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 2}, "replicas"),
        ({"hcloudToken": {"name": "hcloud"}}, "hcloudToken"),
        ({"envs": [{"name": "A", "value": "b"}]}, "envs"),
        ({"envs": {"ROBOTLB_HCLOUD_TOKEN": {"valueFrom": {}}}}, "ROBOTLB_HCLOUD_TOKEN"),
        # As a number, 1.10 would become the tag 1.1.
        ({"image": {"tag": 1.10}}, "tag"),
    ],
)
def test_schema_refuses_mistakes(values, named):
    with pytest.raises(RefusedError, match=f"(?s)schema.*{named}"):
        render(values)
