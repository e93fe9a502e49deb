import asyncio
import json
import shutil

import pytest

from editact import InputError, Usage
from editact.batch.journal import Result, open_journal
from editact.batch.runner import MAX_ERRORS_IN_A_ROW, Limits, run_batch
from judge_bench.predictions import Prediction
from tests.helpers import ROOT


class Done(Result):
    name: str

    @property
    def key(self):
        return self.name

    @property
    def spent(self):
        return Usage(prompt_tokens=10, cost_usd=0.5)


@pytest.fixture
def run(tmp_path):
    async def start(work, count=20, drawn=None, **limits):
        def jobs():
            for number in range(count):
                (drawn if drawn is not None else []).append(number)
                yield str(number), str(number)

        with open_journal(tmp_path / "results.jsonl", Done, {}) as journal:
            names = list(map(str, range(count)))
            return await run_batch(jobs(), names, work, journal, Limits(**limits)), list(journal)

    return start


async def succeed(name):
    return Done(name=name)


async def fail(name):
    return Done(name=name, error="down")


async def test_jobs_run_side_by_side_and_are_read_only_as_needed(run):
    drawn, together, ahead = [], asyncio.Barrier(4), []

    async def work(name):
        await together.wait()
        ahead.append(len(drawn) - len(ahead))
        return Done(name=name)

    stopped, results = await run(work, drawn=drawn, concurrency=4)
    assert (stopped, len(results), max(ahead)) == (None, 20, 4)


@pytest.mark.parametrize(
    ("limit", "done"), [({"tokens": 30}, 3), ({"cost_usd": 1}, 2), ({"seconds": 0}, 0)]
)
async def test_each_budget_stops_the_batch(run, limit, done):
    stopped, results = await run(succeed, concurrency=1, **limit)
    assert "budget is spent" in stopped and len(results) == done


async def test_what_failed_jobs_spent_still_counts_after_they_are_dropped(run):
    await run(fail, count=2)
    await run(succeed, count=0)
    assert len((await run(succeed, concurrency=1, tokens=30))[1]) == 1


async def test_an_outage_stops_the_batch_and_all_is_run_again(run):
    stopped, results = await run(fail, count=500, concurrency=1)
    assert "in a row failed: down" in stopped and len(results) == MAX_ERRORS_IN_A_ROW
    assert [each.error for each in (await run(succeed, count=500))[1]] == [None] * 500


async def test_a_crash_cancels_the_rest_and_loses_nothing(run):
    async def crash(name):
        if name == "3":
            raise RuntimeError("bug")
        return Done(name=name)

    with pytest.raises(RuntimeError):
        await run(crash, concurrency=1)
    assert len((await run(succeed, count=0))[1]) == 3


def test_another_programs_results_are_never_overwritten(tmp_path):
    (tmp_path / "results.jsonl").write_text("{}")
    with pytest.raises(InputError, match="not written by this"):
        open_journal(tmp_path / "results.jsonl", Done, {}).__enter__()


def test_keys_reach_no_file(tmp_path):
    key = "sk-" + "a1" * 20
    with open_journal(tmp_path / "r.jsonl", Done, {"extra_body": {"token": "hunter2"}}) as journal:
        journal.add(Done(name="a", error=f"bad key {key}"))
    written = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "bad key" in written and key not in written and "hunter2" not in written


def test_a_version_1_batch_resumes_and_a_later_one_is_refused(tmp_path):
    folder = shutil.copytree(ROOT / "tests/batch/version_1", tmp_path / "old")
    batch = json.loads((folder / "batch.json").read_text())
    with open_journal(folder / "predictions.jsonl", Prediction, batch["settings"]) as journal:
        assert [(p.key, p.outcome) for p in journal] == [("s0", "critical"), ("s1", "exploratory")]
    (folder / "batch.json").write_text(json.dumps(batch | {"version": 2}))
    with pytest.raises(InputError, match="upgrade EditAct"):
        open_journal(folder / "predictions.jsonl", Prediction, {}).__enter__()


async def test_progress_leaves_out_results_of_jobs_that_are_not_asked_for(run, tmp_path, caplog):
    await run(succeed, count=5)
    caplog.set_level("INFO", "editact.progress")
    caplog.clear()
    with open_journal(tmp_path / "results.jsonl", Done, {}) as journal:
        await run_batch([("0", "0"), ("new", "new")], ["0", "new"], succeed, journal, Limits())
    assert [line.partition(",")[0] for line in caplog.messages] == ["1 of 2 done", "2 of 2 done"]
