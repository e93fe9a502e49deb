"""The stored format of a run and its events."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator

from editact.core.decisions import Decision
from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.core.usage import Usage, add_usage

RUN_FILE, EVENTS_FILE, PATCH_FILE = "run.json", "events.jsonl", "changes.patch"
# In a decision log, what reviews have spent on each day.
SPENT_FOLDER = ".spent"
# Empty files, which mark a log that an editor has opened, and one that `prune` fills.
OPENED_FILE, ARCHIVE_FILE = ".opened", ".archive"
# It holds the time at which the latest pruned conversation of a rollout began.
PRUNED_FILE = ".pruned"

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
    """The fields of every event.

    Attributes:
        id: Its number in the run, from 1.
        parent: The event before it. Following these back gives the conversation so far.
        time: When it was written, in seconds since the epoch.
        author: Who produced it, such as `actor`, `reviser`, `user` or `tool`.
        simulated: Whether a model predicted it, and nothing ran.
        extra: Any other data.
    """

    id: int = 0
    parent: int | None = None
    time: float = 0
    author: str
    simulated: bool = False
    extra: Json = Field(default_factory=dict)


class MessageEvent(BaseEvent):
    """A message of any role. In a tool's result, `call` is the call's event id and position."""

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

    @field_validator("decision", mode="before")
    @classmethod
    def _add_failed_role(cls, stored: Any) -> Any:
        """Decisions stored before `failed_role` existed say it only in their `reason`."""
        if isinstance(stored, dict) and "failed_role" not in stored:
            for role in ("judge", "reviser"):
                if str(stored.get("reason")).startswith(f"the {role} failed"):
                    return stored | {"failed_role": role}
        return stored

    @classmethod
    def of(cls, decision: Decision, **fields: Any) -> Self:
        """Make the event, with whoever wrote the committed turn as its author."""
        edited = decision.intervention in ("rewrite", "hold")
        return cls(author="reviser" if edited else "actor", decision=decision, **fields)


Event = Annotated[
    MessageEvent | ToolsEvent | HistoryEvent | DecisionEvent, Field(discriminator="type")
]


class Run(Frozen):
    """The contents of `run.json`: what a run was given, and how it ended.

    Attributes:
        version: The version of the stored format.
        task: The instruction that the agent got.
        conversation_id: The caller's id, in a decision log.
        settings: The settings, without secrets.
        started: When it began, in seconds since the epoch.
        ended: When it ended, if it has.
        status: Why it ended, or else `running`, `logged` or `imported`.
        answer: The agent's final answer.
        error: What went wrong, if the status is `error`.
        reward: The verifier's score, if there is one.
        simulated: Whether a model predicted the tools' results.
        steps: How many turns the actor took.
        rewrites: How many turns were replaced by a revision.
        fallbacks: How many turns went ahead because the judge or reviser failed.
        holds: How many steps were held, for a rule or a protected tool.
        usage: Calls, tokens and cost, by role.
        extra: Any other data, such as `task_id`.
    """

    version: int = 1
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

    @property
    def strategy(self) -> str | None:
        """How its turns were chosen, such as `react` or `editact@careful`, if that is known."""
        return self.extra.get("strategy") or self.settings.get("strategy")

    def counting(self, events: Iterable[Event]) -> Self:
        """Return the run with these events added to its totals."""
        interventions, usage = list[str](), self.usage
        for event in events:
            if isinstance(event, DecisionEvent):
                interventions.append(event.decision.intervention)
                usage = add_usage(usage, event.decision.usage)
        if not interventions:
            return self
        return self.changed(
            steps=self.steps + len(interventions),
            rewrites=self.rewrites + interventions.count("rewrite"),
            fallbacks=self.fallbacks + interventions.count("fallback"),
            holds=self.holds + interventions.count("hold"),
            usage=usage,
        )
