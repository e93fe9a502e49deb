"""Proof that a task can be passed, and that doing nothing does not pass it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from editact.batch.executors import Executor
from editact.batch.journal import Result, open_journal
from editact.batch.runner import Limits, run_batch
from editact.config.settings import SandboxSettings
from editact.core.concurrency import in_thread, run_sync
from editact.core.errors import describe
from editact.core.usage import Usage
from editact.tasks.grading import graded, solve
from editact.tasks.task import AnyTask, NoGradeError, Question, Task
from editact.tasks.task_sandbox import SHOWN_CHARACTERS, open_task_sandbox


class Soundness(Result):
    """A task with an `error` is unsound. `solved` says that its own solution passed."""

    task: str
    digest: str
    solved: bool = False

    @property
    def key(self) -> str:
        """A task that has been changed is tried anew."""
        return self.digest

    @property
    def spent(self) -> Usage:
        """No model is called."""
        return Usage()


class Trial(NamedTuple):
    """A task to try with its own solution and, if `idle`, with an agent that does nothing.

    A task with no solution is always graded untouched, which shows whether its tests can start.
    """

    task: Task
    settings: SandboxSettings
    idle: bool

    def failed(self, error: str) -> Soundness:
        """Return the task as unsound."""
        return Soundness(task=self.task.id, digest=self.task.digest, error=error, own_fault=True)

    async def run(self, folder: Path) -> Soundness:
        """Try the task."""
        solved = False
        try:
            if (fault := await self._with_its_solution()) is None:
                solved = self.task.solution is not None
                fault = await self._with_nothing_done() if self.idle or not solved else None
        except Exception as error:
            fault = describe(error)
        return Soundness(
            task=self.task.id, digest=self.task.digest, solved=solved, error=fault, own_fault=True
        )

    async def _with_its_solution(self) -> str | None:
        if self.task.solution is None:
            return None
        async with open_task_sandbox(self.task.environment, self.settings) as task_sandbox:
            ran = await in_thread(solve, self.task, task_sandbox)
            grade = await graded(self.task, task_sandbox, ran.stdout.strip(), self.settings)
        if grade.reward == 1:
            return None
        said = " ".join(grade.log.split())[-SHOWN_CHARACTERS:]
        why = f"the verifier said: {said}" if said and not ran.code else f"it {ran.ending}"
        return f"its own solution scores {grade.reward:g}; {why}"

    async def _with_nothing_done(self) -> str | None:
        async with open_task_sandbox(self.task.environment, self.settings) as task_sandbox:
            try:
                grade = await graded(self.task, task_sandbox, "", self.settings)
            except NoGradeError:
                if self.idle and self.task.solution is None:
                    raise
                return None
        return "doing nothing passes it" if self.idle and grade.reward == 1 else None


def try_tasks(
    tasks: Sequence[AnyTask],
    settings: SandboxSettings,
    folder: Path,
    executor: Executor,
    concurrency: int,
    *,
    idle: bool,
) -> dict[str, Soundness]:
    """Try each task that `folder` does not already hold as sound.

    A question that could be read is sound: its answer matches itself, and no answer matches none.
    """
    tried = {
        task.id: Soundness(task=task.id, digest=task.digest, solved=True)
        for task in tasks
        if isinstance(task, Question)
    }
    if not (sandboxed := {task.digest: task for task in tasks if isinstance(task, Task)}):
        return tried
    jobs = ((digest, Trial(task, settings, idle)) for digest, task in sandboxed.items())
    with open_journal(folder / "tasks.jsonl", Soundness, {}) as journal:
        limits = Limits(concurrency)
        run_sync(run_batch(jobs, sandboxed, lambda job: executor.run(job, folder), journal, limits))
        return tried | {result.task: result for result in journal if result.digest in sandboxed}
