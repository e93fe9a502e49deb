"""Turning editing off and on in every process that shares a log, with no restart.

A person does so with `editact rollout`, and the guard once the log's outcomes show harm.
"""

import functools
import heapq
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from editact.core.errors import InputError
from editact.core.progress import log, warn_once
from editact.io.files import append_whole, make_folder
from editact.records.format import OPENED_FILE
from editact.records.index import read_index
from editact.records.side_files import Line
from editact.records.totals import conversations_in
from editact.rollout.effect import Conversations, Outcomes, flagged_in, grouped, is_compared
from editact.rollout.interval import ALPHA

SWITCH_FILE = ".editing.jsonl"
MIN_PAUSE_SEC = 10
# The guard's pause after a look is at least this many times its length, which bounds its CPU use.
PAUSE_FACTOR = 50
_IN_A_NAME = re.compile(r"\.editing\.(\d+\.\d+)\.(on|off)\.?(.*)")


class Change(Line):
    """One line of the file. With no `variant`, it applies to all."""

    time: float
    on: bool
    variant: str = ""
    reason: str = ""


def set_editing(log: Path, on: bool, variant: str = "", reason: str = "") -> None:
    """Store a change. On a full disk it goes in the name of a hard link, which takes no room."""
    change = Change(time=time.time(), on=on, variant=variant, reason=reason)
    try:
        change.append_to(log / SWITCH_FILE)
    except OSError as error:
        name = f".editing.{change.time}.{'on' if on else 'off'}{variant and '.'}{variant}"
        try:
            append_whole(log / OPENED_FILE, b"")
            (log / name).hardlink_to(log / OPENED_FILE)
        except OSError:
            raise error from None


def read_switch(log: Path) -> dict[str, Change]:
    """Return the change in force for each variant that has its own, and under "" for the rest."""
    latest, lines = dict[str, Change](), Change.read(log / SWITCH_FILE)
    names = filter(None, map(_IN_A_NAME.fullmatch, sorted(f.name for f in log.glob(".editing.*"))))
    links = (Change(time=float(n[1]), on=n[2] == "on", variant=n[3]) for n in names)
    for change in heapq.merge(lines, links, key=lambda change: change.time):
        latest = (latest if change.variant else {}) | {change.variant: change}
    return latest


class Switch:
    """Follows a log's file. If that goes away, as when the log is moved, its last state is kept."""

    def __init__(self, log: Path | None) -> None:
        self._log = log
        self._watched = [log / name for name in (SWITCH_FILE, OPENED_FILE)] if log else []
        self._seen: list[tuple[int, ...]] = []
        self._latest: dict[str, Change] = {}

    def reason_off(self, variant: str) -> str:
        """Say why this variant may not edit, or return "" if it may."""
        if self._log:
            self._refresh(self._log)
        change = self._latest.get(variant) or self._latest.get("")
        if change is None or change.on:
            return ""
        return f"editing is off: {change.reason}" if change.reason else "editing is off"

    def _refresh(self, log: Path) -> None:
        seen: list[tuple[int, ...]] = []
        for file in self._watched:
            with suppress(OSError):
                status = file.stat()
                seen.append((status.st_ctime_ns, status.st_size, status.st_nlink))
        if seen != self._seen:
            try:
                self._latest = read_switch(log) or self._carry_over(log)
            except InputError as error:
                warn_once(f"editing is off until this file is fixed or replaced: {error}")
                self._latest = {"": Change(time=time.time(), on=False)}
            self._seen = seen

    def _carry_over(self, log: Path) -> dict[str, Change]:
        """Write what was turned off to the new log, so that a restart does not turn it on."""
        if not all(change.on for change in self._latest.values()):
            with suppress(OSError):
                make_folder(log)
                for change in self._latest.values():
                    set_editing(log, change.on, change.variant, change.reason)
        return self._latest


class Guard:
    """Looks at the outcomes now and then, in a thread, while requests come."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._due = folder, 0.0
        self._looking = threading.Lock()

    @staticmethod
    def at(folder: Path) -> "Guard":
        """Return this process's guard for a log."""
        return _guard_at(folder.resolve(), os.getpid())

    def look_if_due(self) -> None:
        if time.monotonic() >= self._due and self._looking.acquire(blocking=False):
            threading.Thread(target=self._look, name="editact-guard", daemon=True).start()

    def _look(self) -> None:
        started = time.monotonic()
        try:
            stop_harm(self._folder)
        except (OSError, InputError) as error:
            warn_once(f"the guard cannot use the log: {error}")
        finally:
            now = time.monotonic()
            self._due = now + max(MIN_PAUSE_SEC, PAUSE_FACTOR * (now - started))
            self._looking.release()


def stop_harm(folder: Path) -> None:
    """Turn off each variant for which an interval lies below 0."""
    compared = [each for each in conversations_in(read_index(folder)) if is_compared(each.total)]
    variants, switch = grouped(compared, lambda run: run.variant), Switch(folder)
    for variant, own in variants.items():
        if not switch.reason_off(variant) and (reason := _harm(own, ALPHA / len(variants))):
            set_editing(folder, False, variant, reason)
            log.warning("editing is now off%s: %s", f" for {variant}" * bool(variant), reason)


def _harm(conversations: Conversations, alpha: float) -> str:
    """Harm often shows first in the flagged conversations, or as outcomes that never come."""
    for name, group in {"": conversations, "flagged ": flagged_in(conversations)}.items():
        outcomes = Outcomes(group)
        views = {"": outcomes.reported, ", with missing outcomes as 0": outcomes.missing_as_failed}
        for condition, arms in views.items():
            if (found := arms.estimate()) and found.finding(alpha) == "hurts":
                where = f"{len(group):,} {name}conversations{condition}"
                return f"the guard found a loss of {-100 * found.difference:.1f} points in {where}"
    return ""


@functools.cache
def _guard_at(folder: Path, process_id: int) -> Guard:
    return Guard(folder)
