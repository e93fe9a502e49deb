"""`collect --until`: stop sampling a task once enough of its runs have passed."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

from editact.compare.episode import Episode
from editact.compare.job import Job


class Quota:
    """Starts an episode only if it is needed even when all running ones pass."""

    def __init__(self, until: int | None, earlier: Iterable[Episode]) -> None:
        self._until = until or math.inf
        self._passes = Counter(episode.task for episode in earlier if episode.passed)
        self._running, self._changed = Counter[str](), asyncio.Condition()

    def is_met(self, job: Job) -> bool:
        """Return whether the job's task has enough passes."""
        return self._passes[job.task.id] >= self._until

    async def run(self, job: Job, start: Callable[[Job], Awaitable[Episode]]) -> Episode | None:
        """Run the job once it is known to be needed, or return None if the quota is met first."""
        task = job.task.id
        async with self._changed:
            await self._changed.wait_for(
                lambda: self.is_met(job) or self._passes[task] + self._running[task] < self._until
            )
            if self.is_met(job):
                return None
            self._running[task] += 1
        episode = await start(job)
        async with self._changed:
            self._running[task] -= 1
            self._passes[task] += episode.passed
            self._changed.notify_all()
        return episode
