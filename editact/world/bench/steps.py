"""`infer` and `judge`: two batches, each of which writes its rows again with more fields."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from editact.batch.journal import Result, open_journal
from editact.batch.runner import Limits, run_batch
from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.concurrency import run_sync
from editact.core.digests import digest_of
from editact.core.errors import ContextOverflowError, InputError, ModelError, describe
from editact.core.jsonio import Json
from editact.core.progress import show_status
from editact.core.protocols import Request
from editact.core.usage import Usage, metered
from editact.io.files import replacing
from editact.models.role import RoleModel
from editact.world.bench.rows import Row, files_at, rows_in
from editact.world.rubric import DIMENSIONS, MAX_TOKENS, TEMPERATURE, Rubric, TheirPrompts
from editact.world.turns import read_prediction

log = logging.getLogger("editact")

PREDICTIONS_FILE, JUDGED_FILE = "predictions.jsonl", "judged.jsonl"

_UNGRADED: Json = {"failed": 1.0, "total_score": 0}
_OF_THE_JUDGE = {
    *(*DIMENSIONS, "total_score", "failed", "strengths", "weaknesses"),
    *("extracted_output", "judge_raw_output", "error_message"),
}


class Added(Result):
    """The fields that a step adds to a row."""

    row: str
    fields: Json = {}
    usage: Usage = Usage()

    @property
    def key(self) -> str:
        """The row's digest."""
        return self.row

    @property
    def spent(self) -> Usage:
        """What its model calls used."""
        return self.usage


def infer(data: Path, out: Path, settings: Settings, limits: Limits) -> Path:
    """Predict each row's observation, and return the file of predictions."""
    model = RoleModel(settings, "simulator")
    # A small model would write on to the end of its context.
    cap = None if model.writes_text else MAX_TOKENS

    async def predict(row: Row) -> Json:
        request = Request(messages=row.case.messages, temperature=TEMPERATURE, max_tokens=cap)
        reply = await model.ask(request)
        content = reply.message.chat.get("content")
        fields = {
            "gen": content if isinstance(content, str) else reply.message.text,
            "cut": reply.cut,
        }
        if any(read_prediction(reply.message.text)):
            return fields
        return fields | {
            "error_message": "the reply holds no prediction" + "; it was cut" * reply.cut
        }

    rows = partial(rows_in, files_at(data))
    step = _Step(rows, out / PREDICTIONS_FILE, model, Row.digest)
    return step.run(predict, {"gen": ""}, {}, limits)


def judge(
    predictions: Path,
    out: Path,
    settings: Settings,
    limits: Limits,
    prompts: Path | None,
    attempts: int,
) -> Path:
    """Grade each prediction, and return the file of grades."""
    theirs = TheirPrompts(prompts) if prompts else None
    rubric, file = Rubric(settings, theirs), saved_at(predictions, PREDICTIONS_FILE)

    def name(row: Row) -> str:
        if theirs and row.case.domain not in theirs.systems:
            raise InputError(f"{prompts}: it has no {row.case.domain}/judge_system_prompt.txt")
        return row.digest(row.gen)

    async def grade(row: Row) -> Json:
        if row.prediction is None:
            return _UNGRADED | {"error_message": "there is no prediction"}
        prediction, _ = row.prediction
        found = await rubric.grade(row.case, prediction, attempts)
        said: Json = {"extracted_output": prediction, "judge_raw_output": found.reply}
        if not found.scores:
            return said | {"error_message": "the judge's verdict could not be parsed"}
        said |= found.model_dump(include={"strengths", "weaknesses"})
        return found.scores | {"total_score": found.total, "failed": 0.0} | said

    wording = repr(vars(theirs)) if theirs else rubric.prompts.hash
    given = {"prompts": digest_of(wording)}
    step = _Step(partial(rows_in, [file], predicted=True), out / JUDGED_FILE, rubric.model, name)
    return step.run(grade, _UNGRADED, given, limits)


def saved_at(path: Path, *names: str) -> Path:
    """Take a folder of results for the first of these files that it has."""
    return next((path / name for name in names if (path / name).is_file()), path)


class _Step:
    """Every row is written, in order. One that was not done gets an `error_message`."""

    def __init__(
        self,
        rows: Callable[[], Iterator[Row]],
        target: Path,
        model: RoleModel,
        name: Callable[[Row], str],
    ) -> None:
        self._rows, self._target, self._model, self._name = rows, target, model, name
        model.whole_prompts = True

    def run(
        self, ask: Callable[[Row], Awaitable[Json]], undone: Json, given: Json, limits: Limits
    ) -> Path:
        show_status("checking the rows")
        names = set(map(self._name, self._rows()))
        model, target = self._model, self._target
        folder = target.with_name(f"{target.stem}-progress")
        if target.exists() and not folder.exists():
            raise InputError(f"{target} was not written by this command; choose another folder")
        limits = limits.suited_to({model.role: model.endpoint})
        given = given | {"model": model.fingerprint}
        with open_journal(folder / "results.jsonl", Added, given) as journal:
            if names - journal.done:
                show_status("checking the model")
                run_sync(model.prepare())
            work = lambda job: _asked(ask, *job)  # noqa: E731
            if stopped := run_sync(run_batch(self._jobs(), names, work, journal, limits)):
                log.warning("stopped early, since %s; the same command resumes", stopped)
            self._write({each.row: each for each in journal if each.row in names}, undone)
        return target

    def _jobs(self) -> Iterator[tuple[str, tuple[str, Row]]]:
        seen = set()
        for row in self._rows():
            if (name := self._name(row)) not in seen:
                seen.add(name)
                yield name, (name, row)

    def _write(self, made: dict[str, Added], undone: Json) -> None:
        with replacing(self._target) as file:
            for row in self._rows():
                added = made.get(self._name(row), Added(row="", error="it has not been run"))
                fields = {k: v for k, v in row.fields.items() if k not in _OF_THE_JUDGE}
                fields |= undone | {"error_message": added.error} if added.error else {}
                file.write(jsonio.encode(fields | added.fields) + b"\n")


async def _asked(ask: Callable[[Row], Awaitable[Json]], name: str, row: Row) -> Added:
    """A reply that could not be read is an error too, so that resuming asks again."""
    with metered() as usage:
        try:
            fields = await ask(row)
            made = Added(row=name, fields=fields, error=fields.get("error_message"), own_fault=True)
        except ModelError as error:
            too_long = isinstance(error, ContextOverflowError)
            made = Added(row=name, error=describe(error), own_fault=too_long)
    return made.changed(usage=sum(usage.values(), Usage()))
