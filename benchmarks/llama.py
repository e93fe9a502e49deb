"""llama.cpp's server, started for one benchmark. `make gguf` writes its files."""

import contextlib
import os
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path

from measure import free_port, skip

BUILT = Path(__file__).parents[1] / ".venv/llama"
FOLDER = Path(os.environ.get("GGUF", BUILT)).expanduser()
SERVER = shutil.which("llama-server", path=BUILT / "build/bin") or shutil.which("llama-server")


def require(*files):
    if not SERVER:
        skip("llama-server is missing; `make gguf` builds it")
    if not all((FOLDER / name).is_file() for name in files):
        skip(f"{FOLDER} lacks {' or '.join(files)}; `make gguf` converts them")


@contextlib.contextmanager
def llama_server(file, slots=1, core=None, port=None, flags=()):
    """Yield the settings of a role that it serves. Each slot keeps one prompt cached."""
    port = port or free_port()
    command = [SERVER, "--model", FOLDER / file, "--alias", "smol", "--port", str(port)]
    command += ["--parallel", str(slots), "--ctx-size", str(8192 * slots), "--cache-ram", "0"]
    command += flags
    if core is not None:
        own = sorted(os.sched_getaffinity(0))[core]
        command = ["taskset", "--cpu-list", str(own), *command, "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, command
                time.sleep(0.2)
            server = {"model": "smol", "base_url": f"http://127.0.0.1:{port}/v1"}
            yield server | {"actions": "text", "temperature": 0, "timeout_sec": 1200}
        finally:
            process.terminate()


def _is_ready(port):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
    except OSError:
        return False
