"""A generated task as plain data, and the functions that build one."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from shlex import quote

from editact.tasks.generator.draw import Draw
from editact.tasks.generator.expected import Expected, expect


@dataclass(frozen=True)
class Definition:
    """One instance of a family. It has either a `check` or an `expected` answer."""

    instruction: str
    files: Mapping[str, str]  # Texts by path, for the working directory.
    setup: str  # Runs in bash after the files are written.
    solution: str  # Does the task in bash. Its output is the answer.
    check: str = ""  # Exits with 0 in bash if the state is right.
    expected: Expected | None = None


Family = Callable[[Draw], Definition]


def question(
    instruction: str,
    answer: int | str | None,
    solution: str,
    files: Mapping[str, str] | None = None,
    *,
    among: Iterable[object] = (),
    operands: Iterable[int] = (),
    setup: str = "",
) -> Definition:
    """Return a task that is graded on its answer alone. See `expect` for `among` and `operands`."""
    expected = expect(answer, instruction, map(str, among), operands)
    return Definition(instruction, files or {}, setup, solution, expected=expected)


def state_task(
    instruction: str,
    solution: str,
    files: Mapping[str, str] | None = None,
    *,
    after: Mapping[str, str | None] | None = None,
    editable: Collection[str] = (),
    check: str = "",
    setup: str = "",
) -> Definition:
    """Return a task that is graded on the final state alone. New files do no harm.

    `after` gives the text that a path must have at the end, or None if it must be gone. Other
    `files` must stay unchanged, unless they are `editable`. `check` adds tests, one a line.
    """
    wanted = {**(files or {}), **(after or {})}
    tests = [_file_test(path, text) for path, text in wanted.items() if path not in editable]
    return Definition(instruction, files or {}, setup, solution, "\n".join([*tests, check]))


def prints(command: str, output: object) -> str:
    """Return check lines that test that a command succeeds and prints `output`."""
    wanted = quote(str(output).rstrip("\n"))
    return f'printed=$({command})\ntest "$printed" = {wanted}\n'


def _file_test(path: str, text: str | None) -> str:
    return f"test ! -e {quote(path)}" if text is None else prints(f"cat {quote(path)}", text)
