"""`infer` and `judge`: two batches, each of which writes the rows again with more fields."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from editact.batch.results import ModelResult
from editact.batch.runner import Limits, run_resumable
from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.digests import digest_of
from editact.core.errors import InputError
from editact.core.jsonio import Json
from editact.core.progress import log, show_status
from editact.core.protocols import Request
from editact.io.files import replacing
from editact.models.role import RoleModel
from editact.world.bench.rows import Row, files_at, rows_in
from editact.world.rubric import DIMENSIONS, MAX_TOKENS, TEMPERATURE, Rubric, TheirPrompts
from editact.world.turns import read_prediction

PREDICTIONS_FILE, JUDGED_FILE = "predictions.jsonl", "judged.jsonl"

_UNGRADED: Json = {"failed": 1.0, "total_score": 0}
_GRADE_FIELDS = {
    *(*DIMENSIONS, "total_score", "failed", "strengths", "weaknesses"),
    *("extracted_output", "judge_raw_output", "error_message"),
}


class RowResult(ModelResult):
    """The fields that a step adds to the row with this digest."""

    row: str
    fields: Json = {}

    @property
    def key(self) -> str:
        return self.row


def infer(data: Path, out: Path, settings: Settings, limits: Limits) -> Path:
    """Predict each row's observation, and return the file of predictions."""
    model = RoleModel(settings, "simulator")
    # A small model would write on to the end of its context.
    max_tokens = None if model.writes_text else MAX_TOKENS

    async def predict(row: Row) -> Json:
        request = Request(
            messages=row.asked.messages, temperature=TEMPERATURE, max_tokens=max_tokens
        )
        reply = await model.ask(request)
        content = reply.message.chat.get("content")
        text = content if isinstance(content, str) else reply.message.text
        fields = {"gen": text, "cut": reply.cut}
        if not any(read_prediction(reply.message.text)):
            fields["error_message"] = "the reply holds no prediction" + "; it was cut" * reply.cut
        return fields

    rows, target = partial(rows_in, files_at(data)), out / PREDICTIONS_FILE
    return _add_fields(rows, Row.asked_digest, predict, {"gen": ""}, model, {}, target, limits)


def judge(
    predictions: Path,
    out: Path,
    settings: Settings,
    limits: Limits,
    prompts: Path | None,
    attempts: int,
) -> Path:
    """Grade each prediction, and return the file of grades."""
    official = TheirPrompts(prompts) if prompts else None
    rubric, file = Rubric(settings, official), results_file(predictions, PREDICTIONS_FILE)

    def name(row: Row) -> str:
        if official and row.case.domain not in official.systems:
            raise InputError(f"{prompts}: it has no {row.case.domain}/judge_system_prompt.txt")
        return row.digest(row.gen)

    async def grade(row: Row) -> Json:
        if row.prediction is None:
            return {"error_message": "there is no prediction"}
        prediction, _ = row.prediction
        verdict = await rubric.grade(row.case, prediction, attempts)
        fields: Json = {"extracted_output": prediction, "judge_raw_output": verdict.reply}
        if not verdict.scores:
            return fields | {"error_message": "the judge's verdict could not be parsed"}
        fields |= verdict.model_dump(include={"strengths", "weaknesses"})
        return verdict.scores | {"total_score": verdict.total, "failed": 0.0} | fields

    wording = {"systems": official.systems, "user": official.user} if official else None
    inputs = {"prompts": digest_of(repr(wording) if wording else rubric.prompts.hash)}
    rows, target = partial(rows_in, [file], predicted=True), out / JUDGED_FILE
    return _add_fields(rows, name, grade, _UNGRADED, rubric.model, inputs, target, limits)


def results_file(path: Path, *names: str) -> Path:
    """Return the first of these files in a folder, or else the path itself."""
    return next((path / name for name in names if (path / name).is_file()), path)


def _add_fields(
    rows: Callable[[], Iterator[Row]],
    name: Callable[[Row], str],
    ask: Callable[[Row], Awaitable[Json]],
    failure_fields: Json,
    model: RoleModel,
    inputs: Json,
    target: Path,
    limits: Limits,
) -> Path:
    """Write every row to `target`, with the fields from `ask` or else with an `error_message`."""
    show_status("checking the rows")
    names, folder = set(map(name, rows())), target.with_name(f"{target.stem}-progress")
    if target.exists() and not folder.exists():
        raise InputError(f"{target} was not written by this command; choose another folder")

    async def run_job(key: str, row: Row) -> RowResult:
        async def answer() -> Json:
            # An unreadable reply is an error too, so that resuming asks again.
            fields = await ask(row)
            return {"fields": fields, "error": fields.get("error_message"), "own_fault": True}

        return await RowResult(row=key).filled(answer())

    model.whole_prompts = True
    jobs = ((key, partial(run_job, key, row)) for row in rows() for key in [name(row)])
    file, inputs = folder / "results.jsonl", inputs | {"model": model.fingerprint}
    results, stopped = run_resumable(file, RowResult, inputs, names, jobs, limits, [model])
    if stopped:
        log.warning("stopped early, since %s; the same command resumes", stopped)
    by_name = {result.row: result for result in results}
    with replacing(target) as output:
        for row in rows():
            result = by_name.get(name(row), RowResult(row="", error="it has not been run"))
            fields = {k: v for k, v in row.fields.items() if k not in _GRADE_FIELDS}
            fields |= failure_fields | {"error_message": result.error} if result.error else {}
            output.write(jsonio.encode(fields | result.fields) + b"\n")
    return target
