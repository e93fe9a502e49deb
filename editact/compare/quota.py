"""Rejection sampling that leaves a task once enough of its runs have passed."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

from editact.compare.episode import Episode
from editact.compare.job import Job


class Quota:
    """Lets an episode begin only while it could still be needed, so none is paid for in vain."""

    def __init__(self, until: int | None, earlier: Iterable[Episode]) -> None:
        self._until = until or math.inf
        self._passes = Counter(episode.task for episode in earlier if episode.passed)
        self._running, self._changed = Counter[str](), asyncio.Condition()

    def is_met(self, job: Job) -> bool:
        """Whether the job's task has its passes."""
        return self._passes[job.task.id] >= self._until

    async def run(self, job: Job, start: Callable[[], Awaitable[Episode]]) -> Episode | None:
        """Wait until it is clear whether the episode is needed, and then run it or not."""
        task = job.task.id
        async with self._changed:
            await self._changed.wait_for(
                lambda: self.is_met(job) or self._passes[task] + self._running[task] < self._until
            )
            if self.is_met(job):
                return None
            self._running[task] += 1
        episode = await start()
        async with self._changed:
            self._running[task] -= 1
            self._passes[task] += episode.passed
            self._changed.notify_all()
        return episode
