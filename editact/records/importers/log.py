"""`Log`, one conversation from another agent, and `LogFormat`, which says how to read one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from editact.config.loading import preset_values
from editact.core.decisions import Decision
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.usage import Usage, read_usage
from editact.formats.parts import tool_message
from editact.records.format import DecisionEvent, MessageEvent, Run, ToolsEvent
from editact.records.writer import RunWriter

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# The JSON records of a file, each with its line number.
Records = Iterator[tuple[int, Json]]


@dataclass
class Log:
    """A conversation to write as a run. `preset` names the config that reads its text actions."""

    format: str
    task_id: str | None = None
    reward: float | None = None
    model: str | None = None
    preset: str | None = None
    tools: list[Json] = field(default_factory=list)
    task: str = ""
    simulated: bool = False
    messages: list[Message] = field(default_factory=list)
    decisions: dict[int, Json] = field(default_factory=dict)

    def add(self, chat: Any, *, context: bool = False, **decision: Any) -> None:
        """Append a message. An assistant's is a step, unless it is only `context`, as in a demo."""
        message = _clean(Message.from_chat(chat))
        if message.role == "assistant" and not context:
            self.decisions[len(self.messages)] = decision
        elif message.role == "user" and not (self.task or context):
            self.task = message.text
        self.messages.append(message)

    def open_with(self, task: str) -> None:
        """Insert the task as the first user message, if the log has none."""
        if task and not self.task:
            position = sum(1 for message in self.messages[:1] if message.is_instruction)
            self.messages.insert(position, Message.of("user", task))
            self.decisions = {index + 1: each for index, each in self.decisions.items()}
            self.task = task

    def write(self, folder: Path, source: str) -> Run:
        extra = {"format": self.format, "source": source, "task_id": self.task_id}
        settings = preset_values(self.preset) if self.preset else {}
        settings |= {"actor": {"model": self.model}} if self.model else {}
        run = Run(task=self.task, reward=self.reward, settings=settings, extra=extra)
        record = RunWriter(folder, run.changed(simulated=self.simulated))
        if tools := [ToolSpec.from_chat(tool).chat for tool in self.tools]:
            record.add(ToolsEvent(author="import", tools=tools))
        open_calls: list[tuple[str, tuple[int, int]]] = []
        for index, message in enumerate(self.messages):
            if index in self.decisions:
                fields = {"proposal": message.chat} | self.decisions[index]
                event = record.add(DecisionEvent.of(Decision(message=message.chat, **fields)))
                open_calls = [(call.id, (event, n)) for n, call in enumerate(message.calls)]
                continue
            own = next((c for c in open_calls if c[0] == message.chat.get("tool_call_id")), None)
            open_calls = [each for each in open_calls if each is not own]
            record.add(MessageEvent(author=message.role, message=message.chat, call=own and own[1]))
        last = self.messages[-1]
        answer = last.text if last.role == "assistant" and not last.calls else None
        return record.update(status="imported", answer=answer, ended=record.run.started)


class LogFormat(NamedTuple):
    """How to recognize and read one format.

    Attributes:
        title: Its name in error messages.
        read: Reads the record of one conversation, whose keys are in lower case.
        is_log: Whether such a record is in this format.
        join_events: For a format with a record for each event. Given a file's first record and all
            of them, it returns a record for each conversation, or `None` for another format's file.
    """

    title: str
    read: Callable[[Json], Log]
    is_log: Callable[[Json], object] = lambda record: False
    join_events: Callable[[Json, Records], Records | None] = lambda first, records: None


def as_one_record(key: str, records: Records) -> Records:
    """Join all of a file's records into one, as a list under `key`."""
    lines, values = zip(*records, strict=True)
    yield lines[0], {key: list(values)}


def result_message(call_id: str | None, content: Any) -> Json:
    """Make a tool's result, or a user message if the log links it to no call."""
    return tool_message(call_id, content) if call_id else {"role": "user", "content": content}


def actor_usage(used: Usage) -> Json:
    """Return a step's `usage`, which a log may leave empty."""
    return {"actor": used} if used.total_tokens else {}


def chat_usage(response: Json) -> Json:
    """Return a step's `usage`, from the chat completion that made it."""
    used = response.get("usage") or {}
    return actor_usage(read_usage(used).changed(cost_usd=used.get("cost")))


def _clean(message: Message) -> Message:
    """Keep a message's text, reasoning and calls, and drop the agent's own extra fields."""
    fields: Json = {"reasoning_content": thought} if (thought := message.reasoning.strip()) else {}
    if (role := message.role.strip().lower()) not in _ROLES:
        raise ValueError(f"unknown role {message.role!r:.40}")
    if role in ("tool", "function"):
        return Message.of("tool", message.text, tool_call_id=message.chat.get("tool_call_id") or "")
    return Message.of(role, message.text, message.calls, **fields)
