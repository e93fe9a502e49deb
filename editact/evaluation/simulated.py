"""A suite's task inside a simulation, where only an answer can be graded."""

import io
import tarfile
from collections.abc import Iterator

from editact.core.clipping import clip
from editact.core.secrets import without_credentials
from editact.evaluation.suites.quick import Checks
from editact.evaluation.task import AnyTask, Environment, Question, Task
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
    built = described(_files(given, built=True), room // 2) if given.build else ""
    parts = (
        built
        and f"The machine was built from a folder with a Dockerfile. In that folder:\n{built}",
        described(_files(given, built=False), room - len(ran) - len(built)),
        ran,
    )
    answer = expected_answer(task)
    state = "\n".join(filter(None, parts))
    return Scene(task.instruction, state=state, answers=[answer] if answer else (), seed=seed)


def expected_answer(task: Task) -> str | None:
    """Return the answer of a task that checks nothing else."""
    checks = task.verifier
    return checks.answer if isinstance(checks, Checks) and checks.script is None else None


def _files(given: Environment, built: bool) -> Iterator[tuple[str, bytes | None]]:
    if files := given.build if built else given.files:
        with tarfile.open(fileobj=io.BytesIO(files.archive())) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content.read()
    if not built:
        yield from ((name, text.encode(errors="replace")) for name, text in given.texts.items())
