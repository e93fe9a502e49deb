"""Running episodes as a batch, for `editact compare` and `editact collect`."""

import asyncio
import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from editact.batch.executors import Executor, open_executor
from editact.batch.journal import BATCH_FILE, Journal, read_results
from editact.batch.runner import Limits, run_resumable
from editact.compare import results
from editact.compare.forking import forks
from editact.compare.forking.forks import ForkScheduler, ordered_jobs
from editact.compare.job import Job
from editact.compare.results import EPISODES_FILE, RUNS_FOLDER, Episode, Plan
from editact.compare.user_agent import UserAgent
from editact.compare.variants import Variant, read_variants
from editact.config.loading import load_settings
from editact.config.prices import require_prices
from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.concurrency import run_sync
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.progress import log, show_status
from editact.io.files import make_folder, write_whole
from editact.loop.toolbox import Toolset
from editact.records.format import PATCH_FILE
from editact.tasks.plan import check_sandboxes, functions_of, planned_tasks, refuse_or_skip
from editact.tasks.questions import Grader, source_for
from editact.tasks.soundness import Soundness, check_tasks
from editact.tasks.task import AnyTask, Question, Task

WEB_FOLDER = "web"
# For each harness, the keys of the patch and of the strategy's name in its file of predictions.
_KEYS = {"swe-bench": ("model_patch", "model_name_or_path"), "swe-bench-pro": ("patch", "prefix")}


class Episodes:
    """Loads a suite and any user's agent, and runs strategies on them."""

    def __init__(
        self,
        suite: str,
        patterns: Sequence[str],
        settings: Settings,
        agent: str | None,
        separate_verifier: bool = False,
        skip_broken: bool = False,
        trust_code: bool = False,
    ) -> None:
        self._tasks, broken = planned_tasks(
            suite, patterns, settings.sandbox, separate_verifier, trust_code
        )
        refuse_or_skip(broken, len(self._tasks), skip_broken)
        self._settings, self._agent = settings, UserAgent(agent) if agent else None
        self._web_cache, self._suite, self._patterns = settings.search.cache, suite, tuple(patterns)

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
    ) -> Limits:
        """Run each episode that `out` lacks, by the commands' flags. Returns the limits left."""
        # A later batch, such as a control, uses the first one's cache and so sees the same web.
        self._web_cache = self._web_cache or out / WEB_FOLDER
        settings = load_settings(self._settings, search={"cache": self._web_cache})
        questions = [task for task in self._tasks if isinstance(task, Question)]
        names = forks.with_react(strategies) if fork else strategies
        variants = read_variants(names, settings, self._agent, bool(questions))
        for variant in variants:
            if real_only and variant.is_simulated:
                raise InputError("a simulated run is never verified, so it cannot be collected")
            _check_tools(variant, questions, on_ray=ray is not None)
        grader = Grader(self._settings, questions) if questions else None
        if grader and grader.model and limits.cost_usd is not None:
            require_prices("--budget-usd", [grader.model])
        plan = Plan(
            tasks=[task.id for task in self._tasks],
            strategies=[variant.name for variant in variants],
            trials=trials,
            suite=self._suite,
            until=until,
            families={t.id: t.family for t in self._tasks if isinstance(t, Task) and t.family},
            bases=forks.bases_of(variants) if fork else {},
        )
        user_code = (self._agent and self._agent.function, *functions_of(self._tasks))
        with open_executor(ray, *user_code) as executor:
            self._run_batch(variants, plan, grader, out, executor, limits, check_first)
        if limits.cost_usd is None:
            return limits
        episodes = read_results(out / EPISODES_FILE, Episode)
        spent = sum((each.spent for each in episodes), results.read_batch(out)[0].retried).cost_usd
        return limits._replace(cost_usd=max(limits.cost_usd - (spent or 0), 0))

    def _run_batch(
        self,
        variants: Sequence[Variant],
        plan: Plan,
        grader: Grader | None,
        out: Path,
        executor: Executor,
        limits: Limits,
        check_first: bool,
    ) -> None:
        settings: Json = {
            "tasks": {task.id: task.digest for task in self._tasks},
            "strategies": forks.fingerprints(variants, plan.bases),
        } | ({"grading": grader.fingerprint} if grader else {})
        file, bases = out / EPISODES_FILE, plan.bases
        earlier, failed = list[Episode](), set[str]()
        if file.exists() and (out / BATCH_FILE).exists():
            batch, earlier_plan = results.read_batch(out)
            stored = results.read_episodes(out)
            earlier = [each for each in stored if each.error is None]
            # A forked report covers earlier commands too, so it must still count their errors.
            failed = {each.key for each in stored if each.error is not None and bases}
            forks.refuse_mixing(out, batch.settings, settings, earlier)
            plan = plan.merged_with(earlier_plan, self._patterns)
        quota, done = _Quota(plan.until, plan.select(earlier)), {each.key for each in earlier}
        every_job = chain.from_iterable(self._jobs(variants, plan.trials))
        needed = {j.key: j.task.id for j in every_job if j.key in done or not quota.is_met(j)}
        pending = {task for key, task in needed.items() if key not in done}
        tasks = [task for task in self._tasks if task.id in pending]
        sandboxes = [variant.settings.sandbox for variant in variants if not variant.is_simulated]
        for sandbox in sandboxes if executor.is_local else ():
            show_status("checking the sandbox")
            check_sandboxes(tasks, sandbox)
        models = [model for variant in variants for model in variant.models.by_role.values()]
        concurrency = limits.for_models(models, executor.is_local).concurrency
        scheduler = ForkScheduler(bases, out / RUNS_FOLDER, executor)
        checked: dict[str, Soundness] = {}

        def on_start(journal: Journal[Episode]) -> None:
            scheduler.done.update(journal.done)
            if tasks and grader and grader.model:
                run_sync(grader.model.prepare())
            if check_first and sandboxes:
                folder = out / "checked"
                checked.update(check_tasks(tasks, sandboxes[0], folder, executor, concurrency))
            for task, error in ((k, each.error) for k, each in checked.items() if each.error):
                log.warning("task %s is not run, and counts as an error: %s", task, error)

        async def run_job(job: Job) -> Episode | None:
            if (check := checked.get(job.task.id)) and check.error:
                return job.failed(check.error, own_fault=True)
            task = with_shared_pages(job.task, executor)
            job = job._replace(task=task, grader=executor.shared(grader))
            return await quota.run(job, scheduler.run)

        sent = [variant.for_executor(executor) for variant in variants]
        jobs = ordered_jobs(self._jobs(sent, plan.trials), bases, concurrency)
        episodes, stopped = run_resumable(
            file,
            Episode,
            settings,
            needed.keys(),
            ((job.key, partial(run_job, job)) for job in jobs),
            limits,
            models,
            is_local=executor.is_local,
            plan=plan.model_dump(),
            kept_errors=failed - needed.keys(),
            on_start=on_start,
        )
        _write_predictions(self._tasks, plan.select(episodes), out)
        if stopped:
            log.warning("stopped early, since %s", stopped)

    def _jobs(self, variants: Sequence[Variant], trials: int) -> Iterator[list[Job]]:
        """Group jobs by trial and task, so that an early stop treats all strategies alike."""
        for trial in range(1, trials + 1):
            for task in self._tasks:
                yield [Job(task, variant, trial) for variant in variants]


def with_shared_pages(task: AnyTask, executor: Executor) -> AnyTask:
    """A corpus is indexed once, here, wherever its questions are answered."""
    if not isinstance(task, Question):
        return task
    corpus, paragraphs = executor.shared(task.corpus), executor.shared(task.paragraphs)
    return dataclasses.replace(task, corpus=corpus, paragraphs=paragraphs)


def _check_tools(variant: Variant, questions: Sequence[Question], on_ray: bool) -> None:
    """Raise `InputError`, before any model is called, if the variant lacks a tool it needs."""
    for question in () if variant.is_simulated else questions:
        source_for(question, variant.models)
    if variant.agent and variant.settings.simulation.domain not in (None, "terminal", "swe"):
        raise InputError("--agent is handed only a shell, so simulate terminal or swe")
    if variant.agent and (variant.models.reader or variant.settings.mcp):
        variant.agent.check_takes_tools()
    if not on_ray:
        Toolset(variant.models).close()


class _Quota:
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


def _write_predictions(tasks: Sequence[AnyTask], episodes: Iterable[Episode], out: Path) -> None:
    """Write SWE-bench's file for each strategy and trial. Errors and simulations have no entry."""
    harnesses = {task.id: task.harness or "" for task in tasks if isinstance(task, Task)}
    files: dict[str, list[Json]] = defaultdict(list)
    for episode in episodes:
        harness = harnesses.get(episode.task, "")
        if harness in _KEYS and episode.error is None and not episode.simulated:
            file = out / RUNS_FOLDER / episode.key / PATCH_FILE
            data = file.read_bytes() if file.exists() else b""
            if (patch := data.decode(errors="replace")).encode() != data:
                log.warning("%s is not UTF-8, so its prediction differs from what was graded", file)
            name = results.episode_name(harness, episode.strategy, episode.trial)
            patch_key, name_key = _KEYS[harness]
            files[name].append({"instance_id": episode.task, patch_key: patch, name_key: name})
    for name, predictions in files.items():
        make_folder(out / "predictions")
        write_whole(out / "predictions" / f"{name}.json", jsonio.encode(predictions))
