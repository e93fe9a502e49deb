"""The tasks that a command was asked to run, checked before any work."""

import dataclasses
import logging
from collections.abc import Sequence

from editact.config.settings import SandboxSettings
from editact.core.errors import InputError
from editact.sandbox.choose import choose_sandbox
from editact.tasks.suites.find import read_suite
from editact.tasks.task import AnyTask, Broken, Question, Task
from editact.tasks.task_sandbox import sandbox_settings

log = logging.getLogger("editact")


def planned_tasks(
    suite: str, patterns: Sequence[str], settings: SandboxSettings, separate_verifier: bool
) -> tuple[list[AnyTask], list[Broken]]:
    """Return the tasks that can run with these settings, and those that cannot."""
    if separate_verifier and settings.kind.lower() == "local":
        raise InputError("--separate-verifier needs an isolated sandbox, and local is not one")
    tasks: list[AnyTask] = []
    broken = []
    for task in read_suite(suite, patterns):
        if isinstance(task, Broken):
            broken.append(task)
            continue
        if isinstance(task, Question):
            tasks.append(task)
            continue
        try:
            sandbox_settings(task.environment, settings)
        except InputError as error:
            broken.append(Broken(task.id, str(error)))
            continue
        if separate_verifier and task.graded_in is None:
            artifacts = (".", *task.artifacts)
            task = dataclasses.replace(task, graded_in=task.environment, artifacts=artifacts)
        tasks.append(task)
    return tasks, broken


def refuse_or_skip(broken: Sequence[Broken], usable: int, skip: bool) -> None:
    """Name the broken tasks: the first as an error, or each as a warning."""
    if broken and not (skip and usable):
        more = f" ({len(broken) - 1} more are broken)" * (len(broken) > 1)
        hint = "; --skip-broken runs the rest" * bool(usable)
        raise InputError(f"task {broken[0].id}: {broken[0].cause}{more}{hint}")
    for each in broken:
        log.warning("task %s is left out: %s", *each)


def check_sandboxes(tasks: Sequence[AnyTask], settings: SandboxSettings) -> None:
    """Raise `SandboxError` unless this machine has each kind of sandbox that the tasks need."""
    needed = (
        sandbox_settings(task.environment, settings) for task in tasks if isinstance(task, Task)
    )
    for each in {each.kind: each for each in needed}.values():
        choose_sandbox(each).close()
