"""What an import read, and what it left out."""

import re
from collections import Counter
from dataclasses import dataclass, field

from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.progress import log
from editact.records.format import Run

MAX_WARNINGS = 50
_PLACE_AND_CAUSE = re.compile(r"(?P<file>.*?)(?::\d+)?: (?P<cause>[^:;(]*).*", re.DOTALL)


@dataclass
class Imported:
    """An import's totals.

    Attributes:
        skipped_by_cause: The records and files that could not be read.
        left_out: What the logs hold that is in none of the runs.
        formats: The runs in each format.
        presets: The runs that are read with each preset.
    """

    runs: int = 0
    steps: int = 0
    passed: int = 0
    unknown: int = 0
    skipped_by_cause: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    presets: Counter[str] = field(default_factory=Counter)
    _unwarned: dict[tuple[str, str], tuple[InputError, int]] = field(default_factory=dict)
    _warnings: int = 0

    @property
    def skipped(self) -> int:
        return self.skipped_by_cause.total()

    def as_json(self) -> Json:
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return public | {"skipped": self.skipped}

    def add(self, run: Run, preset: str | None) -> None:
        self.runs, self.steps = self.runs + 1, self.steps + run.steps
        self.passed, self.unknown = self.passed + run.passed, self.unknown + (run.reward is None)
        self.formats[run.extra["format"]] += 1
        self.presets.update([preset] if preset else [])
        self.left_out.update(run.extra.get("left_out"))

    def skip(self, error: InputError) -> None:
        """Count a record or file that cannot be read."""
        found = _PLACE_AND_CAUSE.fullmatch(str(error))
        key = (found["file"], found["cause"].strip()) if found else ("", str(error))
        self.skipped_by_cause[key[1]] += 1
        first, count = self._unwarned.get(key, (error, 0))
        self._unwarned[key] = first, count + 1

    def warn(self) -> None:
        """Warn of what has been skipped since the last call, once for each file and cause."""
        for error, count in self._unwarned.values():
            self._warnings += 1
            more = f" (and {count - 1:,} more in that file)" * (count > 1)
            note = "; any more are only counted" * (self._warnings == MAX_WARNINGS)
            if self._warnings <= MAX_WARNINGS:
                log.warning("skipped %s%s%s", error, more, note)
        self._unwarned.clear()

    @property
    def lines(self) -> list[str]:
        """Say what was read and what was not, in a line for each kind of count that is not 0."""
        counts = {
            "Runs read, by format": self.formats,
            "Read with a preset": self.presets,
            "Skipped": self.skipped_by_cause,
            "Left out of the runs": self.left_out,
        }
        return [f"{title}: {_listed(each)}." for title, each in counts.items() if each]


def _listed(counts: Counter[str], most: int = 12) -> str:
    shown = counts.most_common(most)
    rest = counts.total() - sum(count for _, count in shown)
    return "; ".join(
        [f"{count:,} x {name}" for name, count in shown] + [f"{rest:,} more"] * bool(rest)
    )
