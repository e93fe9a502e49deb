"""Which files under a path are other agents' logs, and which folders are our own runs."""

import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from editact.io.files import exists
from editact.records.format import EVENTS_FILE
from editact.records.importers.rewards import SIDE_FILES
from editact.records.reader import runs_at

log = logging.getLogger("editact")

LOG_FILE = re.compile(r"(?P<stem>.*?)(?:\.traj)?\.(?:jsonl?|traj)(?:\.gz)?", re.IGNORECASE)
_BATCH_FILE, _HARBORS_FILE = "batch.json", "trajectory.json"


class Found(NamedTuple):
    """What lies at a path."""

    runs: list[Path]
    logs: list[Path]


def found_at(path: Path) -> Found:
    """Search a folder at any depth. Of a batch, only its runs count, and not its control's."""
    if not exists(path):
        return Found([], [path])
    if not path.is_dir():
        runs = runs_at(path)
        return Found(runs, [] if runs else [path])
    found, twins = Found([], []), list[Path]()
    for name, folders, files in os.walk(path):
        folder, is_run = Path(name), any(each.startswith(EVENTS_FILE) for each in files)
        if (is_run or _BATCH_FILE in files) and (runs := runs_at(folder)):
            found.runs.extend(runs)
            folders.clear()
            continue
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for file in sorted(filter(_is_log, files)):
            # Harbor keeps the agent's own log beside the trajectory that it made from it.
            is_twin = _HARBORS_FILE in files and not file.startswith("trajectory")
            (twins if is_twin else found.logs).append(folder / file)
    if twins:
        more = f" and {len(twins) - 1:,} more" * (len(twins) > 1)
        log.warning(
            "passed over %s%s, beside a %s; name one to read it", twins[0], more, _HARBORS_FILE
        )
    return found


def _is_log(name: str) -> bool:
    return bool(LOG_FILE.fullmatch(name)) and name[0] != "." and name.lower() not in SIDE_FILES
