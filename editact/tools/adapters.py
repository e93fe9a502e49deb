"""Users' tools in the forms that they already have: functions and LangChain tools."""

import inspect
import json
from typing import Any

from editact.config import plugins
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.messages import ToolSpec
from editact.core.protocols import Tool


def as_tool(given: Any) -> Tool:
    """Take a `Tool`, a typed function, a LangChain tool, or `module:name` for any of these."""
    if isinstance(given, str):
        found = plugins.load(given)
        given = plugins.build(given, {}, needs="run") if inspect.isclass(found) else found
    if isinstance(getattr(given, "spec", None), ToolSpec):
        tool: Tool = given
        return tool
    return _LangChainTool(given)


class _LangChainTool:
    """LangChain already derives a schema from a function's signature and docstring."""

    def __init__(self, given: Any) -> None:
        from langchain_core.tools import BaseTool, StructuredTool
        from langchain_core.utils.function_calling import convert_to_openai_tool

        if not isinstance(given, BaseTool):
            if not inspect.isroutine(given):
                raise InputError(
                    f"{given!r:.80} is neither a Tool, a function nor a LangChain tool"
                )
            kind = "coroutine" if inspect.iscoroutinefunction(given) else "func"
            function: dict[str, Any] = {kind: given}
            description = inspect.getdoc(given) or given.__name__
            given = StructuredTool.from_function(**function, description=description)
        self._tool = given
        self.spec = ToolSpec.from_chat(convert_to_openai_tool(given))

    async def run(self, arguments: Json) -> str:
        result = await self._tool.ainvoke(arguments)
        return (
            result
            if isinstance(result, str)
            else json.dumps(result, ensure_ascii=False, default=str)
        )
