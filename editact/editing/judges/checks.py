"""The `checks` judge: no model. It flags a step only on evidence that it can quote."""

from editact.config.settings import Settings
from editact.core import concurrency
from editact.core.decisions import Step, Verdict
from editact.core.errors import EditActError, describe
from editact.editing.checks.context import contexts_of
from editact.editing.checks.registry import chosen
from editact.editing.policy import Policy


class ChecksJudge:
    """Runs the built-in checks that are on, then the user's own."""

    def __init__(self, settings: Settings, also: tuple[str, ...] = ()) -> None:
        """`also` turns on further checks, unless the settings turn them off."""
        self._settings, self._policy = settings, Policy(settings)
        self._built_in, self._own = chosen(
            settings.checks.model_copy(update={"enable": (*settings.checks.enable, *also)})
        )

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Check one call, or each action of the turn if `call` is None.

        Returns:
            A noisy verdict with the first failed check and its evidence, or else no label.

        Raises:
            EditActError: If one of the user's checks raises, or returns neither text nor None.
        """
        for context in contexts_of(step, call, self._settings, self._policy):
            for name, check in self._built_in.items():
                if evidence := check(context):
                    return Verdict(label="noisy", check=name, reason=evidence)
            for name, own in self._own.items():
                try:
                    evidence = await concurrency.call(
                        own, step, context.action and context.action.call
                    )
                except Exception as error:
                    raise EditActError(f"the check {name} raised {describe(error)}") from error
                if evidence and not isinstance(evidence, str):
                    raise EditActError(
                        f"the check {name} must return its evidence as text, or None"
                    )
                if evidence:
                    return Verdict(label="noisy", check=name, reason=evidence)
        return Verdict(label=None)
