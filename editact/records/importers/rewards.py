"""Finding a log's reward in the result files beside it. Without one, the reward is unknown."""

import functools
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.progress import warn_once
from editact.io.files import open_text
from editact.io.json_files import lowered
from editact.io.tables import read_table
from editact.records.importers.log import Log

SIDE_FILES = {"result.json", "results.json", "report.json", "reward.json", "config.json"}
# Terminal-Bench's tests fetch their runner first, and write 0 if that fails.
NO_RUNNER = re.compile(
    r"\b(?:uvx?|pytest): (?:command )?not found|No module named '?pytest\b"
    r"|Failed to (?:fetch|download).{0,40}https?://(?:pypi|files\.pythonhosted|github)"
)

_KEYS = ("reward", "resolved", "is_resolved")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def reward_in(record: Any) -> float | None:
    """Read `reward` or `resolved` from an object, in any of their usual spellings."""
    values = lowered(record) if isinstance(record, dict) else {}
    numbers = (_number(values.get(key)) for key in _KEYS)
    return next((number for number in numbers if number is not None), None)


def add_results(log: Log, file: Path, alone: bool, name: str | None) -> None:
    """Fill in a log's task id and reward from the files beside it.

    A trial folder's results apply only if the log is `alone` in its file. `name` is the task's id
    if neither the log nor the trial gives one.
    """
    folder = file.resolve().parent
    if alone:
        _add_trial_results(log, folder.parent if folder.name in ("agent", "sessions") else folder)
    log.task_id = log.task_id or name
    if log.reward is None and log.task_id:
        found = (_rewards_in_tables(each).get(log.task_id) for each in (folder, folder.parent))
        if len(rewards := next(filter(None, found), {})) > 1:
            tables = " and ".join(sorted(rewards.values()))
            warn_once(f"{tables} disagree, so such rewards are unknown")
        log.reward = next(iter(rewards)) if len(rewards) == 1 else None


def _add_trial_results(log: Log, trial: Path) -> None:
    """Harbor and Terminal-Bench keep each trial in a folder."""
    result = _json(trial / "result.json") or _json(trial / "results.json")
    if isinstance(name := result.get("task_name") or result.get("task_id"), str):
        if log.task_id and log.task_id.rpartition("/")[2] != name.rpartition("/")[2]:
            return
        log.task_id = name
    log.open_with(str(result.get("instruction") or ""))
    if log.reward is not None:
        return
    folders = (trial, trial / "verifier")
    found = [
        reward_in((result.get("verifier_result") or {}).get("rewards")),
        reward_in(result),
        *(reward_in(_json(folder / "reward.json")) for folder in folders),
        *(_number(_text(folder / "reward.txt")) for folder in folders),
    ]
    log.reward = next((reward for reward in found if reward is not None), None)
    if log.reward == 0 and any(NO_RUNNER.search(_text(p / "test-stdout.txt")) for p in folders):
        log.reward = None


@functools.lru_cache(maxsize=16)
def _rewards_in_tables(folder: Path) -> dict[str, dict[float, str]]:
    """Return each reward that a table in the folder gives a task, with that table's name."""
    rewards: dict[str, dict[float, str]] = defaultdict(dict)
    for name in ("report.json", "results.json"):
        report = _json(folder / name)
        for key, reward in (("unresolved_ids", 0.0), ("resolved_ids", 1.0)):
            for task in report.get(key) or ():
                rewards[str(task)][reward] = name
    for file in sorted(each for each in folder.glob("*.[cC][sS][vV]*") if each.is_file()):
        for _, row in read_table(file, header_with="instance[ _]id"):
            cells = {"_".join(name.lower().split()): cell for name, cell in row.items()}
            if (number := reward_in(cells)) is not None:
                rewards[str(cells.get("instance_id")).strip()][number] = file.name
    return rewards


def _number(value: Any) -> float | None:
    text = str(value).strip().lower()
    try:
        number = _WORDS[text] if text in _WORDS else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _text(file: Path) -> str:
    if not file.is_file():
        return ""
    with open_text(file) as text:
        return text.read(2**26)


def _json(file: Path) -> Json:
    try:
        found = jsonio.decode(_text(file) or "{}")
    except ValueError as error:
        raise InputError(f"{file}: not valid JSON: {error}") from None
    return found if isinstance(found, dict) else {}
