"""Bounding a decision log, by removing or moving its idlest conversations while it is in use."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from editact.core.errors import InputError
from editact.io.files import append_whole
from editact.records.assignments import ACTIVE_SEC, ASSIGNMENTS_FOLDER, assignment_file
from editact.records.format import SPENT_FOLDER
from editact.records.index import read_index
from editact.records.outcomes import outcome_file
from editact.records.totals import ConversationTotals, conversations_in, unknown_outcomes
from editact.records.unjudged import take_unjudged

DAY_SEC = 24 * 3600


class Pruned(NamedTuple):
    """How many conversations went and stayed, the bytes of each, and what could not be read."""

    removed: int
    removed_bytes: int
    kept: int
    kept_bytes: int
    errors: list[str]


def prune(log: Path, days: float | None, max_bytes: float | None, archive: Path | None) -> Pruned:
    """Take out the conversations idle for `days`, then the idlest until the rest fit."""
    contents = read_index(log)
    if any(run.status != "logged" for run in contents.runs):
        raise InputError(f"{log}: not a decision log, since it holds other runs")
    if archive:
        if archive.resolve().is_relative_to(log.resolve()):
            raise InputError(f"{archive} lies in the log; choose a folder outside it")
        archive.mkdir(parents=True, exist_ok=True)
    conversations = sorted(conversations_in(contents), key=_last_active)
    sizes = [sum(_size(log / run.source) for run in each.runs) for each in conversations]
    cutoff = 0 if days is None else time.time() - days * DAY_SEC
    left, removed = sum(sizes), 0
    for conversation, size in zip(conversations, sizes, strict=True):
        if _last_active(conversation) >= cutoff and (max_bytes is None or left <= max_bytes):
            break
        _take_conversation(log, conversation, archive)
        left, removed, cutoff = left - size, removed + 1, max(cutoff, _last_active(conversation))
    for outcome in unknown_outcomes(contents):
        if outcome.time < cutoff:
            _take_file(log, outcome_file(log, outcome.conversation_id), archive)
    take_unjudged(log, cutoff, archive)
    _remove_expired(log, conversations[removed:], min(cutoff, time.time() - ACTIVE_SEC))
    return Pruned(removed, sum(sizes) - left, len(conversations) - removed, left, contents.errors)


def _last_active(conversation: ConversationTotals) -> float:
    return conversation.total.updated


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _take_conversation(log: Path, conversation: ConversationTotals, archive: Path | None) -> None:
    for run in conversation.runs:
        # Renamed first, so that a process that writes to it goes on in a new folder at once.
        hidden = (log / run.source).rename(log / f".pruning-{run.source}")
        if archive:
            try:
                shutil.move(hidden, archive / run.source)
            except OSError:
                hidden.rename(log / run.source)
                raise
        else:
            shutil.rmtree(hidden)
    if conversation.outcome:
        _take_file(log, outcome_file(log, conversation.name), archive)


def _take_file(log: Path, file: Path, archive: Path | None) -> None:
    if archive:
        target = archive / file.relative_to(log)
        target.parent.mkdir(exist_ok=True)
        append_whole(target, file.read_bytes())
    file.unlink()


def _remove_expired(log: Path, kept: list[ConversationTotals], before: float) -> None:
    """Remove old counts of spending, and the arms of conversations that are long gone."""
    in_use = {assignment_file(log, conversation.name) for conversation in kept}
    for file in (*log.glob(f"{ASSIGNMENTS_FOLDER}/*"), *log.glob(f"{SPENT_FOLDER}/*")):
        with suppress(FileNotFoundError):
            if file not in in_use and file.stat().st_mtime < before:
                file.unlink()
