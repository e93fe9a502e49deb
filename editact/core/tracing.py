"""OpenTelemetry spans, by the GenAI conventions. With no provider they cost almost nothing."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from editact.core import jsonio
from editact.core.messages import Message

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_NO_SPAN = nullcontext(trace.INVALID_SPAN)
_own_provider: trace.TracerProvider | None = None


def use_provider(provider: trace.TracerProvider) -> None:
    """Send spans here, unless the program has a global provider of its own."""
    global _own_provider
    _own_provider = provider


def flush() -> None:
    """Export the spans that wait. A process that a signal ends runs no exit handler."""
    getattr(_own_provider, "force_flush", lambda: None)()


def has_global_provider() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def span(
    name: str, attributes: Mapping[str, Any], kind: SpanKind = SpanKind.INTERNAL
) -> AbstractContextManager[Span]:
    """Run a block in a span. Of an error it keeps only the type, as its text may be content."""
    provider = trace.get_tracer_provider() if has_global_provider() else _own_provider
    return _NO_SPAN if provider is None else _span(provider, name, attributes, kind)


@contextmanager
def _span(
    provider: trace.TracerProvider, name: str, attributes: Mapping[str, Any], kind: SpanKind
) -> Iterator[Span]:
    with provider.get_tracer("editact").start_as_current_span(
        name, kind=kind, record_exception=False, set_status_on_exception=False
    ) as current:
        set_attributes(current, attributes)
        try:
            yield current
        except Exception as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(StatusCode.ERROR)
            raise


def set_attributes(current: Span, attributes: Mapping[str, Any]) -> None:
    if current.is_recording():
        current.set_attributes({name: v for name, v in attributes.items() if v not in (None, "")})


def under_caller(headers: Mapping[str, str]) -> AbstractContextManager[None]:
    """Continue the trace that a request's headers name, unless a span is already open."""
    goes_on = "traceparent" in headers and not current_trace_id()
    return _continuing(headers) if goes_on else nullcontext()


@contextmanager
def _continuing(headers: Mapping[str, str]) -> Iterator[None]:
    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


def trace_headers() -> dict[str, str]:
    """Return the headers that continue the current trace on another server."""
    headers: dict[str, str] = {}
    if current_trace_id():
        propagate.inject(headers)
    headers.pop("baggage", None)  # It is the caller's own data, and is not for a model's server.
    return headers


def current_trace_id() -> str:
    found = trace.get_current_span().get_span_context()
    return trace.format_trace_id(found.trace_id) if found.is_valid else ""


def captures_content(current: Span) -> bool:
    asked = os.environ.get(CONTENT_VARIABLE, "").strip().lower()
    return current.is_recording() and asked in ("true", "span_only", "span_and_event")


def messages_text(*messages: Message, **more: str) -> str:
    """Write messages in the conventions' JSON form. `more` is added to each."""
    return jsonio.encode([{"role": m.role, "parts": _parts(m), **more} for m in messages]).decode()


def _parts(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        call_id = message.chat.get("tool_call_id")
        return [{"type": "tool_call_response", "id": call_id, "response": message.text}]
    texts = (("reasoning", message.reasoning), ("text", message.text))
    return [{"type": kind, "content": text} for kind, text in texts if text] + [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.values or c.arguments}
        for c in message.calls
    ]
