"""Seeded choices, the same on every machine and Python version."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")

# In a family that asks for something which may not exist, it is missing once in this many.
ABSENT_EVERY = 3
# An instruction describes a file, and does not name it, once in this many.
DESCRIBED_EVERY = 4


class Draw:
    """The random choices of one instance of a family.

    It hashes a counter, because `random` may change its results between Python versions. `absent`
    says whether the thing asked for is to be missing, in a family where it can be.
    """

    def __init__(self, seed: int, family: str, instance: int) -> None:
        self._key = f"{seed}/{family}/{instance}"
        self._counter = itertools.count()
        self.absent = (_hashed(f"{seed}/{family}") + instance) % ABSENT_EVERY == 0

    def number(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, both included."""
        return low + _hashed(f"{self._key}/{next(self._counter)}") % (high - low + 1)

    def numbers(self, count: int, low: int, high: int) -> list[int]:
        """Return `count` different integers from `low` to `high`."""
        return self.some(range(low, high + 1), count)

    def one(self, *options: Item) -> Item:
        """Return one of the arguments."""
        return options[self.number(0, len(options) - 1)]

    def some(self, pool: Iterable[Item], count: int) -> list[Item]:
        """Return `count` items of a pool in random order, none of them twice."""
        left = list(pool)
        return [left.pop(self.number(0, len(left) - 1)) for _ in range(count)]

    def few(self, pool: Iterable[Item], low: int, high: int) -> list[Item]:
        """Return from `low` to `high` items of a pool in random order."""
        return self.some(pool, self.number(low, high))

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return self.some(items, len(items))

    def mention(self, path: str, description: str) -> str:
        """Return a file's path or, less often, a description of it."""
        return description if self.number(1, DESCRIBED_EVERY) == 1 else path


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")
