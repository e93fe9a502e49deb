"""Commands in Linux namespaces, with the host's programs and none of its data."""

import shutil
import subprocess
from pathlib import Path

from editact.core.errors import SandboxError
from editact.sandbox.child import Child
from editact.sandbox.shell import ENVIRONMENT, STATE_FOLDER, WORKSPACE, ShellSandbox

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_ETC_FILES = (
    *("alternatives", "group", "hosts", "ld.so.cache", "localtime", "nsswitch.conf"),
    *("os-release", "passwd", "resolv.conf", "ssl/certs"),
)
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class BubblewrapSandbox(ShellSandbox):
    """System folders are read-only, and all that is writable lives in memory."""

    kind = "bubblewrap"
    _child: Child | None = None

    @classmethod
    def problem(cls) -> str | None:
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed (apt install bubblewrap)"
        command = [*_isolation(), "/bin/sh", "-c", ":"]
        trial = subprocess.run(command, capture_output=True, text=True)
        if trial.returncode:
            return f"bubblewrap cannot start ({trial.stderr.strip()}; allow user namespaces)"
        return None

    def _launch(self) -> None:
        if self.settings.image:
            raise SandboxError("bubblewrap cannot run an image; use --sandbox docker")
        command = _isolation() + (["--share-net"] if self.settings.network else [])
        for folder in (WORKSPACE, STATE_FOLDER, "/tmp", "/home/agent"):
            command += ["--size", str(self.settings.memory_mb * 2**20), "--tmpfs", folder]
        limit = f'ulimit -d {self.settings.memory_mb * 1024}; exec "$@"'
        command += ["--remount-ro", "/", "/bin/sh", "-c", limit, "sh"]
        environment = ENVIRONMENT | {"PATH": _PATH, "HOME": "/home/agent"}
        command += self._link.command_line(STATE_FOLDER)
        self._child = Child(self._link, command, environment)

    def close(self) -> None:
        """End the namespaces, and with them every process and file."""
        if self._child:
            self._child.kill()


def _isolation() -> list[str]:
    # Not --die-with-parent: it follows the starting thread, which may end long before we do.
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--cap-drop", "ALL"]
    for path in map(Path, _PROGRAMS):
        link = path.is_symlink()
        command += ["--symlink", str(path.readlink())] if link else ["--ro-bind-try", str(path)]
        command.append(str(path))
    for name in _ETC_FILES:
        command += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return [*command, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
