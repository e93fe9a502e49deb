"""The judge that `judge.kind` names."""

from collections.abc import Callable

from editact.config import plugins
from editact.config.settings import JudgeSettings, Settings
from editact.core.errors import InputError, suggest
from editact.core.jsonio import Json
from editact.core.protocols import Judge
from editact.editing.judges.cascade import CascadeJudge
from editact.editing.judges.checks import ChecksJudge
from editact.editing.judges.fast import FastJudge
from editact.editing.judges.key_steps import KeyStepJudge
from editact.editing.judges.learned import LearnedJudge
from editact.editing.judges.llm import LlmJudge
from editact.editing.judges.rules import RulesJudge
from editact.editing.profiles.base import Profile
from editact.models.role import RoleModel

WITH_A_MODEL = ("auto", "llm", "fast")
# The settings that a verdict depends on, beside its model and prompts.
OF_THE_JUDGE: Json = {
    "profile": True,
    "domain": True,
    "text_actions": True,
    "finish_tools": True,
    "protected_tools": True,
    "read_only_tools": True,
    "exempt_tools": True,
    "checks": True,
    "judge": {"kind", "threshold", "stages", "confidence", "options", "only_at"},
}
_WITHOUT_A_MODEL: dict[str, Callable[[Settings], Judge]] = {
    "checks": ChecksJudge,
    "rules": RulesJudge,
    "learned": LearnedJudge,
}
_STAGES = (*WITH_A_MODEL, *_WITHOUT_A_MODEL)


def stages_of(section: JudgeSettings) -> list[str]:
    """List the kinds that will judge: a cascade's stages, or else the one kind."""
    if section.kind.lower() != "cascade":
        return [_known(section.kind, "kind", "cascade")]
    usual = ("rules", "learned", "auto") if section.path else ("rules", "auto")
    stages = [_known(kind, "stages") for kind in section.stages or usual]
    if len(set(stages)) < max(len(stages), 2):
        raise InputError("judge.stages must name two or more different judges, the cheapest first")
    return stages


def build_judge(settings: Settings, profile: Profile, model: RoleModel | None) -> Judge:
    """Make the judge. `model` is given where one of its stages needs a model."""
    stages = stages_of(settings.judge)

    def build(kind: str) -> Judge:
        if ":" in kind:
            own: Judge = plugins.build(kind, settings.judge.options, needs="judge")
            return own
        if kind in _WITHOUT_A_MODEL:
            return _WITHOUT_A_MODEL[kind](settings)
        assert model
        judge: Judge
        if kind == "fast" or (kind == "auto" and not profile.has_tagged_verdicts):
            judge = FastJudge(model, profile, settings.judge.threshold, kind == stages[-1])
        else:
            judge = LlmJudge(model, profile)
        return KeyStepJudge(judge, settings) if settings.judge.only_at else judge

    if "llm" in stages and not profile.has_tagged_verdicts:
        raise InputError("judge.kind: llm needs the shared or the aewm profile, not compact")
    if "fast" in stages and not profile.has_one_word_verdicts:
        raise InputError("judge.kind: fast needs the shared or the compact profile, not aewm")
    if len(stages) == 1:
        return build(stages[0])
    return CascadeJudge({kind: build(kind) for kind in stages}, settings.judge.confidence)


def _known(kind: str, key: str, *more: str) -> str:
    if ":" in kind:
        return kind
    if kind.lower() not in _STAGES:
        hint = suggest(kind, [*_STAGES, *more, "module:Class"])
        raise InputError(f"unknown judge.{key} {kind!r}; {hint}")
    return kind.lower()
