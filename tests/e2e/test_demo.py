import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from robotlb.sandbox.child import Child
from robotlb.sandbox.demo.story import StepError, Story
from robotlb.sandbox.waiting import until

ROBOTLB = str(Path(sys.executable).with_name("robotlb"))
PATIENCE = 150


class Demo:
    """The command, with a temporary folder of its own, by which its processes can be found."""

    def __init__(self, directory, args, prelude, env):
        self.scratch, self.log = directory / "tmp", directory / "demo.log"
        self.scratch.mkdir(exist_ok=True)
        self.log.unlink(missing_ok=True)
        program = [ROBOTLB]
        if prelude:
            program = [
                sys.executable,
                "-c",
                f"{prelude}\nfrom robotlb.cli.main import main\nmain()",
            ]
        environment = {**os.environ, "TMPDIR": str(self.scratch), **env}
        self.child = Child([*program, *args], self.log, cwd=directory, env=environment)

    @property
    def output(self):
        return self.log.read_text()

    def reach(self, text):
        until(lambda: text in self.output or not self.child.running, text, PATIENCE)
        assert text in self.output

    def end(self):
        """Returns the exit status, having checked that the end was clean."""
        status = self.child.process.wait(PATIENCE)
        assert "Traceback" not in self.output
        assert list(self.scratch.iterdir()) == []
        until(lambda: not self.processes(), "the demo's processes to end", 10)
        return status

    def processes(self):
        everyone = psutil.process_iter(["cmdline", "cwd"])
        return [process for process in everyone if str(self.scratch) in str(process.info)]


@pytest.fixture
def robotlb(tmp_path):
    started = []

    def start(*args, prelude=None, env=None):
        started.append(Demo(tmp_path, args, prelude, env or {}))
        return started[-1]

    yield start
    for demo in started:
        demo.child.kill()
        print(demo.output)


def test_every_step_happens_whatever_the_users_settings(robotlb, tmp_path):
    (tmp_path / ".env").write_text("ROBOTLB_DEFAULT_LB_TYPE=nonsense\nnot a setting\n")
    settings = {
        "ROBOTLB_HCLOUD_ENDPOINT": "http://127.0.0.1:1/v1",
        "ROBOTLB_HCLOUD_TOKEN": "the-users-own",
        "ROBOTLB_REQUIRE_CLASS": "true",
        "KUBECONFIG": str(tmp_path / "absent"),
    }

    demo = robotlb("demo", env=settings)

    assert demo.end() == 0
    counts = [int(count) for count in re.findall(r"Hetzner requests: (\d+)", demo.output)]
    assert [count > 0 for count in counts] == [True, True, False, False, True, True]
    assert f"spent {sum(counts)} of" in demo.output
    assert re.search(r"robotlb plan.* create .*robotlb status.* 3/3 ", demo.output, re.S)


def test_it_fails_when_a_step_does_not_happen(robotlb):
    no_429 = "from robotlb.sandbox.hetzner import Cloud\nCloud.inject = lambda *_: None"

    demo = robotlb("demo", prelude=no_429)

    assert demo.end() == 1
    assert '"A 429 passes" did not happen' in demo.output
    assert "The Service is deleted" not in demo.output


def test_a_step_that_never_ends_fails(sandbox):
    sandbox.cloud.read_only = True

    with pytest.raises(StepError, match=r'gets an address" did not happen. Waited 3 s in vain'):
        Story(sandbox, patience=3).tell()


def test_keep_leaves_a_live_service_until_ctrl_c(robotlb, tmp_path):
    demo = robotlb("demo", "--keep")
    demo.reach("Press Ctrl-C")
    exports = "\n".join(re.findall(r"^export .*", demo.output, re.M))

    def shell(command):
        script = ["/bin/sh", "-ec", f"{exports}\n{command}"]
        env = {"PATH": os.defpath}
        return subprocess.check_output(script, env=env, cwd=tmp_path, text=True, timeout=60)

    assert shell("echo $HCLOUD_ENDPOINT $ROBOTLB_HCLOUD_ENDPOINT").count("//127.0.0.1:") == 2
    address = shell("kubectl get service web -o 'jsonpath={.status.loadBalancer.ingress[0].ip}'")
    sdk = (
        "import hcloud, sys; client = hcloud.Client(*sys.argv[1:]); "
        "print(client.load_balancers.get_all()[0].public_net.ipv4.ip)"
    )
    python = shlex.join([sys.executable, "-c", sdk])
    assert shell(f'{python} "$HCLOUD_TOKEN" "$HCLOUD_ENDPOINT"').strip() == address
    assert "0 of 1 Service(s) would change" in shell(f"{shlex.quote(ROBOTLB)} plan")
    assert demo.processes()

    demo.child.signal_group(signal.SIGINT)

    assert demo.end() == 0


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGINT, None), (signal.SIGINT, "1. A Service"), (signal.SIGTERM, "2. A node")],
    ids=["starting", "planning", "running"],
)
def test_repeated_signals_leave_nothing_behind(robotlb, number, moment):
    demo = robotlb("demo")
    until(demo.processes, "etcd to start", PATIENCE)
    if moment:
        demo.reach(moment)

    def has_ended():
        demo.child.signal_group(number)
        return not demo.child.running

    until(has_ended, "the demo to end", PATIENCE)

    # A signal that lands while the interpreter exits ends it directly. A shell shows both alike.
    assert demo.end() in (128 + number, -number)
    assert "The sandbox is removed" in demo.output


@pytest.mark.parametrize("absent", ["robotlb.sandbox", "cryptography"])
def test_without_the_sandbox_help_works_and_the_demo_says_what_to_install(robotlb, absent):
    prelude = f"import sys\nsys.modules[{absent!r}] = None"

    usage = robotlb("--help", prelude=prelude)
    assert usage.end() == 0
    assert re.search(r"^ +demo ", usage.output, re.M)

    demo = robotlb("demo", prelude=prelude)
    assert demo.end() != 0
    assert "[sandbox]" in demo.output
