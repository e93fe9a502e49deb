"""Running one episode: a strategy on a task, recorded and then graded."""

import shutil
from pathlib import Path
from typing import NamedTuple

from editact.compare.episode import Episode, episode_name
from editact.core.digests import digest_of
from editact.core.errors import describe
from editact.core.protocols import Sandbox
from editact.core.settings import Budget
from editact.core.usage import metered
from editact.evaluation.arms import Arm
from editact.evaluation.asking import Marking, source_for
from editact.evaluation.grading import graded
from editact.evaluation.simulated import scene_of
from editact.evaluation.stage import staged
from editact.evaluation.suites.quick import is_same
from editact.evaluation.task import AnyTask, Grade, NoGradeError, Question, Task, TaskError
from editact.loop.agent import Agent
from editact.loop.attempts import attempt_folders, keep_best
from editact.loop.equipment import Equipment, equipped
from editact.loop.playing import new_run, play, record_attempt, sandboxed_agent
from editact.records.format import RUN_FILE, Run
from editact.records.reader import read_run
from editact.records.writer import RunWriter, save_run
from editact.tools.finish import Finish
from editact.world.control import World
from editact.world.sandbox import SimulatedSandbox

KEPT_LOG_CHARACTERS = 4000


class Job(NamedTuple):
    """An episode to run. `is_proven` says that the task's own solution has passed here."""

    task: AnyTask
    arm: Arm
    trial: int
    marking: Marking | None = None
    is_proven: bool = False

    @property
    def key(self) -> str:
        """The episode's name."""
        return episode_name(self.task.id, self.arm.name, self.trial)

    def failed(self, error: str, own_fault: bool = False) -> Episode:
        """Return the episode as an infrastructure error."""
        return Episode(
            task=self.task.id,
            strategy=self.arm.name,
            trial=self.trial,
            error=error,
            own_fault=own_fault,
            simulated=self.arm.is_simulated,
        )

    async def run(self, folder: Path) -> Episode:
        """Record the episode in a folder. Whatever goes wrong, there is a result."""
        with metered() as usage:
            try:
                run = await self._best_run(folder)
            except Exception as error:
                own_fault = isinstance(error, TaskError)
                return self.failed(describe(error), own_fault).changed(usage=dict(usage))
        return self.failed("").changed(
            error=None,
            attempts=[
                r for r in run.extra.get("selection", {}).get("rewards", ()) if r is not None
            ],
            seconds=(run.ended or run.started) - run.started,
            **run.model_dump(
                include={"reward", "status", "steps", "rewrites", "fallbacks", "usage"}
            ),
        )

    async def _best_run(self, folder: Path) -> Run:
        team = self.arm.team
        await team.prepare()
        runs = [
            await self._attempt(each) for each in attempt_folders(folder, team.strategy.attempts)
        ]
        if team.selector and len(runs) > 1:
            return await keep_best(team.selector, folder, len(runs))
        return runs[0]

    async def _attempt(self, folder: Path) -> Run:
        task = self.task
        if world := self.arm.team.world:
            return await self._simulated(world, folder)
        if isinstance(task, Question):
            return await self._answered(task, folder)
        shutil.rmtree(folder, ignore_errors=True)
        async with equipped(self.arm.team) as equipment:
            return await self._done(task, equipment, folder)

    async def _simulated(self, world: World, folder: Path) -> Run:
        """With no real state to verify, only a task that is judged by its answer gets a reward."""
        task, team = self.task, self.arm.team
        scene = scene_of(task, world.state_bytes, self.trial)
        shutil.rmtree(folder, ignore_errors=True)
        record = self._record(folder, None)
        if self.arm.agent:
            shell = SimulatedSandbox(world, scene)
            with metered() as usage:
                await record_attempt(
                    record, self.arm.agent.play(team, shell, self._budget(), record)
                )
            record.update(usage=dict(usage) | record.run.usage)
        else:
            async with equipped(team) as equipment:
                await record_attempt(
                    record, play(Agent(team, equipment.tools, self._budget(), scene), record)
                )
        answer = record.run.answer or ""
        if isinstance(task, Question):
            assert self.marking
            reward, scores = await self.marking.mark(task, answer)
            return record.update(reward=reward, extra=record.run.extra | {"scores": scores})
        rewards = (float(is_same(answer, expected)) for expected in scene.answers)
        return record.update(reward=max(rewards, default=None))

    async def _answered(self, question: Question, folder: Path) -> Run:
        """An answer that waits for its grade is kept, as a search can cost far more than that."""
        assert self.marking
        team, inputs = self.arm.team, repr((question.digest, self.arm.fingerprint))
        waiting = {"awaits_grade": digest_of(inputs)}
        run = read_run(folder) if (folder / RUN_FILE).exists() else None
        if run is None or not waiting.items() <= run.extra.items():
            shutil.rmtree(folder, ignore_errors=True)
            async with equipped(team, source_for(question, team)) as equipment:
                record = self._record(folder, None)
                await record_attempt(
                    record, play(Agent(team, [*equipment.tools, Finish()]), record)
                )
            run = record.update(extra=record.run.extra | waiting)
        reward, scores = await self.marking.mark(question, run.answer or "")
        log = f"The expected answer is {' or '.join(question.answers)}"
        extra = {key: value for key, value in run.extra.items() if key not in waiting}
        save_run(
            folder,
            run := run.changed(reward=reward, extra=extra | {"verifier": log, "scores": scores}),
        )
        return run

    async def _done(self, task: Task, equipment: Equipment, folder: Path) -> Run:
        team, settings = self.arm.team, self.arm.team.settings
        budget = self._budget()
        async with staged(task.environment, settings.sandbox) as stage:
            record = self._record(folder, stage.sandbox)
            if self.arm.agent:
                await record_attempt(
                    record, self.arm.agent.play(team, stage.sandbox, budget, record)
                )
            else:
                agent = sandboxed_agent(team, stage.sandbox, equipment.tools, budget)
                await record_attempt(record, play(agent, record))
            try:
                answer = record.run.answer or ""
                grade = await graded(task, stage, answer, settings.sandbox, folder)
            except NoGradeError as error:
                if not self.is_proven:
                    raise
                grade = Grade(0, f"This work failed the task: {error}")
        log = {"verifier": grade.log[-KEPT_LOG_CHARACTERS:]}
        return record.update(reward=grade.reward, extra=record.run.extra | log)

    def _budget(self) -> Budget:
        budget = self.arm.settings.budget
        if isinstance(self.task, Question):
            return budget
        allowed = budget.task_seconds or self.task.timeout_sec
        return budget.model_copy(update={"seconds": min(budget.seconds or allowed, allowed)})

    def _record(self, folder: Path, sandbox: Sandbox | None) -> RunWriter:
        extra = {"task_id": self.task.id, "strategy": self.arm.name, "trial": self.trial}
        run = new_run(self.task.instruction, self.arm.team, sandbox)
        return RunWriter(folder, run.changed(extra=extra))
