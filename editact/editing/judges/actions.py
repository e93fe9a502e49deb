"""An agent's actions and their results, read from native calls or from text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from editact.core.decisions import Step
from editact.core.messages import Message, ToolCall
from editact.editing.policy import Policy, plain_arguments

# Commands and verbs that change nothing. Whatever is not listed may change anything.
_READING_COMMAND = re.compile(
    r"\s*(?:ls|cat|head|tail|[ef]?grep|rg|wc|pwd|nl|tree|stat|file|which|diff|cut|echo"
    r"|sort(?!.* -\w*o)|uniq(?=(?: -\w+)*\s*$)|find(?!.* -(?:delete|exec|fprint))"
    r"|sed -n(?!.* -(?:\w*i|-in-place))|git (?:status|diff|log|show|grep|blame))(?:\s|$)"
)
# Going to a fixed place first, as agents do before every command, is no change.
_OPENING_CD = re.compile(r"\A\s*cd /\S*\s*(?:&&|;)")
_READING_VERBS = {
    *("get", "read", "view", "list", "search", "find", "lookup", "look", "grep", "glob"),
    *("think", "calculate"),
}
_WRITING_WORDS = {
    *("and", "or", "replace", "write", "edit", "update", "set", "create", "delete", "remove"),
    *("next", "more", "new", "random"),
}
_QUOTED_OR_DISCARDED = re.compile(r"'[^']*'|\"[^\"`$]*\"|\d?>\s*(?:&\d|/dev/null)")
_FAILURE = re.compile(
    r"error|exception|traceback|no such file|not found|permission denied|failed|invalid"
    r"|exit (?:status|code):? [1-9]|<returncode>[1-9]"
)
RESULT_EDGE = 300


class Action(NamedTuple):
    """A call, or an action written as text. `result` is `None` where it is not known as text."""

    call: ToolCall
    thought: str
    result: str | None = None

    @property
    def text(self) -> str:
        """The arguments' values."""
        return plain_arguments(self.call)

    @property
    def name_words(self) -> list[str]:
        """The words in the tool's name, as `["get", "user"]` in `getUser` or `get_user`."""
        return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", self.call.name)]

    @property
    def failed(self) -> bool:
        """Whether the result looks like an error."""
        return looks_failed(self.result or "")

    @property
    def only_reads(self) -> bool:
        """Whether the action plainly changes nothing."""
        values = self.call.values or {}
        command = values.get("command", values.get("cmd"))
        if not isinstance(command, str):
            verb, *rest = self.name_words or [""]
            return verb in _READING_VERBS and not _WRITING_WORDS.intersection(rest)
        bare = _QUOTED_OR_DISCARDED.sub("", _OPENING_CD.sub("", command))
        if re.search(r">|`|\$\(", bare):
            return False
        parts = filter(str.strip, re.split(r"[;&|\n]+", bare))
        return command == "view" or all(map(_READING_COMMAND.match, parts))


def looks_failed(result: str) -> bool:
    """Whether a tool's result looks like an error."""
    return bool(_FAILURE.search(_edges(result)))


def _edges(result: str) -> str:
    return f"{result[:RESULT_EDGE]}\n{result[-RESULT_EDGE:]}".lower()


def proposed(step: Step, policy: Policy) -> list[Action]:
    """Return the actions in the proposal."""
    return [Action(call, step.proposal.thought) for call in _calls(step.proposal, step, policy)]


def latest_first(step: Step, policy: Policy) -> Iterator[Action | None]:
    """Yield the history's actions, the newest first, and `None` for each user message."""
    results: list[Message] = []
    for message in reversed(step.history):
        if message.role in ("tool", "function"):
            results.append(message)
        elif message.role == "user":
            yield None
        elif message.role == "assistant":
            calls = _calls(message, step, policy)
            texts = _paired(calls, results[::-1])
            for call, result in zip(calls[::-1], texts[::-1], strict=True):
                yield Action(call, message.thought, result)
            results = []


def _calls(turn: Message, step: Step, policy: Policy) -> list[ToolCall]:
    if turn.calls or not policy.text.applies(step):
        return list(turn.calls)
    return [ToolCall.of("", {"command": action}) for action in policy.text.actions(turn.text)]


def _paired(calls: list[ToolCall], results: list[Message]) -> list[str | None]:
    """Pair by id where the ids tell the results apart, and else by position."""
    by_id = {str(result.chat.get("tool_call_id")): _text_of(result) for result in results}
    if len(by_id) == len(results) and by_id.keys() <= {call.id for call in calls}:
        return [by_id.get(call.id) for call in calls]
    return list(map(_text_of, results)) if len(results) == len(calls) else [None] * len(calls)


def _text_of(result: Message) -> str | None:
    """Return None for a result with an image, since two different images have the same text."""
    content = result.chat.get("content")
    parts = content if isinstance(content, list) else ()
    return None if any(isinstance(p, dict) and "text" not in p for p in parts) else result.text
