"""One run of a strategy that judges, made from the ReAct run of the same task and trial."""

import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from editact.compare.attempt import Attempt
from editact.compare.forking.restoring import NotRestoredError, Snapshots, restore
from editact.compare.results import Fork, check_of, subtract_usage
from editact.core.messages import ToolSpec
from editact.core.usage import add_usage
from editact.io.files import write_whole
from editact.loop.agent import Agent
from editact.loop.recording import record_attempt, run_agent
from editact.loop.strategies.forking import ForkingAgent, RecordedStep, recorded_steps
from editact.records.format import PATCH_FILE, Run, ToolsEvent
from editact.records.reader import read_events, read_run
from editact.records.writer import RunWriter
from editact.tasks.grading import WORK_FILE
from editact.tasks.task_sandbox import TaskSandbox

KEPT_DIFFERENCES = 10


class SharedRun(NamedTuple):
    """Picklable, for Ray workers. `work` holds the patch or the files that were graded."""

    strategy: str
    run: Run
    tools: list[ToolSpec]
    steps: list[RecordedStep]
    snapshots: Snapshots
    work: dict[str, bytes]

    @classmethod
    def read(cls, strategy: str, folder: Path) -> Self:
        """Read a run's folder, or raise `InputError` if a file is missing or damaged."""
        events, snapshots = list(read_events(folder)), Snapshots.read(folder)
        chats = next((event.tools for event in events if isinstance(event, ToolsEvent)), [])
        steps = [
            step._replace(tool_usage=usage)
            for step, usage in zip(recorded_steps(events), snapshots.tool_usage, strict=True)
        ]
        files = (folder / name for name in (PATCH_FILE, WORK_FILE))
        work = {file.name: file.read_bytes() for file in files if file.exists()}
        tools = list(map(ToolSpec.from_chat, chats))
        return cls(strategy, read_run(folder), tools, steps, snapshots, work)


class ForkedRun:
    """Reviews the ReAct run's steps, and starts a sandbox only to change a turn.

    Its record is an ordinary run's, with the shared time and tokens, and a `Fork` in `extra.fork`.
    """

    def __init__(self, attempt: Attempt, shared: SharedRun) -> None:
        self._attempt, self._shared = attempt, shared
        self._fork = Fork(base=shared.strategy)
        self._stack = AsyncExitStack()
        self._task_sandbox: TaskSandbox | None = None
        self._agent = ForkingAgent(
            attempt.variant.models,
            attempt.budget,
            shared.tools,
            shared.steps,
            shared.run.answer,
            self._restore,
        )

    @property
    def fork(self) -> Fork:
        """What it has shared with the ReAct run so far."""
        agent = self._agent
        check = check_of(agent.changed, agent.models.settings.judge.kind) if agent.changed else ""
        usage, seconds = agent.shared_usage, agent.shared_seconds
        return self._fork.changed(check=check, shared_usage=usage, shared_seconds=seconds)

    async def run(self) -> Run:
        """Run and grade it. It gets no reward if its restored state differed."""
        agent, record = self._agent, self._attempt.new_record(None)
        async with self._stack:
            with suppress(NotRestoredError):
                await record_attempt(record, run_agent(agent, record))
            # Restoring repeats steps whose time is already counted in the shared part.
            ended = (record.run.ended or 0) - self._fork.restore_seconds
            if not agent.changed:
                if agent.shared_steps == len(self._shared.steps):
                    return self._copy_shared_result(record, ended)
                with suppress(NotRestoredError):  # Judging used up the budget before the end.
                    await self._restore(agent.shared_steps)
            run = self._save(record, self.fork, ended)
            if self._fork.differences:
                return run
            return await self._attempt.grade(run, self._task_sandbox)

    def _copy_shared_result(self, record: RunWriter, ended: float) -> Run:
        base, fork = self._shared.run, Fork(base=self._shared.strategy)
        unshared = subtract_usage(base.usage, self._agent.shared_usage)
        for name, content in self._shared.work.items():
            write_whole(record.folder / name, content)
        record.run = record.run.changed(
            **base.model_dump(include={"status", "answer", "error", "reward"}),
            usage=add_usage(record.run.usage, unshared),
            extra=base.extra | record.run.extra,
        )
        seconds = (base.ended or base.started) - base.started
        whole = fork.changed(shared_usage=base.usage, shared_seconds=seconds)
        return self._save(record, whole, ended)

    def _save(self, record: RunWriter, fork: Fork, ended: float) -> Run:
        return record.update(
            settings=record.run.settings | {"sandbox": self._shared.run.settings["sandbox"]},
            ended=ended + fork.shared_seconds,
            extra=record.run.extra | {"fork": fork.model_dump()},
        )

    async def _restore(self, steps: int) -> Agent:
        """Return an agent whose tools are in the state after this many of the shared steps."""
        attempt, started = self._attempt, time.monotonic()
        await self._stack.aclose()  # An earlier step's, where every try failed.
        setup = await self._stack.enter_async_context(attempt.tools())
        self._task_sandbox = setup.task_sandbox
        agent = Agent(attempt.variant.models, setup.tools, attempt.budget, setup.scene)
        shared = self._shared
        differences = await restore(agent, shared.steps[:steps], shared.snapshots, setup)
        self._fork = self._fork.changed(
            step=steps + 1,
            differences=(differences or [])[:KEPT_DIFFERENCES],
            files_checked=differences is not None,
            restore_seconds=self._fork.restore_seconds + time.monotonic() - started,
        )
        if differences:
            raise NotRestoredError(
                f"the restored state differs from the original: {differences[0]}"
            )
        return agent
