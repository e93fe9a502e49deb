"""Playing an agent into a record, wherever its sandbox comes from."""

import time
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from editact.config.settings import Budget
from editact.core.errors import (
    ContextOverflowError,
    UnusableReplyError,
    describe,
)
from editact.core.jsonio import Json
from editact.core.protocols import Sandbox
from editact.core.usage import metered
from editact.io.redaction import redact
from editact.loop.agent import Agent
from editact.loop.graph import compile_agent
from editact.loop.models import AgentModels
from editact.loop.state import State
from editact.records.format import MessageEvent, Run, ToolsEvent
from editact.records.writer import RunWriter
from editact.tools import sandbox_tools


def new_run(task: str, models: AgentModels, sandbox: Sandbox | None) -> Run:
    """Describe a run, with the models and the sandbox that it really uses."""
    settings = models.settings.model_dump(mode="json")
    for role, model in models.by_role.items():
        settings[role] |= model.endpoint.model_dump(mode="json")
    settings["sandbox"]["kind"] = getattr(sandbox, "kind", models.settings.sandbox.kind)
    return Run(task=task, settings=settings, simulated=models.world is not None)


def sandboxed_agent(
    models: AgentModels, sandbox: Sandbox, tools: Iterable[Any] = (), budget: Budget | None = None
) -> Agent:
    """Return an agent that has the sandbox's tools."""
    assert not models.world
    return Agent(models, [*sandbox_tools(sandbox), *tools], budget)


async def run_agent(agent: Agent, record: RunWriter) -> Json:
    """Run the graph on the record's task, and return its status and answer."""
    agent.record = record
    opening = [agent.system.chat, {"role": "user", "content": record.run.task}]
    record.add(ToolsEvent(author="loop", tools=[tool.chat for tool in agent.toolbox.specs]))
    for message in opening:
        record.add(MessageEvent(author=message["role"], message=message))
    state = await compile_agent(agent).ainvoke(State(messages=opening))
    return {"status": state["status"], "answer": state["answer"]}


@contextmanager
def recording_status(record: RunWriter) -> Iterator[Json]:
    """However the block ends, the record says so. Put the fields of a proper end in the dict."""
    ending: Json = {"status": "interrupted"}
    with metered() as usage:
        try:
            yield ending
        except Exception as error:
            ending |= {"status": "error", "error": redact(describe(error))}
            raise
        finally:
            record.update(**{"usage": dict(usage), "ended": time.time()} | ending)


async def record_attempt(record: RunWriter, playing: Awaitable[Json]) -> None:
    """Play a run that will be verified. A model that overflows, or writes nothing, has failed."""
    with suppress(ContextOverflowError, UnusableReplyError), recording_status(record) as ending:
        ending |= await playing
