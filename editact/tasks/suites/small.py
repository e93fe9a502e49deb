"""The suites `small-dev` and `small-test`: generated definitions, as tasks."""

from dataclasses import dataclass

from editact.core.errors import InputError
from editact.tasks.generator.expected import Expected
from editact.tasks.generator.generate import (
    DEFAULT_COUNT,
    FIX_TIMES,
    HALVES,
    VARIABLES,
    Generated,
    generate,
)
from editact.tasks.suites.quick import Checks, strict
from editact.tasks.task import Environment, Grade, Solution, Task
from editact.tasks.task_sandbox import TaskSandbox

NAMES = tuple(f"small-{half}" for half in HALVES)
MAX_COUNT = 1000


@dataclass(frozen=True)
class ShortAnswer:
    """A verifier that looks only at the answer."""

    expected: Expected

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        """Return 1 if the answer gives the expected value and no other candidate."""
        if self.expected.accepts(answer):
            return Grade(1)
        value = "none" if self.expected.value is None else self.expected.value
        return Grade(0, f"The expected answer is {value}, with no other candidate")


def read_tasks(name: str, count: int = DEFAULT_COUNT, seed: int = 0) -> list[Task]:
    """Generate a suite's tasks.

    Args:
        name: One of `NAMES`.
        count: The tasks of each family.
        seed: Chooses names, values, sizes and wording.

    Raises:
        InputError: If the count is out of range.
    """
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"{name}: count must be from 1 to {MAX_COUNT}")
    return [_task(each) for each in generate(name.removeprefix("small-"), count, seed)]


def _task(generated: Generated) -> Task:
    given = generated.definition
    return Task(
        id=generated.id,
        instruction=given.instruction,
        environment=Environment(
            variables=dict(VARIABLES),
            texts=dict(given.files),
            setup=(strict(f"{given.setup}\n{FIX_TIMES}"),),
        ),
        verifier=ShortAnswer(given.expected)
        if given.expected
        else Checks(strict(given.check), None),
        solution=Solution(strict(given.solution)),
        family=generated.family,
    )
