"""Reviewing the reply to one HTTP request. `wrap` and the proxy do the sending.

The request's route picks an `Api`. That translates the request and the reply into a `Step`, the
`Editor` decides, and the `Api` writes any edit back. For a stream, a `Relay` assembles the reply.
"""

import asyncio
import functools
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import dropwhile
from weakref import WeakSet

from editact.apis.base import AgentRequest, Api, ChatRequest
from editact.apis.corrections import MARK
from editact.apis.parts import SHAPE_ERRORS
from editact.apis.streams import is_stream
from editact.config.prices import priced
from editact.core import concurrency, jsonio
from editact.core.decisions import Decision, Step
from editact.core.errors import RuleError, describe
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.progress import log
from editact.core.usage import Usage, reported_usage
from editact.editing.arms import FirstOutput, ReviewPlan
from editact.editing.background import Warming
from editact.editing.borrowing import EditorFor, as_lent, borrowers, why_not_lent
from editact.editing.compose import is_rewrite, raise_if_held, with_text_mark
from editact.editing.editor import Editor
from editact.editing.profiles.shared import holds_markup, may_extend
from editact.editing.unjudged import ADVICE, CUT_OFF
from editact.integrations.http.relay import Relay
from editact.integrations.http.routes import is_side_request
from editact.integrations.message_cache import decode_request
from editact.io.redaction import redact
from editact.models.passthrough import CallerConnection, PassthroughModel, using_connection
from editact.models.server import estimated_usage

_NO_USAGE = Usage()


class Exchange:
    """One request and its reply. What cannot be reviewed passes unchanged, and is counted.

    Under rules it does not pass: that raises `RuleError`, as does a breach that cannot be replaced.

    Attributes:
        body: What to send upstream.
        model: The model that the request names.
        holds_reply: Whether the client must wait for the review.
        is_live: Whether a stream's text is sent all the same, and only its calls and end wait.
        stream_started: Whether a stream's first event has been sent.
        only_observes: Whether nothing may change, as in `observe` mode or a rollout's control.
        plan: The conversation's arm, and its reviewer.
        first_output: Is stopped when the client first gets some of the reply.
    """

    def __init__(
        self,
        api: Api,
        body: bytes,
        upstream: str,
        editor_for: EditorFor,
        connection: CallerConnection,
        conversation_id: str | None,
    ) -> None:
        self.api, self.body = api, body
        self.holds_reply = self.is_live = self.stream_started = self.only_observes = False
        self.decisions: list[Decision] = []
        self._connection, self._conversation_id = connection, conversation_id or None
        self._upstream, self.model = upstream, "default"
        self._warming: Warming = None
        self._observing: list[Future[None]] = []
        # Why no reply to this request can be reviewed, with any detail.
        self._obstacle: tuple[str, str] | None = None
        self._is_side_request = False
        self._parsed: ChatRequest | None = None
        self._history: list[Message] = []
        self._reported = _NO_USAGE
        with self._reading():
            self._read_request()
        self._editor = editor_for(upstream, self.model)
        self.first_output = FirstOutput()
        self.plan = plan = self._assign()._replace(first_output=self.first_output)
        if connection.is_signed and borrowers(plan.reviewer) and not plan.enforces_rules:
            self._obstacle = self._obstacle or ("signed_request", "")
        is_live = self._may_stream_live()
        # A long history takes time to parse, for which a live stream's first words do not wait.
        may_edit = is_live or plan.may_edit(has_tools=bool(self._chat().tools))
        if self._obstacle:
            if not self._is_side_request:
                self._require_no_rules(*self._obstacle)
            return
        if plan.enforces_rules and api.is_fetched_later(self._request):
            raise RuleError("rules cannot be applied to a background response; stream it")
        self.holds_reply, self.is_live, self.only_observes = may_edit, is_live, plan.only_observes
        if may_edit and plan.reviewer.settings.warm_cache:
            tools = self._chat().tools
            with using_connection(self._connection), suppress(*SHAPE_ERRORS):
                self._warming = plan.warm(self._history, tools)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except SHAPE_ERRORS as error:
            self._obstacle = "unreadable_request", describe(error)

    def _read_request(self) -> None:
        """Whatever the settings now are, the model never reads what a live stream took back."""
        connection = self._connection
        given, self._converter = decode_request(self.body, self.api.messages_field)
        self.model = str(given.get("model") or "default")
        body = self.api.without_rejected(given) if MARK.encode() in self.body else given
        self._request = AgentRequest(
            body=body, headers=connection.headers, replies=connection.replies
        )
        self._sent = self.api.upstream_request(self._request, self._upstream)
        if self._sent is not given and not connection.is_signed:
            self.body = jsonio.encode(self._sent)
        if is_side_request(body, connection.headers):
            self._obstacle = "side_request", ""
            self._is_side_request = self.only_observes = True

    def _chat(self) -> ChatRequest:
        """Parse the request once, with its history. An obstacle leaves both empty."""
        if not (self._parsed or self._obstacle):
            with self._reading():
                chat = self.api.parse_request(self._request)
                self._history, self._parsed = self._converter.history(self.api, chat), chat
                connection = self._connection
                connection.api, connection.request = self.api, self._sent
                connection.is_extensible = functools.partial(_is_extensible, self._history)
        return self._parsed or ChatRequest([], [], None, structured=False)

    def _read_history(self) -> Iterator[Message]:
        self._chat()
        yield from self._history

    def _may_stream_live(self) -> bool:
        """Rejected text could never be taken out of a request whose signature covers it."""
        if self._obstacle or self._connection.is_signed or not self._sent.get("stream"):
            return False
        with self._reading():
            return (
                self.plan.streams_live(lambda: self._chat().tools)
                and self.api.may_stream_live(self._request, self.plan.may_write_prose)
                and not self._takes_text_as_final
            )
        return False

    @property
    def _takes_text_as_final(self) -> bool:
        """Pydantic AI takes any streamed text for the final answer, even text beside a call."""
        is_pydantic_ai = self._connection.headers.get("user-agent", "").startswith("pydantic-ai")
        return is_pydantic_ai and bool(self._sent.get("stream"))

    @property
    def may_start_stream(self) -> bool:
        """Whether a held stream's first event may be sent before the review ends."""
        return self.is_live or self.api.may_start_stream(self._request, self.plan.may_write_prose)

    @property
    def is_replaced(self) -> bool:
        """Whether the review has put a revision or a hold in the proposal's place."""
        return any(each.intervention in ("rewrite", "hold") for each in self.decisions)

    def answers_in_events(self, content_type: str) -> bool:
        """Whether the reply is a stream. Some servers give theirs no type."""
        return "text/event-stream" in content_type.lower() or (self.is_live and not content_type)

    def _assign(self) -> ReviewPlan:
        arms = self._editor.arms
        if self._is_side_request:  # It starts no conversation, and so gets no arm.
            return ReviewPlan(self._conversation_id, self._editor.reviewer, arms.spending)
        return as_lent(arms.assign(self._conversation_id, self._read_history()), self._connection)

    def _require_no_rules(self, cause: str, detail: str) -> None:
        if self.plan.enforces_rules:
            problem = f"rules cannot be applied to a reply, as {ADVICE[cause]}"
            raise RuleError(f"{problem} ({redact(detail):.200})")

    async def finish(self, content: bytes) -> bytes:
        """Review a whole reply, and return the client's body: the same bytes, unless edited."""
        try:
            reply = jsonio.decode(content)
        except ValueError as error:
            if is_stream(content):  # It was not labelled as one.
                relay = Relay(self)
                return relay.feed(content) + await relay.finish()
            self._pass_unreadable(error)
            return content
        if not self.holds_reply:
            self.observe(reply)
            return content
        final = await self.review(reply) or reply
        if (billed := self.review_usage()) and isinstance(final.get("usage"), dict):
            final = final | {"usage": final["usage"] | billed}
        return content if final is reply else jsonio.encode(final)

    def review_usage(self) -> Json:
        """Return what to add to the reply's `usage`. Its totals stay: clients compact by them."""
        paid = [each.review_usage for each in self.decisions if each.usage.keys() - {"actor"}]
        return reported_usage(sum(paid, Usage())) if paid else {}

    def pass_unjudged(self, cause: str, detail: str = "") -> None:
        """Count a reply that the client gets with no review."""
        cause, detail = self._obstacle or (cause, detail)
        self._editor.pass_unjudged(cause, self._conversation_id, detail)

    def _pass_unreadable(self, error: Exception) -> None:
        if self.holds_reply:
            self._require_no_rules("unreadable_reply", describe(error))
        self.pass_unjudged("unreadable_reply", describe(error))

    async def review(self, reply: Json) -> Json | None:
        """Have the editor decide on each turn. Returns the edited reply, or `None` if unchanged."""
        self._chat()
        if self._obstacle:
            self._require_no_rules(*self._obstacle)
        with using_connection(self._connection):
            if not (steps := self._steps(reply)):
                return None
            decide, (first, *others) = self._editor.decide, steps.values()
            self.decisions = await concurrency.gather(
                # The reply's usage and the cache warming count once, for its first turn.
                decide(first, self.plan, self._usage(first), self._warming),
                *(decide(step, self.plan) for step in others),
            )
            edited = reply
            for (position, step), decision in zip(steps.items(), self.decisions, strict=True):
                raise_if_held(decision, self._why_irreplaceable(step))
                if decision.message != step.proposal.chat:
                    edited = self.api.replace_turn(
                        self._request, edited, position, decision.message, self.stream_started
                    )
        return None if edited is reply else edited

    def observe(self, reply: Json) -> None:
        """Label and log, in the background, a reply that the client does not wait for."""
        self.first_output.stop()
        with using_connection(self._connection):
            self._observing += [
                self._editor.observe(step, self.plan, self._usage(step))
                for step in self._steps(reply).values()
            ]

    async def wait_if_quick(self) -> None:
        """Let a quick review in the background reach the log, so that a kill cannot lose it."""
        if self._observing and self.plan.is_quick:
            await asyncio.wait(map(asyncio.wrap_future, self._observing))

    def retry_body(self, refusal: bytes) -> bytes | None:
        """Return another request to send, if an earlier edit caused this 400."""
        if self._obstacle and not self._is_side_request:
            return None
        if not (retry := self.api.retry_request(self._sent, refusal.decode(errors="replace"))):
            return None
        log.warning(
            "this model refuses a rewritten turn with no thinking: the request goes again with "
            "thinking off, and signed turns are only labelled from now on (provider_state: label)"
        )
        _keeping_signed_turns.add(self._editor)
        return jsonio.encode(retry)

    def _steps(self, reply: Json) -> dict[int, Step]:
        """Translate each turn that is whole, or breaks a rule, into a step, by its position."""
        if self._obstacle:
            self.pass_unjudged(*self._obstacle)
            return {}
        chat = self._chat()
        try:
            self._reported = self.api.usage(reply)
            steps = {}
            for position, turn in enumerate(self.api.proposals(self._request, reply)):
                is_whole = self.api.is_whole(self._request, reply, position)
                step = Step.from_chat(
                    self._history,
                    turn,
                    chat.tools,
                    chat.tool_choice,
                    structured=chat.structured,
                    locked=self.api.locked(self._request, reply, self._is_strict),
                    unrevisable=self._why_unrevisable(reply) if is_whole else CUT_OFF,
                    fit=functools.partial(self._fitted, reply),
                )
                if is_whole or self.plan.rules_stop(step):
                    steps[position] = step
        except SHAPE_ERRORS as error:
            self._pass_unreadable(error)
            return {}
        for _ in range(len(reply.get("choices") or [reply]) - len(steps)):
            self.pass_unjudged("incomplete_reply")
        return steps

    @property
    def _is_strict(self) -> bool:
        """Whether no turn that the provider has signed or stored may be rewritten."""
        only_labels = self.plan.reviewer.settings.provider_state == "label"
        return only_labels or self._editor in _keeping_signed_turns

    def _why_irreplaceable(self, step: Step) -> str:
        """Say why not even a hold's message may stand for a turn, if it may not."""
        if step.locked and self.api.is_stored(self._request, self._is_strict):
            return step.locked
        is_named = isinstance(step.tool_choice, dict) and "function" in step.tool_choice
        return "tool_choice demands this very call" if is_named else ""

    def _why_unrevisable(self, reply: Json) -> str:
        review = self.plan.reviewer
        if (reason := why_not_lent(self._connection)) and "reviser" in borrowers(review):
            return reason
        if not self.api.needs_verdicts(reply):
            return ""
        model = role.model if (role := review.parts.models.get("reviser")) else None
        if isinstance(model, PassthroughModel) and may_extend(review.settings) and model.extends:
            return ""
        return "each call needs the provider's safety verdict, which this reviser's would lack"

    def _fitted(self, reply: Json, turn: Json) -> Json:
        """Return a revised turn as the client will get it, marked in its text if its id is lost."""
        if self._takes_text_as_final and turn.get("tool_calls"):
            turn = {"reasoning_content": turn.get("content")} | turn | {"content": None}
        fitted = self.api.fitted(self._request, reply, turn)
        return with_text_mark(fitted) if is_rewrite(Message.from_chat(turn)) else fitted

    def _usage(self, step: Step) -> Usage:
        """Return the reply's usage, or an estimate: a stream has none unless its client asks."""
        if not self._reported.total_tokens:  # It has no cost, as its cached part is unknown.
            return estimated_usage(step.history, step.proposal)
        actor = self._editor.settings.actor
        if (actor.model, actor.base_url) != (self.model, self._upstream):
            actor = actor.model_copy(update={"model": self.model, "base_url": self._upstream})
        return priced(self._reported, actor)


def _is_extensible(history: list[Message]) -> bool:
    """Whether a review may extend a request, since no text in it would have to be escaped."""
    turns = dropwhile(lambda message: message.is_instruction, history)
    return not any(m.role != "assistant" and m.derive(holds_markup) for m in turns)


# Editors whose actor has refused a turn with no thinking. Forgetting this costs one more refusal.
_keeping_signed_turns: WeakSet[Editor] = WeakSet()
