"""`editact replay`: what EditAct would have flagged and written in past runs. Nothing runs."""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from editact.batch.journal import open_journal
from editact.batch.runner import Limits, run_batch
from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.concurrency import run_sync
from editact.core.decisions import Decision, Step
from editact.core.digests import digest_of
from editact.core.errors import ContextOverflowError, describe
from editact.core.messages import ToolSpec
from editact.core.progress import show_status
from editact.core.usage import Usage
from editact.data.sources import Source, TurnResult, estimate, sources_in
from editact.data.tool_schemas import inferred
from editact.editing.editor import Editor
from editact.editing.judges.kinds import OF_THE_JUDGE
from editact.editing.judges.learned import LearnedJudge
from editact.editing.review import Review
from editact.models.role import HISTORY_SHARE
from editact.records.history import turns_in
from editact.records.reader import read_events
from editact.reports.entries import Entry, decision_entry
from editact.reports.tables import Table, percent


class Replayed(TurnResult):
    """A line of `replayed.jsonl`. Only a flagged turn keeps its decision."""

    flagged: Decision | None = None


class Replay:
    """Each turn is judged on the history that it really had. A limit takes whole runs at random."""

    def __init__(
        self,
        folders: Sequence[Path],
        settings: Settings,
        tools: tuple[ToolSpec, ...],
        limit: int | None,
    ) -> None:
        self._settings = load_settings(settings, mode="observe", breaker={"failures": sys.maxsize})
        self._sources, self._tools, self._limit = sources_in(folders, self._settings), tools, limit
        if limit:
            random.Random(0).shuffle(self._sources)
        self._reviews: dict[int, Review] = {}
        self._models = self._review(self._sources[0]).parts.models
        show_status("reading the logs")
        self._inferred = {} if tools else self._infer_tools()
        self._names: set[str] = set()
        self.results: list[Replayed] = []

    def estimate(self) -> str:
        """Say what judging every turn will cost."""
        judge, calls, tokens = self._models.get("judge"), 0, 0
        for name, (source, _, step) in self._jobs():
            self._names.add(name)
            if judge:
                profile = self._review(source).parts.profile
                subjects = profile.subjects(step)
                asked = profile.judge_request(step, subjects[0]).messages if subjects else ()
                size = min(sum(m.tokens for m in asked), int(judge.context_tokens * HISTORY_SHARE))
                calls, tokens = calls + len(subjects), tokens + size * len(subjects)
        more = " Each flagged turn adds a call to the reviser." * ("reviser" in self._models)
        return estimate(calls, tokens, judge.endpoint if judge else None) + more

    def run(self, out: Path, limits: Limits) -> str | None:
        """Review each turn that `out` lacks. Returns why it stopped early, if it did."""
        limits = limits.suited_to({role: model.endpoint for role, model in self._models.items()})
        judging = OF_THE_JUDGE | {"judge_replies": True}
        given = {role: model.fingerprint for role, model in self._models.items()} | {
            "judging": self._settings.model_dump(mode="json", include=judging),
            "learned": self._settings.judge.path
            and digest_of(repr(LearnedJudge(self._settings).fitted)),
            "prompts": self._review(self._sources[0]).parts.profile.prompts.hash,
            "tools": [tool.chat for tool in self._tools],
            "runs": {source.name: source.digest for source in self._sources},
        }
        with open_journal(out / "replayed.jsonl", Replayed, given) as journal:
            for review in self._reviews.values():
                for model in review.parts.models.values():
                    run_sync(model.prepare())
            stopped = run_sync(run_batch(self._jobs(), self._names, self._one, journal, limits))
            ours = (each for each in journal if each.key in self._names)
            self.results = sorted(ours, key=lambda each: (each.run, each.turn))
        return stopped

    @property
    def flagged(self) -> list[Entry]:
        """Each flagged turn, with what would have been written in its place."""
        return [
            decision_entry(each.flagged, f"{each.run}, step {each.turn}")
            for each in self.results
            if each.flagged
        ]

    @property
    def rates(self) -> Table:
        """How much is flagged, by how the runs ended."""
        outcomes = {
            s.name: "unknown" if s.run.reward is None else "passed" if s.run.passed else "failed"
            for s in self._sources
        }
        groups = defaultdict(list)
        for each in (each for each in self.results if each.error is None):
            groups[outcomes[each.run]].append(each)
        rows = []
        for name in (name for name in ("passed", "failed", "unknown") if name in groups):
            steps, flagged = groups[name], [each for each in groups[name] if each.flagged]
            runs, hit = ({each.run for each in some} for some in (steps, flagged))
            counts = (f"{len(some):,}" for some in (runs, steps, flagged))
            shares = (len(flagged) / len(steps), len(hit) / len(runs))
            rows.append([name, *counts, *(f"{percent(share)}%" for share in shares)])
        heads = ["Outcome", "Runs", "Steps", "Flagged", "Of steps", "Runs with a flag"]
        return Table("Flag rates", heads, rows)

    def _review(self, source: Source) -> Review:
        if id(source.settings) not in self._reviews:
            self._reviews[id(source.settings)] = Editor(
                config=source.settings.model_copy(update={"log": None})
            ).reviewer
        return self._reviews[id(source.settings)]

    def _infer_tools(self) -> dict[str, tuple[ToolSpec, ...]]:
        """The runs that were imported from one file are taken to share their tools."""
        groups = defaultdict(list)
        for source in self._sources:
            groups[_origin(source)].append(source)
        return {
            origin: inferred(
                call
                for source in sources
                for turn in turns_in(read_events(source.folder))
                for call in (() if turn.step.tools else turn.step.proposal.calls)
            )
            for origin, sources in groups.items()
        }

    def _jobs(self) -> Iterator[tuple[str, tuple[Source, int, Step]]]:
        jobs = (
            (f"{source.name}:{number}", (source, number, self._with_tools(turn.step, source)))
            for source in self._sources
            for number, turn in enumerate(turns_in(read_events(source.folder)), start=1)
        )
        return islice(jobs, self._limit)

    def _with_tools(self, step: Step, source: Source) -> Step:
        return step.changed(tools=self._tools or step.tools or self._inferred[_origin(source)])

    async def _one(self, job: tuple[Source, int, Step]) -> Replayed:
        source, number, step = job
        review = self._review(source)
        decision, failure = await review.label(step)
        if failure is None and review.needs_revision(decision):
            decision = await review.revise(step, decision)
        return Replayed(
            run=source.name,
            turn=number,
            flagged=decision if decision.label == "noisy" else None,
            usage=sum(decision.usage.values(), Usage()),
            error=failure and describe(failure),
            own_fault=isinstance(failure, ContextOverflowError),
        )


def _origin(source: Source) -> str:
    return str(source.run.extra.get("source", source.name)).rpartition(":")[0] or source.name
