"""Runs the image much as the chart confines its pod, but on this machine's network.

It uses util-linux, since OCI runtimes depend on the host's cgroups, and buildah's chroot isolation
gives neither a PID 1 nor a read-only root.
"""

import shlex
import subprocess

import psutil

from robotlb.sandbox.child import Child
from robotlb.sandbox.operator_environment import ENDPOINT, check_endpoint

# For commands that need no Hetzner.
_NOWHERE = "http://127.0.0.1:9"
_SECONDS = 60


class Container:
    def __init__(self, image, directory, args=(), env=None, volumes=None):
        """`volumes` maps paths in the container to folders, which are mounted read-only."""
        env = {ENDPOINT: _NOWHERE, **(env or {})}
        check_endpoint(env[ENDPOINT])
        uid, gid = image.config["User"].split(":")
        self._confined = [
            *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"),
            *("--bounding-set=-all", "--no-new-privs", "env", "--ignore-environment"),
            *image.config["Env"],
            *(f"{name}={value}" for name, value in env.items()),
        ]
        root = str(image.files)
        steps = [
            ["mount", "--bind", root, root],
            ["mount", "--types=proc", "proc", f"{root}/proc"],
            ["mount", "--types=tmpfs", "--options=mode=755", "tmpfs", f"{root}/dev"],
            ["mknod", "--mode=666", f"{root}/dev/null", "c", "1", "3"],
            *(
                ["mount", "--bind", "--read-only", "--mkdir", str(folder), root + path]
                for path, folder in (volumes or {}).items()
            ),
            ["mount", "--options=remount,bind,ro", root],
            ["exec", "chroot", root, *self._confined, *image.config["Entrypoint"], *args],
        ]
        self._script = " && ".join(map(shlex.join, steps))
        self._log = directory / "container.log"

    def __enter__(self):
        namespaces = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
        self._child = Child([*namespaces, "sh", "-c", self._script], self._log)
        return self

    def __exit__(self, *exception):
        self._child.kill()
        print(self.log())

    def log(self):
        return self._log.read_text()

    def wait(self, seconds=_SECONDS):
        return self._child.process.wait(seconds)

    def exec(self, *command):
        enter = ("nsenter", f"--target={self._init().pid}", "--mount", "--pid", "--root", "--wd")
        return subprocess.run(
            [*enter, *self._confined, *command], capture_output=True, text=True, timeout=_SECONDS
        )

    def terminate(self):
        self._init().terminate()

    def _init(self):
        (only,) = psutil.Process(self._child.process.pid).children()
        return only
