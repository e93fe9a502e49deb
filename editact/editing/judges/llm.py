"""The `llm` judge: a model gives its reason, then a label in a tag."""

import re

from editact.core.decisions import LABELS, Step, Verdict
from editact.core.errors import UnusableReplyError
from editact.core.messages import Message
from editact.editing.profiles.base import Profile
from editact.models.role import RoleModel

MAX_REASON_CHARACTERS = 2000

_TAG = re.compile(r"<action_type>([^<]{0,40})</action_type>", re.IGNORECASE)


class LlmJudge:
    """Asks a model for a label. A reply with no clear label raises `UnusableReplyError`."""

    def __init__(self, model: RoleModel, profile: Profile) -> None:
        self._model, self._profile = model, profile

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Label one call, or the whole turn."""
        completion = await self._model.ask_about(
            step.history,
            lambda shown: self._profile.judge_request(step.changed(history=shown), call),
        )
        if verdict := read_verdict(completion.message):
            return verdict
        if completion.cut:
            raise UnusableReplyError("its reply was cut before the label; raise judge.max_tokens")
        raise UnusableReplyError(
            f"its reply holds no single <action_type> label: {completion.message.text!r:.80}"
        )


def read_verdict(reply: Message) -> Verdict | None:
    """Read the label from the content, never from the thinking. Tags that disagree give none."""
    given = {found.strip(" \t\r\n*`\"'.").lower() for found in _TAG.findall(reply.text)}
    label = next((label for label in LABELS if given == {label}), None)
    if label is None:
        return None
    reason = _TAG.sub("", reply.text).strip() or reply.reasoning.strip()
    return Verdict(label=label, reason=reason[-MAX_REASON_CHARACTERS:])
