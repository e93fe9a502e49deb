"""One conversation from another agent, and how it becomes a record."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from editact.config.loading import preset_values
from editact.core.decisions import Decision
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.usage import Usage, read_usage
from editact.records.format import DecisionEvent, MessageEvent, Run, ToolsEvent
from editact.records.writer import RunWriter

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


@dataclass
class Log:
    """`preset` names the config that reads its text actions. A missing `reward` is unknown."""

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
        message = _plain(Message.from_chat(chat))
        if message.role == "assistant" and not context:
            self.decisions[len(self.messages)] = decision
        elif message.role == "user" and not (self.task or context):
            self.task = message.text
        self.messages.append(message)

    def open_with(self, task: str) -> None:
        """Put in a task that the log itself leaves out."""
        if task and not self.task:
            place = sum(1 for message in self.messages[:1] if message.is_instruction)
            self.messages.insert(place, Message.of("user", task))
            self.decisions = {index + 1: each for index, each in self.decisions.items()}
            self.task = task

    def write(self, folder: Path, source: str) -> Run:
        """Write the record."""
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
                given = {"proposal": message.chat} | self.decisions[index]
                event = record.add(DecisionEvent.of(Decision(message=message.chat, **given)))
                open_calls = [(call.id, (event, n)) for n, call in enumerate(message.calls)]
                continue
            own = next((c for c in open_calls if c[0] == message.chat.get("tool_call_id")), None)
            open_calls = [each for each in open_calls if each is not own]
            record.add(MessageEvent(author=message.role, message=message.chat, call=own and own[1]))
        last = self.messages[-1]
        answer = last.text if last.role == "assistant" and not last.calls else None
        return record.update(status="imported", answer=answer, ended=record.run.started)


def actor_usage(used: Usage) -> Json:
    """Return a step's `usage`, which a log may leave empty."""
    return {"actor": used} if used.total_tokens else {}


def chat_usage(response: Json) -> Json:
    """Return a step's `usage`, from the chat completion that made it."""
    used = response.get("usage") or {}
    return actor_usage(read_usage(used).changed(cost_usd=used.get("cost")))


def _plain(message: Message) -> Message:
    """Keep what any model could be shown, and none of an agent's own bookkeeping."""
    fields: Json = {"reasoning_content": thought} if (thought := message.reasoning.strip()) else {}
    if (role := message.role.strip().lower()) not in _ROLES:
        raise ValueError(f"unknown role {message.role!r:.40}")
    if role in ("tool", "function"):
        return Message.of("tool", message.text, tool_call_id=message.chat.get("tool_call_id") or "")
    return Message.of(role, message.text, message.calls, **fields)
