"""Episodes as a batch, for a comparison or a collection."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from editact.batch.executors import Executor, open_executor
from editact.batch.journal import BATCH_FILE, open_journal, read_results
from editact.batch.runner import Limits, run_batch
from editact.compare import forks
from editact.compare.episode import EPISODES_FILE, RUNS_FOLDER, Episode
from editact.compare.job import Job
from editact.compare.own_agent import OwnAgent
from editact.compare.plan import Plan, read_batch
from editact.compare.predictions import write_predictions
from editact.compare.quota import Quota
from editact.compare.sharing import Sharing, in_order
from editact.compare.variants import Variant, read_variants
from editact.config.endpoints import runs_in_process
from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.concurrency import run_sync
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.progress import show_status
from editact.loop.toolset import Toolset
from editact.tasks.plan import check_sandboxes, planned_tasks, refuse_or_skip
from editact.tasks.questions import Marking, source_for
from editact.tasks.soundness import Soundness, try_tasks
from editact.tasks.task import AnyTask, Question, Task

log = logging.getLogger("editact")

WEB_FOLDER = "web"


class Episodes:
    """A suite and an agent, read and checked, that strategies can then be run on."""

    def __init__(
        self,
        suite: str,
        patterns: Sequence[str],
        settings: Settings,
        agent: str | None,
        separate_verifier: bool = False,
        skip_broken: bool = False,
    ) -> None:
        self._tasks, broken = planned_tasks(suite, patterns, settings.sandbox, separate_verifier)
        refuse_or_skip(broken, len(self._tasks), skip_broken)
        self._settings, self._agent = settings, OwnAgent(agent) if agent else None
        self._web = settings.search.cache

    def run(
        self,
        strategies: Sequence[str],
        trials: int,
        out: Path,
        ray: str | None,
        limits: Limits,
        check_first: bool,
        until: int | None = None,
        real_only: bool = False,
        fork: bool = False,
    ) -> None:
        """Run each episode that a folder lacks.

        Args:
            strategies: Their names, each of which may end in `@CONFIG`.
            trials: The runs of each task and strategy.
            out: The folder.
            ray: The address of a Ray cluster to run on.
            limits: The concurrency and the budget of the whole batch.
            check_first: Whether to try each task's own solution first.
            until: Leave a task once so many of its runs have passed.
            real_only: Whether to refuse a simulation.
            fork: Whether strategies that judge share ReAct's run until their first changed turn.
        """
        self._web = self._web or out / WEB_FOLDER  # A control sees the web of the first batch.
        settings = load_settings(self._settings, search={"cache": self._web})
        questions = [task for task in self._tasks if isinstance(task, Question)]
        names = forks.with_react(strategies) if fork else strategies
        variants = read_variants(names, settings, self._agent, bool(questions))
        for variant in variants:
            if real_only and variant.is_simulated:
                raise InputError("a simulated run is never verified, so it cannot be collected")
            _check_tools(variant, questions, on_ray=ray is not None)
        marking = Marking(self._settings, questions) if questions else None
        plan = Plan(
            tasks=[task.id for task in self._tasks],
            strategies=[variant.name for variant in variants],
            trials=trials,
            until=until,
            families={t.id: t.family for t in self._tasks if isinstance(t, Task) and t.family},
            bases=forks.bases_of(variants) if fork else {},
        )
        with open_executor(ray, [self._agent.function] if self._agent else []) as executor:
            if stopped := _run(
                self._tasks, variants, plan, marking, out, executor, limits, check_first
            ):
                log.warning("stopped early, since %s", stopped)


def _check_tools(variant: Variant, questions: Sequence[Question], on_ray: bool) -> None:
    """Name what the variant's tools lack, before any model is called."""
    for question in () if variant.is_simulated else questions:
        source_for(question, variant.models)
    searches = variant.models.reader is not None
    if variant.agent and variant.settings.simulation.domain not in (None, "terminal", "swe"):
        raise InputError("--agent is handed only a shell, so simulate terminal or swe")
    if variant.agent and (searches or variant.settings.mcp):
        raise InputError("--agent is handed no search or MCP tools, so it cannot use them")
    if on_ray and (searches or questions):
        raise InputError(
            "search runs on one machine, where all strategies share a cache; drop --ray"
        )
    if not on_ray:
        Toolset(variant.models).close()


def _run(
    tasks: Sequence[AnyTask],
    variants: Sequence[Variant],
    plan: Plan,
    marking: Marking | None,
    out: Path,
    executor: Executor,
    limits: Limits,
    check_first: bool,
) -> str | None:
    """A task whose own solution fails here gets no model's call, and its episodes are errors."""
    settings: Json = {
        "tasks": {task.id: task.digest for task in tasks},
        "strategies": forks.fingerprints(variants, plan.bases),
    } | ({"grading": marking.fingerprint} if marking else {})
    file, bases = out / EPISODES_FILE, plan.bases
    if file.exists() and (out / BATCH_FILE).exists():
        batch, earlier = read_batch(out)
        done = {each.strategy for each in read_results(file, Episode) if each.error is None}
        forks.refuse_mixing(out, batch.settings.get("strategies", {}), settings["strategies"], done)
        plan = plan.after(earlier)
    with open_journal(file, Episode, settings, plan.model_dump()) as journal:
        quota = Quota(plan.until, plan.among(journal))
        jobs = chain.from_iterable(_jobs(tasks, variants, plan.trials))
        waiting = {j.task.id for j in jobs if j.key not in journal.done and not quota.is_met(j)}
        if not (open_tasks := [task for task in tasks if task.id in waiting]):
            write_predictions(tasks, plan.among(journal), out)
            return None
        limits = _prepared(open_tasks, variants, executor, limits)
        if marking and marking.grader:
            run_sync(marking.grader.model.prepare())
        real = [variant for variant in variants if not variant.is_simulated]
        tried = _tried(open_tasks, real[0], out, executor, limits) if check_first and real else {}

        sharing = Sharing(bases, out / RUNS_FOLDER, journal.done)

        async def start(job: Job) -> Episode:
            return await executor.run(job, out / RUNS_FOLDER / job.key)

        async def work(job: Job) -> Episode | None:
            if (found := tried.get(job.task.id)) and found.error:
                return job.failed(found.error, own_fault=True)
            job = job._replace(marking=marking, is_proven=bool(found and found.solved))
            return await quota.run(job, lambda: sharing.run(job, start))

        sent = (
            variants
            if executor.is_local
            else [variant.for_other_machines() for variant in variants]
        )
        ordered = in_order(_jobs(tasks, sent, plan.trials), bases, limits.concurrency)
        named = ((job.key, job) for job in ordered)
        keys = [job.key for group in _jobs(tasks, variants, plan.trials) for job in group]
        stopped = run_sync(run_batch(named, keys, work, journal, limits))
        write_predictions(tasks, plan.among(journal), out)
        return stopped


def _jobs(
    tasks: Sequence[AnyTask], variants: Sequence[Variant], trials: int
) -> Iterator[list[Job]]:
    """Strategies take turns, so that a batch that stops early, or a slow hour, is fair to each."""
    return (
        [Job(task, variant, n) for variant in variants]
        for n in range(1, trials + 1)
        for task in tasks
    )


def _prepared(
    tasks: Sequence[AnyTask], variants: Sequence[Variant], executor: Executor, limits: Limits
) -> Limits:
    show_status("checking the sandbox and the models")
    for variant in variants:
        endpoints = {role: model.endpoint for role, model in variant.models.by_role.items()}
        limits = limits.suited_to(endpoints, executor.is_local)
        if executor.is_local and not variant.is_simulated:
            check_sandboxes(tasks, variant.settings.sandbox)
        if executor.is_local or not any(map(runs_in_process, endpoints.values())):
            run_sync(variant.models.prepare())
    return limits


def _tried(
    tasks: Sequence[AnyTask], variant: Variant, out: Path, executor: Executor, limits: Limits
) -> dict[str, Soundness]:
    folder, settings = out / "checked", variant.settings.sandbox
    tried = try_tasks(tasks, settings, folder, executor, limits.concurrency, idle=False)
    for task in tasks:
        if fault := tried[task.id].error:
            log.warning("task %s is not run, and counts as an error: %s", task.id, fault)
    return tried
