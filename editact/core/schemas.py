"""A call's arguments, checked against its tool's JSON Schema."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import ToolCall, ToolSpec

REJECTED = "Error: {}. Nothing ran."
PATTERN_TIMEOUT_SEC = 1


def find_tool(name: str, tools: Iterable[ToolSpec]) -> ToolSpec | None:
    """Return the declared tool of that name."""
    return next((tool for tool in tools if tool.name == name), None)


def call_problem(call: ToolCall, tools: Iterable[ToolSpec]) -> str | None:
    """Say why a call cannot run: its tool is undeclared, or its arguments do not fit."""
    tools = tuple(tools)
    if (tool := find_tool(call.name, tools)) is None:
        names = ", ".join(tool.name for tool in tools) or "none"
        return f"there is no tool named {call.name!r} (declared: {names})"
    if call.values is None:
        return f"the arguments of {call.name} are not a JSON object"
    try:
        error = next(_validator(jsonio.encode(tool.parameters)).iter_errors(call.values), None)
    except Exception as broken:  # jsonschema fails in many ways on a schema that is not one.
        return f"the schema of {call.name} cannot be checked: {broken!s:.200}"
    if error is None:
        return None
    where = "".join(f"{part}: " for part in error.absolute_path)
    return f"the arguments of {call.name} do not fit its schema: {where}{error.message:.200}"


def runnable(call: ToolCall, tools: Iterable[ToolSpec]) -> tuple[ToolCall, str | None]:
    """Return the call, without null arguments if those break its schema, and any other problem."""
    if call_problem(call, tools := tuple(tools)) is None:
        return call, None
    return (call := without_nulls(call)), call_problem(call, tools)


def can_check(call: ToolCall, tool: ToolSpec) -> bool:
    """Return whether the tool's schema is valid, so that a mismatch is the call's fault."""
    try:
        next(_validator(jsonio.encode(tool.parameters)).iter_errors(call.values or {}), None)
    except Exception:
        return False
    return True


def without_nulls(call: ToolCall) -> ToolCall:
    """Models often write null for an optional argument that they mean to leave out."""
    if not call.values:
        return call
    return ToolCall.of(call.name, {k: v for k, v in call.values.items() if v is not None}, call.id)


def unwrap(values: Json, schema: Json) -> Json:
    """Parse JSON text where the schema takes no text, and spell out numbers where it wants text."""
    properties = schema.get("properties", {})
    return {name: _unwrapped(value, properties.get(name)) for name, value in values.items()}


def _unwrapped(value: Any, schema: Any) -> Any:
    if type(value) in (int, float) and isinstance(schema, dict) and schema.get("type") == "string":
        return str(value)
    if not isinstance(value, str) or _takes_text(schema):
        return value
    try:
        # Qwen's templates print Python's spelling of these.
        return jsonio.decode({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value


def _takes_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return True
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_takes_text, choices))
    return "string" in schema.get("type", "object" if "$ref" in schema else "string")


@functools.lru_cache(maxsize=256)
def _validator(encoded_schema: bytes) -> Any:
    from jsonschema import validators
    from referencing import Registry

    schema = jsonio.decode(encoded_schema)
    kind = validators.validator_for(schema, default=validators.Draft202012Validator)
    kind = validators.extend(kind, {"pattern": _pattern_errors})  # type: ignore[no-untyped-call]
    # With a registry of our own, a remote `$ref` is refused instead of being fetched.
    return kind(schema, registry=Registry())


def _pattern_errors(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[Exception]:
    r"""Check `pattern` with the `regex` library, since `re` lacks JavaScript's `\p{L}`."""
    import jsonschema
    import regex

    if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_TIMEOUT_SEC):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")
