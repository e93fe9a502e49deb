"""Checking that a task's own solution passes, and that doing nothing does not."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from editact.batch.executors import Executor
from editact.batch.journal import Result
from editact.batch.runner import Limits, run_resumable
from editact.config.sections.runs import SandboxSettings
from editact.core.concurrency import in_thread
from editact.core.errors import NoGradeError, TaskError, describe
from editact.tasks.files import fix_scripts
from editact.tasks.grading import graded
from editact.tasks.task import AnyTask, Question, Task
from editact.tasks.task_sandbox import ScriptResult, TaskSandbox, last_words, open_task_sandbox


class Soundness(Result):
    """A task with an `error` is unsound. `solved` says that its own solution passed."""

    task: str
    digest: str
    solved: bool = False

    @property
    def key(self) -> str:
        """The task's digest, so that a changed task is checked again."""
        return self.digest


class TaskCheck(NamedTuple):
    """Grades a task with its own solution and, if `idle`, also untouched.

    A task with no solution is always graded untouched, which shows whether its tests can start.
    """

    task: Task
    settings: SandboxSettings
    idle: bool

    def failed(self, error: str | None) -> Soundness:
        return Soundness(task=self.task.id, digest=self.task.digest, error=error, own_fault=True)

    async def run(self, folder: Path) -> Soundness:
        solved = False
        try:
            error = await self._check_solution()
            solved = error is None and self.task.solution is not None
            if error is None and (self.idle or not solved):
                error = await self._check_untouched()
        except Exception as failure:
            error = describe(failure)
        return self.failed(error).changed(solved=solved)

    async def _check_solution(self) -> str | None:
        if self.task.solution is None:
            return None
        async with open_task_sandbox(self.task.environment, self.settings) as task_sandbox:
            solution = await in_thread(_solve, self.task, task_sandbox)
            grade = await graded(self.task, task_sandbox, solution.stdout.strip())
        if grade.reward == 1:
            return None
        said = "" if solution.code else last_words(grade.log)
        cause = f"the verifier said: {said}" if said else f"it {solution.ending}"
        return f"its own solution scores {grade.reward:g}; {cause}"

    async def _check_untouched(self) -> str | None:
        async with open_task_sandbox(self.task.environment, self.settings) as task_sandbox:
            try:
                grade = await graded(self.task, task_sandbox, "")
            except NoGradeError:
                if self.idle and self.task.solution is None:
                    raise
                return None
            except TaskError as error:
                return f"with nothing done, {error}"
        return "doing nothing passes it" if self.idle and grade.reward == 1 else None


def check_tasks(
    tasks: Sequence[AnyTask],
    settings: SandboxSettings,
    folder: Path,
    executor: Executor,
    concurrency: int,
    idle: bool = False,
) -> dict[str, Soundness]:
    """Check each task that `folder` does not hold as sound yet. Questions are always sound."""
    questions = (task for task in tasks if isinstance(task, Question))
    results = [Soundness(task=task.id, digest=task.digest, solved=True) for task in questions]
    if checks := {t.digest: TaskCheck(t, settings, idle) for t in tasks if isinstance(t, Task)}:
        jobs = ((digest, partial(executor.run, check, folder)) for digest, check in checks.items())
        file, limits = folder / "tasks.jsonl", Limits(concurrency)
        results += run_resumable(file, Soundness, {}, checks.keys(), jobs, limits)[0]
    return {result.task: result for result in results}


def _solve(task: Task, task_sandbox: TaskSandbox) -> ScriptResult:
    """Run the task's own solution instead of an agent."""
    solution = task.solution
    assert solution
    if solution.files:
        task_sandbox.put(fix_scripts(solution.files.archive(), {}), "/solution", "root")
    return task_sandbox.run(solution.script, (), solution.variables, timeout_sec=task.timeout_sec)
