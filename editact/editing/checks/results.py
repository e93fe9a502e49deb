"""What a tool's result says: whether it failed, is still under way, or equals another."""

import re

from editact.editing.checks.effects import command_of, only_reads, programs
from editact.editing.judges.actions import Action

# Tools say how it went at the start or the end of a result.
EDGE_CHARACTERS = 600
COMPARED_CHARACTERS = 4000
SHORT_RESULT_CHARACTERS = 200

_STATUS = re.compile(
    r"^\[?(?:<returncode>|(?:process |command |the command )?(?:exited|finished|completed) with "
    r"(?:exit )?code |exit (?:status|code):? )(-?\d+).*|\"(?:exit_?code|returncode)\": ?(-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
# Codex puts a command's output into a JSON object, beside its status.
_WRAPPED_OUTPUT = re.compile(r'"output": ?"((?:\\.|[^"\\])*+)"?')
_DIAGNOSTIC = re.compile(
    r"^(?:<output>)?(?:/\S*/)?(?P<program>[\w.+-]+): .*(?:No such file|Permission denied|not found"
    r"|[Ii]s a directory|Not a directory|syntax error|cannot |can't |invalid |missing |unrecognized"
    r"|unknown |unterminated|not permitted|not empty|File exists).*|^fatal: .*|^Try '.*--help'.*",
    re.MULTILINE,
)
_ERROR = re.compile(
    r"^\s*(?:<tool_use_error>|(?:[\w.]*(?:Error|Exception)|ERRORS?|error(?:\[\w+\])?|FAIL(?:ED)?"
    r"|Failed|Invalid|[Uu]sage)(?::| |$)).*|^.*\b[1-9]\d* failed\b.*|^\{\s*\"error\": ?[\"{].*"
    r"|^.*\b(?:syntax error|timed out and was killed|No such file or directory).*",
    re.MULTILINE,
)
_EMPTY = re.compile(
    r"\s*(?:\(no output\)|\[exit status 1\]|\[\]|<returncode>[01]</returncode>\s*<output>\s*"
    r"</output>)?\s*"
)
_UNDER_WAY = re.compile(
    r"(?:still|is|are|status\W{1,4}|state\W{1,4}) ?(?:running|pending|queued|processing|starting)"
    r"|in.progress|not (?:yet|ready)|(?:try again|retry)\w* (?:later|after|in \d)|rate.?limit"
    r"|temporar(?:il)?y (?:un|fail)|service unavailable|timed? ?out\b|connection (?:refused|reset)"
    r"|(?:http|status|error)\W{0,3}(?:429|50[234])\b|is locked|\b\d\d? ?%(?!\])",
    re.IGNORECASE,
)
_SHORT_UNDER_WAY = re.compile(
    r"\b(?:running|pending|queued|waiting|progress|processing|starting|building|deploying|busy"
    r"|locked|try again|retry|unavailable|connect(?:ion)?|429|50[234])\b",
    re.IGNORECASE,
)
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*Z?|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"|\b1\d{9}(?:\d{3}|\.\d+)?\b"
    r"|\b\d[\d.]* ?(?:[mµun]?s|secs?|seconds?|m(?:in)?(?:\d[\d.]*s)?)\b"
    r"|\b0x[\da-f]{4,}\b|\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b|\b(?=[a-f]*\d)(?=\d*[a-f])"
    r"[\da-f]{7,64}\b|/tmp/(?:tmp|pytest-)[\w.-]+|\b(?:req|call|run|job|msg|trace)[_-]\w*\d\w*"
    r"|(?<![a-z])(?:pid|id|attempt|retry|try|request|run|job|seq|seed|thread|process|line|port"
    r"|elapsed|duration|timestamp)[\"':=# ]{1,4}[\w-]*\d[\w.-]*|#\d+|\[\d+\]"
    r"|\"(?:chunk_id|wall_time_seconds)\":\"?[\w.+-]+"
    r"|\(\d+ (?:more )?lines \w+\)",
    re.IGNORECASE,
)


def failure_in(action: Action) -> str | None:
    """Return the line of a result that says that the action failed, or None if none does.

    A command that prints a log has not failed because the log holds errors, and a search that
    finds nothing has not failed either.
    """
    text, command = _edges(action.result or "", EDGE_CHARACTERS), command_of(action)
    if '"exit_code":' in text:
        text = _WRAPPED_OUTPUT.sub(lambda found: "\n" + found[1].replace("\\n", "\n"), text)
    started = {
        "bash",
        "sh",
        "fatal",
        *(name.rpartition("/")[2] for name in programs(command or "")),
    }
    for found in _DIAGNOSTIC.finditer(text):
        from_the_shell = re.search(r": line \d+: ", found[0])
        if found["program"] is None or found["program"] in started or from_the_shell:
            return found[0].removeprefix("<output>")
    status, reads = _STATUS.search(text), command is not None and only_reads(action)
    code = int(status[1] or status[2]) if status else None
    if code == 0 or (reads and code in (None, 1)):
        return None
    if error := _ERROR.search(text) if command or status else _ERROR.match(text):
        return error[0].strip()
    return status[0] if status else None


def is_empty(action: Action) -> bool:
    """Whether the action is known to have printed nothing."""
    return action.result is not None and bool(_EMPTY.fullmatch(action.result))


def is_under_way(action: Action) -> bool:
    """Whether the result says that work goes on, or that the fault will pass."""
    result = action.result or ""
    pattern = _SHORT_UNDER_WAY if len(result) <= SHORT_RESULT_CHARACTERS else None
    return bool(_UNDER_WAY.search(_edges(result, 300)) or (pattern and pattern.search(result)))


def same_result(first: Action, second: Action) -> bool:
    """Whether two results differ at most in times, ids and counters."""
    one, other = first.result, second.result
    if one is None or other is None:
        return False
    if one == other or not (len(one) <= 2 * len(other) <= 4 * len(one)):
        return one == other
    lines, others = one.splitlines(), other.splitlines()
    return len(lines) == len(others) and all(map(_same_line, lines, others))


def _same_line(one: str, other: str) -> bool:
    if one == other or max(len(one), len(other)) > COMPARED_CHARACTERS:
        return one == other
    masked = _VOLATILE.sub("#", one)
    # A line that is nothing but a time or an id is what the call was for.
    return masked.strip() != "#" and masked == _VOLATILE.sub("#", other)


def _edges(text: str, size: int) -> str:
    return text if len(text) <= 2 * size else f"{text[:size]}\n...{text[-size:]}"
