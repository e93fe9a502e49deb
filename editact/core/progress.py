"""EditAct's logger, and progress messages, which are sent as log records."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("editact")
status_log = logging.getLogger("editact.progress")
_quiet = ContextVar("editact_quiet", default=False)


def show_status(status: str) -> None:
    """Log the task that is starting. The command line shows it beside a spinner."""
    if not _quiet.get():
        status_log.info("%s", status, extra={"is_status": True})


def report(activity: str) -> None:
    """Log a detail of the current task."""
    status_log.info("%s", activity)


@contextmanager
def quietly() -> Iterator[None]:
    """Suppress `show_status` inside the block, for a job that runs beside many others."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


@functools.cache
def warn_once(text: str) -> None:
    """Log a warning, once per process for each distinct text."""
    log.warning("%s", text)
