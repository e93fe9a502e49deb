"""One run of a strategy on a task: its tools, its record and its grade."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from editact.core.digests import digest_of
from editact.core.settings import Budget
from editact.evaluation.arms import Arm
from editact.evaluation.asking import Marking, source_for
from editact.evaluation.grading import graded
from editact.evaluation.simulated import answers_of, scene_of
from editact.evaluation.stage import Stage, staged
from editact.evaluation.suites.quick import is_same
from editact.evaluation.task import AnyTask, Grade, NoGradeError, Question
from editact.loop.equipment import equipped
from editact.loop.playing import new_run
from editact.records.format import RUN_FILE, Run
from editact.records.reader import read_run
from editact.records.writer import RunWriter, save_run
from editact.tools import sandbox_tools
from editact.tools.finish import Finish
from editact.world.control import Scene

KEPT_LOG_CHARACTERS = 4000


class TaskTools(NamedTuple):
    """What an agent works with. A question has no sandbox, and a simulation has a scene."""

    tools: list[Any]
    stage: Stage | None = None
    scene: Scene | None = None


class Attempt(NamedTuple):
    """A run to make. `is_proven` says that the task's own solution has passed here."""

    task: AnyTask
    arm: Arm
    trial: int
    marking: Marking | None
    is_proven: bool
    folder: Path

    @property
    def budget(self) -> Budget:
        """The strategy's budget, within the task's time limit."""
        budget = self.arm.settings.budget
        if isinstance(self.task, Question):
            return budget
        allowed = budget.task_seconds or self.task.timeout_sec
        return budget.model_copy(update={"seconds": min(budget.seconds or allowed, allowed)})

    @asynccontextmanager
    async def tools(self) -> AsyncIterator[TaskTools]:
        """Set the task up, and remove all of it on the way out."""
        task, team = self.task, self.arm.team
        if team.world:
            async with equipped(team) as added:
                yield TaskTools(
                    added.tools, None, scene_of(task, team.world.state_bytes, self.trial)
                )
        elif isinstance(task, Question):
            async with equipped(team, source_for(task, team)) as added:
                yield TaskTools([*added.tools, Finish()])
        else:
            settings = team.settings.sandbox
            async with equipped(team) as added, staged(task.environment, settings) as stage:
                yield TaskTools([*sandbox_tools(stage.sandbox), *added.tools], stage)

    def new_record(self, stage: Stage | None) -> RunWriter:
        """Begin the run's record."""
        extra = {"task_id": self.task.id, "strategy": self.arm.name, "trial": self.trial}
        run = new_run(self.task.instruction, self.arm.team, stage.sandbox if stage else None)
        return RunWriter(self.folder, run.changed(extra=extra))

    def awaiting_grade(self) -> Run | None:
        """Return an answer that could not be graded earlier, as a search can cost far more."""
        if not (isinstance(self.task, Question) and (self.folder / RUN_FILE).exists()):
            return None
        run = read_run(self.folder)
        return run if run.extra.get("awaits_grade") == self._inputs else None

    async def grade(self, run: Run, stage: Stage | None) -> Run:
        """Give a run that has ended its reward, and store that.

        With no real state to verify, a simulated task gets one only if its answer is what counts.
        """
        task, answer = self.task, run.answer or ""
        extra = {key: value for key, value in run.extra.items() if key != "awaits_grade"}
        reward: float | None
        if isinstance(task, Question):
            assert self.marking
            if not run.simulated:
                save_run(self.folder, run.changed(extra=extra | {"awaits_grade": self._inputs}))
                extra["verifier"] = f"The expected answer is {' or '.join(task.answers)}"
            reward, extra["scores"] = await self.marking.mark(task, answer)
        elif stage is None:
            reward = max((float(is_same(answer, each)) for each in answers_of(task)), default=None)
        else:
            settings = self.arm.team.settings.sandbox
            try:
                grade = await graded(task, stage, answer, settings, self.folder)
            except NoGradeError as error:
                if not self.is_proven:
                    raise
                grade = Grade(0, f"This work failed the task: {error}")
            reward, extra["verifier"] = grade.reward, grade.log[-KEPT_LOG_CHARACTERS:]
        save_run(self.folder, run := run.changed(reward=reward, extra=extra))
        return run

    @property
    def _inputs(self) -> str:
        return digest_of(repr((self.task.digest, self.arm.fingerprint)))
