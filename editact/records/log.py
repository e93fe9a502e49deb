"""A decision log: a folder with one run for each conversation that an editor reviews."""

import functools
import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.decisions import Decision, Step
from editact.core.errors import InputError, describe, failing_as
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.progress import log
from editact.core.text import digest_of
from editact.io.files import append_whole, make_folder
from editact.records.conversations import Entry, RecentTurns
from editact.records.format import EVENTS_FILE, OPENED_FILE, DecisionEvent
from editact.records.history import turns_in
from editact.records.reader import read_events, read_run_file
from editact.records.writer import RunWriter, new_run_folder

# What a short conversation takes.
PROBE_BYTES = 16 * 1024


class DecisionLog:
    """Writes decisions into runs. A process writes only its own folders, so many can share a log.

    A turn's position is reserved first and written later, so reviews may end in any order.
    """

    def __init__(self, folder: Path, writer: RunWriter | None = None, ending: str = "") -> None:
        """With a `writer`, every conversation goes into that one run. `ending` ends runs' names."""
        self._folder, self._writer, self._ending = folder, writer, ending
        self._lock = threading.RLock()
        self._recent = RecentTurns()
        self._lost_bytes = 0
        self.on_lost: Callable[[], object] = lambda: None

    @staticmethod
    def at(folder: Path) -> "DecisionLog":
        """Return this process's log for a folder, or raise `InputError` if it cannot be written."""
        with failing_as(InputError, f"log: cannot make {folder}"):
            make_folder(folder)
        if not os.access(folder, os.W_OK):
            raise InputError(f"log: {folder} is read-only")
        with suppress(OSError):  # A full disk stops no agent.
            append_whole(folder / OPENED_FILE, b"")
        return _log_at(folder.resolve(), os.getpid())

    @staticmethod
    def resuming(folder: Path, key: str, settings: Settings) -> "DecisionLog":
        """Return the log of one conversation, which goes on in the run that it had under this key.

        Only one process at a time may use a key. If the run cannot be read, a new one begins.
        """
        resumed = DecisionLog(folder, ending=f"-{digest_of(key)}")
        for earlier in sorted(folder.glob(f"*{resumed._ending}/{EVENTS_FILE}"))[-1:]:
            with suppress(InputError, OSError):
                resumed._go_on_with(earlier, settings)
        return resumed

    def _go_on_with(self, file: Path, settings: Settings) -> None:
        run, events = read_run_file(file), list(read_events(file))
        turns = deque(turns_in(events), 1)
        if turns and file.read_bytes().endswith(b"\n"):  # A crash can leave half a line.
            last = turns[0]
            entry = self.reserve(last.step, last.committed.chat, run.conversation_id, settings)
            entry.events, entry.event_id = [], last.event.id
            entry.conversation.unwritten.clear()
            entry.conversation.writer = RunWriter(
                file.parent, run, last_id=events[-1].id, keeps_totals=False
            )

    def is_writable(self) -> bool:
        """Try to write what a new run would, and at least as much as was last lost."""
        try:
            make_folder(self._folder)
            append_whole(self._folder / OPENED_FILE, b"")
            with tempfile.TemporaryDirectory(prefix=".probe-", dir=self._folder) as trial:
                for name, size in (("run", PROBE_BYTES), ("events", self._lost_bytes + 1)):
                    Path(trial, name).write_bytes(os.urandom(size))  # A disk may compress zeros.
        except OSError:
            return False
        self._lost_bytes = 0
        return True

    def reserve(
        self, step: Step, turn: Json, conversation_id: str | None, settings: Settings
    ) -> Entry:
        """Find the conversation that a turn belongs to, and reserve its position there."""
        again = functools.partial(self.reserve, step, turn, conversation_id, settings)
        message = step.proposal if turn is step.proposal.chat else Message.from_chat(turn)
        with self._lock:
            entry = self._recent.add(step, message, conversation_id, settings)
            entry.reserve_again = again
        return entry

    def write(self, entry: Entry, decision: Decision) -> None:
        """Write a turn after those before it. A failure is logged, and stops no agent."""
        conversation = entry.conversation
        with self._lock:
            entry.decision = decision
            while conversation.unwritten and conversation.unwritten[0].decision:
                self._write_or_move(conversation.unwritten.popleft())

    def _write_or_move(self, entry: Entry) -> None:
        """Once a run has missed a write, its later turns go into a new one, with their history."""
        decision, reserve_again = entry.decision, entry.reserve_again
        entry.decision = entry.reserve_again = None
        assert decision and reserve_again
        conversation = entry.conversation
        if not conversation.is_broken:
            was_new, events = conversation.writer is None, entry.events
            try:
                return self._write(entry, decision)
            except (OSError, InputError) as error:
                if not self._writer:
                    conversation.is_broken = True
                    self._recent.forget(conversation)
                if was_new or self._writer:  # Another folder would fail as this one did.
                    log.warning("a decision is missing from the log: %s", describe(error))
                    lost = [each.model_dump() for each in (*events, decision)]
                    self._lost_bytes = len(jsonio.encode(lost))
                    self.on_lost()
                    return None
        return self.write(reserve_again(), decision)

    def _write(self, entry: Entry, decision: Decision) -> None:
        conversation = entry.conversation
        if writer := conversation.writer or self._writer:
            return _append(writer, entry, decision)
        folder = Path(f"{new_run_folder(self._folder)}{self._ending}")
        try:
            conversation.writer = RunWriter(folder, conversation.run, keeps_totals=False)
            return _append(conversation.writer, entry, decision)
        except (OSError, InputError):
            shutil.rmtree(folder, ignore_errors=True)
            raise


def _append(writer: RunWriter, entry: Entry, decision: Decision) -> None:
    events, entry.events = entry.events, []
    first, *others = *events, DecisionEvent.of(decision)
    parent = entry.parent.event_id if entry.parent else None
    first = first if parent in (None, writer.last_id) else first.changed(parent=parent)
    entry.event_id = writer.add(first, *others)


@functools.cache
def _log_at(folder: Path, process_id: int) -> DecisionLog:
    return DecisionLog(folder)
