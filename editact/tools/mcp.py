"""The tools of an MCP server, through the official SDK."""

import asyncio
import atexit
import concurrent.futures
import json
import re
import tempfile
from dataclasses import dataclass
from typing import Any, TextIO

import httpx2

from editact.config import plugins
from editact.config.settings import McpServer
from editact.core.concurrency import in_background
from editact.core.errors import InputError, ServiceError, describe, suggest
from editact.core.jsonio import Json
from editact.core.messages import ToolSpec
from editact.io.redaction import key_in, redact

MAX_TOOLS = 2000


class Connection:
    """A session with one server. Making and closing it block.

    The SDK must leave a session in the task that entered it, so one task holds it throughout.
    """

    def __init__(self, name: str, server: McpServer) -> None:
        plugins.require("mcp", "an MCP server", "mcp")
        self._name, self._server = name, server
        self._variables = {each: key_in(each, f"mcp.{name}") for each in server.variables}
        self._key = key_in(server.api_key_env, str(server.url)) if server.api_key_env else ""
        self._client: Any = None
        self._refusal = ""
        self._closing: concurrent.futures.Future[None] = concurrent.futures.Future()
        listed: concurrent.futures.Future[list[Any]] = concurrent.futures.Future()
        self._holding = in_background(self._hold(listed))
        atexit.register(self.close)
        self._holding.add_done_callback(lambda _: atexit.unregister(self.close))
        try:
            self.tools = self._chosen(listed.result())
        except BaseException:
            self.close()
            raise

    def close(self, wait: bool = True) -> None:
        """End the session, and the server's process with it."""
        if not self._closing.done():
            self._closing.set_result(None)
        if wait:
            self._holding.result()

    async def call(self, tool: str, arguments: Json) -> str:
        """A tool's own error is the agent's to read. A lost server raises `ServiceError`."""
        from mcp import MCPError, types

        try:
            result = await asyncio.wrap_future(
                in_background(self._client.call_tool(tool, arguments))
            )
        except MCPError as error:
            if self._refusal:
                raise ServiceError(f"mcp.{self._name}: {self._refusal}") from None
            if error.code != types.CONNECTION_CLOSED:
                raise ValueError(error.message) from None
            raise ServiceError(f"mcp.{self._name}: the server is gone") from None
        except RuntimeError:
            if not self._holding.done():
                raise
            raise ServiceError(f"mcp.{self._name}: the server is gone") from None
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return f"Error: {text}" if result.is_error else text or "(no output)"

    async def _hold(self, listed: concurrent.futures.Future[list[Any]]) -> None:
        from mcp import Client

        with tempfile.TemporaryFile("w+", errors="replace") as said:
            try:
                async with (
                    httpx2.AsyncClient(
                        headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                        timeout=self._server.timeout_sec,
                        event_hooks={"response": [self._note_status]},
                    ) as http,
                    Client(
                        self._transport(http, said), read_timeout_seconds=self._server.timeout_sec
                    ) as self._client,
                ):
                    listed.set_result(await self._list())
                    await asyncio.wrap_future(self._closing)
            except Exception as error:
                cause: BaseException = error
                while isinstance(cause, BaseExceptionGroup):
                    cause = cause.exceptions[0]
                said.seek(0)
                last = " ".join(said.read(2**20).split())[-300:]
                text = (
                    f"mcp.{self._name}: {self._refusal or describe(cause)}"
                    + f"; it said: {last}" * bool(last)
                )
                if not listed.done():
                    listed.set_exception(ServiceError(redact(text)))

    async def _note_status(self, reply: httpx2.Response) -> None:
        """The SDK words a server's outage just as it does a tool's error."""
        if reply.request.method == "POST":
            status = reply.status_code
            is_down = status in (401, 403, 404, 429) or status >= 500
            hint = "; check api_key_env" * (status in (401, 403))
            self._refusal = f"the server answered {status}{hint}" * is_down

    def _transport(self, http: httpx2.AsyncClient, said: TextIO) -> Any:
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if self._server.url:
            return streamable_http_client(self._server.url, http_client=http)
        program, *words = self._server.command
        started = StdioServerParameters(command=program, args=words, env=self._variables)
        return stdio_client(started, said)

    async def _list(self) -> list[Any]:
        tools, cursor = [], None
        for _ in range(MAX_TOOLS):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tools
        raise ServiceError(f"it lists more than {MAX_TOOLS:,} tools")

    def _chosen(self, listed: list[Any]) -> list["_McpTool"]:
        by_name = {tool.name: tool for tool in listed}
        for name in self._server.tools:
            if name not in by_name:
                raise InputError(f"mcp.{self._name} has no tool {name!r}; {suggest(name, by_name)}")
        return [
            _McpTool(self, name, _spec(by_name[name])) for name in self._server.tools or by_name
        ]


@dataclass
class _McpTool:
    connection: Connection
    name: str
    spec: ToolSpec

    async def run(self, arguments: Json) -> str:
        return await self.connection.call(self.name, arguments)


def _spec(tool: Any) -> ToolSpec:
    # MCP allows dots and 128 characters in a name. Model servers do not.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64]
    spec = ToolSpec.of(name, tool.description or "", tool.input_schema)
    if (hints := tool.annotations) is None or hints.read_only_hint:
        return spec
    # A tool that says it writes is destructive unless it denies that.
    writes = hints.read_only_hint is False
    return spec.changed(
        protected=writes if hints.destructive_hint is None else hints.destructive_hint
    )


def _as_text(block: Any) -> str:
    inner = getattr(block, "resource", block)
    text = getattr(inner, "text", None)
    return text if isinstance(text, str) else f"[{block.type} {getattr(inner, 'uri', 'left out')}]"
