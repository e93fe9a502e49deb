"""A batch's results, kept so that it can be killed at any moment and go on later."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock

from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.core.usage import Usage
from editact.io.files import append_whole, replacing, write_whole
from editact.io.json_files import located, read_records, read_stored
from editact.io.redaction import redact_all, without_secrets

BATCH_FILE = "batch.json"
FORMAT_VERSION = 1


class Result(Frozen):
    """What one job gave. With an `error` it did not get done, and is run again on resuming.

    `own_fault` says that the error lies in this job, and so is no sign of an outage.
    """

    error: str | None = None
    own_fault: bool = False

    @property
    def key(self) -> str:
        """The job's name."""
        raise NotImplementedError

    @property
    def rests_on(self) -> Mapping[str, str]:
        """For each setting that is a dict of independent items, the one item that it depends on."""
        return {}

    @property
    def spent(self) -> Usage:
        """All that the job used."""
        raise NotImplementedError


R = TypeVar("R", bound=Result)


class Batch(Frozen):
    """`batch.json`. Its version is also that of the results beside it.

    `settings` holds all that the results depend on. `retried` is what dropped errors had used, and
    `plan` is what the latest command asked for.
    """

    version: int = FORMAT_VERSION
    settings: Json
    retried: Usage = Usage()
    plan: Json = {}


class Journal(Generic[R]):
    """An append-only file with at most one result for each job. Open it with `open_journal`."""

    def __init__(self, file: Path, kind: type[R], spent: Usage) -> None:
        self.file, self._kind = file, kind
        self.done: set[str] = set()
        self.spent = spent

    def add(self, result: R) -> None:
        """Write a result at once, with keys masked."""
        try:
            append_whole(self.file, _line(result))
        except OSError as error:
            raise InputError(f"{self.file}: {error.strerror}; mend that, and resume") from None
        self.count(result)

    def count(self, result: R) -> None:
        """Note a result that is in the file."""
        self.done.add(result.key)
        self.spent += result.spent

    def __iter__(self) -> Iterator[R]:
        return read_results(self.file, self._kind)


def read_results(file: Path, kind: type[R]) -> Iterator[R]:
    """Yield the results in a journal, which may still be growing."""
    for line, record in read_records(file, torn_end=True):
        with located(file, line):
            result = kind.model_validate(record)
        yield result


@contextmanager
def open_journal(
    file: Path, kind: type[R], settings: Json, plan: Json | None = None
) -> Iterator[Journal[R]]:
    """Begin or resume a batch in the file's folder, as its one writer.

    A setting, or an item of one, may change only while no finished result rests on it.
    """
    folder = file.parent
    lock = filelock.FileLock(folder / f".{BATCH_FILE}.lock", blocking=False, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another process") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None
    try:
        masked = jsonio.decode(jsonio.encode(redact_all(without_secrets(settings))))
        yield _resumed(file, kind, Batch(settings=masked, plan=plan or {}))
    finally:
        lock.release()


def _resumed(file: Path, kind: type[R], asked: Batch) -> Journal[R]:
    """Keep the finished results, and drop errors and a torn last line."""
    batch, described = asked, file.with_name(BATCH_FILE)
    if described.exists():
        batch = read_stored(described, Batch, FORMAT_VERSION)
    elif file.exists():
        raise InputError(f"{file} was not written by this command; choose another --out")
    journal, retried = Journal(file, kind, Usage()), batch.retried
    used: dict[str, Json] = defaultdict(dict)
    with replacing(file) as kept:
        for result in journal if file.exists() else ():
            if result.error is None:
                kept.write(_line(result))
                journal.count(result)
                for name, item in result.rests_on.items():
                    used[name][item] = batch.settings.get(name, {}).get(item)
            else:
                retried += result.spent
        # With nothing done yet, a corrected setting is no other batch.
        before, now = dict(batch.settings if journal.done else asked.settings), dict(asked.settings)
        for name, old in used.items():
            before[name], now[name] = now[name] | old, old | now[name]
        if change := next(changes(before, now), None):
            raise InputError(f"{file.parent} was begun with {change}; choose another --out")
        whole = asked.changed(settings=now, retried=retried).model_dump(mode="json")
        write_whole(described, f"{json.dumps(whole, indent=2)}\n".encode())
    journal.spent += retried
    return journal


def changes(before: Any, now: Any, name: str = "") -> Iterator[str]:
    """Word each way in which two sets of settings differ."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from changes(before.get(key), now.get(key), f"{name}.{key}".lstrip("."))
    elif before != now:
        yield f"other settings ({name} was {before!r:.60}, and is now {now!r:.60})"


def _line(result: Result) -> bytes:
    return jsonio.encode(redact_all(result.model_dump())) + b"\n"
