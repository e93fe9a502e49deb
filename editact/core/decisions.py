"""What goes into a review and what comes out."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, get_args

from pydantic import Field, SkipValidation

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import Frozen, Message, ToolCall, ToolSpec
from editact.core.usage import Usage

Label = Literal["critical", "exploratory", "noisy"]
LABELS: tuple[Label, ...] = get_args(Label)
Intervention = Literal["none", "rewrite", "fallback", "hold"]


class FailedCheck(Frozen):
    """A check that a proposal failed, and the evidence that it quoted from the history."""

    name: str
    evidence: str


class Step(Frozen):
    """A proposed turn, with all that was visible when the actor proposed it.

    `structured` says that the client parses the turn's text, so prose would break it. `locked` says
    why the turn cannot be edited, if it cannot. A reviser finds in `failed_checks` why the turn was
    flagged, if a check flagged it, and in `attempt` how many of its revisions have been refused.
    """

    history: SkipValidation[list[Message]]
    proposal: Message
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: str | Json | None = None
    structured: bool = False
    locked: str = ""
    failed_checks: tuple[FailedCheck, ...] = ()
    attempt: int = 0

    @property
    def functions(self) -> tuple[ToolSpec, ...]:
        """The tools that any server can be offered, and so a revision can call."""
        return tuple(tool for tool in self.tools if tool.is_function)

    @classmethod
    def from_chat(
        cls, messages: Iterable[Any], proposal: Any, tools: Iterable[Any] | None, tool_choice: Any
    ) -> Self:
        """Read OpenAI chat dicts, or raise `InputError`."""
        turn = Message.from_chat(proposal)
        if turn.role != "assistant":
            raise InputError(f"the proposal must be an assistant message, not a {turn.role} one")
        return cls(
            history=[Message.from_chat(message) for message in messages],
            proposal=turn,
            tools=tuple(ToolSpec.from_chat(tool) for tool in tools or ()),
            tool_choice=tool_choice or None,
        )


class Verdict(Frozen):
    """A judge's view of one call, or of a reply. With no label, the judge abstains.

    `stage` names the judge that gave it, in a cascade or where that is the learned one. `check`
    names the check that failed, if one did, and `reason` then quotes its evidence.
    """

    label: Label | None
    reason: str = ""
    probabilities: dict[Label, float] | None = None
    stage: str = ""
    check: str = Field("", exclude_if=lambda name: not name)  # Older runs keep their digests.

    @classmethod
    def from_odds(cls, label: Label, odds: Mapping[Label, float]) -> Self:
        """Make a verdict whose reason is its probabilities."""
        shares = {each: odds.get(each, 0) / sum(odds.values()) for each in LABELS}
        reason = ", ".join(f"{each} {share:.0%}" for each, share in shares.items())
        return cls(label=label, reason=reason, probabilities=shares)

    @property
    def confidence(self) -> float:
        """The probability of the label. A judge that gives none is taken to be sure."""
        if self.label is None:
            return 0
        return self.probabilities.get(self.label, 0) if self.probabilities else 1


class Revision(Frozen):
    """What to commit in a noisy turn's place: reasoning, then one call or else a reply."""

    reasoning: str
    call: ToolCall | None = None
    reply: str = ""


class Decision(Frozen):
    """The outcome of a review. `message` is the turn to commit, as an OpenAI chat dict.

    `reason` says why it is a fallback, is held, or could only be labelled. `suggestion` is a
    revision that was written but not used. `waited` says whether the agent waited for the review.
    """

    message: SkipValidation[Json]
    proposal: SkipValidation[Json]
    intervention: Intervention = "none"
    verdicts: tuple[Verdict, ...] = ()
    reason: str = ""
    suggestion: SkipValidation[Json | None] = None
    waited: bool = True
    usage: dict[str, Usage] = {}
    seconds: dict[str, float] = {}
    prompt_hash: str = ""
    conversation_id: str | None = None

    @property
    def label(self) -> Label | None:
        """The turn's label: noisy if any call is, else critical if any is. `None` if unjudged."""
        return turn_label(verdict.label for verdict in self.verdicts)


def turn_label(labels: Iterable[Label | None]) -> Label | None:
    """Join the labels of a turn's calls."""
    given = set(labels)
    by_weight: tuple[Label, ...] = ("noisy", "critical", "exploratory")
    return next((label for label in by_weight if label in given), None)
