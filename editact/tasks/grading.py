"""Getting an agent's work, or a task's own solution, to the verifier."""

import gzip
from pathlib import Path

from editact.config.settings import SandboxSettings
from editact.core.concurrency import in_thread
from editact.io.files import write_whole
from editact.records.format import PATCH_FILE
from editact.tasks import patches
from editact.tasks.files import with_scripts_mended, without
from editact.tasks.task import Grade, Script, Task, TaskError
from editact.tasks.task_sandbox import Ran, TaskSandbox, open_task_sandbox

WORK_FILE = "workspace.tar.gz"

_WITHOUT_ENVIRONMENTS = Script(
    'find . -mindepth 2 -name pyvenv.cfg | while read -r file; do rm -rf "${file%/*}"; done'
)


async def graded(
    task: Task,
    task_sandbox: TaskSandbox,
    answer: str,
    settings: SandboxSettings,
    record: Path | None = None,
) -> Grade:
    """Verify the work of an agent that has stopped. Its services are still up.

    A repository's patch or files are kept in the folder `record`.
    """
    await in_thread(task_sandbox.forget_the_agent)
    if task.graded_in is None:
        return await in_thread(task.verifier.grade, task_sandbox, answer)
    if task.harness:
        patch = await in_thread(patches.changes_in, task_sandbox, task.harness == "doc2repo")
        if record:
            write_whole(record / PATCH_FILE, patch)
        async with open_task_sandbox(task.graded_in, settings) as fresh:
            await in_thread(patches.apply, fresh, patch)
            return await in_thread(task.verifier.grade, fresh, answer)
    if "." in task.artifacts and task_sandbox.workspace == "/":
        raise TaskError("it works in /, which cannot be copied to a separate verifier")
    if task.withheld:
        await in_thread(task_sandbox.run, _WITHOUT_ENVIRONMENTS)
    work = await in_thread(task_sandbox.take, task.artifacts)
    if task.withheld:
        if record:
            write_whole(record / WORK_FILE, await in_thread(gzip.compress, work))
        work = await in_thread(without, work, task.withheld)
    async with open_task_sandbox(task.graded_in, settings) as fresh:
        if "." in task.artifacts:  # What the agent deleted must be gone there too.
            await in_thread(fresh.command, "find . -mindepth 1 -delete")
        await in_thread(fresh.put, work, "/", "root")
        return await in_thread(task.verifier.grade, fresh, answer)


def solve(task: Task, task_sandbox: TaskSandbox) -> Ran:
    """Run the task's own solution in the agent's place."""
    assert task.solution
    if task.solution.files:
        task_sandbox.put(
            with_scripts_mended(task.solution.files.archive(), {}), "/solution", "root"
        )
    script, variables = task.solution.script, task.solution.variables
    return task_sandbox.run(script, variables=variables, timeout_sec=task.timeout_sec)
