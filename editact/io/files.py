"""Reading text files in any usual encoding, and writing private files atomically."""

import codecs
import gzip
import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from editact.core.errors import InputError
from editact.io.archives import READ_ERRORS, zstd

MAX_TEXT_BYTES = 16 * 2**20
# By a file's first bytes.
_UNPACKERS = {b"\x1f\x8b": gzip.GzipFile, b"\x28\xb5": zstd.ZstdFile}


def expanded(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave it if it names no user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def exists(path: Path) -> bool:
    """Whether a path exists. Unlike `Path.exists`, do not raise on a name that is too long."""
    return os.path.exists(path)  # noqa: PTH110


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a text file that may be compressed, UTF-16, marked with a BOM, or have CRLF line ends.

    Lines end only at CR and LF, never at U+2028.
    """
    try:
        stream: Any = path.open("rb")
        if unpacker := _UNPACKERS.get(stream.peek(2)[:2]):
            stream.close()
            stream = unpacker(path)
        wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    except READ_ERRORS as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", errors="surrogateescape")


def read_text(path: Path) -> str:
    """Read a small text file, such as a config or a prompt."""
    try:
        with open_text(path) as file:
            text = file.read(MAX_TEXT_BYTES + 1)
        if len(text) > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than {MAX_TEXT_BYTES // 2**20} MiB")
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    except (*READ_ERRORS, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    return text


def make_folder(folder: Path) -> None:
    """Make a folder that only its owner can enter, and its parents. One that exists is left."""
    if not folder.is_dir():
        if not folder.parent.exists():
            make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        _hand_over(folder, folder.parent)


def private(path: str | os.PathLike[str], flags: int) -> int:
    """An opener for `open`. A file that it creates can be read only by its owner."""
    try:
        descriptor = os.open(path, flags | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(path, flags, 0o600)
    _hand_over(descriptor, Path(path).parent)
    return descriptor


def _hand_over(new: Path | int, folder: Path) -> None:
    """What root makes in a user's folder, as under sudo, must stay readable by that user."""
    if os.name == "posix" and os.geteuid() == 0:
        with suppress(OSError):
            owner = folder.stat()
            os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(new, int))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces `path` when the block ends."""
    temporary = _temporary_for(path)
    try:
        with open(temporary, "wb", opener=private) as file:
            yield file
        temporary.replace(path)
    except OSError as error:
        error.filename = error.filename or path  # A failed write names no file.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    """Atomically replace a file with these bytes."""
    with replacing(path) as file:
        file.write(data)


def create_whole(path: Path, data: bytes) -> None:
    """Atomically create a file with these bytes, or raise `FileExistsError`."""
    temporary = _temporary_for(path)
    try:
        append_whole(temporary, data)
        path.hardlink_to(temporary)
    finally:
        temporary.unlink(missing_ok=True)


def _temporary_for(path: Path) -> Path:
    """The name is random, since processes in different containers can have one id."""
    return path.with_name(f".{path.name}.{secrets.token_hex(6)}")


def append_whole(path: Path, data: bytes) -> None:
    """Append all of these bytes or none, so that a full disk leaves no partial line."""
    flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
    try:
        file = os.open(path, flags)
    except FileNotFoundError:
        file = private(path, flags | os.O_CREAT)
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[os.write(file, rest) :]
    except OSError as error:
        if written := len(data) - len(rest):
            os.ftruncate(file, os.lseek(file, 0, os.SEEK_CUR) - written)
        error.filename = path
        raise
    finally:
        os.close(file)


def append_missing(path: Path, lines: list[bytes]) -> None:
    """Append the lines that a file lacks, so that doing it again adds nothing."""
    known = set(path.read_bytes().splitlines()) if path.exists() else set()
    if new := [line + b"\n" for line in lines if line not in known]:
        append_whole(path, b"".join(new))


def shipped(folder: str) -> Path:
    """Find `configs` or `sandboxes`: inside the wheel, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    packed = package / "_shipped" / folder
    return packed if packed.is_dir() else package.parent / folder


def cache_folder() -> Path:
    """Return the user's cache folder for EditAct, made if need be."""
    make_folder(folder := platformdirs.user_cache_path("editact"))
    return folder
