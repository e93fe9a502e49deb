"""Checks that guess from a short task's English wording. They suit a small model, and no other."""

import re
from pathlib import PurePosixPath

from editact.editing.checks import error_of, quoted, siblings_before
from editact.transcript import Action, Facts, claims, shell
from editact.transcript.facts import LATEST_ACTIONS, took_place

# A longer task is a report, which names and asks more than the work has to deal with.
MAX_TASK_CHARACTERS = 400
MAX_CHARACTERS = 2000

_QUESTION = re.compile(
    r"\?|(?:^|[.:] +)(?:what|which|who|when|where|how|tell|give|report|count|name|say|answer"
    r"|work out)\b",
    re.IGNORECASE | re.MULTILINE,
)
# What only a tool can show or change: a file's name, a path, or a word for one.
_IN_THE_ENVIRONMENT = re.compile(
    r"(?<![\w@./-])(?:[\w-]{1,80}\.[a-z][a-z0-9]{0,5}|\.{0,2}/?[\w.-]{1,80}/[a-z][\w./-]*)(?<!e\.g)"
    r"(?<!i\.e)\b|\b(?:files?|folders?|director(?:y|ies)|repo(?:sitory)?|branch(?:es)?|commits?"
    r"|tables?|database|logs?|scripts?|tests?|project|bug|list|here|this|these|my|our)\b",
    re.IGNORECASE,
)
_ORDERS_A_CHANGE = re.compile(
    r"(?:^|[.,:] +)(?:please )?(?:add|append|change|copy|create|delete|edit|fix|insert|move|put"
    r"|remove|rename|replace|save|set|update)\b",
    re.IGNORECASE,
)
_ASKS_FOR_A_COUNT = re.compile(
    r"(?:^|[.,:] +)(?:how many|count)\b(?!.*\b(?:save|write|put)\b)", re.I
)
_A_NUMBER = re.compile(
    r"\d|\b(?:no|none|zero|once|twice|single|both|one|two|three|four|five|six|seven|eight|nine|ten"
    r"|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand)\b",
    re.IGNORECASE,
)
# A path, a file's name, a name with a hyphen or an underscore, or a quoted text.
_NAME = re.compile(
    r"(?<![\w./@:-])(?P<bare>\.{0,2}/[\w./-]*\w|(?!e\.g|i\.e)[\w/-]+\.[a-z][a-z0-9]{0,5}\b"
    r"(?:\.\w+)*|[a-z]+(?:_\w+)+|(?:(?<=called )|(?<=named )|(?<=branch ))\w+(?:-\w+)+)"
    r"|(?<!\w)\"(?![A-Z_]+\")(?P<text>\w[^\"\n]*)\"(?!\w)"
)
_RULES_OUT = re.compile(
    r"\b(?:not|never|without|except|but|keep|leave|ignore|e\.g|example|such as|like|format)\b"
    r"|n['\u2019]t\b",
    re.IGNORECASE,
)
# A command that a task tells the agent to use, or shows with an argument in quotes.
_COMMAND = re.compile(
    r"\b(?i:run|use|using|execute|call) (?:the command:? )?`(?P<ticked>(?:\./|[\w-]+[ `])[^`\n]*)"
    r"|(?<![\w./])(?P<bare>\./[\w./-]+ ([\"'])[^\"'\n]*\3)"
)
_PLACEHOLDER = re.compile(r"\.\.\.|…|<\w|\{\w|(?<=[\"' ])[A-Z_]{2,}(?=[\"']|$)")


def guessed_answer(facts: Facts, action: Action | None) -> str | None:
    """Flag a finish before any action, unless the task holds all that is needed to answer it."""
    if final_answer(facts, action) is None or facts.actions or siblings_before(facts, action):
        return None
    if (action is None and not facts.has_shell) or not facts.is_complete:
        return None
    if _is_self_contained(facts.task[-MAX_CHARACTERS:]):
        return None
    return f"the task is {quoted(facts.task)}, and no action has been taken"


def ignored_failure(facts: Facts, action: Action | None) -> str | None:
    """Flag an answer straight after a failed command."""
    if final_answer(facts, action) is None or siblings_before(facts, action) or not facts.recent:
        return None
    last, *earlier = facts.recent
    if not (error := error_of(last)) or (action is None and not last.commands):
        return None
    # A failure may only show that a file is gone, as in cleaning up after the work.
    is_gone = re.match("(?:ls|rm): .*No such file", error)
    if is_gone and any(took_place(each) and not error_of(each) for each in earlier):
        return None
    return f"{quoted(last)} failed with {quoted(error)}, and nothing has dealt with that"


def unused_name(facts: Facts, action: Action | None) -> str | None:
    """Flag a step that ignores a name or a text in a short task.

    That is a finish with one unused, or a second action that, like a failed first, uses none.
    """
    finishes = final_answer(facts, action) is not None
    is_second = len(facts.recent) == 1 and facts.answer(action) is None
    unused = unused_names(facts, action) if facts.recent and (finishes or is_second) else ()
    if not unused:
        return None
    evidence = f"the task names {quoted(unused[0])}, and no action has used it"
    if finishes:
        return evidence
    proposed, last = action.text.lower() if action else "", facts.recent[0]
    if len(unused) < len(_names_in(facts.task)) or any(_stands_in(n, proposed) for n in unused):
        return None
    return error_of(last) and f"{quoted(last)} failed with {quoted(error_of(last))}; {evidence}"


def finish_without_change(facts: Facts, action: Action | None) -> str | None:
    """Flag a finish where the task orders a change, and every action has only read."""
    if final_answer(facts, action) is None or not (facts.recent and is_unchanged(facts, action)):
        return None
    return f"the task is {quoted(facts.task)}, and every action has only read"


def missing_number(facts: Facts, action: Action | None) -> str | None:
    """Flag an answer with no number, where a short task asks for a count."""
    answer = final_answer(facts, action)
    if not answer or not facts.tools or len(facts.task) > MAX_TASK_CHARACTERS:
        return None
    if not _ASKS_FOR_A_COUNT.search(facts.task) or _A_NUMBER.search(answer):
        return None
    return f"the task is {quoted(facts.task)}, and the answer holds no number"


def final_answer(facts: Facts, action: Action | None) -> str | None:
    """Return what a step hands in, unless it may ask, refuse, plan or report a failure."""
    answer = facts.answer(action)
    if answer is None or claims.may_stop(answer):
        return None
    return None if any(each.outcome == "denied" for each in facts.recent) else answer


def is_question(task: str) -> bool:
    """Whether a task asks for an answer, and not only for a change."""
    return bool(_QUESTION.search(task[-MAX_CHARACTERS:]))


def is_unchanged(facts: Facts, action: Action | None) -> bool:
    """Whether a task for a shell orders a change, and no action can have made one."""
    task, actions = facts.task, (*siblings_before(facts, action), *facts.recent)
    if is_question(task) or not (facts.has_shell and _ORDERS_A_CHANGE.search(task[:200])):
        return False
    only_read = all(each.effect == "read" for each in actions)
    return only_read and len(actions) < LATEST_ACTIONS and facts.is_complete


def unused_names(facts: Facts, action: Action | None) -> list[str]:
    """Return the names and quoted texts of a short task that no action or result holds."""
    if not (facts.has_shell and (names := _names_in(facts.task)) and facts.is_complete):
        return []
    actions = (*siblings_before(facts, action), *facts.recent)
    seen = "\n".join(f"{each.text}\n{each.result.text if each.result else ''}" for each in actions)
    return [name for name in names if not _stands_in(name, seen.lower())]


def quoted_command(facts: Facts) -> str:
    """Return a command that the task shows how to use, up to the part that is left to fill in.

    One that is whole or known to write may belong at a later step, as in "then run `git push`".
    """
    for found in _COMMAND.finditer(" ".join(_not_ruled_out(facts.task[-MAX_CHARACTERS:]))):
        command = (found["ticked"] or found["bare"]).partition("`")[0]
        writes = any(each.effect in ("write", "destroy") for each in shell.parse(command).commands)
        if facts.has_shell and not writes and (blank := _PLACEHOLDER.search(command)):
            return command[: blank.start()].rstrip()
    return ""


def gist_of(task: str) -> str:
    """Return a task's own words on one line: all if it is short, or else its first paragraph."""
    for text in (task, task.strip().partition("\n\n")[0]):
        if len(text) <= MAX_TASK_CHARACTERS:
            return " ".join(text.split())
    return ""


def _is_self_contained(task: str) -> bool:
    """Whether a task names no file, and holds its own data or asks about a thing with a name."""
    holds_data = re.search(r"\d\W.*\d|\d.*[?.]|(?<!\w)(['\"`]).+\1", task)
    is_general = is_question(task) and re.search(r"[a-z,] [A-Z]\w", task)
    return bool(holds_data or is_general) and not _IN_THE_ENVIRONMENT.search(task)


def _names_in(task: str) -> list[str]:
    if len(task) > MAX_TASK_CHARACTERS or re.match(r"<|/[\w:-]+(?: |$)", task):
        return []  # A slash command is no path.
    wanted = " ".join(each for each in _not_ruled_out(task) if not re.search("[{<]", each))
    names = (found["bare"] or found["text"] for found in _NAME.finditer(wanted))
    return list(dict.fromkeys(name for name in names if not name.endswith(("...", "…"))))


def _not_ruled_out(task: str) -> list[str]:
    sentences = re.split(r"(?<=[.?!;]) |\n", task)
    return [each for each in sentences if not _RULES_OUT.search(each)]


def _stands_in(name: str, text: str) -> bool:
    """A file counts as used by its stem, as in an import. A program, as `./run`, needs its path."""
    path = PurePosixPath(name.lower())
    if " " in name or (name.startswith("./") and not path.suffix):
        return name.lower() in text
    return (path.stem if len(path.stem) > 2 else path.name) in text
