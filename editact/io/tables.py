"""Reading CSV and TSV files, with any usual delimiter and encoding."""

import ast
import csv
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from editact.core import jsonio
from editact.core.errors import InputError
from editact.io.files import open_text

MAX_CELL_CHARACTERS = 16 * 2**20


def read_table(path: Path, header_with: str = "") -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row by its columns' names, with the line on which it starts.

    With the pattern `header_with`, the header may lie under a title, and a table that lacks such
    a header has no rows.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    line, names = 1, None
    try:
        with open_text(path) as file:
            head = list(islice(file, 100))
            if head and head[0].lower().startswith("sep="):  # Excel's hint.
                head[0] = "\n"
            is_header = re.compile(header_with or r"\S", re.IGNORECASE).search
            if (start := next((n for n, each in enumerate(head) if is_header(each)), None)) is None:
                return
            header, head = head[start], ["\n"] * start + head[start:]
            delimiter = max(",;\t", key=header.count)
            rows = csv.reader(chain(head, file), delimiter=delimiter, strict=delimiter != "\t")
            for row in rows:
                "".join(row).encode()  # Raises on bytes that were not UTF-8.
                if not any(cell.strip() for cell in row):
                    pass
                elif names is None:
                    names = _check_header(row)
                elif any(row[len(names) :]):
                    raise csv.Error(f"it has {len(row)} cells, and the header {len(names)}")
                else:
                    yield line, dict(zip_longest(names, row[: len(names)], fillvalue=""))
                line = rows.line_num + 1
    except UnicodeError:
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    except (csv.Error, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}:{line}: {error}") from None


def _check_header(row: list[str]) -> list[str]:
    names = [name.strip().lower() for name in row if name.strip()]
    if len(set(names)) < len(names):
        raise csv.Error("two columns have the same name")
    return row


def listed(cell: Any) -> Any:
    """Parse a list that a cell holds as JSON or as a Python literal."""
    if not isinstance(cell, str):
        return cell
    try:
        return jsonio.decode(cell or "[]")
    except ValueError:
        try:
            return ast.literal_eval(cell.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise ValueError(f"{cell!r:.40} is not a list") from None
