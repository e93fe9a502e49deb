import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from editact import InputError, Verdict
from editact.core.decisions import LABELS
from editact.testing import verdict
from judge_bench.cases import Case
from judge_bench.metrics import OUTCOMES, Scorer
from tests.helpers import TASK, bash, prompt_of, refusal, together
from tests.judge_bench.rows import labelled_runs, write


class SureOfLooks:
    def judge(self, step, call):
        looks = call is not None and "ls" in step.proposal.calls[call].arguments
        odds = {"exploratory": 0.96, "noisy": 0.04} if looks else {"noisy": 0.55, "critical": 0.45}
        return Verdict.from_odds(max(odds, key=odds.get), odds)


def knowing(request):
    *earlier, last = prompt_of(request).split("<agent_turn>\n")
    repeats = '"make' in last and '"make' in earlier[-1]
    return verdict("exploratory" if '"ls"' in last else "noisy" if repeats else "critical")


@pytest.fixture
def runs(tmp_path):
    return write(tmp_path / "runs.jsonl", labelled_runs(6))


def test_a_judge_is_asked_through_our_prompts_and_sees_no_label_or_result(
    bench, serve, runs, tmp_path
):
    server = serve(judge=knowing)
    metrics = bench(runs, judge=server.settings["judge"])
    assert (metrics["mode"], metrics["overall"]["macro_f1"]) == ("judge", 1)
    assert metrics["tool_calls"]["cases"] == metrics["terminal"]["cases"] - 6
    for request in server.requests():
        assert b"step_labels" not in request.content
        assert "</agent_turn>\n<your_role>judge" in prompt_of(request)
    report = (tmp_path / "out/report.md").read_text()
    assert "Judge mode" in report and "approximate" in report and "70.5" not in report


def test_nonsense_and_outages_are_apart_and_never_noisy_or_paused(bench, serve, runs):
    script = [*["Bananas."] * 5, refusal("maximum context length"), *[knowing] * 40]
    server = serve(judge=script)
    overall = bench(runs, judge=server.settings["judge"])["overall"]
    assert (overall["invalid"], overall["errors"]) == (5, 1) and overall["noisy_precision"] == 1
    assert len(server.requests()) == overall["cases"]


def test_rules_need_no_model_and_their_abstentions_are_listed_apart(bench, server, runs):
    overall = bench(runs, judge={"kind": "rules"})["overall"]
    flagged = overall["confusion"]["noisy"]["noisy"]
    assert flagged == overall["cases"] - overall["abstained"] > 0 and not server.requests()
    assert overall["others"]["rules, abstaining as majority"]["accuracy"] > 0.6


def test_a_cascade_is_scored_at_every_confidence(bench, serve, runs):
    server, stages = serve(judge=knowing), [f"{__name__}:SureOfLooks", "llm"]
    judge = server.settings["judge"] | {"kind": "cascade", "stages": stages}
    overall = bench(runs, judge=judge)["overall"]
    points = {p["confidence"]: p for p in overall["cascade"]["points"]}
    saved = [points[each]["calls_saved"] for each in (0.5, 0.9, 0.99)]
    assert saved == pytest.approx([1, 6 / overall["cases"], 0])
    assert points[0.9]["macro_f1"] == overall["macro_f1"] == 1 > points[0.5]["macro_f1"]
    assert (overall["usage"]["calls"], overall["extra_usage"]["calls"]) == (overall["cases"] - 6, 6)


class SureOfTheFirstCall:
    def judge(self, step, call):
        return Verdict.from_odds("critical", {"critical": 0.55 if call else 99, "noisy": 0.45})


def test_a_cascade_is_settled_call_by_call_and_past_a_broken_stage(bench, serve, tmp_path):
    server = serve(
        judge=lambda r: verdict("noisy" if "call 2" in prompt_of(r)[-60:] else "critical")
    )
    stages = ["tests.editing.test_cheap_judges:Broken", f"{__name__}:SureOfTheFirstCall", "llm"]
    run = {"messages": [*TASK, together(bash("a"), bash("b"))], "step_labels": {"2": "noisy"}}
    judge = server.settings["judge"] | {"kind": "cascade", "stages": stages}
    overall = bench(write(tmp_path / "d.jsonl", [run]), judge=judge)["overall"]
    saved = {p["confidence"]: p["calls_saved"] for p in overall["cascade"]["points"]}
    assert (overall["accuracy"], overall["errors"], saved[0.9]) == (1, 0, 0.5)


def test_published_predictions_for_other_data_are_refused(bench, runs, tmp_path):
    theirs = {"steps": [[0, 1]], "gold": [-1], "judges": {"big": [1]}}
    with pytest.raises(InputError, match="it is for other data"):
        bench(runs, against=[write(tmp_path / "theirs.json", [theirs])])


@pytest.mark.parametrize("name", ["~nobody-here/x", "a" * 300 + "/b", "missing.jsonl"])
def test_data_that_is_not_there_is_named(bench, name):
    with pytest.raises(InputError, match="no such file"):
        bench(name)


@pytest.mark.parametrize(
    ("labels", "error"),
    [({"0": 1}, "'0' is not the index of an assistant"), ({"1": 2}, "unknown label 2")],
)
def test_a_bad_step_label_is_named(bench, tmp_path, labels, error):
    good, bad = labelled_runs(2)
    with pytest.raises(InputError, match=f"d.jsonl:2: .*{error}"):
        bench(write(tmp_path / "d.jsonl", [good, bad | {"step_labels": labels}]))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, len(OUTCOMES) - 1)), min_size=1))
def test_the_bootstraps_own_arithmetic_agrees_with_scikit_learn(pairs):
    gold, said = zip(*pairs, strict=True)
    scorer = Scorer([Case(str(n), LABELS[g], "", str(n % 3)) for n, g in enumerate(gold)])
    expected = f1_score(gold, said, labels=[0, 1, 2], average="macro", zero_division=0)
    outcomes = np.array([said])
    assert scorer.macro_f1(outcomes) == pytest.approx(expected)
    assert scorer.scores(outcomes)["macro_f1"] == pytest.approx(expected)


def test_intervals_resample_tasks_and_match_the_binomial_for_single_rows():
    def width(tasks):
        scorer = Scorer([Case(str(n), "noisy", "", str(n % tasks)) for n in range(400)])
        low, high = scorer.scores(np.array([[2, 0] * 200]))["intervals"]["accuracy"]
        return high - low

    assert width(400) == pytest.approx(2 * 1.96 * 0.025, abs=0.01) and width(10) > 4 * width(400)


def test_the_majority_and_random_baselines_score_as_expected():
    scorer = Scorer([Case(str(n), LABELS[min(n % 4, 2)], "", str(n)) for n in range(400)])
    majority, random = scorer.scores(scorer.majority()), scorer.scores(scorer.random())
    assert (majority["accuracy"], majority["macro_f1"]) == pytest.approx((1 / 2, 2 / 9))
    assert random["accuracy"] == pytest.approx(1 / 3, abs=0.01)
    assert scorer.difference(scorer.majority(), scorer.majority())["within_noise"]


@pytest.mark.realdata
def test_all_20_published_judges_get_their_published_figures(bench, data):
    folder = data / "labelled/agentprocessbench"
    metrics = bench(folder / "judge_predictions.json")
    overall = metrics["overall"]
    ours = {metrics["judge"]: overall, "always +1": overall["baselines"]["majority"]}
    ours |= overall["others"]
    published = list(csv.DictReader((folder / "judge_scores.csv").read_text().splitlines()))
    assert len(published) == len(ours) == 21
    for theirs in published:
        scores = ours[theirs.pop("judge")]
        f1 = [scores["per_class"][label]["f1"] for label in LABELS]
        figures = [100 * each for each in (scores["accuracy"], scores["macro_f1"], *f1)]
        expected = list(map(json.loads, theirs.values()))
        assert [*figures, scores["invalid"]] == pytest.approx(expected, abs=0.0051)
