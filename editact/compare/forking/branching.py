"""`editact branch`: playing a stored step's proposal and its revision each to the end."""

import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

from editact.batch.executors import Executor, open_executor
from editact.batch.journal import BATCH_FILE, ModelResult
from editact.batch.runner import Limits, NamedJob, run_resumable
from editact.compare.attempt import Attempt
from editact.compare.forking.restoring import SNAPSHOTS_FILE, NotRestoredError, Snapshots, restore
from editact.compare.results import read_batch
from editact.compare.run import with_shared_pages
from editact.compare.variants import Variant, read_variants
from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.decisions import Decision, Step, Verdict
from editact.core.errors import InputError, ModelError
from editact.core.jsonio import Json
from editact.core.progress import log
from editact.editing.judges.checks import sound_label
from editact.loop.agent import Agent
from editact.loop.graph import compile_agent
from editact.loop.recording import record_attempt
from editact.loop.state import State, proposed
from editact.loop.strategies.forking import RecordedStep, recorded_steps
from editact.records.format import DecisionEvent, Event, Run, ToolsEvent
from editact.records.history import turns_in
from editact.records.reader import read_events, read_run, runs_at
from editact.records.side_files import Branch, add_branch
from editact.reports.text import commonest, plural, stopped_early
from editact.tasks.plan import functions_of, planned_tasks
from editact.tasks.questions import Grader
from editact.tasks.task import AnyTask, Question
from editact.tools import marked_if_sandboxed

# Sampling stops once one turn is this likely to be the better.
CONFIDENCE = 0.9
# It also stops after this many continuations of each, if all have had the same reward.
ENOUGH_TIES = 2
JOURNAL = Path(".branch", "steps.jsonl")


class Branched(ModelResult):
    """A line of `steps.jsonl`. With no `branch`, `left_out` says why."""

    run: str
    event: int
    branch: Branch | None = None
    left_out: str = ""

    @property
    def key(self) -> str:
        return f"{self.run}:{self.event}"

    @property
    def inputs(self) -> Mapping[str, str]:
        return {"runs": self.run}


class BranchJob(NamedTuple):
    """A step to measure. Picklable, for Ray workers.

    Attributes:
        earlier: The run's steps before this one, which restore the state.
        playing: Plays the continuations, with no further edit.
        revising: Writes the revision, if the step has none.
    """

    name: str
    event: int
    task: AnyTask
    step: Step
    decision: Decision
    earlier: list[RecordedStep]
    snapshots: Snapshots | None
    playing: Variant
    revising: Variant
    grader: Grader | None
    samples: int

    def failed(self, error: str) -> Branched:
        return Branched(run=self.name, event=self.event, error=error)

    async def run(self, folder: Path) -> Branched:
        """Measure the step. No file is kept, and any exception becomes the result's error."""
        return await Branched(run=self.name, event=self.event).filled(self._measure(), Exception)

    async def _measure(self) -> Json:
        judged = await self._revised()
        if judged.intervention != "rewrite":
            return {"left_out": "the reviser wrote no valid revision"}
        turns, rewards = (self.step.proposal.chat, judged.message), (list[float](), list[float]())
        try:
            while len(rewards[0]) < self.samples and is_in_doubt(*rewards):
                for turn, got in zip(turns, rewards, strict=True):
                    got.append(await self._reward_after(turn))
        except NotRestoredError:
            return {"left_out": "the state before it could not be restored"}
        branch = Branch(
            event=self.event,
            revision=judged.message,
            evidence=next((v.reason for v in judged.verdicts if v.label == "noisy"), ""),
            sound_label=sound_label(self.step, self.revising.settings),
            proposal_rewards=tuple(rewards[0]),
            revision_rewards=tuple(rewards[1]),
        )
        return {"branch": branch}

    async def _revised(self) -> Decision:
        """A step that nothing flags is revised too, so that some labels are not noisy."""
        if self.decision.intervention == "rewrite":
            return self.decision
        review = self.revising.models.review
        assert review
        await self.revising.models.prepare()
        judged = await review.judge(self.step, raise_judge_error=True)
        verdicts = judged.verdicts if judged.label == "noisy" else (Verdict(label="noisy"),)
        revised = await review.revise(self.step, judged.changed(verdicts=verdicts, reason=""))
        if revised.failed_role == "reviser":  # An outage, to be tried again.
            raise ModelError(revised.reason)
        return revised

    async def _reward_after(self, turn: Json) -> float:
        """Restore the state in a new sandbox, commit the turn, and let the actor go on."""
        await self.playing.models.prepare()
        with tempfile.TemporaryDirectory(prefix="editact-branch-") as folder:
            attempt = Attempt(self.task, self.playing, 1, self.grader, Path(folder))
            steps_left = max(attempt.budget.steps - len(self.earlier), 1)
            budget = attempt.budget.model_copy(update={"steps": steps_left})
            async with attempt.tools() as setup:
                agent = _Continuing(self.playing.models, setup.tools, budget)
                if await restore(agent, self.earlier, self.snapshots, setup):
                    raise NotRestoredError
                record, agent.first = attempt.new_record(setup.task_sandbox), turn
                await record_attempt(record, _go_on(agent, self.step))
                return (await attempt.grade(record.run, setup.task_sandbox)).reward or 0


class _Continuing(Agent):
    """The plain loop, whose first turn is given."""

    first: Json | None = None

    async def propose(self, state: State) -> State:
        if (turn := self.first) is None:
            return await super().propose(state)
        self.first = None
        return proposed(Decision.unchanged(turn), False)


async def _go_on(agent: Agent, step: Step) -> Json:
    state = await compile_agent(agent).ainvoke(State(messages=[m.chat for m in step.history]))
    return {"status": state["status"], "answer": state["answer"]}


def is_in_doubt(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether more continuations could still change which turn looks the better.

    Each turn's mean reward has a uniform prior, and its posterior is taken to be normal.
    """
    if len(first) >= ENOUGH_TIES and len({*first, *second}) == 1:
        return False
    means = [(sum(rewards) + 1) / (len(rewards) + 2) for rewards in (first, second)]
    variance = sum(mean * (1 - mean) for mean in means) / (len(first) + 3)
    return NormalDist().cdf(abs(means[0] - means[1]) / variance**0.5) < CONFIDENCE


class Branching:
    """The chosen steps of the runs at a path.

    Attributes:
        skipped: The runs that cannot be branched, by cause.
    """

    def __init__(
        self,
        path: Path,
        suite: str | None,
        settings: Settings,
        steps: int,
        strategy: str | None,
        trust_code: bool,
    ) -> None:
        if not (folders := runs_at(path)):
            raise InputError(f"{path}: there is no run in it")
        self._path, self.skipped = path if path.is_dir() else path.parent, Counter[str]()
        suite = suite or _suite_of(folders[0], trust_code)
        found, broken = planned_tasks(suite, (), settings.sandbox, False, trust_code)
        self._tasks, self._broken = {task.id: task for task in found}, dict(broken)
        self._chosen: dict[Path, list[int]] = {}
        for folder in folders:
            run, events = read_run(folder), list(read_events(folder))
            if strategy and run.strategy != strategy:
                self.skipped[f"its strategy is not {strategy}"] += 1
            elif cause := self._obstacle(run, events):
                self.skipped[cause] += 1
            else:
                self._chosen[folder] = _chosen_steps(events, steps, random.Random(folder.name))
        if not self._chosen:
            raise InputError(f"{path}: no run can be branched, because {next(iter(self.skipped))}")
        # A step's value depends on how many steps the run had left.
        if "steps" not in settings.budget.model_fields_set:
            stored = read_run(next(iter(self._chosen))).settings.get("budget") or {}
            settings = load_settings(settings, budget={"steps": stored.get("steps")})
        self._settings = settings

    def run(
        self, samples: int, ray: str | None, limits: Limits
    ) -> tuple[list[Branched], str | None]:
        """Measure each step that has not been. Returns the results, and why it stopped early."""
        questions = [task for task in self._tasks.values() if isinstance(task, Question)]
        variants = read_variants(["react", "editact"], self._settings, None, bool(questions))
        if samples > 1 and variants[0].models.actor.model.is_greedy:
            log.warning("each turn is played once, since the actor's temperature is 0")
            samples = 1
        grader = Grader(self._settings, questions) if questions else None
        inputs: Json = {"strategies": {v.name: v.fingerprint for v in variants}, "samples": samples}
        inputs["grading"] = grader and grader.fingerprint
        runs = {folder.name: read_run(folder) for folder in self._chosen}
        inputs["runs"] = {
            name: [run.started, self._tasks[run.extra["task_id"]].digest]
            for name, run in runs.items()
        }
        names = {f"{folder.name}:{event}" for folder, own in self._chosen.items() for event in own}
        models = [model for variant in variants for model in variant.models.by_role.values()]
        with open_executor(ray, *functions_of(self._tasks.values())) as executor:
            sent = [variant.for_executor(executor) for variant in variants]
            jobs = self._jobs(sent, executor.shared(grader), samples, executor)
            file, is_local = self._path / JOURNAL, executor.is_local
            results, stopped = run_resumable(
                file, Branched, inputs, names, jobs, limits, models, is_local=is_local
            )
        return list(results), stopped

    def _obstacle(self, run: Run, events: Sequence[Event]) -> str | None:
        task = self._tasks.get(name := run.extra.get("task_id", ""))
        if not any(isinstance(event, ToolsEvent) and event.author == "loop" for event in events):
            return "EditAct's own loop did not make it"
        if task is None or task.instruction != run.task:
            return self._broken.get(name, "its task is not in the suite")
        return "it was simulated" if run.simulated else None if run.steps else "it has no step"

    def _jobs(
        self, variants: Sequence[Variant], grader: Grader | None, samples: int, executor: Executor
    ) -> Iterator[NamedJob[Branched]]:
        for folder, chosen in self._chosen.items():
            events, task = list(read_events(folder)), self._tasks[read_run(folder).extra["task_id"]]
            snapshots = Snapshots.read(folder) if (folder / SNAPSHOTS_FILE).exists() else None
            task = with_shared_pages(task, executor)
            steps = recorded_steps(events)
            for number, turn in enumerate(turns_in(events)):
                if turn.event.id not in chosen:
                    continue
                job = BranchJob(
                    name=folder.name,
                    event=turn.event.id,
                    task=task,
                    step=turn.step.changed(tools=marked_if_sandboxed(turn.step.tools, False)),
                    decision=turn.event.decision,
                    earlier=steps[:number],
                    snapshots=snapshots,
                    playing=variants[0],
                    revising=variants[1],
                    grader=grader,
                    samples=samples,
                )
                yield f"{folder.name}:{turn.event.id}", partial(_measure, job, folder, executor)


async def _measure(job: BranchJob, folder: Path, executor: Executor) -> Branched:
    result = await executor.run(job, folder)
    if result.branch:
        add_branch(folder, result.branch)
    return result


def _chosen_steps(events: Sequence[Event], count: int, chance: random.Random) -> list[int]:
    """Take the flagged steps first, the earliest of them first, and then others at random."""
    turns = [event for event in events if isinstance(event, DecisionEvent)]
    others = [turn.id for turn in turns if turn.decision.label != "noisy"]
    chance.shuffle(others)
    return [*(turn.id for turn in turns if turn.decision.label == "noisy"), *others][:count]


def _suite_of(run: Path, trust_code: bool) -> str:
    """The runs may have been downloaded, so a Python file that they name is not run unasked."""
    batch = run.resolve().parent.parent
    if (batch / BATCH_FILE).exists() and (suite := read_batch(batch)[1].suite):
        if re.search(r"\.py\b", suite) and not trust_code:
            raise InputError(f"its suite {suite} is Python code; pass --trust-code if you trust it")
        return suite
    raise InputError(f"{run} does not say which suite its task is from; name it with --suite")


def summary(results: Sequence[Branched], skipped: Counter[str], stopped: str | None) -> list[str]:
    """Say what was found, and what was left out."""
    branches = [each.branch for each in results if each.branch]
    signs = Counter((branch.gain > 0) - (branch.gain < 0) for branch in branches)
    played = sum(len(each.proposal_rewards) + len(each.revision_rewards) for each in branches)
    lines = [
        f"Measured {plural(len(branches), 'step')} with {plural(played, 'continuation')}. The "
        f"revision did better at {signs[1]:,}, worse at {signs[-1]:,}, and alike at {signs[0]:,}."
    ]
    left_out = Counter(each.left_out for each in results if each.left_out)
    for unit, causes in (("run", skipped), ("step", left_out)):
        lines += [f"Left out: {plural(n, unit)}, because {cause}." for cause, n in causes.items()]
    if errors := [each.error for each in results if each.error]:
        lines += [
            f"{plural(len(errors), 'error')}, tried again on resuming:",
            *commonest(errors, 1),
        ]
    return lines + stopped_early(stopped)
