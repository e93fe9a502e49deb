"""AgentBench's operating-system tasks."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from editact.core.jsonio import Json
from editact.core.messages import Frozen
from editact.io.files import read_text
from editact.tasks.suites.quick import MAX_ANSWER_CHARACTERS
from editact.tasks.task import Environment, Grade, NoGradeError, Script, Solution, Task
from editact.tasks.task_sandbox import TaskSandbox

_PROGRAMS = {"bash": "bash", "python": "python3"}
_SIZE = re.compile(r"(\d+)\s*(?:([KMGTP])|B|Byte)?")


def _bytes_in(size: str) -> int:
    if not (found := _SIZE.fullmatch(size.strip())):
        raise ValueError(size)
    return int(found[1]) << 10 * " KMGTP".index(found[2] or " ")


# Its usual checks compare the answer with the example's output, each in this form.
_COMPARED_AS: dict[str, Callable[[str], object]] = {
    "integer-match.py": int,
    "string-match.py": lambda text: re.sub(r"\r\n?", "\n", text).strip(),
    "size-match.py": _bytes_in,
}


class _Pattern(Frozen):
    answer: str | None = None
    regex: re.Pattern[str] | None = None
    strip: bool = True


class _Evaluation(Frozen):
    match: str | _Pattern | None = None
    check: Any = None
    example: Any = None


class _Entry(Frozen):
    description: str
    create: Json | list[Any] | None = None
    start: Any = None
    evaluation: _Evaluation


@dataclass(frozen=True)
class Match:
    """The answer is a given text, or holds a pattern."""

    expected: _Pattern

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        """Compare the answer."""
        answer, regex = answer.strip() if self.expected.strip else answer, self.expected.regex
        return Grade(float(bool(regex.search(answer)) if regex else answer == self.expected.answer))


@dataclass(frozen=True)
class Chain:
    """Each link gets the answer, then what each earlier one printed. All must pass.

    A link is a script, or the name of a usual comparison.
    """

    links: tuple[Script | str, ...]

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        """Run the links in order."""
        values = [answer.strip()[:MAX_ANSWER_CHARACTERS]]
        for link in self.links:
            if isinstance(link, str):
                if not _are_equal(link, values):
                    return Grade(0, f"{link} fails on {values!r:.500}")
                values.append("")
                continue
            ran = task_sandbox.run(link, values)
            if ran.code is None:
                raise NoGradeError(f"its check {ran.ending}")
            if ran.code:
                return Grade(0, f"A check {ran.ending}")
            values.append(ran.stdout[:MAX_ANSWER_CHARACTERS])
        return Grade(1)


def read_task(record: Json, name: str, file: Path) -> Task:
    """Read one entry, or raise `ValueError`."""
    entry = _Entry.model_validate(record)
    create, evaluation = entry.create if isinstance(entry.create, dict) else {}, entry.evaluation
    example = None if evaluation.example is None else _script(evaluation.example, file)
    environment = Environment(
        sandbox={"workdir": "/"} | ({"image": create["image"]} if "image" in create else {}),
        needs_container=True,
        setup=tuple(_script(each, file) for each in _listed(create.get("init"))),
        start=_script(entry.start, file).code if entry.start else "",
    )
    verifier: Match | Chain
    if (match := evaluation.match) not in (None, _Pattern()):
        assert match is not None
        verifier = Match(_Pattern(answer=match) if isinstance(match, str) else match)
    elif links := _listed(evaluation.check):
        verifier = Chain(tuple(_link(each, example, file) for each in links))
    else:
        raise ValueError("evaluation needs a match or a check")
    solution, family = example and Solution(example), _family(environment, example)
    return Task(name, entry.description, environment, verifier, solution, family=family)


def _family(environment: Environment, example: Script | None) -> str:
    """Tasks are related if they have the same set-up or, with none, the same example."""
    shared = "".join(script.code for script in environment.setup) + environment.start
    if not (words := (shared or (example.code if example else "")).split()):
        return ""
    return "agentbench-" + hashlib.sha256(repr(words).encode()).hexdigest()[:8]


def _are_equal(comparison: str, values: list[str]) -> bool:
    try:
        first, second = map(_COMPARED_AS[comparison], values[:2])
    except ValueError:
        return False
    return first == second


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] if given else []


def _link(given: Any, example: Script | None, file: Path) -> Script | str:
    if given is None:
        if example is None:
            raise ValueError("a check runs the example, and there is none")
        return example
    name = Path(str(given.get("file", ""))).name if isinstance(given, dict) else ""
    return name if name in _COMPARED_AS else _script(given, file)


def _script(given: Any, file: Path) -> Script:
    given = {"code": given} if isinstance(given, str) else given
    if not isinstance(given, dict) or not given.keys() & {"code", "file"}:
        raise ValueError(f"not a script: {given!r:.60}")
    if (program := _PROGRAMS.get(str(given.get("language", "bash")).lower())) is None:
        raise ValueError(f"a script must be bash or python, not {given['language']!r}")
    if "file" not in given:
        return Script(str(given["code"]), program)
    # Its repository keeps data/N/x.json beside scripts/N, and data/dev.json beside scripts/dev.
    here = file.resolve().parent
    folders = (
        here,
        here.parent.parent / "scripts" / here.name,
        here.parent / "scripts" / file.stem,
    )
    for path in (folder / str(given["file"]) for folder in folders):
        if path.is_file():
            return Script(read_text(path), program)
    raise ValueError(f"the script {given['file']} is missing")
