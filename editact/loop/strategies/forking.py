"""An agent that reviews a recorded ReAct run, and goes on by itself from its first changed turn."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from editact.config.sections.runs import Budget
from editact.core.decisions import Decision
from editact.core.errors import EditActError
from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.usage import Usage, add_usage, charge
from editact.loop.agent import Agent
from editact.loop.models import AgentModels
from editact.loop.state import CUT, State, pending, proposed
from editact.loop.toolbox import Toolbox, ToolResult
from editact.records.format import DecisionEvent, Event, MessageEvent


class RecordedStep(NamedTuple):
    """A turn of a recorded run, with its calls' results and the time and tokens that they took."""

    decision: Decision
    results: list[MessageEvent]
    tool_seconds: float = 0
    tool_usage: dict[str, Usage] = {}

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """The turn's calls."""
        return Message.from_chat(self.decision.message).calls

    @property
    def is_cut(self) -> bool:
        """Whether the turn hit the token cap, so that none of its calls ran."""
        return any(result.message["content"] == CUT for result in self.results)


def recorded_steps(events: Iterable[Event]) -> list[RecordedStep]:
    """Group the events of a run of our own loop into steps."""
    steps: list[RecordedStep] = []
    acted = 0.0
    for event in events:
        if isinstance(event, DecisionEvent):
            steps.append(RecordedStep(event.decision, []))
            acted = event.time
        elif isinstance(event, MessageEvent) and event.call:
            steps[-1].results.append(event)
            steps[-1] = steps[-1]._replace(tool_seconds=event.time - acted)
    return steps


class ForkingAgent(Agent):
    """Takes turns and results from a recorded run until a review changes a turn.

    Each recorded step counts against the budget with the time and tokens that it first took.

    Args:
        models: The models of a strategy that judges.
        budget: The budget of the whole run.
        tools: The tools that the recorded run was offered.
        steps: The recorded steps.
        answer: The recorded run's answer, if it gave one.
        restore: Given a number of steps, returns an agent whose tools are in the state after them.

    Attributes:
        shared_steps: How many recorded turns it has committed, with their recorded results.
        shared_usage, shared_seconds: What all that it has taken from the recorded run cost.
        changed: The first decision that changed a turn, once there is one.
    """

    def __init__(
        self,
        models: AgentModels,
        budget: Budget,
        tools: Sequence[ToolSpec],
        steps: Sequence[RecordedStep],
        answer: str | None,
        restore: Callable[[int], Awaitable[Agent]],
    ) -> None:
        super().__init__(models, [], budget)
        self.toolbox = self._recorded = _RecordedToolbox([], models)
        self.toolbox.specs, self.system = tuple(tools), self.actor.system(tools)
        self._steps, self._answer, self._restore = steps, answer, restore
        self.shared_steps, self.shared_usage, self.shared_seconds = 0, dict[str, Usage](), 0.0
        self.changed: Decision | None = None
        self._restored: tuple[int, Toolbox] | None = None

    async def propose(self, state: State) -> State:
        """Propose the recorded turn, with no call to the actor."""
        if self.changed:
            return await super().propose(state)
        if self.shared_steps == len(self._steps):
            return State(status="interrupted")  # The recorded run broke off here.
        step = self._steps[self.shared_steps]
        spent = self._share(state, step.decision.usage, step.decision.seconds.get("actor", 0))
        return proposed(step.decision, step.is_cut) | spent

    async def revise(self, state: State) -> State:
        """Restore the tools first, if a revision may have to be tried with them."""
        if self.changed or not self.editor.settings.reviser.try_first:
            return await super().revise(state)
        toolbox, started = self.toolbox, time.monotonic()
        with suppress(EditActError):  # If the turn is changed, `act` meets it again.
            toolbox = await self._live_toolbox()
        restoring = time.monotonic() - started
        return await self.revise_with(toolbox, state) | State(seconds=state["seconds"] - restoring)

    async def act(self, state: State) -> State:
        """Take over the recorded results, or restore the tools if the turn was changed."""
        if self.changed:
            return await super().act(state)
        if _is_changed(decision := pending(state)):
            return await self._fork(state, decision)
        step = self._steps[self.shared_steps]
        self.shared_steps += 1
        self._recorded.results = step.results
        self._recorded.answer = self._answer if self.shared_steps == len(self._steps) else None
        spent = self._share(state, step.tool_usage, step.tool_seconds)
        return await super().act(state) | spent

    def _share(self, state: State, usage: dict[str, Usage], seconds: float) -> State:
        charge(usage)
        self.shared_usage = add_usage(self.shared_usage, usage)
        self.shared_seconds += seconds
        return State(seconds=state["seconds"] + seconds)

    async def _live_toolbox(self) -> Toolbox:
        """Return tools in the state after the shared steps."""
        if self._restored is None or self._restored[0] != self.shared_steps:
            self._restored = self.shared_steps, (await self._restore(self.shared_steps)).toolbox
        return self._restored[1]

    async def _fork(self, state: State, decision: Decision) -> State:
        self.changed, started = decision, time.monotonic()
        try:
            self.toolbox = await self._live_toolbox()
        except Exception:
            # The record still shows both turns.
            self.write(DecisionEvent.of(decision).changed(**state["event_fields"]))
            raise
        restoring = time.monotonic() - started
        return await super().act(state) | State(seconds=state["seconds"] - restoring)


class _RecordedToolbox(Toolbox):
    """Answers a turn with the recorded `results`. `answer` is set at the last recorded step."""

    runs_tools = False
    results: Sequence[MessageEvent] = ()
    answer: str | None = None

    async def run_turn(
        self, turn: Message, history: list[Message], known: Sequence[str], deadline: float | None
    ) -> AsyncIterator[tuple[ToolCall, ToolResult]]:
        for call, result in zip(turn.calls, self.results, strict=True):
            text = result.message["content"]
            # A call to finish that was refused, or that failed, did not end the recorded run.
            ends_run = text == self.answer and self.ends_run(call)
            yield call, ToolResult(text, ends_run, result.extra, result.message.get("is_error"))


def _is_changed(decision: Decision) -> bool:
    """A second sample that equals the first, ids apart, changes nothing."""
    if decision.intervention not in ("rewrite", "hold"):
        return False
    before, after = map(Message.from_chat, (decision.proposal, decision.message))
    return not (
        decision.intervention == "rewrite"
        and (before.text, before.reasoning) == (after.text, after.reasoning)
        and len(before.calls) == len(after.calls)
        and all(map(ToolCall.same_as, before.calls, after.calls))
    )
