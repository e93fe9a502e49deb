"""Writing a run, as it goes or from a draft."""

import pickle
import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import Any

import platformdirs

from editact.core import jsonio
from editact.core.errors import InputError, failing_as
from editact.core.jsonio import Json
from editact.io.archives import zstd
from editact.io.files import append_whole, make_folder, private
from editact.io.json_files import write_json
from editact.io.redaction import redact_all, without_secrets
from editact.io.secret_scan import Scrubber
from editact.records.format import EVENTS_FILE, RUN_FILE, DecisionEvent, Event, Run
from editact.records.side_files import MARKS_FILE, Hindsight, Mark, write_labels


def new_run_folder(parent: Path | None = None) -> Path:
    """Name a folder, by default in the user's data directory, away from any working directory."""
    name = f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3] + f"-{secrets.token_hex(3)}"
    return (parent or platformdirs.user_data_path("editact") / "runs") / name


def check_unused(folder: Path) -> None:
    """Refuse a folder that already holds a run."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder")
    if any((folder / name).exists() for name in (RUN_FILE, EVENTS_FILE, "attempts/1")):
        raise InputError(f"{folder} already holds a run; choose another folder")


class RunWriter:
    """The one writer of a run's folder. Each event reaches the file at once, secrets masked."""

    def __init__(
        self,
        folder: Path,
        run: Run,
        on_event: Callable[[Event], None] | None = None,
        last_id: int = 0,
        keeps_totals: bool = True,
    ) -> None:
        """With a `last_id`, it goes on with the run in the folder, whose writer has ended.

        A run that is never updated needs no totals, since its readers count them.
        """
        self.folder, self._events = folder, folder / EVENTS_FILE
        self.run = run.changed(settings=without_secrets(run.settings), started=time.time())
        self.last_id, self._keeps_totals = last_id, keeps_totals
        self._on_event, self._scrubber = on_event, Scrubber()
        if last_id:
            return
        with failing_as(InputError, f"{folder}: cannot write the record"):
            make_folder(folder)
            open(self._events, "xb", opener=private).close()
            self.update()

    def add(self, *events: Event) -> int:
        """Append events, each a child of the last unless it names a parent. Returns the last id."""
        placed, has_acted = list[tuple[Event, Json]](), self.run.steps > 0
        for last_id, event in enumerate(events, start=self.last_id):
            parent = event.parent or last_id or None
            stamp: Json = {"id": last_id + 1, "parent": parent, "time": time.time()}
            # In a simulated run, every message after the actor's first turn was predicted.
            if self.run.simulated and has_acted and event.type == "message":
                stamp["simulated"] = True
            has_acted |= event.type == "decision"
            placed.append((event, stamp))
        append_whole(self._events, b"".join(starmap(self._line_of, placed)))
        self.last_id += len(placed)
        if self._keeps_totals:
            self.run = self.run.counting(events)
        if self._on_event:
            for event, stamp in placed:
                self._on_event(event.changed(**stamp))
        return self.last_id

    def _line_of(self, event: Event, stamp: Json) -> bytes:
        """Most decisions commit their proposal, which is then masked only once."""
        fields = event.model_dump() | stamp
        stands = event.type == "decision" and event.decision.proposal is event.decision.message
        if stands:
            fields["decision"]["proposal"] = None
        masked = self._scrubber.scrubbed(fields)
        if stands:
            masked["decision"]["proposal"] = masked["decision"]["message"]
        return jsonio.encode(masked) + b"\n"

    def update(self, **fields: Any) -> Run:
        """Change fields of `run.json`, and write it."""
        self.run = self.run.changed(**fields)
        save_run(self.folder, self.run, self._scrubber)
        return self.run


class Draft:
    """A whole run that is not yet written. Nothing in it is masked, so none may be shown or sent.

    Attributes:
        folder: Where it will be written.
        run: The run, with its totals.
        has_calls: Whether any proposal holds a native call.
    """

    def __init__(
        self,
        folder: Path,
        run: Run,
        events: list[Event],
        labels: Sequence[Hindsight],
        marks: Sequence[Mark],
    ) -> None:
        self.folder, self.run, self._uncounted = folder, run.counting(events), run
        decisions = (each.decision for each in events if isinstance(each, DecisionEvent))
        self.has_calls = any(each.proposal.get("tool_calls") for each in decisions)
        self._events: list[Event] | bytes = events
        self._labels, self._marks = labels, marks

    def events(self) -> list[Event]:
        held = self._events
        return held if isinstance(held, list) else list(pickle.loads(zstd.decompress(held)))

    def compress(self) -> None:
        """Shrink it, so that many can wait in memory and no secret reaches the disk."""
        self._events = zstd.compress(pickle.dumps(self.events()), level=1)

    def write(self) -> None:
        """Write it with secrets masked, in place of any run in its folder."""
        hidden = self.folder.with_name(f".{self.folder.name}")
        try:
            shutil.rmtree(hidden, ignore_errors=True)
            record = RunWriter(hidden, self._uncounted.changed(answer=None))
            record.add(*self.events())
            record.update(answer=self.run.answer, ended=record.run.started)
            if self._labels:
                write_labels(hidden, self._labels)
            for mark in self._marks:
                mark.append_to(hidden / MARKS_FILE)
            shutil.rmtree(self.folder, ignore_errors=True)
            hidden.rename(self.folder)
        except OSError as error:
            raise InputError(f"cannot write it to {self.folder.parent}: {error.strerror}") from None
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


def save_run(folder: Path, run: Run, scrubber: Scrubber | None = None) -> None:
    """Atomically write `run.json`, with secrets masked."""
    said = run.model_dump(include={"task", "answer", "error", "extra"})
    masked = redact_all(run.model_dump()) | (scrubber or Scrubber()).scrubbed(said)
    write_json(folder / RUN_FILE, masked)
