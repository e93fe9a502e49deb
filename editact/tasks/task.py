"""A task, whatever format it was read from."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from editact.core.errors import EditActError
from editact.core.jsonio import Json
from editact.tasks.files import Files
from editact.tools.search.corpus import Corpus

if TYPE_CHECKING:
    from editact.tasks.task_sandbox import TaskSandbox

AGENT_TIMEOUT_SEC, SCRIPT_TIMEOUT_SEC = 1800.0, 600.0

Harness = Literal["swe-bench", "swe-bench-pro", "doc2repo"]


class TaskError(EditActError):
    """A task could not be set up or graded, which says nothing of the agent."""


class NoGradeError(TaskError):
    """The verifier hung or broke off. Where it is known to work, the agent's work made it so."""


class Script(NamedTuple):
    """Code, and the program that runs it. With no program, that is bash, or else `sh`."""

    code: str
    program: str = ""


class Grade(NamedTuple):
    """A reward from 0 to 1, and what the verifier printed."""

    reward: float
    log: str = ""


class Verifier(Protocol):
    """Grades what an agent left behind. Its repr stands for all that it does."""

    def grade(self, task_sandbox: "TaskSandbox", answer: str) -> Grade:
        """Return the grade, or raise `TaskError`."""


@dataclass(frozen=True)
class Environment:
    """Where a task runs. `sandbox` holds the settings that it overrides.

    `build` has a Dockerfile. `folders` are made for any user to write in, `files` and `texts` go
    into the working directory, `setup` runs apart from the agent's shell, and `start` runs in it.
    """

    sandbox: Json = field(default_factory=dict)
    needs_container: bool = False
    build: Files | None = None
    build_timeout_sec: float = SCRIPT_TIMEOUT_SEC
    variables: dict[str, str] = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    files: Files | None = None
    texts: dict[str, str] = field(default_factory=dict)
    setup: tuple[Script, ...] = ()
    start: str = ""


@dataclass(frozen=True)
class Solution:
    """A known way to pass. `files` go to `/solution`, and what the script prints is its answer."""

    script: Script
    files: Files | None = None
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Problem:
    id: str
    instruction: str

    @property
    def digest(self) -> str:
        """A fingerprint of all that a result depends on."""
        return hashlib.sha256(repr(self).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Task(_Problem):
    """With `graded_in`, the verifier gets a new sandbox, and a copy of the `artifacts`.

    Files whose name or path fits a pattern in `withheld` are left out of that copy. A task with a
    `harness` hands over only a patch. Tasks of one `family` are related, so intervals count them
    together; with none, a task is its own family.
    """

    environment: Environment
    verifier: Verifier
    solution: Solution | None = None
    timeout_sec: float = AGENT_TIMEOUT_SEC
    graded_in: Environment | None = None
    artifacts: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    harness: Harness | None = None
    # Not in the repr, which the digest hashes: stored comparisons must still resume.
    family: str = field(default="", repr=False)


@dataclass(frozen=True)
class Question(_Problem):
    """It is answered by searching, with no sandbox. Any one of `answers` is right.

    `several` says that the answer is a set. `paragraphs` are those of all questions in its file.
    `facts` is its corpus as a table, for a simulator.
    """

    answers: tuple[str, ...]
    by_model: bool = False
    several: bool = False
    is_hotpotqa: bool = False
    corpus: Corpus | None = None
    paragraphs: Corpus | None = None
    facts: str = field(default="", repr=False)


AnyTask = Task | Question


class Broken(NamedTuple):
    """A task that cannot run, and why."""

    id: str
    cause: str


class Skipped(NamedTuple):
    """A row that is in order, but that EditAct cannot grade. `reason` follows the word "where"."""

    reason: str
