"""Choosing a seeded subset of a suite, spread evenly over its families."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from editact.tasks.task import AnyTask, Broken, Task


def sample(tasks: Sequence[AnyTask | Broken], size: int, seed: int) -> list[AnyTask | Broken]:
    """Take one task from every family, then a second, and so on, or raise `ValueError`.

    The choice depends on the seed, the ids and the families, not on the order of the tasks. A
    larger size only adds tasks. All broken tasks follow the sample, so that they are reported.
    """

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"{seed} {name}".encode(errors="replace")).digest()

    usable = [task for task in tasks if not isinstance(task, Broken)]
    if usable and not 1 <= size <= len(usable):
        raise ValueError(f"sample must be from 1 to {len(usable)}, the tasks that can be read")
    families: dict[str, list[AnyTask]] = defaultdict(list)
    for task in sorted(usable, key=lambda task: rank(task.id)):
        families[task.family if isinstance(task, Task) and task.family else task.id].append(task)
    rounds = zip_longest(*(families[name] for name in sorted(families, key=rank)))
    spread = [task for each in rounds for task in each if task is not None]
    return [*spread[:size], *(task for task in tasks if isinstance(task, Broken))]
