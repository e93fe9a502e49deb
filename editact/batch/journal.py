"""A batch's results on disk, written so that it can be killed at any moment and resumed."""

from collections import defaultdict
from collections.abc import Awaitable, Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import filelock

from editact.config.fingerprints import FINGERPRINT_VERSION
from editact.core import jsonio
from editact.core.errors import ContextOverflowError, InputError, ModelError, describe
from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.core.usage import Usage, metered
from editact.io.files import append_whole, make_folder, replacing
from editact.io.json_files import read_each, read_stored, write_json
from editact.io.redaction import redact_all, without_secrets

BATCH_FILE = "batch.json"
# The fingerprint of a task or a run is a hash, so a change to one is told in words.
_CHANGED_INPUTS = {
    "tasks": "the task {}, but that id now names another task, or its text, files, verifier or "
    "--separate-verifier changed; give another task its own id, or",
    "runs": "the run {}, but that run or its task has changed since;",
}


class Result(Frozen):
    """The result of a job. One with an `error` is run again when the batch resumes.

    `own_fault` marks an error that this job's input caused, which is no sign of an outage.
    """

    error: str | None = None
    own_fault: bool = False

    @property
    def key(self) -> str:
        """The job's name."""
        raise NotImplementedError

    @property
    def inputs(self) -> Mapping[str, str]:
        """The entries of the batch's settings that this job used, such as `{"tasks": "t1"}`."""
        return {}

    @property
    def spent(self) -> Usage:
        """The usage that counts toward the batch's budget."""
        return Usage()


class ModelResult(Result):
    """The result of a job that asks a model."""

    usage: Usage = Usage()

    @property
    def spent(self) -> Usage:
        return self.usage

    async def filled(self, work: Awaitable[Json], catch: type[Exception] = ModelError) -> Self:
        """Return a copy with the fields that `work` returns, or with its error, and its usage."""
        with metered() as usage:
            try:
                fields = await work
            except catch as error:
                too_long = isinstance(error, ContextOverflowError)
                fields = {"error": describe(error), "own_fault": too_long}
        return self.changed(**fields, usage=sum(usage.values(), Usage()))


R = TypeVar("R", bound=Result)


class Batch(Frozen):
    """`batch.json`. Its version also applies to the results beside it.

    Attributes:
        fingerprint_version: It resumes only under the same one. A file with none has the first.
        settings: The fingerprint: all that the results depend on.
        retried: The usage of failed jobs whose results were dropped.
        plan: What the latest command asked for.
    """

    version: int = 1
    fingerprint_version: int = 1
    settings: Json
    retried: Usage = Usage()
    plan: Json = {}


class Journal(Generic[R]):
    """An append-only file with at most one result for each job. Open it with `open_journal`."""

    def __init__(self, file: Path, result_type: type[R]) -> None:
        self.file, self._result_type = file, result_type
        self.done: set[str] = set()
        self.spent = Usage()

    def add(self, result: R) -> None:
        """Write a result at once, with API keys masked."""
        try:
            append_whole(self.file, _line(result))
        except OSError as error:
            raise InputError(f"{self.file}: {error.strerror}; fix that, and resume") from None
        self.done.add(result.key)
        self.spent += result.spent

    def __iter__(self) -> Iterator[R]:
        return read_results(self.file, self._result_type)


def read_results(file: Path, result_type: type[R]) -> Iterator[R]:
    """Yield the results in a journal, which may still be growing."""
    return read_each(file, result_type.model_validate, torn_end=True)


@contextmanager
def open_journal(
    file: Path,
    result_type: type[R],
    settings: Json,
    plan: Json | None = None,
    kept_errors: Set[str] = frozenset(),
) -> Iterator[Journal[R]]:
    """Lock the file's folder, and start or resume a batch in it.

    A setting, or an entry of one, may change only while no finished result depends on it.
    """
    folder = file.parent
    lock = filelock.FileLock(
        folder / f".{BATCH_FILE}.lock", mode=0o600, blocking=False, thread_local=False
    )
    try:
        make_folder(folder)
        held = lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another process") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None
    with held:
        masked = jsonio.decode(jsonio.encode(redact_all(without_secrets(settings))))
        requested = Batch(fingerprint_version=FINGERPRINT_VERSION, settings=masked, plan=plan or {})
        yield _resume(Journal(file, result_type), requested, kept_errors)


def _resume(journal: Journal[R], requested: Batch, kept_errors: Set[str]) -> Journal[R]:
    """Check the settings, keep the finished results, and drop other errors and a torn last line."""
    file, batch_file, stored = journal.file, journal.file.with_name(BATCH_FILE), requested
    if batch_file.exists():
        stored = read_stored(batch_file, Batch)
        require_version(file.parent, stored.fingerprint_version)
    elif file.exists():
        raise InputError(f"{file} was not written by this command; choose another --out")
    retried, journal.spent = stored.retried, stored.retried
    used: dict[str, Json] = defaultdict(dict)
    with replacing(file) as kept:
        for result in journal if file.exists() else ():
            journal.spent += result.spent
            if result.key in kept_errors:
                kept.write(_line(result))
                continue
            if result.error is not None:
                retried += result.spent
                continue
            kept.write(_line(result))
            journal.done.add(result.key)
            for name, entry in result.inputs.items():
                used[name][entry] = stored.settings.get(name, {}).get(entry)
        before, now = dict(stored.settings), dict(requested.settings)
        for name, entries in used.items():
            before[name], now[name] = now[name] | entries, entries | now[name]
        if journal.done:
            _require_same_inputs(file.parent, used, now)
            require_same(file.parent, before, now)
        batch = requested.changed(settings=now, retried=retried).model_dump(mode="json")
        write_json(batch_file, batch)
    return journal


def require_version(folder: Path, fingerprint_version: int) -> None:
    """Refuse to resume a folder whose fingerprint cannot be compared with this release's."""
    if fingerprint_version != FINGERPRINT_VERSION:
        raise _refusal(folder, "another version of EditAct, so it opens but does not resume")


def require_same(folder: Path, before: Json, now: Json) -> None:
    """Refuse to resume a folder with another fingerprint, and name the first difference."""
    if change := next(changes(before, now), None):
        raise _refusal(folder, change)


def _require_same_inputs(folder: Path, used: Json, now: Json) -> None:
    for kind, cause in _CHANGED_INPUTS.items():
        if changed := [name for name, was in used.get(kind, {}).items() if now[kind][name] != was]:
            more = f" (and {len(changed) - 1:,} more)" * (len(changed) > 1)
            said = cause.format(f"{min(changed)!r:.80}{more}")
            raise InputError(f"{folder} holds results for {said} {_way_out(folder)}")


def _refusal(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder} was begun with {cause}; {_way_out(folder)}")


def _way_out(folder: Path) -> str:
    """A hidden folder is one that EditAct named, such as that of `editact branch`."""
    return "delete it to start again" if folder.name.startswith(".") else "choose another --out"


def changes(before: Any, now: Any, name: str = "") -> Iterator[str]:
    """Describe each difference between two sets of settings."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from changes(before.get(key), now.get(key), f"{name}.{key}".lstrip("."))
    elif before != now:
        yield f"other settings ({name} was {before!r:.60}, and is now {now!r:.60})"


def _line(result: Result) -> bytes:
    return jsonio.encode(redact_all(result.model_dump())) + b"\n"
