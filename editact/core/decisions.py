"""The inputs and results of a review."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from pydantic import Field, SkipValidation

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import Deriving, Frozen, Message, ToolCall, ToolSpec
from editact.core.usage import Usage, add_usage, metered

if TYPE_CHECKING:
    from editact.transcript import Facts
else:
    Facts = Any

Label = Literal["critical", "exploratory", "noisy"]
LABELS: tuple[Label, ...] = get_args(Label)
# How AgentProcessBench writes them.
NUMBERED_LABELS: dict[str, Label] = {
    "1": "critical",
    "+1": "critical",
    "0": "exploratory",
    "-1": "noisy",
}
# The `check` of a broken rule's verdict.
RULE = "rule"
Intervention = Literal["none", "rewrite", "fallback", "hold"]
FailedRole = Literal["judge", "reviser"]
Arm = Literal["edit", "control", "skipped"]


class FailedCheck(Frozen):
    """A check that a proposal failed, and the evidence that it quoted from the history."""

    name: str
    evidence: str


class FailedTry(Frozen):
    """A revision's action that was run before it was committed, failed, and so was dropped."""

    action: str
    error: str


class Step(Deriving):
    """A proposed turn, with all that the actor could see when it proposed it.

    Attributes:
        history: The messages before the proposal.
        proposal: The assistant message under review.
        tools: The tools offered to the actor.
        tool_choice: The request's `tool_choice`.
        structured: Whether the client parses the turn's text, so that prose would break it.
        locked: Why the turn cannot be edited, or an empty string if it can.
        unrevisable: Why no revision may be written, though a protected call can still be held.
        fit: Returns a revised turn as the agent's protocol will carry it, or raises if it cannot.
        facts: For a check, a judge or a reviser, the history as actions and their results.
        failed_checks: For a reviser, the checks that flagged the turn.
        attempt: For a reviser, how many of its revisions of this turn have been refused.
        most_effect: For a reviser, `test` if a revision may only read or run tests, `write` if it
            may also write, or an empty string if it may do anything.
    """

    history: SkipValidation[list[Message]]
    proposal: Message
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: str | Json | None = None
    structured: bool = False
    locked: str = ""
    unrevisable: str = ""
    fit: Callable[[Json], Json] | None = Field(None, exclude=True, repr=False)
    facts: Facts = Field(None, exclude=True, repr=False)  # type: ignore[assignment]
    failed_checks: tuple[FailedCheck, ...] = ()
    attempt: int = 0
    most_effect: str = ""

    @property
    def functions(self) -> tuple[ToolSpec, ...]:
        """The tools that a revision can call, each as a function."""
        return tuple(t.as_function() for t in self.tools if t.is_function or t.is_custom)

    @classmethod
    def from_chat(
        cls,
        messages: Iterable[Any],
        proposal: Any,
        tools: Iterable[Any] | None,
        tool_choice: Any,
        **fields: Any,
    ) -> Self:
        """Make a step from OpenAI chat dicts and any other fields, or raise `InputError`."""
        turn = Message.from_chat(proposal)
        if turn.role != "assistant":
            raise InputError(f"the proposal must be an assistant message, not a {turn.role} one")
        return cls(
            history=[m if type(m) is Message else Message.from_chat(m) for m in messages],
            proposal=turn,
            tools=tuple(ToolSpec.from_chat(tool) for tool in tools or ()),
            tool_choice=tool_choice or None,
            **fields,
        )


class Verdict(Frozen):
    """A judge's label for one call, or for a reply.

    Attributes:
        label: `critical`, `exploratory` or `noisy`, or None if the judge abstains.
        reason: The judge's explanation, or the evidence of a failed check.
        probabilities: The probability of each label, if the judge gives them.
        stage: The kind of judge that gave it, in a cascade or for the learned judge.
        check: The name of the check that failed, if one did.
        quote: With `judge.must_quote`, the words of the history that the step goes against.
        unjudged: `no_quote` if a model's flag was set aside for the lack of such words.
    """

    label: Label | None
    reason: str = ""
    probabilities: dict[Label, float] | None = None
    stage: str = ""
    check: str = ""
    quote: str = Field("", exclude_if=lambda words: not words)
    unjudged: str = Field("", exclude_if=lambda cause: not cause)

    @classmethod
    def from_odds(cls, label: Label, odds: Mapping[Label, float]) -> Self:
        """Make a verdict from weights for the labels. Its reason lists them as probabilities."""
        shares = {each: odds.get(each, 0) / sum(odds.values()) for each in LABELS}
        reason = ", ".join(f"{each} {share:.0%}" for each, share in shares.items())
        return cls(label=label, reason=reason, probabilities=shares)

    @property
    def confidence(self) -> float:
        """The probability of the label: 1 if the judge gives none, and 0 if it abstains."""
        if self.label is None:
            return 0
        return self.probabilities.get(self.label, 0) if self.probabilities else 1


class Revision(Frozen):
    """A reviser's replacement for a noisy turn.

    Attributes:
        reasoning: The new reasoning, in the actor's voice.
        call: The one call to make, or None for a reply.
        reply: The text of a turn with no call.
        is_private: Whether the reasoning is a model's private thinking, which no user may read.
        declined: Whether the reviser finds a check's flag wrong, so that the proposal stands.
    """

    reasoning: str
    call: ToolCall | None = None
    reply: str = ""
    is_private: bool = False
    declined: bool = False


class Assignment(Frozen):
    """A conversation's place in a rollout, fixed at its first request.

    Attributes:
        arm: `edit`, `control` if it is only labelled, or `skipped` if it is not judged.
        variant: The name of the variant that reviews it, if there are any.
        share: The share of conversations that were being edited when it began.
        control_share: The share of the others that were being labelled.
    """

    arm: Arm
    variant: str = ""
    share: float
    control_share: float = 1


class Decision(Frozen):
    """The result of a review.

    Attributes:
        message: The turn to append to the history, as an OpenAI chat dict.
        proposal: The turn that the actor proposed.
        intervention: `none` if the proposal stands, `rewrite` if it was replaced, `fallback` if it
            stands because the review failed, or `hold` if it may not run and has no revision.
        verdicts: One verdict for each call, or one for the whole turn.
        reason: Why it is a fallback, is held, or is noisy but was not rewritten.
        failed_role: `judge` or `reviser`, if `reason` is that one's failure to answer usably.
        unjudged: Why no judge was asked, such as `no_call`, or `no_quote` if its flag does not
            count. Otherwise it is an empty string.
        suggestion: A revision that was written in `observe` mode, and not used.
        failed_tries: With `reviser.try_first`, the actions that ran and are not in the history.
        waited: Whether the agent waited for the review.
        usage: The tokens used, by role.
        seconds: The time taken, by role.
        first_output_sec: In a rollout through `wrap` or the proxy, the time from the request
            until the client got the first of the reply.
        prompt_hash: A hash of the prompts in use.
        conversation_id: The id that the caller gave.
        assignment: The conversation's arm and variant, in a rollout.
        trace_id: The id of the OpenTelemetry trace that the review belongs to, if there is one.
    """

    message: SkipValidation[Json]
    proposal: SkipValidation[Json]
    intervention: Intervention = "none"
    verdicts: tuple[Verdict, ...] = ()
    reason: str = ""
    failed_role: FailedRole | None = Field(None, exclude_if=lambda role: not role)
    unjudged: str = Field("", exclude_if=lambda cause: not cause)
    suggestion: SkipValidation[Json | None] = None
    failed_tries: tuple[FailedTry, ...] = Field((), exclude_if=lambda tries: not tries)
    waited: bool = True
    usage: dict[str, Usage] = Field(default_factory=dict)
    seconds: dict[str, float] = Field(default_factory=dict)
    first_output_sec: float | None = Field(None, exclude_if=lambda seconds: seconds is None)
    prompt_hash: str = ""
    conversation_id: str | None = None
    assignment: Assignment | None = Field(None, exclude_if=lambda assignment: not assignment)
    trace_id: str = Field("", exclude_if=lambda trace_id: not trace_id)

    @classmethod
    def unchanged(cls, proposal: Json) -> Self:
        """Make a decision that commits the proposal, with no verdict."""
        return cls(message=proposal, proposal=proposal)

    @property
    def label(self) -> Label | None:
        """The turn's label: noisy if any call is, else critical if any is. `None` if unjudged."""
        return turn_label([verdict.label for verdict in self.verdicts])

    @property
    def is_by_checks(self) -> bool:
        """Whether the turn is noisy, and each noisy verdict is a check's."""
        return self.label == "noisy" and all(v.check for v in self.verdicts if v.label == "noisy")

    @property
    def has_evidence(self) -> bool:
        """Whether the turn is noisy, and each noisy verdict is a check's or has a quote."""
        noisy = [each for each in self.verdicts if each.label == "noisy"]
        return bool(noisy) and all(each.check or each.quote for each in noisy)

    @property
    def broken_rules(self) -> list[str]:
        """Each rule that the proposal breaks, in words."""
        return list(dict.fromkeys(each.reason for each in self.verdicts if each.check == RULE))

    @property
    def review_usage(self) -> Usage:
        """What all roles but the actor used."""
        return sum((used for role, used in self.usage.items() if role != "actor"), Usage())


@dataclass
class Cost:
    """The tokens and the time that some work took, by role."""

    usage: dict[str, Usage]
    seconds: dict[str, float] = field(default_factory=dict)


@contextmanager
def measured(role: str) -> Iterator[Cost]:
    """Measure a block's usage, and its time under the name `role`, even if it raises."""
    started = time.perf_counter()
    with metered() as usage:
        cost = Cost(usage)
        try:
            yield cost
        finally:
            cost.seconds[role] = time.perf_counter() - started


def with_cost(decision: Decision, cost: Cost | Decision) -> Decision:
    """Return the decision with another usage and time added to its own."""
    added = {role: decision.seconds.get(role, 0) + took for role, took in cost.seconds.items()}
    usage = add_usage(decision.usage, cost.usage)
    return decision.changed(usage=usage, seconds=decision.seconds | added)


def turn_label(labels: Iterable[Label | None]) -> Label | None:
    """Return a turn's label, given those of its calls."""
    given = set(labels)
    by_weight: tuple[Label, ...] = ("noisy", "critical", "exploratory")
    return next(filter(given.__contains__, by_weight), None)
