"""Runs on a page: `editact show --html`, and the runs inside a comparison's report."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from editact.core.errors import InputError
from editact.records.reader import read_events, read_run, runs_in
from editact.reports.entries import Entries, Entry, Row, ending_rows
from editact.reports.page import TEMPLATES, write_page

# A browser opens this much with ease. Past it, each text is shortened to fit, down to the least.
PAGE_BYTES = 60 * 2**20
MOST_TEXT_BYTES, LEAST_TEXT_BYTES = 8000, 300


def room_for(steps: int) -> int:
    """Return the bytes that each text may take, on a page of so many steps."""
    return max(LEAST_TEXT_BYTES, min(MOST_TEXT_BYTES, PAGE_BYTES // (3 * steps + 1)))


class RunPage:
    """A run's record, read only as it is drawn. With no `room`, nothing is shortened."""

    def __init__(self, folder: Path, room: int | None) -> None:
        self.folder, self._room = folder, room

    @property
    def entries(self) -> Iterator[Entry]:
        """How it ended, then each event. A record that is damaged says so."""
        if not self.folder.exists():
            return
        try:
            yield self._fitted(Entry(list(ending_rows(read_run(self.folder)))))
            entries = Entries(full=self._room is None)
            yield from (self._fitted(entries.of(event)) for event in read_events(self.folder))
        except InputError as error:
            yield Entry([Row("record", str(error), "note")])

    @property
    def attempts(self) -> list["RunPage"]:
        """The runs that this one was chosen from."""
        folders = sorted(runs_in(self.folder / "attempts"), key=lambda each: each.name.zfill(9))
        return [RunPage(folder, self._room) for folder in folders]

    def _fitted(self, entry: Entry) -> Entry:
        if (room := self._room) is None:
            return entry
        return entry._replace(rows=[row.clipped(room) for row in entry.rows])


def write_runs(file: Path, title: str, opening: Iterable[Entry], pages: Iterable[RunPage]) -> None:
    """Write a page of one run, or of a decision log with its totals first."""
    write_page(file, TEMPLATES / "runs.html", title=title, opening=opening, pages=list(pages))
