"""Ordering a comparison's episodes so that each fork runs after its ReAct run.

`bases` maps each strategy that was run with `--fork` to its ReAct strategy, and ReAct to itself.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from editact.batch.executors import Executor
from editact.compare.episode import Episode, episode_name
from editact.compare.job import Job
from editact.compare.shared_run import SharedRun
from editact.core.concurrency import in_thread
from editact.core.errors import InputError


def ordered_jobs(groups: Iterable[list[Job]], bases: dict[str, str], delay: int) -> Iterator[Job]:
    """Delay each group's forks by a few groups, so that no worker waits for a ReAct run to end."""
    reacts, delayed = set(bases.values()), deque[list[Job]]()
    for group in groups:
        delayed.append([job for job in group if job.variant.name in bases.keys() - reacts])
        yield from (job for job in group if job.variant.name in reacts)
        yield from delayed.popleft() if len(delayed) >= delay else ()
        yield from (job for job in group if job.variant.name not in bases)
    for group in delayed:
        yield from group


class ForkScheduler:
    """Runs jobs. A fork waits for its ReAct run, unless an earlier command left that in `done`."""

    def __init__(self, bases: dict[str, str], runs: Path, executor: Executor) -> None:
        self._bases, self._runs, self._executor = bases, runs, executor
        self.done: set[str] = set()
        self._ended: dict[str, asyncio.Future[Episode]] = defaultdict(asyncio.Future)

    async def run(self, job: Job) -> Episode:
        folder = self._runs / job.key
        if (base := self._bases.get(job.variant.name)) is None:
            return await self._executor.run(job, folder)
        key = episode_name(job.task.id, base, job.trial)
        if base == job.variant.name:
            episode = await self._executor.run(job._replace(is_shared=True), folder)
            self._ended[key].set_result(episode)
            return episode
        if key not in self.done and (react := await asyncio.shield(self._ended[key])).error:
            return job.failed(f"its {base} run failed: {react.error}", react.own_fault)
        try:
            shared = await in_thread(SharedRun.read, base, self._runs / key)
        except (InputError, ValueError) as error:
            return job.failed(f"its {base} run cannot be read: {error}", own_fault=True)
        return await self._executor.run(job._replace(forks_from=shared), folder)
