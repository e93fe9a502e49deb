"""The four nodes of the loop: propose, judge, revise and act."""

from collections.abc import Iterable
from typing import Any

from editact.config.sections.runs import Budget
from editact.core.decisions import Decision, Step, measured, with_cost
from editact.core.messages import Message
from editact.editing.editor import Editor
from editact.loop.models import AgentModels
from editact.loop.state import Histories, State, pending, proposed, time_up_at
from editact.loop.toolbox import SimulatedToolbox, Toolbox, for_a_small_model
from editact.loop.trial import SandboxTrial
from editact.records.format import DecisionEvent, Event, MessageEvent
from editact.records.writer import RunWriter
from editact.tools import marked_if_sandboxed
from editact.world.predictor import Scene

_GO_ON = {"role": "user", "content": "Go on in a way that keeps the rule.", "origin": "harness"}


class Agent:
    """A strategy's models, with the tools and the budget of one run.

    Each node takes the graph's state and returns an update to it.
    """

    def __init__(
        self,
        models: AgentModels,
        tools: Iterable[Any],
        budget: Budget | None = None,
        scene: Scene | None = None,
    ) -> None:
        self.models, self.actor, settings = models, models.actor, models.settings
        self.budget, tools = budget or settings.budget, [*tools, *settings.tools]
        self.toolbox = (
            SimulatedToolbox(tools, models, scene) if models.world else Toolbox(tools, models)
        )
        if self.actor.model.writes_text or not settings.file_editor:
            self.toolbox.specs = tuple(for_a_small_model(self.toolbox.specs))
        self.system = self.actor.system(self.toolbox.specs)
        self.histories = Histories()
        self.record: RunWriter | None = None

    async def propose(self, state: State) -> State:
        """Ask the actor for a turn."""
        with measured("actor") as cost:
            reply = await self.actor.propose(self.history(state), self.toolbox.specs)
        return proposed(with_cost(Decision.unchanged(reply.message.chat), cost), reply.cut)

    async def judge(self, state: State) -> State:
        """Label the proposed turn."""
        editor, step = self.editor, self.step(state)
        decision = with_cost(await editor.reviewer.judge(step), pending(state))
        if not editor.reviewer.needs_revision(decision):
            decision = await editor.settle(step, decision)
        return State(pending=decision.model_dump())

    async def revise(self, state: State) -> State:
        """Replace the noisy turn."""
        return await self.revise_with(self.toolbox, state)

    async def revise_with(self, toolbox: Toolbox, state: State) -> State:
        """Replace the noisy turn, with these tools for any revision that is tried first."""
        editor, step = self.editor, self.step(state)
        is_tried = editor.settings.reviser.try_first and toolbox.runs_tools
        trial = SandboxTrial(toolbox, editor.reviewer) if is_tried else None
        decision = await editor.reviewer.revise(step, pending(state), trial)
        decision = await editor.settle(step, decision)
        results = trial.results if trial and decision.intervention == "rewrite" else []
        return State(pending=decision.model_dump(), results=results)

    async def act(self, state: State) -> State:
        """Commit the turn, and run its calls in order."""
        decision = pending(state)
        turn = Message.from_chat(decision.message)
        event = self.write(DecisionEvent.of(decision).changed(**state["event_fields"]))
        messages, answer = [turn.chat], None if turn.calls else turn.text.strip()
        if decision.intervention == "hold" and decision.broken_rules:
            self.write(MessageEvent(author="loop", message=_GO_ON))
            messages, answer = [turn.chat, _GO_ON], None
        deadline = time_up_at(self.budget, state)
        results = self.toolbox.run_turn(turn, self.history(state), state["results"], deadline)
        async for call, result in results:
            message, position = result.message(call), (event, len(messages) - 1)
            self.write(
                MessageEvent(author="tool", message=message, call=position, extra=result.notes)
            )
            messages.append(message)
            answer = result.text if result.ends_run else answer
        ending = "held" if decision.intervention == "hold" else "finished"
        return State(
            messages=tuple(messages),
            pending=None,
            simulated=self.models.world is not None,
            status="running" if answer is None else ending,
            answer=answer,
            steps=state["steps"] + 1,
            rewrites=state["rewrites"] + (decision.intervention == "rewrite"),
            fallbacks=state["fallbacks"] + (decision.intervention == "fallback"),
        )

    @property
    def editor(self) -> Editor:
        """The editor, for the nodes that only a strategy with one has."""
        assert self.models.editor
        return self.models.editor

    def history(self, state: State) -> list[Message]:
        """Return the committed messages, after a system prompt."""
        history = self.histories.view(state["messages"])
        return history if history and history[0].is_instruction else [self.system, *history]

    def step(self, state: State) -> Step:
        """Return the pending proposal, with its history and tools."""
        proposal = Message.from_chat(pending(state).proposal)
        tools = marked_if_sandboxed(self.toolbox.specs, self.models.world is not None)
        return Step(history=self.history(state), proposal=proposal, tools=tools)

    def write(self, event: Event) -> int:
        """Add an event to the run's record, if there is one, and return the event's id."""
        return self.record.add(event) if self.record else 0
