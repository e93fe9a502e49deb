"""Making and applying the patch that carries an agent's work to the verifier."""

from pathlib import Path

from editact.tasks.script import Script
from editact.tasks.task import NoGradeError, Solution
from editact.tasks.task_sandbox import TaskSandbox, scratch_file

_SCRIPTS = Path(__file__).with_name("scripts")
REMOVE_LATER_COMMITS = Script((_SCRIPTS / "hide_the_future.sh").read_text())
_CHANGES = Script((_SCRIPTS / "changes.sh").read_text())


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


def make_patch(task_sandbox: TaskSandbox, binary: bool) -> bytes:
    """Return the agent's changes, with new files but no caches or virtual environments."""
    file = scratch_file()
    try:
        if (result := task_sandbox.run(_CHANGES, [file, "binary" * binary])).code == 0:
            return task_sandbox.sandbox.read_file(file)
    except OSError as error:
        raise NoGradeError(f"no patch could be made: {error}") from None
    raise NoGradeError(f"no patch could be made: git {result.ending}")


def apply(task_sandbox: TaskSandbox, patch: bytes) -> None:
    if patch:
        task_sandbox.sandbox.write_file(file := scratch_file(), patch)
        result = task_sandbox.run(Script('git apply --whitespace=nowarn "$1"'), [file])
        if result.code != 0:
            raise NoGradeError(f"its patch does not apply: git {result.ending}")
