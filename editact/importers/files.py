"""Importing files of logs: each conversation becomes a run, and what is left out is counted."""

import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from editact.config.loading import preset_values
from editact.core.decisions import Decision
from editact.core.errors import InputError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.progress import log, show_status
from editact.importers.formats import LOG_FILE, found_at, logs_in
from editact.importers.log import COPIED, Entry, Log
from editact.importers.rewards import add_results
from editact.io.files import exists
from editact.io.json_files import located
from editact.records.conversations import as_items
from editact.records.format import DecisionEvent, Event, HistoryEvent, MessageEvent, Run, ToolsEvent
from editact.records.reader import read_run_file, runs_in
from editact.records.side_files import Hindsight, Mark
from editact.records.writer import Draft

MAX_WARNINGS, MAX_LISTED = 50, 12
_PLACE_AND_CAUSE = re.compile(r"(?P<file>.*?)(?::\d+)?: (?P<cause>[^:;(]*).*", re.DOTALL)
# Those that say how actions are written as text. Of two that fit equally, the first is taken.
TEXT_PRESETS = ("xml-functions", "mini-swe-agent", "aider", "smolagents", "swe-agent")
# Where a run keeps the marks of its steps, by which a later import knows a fork's copies.
MARKS_KEY = "step_marks"


@dataclass
class Imported:
    """An import's totals.

    Attributes:
        skipped_by_cause: The records and files that could not be read.
        left_out: What the logs hold that is in none of the runs.
        formats: The runs in each format.
        presets: The runs that are read with each preset.
    """

    runs: int = 0
    steps: int = 0
    passed: int = 0
    unknown: int = 0
    skipped_by_cause: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    presets: Counter[str] = field(default_factory=Counter)
    _unwarned: dict[tuple[str, str], tuple[InputError, int]] = field(default_factory=dict)
    _warnings: int = 0

    @property
    def skipped(self) -> int:
        return self.skipped_by_cause.total()

    def as_json(self) -> Json:
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return public | {"skipped": self.skipped}

    def add(self, run: Run, preset: str | None) -> None:
        self.runs, self.steps = self.runs + 1, self.steps + run.steps
        self.passed, self.unknown = self.passed + run.passed, self.unknown + (run.reward is None)
        self.formats[run.extra["format"]] += 1
        self.presets.update([preset] if preset else [])
        self.left_out.update(run.extra.get("left_out"))

    def skip(self, error: InputError) -> None:
        """Count a record or file that cannot be read."""
        found = _PLACE_AND_CAUSE.fullmatch(str(error))
        key = (found["file"], found["cause"].strip()) if found else ("", str(error))
        self.skipped_by_cause[key[1]] += 1
        first, count = self._unwarned.get(key, (error, 0))
        self._unwarned[key] = first, count + 1

    def warn(self) -> None:
        """Warn of what has been skipped since the last call, once for each file and cause."""
        for error, count in self._unwarned.values():
            self._warnings += 1
            more = f" (and {count - 1:,} more in that file)" * (count > 1)
            note = "; any more are only counted" * (self._warnings == MAX_WARNINGS)
            if self._warnings <= MAX_WARNINGS:
                log.warning("skipped %s%s%s", error, more, note)
        self._unwarned.clear()

    @property
    def lines(self) -> list[str]:
        """Say what was read and what was not, in a line for each kind of count that is not 0."""
        counts = {
            "Runs read, by format": self.formats,
            "Read with a preset": self.presets,
            "Skipped": self.skipped_by_cause,
            "Left out of the runs": self.left_out,
        }
        return [f"{title}: {_listed(each)}." for title, each in counts.items() if each]


def _listed(counts: Counter[str]) -> str:
    shown = counts.most_common(MAX_LISTED)
    rest = counts.total() - sum(count for _, count in shown)
    more = f"; {rest:,} more" if rest else ""
    return "; ".join(f"{count:,} x {name}" for name, count in shown) + more


def _run_of(log: Log, source: str, marks: set[str]) -> Run:
    """Describe the run, or raise `ValueError` if the log has no turn that holds anything."""
    if not (turns := [step.message for step in log.steps]):
        raise ValueError("there is no turn of an agent in it")
    if not any(turn.thought or turn.calls for turn in turns):
        raise ValueError('all its turns are empty; put their text in "content"')
    log.preset = log.preset or _text_preset(log, turns)
    extra: Json = {"format": log.format, "source": source, "task_id": log.task_id}
    optional = {"strategy": log.strategy, "left_out": dict(+log.left_out)}
    extra |= {key: value for key, value in optional.items() if value}
    settings = preset_values(log.preset) if log.preset else {}
    settings |= {"actor": {"model": log.model}} if log.model else {}
    extra |= {MARKS_KEY: sorted(marks)} if marks else {}
    said = ([each.message] if isinstance(each, Entry) else each for each in reversed(log.entries))
    last = next(filter(None, said))[-1]
    return Run(
        task=log.task,
        settings=settings,
        status="imported",
        answer=last.text if last.role == "assistant" and not last.calls else None,
        reward=log.reward,
        simulated=log.simulated,
        extra=extra,
    )


def _contents_of(log: Log) -> tuple[list[Event], list[Hindsight], list[Mark]]:
    events, labels, marks, history = list[Event](), list[Hindsight](), list[Mark](), list[Message]()
    if tools := [ToolSpec.from_chat(tool).chat for tool in log.tools]:
        events.append(ToolsEvent(id=1, author="import", tools=tools))
    open_calls: list[tuple[str, tuple[int, int]]] = []
    for number, entry in enumerate(log.entries, start=len(events) + 1):
        place: Json = {"id": number, "parent": number - 1 or None}
        if not isinstance(entry, Entry):
            items = as_items(entry, list(map(id, entry)), list(map(id, history)))
            events.append(HistoryEvent(author="client", items=items, **place))
            history = list(entry)
            continue
        history.append(message := entry.message)
        if entry.decision is None:
            own = next((c for c in open_calls if c[0] == message.chat.get("tool_call_id")), None)
            open_calls = [each for each in open_calls if each is not own]
            call = own and own[1]
            events.append(
                MessageEvent(author=message.role, message=message.chat, call=call, **place)
            )
            continue
        decision = Decision(message=message.chat, **{"proposal": message.chat} | entry.decision)
        place |= {} if entry.weight in (None, 1) else {"extra": {"weight": entry.weight}}
        events.append(DecisionEvent.of(decision, **place))
        open_calls = [(call.id, (number, n)) for n, call in enumerate(message.calls)]
        labels += [Hindsight(**entry.label | {"event": number})] if entry.label else []
        if given := entry.mark:
            marks.append(
                Mark(time=time.time(), event=number, mark=given["mark"], label=given["label"])
            )
    return events, labels, marks


def _text_preset(log: Log, turns: list[Message]) -> str | None:
    """Name the preset that finds an action in most of the turns that got a reply, if one does."""
    if log.tools or any(turn.calls for turn in turns):
        return None
    answered = [turn.text for turn in turns if turn is not getattr(log.entries[-1], "message", 0)]
    counts = {name: sum(map(bool, map(_pattern(name).search, answered))) for name in TEXT_PRESETS}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] > len(answered) / 2 else None


@functools.cache
def _pattern(preset: str) -> re.Pattern[str]:
    return re.compile(preset_values(preset)["text_actions"]["action"])


def import_logs(
    paths: Sequence[Path],
    out: Path,
    totals: Imported | None = None,
    keep: Callable[[Draft], None] = Draft.write,
) -> Imported:
    """Write every log in these files and folders as a run, replacing earlier imports of them."""
    totals, earlier = totals or Imported(), defaultdict[str, set[Path]](set)
    for folder in runs_in(out):
        earlier[folder.name.rpartition("-")[0].rpartition("-")[2]].add(folder)
    files = [file for path in paths for file in _log_files(path, totals)]
    staying = earlier.keys() - set(map(_path_hash, files))
    known = {mark for name in staying for folder in earlier[name] for mark in _marks_of(folder)}
    for file in dict.fromkeys(files):
        skipped = totals.skipped
        kept = set(_import_file(file, out, totals, known, keep))
        stale = earlier.pop(_path_hash(file), set()) - kept
        for folder in stale if totals.skipped == skipped else ():
            shutil.rmtree(folder)
        totals.warn()
    totals.warn()
    return totals


@contextmanager
def as_runs(
    paths: Sequence[Path], totals: Imported, drafts: dict[Path, Draft] | None = None
) -> Iterator[list[Path]]:
    """Yield the runs at these paths. Others' logs are imported for the while, and counted.

    With `drafts`, such a log is not written. It is put there, under the folder that is yielded.
    """

    def keep(draft: Draft) -> None:
        if drafts is None:
            draft.write()
        else:
            draft.compress()
            drafts[draft.folder] = draft

    for path in paths:
        if not exists(path):
            raise InputError(f"{path}: no such file or folder")
    found = list(map(found_at, paths))
    with tempfile.TemporaryDirectory(prefix="editact-logs-") as folder:
        import_logs([file for each in found for file in each.logs], Path(folder), totals, keep)
        imported = sorted(drafts) if drafts else runs_in(folder)
        runs = [*dict.fromkeys(run for each in found for run in each.runs), *imported]
        if not runs:
            raise InputError(f"{paths[0]}: there is no run in it")
        yield runs


def _log_files(path: Path, totals: Imported) -> list[Path]:
    runs, logs = found_at(path)
    if not logs:
        cause = "it holds runs, which need no import" if runs else "it has no JSON or .traj file"
        totals.skip(InputError(f"{path}: {cause}"))
    return logs


def _marks_of(folder: Path) -> list[str]:
    with suppress(InputError):
        return list(read_run_file(folder).extra.get(MARKS_KEY, ()))
    return []


def _import_file(
    file: Path, out: Path, totals: Imported, known: set[str], keep: Callable[[Draft], None]
) -> Iterator[Path]:
    try:
        logs = logs_in(file, totals.skip)
        first_two = list(islice(logs, 2))
        for line, read in chain(first_two, logs):
            show_status(f"importing {file.name}, {totals.runs:,} runs so far")
            try:
                with _reading(file, line):
                    found = read()
                for number, each in enumerate([found, *found.subagents]):
                    place = f"{line}_{number}" if number else str(line)
                    marks = each.drop_copies(known)
                    if each.left_out[COPIED] and not each.steps:
                        totals.left_out[COPIED] += each.left_out[COPIED]
                        continue
                    with _reading(file, line):
                        keep(draft := _draft(each, file, place, len(first_two) == 1, out, marks))
                    known |= marks
                    totals.add(draft.run, each.preset)
                    yield draft.folder
            except InputError as error:
                totals.skip(error)
    except InputError as error:
        totals.skip(error)


def _path_hash(file: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:10]


@contextmanager
def _reading(file: Path, line: int) -> Iterator[None]:
    """Turn any fault of a record into an `InputError` that says where it is."""
    with located(file, line):
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"the record is not whole ({describe(error):.120})") from None
        except RecursionError:
            raise ValueError("the record is nested too deeply") from None


def _draft(found: Log, file: Path, place: str, alone: bool, out: Path, marks: set[str]) -> Draft:
    found.task_id = None if found.task_id is None else str(found.task_id)
    if not found.is_subagent:
        add_results(found, file, alone, _task_of(file) if alone else None)
    name = re.sub(r"[^\w-]", "-", found.task_id or file.name.partition(".")[0], flags=re.ASCII)
    folder = out / f"{name[:80]}-{_path_hash(file)}-{place}"
    return Draft(folder, _run_of(found, f"{file.name}:{place}", marks), *_contents_of(found))


def _task_of(file: Path) -> str | None:
    """SWE-agent and mini-swe-agent name a file after its task."""
    named = LOG_FILE.fullmatch(file.name)
    return named["stem"] if named and ".traj" in file.name.lower() else None
