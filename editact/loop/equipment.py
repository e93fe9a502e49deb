"""The tools that the settings add to a run: search, and those of MCP servers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from editact.core.concurrency import in_thread
from editact.core.errors import InputError
from editact.core.protocols import Tool
from editact.loop.team import Team
from editact.tools.mcp import Connection
from editact.tools.search.source import Source
from editact.tools.search.tools import ReadPage, Search


class Equipment:
    """Each run has its own, so that no server's session leaks from one run to the next.

    Making and closing it block. `source` stands in for the configured corpus or engine.
    """

    def __init__(self, team: Team, source: Source | None = None) -> None:
        self._connections: list[Connection] = []
        self.tools: list[Tool] = []
        if (source := source or team.source) and team.reader:
            count = team.settings.search.results
            self.tools += [Search(source, count), ReadPage(source, team.reader.answer)]
        try:
            for name, server in team.settings.mcp.items():
                self._connections.append(Connection(name, server))
                for tool in self._connections[-1].tools:
                    if any(tool.spec.name == each.spec.name for each in self.tools):
                        raise InputError(
                            f"mcp.{name}: another tool is named {tool.spec.name!r}; "
                            f"choose among them with mcp.{name}.tools"
                        )
                    self.tools.append(tool)
        except BaseException:
            self.close()
            raise

    def close(self, wait: bool = True) -> None:
        """End the sessions."""
        for connection in self._connections:
            connection.close(wait)


@asynccontextmanager
async def equipped(team: Team, source: Source | None = None) -> AsyncIterator[Equipment]:
    """Hold a run's equipment, without blocking the event loop."""
    equipment = await in_thread(Equipment, team, source)
    try:
        yield equipment
    finally:
        await in_thread(equipment.close)
