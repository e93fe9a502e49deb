"""Getting an agent's work, or a task's own solution, to the verifier."""

import gzip
from pathlib import Path

from editact.core.concurrency import in_thread
from editact.core.files import write_whole
from editact.core.settings import SandboxSettings
from editact.evaluation import patches
from editact.evaluation.files import with_scripts_mended, without
from editact.evaluation.stage import Ran, Stage, staged
from editact.evaluation.task import Grade, Script, Task, TaskError
from editact.records.format import PATCH_FILE

WORK_FILE = "workspace.tar.gz"

_WITHOUT_ENVIRONMENTS = Script(
    'find . -mindepth 2 -name pyvenv.cfg | while read -r file; do rm -rf "${file%/*}"; done'
)


async def graded(
    task: Task, stage: Stage, answer: str, settings: SandboxSettings, record: Path | None = None
) -> Grade:
    """Verify the work of an agent that has stopped. Its services are still up.

    A repository's patch or files are kept in the folder `record`.
    """
    await in_thread(stage.forget_the_agent)
    if task.graded_in is None:
        return await in_thread(task.verifier.grade, stage, answer)
    if task.harness:
        patch = await in_thread(patches.changes_in, stage, task.harness == "doc2repo")
        if record:
            write_whole(record / PATCH_FILE, patch)
        async with staged(task.graded_in, settings) as fresh:
            await in_thread(patches.apply, fresh, patch)
            return await in_thread(task.verifier.grade, fresh, answer)
    if "." in task.artifacts and stage.workspace == "/":
        raise TaskError("it works in /, which cannot be copied to a separate verifier")
    if task.withheld:
        await in_thread(stage.run, _WITHOUT_ENVIRONMENTS)
    work = await in_thread(stage.take, task.artifacts)
    if task.withheld:
        if record:
            write_whole(record / WORK_FILE, await in_thread(gzip.compress, work))
        work = await in_thread(without, work, task.withheld)
    async with staged(task.graded_in, settings) as fresh:
        if "." in task.artifacts:  # What the agent deleted must be gone there too.
            await in_thread(fresh.command, "find . -mindepth 1 -delete")
        await in_thread(fresh.put, work, "/", "root")
        return await in_thread(task.verifier.grade, fresh, answer)


def solve(task: Task, stage: Stage) -> Ran:
    """Run the task's own solution in the agent's place."""
    assert task.solution
    if task.solution.files:
        stage.put(with_scripts_mended(task.solution.files.archive(), {}), "/solution", "root")
    script, variables = task.solution.script, task.solution.variables
    return stage.run(script, variables=variables, timeout_sec=task.timeout_sec)
