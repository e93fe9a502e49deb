"""Who wrote a message in the user's role, and whether a request is for the agent's own turn."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from editact.core.jsonio import Json
from editact.core.messages import Message

# A `report` comes from a subagent or a background job, or says what has changed meanwhile.
Speaker = Literal["user", "harness", "report", "compaction"]

_ORIGINS: dict[object, Speaker] = {
    "harness": "harness",
    "subagent": "report",
    "compaction": "compaction",
}
_HARNESS_TAG = re.compile(
    r"\s*<((?:[a-z]+[_-]){1,3}(?:reminder|notification|notice|warning|context|details|info"
    r"|instructions|caveat)|turn_aborted|user_shell_command|skill|recommended_plugins"
    r"|hook_prompt)(?: hook_run_id=[^>]{0,4200})?>"
)
_REPORTS = re.compile(
    r"<(?:task-notification|subagent_notification|user_shell_command|turn_aborted)>"
    r"|was modified|Recently Modified Files"
)
# How Claude Code, Codex, aider and LangChain open the summary that replaces earlier turns.
_SUMMARY = re.compile(
    r"^(?:This session is being continued from a previous conversation|Another language model "
    r"started to solve this problem|I spoke to you previously about a number of things"
    r"|Here is a summary of the conversation to date)",
    re.MULTILINE,
)
# How they ask, with all tools on offer, for a summary, a title, a suggestion or a side answer.
# A line's start is matched as a newline, which is much quicker to search for than `^`.
_SIDE_REQUEST = re.compile(
    r"\n(?:<system-reminder>\s{0,9})?(?:CRITICAL: Respond with TEXT ONLY|\[SUGGESTION MODE"
    r"|Your task is to create a detailed summary of (?:the|this) (?:conversation|RECENT)"
    r"|This is a side question from the user|The user stepped away and is coming back"
    r"|You are performing a CONTEXT CHECKPOINT COMPACTION|Generate a concise.{0,40}\btitle"
    r"|The following is the Codex agent history|Write a brief catch-up for a user)"
)


def speaker_of(message: Message) -> Speaker:
    """Say who wrote a message that is neither the agent's turn nor a tool's result."""
    text = message.text
    if message.role == "user" and _SUMMARY.search(text):
        return "compaction"
    if (origin := _ORIGINS.get(message.chat.get("origin"))) and origin != "harness":
        return origin
    is_note = _is_from_the_harness(text)
    if is_note and _REPORTS.search(text):
        return "report"
    return "harness" if origin or is_note or message.is_instruction else "user"


def is_side_request(history: Sequence[Message]) -> bool:
    """Whether the agent's program asks its model for something other than the next turn."""
    latest = takewhile(lambda message: message.role != "assistant", reversed(history))
    return any(m.role != "tool" and m.derive(_asks_aside) for m in latest)


def with_harness_text_apart(messages: list[Json]) -> list[Json]:
    """Move the harness's text to system messages, so that it is not taken for a task."""
    apart = []
    for message in messages:
        parts = message["content"] if message["role"] == "user" else []
        notes = [part for part in parts if _is_from_the_harness(part.get("text", ""))]
        said = [part for part in parts if part not in notes]
        apart += [{"role": "system", "content": notes}] if notes else []
        apart += [message] if not notes else [message | {"content": said}] if said else []
    return apart


def _asks_aside(message: Message) -> bool:
    is_prompt = message.role == "user" or message.text.startswith("<system-reminder>")
    return is_prompt and bool(_SIDE_REQUEST.search(f"\n{message.text}"))


def _is_from_the_harness(text: str) -> bool:
    """Whether a text is nothing but the tagged notes that an agent's program adds."""
    end = 0
    while (opened := _HARNESS_TAG.match(text, end)) is not None:
        if (closed := text.find(f"</{opened[1]}>", opened.end())) < 0:
            return False
        end = closed + len(opened[1]) + 3
    return (end > 0 and not text[end:].strip()) or text.startswith("# AGENTS.md instructions")
