"""Reading a run, whether it ended, is still going, or was killed."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter

from editact.core.errors import InputError
from editact.io.json_files import located, read_records, read_stored
from editact.records.format import EVENTS_FILE, FORMAT_VERSION, RUN_FILE, Event, Run

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def read_run(path: str | os.PathLike[str]) -> Run:
    """Read `run.json`. The totals of a run that has not ended are counted from its events."""
    run = read_stored(_file_in(path, RUN_FILE), Run, FORMAT_VERSION)
    if run.ended is not None:
        return run
    zeroed = run.changed(steps=0, rewrites=0, fallbacks=0, holds=0, usage={})
    return zeroed.counting(read_events(path))


def read_events(path: str | os.PathLike[str]) -> Iterator[Event]:
    """Yield a run's events in order. A last line that was cut off in writing is passed over."""
    file, known = _file_in(path, EVENTS_FILE), set[int | None]([None])
    for line, record in read_records(file, torn_end=True):
        with located(file, line):
            event = _EVENT.validate_python(record)
            if event.parent not in known:
                raise ValueError(f"event {event.id} follows event {event.parent}, which is missing")
        known.add(event.id)
        yield event


def runs_in(path: str | os.PathLike[str]) -> list[Path]:
    """List the runs in a folder of runs, such as a decision log, oldest first."""
    return sorted({file.parent for file in Path(path).glob(f"[!.]*/{RUN_FILE}*")})


def runs_at(path: Path) -> list[Path]:
    """List what a user means by a path: one run, a folder of them, or a batch that made some."""
    if path.name.removesuffix(".gz") in (RUN_FILE, EVENTS_FILE) and path.is_file():
        path = path.parent
    return [path] if any(path.glob(f"{RUN_FILE}*")) else runs_in(path) or runs_in(path / "runs")


def _file_in(path: str | os.PathLike[str], name: str) -> Path:
    """Find a run's file, gzipped or not, given its folder or either file."""
    given = Path(path)
    if not given.exists():
        raise InputError(f"{given}: no such file or folder")
    folder = given.parent if given.name.removesuffix(".gz") in (RUN_FILE, EVENTS_FILE) else given
    for file in (folder / name, folder / f"{name}.gz"):
        if file.is_file():
            return file
    raise InputError(f"{given}: not a run, which is a folder with {RUN_FILE} and {EVENTS_FILE}")
