"""One request and its reply, on their way through an `Editor`. It opens no connection itself."""

import asyncio
import logging
from contextlib import suppress
from weakref import WeakSet

from editact.core import jsonio
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError, describe
from editact.core.jsonio import Json
from editact.core.usage import Usage
from editact.editing.editor import Editor, Warming
from editact.integrations.http.editors import EditorFor
from editact.integrations.http.message_cache import MessageCache
from editact.integrations.http.wire.base import Wire
from editact.models.passthrough import CallerConnection, using_connection
from editact.models.replies import estimated_usage

log = logging.getLogger("editact")

CONVERSATION_HEADER = "x-editact-conversation"
# What reading JSON of an unexpected shape raises.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError)

# Editors whose actor has refused a turn with no thinking. Forgetting this costs one more refusal.
_cautious: WeakSet[Editor] = WeakSet()
_seen = MessageCache()


class Exchange:
    """What cannot be read passes through, for the upstream or the client to deal with.

    `body` is what to send upstream. `holds` says whether the reply must wait for its review,
    `may_open` whether its stream may begin meanwhile, and `observes` that nothing may change.
    """

    def __init__(
        self,
        wire: Wire,
        body: bytes,
        upstream: str,
        editor_for: EditorFor,
        connection: CallerConnection,
        conversation_id: str | None,
    ) -> None:
        self.wire, self.body, self.holds = wire, body, False
        self.may_open = self.opened = self.observes = False
        self.decisions: list[Decision] = []
        self._connection, self._conversation_id = connection, conversation_id or None
        self._editor: Editor | None = None
        self._warming: Warming = None
        try:
            self._request = jsonio.decode(body)
            self._asked = wire.read(self._request)
            self._outgoing = wire.outgoing(self._request, upstream)
            model = str(self._request.get("model") or "default")
        except MISSHAPEN as error:
            log.warning("a request passes unjudged, as it cannot be read: %s", describe(error))
            return
        self._editor = editor_for(upstream, model)
        self.holds = self._editor.may_edit(has_tools=bool(self._asked.tools))
        self.observes = self._editor.settings.mode == "observe"
        self.may_open = wire.may_open(self._request, self._editor.may_write_prose)
        if self.holds and self._editor.settings.warm_cache:
            with using_connection(connection), suppress(*MISSHAPEN):
                self._warming = self._editor.warm(
                    _seen.views(self._asked.messages), self._asked.tools
                )
        if self._outgoing is not self._request:
            self.body = jsonio.encode(self._outgoing)

    def body_after_refusal(self, refusal: bytes) -> bytes | None:
        """Return another request to try after a 400 that an earlier edit caused."""
        if self._editor is None:
            return None
        again = self.wire.after_refusal(self._outgoing, refusal.decode(errors="replace"))
        if again is None:
            return None
        log.warning(
            "this model refuses a rewritten turn with no thinking: the request goes again with "
            "thinking off, and signed turns are only labelled from now on (provider_state: label)"
        )
        _cautious.add(self._editor)
        return jsonio.encode(again)

    async def finish(self, content: bytes) -> bytes:
        """Return the body for the client, given the upstream's. Unedited, it is the same bytes."""
        try:
            reply = jsonio.decode(content)
        except ValueError:
            return content
        if not self.holds:
            self.observe(reply)
            return content
        edited = await self.review(reply)
        return content if edited is None else jsonio.encode(edited)

    def observe(self, reply: Json) -> None:
        """Have a reply that is already on its way labelled and logged."""
        with using_connection(self._connection):
            for step in self._steps(reply).values():
                assert self._editor
                self._editor.observe(step, self._conversation_id, self._usage(reply, step))

    async def review(self, reply: Json) -> Json | None:
        """Return the edited reply, or `None` if it stands."""
        steps, edited = self._steps(reply), reply
        if not steps or self._editor is None:
            return None
        usages = [self._usage(reply, next(iter(steps.values()))), *[None] * (len(steps) - 1)]
        with using_connection(self._connection):
            self.decisions = await asyncio.gather(
                *(
                    self._editor.decide(
                        step, self._conversation_id, usage, self._warming if usage else None
                    )
                    for step, usage in zip(steps.values(), usages, strict=True)
                )
            )
        for position, decision in zip(steps, self.decisions, strict=True):
            if decision.intervention in ("rewrite", "hold"):
                edited = self.wire.edited(
                    self._request, edited, position, decision.message, self.opened
                )
        return None if edited is reply else edited

    def _usage(self, reply: Json, step: Step) -> Usage:
        """A stream reports nothing unless its client asks."""
        given = self.wire.usage(reply)
        return given if given.total_tokens else estimated_usage(step.history, step.proposal)

    def _steps(self, reply: Json) -> dict[int, Step]:
        if self._editor is None:
            return {}
        cautious = self._editor.settings.provider_state == "label" or self._editor in _cautious
        messages, tools, tool_choice, structured = self._asked
        try:
            self.wire.usage(reply)
            history = _seen.views(messages)
            return {
                position: Step.from_chat(history, turn, tools, tool_choice).changed(
                    structured=structured, locked=self.wire.locked(self._request, reply, cautious)
                )
                for position, turn in self.wire.proposals(self._request, reply).items()
            }
        except (*MISSHAPEN, InputError) as error:
            log.warning("a reply passes unjudged, as it cannot be read: %s", describe(error))
            return {}
