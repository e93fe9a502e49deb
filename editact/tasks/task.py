"""The types of a task, shared by all suite formats."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from editact.core.errors import TaskError
from editact.core.text import digest_of
from editact.tasks.files import Files
from editact.tasks.task_sandbox import Environment, Script, TaskSandbox
from editact.tools.search.corpus import Corpus

AGENT_TIMEOUT_SEC = 1800.0

Harness = Literal["swe-bench", "swe-bench-pro", "doc2repo"]


class VerifierError(TaskError):
    """Grading raised, or gave a value that is no reward. An agent's work then scores 0."""


class OfflineError(TaskError):
    """The tests could not reach the network, which says nothing about the agent's work."""


class Grade(NamedTuple):
    """A reward from 0 to 1, and what the verifier printed."""

    reward: float
    log: str = ""


def answer_grade(is_right: bool, expected: object) -> Grade:
    """Return 1, or else 0 with a log that names the expected answer."""
    return Grade(1) if is_right else Grade(0, f"The expected answer is {expected}")


class Verifier(Protocol):
    """Grades an agent's work. Make it a dataclass, since a task's digest hashes its repr."""

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        """Return the grade, or raise `TaskError`."""


@dataclass(frozen=True)
class Solution:
    """A known way to pass. `files` go to `/solution`, and the script's output is the answer."""

    script: Script
    files: Files | None = None
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _BaseTask:
    id: str
    instruction: str

    @property
    def digest(self) -> str:
        """A hash of everything in the task that a result depends on."""
        return digest_of(repr(self))


@dataclass(frozen=True)
class Task(_BaseTask):
    """A task that is done in a sandbox, and graded by a verifier."""

    environment: Environment
    verifier: Verifier
    solution: Solution | None = None
    timeout_sec: float = AGENT_TIMEOUT_SEC
    graded_in: Environment | None = None  # If set, the verifier gets this new sandbox.
    artifacts: tuple[str, ...] = ()  # The paths that are copied to that sandbox.
    withheld: tuple[str, ...] = ()  # Patterns of names or paths to leave out of the copy.
    harness: Harness | None = None  # If set, the work is handed over only as a patch.
    # Confidence intervals count the tasks of one family together. Empty means a family of one.
    # It changes no result, so the digest leaves it out.
    family: str = field(default="", repr=False)


@dataclass(frozen=True)
class Question(_BaseTask):
    """A task that is answered by searching, with no sandbox. Any one of `answers` is right."""

    answers: tuple[str, ...]
    graded_by_model: bool = False
    answer_is_set: bool = False
    is_hotpotqa: bool = False
    corpus: Corpus | None = None
    paragraphs: Corpus | None = None  # Pooled from all the questions in its file.
    facts: str = ""  # The corpus as a table, for a simulator.


AnyTask = Task | Question


class Broken(NamedTuple):
    """A task that cannot run, and why."""

    id: str
    cause: str


class Skipped(NamedTuple):
    """A valid row that EditAct cannot grade. In the warning, `reason` follows the word "where"."""

    reason: str
