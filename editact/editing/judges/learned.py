"""The `learned` judge: a logistic regression, stored as JSON and applied in plain Python."""

import math
from typing import Self

from pydantic import FiniteFloat, PositiveFloat, model_validator

from editact.config.settings import Settings
from editact.core.decisions import Label, Step, Verdict
from editact.core.errors import InputError
from editact.core.messages import Frozen, Message
from editact.editing.judges.features import Features
from editact.io.json_files import read_stored

JUDGE_FILE = "judge.json"
FORMAT_VERSION = 1


class LabelWeights(Frozen):
    """One label's coefficients. Its probability is divided by `threshold` to choose a label."""

    intercept: FiniteFloat
    threshold: PositiveFloat
    weights: dict[str, FiniteFloat]


class Fitted(Frozen):
    """The content of `judge.json`. `tasks` holds digests of the tasks that it was fitted on."""

    version: int = FORMAT_VERSION
    labels: dict[Label, LabelWeights]
    tasks: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _can_choose(self) -> Self:
        if len(self.labels) < 2:
            raise ValueError("a judge needs at least two labels")
        return self

    def verdict(self, features: dict[str, float]) -> Verdict:
        """Choose the label whose probability is furthest above its threshold."""
        scores = {
            label: part.intercept + sum(w * features[name] for name, w in part.weights.items())
            for label, part in self.labels.items()
        }
        odds = {label: math.exp(score - max(scores.values())) for label, score in scores.items()}
        chosen = max(odds, key=lambda label: odds[label] / self.labels[label].threshold)
        return Verdict.from_odds(chosen, odds)


class LearnedJudge:
    """Labels the whole turn, so each of its calls gets the same verdict."""

    def __init__(self, settings: Settings) -> None:
        if settings.judge.path is None:
            raise InputError(
                "the learned judge needs judge.path, which `editact train judge` makes"
            )
        path = settings.judge.path
        path = path / JUDGE_FILE if path.is_dir() else path
        self.fitted = read_stored(path, Fitted, FORMAT_VERSION)
        self._features = Features(settings)
        known = self._features.of(Step(history=[], proposal=Message.of("assistant", "")))
        used = {name for part in self.fitted.labels.values() for name in part.weights}
        if unknown := used - known.keys():
            raise InputError(f"{path}: unknown feature {min(unknown)!r}; upgrade EditAct")

    async def judge(self, step: Step, call: int | None) -> Verdict:
        """Label the turn."""
        return self.fitted.verdict(self._features.of(step)).changed(stage="learned")
