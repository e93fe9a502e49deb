"""The log formats that can be imported. To add one, define a `LogFormat` and list it here."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.io.json_files import lowered, read_records
from editact.records.importers.atif import ATIF
from editact.records.importers.chats import CHAT, RESPONSES
from editact.records.importers.claude_code import CLAUDE_CODE
from editact.records.importers.codex import CODEX
from editact.records.importers.cursor import CURSOR
from editact.records.importers.gemini import GEMINI, GEMINI_CLI
from editact.records.importers.inspect_ai import INSPECT
from editact.records.importers.log import Log
from editact.records.importers.openhands import OPENHANDS
from editact.records.importers.openhands_sdk import OPENHANDS_SDK
from editact.records.importers.sharegpt import SHAREGPT
from editact.records.importers.swe_agent import MINI_SWE_AGENT, SWE_AGENT

# The first that matches is used, so a general format comes after the more specific ones.
FORMATS = [
    *(ATIF, INSPECT, MINI_SWE_AGENT, GEMINI_CLI, GEMINI, SWE_AGENT, OPENHANDS_SDK, OPENHANDS),
    *(CODEX, CURSOR, CHAT, SHAREGPT, RESPONSES, CLAUDE_CODE),
]
CODING_AGENTS = {each.coding_agent for each in FORMATS if each.coding_agent}


def is_packed(path: Path) -> bool:
    """Whether a path is a folder or an archive that one of the formats reads as a whole."""
    return any(each.unpack(path) is not None for each in FORMATS)


def is_side_file(path: Path) -> bool:
    return any(path.match(pattern) for each in FORMATS for pattern in each.side_files)


def logs_in(
    path: Path, skip: Callable[[InputError], None]
) -> Iterator[tuple[int, Callable[[], Log]]]:
    """Yield each conversation's line, with a function that reads it. Bad lines go to `skip`."""
    for each in FORMATS:
        if (unpacked := each.unpack(path)) is not None:
            yield from ((line, partial(each.read, record)) for line, record in unpacked)
            return
    faults: list[InputError] = []
    records = read_records(path, on_fault=faults.append, parse=jsonio.decode_with_nan)
    if (first := next(records, None)) is None:
        raise faults[0] if faults else InputError(f"{path}: it is empty")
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
