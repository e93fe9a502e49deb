"""The reviser: a model writes new reasoning and one call."""

from collections.abc import Callable

from editact.core.decisions import Revision, Step
from editact.core.errors import UnusableReplyError
from editact.core.messages import Message
from editact.core.protocols import RETRY_TEMPERATURE, Request
from editact.editing.profiles.base import Profile
from editact.models.repair import unwrapped
from editact.models.role import RoleModel


class LlmReviser:
    """Asks a model for a revision. If the reply has several calls, it takes the first."""

    def __init__(self, model: RoleModel, profile: Profile) -> None:
        self._model, self._profile = model, profile

    async def revise(self, step: Step) -> Revision:
        """Write the turn that the actor should have taken."""
        return self.read(await ask_for_turn(self._model, step, self._profile.revise_request), step)

    def read(self, turn: Message, step: Step) -> Revision:
        """Read the model's reply."""
        revision = self._profile.read_revision(turn, step)
        if revision.call is None:
            return revision
        return revision.changed(call=unwrapped(revision.call, step.tools))


async def ask_for_turn(model: RoleModel, step: Step, write: Callable[[Step], Request]) -> Message:
    """Send the request that `write` makes from the step, with its history folded to fit.

    A retry is sampled, so that it can differ.

    Raises:
        UnusableReplyError: If the reply hit the token cap.
    """

    def request_for(shown: list[Message]) -> Request:
        request = write(step.changed(history=shown))
        return request.changed(min_temperature=RETRY_TEMPERATURE) if step.attempt else request

    completion = await model.ask_about(step.history, request_for)
    if completion.cut:
        raise UnusableReplyError("its reply was cut at the token cap; raise reviser.max_tokens")
    return completion.message
