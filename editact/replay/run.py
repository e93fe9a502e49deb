"""`editact replay`: what EditAct would have flagged and written in past runs. Nothing runs."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from editact.batch.runner import Limits, run_resumable
from editact.config.endpoints import is_embedded
from editact.config.fingerprints import fingerprint
from editact.config.loading import load_settings
from editact.config.prices import list_priced
from editact.config.sections.editing import Rule
from editact.config.settings import Settings
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import ToolSpec
from editact.core.progress import show_status
from editact.core.text import digest_of
from editact.core.usage import Usage
from editact.editing.editor import Editor
from editact.editing.judges.checks import is_built_in
from editact.editing.judges.kinds import WITHOUT_A_MODEL, asks_model
from editact.editing.judges.learned import LearnedJudge
from editact.editing.review import Review
from editact.editing.rules import Rules
from editact.editing.unjudged import ADVICE
from editact.models.role import HISTORY_SHARE
from editact.records.writer import Draft
from editact.replay.past_runs import PastRun, RecordedTurns, TurnResult, estimate, sources_in
from editact.transcript import Facts

NO_RESULT = "no_result"
_ADVICE = {
    "no_call": "a plain reply is judged only with judge_replies, which --config careful sets",
    "no_tools": "no call is in the log; if the agent writes its actions as text, set text_actions "
    "or name its preset in --config, and to judge plain replies, set judge_replies",
    NO_RESULT: "the log has no result for a call before them, which most flags rest on",
    "side_request": "skip_side_requests is on, and no tool or action is in the log",
    "skipped_tool": "the aewm profile does not judge their tools",
}


class Replayed(TurnResult):
    """A line of `replayed.jsonl`. Only a flagged turn keeps its decision, and the agent's usage.

    That usage has no `calls` if it is an estimate. `unjudged` says why a flag does not count.
    `rules` names those that the turn breaks.
    """

    flagged: Decision | None = None
    unjudged: str = Field("", exclude_if=lambda cause: not cause)
    actor_usage: Usage = Field(Usage(), exclude_if=lambda usage: not usage.total_tokens)
    rules: list[str] = Field(default_factory=list, exclude_if=lambda rules: not rules)


def name_of(rule: Rule) -> str:
    """Write a rule on one line, without its reason."""
    given = rule.model_dump(exclude_defaults=True, exclude={"because"})
    texts = (each if isinstance(each, str) else ", ".join(each) for each in given.values())
    return "; ".join(f"{key}: {text}" for key, text in zip(given, texts, strict=True))


def advice_on(cause: str) -> str:
    """Say why a logged step is not judged, and what would change that."""
    return _ADVICE.get(cause) or ADVICE[cause]


def can_screen(settings: Settings) -> bool:
    """Whether only rules and built-in checks will see the turns, which then stay in the process."""
    settings = _observing(settings)
    if (kind := settings.judge.kind.lower()) not in WITHOUT_A_MODEL or settings.observe_revisions:
        return False
    return is_built_in(WITHOUT_A_MODEL[kind](settings))


def _observing(settings: Settings) -> Settings:
    has_no_judge = not settings.judge.model_fields_set and is_embedded(settings, "judge")
    if settings.rules and has_no_judge:  # Trying rules out should download no model.
        settings = load_settings(settings, judge={"kind": "rules"})
    return load_settings(settings, mode="observe", breaker={"failures": sys.maxsize})


class Replay:
    """Judges each recorded turn on the history it had. `limit` takes whole runs at random.

    With `drafts`, which need `can_screen`, the turns are screened first. Only a turn that fails a
    rule or a check is reviewed and journaled, and only its run is masked and written.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        settings: Settings,
        tools: tuple[ToolSpec, ...],
        limit: int | None,
        drafts: Mapping[Path, Draft] | None = None,
    ) -> None:
        self.rules = list(map(name_of, settings.rules))
        self._settings, self._screens = _observing(settings), drafts is not None
        self._turns = RecordedTurns(sources_in(folders, self._settings, drafts), tools, limit)
        self.sources, self._tools = self._turns.sources, tools
        self._reviews: dict[int, Review] = {}
        self._parts = self._review(self.sources[0]).parts
        self.names: set[str] = set()
        # The steps that follow a call with no result, and the runs in which an action was read.
        self.blind: set[str] = set()
        self.with_actions: set[str] = set()
        # The cause for each step that no judge is asked about, or whose flag does not count.
        self.unjudged: dict[str, str] = {}
        self.results: list[Replayed] = []
        # The run of each step that is left to review.
        self._to_review: dict[str, str] = {}

    def survey(self) -> str:
        """Find the turns that `run` must review, and describe what that will cost.

        Raises:
            InputError: If no step would be judged.
        """
        judge, calls, tokens = self._parts.models.get("judge"), 0, 0
        for source, number, step, _ in self._turns:
            if number == 1:
                show_status(f"reading the logs, {len(self.names):,} steps so far")
            self.names.add(name := f"{source.name}:{number}")
            review = self._review(source)
            if step.proposal.calls or review.settings.text_actions.action:
                self.with_actions.add(source.name)
            if _lacks_result(step):
                self.blind.add(name)
            subjects = (profile := review.parts.profile).subjects(step)
            if cause := review.calls.why_unjudged(step, subjects):
                if cause == "side_request" or not review.policy.broken_rules(step):
                    self.unjudged[name] = cause
            elif judge and (asked := [n for n in subjects if asks_model(step, n, profile)]):
                messages = profile.judge_request(step, asked[0]).messages
                size = min(
                    sum(m.tokens for m in messages), int(judge.context_tokens * HISTORY_SHARE)
                )
                calls, tokens = calls + len(asked), tokens + size * len(asked)
            if self._screens and (name in self.unjudged or _passes(step, review)):
                self.results.append(Replayed(run=source.name, turn=number))
            else:
                self._to_review[name] = source.name
        if len(self.unjudged) == len(self.names):
            causes = Counter(self.unjudged.values()).most_common(1)
            reason = advice_on(causes[0][0]) if causes else "the runs have none"
            raise InputError(f"no step can be judged, because {reason}")
        more = " Each flagged turn adds a call to the reviser." * ("reviser" in self._parts.models)
        return estimate(calls, tokens, judge.endpoint if judge else None) + more

    def run(self, out: Path, limits: Limits) -> str | None:
        """Review each turn that `out` lacks. Returns why it stopped early, if it did."""
        settings, runs = self._settings, set(self._to_review.values())
        self._turns.write_drafts(runs)
        sources = [each for each in self.sources if each.name in runs]
        inputs = {role: model.fingerprint for role, model in self._parts.models.items()} | {
            "judging": fingerprint(settings, "judge", "replies"),
            "revising": fingerprint(settings, "reviser") if settings.observe_revisions else None,
            "learned": settings.judge.path and digest_of(repr(LearnedJudge(settings).fitted)),
            "prompts": self._parts.prompt_hash,
            "tools": [tool.chat for tool in self._tools],
            "runs": {each.name: each.digest for each in self.sources if not self._screens},
        }
        jobs = (
            (f"{source.name}:{number}", partial(self._replay_turn, source, number, step, logged))
            for source, number, step, logged in self._turns.of(sources)
        )
        models = [model for each in self._reviews.values() for model in each.parts.models.values()]
        results, stopped = run_resumable(
            out / "replayed.jsonl", Replayed, inputs, self._to_review.keys(), jobs, limits, models
        )
        self.results = sorted([*self.results, *results], key=lambda each: (each.run, each.turn))
        self.unjudged |= {each.key: each.unjudged for each in self.results if each.unjudged}
        return stopped

    def _review(self, source: PastRun) -> Review:
        if (key := id(source.settings)) not in self._reviews:
            settings = source.settings.model_copy(update={"log": None})
            self._reviews[key] = Editor(config=settings).reviewer
        return self._reviews[key]

    async def _replay_turn(
        self, source: PastRun, number: int, step: Step, logged: Decision
    ) -> Replayed:
        async def review() -> Json:
            decision = await self._review(source).run(step, raise_judge_error=True)
            if decision.label != "noisy":
                return {"unjudged": decision.unjudged} if decision.verdicts else {}
            facts, usage = Facts.of(step, source.settings), _actor_usage(source, step, logged)
            rules = source.settings.rules if decision.broken_rules else ()
            broken = [name_of(rule) for rule in rules if Rules([rule]).verdicts(facts)]
            return {"flagged": decision, "actor_usage": usage, "rules": broken}

        # A user's own judge may raise any exception.
        return await Replayed(run=source.name, turn=number).filled(review(), catch=Exception)


def _passes(step: Step, review: Review) -> bool:
    """Whether a step breaks no rule and fails no built-in check."""
    judge, facts = review.parts.judge, review.policy.facts(step)
    assert is_built_in(judge)
    try:
        return not (review.policy.broken_rules(step) or judge.first_failed(facts, None))
    except Exception:  # The review will meet it too, and report it for this step.
        return False


def _lacks_result(step: Step) -> bool:
    results = 0
    for message in reversed(step.history):
        if message.role == "assistant":
            return results < len(message.calls)
        results += message.role == "tool"
    return False


def _actor_usage(source: PastRun, step: Step, logged: Decision) -> Usage:
    if used := logged.usage.get("actor"):
        model = (source.run.settings.get("actor") or {}).get("model")
        return list_priced(used.changed(calls=used.calls or 1), str(model))
    read = sum(message.tokens for message in step.history)
    return Usage(prompt_tokens=read, completion_tokens=step.proposal.tokens)
