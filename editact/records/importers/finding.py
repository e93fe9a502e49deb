"""Which files under a path are other agents' logs, and which folders are our own runs."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from editact.core.progress import log
from editact.io.files import exists
from editact.records.format import EVENTS_FILE, RUN_FILE
from editact.records.importers.formats import is_packed, is_side_file
from editact.records.importers.rewards import SIDE_FILES
from editact.records.reader import runs_at

LOG_FILE = re.compile(r"(?P<stem>.*?)(?:\.traj)?\.(?:jsonl?|traj)(?:\.gz|\.zst)?", re.IGNORECASE)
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
        runs = runs_at(path) if _is_run(path.parent) else []
        return Found(runs, [] if runs else [path])
    found, duplicates = Found([], []), list[Path]()
    for name, folders, files in os.walk(path):
        folder = Path(name)
        runs = runs_at(folder) if _BATCH_FILE in files or _is_run(folder) else []
        if runs or is_packed(folder):
            found.runs.extend(runs)
            found.logs.extend([] if runs else [folder])
            folders.clear()
            continue
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for file in sorted(each for each in files if _is_log(folder / each)):
            # Harbor keeps the agent's own log beside the trajectory that it made from it.
            is_duplicate = _ATIF_FILE in files and not file.startswith("trajectory")
            (duplicates if is_duplicate else found.logs).append(folder / file)
    if duplicates:
        more = f" and {len(duplicates) - 1:,} more" * (len(duplicates) > 1)
        message = "passed over %s%s, beside a %s; name one to read it"
        log.warning(message, duplicates[0], more, _ATIF_FILE)
    return found


def _is_run(folder: Path) -> bool:
    """A user's own log may have the name of one of a run's two files."""
    return all(any(folder.glob(f"{name}*")) for name in (RUN_FILE, EVENTS_FILE))


def _is_log(file: Path) -> bool:
    if file.name[0] == "." or file.name.lower() in SIDE_FILES or is_side_file(file):
        return False
    return bool(LOG_FILE.fullmatch(file.name)) or is_packed(file)
