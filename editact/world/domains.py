"""The seven kinds of environment that can be simulated. Each is a file in `domains/`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from editact.config.settings import Settings
from editact.core.jsonio import Json
from editact.core.messages import ToolCall, ToolSpec
from editact.editing.profiles.base import guess_domain
from editact.io.yaml_files import read_yaml
from editact.tools.editor import FileEditor
from editact.tools.search.tools import ReadPage, Search
from editact.tools.shell import ExecuteBash
from editact.world.turns import Exchange

SCREENS = ("android", "web", "os")

_FILE_TOOLS = {"read", "write", "edit", "glob", "grep", "str_replace_editor", "shell"}
_BUILT_IN = {tool.spec.name: tool.spec for tool in (ExecuteBash, FileEditor, Search, ReadPage)}


class Domain(NamedTuple):
    """One kind of environment. `state` is its default initial state, and `task` is an example."""

    name: str
    description: str
    tools: tuple[ToolSpec, ...]
    state: str
    demonstrations: tuple[Exchange, ...]
    faults: list[str]
    task: str

    def tools_beside(self, own: Sequence[ToolSpec]) -> list[ToolSpec]:
        """Return the domain's tools to offer beside a user's. The `mcp` tools are only examples."""
        taken = {tool.name for tool in own}
        return [] if own and self.name == "mcp" else [t for t in self.tools if t.name not in taken]


@functools.cache
def domain_named(name: str) -> Domain:
    values = read_yaml(Path(__file__).with_name("domains") / f"{name}.yaml")[0]
    tools = (
        _BUILT_IN[each] if isinstance(each, str) else _spec(**each) for each in values["tools"]
    )
    examples = (
        Exchange(ToolCall.of(tool, arguments), result.rstrip("\n"))
        for tool, arguments, result in values["demonstrations"]
    )
    values |= {"tools": tuple(tools), "demonstrations": tuple(examples)}
    return Domain(name, **values)


def domain_of(settings: Settings, tools: Sequence[ToolSpec]) -> Domain:
    """Return the configured domain, or the one that the tools suggest."""
    name = settings.simulation.domain or settings.domain or guess_domain(tools)
    if name == "general":
        name = "terminal" if {tool.name.lower() for tool in tools} & _FILE_TOOLS else "mcp"
    return domain_named(name)


def _spec(name: str, does: str, takes: Json) -> ToolSpec:
    properties = {
        argument: {"type": "string", "enum": kind} if isinstance(kind, list) else {"type": kind}
        for argument, kind in takes.items()
    }
    schema = {"type": "object", "properties": properties, "required": [*takes]}
    return ToolSpec.of(name, does, schema)
