"""Running many jobs, a few at a time, with only those in memory."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from datetime import timedelta
from typing import Generic, NamedTuple, TypeVar

from editact.batch.journal import Journal, R
from editact.config.endpoints import lacks_price, runs_in_process
from editact.config.settings import Endpoint
from editact.core.errors import InputError
from editact.core.progress import quietly, show_status

Job = TypeVar("Job")

# Past this many, something is down, and the remaining jobs would only wait to fail too.
MAX_ERRORS_IN_A_ROW = 100


class Limits(NamedTuple):
    """How many jobs run at once, and the budget past which no more begin.

    Tokens and cost count from the batch's first start, and time from this one.
    """

    concurrency: int = 5
    seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None

    def suited_to(self, models: Mapping[str, Endpoint], here: bool = True) -> "Limits":
        """Refuse a cost budget that could never run out, and let no job queue for a local model."""
        for role, endpoint in models.items():
            if self.cost_usd and lacks_price(endpoint):
                price = "{input: USD, output: USD} for a million tokens"
                raise InputError(f"--budget-usd needs {role}.price: {price}")
        queues = here and any(map(runs_in_process, models.values()))
        return self._replace(concurrency=1) if queues else self


async def run_batch(
    jobs: Iterable[tuple[str, Job]],
    names: Collection[str],
    work: Callable[[Job], Awaitable[R | None]],
    journal: Journal[R],
    limits: Limits,
) -> str | None:
    """Do each named job that the journal lacks. Returns why it stopped early, if it did.

    `names` are those of all the jobs; the journal may hold others too. Jobs in flight end and are
    kept when a budget runs out, so it can be exceeded by those. Work that returns `None` was not
    needed after all.
    """
    waiting = (job for name, job in jobs if name not in journal.done)
    tally = _Tally(journal, names, limits)
    stopped: str | None = None

    async def worker() -> None:
        nonlocal stopped
        for job in waiting:
            if stopped := stopped or tally.reason_to_stop():
                return
            with quietly():
                result = await work(job)
            tally.add(result)
            await asyncio.sleep(0)  # Work that never waits must still let Ctrl-C in.

    tally.show()
    workers = [asyncio.ensure_future(worker()) for _ in range(min(limits.concurrency, len(names)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for each in workers:
            each.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return stopped


class _Tally(Generic[R]):
    def __init__(self, journal: Journal[R], names: Collection[str], limits: Limits) -> None:
        self._journal = journal
        self._total, self._limits = len(names), limits
        self._started = time.monotonic()
        self._resumed = len(journal.done.intersection(names))
        self._of_others = len(journal.done) - self._resumed
        self._errors = self._in_a_row = 0
        self._last_error: str | None = None

    def add(self, result: R | None) -> None:
        if result is None:
            self._total -= 1
            return
        self._journal.add(result)
        self._last_error = result.error
        self._errors += result.error is not None
        self._in_a_row = 0 if result.error is None else self._in_a_row + (not result.own_fault)
        self.show()

    def reason_to_stop(self) -> str | None:
        if self._in_a_row >= MAX_ERRORS_IN_A_ROW:
            return f"{self._in_a_row} jobs in a row failed: {self._last_error}"
        spent, limits = self._journal.spent, self._limits
        budgets = {
            "time": (time.monotonic() - self._started, limits.seconds),
            "token": (spent.total_tokens, limits.tokens),
            "cost": (spent.cost_usd or 0, limits.cost_usd),
        }
        out = (name for name, (used, most) in budgets.items() if most is not None and used >= most)
        return next((f"the {name} budget is spent" for name in out), None)

    def show(self) -> None:
        done, spent = (
            min(len(self._journal.done) - self._of_others, self._total),
            self._journal.spent,
        )
        parts = [f"{done:,} of {self._total:,} done"]
        if self._errors:
            parts.append(f"{self._errors:,} in error")
        if spent.total_tokens:
            parts.append(f"{spent.total_tokens:,} tokens")
        if spent.cost_usd:
            parts.append(f"${spent.cost_usd:.2f}")
        if done > self._resumed:
            each = (time.monotonic() - self._started) / (done - self._resumed)
            parts.append(f"about {timedelta(seconds=round(each * (self._total - done)))} left")
        show_status(", ".join(parts))
