"""The `llm` judge: a model gives its reason, then a label in a tag."""

from editact.core.decisions import Step, Verdict
from editact.core.errors import UnusableReplyError
from editact.core.messages import Message
from editact.core.protocols import Request
from editact.editing.profiles.base import Profile
from editact.models.role import RoleModel


class LlmJudge:
    """Asks a model for a label. A reply with no clear label raises `UnusableReplyError`."""

    def __init__(self, model: RoleModel, profile: Profile) -> None:
        self._model, self._profile = model, profile

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Label one call, or the whole turn."""

        def write(shown: list[Message]) -> Request:
            return self._profile.judge_request(step.changed(history=shown), call)

        completion = await self._model.ask_about(step.history, write)
        if completion.message.calls and not self._profile.read_verdict(completion.message):
            # The tools are in the prompt for the cache's sake, and the model has used one.
            completion = await self._model.ask_about(
                step.history, lambda shown: write(shown).changed(tools=(), extension="")
            )
        if verdict := self._profile.read_verdict(completion.message):
            return verdict
        if completion.cut:
            raise UnusableReplyError("its reply was cut before the label; raise judge.max_tokens")
        raise UnusableReplyError(
            f"its reply holds no single <action_type> label: {completion.message.text!r:.80}"
        )
