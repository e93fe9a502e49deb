"""A user's folder: copied into a sandbox, and compared afterwards to give a patch."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, runtime_checkable

from editact.core.errors import InputError, SandboxError
from editact.core.progress import log, report

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
# A project's .gitattributes must not convert line ends or run filters on the way.
_NO_CONVERSION = "* -text -filter -ident -working-tree-encoding !diff\n"


@runtime_checkable
class Copier(Protocol):
    """Optional for a `Sandbox`: copying a working directory in and out."""

    def copy_in(self, folder: Path) -> None:
        """Copy a folder's contents into the workspace."""

    def copy_out(self, folder: Path) -> None:
        """Copy the workspace's files into an empty folder."""


class Workdir:
    """A snapshot of the workspace, in a git repository outside the sandbox, to diff against."""

    def __init__(self, sandbox: Copier, scratch: Path) -> None:
        self._sandbox, self._scratch = sandbox, scratch
        _git(scratch, "init", "--quiet")
        (scratch / ".git" / "info").mkdir(exist_ok=True)
        (scratch / ".git" / "info" / "attributes").write_text(_NO_CONVERSION)
        (scratch / ".git" / "info" / "exclude").write_text("\n".join(_CACHES))
        self._git_in_fresh_copy("add", "--all", "--force")
        self._before = _git(scratch, "write-tree").decode().strip()

    def patch(self) -> bytes:
        """Return what changed, new and binary files too. New files that git ignores stay out."""
        self._git_in_fresh_copy("add", "--all")
        listed = self._git("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        ignored = [os.fsdecode(name) for name in listed.split(b"\0") if name]
        if notable := [name for name in ignored if not set(Path(name).parts) & set(_CACHES)]:
            log.warning("not in the patch, as .gitignore lists them: %s", ", ".join(notable[:20]))
        return self._git("diff", "--cached", "--binary", "--no-renames", self._before)

    def _git_in_fresh_copy(self, *arguments: str) -> None:
        shutil.rmtree(self._scratch / "copy", ignore_errors=True)
        (self._scratch / "copy").mkdir()
        self._sandbox.copy_out(self._scratch / "copy")
        self._git(*arguments)

    def _git(self, *arguments: str) -> bytes:
        return _git(self._scratch / "copy", "--git-dir=../.git", "--work-tree=.", *arguments)


def check_workdir(folder: Path) -> None:
    """Refuse, before any work, a folder that could not be used."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if not shutil.which("git"):
        raise InputError("a working directory needs git, which makes the patch; install git")


@contextmanager
def copied_in(folder: Path, sandbox: object) -> Iterator[Workdir]:
    """Copy `folder` into a started sandbox. The folder itself is only read."""
    if not isinstance(sandbox, Copier):
        name = type(sandbox).__name__
        raise InputError(f"{name} needs copy_in() and copy_out() to take a working directory")
    report(f"copying {folder}")
    try:
        sandbox.copy_in(folder)
    except OSError as error:
        raise InputError(str(error)) from None
    with tempfile.TemporaryDirectory(prefix="editact-patch-") as scratch:
        yield Workdir(sandbox, Path(scratch))


def apply_patch(patch: Path, folder: Path) -> None:
    """Apply all of a patch to a folder, or none of it."""
    if not patch.is_file():
        raise SandboxError(f"there is no patch, so {folder} is unchanged")
    if not patch.stat().st_size:
        return
    # Inside a repository, git would read the patch's paths from that repository's root.
    apply = (f"--git-dir={os.devnull}", "apply", "--whitespace=nowarn", str(patch.resolve()))
    counts = _git(folder, *apply, "--numstat", "-z").split(b"\0")[:-1]
    touched = [folder / os.fsdecode(line.split(b"\t", 2)[2]) for line in counts]
    modes = {file: file.stat().st_mode for file in touched if _is_plain_file(file)}
    _git(folder, *apply)
    # Git writes each file anew, readable by all.
    for file, before in modes.items():
        if _is_plain_file(file):
            runnable = (before & 0o444) >> 2 if file.stat().st_mode & 0o100 else 0
            file.chmod(before & 0o666 | runnable)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _git(folder: Path, *arguments: str) -> bytes:
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    environment = {"PATH": os.environ.get("PATH", os.defpath), **isolated}
    done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        raise SandboxError(f"git: {' '.join(done.stderr.decode(errors='replace').split())}")
    return done.stdout
