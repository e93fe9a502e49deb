"""The proxy's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from editact.core.decisions import Decision

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    """No label takes its value from a request, so the number of series is fixed."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "editact_requests", "Requests.", ("route", "status"), registry=registry
        )
        self.in_flight = Gauge("editact_requests_in_flight", "Open requests.", registry=registry)
        self._decisions = Counter(
            "editact_decisions", "Reviewed turns.", ("label", "intervention"), registry=registry
        )
        self._tokens = Counter("editact_tokens", "Tokens.", ("role", "kind"), registry=registry)
        self._seconds = Histogram(
            "editact_review_seconds",
            "Time to judge or revise.",
            ("role",),
            buckets=_SECONDS,
            registry=registry,
        )

    def count(self, decision: Decision) -> None:
        """Add one decision."""
        self._decisions.labels(decision.label or "unjudged", decision.intervention).inc()
        for role, seconds in decision.seconds.items():
            self._seconds.labels(role).observe(seconds)
        for role, usage in decision.usage.items():
            for kind in ("prompt", "cached", "completion"):
                self._tokens.labels(role, kind).inc(max(0, getattr(usage, f"{kind}_tokens")))
