"""The log formats that can be imported. To add one, define a `LogFormat` and list it here."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.io.json_files import lowered, read_records
from editact.records.importers.atif import ATIF
from editact.records.importers.chats import CHAT, MINI_SWE_AGENT, RESPONSES, SWE_AGENT
from editact.records.importers.events import CLAUDE_CODE, OPENHANDS
from editact.records.importers.log import Log

# The first that matches is used, so a general format comes after the more specific ones.
FORMATS = [ATIF, MINI_SWE_AGENT, SWE_AGENT, OPENHANDS, CHAT, RESPONSES, CLAUDE_CODE]


def logs_in(
    file: Path, skip: Callable[[InputError], None]
) -> Iterator[tuple[int, Callable[[], Log]]]:
    """Yield each conversation's line, with a function that reads it. Bad lines go to `skip`."""
    faults: list[InputError] = []
    records = read_records(file, on_fault=faults.append)
    if (first := next(records, None)) is None:
        raise faults[0] if faults else InputError(f"{file}: it is empty")
    records = chain([first], records)
    read: Callable[[Json], Log] = _read_any
    for each in FORMATS:
        if joined := each.join_events(first[1], records):
            records, read = joined, each.read
            break
    yield from ((line, partial(read, record)) for line, record in records)
    for fault in faults:
        skip(fault)


def _read_any(record: Json) -> Log:
    record = lowered(record)
    if found := next((each for each in FORMATS if each.is_log(record)), None):
        return found.read(record)
    raise ValueError(f"unknown format; it is none of {', '.join(f.title for f in FORMATS)}")
