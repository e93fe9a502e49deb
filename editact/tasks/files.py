"""A task's files, and edits to tar archives of them."""

import hashlib
import io
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import docker.utils

from editact.core.errors import InputError
from editact.io import archives
from editact.io.files import read_text

MAX_BYTES = 2**30


class Files:
    """A folder or file that pickles with its contents, for remote workers. Its repr is its hash."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._archive = b""
        digest, size = hashlib.sha256(), 0
        for path in [folder] if folder.is_file() else sorted(folder.rglob("*")):
            digest.update(bytes(path.relative_to(folder)) + b"\0")
            if path.is_symlink():
                digest.update(bytes(path.readlink()))
            elif path.is_file():
                if (size := size + path.stat().st_size) > MAX_BYTES:
                    raise InputError(f"{folder} holds over {MAX_BYTES // 2**30} GiB")
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        self.digest = digest.hexdigest()[:16]

    def archive(self) -> bytes:
        """Return the contents as a tar archive."""
        if self.folder is None:
            return self._archive
        archives.pack(self.folder, packed := io.BytesIO())
        return packed.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        return {"folder": None, "_archive": self.archive(), "digest": self.digest}

    def __repr__(self) -> str:
        return self.digest


class BuildContext(Files):
    """A folder with a Dockerfile. What its `.dockerignore` lists is left out."""

    def archive(self) -> bytes:
        if self.folder is None or not (ignore := self.folder / ".dockerignore").is_file():
            return super().archive()
        lines = map(str.strip, read_text(ignore).splitlines())
        patterns = [line for line in lines if line and not line.startswith("#")]
        docker.utils.tar(self.folder, exclude=patterns, fileobj=(packed := io.BytesIO()))
        return packed.getvalue()


def fix_scripts(archive: bytes, replacements: Mapping[bytes, bytes]) -> bytes:
    """Make shell scripts executable with Unix line ends, and apply replacements to text files."""
    fixed = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(archive)) as old,
        tarfile.open(fileobj=fixed, mode="w", format=tarfile.GNU_FORMAT) as new,
    ):
        for member in old:
            data = file.read() if member.isfile() and (file := old.extractfile(member)) else b""
            if member.name.endswith(".sh"):
                data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
                member.mode |= 0o755
            for before, after in replacements.items() if b"\0" not in data else ():
                data = data.replace(before, after)
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))
    return fixed.getvalue()


def exclude_paths(archive: bytes, patterns: Sequence[str]) -> bytes:
    """Remove the files and folders whose name or path fits a pattern from an archive of `/`."""
    kept = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(archive)) as old,
        tarfile.open(fileobj=kept, mode="w", format=tarfile.GNU_FORMAT) as new,
    ):
        for member in old:
            path = PurePosixPath("/", member.name)
            if not any(each.match(p) for each in (path, *path.parents[:-1]) for p in patterns):
                content = old.extractfile(member) if member.isfile() or member.islnk() else None
                if content and member.islnk():  # Its first name may have been dropped.
                    member.type, member.size = tarfile.REGTYPE, content.seek(0, io.SEEK_END)
                    content.seek(0)
                new.addfile(member, content)
    return kept.getvalue()
