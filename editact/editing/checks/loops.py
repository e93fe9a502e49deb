"""Checks for a call that can only bring what is already known."""

import re

from editact.editing.checks import effects
from editact.editing.checks.context import Context, quoted
from editact.editing.checks.results import failure_in, is_empty, is_under_way, same_result
from editact.editing.judges.actions import Action

MAX_CHARACTERS = 2000
# A shorter result may only acknowledge a step that adds up, as "ok" does for a key press.
ACKNOWLEDGEMENT_CHARACTERS = 80

# Signs that time may change the result, in the call and in the reasoning.
_WATCHES = re.compile(
    r"(?<![a-z])(?:sleep|wait|poll|watch|monitor|progress|ping|health|(?<!git )status|state|jobs?"
    r"|output|screen(?:shot)?|ps|pgrep|squeue|curl|wget|nc|ss|lsof|netstat|kubectl|docker|systemctl"
    r"|date|time|clock)(?![a-z_]|\.\w)",
    re.IGNORECASE,
)
_MEANS_TO_WAIT = re.compile(
    r"\b(?:wait(?:ing)? (?:for|until|a )|waiting|poll|monitor|progress|flak|intermittent|transient"
    r"|still (?:running|going)|(?:finished|done|ready|up|there) yet)",
    re.IGNORECASE,
)
_STARTS_A_JOB = re.compile(
    r"(?<![&>|\\])&(?![&>\w=])|\b(?:nohup|tmux|sbatch|screen -d)\b|--detach|background\": true"
)
_PRESSES_KEYS = re.compile(r"\b(?:send-keys|xdotool|adb)\b")
_FOLLOWS_A_LOG = re.compile(r"\btail\b.*(?:\.(?:log|out)\b|/log)|/proc/|\blogs -")


def loop(context: Context) -> str | None:
    """Flag a call that gave the same result twice, alone or in a cycle of calls."""
    action, earlier = context.action, context.earlier
    if action is None or len(times := _times_made(context)) < 2:
        return None
    last, before = earlier[times[0]], earlier[times[1]]
    since = _changes(earlier[: times[0]], context)
    between = _changes(earlier[times[0] + 1 : times[1]], context)
    run = next((each for each in since if effects.runs_code(each)), None)
    # An editor prints the file, which differs each time. The run after it shows what was gained.
    tested = run is not None and not is_empty(run)
    if not (_alike(last, before, tested) and _same_cycle(since, between, tested)):
        return None
    still_fails = run is not None and failure_in(run)
    if _may_be_polling(action, last, context) or (
        _may_add_up(action, last, context) and not still_fails
    ):
        return None
    if not since:
        return f"{quoted(action)} has {_outcome(last)} twice, and nothing has changed"
    after = run or since[0]
    return f"{quoted(action)} was made twice, and both times {quoted(after)} has {_outcome(after)}"


def repeat(context: Context) -> str | None:
    """Flag a call that is the same as the one just before it."""
    action = context.action
    if action is None or _times_made(context)[:1] != [0]:
        return None
    last, command = context.earlier[0], effects.command_of(action)
    if last.result is None or _may_be_polling(action, last, context):
        return None
    if (command is None or _PRESSES_KEYS.search(command)) and _may_add_up(action, last, context):
        return None
    return f"{quoted(action)} has just {_outcome(last)}, and nothing has changed"


def _times_made(context: Context) -> list[int]:
    """Return the places in `earlier` of the proposed call, unless a sibling changes something."""
    assert context.action
    if context.answer is not None or not all(map(context.only_reads, context.siblings)):
        return []
    call = context.action.call
    return [place for place, each in enumerate(context.earlier) if each.call.same_as(call)]


def _changes(actions: list[Action], context: Context) -> list[Action]:
    """Keep what may have changed something. A shell command may do so even if it then fails."""
    return [each for each in actions if not (context.only_reads(each) or _was_refused(each))]


def _was_refused(action: Action) -> bool:
    return effects.command_of(action) is None and failure_in(action) is not None


def _alike(one: Action, other: Action, ignoring_edits: bool) -> bool:
    """Whether two actions are the same call with the same result."""
    if not one.call.same_as(other.call):
        return False
    if ignoring_edits and effects.command_of(one) is None and effects.writes(one):
        return failure_in(one) == failure_in(other)
    return same_result(one, other)


def _same_cycle(some: list[Action], others: list[Action], ignoring_edits: bool) -> bool:
    return all(
        any(_alike(each, other, ignoring_edits) for other in second)
        for first, second in ((some, others), (others, some))
        for each in first
    )


def _may_add_up(action: Action, last: Action, context: Context) -> bool:
    """Whether doing it again could have an effect of its own."""
    if failure_in(last) or effects.is_idempotent(action) or context.only_reads(action):
        return False
    runs = effects.command_of(action) is not None and not (effects.writes(action) or is_empty(last))
    return not runs and len(last.result or "") < ACKNOWLEDGEMENT_CHARACTERS


def _may_be_polling(action: Action, last: Action, context: Context) -> bool:
    command = effects.command_of(action)
    watched = " ".join(effects.programs(command)) if command else " ".join(action.name_words)
    if command and not context.only_reads(action) and not effects.writes(action):
        watched = command[:MAX_CHARACTERS]
    if _WATCHES.search(watched) or _FOLLOWS_A_LOG.search((command or "")[:MAX_CHARACTERS]):
        return True
    thoughts = (each.thought[-MAX_CHARACTERS:] for each in (action, last))
    if any(map(_MEANS_TO_WAIT.search, thoughts)) or is_under_way(last):
        return True
    return any(map(_starts_a_job, context.earlier))


def _starts_a_job(action: Action) -> bool:
    is_edit = effects.command_of(action) is None and effects.writes(action)
    return not is_edit and bool(_STARTS_A_JOB.search(action.call.arguments[-200:]))


def _outcome(action: Action) -> str:
    if failure := failure_in(action):
        return f"failed with {quoted(failure)}"
    return "printed nothing" if is_empty(action) else f"given {quoted(action.result or '')}"
