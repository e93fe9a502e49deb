"""`editact bench judge`: predict each step's label, score it, and write the report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from editact.batch.runner import Limits, run_resumable
from editact.config.settings import Settings
from editact.core.errors import InputError
from editact.core.progress import show_status
from judge_bench.cases import Case, Dataset, stratified
from judge_bench.data import open_data
from judge_bench.labelled import check_readable
from judge_bench.predictions import PREDICTIONS_FILE, Entrant, Prediction
from judge_bench.runners import ConfiguredRunner, JudgeRunner, OfficialRunner
from judge_bench.saved import holds_predictions, read_entrants

if TYPE_CHECKING:
    from judge_bench.report import Report


def benchmark(
    name: str,
    out: Path,
    settings: Settings,
    limits: Limits,
    *,
    limit: int | None = None,
    predictions: Path | None = None,
    against: Sequence[Path] = (),
    only_marked: bool = False,
) -> "Report":
    """Score the configured judge, or saved predictions, and write the report to `out`."""
    data = open_data(name, only_marked)
    cases = stratified(data.cases, limit)
    others = [entrant for path in against for entrant in read_entrants(path, data)]
    if predictions or holds_predictions(data):
        _check_out_folder(out, predictions or data.path)
        (entrant, *rest), notes = read_entrants(predictions or data.path, data), list[str]()
        others += rest
    else:
        check_readable(data.path, settings)
        runner = OfficialRunner(settings) if data.mode == "official" else ConfiguredRunner(settings)
        entrant, notes = _predict(runner, data, cases, out, limits)
    show_status("scoring")
    from judge_bench.report import Report  # Now, scikit-learn reuses the memory that prompts had.

    report = Report(data, cases, entrant, others, notes)
    report.write(out)
    return report


def _predict(
    runner: JudgeRunner, data: Dataset, cases: list[Case], out: Path, limits: Limits
) -> tuple[Entrant, list[str]]:
    if out.resolve() == data.path.resolve():
        raise InputError("--out must not be the data's own folder")
    settings = {"mode": data.mode, "data": data.digest, **runner.settings, "name": runner.name}
    jobs = ((name, partial(runner.ask, name, question)) for name, question in data.questions(cases))
    file, names = out / PREDICTIONS_FILE, {case.id for case in cases}
    models = [runner.model] if runner.model else []
    results, stopped = run_resumable(file, Prediction, settings, names, jobs, limits, models)
    predictions = {each.sample_id: each.changed(content=each.content[-1500:]) for each in results}
    notes = [f"Stopped early, since {stopped}. The same command resumes."] if stopped else []
    if known := sum(case.task in runner.training_tasks for case in cases):
        notes.append(f"The judge was fitted on the tasks of {known:,} of these steps: expect less.")
    return Entrant(runner.name, [predictions]), notes


def _check_out_folder(out: Path, source: Path) -> None:
    """Refuse to overwrite the report of predictions other than `source`."""
    is_source = source.resolve() in (out.resolve(), (out / PREDICTIONS_FILE).resolve())
    if (out / PREDICTIONS_FILE).exists() and not is_source:
        raise InputError(f"{out} holds the report of other predictions; choose another --out")
