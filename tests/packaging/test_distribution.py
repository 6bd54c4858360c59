"""The package, installed outside the checkout as a user would."""

import os
import shutil
import sys

import pytest

from tests.deploy.chart import ROOT
from tests.packaging.commands import output

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def source(tmp_path):
    """The checkout without what git ignores, so that a build leaves nothing in the real one."""
    copy = tmp_path / "source"
    listing = output(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    return copy


def wheel(source):
    # By way of the source distribution, which is thereby checked too.
    output(sys.executable, "-m", "build", source)
    (built,) = source.glob("dist/*.whl")
    return built.as_uri()


def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    output(*git, "init")
    output(*git, "add", ".")
    output(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot")
    # An older pip refuses a URL without a host.
    return f"git+file://localhost{source}"


@pytest.mark.parametrize("publish", [wheel, git_url])
def test_demo_runs_from_an_installation(source, tmp_path, publish):
    venv = tmp_path / "venv"
    output(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    output(*pip, "install", "--no-compile", f"robotlb[sandbox] @ {publish(source)}")
    shutil.rmtree(source)

    # Nothing of the checkout may be found in place of what the installation lacks.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PATH": os.defpath, "ROBOTLB_HCLOUD_ENDPOINT": "http://127.0.0.1:9"}
    outside = {"cwd": tmp_path, "env": environment}
    where = output(venv / "bin/python", "-c", "import robotlb; print(robotlb.__file__)", **outside)
    assert where.startswith(str(venv))
    assert output(venv / "bin/robotlb", "demo", **outside)
