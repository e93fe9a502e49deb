"""A judge's predicted label for each step."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, get_args

from editact.batch.results import ModelResult
from editact.core.decisions import Label
from editact.core.messages import Frozen
from editact.core.usage import Usage

PREDICTIONS_FILE = "predictions.jsonl"

Missing = Literal["invalid", "abstained", "errors", "pending"]
MISSING: tuple[Missing, ...] = get_args(Missing)


class Guess(Frozen):
    """The label that one stage of a cascade gave."""

    stage: str
    label: Label | None
    confidence: float

    @classmethod
    def of(cls, stage: str, answer: "Prediction") -> Self:
        """Convert a prediction. One without a confidence counts as certain."""
        confidence = 1.0 if answer.confidence is None else answer.confidence
        return cls(stage=stage, label=answer.pred_action_type, confidence=confidence)


def deciding_stage(guesses: Sequence[Guess], confidence: float) -> int:
    """Return the index of the stage whose guess a cascade would take."""
    sure = (n for n, guess in enumerate(guesses) if guess.label and guess.confidence >= confidence)
    return next(sure, len(guesses) - 1)


class Prediction(ModelResult):
    """A line of `predictions.jsonl`, under the official script's names where it has them.

    For a cascade, `stages` holds every stage's guess on each call. `extra_usage` is the cost of
    those that the cascade itself would have skipped.
    """

    sample_id: str
    pred_action_type: Label | None = None
    abstained: bool = False
    confidence: float | None = None
    content: str = ""
    latency_seconds: float | None = None
    stages: tuple[tuple[Guess, ...], ...] = ()
    extra_usage: Usage = Usage()

    @property
    def key(self) -> str:
        return self.sample_id

    @property
    def spent(self) -> Usage:
        return self.usage + self.extra_usage

    @property
    def outcome(self) -> Label | Missing:
        """The label, or why there is none."""
        if self.error is not None:
            return "errors"
        return self.pred_action_type or ("abstained" if self.abstained else "invalid")


class Entrant(NamedTuple):
    """A judge's predictions by step id. Several rounds, as in cross-validation, are averaged."""

    name: str
    rounds: Sequence[dict[str, Prediction]]
    note: str = ""
