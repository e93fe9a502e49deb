"""Work in a repository, which reaches the verifier as a patch and nothing else."""

from pathlib import Path

from editact.tasks.task import NoGradeError, Script, Solution
from editact.tasks.task_sandbox import TaskSandbox, scratch_file

_SCRIPTS = Path(__file__).with_name("scripts")
HIDE_THE_FUTURE = Script((_SCRIPTS / "hide_the_future.sh").read_text())
_CHANGES = Script((_SCRIPTS / "changes.sh").read_text())


def applying(patch: str) -> str:
    """Return shell code that applies a patch, and fails if it does not fit."""
    end = "END_OF_PATCH"
    while end in patch:
        end += "_"
    body = patch.removesuffix("\n")
    return f"git apply --whitespace=nowarn - <<'{end}'\n{body}\n{end}\n"


def solution_from(patch: str) -> Solution | None:
    """Take a known patch, if there is one, as a task's solution."""
    return Solution(Script(applying(patch))) if patch.strip() else None


def changes_in(task_sandbox: TaskSandbox, binary: bool) -> bytes:
    """Return the agent's patch. It has new files, and no cache or virtual environment."""
    file = scratch_file()
    try:
        if (ran := task_sandbox.run(_CHANGES, [file, "binary" * binary])).code == 0:
            return task_sandbox.sandbox.read_file(file)
    except OSError as error:
        raise NoGradeError(f"no patch could be made: {error}") from None
    raise NoGradeError(f"no patch could be made: git {ran.ending}")


def apply(task_sandbox: TaskSandbox, patch: bytes) -> None:
    """Apply a patch in a new sandbox."""
    if patch:
        task_sandbox.sandbox.write_file(file := scratch_file(), patch)
        if (
            ran := task_sandbox.run(Script('git apply --whitespace=nowarn "$1"'), [file])
        ).code != 0:
            raise NoGradeError(f"its patch does not apply: git {ran.ending}")
