"""Commands on this machine, with no isolation."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

from editact.sandbox.child import Child
from editact.sandbox.shell import ENVIRONMENT, ShellSandbox

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR")


class LocalSandbox(ShellSandbox):
    """Starts in a temporary folder with no secrets in its environment, but can reach anything."""

    kind = "local"
    isolated = False
    _child: Child | None = None
    _folder: Path | None = None

    @classmethod
    def problem(cls) -> str | None:
        return None if Path("/bin/sh").exists() else "there is no /bin/sh (on Windows, use WSL)"

    def _launch(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="editact-")).resolve()
        self._state, self.workspace = str(self._folder), str(self._folder / "workspace")
        Path(self.workspace).mkdir()
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment = inherited | ENVIRONMENT | {"EDITACT_SANDBOX": self._state}
        command = self._link.command_line(self._state, remove_at_end=self._state)
        self._child = Child(self._link, command, environment)

    def close(self) -> None:
        """End all that was started, daemons too, and remove the folder."""
        if self._child:
            self._child.kill()
        if self._folder:
            mark = f"EDITACT_SANDBOX={self._folder}".encode()
            for file in Path("/proc").glob("[0-9]*/environ"):
                with contextlib.suppress(OSError):
                    if mark in file.read_bytes().split(b"\0"):
                        os.kill(int(file.parent.name), signal.SIGKILL)
            shutil.rmtree(self._folder, ignore_errors=True)
