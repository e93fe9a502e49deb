"""The tools of a log that does not declare them: from a file, or inferred from its calls."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import ToolCall, ToolSpec
from editact.formats.parts import any_tool
from editact.io.json_files import located, read_records

_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def read_tools(file: Path) -> tuple[ToolSpec, ...]:
    """Read a list of tools in OpenAI's, Anthropic's or MCP's form, bare or under `tools`."""
    tools: list[ToolSpec] = []
    for line, record in read_records(file):
        with located(file, line):
            listed = record.get("tools", [record])
            tools += map(_spec, listed if isinstance(listed, list) else [listed])
    if not tools:
        raise InputError(f"{file}: there is no tool in it")
    return tuple(tools)


def inferred(calls: Iterable[ToolCall]) -> tuple[ToolSpec, ...]:
    """Return schemas that all these calls fit. An argument is required if every call has it.

    A tool that only ever gets free text is a custom tool.
    """
    types: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    required: dict[str, set[str]] = {}
    given_text: set[str] = set()
    for call in calls:
        seen = types[call.name]
        if call.values is None and not call.arguments.lstrip().startswith("{"):
            given_text.add(call.name)
        if call.values is not None:
            required[call.name] = required.get(call.name, set(call.values)) & set(call.values)
            for name, value in call.values.items():
                seen[name].add(_TYPES.get(type(value), "null"))
    return tuple(
        ToolSpec.from_chat({"type": "custom", "custom": {"name": name}})
        if name in given_text and name not in required
        else ToolSpec.of(name, "", _schema(seen, required.get(name, set())))
        for name, seen in sorted(types.items())
        if name
    )


def _schema(types: dict[str, set[str]], required: set[str]) -> Json:
    properties: Json = {
        name: {"type": min(kinds) if len(kinds) == 1 else sorted(kinds)}
        | ({"items": {}} if "array" in kinds else {})  # OpenAI refuses an array without it.
        for name, kinds in types.items()
    }
    return {"type": "object", "properties": properties, "required": sorted(required)}


def _spec(tool: object) -> ToolSpec:
    return ToolSpec.from_chat(any_tool(tool) if isinstance(tool, dict) else tool)
