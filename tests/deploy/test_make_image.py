"""`make image` picks an engine that works. The engines here are stand-ins."""

import os
import subprocess

from robotlb import __version__
from tests.deploy.chart import ROOT


def make_image(directory, working, *variables):
    for engine in ("docker", "podman", "buildah"):
        status = int(engine not in working)
        script = directory / engine
        script.write_text(f'#!/bin/sh\n[ "$1" = info ] && exit {status}\necho {engine} "$@"\n')
        script.chmod(0o755)
    return subprocess.run(
        ["make", "--silent", "--file=mk/deploy.mk", "image", *variables],
        cwd=ROOT,
        env={"PATH": f"{directory}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )


def test_a_docker_without_its_daemon_is_passed_over(tmp_path):
    result = make_image(tmp_path, {"podman", "buildah"})
    assert result.stdout.splitlines()[-1] == f"podman build --tag robotlb:{__version__} ."


def test_variables(tmp_path):
    result = make_image(tmp_path, {"docker", "buildah"}, "ENGINE=buildah", "IMAGE=a:1", "BASE=b")
    assert result.stdout.splitlines()[-1] == "buildah build --tag a:1 --build-arg BASE=b ."


def test_no_engine(tmp_path):
    result = make_image(tmp_path, set())
    assert result.returncode != 0
    assert "No container engine works" in result.stderr
