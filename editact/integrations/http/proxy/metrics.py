"""The proxy's Prometheus metrics."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from editact.core.decisions import Decision

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    """No label takes its value from a request, so the number of series is fixed."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, registry=registry)
        self.requests = counter("editact_requests", "Requests.", ("route", "status"))
        self.in_flight = Gauge("editact_requests_in_flight", "Open requests.", registry=registry)
        self._decisions = counter("editact_decisions", "Reviewed turns.", ("label", "intervention"))
        self._tokens = counter("editact_tokens", "Tokens.", ("role", "kind"))
        histogram = partial(Histogram, buckets=_SECONDS, registry=registry)
        self._seconds = histogram("editact_review_seconds", "Time to judge or revise.", ("role",))

    def count(self, decision: Decision) -> None:
        self._decisions.labels(decision.label or "unjudged", decision.intervention).inc()
        for role, seconds in decision.seconds.items():
            self._seconds.labels(role).observe(seconds)
        for role, usage in decision.usage.items():
            for kind in ("prompt", "cached", "completion"):
                self._tokens.labels(role, kind).inc(max(0, getattr(usage, f"{kind}_tokens")))
