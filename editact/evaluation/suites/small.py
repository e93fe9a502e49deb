"""The suites `small-dev` and `small-test`: generated definitions, as tasks."""

import re
from dataclasses import dataclass

from editact.core.errors import InputError
from editact.evaluation.stage import Stage
from editact.evaluation.suites.quick import Checks, strict
from editact.evaluation.task import Environment, Grade, Solution, Task
from editact.tasks.generator.expected import Expected
from editact.tasks.generator.generate import FIX_TIMES, HALVES, VARIABLES, Generated, generate

NAMES = tuple(f"small-{half}" for half in HALVES)
MAX_COUNT = 1000
_OPTION = re.compile(r"\s*(count|seed)\s*=\s*([0-9]{1,18})\s*")


@dataclass(frozen=True)
class ShortAnswer:
    """A verifier that looks only at the answer."""

    expected: Expected

    def grade(self, stage: Stage, answer: str) -> Grade:
        """Return 1 if the answer gives the expected value and no other candidate."""
        if self.expected.accepts(answer):
            return Grade(1)
        value = "none" if self.expected.value is None else self.expected.value
        return Grade(0, f"The expected answer is {value}, with no other candidate")


def is_named(name: str) -> bool:
    """Return whether a name is that of a generated suite, with or without options."""
    return name.lower().partition(":")[0] in NAMES


def read_tasks(name: str) -> list[Task]:
    """Generate a suite's tasks.

    Args:
        name: Such as `small-dev` or `small-dev:count=20,seed=7`.

    Raises:
        InputError: If an option is unknown, repeated or out of range.
    """
    suite, _, written = name.lower().partition(":")
    options: dict[str, int] = {}
    for option in written.split(",") if written else ():
        if not (found := _OPTION.fullmatch(option)) or found[1] in options:
            raise InputError(
                f"{name}: cannot use {option!r}; the options are count and seed, "
                f"each once and a whole number, as in {suite}:count=20,seed=7"
            )
        options[found[1]] = int(found[2])
    if not 1 <= options.get("count", 1) <= MAX_COUNT:
        raise InputError(f"{name}: count must be from 1 to {MAX_COUNT}")
    return [_task(each) for each in generate(suite.removeprefix("small-"), **options)]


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
