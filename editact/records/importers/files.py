"""Finding logs, telling their format, and writing each as a run."""

import csv
import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

from editact.core.errors import InputError, describe
from editact.core.jsonio import Json
from editact.core.progress import show_status
from editact.io.files import exists
from editact.io.json_files import located, lowered, read_records
from editact.records.format import Run
from editact.records.importers import atif, chats, events
from editact.records.importers.finding import LOG_FILE, found_at
from editact.records.importers.log import Log
from editact.records.importers.rewards import add_results
from editact.records.reader import runs_in

log = logging.getLogger("editact")

FORMATS = "ATIF, OpenAI chat or Responses, mini-swe-agent, SWE-agent, OpenHands or Claude Code"
NAMED_FAULTS = 50
Reading = tuple[int, Callable[[], Log]]


@dataclass
class Imported:
    """What an import came to. `skipped` counts records and files that could not be read."""

    runs: int = 0
    steps: int = 0
    skipped: int = 0
    passed: int = 0
    unknown: int = 0

    def add(self, run: Run) -> None:
        """Count a run."""
        self.runs, self.steps = self.runs + 1, self.steps + run.steps
        self.passed, self.unknown = self.passed + run.passed, self.unknown + (run.reward is None)

    def skip(self, error: InputError) -> None:
        """Name a fault, and go on."""
        self.skipped += 1
        if self.skipped <= NAMED_FAULTS:
            log.warning(
                "skipped %s%s",
                error,
                "; any more are only counted" * (self.skipped == NAMED_FAULTS),
            )


def import_logs(paths: Sequence[Path], out: Path) -> Imported:
    """Write every log in these files and folders as a run, in place of its earlier ones."""
    totals, earlier = Imported(), defaultdict[str, set[Path]](set)
    for folder in runs_in(out):
        earlier[folder.name.rpartition("-")[0].rpartition("-")[2]].add(folder)
    for file in [file for path in paths for file in _logs_at(path, totals)]:
        skipped = totals.skipped
        stale = earlier.pop(_mark(file), set()) - set(_imported(file, out, totals))
        for folder in stale if totals.skipped == skipped else ():
            shutil.rmtree(folder)
    return totals


@contextmanager
def as_runs(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Give the runs at these paths. Other agents' logs are imported for the length of the block."""
    for path in paths:
        if not exists(path):
            raise InputError(f"{path}: no such file or folder")
    found = list(map(found_at, paths))
    with tempfile.TemporaryDirectory(prefix="editact-logs-") as folder:
        import_logs([file for each in found for file in each.logs], Path(folder))
        runs = [*dict.fromkeys(run for each in found for run in each.runs), *runs_in(folder)]
        if not runs:
            raise InputError(f"{paths[0]}: there is no run in it")
        yield runs


def _logs_at(path: Path, totals: Imported) -> list[Path]:
    runs, logs = found_at(path)
    if not logs:
        cause = "it holds runs, which need no import" if runs else "it has no JSON or .traj file"
        totals.skip(InputError(f"{path}: {cause}"))
    return logs


def _imported(file: Path, out: Path, totals: Imported) -> Iterator[Path]:
    try:
        readings = _readings(file, totals.skip)
        opening = list(islice(readings, 2))
        for line, read in chain(opening, readings):
            show_status(f"importing {file.name}, {totals.runs:,} runs so far")
            try:
                folder, run = _write(read, file, line, len(opening) == 1, out)
            except InputError as error:
                totals.skip(error)
            else:
                totals.add(run)
                yield folder
    except InputError as error:
        totals.skip(error)


def _readings(file: Path, skip: Callable[[InputError], None]) -> Iterator[Reading]:
    """In most formats a record is a log. In the others it is an event, and the file is the log."""
    faults: list[InputError] = []
    records = read_records(file, on_fault=faults.append)
    if (first := next(records, None)) is None:
        raise faults[0] if faults else InputError(f"{file}: it is empty")
    line, keys = first[0], first[1].keys()
    rest = chain([first], records)
    if "source" in keys and keys & {"action", "observation"}:
        yield line, partial(events.read_openhands, {"history": [each for _, each in rest]})
    elif "role" in keys:
        yield line, partial(chats.read_chat, {"messages": [each for _, each in rest]})
    elif "type" in keys and keys & {"session_id", "sessionId", "message", "leafUuid", "messageId"}:
        spoken = (each for each in rest if each[1].get("type") in ("user", "assistant"))
        for _, group in groupby(spoken, lambda each: each[1].get("session_id")):
            lines = list(group)
            yield lines[0][0], partial(events.read_claude_code, [each for _, each in lines])
    else:
        yield from ((line, partial(_read, record)) for line, record in rest)
    for fault in faults:
        skip(fault)


def _read(given: Json) -> Log:
    record = lowered(given)
    history = record.get("history")
    if str(record.get("schema_version")).upper().startswith("ATIF"):
        return atif.read(record)
    if str(record.get("trajectory_format")).startswith("mini-swe-agent"):
        return chats.read_mini_swe_agent(record)
    if isinstance(history, list) and history:
        return (chats.read_swe_agent if "role" in history[0] else events.read_openhands)(record)
    if record.keys() & set(chats.CHAT_KEYS):
        return chats.read_chat(record)
    if record.keys() & {"responses_create_params", "output"} or "output" in (
        record.get("response") or ()
    ):
        return chats.read_responses(record)
    raise ValueError(f"unknown format; it is not {FORMATS}")


def _mark(file: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:10]


def _write(
    read: Callable[[], Log], file: Path, line: int, alone: bool, out: Path
) -> tuple[Path, Run]:
    digest = f"{_mark(file)}-{line}"
    draft = out / f".{digest}"
    try:
        with located(file, line):
            try:
                found = read()
                if not found.decisions:
                    raise ValueError("there is no turn of an agent in it")
                found.task_id = None if found.task_id is None else str(found.task_id)
                add_results(found, file, alone, _task_of(file) if alone else None)
                shutil.rmtree(draft, ignore_errors=True)
                run = found.write(draft, f"{file.name}:{line}")
            except (LookupError, TypeError, AttributeError, csv.Error) as error:
                raise ValueError(f"the record is not whole ({describe(error):.120})") from None
        name = re.sub(r"[^\w-]", "-", found.task_id or file.name.partition(".")[0], flags=re.ASCII)
        shutil.rmtree(folder := out / f"{name[:80]}-{digest}", ignore_errors=True)
        draft.rename(folder)
    except OSError as error:
        raise InputError(f"{file}:{line}: cannot write it to {out}: {error.strerror}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder, run


def _task_of(file: Path) -> str | None:
    """SWE-agent and mini-swe-agent name a file after its task."""
    named = LOG_FILE.fullmatch(file.name)
    return named["stem"] if named and ".traj" in file.name.lower() else None
