"""Running one episode: a strategy on a task, recorded and then graded."""

import shutil
from pathlib import Path
from typing import NamedTuple

from editact.compare.attempt import Attempt, TaskTools
from editact.compare.forking.restoring import SnapshotAgent
from editact.compare.forking.run import ForkedRun, SharedRun
from editact.compare.results import Episode, episode_name, review_counts
from editact.compare.variants import Variant
from editact.core.errors import TaskError, describe
from editact.core.protocols import Sandbox
from editact.core.usage import Usage, metered
from editact.loop.agent import Agent
from editact.loop.recording import record_attempt, run_agent
from editact.loop.strategies.best_of_n import attempt_folders, keep_best
from editact.records.format import Run
from editact.records.writer import RunWriter
from editact.tasks.questions import Grader
from editact.tasks.task import AnyTask
from editact.world.simulator import SimulatedSandbox


class Job(NamedTuple):
    """An episode to run. If it `is_shared`, others may fork from it, so it needs snapshots."""

    task: AnyTask
    variant: Variant
    trial: int
    grader: Grader | None = None
    is_shared: bool = False
    forks_from: SharedRun | None = None

    @property
    def key(self) -> str:
        return episode_name(self.task.id, self.variant.name, self.trial)

    def failed(self, error: str | None, own_fault: bool = False) -> Episode:
        """Return the episode with no result, and with this infrastructure error."""
        return Episode(
            task=self.task.id,
            strategy=self.variant.name,
            trial=self.trial,
            error=error,
            own_fault=own_fault,
            simulated=self.variant.is_simulated,
        )

    async def run(self, folder: Path) -> Episode:
        """Run and record the episode in a folder. Any exception becomes the result's error."""
        forked = None
        with metered() as usage:
            try:
                models = self.variant.models
                if self.variant.files:  # On a Ray worker, the models are new.
                    await models.prepare()
                if self.forks_from:
                    forked = ForkedRun(self._attempt(folder), self.forks_from)
                folders = attempt_folders(folder, models.strategy.attempts)
                run, *others = [await self._run_attempt(self._attempt(f), forked) for f in folders]
                if models.selector and others:
                    run = await keep_best(models.selector, folder, len(folders))
                kind = models.settings.judge.kind
                reviews = review_counts(folder, kind) if models.review else {}
            except Exception as error:
                failed = self.failed(describe(error), own_fault=isinstance(error, TaskError))
                return failed.changed(usage=dict(usage), fork=forked and forked.fork)
        rewards = run.extra.get("selection", {}).get("rewards", ())
        return self.failed(None).changed(
            attempts=[reward for reward in rewards if reward is not None],
            seconds=(run.ended or run.started) - run.started,
            grader_usage=usage.get("grader", Usage()),
            fork=run.extra.get("fork"),
            no_grade=run.extra.get("no_grade", ""),
            **reviews,
            **run.model_dump(
                include={"reward", "status", "steps", "rewrites", "fallbacks", "usage"}
            ),
        )

    def _attempt(self, folder: Path) -> Attempt:
        return Attempt(self.task, self.variant, self.trial, self.grader, folder)

    async def _run_attempt(self, attempt: Attempt, forked: ForkedRun | None) -> Run:
        if run := attempt.ungraded_run():
            return await attempt.grade(run, None)
        shutil.rmtree(attempt.folder, ignore_errors=True)
        if forked:
            return await forked.run()
        async with attempt.tools() as setup:
            record = attempt.new_record(setup.task_sandbox)
            start = self._run_user_agent if self.variant.agent else self._run_loop
            await start(attempt, setup, record)
            return await attempt.grade(record.run, setup.task_sandbox)

    async def _run_loop(self, attempt: Attempt, setup: TaskTools, record: RunWriter) -> None:
        parts = (self.variant.models, setup.tools, attempt.budget, setup.scene)
        agent = SnapshotAgent(setup.task_sandbox, *parts) if self.is_shared else Agent(*parts)
        await record_attempt(record, run_agent(agent, record))
        if isinstance(agent, SnapshotAgent):
            agent.save(record.folder)
            record.update(ended=(record.run.ended or 0) - agent.snapshot_seconds)

    async def _run_user_agent(self, attempt: Attempt, setup: TaskTools, record: RunWriter) -> None:
        agent, models = self.variant.agent, self.variant.models
        assert agent
        sandbox: Sandbox | None = setup.task_sandbox.sandbox if setup.task_sandbox else None
        if models.world and setup.scene:
            sandbox = SimulatedSandbox(models.world, setup.scene)
        with metered() as usage:
            run = agent.run(models, sandbox, setup.added, attempt.budget, record)
            await record_attempt(record, run)
        record.update(usage=dict(usage) | record.run.usage)
