"""A decision log's list of the replies that could not be reviewed, and so have no decision."""

import time
from collections import Counter
from pathlib import Path

from editact.core import jsonio
from editact.core.messages import Frozen
from editact.io.files import append_whole
from editact.io.json_files import check_version, located, read_records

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
    entry = Unjudged(time=time.time(), cause=cause, conversation_id=conversation_id)
    append_whole(log / UNJUDGED_FILE, jsonio.encode(entry.model_dump()) + b"\n")


def count_unjudged(log: Path) -> Counter[str]:
    """Count the listed replies by cause."""
    counts, file = Counter[str](), log / UNJUDGED_FILE
    for line, record in read_records(file, torn_end=True) if file.is_file() else ():
        with located(file, line):
            check_version(record, FORMAT_VERSION)
            counts[Unjudged.model_validate(record).cause] += 1
    return counts
