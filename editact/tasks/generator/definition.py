"""A generated task as plain data, and the two ways to write one."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from shlex import quote

from editact.tasks.generator.draw import Draw
from editact.tasks.generator.expected import Expected, expect


@dataclass(frozen=True)
class Definition:
    """One instance of a family. It has either a `check` or an `expected` answer.

    Attributes:
        instruction: What the agent is told.
        files: Texts by path, for the working directory.
        setup: A bash script that runs after the files are written.
        solution: A bash script that does the task. What it prints is its answer.
        check: A bash script that exits with 0 if the state is right.
        expected: The right answer.
    """

    instruction: str
    files: Mapping[str, str]
    setup: str
    solution: str
    check: str = ""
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
    """Return a task that is graded on its answer alone.

    Args:
        instruction: What the agent is told.
        answer: The right answer, or None if the thing asked for does not exist.
        solution: A script that prints the answer.
        files: Texts by path.
        among: The candidates that a right reply must not also give.
        operands: The numbers that the answer is computed from, which a reply may repeat.
        setup: A script that runs after the files are written.
    """
    expected = expect(answer, instruction, map(str, among), operands)
    return Definition(instruction, files or {}, setup, solution, expected=expected)


def chore(
    instruction: str,
    solution: str,
    files: Mapping[str, str] | None = None,
    *,
    after: Mapping[str, str | None] | None = None,
    editable: Collection[str] = (),
    check: str = "",
    setup: str = "",
) -> Definition:
    """Return a task that is graded on the state alone. New files do no harm.

    Args:
        instruction: What the agent is told.
        solution: A script that does the task.
        files: Texts by path. Each must stay as it is, unless `after` or `editable` names it.
        after: The text that a path must have in the end, or None if it must be gone.
        editable: Paths that only `check` looks at.
        check: Further tests, one a line.
        setup: A script that runs after the files are written.
    """
    wanted = {**(files or {}), **(after or {})}
    tests = [_file_test(path, text) for path, text in wanted.items() if path not in editable]
    return Definition(instruction, files or {}, setup, solution, "\n".join([*tests, check]))


def prints(command: str, output: object) -> str:
    """Return lines for a check: the command succeeds and prints this, final newlines aside."""
    wanted = quote(str(output).rstrip("\n"))
    return f'printed=$({command})\ntest "$printed" = {wanted}\n'


def _file_test(path: str, text: str | None) -> str:
    return f"test ! -e {quote(path)}" if text is None else prints(f"cat {quote(path)}", text)
