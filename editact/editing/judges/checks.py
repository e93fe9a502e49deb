"""The judges with no model. They flag a step only on evidence that they can quote."""

from collections.abc import Callable
from typing import Any, Literal, TypeGuard

from editact.config import plugins
from editact.config.sections.editing import CheckSettings
from editact.config.settings import ReviewSettings
from editact.core import concurrency
from editact.core.decisions import Step, Verdict
from editact.core.errors import EditActError, InputError, describe, suggest
from editact.editing.checks import finishes, grounding, loops, validity, wording
from editact.transcript import Action, Facts

Check = Callable[[Facts, Action | None], str | None]

# In the order in which they run. The first that fails gives the verdict. Those that are on by
# default are nearly always right on any agent: docs/explanation/checks.md has the counts.
_ON_BY_DEFAULT: dict[Check, bool] = {
    validity.unknown_tool: True,
    validity.invalid_arguments: False,
    validity.malformed_action: False,
    loops.loop: True,
    validity.missing_program: True,
    validity.wait_past_timeout: True,
    loops.repeat: False,
    loops.reread: True,
    finishes.false_success_claim: True,
    finishes.finish_after_failure: True,
    finishes.finish_without_action: True,
    wording.guessed_answer: False,
    wording.ignored_failure: False,
    wording.unused_name: False,
    wording.finish_without_change: False,
    wording.missing_number: False,
    finishes.untested_change: False,
    grounding.unsupported_answer: False,
    grounding.unsupported_id: False,
}
BUILT_IN = {check.__name__: check for check in _ON_BY_DEFAULT}
OFF_BY_DEFAULT = frozenset(name for name, check in BUILT_IN.items() if not _ON_BY_DEFAULT[check])

_OF_RULES = ("unknown_tool", "invalid_arguments", "malformed_action", "loop")


class ChecksJudge:
    """Runs the built-in checks that are on, then the user's own."""

    def __init__(self, settings: ReviewSettings, also: tuple[str, ...] = ()) -> None:
        """`also` turns on further checks, unless the settings turn them off."""
        self._settings = settings
        self._built_in, self.own = _chosen(
            settings.checks.model_copy(update={"enable": (*settings.checks.enable, *also)})
        )

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Check one call, or each action of the turn if `call` is None.

        Returns:
            A noisy verdict with the first failed check and its evidence, or else no label.

        Raises:
            EditActError: If one of the user's checks raises, or returns neither text nor None.
        """
        facts = Facts.of(step, self._settings)
        if verdict := self.first_failed(facts, call):
            return verdict
        for action in subjects_of(facts, call):
            for name, check in self.own.items():
                if evidence := await _run_own(name, check, step.changed(facts=facts), action):
                    return Verdict(label="noisy", check=name, reason=evidence)
        return Verdict(label=None)

    def first_failed(self, facts: Facts, call: int | None) -> Verdict | None:
        """Return the verdict of the first built-in check that fails, if one does."""
        for action in subjects_of(facts, call):
            for name, check in self._built_in.items():
                if evidence := check(facts, action):
                    return Verdict(label="noisy", check=name, reason=evidence)
        return None


class RulesJudge(ChecksJudge):
    """Flags only a call that cannot run, or that continues a loop."""

    def __init__(self, settings: ReviewSettings) -> None:
        self._settings, self.own = settings, {}
        self._built_in = {name: BUILT_IN[name] for name in _OF_RULES}


def is_built_in(judge: object) -> TypeGuard[ChecksJudge]:
    """Whether only built-in checks judge: no model, and none of the user's code."""
    return isinstance(judge, ChecksJudge) and not judge.own


def subjects_of(facts: Facts, call: int | None) -> list[Action | None]:
    """Return one action of the proposal, or all if `call` is None. A reply is `[None]`."""
    return [each for n, each in enumerate(facts.proposed) if call in (None, n)] or [None]


def sound_label(step: Step, settings: ReviewSettings) -> Literal["critical", "exploratory"]:
    """Label a turn that is known not to be noisy: it is exploratory if it only reads."""
    actions = Facts.of(step, settings).proposed
    only_reads = all(each.effect == "read" and not each.finishes for each in actions)
    return "exploratory" if actions and only_reads else "critical"


async def _run_own(
    name: str, check: Callable[..., Any], step: Step, action: Action | None
) -> str | None:
    try:
        evidence = await concurrency.call(check, step, action and action.call)
    except Exception as error:
        raise EditActError(f"the check {name} raised {describe(error)}") from error
    if evidence and not isinstance(evidence, str):
        raise EditActError(f"the check {name} must return its evidence as text, or None")
    return evidence or None


def _chosen(section: CheckSettings) -> tuple[dict[str, Check], dict[str, Callable[..., Any]]]:
    """Return the built-in checks that are on, and the user's own, each by its name.

    Raises:
        InputError: If a name is unknown, or a function cannot be loaded.
    """
    named = [each for each in section.enable if isinstance(each, str) and ":" not in each]
    own: dict[str, Callable[..., Any]] = {}
    for given in (each for each in section.enable if each not in named):
        function = plugins.load(given) if isinstance(given, str) else given
        if not callable(function):
            raise InputError(f"checks.enable: {given} is not a function")
        name = getattr(function, "__name__", type(function).__name__)
        if name in own or name in BUILT_IN:
            raise InputError(f"checks.enable: two checks are named {name}; rename one")
        own[name] = function
    on = {_known(name, "enable", list(BUILT_IN)) for name in named}
    off = {_known(name, "disable", [*BUILT_IN, *own]) for name in section.disable}
    off |= OFF_BY_DEFAULT - on
    return (
        {name: check for name, check in BUILT_IN.items() if name not in off},
        {name: check for name, check in own.items() if name not in off},
    )


def _known(given: str, key: str, names: list[str]) -> str:
    spelled = given.strip().lower().replace("-", "_")
    if (name := next((name for name in names if name.lower() == spelled), None)) is None:
        raise InputError(f"checks.{key}: unknown check {given!r}; {suggest(given, names)}")
    return name
