"""Folders that a release wrote still open and resume. `folders.py` writes them."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from editact.cli import app
from editact.records import read_events, read_run
from tests.released import folders
from tests.released.folders import BATCHES, FINISHED, UNFINISHED

RELEASES = sorted(Path(__file__).with_name("written").iterdir())
# For each batch: the file of its jobs' results, and a file that it writes only at the end.
FILES = {
    "compare": ("episodes.jsonl", "report.html"),
    "compare-questions": ("episodes.jsonl", "report.html"),
    "collect": ("episodes.jsonl", f"runs/{UNFINISHED}__editact__1/run.json"),
    "replay": ("replayed.jsonl", None),
    "replay-revise": ("replayed.jsonl", None),
    "replay-chats": ("replayed.jsonl", None),
    "annotate": ("annotations.jsonl", f"runs/{FINISHED}/labels.jsonl"),
    "bench-judge-steps": ("predictions.jsonl", "metrics.json"),
    "bench-judge-prompts": ("predictions.jsonl", "metrics.json"),
    "bench-world-infer": ("predictions-progress/results.jsonl", "predictions.jsonl"),
    "bench-world-judge": ("judged-progress/results.jsonl", "judged.jsonl"),
}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def written(request):
    return request.param


def shown(*arguments):
    result = CliRunner().invoke(app, ["show", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def includes(new, old):
    """Whether `new` equals `old`, apart from added keys at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and includes(new[key], value) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def assert_resumed(written, folder, name, outcome):
    """Only the second item was asked about, and it has as many results as the first had."""
    assert not outcome["failure"], f"{name}: {outcome['failure']}"
    assert outcome["asked_about"] == [UNFINISHED], name
    results, last_file = FILES[name]
    stored = (written / name / results).read_text()
    stored = stored.replace(folders.PATH_DIGEST, folders.path_digest(folder))
    before = [json.loads(line) for line in stored.splitlines()]
    after = [json.loads(line) for line in (folder / name / results).read_text().splitlines()]
    assert before and len(after) == 2 * len(before), name
    assert includes(after[: len(before)], before), name
    assert not any(row.get("error") for row in after), name
    assert last_file is None or (folder / name / last_file).read_text(), name


def test_a_killed_run_opens(written, tmp_path):
    run, events = read_run(written / "run"), list(read_events(written / "run"))
    assert (run.status, run.steps, run.rewrites) == ("running", 1, 1)
    assert [event.type for event in events].count("decision") == 1
    text = shown(written / "run")
    assert "touch WRONG" in text and "touch done" in text and "1 rewrite" in text
    shown(written / "run", "--html", tmp_path / "run.html")
    assert "touch WRONG" in (tmp_path / "run.html").read_text()


def test_an_unfinished_comparison_opens(written, tmp_path):
    text = shown(shutil.copytree(written / "compare", tmp_path / "compare"))
    assert "best2-step" in text and "Not yet run" in text


def test_a_decision_log_is_continued(written, serve, tmp_path):
    log = shutil.copytree(written / "log", tmp_path / "log")
    (old,) = log.iterdir()
    stored = list(read_events(old))
    turn = stored[-1].decision.message
    result = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "ok"}
    history = [*(event.message for event in stored if event.type == "message"), turn, result]
    server = serve(**folders.SCRIPTS)
    assert folders.review_in_log(server, log, history).label == "noisy"
    assert len(server.requests("judge")) == 1 and list(read_events(old))[: len(stored)] == stored
    assert "1 conversation, 2 turns" in shown(log)


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_resumes_without_repeating_finished_jobs(written, tmp_path, name):
    outcome = folders.resume(written, tmp_path / "copy", name)
    assert_resumed(written, tmp_path / "copy", name, outcome)
