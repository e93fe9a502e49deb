"""The steps of the loop: propose, judge, revise and act; or for Best@N, select."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

from editact.config.settings import Budget
from editact.core.decisions import Decision, Step
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, task_in
from editact.core.progress import show_status
from editact.core.usage import add_usage, metered
from editact.editing.policy import matches
from editact.editing.selector import all_alike
from editact.loop.budget import time_up_at
from editact.loop.models import AgentModels
from editact.loop.state import Histories, State
from editact.loop.strategies import ablations
from editact.loop.strategies.lookahead import foresee
from editact.loop.toolbox import Outcome, StandIn, Toolbox, for_a_small_model
from editact.records.format import DecisionEvent, Event, MessageEvent
from editact.records.writer import RunWriter
from editact.world.control import Scene
from editact.world.domains import domain_of
from editact.world.predictor import Briefing, Prediction
from editact.world.turns import exchanges_in

T = TypeVar("T")

CUT = Outcome("Error: your reply hit the token cap, so nothing ran. Write less in one turn.")
AFTER_FINISH = Outcome("Not run: the task had already been finished.")
OUT_OF_TIME = Outcome("Stopped: the run's time is up.")


class Agent:
    """A models, with the tools and the budget of one run. In a simulation, no tool is called."""

    def __init__(
        self,
        models: AgentModels,
        tools: Iterable[Any],
        budget: Budget | None = None,
        scene: Scene | None = None,
    ) -> None:
        """With a `scene`, the simulated domain's tools are offered too."""
        self.models, self.actor, self.review = models, models.actor, models.review
        self.budget, self._scene = budget or models.settings.budget, scene or Scene()
        self.toolbox = Toolbox([*tools, *models.settings.tools], models.settings)
        if models.world and (scene is not None or not self.toolbox.specs):
            self.toolbox.add(models.world.domain.tools_beside(self.toolbox.specs))
        if models.actor.model.writes_text:
            self.toolbox.keep(for_a_small_model(self.toolbox.specs))
        self.system = models.actor.system(self.toolbox.specs)
        self.histories = Histories()
        self.record: RunWriter | None = None

    async def propose(self, state: State) -> State:
        """Ask the actor for a turn, or for several to choose from."""
        show_status(f"step {state['steps'] + 1}: propose")
        started = time.perf_counter()
        history, tools = self._history(state), self.toolbox.specs
        with metered() as usage:
            warm = self.review.warm(history, tools) if self.review else asyncio.sleep(0)
            async with _meanwhile(warm) as warming:
                replies = await self.actor.sample(history, tools, self.models.strategy.proposals)
                seconds = {"actor": time.perf_counter() - started}
                await warming  # Or the verdict could land on a slot that has not read it.
        turns = [reply.message.chat for reply in replies]
        decision = Decision(message=turns[0], proposal=turns[0], usage=usage, seconds=seconds)
        notes = {"candidates": turns} if len(turns) > 1 else {}
        return State(pending=decision.model_dump(), cut=replies[0].cut, notes=notes, ahead=[])

    async def select(self, state: State) -> State:
        """Keep one of the proposed turns."""
        assert self.models.selector
        show_status(f"step {state['steps'] + 1}: select")
        proposed, turns = pending(state), state["notes"]["candidates"]
        started, candidates = time.perf_counter(), list(map(Message.from_chat, turns))
        with metered() as usage:
            foreseen, blind = await self._foreseen(state, candidates)
            shown = [
                [turn, *(Message.of("tool", each.text) for each in results)]
                for turn, results in zip(candidates, foreseen, strict=True)
            ]
            choice = await self.models.selector.best_turn(self._history(state), shown)
        decision = proposed.changed(
            message=turns[choice.position],
            proposal=turns[choice.position],
            intervention="fallback" if choice.fallback or blind else "none",
            reason=choice.fallback or blind,
            usage=add_usage(proposed.usage, usage),
            seconds=proposed.seconds | {"selector": time.perf_counter() - started},
        )
        notes = {"candidates": turns, "chosen": choice.position + 1, "reason": choice.reason}
        if any(foreseen):
            notes["simulated"] = [[{"text": p.text} | p.notes for p in each] for each in foreseen]
        return State(pending=decision.model_dump(), notes=notes)

    async def judge(self, state: State) -> State:
        """Label the proposed turn."""
        assert self.review
        show_status(f"step {state['steps'] + 1}: judge")
        proposed = pending(state)
        step = self._step(state, proposed)
        async with _meanwhile(self._run_ahead(step.proposal.calls)) as results:
            judged = await self.review.judge(step)
            ahead = [] if judged.label == "noisy" else await results
        usage, seconds = add_usage(proposed.usage, judged.usage), proposed.seconds | judged.seconds
        return State(pending=judged.changed(usage=usage, seconds=seconds).model_dump(), ahead=ahead)

    async def revise(self, state: State) -> State:
        """Replace the noisy turn."""
        assert self.review
        show_status(f"step {state['steps'] + 1}: revise")
        judged, kind = pending(state), self.models.strategy.kind
        step = self._step(state, judged)
        revised = await ablations.replace(kind, self.review, self.actor, step, judged)
        return State(pending=revised.model_dump())

    async def act(self, state: State) -> State:
        """Commit the turn, and run its calls in order. Each call gets a result."""
        show_status(f"step {state['steps'] + 1}: act")
        decision = pending(state)
        turn = Message.from_chat(decision.message)
        event = self._write(self._event(decision, state["notes"]))
        messages: list[Json] = [turn.chat]
        answer = None if turn.calls else turn.text.strip()
        # What each call gets in place of running: a refusal, or its result from running ahead.
        settled: Iterator[Outcome] = repeat(CUT) if state["cut"] else map(Outcome, state["ahead"])
        ending = "held" if decision.intervention == "hold" else "finished"
        deadline = time_up_at(self.budget, state)
        for position, call in enumerate(turn.calls):
            stand_in = self._stand_in(state, messages)
            outcome = next(settled, None) or await self._run(
                call, len(turn.calls), deadline, stand_in
            )
            if outcome.ends_run:
                answer, settled = outcome.text, repeat(AFTER_FINISH)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": outcome.text})
            result = MessageEvent(author="tool", message=messages[-1], call=(event, position))
            self._write(result.changed(extra=outcome.notes) if outcome.notes else result)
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

    async def _run(
        self, call: ToolCall, of: int, deadline: float | None, stand_in: StandIn | None
    ) -> Outcome:
        if deadline is not None and asyncio.get_running_loop().time() >= deadline:
            return OUT_OF_TIME
        try:
            async with asyncio.timeout_at(deadline):
                return await self.toolbox.run(call, self.actor.model.context_tokens // of, stand_in)
        except TimeoutError:
            return OUT_OF_TIME

    async def _run_ahead(self, calls: Sequence[ToolCall]) -> list[str]:
        """With `run_ahead`, run a turn that only reads before its verdict is in."""
        settings = self.models.settings
        if not settings.run_ahead or self.models.world:
            return []
        if any(
            self.toolbox.ends_run(c) or not matches(c.name, settings.read_only_tools) for c in calls
        ):
            return []
        return [(await self._run(call, len(calls), None, None)).text for call in calls]

    def _stand_in(self, state: State, this_turn: list[Json]) -> StandIn | None:
        if self.models.world is None:
            return None
        history = [*self._history(state), *map(Message.from_chat, this_turn)]
        scene = self._scene._replace(task=task_in(history), tools=self.toolbox.specs)
        return partial(
            self.models.world.observe, scene, exchanges_in(history, self.models.settings)
        )

    async def _foreseen(
        self, state: State, turns: list[Message]
    ) -> tuple[list[list[Prediction]], str]:
        models, history, tools = self.models, self._history(state), self.toolbox.specs
        if not (models.looks_ahead and models.predictor) or all_alike(turns):
            return [[] for _ in turns], ""
        told = models.settings.simulation
        domain, task = domain_of(models.settings, tools), task_in(history)
        briefing = Briefing(domain, tools, task, told.state, told.instruction)
        calls = [[c for c in turn.calls if not self.toolbox.ends_run(c)] for turn in turns]
        return await foresee(
            models.predictor, briefing, exchanges_in(history, models.settings), calls
        )

    def _history(self, state: State) -> list[Message]:
        history = self.histories.view(state["messages"])
        return history if history and history[0].is_instruction else [self.system, *history]

    def _step(self, state: State, decision: Decision) -> Step:
        proposal = Message.from_chat(decision.proposal)
        return Step(history=self._history(state), proposal=proposal, tools=self.toolbox.specs)

    def _event(self, decision: Decision, notes: Json) -> DecisionEvent:
        event = DecisionEvent.of(decision)
        if self.models.strategy.kind in ("resample", "hint") and decision.intervention == "rewrite":
            return event.changed(author="actor")
        return event.changed(extra=notes) if notes else event

    def _write(self, event: Event) -> int:
        return self.record.add(event) if self.record else 0


def pending(state: State) -> Decision:
    """Return the decision that is on its way through the graph."""
    return Decision.model_validate(state["pending"])


@asynccontextmanager
async def _meanwhile(work: Coroutine[Any, Any, T]) -> AsyncIterator[asyncio.Task[T]]:
    """Do some work beside the block. Unless the block awaits it, it is dropped, with any error."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
