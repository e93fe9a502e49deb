"""`editact replay`: what EditAct would have flagged and written in past runs. Nothing runs."""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from editact.batch.runner import Limits, run_resumable
from editact.config.fingerprints import fingerprint
from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.decisions import Decision, Step
from editact.core.digests import digest_of
from editact.core.jsonio import Json
from editact.core.messages import ToolSpec
from editact.core.progress import show_status
from editact.data.sources import Source, TurnResult, estimate, sources_in
from editact.data.tool_schemas import inferred
from editact.editing.editor import Editor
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
    """Judges each recorded turn on the history it had. `limit` takes whole runs at random."""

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
        self._parts = self._review(self._sources[0]).parts
        show_status("reading the logs")
        self._inferred = {} if tools else self._infer_tools()
        self._names: set[str] = set()
        self.results: list[Replayed] = []

    def estimate(self) -> str:
        """Describe what judging every turn will cost. Call it before `run`."""
        judge, calls, tokens = self._parts.models.get("judge"), 0, 0
        for source, number, step in self._turns():
            self._names.add(f"{source.name}:{number}")
            if judge:
                profile = self._review(source).parts.profile
                subjects = profile.subjects(step)
                messages = profile.judge_request(step, subjects[0]).messages if subjects else ()
                size = min(
                    sum(m.tokens for m in messages), int(judge.context_tokens * HISTORY_SHARE)
                )
                calls, tokens = calls + len(subjects), tokens + size * len(subjects)
        more = (
            " Each flagged turn adds a call to the reviser."
            if "reviser" in self._parts.models
            else ""
        )
        return estimate(calls, tokens, judge.endpoint if judge else None) + more

    def run(self, out: Path, limits: Limits) -> str | None:
        """Review each turn that `out` lacks. Returns why it stopped early, if it did."""
        settings = self._settings
        revising: Json = {"reviser": {}} | fingerprint(settings, "reviser", exclude_defaults=True)
        inputs = {role: model.fingerprint for role, model in self._parts.models.items()} | {
            "judging": fingerprint(settings, "judge", "replies"),
            "revising": revising if settings.observe_revisions else None,
            "learned": settings.judge.path and digest_of(repr(LearnedJudge(settings).fitted)),
            "prompts": self._parts.profile.prompts.hash,
            "tools": [tool.chat for tool in self._tools],
            "runs": {source.name: source.digest for source in self._sources},
        }
        jobs = (
            (f"{source.name}:{number}", partial(self._replay_turn, source, number, step))
            for source, number, step in self._turns()
        )
        models = [model for each in self._reviews.values() for model in each.parts.models.values()]
        results, stopped = run_resumable(
            out / "replayed.jsonl", Replayed, inputs, self._names, jobs, limits, models
        )
        self.results = sorted(results, key=lambda each: (each.run, each.turn))
        return stopped

    @property
    def flagged(self) -> list[Entry]:
        """Each flagged turn, with what would have been written in its place."""
        titled = ((each.flagged, f"{each.run}, step {each.turn}") for each in self.results)
        return [decision_entry(decision, title) for decision, title in titled if decision]

    @property
    def rates(self) -> Table:
        """The share of flagged steps and runs, by the runs' outcome."""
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
            runs, flagged_runs = ({each.run for each in group} for group in (steps, flagged))
            counts = (f"{len(group):,}" for group in (runs, steps, flagged))
            shares = (len(flagged) / len(steps), len(flagged_runs) / len(runs))
            rows.append([name, *counts, *(f"{percent(share)}%" for share in shares)])
        heads = ["Outcome", "Runs", "Steps", "Flagged", "Of steps", "Runs with a flag"]
        return Table("Flag rates", heads, rows)

    def _review(self, source: Source) -> Review:
        if id(source.settings) not in self._reviews:
            settings = source.settings.model_copy(update={"log": None})
            self._reviews[id(source.settings)] = Editor(config=settings).reviewer
        return self._reviews[id(source.settings)]

    def _infer_tools(self) -> dict[str, tuple[ToolSpec, ...]]:
        """Infer tool schemas from the calls, once for all runs imported from one file."""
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

    def _turns(self) -> Iterator[tuple[Source, int, Step]]:
        turns = (
            (source, number, self._with_tools(turn.step, source))
            for source in self._sources
            for number, turn in enumerate(turns_in(read_events(source.folder)), start=1)
        )
        return islice(turns, self._limit)

    def _with_tools(self, step: Step, source: Source) -> Step:
        return step.changed(tools=self._tools or step.tools or self._inferred[_origin(source)])

    async def _replay_turn(self, source: Source, number: int, step: Step) -> Replayed:
        async def review() -> Json:
            decision = await self._review(source).run(step, raise_judge_error=True)
            return {"flagged": decision if decision.label == "noisy" else None}

        # A user's own judge may raise any exception.
        return await Replayed(run=source.name, turn=number).filled(review(), catch=Exception)


def _origin(source: Source) -> str:
    return str(source.run.extra.get("source", source.name)).rpartition(":")[0] or source.name
