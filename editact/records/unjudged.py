"""A decision log's list of the replies that could not be reviewed, and so have no decision."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from editact.core import jsonio
from editact.core.messages import Frozen
from editact.io.files import append_whole
from editact.io.json_files import read_stored_lines

# It is hidden, so that nothing takes it for a log to import.
UNJUDGED_FILE = ".unjudged.jsonl"
FORMAT_VERSION = 1


class Unjudged(Frozen):
    """One line of the file. Any number of processes append to it."""

    version: int = FORMAT_VERSION
    time: float
    cause: str
    conversation_id: str | None = None


def add_unjudged(log: Path, cause: str, conversation_id: str | None) -> None:
    _append(log, Unjudged(time=time.time(), cause=cause, conversation_id=conversation_id))


def count_unjudged(log: Path) -> Counter[str]:
    """Count the listed replies by cause."""
    return Counter(entry.cause for entry in _read(log / UNJUDGED_FILE))


def take_unjudged(log: Path, before: float, archive: Path | None) -> None:
    """Remove the entries older than a time, or move them to another log's list."""
    file = log / UNJUDGED_FILE
    if not sum(entry.time < before for entry in _read(file)):
        return
    old = file.rename(log / f".pruning{UNJUDGED_FILE}")  # Writers now start a new file.
    for entry in _read(old):
        if folder := archive if entry.time < before else log:
            _append(folder, entry)
    old.unlink()


def _append(log: Path, entry: Unjudged) -> None:
    append_whole(log / UNJUDGED_FILE, jsonio.encode(entry.model_dump()) + b"\n")


def _read(file: Path) -> Iterator[Unjudged]:
    if file.is_file():
        yield from read_stored_lines(file, Unjudged, FORMAT_VERSION, torn_end=True)
