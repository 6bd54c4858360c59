"""A real Prometheus, set up as the Prometheus operator would from the chart's objects."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import yaml

from robotlb.sandbox import binaries
from robotlb.sandbox.child import Child
from robotlb.sandbox.ports import free_ports


class Prometheus:
    def __init__(self, directory, objects, target_port):
        (endpoint,) = objects["ServiceMonitor"]["spec"]["endpoints"]
        service = objects["Service"]["metadata"]
        labels = {"namespace": service["namespace"], "service": service["name"], "pod": "robotlb-0"}
        scrape = {
            "job_name": service["name"],
            "scrape_interval": "1s",
            "metrics_path": endpoint["path"],
            "honor_labels": endpoint.get("honorLabels", False),
            "static_configs": [{"targets": [f"127.0.0.1:{target_port}"], "labels": labels}],
        }
        config = {
            "global": {"evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [scrape],
        }
        (directory / "rules.yaml").write_text(yaml.safe_dump(objects["PrometheusRule"]["spec"]))
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        program = binaries.find("prometheus")
        (self._port,) = free_ports(1)
        command = [program, f"--web.listen-address=127.0.0.1:{self._port}"]
        self._child = Child(command, directory / "prometheus.log", cwd=directory)

    def close(self):
        self._child.kill()

    def is_ready(self):
        log = self._child.log_tail()
        assert self._child.running, log
        return "Server is ready to receive web requests" in log

    def query(self, expression):
        return self._get(f"query?{urlencode({'query': expression})}")["result"]

    def rules(self):
        return [rule for group in self._get("rules")["groups"] for rule in group["rules"]]

    def alerts(self):
        """Each alert whose condition holds, pending or firing, with its summary."""
        return {
            (alert["labels"]["alertname"], alert["annotations"]["summary"])
            for alert in self._get("alerts")["alerts"]
        }

    def _get(self, path):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=10)) as connection:
            connection.request("GET", f"/api/v1/{path}")
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", reply
        return reply["data"]
