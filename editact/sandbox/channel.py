"""One output stream of a sandbox, split into answers at a mark."""

import queue
import threading
from collections.abc import Callable

from editact.core.errors import SandboxError

Sink = Callable[[bytes], object]


class Channel:
    """An answer is any output, then the mark, then a status that ends in a NUL byte.

    An answer ends at its mark and never at end of file, so a server left running in the background
    holds nothing up. Output that comes while nobody listens is dropped.
    """

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._pending = b""
        self._sink: Sink | None = None
        self._statuses: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._lock = threading.Lock()

    def listen(self, sink: Sink) -> None:
        """Send output to `sink` until the next mark."""
        with self._lock:
            self._sink = sink

    def feed(self, data: bytes) -> None:
        """Take bytes that the sandbox wrote."""
        with self._lock:
            data = self._pending + data
            while (start := data.find(self._mark)) >= 0 and (end := data.find(b"\0", start)) >= 0:
                self._emit(data[:start])
                self._sink = None
                self._statuses.put(data[start + len(self._mark) : end].decode(errors="replace"))
                data = data[end + 1 :]
            if start < 0:
                # The end of this chunk may be the start of a mark.
                start = data.rfind(self._mark[:1], max(0, len(data) - len(self._mark)))
                start = start if start >= 0 and self._mark.startswith(data[start:]) else len(data)
            self._emit(data[:start])
            self._pending = data[start:]

    def end(self) -> None:
        """Note that the stream has closed."""
        self._statuses.put(None)

    def wake(self) -> None:
        """Have the current wait end as if its time had run out."""
        self._statuses.put("")

    def wait(self, timeout_sec: float | None) -> str | None:
        """Return the next answer's status, or `None` if the time runs out first."""
        try:
            status = self._statuses.get(timeout=timeout_sec)
        except queue.Empty:
            return None
        if status is None:
            self.end()
            raise SandboxError("the sandbox has stopped")
        return status or None

    def _emit(self, data: bytes) -> None:
        if data and self._sink is not None:
            self._sink(data)
