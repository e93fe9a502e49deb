"""The editor of each strategy that judges."""

import random

from editact.config.settings import Settings
from editact.config.unused import without_rollout
from editact.core.decisions import Revision, Step, Verdict
from editact.core.protocols import Model
from editact.editing.editor import Editor


def editor_for(kind: str, settings: Settings, model: Model | None) -> Editor:
    """Return the editor that a strategy of this kind uses."""
    judge = RandomGate(settings.gate_rate) if kind == "random-gate" else None
    reviser = NoReviser() if kind == "resample" else None
    return Editor(model, config=without_rollout(settings), judge=judge, reviser=reviser)


class RandomGate:
    """A judge that flags a share of turns at random."""

    def __init__(self, rate: float) -> None:
        self._rate = rate

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Draw once for a turn, so that one with several calls is no likelier to be flagged."""
        if call or random.random() >= self._rate:
            return Verdict(label=None)
        return Verdict(label="noisy", reason="drawn at random", stage="random")


class NoReviser:
    """A reviser for `resample`, which never calls it. It keeps a model from being loaded."""

    def revise(self, step: Step) -> Revision:
        raise NotImplementedError
