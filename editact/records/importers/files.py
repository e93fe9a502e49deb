"""Importing files of logs: each conversation in them is written as a run."""

import csv
import hashlib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from editact.core.errors import InputError, describe
from editact.core.progress import log, show_status
from editact.io.files import exists
from editact.io.json_files import located
from editact.records.format import Run
from editact.records.importers.finding import LOG_FILE, found_at
from editact.records.importers.formats import logs_in
from editact.records.importers.log import Log
from editact.records.importers.rewards import add_results
from editact.records.reader import runs_in

MAX_WARNINGS = 50


@dataclass
class Imported:
    """An import's totals. `skipped` counts records and files that could not be read."""

    runs: int = 0
    steps: int = 0
    skipped: int = 0
    passed: int = 0
    unknown: int = 0

    def add(self, run: Run) -> None:
        self.runs, self.steps = self.runs + 1, self.steps + run.steps
        self.passed, self.unknown = self.passed + run.passed, self.unknown + (run.reward is None)

    def skip(self, error: InputError) -> None:
        """Count a record or file that cannot be read, and warn of it."""
        self.skipped += 1
        if self.skipped <= MAX_WARNINGS:
            note = "; any more are only counted" if self.skipped == MAX_WARNINGS else ""
            log.warning("skipped %s%s", error, note)


def import_logs(paths: Sequence[Path], out: Path) -> Imported:
    """Write every log in these files and folders as a run, replacing earlier imports of them."""
    totals, earlier = Imported(), defaultdict[str, set[Path]](set)
    for folder in runs_in(out):
        earlier[folder.name.rpartition("-")[0].rpartition("-")[2]].add(folder)
    for file in [file for path in paths for file in _log_files(path, totals)]:
        skipped = totals.skipped
        stale = earlier.pop(_path_hash(file), set()) - set(_import_file(file, out, totals))
        for folder in stale if totals.skipped == skipped else ():
            shutil.rmtree(folder)
    return totals


@contextmanager
def as_runs(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield the runs at these paths, with other agents' logs imported to a temporary folder."""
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


def _log_files(path: Path, totals: Imported) -> list[Path]:
    runs, logs = found_at(path)
    if not logs:
        cause = "it holds runs, which need no import" if runs else "it has no JSON or .traj file"
        totals.skip(InputError(f"{path}: {cause}"))
    return logs


def _import_file(file: Path, out: Path, totals: Imported) -> Iterator[Path]:
    try:
        logs = logs_in(file, totals.skip)
        first_two = list(islice(logs, 2))
        for line, read in chain(first_two, logs):
            show_status(f"importing {file.name}, {totals.runs:,} runs so far")
            try:
                folder, run = _write_run(read, file, line, len(first_two) == 1, out)
            except InputError as error:
                totals.skip(error)
            else:
                totals.add(run)
                yield folder
    except InputError as error:
        totals.skip(error)


def _path_hash(file: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:10]


def _write_run(
    read: Callable[[], Log], file: Path, line: int, alone: bool, out: Path
) -> tuple[Path, Run]:
    digest = f"{_path_hash(file)}-{line}"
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
