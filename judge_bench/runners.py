"""The two modes of asking for a label. Neither is ever handed a gold label."""

import dataclasses
import sys
import time
from typing import Any, Protocol

from editact.config.endpoints import resolve, runs_in_process
from editact.config.loading import load_settings
from editact.config.settings import Settings
from editact.core.decisions import Step, turn_label
from editact.core.digests import digest_of
from editact.core.errors import (
    ContextOverflowError,
    InputError,
    ModelError,
    UnusableReplyError,
    describe,
)
from editact.core.jsonio import Json
from editact.core.protocols import Request
from editact.core.usage import Usage, metered
from editact.editing.judges.cascade import CascadeJudge
from editact.editing.judges.kinds import OF_THE_JUDGE, stages_of
from editact.editing.judges.learned import LearnedJudge
from editact.editing.parts import build_parts
from editact.editing.review import Review
from editact.models.role import RoleModel
from judge_bench import official
from judge_bench.predictions import Guess, Prediction, settled_at


class JudgeRunner(Protocol):
    """`settings` holds all that its answers depend on, and `seen` the tasks it was fitted on."""

    name: str
    model: RoleModel | None
    settings: Json
    seen: frozenset[str]

    async def ask(self, job: tuple[str, Any]) -> Prediction:
        """Label the question that has this id."""


class OfficialRunner:
    """Sends a row's own messages unchanged, with the official sampling unless the user set any."""

    def __init__(self, settings: Settings) -> None:
        if stages_of(settings.judge) not in (["auto"], ["llm"]):
            raise InputError(
                f"these rows are ready prompts for a model, so judge.kind: {settings.judge.kind} "
                "cannot read them; score it on labelled runs"
            )
        given = _given(settings)
        defaults = {name: value for name, value in official.DEFAULTS.items() if name not in given}
        model = RoleModel(load_settings(settings, judge=defaults), "judge")
        model.whole_prompts = True
        self.model: RoleModel | None = model
        self.name, self.settings = model.endpoint.model or "", {"model": model.fingerprint}
        self.seen: frozenset[str] = frozenset()

    async def ask(self, job: tuple[str, Any]) -> Prediction:
        """Read the label from the reply's content, and never from its reasoning."""
        assert self.model
        started, fields = time.perf_counter(), dict[str, Any]()
        with metered() as usage:
            try:
                content = (await self.model.ask(Request(messages=job[1]))).message.text
                fields = {"content": content, "pred_action_type": official.label_in(content)}
            except ModelError as error:
                fields = {
                    "error": describe(error),
                    "own_fault": isinstance(error, ContextOverflowError),
                }
        return Prediction(
            sample_id=job[0],
            usage=usage.get("judge", Usage()),
            latency_seconds=time.perf_counter() - started,
            **fields,
        )


class ConfiguredRunner:
    """Asks as an `Editor` does, except that replies are judged too, and no history is folded."""

    def __init__(self, settings: Settings) -> None:
        settings = load_settings(
            settings,
            mode="observe",
            observe_revisions=False,
            judge_replies=True,
            breaker={"failures": sys.maxsize},
        )
        parts = build_parts(settings, None, None, None)
        kind, judge = settings.judge.kind, parts.judge
        stages = judge.stages if isinstance(judge, CascadeJudge) else {kind: judge}
        self._reviews = {
            name: Review(settings, dataclasses.replace(parts, judge=stage))
            for name, stage in stages.items()
        }
        self._confidence = settings.judge.confidence
        self.model = parts.models.get("judge")
        self.name = (
            kind if kind != "auto" else "llm" if parts.profile.has_tagged_verdicts else "fast"
        )
        self.settings = settings.model_dump(mode="json", include=OF_THE_JUDGE)
        fitted = [stage.fitted for stage in stages.values() if isinstance(stage, LearnedJudge)]
        self.settings["learned"] = [digest_of(each.model_dump_json()) for each in fitted]
        self.seen = frozenset(task for each in fitted for task in each.tasks)
        if self.model:
            self.model.whole_prompts = True
            self.name += f" ({self.model.endpoint.model})"
            self.settings |= {
                "model": self.model.fingerprint,
                "prompts": parts.profile.prompts.hash,
            }

    async def ask(self, job: tuple[str, Any]) -> Prediction:
        """Ask every stage of a cascade, so that any threshold can be scored afterwards."""
        name, step = job
        first = next(iter(self._reviews.values()))
        if len(self._reviews) == 1:
            return await _ask(first, name, step, None)
        asked = [
            {
                stage: await _ask(review, name, step, [call])
                for stage, review in self._reviews.items()
            }
            for call in first.parts.profile.subjects(step)
        ]
        guesses = tuple(tuple(Guess.of(*pair) for pair in each.items()) for each in asked)
        made = [list(each.values()) for each in asked]
        stops = [settled_at(each, self._confidence) + 1 for each in guesses]
        needed = [each[:stop] for each, stop in zip(made, stops, strict=True)]
        spare = [answer for each, stop in zip(made, stops, strict=True) for answer in each[stop:]]
        label = turn_label(each[-1].pred_action_type for each in needed)
        deciding = next(
            (each[-1] for each in needed if each[-1].pred_action_type == label),
            Prediction(sample_id=name, abstained=True),
        )
        # Without the last stage's answer, the curve would count the step as its mistake.
        failed = next((each[-1] for each in made if each[-1].error), deciding)
        return deciding.changed(
            error=failed.error,
            own_fault=failed.own_fault,
            usage=sum((answer.usage for each in needed for answer in each), Usage()),
            latency_seconds=max(
                (sum(a.latency_seconds or 0 for a in each) for each in needed), default=0
            ),
            stages=guesses,
            extra_usage=sum((answer.usage for answer in spare), Usage()),
        )


async def _ask(review: Review, name: str, step: Step, calls: list[int | None] | None) -> Prediction:
    decision, failure = await review.label(step, calls)
    label = None if failure else decision.label
    given = [verdict for verdict in decision.verdicts if verdict.label == label]
    sure = [verdict.confidence for verdict in given if verdict.probabilities]
    unusable = isinstance(failure, UnusableReplyError)
    return Prediction(
        sample_id=name,
        pred_action_type=label,
        abstained=label is None and failure is None,
        confidence=(max if label == "noisy" else min)(sure, default=None),
        content=describe(failure) if failure else "\n".join(v.reason for v in given).strip(),
        error=describe(failure) if failure and not unusable else None,
        own_fault=isinstance(failure, ContextOverflowError),
        usage=decision.usage.get("judge", Usage()),
        latency_seconds=decision.seconds.get("judge"),
    )


def _given(settings: Settings) -> set[str]:
    """Name what the user set for the judge's model. In this process, the long deadline stands."""
    endpoint = resolve(settings, "judge")
    given = {name for name in ("temperature", "max_tokens") if getattr(endpoint, name) is not None}
    timed = any(each.timeout_sec for each in (settings.judge, settings.world_model, settings.actor))
    return given | ({"timeout_sec"} if timed or runs_in_process(endpoint) else set())
