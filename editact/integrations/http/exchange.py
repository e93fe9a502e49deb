"""Reviewing the reply to one HTTP request. `wrap` and the proxy do the sending.

A `Wire` translates the request and the reply into a `Step`, the `Editor` decides, and the `Wire`
writes any edit back into the reply. For a stream, a `Relay` first assembles the reply.
"""

import asyncio
import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from weakref import WeakSet

from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.progress import log
from editact.core.usage import Usage
from editact.editing.editor import Editor, Warming
from editact.integrations.http.wire.base import Wire
from editact.models import passthrough
from editact.models.passthrough import CallerConnection, using_connection
from editact.models.replies import estimated_usage

CONVERSATION_HEADER = "x-editact-conversation"
# What reading JSON of an unexpected shape raises.
SHAPE_ERRORS = (LookupError, TypeError, AttributeError, ValueError)
CACHED_EDITORS = 64
CACHE_GENERATION_BYTES, CACHE_ENTRY_BYTES = 16 * 2**20, 1000

# Takes the upstream's address and the model that a request names.
EditorFor = Callable[[str, str], Editor]


def editors_for(settings: Settings, on_decision: Callable[[Decision], object] | None) -> EditorFor:
    """Make an editor for each requested model, with it as the actor that other roles default to."""

    @functools.lru_cache(CACHED_EDITORS)
    def editor_for(base_url: str, model: str) -> Editor:
        actor = {"model": model, "base_url": base_url, "api_key": passthrough.KEY}
        return Editor(config=load_settings(settings, actor=actor), on_decision=on_decision)

    return editor_for


class Exchange:
    """One request and its reply. What cannot be parsed passes through unchanged.

    Attributes:
        body: What to send upstream.
        holds_reply: Whether the client must wait for the review.
        may_start_stream: Whether a held stream's first event may be sent before the review ends.
        stream_started: Whether it has been sent.
        only_observes: Whether the mode is `observe`, in which nothing may change.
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
        self.wire, self.body = wire, body
        self.holds_reply = self.may_start_stream = self.stream_started = self.only_observes = False
        self.decisions: list[Decision] = []
        self._connection, self._conversation_id = connection, conversation_id or None
        self._editor: Editor | None = None
        self._warming: Warming = None
        try:
            self._request = jsonio.decode(body)
            self._chat = chat = wire.parse_request(self._request)
            self._sent = wire.upstream_request(self._request, upstream)
            model = str(self._request.get("model") or "default")
        except SHAPE_ERRORS as error:
            log.warning("a request passes unjudged, as it cannot be read: %s", describe(error))
            return
        self._editor = editor = editor_for(upstream, model)
        self.holds_reply = editor.may_edit(has_tools=bool(chat.tools))
        self.only_observes = editor.settings.mode == "observe"
        self.may_start_stream = wire.may_start_stream(self._request, editor.may_write_prose)
        if self.holds_reply and editor.settings.warm_cache:
            with using_connection(connection), suppress(*SHAPE_ERRORS):
                self._warming = editor.warm(_messages.parse(chat.messages), chat.tools)
        if self._sent is not self._request:
            self.body = jsonio.encode(self._sent)

    async def finish(self, content: bytes) -> bytes:
        """Review a whole reply, and return the client's body: the same bytes, unless edited."""
        try:
            reply = jsonio.decode(content)
        except ValueError:
            return content
        if not self.holds_reply:
            self.observe(reply)
            return content
        edited = await self.review(reply)
        return content if edited is None else jsonio.encode(edited)

    async def review(self, reply: Json) -> Json | None:
        """Have the editor decide on each turn. Returns the edited reply, or `None` if unchanged."""
        if not (steps := self._steps(reply)) or self._editor is None:
            return None
        decide, (first, *others) = self._editor.decide, steps.values()
        with using_connection(self._connection):
            self.decisions = await asyncio.gather(
                # The reply's usage and the cache warming count once, for its first turn.
                decide(first, self._conversation_id, self._usage(reply, first), self._warming),
                *(decide(step, self._conversation_id) for step in others),
            )
        edited = reply
        for position, decision in zip(steps, self.decisions, strict=True):
            if decision.intervention in ("rewrite", "hold"):
                edited = self.wire.replace_turn(
                    self._request, edited, position, decision.message, self.stream_started
                )
        return None if edited is reply else edited

    def observe(self, reply: Json) -> None:
        """Label and log, in the background, a reply that the client does not wait for."""
        with using_connection(self._connection):
            for step in self._steps(reply).values():
                assert self._editor
                self._editor.observe(step, self._conversation_id, self._usage(reply, step))

    def retry_body(self, refusal: bytes) -> bytes | None:
        """Return another request to send, if an earlier edit caused this 400."""
        if self._editor is None:
            return None
        if not (retry := self.wire.retry_request(self._sent, refusal.decode(errors="replace"))):
            return None
        log.warning(
            "this model refuses a rewritten turn with no thinking: the request goes again with "
            "thinking off, and signed turns are only labelled from now on (provider_state: label)"
        )
        _keeping_signed_turns.add(self._editor)
        return jsonio.encode(retry)

    def _steps(self, reply: Json) -> dict[int, Step]:
        """Translate each complete turn in the reply into a step, keyed by its position."""
        if (editor := self._editor) is None:
            return {}
        strict = editor.settings.provider_state == "label" or editor in _keeping_signed_turns
        messages, tools, tool_choice, structured = self._chat
        try:
            self.wire.usage(reply)  # So that a malformed one fails here.
            history = _messages.parse(messages)
            return {
                position: Step.from_chat(history, turn, tools, tool_choice).changed(
                    structured=structured, locked=self.wire.locked(self._request, reply, strict)
                )
                for position, turn in self.wire.proposals(self._request, reply).items()
            }
        except (*SHAPE_ERRORS, InputError) as error:
            log.warning("a reply passes unjudged, as it cannot be read: %s", describe(error))
            return {}

    def _usage(self, reply: Json, step: Step) -> Usage:
        """Return the reply's usage, or an estimate: a stream has none unless its client asks."""
        reported = self.wire.usage(reply)
        return reported if reported.total_tokens else estimated_usage(step.history, step.proposal)


class MessageCache:
    """Parses equal messages once, since an agent sends its whole history again with each request.

    It is keyed by content, so it changes no result. It drops what two generations did not use.
    """

    def __init__(self) -> None:
        self._new: dict[tuple[str, bytes], Message] = {}
        self._old: dict[tuple[str, bytes], Message] = {}
        self._size = 0

    def parse(self, messages: Iterable[Json]) -> list[Message]:
        """Parse chat dicts, which must not be changed afterwards."""
        return list(map(self._parse_one, messages))

    def _parse_one(self, chat: Json) -> Message:
        # The text is most of a message, and hashing it is far quicker than encoding it.
        if isinstance(chat, dict) and isinstance(text := chat.get("content"), str):
            key = text, jsonio.encode(chat | {"content": ""})
        else:
            key = "", jsonio.encode(chat)
        if (message := self._new.get(key)) is None:
            message = self._old.get(key) or Message.from_chat(chat)
            if self._size > CACHE_GENERATION_BYTES:
                self._old, self._new, self._size = self._new, {}, 0
            self._new[key] = message
            self._size += sum(map(len, key)) + CACHE_ENTRY_BYTES
        return message


_messages = MessageCache()
# Editors whose actor has refused a turn with no thinking. Forgetting this costs one more refusal.
_keeping_signed_turns: WeakSet[Editor] = WeakSet()
