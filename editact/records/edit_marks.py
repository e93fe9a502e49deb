"""A reviewer's marks on a run's flagged turns, in a file beside its events."""

import os
import time
from pathlib import Path
from typing import Literal

from editact.core import jsonio
from editact.core.decisions import Label
from editact.core.messages import Frozen
from editact.io.files import append_whole
from editact.io.json_files import read_stored_lines

MARKS_FILE = "marks.jsonl"
FORMAT_VERSION = 1


class Mark(Frozen):
    """One line of the file. An event's last line holds, and one with no `mark` takes it back.

    Attributes:
        mark: `good` if the turn needed its edit, or `bad` if it should have been left.
        label: The label that this gives the proposal.
    """

    version: int = FORMAT_VERSION
    time: float
    event: int
    mark: Literal["good", "bad"] | None
    label: Label | None


def add_mark(
    folder: Path, event: int, mark: Literal["good", "bad"] | None, label: Label | None
) -> None:
    line = Mark(time=time.time(), event=event, mark=mark, label=label)
    append_whole(folder / MARKS_FILE, jsonio.encode(line.model_dump()) + b"\n")
    os.utime(folder)  # So that the index reads the run again.


def read_marks(folder: Path) -> dict[int, Mark]:
    """Return the marks that hold, by event."""
    lines = read_stored_lines(folder / MARKS_FILE, Mark, FORMAT_VERSION, torn_end=True)
    marks = {found.event: found for found in lines}
    return {event: found for event, found in marks.items() if found.mark}
