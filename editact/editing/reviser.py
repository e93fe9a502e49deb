"""The reviser: a model writes new reasoning and one call."""

from editact.core.decisions import Revision, Step
from editact.core.errors import UnusableReplyError
from editact.core.messages import Message
from editact.core.protocols import RETRY_TEMPERATURE, Request
from editact.editing.profiles.base import Profile
from editact.models.repair import unwrapped
from editact.models.role import RoleModel


class LlmReviser:
    """Of several calls, the first is taken. A reply that hit the token cap is never used."""

    def __init__(self, model: RoleModel, profile: Profile) -> None:
        self._model, self._profile = model, profile

    async def revise(self, step: Step) -> Revision:
        """Write the turn that the actor should have taken."""

        def write(shown: list[Message]) -> Request:
            request = self._profile.revise_request(step.changed(history=shown))
            return request.changed(min_temperature=RETRY_TEMPERATURE) if step.attempt else request

        completion = await self._model.ask_about(step.history, write)
        if completion.cut:
            raise UnusableReplyError("its reply was cut at the token cap; raise reviser.max_tokens")
        revision = self._profile.read_revision(completion.message, step)
        if revision.call is None:
            return revision
        return revision.changed(call=unwrapped(revision.call, step.tools))
