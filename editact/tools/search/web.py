"""The web as a source. With a cache, whoever asks first fixes the answer for everyone."""

import contextlib
import hashlib
import os
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from editact.config.settings import SearchSettings
from editact.core import jsonio
from editact.core.errors import InputError, ServiceError, describe
from editact.core.messages import Frozen
from editact.io.files import exists
from editact.io.json_files import read_stored
from editact.io.redaction import redact_all
from editact.tools.search.fetching import Fetcher
from editact.tools.search.services import Engine, Jina
from editact.tools.search.source import Hit, PageError

VERSION = 1


class Answer(Frozen):
    """A cache entry: a search's hits, a page's text, or why the page could not be read."""

    version: int = VERSION
    hits: list[Hit] = []
    text: str = ""
    fault: str = ""


class Web:
    """A search engine, and a way to read pages."""

    def __init__(self, settings: SearchSettings) -> None:
        assert settings.engine
        self._settings, seconds = settings, settings.timeout_sec
        self._engine = Engine(settings.engine, seconds)
        self._pages = Jina(settings.pages, seconds) if settings.pages else Fetcher(seconds)

    async def search(self, query: str, count: int) -> list[Hit]:
        """Ask the engine."""

        async def ask() -> Answer:
            return Answer(hits=await self._engine.search(query, count))

        return (await self._cached([self._engine.url, " ".join(query.split()), count], ask)).hits

    async def page(self, url: str) -> str:
        """A page that could not be read is kept as such. An outage is never kept."""

        async def ask() -> Answer:
            try:
                return Answer(text=await self._pages.page(url))
            except PageError as error:
                return Answer(fault=str(error))

        answer = await self._cached([type(self._pages).__name__, url.strip()], ask)
        if answer.fault:
            raise PageError(answer.fault)
        return answer.text

    async def _cached(self, key: list[object], ask: Callable[[], Awaitable[Answer]]) -> Answer:
        if (folder := self._settings.cache) is None:
            return await ask()
        file = folder / f"{hashlib.sha256(jsonio.encode(key)).hexdigest()[:32]}.json"
        answer = None if exists(file) else await ask()
        try:
            if answer:
                _write_unless_there(file, jsonio.encode(redact_all(answer.model_dump(mode="json"))))
            return read_stored(file, Answer, VERSION)
        except (OSError, InputError) as error:
            raise ServiceError(f"the search cache cannot be used: {describe(error)}") from None


def _write_unless_there(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{secrets.token_hex(8)}")
    try:
        draft.write_bytes(data)
        with contextlib.suppress(FileExistsError):
            os.link(draft, file)
    finally:
        draft.unlink(missing_ok=True)
