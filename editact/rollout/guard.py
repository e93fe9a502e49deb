"""Turning editing off once a log's outcomes show that it does harm."""

import functools
import os
import threading
import time
from pathlib import Path

from editact.core.errors import InputError
from editact.core.progress import log, warn_once
from editact.records.index import read_index
from editact.records.totals import conversations_in
from editact.rollout.effect import by_variant, flagged_with_outcome
from editact.rollout.switch import Switch, set_editing

MIN_PAUSE_SEC = 10
# The pause after a look is at least this many times its length, which bounds the guard's CPU use.
PAUSE_FACTOR = 50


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
    """Turn off each variant whose interval lies below 0."""
    flagged, switch = flagged_with_outcome(conversations_in(read_index(folder))), Switch(folder)
    for variant, found in by_variant(flagged).items():
        if found.verdict == "hurts" and not switch.reason_off(variant):
            reason = (
                f"the guard found a loss of {-100 * (found.difference or 0):.1f} points in "
                f"{found.conversations:,} flagged conversations"
            )
            set_editing(folder, False, variant, reason)
            log.warning("editing is now off%s: %s", f" for {variant}" * bool(variant), reason)


@functools.cache
def _guard_at(folder: Path, process_id: int) -> Guard:
    return Guard(folder)
