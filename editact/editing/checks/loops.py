"""Checks for a call that can only bring what is already known."""

import re

from editact.editing.checks import error_of, quoted, siblings_before
from editact.transcript import Action, Facts
from editact.transcript.actions import name_words
from editact.transcript.facts import took_place
from editact.transcript.programs import words

MAX_CHARACTERS = 2000
# A shorter result may be a status in any language, or acknowledge a step that adds up.
ACKNOWLEDGEMENT_CHARACTERS = 80

# Programs and words of a tool's name whose answer time or chance may change.
_WATCHERS = words("""
    sleep wait poll watch monitor progress ping health status state job jobs output screen
    screenshot ps pgrep squeue curl wget nc ss lsof netstat kubectl docker systemctl gh date time
    clock uptime free df du shuf random tmux xdotool adb nvidia-smi""")
_CHANGING_FILE = re.compile(
    r"\.(?:log|out|output|pid|lock)\b|/logs?\b|/proc/|/dev/u?random|RANDOM|\blogs -|https?://"
    r"|(?<!git )\b(?:status|progress|state)\b"
)
_WAITING = re.compile(
    r"\b(?:wait(?:ing)? (?:for|until|a |and)|waiting|poll|monitor|flak|intermittent|transient"
    r"|(?:finished|done|ready|up|there) yet|esper[aeo]|aguard|wart[e]|attend(?:s|re|ons)|aspett"
    r"|жд|подожд|ожид)|等待|稍后|待[ちつっ機]|기다|انتظ",
    re.IGNORECASE,
)
_UNDER_WAY = re.compile(
    r"(?:still|is|are|status\W{1,4}|state\W{1,4}|^) ?(?:running|pending|queued|processing|starting)"
    r"|in.progress|not (?:yet|ready)|(?:try again|retry)\w* (?:later|after|in \d)|rate.?limit"
    r"|temporar(?:il)?y (?:un|fail)|unavailable|timed? ?out\b|connection (?:refused|reset)"
    r"|(?:http|status|error)\W{0,3}(?:429|50[234])\b|is (?:locked|busy)|\b\d\d? ?%(?!\])"
    r"|\b(?:en (?:curso|proceso|cours|attente)|pend[ie]+nte|läuft|in (?:bearbeitung|arbeit|corso)"
    r"|em andamento|выполняется|в процессе|قيد)|(?:进行|运行|处理|実行|処理|進行)中|진행 ?중",
    re.IGNORECASE,
)
_IDEMPOTENT = words("mkdir touch chmod chown cp mv rm rmdir ln tar zip gzip")


def loop(facts: Facts, action: Action | None) -> str | None:
    """Flag a call that gave the same result twice, alone or in a cycle of calls."""
    if action is None or sum(facts.may_be_repeated(action)) < 2:
        return None
    if len(times := _times_made(facts, action)) < 2:
        return None
    recent = facts.recent
    last, before = recent[times[0]], recent[times[1]]
    if last.kind != "edit" and not _alike(last, before, False):
        return None  # Quicker than parsing the actions between.
    since, between = _changes(recent[: times[0]]), _changes(recent[times[0] + 1 : times[1]])
    run = next((each for each in since if each.commands and each.effect != "write"), None)
    # An editor prints the file, which differs each time. The run after it shows what was gained.
    tested = bool(run and run.result and run.result.output)
    if not (_alike(last, before, tested) and _same_cycle(since, between, tested)):
        return None
    still_fails = run is not None and run.outcome == "failed"
    if _may_be_polling(facts, action, last) or _may_change_by_itself(action):
        return None
    if _may_add_up(action, last) and not still_fails:
        return None
    if not since:
        return f"{quoted(action)} has {_outcome(last)} twice, and nothing has changed"
    after = run or since[0]
    return f"{quoted(action)} was made twice, and both times {quoted(after)} has {_outcome(after)}"


def reread(facts: Facts, action: Action | None) -> str | None:
    """Flag a read of files that has just been made. One more try after a failure is fair."""
    if action is None or not (action.command or _names_a_path(action)):
        return None
    if not (evidence := repeat(facts, action)):
        return None
    if action.effect != "read" or not (action.commands or _names_a_path(action)):
        return None
    may_retry = facts.recent[0].outcome == "failed"
    return None if may_retry or _may_change_by_itself(action) or _moves_on(action) else evidence


def repeat(facts: Facts, action: Action | None) -> str | None:
    """Flag any call that is the same as the one just before it, unless its result has varied."""
    if action is None or not next(facts.may_be_repeated(action), False):
        return None
    if (times := _times_made(facts, action))[:1] != [0]:
        return None
    last = facts.recent[0]
    has_varied = times[:2] == [0, 1] and not _alike(last, facts.recent[1], False)
    if not (last.result and last.result.ran and last.result.is_known) or has_varied:
        return None
    if _may_be_polling(facts, action, last) or (not action.commands and _may_add_up(action, last)):
        return None
    return f"{quoted(action)} has just {_outcome(last)}, and nothing has changed"


def _times_made(facts: Facts, action: Action) -> list[int]:
    """Return the places in `recent` of the proposed call, unless a sibling changes something."""
    if action.finishes or action.kind == "wait" or _changes(siblings_before(facts, action)):
        return []
    return [place for place, each in enumerate(facts.recent) if each.same_as(action)]


def _changes(actions: list[Action]) -> list[Action]:
    return [e for e in actions if took_place(e) or _moves_on(e) or e.effect == "test"]


def _moves_on(action: Action) -> bool:
    """Whether it lets time pass, or leaves the shell in another state."""
    commands = action.commands
    ends_in_cd = bool(commands) and commands[-1].program in ("cd", "pushd", "popd")
    return (
        action.kind == "wait"
        or ends_in_cd
        or any(each.program in ("", "sleep", "wait") for each in commands)
        or any(each.program == "cd" and "".join(each.arguments)[:1] != "/" for each in commands)
    )


def _alike(one: Action, other: Action, ignoring_edits: bool) -> bool:
    """Whether two actions are the same call, and both ran with the same result."""
    if not (one.same_as(other) and one.result and other.result):
        return False
    if not (one.result.ran and other.result.ran):
        return False
    if ignoring_edits and one.kind == "edit":
        return one.result.error == other.result.error
    return one.result.same_as(other.result)


def _same_cycle(some: list[Action], others: list[Action], ignoring_edits: bool) -> bool:
    return all(
        any(_alike(each, other, ignoring_edits) for other in second)
        for first, second in ((some, others), (others, some))
        for each in first
    )


def _may_add_up(action: Action, last: Action) -> bool:
    """Whether doing it again could have an effect of its own, or is how a status is watched."""
    assert last.result
    output = last.result.output
    if last.outcome == "failed":
        return False
    if last.result.tests == "ok" or _moves_on(action):
        return True
    if action.commands:
        others = [c for c in action.commands if c.effect != "read" and c.program not in _IDEMPOTENT]
        is_quiet = any(each.effect != "unknown" for each in others) or not output
        return bool(others) and is_quiet and len(output) < ACKNOWLEDGEMENT_CHARACTERS
    is_data = action.effect == "read" and (_names_a_path(action) or not re.search(r"\w", output))
    return not is_data and len(output) < ACKNOWLEDGEMENT_CHARACTERS


def _may_be_polling(facts: Facts, action: Action, last: Action) -> bool:
    assert last.result
    named = [each.program for each in action.commands] or name_words(action.call.name)
    if _WATCHERS.intersection(named) or any(each.in_background for each in facts.recent):
        return True
    said = (action.turn.thought, last.turn.thought, facts.task[:200])
    if any(_WAITING.search(text[-MAX_CHARACTERS:]) for text in said):
        return True
    output = last.result.output
    return action.kind != "edit" and any(map(_UNDER_WAY.search, (output[:300], output[-300:])))


def _may_change_by_itself(action: Action) -> bool:
    return action.kind != "edit" and bool(_CHANGING_FILE.search(str(action)[:MAX_CHARACTERS]))


def _names_a_path(action: Action) -> bool:
    return any(re.search("path|file|pattern", key) for key in action.call.values or ())


def _outcome(action: Action) -> str:
    if error := error_of(action):
        return f"failed with {quoted(error)}"
    output = action.result.output if action.result else ""
    return f"given {quoted(output)}" if output else "printed nothing"
