"""The loop as a LangGraph graph.

propose -> judge -> (noisy?) revise -> act -> propose ...
propose -> select -> act -> propose ...
"""

import asyncio
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from editact.config.loading import Config, load_settings
from editact.core.concurrency import run_sync
from editact.core.errors import InputError
from editact.core.protocols import Model
from editact.core.usage import Usage, add_usage, metered
from editact.editing.editor import Editor
from editact.loop.agent import Agent, pending
from editact.loop.budget import spent, time_up_at
from editact.loop.models import AgentModels
from editact.loop.state import State, as_input
from editact.loop.toolset import Toolset

Graph = CompiledStateGraph[State, None, State, State]


def build_graph(
    tools: Iterable[Any] = (),
    *,
    config: Config = None,
    actor: Model | Mapping[str, Any] | None = None,
    editor: Editor | None = None,
    checkpointer: BaseCheckpointSaver[Any] | None = None,
    **settings: Any,
) -> Graph:
    """Compile the loop over your tools: `Tool`s, typed functions or LangChain tools.

    Invoke or stream it, sync or async, with `{"messages": [...]}` in OpenAI's chat format.
    `actor` takes that section's settings or your own `Model`. Any other setting is a keyword.
    """
    if isinstance(actor, Mapping):
        settings["actor"], actor = actor, None
    models = AgentModels(load_settings(config, **settings), actor, editor)
    if models.strategy.attempts > 1:
        raise InputError(
            f"{models.settings.strategy} needs a new sandbox for each run; use run_task"
        )
    toolset = Toolset(models)
    weakref.finalize(models, toolset.close, wait=False)
    return compile_agent(Agent(models, [*tools, *toolset.tools]), checkpointer)


def compile_agent(agent: Agent, checkpointer: BaseCheckpointSaver[Any] | None = None) -> Graph:
    """Wire an agent's steps together."""

    def after_propose(state: State) -> str:
        if state["notes"]:
            return "select"
        # A cut turn never runs, so there is nothing to judge.
        return "judge" if agent.review and not state["cut"] else "act"

    def after_judge(state: State) -> str:
        return "revise" if agent.review and agent.review.needs_revision(pending(state)) else "act"

    selects = agent.models.strategy.proposals > 1
    second = ["judge"] if agent.review else ["select"] if selects else []
    routes: dict[str, tuple[Callable[[State], str], list[str]]] = {
        "propose": (after_propose, [*second, "act"]),
        "act": (lambda _: "propose", ["propose"]),
    }
    if agent.review:
        routes["judge"] = (after_judge, ["revise", "act"])
        routes["revise"] = (lambda _: "act", ["act"])
    if selects:
        routes["select"] = (lambda _: "act", ["act"])

    graph = StateGraph(State)
    graph.add_edge(START, "propose")
    for name, (route, targets) in routes.items():
        graph.add_node(name, _Node(agent, name))
        graph.add_conditional_edges(name, _Route(route), [*targets, END])
    limit = len(routes) * (agent.budget.steps + 1)
    compiled = graph.compile(checkpointer, name="editact")
    compiled.__class__ = _Graph
    return compiled.with_config(recursion_limit=limit)


class _Graph(Graph):
    """Prepares each new input. `invoke` and all other ways in go through these two methods."""

    def stream(self, input: Any, *arguments: Any, **options: Any) -> Any:
        return super().stream(as_input(input), *arguments, **options)

    def astream(self, input: Any, *arguments: Any, **options: Any) -> Any:
        return super().astream(as_input(input), *arguments, **options)


class _Node(Runnable[State, State]):
    """One step of the agent, with its time and usage counted against the budget."""

    def __init__(self, agent: Agent, name: str) -> None:
        self.name, self._agent = name, agent
        self._step: Callable[[State], Awaitable[State]] = getattr(agent, name)

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> State:
        return run_sync(self.ainvoke(input))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> State:
        budget = self._agent.budget
        state, update = input, State()
        # `act` watches the clock itself, so that no call is left without a result.
        limit = asyncio.timeout_at(None if self.name == "act" else time_up_at(budget, state))
        started = time.monotonic()
        with metered() as usage:
            try:
                async with limit:
                    update |= await self._step(state)
            except TimeoutError:
                if not limit.expired():
                    raise
                update |= State(status="time_budget", pending=None)
        update["seconds"] = (state | update)["seconds"] + time.monotonic() - started
        if usage:
            before = {role: Usage(**used) for role, used in state["usage"].items()}
            update["usage"] = {r: used.model_dump() for r, used in add_usage(before, usage).items()}
        if update.get("status") == "running" and self.name == "act":
            update["status"] = spent(budget, state | update) or "running"
        if update.get("status", "running") != "running":
            self._agent.histories.forget(state["messages"])
        return update


class _Route(Runnable[State, str]):
    """A choice of the next node. LangGraph would send a plain function to a thread and back."""

    def __init__(self, choose: Callable[[State], str]) -> None:
        self.name, self._choose = "route", choose

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> str:
        return self._choose(input) if input["status"] == "running" else END

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> str:
        return self.invoke(input)
