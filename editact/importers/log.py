"""`Log`, one conversation from another agent, and `LogFormat`, which says how to read one."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from editact.apis.chat.api import with_tool_calls
from editact.apis.corrections import MARK, without_rejected
from editact.apis.parts import custom_call, function_tool
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.text import digest_of
from editact.core.usage import Usage
from editact.importers.parts import Join, Records, error_flag

ABANDONED = "message on a branch that was rewound"
COPIED = "step that another log has too, as after a fork, which stays as history"
FROM_THE_HARNESS = "message of the harness's own"
NOT_A_MESSAGE = "event that holds no message"

_ORIGINS = ("compaction", "subagent", "harness")
_ROLES = ("system", "developer", "user", "assistant", "tool")
_CONTENT_KEYS = {"content", "tool_calls", "refusal", "reasoning", "reasoning_content"}
# The names under which trainers say whether a turn carries loss.
_WEIGHT_KEYS = (
    *("weight", "loss_weight", "loss", "loss_mask", "step_loss_mask"),
    *("train", "training", "trainable"),
)
Ids = Sequence[object]


@dataclass
class Entry:
    """A message. A step's has a `decision`: its `Decision`'s fields, apart from the turn itself.

    Attributes:
        weight: The loss weight that the log gives a step, if it gives one.
        label: The fields of a step's `Hindsight`, if the log labels it.
        mark: The fields of a step's `Mark`, if it has one.
        ids: Ids of the step or its session, of which a fork's copy of the step shares one.
    """

    message: Message
    decision: Json | None = None
    weight: float | None = None
    label: Json | None = None
    mark: Json | None = None
    ids: Ids = ()


@dataclass
class Log:
    """A conversation to write as a run.

    Attributes:
        preset: The config that reads its actions.
        entries: Each message, or a whole new history where the agent replaced its own.
        left_out: How many things of each kind are not in the run.
        subagents: Conversations that it started, which become runs of their own.
        is_subagent: Whether another started it, so that a task's reward is not its own.
    """

    format: str
    task_id: str | None = None
    reward: float | None = None
    model: str | None = None
    preset: str | None = None
    tools: list[Json] = field(default_factory=list)
    task: str = ""
    strategy: str | None = None
    simulated: bool = False
    entries: list[Entry | list[Message]] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    subagents: list["Log"] = field(default_factory=list)
    is_subagent: bool = False
    _unanswered: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[Entry]:
        entries = (each for each in self.entries if isinstance(each, Entry))
        return [each for each in entries if each.decision is not None]

    def add(
        self, chat: Any, usage: Usage | None = None, *, context: bool = False, ids: Ids = ()
    ) -> Entry:
        """Append a message. An assistant's is a step, unless it is only `context`, as in a demo."""
        given = Message.from_chat(with_tool_calls(chat) if isinstance(chat, dict) else chat)
        self.entries.append(entry := Entry(message := self.cleaned(given), ids=ids))
        if message.role == "assistant" and not context:
            entry.decision = {"usage": {"actor": usage}} if usage and usage.total_tokens else {}
            entry.weight = _weight_in(given.chat)
        elif message.role == "user" and not (self.task or context or "origin" in message.chat):
            self.task = message.text
        return entry

    def drop_copies(self, known: set[str]) -> set[str]:
        """Turn the first steps into context while another log has them, as a fork's parent does.

        Returns:
            The marks of the other steps, which are like those in `known`.
        """
        own, counts, is_copy = set[str](), Counter[str](), True
        for step in self.steps:
            said = repr((step.message.text, step.message.calls)) if step.ids else ""
            alike = {digest_of(str(each), said)[:12] for each in step.ids if each}
            counts.update(alike)
            marks = {f"{each}{counts[each]}" for each in alike}
            if is_copy := is_copy and not marks.isdisjoint(known):
                step.decision = None
                self.left_out[COPIED] += 1
            else:
                own |= marks
        return own

    def replace_history(self, messages: Iterable[Message]) -> None:
        """Record that the agent went on from these messages, as after a compaction."""
        self.entries.append(list(messages))

    def open_with(self, task: str) -> None:
        """Insert the task as the first user message, if the log has none."""
        if task and not self.task:
            first = self.entries[0] if self.entries else None
            position = int(isinstance(first, Entry) and first.message.is_instruction)
            self.entries.insert(position, Entry(Message.of("user", task)))
            self.task = task

    def leave_out(self, thing: str, kind: object) -> None:
        """Count something by its type, so that one which its maker has just added shows."""
        self.left_out[f"{thing} of the type {kind!s:.40}"] += 1

    def declare_called_tools(self) -> None:
        """Complete a list of tools, for an agent that loads some only when it needs them."""
        if not self.tools:
            return
        declared = {(t.get("function") or t.get("custom") or t).get("name") for t in self.tools}
        called = {call.name for step in self.steps for call in step.message.calls}
        self.tools += [function_tool(n, "", {"type": "object"}) for n in sorted(called - declared)]

    def cleaned(self, message: Message) -> Message:
        """Keep a message's text, reasoning and calls, and link each result to a call by an id.

        Of a turn that a live stream corrected, it keeps what the model later saw.
        """
        if (role := message.role) not in _ROLES:
            raise ValueError(f"unknown role {role!r:.40}; use one of {', '.join(_ROLES)}")
        if not message.chat.keys() & _CONTENT_KEYS:
            keys = ", ".join(map(str, message.chat))
            raise ValueError(f'a message has no "content", only {keys:.80}; put its text there')
        if role == "assistant" and MARK in message.text:
            message = Message.from_chat((without_rejected([message.chat]) or [{"role": role}])[0])
        parts = content if isinstance(content := message.chat.get("content"), list) else ()
        for part in parts:
            if isinstance(part, dict) and not part.keys() & {"text", "refusal", "thinking"}:
                self.leave_out("part of a message", part.get("type"))
        if role == "tool":
            call_id = str(message.chat.get("tool_call_id") or next(iter(self._unanswered), ""))
            self._unanswered = [each for each in self._unanswered if each != call_id]
            flag = error_flag(message.chat.get("is_error"), message.chat.get("status"))
            return Message.of(role, message.text, (), tool_call_id=call_id, **flag)
        fields = {"reasoning_content": thought} if (thought := message.reasoning.strip()) else {}
        if (origin := message.chat.get("origin")) in _ORIGINS:
            fields["origin"] = origin
        if not message.calls:
            return Message.of(role, message.text, (), **fields)
        calls = []
        for position, call in enumerate(message.calls):
            call = call if call.id else call.changed(id=f"call_{len(self.entries)}_{position}")
            is_custom = "custom" in message.chat["tool_calls"][position]
            calls.append(custom_call(call) if is_custom else call.to_chat())
        self._unanswered = [call["id"] for call in calls]
        return Message.from_chat(
            {"role": role, "content": message.text or None, **fields, "tool_calls": calls}
        )


class LogFormat(NamedTuple):
    """How to recognize and read one format.

    Attributes:
        title: Its name in error messages.
        read: Reads the record of one conversation, whose keys are in lower case.
        is_log: Whether such a record is in this format.
        join_events: For a format with a record for each event. Given a file's first record and all
            of them, it returns a record for each conversation, or `None` for another format's file.
        unpack: For a log that is a folder or an archive. Given a path, it returns a record for each
            conversation, read lazily, or `None` for any other path.
        side_files: Patterns of the names of files that lie beside such logs, and are none.
    """

    title: str
    read: Callable[[Json], Log]
    is_log: Callable[[Json], object] = lambda record: False
    join_events: Join = lambda first, records: None
    unpack: Callable[[Path], Records | None] = lambda path: None
    side_files: tuple[str, ...] = ()


def _weight_in(chat: Json) -> float | None:
    if isinstance(masked := chat.get("masked"), bool):
        return float(not masked)
    for key in (key for key in _WEIGHT_KEYS if chat.get(key) is not None):
        word = str(chat[key]).strip().lower()
        with suppress(ValueError):
            if 0 <= (weight := float({"true": 1, "false": 0}.get(word, word))) < float("inf"):
                return weight
        raise ValueError(f"a turn's {key} must be true, false or a weight, not {word!r:.40}")
    return None
