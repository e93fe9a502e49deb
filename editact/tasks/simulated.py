"""A suite's task inside a simulation, where only an answer can be graded."""

import io
import tarfile
from collections.abc import Iterator, Sequence
from itertools import chain

from editact.core.clipping import clip
from editact.io.redaction import without_credentials
from editact.tasks.files import Files
from editact.tasks.suites.quick import Checks
from editact.tasks.task import AnyTask, Question
from editact.world.control import Scene
from editact.world.files import described


def scene_of(task: AnyTask, room: int, seed: int = 0) -> Scene:
    """Tell the simulator how a task starts, in about `room` bytes. It sees no test or solution."""
    if isinstance(task, Question):
        return Scene(task.instruction, facts=task.facts, answers=task.answers, seed=seed)
    given = task.environment
    scripts = "\n".join([*(script.code for script in given.setup), given.start]).strip()
    ran = (
        f"This script has been run:\n{without_credentials(clip(scripts, room // 2))}"
        if scripts
        else ""
    )
    built = described(_unpacked(given.build), room // 2)
    texts = ((name, text.encode(errors="replace")) for name, text in given.texts.items())
    parts = (
        built
        and f"The machine was built from a folder with a Dockerfile. In that folder:\n{built}",
        described(chain(_unpacked(given.files), texts), room - len(ran) - len(built)),
        ran,
    )
    state = "\n".join(filter(None, parts))
    return Scene(task.instruction, state=state, answers=answers_of(task), seed=seed)


def answers_of(task: AnyTask) -> Sequence[str]:
    """Return the right answers of a task that checks nothing else."""
    if isinstance(task, Question):
        return task.answers
    checks = task.verifier
    if isinstance(checks, Checks) and checks.script is None and checks.answer:
        return [checks.answer]
    return ()


def _unpacked(files: Files | None) -> Iterator[tuple[str, bytes]]:
    if files:
        with tarfile.open(fileobj=io.BytesIO(files.archive())) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content.read()
