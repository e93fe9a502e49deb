"""The order of a comparison's episodes, in which each fork follows its ReAct run."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

from editact.compare.episode import Episode, episode_name
from editact.compare.job import Job
from editact.compare.shared_run import SharedRun
from editact.core.concurrency import in_thread
from editact.core.errors import InputError


def in_order(jobs: Iterable[list[Job]], bases: dict[str, str], concurrency: int) -> Iterator[Job]:
    """Hold each task's forks back by a few tasks, so that no worker idles until ReAct ends.

    Args:
        jobs: The jobs of each task and trial.
        bases: What `bases_of` returned.
        concurrency: How many jobs run at once.
    """
    held: deque[list[Job]] = deque()
    for group in jobs:
        held.append(
            [job for job in group if bases.get(job.variant.name) not in (None, job.variant.name)]
        )
        forks = {job.variant.name for job in held[-1]}
        first = [job for job in group if job.variant.name not in forks]
        yield from (job for job in first if job.variant.name in bases)
        yield from held.popleft() if len(held) >= concurrency else ()
        yield from (job for job in first if job.variant.name not in bases)
    for group in held:
        yield from group


class Sharing:
    """Hands each fork its ReAct run, once that has ended.

    Args:
        bases: What `bases_of` returned.
        runs: The folder of the episodes' records.
        done: The names of the episodes that earlier commands finished.
    """

    def __init__(self, bases: dict[str, str], runs: Path, done: Iterable[str]) -> None:
        self._bases, self._runs, self._done = bases, runs, set(done)
        self._ended: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._errors: dict[str, Episode] = {}

    async def run(self, job: Job, start: Callable[[Job], Awaitable[Episode]]) -> Episode:
        """Run a job, with what it needs to be forked from or to fork."""
        if (base := self._bases.get(job.variant.name)) is None:
            return await start(job)
        key = episode_name(job.task.id, base, job.trial)
        if base == job.variant.name:
            episode = await start(job._replace(is_shared=True))
            if episode.error is not None:
                self._errors[key] = episode
            self._ended[key].set()
            return episode
        if key not in self._done:
            await self._ended[key].wait()
        if failed := self._errors.get(key):
            return job.failed(f"its {base} run failed: {failed.error}", failed.own_fault)
        try:
            shared = await in_thread(SharedRun.read, base, self._runs / key)
        except (InputError, ValueError) as error:
            return job.failed(f"its {base} run cannot be read: {error}", own_fault=True)
        return await start(job._replace(forks_from=shared))
