"""The proxy's Prometheus metrics."""

import os
import time
from functools import cache, partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from editact.config.sections.editing import Breaker
from editact.core.decisions import Decision
from editact.integrations.tally import Tally
from editact.io.redaction import redact

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
MAX_MODELS, MAX_NAME_CHARACTERS = 20, 100
_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    """Only `model` takes its value from a request, and it takes at most `MAX_MODELS`."""

    def __init__(self, tally: Tally | None = None) -> None:
        self._tally = tally
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, registry=registry)
        # Looking up labels takes longer than counting, so it is cached where every turn counts.
        self.requests = cache(counter("editact_requests", "Requests.", ("route", "status")).labels)
        self.in_flight = Gauge(
            "editact_requests_in_flight",
            "Open requests.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        decisions = counter("editact_decisions", "Reviewed turns.", ("label", "intervention"))
        self._decisions = cache(decisions.labels)
        self._tokens = cache(counter("editact_tokens", "Tokens.", ("role", "kind")).labels)
        self._cost = counter("editact_cost_usd", "Cost, where the price is known.", ("role",))
        self._unjudged = counter("editact_unjudged", "Replies with no review.", ("cause",))
        self._arms = counter("editact_rollout_turns", "Turns by arm.", ("arm", "variant"))
        by_model = ("model", "role")
        model_tokens = counter("editact_model_tokens", "Tokens by agent's model.", by_model)
        self._model_tokens = cache(model_tokens.labels)
        self._model_cost = counter("editact_model_cost_usd", "Cost by agent's model.", by_model)
        self.outcomes = counter("editact_outcomes", "Outcomes reported.", ("result",))
        self.lost = counter("editact_decisions_lost", "Decisions that are missing from the log.")
        self._models: set[str] = set()
        self._failures, self._failed_at = 0, 0.0
        histogram = partial(Histogram, buckets=_SECONDS, registry=registry)
        seconds = histogram("editact_review_seconds", "Time to judge or revise.", ("role",))
        self._seconds = cache(seconds.labels)

    def exposition(self) -> bytes:
        """Return the metrics as text: this process's, or the sums of all workers."""
        if not os.environ.get(SHARED_FOLDER_VARIABLE):
            return generate_latest(self.registry)
        MultiProcessCollector(shared := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(shared)

    def count_unjudged(self, cause: str) -> None:
        self._unjudged.labels(cause).inc()
        if self._tally:
            self._tally.add_unjudged(cause)

    def judge_is_down(self, breaker: Breaker) -> bool:
        """Whether the judge has just failed for as many turns in a row as pause it."""
        is_recent = time.monotonic() - self._failed_at < breaker.pause_sec
        return self._failures >= breaker.failures and is_recent

    def count(self, decision: Decision, model: str) -> None:
        """Count a decision on a reply of the agent's `model`."""
        model = redact(model)[:MAX_NAME_CHARACTERS]
        if len(self._models) < MAX_MODELS:
            self._models.add(model)
        model = model if model in self._models else "other"
        if self._tally:
            self._tally.add(decision)
        if assignment := decision.assignment:
            self._arms.labels(assignment.arm, assignment.variant).inc()
        if decision.intervention == "fallback" and decision.label is None:
            self._failures, self._failed_at = self._failures + 1, time.monotonic()
        elif not decision.unjudged:
            self._failures = 0
        self._decisions(decision.label or "unjudged", decision.intervention).inc()
        for role, seconds in decision.seconds.items():
            self._seconds(role).observe(seconds)
        for role, usage in decision.usage.items():
            if usage.cost_usd is not None:
                self._cost.labels(role).inc(max(0, usage.cost_usd))
                self._model_cost.labels(model, role).inc(max(0, usage.cost_usd))
            self._model_tokens(model, role).inc(max(0, usage.total_tokens))
            for kind in ("prompt", "cached", "completion"):
                self._tokens(role, kind).inc(max(0, getattr(usage, f"{kind}_tokens")))
