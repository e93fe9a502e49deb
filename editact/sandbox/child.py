"""Running the supervisor as a child process, for bubblewrap and the local sandbox."""

import contextlib
import os
import selectors
import signal
import subprocess
from collections.abc import Iterator

from editact.sandbox.link import STDERR, STDOUT, Link


class Child:
    """A process in a session of its own, so that Ctrl-C reaches us and not it."""

    def __init__(self, link: Link, command: list[str], environment: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        try:
            link.connect(self._send, self._output())
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """End the process and its group."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        self._process.wait()

    def _send(self, data: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(data)
        self._process.stdin.flush()

    def _output(self) -> Iterator[tuple[int, bytes]]:
        out, err = self._process.stdout, self._process.stderr
        assert out and err
        with out, err, selectors.DefaultSelector() as selector:
            selector.register(out, selectors.EVENT_READ, STDOUT)
            selector.register(err, selectors.EVENT_READ, STDERR)
            while True:
                for key, _ in selector.select():
                    if data := os.read(key.fd, 2**20):
                        yield key.data, data
                    elif key.data == STDERR:
                        return  # Only the control shell holds it; background jobs hold stdout.
                    else:
                        selector.unregister(key.fileobj)
