"""What a comparison stores: its plan in `batch.json`, and each result in `episodes.jsonl`."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from editact.batch.journal import BATCH_FILE, Batch, Result, read_results
from editact.compare.statistics import passed
from editact.core.decisions import Decision
from editact.core.grouping import group_by
from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.core.usage import Usage
from editact.io.json_files import located, read_stored
from editact.records.reader import read_decisions
from editact.transcript.actions import matches

EPISODES_FILE, RUNS_FOLDER = "episodes.jsonl", "runs"

Outcome = Literal["rescued", "broken", "not scored", "both failed", "both passed"]


class Fork(Frozen):
    """What an episode shares with the ReAct episode of the same task and trial.

    Attributes:
        base: The name of that ReAct strategy.
        step: The first step that is not shared, from 1. None if the whole run is shared.
        check: What flagged that step. Empty if the budget ran out there, with no turn changed.
        differences: How the restored state differed. With any, the episode is not scored.
        files_checked: False if the working directory could not be compared.
        shared_usage: The part of the episode's usage that the ReAct episode paid for.
        shared_seconds: The same part of its time.
        restore_seconds: The time spent on restoring, which is not in the episode's time.
    """

    base: str
    step: int | None = None
    check: str = ""
    differences: tuple[str, ...] = ()
    files_checked: bool = True
    shared_usage: dict[str, Usage] = {}
    shared_seconds: float = 0
    restore_seconds: float = 0


class Episode(Result):
    """One strategy on one task, in one trial: a line of `episodes.jsonl`.

    Attributes:
        attempts: Each run's reward, where one of several was chosen.
        flags: For each check, its noisy turns, counted by the intervention that followed. None if
            the strategy does not judge, or an earlier release wrote the line.
        judged: How many steps were put to the judge. None where `flags` is.
        failed_tries: How many revisions were run and dropped. They are not among its `steps`.
        outage: Why the judge or the reviser gave no answer, if that happened.
        no_grade: Why the verifier gave no grade, if that is why the reward is 0.
        seconds: The whole run's time, with any part that it shares.
        usage: The whole run's usage, with any part that it shares.
        grader_usage: What grading the answer used. It counts only toward the batch's budget.
    """

    task: str
    strategy: str
    trial: int
    reward: float | None = None
    simulated: bool = False
    status: str = "error"
    attempts: tuple[float, ...] = ()
    steps: int = 0
    rewrites: int = 0
    fallbacks: int = 0
    seconds: float = 0
    usage: dict[str, Usage] = {}
    flags: dict[str, dict[str, int]] | None = None
    judged: int | None = None
    failed_tries: int = 0
    outage: str = ""
    no_grade: str = ""
    fork: Fork | None = None
    grader_usage: Usage = Usage()

    @property
    def key(self) -> str:
        """The name of its record's folder."""
        return episode_name(self.task, self.strategy, self.trial)

    @property
    def inputs(self) -> Mapping[str, str]:
        return {"tasks": self.task, "strategies": self.strategy}

    @property
    def passed(self) -> bool:
        """Whether it got the full reward, in a run that was not simulated."""
        return passed(self.reward or 0) and not self.simulated

    @property
    def spent(self) -> Usage:
        """The usage of all roles, without the part that the ReAct episode paid for."""
        used = subtract_usage(self.usage, self.fork.shared_usage) if self.fork else self.usage
        return sum(used.values(), self.grader_usage)

    @property
    def tokens(self) -> int:
        """The tokens of all roles, with any part that it shares."""
        return sum(used.total_tokens for used in self.usage.values())

    @property
    def is_unrestored(self) -> bool:
        """Whether it is not scored because its restored state differed."""
        return bool(self.fork and self.fork.differences)

    @property
    def is_complete(self) -> bool:
        """Whether the agent ran to its end."""
        return self.error is None and not self.is_unrestored

    def against(self, base: "Episode | None") -> Outcome:
        """Compare its result with that of the ReAct episode that it forked from."""
        if base is None or base.reward is None or self.reward is None:
            return "not scored"
        if passed(base.reward):
            return "both passed" if passed(self.reward) else "broken"
        return "rescued" if passed(self.reward) else "both failed"


def read_episodes(folder: Path) -> list[Episode]:
    return list(read_results(folder / EPISODES_FILE, Episode))


def subtract_usage(whole: Mapping[str, Usage], part: Mapping[str, Usage]) -> dict[str, Usage]:
    """Subtract usage role by role, and drop the roles that have no call left."""
    rest = {}
    for role, used in whole.items():
        subtracted = part.get(role, Usage()).model_dump()
        counts = {
            name: value and max(0, value - (subtracted.get(name) or 0))
            for name, value in used.model_dump().items()
        }
        if counts["calls"]:
            rest[role] = Usage(**counts)
    return rest


def episode_name(task: str, strategy: str, trial: int) -> str:
    """Return a folder name that is unique to the episode, even where case is ignored."""
    plain = f"{task}__{strategy}"
    safe = re.sub(r"[^a-z0-9_@-]", "-", plain.lower())[:150]
    if safe != plain:
        safe += "-" + hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:8]
    return f"{safe}__{trial}"


def check_of(decision: Decision, judge_kind: str) -> str:
    """Name what flagged a noisy turn: its check, or its cascade stage, or the kind of judge."""
    verdict = next(each for each in decision.verdicts if each.label == "noisy")
    return verdict.check or verdict.stage or ("model" if judge_kind == "auto" else judge_kind)


def review_counts(run: Path, judge_kind: str) -> Json:
    """Return the fields of an `Episode` that say what its reviews came to."""
    decisions = [event.decision for event in read_decisions(run)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for decision in (each for each in decisions if each.label == "noisy"):
        counts[check_of(decision, judge_kind)][decision.intervention] += 1
    return {
        "flags": {check: dict(each) for check, each in counts.items()},
        "judged": sum(bool(decision.verdicts) for decision in decisions),
        "failed_tries": sum(len(decision.failed_tries) for decision in decisions),
        "outage": outage_in(decisions),
    }


def outage_in(decisions: Iterable[Decision]) -> str:
    """Return the first failure in which a judge or reviser gave no answer at all, or ""."""
    for decision in decisions:
        role = decision.failed_role
        if role and not decision.usage.get(role, Usage()).completion_tokens:
            return decision.reason
    return ""


class Plan(Frozen):
    """What the latest command asked for. A folder may also hold episodes of earlier commands.

    Attributes:
        suite: The suite's name or path, as it was typed.
        until: The number of passes after which a task is no longer sampled.
        families: The family of each task that has one, from earlier commands too.
        bases: The ReAct strategy that each strategy forks from, from earlier commands too.
        suites: The suite of each task that an earlier command ran.
        removed: Those of these tasks that their suite no longer holds.
    """

    tasks: list[str]
    strategies: list[str]
    trials: int
    suite: str = ""
    until: int | None = None
    families: dict[str, str] = {}
    bases: dict[str, str] = {}
    suites: dict[str, str] = {}
    removed: list[str] = []

    def merged_with(self, earlier: Self, patterns: tuple[str, ...]) -> Self:
        """Add what an earlier plan says of other tasks and strategies. `patterns` chose these."""
        tasks = set(self.tasks)
        families = {task: name for task, name in earlier.families.items() if task not in tasks}
        bases = {name: base for name, base in earlier.bases.items() if name not in self.strategies}
        suites = earlier.suites | dict.fromkeys(earlier.tasks, earlier.suite)
        sought = (t for t in suites if suites[t] == self.suite and matches(t, patterns or ("*",)))
        return self.changed(
            families=families | self.families,
            bases=bases | self.bases,
            suites=suites,
            removed=sorted({*earlier.removed, *sought} - tasks),
        )

    def covering(self, episodes: Sequence[Episode]) -> Self:
        """Extend the plan to these episodes, after its own and less removed tasks."""
        episodes = [each for each in episodes if each.task not in self.removed]
        strategies = dict.fromkeys([*self.strategies, *(e.strategy for e in episodes)])
        tasks = dict.fromkeys([*self.tasks, *(e.task for e in episodes)])
        return self.changed(
            tasks=list(tasks),
            strategies=sorted(strategies, key=lambda name: not name.startswith("react")),
            trials=max([self.trials, *(e.trial for e in episodes)]),
        )

    def pending(self, episodes: Sequence[Episode]) -> int:
        """Return the most episodes that a strategy with these episodes still has to run."""
        planned = self.select(episodes)
        done = Counter(e.task for e in planned)
        passes = Counter(e.task for e in planned if e.passed)
        unmet = (task for task in self.tasks if not self.until or passes[task] < self.until)
        return sum(self.trials - done[task] for task in unmet)

    def select(self, episodes: Iterable[Episode]) -> list[Episode]:
        """Return the episodes that belong to the plan, in its order."""
        tasks = {name: index for index, name in enumerate(self.tasks)}
        planned = (e for e in episodes if e.task in tasks and e.strategy in self.strategies)
        return sorted(
            (episode for episode in planned if episode.trial <= self.trials),
            key=lambda e: (tasks[e.task], self.strategies.index(e.strategy), e.trial),
        )

    def families_of(self, tasks: Iterable[str]) -> list[tuple[str, str]]:
        """Return each task's family. A task with none is its own family."""
        return [("family", self.families[t]) if t in self.families else ("task", t) for t in tasks]

    def by_suite(self, episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
        """Group episodes by their suite's name, without options such as `:count=2`."""
        suites = self.suites | dict.fromkeys(self.tasks, self.suite)
        return group_by(episodes, lambda e: re.sub(r":\w+=.*", "", suites.get(e.task, self.suite)))

    def share_runs(self, one: str, other: str) -> bool:
        """Return whether two strategies' episodes begin with the same ReAct runs."""
        return one in self.bases and self.bases[one] == self.bases.get(other)

    def baseline_of(self, name: str) -> str | None:
        """Return its fork base, else ReAct with its config, else any ReAct, else the first."""
        if (base := self.bases.get(name)) != name and base in self.strategies:
            return base
        same_config = "react" + "".join(name.partition("@")[1:])
        reacts = (each for each in self.strategies if each.startswith("react"))
        default = "react" if "react" in self.strategies else next(reacts, self.strategies[0])
        if same_config in self.strategies and same_config != name:
            return same_config
        return None if name == default else default

    def questions(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """Return the pairs of these strategies that the user wants compared.

        The first `editact` is set against all others, and any further one against its baseline.
        With no `editact`, each strategy is set against its baseline.
        """
        first, *further = [name for name in names if name.startswith("editact")] or ["", *names]
        pairs = [(first, name) for name in names if first and name != first]
        bases = ((name, self.baseline_of(name) or "") for name in further)
        return pairs + [(name, base) for name, base in bases if base in names and base != first]


def read_batch(folder: Path) -> tuple[Batch, Plan]:
    """Read a comparison's `batch.json`, and the plan in it."""
    batch = read_stored(folder / BATCH_FILE, Batch)
    with located(folder / BATCH_FILE):
        return batch, Plan.model_validate(batch.plan)
