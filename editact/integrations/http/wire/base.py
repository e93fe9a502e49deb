"""What a protocol must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.usage import Usage
from editact.models.chat_stream import BrokenStreamError
from editact.models.sse import Event

# In the ids of what EditAct writes, so that it can know them again with no memory.
OURS = "editact"


class Asked(NamedTuple):
    """A request in chat form. `structured` says that the client will parse the reply's text."""

    messages: list[Json]
    tools: list[Json]
    tool_choice: Any
    structured: bool


class Assembler(Protocol):
    """Puts a streamed reply back together. Both methods may raise `BrokenStreamError`."""

    done: bool

    def add(self, event: bytes) -> None:
        """Take one event's data."""

    def reply(self) -> Json:
        """Return the reply as it would be without streaming."""


class Wire(ABC):
    """One protocol. It keeps nothing between calls."""

    route: ClassVar[str]

    @abstractmethod
    def read(self, request: Json) -> Asked:
        """Translate a request."""

    @abstractmethod
    def proposals(self, request: Json, reply: Json) -> dict[int, Json]:
        """Translate the reply's whole turns, by position. One that was cut is not among them."""

    @abstractmethod
    def usage(self, reply: Json) -> Usage:
        """Read what the reply cost, with cache hits counted in the prompt."""

    @abstractmethod
    def edited(self, request: Json, reply: Json, position: int, turn: Json, opened: bool) -> Json:
        """Return the reply with a turn replaced. Its `usage` stays: clients compact by it.

        `opened` says that the client already has the opening of the stream.
        """

    @abstractmethod
    def assembler(self) -> Assembler:
        """Start on a stream."""

    @abstractmethod
    def events(self, reply: Json) -> Iterator[Event]:
        """Write a whole reply as a stream."""

    @abstractmethod
    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Given a held stream's first event, return what may open it now, and a sign of life.

        Clients count only real events against their idle timers.
        """

    def may_open(self, request: Json, prose_is_possible: bool) -> bool:
        """Whether every edit can still be made once a stream's opening has been sent."""
        return True

    def locked(self, request: Json, reply: Json, cautious: bool) -> str:
        """Say why the provider's state forbids an edit. `cautious` counts any doubt as a ban."""
        return ""

    def outgoing(self, request: Json, upstream: str) -> Json:
        """Return the request itself, or a changed copy where the upstream needs one."""
        return request

    def after_refusal(self, request: Json, refusal: str) -> Json | None:
        """Return a request that gets past a 400 which an earlier edit caused."""
        return None

    def error(self, status: int, message: str) -> Json:
        """Word an error of our own."""
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, message: str) -> Event:
        """Word an error that ends a stream."""
        return Event("", jsonio.encode(self.error(502, message)))


def typed_event(kind: str, **fields: Any) -> Event:
    """Make an event whose name is also its `type`."""
    return Event(kind, jsonio.encode({"type": kind, **fields}))


def read_typed(event: bytes) -> Json:
    """Parse such an event's data, and raise `BrokenStreamError` if it is an error or is broken."""
    try:
        data: Json = jsonio.decode(event)
        error = data.get("error") or (data if data.get("type") == "error" else None)
    except (ValueError, AttributeError):
        raise BrokenStreamError(f"the stream held a broken event: {event!r:.80}") from None
    if error:
        raise BrokenStreamError.reported(error)
    return data
