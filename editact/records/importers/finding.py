"""Which files under a path are other agents' logs, and which folders are our own runs."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from editact.core.progress import log
from editact.io.files import exists
from editact.records.format import EVENTS_FILE
from editact.records.importers.rewards import SIDE_FILES
from editact.records.reader import runs_at

LOG_FILE = re.compile(r"(?P<stem>.*?)(?:\.traj)?\.(?:jsonl?|traj)(?:\.gz)?", re.IGNORECASE)
_BATCH_FILE, _ATIF_FILE = "batch.json", "trajectory.json"


class Found(NamedTuple):
    """The run folders and log files at a path."""

    runs: list[Path]
    logs: list[Path]


def found_at(path: Path) -> Found:
    """Search a folder at any depth. In a batch's folder only its runs count, not its control's."""
    if not exists(path):
        return Found([], [path])
    if not path.is_dir():
        runs = runs_at(path)
        return Found(runs, [] if runs else [path])
    found, duplicates = Found([], []), list[Path]()
    for name, folders, files in os.walk(path):
        folder, is_run = Path(name), any(each.startswith(EVENTS_FILE) for each in files)
        if (is_run or _BATCH_FILE in files) and (runs := runs_at(folder)):
            found.runs.extend(runs)
            folders.clear()
            continue
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for file in sorted(filter(_is_log, files)):
            # Harbor keeps the agent's own log beside the trajectory that it made from it.
            is_duplicate = _ATIF_FILE in files and not file.startswith("trajectory")
            (duplicates if is_duplicate else found.logs).append(folder / file)
    if duplicates:
        more = f" and {len(duplicates) - 1:,} more" * (len(duplicates) > 1)
        message = "passed over %s%s, beside a %s; name one to read it"
        log.warning(message, duplicates[0], more, _ATIF_FILE)
    return found


def _is_log(name: str) -> bool:
    return bool(LOG_FILE.fullmatch(name)) and name[0] != "." and name.lower() not in SIDE_FILES
