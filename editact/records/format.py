"""The stored format. `docs/records.md` describes it."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field

from editact.core.decisions import Decision
from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.core.usage import Usage, add_usage

FORMAT_VERSION = 1
RUN_FILE, EVENTS_FILE, PATCH_FILE = "run.json", "events.jsonl", "changes.patch"

Status = Literal[
    "running",
    "logged",
    "imported",
    "finished",
    "held",
    "step_budget",
    "time_budget",
    "token_budget",
    "cost_budget",
    "interrupted",
    "error",
]


class BaseEvent(Frozen):
    """What every event has. Following `parent` back gives the conversation up to that event."""

    id: int = 0
    parent: int | None = None
    time: float = 0
    author: str
    simulated: bool = False
    extra: Json = {}


class MessageEvent(BaseEvent):
    """A message of any role. A tool's result names its call by `call`: an event and a position."""

    type: Literal["message"] = "message"
    message: Json
    call: tuple[int, int] | None = None


class ToolsEvent(BaseEvent):
    """The tools on offer from here on."""

    type: Literal["tools"] = "tools"
    tools: list[Json]


class HistoryEvent(BaseEvent):
    """The client rewrote or compacted its history.

    Each item is a message, or a range `[start, stop)` of the history as it stood at the parent.
    """

    type: Literal["history"] = "history"
    items: list[tuple[int, int] | Json]


class DecisionEvent(BaseEvent):
    """One turn of the actor. The decision's `message` is what entered the history."""

    type: Literal["decision"] = "decision"
    decision: Decision

    @classmethod
    def of(cls, decision: Decision) -> Self:
        """Make the event, with whoever wrote the committed turn as its author."""
        edited = decision.intervention in ("rewrite", "hold")
        return cls(author="reviser" if edited else "actor", decision=decision)


Event = Annotated[
    MessageEvent | ToolsEvent | HistoryEvent | DecisionEvent, Field(discriminator="type")
]


class Run(Frozen):
    """`run.json`: what a run was given, and how it ended."""

    version: int = FORMAT_VERSION
    task: str
    conversation_id: str | None = None
    settings: Json = {}
    started: float = 0
    ended: float | None = None
    status: Status = "running"
    answer: str | None = None
    error: str | None = None
    reward: float | None = None
    simulated: bool = False
    steps: int = 0
    rewrites: int = 0
    fallbacks: int = 0
    holds: int = 0
    usage: dict[str, Usage] = {}
    extra: Json = {}

    @property
    def passed(self) -> bool:
        """Whether a verifier gave the full reward, for work that was really done."""
        return self.reward is not None and self.reward >= 1 and not self.simulated

    @property
    def task_key(self) -> str:
        """What the runs of one task have in common: its id, or else its wording."""
        return str(self.extra.get("task_id") or " ".join(self.task.split()))

    def counting(self, events: Iterable[Event]) -> Self:
        """Return the run with these events added to its totals."""
        run = self
        for event in events:
            if isinstance(event, DecisionEvent):
                intervention = event.decision.intervention
                run = run.changed(
                    steps=run.steps + 1,
                    rewrites=run.rewrites + (intervention == "rewrite"),
                    fallbacks=run.fallbacks + (intervention == "fallback"),
                    holds=run.holds + (intervention == "hold"),
                    usage=add_usage(run.usage, event.decision.usage),
                )
        return run
