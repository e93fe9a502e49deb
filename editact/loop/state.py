"""The graph's state, which holds only plain data so that any checkpointer can store it."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langchain_core.messages import convert_to_messages
from langgraph.channels.delta import DeltaChannel

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.formats.langchain import to_chat

# Each snapshot stores the whole history again, which would make storage grow quadratically.
NEVER = 10**9
REMEMBERED_HISTORIES = 256


def _append(messages: list[Json], writes: Sequence[Sequence[Any]]) -> list[Json]:
    return [*messages, *(_as_chat(message) for written in writes for message in written)]


def _as_chat(message: Any) -> Json:
    return message if isinstance(message, dict) else to_chat(convert_to_messages([message])[0])


class State(TypedDict, total=False):
    """`messages` holds committed turns only.

    `pending` is the decision on its way to `act`, and `notes` is what its record gets beside it.
    `ahead` holds the results of its calls, if they ran while it was judged.
    """

    messages: Annotated[Sequence[Json], DeltaChannel(_append, snapshot_frequency=NEVER)]
    pending: Json | None
    cut: bool
    ahead: list[str]
    notes: Json
    simulated: bool
    status: str
    answer: str | None
    steps: int
    rewrites: int
    fallbacks: int
    seconds: float
    usage: dict[str, Json]


def as_input(given: Any) -> Any:
    """Give new messages fresh totals. `None` or a `Command` resumes a run, and passes as it is.

    LangGraph turns the dicts in a list into LangChain messages, which loses signatures and unknown
    fields. It leaves a tuple alone, so messages are always written as one.
    """
    if not isinstance(given, dict):
        return given
    if not (messages := given.get("messages")):
        raise InputError('the graph takes {"messages": [...]}')
    added = tuple(map(_as_chat, messages if isinstance(messages, list) else [messages]))
    totals = State(steps=0, rewrites=0, fallbacks=0, seconds=0, usage={})
    return State(messages=added, status="running", answer=None, pending=None) | totals


class Histories:
    """Keeps the typed view of each running history, so that a step parses only what is new."""

    def __init__(self) -> None:
        self._views: dict[int, list[Message]] = {}

    def view(self, messages: Sequence[Json]) -> list[Message]:
        """Return the messages as `Message`s."""
        key = id(messages[0]) if messages else 0
        known = self._views.pop(key, [])
        # Quick, since Python compares identical items without looking inside.
        if [view.chat for view in known] != messages[: len(known)]:
            known = []
        self._views[key] = views = known + [Message.from_chat(m) for m in messages[len(known) :]]
        if len(self._views) > REMEMBERED_HISTORIES:
            self._views.pop(next(iter(self._views)), None)
        return views

    def forget(self, messages: Sequence[Json]) -> None:
        """Let go of a history whose run has ended."""
        self._views.pop(id(messages[0]) if messages else 0, None)
