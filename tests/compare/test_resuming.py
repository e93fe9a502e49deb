"""A comparison that was stopped goes on where it was."""

import signal
import subprocess
from collections import Counter

import pytest
import yaml

from editact import InputError
from editact.batch.runner import Limits
from editact.compare.report import Comparison
from editact.records import read_run
from tests import scripted
from tests.containers import containers_of
from tests.helpers import EDITACT, ROOT, eventually, refusal
from tests.scripted import cli, episodes_in, quick


def test_errors_run_again_the_rest_is_kept_and_a_plan_may_grow(compare, models, tmp_path):
    works = scripted.actor("touch done")
    setup = models([refusal("down", 500), *[works] * 99])
    suite, one_by_one = quick(tmp_path, {}, {}), Limits(1)
    assert compare(suite, setup, limits=one_by_one).rewards == [None, 1]
    assert compare(suite, setup).rewards == [1, 1] and len(setup[0].requests()) == 5
    grown = compare(quick(tmp_path, {}, {}, {}), setup, "react,editact", trials=2)
    assert grown.rewards == [1] * 12 and len(setup[0].requests("actor")) == 1 + 2 * 12
    assert len(compare(suite, setup).episodes) == 6 - 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"budget": {"steps": 5}}, "strategies.editact.budget"),
        ({"system_prompt": "Be quick."}, "strategies.editact"),
        ({"prompts": "prompts"}, "strategies.editact.prompts"),
    ],
)
def test_other_settings_or_prompts_are_refused(
    compare, models, tmp_path, monkeypatch, change, named
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/terminal.md").write_text("Other advice.")
    setup, suite = models("touch done"), quick(tmp_path)
    compare(suite, setup, "editact")
    with pytest.raises(InputError, match=rf"other settings \({named}"):
        compare(suite, setup, "editact", **change)


@pytest.mark.parametrize("change", [{"check": "false"}, {"instruction": "Do another thing."}])
def test_an_id_that_now_names_another_task_is_refused(compare, models, tmp_path, change):
    setup = models("touch done")
    compare(quick(tmp_path, {}, {}, {}), setup)
    said = r"task 't1' \(and 1 more\), but that id now names another task, .*verifier.* its own id"
    with pytest.raises(InputError, match=said):
        compare(quick(tmp_path, {}, change, change), setup)
    assert compare(quick(tmp_path, {}, change | {"id": "own"}), setup).episodes[1].task == "own"


def test_an_edited_check_is_refused_and_reacts_results_stay(compare, models, tmp_path):
    (check := tmp_path / "checks.py").write_text("def never(step, call):\n    return None\n")
    setup, checks = models("touch done"), {"enable": [f"{check}:never"]}
    compare(quick(tmp_path), setup, "react,editact", checks=checks)
    check.write_text("def never(step, call):\n    return 'It is wrong.'\n")
    with pytest.raises(InputError, match=r"strategies\.editact\.code"):
        compare(quick(tmp_path), setup, "react,editact", checks=checks)
    assert compare(quick(tmp_path), setup, "react", checks=checks).rewards[0] == 1


def test_a_selector_under_another_profile_is_refused(compare, models, tmp_path):
    setup = models("touch done")
    compare(quick(tmp_path), setup, "best2-step")
    with pytest.raises(InputError, match=r"best2-step\.profile"):
        compare(quick(tmp_path), setup, "best2-step", profile="compact")


def test_a_task_with_no_result_may_be_mended_and_an_unused_setting_changed(
    compare, models, tmp_path
):
    setup = models("touch done")
    broken = compare(quick(tmp_path, {}, {"solution": "true"}), setup, check_first=True)
    mended = compare(quick(tmp_path, {}, {}), setup, check_first=True, gate_rate=0.1)
    assert (broken.rewards, mended.rewards) == ([1, None], [1, 1])


@pytest.mark.slow
def test_ctrl_c_as_containers_start_leaves_none(models, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(models("true")[1]))
    command = [EDITACT, "compare", "starter", "--out=out", "--config=config.yaml"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        eventually(lambda: containers_of(process.pid), 400)  # It may build the image first.
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and not containers_of(process.pid)


def test_a_budget_stops_with_whole_pairs_pending(compare, tmp_path):
    done = compare(quick(tmp_path, {}, {}), "true", "react,editact", limits=Limits(2, tokens=1))
    assert [s["pending"] for s in done.strategies.values()] == [1, 1]
    assert "Not yet run: 2 episodes" in next(done.report.notes)


def test_a_graders_tokens_count_toward_the_batchs_budget_and_not_the_strategys(compare, tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nOne?,Oslo\nTwo?,Oslo")
    (tmp_path / "corpus.jsonl").write_text('{"title": "T", "text": "Oslo"}')
    done = compare(
        tmp_path / "q.csv",
        lambda _: "Oslo",
        scripts={"grader": lambda _: "word " * 20_000 + "<correct>yes</correct>"},
        search={"corpus": tmp_path / "corpus.jsonl"},
        grading="model",
        limits=Limits(1, tokens=15_000),
    )
    assert done.rewards == [1] and done.episodes[0].tokens < 15_000


def test_a_version_1_comparison_still_opens():
    strategies = Comparison(ROOT / "tests/compare/version_1").strategies
    assert {name: s["score"] for name, s in strategies.items()} == {"react": 0, "editact": 1}


@pytest.mark.slow
def test_after_kill_9_each_episode_ends_exactly_once_and_no_container_is_left(
    models, gate, tmp_path
):
    works = scripted.actor("touch done")
    server, settings = models([*[works] * 9, *[lambda r: gate.wait(90) and works(r)] * 99])
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
    out, suite = tmp_path / "out", quick(tmp_path, {}, {}, {})
    command = [EDITACT, "compare", suite, "--trials=2", "--concurrency=2", "--out", out]
    command += ["--config", tmp_path / "config.yaml"]
    with subprocess.Popen(command) as first:
        eventually(lambda: len(server.requests("actor")) == 11, 120)
        assert len(containers_of(first.pid)) == 2
        first.kill()
    kept = episodes_in(out)
    assert "Not yet run" in cli("show", out).stdout
    gate.set()
    with subprocess.Popen(command) as second:
        assert second.wait() == 0
    episodes = episodes_in(out)
    assert len(kept) >= 3 and episodes[: len(kept)] == kept
    assert (
        list(Counter((e["task"], e["strategy"], e["trial"]) for e in episodes).values()) == [1] * 12
    )
    assert [read_run(run).reward for run in (out / "runs").iterdir()] == [1] * 12
    assert not containers_of(first.pid, second.pid)
