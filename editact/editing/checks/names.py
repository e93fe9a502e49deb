"""Checks on names: those that the task gives, and those of programs that are missing."""

import re
from pathlib import PurePosixPath

from editact.editing.checks import effects
from editact.editing.checks.context import MAX_TASK_CHARACTERS, Context, quoted
from editact.editing.checks.results import failure_in

# A path, a file's name, a name with a hyphen or an underscore, or a quoted text.
_NAME = re.compile(
    r"(?<![\w./@:-])(?P<bare>\.{0,2}/[\w./-]*\w|(?!e\.g|i\.e)[\w/-]+\.[a-z][a-z0-9]{0,5}\b"
    r"(?:\.\w+)*|[a-z]+(?:_\w+)+|(?:(?<=called )|(?<=named )|(?<=branch ))\w+(?:-\w+)+)"
    r"|(?<!\w)\"(?![A-Z_]+\")(?P<text>\w[^\"\n]*)\"(?!\w)"
)
_RULES_OUT = re.compile(
    r"\b(?:not|n't|never|without|except|but|keep|leave|ignore|e\.g|example|such as|like|format)\b"
    r"|[{<]",
    re.IGNORECASE,
)
_NOT_FOUND = re.compile(r"([\w.+-]+): (?:command )?not found")


def unused_name(context: Context) -> str | None:
    """Flag a step that ignores a name or a text in a short task.

    That is a finish with one unused, or a second action that, like a failed first, uses none.
    """
    is_second_action = len(context.earlier) == 1
    if not context.earlier or (context.answer is None and not is_second_action):
        return None
    if context.gives_up or not (unused := unused_names(context)):
        return None
    evidence = f"the task names {quoted(unused[0])}, and no action has used it"
    if context.answer is not None:
        return evidence
    proposed = context.action.text.lower() if context.action else ""
    if len(unused) < len(_names_in(context.task)) or any(_stands_in(n, proposed) for n in unused):
        return None
    failure = failure_in(last := context.earlier[0])
    return failure and f"{quoted(last)} failed with {quoted(failure)}; {evidence}"


def missing_program(context: Context) -> str | None:
    """Flag a command that starts a program which was not found, with nothing installed since."""
    command = context.action and effects.command_of(context.action)
    if not command or context.siblings:
        return None
    if not any("not found" in (each.result or "") for each in context.earlier):
        return None  # Quicker than reading each result for a failure.
    for action in context.earlier:
        failure = failure_in(action)
        if (found := _NOT_FOUND.search(failure or "")) and re.match(
            rf"\s*{re.escape(found[1])}(?!\S)", command
        ):
            return (
                f"{quoted(action)} failed with {quoted(found[0])}, and nothing was installed since"
            )
        if not failure and not context.only_reads(action):
            return None
    return None


def unused_names(context: Context) -> list[str]:
    """Return the names and quoted texts of a short task that no action or result holds."""
    if not context.has_shell or not (names := _names_in(context.task)):
        return []
    actions = (*context.siblings, *context.earlier)
    seen = "\n".join(f"{each.text}\n{each.result or ''}" for each in actions).lower()
    return [name for name in names if not _stands_in(name, seen)]


def _names_in(task: str) -> list[str]:
    sentences = re.split(r"(?<=[.?!;]) |\n", task) if len(task) <= MAX_TASK_CHARACTERS else []
    wanted = " ".join(each for each in sentences if not _RULES_OUT.search(each))
    return list(dict.fromkeys(found["bare"] or found["text"] for found in _NAME.finditer(wanted)))


def _stands_in(name: str, text: str) -> bool:
    """A file counts as used by its stem, as in an import. A program, as `./run`, needs its path."""
    path = PurePosixPath(name.lower())
    if " " in name or (name.startswith("./") and not path.suffix):
        return name.lower() in text
    return (path.stem if len(path.stem) > 2 else path.name) in text
