"""The suites `small-dev` and `small-test`: generated definitions, as tasks."""

from dataclasses import dataclass

from editact.core.errors import InputError
from editact.tasks.digests import digested_as
from editact.tasks.generator import generate
from editact.tasks.generator.expected import Expected
from editact.tasks.script import VerifierSandbox
from editact.tasks.suites.quick import Checks, strict
from editact.tasks.task import Environment, Grade, Solution, Task, answer_grade

NAMES = tuple(f"small-{half}" for half in generate.HALVES)
MAX_COUNT = 1000


@digested_as("ShortAnswer", "expected")
@dataclass(frozen=True)
class ShortAnswer:
    """Passes if the answer gives the expected value and no other candidate."""

    expected: Expected

    def grade(self, task_sandbox: VerifierSandbox, answer: str) -> Grade:
        value = "none" if self.expected.value is None else self.expected.value
        return answer_grade(self.expected.accepts(answer), f"{value}, with no other candidate")


def read_tasks(name: str, count: int = generate.DEFAULT_COUNT, seed: int = 0) -> list[Task]:
    """Generate `count` tasks of each family of a suite in `NAMES`, or raise `InputError`."""
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"{name}: count must be from 1 to {MAX_COUNT}")
    return [_task(each) for each in generate.generate(name.removeprefix("small-"), count, seed)]


def _task(generated: generate.Generated) -> Task:
    name, family, definition = generated
    setup = strict(f"{definition.setup}\n{generate.FIX_TIMES}")
    environment = Environment(
        variables=dict(generate.VARIABLES), texts=dict(definition.files), setup=(setup,)
    )
    expected, solution = definition.expected, Solution(strict(definition.solution))
    verifier = ShortAnswer(expected) if expected else Checks(strict(definition.check), None)
    return Task(name, definition.instruction, environment, verifier, solution, family=family)
