"""`judge.only_at`: a model judge that is asked only at some kinds of step."""

from editact.config.settings import Settings
from editact.core import concurrency
from editact.core.decisions import Step, Verdict
from editact.core.protocols import Judge
from editact.editing.checks import effects
from editact.editing.checks.context import Context, contexts_of
from editact.editing.checks.results import failure_in
from editact.editing.policy import Policy


class KeyStepJudge:
    """Asks another judge at a finish, a write or the step after a failure, and else abstains."""

    def __init__(self, judge: Judge, settings: Settings) -> None:
        self._judge, self._settings, self._policy = judge, settings, Policy(settings)

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Return the other judge's verdict, or no label at a step of a kind that is not listed."""
        kinds = {
            kind
            for context in contexts_of(step, call, self._settings, self._policy)
            for kind in self._kinds_of(context)
        }
        if kinds.isdisjoint(self._settings.judge.only_at):
            return Verdict(label=None)
        verdict: Verdict = await concurrency.call(self._judge.judge, step, call)
        return verdict

    def _kinds_of(self, context: Context) -> list[str]:
        action, finishes = context.action, context.answer is not None
        writes = action is not None and (
            self._policy.is_protected(action.call.name, context.step)
            or self._policy.text.is_protected(action.text)
            or (effects.writes(action) and not context.only_reads(action))
        )
        turns = (m for m in reversed(context.step.history) if m.role == "assistant")
        last_turn = context.earlier[: max(len(next(turns).calls), 1)] if context.earlier else []
        holds = {
            "finish": finishes,
            "write": writes and not finishes,
            "after_failure": any(map(failure_in, last_turn)),
        }
        return [kind for kind, is_so in holds.items() if is_so]
