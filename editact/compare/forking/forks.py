"""Which strategies fork from which, and the order that lets each fork follow its ReAct run.

`bases` maps each strategy that was run with `--fork` to its ReAct strategy, and ReAct to itself.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from editact.batch.executors import Executor
from editact.batch.journal import changes
from editact.compare.forking.run import SharedRun
from editact.compare.job import Job
from editact.compare.results import Episode, episode_name
from editact.compare.variants import Variant, strategy_in
from editact.config.fingerprints import fingerprint
from editact.core.concurrency import in_thread
from editact.core.errors import InputError
from editact.core.jsonio import Json

_SHARED_ROLES = ("actor", "reader", "simulator")


def with_react(names: Sequence[str]) -> list[str]:
    """Put `react` first, if a strategy that judges would have no ReAct to fork from."""
    strategies = [strategy_in(name) for name in names if name.strip()]
    if any(s.judges for s in strategies) and not any(s.kind == "react" for s in strategies):
        return ["react", *names]
    return list(names)


def bases_of(variants: Sequence[Variant]) -> dict[str, str]:
    """Map each strategy that judges to the ReAct strategy it forks from, and ReAct to itself."""
    if any(variant.agent for variant in variants):
        raise InputError(
            "--fork cannot continue your own agent from the middle of a run, since its state is "
            "in its own code; drop --fork or --agent"
        )
    reacts = [variant for variant in variants if variant.models.strategy.kind == "react"]
    bases = {variant.name: variant.name for variant in reacts}
    for variant in (variant for variant in variants if variant.models.strategy.judges):
        same_config = "react" + "".join(variant.name.partition("@")[1:])
        nearest = sorted(reacts, key=lambda each: (each.name != same_config, each.name != "react"))
        own = _shared_settings(variant)
        differences = {r.name: next(changes(_shared_settings(r), own), None) for r in nearest}
        if not (matching := [name for name, change in differences.items() if change is None]):
            name, change = next(iter(differences.items()))
            raise InputError(
                f"{variant.name} cannot fork from {name}, which has {change}; "
                "add react under the same config, or drop --fork"
            )
        bases[variant.name] = matching[0]
    return bases


def _shared_settings(variant: Variant) -> Json:
    """Return all that a run depends on until its first changed turn."""
    models = variant.models.by_role
    values = fingerprint(variant.settings, "loop", "actor_input")
    values |= {role: models[role].fingerprint for role in _SHARED_ROLES if role in models}
    has_prompts = "reader" in models or "simulator" in models
    return values | {"prompts": str(variant.settings.prompts) if has_prompts else None}


def fingerprints(variants: Sequence[Variant], bases: dict[str, str]) -> Json:
    """Return each strategy's fingerprint, with the name of the one it forks from."""
    return {
        variant.name: variant.fingerprint
        | ({"fork": bases[variant.name]} if variant.name in bases else {})
        for variant in variants
    }


def refuse_mixing(folder: Path, stored: Json, requested: Json, done: Sequence[Episode]) -> None:
    """Raise `InputError` if a strategy would have both forked and unforked episodes."""
    before, now = stored.get("strategies", {}), requested["strategies"]
    for name in sorted({episode.strategy for episode in done} & before.keys() & now.keys()):
        if ("fork" in before[name]) != ("fork" in now[name]):
            how = "with --fork; add" if "fork" in before[name] else "without --fork; drop"
            raise InputError(f"{folder} holds {name} run {how} --fork, or choose another --out")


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
