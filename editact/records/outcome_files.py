"""Reading a user's file of outcomes: CSV, TSV, JSON or JSONL."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.io.json_files import read_records
from editact.io.tables import read_table
from editact.records.outcomes import Outcome, checked_outcome

_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_FIELDS = ("conversation_id", "reward")
_HEADER = r"conversation.?id|[,;\t]\W?reward\b"


def read_outcome_file(path: Path) -> list[Outcome | None]:
    """Return each row's outcome, or `None` if its reward is blank. Any bad row is an error."""
    is_table = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    rows: Iterator[tuple[int, Json]] = read_table(path, _HEADER) if is_table else read_records(path)
    outcomes = []
    for line, row in rows:
        try:
            outcomes.append(_outcome_in(row))
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
    if not outcomes:
        raise InputError(f"{path}: it has no row with a conversation_id and a reward")
    return outcomes


def _outcome_in(row: Json) -> Outcome | None:
    named = {re.sub(r"[\s-]+", "_", name.strip().lower()): value for name, value in row.items()}
    if missing := [name for name in _FIELDS if name not in named]:
        raise InputError(f"it has no {missing[0]}, only {', '.join(row)!r:.200}")
    conversation_id, reward = (_stripped(named[name]) for name in _FIELDS)
    return None if reward in ("", None) else checked_outcome(conversation_id, _number(reward))


def _stripped(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _number(value: Any) -> Any:
    """Read a cell as spreadsheets write it, with a decimal comma in many locales."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(_WORDS.get(value.lower(), value.replace(",", ".")))
    return value
