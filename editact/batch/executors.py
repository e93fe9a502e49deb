"""Where a batch's jobs run: in this process, or on the nodes of a Ray cluster."""

import inspect
import io
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from editact.batch.journal import Result
from editact.config.plugins import require
from editact.core.concurrency import in_thread, run_sync
from editact.core.errors import InputError, describe
from editact.core.progress import show_status
from editact.io.archives import pack, unpack

Made = TypeVar("Made", bound=Result, covariant=True)

RETRIES_AFTER_NODE_LOSS = 3


class Work(Protocol[Made]):
    """A job that can be pickled, and that writes only inside the folder that it is given."""

    async def run(self, folder: Path) -> Made:
        """Do the job."""

    def failed(self, error: str) -> Made:
        """Return the result of not getting it done."""


class Executor:
    """This process."""

    is_local = True

    async def run(self, work: Work[Made], folder: Path) -> Made:
        """Do a job, and leave its files in `folder`."""
        return await work.run(folder)


class RayExecutor(Executor):
    """A job's files come back with its result, so no disk is shared."""

    is_local = False

    def __init__(self, ray: Any) -> None:
        self._lost = ray.exceptions.RayError
        options = {"max_retries": RETRIES_AFTER_NODE_LOSS, "scheduling_strategy": "SPREAD"}
        self._remote = ray.remote(num_cpus=1, **options)(_on_a_node)

    async def run(self, work: Work[Made], folder: Path) -> Made:
        """Do a job on any node. If that node is lost, Ray starts it again on another."""
        try:
            made, files = await (await in_thread(self._remote.remote, work))
        except self._lost as error:
            return work.failed(f"the cluster lost the job: {describe(error)[-300:]}")
        if files:
            shutil.rmtree(folder, ignore_errors=True)
            unpack(io.BytesIO(files), folder)
        result: Made = made
        return result


@contextmanager
def open_executor(ray_address: str | None, users_code: Iterable[Any] = ()) -> Iterator[Executor]:
    """Join a running Ray cluster, or stay here. `users_code` is sent along, unless installed."""
    if ray_address is None:
        yield Executor()
        return
    require("ray", "--ray", "ray")
    if ray_address.lower() in ("local", ""):
        raise InputError("--ray joins a running cluster; leave it out to run on this machine")
    import ray

    show_status(f"joining the Ray cluster at {ray_address}")
    try:
        ray.init(ray_address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot join a Ray cluster at {ray_address}: {describe(error)}") from None
    try:
        for code in users_code:
            _send_along(code, ray)
        yield RayExecutor(ray)
    finally:
        ray.shutdown()


def _send_along(code: Any, ray: Any) -> None:
    """Pickle the user's modules by value: the code's own, and those in the same folder."""
    file = Path(getattr(inspect.getmodule(code), "__file__", None) or sys.prefix)
    for module in list(sys.modules.values()) if not file.is_relative_to(sys.prefix) else ():
        if Path(vars(module).get("__file__") or sys.prefix).parent == file.parent:
            ray.cloudpickle.register_pickle_by_value(module)
    try:
        ray.cloudpickle.dumps(code)
    except Exception as error:  # Pickling fails with whatever the object's own code raises.
        raise InputError(f"the agent cannot be sent to Ray's nodes: {describe(error)}") from None


def _on_a_node(work: Work[Made]) -> tuple[Made, bytes]:
    with tempfile.TemporaryDirectory(prefix="editact-job-") as scratch:
        made, files = run_sync(work.run(folder := Path(scratch, "files"))), io.BytesIO()
        if folder.is_dir():
            pack(folder, files)
    return made, files.getvalue()
