"""The operator runner, with a stand-in for the command so that only the runner is tested."""

import json
import os
import signal
import sys

import pytest

from robotlb.sandbox import SandboxError
from robotlb.sandbox.operator import Operator

STAND_IN = """
import http.server, json, os, signal, sys

if sys.argv[1:] == ["echo"]:
    print(json.dumps(dict(os.environ)))
    sys.exit(input())
if sys.argv[1:]:
    sys.exit("no such flag")

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'runs_total{outcome="ok"} 2\\nruns_total{outcome="failed"} 3\\n')

signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
print("started", flush=True)
address = os.environ["ROBOTLB_HTTP_HOST"], int(os.environ["ROBOTLB_HTTP_PORT"])
http.server.HTTPServer(address, Handler).serve_forever()
"""


@pytest.fixture
def make(monkeypatch, tmp_path):
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    command = tmp_path / "robotlb"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" stand_in.py "$@"\n')
    command.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))

    def make(endpoint="http://hetzner.invalid/v1", **options):
        return Operator(tmp_path / "kubeconfig", endpoint, "token", tmp_path, **options)

    return make


def test_it_starts_answers_stops_and_starts_again(make):
    with make() as operator:
        operator.wait_ready()
        assert os.getpgid(operator.pid) == operator.pid
        assert operator.metric("runs_total") == 5
        assert operator.metric("runs_total", outcome="ok") == 2
        assert operator.metric("runs_total", outcome="other") is None
        assert operator.stop() == 0
        operator.start().wait_ready()
        assert operator.log().count("started") == 2
    assert operator.process.returncode == -signal.SIGKILL


def test_an_early_end_is_reported_with_the_log(make):
    with make(args=["--bad"]) as operator, pytest.raises(SandboxError, match="no such flag"):
        operator.wait_ready()


def test_the_environment_is_cleaned_and_then_set(make, monkeypatch, tmp_path):
    inherited = {"HCLOUD_TOKEN", "ROBOTLB_LOG_LEVEL", "KUBERNETES_SERVICE_HOST", "https_proxy"}
    for name in inherited:
        monkeypatch.setenv(name, "inherited.invalid")
    result = make(env={"KUBECONFIG": None, "ROBOTLB_EXTRA": "1"}).run("echo", input="typed\n")
    seen = json.loads(result.stdout)
    assert not seen.keys() & {*inherited, "KUBECONFIG"}
    assert (seen["ROBOTLB_EXTRA"], seen["HOME"]) == ("1", str(tmp_path))
    assert (result.returncode, result.stderr) == (1, "typed\n")


@pytest.mark.parametrize(
    "endpoint", ["https://api.example.com/v1", "http://127.0.0.1@example.com/", "example.com", ""]
)
def test_an_endpoint_off_this_machine_is_refused_wherever_it_is_given(make, endpoint):
    with pytest.raises(SandboxError, match="loopback"):
        make(endpoint)
    with pytest.raises(SandboxError, match="loopback"):
        make(env={"ROBOTLB_HCLOUD_ENDPOINT": endpoint or None})
    with pytest.raises(SandboxError, match="loopback"):
        make().run("plan", "--hcloud-endpoint", endpoint)
