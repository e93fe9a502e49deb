"""The `rules` judge: no model. It flags only what is certain, and otherwise abstains."""

from editact.config.settings import Settings
from editact.core.decisions import Step, Verdict
from editact.editing.checks.context import contexts_of
from editact.editing.checks.loops import loop
from editact.editing.checks.validity import invalid_arguments, malformed_action, unknown_tool
from editact.editing.policy import Policy

_CHECKS = (unknown_tool, invalid_arguments, malformed_action, loop)


class RulesJudge:
    """Flags a call that cannot run, or that continues a loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._policy = settings, Policy(settings)

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Flag one call, or the whole turn, or abstain."""
        if fault := self.fault(step, call):
            return Verdict(label="noisy", reason=fault)
        return Verdict(label=None)

    def fault(self, step: Step, call: int | None) -> str | None:
        """Say what is certainly wrong, if anything is."""
        contexts = contexts_of(step, call, self._settings, self._policy)
        faults = (check(context) for context in contexts for check in _CHECKS)
        return next(filter(None, faults), None)
