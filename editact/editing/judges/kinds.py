"""The judge that `judge.kind` names, with the cascade and `only_at` that combine judges."""

import re
from collections.abc import Callable

from editact.config import plugins
from editact.config.sections.editing import JudgeSettings
from editact.config.settings import ReviewSettings
from editact.core import concurrency
from editact.core.decisions import Step, Verdict
from editact.core.errors import InputError, describe, known
from editact.core.progress import log
from editact.core.protocols import Judge
from editact.editing.judges.checks import ChecksJudge, RulesJudge, subjects_of
from editact.editing.judges.learned import LearnedJudge
from editact.editing.judges.models import FastJudge, LlmJudge
from editact.editing.profiles.base import Profile
from editact.editing.profiles.shared import SharedProfile
from editact.io.redaction import redact
from editact.models.role import RoleModel
from editact.transcript import Action

# How code in a command, as in `python -c`, writes a file.
_WRITING_CODE = re.compile(r"\.(?:write(?:lines|_text|_bytes)?|(?:write|append)File(?:Sync)?)\(")


class CascadeJudge:
    """Asks its stages in order, and skips an early one that fails. A verdict names its stage."""

    def __init__(self, stages: dict[str, Judge], confidence: float) -> None:
        self.stages, self.confidence = stages, confidence

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Return the first verdict that is sure enough, or else the last stage's."""
        *cheap, last = self.stages
        for name in cheap:
            try:
                verdict = await self._ask(name, step, call)
            except Exception as error:
                log.warning("the %s judge is passed over: %s", name, redact(describe(error)))
                continue
            if verdict.label and verdict.confidence >= self.confidence:
                return verdict
        return await self._ask(last, step, call)

    async def _ask(self, name: str, step: Step, call: int | None) -> Verdict:
        verdict: Verdict = await concurrency.call(self.stages[name].judge, step, call)
        return verdict.changed(stage=name)


def without_models(judge: Judge) -> CascadeJudge | None:
    """Return a cascade of a cascade's stages that ask no model, if it has any."""
    if not isinstance(judge, CascadeJudge):
        return None
    stages = {name: each for name, each in judge.stages.items() if name in WITHOUT_A_MODEL}
    return CascadeJudge(stages, judge.confidence) if stages else None


class KeyStepJudge:
    """Asks another judge at the kinds of step that `judge.only_at` lists, and else abstains."""

    def __init__(self, judge: Judge, profile: Profile) -> None:
        self._judge, self._profile = judge, profile

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Return the other judge's verdict, or no label at a step of a kind that is not listed."""
        if not asks_model(step, call, self._profile):
            return Verdict(label=None)
        verdict: Verdict = await concurrency.call(self._judge.judge, step, call)
        return verdict


def asks_model(step: Step, call: int | None, profile: Profile) -> bool:
    """Whether `judge.only_at` lets a model be asked about this call, or about the whole turn."""
    if not (kinds := profile.settings.judge.only_at):
        return True
    facts = profile.policy.facts(step)

    def is_key(action: Action | None) -> bool:
        if action and profile.policy.is_protected_call(action.call, step):
            return True
        finishes = facts.answer(action) is not None
        last_turn = [each for each in facts.recent if each.turn is facts.recent[0].turn]
        holds = {
            "finish": finishes,
            "write": bool(action and _may_write(action)) and not finishes,
            "after_failure": any(each.outcome == "failed" for each in last_turn),
        }
        return any(holds[kind] for kind in kinds)

    return any(map(is_key, subjects_of(facts, call)))


def _may_write(action: Action) -> bool:
    """A tool of unknown effect may. An unknown program is mostly a script, judged when written."""
    if action.effect != "unknown" or not action.commands:
        return action.effect not in ("read", "test")
    writes = any(each.effect == "write" for each in action.commands)
    return writes or bool(_WRITING_CODE.search(action.text))


# To add a kind of judge that asks no model, add a line to this table.
WITHOUT_A_MODEL: dict[str, Callable[[ReviewSettings], Judge]] = {
    "checks": ChecksJudge,
    "rules": RulesJudge,
    "learned": LearnedJudge,
}
WITH_A_MODEL = ("auto", "llm", "fast")


def stages_of(section: JudgeSettings) -> list[str]:
    """List the kinds that will judge: a cascade's stages, or else the one kind."""
    if section.kind.lower() != "cascade":
        return [_known(section.kind, "kind", "cascade")]
    usual = ("rules", "learned", "auto") if section.path else ("rules", "auto")
    stages = [_known(kind, "stages") for kind in section.stages or usual]
    if len(set(stages)) < max(len(stages), 2):
        raise InputError("judge.stages must name two or more different judges, the cheapest first")
    return stages


def build_judge(settings: ReviewSettings, profile: Profile, model: RoleModel | None) -> Judge:
    """Make the judge. `model` is given where one of its stages needs a model."""
    stages = stages_of(settings.judge)

    def build(kind: str) -> Judge:
        if ":" in kind:
            own: Judge = plugins.build(kind, settings.judge.options, needs="judge")
            return own
        if kind in WITHOUT_A_MODEL:
            return WITHOUT_A_MODEL[kind](settings)
        assert model
        judge = _with_a_model(kind, model, profile, is_last=kind == stages[-1])
        return KeyStepJudge(judge, profile) if settings.judge.only_at else judge

    if len(stages) == 1:
        return build(stages[0])
    return CascadeJudge({kind: build(kind) for kind in stages}, settings.judge.confidence)


def _with_a_model(kind: str, model: RoleModel, profile: Profile, is_last: bool) -> Judge:
    section = profile.settings.judge
    if section.must_quote and kind == "fast":
        raise InputError("judge.must_quote needs the llm judge, since the fast one writes one word")
    if section.must_quote and not isinstance(profile, SharedProfile):
        raise InputError("judge.must_quote needs the shared profile; no other asks for a quote")
    if kind != "fast" and profile.has_tagged_verdicts:
        return LlmJudge(model, profile)
    if kind == "llm":
        raise InputError(
            "judge.kind: llm needs the shared or the aewm profile, not compact or minimal"
        )
    if not profile.has_one_word_verdicts:
        raise InputError("judge.kind: fast needs the shared or the compact profile, not aewm")
    return FastJudge(model, profile, section.threshold, must_answer=is_last)


def _known(kind: str, key: str, *more: str) -> str:
    kinds = [*WITH_A_MODEL, *WITHOUT_A_MODEL, *more, "module:Class"]
    return kind if ":" in kind else known(f"judge.{key}", kind.lower(), kinds)
