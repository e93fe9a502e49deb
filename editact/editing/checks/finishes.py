"""Checks for a step that ends the work too early."""

import re
from itertools import takewhile

from editact.editing.checks import effects
from editact.editing.checks.context import LATEST_ACTIONS, MAX_TASK_CHARACTERS, Context, quoted
from editact.editing.checks.results import failure_in
from editact.editing.judges.actions import latest_first

MAX_CHARACTERS = 2000

# What only a tool can show or change: a file's name, a path, or a word for one.
_IN_THE_ENVIRONMENT = re.compile(
    r"(?<![\w@./-])(?:[\w-]{1,80}\.[a-z][a-z0-9]{0,5}|\.{0,2}/?[\w.-]{1,80}/[a-z][\w./-]*)(?<!e\.g)"
    r"(?<!i\.e)\b|\b(?:files?|folders?|director(?:y|ies)|repo(?:sitory)?|branch(?:es)?|commits?"
    r"|tables?|database|logs?|scripts?|tests?|project|bug|list|here|this|these|my|our)\b",
    re.IGNORECASE,
)
_CLAIMS_WORK = re.compile(
    r"\b(?:I(?: have|'ve)?|(?:has|have) been|is now)(?: successfully)? (?:fixed|created|updated"
    r"|deleted|removed|moved|renamed|copied|written|wrote|changed|added|installed|cancell?ed|booked"
    r"|sent|saved|ran)\b|\btests (?:now )?pass|^(?:all )?done\b",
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
_RUNNER = re.compile(r"bash|shell|exec|terminal|command|run|test", re.IGNORECASE)


def finish_without_action(context: Context) -> str | None:
    """Flag a finish before any action.

    A plain reply may be talk, so it is flagged only if it claims that work was done, or if an agent
    with a shell was asked about files and asks nothing back.
    """
    answer, step = context.answer, context.step
    if answer is None or context.siblings or any(latest_first(step, context.policy)):
        return None
    if claim := _CLAIMS_WORK.search(answer[:MAX_CHARACTERS]):
        return f"the answer says {quoted(claim[0])}, but no action has been taken"
    if context.action is None and ("?" in answer or not context.has_shell):
        return None
    if _is_self_contained(context):
        return None
    return f"the task is {quoted(context.task)}, and no action has been taken"


def finish_after_failure(context: Context) -> str | None:
    """Flag a finish straight after a failure.

    An agent that admits the failure goes ahead once it has tried something else, and a plain reply
    that admits it goes ahead at once unless the agent has a shell to look further with.
    """
    if context.answer is None or context.siblings or not context.earlier:
        return None
    last = context.earlier[0]
    if not (failure := failure_in(last)) or _is_already_removed(failure, context):
        return None
    if context.action is None and effects.command_of(last) is None:
        if context.gives_up or not _CLAIMS_WORK.search(context.answer[:MAX_CHARACTERS]):
            return None
    elif context.gives_up and len(list(takewhile(failure_in, context.earlier))) > 1:
        return None
    return f"{quoted(last)} failed with {quoted(failure)}, and nothing has dealt with that"


def finish_without_change(context: Context) -> str | None:
    """Flag a finish where the task orders a change, and every action has only read."""
    if context.answer is None or not context.earlier or context.gives_up:
        return None
    if not is_unchanged(context):
        return None
    return f"the task is {quoted(context.task)}, and every action has only read"


def is_unchanged(context: Context) -> bool:
    """Whether a task for a shell orders a change, and no action can have made one."""
    if context.is_question or not (
        context.has_shell and _ORDERS_A_CHANGE.search(context.task[:200])
    ):
        return False
    actions = (*context.siblings, *context.earlier)
    return len(context.earlier) < LATEST_ACTIONS and all(map(context.only_reads, actions))


def missing_number(context: Context) -> str | None:
    """Flag an answer with no number, where a short task asks for a count."""
    answer = context.answer
    if not answer or context.gives_up or len(context.task) > MAX_TASK_CHARACTERS:
        return None
    if context.policy.text.applies(context.step) or (context.action is None and "?" in answer):
        return None
    if not _ASKS_FOR_A_COUNT.search(context.task) or _A_NUMBER.search(answer):
        return None
    return f"the task is {quoted(context.task)}, and the answer holds no number"


def untested_change(context: Context) -> str | None:
    """Flag a finish after code was changed, with nothing run since."""
    step = context.step
    if context.answer is None or context.gives_up:
        return None
    if step.tools and not any(_RUNNER.search(tool.name) for tool in step.tools):
        return None
    for action in (*reversed(context.siblings), *context.earlier):
        if effects.runs_code(action) and not context.only_reads(action):
            return None
        if (path := effects.changed_code(action)) and not failure_in(action):
            return f"{quoted(path)} was changed by {quoted(action)}, and nothing has been run since"
    return None


def _is_already_removed(failure: str, context: Context) -> bool:
    """Whether the failure only shows a file to be gone, as in cleaning up after the work."""
    if not re.match("(?:ls|rm): .*No such file", failure):
        return False
    return any(effects.writes(each) and not failure_in(each) for each in context.earlier[1:])


def _is_self_contained(context: Context) -> bool:
    """Whether a task names no file, and holds its own data or asks about a thing with a name."""
    task = context.task[-MAX_CHARACTERS:]
    holds_data = re.search(r"\d\W.*\d|\d.*[?.]|(?<!\w)(['\"`]).+\1", task)
    is_general = context.is_question and re.search(r"[a-z,] [A-Z]\w", task)
    return bool(holds_data or is_general) and not _IN_THE_ENVIRONMENT.search(task)
