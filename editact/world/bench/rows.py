"""Reading and validating AgentWorldBench's rows, one at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from editact.core.digests import digest_of
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.io.json_files import located, lowered, read_records
from editact.world.turns import Case, read_prediction, without_marker

ENDING = "_test.jsonl"

_Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class _Fields(BaseModel):
    task: str = Field(pattern=r"[^/\s]\s*$")
    system_str: str = ""
    prompt: _Texts = []
    response: _Texts
    turn_idx: int = Field(1, ge=1)
    current_prompt: str = ""
    gen: str = ""

    @model_validator(mode="after")
    def _check_turn(self) -> Self:
        if len(self.response) > 1 and "turn_idx" not in self.model_fields_set:
            raise ValueError("it has several responses, and no turn_idx")
        actions = len(self.prompt) + bool(self.current_prompt)
        if self.turn_idx > min(len(self.response), actions):
            counts = f"{len(self.prompt)} prompts and {len(self.response)} responses"
            raise ValueError(f"turn_idx is {self.turn_idx}, but it has {counts}")
        return self


class Row:
    """A row of the benchmark. `fields` is the row as read, and `gen` is any prediction in it.

    The grader gets `case`, whose action is `current_prompt`. The simulator gets `asked`, whose
    action is the turn's entry in `prompt`. If the row lacks one of the two, both use the other.
    """

    def __init__(self, fields: Json) -> None:
        parsed = _Fields.model_validate({k: v for k, v in lowered(fields).items() if v is not None})
        self.fields, self.gen, index = fields, parsed.gen, parsed.turn_idx - 1
        self.case = Case(
            domain_in(parsed.task),
            parsed.system_str,
            list(zip(parsed.prompt[:index], parsed.response[:index], strict=True)),
            parsed.current_prompt or parsed.prompt[index],
            without_marker(parsed.response[index]),
        )
        listed = parsed.prompt[index] if index < len(parsed.prompt) else ""
        self.asked = self.case._replace(action=listed or self.case.action)

    @cached_property
    def prediction(self) -> tuple[str, bool] | None:
        """The text that `gen` predicts and whether it was tagged. None if it is only thinking."""
        result = read_prediction(self.gen)
        return result if any(result) else None

    def digest(self, *more: str) -> str:
        """Hash the row's content, since several rows may share an id."""
        # Stored folders hold this digest, so its text must not follow changes to `Case`.
        names = ("domain", "system", "earlier", "action", "truth")
        values = ", ".join(f"{name}={getattr(self.case, name)!a}" for name in names)
        return digest_of(f"Case({values})", *more)

    def asked_digest(self) -> str:
        """Hash the row's content, and the simulator's action if it is not the grader's."""
        return self.digest() if self.asked == self.case else self.digest(self.asked.action)


def domain_in(task: Any) -> str:
    """Return the last segment of a row's `task`."""
    return str(task).rpartition("/")[2].strip().lower()


def files_at(data: Path) -> list[Path]:
    """Return one file, or a folder's files of test rows."""
    if not data.is_dir():
        return [data]
    if result := benchmark_files_in(data):
        return result
    raise InputError(f"{data}: it has no file named *{ENDING}")


def benchmark_files_in(folder: Path) -> list[Path]:
    """List the files that are named as the benchmark names its own."""
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(f for f in visible if f.name.lower().removesuffix(".gz").endswith(ENDING))


def rows_in(files: Sequence[Path], predicted: bool = False) -> Iterator[Row]:
    """Yield each row, or raise `InputError` with its line."""
    row = None
    for file in files:
        for line, record in read_records(file):
            with located(file, line):
                if "messages" in record and "response" not in record:
                    raise ValueError("this is a row to train on; export with --benchmark")
                if predicted and "gen" not in lowered(record):
                    raise ValueError("it has no gen; run `editact bench world infer` first")
                row = Row(record)
            yield row
    if row is None:
        raise InputError(f"{files[0]}: there is no row in it")
