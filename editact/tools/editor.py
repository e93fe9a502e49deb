"""`str_replace_editor`: viewing and changing files in the sandbox."""

import shlex
from typing import Any

from editact.core.jsonio import Json
from editact.core.messages import ToolSpec
from editact.core.protocols import Sandbox

CONTEXT_LINES = 3


class FileEditor:
    """Views and edits files. An edit keeps the file's encoding and line ends."""

    spec = ToolSpec.of(
        "str_replace_editor",
        "View, create and edit files. `view` shows a file with line numbers, or lists a directory. "
        "`create` writes `file_text`. `str_replace` swaps `old_str`, which must occur exactly "
        "once, for `new_str`. `insert` puts `new_str` after line `insert_line`.",
        {
            "type": "object",
            "properties": {
                "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
                "path": {"type": "string", "description": "The file or directory."},
                "file_text": {"type": "string"},
                "old_str": {"type": "string"},
                "new_str": {"type": "string"},
                "insert_line": {"type": "integer", "description": "0 inserts at the top."},
                "view_range": {
                    "type": "array",
                    "items": {"type": "integer"},
                    "minItems": 2,
                    "maxItems": 2,
                    "description": "The first and last line to view; -1 is the end.",
                },
            },
            "required": ["command", "path"],
        },
    )

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def run(self, arguments: Json) -> str:
        """Carry out one command, or raise an error that tells the actor what to change."""

        def required(name: str) -> Any:
            if name not in arguments:
                raise ValueError(f"{arguments['command']} needs {name}")
            return arguments[name]

        path = arguments["path"]
        match arguments["command"]:
            case "view":
                return self._view(path, *map(int, arguments.get("view_range") or (1, -1)))
            case "create":
                self._write(path, required("file_text"))
                return f"Wrote {path}."
            case "str_replace":
                return self._replace(path, required("old_str"), arguments.get("new_str", ""))
            case _:
                return self._insert(path, int(required("insert_line")), required("new_str"))

    def _view(self, path: str, first: int, last: int) -> str:
        try:
            text = self._read(path)
        except IsADirectoryError:
            folder = shlex.quote(f"./{path}" if path.startswith("-") else path)
            listing = f"find {folder} -mindepth 1 -maxdepth 2 -name '.*' -prune -o -print | sort"
            return self._sandbox.run(listing).output or f"{path} is empty."
        if "\0" in text:
            raise ValueError(f"{path} is a binary file")
        if not (lines := _lines(text)):
            return f"{path} is empty."
        last = len(lines) if last == -1 else last
        if not 1 <= first <= min(last, len(lines)):
            raise ValueError(f"view_range must lie within 1 to {len(lines)}")
        return _numbered(lines, first, last)

    def _replace(self, path: str, old: str, new: str) -> str:
        text = self._read(path)
        if not old:
            raise ValueError("old_str is empty")
        if old not in text or "\n" not in old:
            old, new = _match_line_ends(text, old), _match_line_ends(text, new)
        if (start := text.find(old)) < 0:
            advice = "view it, and copy the text exactly"
            raise ValueError(f"old_str does not occur in {path}; {advice}")
        if text.find(old, start + 1) >= 0:
            raise ValueError(f"old_str occurs more than once in {path}; include more context")
        return self._splice(path, text[:start], new, text[start + len(old) :])

    def _insert(self, path: str, after: int, new: str) -> str:
        text = self._read(path)
        lines = _lines(text)
        if not 0 <= after <= len(lines):
            raise ValueError(f"insert_line must lie within 0 to {len(lines)}")
        head = "".join(lines[:after])
        separator = "\n" if head and not head.endswith("\n") else ""
        new = _match_line_ends(text, separator + new.removesuffix("\n") + "\n")
        return self._splice(path, head, new, text[len(head) :])

    def _splice(self, path: str, head: str, new: str, tail: str) -> str:
        self._write(path, head + new + tail)
        first = head.count("\n") + 1
        shown = (max(1, first - CONTEXT_LINES), first + new.count("\n") + CONTEXT_LINES)
        return f"Edited {path}:\n{_numbered(_lines(head + new + tail), *shown)}"

    def _read(self, path: str) -> str:
        return self._sandbox.read_file(path).decode(errors="surrogateescape")

    def _write(self, path: str, text: str) -> None:
        self._sandbox.write_file(path, text.encode(errors="surrogateescape"))


def _lines(text: str) -> list[str]:
    """Split after each LF only, as `cat -n` does."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


def _match_line_ends(text: str, piece: str) -> str:
    """Give a piece CRLF line ends where most of the file has them."""
    crlf = 2 * text.count("\r\n") > text.count("\n")
    return piece.replace("\r\n", "\n").replace("\n", "\r\n") if crlf else piece


def _numbered(lines: list[str], first: int, last: int) -> str:
    shown = enumerate((line.rstrip("\r\n") for line in lines[first - 1 : last]), start=first)
    return "\n".join(f"{number:6}\t{line}" for number, line in shown)
