"""One run of a strategy on a task: its tools, its record and its grade."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from editact.compare.variants import Variant
from editact.config.sections.runs import Budget
from editact.core.errors import NoGradeError
from editact.core.text import digest_of
from editact.loop.recording import new_run
from editact.loop.toolbox import open_toolset
from editact.records.format import RUN_FILE, Run
from editact.records.reader import read_run
from editact.records.writer import RunWriter, save_run
from editact.tasks.grading import graded
from editact.tasks.questions import Grader, source_for
from editact.tasks.simulated import answers_of, scene_of
from editact.tasks.suites.quick import is_same
from editact.tasks.task import AnyTask, Grade, Question, VerifierError
from editact.tasks.task_sandbox import TaskSandbox, open_task_sandbox
from editact.tools import sandbox_tools
from editact.tools.shell import Finish
from editact.world.predictor import Scene

KEPT_LOG_CHARACTERS = 4000


class TaskTools(NamedTuple):
    """An agent's tools. A question has no sandbox, and a simulation has a scene instead.

    `added` holds those of them that search, or that an MCP server has.
    """

    tools: list[Any]
    added: list[Any]
    task_sandbox: TaskSandbox | None = None
    scene: Scene | None = None


class Attempt(NamedTuple):
    """One run in a folder."""

    task: AnyTask
    variant: Variant
    trial: int
    grader: Grader | None
    folder: Path

    @property
    def budget(self) -> Budget:
        """The strategy's budget, within the task's time limit."""
        budget = self.variant.settings.budget
        if isinstance(self.task, Question):
            return budget
        allowed = budget.task_seconds or self.task.timeout_sec
        return budget.model_copy(update={"seconds": min(budget.seconds or allowed, allowed)})

    @asynccontextmanager
    async def tools(self) -> AsyncIterator[TaskTools]:
        """Set up the task's sandbox and tools, and remove them afterwards."""
        task, models = self.task, self.variant.models
        is_real = not models.world
        source = source_for(task, models) if is_real and isinstance(task, Question) else None
        async with open_toolset(models, source) as toolset:
            if models.world:
                scene = scene_of(task, models.world.state_bytes, self.trial)
                yield TaskTools(toolset.tools, [], None, scene)
            elif isinstance(task, Question):
                yield TaskTools([*toolset.tools, Finish()], toolset.tools)
            else:
                async with open_task_sandbox(task.environment, models.settings.sandbox) as opened:
                    tools = [*sandbox_tools(opened.sandbox), *toolset.tools]
                    yield TaskTools(tools, toolset.tools, opened)

    def new_record(self, task_sandbox: TaskSandbox | None) -> RunWriter:
        extra = {"task_id": self.task.id, "strategy": self.variant.name, "trial": self.trial}
        sandbox = task_sandbox.sandbox if task_sandbox else None
        run = new_run(self.task.instruction, self.variant.models, sandbox)
        return RunWriter(self.folder, run.changed(extra=extra))

    def ungraded_run(self) -> Run | None:
        """Return an earlier run whose grading failed, since searching again costs far more."""
        if not (isinstance(self.task, Question) and (self.folder / RUN_FILE).exists()):
            return None
        run = read_run(self.folder)
        return run if run.extra.get("awaits_grade") == self._inputs_digest else None

    async def grade(self, run: Run, task_sandbox: TaskSandbox | None) -> Run:
        """Grade a finished run, and save its reward. A simulation is graded only by its answer."""
        task, answer = self.task, run.answer or ""
        extra = {key: value for key, value in run.extra.items() if key != "awaits_grade"}
        reward: float | None
        if isinstance(task, Question):
            assert self.grader
            if not run.simulated:
                awaiting = extra | {"awaits_grade": self._inputs_digest}
                save_run(self.folder, run.changed(extra=awaiting))
                extra["verifier"] = f"The expected answer is {' or '.join(task.answers)}"
            reward, extra["scores"] = await self.grader.grade(task, answer)
        elif task_sandbox is None:
            reward = max((float(is_same(answer, each)) for each in answers_of(task)), default=None)
        else:
            try:
                grade = await graded(task, task_sandbox, answer, self.folder)
            except (NoGradeError, VerifierError) as error:
                # As an error it would run again, and only failed work would get a second chance.
                extra["no_grade"] = str(error)
                grade = Grade(0, f"This work failed the task: {error}")
            reward, extra["verifier"] = grade.reward, grade.log[-KEPT_LOG_CHARACTERS:]
        save_run(self.folder, run := run.changed(reward=reward, extra=extra))
        return run

    @property
    def _inputs_digest(self) -> str:
        return digest_of(repr((self.task.digest, self.variant.fingerprint)))
