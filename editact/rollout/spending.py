"""What the judge and reviser have spent today, against `review_budget`."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path

from editact.config.prices import PaidModel, lacks_price
from editact.config.sections.editing import ReviewBudget
from editact.core import jsonio
from editact.core.usage import Usage, metered
from editact.io.files import append_whole, make_folder
from editact.records.format import SPENT_FOLDER

FORMAT_VERSION = 1


def today() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d}"


class Spending:
    """A day's total. Processes that share a log share it, through a file that all append to."""

    def __init__(self, budget: ReviewBudget, log: Path | None) -> None:
        self._budget, self._log = budget, log
        self._is_capped = bool(budget.tokens or budget.cost_usd)
        self._lock = threading.Lock()
        self._start(today())

    def obstacle(self, models: Iterable[PaidModel]) -> str:
        """Say why these models may not be asked, as a key of `ADVICE`, or "" if they may."""
        if not self._is_capped:
            return ""
        if self._budget.cost_usd and any(lacks_price(model.endpoint) for model in models):
            return "no_price"
        with self._lock:
            self._catch_up()
            caps = (self._tokens, self._budget.tokens), (self._cost_usd, self._budget.cost_usd)
        return "over_budget" * any(cap is not None and spent >= cap for spent, cap in caps)

    def counting(self) -> AbstractContextManager[None]:
        """Count what a block's model calls use, also if it fails or its client leaves."""
        return self._counting() if self._is_capped else nullcontext()

    @contextmanager
    def _counting(self) -> Iterator[None]:
        with metered() as usage:
            try:
                yield
            finally:
                self._add(sum(usage.values(), Usage()))

    def _add(self, used: Usage) -> None:
        if not used.total_tokens:
            return
        tokens, cost_usd = used.total_tokens, used.cost_usd or 0
        with self._lock:
            self._catch_up()
            if not self._share(tokens, cost_usd):
                self._tokens += tokens
                self._cost_usd += cost_usd

    def _start(self, day: str) -> None:
        self._day, self._tokens, self._cost_usd = day, 0, 0.0
        self._file = self._log / SPENT_FOLDER / f"{day}.jsonl" if self._log else None
        self._inode = self._offset = 0

    def _share(self, tokens: int, cost_usd: float) -> bool:
        """Append to the shared file, and return whether that worked."""
        if self._file:
            line = {"version": FORMAT_VERSION, "tokens": tokens, "cost_usd": cost_usd}
            with suppress(OSError):
                make_folder(self._file.parent)
                append_whole(self._file, jsonio.encode(line) + b"\n")
                return True
        return False

    def _catch_up(self) -> None:
        """Add the lines that were written since the last call."""
        if self._day != (day := today()):
            self._start(day)
        if self._file is None:
            return
        with suppress(OSError), self._file.open("rb") as file:
            if (inode := self._file.stat().st_ino) != self._inode:  # The log was moved away.
                self._inode, self._offset = inode, 0
            file.seek(self._offset)
            for line in filter(lambda line: line.endswith(b"\n"), file):
                self._offset += len(line)
                with suppress(ValueError, LookupError, TypeError):
                    spent = jsonio.decode(line)
                    self._tokens += spent["tokens"]
                    self._cost_usd += spent["cost_usd"]
