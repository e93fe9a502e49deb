"""Files, told to a simulator as its initial state."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from editact.io.redaction import without_credentials


def described(files: Iterable[tuple[str, bytes | None]], room: int) -> str:
    """Name files, and show those that are text, in about `room` bytes. Secrets are masked."""
    told = []
    for name, data in files:
        if room <= 0:
            told.append("There are more files.")
            break
        shown = data is not None and len(data) <= room // 2 and b"\0" not in data
        text = f"It holds:\n{data.decode(errors='replace').rstrip()}" if data and shown else ""
        told.append(f"There is a file {name}. {text or 'It is empty.' * shown}".rstrip())
        room -= len(told[-1])
    return without_credentials("\n".join(told))


def files_in(folder: Path, most_bytes: int) -> Iterator[tuple[str, bytes | None]]:
    """Yield each file that is not hidden, with its data unless it is large, odd or unreadable."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            try:
                plain = file.is_file() and not file.is_symlink()
                data = file.read_bytes() if plain and file.stat().st_size <= most_bytes else None
            except OSError:
                data = None
            yield file.relative_to(folder).as_posix(), data
