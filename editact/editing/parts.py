"""The judge, reviser and profile that the settings ask for."""

from dataclasses import dataclass
from typing import Any

from editact.config import plugins
from editact.config.sections.editing import ReviserSettings
from editact.config.settings import Settings
from editact.core.decisions import Step
from editact.core.errors import InputError, suggest
from editact.core.messages import Message
from editact.core.protocols import Judge, Model, Reviser
from editact.editing.judges.kinds import WITH_A_MODEL, build_judge, stages_of
from editact.editing.prefill_reviser import PrefillReviser
from editact.editing.profiles.aewm import AewmProfile, is_aewm
from editact.editing.profiles.base import Profile
from editact.editing.profiles.compact import CompactProfile, MinimalProfile
from editact.editing.profiles.shared import SharedProfile, may_extend
from editact.editing.prompt_files import APPENDED_JUDGE, APPENDED_REVISER, OPENING, PromptFiles
from editact.editing.reviser import LlmReviser
from editact.models.role import RoleModel

PROFILES: dict[str, type[Profile]] = {
    "shared": SharedProfile,
    "aewm": AewmProfile,
    "compact": CompactProfile,
    "minimal": MinimalProfile,
}


@dataclass(frozen=True)
class Parts:
    """An editor's judge, reviser and prompt profile, and the models that they call, by role.

    There is no reviser if the settings never ask for a revision.
    """

    judge: Judge
    reviser: Reviser | None
    profile: Profile
    models: dict[str, RoleModel]


def build_parts(
    settings: Settings, model: Model | None, judge: Judge | None, reviser: Reviser | None
) -> Parts:
    """Build from the settings each part that the user did not pass."""
    begins_turns = "checks" in stages_of(settings.judge) or settings.profile == "minimal"
    newer = [OPENING] if begins_turns else []
    newer += [APPENDED_JUDGE, APPENDED_REVISER] if may_extend(settings) else []
    prompts = PromptFiles(settings.prompts, newer)
    models = {}
    if judge is None and set(stages_of(settings.judge)) & set(WITH_A_MODEL):
        models["judge"] = RoleModel(settings, "judge", model)
        profile = _profile(settings, prompts, models["judge"])
    else:
        profile = SharedProfile(settings, prompts)
    judge = judge or build_judge(settings, profile, models.get("judge"))
    reviser = reviser or _custom_reviser(settings.reviser)
    if reviser is None and (settings.mode == "edit" or settings.observe_revisions):
        models["reviser"] = RoleModel(settings, "reviser", model)
        reviser = _reviser(settings, models["reviser"], profile)
    return Parts(judge, reviser, profile, models)


def _reviser(settings: Settings, model: RoleModel, judges_profile: Profile) -> Reviser:
    profile = _profile(settings, judges_profile.prompts, model, judges_profile)
    if isinstance(profile, CompactProfile):
        return PrefillReviser(model, profile, settings)
    return LlmReviser(model, profile)


def _custom_reviser(section: ReviserSettings) -> Any:
    if ":" in section.kind:
        return plugins.build(section.kind, section.options, needs="revise")
    if section.kind.lower() != "llm":
        hint = suggest(section.kind, ["llm", "module:Class"])
        raise InputError(f"unknown reviser.kind {section.kind!r}; {hint}")
    return None


def _profile(
    settings: Settings, prompts: PromptFiles, model: RoleModel, built: Profile | None = None
) -> Profile:
    name: str = settings.profile
    if name == "auto" and model.trained and model.trained.profile:
        name = model.trained.profile
    elif name == "auto" and is_aewm(model.endpoint.model):
        name = "aewm"
    elif name == "auto":
        wants_tags = model.role == "judge" and "llm" in stages_of(settings.judge)
        name = "compact" if model.writes_text and not wants_tags else "shared"
    if built and type(built) is PROFILES[name]:
        return built
    profile = PROFILES[name](settings, prompts)
    # A fault in a user's prompt file shows now, and not as a fallback on every step.
    trial = Step(history=[Message.of("user", "")], proposal=Message.of("assistant", ""))
    profile.judge_request(trial, None)
    profile.revise_request(trial)
    return profile
