"""The reviser for a small model that writes its calls as text, where a check flagged the turn.

Such a model makes little of being told what went wrong. So the turn is begun for it, in the actor's
own prompt: a thought that states the evidence, then the opening of a call for it to complete.
"""

import re

from editact.config.settings import Settings
from editact.core.decisions import Revision, Step
from editact.core.protocols import Request
from editact.core.schemas import find_tool
from editact.editing.checks.context import MAX_TASK_CHARACTERS, Context, contexts_of
from editact.editing.checks.finishes import is_unchanged
from editact.editing.checks.names import unused_names
from editact.editing.checks.results import failure_in, is_empty
from editact.editing.policy import Policy
from editact.editing.prompt_files import OPENING, PromptFiles
from editact.editing.reviser import LlmReviser, ask_for_turn
from editact.models import text_actions
from editact.models.role import RoleModel


class PrefillReviser:
    """Passes a step to `otherwise` if no check flagged it, or if it has no tools."""

    def __init__(
        self, model: RoleModel, prompts: PromptFiles, settings: Settings, otherwise: LlmReviser
    ) -> None:
        self._model, self._prompts, self._otherwise = model, prompts, otherwise
        self._settings, self._policy = settings, Policy(settings)

    async def revise(self, step: Step) -> Revision:
        """Write the turn that the actor should have taken."""
        if not (step.failed_checks and step.functions):
            return await self._otherwise.revise(step)
        prefill = self._opening(contexts_of(step, None, self._settings, self._policy)[0])
        turn = await ask_for_turn(
            self._model,
            step,
            lambda shown: Request(messages=shown.history, tools=shown.functions, prefill=prefill),
        )
        if not turn.calls:
            return Revision(reasoning="", reply=turn.text.strip())
        return Revision(reasoning=turn.text, call=turn.calls[0])

    def _opening(self, context: Context) -> str:
        step, check = context.step, context.step.failed_checks[0]
        failure = _latest_failure(context)
        missing = re.search(r"([^\s'\"]+)['\"]?: (?:\[Errno 2\] )?No such file", failure)
        finish = text_actions.FINISH
        return self._prompts.render(
            OPENING,
            check=check.name,
            evidence=check.evidence,
            attempt=step.attempt,
            task=" ".join(context.task.split()) if len(context.task) <= MAX_TASK_CHARACTERS else "",
            has_shell=context.has_shell,
            has_acted=bool(context.earlier),
            failure=failure.rpartition("line 1: ")[2][:160],
            is_question=context.is_question,
            missing_is_in_task=bool(missing and missing[1] in context.task),
            unchanged=is_unchanged(context),
            unused=unused_names(context),
            may_finish=bool(find_tool(finish, step.tools))
            and not self._policy.may_not_end_with(finish),
            call=text_actions.call_opening(step.functions),
        )


def _latest_failure(context: Context) -> str:
    """Return the latest action's error, skipping reads that returned nothing."""
    telling = (
        each for each in context.earlier if not (is_empty(each) and context.only_reads(each))
    )
    latest = next(telling, None)
    return (latest and failure_in(latest)) or ""
