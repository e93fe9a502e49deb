"""The interface of something that can be searched."""

from typing import NamedTuple, Protocol


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str


class PageError(ValueError):
    """One page cannot be read. The agent is told so, and the run goes on."""


class Source(Protocol):
    """A corpus or the web. Both methods may raise `ServiceError`."""

    async def search(self, query: str, count: int) -> list[Hit]:
        """Return the best results first."""

    async def page(self, url: str) -> str:
        """Return a page's text, or raise `PageError`."""
