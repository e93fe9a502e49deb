"""Spider as its authors publish it: `dev.json`, and a folder of SQLite files beside it.

It holds no answers, so each query is run when the file is read.
"""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from sqlite3 import SQLITE_FUNCTION, SQLITE_READ, SQLITE_RECURSIVE, SQLITE_SELECT
from typing import Any

from pydantic import Field

from editact.core.jsonio import Json
from editact.tasks.files import Files
from editact.tasks.suites import spider
from editact.tasks.suites.companion import TextRow
from editact.tasks.suites.quick import strict
from editact.tasks.task import Skipped, Task

# Counted in SQLite's instructions and not in seconds, so that every machine keeps the same tasks.
MAX_INSTRUCTIONS = 100_000_000
_FOLDERS = ("database", "test_database")
_READ_ACTIONS = {SQLITE_SELECT, SQLITE_READ, SQLITE_FUNCTION, SQLITE_RECURSIVE}
_LIMIT = re.compile(r"\bLIMIT\s+\d", re.IGNORECASE)
# Fixed times, so that repeating commands gives the same state.
_FINISH_SETUP = "chmod 755 sql\nTZ=UTC touch -t 202403011200 data.db sql ."
_COLUMNS = """
SELECT tables.name, columns.name FROM sqlite_master tables, pragma_table_info(tables.name) columns
WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*' ORDER BY tables.rowid, columns.cid
"""


class _Row(TextRow):
    db_id: str = Field(pattern=r"^[\w-]+$")
    question: str
    query: str


def is_task(fields: Json) -> bool:
    """Return whether a row is one of these. With an answer, it is an ordinary question."""
    has_answer = any("answer" in key for key in fields)
    return "db_id" in fields and not has_answer and bool(fields.keys() & {"question", "query"})


class ReleaseFile:
    """Reads the tasks of one file, with the folder `database` beside it."""

    def __init__(self, file: Path) -> None:
        self._folder = file.parent
        self._databases: dict[Path, spider.Database] = {}

    def read(self, fields: Json, name: str) -> Task | Skipped:
        """Read one row, or raise `ValueError`."""
        row = _Row.model_validate(fields)
        path = self._path(row.db_id)
        if path not in self._databases:
            self._databases[path] = _read_database(path)
        if isinstance(answer := _answer(path, row.query), Skipped):
            return answer
        family = f"{row.db_id}/{''.join(row.query.lower().split())}"
        return spider.make_task(
            name, row.question, row.query, answer, self._databases[path], family
        )

    def _path(self, database: str) -> Path:
        paths = [self._folder / each / database / f"{database}.sqlite" for each in _FOLDERS]
        if (path := next(filter(Path.is_file, paths), None)) is None:
            raise ValueError(f"its database {paths[0]} is missing")
        return path.resolve()


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.as_uri()}?immutable=1&mode=ro", uri=True))


def _read_database(path: Path) -> spider.Database:
    tables: dict[str, list[str]] = {}
    try:
        with _connect(path) as database:
            for table, column in database.execute(_COLUMNS):
                tables.setdefault(table, []).append(column)
    except sqlite3.Error as error:
        raise ValueError(f"{path}: {error}") from None
    setup = strict(f"mv {shlex.quote(f'./{path.name}')} data.db\n{_FINISH_SETUP}")
    return spider.Database(tables, (setup,), Files(path))


def _answer(path: Path, query: str) -> str | Skipped:
    try:
        rows = _first_rows(path, query)
    except sqlite3.Error:
        return Skipped("the query fails, writes or takes too long")
    if len(rows) != 1 or len(rows[0]) != 1 or not isinstance(rows[0][0], str | int | float):
        return Skipped("the answer is not one value")
    if _LIMIT.search(query) and not _has_no_tie(path, query, rows):
        return Skipped("a tie could give another answer")
    return str(rows[0][0])


def _has_no_tie(path: Path, query: str, rows: list[Any]) -> bool:
    """Break ties before each LIMIT both ways. With no ORDER BY there, the query fails."""
    queries = (_LIMIT.sub(rf", 1 {order} \g<0>", query) for order in ("ASC", "DESC"))
    try:
        return all(_first_rows(path, each) == rows for each in queries)
    except sqlite3.Error:
        return False


def _first_rows(path: Path, query: str) -> list[Any]:
    """Return a query's first two rows. It runs on the host, so it is only allowed to read."""
    with _connect(path) as database:
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READ_ACTIONS else sqlite3.SQLITE_DENY
        )
        database.set_progress_handler(lambda: 1, MAX_INSTRUCTIONS)
        return database.execute(query).fetchmany(2)
