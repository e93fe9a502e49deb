"""Running a task's verifier on an agent's work."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from editact.core.concurrency import in_thread
from editact.core.errors import (
    InputError,
    NoGradeError,
    SandboxError,
    TaskError,
    describe,
    failing_as,
)
from editact.core.protocols import RenewableSandbox
from editact.io.files import write_whole
from editact.records.format import PATCH_FILE
from editact.tasks.files import exclude_paths
from editact.tasks.task import Grade, OfflineError, Solution, Task, VerifierError
from editact.tasks.task_sandbox import Script, TaskSandbox, open_task_sandbox, scratch_file

WORK_FILE = "workspace.tar.gz"

T = TypeVar("T")

_SCRIPTS = Path(__file__).with_name("scripts")
REMOVE_LATER_COMMITS = Script((_SCRIPTS / "hide_the_future.sh").read_text())
_CHANGES = Script((_SCRIPTS / "changes.sh").read_text())
_REMOVE_VIRTUALENVS = Script(
    'find . -mindepth 2 -name pyvenv.cfg | while read -r file; do rm -rf "${file%/*}"; done'
)


def apply_command(patch: str, flags: str = "") -> str:
    """Return shell code that applies a patch, and fails if it does not fit."""
    end = "END_OF_PATCH"
    while end in patch:
        end += "_"
    body = patch.removesuffix("\n")
    return f"git apply {flags}--whitespace=nowarn - <<'{end}'\n{body}\n{end}\n"


def solution_from(patch: str) -> Solution | None:
    """Return a solution that applies the patch, or None if the patch is empty."""
    return Solution(Script(apply_command(patch))) if patch.strip() else None


async def graded(
    task: Task, task_sandbox: TaskSandbox, answer: str, record: Path | None = None
) -> Grade:
    """Grade an agent's work while its services still run. Save its patch or files in `record`.

    A failure that the work may have caused is a `NoGradeError` or a `VerifierError`.
    """
    if isinstance(task_sandbox.sandbox, RenewableSandbox):
        # The functions or the PATH of the agent's shell could fool a check.
        await in_thread(task_sandbox.sandbox.renew_shell)
    if task.graded_in is None:
        return await _on_work(task.verifier.grade, task_sandbox, answer)
    if task.harness:
        patch = await _on_work(_make_patch, task_sandbox, task.harness == "doc2repo")
        if record:
            write_whole(record / PATCH_FILE, patch)
        async with open_task_sandbox(task.graded_in, task_sandbox.settings) as fresh:
            await _on_work(_apply, fresh, patch)
            return await _on_work(task.verifier.grade, fresh, answer)
    if "." in task.artifacts and task_sandbox.workspace == "/":
        raise TaskError("it works in /, which cannot be copied to a separate verifier")
    if task.withheld:
        await _on_work(task_sandbox.run, _REMOVE_VIRTUALENVS)
    work = await _on_work(task_sandbox.pack, task.artifacts)
    if task.withheld:
        if record:
            write_whole(record / WORK_FILE, await in_thread(gzip.compress, work))
        work = await _on_work(exclude_paths, work, task.withheld)
    async with open_task_sandbox(task.graded_in, task_sandbox.settings) as fresh:
        if "." in task.artifacts:  # What the agent deleted must be gone there too.
            await in_thread(fresh.command, "find . -mindepth 1 -delete")
        await _on_work(fresh.put, work, "/", "root")
        return await _on_work(task.verifier.grade, fresh, answer)


async def _on_work(function: Callable[..., T], *arguments: Any) -> T:
    """Run a stage of grading whose input is the agent's work."""
    try:
        return await in_thread(function, *arguments)
    except (NoGradeError, OfflineError, SandboxError, InputError):
        raise
    except Exception as error:
        raise VerifierError(describe(error)) from None


def _make_patch(task_sandbox: TaskSandbox, binary: bool) -> bytes:
    """Return the agent's changes, with new files but no caches or virtual environments."""
    file = scratch_file()
    with failing_as(NoGradeError, "no patch could be made"):
        if (result := task_sandbox.run(_CHANGES, [file, "binary" * binary])).code == 0:
            return task_sandbox.sandbox.read_file(file)
    raise NoGradeError(f"no patch could be made: git {result.ending}")


def _apply(task_sandbox: TaskSandbox, patch: bytes) -> None:
    if patch:
        task_sandbox.sandbox.write_file(file := scratch_file(), patch)
        result = task_sandbox.run(Script('git apply --whitespace=nowarn "$1"'), [file])
        if result.code != 0:
            raise NoGradeError(f"its patch does not apply: git {result.ending}")
