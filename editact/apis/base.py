"""`Api`, the interface of one HTTP API in both directions, and the helpers that its classes share.

To ask a model, it writes a `Request` and reads the reply. To review an agent's traffic, it reads
the agent's request and reply as chat dicts, and writes an edit back into the reply.
"""

import re
import secrets
import string
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import SkipValidation

from editact.apis import corrections
from editact.apis.streams import Assembler, Event
from editact.core import jsonio
from editact.core.errors import UnusableReplyError
from editact.core.jsonio import Json
from editact.core.messages import Deriving, Message
from editact.core.progress import warn_once
from editact.core.protocols import Completion, Request
from editact.core.text import digest_of
from editact.core.usage import Usage

# Anthropic looks this far back from a breakpoint for what it has cached. OpenAI looks only at
# breakpoints, so as many of the latest blocks each get one.
_LOOKBACK_BLOCKS = 20
CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_CACHE_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# A provider's own tools that only read. With any other on offer, a review could make it act.
_HARMLESS_HOSTED_TOOL = re.compile(r"(?:web_search|web_fetch|file_search|tool_search)\w*")
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_MISTRAL = re.compile(r"[A-Za-z0-9]{9}")
_KIMI = re.compile(r"functions\.[^:]+:\d+")


class Style(NamedTuple):
    """How a request's messages are written for one server.

    `marks_cache` is off once the server has refused a cache breakpoint.
    """

    model: str
    reasoning_field: str
    empty_content: str
    marks_cache: bool = True

    def openai_cache_fields(self, request: Request) -> Json:
        """Send a growing prompt to the machine that has cached it, and cache only at our marks."""
        if not (request.blocks and re.match(r"gpt-\d|o\d", self.model)):
            return {}
        is_marked = self.marks_cache and has_breakpoints(self.model)
        return {
            "prompt_cache_key": digest_of(*request.blocks[:-1][:2]),
            "prompt_cache_options": {"mode": "explicit"} if is_marked else None,
        }

    def openai_blocks(self, request: Request, kind: str) -> list[Json]:
        """Write `request.blocks` with breakpoints, or nothing for a model that needs none."""
        is_marked = self.marks_cache and has_breakpoints(self.model)
        return _marked(request, kind, _CACHE_BREAKPOINT, _LOOKBACK_BLOCKS) if is_marked else []

    def claude_blocks(self, request: Request) -> list[Json]:
        """Write `request.blocks` with marks on the two before the last.

        The last but one is the proposal, which the next request lacks if it is rewritten.
        """
        return _marked(request, "text", CACHE_CONTROL if self.marks_cache else {}, 2)


class AgentRequest(Deriving):
    """An agent's request. `replies` collects the provider's own answers to extensions of it."""

    body: SkipValidation[Json]
    headers: SkipValidation[Mapping[str, str]]
    replies: SkipValidation[Sequence[Json]] = ()


class ChatRequest(NamedTuple):
    """A request in chat form.

    Attributes:
        structured: Whether the client will parse the reply's text.
        items: The history after `messages`, as yet in the API's own form, for `Api.to_chat`.
    """

    messages: list[Json]
    tools: list[Json]
    tool_choice: Any
    structured: bool
    items: list[Json] = []


class Api(ABC):
    """One API, served at `route` under a base URL. It keeps no state."""

    name: ClassVar[str]
    route: ClassVar[str]
    reply_name: ClassVar[str]
    assembler: ClassVar[type[Assembler]]
    # The request's fields for its messages, and for its limit on output tokens.
    messages_field: ClassVar[str] = "messages"
    cap_field: ClassVar[str] = "max_tokens"
    # That limit where the API demands one, and the lowest that it takes.
    default_cap: ClassVar[int | None] = None
    min_cap: ClassVar[int] = 1
    # Routes below `route` that take a history too, and ask for no turn.
    side_routes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def usage(self, reply: Json) -> Usage:
        """Read a reply's usage, with cached tokens counted among the prompt's."""

    # Asking a model.

    @abstractmethod
    def fields(self, request: Request, style: Style, stream: bool) -> Json:
        """Return the fields that are particular to this API. One that is None is not sent."""

    @abstractmethod
    def messages(self, request: Request, style: Style) -> bytes:
        """Return the messages, as an encoded JSON array."""

    @abstractmethod
    def read(self, reply: Json, request: Request, cap: int | None) -> Completion:
        """Read the reply to a request, apart from its usage."""

    @abstractmethod
    def extended(self, sent: Json, text: str) -> Json | None:
        """Return an agent's request with a user message added, and its cached prefix intact.

        Returns None if the model could not then answer freely, or its answer could have effects.
        """

    def prefilled(self, sent: Json, request: Request) -> Json | None:
        """Return an agent's request with the reply prefilled, or None if that cannot be done."""
        return None

    def renamed(self, reply: Json, sent: Json) -> Json:
        """Return the reply to an agent's request, with its calls named as the review knows them."""
        return reply

    def demanded_fields(self, sent: Json, headers: Mapping[str, str]) -> Json:
        """Return the fields of an agent's request that any request with its headers must have."""
        return {}

    def key_headers(self, key: str | None, url: str) -> dict[str, str]:
        """Return the headers that carry an API key."""
        return {"authorization": f"Bearer {key}"} if key else {}

    # Reviewing an agent's traffic.

    @abstractmethod
    def parse_request(self, request: AgentRequest) -> ChatRequest:
        """Convert the request to chat form."""

    def to_chat(self, items: list[Json]) -> list[Json]:
        """Convert a history's items, or a stretch of them, to chat messages."""
        return items

    def may_split_after(self, item: Json) -> bool:
        """Whether the items after this one can be converted without it."""
        return True

    @abstractmethod
    def proposals(self, request: AgentRequest, reply: Json) -> list[Json]:
        """Return the reply's turns as chat dicts."""

    def is_whole(self, request: AgentRequest, reply: Json, position: int) -> bool:
        """Whether a turn came to its end, and was not cut off, paused or refused."""
        return True

    @abstractmethod
    def replace_turn(
        self, request: AgentRequest, reply: Json, position: int, turn: Json, started: bool
    ) -> Json:
        """Return the reply with a turn replaced. Its `usage` stays: clients compact by it.

        A call that the turn keeps, under its own id, goes back as the provider wrote it.
        `started` says that the client already has the stream's first event.
        """

    @abstractmethod
    def events(self, reply: Json, /) -> Iterator[Event]:
        """Write a whole reply as a stream."""

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Given a held stream's first event, return the events that may start it, and a ping.

        With no ping the client gets a comment, which many do not count against their idle timers.
        """
        return [], None

    def may_start_stream(self, request: AgentRequest, prose_is_possible: bool) -> bool:
        """Whether every edit can still be made once the stream's first event has been sent."""
        return True

    def may_stream_live(self, request: AgentRequest, prose_is_possible: bool) -> bool:
        """Whether every edit can still be made once the reply's text has been sent."""
        return False

    def must_wait(self, event: Json, /) -> bool:
        """Whether a live stream stops before this event, which begins a call or ends the reply."""
        return True

    def corrected(self, sent: list[Json], reply: Json, edited: Json, /) -> Iterator[Event]:
        """Write the rest of a live stream whose turn is replaced: a correction, then the edit."""
        return self.events(edited)

    def without_rejected(self, body: Json) -> Json:
        """Return a request with each turn that a live stream corrected cut back to its revision."""
        if not isinstance(messages := body.get(self.messages_field), list):
            return body
        kept = corrections.without_rejected(messages)
        return body if kept == messages else body | {self.messages_field: kept}

    def locked(self, request: AgentRequest, reply: Json, strict: bool) -> str:
        """Say why the provider's state forbids an edit. With `strict`, any signed turn does."""
        return ""

    def is_stored(self, request: AgentRequest, strict: bool) -> bool:
        """Whether the conversation goes on from the server's copy of the turn, not the client's."""
        return False

    def is_fetched_later(self, request: AgentRequest) -> bool:
        """Whether the turn is not in this request's reply, and so would never be reviewed."""
        return False

    def needs_verdicts(self, reply: Json) -> bool:
        """Whether the client runs only calls for which the provider has given a safety verdict."""
        return False

    def fitted(self, request: AgentRequest, reply: Json, turn: Json) -> Json:
        """Return a revised turn as the client will get it.

        Raises:
            UnusableReplyError: If the API cannot carry it faithfully.
        """
        return turn

    def upstream_request(self, request: AgentRequest, upstream: str) -> Json:
        """Return the request's own body, or a changed copy where the upstream needs one."""
        return request.body

    def retry_request(self, sent: Json, refusal: str) -> Json | None:
        """Return a request that avoids a 400 which an earlier edit caused."""
        return None

    def error(self, status: int, message: str) -> Json:
        """Make the body of an error reply."""
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, message: str) -> Event:
        """Make the event that ends a stream with an error."""
        error = self.error(502, message)
        return Event(error.get("type", ""), jsonio.encode(error))


def api_keys(headers: Mapping[str, str]) -> tuple[str, ...]:
    """Return the API keys in a request's headers."""
    return tuple([words[-1] for name in _KEY_HEADERS if (words := headers.get(name, "").split())])


def is_signed(headers: Mapping[str, str]) -> bool:
    """Whether a request is authorised by a signature over its body, as on Amazon Bedrock."""
    return headers.get("authorization", "").startswith("AWS4-") or "signature-input" in headers


def is_harmless(tool: Json) -> bool:
    """Whether a tool in chat form is one that the client runs, or a provider's that only reads."""
    kind = tool["type"]
    return kind in ("function", "custom") or bool(_HARMLESS_HOSTED_TOOL.fullmatch(kind))


def without_reasoning(turn: Json) -> Message:
    """Read a turn for an API in which only the provider can write reasoning."""
    message = Message.from_chat(turn)
    if message.calls and message.reasoning and not message.text:
        warn_once(
            "this protocol has no field for reasoning that the provider did not write, so the "
            "actor sees only the revised call"
        )
    return message


def require_direct(tool: Json, name: str) -> None:
    """Refuse a revision's call to a tool that only the provider's programs may call."""
    if "direct" not in (tool.get("allowed_callers") or ["direct"]):
        raise UnusableReplyError(f"only the provider's programs may call {name}")


def provider_lock(reply: Json, parts: list[Json]) -> str:
    """Say why a reply with these blocks or items must stay as it is, in any API."""
    if any((part.get("caller") or {}).get("type", "direct") != "direct" for part in parts):
        return "a program that the provider runs made this call, and waits for its result"
    if any(part.get("pending_safety_checks") for part in parts):
        return "the provider has raised a safety check on this turn"
    if (reply.get("moderation") or {}).get("output"):
        return "the provider's moderation result is for this turn alone"
    return ""


def first_token_logprobs(tokens: list[Json] | None) -> dict[str, float] | None:
    """Return the likeliest first tokens, given the logprobs of each token of a reply."""
    likeliest = tokens[0].get("top_logprobs") if tokens else None
    if not likeliest:
        return None
    # Reversed, so that of two tokens that print alike the likelier one stays.
    return {t["token"]: t["logprob"] for t in reversed(likeliest) if t["logprob"] is not None}


def sent_tool_choice(request: Request) -> str | Json | None:
    """Return the `tool_choice` to send, which is none at all for `auto` and `none`.

    So a judge's request has the same prefix as a reviser's: at `none`, SGLang leaves the tools out
    of the prompt, and any change of the value voids Anthropic's cache.
    """
    is_free = not request.tools or request.tool_choice in ("auto", "none")
    return None if is_free else request.tool_choice


def begins_a_call(prefill: str) -> bool:
    """Whether a prefill has opened a tool call."""
    return "\n<tool_call>" in prefill


def has_breakpoints(model: str) -> bool:
    """Whether it is a model of OpenAI's that caches only at breakpoints: GPT-5.6 or later."""
    return _gpt_version(model) >= (5, 6)


def has_phases(model: str) -> bool:
    """Whether it is a model of OpenAI's that gives each message a `phase`."""
    return _gpt_version(model) >= (5, 4)


def _gpt_version(model: str) -> tuple[int, int]:
    found = re.search(r"\bgpt-(\d)(?:\.(\d+))?(?!\d)", model.lower())
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _marked(request: Request, kind: str, mark: Json, count: int) -> list[Json]:
    """Write `request.blocks` as content parts, with a mark on `count` before the last."""
    first, last = len(request.blocks) - 1 - count, len(request.blocks) - 1
    return [
        {"type": kind, "text": text} | (mark if first <= number < last else {})
        for number, text in enumerate(request.blocks)
    ]


def new_call_id(
    name: str, history: Sequence[Message], seen: str, style: str, place: int = 0
) -> str:
    """Make the id of the next turn's call number `place`. Style `auto` imitates the id `seen`."""
    if style == "kimi" or (style == "auto" and _KIMI.fullmatch(seen)):
        earlier = sum(len(message.calls) for message in history)
        return f"functions.{name}:{earlier + place}"
    letters = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    if style == "mistral" or (style == "auto" and _MISTRAL.fullmatch(seen)):
        return letters
    return f"toolu_{letters}" if seen.startswith("toolu_") else f"call_{letters}"
