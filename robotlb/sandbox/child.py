"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

# The guard reads a process group from a pipe, and kills it when the pipe closes, which it does
# however we end. Unlike Linux's parent-death signal, this reaches grandchildren, and is not set off
# by the end of the thread that started the child.
_GUARD = 'read group || exit; read end; kill -s KILL -- "-$group"'
# The child reports to the guard itself, so that there is no moment at which it is unguarded.
_LAUNCH = 'echo $$ >&0; exec "$@" <"$0"'


class Child:
    """A running command, in a process group of its own, with its output appended to `log`."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        error_log: Path | None = None,
        input_file: Path = Path(os.devnull),
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._log = log
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            with ExitStack() as files:
                self.process = subprocess.Popen(
                    ["/bin/sh", "-c", _LAUNCH, input_file, *command],
                    stdin=self._guard.stdin,
                    stdout=files.enter_context(log.open("ab")),
                    stderr=files.enter_context((error_log or log).open("ab")),
                    cwd=cwd,
                    env=env,
                    start_new_session=True,
                )
        except BaseException:
            self._guard.communicate()
            raise

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def signal_group(self, number: int) -> None:
        # macOS answers with a permission error for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        """End the whole group, and wait for the command. May be called again."""
        if self._guard.returncode is None:
            self.signal_group(signal.SIGKILL)
            self._guard.communicate()
        self.process.wait()

    def log_tail(self, lines: int = 25) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-lines:])
